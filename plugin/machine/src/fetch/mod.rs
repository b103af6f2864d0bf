//! The front end: the branch predictor, the target buffer, the level-1 instruction cache and its TLB.
//!
//! A block that hit will hit again until one of its lines, its pages or its target is evicted. Until then
//! it only notes the time in its own record, where the tables look when they need a victim.

mod blocks;
mod lending;
mod record;

use std::mem;

use self::blocks::{Blocks, Readers, User};
use self::lending::{Lender, Missed};
use self::record::Duty;
use crate::block::Block;
use crate::cache::{Clock, Geometry};
use crate::counts::Counter;
use crate::hierarchy::Outer;
use crate::host::rare;
use crate::inner_table::{InnerTable, Slot};
use crate::outer_table::Purpose;
use crate::predictor::Predictor;
use crate::spec::Spec;
use crate::tally::Tally;

/// Time advances by this much for each block. The values between order its lines.
const STEP: u64 = 1 << 12;
const TAKEN: usize = 1;

pub(crate) struct Fetch {
    now: Clock,
    /// The index of the block last entered, if it is one.
    current: usize,
    readers: Readers,
    predictor: Predictor,
    level: Lender,
    targets: InnerTable,
    /// By slot of `targets`: the blocks that end in its branch.
    of_target: Box<[Vec<u32>]>,
}

/// The block `from` has led to `target`.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    from: usize,
    target: u32,
}

impl Fetch {
    pub fn new(spec: &Spec) -> Self {
        let level = Lender::new(Geometry::cache(&spec.l1i), Geometry::tlb(&spec.itlb, spec.page));
        let targets = InnerTable::new(Geometry::of_branches(spec.branch.btb_entries, spec.branch.btb_ways));
        Self {
            now: Clock::default(),
            current: usize::MAX,
            readers: Readers {
                blocks: Blocks::default(),
                of_line: vec![Vec::new(); level.cache.slots()].into(),
            },
            predictor: Predictor::new(&spec.branch),
            of_target: vec![Vec::new(); targets.slots()].into(),
            level,
            targets,
        }
    }

    /// When the last block started.
    #[inline(always)]
    pub fn now(&self) -> Clock {
        self.now
    }

    /// The block with this index, if this core has run it.
    pub fn block(&self, index: usize) -> Option<&'static Block> {
        self.readers.blocks.get(index)
    }

    /// Moves the blocks' counts to `tally`, and forgets which one ran last.
    pub fn settle(&mut self, tally: &mut Tally) {
        let blocks = &mut self.readers.blocks;
        if let Some(last) = blocks.records.get_mut(mem::replace(&mut self.current, usize::MAX)) {
            last.left[0] = self.now.plus(STEP);
        }
        blocks.settle(tally);
    }

    /// Counts the block with this index if it has its lines; otherwise [`Self::run`] must.
    #[inline(always)]
    pub fn run_again(&mut self, index: usize) -> Option<Edge> {
        let record = self.readers.blocks.records.get_mut(index)?;
        record.credit -= 1;
        let (target, has_lines) = (record.start, record.credit >= 0);
        has_lines.then(|| self.go_to(index, target))
    }

    /// Starts the block with this index and address. [`Self::leave`] must follow.
    #[inline(always)]
    pub fn go_to(&mut self, index: usize, target: u32) -> Edge {
        self.now = self.now.plus(STEP);
        Edge { from: mem::replace(&mut self.current, index), target }
    }

    /// Ends a block, and predicts its branch. Unless that settles it, [`Self::look_up_target`] must follow.
    #[inline(always)]
    pub fn leave(&mut self, Edge { from, target }: Edge) -> bool {
        let Some(last) = self.readers.blocks.records.get_mut(from) else { return true };
        // Without a branch, which the host could not predict: a zero is added too.
        let taken = usize::from(target != last.end);
        last.left[taken] = self.now;
        if last.duties[taken] != Duty::Direction {
            rare();
            return last.perform(last.duties[taken], target, &mut self.predictor);
        }
        last.branch_misses += u16::from(self.predictor.direction(last.name, taken));
        true
    }

    /// Takes a block's direct branch through the target buffer, and predicts it.
    pub fn look_up_target(&mut self, Edge { from, target }: Edge, tally: &mut Tally) {
        let Some(block) = self.block(from) else { return };
        let Self { readers: Readers { blocks: Blocks { records, .. }, .. }, targets, of_target, .. } = self;
        let last_taken = |slot: Slot| {
            let users = of_target[slot.index()].iter();
            users.fold(Clock::default(), |last, &user| last.max(records[user as usize].left[TAKEN]))
        };
        let slot = targets.find(block.end, Some(last_taken)).unwrap_or_else(|victim| {
            for user in of_target[victim.index()].drain(..) {
                records[user as usize].duties[TAKEN] = Duty::Target;
            }
            targets.fill(victim, block.end);
            tally.at(block.site(block.sizes.len() - 1))[Counter::BtbMisses] += 1;
            victim
        });
        add_once(&mut of_target[slot.index()], block.index);
        let (record, duty) = (&mut records[from], Duty::of(block.exit));
        (record.left[TAKEN], record.duties[TAKEN]) = (self.now, duty);
        record.perform(duty, target, &mut self.predictor);
    }

    /// Fetches and counts `block`, once the one before it has been left.
    pub fn run(&mut self, block: &'static Block, outer: &mut Outer, tally: &mut Tally) {
        self.readers.blocks.open(block, &self.predictor);
        let is_alone = block.end - 1 <= self.level.cache.last_byte(block.start);
        let (mut address, mut position) = (block.start, 0);
        while address < block.end {
            let time = self.now.plus(STEP + u64::from(position));
            let slot = self.level.access(address, time, &mut self.readers, |missed| {
                let site = if position == 0 { block.site(0) } else { block.site_at(address) };
                match missed {
                    Missed::Page => outer.translate(address, site, Purpose::Code, tally),
                    Missed::Line => outer.fetch_code(address, site, tally),
                }
            });
            add_once(
                &mut self.readers.of_line[slot.index()],
                User { block: block.index, position, is_alone },
            );
            (address, position) = (self.level.cache.last_byte(address) + 1, position + 1);
        }
    }
}

#[inline(always)]
fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
