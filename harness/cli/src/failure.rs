//! Exit statuses, and the errors that carry them.

use std::fmt::Display;

use gimbal_experiment::Error;

/// How a subcommand ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It did its job.
    Success,
    /// A gate or a check failed.
    CheckFailed,
    /// The command line or an input file is wrong.
    BadInput,
    /// A measured program or a tool failed.
    ToolFailed,
    /// The status of a program that Gimbal stands in for, or 128 plus a signal's number.
    Passed(u8),
}

impl Status {
    /// The status that a shell gives to a program that the signal killed.
    pub fn interrupted() -> Self {
        Self::Passed(128 + gimbal_engine::Stop::signal().unwrap_or(2) as u8)
    }

    /// The process's exit status.
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::CheckFailed => 1,
            Self::BadInput => 2,
            Self::ToolFailed => 3,
            Self::Passed(code) => code,
        }
    }
}

/// An error for the user: what failed, on which file or command, and what to do next.
#[derive(Debug)]
pub struct Failure {
    /// The status to exit with.
    pub status: Status,
    /// The text to print.
    pub message: String,
}

impl Failure {
    /// The user asked to stop.
    pub fn interrupted(message: impl Display) -> Self {
        Self { status: Status::interrupted(), message: message.to_string() }
    }

    /// The command line or an input file is wrong.
    pub fn input(message: impl Display) -> Self {
        Self { status: Status::BadInput, message: message.to_string() }
    }

    /// A measured program or a tool failed.
    pub fn tool(message: impl Display) -> Self {
        Self { status: Status::ToolFailed, message: message.to_string() }
    }
}

impl From<gimbal_toolchain::Error> for Failure {
    fn from(error: gimbal_toolchain::Error) -> Self {
        match error {
            gimbal_toolchain::Error::Tool(_) => Self::tool(error),
            _ => Self::input(error),
        }
    }
}

impl From<gimbal_engine::Error> for Failure {
    fn from(error: gimbal_engine::Error) -> Self {
        match error {
            gimbal_engine::Error::Toolchain(_) => Self::input(error),
            _ => Error::from(error).into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(_) => Self::input(error),
            Error::Failed(_) => Self::tool(error),
            Error::Interrupted => Self::interrupted(error),
        }
    }
}

/// What every subcommand returns.
pub type Outcome = Result<Status, Failure>;
