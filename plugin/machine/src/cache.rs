//! A set-associative table: a cache, a TLB or a branch target buffer.
//!
//! A hit only records the time of use, and even that may be put off. Every policy picks its victim from
//! those times, so all of them share one short path for hits, and pay for their bookkeeping on a miss.

use std::hint::select_unpredictable;

use crate::spec::{CacheSpec, MAX_INNER_ENTRIES, Policy, TlbSpec};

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
        if self.set_mask == 0 { self.any_set_number(unit) } else { (unit & self.set_mask) as usize }
    }

    #[cold]
    fn any_set_number(&self, unit: u64) -> usize {
        let (number, mask) = (unit >> self.set_shift, self.sets - 1);
        (if self.sets & mask == 0 { number & mask } else { number % self.sets }) as usize
    }

    /// The way to replace, in a set whose ways were last used at these times. Of equals it is the first.
    #[inline(always)]
    pub fn victim(&mut self, used: &[u64]) -> usize {
        match self.policy {
            Policy::Lru => {
                let older = |(way, oldest), (next, &time)| {
                    (select_unpredictable(time < oldest, next, way), u64::min(time, oldest))
                };
                used.iter().enumerate().fold((0, u64::MAX), older).0
            }
            Policy::Plru => match used.try_into() {
                Ok(eight) => tree_of_eight(eight),
                Err(_) => tree(used),
            },
            Policy::Random => self.random_victim(used),
        }
    }

    /// Like [`Self::victim`], where a way may have a `later` use than `used` says.
    #[inline(always)]
    fn true_victim(&mut self, used: &mut [u64], later: impl Fn(usize) -> u64) -> usize {
        if self.policy != Policy::Lru {
            used.iter_mut().enumerate().for_each(|(way, time)| *time = later(way).max(*time));
            return self.victim(used);
        }
        // A later use can only save a way, so only the victim need be asked about.
        loop {
            let way = self.victim(used);
            match later(way) {
                time if time > used[way] => used[way] = time,
                _ => return way,
            }
        }
    }

    #[inline(never)]
    fn random_victim(&mut self, used: &[u64]) -> usize {
        used.iter().position(|&time| time == 0).unwrap_or_else(|| {
            self.random ^= self.random << 13;
            self.random ^= self.random >> 7;
            self.random ^= self.random << 17;
            (((self.random >> 32) * used.len() as u64) >> 32) as usize
        })
    }
}

/// Each node of the pseudo-LRU tree points to the half that was not used last.
#[inline(never)]
fn tree(used: &[u64]) -> usize {
    match used.split_at(used.len() / 2) {
        ([], _) => 0,
        (low, high) if high.iter().max() < low.iter().max() => low.len() + tree(high),
        (low, _) => tree(low),
    }
}

/// [`tree`] for the usual number of ways, without a branch.
#[inline(always)]
fn tree_of_eight(used: &[u64; 8]) -> usize {
    let pair = |way: usize| used[way].max(used[way + 1]);
    let half = 4 * usize::from(pair(4).max(pair(6)) < pair(0).max(pair(2)));
    let quarter = half + 2 * usize::from(pair(half + 2) < pair(half));
    quarter + usize::from(used[quarter + 1] < used[quarter])
}

/// A slot holds its unit's *key*, which is never 0. So zeroes mean empty, and a large cache is untouched
/// zero pages until the guest fills it.
#[inline(always)]
pub(crate) fn key(unit: u64) -> u64 {
    unit.wrapping_add(1)
}

#[inline(always)]
fn unit_of(key: u64) -> u64 {
    key.wrapping_sub(1)
}

/// How many words fill one of the host's cache lines.
pub(crate) const HOST_LINE: usize = 8;

/// The first of `words` that starts one of the host's lines, so that a set straddles none. Asking the
/// allocator for that alignment would make it write all the zeroes.
pub(crate) fn first_aligned(words: &[u64]) -> usize {
    (words.as_ptr().addr() / size_of::<u64>()).wrapping_neg() % HOST_LINE
}

const HINTS: usize = 4096;

/// A place in an [`InnerTable`].
pub(crate) type Slot = u16;

const SLOTS: usize = MAX_INNER_ENTRIES as usize;

/// A table that is consulted all the time.
pub(crate) struct InnerTable {
    geometry: Geometry,
    /// The key of every [`Slot`], and then its time of use. So no index is checked.
    words: Box<[u64; 2 * SLOTS]>,
    first_slot: usize,
    /// By the low bits of a unit: where such a unit was last found. A wrong hint costs only time.
    hints: Box<[Slot; HINTS]>,
}

