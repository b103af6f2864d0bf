//! What the rest of Gimbal needs to know about an executable or a library.

mod libraries;

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, Target};
use gimbal_elf::{Image, Inventory, Outline, Search};

/// An ELF executable or shared library. Addresses are those of the link: add the load bias of a position-independent one.
#[derive(Clone, Debug)]
pub struct Program {
    /// The machine that it runs on.
    pub target: Target,
    /// Its dynamic loader; a static program has none.
    pub interpreter: Option<PathBuf>,
    /// The shared libraries that it names.
    pub libraries: Vec<String>,
    /// What moves, if `gimbal cc` linked it. This survives `strip`.
    pub inventory: Option<Inventory>,
    /// Its headers.
    pub outline: Outline,
    /// Whether it starts through glibc's `__libc_start_main`.
    pub starts_in_libc: bool,
    /// Whether it exports a `malloc` of its own.
    pub has_malloc: bool,
    search: Search,
}

impl Program {
    /// Reads the executable at `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let bytes = fs::read(path).map_err(Error::file(path))?;
        if !bytes.starts_with(b"\x7fELF") {
            return Err(Error::NotElf(path.to_owned()));
        }
        let unreadable = |problem| Error::unreadable(path, problem);
        let image = Image::parse(&bytes).map_err(unreadable)?;
        let exports = |name| image.exports.iter().any(|symbol| symbol.name == name);
        Ok(Self {
            starts_in_libc: image.imports.contains(&"__libc_start_main") || exports("__libc_start_main"),
            has_malloc: exports("malloc"),
            target: image.target,
            interpreter: image.interpreter.map(PathBuf::from),
            libraries: image.libraries.iter().map(|&library| library.to_owned()).collect(),
            inventory: Inventory::read(&image).map_err(unreadable)?,
            outline: image.outline,
            search: image.search,
        })
    }
}
