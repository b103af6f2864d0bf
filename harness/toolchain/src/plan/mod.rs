//! Decides what can move, and what has to be patched when it does.
//!
//! The linker has kept each function and each global in a section of its own, and has kept the relocations.
//! What they do not explain completely is pinned: it stays where it is, and is reported with the reason.

mod addresses;
mod early;
mod forwarding;
mod function;
mod globals;
mod reason;
mod references;

use std::collections::BTreeMap;

pub use function::{Entrance, EntranceKind, Function};
pub use reason::Reason;
pub use references::Reference;

use crate::arch;
use crate::image::{Image, Section, SectionId};

/// What a section is to the planner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Function,
    Global,
    /// The linker merged it from many objects, or made it itself.
    Fixed,
}

impl Role {
    pub fn of(section: &Section) -> Self {
        const GLOBAL_PREFIXES: [&str; 5] = [".data.", ".bss.", ".rodata.", ".sdata.", ".sbss."];
        if !section.is_loaded() || section.size == 0 || section.is_thread_local() {
            Self::Fixed
        } else if section.is_code() {
            if section.name.starts_with(".text.") { Self::Function } else { Self::Fixed }
        } else if GLOBAL_PREFIXES.iter().any(|prefix| section.name.starts_with(prefix)) {
            Self::Global
        } else {
            Self::Fixed
        }
    }
}

/// The functions' sections.
pub type Functions = BTreeMap<SectionId, Function>;

/// The globals' sections, each with the reason why it stays, if there is one.
pub type Globals = BTreeMap<SectionId, Option<Reason>>;

/// The decisions for one executable.
pub struct Plan {
    pub references: Vec<Reference>,
    pub functions: Functions,
    pub globals: Globals,
    pub own_allocator: bool,
}

impl Plan {
    pub fn new(image: &Image) -> Self {
        let architecture = arch::of(image.target);
        let mut functions = function::scan_all(image, architecture);
        let references = references::collect(image, architecture, &functions);
        let outgoing = references::group_by(image, &references, |reference| Some(reference.from));
        let jump_tables = addresses::sort_out(image, architecture, &references, &outgoing, &mut functions);
        forwarding::place_jumps(image, architecture, &outgoing, &mut functions);
        let globals = globals::decide(image, &references, &jump_tables, &early::reachable(image, &outgoing));
        Self { references, functions, globals, own_allocator: early::allocator(image).next().is_some() }
    }

    /// Why whatever lies in a section stays put, or `None` if it moves.
    pub fn reason(&self, image: &Image, id: SectionId) -> Option<Reason> {
        let section = &image.sections[id];
        match Role::of(section) {
            Role::Function => self.functions[&id].pinned.clone(),
            Role::Global => self.globals[&id].clone(),
            Role::Fixed => Some(Reason::of_fixed(section)),
        }
    }
}
