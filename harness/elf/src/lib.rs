//! Reads ELF files, and reads and writes what Gimbal adds to them.
//!
//! [`Image`] is an object, a program or a library in one shape, whatever its word size and byte order, and
//! an [`Outline`] is its headers alone. A stabilized file carries a move [`table`], which tells the runtime what to
//! copy and to patch, and from which an [`Inventory`] says what moves. [`demangle`] turns a symbol into the name that
//! its author wrote.
//!
//! ```
//! use gimbal_elf::{Image, Inventory, demangle};
//!
//! let bytes = std::fs::read(std::env::current_exe()?)?;
//! let image = Image::parse(&bytes)?;
//! assert!(image.symbols.iter().any(|symbol| demangle(symbol.name).ends_with("::main")));
//! assert_eq!(Inventory::read(&image)?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod image;
mod inventory;
mod names;
mod outline;
mod parse;
pub mod sections;
pub mod table;
mod target;
mod unit;

pub use image::{Image, Origin, Problem, Relocation, Search, Section, SectionId, Symbol};
pub use inventory::{Inventory, Item};
pub use names::{demangle, name_from_bytes};
pub use outline::{Outline, Segment, hull, is_stabilized_library};
pub use target::Target;
pub use unit::{Unit, UnitKind};
