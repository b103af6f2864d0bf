//! The key store: one SQLite file that only its owner can read.

use std::fs::{self, DirBuilder, OpenOptions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, ffi::OsStr, io};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, Transaction, TransactionBehavior};

use crate::code::{CodeFile, Digest, Span};
use crate::{Error, Key};

/// `GISR`, which tells a key store from other SQLite files.
const APPLICATION_ID: i64 = 0x4749_5352;
const VERSION: i64 = 1;
/// How long to wait for another process's transaction, which may be encoding a large library.
const PATIENCE: Duration = Duration::from_secs(120);

const SCHEMA: &str = "
CREATE TABLE keys (
  encoded BLOB PRIMARY KEY, -- SHA-256 of the encoded code
  plain BLOB NOT NULL,      -- SHA-256 of the plain code
  spans TEXT NOT NULL,      -- JSON: the address and size of each stretch of code
  key BLOB NOT NULL
) STRICT;
CREATE TABLE libraries (
  path BLOB PRIMARY KEY,    -- of the original, with links resolved
  original BLOB NOT NULL,   -- SHA-256 of that whole file
  encoded BLOB NOT NULL,    -- SHA-256 of the copy's code, which names the copy
  key BLOB NOT NULL
) STRICT;";

/// An open key store.
pub struct Store {
    path: PathBuf,
    connection: Connection,
}

/// What the store knows of a library that has a shadow copy.
pub(crate) struct LibraryRow {
    pub original: Digest,
    pub encoded: Digest,
    pub key: Key,
}

