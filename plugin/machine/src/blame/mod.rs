//! Watches a core, and notes which objects alias and which evict each other.
//!
//! A spike of aliasing can live at one stack position in 256, which no handful of runs would hit. So a
//! *survey* also samples loads, and notes for each recent store how far the two would have to move to alias.

mod calls;
mod conflicts;
mod memory;
mod pairs;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, PoisonError, RwLock};

use self::calls::Calls;
pub use self::calls::{Allocator, Registers};
use self::conflicts::Conflicts;
pub use self::memory::{Memory, Object, Spot};
pub use self::pairs::{Pair, Pairs, Relation, Sighting};
use crate::aliasing::look_alike;
use crate::{ALIAS_SPAN, Access, Alias, Block, Core, Phase, Site, Spec};

/// A survey looks at one load in this many, on average.
const SAMPLING: u64 = 64;
/// How many load instructions have their last address remembered.
const SITES: usize = 4096;
/// Stacks, heap blocks and all but small globals move in steps of this many bytes.
const ALIGNMENT: u64 = 16;
const SMALL_ALIGNMENT: u64 = 4;

/// A store that is still in the aliasing window.
#[derive(Clone, Copy)]
struct Store {
    time: u64,
    site: Site,
    access: Access,
}

/// What one thread's core did, and to which objects.
pub struct Blame {
    /// The core, whose counts are those of any other run. A thread of QEMU has little stack to copy it through.
    pub core: Box<Core>,
    /// The pairs seen so far.
    pub pairs: Pairs,
    /// Level-1 conflict misses by instruction. Unlike `pairs`, this leaves nothing out.
    pub conflict_misses: HashMap<Site, u64>,
    memory: Arc<RwLock<Memory>>,
    calls: Calls,
    data: Conflicts,
    code: Conflicts,
    phase: Phase,
    window: u64,
    now: u64,
    stores: VecDeque<Store>,
    survey: Option<Survey>,
}

struct Survey {
    random: u64,
    last_address: Vec<u64>,
}

impl Blame {
    /// Watches a new core. `memory` is shared by the threads of a process.
    pub fn new(
        spec: &Spec,
        memory: Arc<RwLock<Memory>>,
        allocators: &[(u64, Allocator)],
        survey: bool,
    ) -> Self {
        Self {
            core: Box::new(Core::new(spec)),
            pairs: Pairs::default(),
            conflict_misses: HashMap::new(),
            calls: Calls::new(allocators, Arc::clone(&memory)),
            memory,
            data: Conflicts::new(&spec.l1d),
            code: Conflicts::new(&spec.l1i),
            phase: Phase::Program,
            window: spec.aliasing.window,
            now: 0,
            stores: VecDeque::new(),
            survey: survey.then(|| Survey { random: 1, last_address: vec![0; SITES] }),
        }
    }

    /// Nothing is blamed on the runtime's own work.
    pub fn set_phase(&mut self, phase: Phase) {
        self.phase = phase;
        self.core.set_phase(phase);
    }

    /// The thread has ended, and the next one has another stack.
    pub fn retire(&mut self) {
        self.calls.forget();
    }

    /// `block` is about to run with these `registers`. `read` gives the pointer that memory holds somewhere.
    pub fn follow(&mut self, block: &'static Block, registers: Registers, read: impl Fn(u64) -> Option<u64>) {
        if self.phase == Phase::Program {
            self.calls.follow(block, registers, read);
        }
    }

    /// `block` is about to run.
    pub fn enter(&mut self, block: &'static Block) {
        self.core.enter(block);
        let site = block.site(0);
        let mut address = block.start;
        while address < block.end {
            let evictor = self.code.touch(site, address).filter(|_| self.phase == Phase::Program);
            if let Some((other, other_address)) = evictor {
                let spots = [Spot::code(site, address), Spot::code(other, other_address)];
                self.note_conflict(Relation::CodeConflict, site, spots);
            }
            address = self.code.next_line(address);
        }
    }

