//! Which global or heap block an address belongs to.

use std::collections::{BTreeMap, HashMap};

use crate::Site;

/// Something that has an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Object {
    /// The global with this number.
    Global(u32),
    /// The frame of the function that holds this instruction.
    Stack(Site),
    /// A block from the calls that [`Memory::calls`] gives for this number.
    Heap(u32),
    /// The code of the function that holds this instruction.
    Code(Site),
    /// Anything else, such as a library's data.
    Other,
}

/// An address, and what lies there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    /// What lies there.
    pub object: Object,
    /// The address.
    pub address: u64,
    /// The object's first byte; for a frame, the stack pointer when its function was entered.
    pub base: u64,
    /// The size of a global or a block; otherwise 0.
    pub size: u64,
    /// Whether it is a small global that the runtime places, and so in steps finer than 16 bytes.
    pub(super) is_loose: bool,
}

impl Spot {
    pub(super) fn other(address: u64) -> Self {
        Self { object: Object::Other, address, base: 0, size: 0, is_loose: false }
    }

    pub(super) fn code(site: Site, address: u64) -> Self {
        Self { object: Object::Code(site), ..Self::other(address) }
    }

    /// Whether no layout changes the distance between the two.
    pub(super) fn moves_with(&self, other: &Self) -> bool {
        self.base == other.base || matches!((self.object, other.object), (Object::Stack(_), Object::Stack(_)))
    }
}

/// A process's globals and live heap blocks.
#[derive(Default)]
pub struct Memory {
    by_base: BTreeMap<u64, Spot>,
    /// Each chain of calls that has allocated, by its number, and the reverse.
    chains: Vec<Vec<Site>>,
    numbers: HashMap<Vec<Site>, u32>,
}

impl Memory {
    /// The object for the blocks that `calls` allocate.
    pub(super) fn heap_object(&mut self, calls: Vec<Site>) -> Object {
        Object::Heap(*self.numbers.entry(calls).or_insert_with_key(|calls| {
            self.chains.push(calls.clone());
            self.chains.len() as u32 - 1
        }))
    }

    /// The call of the allocator for the heap object with this `number`, then the calls that led to it.
    pub fn calls(&self, number: u32) -> &[Site] {
        self.chains.get(number as usize).map_or(&[], Vec::as_slice)
    }

    /// `object` now lies at `base`, in place of whatever did.
    pub fn place(&mut self, object: Object, base: u64, size: u64) {
        self.insert(Spot { object, address: base, base, size, is_loose: false });
    }

    /// The globals in the `size` bytes at `from` have moved to `to`.
    pub fn relocate(&mut self, from: u64, size: u64, to: u64) {
        let moved: Vec<_> =
            self.by_base.range(from..from.saturating_add(size)).map(|(_, &spot)| spot).collect();
        for spot in moved {
            self.remove(spot.base);
            self.insert(Spot { base: to.wrapping_add(spot.base - from), is_loose: spot.size < 16, ..spot });
        }
    }

    fn insert(&mut self, spot: Spot) {
        let end = spot.base.saturating_add(spot.size);
        while let Some((&stale, _)) = self.by_base.range(spot.base..end).next() {
            self.remove(stale);
        }
        self.by_base.insert(spot.base, spot);
    }

    pub(super) fn remove(&mut self, base: u64) {
        self.by_base.remove(&base);
    }

    pub(super) fn find(&self, address: u64) -> Option<Spot> {
        let (_, spot) = self.by_base.range(..=address).next_back()?;
        (address - spot.base < spot.size).then_some(Spot { address, ..*spot })
    }
}
