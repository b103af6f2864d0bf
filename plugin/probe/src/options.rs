//! The arguments that the engine gives an emulator.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The `name=value` pairs in QEMU's `-plugin`, or on the Unicorn helper's command line.
pub struct Options(pub Vec<Vec<u8>>);

impl Options {
    fn bytes(&self, name: &str) -> Result<&[u8], String> {
        let value = self.0.iter().find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.ok_or_else(|| format!("the argument `{name}` is missing"))
    }

    /// An argument that is a path.
    pub fn path(&self, name: &str) -> Result<&Path, String> {
        Ok(Path::new(OsStr::from_bytes(self.bytes(name)?)))
    }

    /// An argument that is text.
    pub fn text(&self, name: &str) -> Result<&str, String> {
        str::from_utf8(self.bytes(name)?).map_err(|_| format!("the argument `{name}` is not text"))
    }

    /// An argument that is a decimal number.
    pub fn number(&self, name: &str) -> Result<u64, String> {
        self.text(name)?.parse().map_err(|_| format!("the argument `{name}` is not a number"))
    }

    /// An argument that is decimal numbers with colons between them.
    pub fn numbers(&self, name: &str) -> Result<Vec<u64>, String> {
        let numbers = self.text(name)?.split(':').map(str::parse).collect::<Result<_, _>>();
        numbers.map_err(|_| format!("the argument `{name}` is not a list of numbers"))
    }
}