    /// An instruction of the block last entered accessed data.
    pub fn access(&mut self, site: Site, access: Access) {
        let mut aliases = Vec::new();
        self.core.access_and_tell(site, access, |alias| aliases.push(alias));
        let evictor = self.data.touch(site, access.address);
        self.now += 1;
        if self.phase == Phase::Program {
            aliases.into_iter().for_each(|alias| self.note_alias(site, alias));
            if let Some((_, other)) = evictor {
                self.note_conflict(
                    Relation::DataConflict,
                    site,
                    [self.spot(access.address), self.spot(other)],
                );
            }
            if !access.is_store {
                self.survey(site, access);
            }
        }
        if access.is_store {
            while self.stores.back().is_some_and(|oldest| oldest.time + self.window < self.now) {
                self.stores.pop_back();
            }
            self.stores.push_front(Store { time: self.now, site, access });
        }
    }

    fn spot(&self, address: u64) -> Spot {
        let known = self.memory.read().unwrap_or_else(PoisonError::into_inner).find(address);
        known.or_else(|| self.calls.frame_of(address)).unwrap_or(Spot::other(address))
    }

    fn note_conflict(&mut self, relation: Relation, site: Site, spots: [Spot; 2]) {
        *self.conflict_misses.entry(site).or_default() += 1;
        self.pairs.add(relation, [site, site], spots, 1, 0);
    }

    fn note_alias(&mut self, site: Site, alias: Alias) {
        let wrote_it =
            |store: &&Store| alias.store.wrapping_sub(store.access.address) < store.access.size.into();
        if let Some(store) = self.stores.iter().find(wrote_it) {
            let spots = [self.spot(alias.load), self.spot(alias.store)];
            self.pairs.add(
                Relation::Alias,
                [site, store.site],
                spots,
                alias.is_event.into(),
                alias.stalls.into(),
            );
        }
    }

    /// Samples at random, because a fixed period could fall in step with a loop.
    fn survey(&mut self, site: Site, load: Access) {
        let Some(Survey { random, last_address }) = &mut self.survey else { return };
        let moves =
            std::mem::replace(&mut last_address[site.0 as usize % SITES], load.address) != load.address;
        *random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        if (*random >> 33).is_multiple_of(SAMPLING) {
            self.note_distances(site, load, moves);
        }
    }

    fn note_distances(&mut self, site: Site, load: Access, moves: bool) {
        let (loaded, size) = (self.spot(load.address), u64::from(load.size));
        let stalls = if moves { SAMPLING * size.div_ceil(8) } else { 0 };
        let mut taken = Vec::new();
        for index in 0..self.stores.len() {
            let Store { time, site: store_site, access: store } = self.stores[index];
            let overlaps =
                |shift| look_alike(load.address.wrapping_add(shift), size, store.address, store.size.into());
            let is_forwarded = load.address.abs_diff(store.address) < ALIAS_SPAN / 2 && overlaps(0);
            if time + self.window < self.now || is_forwarded {
                return;
            }
            let stored = self.spot(store.address);
            if loaded.moves_with(&stored) {
                continue;
            }
            let step = if loaded.is_loose || stored.is_loose { SMALL_ALIGNMENT } else { ALIGNMENT };
            let first = store.address.wrapping_sub(load.address).wrapping_sub(size) % ALIAS_SPAN / step;
            for shift in
                (first..first + 2 + (size + u64::from(store.size)) / step).map(|at| at * step % ALIAS_SPAN)
            {
                if overlaps(shift) && !taken.contains(&(shift, stored.object)) {
                    taken.push((shift, stored.object));
                    let relation = Relation::WouldAlias { shift, step };
                    self.pairs.add(relation, [site, store_site], [loaded, stored], SAMPLING, stalls);
                }
            }
        }
    }
}
