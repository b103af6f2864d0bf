//! Files that the executable carries, and writes to the cache when they are needed.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use gimbal_toolchain::cache_dir;
use tempfile::NamedTempFile;

use crate::Error;

/// One such file.
pub(crate) struct Carried {
    /// The cache's folder for it.
    folder: &'static str,
    bytes: &'static [u8],
    path: OnceLock<PathBuf>,
    /// A program cannot start while any process has it open for writing, as another thread's child might.
    writing: Mutex<()>,
}

impl Carried {
    pub const fn new(folder: &'static str, bytes: &'static [u8]) -> Self {
        Self { folder, bytes, path: OnceLock::new(), writing: Mutex::new(()) }
    }

    /// The file in the cache, written there if it is missing or damaged. Its `name` must follow its content.
    pub fn file(&self, name: impl FnOnce(&[u8]) -> String) -> Result<&Path, Error> {
        let _alone = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = self.path.get() {
            return Ok(path);
        }
        let folder = cache_dir(self.folder)?;
        let path = folder.join(name(self.bytes));
        let is_executable = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
        if !is_executable || fs::read(&path).ok().as_deref() != Some(self.bytes) {
            // Closed and then renamed into place, because another run may be loading it.
            NamedTempFile::new_in(&folder)
                .and_then(|mut file| file.write_all(self.bytes).map(|()| file.into_temp_path()))
                .and_then(|file| fs::set_permissions(&file, Permissions::from_mode(0o700)).map(|()| file))
                .and_then(|file| Ok(file.persist(&path)?))
                .map_err(Error::file(&path))?;
        }
        Ok(self.path.get_or_init(|| path))
    }
}
