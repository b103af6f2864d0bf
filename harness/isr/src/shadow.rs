//! The shadow folder: one encoded copy of each shared library, for all processes.
//!
//! A copy is named after its contents. A writer adds the new copy, commits its row and only then removes the
//! old copy, and a reader holds the store's lock from the row to the copy. So a reader always finds the copy
//! that goes with its key.

use std::fmt;
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::code::CodeFile;
use crate::encoding::{expect_plain, scramble};
use crate::store::LibraryRow;
use crate::{Encoded, Error, Key, KeyBits, KeyChoice, Store};

/// The shadow folder of a key store.
pub struct Shadow<'a>(pub &'a Store);

/// A library's encoded copy.
pub struct Shadowed {
    pub(crate) copy: CodeFile,
    pub(crate) key: Key,
    /// Why the previous copy was replaced, if it was of no more use.
    pub replaced: Option<Staleness>,
}

/// Why a shadow copy no longer stands for its library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staleness {
    /// The library has other contents now.
    Changed,
    /// The copy is missing, or does not decode to the library's code.
    Damaged,
}

enum Found {
    Nothing,
    Stale(LibraryRow, Staleness),
    Current(Box<Shadowed>),
}

impl Shadow<'_> {
    /// The folder, which is beside the store.
    pub fn folder(&self) -> PathBuf {
        let mut name = self.0.path().as_os_str().to_owned();
        name.push(".shadow");
        name.into()
    }

    /// Makes sure that the library at `path` has a current copy.
    pub fn add(&self, path: &Path, bits: KeyBits, assume_plain: bool) -> Result<Shadowed, Error> {
        let mut library = read_library(path)?;
        if self.0.decode(&mut library)?.is_some() {
            return Err(Error::refused(path, "is encoded already, so it needs no shadow copy"));
        }
        if !assume_plain {
            expect_plain(&library, self.0.path())?;
        }
        self.ensure(&library, bits)
    }

    /// Whether the library at `path` has a copy, current or not.
    pub fn has(&self, path: &Path) -> Result<bool, Error> {
        Ok(self.0.library(&fs::canonicalize(path).unwrap_or_else(|_| path.into()))?.is_some())
    }

    /// Gives a library a new key and copy. The key has the old length unless `bits` says otherwise.
    pub fn rekey(&self, path: &Path, bits: Option<KeyBits>) -> Result<Shadowed, Error> {
        let library = read_library(path)?;
        let (old, new) = self.0.writing(|| {
            let old = self.0.library(&library.path)?;
            let bits = bits.or(old.as_ref().map(|old| old.key.bits())).unwrap_or(KeyBits::DEFAULT);
            let new = self.write_copy(&library, bits, old.as_ref())?;
            Ok((old, new))
        })?;
        self.remove_copy(&library.path, old, Some(&new));
        Ok(new)
    }

    /// Drops the key and the copy of a library that no longer exists.
    pub fn forget(&self, path: &Path) -> Result<(), Error> {
        let old = self.0.library(path)?;
        self.0.remove_library(path)?;
        self.remove_copy(path, old, None);
        Ok(())
    }

    /// The current copy of `library`. A first copy gets a key of `bits`, and a replacement keeps its length.
    pub(crate) fn ensure(&self, library: &CodeFile, bits: KeyBits) -> Result<Shadowed, Error> {
        if let Found::Current(shadowed) = self.0.reading(|| self.find(library))? {
            return Ok(*shadowed);
        }
        // Another launch may have made the copy while this one waited for the lock.
        let (old, new) = self.0.writing(|| match self.find(library)? {
            Found::Current(shadowed) => Ok((None, *shadowed)),
            Found::Nothing => Ok((None, self.write_copy(library, bits, None)?)),
            Found::Stale(old, why) => {
                let new = self.write_copy(library, old.key.bits(), Some(&old))?;
                Ok((Some(old), Shadowed { replaced: Some(why), ..new }))
            }
        })?;
        self.remove_copy(&library.path, old, Some(&new));
        Ok(new)
    }

    fn find(&self, library: &CodeFile) -> Result<Found, Error> {
        let Some(row) = self.0.library(&library.path)? else { return Ok(Found::Nothing) };
        if row.original != library.file_digest() {
            return Ok(Found::Stale(row, Staleness::Changed));
        }
        if let Ok(mut copy) = CodeFile::read(&self.path_of(&library.path, &row)) {
            copy.apply(&row.key);
            if copy.bytes == library.bytes {
                copy.apply(&row.key);
                return Ok(Found::Current(Box::new(Shadowed { copy, key: row.key, replaced: None })));
            }
        }
        Ok(Found::Stale(row, Staleness::Damaged))
    }

    fn write_copy(
        &self,
        library: &CodeFile,
        bits: KeyBits,
        old: Option<&LibraryRow>,
    ) -> Result<Shadowed, Error> {
        let mut copy = library.clone();
        let key = scramble(&mut copy, &KeyChoice::Random(bits), old.map(|old| &old.key))?;
        let row = LibraryRow { original: library.file_digest(), encoded: copy.code_digest(), key };
        copy.path = self.path_of(&library.path, &row);
        // Whoever has a copy and its original has the key, so copies are as private as the store.
        let folder = self.folder();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(Error::io("create", &folder))?;
        copy.write(&copy.path, 0o600)?;
        self.0.set_library(&library.path, &row)?;
        Ok(Shadowed { copy, key: row.key, replaced: None })
    }

    fn remove_copy(&self, library: &Path, old: Option<LibraryRow>, new: Option<&Shadowed>) {
        let old = old.map(|old| self.path_of(library, &old));
        if let Some(old) = old.filter(|old| Some(old) != new.map(|new| &new.copy.path)) {
            // A copy that stays behind only takes up room.
            let _ = fs::remove_file(old);
        }
    }

    fn path_of(&self, library: &Path, row: &LibraryRow) -> PathBuf {
        let digest = Sha256::new().chain_update(library.as_os_str().as_bytes()).chain_update(row.encoded);
        let tag: String = digest.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let name: String =
            library.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
        self.folder().join(format!("{tag}-{name}"))
    }
}

/// Whether the ELF file at `path` is a shared library rather than a program.
pub fn is_library(path: &Path) -> Result<bool, Error> {
    Ok(CodeFile::read(path)?.is_library())
}

fn read_library(path: &Path) -> Result<CodeFile, Error> {
    CodeFile::read(&fs::canonicalize(path).map_err(Error::io("read", path))?)
}

impl Shadowed {
    /// The copy, as a file that was written.
    pub fn describe(&self) -> Encoded {
        Encoded {
            path: self.copy.path.clone(),
            code_bytes: self.copy.code_bytes(),
            key_bits: self.key.bits(),
        }
    }
}

/// The rest of a sentence about the library.
impl fmt::Display for Staleness {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Changed => "has changed since it was encoded, so it has a new key and shadow copy",
            Self::Damaged => "had a missing or damaged shadow copy, so it has a new key and copy",
        })
    }
}
