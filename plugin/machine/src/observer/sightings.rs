//! What an observer hands over.

use std::collections::BTreeSet;

use crate::{Block, Site};

/// The sets of a cache with 64-byte lines and 4 KiB ways, as most level-1 caches have.
pub const CACHE_SETS: usize = 64;

/// The set that `address` falls into.
pub fn cache_set(address: u64) -> usize {
    (address / 64) as usize % CACHE_SETS
}

/// The memory in which first accesses are noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The executable's own.
    Image,
    /// What an allocator got from the kernel.
    Heap,
}

/// An instruction's first access to one kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// The instruction.
    pub site: Site,
    /// The kind of memory.
    pub memory: Memory,
    /// What it accessed.
    pub address: u64,
    /// Its place among the touches of all threads.
    pub order: u64,
}

/// Where a thread's stack stood when it entered the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack {
    /// Threads count from 0 in the order in which they first ran.
    pub thread: u32,
    /// The stack pointer.
    pub address: u64,
    /// Whether it had run any of the runtime's code. One that the C library starts for itself has not.
    pub through_runtime: bool,
}

/// How far below the store before it an instruction opened a frame, the first time that it did in an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// The call, or on PowerPC the store that updates the stack pointer.
    pub site: Site,
    /// The thread's number.
    pub thread: u32,
    /// The distance.
    pub bytes: u64,
}

/// What one thread ran between two ticks.
#[derive(Debug)]
pub struct Epoch {
    /// The thread's number.
    pub thread: u32,
    /// All of its instructions, with those of libraries.
    pub instructions: u64,
    /// Whether a tick ended it, and not the end of the thread or the run.
    pub ended_by_tick: bool,
    /// The program's blocks, and how often each ran.
    pub blocks: Vec<(&'static Block, u64)>,
}

/// Data accesses by cache set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetUse {
    /// To the thread's stack.
    pub stack: [u64; CACHE_SETS],
    /// To the heap.
    pub heap: [u64; CACHE_SETS],
    /// To the executable's own memory.
    pub globals: [u64; CACHE_SETS],
}

impl Default for SetUse {
    fn default() -> Self {
        Self { stack: [0; CACHE_SETS], heap: [0; CACHE_SETS], globals: [0; CACHE_SETS] }
    }
}

/// Everything that an observer noted. The work of the runtime and of allocators is left out.
#[derive(Debug, Default)]
pub struct Sightings {
    /// Each thread's epochs, in order.
    pub epochs: Vec<Epoch>,
    /// Each thread's stack.
    pub stacks: Vec<Stack>,
    /// The frames that the program's functions opened, in order.
    pub openings: Vec<Opening>,
    /// First accesses.
    pub touches: Vec<Touch>,
    /// Those of [`super::Map::allocators`] that were called.
    pub allocators: BTreeSet<u64>,
    /// All accesses, by cache set.
    pub sets: SetUse,
}
