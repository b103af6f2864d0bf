//! The front end: the branch predictor, the target buffer, the level-1 instruction cache and its TLB.
//!
//! A block that hit will hit again until one of its lines, its pages or its target is evicted. Until then
//! it only notes the time in its own record, where the tables look when they need a victim.

use std::hint::select_unpredictable;
use std::mem;

use crate::block::Block;
use crate::cache::{Clock, Geometry};
use crate::counts::Counter;
use crate::decode::Exit;
use crate::hierarchy::Outer;
use crate::host::rare;
use crate::inner_table::{InnerTable, Slot};
use crate::lending::{Borrower, Lender, Missed};
use crate::outer_table::Purpose;
use crate::predictor::Predictor;
use crate::spec::Spec;
use crate::tally::{BlockTally, Tally};

/// Time advances by this much for each block. The values between order its lines.
const STEP: u64 = 1 << 12;
const TAKEN: usize = 1;
/// How often a block may run again unasked. It cannot then be mispredicted more often than a `u16` counts.
const CREDIT: i16 = i16::MAX / 2;

/// What leaving a block takes.
#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Direction,
    Nothing,
    Call,
    Return,
    ConditionalReturn,
    IndirectJump,
    IndirectCall,
    /// A look into the target buffer, and then [`Duty::of`] its exit.
    Target,
}

impl Duty {
    /// The duty once the target buffer is known to have the branch.
    fn of(exit: Exit) -> Self {
        match exit {
            Exit::FallThrough | Exit::Repeat | Exit::Jump => Self::Nothing,
            Exit::Conditional => Self::Direction,
            Exit::Call => Self::Call,
            Exit::Return => Self::Return,
            Exit::ConditionalReturn => Self::ConditionalReturn,
            Exit::IndirectJump => Self::IndirectJump,
            Exit::IndirectCall => Self::IndirectCall,
        }
    }

    /// The duties of a new block. A jump to the next instruction looks like none, and always asks.
    fn at_first(exit: Exit) -> [Self; 2] {
        match exit {
            Exit::Conditional => [Self::Direction, Self::Target],
            Exit::Jump | Exit::Call => [Self::Target; 2],
            _ => [Self::of(exit); 2],
        }
    }
}

/// All that is touched when a block hits. The host's caches decide the speed, so it is small.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Record {
    /// When it last ended, by whether it led elsewhere than to its end. Its lines count as used then.
    left: [Clock; 2],
    duties: [Duty; 2],
    /// Its addresses as the predictor sees them, and the predictor's name for its branch.
    start: u32,
    end: u32,
    name: u16,
    /// Executions that its [`Account`] has counted in advance. While it lacks a line, their complement.
    credit: i16,
    /// Not yet in its account.
    branch_misses: u16,
}

const _: () = assert!(size_of::<Record>() == 32);

const UNSEEN: Record = Record {
    left: [Clock(0); 2],
    duties: [Duty::Nothing; 2],
    start: 0,
    end: 0,
    name: 0,
    credit: 0,
    branch_misses: 0,
};

/// The rest of what one core knows of a block.
#[derive(Clone, Copy, Default)]
struct Account {
    block: Option<&'static Block>,
    /// Not yet in the tally.
    counts: BlockTally,
}

/// A block that has used a line, which is the one at `position` among its own.
#[derive(Clone, Copy, PartialEq)]
struct User {
    block: u32,
    position: u16,
    /// Whether it has no other line.
    is_alone: bool,
}

/// By [`Block::index`].
struct Blocks {
    records: Vec<Record>,
    accounts: Vec<Account>,
}

impl Blocks {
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

struct Readers {
    blocks: Blocks,
    /// By slot of the cache.
    of_line: Box<[Vec<User>]>,
}

impl Borrower for Readers {
    #[inline(always)]
    fn last_use(&self, slot: Slot) -> Clock {
        self.of_line[slot.index()].iter().fold(Clock::default(), |last, user| {
            let [straight, taken] = self.blocks.records[user.block as usize].left;
            last.max(straight.max(taken).plus(user.position.into()))
        })
    }

