//! The state that Linux would keep for the guest.

use std::ops::Range;
use std::path::PathBuf;

use crate::arch::{Architecture, Roles};
use crate::cpu::Cpu;
use crate::launch::Launch;
use crate::memory::Memory;
use crate::signals::Signals;

/// One process. Its system calls are in `calls`, and its signals in `signals`.
pub struct Kernel {
    pub cpu: Cpu,
    pub arch: Box<dyn Architecture>,
    pub roles: Roles,
    pub memory: Memory,
    pub signals: Signals,
    pub launch: Launch,
    /// What `/proc/self/exe` leads to.
    pub executable: PathBuf,
    /// From the first program break to the current one.
    pub heap: Range<u64>,
    /// The stack pointer with which the program started.
    pub first_stack: u64,
}

impl Kernel {
    pub fn pc(&self) -> u64 {
        self.cpu.get(self.roles.pc)
    }
}
