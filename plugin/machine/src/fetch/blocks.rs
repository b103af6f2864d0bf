//! The records of the blocks that a core knows.

use super::pages::Page;
use super::record::Record;
use crate::host::Arena;
use crate::tally::Tally;

/// How many records are allocated at a time. So many get a mapping of their own, near enough to an emulator's code
/// for a short instruction to point to them.
const BATCH: usize = 2048;

/// Records live as long as the process, like their blocks, because an emulator's translations point to them.
#[derive(Default)]
pub(super) struct Blocks {
    /// By [`crate::Block::index`].
    records: Vec<Option<&'static Record>>,
    /// They lie together because the host reads one each time that a block runs.
    arena: Arena<Record, BATCH>,
    /// Those that have counts.
    unsettled: Vec<&'static Record>,
}

impl Blocks {
    /// The record of the block with this index, if it has one.
    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&'static Record> {
        *self.records.get(index as usize)?
    }

    /// Keeps `record`, whose block has none yet.
    pub fn add(&mut self, record: Record) -> &'static Record {
        let index = record.block.index as usize;
        self.records.resize(self.records.len().max(index + 1), None);
        self.records[index].insert(self.arena.keep(record))
    }

    /// Remembers that `record` is about to get counts. Its block must have ended as often as it began.
    pub fn enlist(&mut self, record: &'static Record) {
        if !record.has_counts() {
            self.unsettled.push(record);
        }
    }

    /// Moves all counts to `tally`. A block that had any gets the page `nowhere`, so that it asks when it next runs.
    pub fn settle(&mut self, nowhere: &'static Page, tally: &mut Tally) {
        for record in self.unsettled.drain(..) {
            tally.add(record.block, record.take_counts());
            record.page.set(nowhere);
        }
    }
}