    fn call_in(&mut self, slot: Slot) {
        for user in &self.of_line[slot.index()] {
            let credit = &mut self.blocks.records[user.block as usize].credit;
            *credit = (*credit).min(!*credit);
        }
    }

    fn lend(&mut self, slot: Slot) {
        for user in &self.of_line[slot.index()] {
            let credit = &mut self.blocks.records[user.block as usize].credit;
            *credit = select_unpredictable(user.is_alone, (*credit).max(!*credit), *credit);
        }
    }

    fn forget(&mut self, slot: Slot) {
        self.of_line[slot.index()].clear();
    }
}

pub(crate) struct Fetch {
    now: Clock,
    /// The index of the block last entered, if it is one.
    current: usize,
    readers: Readers,
    /// Those whose accounts have counts.
    unsettled: Vec<&'static Block>,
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
                blocks: Blocks { records: Vec::new(), accounts: Vec::new() },
                of_line: vec![Vec::new(); level.cache.slots()].into(),
            },
            unsettled: Vec::new(),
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
        self.readers.blocks.accounts.get(index)?.block
    }

    /// Moves the blocks' counts to `tally`, and forgets which one ran last.
    pub fn settle(&mut self, tally: &mut Tally) {
        let blocks = &mut self.readers.blocks;
        if let Some(last) = blocks.records.get_mut(mem::replace(&mut self.current, usize::MAX)) {
            last.left[0] = self.now.plus(STEP);
        }
        for block in self.unsettled.drain(..) {
            tally.add(block, mem::take(blocks.close(block.index as usize)));
        }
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
        match last.duties[taken] {
            Duty::Direction => {
                last.branch_misses += u16::from(self.predictor.direction(last.name, taken));
                true
            }
            duty => {
                rare();
                last.perform(duty, target, &mut self.predictor)
            }
        }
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
        self.open(block);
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

    /// Counts one execution of `block`, and gives it credit for more.
    fn open(&mut self, block: &'static Block) {
        let (blocks, index) = (&mut self.readers.blocks, block.index as usize);
        if index >= blocks.records.len() {
            blocks.records.resize(index + 1, UNSEEN);
            blocks.accounts.resize(index + 1, Account::default());
        }
        if blocks.accounts[index].block.is_none() {
            blocks.accounts[index].block = Some(block);
            let (start, end) = (block.start as u32, block.end as u32);
            let (duties, name) = (Duty::at_first(block.exit), self.predictor.name_of(end));
            blocks.records[index] = Record { start, end, duties, name, credit: -1, ..UNSEEN };
        }
        // What the attempt to run it again took.
        let credit = &mut blocks.records[index].credit;
        *credit += 1;
        if !*credit > 0 {
            *credit = !*credit - 1;
            return;
        }
        let counts = blocks.close(index);
        if counts.executions == 0 {
            self.unsettled.push(block);
        }
        counts.executions += 1 + CREDIT as u64;
        blocks.records[index].credit = CREDIT;
    }
}

impl Record {
    /// Does any duty but [`Duty::Target`], and says whether it did.
    #[inline(always)]
    fn perform(&mut self, duty: Duty, target: u32, predictor: &mut Predictor) -> bool {
        let (branch, taken) = (self.end, target != self.end);
        let wrong = match duty {
            Duty::Target => return false,
            Duty::Nothing => return true,
            Duty::Call => {
                predictor.call(branch);
                return true;
            }
            Duty::Direction => predictor.direction(self.name, taken.into()),
            Duty::IndirectJump => predictor.indirect(branch, target),
            Duty::IndirectCall => {
                predictor.call(branch);
                predictor.indirect(branch, target)
            }
            Duty::Return => predictor.return_to(target),
            Duty::ConditionalReturn => {
                predictor.direction(self.name, taken.into()) | (taken && predictor.return_to(target))
            }
        };
        self.branch_misses += u16::from(wrong);
        true
    }
}

#[inline(always)]
fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
