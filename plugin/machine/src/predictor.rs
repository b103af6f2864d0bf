//! Branch prediction. Every table is indexed by address, so placing code elsewhere changes who collides.

use crate::cache::filled;
use crate::spec::{BranchSpec, MAX_INNER_ENTRIES};

/// A table of which a power of two of entries is used. It is as long as a `u16` can count, so that no
/// index is checked.
struct Table<T> {
    entries: Box<[T; MAX_INNER_ENTRIES as usize]>,
    mask: u16,
}

impl<T: Clone + Default> Table<T> {
    fn new(entries: u64) -> Self {
        Self { entries: filled(T::default()), mask: (entries - 1) as u16 }
    }

    #[inline(always)]
    fn at(&mut self, index: u32) -> &mut T {
        &mut self.entries[usize::from(index as u16 & self.mask)]
    }
}

/// A two-bit saturating counter, which predicts taken from 2 up.
#[derive(Clone, Copy)]
struct Bias(i8);

impl Default for Bias {
    /// Weakly not taken.
    fn default() -> Self {
        Self(1)
    }
}

/// Predicts directions (gshare), indirect targets and return addresses.
///
/// A branch is known by the address that follows it. Each method learns the outcome, and says whether the
/// prediction was wrong.
pub(crate) struct Predictor {
    counters: Table<Bias>,
    history: u32,
    history_mask: u32,
    targets: Table<u64>,
    /// A digest of the last indirect targets, which is what tells an interpreter's next opcode.
    path: u32,
    returns: Table<u64>,
    depth: u32,
}

impl Predictor {
    pub fn new(spec: &BranchSpec) -> Self {
        Self {
            counters: Table::new(spec.counters),
            history: 0,
            history_mask: (1 << spec.history_bits) - 1,
            targets: Table::new(spec.indirect_entries),
            path: 0,
            returns: Table::new(spec.return_stack),
            depth: 0,
        }
    }

    /// What [`Self::direction`] knows a branch by.
    pub fn name_of(&self, branch: u64) -> u16 {
        spread(branch) as u16 & self.counters.mask
    }

    /// Gives 1 for wrong and 0 for right.
    #[inline(always)]
    pub fn direction(&mut self, name: u16, taken: bool) -> u64 {
        let (index, taken) = ((u32::from(name) ^ self.history) as u16, i32::from(taken));
        self.history = (self.history * 2 + taken as u32) & self.history_mask;
        let Bias(counter) = &mut self.counters.entries[usize::from(index)];
        let bias = i32::from(*counter);
        let next = bias + 2 * taken - 1;
        // Brings -1 back to 0, and 4 to 3.
        *counter = (next - (next >> 2)) as i8;
        (bias >> 1 ^ taken) as u64
    }

    #[inline(always)]
    pub fn indirect(&mut self, branch: u64, target: u64) -> bool {
        let last = std::mem::replace(self.targets.at(spread(branch) ^ self.path), target);
        self.path = self.path << 4 ^ spread(target);
        last != target
    }

    #[inline(always)]
    pub fn call(&mut self, return_address: u64) {
        self.depth = self.depth.wrapping_add(1);
        *self.returns.at(self.depth) = return_address;
    }

    #[inline(always)]
    pub fn return_to(&mut self, target: u64) -> bool {
        let wrong = *self.returns.at(self.depth) != target;
        self.depth = self.depth.wrapping_sub(1);
        wrong
    }
}

/// Fills the two low bits, which are always zero on PowerPC.
#[inline(always)]
fn spread(address: u64) -> u32 {
    address as u32 ^ address as u32 >> 2
}
