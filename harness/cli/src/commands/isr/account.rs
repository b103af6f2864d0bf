//! What happened in a run, from the helper's events.

use std::fmt;
use std::path::{Path, PathBuf};

use gimbal_engine::Exit;
use gimbal_engine::process::Finished;
use gimbal_isr::{Ending, Event, KeyBits, Protection, Stop};
use serde::{Serialize, Serializer};

use crate::failure::Failure;

/// The result of `gimbal isr run`.
#[derive(Serialize)]
pub struct Account {
    /// The program's, or 128 plus a signal's number.
    pub exit_status: u8,
    /// One for each process that fetched unencoded code.
    pub stops: Vec<Stopped>,
    pub files: Vec<LoadedFile>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// The end of the standard output, if it was not passed through.
    #[serde(skip)]
    pub captured: String,
}

#[derive(PartialEq, Serialize)]
pub struct LoadedFile {
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    pub protection: Protection,
    key_bits: Option<KeyBits>,
}

#[derive(Serialize)]
pub struct Stopped {
    entered: String,
    address: Option<String>,
    instructions: Option<u64>,
    ending: &'static str,
    system_call: Option<SystemCall>,
}

#[derive(Serialize)]
struct SystemCall {
    number: u64,
    argument: u64,
}

fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Account {
    /// A run that the helper would not go on with is a failure.
    pub fn new(finished: &Finished, events: Vec<Event>) -> Result<Self, Failure> {
        let exit_status = match finished.exit {
            Exit::Code(code) => code as u8,
            Exit::Signal(signal) => 128 + signal as u8,
            exit @ Exit::TimedOut(_) => return Err(Failure::tool(format!("the program {exit}"))),
        };
        let captured = finished.stdout.as_ref().map(|captured| captured.tail.clone()).unwrap_or_default();
        let mut account = Self { exit_status, stops: vec![], files: vec![], warnings: vec![], captured };
        let (mut unfinished, mut approached) = (Vec::new(), None);
        for event in events {
            match event {
                Event::Loaded { path, protection, key_bits } => {
                    let file = LoadedFile { path, protection, key_bits };
                    if !account.files.contains(&file) {
                        account.files.push(file);
                    }
                }
                Event::Warning(warning) => account.warnings.push(warning),
                Event::Refused(reason) => return Err(Failure::input(reason)),
                Event::Failed(reason) => {
                    return Err(Failure::tool(format!("the program was stopped: {reason}")));
                }
                Event::Approached(page) => approached = Some(page),
                Event::Entered(address) => {
                    approached = None;
                    unfinished.push(address);
                }
                Event::Stopped(stop) => {
                    if let Some(index) = unfinished.iter().position(|&entered| entered == stop.entered) {
                        unfinished.remove(index);
                    }
                    account.stops.push(stop.into());
                }
            }
        }
        account.stops.extend(unfinished.into_iter().chain(approached).map(Stopped::with_the_emulator));
        if finished.left_processes {
            account.warnings.push("the program left processes running, which were killed".into());
        }
        Ok(account)
    }
}

impl Stopped {
    fn with_the_emulator(entered: u64) -> Self {
        let entered = format!("{entered:#x}");
        Self { entered, address: None, instructions: None, ending: "emulator-crash", system_call: None }
    }
}

impl From<Stop> for Stopped {
    fn from(stop: Stop) -> Self {
        let system_call = match stop.ending {
            Ending::SystemCall { number, argument } => Some(SystemCall { number, argument }),
            _ => None,
        };
        Self {
            entered: format!("{:#x}", stop.entered),
            address: Some(format!("{:#x}", stop.address)),
            instructions: Some(stop.instructions),
            ending: stop.ending.name(),
            system_call,
        }
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "code at {} was not encoded, and was stopped: ", self.entered)?;
        match &self.system_call {
            Some(call) => write!(formatter, "refused system call {}", call.number)?,
            None => formatter.write_str(&self.ending.replace('-', " "))?,
        }
        let (Some(address), Some(count)) = (&self.address, self.instructions) else { return Ok(()) };
        write!(formatter, " at {address}, after {}", gimbal_report::format::count(count, "instruction"))
    }
}
