//! A thread's open calls, which say whose frame a stack address is in and who asked for a heap block.

use std::sync::{Arc, PoisonError, RwLock};

use super::memory::{Memory, Object, Spot};
use crate::{Block, Exit, Site};

/// A stack pointer further than this below the first one is on another stack.
const DEEPEST_STACK: u64 = 1 << 28;
/// Registers are first seen a few calls deep, so the stack may turn out to start up to this much higher.
const FIRST_FRAMES: u64 = 1 << 16;
/// How far below the stack pointer at its start a block may reach, when it opens a frame.
const NEW_FRAME: u64 = 1 << 18;
/// How many calls tell heap blocks apart. Without optimization, a container's own functions take up to 20.
const CALLS_OF_MALLOC: usize = 2;
const CALLS_OF_NEW: usize = 24;

/// The registers that calls use, at the start of a block.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The stack pointer.
    pub stack: u64,
    /// A function's first arguments.
    pub arguments: [u64; 3],
    /// A function's result.
    pub result: u64,
}

/// How a function of the heap takes its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// The size is first, as for `malloc`.
    Malloc,
    /// The size is the product of two.
    Calloc,
    /// The size is second, as for `realloc`, `aligned_alloc` and `mmap`.
    Realloc,
    /// The size is third, and the block's address is stored through the first.
    PosixMemalign,
    /// It gives back the block that is first.
    Free,
    /// C++'s `operator new`: the size is first, and the caller is often a container.
    New,
}

impl Allocator {
    /// Each, in the order of their numbers.
    pub const ALL: [Self; 6] =
        [Self::Malloc, Self::Calloc, Self::Realloc, Self::PosixMemalign, Self::Free, Self::New];
}

struct Frame {
    /// The stack pointer on entry.
    base: u64,
    /// Where the function is now: for all but the innermost, at a call.
    site: Site,
}

/// The outermost call of an allocator.
struct Request {
    allocator: Allocator,
    arguments: [u64; 3],
    depth: usize,
    calls: Vec<Site>,
}

pub(super) struct Calls {
    /// Entry points, in order.
    allocators: Vec<(u64, Allocator)>,
    memory: Arc<RwLock<Memory>>,
    frames: Vec<Frame>,
    stack: u64,
    previous: Option<&'static Block>,
    request: Option<Request>,
}

impl Calls {
    pub fn new(allocators: &[(u64, Allocator)], memory: Arc<RwLock<Memory>>) -> Self {
        let mut allocators = allocators.to_vec();
        allocators.sort_by_key(|&(address, _)| address);
        Self { allocators, memory, frames: Vec::new(), stack: 0, previous: None, request: None }
    }

    pub fn forget(&mut self) {
        (self.frames, self.previous, self.request) = (Vec::new(), None, None);
    }

    pub fn follow(&mut self, block: &'static Block, registers: Registers, read: impl Fn(u64) -> Option<u64>) {
        let (stack, site) = (registers.stack, block.site(block.sizes.len() - 1));
        let Some(previous) = self.previous.replace(block) else {
            return self.frames.push(Frame { base: stack, site });
        };
        if stack.wrapping_sub(self.frames[0].base) < FIRST_FRAMES {
            self.frames[0].base = stack;
        }
        if self.frames[0].base.wrapping_sub(stack) > DEEPEST_STACK {
            return;
        }
        self.stack = stack;
        let returns = previous.exit == Exit::Return
            || previous.exit == Exit::ConditionalReturn && block.start != previous.end;
        self.leave_frames(returns);
        if let Some(request) = self.request.take_if(|request| request.depth > self.frames.len()) {
            self.finish(request, returns.then_some(registers.result), read);
        }
        match self.frames.last_mut() {
            Some(frame) if !matches!(previous.exit, Exit::Call | Exit::IndirectCall) => frame.site = site,
            _ => self.frames.push(Frame { base: stack, site }),
        }
        if self.request.is_none() {
            self.request = self.begin(block.start, registers.arguments);
        }
    }

    /// Going by the stack pointer also follows `longjmp` and exceptions. A PowerPC call does not move it,
    /// so a return leaves one frame that it merely reaches.
    fn leave_frames(&mut self, mut returns: bool) {
        while let [_, .., innermost] = &self.frames[..] {
            if innermost.base > self.stack || innermost.base == self.stack && !returns {
                return;
            }
            self.frames.pop();
            returns = false;
        }
    }

    fn begin(&self, entry: u64, arguments: [u64; 3]) -> Option<Request> {
        let index = self.allocators.binary_search_by_key(&entry, |&(address, _)| address).ok()?;
        let allocator = self.allocators[index].1;
        let most = if allocator == Allocator::New { CALLS_OF_NEW } else { CALLS_OF_MALLOC };
        let mut calls = Vec::new();
        for frame in self.frames.iter().rev().skip(1).take(most) {
            // A recursion would make an object of each of its paths.
            if !calls.contains(&frame.site) {
                calls.push(frame.site);
            } else if calls.len() >= CALLS_OF_MALLOC {
                break;
            }
        }
        Some(Request { allocator, arguments, depth: self.frames.len(), calls })
    }

    fn finish(&self, request: Request, result: Option<u64>, read: impl Fn(u64) -> Option<u64>) {
        let mut memory = self.memory.write().unwrap_or_else(PoisonError::into_inner);
        let [first, second, third] = request.arguments;
        let (base, size) = match request.allocator {
            Allocator::Malloc | Allocator::New => (result, first),
            Allocator::Calloc => (result, first.saturating_mul(second)),
            Allocator::Realloc => (result, second),
            Allocator::PosixMemalign => {
                (result.filter(|&error| error as u32 == 0).and_then(|_| read(first)), third)
            }
            Allocator::Free => return memory.remove(first),
        };
        if let Some(base) = base.filter(|&base| base != 0) {
            let object = memory.heap_object(request.calls);
            memory.place(object, base, size);
        }
    }

    /// The frame that holds `address`, if this thread's stack does.
    pub fn frame_of(&self, address: u64) -> Option<Spot> {
        let frame = &self.frames[self.frames.partition_point(|frame| frame.base > address).checked_sub(1)?];
        let spot = Spot { object: Object::Stack(frame.site), base: frame.base, ..Spot::other(address) };
        (address >= self.stack.saturating_sub(NEW_FRAME)).then_some(spot)
    }
}
