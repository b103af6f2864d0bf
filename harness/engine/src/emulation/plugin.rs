//! The plugin that the executable carries, and the argument that makes QEMU load it.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path};

use tempfile::TempDir;

use crate::Error;
use crate::carried::Carried;

/// The plugin's file.
pub(super) fn file() -> Result<&'static Path, Error> {
    static FILE: Carried = Carried::new("qemu", include_bytes!(concat!(env!("OUT_DIR"), "/plugin.so")));
    FILE.file(|bytes| {
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        format!("plugin-{:016x}.so", hasher.finish())
    })
}

/// The temporary folder through which the plugin or the helper answers.
pub(super) struct Mailbox(TempDir);

impl Mailbox {
    pub fn new() -> Result<Self, Error> {
        let parent = std::env::temp_dir();
        let folder = path::absolute(&parent).and_then(|parent| TempDir::with_prefix_in("gimbal-", parent));
        folder.map(Self).map_err(Error::file(&parent))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The value for QEMU's `-plugin`.
    pub fn plugin_option(&self, arguments: &[(&str, OsString)]) -> Result<OsString, Error> {
        let paths = [("file", file()?.as_os_str()), ("folder", self.path().as_os_str())];
        let pairs = paths.into_iter().chain(arguments.iter().map(|(name, value)| (*name, value.as_os_str())));
        let escaped = pairs.map(|(name, value)| {
            let parts: Vec<_> = value.as_bytes().split(|&byte| byte == b',').collect();
            [name.as_bytes(), b"=", &parts.join(&b",,"[..])].concat()
        });
        Ok(OsString::from_vec(escaped.collect::<Vec<_>>().join(&b',')))
    }

    /// Whether QEMU loaded the plugin and the plugin accepted QEMU.
    pub fn accepted(&self) -> bool {
        self.path().join("accepted").exists()
    }

    /// Why the plugin would not work with this QEMU, or the helper with this program, if it got as far as saying so.
    pub fn refusal(&self) -> Option<String> {
        fs::read_to_string(self.path().join("refused")).ok()
    }
}
