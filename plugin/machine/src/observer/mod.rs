//! The layout observer: notes where a guest's code, stack, heap and globals are, from what it executes.
//!
//! It judges nothing, and knows nothing of how the runtime places things. Threads share one [`Scene`], and
//! each feeds an [`Observer`] of its own, which gathers [`Sightings`].

mod allocation;
mod map;
mod scene;
mod sightings;
#[cfg(test)]
mod tests;

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use self::allocation::Allocation;
pub use self::map::Map;
use self::map::Owner;
use self::scene::Heap;
pub use self::scene::Scene;
pub use self::sightings::{CACHE_SETS, Epoch, Memory, Opening, SetUse, Sightings, Stack, Touch, cache_set};
use crate::{Access, Block, Phase, Site};

/// How far from where a thread entered the program an address counts as its stack, for the picture only.
const STACK_REACH: u64 = 8 << 20;
/// A frame that lies further below the last store was not opened by a pad.
const LONGEST_DROP: u64 = 8192;
/// A thread charges its instructions to the shared budget in steps of this many.
const BUDGET_STEP: u64 = 1024;

/// What is worked out once for each block.
#[derive(Clone, Copy)]
struct Facts {
    owner: Owner,
    /// The last of its instructions that stores at the stack pointer.
    push: Option<Site>,
    is_allocator: bool,
}

/// What holds for one guest thread only.
#[derive(Default)]
struct Thread {
    number: Option<u32>,
    last: Option<(&'static Block, Facts)>,
    in_runtime_work: bool,
    ran_entry_point: bool,
    ran_runtime: bool,
    allocation: Allocation,
    last_push: Option<u64>,
    stack: Option<u64>,
    /// The last address at which one of the program's functions stored.
    last_store: u64,
}

/// Follows one guest thread at a time.
pub struct Observer {
    scene: Arc<Scene>,
    thread: Thread,
    heap: Heap,
    /// By block: its facts, and how often it ran in this epoch.
    blocks: Vec<(Option<Facts>, u64)>,
    /// The program's blocks that ran in this epoch.
    ran: Vec<&'static Block>,
    /// By site: a bit for each kind of memory that it has touched.
    touched: Vec<u8>,
    /// By block: the last epoch in which it opened a frame. Epochs count from 1.
    opened: Vec<u32>,
    epoch: u32,
    instructions: u64,
    uncharged: u64,
    counts_libraries: bool,
    seen: Sightings,
}

impl Observer {
    /// An observer that has seen nothing.
    pub fn new(scene: Arc<Scene>) -> Self {
        Self {
            scene,
            thread: Thread::default(),
            heap: Heap::default(),
            blocks: Vec::new(),
            ran: Vec::new(),
            touched: Vec::new(),
            opened: Vec::new(),
            epoch: 1,
            instructions: 0,
            uncharged: 0,
            counts_libraries: false,
            seen: Sightings::default(),
        }
    }

    /// Makes its epochs hold the blocks of libraries too.
    pub fn counting_libraries(self, counts_libraries: bool) -> Self {
        Self { counts_libraries, ..self }
    }

    /// `block` is about to run. Returns whether the process has used up its budget.
    #[inline]
    pub fn enter(&mut self, block: &'static Block) -> bool {
        if self.thread.in_runtime_work {
            return false;
        }
        let facts = self.facts(block);
        let last = self.thread.last.replace((block, facts));
        self.thread.allocation.follow(last.map(|(last, _)| last), block, facts.owner);
        if facts.is_allocator && self.thread.allocation.begin() {
            self.seen.allocators.insert(block.start);
        }
        if self.thread.stack.is_none() {
            self.look_for_stack(last.map(|(_, facts)| facts.owner), block, facts);
        }
        if facts.owner.is_program() || (self.counts_libraries && facts.owner == Owner::Library) {
            let count = &mut self.blocks[block.index as usize].1;
            if *count == 0 {
                self.ran.push(block);
            }
            *count += 1;
        }
        self.instructions += block.sizes.len() as u64;
        // An allocator's work differs with the settings, and every run should get as far in the program.
        if !self.thread.allocation.is_open() {
            self.uncharged += block.sizes.len() as u64;
        }
        self.uncharged >= BUDGET_STEP && self.scene.charge(mem::take(&mut self.uncharged))
    }

    fn facts(&mut self, block: &Block) -> Facts {
        let index = block.index as usize;
        if index >= self.blocks.len() {
            self.blocks.resize(index + 1, (None, 0));
        }
        *self.blocks[index].0.get_or_insert_with(|| Facts {
            owner: self.scene.map.owner(block.start),
            push: self.scene.last_push(block),
            is_allocator: self.scene.map.allocators.contains(&block.start),
        })
    }

