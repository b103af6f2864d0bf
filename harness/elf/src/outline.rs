//! The headers of an ELF file, which can be read without reading the rest.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, Object, ReadCache, ReadRef, elf};

use crate::{Problem, Target, sections};

/// What a loader sees of a file for any machine. Addresses are those of the link.
#[derive(Clone, Debug)]
pub struct Outline {
    /// Its `EM_` number.
    machine: u16,
    /// Its `ET_` type.
    pub(crate) kind: u16,
    /// The machine that it is for, if Gimbal knows that one.
    pub target: Option<Target>,
    /// Where it starts to run.
    pub entry: u64,
    /// Its program headers.
    pub segments: Vec<Segment>,
    /// The parts of the file that a loader reads itself: the file's header, then the program headers, then the
    /// interpreter's name and the notes.
    pub preamble: Vec<Range<u64>>,
    /// The addresses of its sections of code. `None` if its section headers were removed or cut off.
    pub code_sections: Option<Vec<Range<u64>>>,
    /// The tag and the value of each entry of its dynamic segment.
    dynamic: Vec<(u32, u64)>,
}

/// A program header.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Its `PT_` type.
    pub kind: u32,
    /// Its `PF_` flags.
    pub flags: u32,
    /// The addresses that it takes up.
    pub addresses: Range<u64>,
    /// The part of the file that is mapped at their start.
    pub offsets: Range<u64>,
    /// The modulus in which its address and its offset agree.
    pub alignment: u64,
}

impl Segment {
    /// Whether the loader maps it.
    pub fn is_loaded(&self) -> bool {
        self.kind == elf::PT_LOAD
    }

    /// Whether the loader maps it as code.
    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags & elf::PF_X != 0
    }

    /// Where the `size` bytes at `address` are in the file, if the loader maps them from this segment.
    pub fn place(&self, address: u64, size: u64) -> Option<Range<usize>> {
        let start = self.offsets.start.checked_add(address.checked_sub(self.addresses.start)?)?;
        let end = start.checked_add(size).filter(|&end| self.is_loaded() && end <= self.offsets.end)?;
        Some(usize::try_from(start).ok()?..usize::try_from(end).ok()?)
    }
}

impl Outline {
    /// The outline of the file at `path`, unless that cannot be read as ELF.
    pub fn of(path: &Path) -> Option<Self> {
        Self::parse(&ReadCache::new(File::open(path).ok()?)).ok()
    }

