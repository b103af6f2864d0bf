//! The part of an ELF file that loading needs.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};

use crate::guard::{Guard, PAGE, Protection};
use crate::memory::page_of;
use crate::target::Target;

pub struct Segment {
    pub address: u64,
    pub size: u64,
    pub offset: u64,
    pub file_size: u64,
    pub protection: Protection,
}

/// An executable or a dynamic loader.
pub struct Image {
    pub path: PathBuf,
    pub file: File,
    pub target: Target,
    pub is_movable: bool,
    pub entry: u64,
    /// At least one, in the order of their addresses.
    pub segments: Vec<Segment>,
    pub interpreter: Option<PathBuf>,
    pub has_executable_stack: bool,
    /// The offset of the program headers, the size of each, and their number.
    pub headers: [u64; 3],
}

impl Image {
    /// Reads the file at `path`, or the one that `guard` puts in its place.
    pub fn open(path: &Path, guard: &mut dyn Guard) -> Result<Self, String> {
        let path = guard.open(path)?.unwrap_or_else(|| path.to_owned());
        let open = || File::open(&path).map_err(|error| format!("cannot open {}: {error}", path.display()));
        let (data, file) = (ReadCache::new(open()?), open()?);
        let parsed = match FileKind::parse(&data) {
            Ok(FileKind::Elf32) => Self::parse::<FileHeader32<Endianness>>(&data, &path, file),
            Ok(FileKind::Elf64) => Self::parse::<FileHeader64<Endianness>>(&data, &path, file),
            _ => Err("it is not an ELF file"),
        };
        parsed.map_err(|problem| format!("cannot load {}: {problem}", path.display()))
    }

    fn parse<H: FileHeader<Endian = Endianness>>(
        data: &ReadCache<File>,
        path: &Path,
        file: File,
    ) -> Result<Self, &'static str> {
        let damaged = |_| "its headers are damaged or cut short";
        let header = H::parse(data).map_err(damaged)?;
        let order = header.endian().map_err(damaged)?;
        let target = match (header.e_machine(order), header.is_class_64(), order) {
            (elf::EM_X86_64, true, Endianness::Little) => Target::X86_64,
            (elf::EM_PPC64, true, Endianness::Little) => Target::Ppc64le,
            (elf::EM_PPC, false, Endianness::Big) => Target::Ppc,
            _ => return Err("it is not for x86_64, ppc64le or ppc"),
        };
        let rows = header.program_headers(order, data).map_err(damaged)?;
        let of_kind = |kind| rows.iter().filter(move |row| row.p_type(order) == kind);
        let mut segments: Vec<_> = of_kind(elf::PT_LOAD)
            .map(|row| Segment::new(row, order))
            .filter(|segment| segment.size > 0)
            .collect();
        segments.sort_by_key(|segment| segment.address);
        if segments.is_empty() || !matches!(header.e_type(order), elf::ET_EXEC | elf::ET_DYN) {
            return Err("it is not an executable");
        }
        segments.iter().try_for_each(|segment| segment.check(target, data.len().unwrap_or(0)))?;
        let interpreter = of_kind(elf::PT_INTERP).next().map(|row| row.interpreter(order, data));
        Ok(Self {
            path: path.to_owned(),
            file,
            target,
            is_movable: header.e_type(order) == elf::ET_DYN,
            entry: header.e_entry(order).into(),
            segments,
            interpreter: interpreter
                .transpose()
                .map_err(damaged)?
                .flatten()
                .map(|name| OsStr::from_bytes(name).into()),
            has_executable_stack: of_kind(elf::PT_GNU_STACK)
                .next()
                .map_or(target == Target::Ppc, |row| row.p_flags(order) & elf::PF_X != 0),
            headers: [header.e_phoff(order).into(), header.e_phentsize(order).into(), rows.len() as u64],
        })
    }

    /// The pages from its first segment to its last.
    pub fn pages(&self) -> Range<u64> {
        let end = self.segments.iter().map(|segment| segment.address + segment.size).max().unwrap_or(0);
        page_of(self.segments[0].address)..end.next_multiple_of(PAGE)
    }

    /// The address at which the file's byte at `offset` is loaded.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let holds =
            |segment: &&Segment| (segment.offset..segment.offset + segment.file_size).contains(&offset);
        self.segments.iter().find(holds).map(|segment| segment.address + (offset - segment.offset))
    }
}

impl Segment {
    fn new(row: &impl ProgramHeader<Endian = Endianness>, order: Endianness) -> Self {
        let flags = row.p_flags(order);
        Self {
            address: row.p_vaddr(order).into(),
            size: row.p_memsz(order).into(),
            offset: row.p_offset(order).into(),
            file_size: row.p_filesz(order).into(),
            // ELF has the bits of reading and executing the other way round.
            protection: Protection((flags & elf::PF_R) >> 2 | flags & elf::PF_W | (flags & elf::PF_X) << 2),
        }
    }

    fn check(&self, target: Target, file_size: u64) -> Result<(), &'static str> {
        let is_in_file = self.file_size > 0;
        if self.address.saturating_add(self.size) >= target.space() {
            Err("a segment lies beyond the addresses that the unicorn engine offers")
        } else if is_in_file && self.offset.saturating_add(self.file_size) > file_size {
            Err("it is cut short")
        } else if self.file_size > self.size || is_in_file && self.offset % PAGE != self.address % PAGE {
            Err("a segment's header is not valid")
        } else {
            Ok(())
        }
    }
}
