//! The seam through which a policy, such as instruction-set randomization, follows and stops a guest.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

/// The size of a guest's page, on every target.
pub const PAGE: u64 = 4096;

/// What a guest may do with some memory: `PROT_READ`, `PROT_WRITE` and `PROT_EXEC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protection(pub u32);

impl Protection {
    /// No access.
    pub const NONE: Self = Self(0);
    /// Data.
    pub const READ_WRITE: Self = Self(3);
    /// Code.
    pub const READ_EXECUTE: Self = Self(5);

    /// Whether it can be read, which on these processors any accessible page can.
    pub fn reads(self) -> bool {
        self != Self::NONE
    }

    /// Whether it can be written.
    pub fn writes(self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether it can be executed.
    pub fn executes(self) -> bool {
        self.0 & 4 != 0
    }
}

/// The file behind a mapping.
#[derive(Clone, Copy, Debug)]
pub struct Backing<'a> {
    /// The open file. Its position is the guest's, so read it with `pread`.
    pub file: BorrowedFd<'a>,
    /// Where in it the mapping starts.
    pub offset: u64,
}

/// An instruction that the processor would not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The signal that Linux sends for it.
    pub signal: i32,
    /// That signal's `si_code`.
    pub code: i32,
    /// The instruction's address.
    pub pc: u64,
    /// The address that it could not access, or else `pc`.
    pub address: u64,
}

/// How a run ended. After `fork`, each process has an ending of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The guest exited with this status.
    Exited(u8),
    /// The guest did not handle this fault, or was not allowed to.
    Faulted(Fault),
    /// The guest was about to run an instruction that Unicorn lacks or miscomputes.
    Unsupported {
        /// Its address.
        pc: u64,
        /// What it is, such as "a VEX instruction".
        what: &'static str,
    },
    /// The guard's budget of instructions ran out.
    OutOfBudget {
        /// The next instruction's address.
        pc: u64,
    },
    /// The engine or the guard would not go on, for this reason.
    Refused(String),
}

/// Follows what a guest loads and runs. An `Err` ends the run as [`Ending::Refused`].
///
/// The processor never fetches from the guest's memory, but from a private copy of each page, which
/// [`Self::fetch`] may change. The guest's loads still see the page itself.
#[allow(unused_variables)]
pub trait Guard {
    /// The loader or the guest is about to open the file at `path` for reading only. Returns the file to
    /// open in its place, if any. `path` already has the sysroot in front, and may not exist.
    fn open(&mut self, path: &Path) -> Result<Option<PathBuf>, String> {
        Ok(None)
    }

    /// `pages` are newly mapped, in place of whatever was there.
    fn mapped(
        &mut self,
        pages: Range<u64>,
        protection: Protection,
        backing: Option<Backing>,
    ) -> Result<(), String> {
        Ok(())
    }

    /// Comes after [`Self::mapped`] for a private mapping of a file. Returns bytes to put at addresses in
    /// `pages`, whatever their protection.
    fn patches(&mut self, pages: Range<u64>) -> Vec<(u64, Vec<u8>)> {
        Vec::new()
    }

    /// The guest has opened `file`, in any mode. `O_TRUNC` has not taken effect yet. Returns whether it may
    /// keep it; if not, it gets `EACCES`.
    fn may_open(&mut self, file: BorrowedFd) -> bool {
        true
    }

    /// `pages` have become writable. Returns whether the guest's own stores, from now on and anywhere, are to
    /// come to [`Self::written`], which is slow.
    fn watches(&mut self, pages: Range<u64>) -> bool {
        false
    }

    /// A system call, a signal's frame or a watched store may have written `bytes`.
    fn written(&mut self, bytes: Range<u64>) {}

    /// `pages` have a new protection.
    fn protected(&mut self, pages: Range<u64>, protection: Protection) -> Result<(), String> {
        Ok(())
    }

    /// `pages` are gone.
    fn unmapped(&mut self, pages: Range<u64>) {}

    /// `mremap` has moved or resized `from` to `to`, in place of whatever was there.
    fn moved(&mut self, from: Range<u64>, to: Range<u64>) {}

    /// `bytes` are a copy of the page at `address`, from which the processor is about to fetch. This comes
    /// again after each change of the page's content or protection. The engine's own page, through which
    /// signal handlers return, never comes here.
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        Ok(())
    }

    /// The straight-line `code` is about to run for the first time since its page was fetched. Returns how
    /// many more instructions the guest may run in all, which only ever lowers the budget. Counting is slow.
    fn translated(&mut self, code: Range<u64>) -> Option<u64> {
        None
    }

    /// The instruction at `pc` begins, and there is a budget. No signal from outside is delivered any more.
    fn counted(&mut self, pc: u64) {}

    /// The instruction at `pc` asks for the system call `number`.
    fn system_call(&mut self, pc: u64, number: u64, arguments: [u64; 6]) -> Result<(), String> {
        Ok(())
    }

    /// Whether the guest's own handler may have `fault`.
    fn may_handle(&mut self, fault: Fault) -> bool {
        true
    }

    /// The guest is about to replace the whole process, engine and all, with the program at `path`.
    fn exec(&mut self, path: &Path) -> Result<(), String> {
        Ok(())
    }
}

/// The guard that changes and forbids nothing.
pub struct Unguarded;

impl Guard for Unguarded {}
