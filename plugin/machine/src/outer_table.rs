//! A set-associative table that only misses reach. It is large, so what counts is how few of the host's
//! lines it touches.

use std::hint::select_unpredictable;
use std::mem;

use crate::cache::{Clock, Geometry, HOST_LINE, first_aligned, key};
use crate::spec::Policy;

/// What a policy remembers to choose its victims.
enum History {
    /// Under LRU each set is in order of use, so that most searches end early.
    InOrder,
    /// The pseudo-LRU tree of each set of eight. Bit n is node n, whose children are 2n and 2n + 1.
    Trees(Box<[u8]>),
    /// When each slot was last used.
    Times(Box<[u64]>, Clock),
}

pub(crate) struct OuterTable {
    geometry: Geometry,
    keys: Box<[u64]>,
    first_slot: usize,
    history: History,
}

/// By way: the nodes of a tree of eight that lie above it, and their values when they point away from it.
const PATHS: [(u8, u8); 8] = [
    (0b0001_0110, 0b0001_0110),
    (0b0001_0110, 0b0000_0110),
    (0b0010_0110, 0b0010_0010),
    (0b0010_0110, 0b0000_0010),
    (0b0100_1010, 0b0100_1000),
    (0b0100_1010, 0b0000_1000),
    (0b1000_1010, 0b1000_0000),
    (0b1000_1010, 0b0000_0000),
];

/// The way that holds `unit`, or `otherwise`. The host could not predict where a search would stop, so it
/// never does.
#[inline(always)]
fn way_of(keys: &[u64], unit: u64, otherwise: usize) -> usize {
    keys.iter()
        .enumerate()
        .fold(otherwise, |found, (way, &held)| select_unpredictable(held == key(unit), way, found))
}

impl OuterTable {
    pub fn new(geometry: Geometry) -> Self {
        let slots = || vec![0; geometry.entries() + HOST_LINE].into_boxed_slice();
        let history = match (geometry.policy, geometry.ways) {
            (Policy::Lru, _) => History::InOrder,
            (Policy::Plru, 8) => History::Trees(vec![0; geometry.entries() / 8].into()),
            _ => History::Times(slots(), Clock::default()),
        };
        let keys = slots();
        Self { first_slot: first_aligned(&keys), keys, history, geometry }
    }

    /// Reads both ends of the set of `address`, which makes the host fetch it.
    #[inline(always)]
    pub fn peek(&self, address: u64) -> u64 {
        let set =
            self.first_slot + self.geometry.set_number(address >> self.geometry.shift) * self.geometry.ways;
        self.keys[set] ^ self.keys[set + self.geometry.ways - 1]
    }

    /// Uses `address`, bringing it in if need be, and says whether it was there.
    #[inline(always)]
    pub fn access(&mut self, address: u64) -> bool {
        let unit = address >> self.geometry.shift;
        let (number, ways) = (self.geometry.set_number(unit), self.geometry.ways);
        let set = self.first_slot + number * ways;
        let way = match &mut self.history {
            History::InOrder => {
                let mut moving = key(unit);
                return self.keys[set..][..ways].iter_mut().any(|held| {
                    mem::swap(held, &mut moving);
                    moving == key(unit)
                });
            }
            History::Trees(trees) => {
                let tree = &mut trees[number];
                let leaf = (0..3).fold(1, |node, _| 2 * node + usize::from(*tree >> node & 1));
                let way = way_of(&self.keys[set..][..8], unit, leaf) % 8;
                *tree = *tree & !PATHS[way].0 | PATHS[way].1;
                way
            }
            History::Times(times, clock) => Self::timed(
                &mut self.geometry,
                &self.keys[set..][..ways],
                &mut times[set..][..ways],
                unit,
                clock,
            ),
        };
        mem::replace(&mut self.keys[set + way], key(unit)) == key(unit)
    }

    #[inline(never)]
    fn timed(
        geometry: &mut Geometry,
        keys: &[u64],
        times: &mut [u64],
        unit: u64,
        clock: &mut Clock,
    ) -> usize {
        let way = Some(way_of(keys, unit, usize::MAX)).filter(|&way| way != usize::MAX);
        let way = way.unwrap_or_else(|| geometry.victim(times));
        times[way] = clock.tick().0;
        way
    }
}
