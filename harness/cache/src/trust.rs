//! The rule of `runtime/cache/trust.h`: only root and one user may be able to change a file, or the way to it.
//!
//! A path is checked from the root down. Nobody else can change a step that has passed, so there is no race.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

pub const ROOT: u32 = 0;
const OTHERS_WRITE: u32 = 0o022;
const STICKY: u32 = 0o1000;
const MOST_LINKS: u32 = 40;

pub fn this_user() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

fn is_owned_by(facts: &Metadata, user: u32) -> bool {
    [ROOT, user].contains(&facts.uid())
}

pub fn is_trusted(facts: &Metadata, user: u32) -> bool {
    is_owned_by(facts, user) && facts.mode() & OTHERS_WRITE == 0
}

struct Walk {
    user: u32,
    links: u32,
    /// The mode with which to create missing folders, if they are to be.
    create: Option<u32>,
}

impl Walk {
    fn look_at(&self, step: &Path) -> io::Result<Metadata> {
        match (fs::symlink_metadata(step), self.create) {
            (Err(error), Some(mode)) if error.kind() == ErrorKind::NotFound => {
                // The umask must not keep from others a folder that is made for them.
                let created = DirBuilder::new().mode(mode).create(step);
                let created = created.and_then(|()| fs::set_permissions(step, Permissions::from_mode(mode)));
                fs::symlink_metadata(step).map_err(|error| created.err().unwrap_or(error))
            }
            (found, _) => found,
        }
    }

    /// A sticky folder on the way is fine, as the next step's owner is checked.
    fn first_weak_step(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        let mut step = PathBuf::new();
        for name in path.components() {
            let parent = step.clone();
            step.push(name);
            let facts = self.look_at(&step)?;
            let is_safe_kind = facts.is_symlink() || (facts.is_dir() && facts.mode() & STICKY != 0);
            if !(is_trusted(&facts, self.user) || is_safe_kind && is_owned_by(&facts, self.user)) {
                return Ok(Some(step));
            }
            if facts.is_symlink() {
                self.links = self.links.checked_sub(1).ok_or(io::Error::from_raw_os_error(libc::ELOOP))?;
                if let weak @ Some(_) = self.first_weak_step(&parent.join(fs::read_link(&step)?))? {
                    return Ok(weak);
                }
            }
        }
        Ok(None)
    }
}

/// The first step of `path` that someone other than root and `user` can change. With a mode, missing folders
/// are created on the way.
pub fn weak_step(path: &Path, user: u32, create: Option<u32>) -> io::Result<Option<PathBuf>> {
    let path = path::absolute(path)?;
    match (Walk { user, links: MOST_LINKS, create }).first_weak_step(&path)? {
        None => Ok((!is_trusted(&fs::metadata(&path)?, user)).then_some(path)),
        weak => Ok(weak),
    }
}
