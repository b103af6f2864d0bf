//! Copies of archives without their bitcode, for a link that has the code made from it already.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_BYTES: usize = 60;
const LONGEST_NAME: usize = 15;

struct Member {
    name: String,
    bytes: Vec<u8>,
}

impl Member {
    /// A fat object has machine code too, but the plugin takes its bitcode.
    fn is_bitcode(&self) -> bool {
        self.bytes.starts_with(b"BC\xc0\xde")
            || object::File::parse(&*self.bytes).is_ok_and(|file| file.section_by_name(".llvm.lto").is_some())
    }

    fn definitions(&self) -> Vec<&[u8]> {
        let Ok(file) = object::File::parse(&*self.bytes) else { return Vec::new() };
        let defined = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
        defined.filter_map(|symbol| symbol.name_bytes().ok()).collect()
    }

    fn encode(&self) -> Vec<u8> {
        let header =
            format!("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", self.name, 0, 0, 0, 644, self.bytes.len());
        [header.as_bytes(), &self.bytes, &b"\n"[..self.bytes.len() % 2]].concat()
    }
}

/// `None` if the file is no archive that can be read. A thin one names its members' files.
fn read_members(path: &Path) -> Option<Vec<Member>> {
    let bytes = fs::read(path).ok()?;
    let archive = ArchiveFile::parse(&*bytes).ok()?;
    let members = archive.members().map(|member| {
        let member = member.ok()?;
        let file = Path::new(OsStr::from_bytes(member.name()));
        let bytes = match member.is_thin() {
            true => fs::read(path.parent()?.join(file)).ok()?,
            false => member.data(&*bytes).ok()?.to_vec(),
        };
        // The name is only for the linker's messages.
        let name = file
            .file_name()?
            .to_string_lossy()
            .chars()
            .filter(char::is_ascii_graphic)
            .take(LONGEST_NAME)
            .collect::<String>();
        Some(Member { name: format!("{name:_<1}/"), bytes })
    });
    members.collect()
}

/// The member that lists each symbol, with the offset of the member that defines it.
fn index(members: &[Member]) -> Member {
    let definitions: Vec<_> = members.iter().map(Member::definitions).collect();
    let names: Vec<u8> =
        definitions.iter().flatten().flat_map(|name| name.iter().chain(&[0])).copied().collect();
    let count: usize = definitions.iter().map(Vec::len).sum();
    let encoded_size = |size: usize| HEADER_BYTES + size.next_multiple_of(2);
    let mut bytes = (count as u32).to_be_bytes().to_vec();
    let mut offset = MAGIC.len() + encoded_size(4 * (1 + count) + names.len());
    for (member, defined) in members.iter().zip(&definitions) {
        bytes.extend((offset as u32).to_be_bytes().repeat(defined.len()));
        offset += encoded_size(member.bytes.len());
    }
    Member { name: "/".into(), bytes: [bytes, names].concat() }
}

/// The archive at `path` with its other members only, if it is one that holds bitcode.
pub fn without_bitcode(path: &Path) -> Option<Vec<u8>> {
    let (bitcode, others): (Vec<_>, Vec<_>) = read_members(path)?.into_iter().partition(Member::is_bitcode);
    let members = [index(&others)].into_iter().chain(others).flat_map(|member| member.encode());
    (!bitcode.is_empty()).then(|| MAGIC.iter().copied().chain(members).collect())
}