impl InnerTable {
    pub fn new(geometry: Geometry) -> Self {
        let words = filled(0);
        let first_slot = first_aligned(&words[..]).min(SLOTS - geometry.entries());
        Self { geometry, words, first_slot, hints: filled(first_slot as Slot) }
    }

    /// The size of a line or page.
    #[inline(always)]
    pub fn unit_size(&self) -> u64 {
        1 << self.geometry.shift
    }

    /// The line or page that holds `address`.
    #[inline(always)]
    pub fn unit(&self, address: u64) -> u64 {
        address >> self.geometry.shift
    }

    /// The last address that shares an entry with `address`.
    #[inline(always)]
    pub fn last_byte(&self, address: u64) -> u64 {
        address | (self.unit_size() - 1)
    }

    /// A number above every slot in use.
    pub fn slots(&self) -> usize {
        self.first_slot + self.geometry.entries()
    }

    /// The unit in `slot`.
    #[inline(always)]
    pub fn holds(&self, slot: Slot) -> u64 {
        unit_of(self.words[usize::from(slot)])
    }

    /// When `slot` was last used, as far as the table has been told.
    #[inline(always)]
    pub fn used(&self, slot: Slot) -> Clock {
        Clock(self.words[SLOTS + usize::from(slot)])
    }

    /// Records the last use of `slot`.
    #[inline(always)]
    pub fn touch(&mut self, slot: Slot, time: Clock) {
        self.words[SLOTS + usize::from(slot)] = time.0;
    }

    /// Looks for `unit`. If it is absent, gives the slot to [`Self::fill`].
    ///
    /// `untold` gives the last use of a slot and its unit that the table has not been told of, if the
    /// caller puts any off. The time of the slot to fill is then up to date.
    #[inline(always)]
    pub fn find(&mut self, unit: u64, untold: Option<impl Fn(Slot, u64) -> Clock>) -> Result<Slot, Slot> {
        match self.geometry.ways {
            4 => self.search::<4>(unit, untold),
            8 => self.search::<8>(unit, untold),
            _ => self.hinted(unit).map_or_else(|| self.search::<0>(unit, untold), Ok),
        }
    }

    /// The slot of `unit`, if it is where [`Self::find`] last saw it.
    #[inline(always)]
    pub fn hinted(&self, unit: u64) -> Option<Slot> {
        Some(self.hints[unit as usize % HINTS]).filter(|&slot| self.words[usize::from(slot)] == key(unit))
    }

    /// Puts `unit` in `slot`.
    #[inline(always)]
    pub fn fill(&mut self, slot: Slot, unit: u64) {
        self.words[usize::from(slot)] = key(unit);
    }

    /// `WAYS` is 0 or the number of ways, which unrolls every loop.
    #[inline(always)]
    fn search<const WAYS: usize>(
        &mut self,
        unit: u64,
        untold: Option<impl Fn(Slot, u64) -> Clock>,
    ) -> Result<Slot, Slot> {
        let ways = if WAYS == 0 { self.geometry.ways } else { WAYS };
        let set = self.first_slot + self.geometry.set_number(unit) * ways;
        let (keys, used) = self.words.split_at_mut(SLOTS);
        let (keys, used) = (&keys[set..][..ways], &mut used[set..][..ways]);
        let slot = |way: usize| (set + way) as Slot;
        let found = match (keys.iter().position(|&held| held == key(unit)), untold) {
            (Some(way), _) => Ok(way),
            (None, None) => Err(self.geometry.victim(used)),
            (None, Some(untold)) => {
                Err(self.geometry.true_victim(used, |way| untold(slot(way), unit_of(keys[way])).0))
            }
        };
        let (Ok(way) | Err(way)) = found;
        self.hints[unit as usize % HINTS] = slot(way);
        found.map(slot).map_err(slot)
    }
}

/// For [`InnerTable::find`], where every use is told at once.
pub(crate) const ALL_TOLD: Option<fn(Slot, u64) -> Clock> = None;

/// A large array that never passes through the stack, of which QEMU gives a thread only 256 KiB.
pub(crate) fn filled<T: Clone, const LENGTH: usize>(value: T) -> Box<[T; LENGTH]> {
    vec![value; LENGTH].try_into().unwrap_or_else(|_| unreachable!("the vector has the array's length"))
}
