//! Where an ELF file keeps its code.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, elf};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Error, Key, plainness};

/// The largest file that is read.
const SIZE_LIMIT: u64 = 4 << 30;
/// How much code at the entry point is judged by itself, where code cannot be told from constants.
const ENTRY_WINDOW: usize = 256;

/// A SHA-256 sum.
pub(crate) type Digest = [u8; 32];

/// A stretch of code, by its link-time address, which `strip` keeps and file offsets do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Span {
    pub address: u64,
    pub size: u64,
}

/// A program or shared library, read whole.
#[derive(Clone)]
pub(crate) struct CodeFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// Each span, with its place in `bytes`.
    pub code: Vec<(Span, Range<usize>)>,
    headers: Headers,
}

#[derive(Clone)]
struct Headers {
    machine: u16,
    entry: u64,
    /// The executable segments, with their file offsets.
    segments: Vec<(Span, u64)>,
    /// The executable sections, unless the section headers were removed.
    sections: Option<Vec<Span>>,
    /// Where the headers, the interpreter's name and the notes are in the file. A loader reads those itself.
    preamble: Vec<Range<u64>>,
    text_relocations: bool,
    /// Whether its type is `ET_EXEC`, or it is flagged as a position-independent program.
    program: bool,
    has_interpreter: bool,
    has_soname: bool,
}