    /// A thread's stack is where it stood when one of the program's functions was first called from
    /// outside. The loader can call some before the entry point, which is too early.
    fn look_for_stack(&mut self, last: Option<Owner>, block: &Block, facts: Facts) {
        let thread = &mut self.thread;
        let is_first = *thread.number.get_or_insert_with(|| self.scene.number_thread()) == 0;
        if block.start == self.scene.map.entry {
            thread.ran_entry_point = true;
            self.scene.start_budget();
        }
        thread.ran_runtime |= facts.owner == Owner::Runtime;
        let is_called = facts.owner == Owner::Function && last != Some(Owner::Function);
        if is_called && (thread.ran_entry_point || !is_first) && block.start != self.scene.map.entry {
            thread.stack = thread.last_push;
            let (number, through_runtime) = (thread.number.unwrap_or(0), thread.ran_runtime);
            self.seen.stacks.extend(thread.stack.map(|address| Stack {
                thread: number,
                address,
                through_runtime,
            }));
        }
    }

    /// An instruction of the block last entered accessed data.
    #[inline]
    pub fn access(&mut self, site: Site, Access { address, is_store, .. }: Access) {
        let Some((block, facts)) = self.thread.last.filter(|_| !self.thread.in_runtime_work) else { return };
        if is_store && facts.owner == Owner::Function {
            let bytes = mem::replace(&mut self.thread.last_store, address).wrapping_sub(address);
            if facts.push == Some(site) && bytes <= LONGEST_DROP {
                self.open_frame(block, site, bytes);
            }
        }
        let Some(stack) = self.thread.stack else {
            if is_store && facts.push == Some(site) {
                self.thread.last_push = Some(address);
            }
            return;
        };
        if facts.owner == Owner::Runtime || self.thread.allocation.is_open() {
            return;
        }
        if self.scene.map.image.contains(&address) {
            self.seen.sets.globals[cache_set(address)] += 1;
            self.touch(site, Memory::Image, address);
        } else if self.heap.contains(&self.scene, address) {
            self.seen.sets.heap[cache_set(address)] += 1;
            self.touch(site, Memory::Heap, address);
        } else if address <= stack + 16 && stack.saturating_sub(address) < STACK_REACH {
            self.seen.sets.stack[cache_set(address)] += 1;
        }
    }

    fn open_frame(&mut self, block: &Block, site: Site, bytes: u64) {
        let index = block.index as usize;
        if index >= self.opened.len() {
            self.opened.resize(index + 1, 0);
        }
        if mem::replace(&mut self.opened[index], self.epoch) != self.epoch {
            self.seen.openings.push(Opening { site, thread: self.thread.number.unwrap_or(0), bytes });
        }
    }

    fn touch(&mut self, site: Site, memory: Memory, address: u64) {
        let (index, bit) = (site.0 as usize, 1 << memory as u8);
        if index >= self.touched.len() {
            self.touched.resize(index + 1, 0);
        }
        if self.touched[index] & bit == 0 {
            self.touched[index] |= bit;
            self.seen.touches.push(Touch { site, memory, address, order: self.scene.next_order() });
        }
    }

    /// The thread got `memory` from the kernel. It is heap if an allocator asked for it.
    pub fn mapped(&mut self, memory: Range<u64>) {
        self.scene.map_memory(memory, self.thread.allocation.is_open());
    }

    /// The runtime's start-up or its handling of a tick begins or ends.
    pub fn set_phase(&mut self, phase: Phase) {
        self.thread.in_runtime_work = phase == Phase::Runtime;
        if phase == Phase::Runtime {
            return;
        }
        // The handler has pushed on a stack of its own.
        self.thread.last_push = None;
        if self.scene.start_budget() {
            self.instructions = 0;
            return;
        }
        self.thread.allocation.leave_handler();
        self.end_epoch(true);
    }

    fn end_epoch(&mut self, ended_by_tick: bool) {
        self.epoch += 1;
        let count = |block: &'static Block| (block, mem::take(&mut self.blocks[block.index as usize].1));
        self.seen.epochs.push(Epoch {
            thread: self.thread.number.unwrap_or(0),
            instructions: mem::take(&mut self.instructions),
            ended_by_tick,
            blocks: self.ran.drain(..).map(count).collect(),
        });
    }

    /// The thread has ended, and whatever comes next is another's.
    pub fn retire(&mut self) {
        self.end_epoch(false);
        self.thread = Thread::default();
    }

    /// What it has seen since the last call.
    pub fn take(&mut self) -> Sightings {
        self.end_epoch(false);
        mem::take(&mut self.seen)
    }

    /// What it shares with the other threads.
    pub fn scene(&self) -> &Scene {
        &self.scene
    }
}
