//! Why a system call did not give a result.

use std::io;

use crate::guard::Ending;

/// What a system call gives in place of a result.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// An error for the guest.
    Errno(i32),
    /// A signal came first, so the call has not been made.
    NotStarted,
    /// The run is over.
    End(Ending),
}

/// The result of a system call, or of a step of one.
pub type Outcome<T = u64> = Result<T, Failure>;

impl Failure {
    /// The engine does not implement `what`. Answering `ENOSYS` instead would send the program down another
    /// path than it takes elsewhere, and so give a wrong count.
    pub fn unknown(what: impl std::fmt::Display) -> Self {
        Self::from(format!("it uses {what}, which the unicorn engine does not implement"))
    }

    /// The error of the C library's last call.
    pub fn last() -> Self {
        io::Error::last_os_error().into()
    }
}

/// A reason to refuse the run.
impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::End(Ending::Refused(reason))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Errno(error.raw_os_error().unwrap_or(libc::EINVAL))
    }
}

/// Fails with `errno` unless `condition` holds.
pub fn require(condition: bool, errno: i32) -> Outcome<()> {
    if condition { Ok(()) } else { Err(Failure::Errno(errno)) }
}
