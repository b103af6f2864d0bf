//! The one description of a launch, and of how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use gimbal_results::Measurements;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::Footprint;
use crate::os_text;

/// A program's whole environment.
pub type Environment = BTreeMap<OsString, OsString>;

/// Where a program's standard input comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Input {
    /// `/dev/null`.
    #[default]
    Null,
    /// A file, opened afresh for each run.
    File(PathBuf),
    /// Gimbal's own.
    Inherit,
}

/// Where one of a program's output streams goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// Into a digest and a bounded tail, so that endless output costs no memory or disk.
    #[default]
    Capture,
    /// `/dev/null`.
    Null,
    /// Into a file, which is emptied first.
    File(PathBuf),
    /// To Gimbal's own stream of the same name.
    Inherit,
    /// To Gimbal's standard error, which keeps standard output free for a result.
    Stderr,
    /// Like `Inherit`, but through a pipe, so that the program buffers alike wherever the output goes.
    /// It is captured too. If Gimbal's stream is closed, so is the pipe.
    Relay,
    /// Like `Relay`, but to Gimbal's standard error.
    RelayToStderr,
}

/// How closely a program's system calls are followed, which gives its [`Footprint`] and spoils its timing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Watch {
    /// Not at all.
    #[default]
    Off,
    /// For the files and other shared things that it uses.
    Files,
    /// Also for how it spends its time: on how many cores, waiting, or reading a clock.
    FilesAndTime,
}

/// A program to run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    /// The executable. A bare name is looked for in the `PATH` of `env`.
    #[serde(with = "os_text::one")]
    pub program: PathBuf,
    /// What the program sees as `argv[0]`, if not `program`.
    pub arg0: Option<OsString>,
    /// The arguments after `argv[0]`.
    pub args: Vec<OsString>,
    /// The whole environment: nothing else is inherited.
    #[serde(with = "os_text::keys")]
    pub env: Environment,
    /// The working directory, if not Gimbal's.
    #[serde(with = "os_text::optional")]
    pub directory: Option<PathBuf>,
    /// Standard input.
    #[serde(skip)]
    pub stdin: Input,
    /// Standard output.
    #[serde(skip)]
    pub stdout: Output,
    /// Standard error.
    #[serde(skip)]
    pub stderr: Output,
    /// The wall time, without its pauses between turns, after which it is killed.
    pub timeout: Option<Duration>,
    /// Whether to read the hardware counters, where the kernel has them.
    pub count_events: bool,
    /// What to find out about it.
    pub watch: Watch,
    /// The file for samples of its stacks, which are taken at the end of each of its turns.
    #[serde(with = "os_text::optional")]
    pub samples: Option<PathBuf>,
}

impl Job {
    /// A job for a tool: it has Gimbal's environment and no input, and its output is captured.
    pub fn tool<A: Into<OsString>>(program: impl Into<PathBuf>, args: impl IntoIterator<Item = A>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self { program: program.into(), args, env: env::vars_os().collect(), ..Self::default() }
    }
}

/// How the jobs of a group share the machine: one runs while the others are stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turns {
    /// How long each runs at a time. A job that is waiting keeps its turn, since a wait goes on during a pause.
    pub length: Duration,
    /// Whether they all run on one core, and are timed by their CPU time and their waits. Otherwise a turn has every
    /// core, and they are timed by the length of their turns.
    pub on_one_core: bool,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// It died of this signal.
    Signal(i32),
    /// It was killed after running for this long.
    TimedOut(Duration),
}

impl Exit {
    /// Whether the program exited with status 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

/// Completes a sentence whose subject is the program.
impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(formatter, "exited with status {code}"),
            Self::Signal(number) => match Signal::try_from(number) {
                Ok(signal) => write!(formatter, "was killed by {signal}"),
                Err(_) => write!(formatter, "was killed by signal {number}"),
            },
            Self::TimedOut(limit) => write!(formatter, "timed out after {limit:?}"),
        }
    }
}

/// What a program, and the children that it waited for, consumed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Time from start to exit. In turns, the time that it would have taken alone.
    pub wall: Duration,
    /// CPU time in user mode.
    pub user: Duration,
    /// CPU time in the kernel.
    pub system: Duration,
    /// The largest resident set of any one process, in bytes.
    pub peak_memory: u64,
    /// Whether it had to read from a disk.
    pub read_disk: bool,
    /// The hardware counters that could be read, for user mode.
    pub counters: Measurements,
}

/// What was kept of an output stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captured {
    /// The SHA-256 of all of it, in hexadecimal.
    pub digest: String,
    /// Its last 16 KiB.
    pub tail: String,
}

/// A job that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// What it consumed.
    pub usage: Usage,
    /// Whether it left processes running, which were then killed.
    pub left_processes: bool,
    /// What it used, if it was watched.
    pub footprint: Option<Footprint>,
    /// Whether it may have had to wait for Gimbal to read its output while Gimbal was suspended.
    #[serde(skip)]
    pub was_held_up: bool,
    /// Its standard output, if captured.
    #[serde(skip)]
    pub stdout: Option<Captured>,
    /// Its standard error, if captured.
    #[serde(skip)]
    pub stderr: Option<Captured>,
}
