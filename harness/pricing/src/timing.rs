//! Works out what each instruction adds to the length of a run on an out-of-order core.
//!
//! The core fetches instructions in order, starts each when its inputs and its unit are ready, and retires them in
//! order. A [`Lag`] says how far each register, each unit and retirement trail behind fetching. A block starts with the
//! average lag of the blocks that lead to it, and ends with a lag of its own. Passing over all blocks a few dozen times
//! carries chains of dependencies around loops until the lags settle.
//!
//! An instruction is charged the time by which it delays retirement. So a miss costs nothing while the core is waiting
//! for a longer chain anyway, and the charges add up to the length of the run.

use gimbal_machine::{Costs, Counter, Counts, Exit};

use strum::VariantArray;

use crate::decode::{Decoder, Operation, Registers};
use crate::flow::{Flow, Node};
use crate::forwarding;
use crate::pipeline::{Kind, Pipeline};

/// A block that ran less often keeps the plain sum of its costs.
const WARM: u64 = 16;
/// The most passes over a block. It takes part in one for every [`WARM`] times that it ran.
const PASSES: u64 = 40;

/// The places in a [`Lag`]. Registers and forwarding slots come first.
const UNITS: usize = Registers::BITS as usize;
const MISS_UNIT: usize = UNITS + Kind::VARIANTS.len();
const RETIRED: usize = MISS_UNIT + 1;
/// Not a time: how many last-level misses the window holds.
const CROWD: usize = RETIRED + 1;

/// How many cycles after the present point of fetching each thing is ready.
type Lag = [f32; CROWD + 2];

/// Fills in the priced counters of `flow`.
pub fn price(flow: &mut Flow, costs: &Costs, pipeline: &Pipeline) {
    let mut decoder = Decoder::new(flow.isa);
    let decode = |node: &Node| if node.executions >= WARM { decoder.block(node) } else { Vec::new() };
    let mut operations: Vec<_> = flow.nodes.iter().map(decode).collect();
    forwarding::link(flow, &mut operations, decoder.registers());

    let core = Core::new(costs, pipeline);
    let prepare = |(node, operations): (&Node, &Vec<Operation>)| {
        (!operations.is_empty()).then(|| Box::new(Block::new(node, operations, costs, pipeline)))
    };
    let mut blocks: Vec<_> = flow.nodes.iter().zip(&operations).map(prepare).collect();
    let mut active: Vec<_> = (0..blocks.len()).filter(|&number| blocks[number].is_some()).collect();
    for pass in 1..=PASSES {
        for &number in &active {
            let lag = lag_on_entry(flow, &blocks, number);
            blocks[number].iter_mut().for_each(|block| core.run(block, lag));
        }
        active.retain(|&number| flow.nodes[number].executions > pass * WARM);
    }
    for (node, block) in flow.nodes.iter_mut().zip(blocks) {
        node.priced = block.map_or_else(Vec::new, |block| block.counters(node.executions));
    }
}

fn lag_on_entry(flow: &Flow, blocks: &[Option<Box<Block>>], number: usize) -> Lag {
    let (mut lag, entries) = ([0.0; _], &flow.entries[number]);
    let known = || entries.iter().filter_map(|route| Some((route.times, blocks[route.from].as_ref()?)));
    let all: f64 = known().map(|(times, _)| times).sum();
    for (times, block) in known() {
        let share = (times / all) as f32;
        lag.iter_mut().zip(&block.lag).for_each(|(sum, part)| *sum += share * part);
    }
    lag
}

/// An instruction, with its average misses. Every time is in cycles for one execution.
struct Step {
    operation: Operation,
    /// What the plain sum of costs charges for fetching it.
    plain: f32,
    /// What fetching loses to it on top of that.
    bubble: f32,
    /// The full cost of its data misses.
    miss: f32,
    /// How long those misses keep later ones waiting, at the least.
    least_wait: f32,
    /// Its last-level misses.
    far_misses: f32,
    /// What it was last charged for units, for dependencies and for its misses.
    charges: [f32; 3],
}

struct Block {
    steps: Vec<Step>,
    /// The share of executions in which its branch is mispredicted.
    wrong: f32,
    /// The part of those misses' cost that was last found to be hidden.
    hidden_branch: f32,
    /// The lag at its end.
    lag: Lag,
}

