//! A level-1 cache and its TLB, for code or for data.
//!
//! A line that is in the cache, with its page in the TLB, can be *lent*: the borrower then uses it without
//! asking, and only notes the time. The TLB learns of those uses from its lines, and only when it needs a
//! victim. A line is called in when it or its page is evicted.

use crate::cache::{ALL_TOLD, Clock, Geometry, InnerTable, Slot};

/// Who uses lines without asking.
pub(crate) trait Borrower {
    /// Whether it keeps the times of its uses to itself. If not, it tells [`FirstLevel::cache`].
    const KEEPS_TIMES: bool;

    /// When it last used `line`, which is in `slot`, if it keeps that time.
    fn last_use(&self, slot: Slot, line: u64) -> Clock;

    /// It may no longer use `line`.
    fn call_in(&mut self, slot: Slot, line: u64);
}

/// Which of the two tables missed.
pub(crate) enum Missed {
    Tlb,
    Cache,
}

/// A lent line, in the list of its page's.
#[derive(Clone, Copy)]
struct Loan {
    page: u32,
    previous: u32,
    next: u32,
}

/// The end of a list, and the page of a line that is not lent.
const NONE: u32 = u32::MAX;

pub(crate) struct FirstLevel {
    pub cache: InnerTable,
    tlb: InnerTable,
    /// By slot of the cache.
    loans: Box<[Loan]>,
    /// By slot of the TLB.
    first_loans: Box<[u32]>,
}

#[inline(always)]
fn last_use<B: Borrower>(cache: &InnerTable, slot: Slot, borrower: &B) -> Clock {
    let kept = if B::KEEPS_TIMES { borrower.last_use(slot, cache.holds(slot)) } else { Clock::default() };
    kept.max(cache.used(slot))
}

impl FirstLevel {
    pub fn new(cache: Geometry, tlb: Geometry) -> Self {
        let (cache, tlb) = (InnerTable::new(cache), InnerTable::new(tlb));
        let loans = vec![Loan { page: NONE, previous: NONE, next: NONE }; cache.slots()].into();
        Self { loans, first_loans: vec![NONE; tlb.slots()].into(), cache, tlb }
    }

    /// Uses the line of `address`, tells `missed` of each table that lacked it, and lends its slot.
    #[inline(always)]
    pub fn access<B: Borrower>(
        &mut self,
        address: u64,
        now: Clock,
        borrower: &mut B,
        mut missed: impl FnMut(Missed),
    ) -> Slot {
        let page = self.tlb.hinted(self.tlb.unit(address)).unwrap_or_else(|| {
            let (page, was_there) = self.find_page(address, borrower);
            if !was_there {
                missed(Missed::Tlb);
            }
            page
        });
        let line = self.cache.unit(address);
        let found = match B::KEEPS_TIMES {
            true => self.cache.find(line, Some(|slot, line| borrower.last_use(slot, line))),
            false => self.cache.find(line, ALL_TOLD),
        };
        let slot = found.unwrap_or_else(|victim| {
            self.call_in(victim, borrower);
            self.cache.fill(victim, line);
            missed(Missed::Cache);
            victim
        });
        self.tlb.touch(page, now);
        self.cache.touch(slot, now);
        self.lend(slot, page);
        slot
    }

    /// The slot of the page of `address`, and whether it was there.
    #[inline(never)]
    fn find_page<B: Borrower>(&mut self, address: u64, borrower: &mut B) -> (Slot, bool) {
        let Self { cache, tlb, loans, first_loans } = self;
        let newest_line = |page: Slot, _| {
            let (mut line, mut newest) = (first_loans[usize::from(page)], Clock::default());
            while let Some(loan) = loans.get(line as usize) {
                newest = newest.max(last_use(cache, line as Slot, borrower));
                line = loan.next;
            }
            newest
        };
        let victim = match tlb.find(tlb.unit(address), Some(newest_line)) {
            Ok(page) => return (page, true),
            Err(victim) => victim,
        };
        let mut line = std::mem::replace(&mut first_loans[usize::from(victim)], NONE);
        while let Some(loan) = loans.get_mut(line as usize) {
            let slot = line as Slot;
            cache.touch(slot, last_use(cache, slot, borrower));
            borrower.call_in(slot, cache.holds(slot));
            (loan.page, line) = (NONE, loan.next);
        }
        tlb.fill(victim, tlb.unit(address));
        (victim, false)
    }

    #[inline(always)]
    fn lend(&mut self, slot: Slot, page: Slot) {
        let loan = &mut self.loans[usize::from(slot)];
        if loan.page == NONE {
            let next = std::mem::replace(&mut self.first_loans[usize::from(page)], slot.into());
            *loan = Loan { page: page.into(), previous: NONE, next };
            if let Some(next) = self.loans.get_mut(next as usize) {
                next.previous = slot.into();
            }
        }
    }

    /// Ends the loan of a line that is about to be evicted, and whose time is up to date.
    #[inline(always)]
    fn call_in(&mut self, slot: Slot, borrower: &mut impl Borrower) {
        let Loan { page, previous, next } = self.loans[usize::from(slot)];
        let Some(first) = self.first_loans.get_mut(page as usize) else { return };
        self.loans[usize::from(slot)].page = NONE;
        *self.loans.get_mut(previous as usize).map_or(first, |previous| &mut previous.next) = next;
        if let Some(next) = self.loans.get_mut(next as usize) {
            next.previous = previous;
        }
        self.tlb.touch(page as Slot, self.tlb.used(page as Slot).max(self.cache.used(slot)));
        borrower.call_in(slot, self.cache.holds(slot));
    }
}
