//! Notices an atomic instruction on memory that other processes may share. Unicorn makes it a load and a
//! store, between which another process could come.
//!
//! Asking Unicorn for the instruction is slow, so a store counts as atomic if its block has an atomic instruction.

use std::collections::HashSet;

use crate::guard::Ending;
use crate::kernel::Kernel;

#[derive(Default)]
pub struct Atomics {
    /// The address and the size of the running block.
    block: (u64, u32),
    /// The blocks that have stored to shared memory, and have no atomic instruction.
    harmless: HashSet<(u64, u32)>,
    /// The first block that had one.
    offender: Option<u64>,
}

impl Atomics {
    /// This block may have new code.
    pub fn translated(&mut self, address: u64, size: u32) {
        self.harmless.remove(&(address, size));
    }

    #[inline(always)]
    pub fn enter(&mut self, address: u64, size: u32) {
        self.block = (address, size);
    }

    /// The running block stores to `address`. Returns whether it may.
    pub fn allows_store(&mut self, kernel: &Kernel, address: u64) -> bool {
        if !kernel.memory.is_shared(address) || self.harmless.contains(&self.block) {
            return true;
        }
        let (start, size) = self.block;
        if kernel.arch.has_atomic(&kernel.memory.original_code(start, size)) {
            self.offender.get_or_insert(start);
            return false;
        }
        self.harmless.insert(self.block);
        true
    }

    /// Fails once a store has not been allowed.
    pub fn check(&self) -> Result<(), Ending> {
        let what = "an atomic instruction on shared memory";
        self.offender.map_or(Ok(()), |pc| Err(Ending::Unsupported { pc, what }))
    }
}
