//! The blocks that a core has run: their counts, and the lines that they need.

use std::hint::select_unpredictable;
use std::mem;

use super::record::{Duty, Record, UNSEEN};
use crate::block::Block;
use crate::cache::Clock;
use crate::inner_table::Slot;
use crate::predictor::Predictor;
use crate::tally::{BlockTally, Tally};

/// How often a block may run again unasked. It cannot then be mispredicted more often than a `u16` counts.
const CREDIT: i16 = i16::MAX / 2;

/// The rest of what one core knows of a block.
#[derive(Clone, Copy, Default)]
struct Account {
    block: Option<&'static Block>,
    /// Not yet in the tally.
    counts: BlockTally,
}

/// A block that has used a line, which is the one at `position` among its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct User {
    pub block: u32,
    pub position: u16,
    /// Whether it has no other line.
    pub is_alone: bool,
}

/// By [`Block::index`].
#[derive(Default)]
pub(super) struct Blocks {
    pub records: Vec<Record>,
    accounts: Vec<Account>,
    /// Those whose accounts have counts.
    unsettled: Vec<&'static Block>,
}

impl Blocks {
    /// The block with this index, if it has been opened.
    pub fn get(&self, index: usize) -> Option<&'static Block> {
        self.accounts.get(index)?.block
    }

    /// Counts one execution of `block`, and gives it credit for more.
    pub fn open(&mut self, block: &'static Block, predictor: &Predictor) {
        let index = block.index as usize;
        if index >= self.records.len() {
            self.records.resize(index + 1, UNSEEN);
            self.accounts.resize(index + 1, Account::default());
        }
        if self.accounts[index].block.is_none() {
            self.accounts[index].block = Some(block);
            let (start, end) = (block.start as u32, block.end as u32);
            let (duties, name) = (Duty::at_first(block.exit), predictor.name_of(end));
            self.records[index] = Record { start, end, duties, name, credit: -1, ..UNSEEN };
        }
        // What the attempt to run it again took.
        let credit = &mut self.records[index].credit;
        *credit += 1;
        if !*credit > 0 {
            *credit = !*credit - 1;
            return;
        }
        if self.close(index).executions == 0 {
            self.unsettled.push(block);
        }
        self.accounts[index].counts.executions += 1 + CREDIT as u64;
        self.records[index].credit = CREDIT;
    }

    /// Moves all counts to `tally`.
    pub fn settle(&mut self, tally: &mut Tally) {
        while let Some(block) = self.unsettled.pop() {
            tally.add(block, mem::take(self.close(block.index as usize)));
        }
    }

    /// Takes back the credit of a block, and brings its account up to date.
    #[inline(always)]
    fn close(&mut self, block: usize) -> &mut BlockTally {
        let (record, counts) = (&mut self.records[block], &mut self.accounts[block].counts);
        counts.executions -= record.credit.max(!record.credit) as u64;
        record.credit = 0;
        counts.branch_misses += u64::from(mem::take(&mut record.branch_misses));
        counts
    }
}

/// The blocks, as users of the instruction cache.
pub(super) struct Readers {
    pub blocks: Blocks,
    /// By slot of the cache.
    pub of_line: Box<[Vec<User>]>,
}

impl Readers {
    /// When they last used the line in `slot`.
    #[inline(always)]
    pub fn last_use(&self, slot: Slot) -> Clock {
        self.of_line[slot.index()].iter().fold(Clock::default(), |last, user| {
            let [straight, taken] = self.blocks.records[user.block as usize].left;
            last.max(straight.max(taken).plus(user.position.into()))
        })
    }

    /// They may no longer use the line in `slot`.
    pub fn call_in(&mut self, slot: Slot) {
        for user in &self.of_line[slot.index()] {
            let credit = &mut self.blocks.records[user.block as usize].credit;
            *credit = (*credit).min(!*credit);
        }
    }

    /// They may use the line in `slot`, which they may have had before.
    pub fn lend(&mut self, slot: Slot) {
        for user in &self.of_line[slot.index()] {
            let credit = &mut self.blocks.records[user.block as usize].credit;
            *credit = select_unpredictable(user.is_alone, (*credit).max(!*credit), *credit);
        }
    }

    /// `slot` is about to hold another line.
    pub fn forget(&mut self, slot: Slot) {
        self.of_line[slot.index()].clear();
    }
}
