//! An ELF file in one shape, whatever its word size and byte order.

use std::collections::HashSet;
use std::ops::Range;

use object::elf;

use crate::{Outline, Target};

/// An index into [`Image::sections`].
pub type SectionId = usize;

/// What is wrong with a file that cannot be read.
pub type Problem = String;

/// The lists of folders in which a file has the loader look for its libraries.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// `DT_RPATH`.
    pub older: Option<String>,
    /// `DT_RUNPATH`.
    pub newer: Option<String>,
}

/// A parsed object, executable or library. Addresses are those of the link.
pub struct Image<'a> {
    /// The machine that it is for.
    pub target: Target,
    /// Its dynamic loader.
    pub interpreter: Option<&'a str>,
    /// The shared libraries that it names.
    pub libraries: Vec<&'a str>,
    /// Where it has the loader look for them.
    pub search: Search,
    /// The functions that the dynamic section has the loader call: `-init` and `-fini`.
    pub hooks: Vec<u64>,
    /// Its headers.
    pub outline: Outline,
    /// Its sections. After changing their number or their addresses, call [`Image::index_sections`].
    pub sections: Vec<Section<'a>>,
    /// Its symbol table, which `strip` removes.
    pub symbols: Vec<Symbol<'a>>,
    /// The dynamic symbols that the file defines.
    pub exports: Vec<Symbol<'a>>,
    /// The names of the dynamic symbols that it needs.
    pub imports: Vec<&'a str>,
    /// The global offset table.
    pub got: Option<SectionId>,
    /// The sections that take up addresses, from the lowest, each with its address.
    pub(crate) loaded: Vec<(u64, SectionId)>,
    pub(crate) function_starts: HashSet<u64>,
    pub(crate) stabilized_library: bool,
}

/// Where a section's bounds come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// From a section header, or from a part of such a section that is no [unit](crate::Unit).
    #[default]
    Fixed,
    /// From the linker's map. It is a unit, and every reference to it is known.
    Unit,
    /// It is a unit, but a reference whose true target could not be found may lead to it.
    Untraced,
}

/// A section of the file, or a part of one.
#[derive(Default)]
pub struct Section<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its `SHF_` flags.
    pub flags: u64,
    /// Where it is loaded.
    pub address: u64,
    /// Its size in memory.
    pub size: u64,
    /// What its address must be a multiple of.
    pub alignment: u64,
    /// Where it starts in the file.
    pub offset: u64,
    /// Empty for a section that is all zeros and not in the file.
    pub bytes: &'a [u8],
    /// An object's relocations, or those that `--emit-relocs` kept, by address.
    pub relocations: Vec<Relocation>,
    /// If it is a table of relocations for the dynamic loader, its entries.
    pub loader_relocations: Vec<Relocation>,
    /// Where its bounds come from.
    pub origin: Origin,
}

/// A field that the linker or the loader fills in.
#[derive(Clone, Copy)]
pub struct Relocation {
    /// The field's address.
    pub site: u64,
    /// The target's `R_` type.
    pub kind: u32,
    /// An index into [`Image::symbols`], unless the relocation is for the loader.
    pub symbol: usize,
    /// What is added to the symbol's address.
    pub addend: i64,
}

/// An entry of a symbol table.
#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    /// Its name, mangled.
    pub name: &'a str,
    /// Its place in its table.
    pub index: usize,
    /// Its `STT_` type.
    pub kind: u8,
    /// Whether other files cannot name it.
    pub local: bool,
    /// Its address. In an object, its offset in its section.
    pub address: u64,
    /// `st_other`: its visibility, and upper bits that are the processor's to define.
    pub other: u8,
    /// Its size in bytes.
    pub size: u64,
    /// `None` if it is undefined or absolute.
    pub section: Option<SectionId>,
}

impl<'a> Section<'a> {
    fn has_flag(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }

    /// Whether the byte at `address` is in it.
    pub fn contains(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }

    /// Whether it is in memory when the program runs.
    pub fn is_loaded(&self) -> bool {
        self.has_flag(elf::SHF_ALLOC)
    }

    /// Whether it holds instructions.
    pub fn is_code(&self) -> bool {
        self.has_flag(elf::SHF_EXECINSTR)
    }

    /// Whether the program or the loader may write to it.
    pub fn is_writable(&self) -> bool {
        self.has_flag(elf::SHF_WRITE)
    }

    /// Whether each thread has a copy of it.
    pub fn is_thread_local(&self) -> bool {
        self.has_flag(elf::SHF_TLS)
    }

    /// Whether a linker may merge its strings or constants with equal ones.
    pub fn is_mergeable(&self) -> bool {
        self.has_flag(elf::SHF_MERGE)
    }

