//! An ELF file that has been checked for loading.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gimbal_elf::{Outline, Segment};

use crate::guard::{Guard, PAGE};
use crate::memory::page_of;
use crate::target::Target;

/// An executable or a dynamic loader.
pub struct Image {
    pub path: PathBuf,
    pub file: File,
    pub target: Target,
    pub outline: Outline,
    /// Those that are mapped: at least one, in the order of their addresses.
    pub segments: Vec<Segment>,
}

impl Image {
    /// Reads the file at `path`, or the one that `guard` puts in its place.
    pub fn open(path: &Path, guard: &mut dyn Guard) -> Result<Self, String> {
        let path = guard.open(path)?.unwrap_or_else(|| path.to_owned());
        let file = File::open(&path).map_err(|error| format!("cannot open {}: {error}", path.display()))?;
        Self::read(&path, file).map_err(|problem| format!("cannot load {}: {problem}", path.display()))
    }

    fn read(path: &Path, file: File) -> Result<Self, &'static str> {
        let outline =
            Outline::of(path).ok_or("it is not an ELF file, or its headers are damaged or cut short")?;
        let target = match outline.target.ok_or("it is not for x86_64, ppc64le or ppc")? {
            gimbal_elf::Target::X86_64 => Target::X86_64,
            gimbal_elf::Target::Ppc64le => Target::Ppc64le,
            gimbal_elf::Target::Ppc => Target::Ppc,
        };
        let mut segments = outline.segments.clone();
        segments.retain(|segment| segment.is_loaded() && !segment.addresses.is_empty());
        segments.sort_by_key(|segment| segment.addresses.start);
        if segments.is_empty() || !outline.is_linked() {
            return Err("it is not an executable");
        }
        let file_size = file.metadata().map_or(0, |file| file.len());
        segments.iter().try_for_each(|segment| check(segment, target, file_size))?;
        Ok(Self { path: path.to_owned(), file, target, outline, segments })
    }

    fn header(&self, kind: u32) -> Option<&Segment> {
        self.outline.segments.iter().find(|segment| segment.kind == kind)
    }

    /// The dynamic loader that it names.
    pub fn interpreter(&self) -> Result<Option<PathBuf>, String> {
        let Some(Segment { offsets, .. }) = self.header(libc::PT_INTERP) else { return Ok(None) };
        let mut bytes = vec![0; (offsets.end - offsets.start).min(PAGE) as usize];
        let name = self
            .file
            .read_exact_at(&mut bytes, offsets.start)
            .ok()
            .and(CStr::from_bytes_until_nul(&bytes).ok());
        let name =
            name.ok_or_else(|| format!("cannot load {}: its loader's name is damaged", self.path.display()))?;
        Ok(Some(OsStr::from_bytes(name.to_bytes()).into()))
    }

    pub fn has_executable_stack(&self) -> bool {
        self.header(libc::PT_GNU_STACK)
            .map_or(self.target == Target::Ppc, |stack| stack.flags & libc::PF_X != 0)
    }

    /// The pages from its first segment to its last.
    pub fn pages(&self) -> Range<u64> {
        let all = gimbal_elf::hull(self.segments.iter().map(|segment| segment.addresses.clone()));
        page_of(all.start)..all.end.next_multiple_of(PAGE)
    }

    /// The address of the program headers if they are loaded, the size of each, and their number.
    pub fn headers(&self) -> (Option<u64>, u64, u64) {
        let (table, count) = (&self.outline.preamble[1], self.outline.segments.len() as u64);
        let holder = self.segments.iter().find(|segment| segment.offsets.contains(&table.start));
        let address = holder.map(|segment| segment.addresses.start + (table.start - segment.offsets.start));
        (address, (table.end - table.start) / count, count)
    }
}

fn check(
    Segment { addresses, offsets, .. }: &Segment,
    target: Target,
    file_size: u64,
) -> Result<(), &'static str> {
    if addresses.end >= target.space() {
        Err("a segment lies beyond the addresses that the unicorn engine offers")
    } else if offsets.is_empty() {
        Ok(())
    } else if offsets.end > file_size {
        Err("it is cut short")
    } else if offsets.end - offsets.start > addresses.end - addresses.start
        || offsets.start % PAGE != addresses.start % PAGE
    {
        Err("a segment's header is not valid")
    } else {
        Ok(())
    }
}
