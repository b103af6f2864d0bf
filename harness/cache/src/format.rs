//! A cache file's name and bytes, as `runtime/cache/format.h` describes them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::{Endian, Endianness};

use crate::random::checksum;

const MAGIC: u64 = u64::from_be_bytes(*b"GIMBALCC");
/// The version of the format, and of the bytes that a module and a seed give.
pub const VERSION: u32 = 1;
pub const SUFFIX: &str = ".layouts";
pub const TEMPORARY_SUFFIX: &str = ".unfinished";
/// Offsets fit in a signed 32-bit number on every target.
pub const LARGEST_FILE: u64 = i32::MAX as u64;

const MOST_GENERATIONS: usize = 32;
const PATH_BYTES: usize = 4096;
/// The header's checksum covers what follows the magic number and itself.
const SUMMED_FROM: usize = 16;
const FIXED_BYTES: usize = 56 + 24 * MOST_GENERATIONS + PATH_BYTES;

/// What a file is for, which is also its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    /// A checksum of the module's code and move table.
    pub identity: u64,
    /// The version of the runtime's format.
    pub version: u32,
    options: u32,
    /// The process's seed.
    pub seed: u64,
}

impl Key {
    /// Whether the code is for globals that have moved.
    pub fn moves_globals(self) -> bool {
        self.options & 1 != 0
    }

    /// Whether functions that have run are laid out apart.
    pub fn is_hot(self) -> bool {
        self.options & 2 != 0
    }

    fn name_with(self, suffix: &str) -> String {
        format!("{:x}-{}-{}-{}{suffix}", self.identity, self.version, self.options, self.seed)
    }

    pub(crate) fn name(self) -> String {
        self.name_with(SUFFIX)
    }

    /// All the writers of one module meet at this name, whatever their seeds.
    pub(crate) fn temporary_name(self) -> String {
        Self { seed: 0, ..self }.name_with(TEMPORARY_SUFFIX)
    }

    /// Only the very names that a runtime makes are taken.
    pub(crate) fn from_name(name: &OsStr, suffix: &str) -> Option<Self> {
        let mut parts = name.to_str()?.strip_suffix(suffix)?.split('-');
        let key = Self {
            identity: u64::from_str_radix(parts.next()?, 16).ok()?,
            version: parts.next()?.parse().ok()?,
            options: parts.next()?.parse().ok()?,
            seed: parts.next()?.parse().ok()?,
        };
        (*key.name_with(suffix) == *name).then_some(key)
    }
}

/// Takes numbers off the front of some bytes.
pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub order: Endianness,
}

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    pub fn word(&mut self) -> Option<u32> {
        Some(self.order.read_u32_bytes(self.bytes(4)?.try_into().ok()?))
    }

    pub fn long(&mut self) -> Option<u64> {
        Some(self.order.read_u64_bytes(self.bytes(8)?.try_into().ok()?))
    }

    pub fn words<const COUNT: usize>(&mut self) -> Option<[u32; COUNT]> {
        let mut words = [0; COUNT];
        for word in &mut words {
            *word = self.word()?;
        }
        Some(words)
    }
}

pub fn encode_words(order: Endianness, words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|&word| order.write_u32_bytes(word)).collect()
}

/// Where a generation lies in the module's arena, and in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Generation {
    pub checksum: u64,
    pub start: u32,
    pub end: u32,
    pub offset: u32,
    pub size: u32,
}

/// All of a file but its generations' indices and pages.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub order: Endianness,
    pub key: Key,
    pub page_size: u32,
    pub file_size: u32,
    pub function_count: u32,
    pub generations: Vec<Generation>,
    pub module_path: PathBuf,
    /// A bit for each function that is laid out apart.
    pub apart: Vec<u32>,
}

/// Why some bytes are not a header.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Version(u32),
    Damaged(&'static str),
}

const CUT: Unreadable = Unreadable::Damaged("it is cut short");

impl Header {
    /// Reads a file's header, and checks its checksum and the file's size.
    pub fn parse(file: &[u8]) -> Result<Self, Unreadable> {
        let order = if file.starts_with(b"G") { Endianness::Big } else { Endianness::Little };
        let mut reader = Reader { rest: file, order };
        if reader.long().ok_or(CUT)? != MAGIC {
            return Err(Unreadable::Damaged("it does not start like a cache file"));
        }
        let [sum, identity, seed] = [(); 3].map(|()| reader.long().unwrap_or_default());
        let [version, options] = reader.words().ok_or(CUT)?;
        if version != VERSION {
            return Err(Unreadable::Version(version));
        }
        let header = Self::read_body(reader, Key { identity, version, options, seed }).ok_or(CUT)?;
        let problem = match () {
            () if checksum(&file[SUMMED_FROM..header.index_offset(0)], 0) != sum => {
                "its header's checksum is wrong"
            }
            () if file.len() < header.file_size as usize => return Err(CUT),
            () if file.len() > header.file_size as usize => "it has bytes after its end",
            () if !header.is_possible() => "no runtime writes such a header",
            () => return Ok(header),
        };
        Err(Unreadable::Damaged(problem))
    }

