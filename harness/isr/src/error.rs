//! What can go wrong, in the user's terms.

use std::io;
use std::path::{Path, PathBuf};

/// A failure that names its file and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// A verb.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// SQLite failed on the key store.
    #[error("cannot use the key store {}: {source}; name another with --keys", path.display())]
    Database {
        /// The store.
        path: PathBuf,
        /// SQLite's reason.
        source: rusqlite::Error,
    },
    /// A file cannot be used in the way that was asked.
    #[error("{} {reason}", path.display())]
    Refused {
        /// The file.
        path: PathBuf,
        /// The rest of a sentence about it.
        reason: String,
    },
    /// The system gave no random bytes.
    #[error("cannot draw a random key: {0}")]
    Entropy(String),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { action, path: path.into(), source }
    }

    pub(crate) fn refused(path: &Path, reason: impl Into<String>) -> Self {
        Self::Refused { path: path.into(), reason: reason.into() }
    }
}
