//! Shortcuts into the level-1 data cache and its TLB, which make a hit in both, in any way, one comparison
//! and one store. Lines that compete for a shortcut cost time and change no count.

use crate::cache::{Clock, Geometry, Slot, filled};
use crate::first_level::{Borrower, FirstLevel, Missed};
use crate::spec::Spec;

/// A shortcut serves this many bytes. A cache with shorter lines has none.
const GRAIN: u64 = 64;
/// How many shortcuts there are, and how many of the cache's slots they can lead to.
const SHORTCUTS: u64 = 4096;
/// A shortcut that no grain matches.
const VACANT: u64 = 1 << 63;

struct Shortcuts {
    /// By the low bits of a grain: its slot less the grain. For any other grain with those low bits, the
    /// sum is then no slot below `SHORTCUTS`.
    table: Box<[u64; SHORTCUTS as usize]>,
    grains_in_line: u64,
}

impl Shortcuts {
    #[inline(always)]
    fn of(&mut self, grain: u64) -> &mut u64 {
        &mut self.table[(grain % SHORTCUTS) as usize]
    }
}

impl Borrower for Shortcuts {
    const KEEPS_TIMES: bool = false;

    fn last_use(&self, _: Slot, _: u64) -> Clock {
        Clock::default()
    }

    #[inline(always)]
    fn call_in(&mut self, _: Slot, line: u64) {
        match self.grains_in_line {
            1 => *self.of(line) = VACANT,
            grains => (0..grains).for_each(|grain| *self.of(line * grains + grain) = VACANT),
        }
    }
}

pub(crate) struct Data {
    shortcuts: Shortcuts,
    level: FirstLevel,
}

impl Data {
    pub fn new(spec: &Spec) -> Self {
        Self {
            shortcuts: Shortcuts { table: filled(VACANT), grains_in_line: spec.l1d.line / GRAIN },
            level: FirstLevel::new(Geometry::cache(&spec.l1d), Geometry::tlb(&spec.dtlb, spec.page)),
        }
    }

    /// Uses the bytes from `first` to `last` if they lie in one grain that has a shortcut; otherwise nothing
    /// changes.
    #[inline(always)]
    pub fn quick_hit(&mut self, first: u64, last: u64, now: Clock) -> bool {
        let grain = first / GRAIN;
        let slot = grain.wrapping_add(*self.shortcuts.of(grain));
        let hit = slot < SHORTCUTS && last / GRAIN == grain;
        if hit {
            self.level.cache.touch(slot as Slot, now);
        }
        hit
    }

    /// Uses the bytes from `address` to `last`, and tells `missed` of each miss with its address.
    #[inline(always)]
    pub fn access(
        &mut self,
        mut address: u64,
        last: u64,
        mut clock: Clock,
        mut missed: impl FnMut(u64, Missed),
    ) {
        loop {
            let slot =
                self.level.access(address, clock.tick(), &mut self.shortcuts, |table| missed(address, table));
            if u64::from(slot) < SHORTCUTS && self.shortcuts.grains_in_line > 0 {
                *self.shortcuts.of(address / GRAIN) = u64::from(slot).wrapping_sub(address / GRAIN);
            }
            let end = self.level.cache.last_byte(address);
            if end >= last {
                return;
            }
            address = end + 1;
        }
    }
}
