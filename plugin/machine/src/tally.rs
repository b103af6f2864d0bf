//! Where a core's events happened.

use crate::block::{Block, Code, Site};
use crate::counts::{Counter, Counts};
use crate::decode::Exit;

/// Whose work a core is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The program's.
    Program,
    /// That of Gimbal's runtime: start-up, or a change of layout.
    Runtime,
}

/// What happens too often to be counted by instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct BlockTally {
    pub executions: u64,
    pub branch_misses: u64,
}

/// One core's events in one phase.
#[derive(Default)]
pub struct Tally {
    /// By [`Block::index`].
    blocks: Vec<BlockTally>,
    /// By site: one more than its place in `rows`, or 0. Most instructions never miss anything.
    row_of_site: Vec<u32>,
    rows: Vec<(Site, Counts)>,
}

impl Tally {
    /// The counts of `site`, to add to.
    #[inline(always)]
    pub(crate) fn at(&mut self, site: Site) -> &mut Counts {
        let row = match self.row_of_site.get(site.0 as usize) {
            Some(&row @ 1..) => row,
            _ => self.add_row(site),
        };
        &mut self.rows[row as usize - 1].1
    }

    #[cold]
    fn add_row(&mut self, site: Site) -> u32 {
        let index = site.0 as usize;
        self.row_of_site.resize(self.row_of_site.len().max(index + 1), 0);
        self.rows.push((site, Counts::default()));
        self.row_of_site[index] = self.rows.len() as u32;
        self.row_of_site[index]
    }

    /// Adds to the events of `block`.
    pub(crate) fn add(&mut self, block: &Block, more: BlockTally) {
        let index = block.index as usize;
        self.blocks.resize(self.blocks.len().max(index + 1), BlockTally::default());
        self.blocks[index].executions += more.executions;
        self.blocks[index].branch_misses += more.branch_misses;
    }

    /// Each block that ran, how often, and the other events of its last instruction that go with that.
    pub fn blocks(&self, code: &Code) -> impl Iterator<Item = (&'static Block, u64, Counts)> {
        let ran = code.blocks().iter().zip(&self.blocks).filter(|(_, tally)| tally.executions > 0);
        ran.map(|(&block, tally)| {
            let mut counts = Counts::default();
            counts[Counter::BranchMisses] = tally.branch_misses;
            if block.exit.is_branch() {
                counts[Counter::Branches] = tally.executions;
            } else if block.exit == Exit::Repeat && block.sizes.len() == 1 {
                counts[Counter::StringSteps] = tally.executions;
            }
            (block, tally.executions, counts)
        })
    }

    /// The events that [`Self::blocks`] leaves out, by instruction.
    pub fn sites(&self) -> &[(Site, Counts)] {
        &self.rows
    }

    /// All events together.
    pub fn total(&self, code: &Code) -> Counts {
        let mut total = Counts::default();
        for (block, executions, counts) in self.blocks(code) {
            total += counts;
            total[Counter::Instructions] += executions * block.sizes.len() as u64;
        }
        self.rows.iter().for_each(|&(_, counts)| total += counts);
        total
    }
}