    /// Whether Gimbal added it.
    pub fn is_gimbals(&self) -> bool {
        self.name.starts_with(".gimbal.")
    }

    /// The relocations of the fields that start in `sites`.
    pub fn relocations_in(&self, sites: Range<u64>) -> &[Relocation] {
        let before = |site| self.relocations.partition_point(|relocation| relocation.site < site);
        &self.relocations[before(sites.start)..before(sites.end.max(sites.start))]
    }

    /// Whether a relocated field starts at `site`.
    pub fn has_relocation_at(&self, site: u64) -> bool {
        self.relocations.binary_search_by_key(&site, |relocation| relocation.site).is_ok()
    }

    /// The bytes from `address` to the section's end.
    pub fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        self.bytes.get(usize::try_from(address.checked_sub(self.address)?).ok()?..)
    }
}

impl Symbol<'_> {
    /// Whether it names a function or an ifunc.
    pub fn is_function(&self) -> bool {
        self.kind == elf::STT_FUNC || self.kind == elf::STT_GNU_IFUNC
    }

    /// Whether it names an ifunc, which chooses the function that is called.
    pub fn is_indirect(&self) -> bool {
        self.kind == elf::STT_GNU_IFUNC
    }

    /// Whether it names a variable or a constant that all threads share.
    pub fn is_data(&self) -> bool {
        self.kind == elf::STT_OBJECT
    }

    /// The addresses that it takes up.
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// Whether it stands for the start of its section.
    pub fn is_section(&self) -> bool {
        self.kind == elf::STT_SECTION
    }

    /// Whether it names the rarely run part of a function, which the rest enters by a jump.
    pub fn is_cold_part(&self) -> bool {
        self.name.contains(".cold")
    }
}

impl<'a> Image<'a> {
    /// Whether it is a library that moves.
    pub fn is_stabilized_library(&self) -> bool {
        self.stabilized_library
    }

    /// Says that it is about to become a library that moves. The file shows that only once it has its table.
    pub fn mark_as_stabilized_library(&mut self) {
        self.stabilized_library = true;
    }

    /// Prepares the lookups by address.
    pub fn index_sections(&mut self) {
        let takes_addresses =
            |section: &Section| section.is_loaded() && section.size > 0 && !section.is_thread_local();
        let loaded = self.sections.iter().enumerate().filter(|(_, section)| takes_addresses(section));
        self.loaded = loaded.map(|(id, section)| (section.address, id)).collect();
        self.loaded.sort_unstable();
    }

    /// The first section with this name.
    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The symbols that it defines, from both of its tables.
    pub fn definitions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().chain(&self.exports).filter(|symbol| symbol.section.is_some())
    }

    /// The linker's name for this build, by which its separate debug file is found.
    pub fn build_id(&self) -> Option<&'a [u8]> {
        // Three words and "GNU" come first.
        self.section_named(".note.gnu.build-id")?.bytes.get(16..)
    }

    /// How many loaded sections start at or before `address`.
    fn loaded_up_to(&self, address: u64) -> usize {
        self.loaded.partition_point(|&(start, _)| start <= address)
    }

    /// The section that holds the byte at `address`.
    pub fn section_at(&self, address: u64) -> Option<SectionId> {
        let (_, id) = self.loaded[self.loaded_up_to(address).checked_sub(1)?];
        self.sections[id].contains(address).then_some(id)
    }

    /// The end of the padding that follows a section of code. The rest of its last page is mapped with it.
    pub fn padded_end(&self, section: &Section) -> u64 {
        const SMALLEST_PAGE: u64 = 4096;
        let next = self.loaded.get(self.loaded_up_to(section.address)).map_or(u64::MAX, |&(start, _)| start);
        next.min(section.end().next_multiple_of(SMALLEST_PAGE))
    }

    /// Whether a function, as opposed to a part of one, starts at `address`.
    pub fn starts_function(&self, address: u64) -> bool {
        self.function_starts.contains(&address)
    }

    /// The unsigned number of `width` bytes at `address` in `section`.
    pub fn read(&self, section: &Section, address: u64, width: usize) -> Option<u64> {
        let bytes = section.bytes_from(address)?.get(..width)?.iter();
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        Some(if self.target.is_big_endian() { bytes.fold(0, append) } else { bytes.rfold(0, append) })
    }

    /// The signed number of `width` bytes at `address` in `section`.
    pub fn read_signed(&self, section: &Section, address: u64, width: usize) -> Option<i64> {
        let unused = 64 - 8 * width;
        Some(((self.read(section, address, width)? << unused) as i64) >> unused)
    }
}
