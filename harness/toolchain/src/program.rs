//! What the rest of Gimbal needs to know about an executable or a library.

mod libraries;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::image::{Image, Search};
use crate::{Error, Target, table};

/// An ELF executable or shared library. Addresses are those of the link: add the load bias of a position-independent one.
#[derive(Clone, Debug)]
pub struct Program {
    /// The machine that it runs on.
    pub target: Target,
    /// Its dynamic loader; a static program has none.
    pub interpreter: Option<PathBuf>,
    /// Whether it can load at any address.
    pub position_independent: bool,
    /// The shared libraries that it names.
    pub libraries: Vec<String>,
    /// What moves, if `gimbal cc` linked it. This survives `strip`.
    pub inventory: Option<Inventory>,
    search: Search,
}

/// What a stabilized program moves, and what it leaves in place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// The program's functions, in address order, without the runtime's.
    pub functions: Vec<Item>,
    /// The program's named variables and constants, in address order.
    pub globals: Vec<Item>,
    /// The runtime's own code.
    pub runtime_code: Range<u64>,
    /// Where copies of the functions go.
    pub code_arena: Range<u64>,
    /// Where the globals go.
    pub data_arena: Range<u64>,
    /// How many layouts of the code the arena holds.
    pub generations: u64,
    /// Whether the program defines `malloc` itself, so that its heap stays as it is.
    pub own_allocator: bool,
    /// For a shared library, the hash of its code by which the layout log names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<u64>,
}

/// A function or a global.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// Its name, demangled.
    pub name: String,
    /// Where the linker put it.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// The alignment of its section, which every placement keeps.
    pub alignment: u64,
    /// Why it stays put, or `None` if it moves.
    pub pinned: Option<String>,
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
        Ok(Self {
            target: image.target,
            interpreter: image.interpreter.map(PathBuf::from),
            position_independent: image.position_independent,
            libraries: image.libraries.iter().map(|&library| library.to_owned()).collect(),
            inventory: table::read_inventory(&image).map_err(unreadable)?,
            search: image.search,
        })
    }
}
