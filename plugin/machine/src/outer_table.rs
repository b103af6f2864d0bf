//! A set-associative table that only misses reach. It is large, so what counts is how few of the host's
//! lines it touches. It takes many addresses at a time, so that its shape is looked at once for all.

use std::hint::{black_box, select_unpredictable};
use std::mem;

use crate::block::Site;
use crate::cache::{Clock, Geometry, Way};
use crate::host::{HOST_LINE, first_aligned};
use crate::spec::Policy;

/// The sets, as each policy needs them. A way holds its unit's [`key`].
enum Sets {
    /// Under LRU each set is in order of use, so that most searches end early.
    InOrder(Box<[u64]>),
    /// Sets of eight, and the pseudo-LRU tree of each.
    Trees(Box<[u64]>, Box<[u8]>),
    Timed(Box<[Way]>, Clock),
}

pub(crate) struct OuterTable {
    geometry: Geometry,
    sets: Sets,
}

/// Why a line or a page is asked for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Purpose {
    Code,
    Data,
    /// For the rest of the last data access, which has missed this level already if that did.
    MoreData,
    #[default]
    Prefetch,
}

/// What is asked of a table, and its answer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub address: u64,
    pub site: Site,
    pub purpose: Purpose,
    pub missed: bool,
}

/// By way: the nodes of a tree that do not lie above it, and the others' values when they point away from it.
const PATHS: [(u8, u8); 8] = [
    (0b1110_1001, 0b0001_0110),
    (0b1110_1001, 0b0000_0110),
    (0b1101_1001, 0b0010_0010),
    (0b1101_1001, 0b0000_0010),
    (0b1011_0101, 0b0100_1000),
    (0b1011_0101, 0b0000_1000),
    (0b0111_0101, 0b1000_0000),
    (0b0111_0101, 0b0000_0000),
];

/// By tree: the way that it points to. Bit n is node n, whose children are 2n and 2n + 1, and is set if it
/// points to the second.
const VICTIMS: [u8; 256] = {
    let (mut victims, mut tree) = ([0; 256], 0);
    while tree < 256 {
        let mut node = 1;
        while node < 8 {
            node = 2 * node + (tree >> node & 1);
        }
        victims[tree] = node as u8 - 8;
        tree += 1;
    }
    victims
};

/// It is never 0. So zeroes mean empty, and a large cache is untouched zero pages until the guest fills it.
#[inline(always)]
fn key(unit: u64) -> u64 {
    unit.wrapping_add(1)
}

fn aligned(keys: &mut [u64]) -> &mut [u64] {
    let first = first_aligned(keys);
    &mut keys[first..]
}

impl OuterTable {
    pub fn new(geometry: Geometry) -> Self {
        let entries = geometry.entries();
        let keys = || vec![0; entries + HOST_LINE].into();
        let sets = match geometry.policy {
            Policy::Lru => Sets::InOrder(keys()),
            _ if geometry.is_usual() => Sets::Trees(keys(), vec![0; entries / 8].into()),
            _ => Sets::Timed(vec![[0; 2]; entries].into(), Clock::default()),
        };
        Self { geometry, sets }
    }

    /// Uses each address in turn, bringing it in if need be, and says whether it was missing.
    #[inline(never)]
    pub fn serve(&mut self, requests: &mut [Request]) {
        let Self { geometry, sets } = self;
        let (shift, ways) = (geometry.shift, geometry.ways);
        match sets {
            Sets::InOrder(keys) => {
                let keys = aligned(keys);
                let first_way = |request: &Request| geometry.set_number(request.address >> shift) * ways;
                // The searches end where the host cannot predict, so it would fetch one set at a time.
                black_box(requests.iter().fold(0, |sum, request| sum ^ keys[first_way(request)]));
                for request in requests {
                    let wanted = key(request.address >> shift);
                    let mut moving = wanted;
                    request.missed = !keys[first_way(request)..][..ways].iter_mut().any(|held| {
                        mem::swap(held, &mut moving);
                        moving == wanted
                    });
                }
            }
            Sets::Trees(keys, trees) => {
                let sets = &mut aligned(keys).as_chunks_mut::<8>().0[..trees.len()];
                let Some(last_set) = trees.len().checked_sub(1) else { return };
                let first_key = |request: &Request| sets[(request.address >> shift) as usize & last_set][0];
                black_box(requests.iter().map(first_key).fold(0, u64::wrapping_add));
                for request in requests {
                    let unit = request.address >> shift;
                    let (set, tree) =
                        (&mut sets[unit as usize & last_set], &mut trees[unit as usize & last_set]);
                    // The host could not predict where a search would stop, so it never does.
                    let choose = |found, (way, &held)| select_unpredictable(held == key(unit), way, found);
                    let (found, victim) = (
                        set.iter().enumerate().fold(8, choose),
                        usize::from(VICTIMS[usize::from(*tree)] % 8),
                    );
                    request.missed = found == 8;
                    // Later loads wait for the address of this store, so that does not wait for the search.
                    set[victim] = select_unpredictable(request.missed, key(unit), set[victim]);
                    let (others, away) = PATHS[select_unpredictable(request.missed, victim, found) % 8];
                    *tree = *tree & others | away;
                }
            }
            Sets::Timed(all, clock) => {
                for request in requests {
                    let unit = request.address >> shift;
                    let set = &mut all[geometry.set_number(unit) * ways..][..ways];
                    let found = set.iter().position(|&[held, _]| held == key(unit));
                    set[found.unwrap_or_else(|| geometry.victim(set))] = [key(unit), clock.tick().0];
                    request.missed = found.is_none();
                }
            }
        }
    }
}
