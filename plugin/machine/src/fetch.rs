//! The front end: the branch predictor, the target buffer, the level-1 instruction cache and its TLB.
//!
//! A block that hit will hit again until one of its lines, its pages or its target is evicted. Until then
//! it only notes the time in its own record, where the tables look when they need a victim.

use std::mem;

use crate::block::{Block, Site};
use crate::cache::{Clock, Geometry, InnerTable, Slot};
use crate::counts::Counter;
use crate::decode::Exit;
use crate::first_level::{Borrower, FirstLevel, Missed};
use crate::hierarchy::Outer;
use crate::predictor::Predictor;
use crate::spec::Spec;
use crate::tally::{BlockTally, Tally};

/// Time advances by this much for each block. The values between order its lines.
const STEP: u64 = 1 << 12;
const TAKEN: usize = 1;

/// What one core knows of a block, in one of the host's lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Record {
    /// Not yet in the tally.
    counts: BlockTally,
    /// When it last ran.
    ran: Clock,
    /// By whether its direct branch was taken: when that last happened, and whether the target is known.
    left: [Clock; 2],
    knows_target: [bool; 2],
    /// The low bits of the number of its first line.
    first_line: u16,
    /// Copies of what the block says, and the predictor's name for its branch.
    end: u64,
    last_site: Site,
    exit: Exit,
    name: u16,
    /// Whether it has all of its lines on loan.
    has_lines: bool,
}

const _: () = assert!(size_of::<Record>() == 64);

const UNSEEN: Record = Record {
    counts: BlockTally { executions: 0, branch_misses: 0 },
    ran: Clock(0),
    left: [Clock(0); 2],
    knows_target: [true, false],
    first_line: 0,
    end: 0,
    last_site: Site(0),
    exit: Exit::FallThrough,
    name: 0,
    has_lines: false,
};

/// By slot of a table: the blocks that have used what it holds.
struct Users(Box<[Vec<u32>]>);

impl Users {
    fn new(table: &InnerTable) -> Self {
        Self(vec![Vec::new(); table.slots()].into())
    }

    fn add(&mut self, slot: Slot, block: usize) {
        let users = &mut self.0[usize::from(slot)];
        if !users.contains(&(block as u32)) {
            users.push(block as u32);
        }
    }

    /// The latest of the users' `times`.
    fn last(&self, slot: Slot, records: &[Record], time: impl Fn(&Record) -> Clock) -> Clock {
        let users = self.0[usize::from(slot)].iter();
        users.fold(Clock::default(), |last, &block| last.max(time(&records[block as usize])))
    }

    fn dismiss(&mut self, slot: Slot, records: &mut [Record], tell: impl Fn(&mut Record)) {
        self.0[usize::from(slot)].drain(..).for_each(|block| tell(&mut records[block as usize]));
    }
}

struct Blocks {
    /// By [`Block::index`].
    records: Vec<Record>,
    of_line: Users,
}

impl Borrower for Blocks {
    const KEEPS_TIMES: bool = true;

    fn last_use(&self, slot: Slot, line: u64) -> Clock {
        self.of_line.last(slot, &self.records, |record| {
            record.ran.plus((line as u16).wrapping_sub(record.first_line).into())
        })
    }

    fn call_in(&mut self, slot: Slot, _: u64) {
        self.of_line.dismiss(slot, &mut self.records, |record| record.has_lines = false);
    }
}

pub(crate) struct Fetch {
    now: Clock,
    /// The index of the block last entered, if it is one.
    current: usize,
    blocks: Blocks,
    /// Those whose records have counts.
    unsettled: Vec<&'static Block>,
    predictor: Predictor,
    level: FirstLevel,
    targets: InnerTable,
    of_target: Users,
}

impl Fetch {
    pub fn new(spec: &Spec) -> Self {
        let level = FirstLevel::new(Geometry::cache(&spec.l1i), Geometry::tlb(&spec.itlb, spec.page));
        let targets = InnerTable::new(Geometry::of_branches(spec.branch.btb_entries, spec.branch.btb_ways));
        Self {
            now: Clock::default(),
            current: usize::MAX,
            blocks: Blocks { records: Vec::new(), of_line: Users::new(&level.cache) },
            unsettled: Vec::new(),
            predictor: Predictor::new(&spec.branch),
            of_target: Users::new(&targets),
            level,
            targets,
        }
    }

    /// When the last block started.
    #[inline(always)]
    pub fn now(&self) -> Clock {
        self.now
    }

    /// Moves the blocks' counts to `tally`, and forgets which one ran last.
    pub fn settle(&mut self, tally: &mut Tally) {
        self.current = usize::MAX;
        for block in self.unsettled.drain(..) {
            let record = &mut self.blocks.records[block.index as usize];
            tally.add(block, mem::take(&mut record.counts));
            record.has_lines = false;
        }
    }