    fn read_body(mut reader: Reader, key: Key) -> Option<Self> {
        let [page_size, file_size, function_count, generation_count] = reader.words()?;
        let mut generations = Vec::new();
        for _ in 0..MOST_GENERATIONS {
            let (checksum, [start, end, offset, size]) = (reader.long()?, reader.words()?);
            generations.push(Generation { checksum, start, end, offset, size });
        }
        generations.truncate(generation_count as usize);
        let path = reader.bytes(PATH_BYTES)?.split(|&byte| byte == 0).next()?;
        let apart = (0..function_count.div_ceil(32)).map(|_| reader.word()).collect::<Option<_>>()?;
        let (order, module_path) = (reader.order, OsStr::from_bytes(path).into());
        Some(Self { order, key, page_size, file_size, function_count, generations, module_path, apart })
    }

    fn is_possible(&self) -> bool {
        matches!(self.page_size, 4096 | 8192 | 16384 | 32768 | 65536)
            && self.key.options < 4
            && !self.generations.is_empty()
            && (self.key.is_hot() || self.functions_apart() == 0)
    }

    /// The file's first bytes, checksum included.
    pub fn encode(&self) -> Vec<u8> {
        let Self { order, key, page_size, file_size, function_count, .. } = *self;
        let mut body = [key.identity, key.seed].map(|long| order.write_u64_bytes(long)).concat();
        let count = self.generations.len() as u32;
        body.extend(encode_words(
            order,
            &[key.version, key.options, page_size, file_size, function_count, count],
        ));
        for index in 0..MOST_GENERATIONS {
            let frozen = self.generations.get(index).copied().unwrap_or_default();
            body.extend(order.write_u64_bytes(frozen.checksum));
            body.extend(encode_words(order, &[frozen.start, frozen.end, frozen.offset, frozen.size]));
        }
        body.extend(self.module_path.as_os_str().as_bytes().iter().take(PATH_BYTES - 1));
        body.resize(FIXED_BYTES - SUMMED_FROM, 0);
        body.extend(encode_words(order, &self.apart));
        [MAGIC, checksum(&body, 0)]
            .map(|long| order.write_u64_bytes(long))
            .concat()
            .into_iter()
            .chain(body)
            .collect()
    }

    /// The nanoseconds of the modification time of a file that nothing has touched since it was written.
    pub fn seal(&self) -> u32 {
        checksum(&self.encode()[SUMMED_FROM..], 0) as u32 % 1_000_000_000
    }

    pub fn index_offset(&self, generation: usize) -> usize {
        FIXED_BYTES + 4 * self.apart.len() + generation * 8 * self.function_count as usize
    }

    pub fn is_apart(&self, function: u32) -> bool {
        self.apart[function as usize / 32] >> (function % 32) & 1 != 0
    }

    pub fn functions_apart(&self) -> u32 {
        self.apart.iter().map(|word| word.count_ones()).sum()
    }

    /// The first generation of `file` whose checksum is wrong.
    pub fn first_corrupt_generation(&self, file: &[u8]) -> Option<usize> {
        let sum = |number: usize| {
            let Generation { offset, size, .. } = self.generations[number];
            let index = file.get(self.index_offset(number)..self.index_offset(number + 1))?;
            Some(checksum_generation(index, file.get(offset as usize..)?.get(..size as usize)?))
        };
        (0..self.generations.len()).find(|&number| sum(number) != Some(self.generations[number].checksum))
    }
}

pub fn checksum_generation(index: &[u8], pages: &[u8]) -> u64 {
    checksum(pages, checksum(index, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runtimes_own_names_are_taken() {
        let parse = |name: &str| Key::from_name(OsStr::new(name), SUFFIX);
        let key = parse("beef-1-3-18446744073709551615.layouts").unwrap();
        assert_eq!(
            (key.identity, key.seed, key.moves_globals(), key.is_hot()),
            (0xbeef, u64::MAX, true, true)
        );
        assert_eq!(key.temporary_name(), "beef-1-3-0.unfinished");
        for stem in ["notes", "BEEF-1-3-7", "beef-1-3-07", "beef-1-3-+7", "beef-1-3", "beef-1-3-7-8", ""] {
            assert_eq!(parse(&format!("{stem}.layouts")), None, "{stem}");
        }
    }
}
