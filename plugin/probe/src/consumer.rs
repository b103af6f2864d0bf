//! The seam between following a guest and doing something with what it executes.

use std::ops::Range;

use gimbal_machine::blame::Registers;
use gimbal_machine::{Access, Block, Code, Phase, Site};

use crate::options::Options;

/// What one guest thread feeds. There is one value for each thread that is running, so it needs no lock;
/// when a thread ends, the next new one takes its value over.
pub trait Consumer: Send + Sized + 'static {
    /// What all threads share, fixed at start-up.
    type Settings: Send;

    /// Whether it wants [`Self::registers`], which slows every block.
    const READS_REGISTERS: bool = false;

    /// Whether [`Self::enter_by_index`] seldom asks for the block, so that asking may be slow.
    const KNOWS_BLOCKS: bool = false;

    /// Reads the run's arguments.
    fn settings(options: &Options) -> Result<Self::Settings, String>;

    /// A consumer that has seen nothing. `code_start` is where the program's lowest executable segment
    /// was loaded.
    fn new(settings: &Self::Settings, code_start: u64) -> Self;

    /// The emulator is translating `block`, and `bytes` gives its machine code.
    fn translated(_settings: &Self::Settings, _block: &Block, _bytes: impl FnOnce() -> Vec<u8>) {}

    /// Comes before [`Self::enter`], where the emulator's registers can be read.
    fn registers(&mut self, _block: &'static Block, _registers: Registers) {}

    /// `block` is about to run.
    fn enter(&mut self, block: &'static Block);

    /// The block with this index is about to run, and `find` gives it.
    #[inline(always)]
    fn enter_by_index(&mut self, index: u32, find: impl FnOnce(u32) -> &'static Block) {
        self.enter(find(index));
    }

    /// An instruction of the block last entered accessed data.
    fn access(&mut self, site: Site, access: Access);

    /// Like [`Self::access`], for a load whose bytes are known to lie in one aligned word of eight.
    #[inline(always)]
    fn load_word(&mut self, site: Site, address: u64, size: u32) {
        self.access(site, Access { address, size, is_store: false });
    }

    /// Likewise for a store.
    #[inline(always)]
    fn store_word(&mut self, site: Site, address: u64, size: u32) {
        self.access(site, Access { address, size, is_store: true });
    }

    /// The runtime says that its own work begins or ends.
    fn set_phase(&mut self, phase: Phase);

    /// The thread got this memory from `mmap`, `mremap` or `brk`.
    fn mapped(&mut self, _memory: Range<u64>) {}

    /// The thread has ended, and whatever comes next is another's.
    fn retire(&mut self) {}

    /// Appends what it has seen to `report`, as lines, and forgets it.
    ///
    /// This happens at exit and before each `execve`, which may fail, so a process can report many times.
    /// After `fork` the child's first report is thrown away, since it is the parent's.
    fn drain(&mut self, code: &Code, report: &mut String);
}