impl Store {
    /// The store that is used when none is named. It is not in the cache, since keys cannot be made again.
    pub fn default_path() -> Option<PathBuf> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let data = || variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
        variable("GIMBAL_ISR_KEYS").or_else(|| Some(data()?.join("gimbal/isr/keys.db")))
    }

    /// Opens the store, and makes it and its folder if they are missing.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let failed = Error::io("create the key store", path);
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(&failed)?;
        }
        // SQLite would make the file readable by all. Its journal takes the file's mode.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(failed(error)),
            made => drop(made),
        }
        let store = Self::connect(path)?;
        if store.is_blank()? {
            store.writing(|| store.lay_out())?;
        }
        store.checked()
    }

    /// Opens the store, unless nothing has been stored there yet.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        if !path.try_exists().map_err(Error::io("read the key store", path))? {
            return Ok(None);
        }
        let store = Self::connect(path)?;
        if store.is_blank()? { Ok(None) } else { store.checked().map(Some) }
    }

    fn connect(path: &Path) -> Result<Self, Error> {
        // Links are resolved so that a store has one shadow folder, whatever it is called.
        let path = fs::canonicalize(path).map_err(Error::io("read the key store", path))?;
        if !path.is_file() {
            return Err(Error::refused(&path, "is not a file, so it cannot be a key store"));
        }
        let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .and_then(|connection| connection.busy_timeout(PATIENCE).map(|()| connection));
        match connection {
            Ok(connection) => Ok(Self { path, connection }),
            Err(source) => Err(Error::Database { path, source }),
        }
    }

    fn is_blank(&self) -> Result<bool, Error> {
        Ok(self.number("SELECT count(*) FROM sqlite_schema")? == 0)
    }

    fn lay_out(&self) -> Result<(), Error> {
        if !self.is_blank()? {
            return Ok(());
        }
        fs::set_permissions(&self.path, fs::Permissions::from_mode(0o600))
            .map_err(Error::io("protect the key store", &self.path))?;
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
        self.connection.execute_batch(&(marks + SCHEMA)).map_err(self.failed())
    }

    fn checked(self) -> Result<Self, Error> {
        let mode = fs::metadata(&self.path).map_err(Error::io("read", &self.path))?.permissions().mode();
        let version = self.number("PRAGMA user_version")?;
        let reason = if self.number("PRAGMA application_id")? != APPLICATION_ID {
            "is a database, but not a key store; name another with --keys".into()
        } else if version != VERSION {
            format!(
                "is a key store of version {version}, and this Gimbal reads version {VERSION}; upgrade Gimbal"
            )
        } else if mode & 0o077 != 0 {
            format!("holds keys, but is open to other users (mode {:04o}); run chmod 600 on it", mode & 0o777)
        } else {
            return Ok(self);
        };
        Err(Error::refused(&self.path, reason))
    }

    /// Where the store is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn failed(&self) -> impl Fn(rusqlite::Error) -> Error {
        |source| Error::Database { path: self.path.clone(), source }
    }

    fn damaged(&self, detail: impl std::fmt::Display) -> Error {
        Error::refused(&self.path, format!("is a damaged key store: {detail}; encode the originals again"))
    }

    fn number(&self, query: &str) -> Result<i64, Error> {
        self.connection.query_row(query, [], |row| row.get(0)).map_err(self.failed())
    }

    fn row<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Error> {
        self.connection.query_row(query, values, read).optional().map_err(self.failed())
    }

    fn column<T: rusqlite::types::FromSql>(&self, query: &str) -> Result<Vec<T>, Error> {
        let mut statement = self.connection.prepare(query).map_err(self.failed())?;
        statement.query_map([], |row| row.get(0)).and_then(Iterator::collect).map_err(self.failed())
    }

    /// Does `work` while no other process can commit a change.
    pub(crate) fn reading<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    /// Does `work` as the only writer. If it fails, nothing is stored.
    pub(crate) fn writing<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.transaction(TransactionBehavior::Immediate, work)
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let transaction = Transaction::new_unchecked(&self.connection, behavior).map_err(self.failed())?;
        let result = work()?;
        transaction.commit().map_err(self.failed())?;
        Ok(result)
    }

    /// Records the key of `encoded`, whose code had the digest `plain`.
    pub(crate) fn add_key(&self, encoded: &CodeFile, plain: Digest, key: &Key) -> Result<(), Error> {
        let spans = serde_json::to_string(&encoded.spans()).map_err(|error| self.damaged(error))?;
        let values = (encoded.code_digest(), plain, spans, key.bytes());
        let statement = "INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)";
        self.connection.execute(statement, values).map(drop).map_err(self.failed())
    }

    /// If `file` was encoded with this store, decodes it and returns its key.
    pub(crate) fn decode(&self, file: &mut CodeFile) -> Result<Option<Key>, Error> {
        let mut candidates = vec![file.code.clone()];
        if !file.has_sections() {
            // The section headers may have been removed since.
            for spans in self.column::<String>("SELECT DISTINCT spans FROM keys")? {
                let spans: Vec<Span> = serde_json::from_str(&spans).map_err(|error| self.damaged(error))?;
                candidates.extend(file.locate(&spans));
            }
        }
        for code in candidates {
            let query = "SELECT plain, key FROM keys WHERE encoded = ?";
            let found = self.row(query, [file.digest_of(&code)], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let Some((plain, key)): Option<(Digest, _)> = found else { continue };
            let key = Key::from_bytes(key).map_err(|error| self.damaged(error))?;
            file.code = code;
            file.apply(&key);
            if file.code_digest() != plain {
                return Err(self.damaged(format_args!("its key does not decode {}", file.path.display())));
            }
            return Ok(Some(key));
        }
        Ok(None)
    }

    pub(crate) fn library(&self, path: &Path) -> Result<Option<LibraryRow>, Error> {
        let query = "SELECT original, encoded, key FROM libraries WHERE path = ?";
        let read = |row: &Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
        let Some((original, encoded, key)) = self.row(query, [path.as_os_str().as_bytes()], read)? else {
            return Ok(None);
        };
        let key = Key::from_bytes(key).map_err(|error| self.damaged(error))?;
        Ok(Some(LibraryRow { original, encoded, key }))
    }

    pub(crate) fn set_library(&self, path: &Path, row: &LibraryRow) -> Result<(), Error> {
        let values = (path.as_os_str().as_bytes(), row.original, row.encoded, row.key.bytes());
        let statement = "INSERT OR REPLACE INTO libraries VALUES (?, ?, ?, ?)";
        self.connection.execute(statement, values).map(drop).map_err(self.failed())
    }

    pub(crate) fn remove_library(&self, path: &Path) -> Result<(), Error> {
        let statement = "DELETE FROM libraries WHERE path = ?";
        self.connection.execute(statement, [path.as_os_str().as_bytes()]).map(drop).map_err(self.failed())
    }

    /// The originals of all the shadow copies.
    pub fn libraries(&self) -> Result<Vec<PathBuf>, Error> {
        let paths = self.column::<Vec<u8>>("SELECT path FROM libraries ORDER BY path")?;
        Ok(paths.iter().map(|path| OsStr::from_bytes(path).into()).collect())
    }
}
