//! Branch prediction. Every table is indexed by address, so placing code elsewhere changes who collides.

use crate::host::filled;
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

/// A two-bit saturating counter, which predicts taken from 2 up. It is kept doubled, so that adding an
/// outcome gives its place in [`STEPS`].
#[derive(Clone, Copy)]
struct Bias(u8);

impl Default for Bias {
    /// Weakly not taken.
    fn default() -> Self {
        Self(2)
    }
}

/// What becomes of a counter, and whether it was wrong.
const STEPS: [(Bias, bool); 256] = {
    let mut steps = [(Bias(0), false); 256];
    let mut index = 0_u8;
    while index < 8 {
        let (counter, taken) = (index / 2, index % 2);
        let next = if taken == 0 { counter.saturating_sub(1) } else { counter + (counter < 3) as u8 };
        steps[index as usize] = (Bias(2 * next), counter / 2 != taken);
        index += 1;
    }
    steps
};

/// Predicts directions (gshare), indirect targets and return addresses.
///
/// It sees the low 32 bits of addresses, and knows a branch by the one that follows it. Each method learns
/// the outcome, and says whether the prediction was wrong.
pub(crate) struct Predictor {
    counters: Table<Bias>,
    /// [`STEPS`], where it takes no register to find.
    steps: [(Bias, bool); 256],
    history: usize,
    history_mask: usize,
    targets: Table<u32>,
    /// A digest of the last indirect targets, which is what tells an interpreter's next opcode.
    path: u32,
    returns: Table<u32>,
    depth: u32,
}

impl Predictor {
    pub fn new(spec: &BranchSpec) -> Self {
        Self {
            counters: Table::new(spec.counters),
            steps: STEPS,
            history: 0,
            history_mask: (1 << spec.history_bits) - 1,
            targets: Table::new(spec.indirect_entries),
            path: 0,
            returns: Table::new(spec.return_stack),
            depth: 0,
        }
    }

    /// What [`Self::direction`] knows a branch by.
    pub fn name_of(&self, branch: u32) -> u16 {
        spread(branch) as u16 & self.counters.mask
    }

    /// `taken` is 1 or 0.
    #[inline(always)]
    pub fn direction(&mut self, name: u16, taken: usize) -> bool {
        let counter = &mut self.counters.entries[usize::from(name ^ self.history as u16)];
        self.history = (self.history * 2 + taken) & self.history_mask;
        let wrong;
        (*counter, wrong) = self.steps[usize::from(counter.0) | taken & 1];
        wrong
    }

    #[inline(always)]
    pub fn indirect(&mut self, branch: u32, target: u32) -> bool {
        let last = std::mem::replace(self.targets.at(spread(branch) ^ self.path), target);
        self.path = self.path << 4 ^ spread(target);
        last != target
    }

    #[inline(always)]
    pub fn call(&mut self, return_address: u32) {
        self.depth = self.depth.wrapping_add(1);
        *self.returns.at(self.depth) = return_address;
    }

    #[inline(always)]
    pub fn return_to(&mut self, target: u32) -> bool {
        let wrong = *self.returns.at(self.depth) != target;
        self.depth = self.depth.wrapping_sub(1);
        wrong
    }
}

/// Fills the two low bits, which are always zero on PowerPC.
#[inline(always)]
fn spread(address: u32) -> u32 {
    address ^ address >> 2
}
