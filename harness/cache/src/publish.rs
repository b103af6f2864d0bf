//! Turns a user's cache file into one of root's, which serves everyone.

use std::path::{Path, PathBuf};

use crate::examine::Sound;
use crate::files::install;
use crate::trust::{ROOT, this_user, weak_step};
use crate::{Depth, Entry, Error, Examiner, Limit, State};

/// Publishes into one folder.
pub struct Publisher {
    folder: PathBuf,
    limit: Limit,
    trusts_modules: bool,
}

impl Publisher {
    /// Creates `folder` if need be, and checks that only root can change it.
    ///
    /// A process knows its file by a checksum, which someone who can write a module can make equal to another
    /// program's. So only root's own modules are taken, unless `trusts_modules`.
    pub fn open(folder: &Path, limit: Limit, trusts_modules: bool) -> Result<Self, Error> {
        if this_user() != ROOT {
            return Err(Error::Refused("only root's files serve everyone, so publish as root".into()));
        }
        if let Some(step) = weak_step(folder, ROOT, Some(0o755)).map_err(Error::file(folder))? {
            return Err(Error::Refused(format!(
                "nothing is published to {}, as someone other than root can change {}; choose another --to",
                folder.display(),
                step.display()
            )));
        }
        Ok(Self { folder: folder.to_owned(), limit, trusts_modules })
    }

    /// Verifies `candidate` byte for byte, and publishes what was read if it is sound. The entry then names the
    /// published file.
    pub fn publish(&self, examiner: &mut Examiner, candidate: &Path) -> Result<Entry, Error> {
        let (mut entry, sound) = examiner.read(candidate, Depth::EveryByte);
        let Some(Sound { mut header, bytes, module }) = sound else { return Ok(entry) };
        if let Some(step) = module.weak_step.as_ref().filter(|_| !self.trusts_modules) {
            let problem = format!(
                "someone other than root can change {}; give --module a copy of root's, or vouch for this one \
                 with --trust-module",
                step.display()
            );
            entry.fail((State::Untrusted, problem));
            return Ok(entry);
        }
        if !module.is_public {
            let problem = format!(
                "not everyone may read {}, and the file would give its code away; make it readable first",
                module.path.display()
            );
            entry.fail((State::Untrusted, problem));
            return Ok(entry);
        }
        if bytes.len() as u64 > self.limit.bytes {
            return Err(Error::Refused(format!(
                "{} exceeds GIMBAL_CODE_CACHE_MB; raise it",
                candidate.display()
            )));
        }
        header.module_path = module.path.clone();
        install(&self.folder, &header, &bytes, 0o644)?;
        let published = self.folder.join(header.key.name());
        self.limit.enforce(&self.folder, &published)?;
        Ok(Entry { file: published.display().to_string(), owner: Some(ROOT), ..entry })
    }
}
