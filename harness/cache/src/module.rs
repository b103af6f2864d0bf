//! The parts of a stabilized executable or library that its generations are made from.
//!
//! Root may be reading a file that someone else made, so no number in it is taken on trust.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use gimbal_elf::table::{HEADER_BYTES, Header, Piece, Stored, Table};
use gimbal_elf::{Image, Target};
use object::Endianness;

use crate::Error;
use crate::files::read_regular;
use crate::random::checksum;
use crate::trust::{ROOT, weak_step};

pub struct Module {
    pub path: PathBuf,
    /// The first step of the path that someone other than root could change before the file was read.
    pub weak_step: Option<PathBuf>,
    /// Whether everyone may read the file.
    pub is_public: bool,
    pub target: Target,
    pub order: Endianness,
    pub identity: u64,
    pub salt: u64,
    pub has_keys: bool,
    pub arenas: Header,
    pub functions: Vec<Piece>,
    /// Where each function's bytes are in `file`.
    code: Vec<Range<usize>>,
    /// The offset of a pc-relative field, its function, and the function that it leads to.
    pub displacements: Vec<[u32; 3]>,
    /// The constants come first.
    pub globals: Vec<Piece>,
    pub constant_count: usize,
    /// A field that names a global: its address, the global that holds it, the one named, its kind and value.
    pub sites: Vec<[u32; 5]>,
    file: Vec<u8>,
}

impl Module {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let weak_step = weak_step(path, ROOT, None).map_err(Error::file(path))?;
        let (file, facts) = read_regular(path).map_err(Error::file(path))?;
        let module = Self::parse(file).ok_or_else(|| {
            Error::Refused(format!(
                "{} is not a program or a library that `gimbal cc` linked",
                path.display()
            ))
        })?;
        let is_public = facts.mode() & libc::S_IROTH != 0;
        Ok(Self { path: path::absolute(path).map_err(Error::file(path))?, weak_step, is_public, ..module })
    }

    pub fn parse(file: Vec<u8>) -> Option<Self> {
        let image = Image::parse(&file).ok()?;
        let stored = Stored::find(&image).ok()??;
        let salt = if image.is_stabilized_library() { stored.library_identity()? } else { 0 };
        let summed = [&stored.bytes[..HEADER_BYTES]].into_iter().chain(stored.lists_for_copying());
        let sum = summed.fold(salt, |sum, bytes| checksum(bytes, sum));
        let Table { header, functions, displacements, globals, sites, .. } = stored.decode();
        let is_sound = |piece: &Piece| {
            piece.alignment.is_power_of_two() && piece.address.checked_add(piece.size).is_some()
        };
        if !functions.iter().chain(&globals).all(is_sound) || header.constant_count as usize > globals.len() {
            return None;
        }
        let (identity, ranges) = locate_functions(&image, &file, &functions, sum)?;
        Some(Self {
            path: PathBuf::new(),
            weak_step: None,
            is_public: false,
            target: image.target,
            order: if image.target.is_big_endian() { Endianness::Big } else { Endianness::Little },
            identity,
            salt,
            has_keys: header.version > 1,
            arenas: header,
            functions,
            code: ranges,
            displacements,
            globals,
            constant_count: header.constant_count as usize,
            sites,
            file,
        })
    }

    /// Each function's bytes, as the linker wrote them.
    pub fn code(&self) -> impl Iterator<Item = &[u8]> {
        self.code.iter().map(|range| &self.file[range.clone()])
    }
}

/// Adds each run of neighbouring functions to the checksum. Returns it, and where each function is in the file.
fn locate_functions(
    image: &Image,
    file: &[u8],
    functions: &[Piece],
    mut sum: u64,
) -> Option<(u64, Vec<Range<usize>>)> {
    const SMALLEST_PAGE: u32 = 4096;
    let end = |function: &Piece| function.address + function.size;
    let bytes: u64 = functions.iter().map(|function| u64::from(function.size)).sum();
    if !functions.is_sorted_by(|left, right| end(left) <= right.address) || bytes > file.len() as u64 {
        return None;
    }
    let mut ranges = Vec::new();
    for run in functions.chunk_by(|left, right| right.address - end(left) < SMALLEST_PAGE) {
        let first = run[0].address;
        let size = end(run.last()?) - first;
        let range = image.outline.segments.iter().find_map(|part| part.place(first.into(), size.into()))?;
        sum = checksum(file.get(range.clone())?, sum);
        let offset = |address: u32| range.start + (address - first) as usize;
        ranges.extend(run.iter().map(|function| offset(function.address)..offset(end(function))));
    }
    Some((sum, ranges))
}
