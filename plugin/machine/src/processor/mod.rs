//! One core: what an emulator calls for every block and every data access.
//!
//! Its entry points are a few comparisons when everything hits, and leave for a function of its own when
//! anything does not.

mod access;

use std::mem;

pub use self::access::Access;
use crate::aliasing::StoreBuffer;
use crate::block::Block;
use crate::data::Data;
use crate::fetch::{Edge, Fetch};
use crate::hierarchy::Outer;
use crate::spec::Spec;
use crate::tally::{Phase, Tally};

/// A core with caches, TLBs and a predictor of its own. It serves one guest thread at a time.
pub struct Core {
    tally: Tally,
    fetch: Fetch,
    data: Data,
    stores: StoreBuffer,
    outer: Outer,
    phase: Phase,
    other_phase: Tally,
}

impl Core {
    /// A core with nothing cached. `spec` must have passed [`Spec::check`].
    pub fn new(spec: &Spec) -> Self {
        Self {
            tally: Tally::default(),
            fetch: Fetch::new(spec),
            data: Data::new(spec),
            stores: StoreBuffer::new(spec.aliasing.window),
            outer: Outer::new(spec),
            phase: Phase::Program,
            other_phase: Tally::default(),
        }
    }

    /// Counts what follows under `phase`. The caches stay as they are.
    pub fn set_phase(&mut self, phase: Phase) {
        if mem::replace(&mut self.phase, phase) != phase {
            self.settle();
            mem::swap(&mut self.tally, &mut self.other_phase);
        }
    }

    /// Hands over what was counted under `phase`, and starts again from zero.
    pub fn take(&mut self, phase: Phase) -> Tally {
        self.settle();
        mem::take(if phase == self.phase { &mut self.tally } else { &mut self.other_phase })
    }

    /// Does all that was put off, so that the tally can be replaced.
    fn settle(&mut self) {
        self.fetch.settle(&mut self.tally);
        self.outer.serve(&mut self.tally);
    }

    /// `block` is about to run. Its address is also the outcome of the branch that ended the last one.
    #[inline(always)]
    pub fn enter(&mut self, block: &'static Block) {
        self.enter_by_index(block.index, |_| block);
    }

    /// Like [`Self::enter`], without a look at the block, which would cost the host a cache miss. Only if this
    /// core has never run it is `find` asked for it.
    #[inline(always)]
    pub fn enter_by_index(&mut self, index: u32, find: impl FnOnce(u32) -> &'static Block) {
        match self.fetch.run_again(index as usize) {
            Some(edge) => self.leave(edge),
            None => self.enter_slowly(index, find),
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(&mut self, index: u32, find: impl FnOnce(u32) -> &'static Block) {
        let block = self.fetch.block(index as usize).unwrap_or_else(|| find(index));
        let edge = self.fetch.go_to(index as usize, block.start as u32);
        self.leave(edge);
        self.fetch.run(block, &mut self.outer, &mut self.tally);
    }

    #[inline(always)]
    fn leave(&mut self, edge: Edge) {
        if !self.fetch.leave(edge) {
            self.look_up_target(edge);
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up_target(&mut self, edge: Edge) {
        self.fetch.look_up_target(edge, &mut self.tally);
    }
}
