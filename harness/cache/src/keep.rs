//! Copies the files of one layout out of a cache, which may evict or replace them, into a folder for replaying.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::install;
use crate::folder::key_in_name;
use crate::trust::{this_user, weak_step};
use crate::{Depth, Entry, Error, Examiner, Key, files_at};

/// Which layout to keep.
pub struct Wanted<'a> {
    /// The program, and the stabilized libraries that it uses.
    pub modules: &'a [PathBuf],
    /// The caches to look in, in the order that a process does.
    pub folders: &'a [PathBuf],
    /// Needed if the first module has files for several seeds.
    pub seed: Option<u64>,
    /// Whether a file with hot functions apart goes before one without.
    pub prefers_hot: bool,
}

type Files = Vec<(Key, PathBuf)>;

fn choose_seed(files: &Files, identity: u64, module: &Path) -> Result<u64, Error> {
    let seeds: BTreeSet<_> =
        files.iter().filter(|(key, _)| key.identity == identity).map(|(key, _)| key.seed).collect();
    let module = module.display();
    match Vec::from_iter(seeds)[..] {
        [seed] => Ok(seed),
        [] => Err(Error::Refused(format!(
            "the cache has no file for this build of {module}; run it with GIMBAL_CODE_CACHE set, and GIMBAL_SEED \
             for a layout that you have met"
        ))),
        ref seeds => Err(Error::Refused(format!(
            "{module} is cached with {} seeds; choose one of `gimbal cache list` with --seed",
            seeds.len()
        ))),
    }
}

/// Verifies the wanted files and copies them into `out`. Returns the copies.
pub fn keep(wanted: &Wanted, out: &Path) -> Result<Vec<Entry>, Error> {
    let mut examiner = Examiner::new(wanted.modules)?;
    let mut files = Files::new();
    for folder in wanted.folders {
        files.extend(files_at(folder)?.into_iter().filter_map(|path| Some((key_in_name(&path)?, path))));
    }
    let (mut seed, mut kept) = (wanted.seed, Vec::new());
    for module in examiner.named.clone() {
        let seed = *seed.insert(seed.map_or_else(|| choose_seed(&files, module.identity, &module.path), Ok)?);
        let own = || files.iter().filter(|(key, _)| (key.identity, key.seed) == (module.identity, seed));
        let hot = own().any(|(key, _)| key.is_hot() == wanted.prefers_hot) == wanted.prefers_hot;
        let mut chosen: Vec<_> = own().filter(|(key, _)| key.is_hot() == hot).collect();
        chosen.sort_by_key(|(key, _)| key.name());
        chosen.dedup_by_key(|(key, _)| *key);
        if chosen.is_empty() {
            let path = module.path.display();
            return Err(Error::Refused(format!(
                "the cache has no file for {path} with the seed {seed}; run the program with GIMBAL_CODE_CACHE \
                 set and GIMBAL_SEED={seed}"
            )));
        }
        for (_, path) in chosen {
            let (entry, sound) = examiner.read(path, Depth::EveryByte);
            let problem = entry.problem.as_deref().unwrap_or_default();
            let refused = || Error::Refused(format!("{} cannot be kept: {problem}", entry.file));
            kept.push((sound.ok_or_else(refused)?, entry));
        }
    }
    prepare(out)?;
    let copies = kept.into_iter().map(|(sound, entry)| {
        install(out, &sound.header, &sound.bytes, 0o600)?;
        Ok(Entry {
            file: out.join(sound.header.key.name()).display().to_string(),
            owner: Some(this_user()),
            ..entry
        })
    });
    copies.collect()
}

fn prepare(out: &Path) -> Result<(), Error> {
    let problem = match weak_step(out, this_user(), Some(0o755)).map_err(Error::file(out))? {
        Some(step) => format!("would not be replayed, as others can change {}", step.display()),
        None if !files_at(out)?.is_empty() => "holds a layout already, or is no folder".to_owned(),
        None => return Ok(()),
    };
    Err(Error::Refused(format!("{} {problem}; choose another --out", out.display())))
}
