//! x86-64.

mod code;
mod repair;

use gimbal_machine::Access;
use unicorn_engine_sys::RegisterX86::{self, *};

pub use self::code::{accesses_vary, missing_instruction, sizes};
use super::{Architecture, Delivery, Hazard, Record, Roles, Trap};
use crate::cpu::Cpu;
use crate::failure::Outcome;
use crate::guard::Fault;
use crate::memory::Memory;

/// The registers of `struct sigcontext`, in its order.
const SAVED: [RegisterX86; 18] =
    [R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP, EFLAGS];
/// The flags that a handler may change in its frame: all arithmetic ones, and the direction.
const USER_FLAGS: u64 = 0xcd5;
const INITIAL_FLAGS: u64 = 0x202;

/// Offsets in `ucontext_t`, and its size.
const STACK: usize = 16;
const REGISTERS: usize = 40;
const FLOAT_POINTER: usize = 224;
const MASK: usize = 296;
const CONTEXT_SIZE: usize = 304;
/// The size of what `fxsave` writes.
const FLOAT_SIZE: usize = 512;
/// The flags of exceptions that QEMU numbers as MXCSR does: all but that of a denormal operand.
const SSE_EXCEPTIONS: u8 = 0x3d;

pub struct X86 {
    cpu: Cpu,
    /// The context of a processor that has had no exception.
    untroubled: Vec<u8>,
    /// Where a context has the exceptions that SSE has raised.
    sse_flags: usize,
}

impl X86 {
    pub fn new(cpu: Cpu) -> Result<Self, String> {
        // They are the third of the eight bytes of QEMU's `float_status`, which MXCSR follows.
        let sse_flags = cpu.find_in_context(MXCSR as i32)? - 6;
        let processor = Self { cpu, untroubled: cpu.context(), sse_flags };
        processor.reset_controls();
        Ok(processor)
    }

    fn get(&self, register: RegisterX86) -> u64 {
        self.cpu.get(register as i32)
    }

    fn set(&self, register: RegisterX86, value: u64) {
        self.cpu.set(register as i32, value);
    }

    /// Sets the flags and floating-point modes with which a program and a handler start.
    fn reset_controls(&self) {
        for (register, value) in [(EFLAGS, INITIAL_FLAGS), (FPCW, 0x37f), (FPSW, 0), (FPTAG, 0xffff)] {
            self.set(register, value);
        }
        self.set_sse_status(0x1f80);
    }

    /// MXCSR, with the exceptions that Unicorn leaves out of it.
    fn sse_status(&self) -> u64 {
        self.get(MXCSR) | u64::from(self.cpu.context()[self.sse_flags] & SSE_EXCEPTIONS)
    }

    fn set_sse_status(&self, status: u64) {
        let mut context = self.cpu.context();
        context[self.sse_flags] = status as u8 & SSE_EXCEPTIONS;
        // SAFETY: only flags have changed.
        unsafe { self.cpu.set_context(&mut context) };
        self.set(MXCSR, status);
    }

    /// The `count` registers from `first` on, each with its offset in what `fxsave` writes.
    fn wide_registers(first: RegisterX86, count: usize) -> impl Iterator<Item = (i32, usize)> {
        (first as i32..).zip((if first == ST0 { 32 } else { 160 }..).step_by(16)).take(count)
    }

    fn save_wide(&self, record: &mut Record, first: RegisterX86, count: usize) {
        for (register, offset) in Self::wide_registers(first, count) {
            record.put(offset, &self.cpu.get_wide(register).to_le_bytes());
        }
    }

    fn restore_wide(&self, record: &Record, first: RegisterX86, count: usize) {
        for (register, offset) in Self::wide_registers(first, count) {
            let [low, high] = [offset, offset + 8].map(|offset| u128::from(record.get(offset, 8)));
            self.cpu.set_wide(register, high << 64 | low);
        }
    }

    /// What `fxsave` writes, with zeros for SSE.
    fn save_x87(&self) -> Record {
        let mut record = Record::new(self.cpu.target, FLOAT_SIZE);
        let tags = self.get(FPTAG);
        record.set(0, 2, self.get(FPCW));
        record.set(2, 2, self.get(FPSW));
        record.set(4, 1, (0..8).map(|index| u64::from(tags >> (2 * index) & 3 != 3) << index).sum());
        self.save_wide(&mut record, ST0, 8);
        record
    }

    fn restore_x87(&self, record: &Record) {
        let in_use = record.get(4, 1);
        self.set(FPCW, record.get(0, 2));
        self.set(FPSW, record.get(2, 2));
        self.set(FPTAG, (0..8).map(|index| (!in_use >> index & 1) * (3 << (2 * index))).sum());
        self.restore_wide(record, ST0, 8);
    }

    fn save_float(&self) -> Record {
        let mut record = self.save_x87();
        record.set(24, 4, self.sse_status());
        self.save_wide(&mut record, XMM0, 16);
        record
    }

    fn restore_float(&self, record: &Record) {
        self.restore_x87(record);
        self.set_sse_status(record.get(24, 4));
        self.restore_wide(record, XMM0, 16);
    }

    /// Unicorn remembers an exception for ever, and would make the next one a double fault.
    fn forget_exception(&mut self) {
        let float = self.save_float();
        let values: Vec<_> =
            SAVED.into_iter().chain([FS_BASE, GS_BASE]).map(|name| (name, self.get(name))).collect();
        // SAFETY: the context is as Unicorn gave it.
        unsafe { self.cpu.set_context(&mut self.untroubled) };
        values.into_iter().for_each(|(register, value)| self.set(register, value));
        self.restore_float(&float);
    }
}

