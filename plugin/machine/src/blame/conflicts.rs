//! Conflict misses: those that a fully associative cache of the same size would not have had.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::cache::{Clock, Geometry};
use crate::inner_table::{ALL_TOLD, InnerTable};
use crate::{CacheSpec, Site};

/// One multiplication: the standard hash would cost more than the rest of an access.
#[derive(Default)]
struct LineHasher(u64);

impl Hasher for LineHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, line: u64) {
        self.0 = (self.0 ^ line).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// A line of the ideal cache, in a ring that is in order of use.
struct Node {
    line: u64,
    newer: usize,
    older: usize,
    /// The access that pushed it out of the real cache.
    evictor: Option<(Site, u64)>,
}

/// A copy of a level-1 cache, beside its fully associative LRU ideal.
pub(super) struct Conflicts {
    real: InnerTable,
    clock: Clock,
    nodes: Vec<Node>,
    newest: usize,
    by_line: HashMap<u64, usize, BuildHasherDefault<LineHasher>>,
}

impl Conflicts {
    pub fn new(spec: &CacheSpec) -> Self {
        let lines = (spec.size / spec.line) as usize;
        let node = |at| Node {
            line: u64::MAX,
            newer: (at + lines - 1) % lines,
            older: (at + 1) % lines,
            evictor: None,
        };
        Self {
            real: InnerTable::new(Geometry::cache(spec)),
            clock: Clock::default(),
            nodes: (0..lines).map(node).collect(),
            newest: 0,
            by_line: HashMap::default(),
        }
    }

    pub fn next_line(&self, address: u64) -> u64 {
        self.real.last_byte(address).saturating_add(1)
    }

    /// Uses `address`. If that is a conflict miss, gives the access that evicted it.
    pub fn touch(&mut self, site: Site, address: u64) -> Option<(Site, u64)> {
        let line = self.real.unit(address);
        self.make_newest(line);
        let found = self.real.find(address, ALL_TOLD);
        let (Ok(slot) | Err(slot)) = found;
        self.real.touch(slot, self.clock.tick());
        found.err()?;
        if let Some(&victim) = self.by_line.get(&self.real.unit(self.real.held(slot))) {
            self.nodes[victim].evictor = Some((site, address));
        }
        self.real.fill(slot, address);
        self.nodes[self.newest].evictor.take()
    }

    fn make_newest(&mut self, line: u64) {
        if self.nodes[self.newest].line == line {
            return;
        }
        let oldest = self.nodes[self.newest].newer;
        let Some(&at) = self.by_line.get(&line) else {
            self.by_line.remove(&std::mem::replace(&mut self.nodes[oldest].line, line));
            self.by_line.insert(line, oldest);
            (self.nodes[oldest].evictor, self.newest) = (None, oldest);
            return;
        };
        if at != oldest {
            let Node { newer, older, .. } = self.nodes[at];
            (self.nodes[newer].older, self.nodes[older].newer) = (older, newer);
            (self.nodes[at].newer, self.nodes[at].older) = (oldest, self.newest);
            (self.nodes[oldest].older, self.nodes[self.newest].newer) = (at, at);
        }
        self.newest = at;
    }
}
