//! One core: what an emulator calls for every block and every data access.
//!
//! Both entry points are a few comparisons when everything hits, and leave for a function of its own when
//! anything does not.

use std::hint::black_box;
use std::mem;

use crate::aliasing::{Alias, StoreBuffer, WORD, second_word};
use crate::block::{Block, Site};
use crate::cache::Clock;
use crate::counts::Counter;
use crate::data::Data;
use crate::fetch::Fetch;
use crate::first_level::Missed;
use crate::hierarchy::Outer;
use crate::spec::Spec;
use crate::tally::{Phase, Tally};

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Its first byte.
    pub address: u64,
    /// How many bytes, at least 1.
    pub size: u32,
    /// Whether it writes.
    pub is_store: bool,
}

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
        match self.fetch.run_again(block) {
            Some(previous) => self.leave(previous, block.start),
            None => self.enter_slowly(block),
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(&mut self, block: &'static Block) {
        let previous = self.fetch.run(block, &mut self.outer, &mut self.tally);
        self.leave_otherwise(previous, block.start);
    }

    /// The block `previous` has led to `target`.
    #[inline(always)]
    fn leave(&mut self, previous: usize, target: u64) {
        match self.fetch.resolve_condition(previous, target) {
            Some(true) => {}
            Some(false) => self.look_up_target(previous),
            None => self.leave_otherwise(previous, target),
        }
    }

    /// The rarer ways to leave a block, kept apart so that the usual one needs few registers.
    #[inline(never)]
    fn leave_otherwise(&mut self, previous: usize, target: u64) {
        if !self.fetch.resolve(previous, target) {
            self.look_up_target(previous);
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up_target(&mut self, branch: usize) {
        self.fetch.look_up_target(branch, &mut self.tally);
    }

    /// The instruction at `site`, in the block last entered, accessed data.
    #[inline(always)]
    pub fn access(&mut self, site: Site, access: Access) {
        self.access_and_tell(site, access, |_| {});
    }

    /// Like [`Self::access`], and tells `found` of each word that aliased.
    ///
    /// The slower paths take the access in parts and in the order of QEMU's callback, so that it stays in
    /// its registers and the quick path needs no frame.
    #[inline(always)]
    pub fn access_and_tell(&mut self, site: Site, access: Access, found: impl FnMut(Alias)) {
        if access.is_store {
            self.take_access(site, Access { is_store: true, ..access }, found);
        } else {
            self.take_access(site, access, found);
        }
    }

    #[inline(always)]
    fn take_access(&mut self, site: Site, access: Access, found: impl FnMut(Alias)) {
        let Access { address, size, is_store } = access;
        let now = self.stores.advance();
        if second_word(address, size.into()).is_some() {
            self.cross_words(size, address, site, is_store, found);
        } else if !(self.stores.is_off() || self.stores.quick(access, None)) {
            self.check_aliasing(size, address, site, is_store, found);
        } else if !self.data.quick_hit(address, address, now) {
            self.access_slowly(size, address, site);
        } else if is_store {
            // Keeps the compiler from merging this end with a load's, which would cost every load a jump.
            black_box(());
        }
    }

    #[cold]
    #[inline(never)]
    fn cross_words(&mut self, size: u32, address: u64, site: Site, is_store: bool, found: impl FnMut(Alias)) {
        let (access, second) = (Access { address, size, is_store }, address.wrapping_add(WORD));
        if self.stores.is_off() || u64::from(size) <= WORD && self.stores.quick(access, Some(second)) {
            self.look_up(size, address, site, self.stores.now());
        } else {
            self.check_aliasing(size, address, site, is_store, found);
        }
    }

    #[cold]
    #[inline(never)]
    fn check_aliasing(
        &mut self,
        size: u32,
        address: u64,
        site: Site,
        is_store: bool,
        mut found: impl FnMut(Alias),
    ) {
        let (mut events, mut stalls) = (0, 0);
        self.stores.take(site, self.fetch.now(), Access { address, size, is_store }, |alias| {
            events += u64::from(alias.is_event);
            stalls += u64::from(alias.stalls);
            found(alias);
        });
        if events + stalls > 0 {
            let counts = self.tally.at(site);
            counts[Counter::AliasEvents] += events;
            counts[Counter::AliasStalls] += stalls;
        }
        self.look_up(size, address, site, self.stores.now());
    }

    /// Takes an access of any size through the TLB and the caches.
    #[inline(always)]
    fn look_up(&mut self, size: u32, address: u64, site: Site, now: Clock) {
        if !self.data.quick_hit(address, address.wrapping_add(u64::from(size) - 1), now) {
            self.access_slowly(size, address, site);
        }
    }

    #[cold]
    #[inline(never)]
    fn access_slowly(&mut self, size: u32, address: u64, site: Site) {
        let (last, execution) = (address.wrapping_add(u64::from(size) - 1), self.fetch.now());
        self.data.access(address, last, self.stores.now(), |address, missed| match missed {
            Missed::Tlb => self.outer.translate(address, Counter::DtlbMisses, self.tally.at(site)),
            Missed::Cache => self.outer.fetch_data(address, site, execution, &mut self.tally),
        });
    }
}
