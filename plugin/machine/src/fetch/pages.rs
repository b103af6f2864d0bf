//! The instruction TLB.
//!
//! A block notes the time in its [`Page`], where the table looks when it needs a victim.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::cache::{Clock, Geometry};
use crate::inner_table::{InnerTable, Slot};

/// A page of code, as one core knows it.
#[derive(Default)]
#[repr(align(16))]
pub(super) struct Page {
    used: Cell<Clock>,
    /// Until when it may be used without asking: never, unless the TLB holds it. One comparison then tells a block
    /// that it has its page, and that nothing else is due.
    limit: Cell<Clock>,
}

impl Page {
    /// One that the TLB does not hold. It lives as long as the process, like the records that point to it.
    pub fn new() -> &'static Self {
        Box::leak(Box::default())
    }

    /// Uses it if that needs no asking; otherwise nothing changes.
    #[inline(always)]
    pub fn quick_hit(&self, now: Clock) -> bool {
        let is_free = now <= self.limit.get();
        if is_free {
            self.used.set(now);
        }
        is_free
    }

    fn is_held(&self) -> bool {
        self.limit.get() != Clock::default()
    }
}

pub(super) struct Pages {
    tlb: InnerTable,
    /// By slot of the TLB.
    held: Box<[Option<&'static Page>]>,
    /// By last byte.
    known: BTreeMap<u64, &'static Page>,
    /// That of every page that is held.
    limit: Clock,
}

impl Pages {
    pub fn new(geometry: Geometry) -> Self {
        let tlb = InnerTable::new(geometry);
        Self { held: vec![None; tlb.slots()].into(), tlb, known: BTreeMap::new(), limit: Clock(1) }
    }

    /// The last address in the page of `address`.
    pub fn end(&self, address: u64) -> u64 {
        self.tlb.last_byte(address)
    }

    /// The page of `address`.
    pub fn of(&mut self, address: u64) -> &'static Page {
        let held = self.tlb.hinted(address).and_then(|slot| self.held[slot.slot().index()]);
        held.unwrap_or_else(|| self.known.entry(self.tlb.last_byte(address)).or_insert_with(Page::new))
    }

    /// Makes every block ask once it would end after `limit`.
    pub fn set_limit(&mut self, limit: Clock) {
        self.limit = limit.max(Clock(1));
        self.held.iter().flatten().for_each(|page| page.limit.set(self.limit));
    }

    /// Uses `page`, which is that of `address`, and says whether it was there.
    pub fn access(&mut self, page: &'static Page, address: u64, now: Clock) -> bool {
        let was_there = page.is_held();
        if !was_there {
            let Self { tlb, held, .. } = self;
            let last_use = |slot: Slot| held[slot.index()].map_or(Clock::default(), |page| page.used.get());
            let (Ok(slot) | Err(slot)) = tlb.find(address, Some(last_use));
            if let Some(evicted) = held[slot.index()].replace(page) {
                evicted.limit.take();
            }
            tlb.fill(slot, address);
            tlb.hint(address, slot);
            tlb.touch(slot, now);
            page.limit.set(self.limit);
        }
        page.used.set(now);
        was_there
    }
}