impl Block {
    fn new(node: &Node, operations: &[Operation], costs: &Costs, pipeline: &Pipeline) -> Self {
        let each = |total: f64| (total / node.executions as f64) as f32;
        let step = |(position, operation): (usize, &Operation)| {
            let [miss, far_misses] =
                node.events.get(&position).map_or([0.0; 2], |counts| data_misses(counts, costs));
            let near_misses = node
                .events
                .get(&position)
                .map_or(0, |counts| counts[Counter::L1dMisses] + counts[Counter::DtlbMisses]);
            let plain = costs.instruction as f32;
            Step {
                operation: *operation,
                plain,
                bubble: 0.0,
                miss: each(miss),
                least_wait: each(near_misses as f64 * pipeline.miss_interval),
                far_misses: each(far_misses),
                charges: [0.0; 3],
            }
        };
        let mut steps: Vec<_> = operations.iter().enumerate().map(step).collect();
        if let Some(last) = steps.last_mut() {
            last.bubble = each(node.taken as f64 * bubble(node.exit, pipeline));
            if node.is_string_step() {
                // The processor moves whole lines at a time, so the steps wait for nothing but their misses.
                (last.operation, last.plain) = (Operation::new(Kind::Move, 0, 0), costs.string_step as f32);
            }
        }
        Self { steps, wrong: each(node.branch_misses as f64).min(1.0), hidden_branch: 0.0, lag: [0.0; _] }
    }

    /// The priced counters of each instruction. What is hidden is rounded down, so that it never exceeds its cost.
    fn counters(&self, executions: u64) -> Vec<[u64; 4]> {
        let all = |cycles: f32| f64::from(cycles) * executions as f64;
        let hidden = |cycles: f32| (all(cycles) * (1.0 - 1e-6)) as u64;
        let counters = |(position, step): (usize, &Step)| {
            let [units, dependencies, misses] = step.charges;
            let branch = if position + 1 == self.steps.len() { self.hidden_branch } else { 0.0 };
            let [units, dependencies] =
                [step.bubble + units, dependencies].map(|cycles| all(cycles).round() as u64);
            [units, dependencies, hidden(step.miss - misses), hidden(branch)]
        };
        self.steps.iter().enumerate().map(counters).collect()
    }
}

fn bubble(exit: Exit, pipeline: &Pipeline) -> f64 {
    pipeline.taken_branch
        + match exit {
            Exit::Call | Exit::Return | Exit::ConditionalReturn => pipeline.call,
            Exit::IndirectCall => pipeline.call + pipeline.indirect_branch,
            Exit::IndirectJump => pipeline.indirect_branch,
            _ => 0.0,
        }
}

/// The full cost of an instruction's data misses, and how many went to memory. Code and data share the counters of
/// the outer levels, so those are divided as the first level's are.
fn data_misses(counts: &Counts, costs: &Costs) -> [f64; 2] {
    let cost = |counter: Counter| counts[counter] as f64 * costs.of(counter);
    let share =
        |data: Counter, code: Counter| counts[data] as f64 / (counts[data] + counts[code]).max(1) as f64;
    let lines = share(Counter::L1dMisses, Counter::L1iMisses);
    let pages = share(Counter::DtlbMisses, Counter::ItlbMisses);
    let of_lines = cost(Counter::L1dMisses) + lines * (cost(Counter::L2Misses) + cost(Counter::LlMisses));
    let of_pages = cost(Counter::DtlbMisses) + pages * cost(Counter::PageWalks);
    [of_lines + of_pages, lines * counts[Counter::LlMisses] as f64]
}

struct Core {
    /// By [`Kind`]: the latency and the interval.
    kinds: [[f32; 2]; Kind::VARIANTS.len()],
    window: f32,
    misses_in_flight: f32,
    branch_miss: f32,
    /// How long a lone last-level miss stops the core, once the window has filled up behind it.
    lone_miss: f32,
}

impl Core {
    fn new(costs: &Costs, pipeline: &Pipeline) -> Self {
        let timing = |kind| pipeline.kinds.get(&kind).copied().unwrap_or_default();
        Self {
            kinds: std::array::from_fn(|kind| timing(Kind::VARIANTS[kind]))
                .map(|timing| [timing.latency as f32, timing.interval as f32]),
            window: pipeline.window as f32,
            misses_in_flight: pipeline.misses_in_flight as f32,
            branch_miss: costs.branch_miss as f32,
            lone_miss: (costs.ll_miss - pipeline.window * costs.instruction).max(0.0) as f32,
        }
    }