    /// [`Self::resolve`], if the block ends in a conditional direct branch, as most do.
    #[inline(always)]
    pub fn resolve_condition(&mut self, block: usize, target: u64) -> Option<bool> {
        let last = self.blocks.records.get_mut(block).filter(|last| last.exit == Exit::Conditional)?;
        // Without a branch, which the host could not predict: a zero is added too.
        let taken = target != last.end;
        last.left[usize::from(taken)] = self.now;
        last.counts.branch_misses += self.predictor.direction(last.name, taken);
        Some(last.knows_target[usize::from(taken)])
    }

    /// The block with this index led to `target`. Unless that settles it, [`Self::look_up_target`] must follow.
    #[inline(always)]
    pub fn resolve(&mut self, block: usize, target: u64) -> bool {
        let Some(last) = self.blocks.records.get_mut(block) else { return true };
        let (predictor, branch) = (&mut self.predictor, last.end);
        let wrong = match last.exit {
            Exit::FallThrough | Exit::Repeat => return true,
            Exit::Conditional => return self.resolve_condition(block, target) == Some(true),
            Exit::Jump | Exit::Call => {
                if last.exit == Exit::Call {
                    predictor.call(branch);
                }
                last.left[TAKEN] = self.now;
                return last.knows_target[TAKEN];
            }
            Exit::IndirectJump => predictor.indirect(branch, target),
            Exit::IndirectCall => {
                predictor.call(branch);
                predictor.indirect(branch, target)
            }
            Exit::Return => predictor.return_to(target),
            Exit::ConditionalReturn => {
                let taken = target != branch;
                (predictor.direction(last.name, taken) > 0) | (taken && predictor.return_to(target))
            }
        };
        last.counts.branch_misses += u64::from(wrong);
        true
    }

    /// Takes a block's direct branch through the target buffer.
    pub fn look_up_target(&mut self, block: usize, tally: &mut Tally) {
        let Self { blocks: Blocks { records, .. }, targets, of_target, .. } = self;
        let Record { end, last_site, .. } = records[block];
        let found =
            targets.find(end, Some(|slot, _| of_target.last(slot, records, |record| record.left[TAKEN])));
        let slot = found.unwrap_or_else(|victim| {
            of_target.dismiss(victim, records, |record| record.knows_target[TAKEN] = false);
            targets.fill(victim, end);
            tally.at(last_site)[Counter::BtbMisses] += 1;
            victim
        });
        of_target.add(slot, block);
        records[block].knows_target[TAKEN] = true;
    }

    /// [`Self::run`], if `block` has its lines; otherwise nothing changes.
    #[inline(always)]
    pub fn run_again(&mut self, block: &Block) -> Option<usize> {
        let index = block.index as usize;
        let record = self.blocks.records.get_mut(index).filter(|record| record.has_lines)?;
        self.now = self.now.plus(STEP);
        record.ran = self.now;
        record.counts.executions += 1;
        Some(mem::replace(&mut self.current, index))
    }

    /// Fetches and counts `block`, and gives the index of the one before it.
    pub fn run(&mut self, block: &'static Block, outer: &mut Outer, tally: &mut Tally) -> usize {
        let index = block.index as usize;
        self.now = self.now.plus(STEP);
        self.start_record(block).has_lines = true;
        let (mut address, mut time) = (block.start, self.now);
        while address < block.end {
            let slot = self.level.access(address, time, &mut self.blocks, |missed| {
                let site = block.site_at(address);
                match missed {
                    Missed::Tlb => outer.translate(address, Counter::ItlbMisses, tally.at(site)),
                    Missed::Cache => outer.fetch_code(address, site, tally),
                }
            });
            self.blocks.of_line.add(slot, index);
            (address, time) = (self.level.cache.last_byte(address) + 1, time.plus(1));
        }
        // Only now, or a miss on the way would have seen the later lines as used.
        let record = &mut self.blocks.records[index];
        record.ran = self.now;
        record.counts.executions += 1;
        mem::replace(&mut self.current, index)
    }

    /// The record of `block`, ready to count.
    fn start_record(&mut self, block: &'static Block) -> &mut Record {
        let (records, index) = (&mut self.blocks.records, block.index as usize);
        if index >= records.len() {
            records.resize(index + 1, UNSEEN);
        }
        let record = &mut records[index];
        if record.counts.executions == 0 {
            self.unsettled.push(block);
            record.first_line = self.level.cache.unit(block.start) as u16;
            (record.end, record.exit) = (block.end, block.exit);
            record.last_site = block.site(block.sizes.len() - 1);
            record.name = self.predictor.name_of(block.end);
        }
        record
    }
}
