//! The level-1 instruction cache.
//!
//! A block that has used its lines goes on using them without asking, and only notes the time in its record.
//! The table learns of those uses when it needs a victim, whose readers must then ask again.

use std::ptr;

use super::pages::Page;
use super::record::Record;
use crate::cache::{Clock, Geometry};
use crate::inner_table::{InnerTable, ShortSlot, Slot};

/// A block that has used a line, which is the one at `position` among its own.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub record: &'static Record,
    pub position: u64,
}

pub(super) struct Lines {
    cache: InnerTable,
    /// By slot of the cache.
    readers: Box<[Vec<Reader>]>,
    /// The page for those that must ask.
    nowhere: &'static Page,
}

impl Lines {
    pub fn new(geometry: Geometry, nowhere: &'static Page) -> Self {
        let cache = InnerTable::new(geometry);
        Self { readers: vec![Vec::new(); cache.slots()].into(), cache, nowhere }
    }

    /// The last address in the line of `address`.
    #[inline(always)]
    pub fn end(&self, address: u64) -> u64 {
        self.cache.last_byte(address)
    }

    /// Uses the line of `address` for `reader`, and says whether it was there.
    #[inline(always)]
    pub fn access(&mut self, address: u64, reader: Reader, now: Clock) -> bool {
        let found = self.cache.hinted(address).map(ShortSlot::slot).map_or_else(|| self.find(address), Ok);
        let (Ok(slot) | Err(slot)) = found;
        self.cache.touch(slot, now);
        let readers = &mut self.readers[slot.index()];
        if !readers.iter().any(|other| ptr::eq(other.record, reader.record)) {
            readers.push(reader);
        }
        found.is_ok()
    }

    /// The slot that holds the line of `address`, as an error if it has just been brought in.
    fn find(&mut self, address: u64) -> Result<Slot, Slot> {
        let Self { cache, readers, nowhere } = self;
        let last_use = |slot: Slot| {
            let uses = readers[slot.index()].iter();
            uses.fold(Clock::default(), |last, reader| {
                last.max(reader.record.last_left().plus(reader.position))
            })
        };
        let found = cache.find(address, Some(last_use));
        let (Ok(slot) | Err(slot)) = found;
        if found.is_err() {
            readers[slot.index()].drain(..).for_each(|reader| reader.record.page.set(nowhere));
            cache.fill(slot, address);
        }
        cache.hint(address, slot);
        found
    }
}