impl Architecture for X86 {
    fn roles(&self) -> Roles {
        Roles {
            pc: RIP as i32,
            stack: RSP as i32,
            arguments: [RDI, RSI, RDX].map(|register| register as i32),
            result: RAX as i32,
            call: RAX as i32,
            call_arguments: [RDI, RSI, RDX, R10, R8, R9].map(|register| register as i32),
        }
    }

    fn call_size(&self) -> u64 {
        2
    }

    fn red_zone(&self) -> u64 {
        128
    }

    /// `mov $15, %rax; syscall`, which unwinders know, and `jmp .+2; syscall`.
    fn own_code(&self) -> (Vec<u8>, u64) {
        (vec![0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05, 0xeb, 0x00, 0x0f, 0x05], 9)
    }

    fn start(&self, entry: u64, stack: u64) {
        self.set(RIP, entry);
        self.set(RSP, stack);
    }

    fn set_result(&self, result: Result<u64, i32>) {
        self.set(RAX, result.unwrap_or_else(|errno| -errno as u64));
    }

    fn first_hazard(&self, code: &[u8]) -> Option<(u64, Hazard)> {
        code::first_hazard(code)
    }

    fn has_atomic(&self, code: &[u8]) -> bool {
        code::has_atomic(code)
    }

    fn expects_float_traps(&self) -> bool {
        self.has_unmasked_exception()
    }

    fn carry_out(&self, instruction: &[u8], memory: &mut Memory) -> Result<Vec<Access>, u64> {
        self.repair(&code::decode(instruction, self.get(RIP)), memory)
    }

    fn exception(&mut self, number: u32, _: &Memory) -> Trap {
        const INTEGER_DIVISION: i32 = 1;
        self.forget_exception();
        let (signal, code) = match number {
            0 => (libc::SIGFPE, INTEGER_DIVISION),
            1 | 3 => (libc::SIGTRAP, libc::SI_KERNEL),
            16 | 19 => (libc::SIGFPE, libc::SI_KERNEL),
            _ => (libc::SIGSEGV, libc::SI_KERNEL),
        };
        Trap::Fault(Fault { signal, code, pc: self.get(RIP), address: self.get(RIP) })
    }

    fn enter_handler(&self, memory: &mut Memory, delivery: &Delivery) -> Outcome<()> {
        let float = delivery.top.saturating_sub(FLOAT_SIZE as u64) & !63;
        let context = float.saturating_sub((CONTEXT_SIZE + delivery.info.len()) as u64) & !15;
        let mut record = Record::new(memory.target, CONTEXT_SIZE);
        for (index, register) in SAVED.into_iter().enumerate() {
            record.set(REGISTERS + 8 * index, 8, self.get(register));
        }
        record.put(STACK, &delivery.stack);
        record.set(FLOAT_POINTER, 8, float);
        record.set_mask(MASK, delivery.mask);
        let frame = context.wrapping_sub(8);
        memory.write(float, &self.save_float().bytes)?;
        memory
            .write(frame, &[&delivery.restorer.to_le_bytes()[..], &record.bytes, &delivery.info].concat())?;
        self.reset_controls();
        self.set(RAX, 0);
        self.set(RDI, delivery.signal as u64);
        self.set(RSI, context + CONTEXT_SIZE as u64);
        self.set(RDX, context);
        self.start(delivery.handler, frame);
        Ok(())
    }

    fn leave_handler(&self, memory: &Memory) -> Outcome {
        let record = Record::read(memory, self.get(RSP), CONTEXT_SIZE)?;
        match record.get(FLOAT_POINTER, 8) {
            0 => self.reset_controls(),
            float => self.restore_float(&Record::read(memory, float, FLOAT_SIZE)?),
        }
        for (index, register) in SAVED.into_iter().enumerate() {
            let value = record.get(REGISTERS + 8 * index, 8);
            self.set(register, if register == EFLAGS { value & USER_FLAGS | INITIAL_FLAGS } else { value });
        }
        Ok(record.mask(MASK))
    }
}

/// Answers `cpuid` as QEMU's Westmere does, if it asks for features or caches: that is the last processor without VEX.
/// Inside, Unicorn stays a Haswell, so that `lzcnt` and `tzcnt` are not taken for `bsr` and `bsf`.
pub fn identify(cpu: Cpu) -> bool {
    let answer = match cpu.get(EAX as i32) {
        0 => [0xb, 0x756e_6547, 0x6c65_746e, 0x4965_6e69],
        1 => [0x2_06c1, 0x800, 0x8298_2203, 0x078b_fbfd],
        2 => [1, 0, 0x4d, 0x2c_307d],
        4 if cpu.get(ECX as i32) == 3 => [0x163, 0x3c0_003f, 0x3fff, 6],
        7 | 0xd => [0; 4],
        0x8000_0001 => [0x2_06c1, 0, 1, 0x2010_0800],
        _ => return false,
    };
    [RAX, RBX, RCX, RDX]
        .into_iter()
        .zip(answer)
        .for_each(|(register, value)| cpu.set(register as i32, value));
    true
}

/// `arch_prctl`'s register for the base of FS or GS.
pub fn segment_base(is_fs: bool) -> i32 {
    (if is_fs { FS_BASE } else { GS_BASE }) as i32
}
