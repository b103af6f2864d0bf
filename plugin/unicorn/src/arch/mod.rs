//! What differs between processors: registers, calling conventions and the frames of signals.

pub mod power;
pub mod x86_64;

use gimbal_machine::Access;

use crate::cpu::Cpu;
use crate::failure::Outcome;
use crate::guard::Fault;
use crate::memory::Memory;
use crate::target::Target;

/// What a signal's frame holds besides registers.
pub struct Delivery {
    pub signal: i32,
    pub handler: u64,
    /// Where the handler returns to.
    pub restorer: u64,
    /// The address below which the frame goes.
    pub top: u64,
    /// The guest's `siginfo_t` and `stack_t`.
    pub info: Vec<u8>,
    pub stack: Vec<u8>,
    /// The signal mask to go back to.
    pub mask: u64,
}

/// The numbers of the registers that every processor has.
#[derive(Clone, Copy)]
pub struct Roles {
    pub pc: i32,
    pub stack: i32,
    /// Those of a function's first arguments and its result.
    pub arguments: [i32; 3],
    pub result: i32,
    /// Those of a system call's number and arguments.
    pub call: i32,
    pub call_arguments: [i32; 6],
}

/// What an exception of the processor means.
pub enum Trap {
    SystemCall,
    /// It was an instruction that Linux carries out for the program, as has now been done.
    Emulated,
    /// The processor is at the instruction at which a handler would resume.
    Fault(Fault),
}

/// An instruction that Unicorn must not be left to run.
#[derive(Debug, PartialEq, Eq)]
pub enum Hazard {
    /// It would give a wrong result.
    Unsupported(&'static str),
    /// It would succeed, since Unicorn runs in ring 0.
    Privileged,
    /// It would give a wrong result, so Unicorn gets these bytes: an instruction that does the same, or an
    /// illegal one, which leads to [`Architecture::carry_out`].
    Replaced(Vec<u8>),
}

/// One processor and its Linux ABI.
pub trait Architecture {
    fn roles(&self) -> Roles;
    /// The size of the instruction that makes a system call.
    fn call_size(&self) -> u64;
    /// How many bytes below the stack pointer a function may use.
    fn red_zone(&self) -> u64;
    /// The code that returns from a signal's handler, and after it, at the offset that is given, code that
    /// jumps and then makes a system call.
    fn own_code(&self) -> (Vec<u8>, u64);
    /// Sets the registers with which a program starts.
    fn start(&self, entry: u64, stack: u64);
    /// Gives a system call's result or error number to the guest.
    fn set_result(&self, result: Result<u64, i32>);
    /// The first hazard in the straight-line `code`, and its offset.
    fn first_hazard(&self, code: &[u8]) -> Option<(u64, Hazard)>;
    /// Whether `code` has an instruction that reads and writes memory as one step.
    fn has_atomic(&self, code: &[u8]) -> bool;
    /// Whether the program has asked that a floating-point exception trap, which in Unicorn none does.
    fn expects_float_traps(&self) -> bool;
    /// Does the work of the replaced `instruction` that the processor is at. Gives the accesses that it made, or
    /// the address that it could not access.
    fn carry_out(&self, instruction: &[u8], memory: &mut Memory) -> Result<Vec<Access>, u64>;
    fn exception(&mut self, number: u32, memory: &Memory) -> Trap;
    /// Writes a signal's frame, and enters its handler.
    fn enter_handler(&self, memory: &mut Memory, delivery: &Delivery) -> Outcome<()>;
    /// Restores the registers in the frame that a handler has returned to, and gives its signal mask.
    fn leave_handler(&self, memory: &Memory) -> Outcome;
    /// PowerPC's `swapcontext`: saves to `old` with the current `mask`, and gives the mask of `new`.
    fn swap_context(&self, _memory: &mut Memory, _old: u64, _new: u64, mask: u64) -> Outcome {
        Ok(mask)
    }
}

/// Puts `cpu` in the state of a Linux process.
pub fn prepare(cpu: Cpu) -> Result<Box<dyn Architecture>, String> {
    Ok(match cpu.target {
        Target::X86_64 => Box::new(x86_64::X86::new(cpu)?),
        Target::Ppc64le | Target::Ppc => Box::new(power::Power::new(cpu)?),
    })
}

/// A structure in the guest's byte order.
struct Record {
    target: Target,
    bytes: Vec<u8>,
}

impl Record {
    fn new(target: Target, size: usize) -> Self {
        Self { target, bytes: vec![0; size] }
    }

    fn read(memory: &Memory, address: u64, size: usize) -> Outcome<Self> {
        Ok(Self { target: memory.target, bytes: memory.read(address, size)? })
    }

    fn get(&self, offset: usize, size: usize) -> u64 {
        self.target.decode(&self.bytes[offset..][..size])
    }

    fn set(&mut self, offset: usize, size: usize, value: u64) {
        self.target.encode(value, &mut self.bytes[offset..][..size]);
    }

    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// A `sigset_t` is words with the low signals first, whatever the byte order.
    fn mask(&self, offset: usize) -> u64 {
        self.get(offset, 4) | self.get(offset + 4, 4) << 32
    }

    fn set_mask(&mut self, offset: usize, mask: u64) {
        self.set(offset, 4, mask);
        self.set(offset + 4, 4, mask >> 32);
    }
}