impl CodeFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_as(path, path)?.ok_or_else(|| {
            Error::refused(path, "is not an ELF file; for a script, name its interpreter as the program")
        })
    }

    /// Reads `source`, which messages call `path`, unless it is not an ELF file.
    pub fn read_as(source: &Path, path: &Path) -> Result<Option<Self>, Error> {
        let failed = Error::io("read", path);
        let metadata = fs::metadata(source).map_err(&failed)?;
        if !metadata.is_file() {
            return Ok(None);
        }
        let mut file = File::open(source).map_err(&failed)?;
        let mut bytes = Vec::new();
        (&mut file).take(4).read_to_end(&mut bytes).map_err(&failed)?;
        if bytes != elf::ELFMAG {
            return Ok(None);
        }
        if metadata.len() > SIZE_LIMIT {
            return Err(Error::refused(path, "is larger than the limit of 4 GiB"));
        }
        file.read_to_end(&mut bytes).map_err(&failed)?;
        Self::parse(path, bytes).map(Some)
    }

    pub fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self, Error> {
        let headers = match FileKind::parse(&*bytes) {
            Ok(FileKind::Elf32) => Headers::parse::<elf::FileHeader32<Endianness>>(&bytes),
            _ => Headers::parse::<elf::FileHeader64<Endianness>>(&bytes),
        };
        let headers =
            headers.map_err(|error| Error::refused(path, format!("is a damaged ELF file: {error}")))?;
        if plainness::common_bytes(headers.machine).is_none() {
            return Err(Error::refused(path, "is not for x86_64, ppc64le or ppc"));
        }
        if headers.segments.is_empty() {
            return Err(Error::refused(path, "has no code to load; name a linked program or shared library"));
        }
        if headers.text_relocations {
            let reason = "has text relocations, so its loader would write plain bytes into its code; \
                          compile it with -fPIC";
            return Err(Error::refused(path, reason));
        }
        let spans = headers.sections.clone().unwrap_or_else(|| headers.segments_after_preamble());
        let mut file = Self { path: path.into(), bytes, code: Vec::new(), headers };
        file.code = file.locate(&spans).ok_or_else(|| {
            Error::refused(path, "is a damaged ELF file: its code overlaps or lies outside the file")
        })?;
        Ok(file)
    }

    /// Finds `spans` in the file, if each lies in an executable segment and none overlaps the next.
    pub fn locate(&self, spans: &[Span]) -> Option<Vec<(Span, Range<usize>)>> {
        let place = |span: &Span| {
            self.headers.segments.iter().find_map(|(segment, offset)| {
                let skipped = span.address.checked_sub(segment.address)?;
                let start = usize::try_from(offset.checked_add(skipped)?).ok()?;
                let end = start.checked_add(usize::try_from(span.size).ok()?)?;
                let fits = skipped.checked_add(span.size)? <= segment.size && end <= self.bytes.len();
                fits.then_some((*span, start..end))
            })
        };
        let code: Vec<_> = spans.iter().map(place).collect::<Option<_>>()?;
        let mut places: Vec<_> = code.iter().map(|(_, place)| place).collect();
        places.sort_by_key(|place| place.start);
        places.windows(2).all(|pair| pair[0].end <= pair[1].start).then_some(code)
    }

    /// The C library has an interpreter, as programs do, but it also has a `SONAME`.
    pub fn is_library(&self) -> bool {
        !self.headers.program && (self.headers.has_soname || !self.headers.has_interpreter)
    }

    pub fn has_sections(&self) -> bool {
        self.headers.sections.is_some()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.code.iter().map(|(span, _)| *span).collect()
    }

    pub fn code_bytes(&self) -> u64 {
        self.code.iter().map(|(span, _)| span.size).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.code.iter().map(|(_, place)| &self.bytes[place.clone()])
    }

    /// Identifies the file by its code alone, so that copying, renaming and stripping it change nothing.
    pub fn code_digest(&self) -> Digest {
        self.digest_of(&self.code)
    }

    pub fn digest_of(&self, code: &[(Span, Range<usize>)]) -> Digest {
        let mut hasher = Sha256::new();
        for (span, place) in code {
            hasher.update(span.address.to_le_bytes());
            hasher.update(span.size.to_le_bytes());
            hasher.update(&self.bytes[place.clone()]);
        }
        hasher.finalize().into()
    }

    pub fn file_digest(&self) -> Digest {
        Sha256::digest(&self.bytes).into()
    }

    /// Encodes plain code, or decodes encoded code.
    pub fn apply(&mut self, key: &Key) {
        for (span, place) in &self.code {
            key.apply(span.address, &mut self.bytes[place.clone()]);
        }
    }

    pub fn looks_plain(&self) -> bool {
        let common = plainness::common_bytes(self.headers.machine).unwrap_or_default();
        // Sections may have been removed after encoding, and then plain constants could outweigh the code.
        let entry = if self.has_sections() { None } else { self.code_at_entry() };
        plainness::looks_plain(common, self.pieces()) && plainness::looks_plain(common, entry.into_iter())
    }

    fn code_at_entry(&self) -> Option<&[u8]> {
        self.code.iter().find_map(|(span, place)| {
            let skipped = usize::try_from(self.headers.entry.checked_sub(span.address)?).ok()?;
            let rest = self.bytes[place.clone()].get(skipped..)?;
            Some(&rest[..rest.len().min(ENTRY_WINDOW)])
        })
    }

    /// Replaces `path` in one step, so that nobody reads half a file.
    pub fn write(&self, path: &Path, mode: u32) -> Result<(), Error> {
        let failed = Error::io("write", path);
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(".".as_ref()))
            .map_err(|error| failed(error.kind().into()))?;
        file.write_all(&self.bytes).map_err(&failed)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode)).map_err(&failed)?;
        file.persist(path).map(drop).map_err(|error| failed(error.error))
    }
}