    /// Reads the file whose contents are `bytes`.
    pub fn parse<'a>(bytes: impl ReadRef<'a>) -> Result<Self, Problem> {
        match FileKind::parse(bytes).map_err(damaged)? {
            FileKind::Elf64 => Self::read::<elf::FileHeader64<Endianness>>(bytes),
            _ => Self::read::<elf::FileHeader32<Endianness>>(bytes),
        }
        .map_err(damaged)
    }

    fn read<'a, Elf: FileHeader<Endian = Endianness>>(bytes: impl ReadRef<'a>) -> object::Result<Self> {
        let span = |start: u64, size: u64| start..start.saturating_add(size);
        let header = Elf::parse(bytes)?;
        let endian = header.endian()?;
        let table = header.program_headers(endian, bytes)?;
        let mut preamble =
            vec![0..size_of::<Elf>() as u64, span(header.e_phoff(endian).into(), size_of_val(table) as u64)];
        let (mut segments, mut dynamic) = (Vec::new(), Vec::new());
        for row in table {
            let (kind, (offset, size)) = (row.p_type(endian), row.file_range(endian));
            preamble.extend(matches!(kind, elf::PT_INTERP | elf::PT_NOTE).then(|| span(offset, size)));
            segments.push(Segment {
                kind,
                flags: row.p_flags(endian),
                addresses: span(row.p_vaddr(endian).into(), row.p_memsz(endian).into()),
                offsets: span(offset, size),
                alignment: row.p_align(endian).into(),
            });
            // A separate debug file keeps the headers, but not what they describe.
            let entries = if size > 0 { row.dynamic(endian, bytes)?.unwrap_or_default() } else { &[] };
            dynamic.extend(
                entries.iter().filter_map(|entry| Some((entry.tag32(endian)?, entry.d_val(endian).into()))),
            );
        }
        let sections = header.section_headers(endian, bytes).unwrap_or_default();
        let wanted = u64::from(elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        let code = (sections.iter())
            .filter(|section| section.sh_flags(endian).into() & wanted == wanted)
            .filter(|section| section.sh_type(endian) != elf::SHT_NOBITS)
            .map(|section| span(section.sh_addr(endian).into(), section.sh_size(endian).into()));
        let (machine, pointer_bytes) = (header.e_machine(endian), if header.is_class_64() { 8 } else { 4 });
        Ok(Self {
            machine,
            kind: header.e_type(endian),
            target: Target::from_elf(machine, pointer_bytes, header.is_big_endian()),
            entry: header.e_entry(endian).into(),
            code_sections: (!sections.is_empty()).then(|| code.collect()),
            segments,
            preamble,
            dynamic,
        })
    }

    /// Whether it is a program or a shared library.
    pub fn is_linked(&self) -> bool {
        matches!(self.kind, elf::ET_EXEC | elf::ET_DYN)
    }

    /// Whether a loader may put it at any address.
    pub fn is_movable(&self) -> bool {
        self.kind == elf::ET_DYN
    }

    /// Whether it is a shared library. The C library has an interpreter, as programs do, but it also has a `SONAME`.
    pub fn is_library(&self) -> bool {
        let has_interpreter = self.segments.iter().any(|segment| segment.kind == elf::PT_INTERP);
        let is_program = self.kind == elf::ET_EXEC || self.has_entry(elf::DT_FLAGS_1, elf::DF_1_PIE);
        !is_program && (self.has_entry(elf::DT_SONAME, 0) || !has_interpreter)
    }

    /// Whether its loader writes into its code.
    pub fn has_text_relocations(&self) -> bool {
        self.has_entry(elf::DT_TEXTREL, 0) || self.has_entry(elf::DT_FLAGS, elf::DF_TEXTREL)
    }

    fn has_entry(&self, tag: u32, flags: u32) -> bool {
        self.dynamic.iter().any(|entry| entry.0 == tag && entry.1 as u32 & flags == flags)
    }

    /// Whether a processor that runs `other` runs it too. x86-64 also runs i386 programs.
    pub fn runs_beside(&self, other: &Self) -> bool {
        let is_other_order = self.machine == elf::EM_PPC64 && self.target != other.target;
        self.machine == other.machine && !is_other_order
            || (self.machine, other.machine) == (elf::EM_386, elf::EM_X86_64)
    }

    /// The address of its lowest segment of code.
    pub fn code_start(&self) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.is_code()).map(|segment| segment.addresses.start).min()
    }

    /// The addresses from its lowest segment to its highest.
    pub fn addresses(&self) -> Range<u64> {
        hull(
            self.segments
                .iter()
                .filter(|segment| segment.is_loaded())
                .map(|segment| segment.addresses.clone()),
        )
    }
}

/// The smallest range that holds all of `ranges`.
pub fn hull(ranges: impl Iterator<Item = Range<u64>>) -> Range<u64> {
    ranges.reduce(|hull, next| hull.start.min(next.start)..hull.end.max(next.end)).unwrap_or_default()
}

/// Whether the file at `path` is a library that moves. `None` if it is not ELF. Only its headers are read.
pub fn is_stabilized_library(path: &Path) -> Option<bool> {
    let cache = ReadCache::new(File::open(path).ok()?);
    Some(object::File::parse(&cache).ok()?.section_by_name(sections::FRAMES).is_some())
}

pub(crate) fn damaged(error: object::Error) -> Problem {
    format!("the ELF file is damaged or cut short ({error})")
}
