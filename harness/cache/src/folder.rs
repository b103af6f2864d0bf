//! A cache's folder. Files with other names than a runtime gives are never touched.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::Error;
use crate::files::try_to_lock;
use crate::format::{Key, SUFFIX, TEMPORARY_SUFFIX};

fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The folder in which every cached process looks first, for root's files.
pub fn system_folder() -> PathBuf {
    variable("GIMBAL_SYSTEM_CODE_CACHE").map_or("/var/cache/gimbal".into(), PathBuf::from)
}

pub(crate) fn key_in_name(path: &Path) -> Option<Key> {
    Key::from_name(path.file_name()?, SUFFIX)
}

pub(crate) fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| Key::from_name(name, TEMPORARY_SUFFIX).is_some())
}

/// The cache files of a folder in order of name, unfinished ones included. A file stands for itself.
pub fn files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !fs::metadata(path).map_err(Error::file(path))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let listing = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listing.map_err(Error::file(path))?;
    files.retain(|file| key_in_name(file).is_some() || is_temporary(file));
    files.sort();
    Ok(files)
}

/// Removes a cache file, unless a writer is at work on it or it is gone. Returns its size if it did.
/// Processes that have it mapped keep it until they end.
pub fn remove(path: &Path) -> Result<Option<u64>, Error> {
    if key_in_name(path).is_none() && !is_temporary(path) {
        return Err(Error::Refused(format!(
            "{} is not named like a cache file, so it stays",
            path.display()
        )));
    }
    let attempt = || {
        let facts = fs::symlink_metadata(path)?;
        let lock = (is_temporary(path) && facts.is_file()).then(|| try_to_lock(path, false)).transpose()?;
        if let Some(None) = lock {
            return Ok(None);
        }
        fs::remove_file(path).map(|()| Some(facts.len()))
    };
    match attempt() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        removed => removed.map_err(Error::file(path)),
    }
}

/// How much a folder may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub(crate) bytes: u64,
}

impl Limit {
    const MOST_FILES: usize = 1000;

    /// The limit in `GIMBAL_CODE_CACHE_MB`, or else the runtime's usual one.
    pub fn from_environment() -> Result<Self, Error> {
        let text = variable("GIMBAL_CODE_CACHE_MB").unwrap_or("1024".into()).to_string_lossy().into_owned();
        match text.parse::<u32>() {
            Ok(mebibytes @ 1..) => Ok(Self { bytes: u64::from(mebibytes) << 20 }),
            _ => Err(Error::Refused(format!(
                "GIMBAL_CODE_CACHE_MB is `{text}`; it takes whole mebibytes, at least 1"
            ))),
        }
    }

    /// Removes the least recently used files, but for `newest`, until the rest fit.
    pub(crate) fn enforce(self, folder: &Path, newest: &Path) -> Result<(), Error> {
        let finished = files_at(folder)?.into_iter().filter(|path| !is_temporary(path));
        let mut files: Vec<_> =
            finished.filter_map(|path| Some((fs::symlink_metadata(&path).ok()?, path))).collect();
        files.sort_by_key(|(facts, path)| {
            (path == newest, (facts.atime(), facts.atime_nsec()).max((facts.mtime(), facts.mtime_nsec())))
        });
        let mut bytes: u64 = files.iter().map(|(facts, _)| facts.len()).sum();
        for (gone, (facts, path)) in files.iter().enumerate() {
            if path == newest || (bytes <= self.bytes && files.len() - gone <= Self::MOST_FILES) {
                break;
            }
            remove(path)?;
            bytes -= facts.len();
        }
        Ok(())
    }
}