    /// Charges the block's instructions, given the `lag` at its start, and leaves it the lag at its end.
    fn run(&self, block: &mut Block, mut lag: Lag) {
        let (mut fetched, mut done) = (0.0, 0.0);
        for step in &mut block.steps {
            done = self.execute(step, fetched, &mut lag);
            fetched += step.plain + step.bubble;
        }
        // After a wrong prediction, fetching starts again once the branch is resolved.
        let (wrong, restart) = (block.wrong, (done + self.branch_miss).max(fetched));
        block.hidden_branch =
            wrong * (self.branch_miss - (restart - lag[RETIRED]).clamp(0.0, self.branch_miss));
        // Fetching can be at most a window ahead of retirement, which slows it to this pace (Little's law).
        let share_of_window = (block.steps.len() as f32 / self.window).min(1.0);
        let elapsed = fetched.max(lag[RETIRED] * share_of_window);
        let restart = restart.max(elapsed);
        for (end, &ready) in block.lag.iter_mut().zip(&lag) {
            *end = flush((1.0 - wrong) * (ready - elapsed).max(0.0) + wrong * (ready - restart).max(0.0));
        }
        block.lag[CROWD] = flush(lag[CROWD] * (1.0 - share_of_window));
    }

    /// Runs an instruction that is `fetched` at this time, charges it, and gives the time of its result.
    fn execute(&self, step: &mut Step, fetched: f32, lag: &mut Lag) -> f32 {
        let operation = &step.operation;
        let latency = |kind: Kind| self.kinds[kind as usize][0];
        let mut units_free = fetched;
        for kind in [Some(operation.kind), operation.load, operation.store].into_iter().flatten() {
            let start = lag[UNITS + kind as usize].max(fetched);
            lag[UNITS + kind as usize] = start + self.kinds[kind as usize][1];
            units_free = units_free.max(start);
        }
        // An average hides that a rare, long miss outlasts the window. That part of it is charged in full.
        let stall =
            operation.load.map_or(0.0, |_| step.far_misses * self.lone_miss * (1.0 - lag[CROWD]).max(0.0));
        let miss = (step.miss - stall).max(0.0);
        lag[CROWD] += step.far_misses;
        let mut misses_served = 0.0;
        if miss > 0.0 {
            misses_served = lag[MISS_UNIT].max(fetched) + (miss / self.misses_in_flight).max(step.least_wait);
            lag[MISS_UNIT] = misses_served;
        }

        let mut inputs = latest(lag, operation.reads).max(fetched);
        let address = latest(lag, operation.address).max(fetched);
        let mut unit_delay = 0.0;
        if let Some(load) = operation.load {
            let forwarded = operation.forwarded_from.map_or(0.0, |slot| lag[usize::from(slot)]);
            inputs = inputs.max(address + latency(load) + miss).max(forwarded);
            unit_delay = latency(load) + miss;
        }
        let done = inputs.max(units_free + unit_delay).max(misses_served) + latency(operation.kind);
        members(operation.writes).for_each(|register| lag[register] = done);
        if let Some((slot, store)) = operation.forwarded_to.zip(operation.store) {
            lag[usize::from(slot)] = done + latency(store);
        }

        let earliest = lag[RETIRED].max(fetched) + step.plain + step.bubble;
        let delay = (done.max(address) - earliest).max(0.0);
        lag[RETIRED] = earliest + delay;
        let (for_misses, rest) = (delay.min(miss), (delay - miss).max(0.0));
        let [units, dependencies] = if units_free + unit_delay > inputs { [rest, 0.0] } else { [0.0, rest] };
        step.charges = [units, dependencies, for_misses + stall];
        done
    }
}

/// Rounds a time that no longer matters to zero. Left to shrink, it would become subnormal, and slow the host.
fn flush(cycles: f32) -> f32 {
    if cycles < 1e-6 { 0.0 } else { cycles }
}

fn latest(lag: &Lag, registers: Registers) -> f32 {
    members(registers).fold(0.0, |latest, register| lag[register].max(latest))
}

fn members(mut registers: Registers) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (registers != 0).then(|| registers.trailing_zeros() as usize);
        registers &= registers.wrapping_sub(1);
        first
    })
}
