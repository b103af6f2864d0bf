//! What the command tells the helper, and what it hears back. Both come from one build, so neither has a version.

use std::env;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{Error, KeyBits, KeyChoice};

const SETTINGS: &str = "launch.json";
const EVENTS: &str = "events.jsonl";

/// How to run a program. It is handed over in a private folder, where the helper also leaves its [`Event`]s.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The key store, which need not exist. The path is absolute, since the guest may change directory.
    #[serde(with = "any_path")]
    pub keys: PathBuf,
    /// The key of a plain program. Libraries that are encoded now get random keys of its length.
    pub key: KeyChoice,
    /// What becomes of a plain library that has no shadow copy.
    pub libraries: Libraries,
    /// Whether a file that has no key is plain, whatever it looks like.
    pub assume_plain: bool,
    /// How many instructions may run once unencoded code has been fetched.
    pub limit: u64,
}

/// What becomes of a plain library that has no shadow copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Libraries {
    /// It runs as it is.
    Allow,
    /// It ends the run.
    Refuse,
    /// It gets a copy.
    Encode,
}

/// Where a file's encoded code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    /// The file was encoded beforehand.
    Encoded,
    /// The program was encoded for this launch.
    Launch,
    /// The library has a shadow copy.
    Shadow,
    /// The library is not encoded.
    Plain,
}

/// Something that happened in the helper or in a process that it forked.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// A file's code was loaded.
    Loaded {
        /// The file.
        #[serde(with = "any_path")]
        path: PathBuf,
        /// Where its encoded code comes from.
        protection: Protection,
        /// The length of its key.
        key_bits: Option<KeyBits>,
    },
    /// The user should know this.
    Warning(String),
    /// The run cannot go on, for this reason.
    Refused(String),
    /// The engine cannot do what the program asks, for this reason.
    Failed(String),
    /// This page has no encoded code, and is about to be translated, which can crash the emulator.
    Approached(u64),
    /// Unencoded code is about to run. It is said at once, since such code can crash the emulator.
    Entered(u64),
    /// Unencoded code has ended its process.
    Stopped(Stop),
}

/// How a process ended after it fetched unencoded code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The address of the first unencoded byte that was fetched.
    pub entered: u64,
    /// The address of the last instruction that was begun.
    pub address: u64,
    /// How many instructions were begun since.
    pub instructions: u64,
    /// What ended it.
    pub ending: Ending,
}

/// What ended a run of unencoded code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// A fault that would have raised this signal.
    Fault(i32),
    /// A system call, which was not served.
    SystemCall {
        /// Its number on the guest's architecture.
        number: u64,
        /// Its first argument.
        argument: u64,
    },
    /// The limit on instructions.
    Limit,
    /// An instruction that the engine lacks, which a real processor might have run.
    Unsupported,
}

impl Ending {
    /// The signal that stands for this ending in an exit status.
    pub fn signal(self) -> i32 {
        match self {
            Self::Fault(signal) => signal,
            Self::SystemCall { .. } => libc::SIGSYS,
            Self::Limit => libc::SIGXCPU,
            Self::Unsupported => libc::SIGILL,
        }
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fault(libc::SIGILL) => "illegal-instruction",
            Self::Fault(libc::SIGFPE) => "arithmetic-fault",
            Self::Fault(libc::SIGTRAP) => "trap",
            Self::Fault(_) => "memory-fault",
            Self::SystemCall { .. } => "system-call",
            Self::Limit => "instruction-limit",
            Self::Unsupported => "unsupported-instruction",
        }
    }
}

/// Makes a folder for one launch, which only its owner can enter.
pub fn private_folder() -> Result<TempDir, Error> {
    let parent = env::temp_dir();
    let failed = Error::io("make a folder in", &parent);
    let mut builder = tempfile::Builder::new();
    builder.prefix("gimbal-isr-").permissions(fs::Permissions::from_mode(0o700));
    builder.tempdir_in(fs::canonicalize(&parent).map_err(&failed)?).map_err(&failed)
}

impl Launch {
    /// Leaves the settings in `folder`.
    pub fn send(&self, folder: &Path) -> Result<(), Error> {
        append(&folder.join(SETTINGS), self)
    }

    /// Takes the settings from `folder`. They may hold a key, so they are gone before the guest starts.
    pub fn receive(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(SETTINGS);
        let failed = Error::io("read", &path);
        let text = fs::read(&path).map_err(&failed)?;
        fs::remove_file(&path).map_err(&failed)?;
        serde_json::from_slice(&text).map_err(|error| failed(error.into()))
    }
}

impl Event {
    /// Adds the event to those in `folder`. The file is opened each time, so the guest has no descriptor of it.
    pub fn send(&self, folder: &Path) -> Result<(), Error> {
        append(&folder.join(EVENTS), self)
    }

    /// The events in `folder`, in order.
    pub fn receive_all(folder: &Path) -> Result<Vec<Self>, Error> {
        let path = folder.join(EVENTS);
        let failed = Error::io("read", &path);
        let text = if path.exists() { fs::read_to_string(&path).map_err(&failed)? } else { String::new() };
        text.lines().map(|line| serde_json::from_str(line).map_err(|error| failed(error.into()))).collect()
    }
}

/// Serde's own form of a path takes only UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// One write, so that the lines of several processes do not mix.
fn append(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let failed = Error::io("write", path);
    let line = serde_json::to_string(value).map_err(|error| failed(error.into()))? + "\n";
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path).map_err(&failed)?;
    file.write_all(line.as_bytes()).map_err(&failed)
}
