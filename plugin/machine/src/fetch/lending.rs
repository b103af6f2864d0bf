//! The level-1 instruction cache and its TLB.
//!
//! A line that is in the cache, with its page in the TLB, can be *lent*: its readers then use it without
//! asking, and only note the time. The tables learn of those uses only when they need a victim. A line is
//! called in when it or its page is evicted.

use std::mem;

use super::blocks::Readers;
use crate::cache::{Clock, Geometry};
use crate::inner_table::{InnerTable, ShortSlot, Slot};

/// What level 1 lacked.
pub(super) enum Missed {
    Page,
    Line,
}

/// A lent line, in the list of its page's. A line that is not lent has no page.
#[derive(Clone, Copy)]
struct Loan {
    page: Slot,
    previous: Slot,
    next: Slot,
}

const NO_LOAN: Loan = Loan { page: Slot::NONE, previous: Slot::NONE, next: Slot::NONE };

pub(super) struct Lender {
    pub cache: InnerTable,
    tlb: InnerTable,
    /// By slot of the cache. That of [`Slot::NONE`] is written in place of a missing neighbour, and never read.
    loans: Box<[Loan]>,
    /// By slot of the TLB.
    first_loans: Box<[Slot]>,
}

#[inline(always)]
fn last_use(cache: &InnerTable, slot: Slot, readers: &Readers) -> Clock {
    readers.last_use(slot).max(cache.used(slot))
}

impl Lender {
    pub fn new(cache: Geometry, tlb: Geometry) -> Self {
        let (cache, tlb) = (InnerTable::new(cache), InnerTable::new(tlb));
        let loans = vec![NO_LOAN; cache.slots()].into();
        Self { loans, first_loans: vec![Slot::NONE; tlb.slots()].into(), cache, tlb }
    }

    /// Uses the line of `address`, tells `missed` of each table that lacked it, and lends its slot.
    #[inline(always)]
    pub fn access(
        &mut self,
        address: u64,
        now: Clock,
        readers: &mut Readers,
        mut missed: impl FnMut(Missed),
    ) -> Slot {
        let page = self.tlb.hinted(address).map(ShortSlot::slot).unwrap_or_else(|| {
            let (page, was_there) = self.find_page(address, readers);
            if !was_there {
                missed(Missed::Page);
            }
            self.tlb.hint(address, page);
            page
        });
        let slot = self.cache.hinted(address).map(ShortSlot::slot).unwrap_or_else(|| {
            let found = self.cache.find(address, Some(|slot| readers.last_use(slot)));
            let slot = found.unwrap_or_else(|victim| {
                self.call_in(victim, readers);
                readers.forget(victim);
                self.cache.fill(victim, address);
                missed(Missed::Line);
                victim
            });
            self.cache.hint(address, slot);
            slot
        });
        self.tlb.touch(page, now);
        self.cache.touch(slot, now);
        self.lend(slot, page, readers);
        slot
    }

    /// The slot of the page of `address`, and whether it was there.
    #[inline(never)]
    fn find_page(&mut self, address: u64, readers: &mut Readers) -> (Slot, bool) {
        let Self { cache, tlb, loans, first_loans } = self;
        let newest_line = |page: Slot| {
            let (mut line, mut newest) = (first_loans[page.index()], Clock::default());
            while line != Slot::NONE {
                newest = newest.max(last_use(cache, line, readers));
                line = loans[line.index()].next;
            }
            newest
        };
        let victim = match tlb.find(address, Some(newest_line)) {
            Ok(page) => return (page, true),
            Err(victim) => victim,
        };
        let mut line = mem::replace(&mut first_loans[victim.index()], Slot::NONE);
        while line != Slot::NONE {
            readers.call_in(line);
            line = mem::replace(&mut loans[line.index()], NO_LOAN).next;
        }
        tlb.fill(victim, address);
        (victim, false)
    }

    #[inline(always)]
    fn lend(&mut self, slot: Slot, page: Slot, readers: &mut Readers) {
        if self.loans[slot.index()].page == Slot::NONE {
            let next = mem::replace(&mut self.first_loans[page.index()], slot);
            self.loans[slot.index()] = Loan { page, previous: Slot::NONE, next };
            self.loans[next.index()].previous = slot;
            readers.lend(slot);
        }
    }

    /// Ends the loan of a line that is about to be evicted, and whose time is up to date.
    #[inline(always)]
    fn call_in(&mut self, slot: Slot, readers: &mut Readers) {
        let Loan { page, previous, next } = mem::replace(&mut self.loans[slot.index()], NO_LOAN);
        match (page, previous) {
            (Slot::NONE, _) => return,
            (_, Slot::NONE) => self.first_loans[page.index()] = next,
            _ => self.loans[previous.index()].next = next,
        }
        self.loans[next.index()].previous = previous;
        self.tlb.touch(page, self.tlb.used(page).max(self.cache.used(slot)));
        readers.call_in(slot);
    }
}