impl Headers {
    fn parse<Elf: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> object::Result<Self> {
        let header = Elf::parse(bytes)?;
        let endian = header.endian()?;
        let table = header.program_headers(endian, bytes)?;
        let table_end = header.e_phoff(endian).into().saturating_add(size_of_val(table) as u64);
        let mut headers = Self {
            machine: header.e_machine(endian),
            entry: header.e_entry(endian).into(),
            segments: Vec::new(),
            sections: None,
            preamble: vec![0..size_of::<Elf>() as u64, header.e_phoff(endian).into()..table_end],
            text_relocations: false,
            program: header.e_type(endian) == elf::ET_EXEC,
            has_interpreter: table.iter().any(|segment| segment.p_type(endian) == elf::PT_INTERP),
            has_soname: false,
        };
        for segment in table {
            headers.add_segment::<Elf>(segment, endian, bytes)?;
        }
        // A loader ignores the section headers, so a file may run although they are cut off.
        let sections = header.section_headers(endian, bytes).unwrap_or_default();
        let wanted = u64::from(elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        let mut spans: Vec<_> = (sections.iter())
            .filter(|section| section.sh_flags(endian).into() & wanted == wanted)
            .filter(|section| section.sh_type(endian) != elf::SHT_NOBITS)
            .map(|section| Span {
                address: section.sh_addr(endian).into(),
                size: section.sh_size(endian).into(),
            })
            .filter(|span| span.size > 0)
            .collect();
        spans.sort();
        headers.sections = (!sections.is_empty()).then_some(spans);
        Ok(headers)
    }

    fn add_segment<Elf: FileHeader<Endian = Endianness>>(
        &mut self,
        segment: &Elf::ProgramHeader,
        endian: Endianness,
        bytes: &[u8],
    ) -> object::Result<()> {
        let (offset, size) = segment.file_range(endian);
        match segment.p_type(endian) {
            elf::PT_LOAD if segment.p_flags(endian) & elf::PF_X != 0 => {
                self.segments.push((Span { address: segment.p_vaddr(endian).into(), size }, offset));
            }
            elf::PT_INTERP | elf::PT_NOTE => self.preamble.push(offset..offset.saturating_add(size)),
            _ => {}
        }
        for entry in segment.dynamic(endian, bytes)?.unwrap_or_default() {
            let has = |flag: u32| entry.d_val(endian).into() & u64::from(flag) != 0;
            match entry.tag32(endian) {
                Some(elf::DT_TEXTREL) => self.text_relocations = true,
                Some(elf::DT_FLAGS) => self.text_relocations |= has(elf::DF_TEXTREL),
                Some(elf::DT_FLAGS_1) => self.program |= has(elf::DF_1_PIE),
                Some(elf::DT_SONAME) => self.has_soname = true,
                _ => {}
            }
        }
        Ok(())
    }

    /// What stands in for the sections of a file that has none.
    fn segments_after_preamble(&self) -> Vec<Span> {
        let mut preamble = self.preamble.clone();
        preamble.sort_by_key(|part| part.start);
        let mut spans = Vec::new();
        for (segment, offset) in &self.segments {
            let (mut start, end) = (*offset, offset.saturating_add(segment.size));
            for part in preamble.iter().chain([&(end..end)]) {
                let size = part.start.min(end).saturating_sub(start);
                spans.push(Span { address: segment.address.wrapping_add(start - offset), size });
                start = start.max(part.end);
            }
        }
        spans.retain(|span| span.size > 0);
        spans
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn damaged_files_are_refused_or_round_trip() {
        let sample = include_bytes!("../tests/version-1/program");
        let key: Key = "5ac3".parse().unwrap();
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut refused = 0;
        for _ in 0..5000 {
            let mut bytes = sample.to_vec();
            for _ in 0..random.random_range(1..8) {
                let place = random.random_range(0..bytes.len() - 8);
                bytes[place..place + random.random_range(1..8)].fill([0, 0xff, random.random()][place % 3]);
            }
            let Ok(mut file) = CodeFile::parse("damaged".as_ref(), bytes.clone()) else {
                refused += 1;
                continue;
            };
            file.apply(&key);
            file.looks_plain();
            assert_eq!(
                file.bytes.iter().zip(&bytes).filter(|(a, b)| a != b).count() as u64,
                file.code_bytes()
            );
            file.apply(&key);
            assert_eq!(file.bytes, bytes);
        }
        assert!((100..4900).contains(&refused), "{refused}");
    }
}
