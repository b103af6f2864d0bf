//! A linked ELF file, read into one shape whatever its word size and byte order.

use std::collections::HashSet;
use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{Endianness, FileKind, elf};

use crate::Target;

/// An index into [`Image::sections`].
pub type SectionId = usize;

/// The runtime's code. The names of all of Gimbal's own sections start alike.
pub const RUNTIME_TEXT: &str = ".gimbal.text";

/// A stabilized library's index of frames, which follows its table.
pub const FRAMES_SECTION: &str = ".gimbal.frames";

/// The lists of folders in which a file has the loader look for its libraries.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// `DT_RPATH`.
    pub older: Option<String>,
    /// `DT_RUNPATH`.
    pub newer: Option<String>,
}

/// What the dynamic section says.
#[derive(Default)]
struct Dynamic<'a> {
    libraries: Vec<&'a str>,
    search: Search,
    hooks: Vec<u64>,
}

/// A parsed executable or library. Addresses are those of the link.
pub struct Image<'a> {
    pub target: Target,
    pub position_independent: bool,
    pub interpreter: Option<&'a str>,
    pub libraries: Vec<&'a str>,
    pub search: Search,
    /// The functions that the dynamic section has the loader call: `-init` and `-fini`.
    pub hooks: Vec<u64>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// The dynamic symbols that the file defines.
    pub exports: Vec<Symbol<'a>>,
    /// The sections that take up addresses, from the lowest.
    loaded: Vec<SectionId>,
    function_starts: HashSet<u64>,
    /// The global offset table.
    pub got: Option<SectionId>,
    has_frame_index: bool,
}

pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub addresses: Range<u64>,
    pub alignment: u64,
    /// Where its header is in the file.
    pub header_offset: usize,
}

pub struct Section<'a> {
    pub name: &'a str,
    pub flags: u64,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    /// Empty for a section that is all zeros and not in the file.
    pub bytes: &'a [u8],
    /// The relocations that `--emit-relocs` kept, by address.
    pub relocations: Vec<Relocation>,
    /// If it is a table of relocations for the dynamic loader, its entries.
    pub loader_relocations: Vec<Relocation>,
    /// Where its header is in the file.
    pub header_offset: usize,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub site: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: i64,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub kind: u8,
    pub local: bool,
    pub address: u64,
    /// `st_other`, whose upper bits are the processor's to define.
    pub other: u8,
    pub size: u64,
    pub section: Option<SectionId>,
}

impl Section<'_> {
    fn has_flag(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }

    pub fn is_loaded(&self) -> bool {
        self.has_flag(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.has_flag(elf::SHF_EXECINSTR)
    }

    pub fn is_writable(&self) -> bool {
        self.has_flag(elf::SHF_WRITE)
    }

    pub fn is_thread_local(&self) -> bool {
        self.has_flag(elf::SHF_TLS)
    }

    pub fn is_gimbals(&self) -> bool {
        self.name.starts_with(".gimbal.")
    }

    pub fn has_relocation_at(&self, site: u64) -> bool {
        self.relocations.binary_search_by_key(&site, |relocation| relocation.site).is_ok()
    }

    /// The bytes from `address` to the section's end.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(address.checked_sub(self.address)?).ok()?..)
    }
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        self.kind == elf::STT_FUNC || self.kind == elf::STT_GNU_IFUNC
    }

    /// Whether it names the rarely run part of a function, which the rest enters by a jump.
    pub fn is_cold_part(&self) -> bool {
        self.name.contains(".cold")
    }
}

