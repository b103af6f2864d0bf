//! What all set-associative tables share: caches, TLBs and the branch target buffer.
//!
//! A hit only records the time of use, and even that may be put off. Every policy picks its victim from
//! those times, so all of them share one short path for hits, and pay for their bookkeeping on a miss.

use std::hint::select_unpredictable;

use crate::spec::{CacheSpec, Policy, TlbSpec};

/// Orders uses. It starts at 0, which stands for "never".
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Clock(pub u64);

impl Clock {
    #[inline(always)]
    pub fn tick(&mut self) -> Self {
        self.0 += 1;
        *self
    }

    #[inline(always)]
    pub fn plus(self, ticks: u64) -> Self {
        Self(self.0 + ticks)
    }
}

/// How a table is divided.
pub(crate) struct Geometry {
    /// An address without this many low bits is its line or page: its *unit*.
    pub shift: u32,
    /// A unit without this many low bits picks its set.
    set_shift: u32,
    sets: u64,
    /// The bits of a unit that are its set's number, if it is that simple; otherwise 0.
    set_mask: u64,
    pub ways: usize,
    pub policy: Policy,
    random: u64,
}

impl Geometry {
    fn new(entries: u64, ways: u64, unit: u64, policy: Policy) -> Self {
        let random = 0x9e37_79b9_7f4a_7c15;
        let sets = entries / ways;
        let set_mask = if sets.is_power_of_two() { sets - 1 } else { 0 };
        Self { shift: unit.ilog2(), set_shift: 0, sets, set_mask, ways: ways as usize, policy, random }
    }

    pub fn cache(spec: &CacheSpec) -> Self {
        Self::new(spec.size / spec.line, spec.ways, spec.line, spec.policy)
    }

    pub fn tlb(spec: &TlbSpec, page: u64) -> Self {
        Self::new(spec.entries, spec.ways, page, Policy::Lru)
    }

    /// Holds single addresses. The set comes from the address in words, which suits PowerPC too.
    pub fn of_branches(entries: u64, ways: u64) -> Self {
        Self { set_shift: 2, set_mask: 0, ..Self::new(entries, ways, 1, Policy::Lru) }
    }

    pub fn entries(&self) -> usize {
        self.sets as usize * self.ways
    }

    #[inline(always)]
    pub fn set_number(&self, unit: u64) -> usize {
        if self.set_mask == 0 { self.any_set_number(unit) } else { self.usual_set_number(unit) }
    }

    #[cold]
    fn any_set_number(&self, unit: u64) -> usize {
        let (number, mask) = (unit >> self.set_shift, self.sets - 1);
        (if self.sets & mask == 0 { number & mask } else { number % self.sets }) as usize
    }

    /// Whether it has eight ways, a simple index and no random choice.
    pub fn is_usual(&self) -> bool {
        self.ways == 8 && self.set_mask != 0 && self.policy != Policy::Random
    }

    #[inline(always)]
    pub fn usual_set_number(&self, unit: u64) -> usize {
        (unit & self.set_mask) as usize
    }

    #[inline(always)]
    pub fn usual_victim(&self, set: &[Way; 8]) -> usize {
        if self.policy == Policy::Plru { tree_of_eight(set) } else { oldest(set) }
    }

    /// The way to replace in `set`. Of equals it is the first.
    #[inline(always)]
    pub fn victim(&mut self, set: &[Way]) -> usize {
        match self.policy {
            Policy::Lru => oldest(set),
            Policy::Plru => match set.try_into() {
                Ok(eight) => tree_of_eight(eight),
                Err(_) => tree(set),
            },
            Policy::Random => self.random_victim(set),
        }
    }

    /// Like [`Self::victim`], where a way may have a `later` use than `set` says.
    #[inline(always)]
    pub fn true_victim(&mut self, set: &mut [Way], later: impl Fn(usize) -> u64) -> usize {
        if self.policy != Policy::Lru {
            set.iter_mut().enumerate().for_each(|(way, [_, time])| *time = later(way).max(*time));
            return self.victim(set);
        }
        // A later use can only save a way, so only the victim need be asked about.
        loop {
            let way = self.victim(set);
            let [_, known] = &mut set[way];
            match later(way) {
                time if time > *known => *known = time,
                _ => return way,
            }
        }
    }

    #[inline(never)]
    fn random_victim(&mut self, set: &[Way]) -> usize {
        set.iter().position(|&[_, time]| time == 0).unwrap_or_else(|| {
            self.random ^= self.random << 13;
            self.random ^= self.random >> 7;
            self.random ^= self.random << 17;
            (((self.random >> 32) * set.len() as u64) >> 32) as usize
        })
    }
}

/// What one way of a set holds, and when that was last used.
pub(crate) type Way = [u64; 2];

#[inline(always)]
fn oldest(set: &[Way]) -> usize {
    let older = |(way, oldest), (next, &[_, time]): (usize, &Way)| {
        (select_unpredictable(time < oldest, next, way), u64::min(time, oldest))
    };
    set.iter().enumerate().fold((0, u64::MAX), older).0
}

/// Each node of the pseudo-LRU tree points to the half that was not used last.
#[inline(never)]
fn tree(set: &[Way]) -> usize {
    let newest = |ways: &[Way]| ways.iter().map(|&[_, time]| time).max();
    match set.split_at(set.len() / 2) {
        ([], _) => 0,
        (low, high) if newest(high) < newest(low) => low.len() + tree(high),
        (low, _) => tree(low),
    }
}

/// [`tree`] for the usual number of ways, without a branch.
#[inline(always)]
fn tree_of_eight(set: &[Way; 8]) -> usize {
    // Of each subtree: its last use, and the way that it points to.
    let node = |(low, low_way): (u64, usize), (high, high_way)| {
        (low.max(high), select_unpredictable(high < low, high_way, low_way))
    };
    let pair =
        |way: usize| (set[way][1].max(set[way + 1][1]), way + usize::from(set[way + 1][1] < set[way][1]));
    node(node(pair(0), pair(2)), node(pair(4), pair(6))).1
}
