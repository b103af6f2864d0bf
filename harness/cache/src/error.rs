//! What can go wrong with a cache's files and folders.

use std::io;
use std::path::{Path, PathBuf};

/// A failure that ends a command. What is wrong with one cache file among many is its [`State`](crate::State).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or a folder could not be read or written.
    #[error("{}: {source}", path.display())]
    File {
        /// The file or the folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The request cannot be met. The text names the cause and the way out.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }
}