/// What is wrong with a file that cannot be read.
pub type Problem = String;

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Problem> {
        let damaged = |error: object::Error| format!("the ELF file is damaged or cut short ({error})");
        let image = match FileKind::parse(bytes).map_err(damaged)? {
            FileKind::Elf64 => read::<elf::FileHeader64<Endianness>>(bytes),
            _ => read::<elf::FileHeader32<Endianness>>(bytes),
        };
        image.map_err(damaged)?.ok_or_else(|| "it is not a program for x86_64, ppc64le or ppc".to_owned())
    }

    /// Whether it was linked as a library that moves.
    pub fn is_stabilized_library(&self) -> bool {
        self.has_frame_index
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// How many loaded sections start at or before `address`.
    fn loaded_up_to(&self, address: u64) -> usize {
        self.loaded.partition_point(|&id| self.sections[id].address <= address)
    }

    pub fn section_at(&self, address: u64) -> Option<SectionId> {
        let id = self.loaded[self.loaded_up_to(address).checked_sub(1)?];
        self.sections[id].contains(address).then_some(id)
    }

    /// The end of the padding that follows a section.
    pub fn padded_end(&self, section: &Section) -> u64 {
        let next = self.loaded.get(self.loaded_up_to(section.address)).map(|&id| &self.sections[id]);
        next.filter(|next| next.is_code()).map_or(section.end(), |next| next.address)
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

fn text(bytes: &[u8]) -> &str {
    // Only reports and well-known names depend on the text, so a name is cut where it stops being UTF-8.
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// `None` for a machine that Gimbal does not know.
fn read<Elf: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> object::Result<Option<Image<'_>>> {
    let header = Elf::parse(bytes)?;
    let endian = header.endian()?;
    let pointer_bytes = if header.is_class_64() { 8 } else { 4 };
    let Some(target) = Target::from_elf(header.e_machine(endian), pointer_bytes, header.is_big_endian())
    else {
        return Ok(None);
    };
    let table = header.sections(endian, bytes)?;
    let symbols = read_symbols(&table, endian, bytes, elf::SHT_SYMTAB)?;
    let mut exports = read_symbols(&table, endian, bytes, elf::SHT_DYNSYM)?;
    exports.retain(|symbol| symbol.section.is_some() && !symbol.local);
    let sections = read_sections(header, &table, bytes, symbols.len())?;
    let mut loaded: Vec<SectionId> = (0..sections.len()).collect();
    loaded.retain(|&id| sections[id].is_loaded() && sections[id].size > 0 && !sections[id].is_thread_local());
    loaded.sort_by_key(|&id| sections[id].address);
    let functions = symbols.iter().filter(|symbol| symbol.is_function() && !symbol.is_cold_part());
    let headers = header.program_headers(endian, bytes)?;
    let interpreter = headers.iter().find_map(|segment| segment.interpreter(endian, bytes).transpose());
    let Dynamic { libraries, search, hooks } = read_dynamic(&table, endian, bytes)?;
    Ok(Some(Image {
        target,
        position_independent: header.e_type(endian) == elf::ET_DYN,
        interpreter: interpreter.transpose()?.map(text),
        libraries,
        search,
        hooks,
        has_frame_index: sections.iter().any(|section| section.name == FRAMES_SECTION),
        segments: read_segments(header, bytes)?,
        got: sections.iter().position(|section| section.name == ".got"),
        function_starts: functions.map(|symbol| symbol.address).collect(),
        sections,
        symbols,
        exports,
        loaded,
    }))
}

fn read_segments<Elf: FileHeader>(header: &Elf, bytes: &[u8]) -> object::Result<Vec<Segment>> {
    let endian = header.endian()?;
    let first: u64 = header.e_phoff(endian).into();
    let segments = header.program_headers(endian, bytes)?.iter().enumerate().map(|(index, segment)| {
        let start: u64 = segment.p_vaddr(endian).into();
        Segment {
            kind: segment.p_type(endian),
            flags: segment.p_flags(endian),
            addresses: start..start.saturating_add(segment.p_memsz(endian).into()),
            alignment: segment.p_align(endian).into(),
            header_offset: first as usize + index * size_of::<Elf::ProgramHeader>(),
        }
    });
    Ok(segments.collect())
}

fn read_sections<'a, Elf: FileHeader>(
    header: &Elf,
    table: &SectionTable<'a, Elf>,
    bytes: &'a [u8],
    symbol_count: usize,
) -> object::Result<Vec<Section<'a>>> {
    let endian = header.endian()?;
    let first: u64 = header.e_shoff(endian).into();
    let mut sections = Vec::with_capacity(table.len());
    for (index, section) in table.iter().enumerate() {
        sections.push(Section {
            name: text(table.section_name(endian, section)?),
            flags: section.sh_flags(endian).into(),
            address: section.sh_addr(endian).into(),
            size: section.sh_size(endian).into(),
            alignment: section.sh_addralign(endian).into().max(1),
            bytes: section.data(endian, bytes)?,
            relocations: Vec::new(),
            loader_relocations: Vec::new(),
            header_offset: first as usize + index * size_of::<Elf::SectionHeader>(),
        });
    }
    for (index, section) in table.iter().enumerate() {
        let Some((entries, _)) = section.rela(endian, bytes)? else { continue };
        let relocations = entries.iter().map(|entry| Relocation {
            site: entry.r_offset(endian).into(),
            kind: entry.r_type(endian, false),
            symbol: entry.r_sym(endian, false) as usize,
            addend: entry.r_addend(endian).into(),
        });
        if sections[index].is_loaded() {
            sections[index].loader_relocations = relocations.collect();
            continue;
        }
        let patched = sections.get_mut(section.sh_info(endian) as usize);
        let Some(patched) = patched.filter(|patched| patched.is_loaded()) else { continue };
        // Type 0 is "none" on every machine.
        patched
            .relocations
            .extend(relocations.filter(|entry| entry.kind != 0 && entry.symbol < symbol_count));
        patched.relocations.sort_by_key(|relocation| relocation.site);
    }
    Ok(sections)
}

fn read_symbols<'a, Elf: FileHeader>(
    sections: &SectionTable<'a, Elf>,
    endian: Elf::Endian,
    bytes: &'a [u8],
    kind: u32,
) -> object::Result<Vec<Symbol<'a>>> {
    let table = sections.symbols(endian, bytes, kind)?;
    let symbols = table.enumerate().map(|(index, symbol)| {
        let section = table.symbol_section(endian, symbol, index)?.map(|section| section.0);
        Ok(Symbol {
            name: text(table.symbol_name(endian, symbol)?),
            kind: symbol.st_type(),
            local: symbol.is_local(),
            other: symbol.st_other(),
            address: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            section: section.filter(|&section| section < sections.len()),
        })
    });
    symbols.collect()
}

fn read_dynamic<'a, Elf: FileHeader>(
    sections: &SectionTable<'a, Elf>,
    endian: Elf::Endian,
    bytes: &'a [u8],
) -> object::Result<Dynamic<'a>> {
    let mut dynamic = Dynamic::default();
    let Some((entries, link)) = sections.dynamic(endian, bytes)? else { return Ok(dynamic) };
    let strings = sections.strings(endian, bytes, link)?;
    for entry in entries {
        let string = || entry.string(endian, strings).map(text);
        match entry.tag32(endian) {
            Some(elf::DT_NEEDED) => dynamic.libraries.push(string()?),
            Some(elf::DT_RPATH) => dynamic.search.older = Some(string()?.to_owned()),
            Some(elf::DT_RUNPATH) => dynamic.search.newer = Some(string()?.to_owned()),
            Some(elf::DT_INIT | elf::DT_FINI) => dynamic.hooks.push(entry.d_val(endian).into()),
            _ => {}
        }
    }
    Ok(dynamic)
}
