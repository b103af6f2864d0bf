//! One guest thread: its consumer, and the instruction clock that drives the runtime's epochs.

use gimbal_machine::{Block, Phase};

use crate::consumer::Consumer;
use crate::emulator::services;
use crate::guest::Call;

/// The runtime's markers.
const TAKES_TICKS: u64 = 1;
const RUNTIME_BEGINS: u64 = 2;
const RUNTIME_ENDS: u64 = 3;
const TAKES_NO_TICKS: u64 = 4;

/// A countdown that no run exhausts.
const NEVER: i64 = i64::MAX;

/// How many instructions lie between ticks.
///
/// Epochs start short and last a quarter of the time so far, up to the longest. A short run then averages
/// over a dozen layouts, and a long one seldom pays for cold caches and predictors.
#[derive(Clone, Copy)]
pub struct Pace {
    first: i64,
    longest: i64,
    elapsed: i64,
}

impl Pace {
    /// A `longest` of 0 means no ticks.
    pub fn new(first: u64, longest: u64) -> Self {
        let count = |value| i64::try_from(value).ok().filter(|_| longest > 0).unwrap_or(NEVER);
        Self { first: count(first.min(longest)), longest: count(longest), elapsed: 0 }
    }

    fn next_epoch(&mut self) -> i64 {
        let length = (self.elapsed / 4).clamp(self.first, self.longest);
        self.elapsed = self.elapsed.saturating_add(length);
        length
    }
}

/// The state that only one thread touches.
// With the consumer first, a callback passes its one pointer on unchanged.
#[repr(C)]
pub struct Thread<C> {
    /// What the thread feeds.
    pub consumer: C,
    /// Instructions left until the next tick.
    countdown: i64,
    /// The system call that it is in, if the plugin follows it.
    pub call: Option<Call>,
    /// Ticks sent and not yet reported.
    pub ticks: u64,
    pace: Pace,
    /// The host's number for the runtime's signal, while the thread takes ticks.
    signal: Option<i32>,
    /// How many stretches of the runtime's work are open, and the countdown that they put on hold.
    runtime_depth: u32,
    held_countdown: i64,
}

impl<C: Consumer> Thread<C> {
    /// A thread that takes no ticks yet.
    pub fn new(consumer: C, pace: Pace) -> Self {
        Self {
            countdown: NEVER,
            consumer,
            call: None,
            ticks: 0,
            pace,
            signal: None,
            runtime_depth: 0,
            held_countdown: NEVER,
        }
    }

    /// `block` is about to run.
    #[inline(always)]
    pub fn enter(&mut self, block: &'static Block) {
        self.enter_by_index(block.index, block.sizes.len() as u32, |_| block);
    }

    /// The block with this index and so many `instructions` is about to run, and `find` gives it.
    #[inline(always)]
    pub fn enter_by_index(
        &mut self,
        index: u32,
        instructions: u32,
        find: impl FnOnce(u32) -> &'static Block,
    ) {
        self.countdown -= i64::from(instructions);
        if self.countdown < 0 {
            self.tick_and_enter(index, find)
        } else {
            self.consumer.enter_by_index(index, find)
        }
    }

    /// The emulator's handler runs before the signal call returns, and the guest gets the signal when this block
    /// ends. So a tick lands on the same instruction in every run.
    #[cold]
    #[inline(never)]
    fn tick_and_enter(&mut self, index: u32, find: impl FnOnce(u32) -> &'static Block) {
        self.countdown = self.pace.next_epoch();
        if self.signal.is_some_and(services().signal_own_thread) {
            self.ticks += 1;
        }
        self.consumer.enter_by_index(index, find);
    }

    /// Acts on one of the runtime's markers.
    pub fn marker(&mut self, marker: u64) {
        match marker {
            TAKES_TICKS => self.set_signal((services().only_blocked_signal)()),
            TAKES_NO_TICKS => self.set_signal(None),
            RUNTIME_BEGINS => self.set_runtime_depth(self.runtime_depth + 1),
            RUNTIME_ENDS => self.set_runtime_depth(self.runtime_depth.saturating_sub(1)),
            _ => {}
        }
    }

    /// Makes it fit to serve another guest thread.
    pub fn retire(&mut self) {
        self.set_runtime_depth(0);
        self.set_signal(None);
        self.call = None;
        self.consumer.retire();
    }

    /// Stops ticks, or starts them with `signal`.
    pub fn set_signal(&mut self, signal: Option<i32>) {
        self.signal = signal;
        self.pace.elapsed = 0;
        let countdown = if self.runtime_depth > 0 { &mut self.held_countdown } else { &mut self.countdown };
        *countdown = if signal.is_some() { self.pace.next_epoch() } else { NEVER };
    }

    /// The clock stands still while the runtime works, so every epoch holds as much of the program.
    fn set_runtime_depth(&mut self, depth: u32) {
        match (std::mem::replace(&mut self.runtime_depth, depth), depth) {
            (0, 1..) => {
                self.held_countdown = std::mem::replace(&mut self.countdown, NEVER);
                self.consumer.set_phase(Phase::Runtime);
            }
            (1.., 0) => {
                self.countdown = self.held_countdown;
                self.consumer.set_phase(Phase::Program);
            }
            _ => {}
        }
    }
}
