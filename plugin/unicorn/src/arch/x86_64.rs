//! x86-64.

use iced_x86::{Code, Decoder, DecoderOptions, EncodingKind, Instruction};
use unicorn_engine_sys::RegisterX86::{self, *};

use super::{Architecture, Delivery, Record, Roles, Trap};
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

pub struct X86 {
    cpu: Cpu,
    /// The context of a processor that has had no exception.
    untroubled: Vec<u8>,
}

impl X86 {
    pub fn new(cpu: Cpu) -> Self {
        let processor = Self { cpu, untroubled: cpu.context() };
        processor.reset_controls();
        processor
    }

    fn get(&self, register: RegisterX86) -> u64 {
        self.cpu.get(register as i32)
    }

    fn set(&self, register: RegisterX86, value: u64) {
        self.cpu.set(register as i32, value);
    }

    /// Sets the flags and floating-point modes with which a program and a handler start.
    fn reset_controls(&self) {
        for (register, value) in
            [(EFLAGS, INITIAL_FLAGS), (FPCW, 0x37f), (FPSW, 0), (FPTAG, 0xffff), (MXCSR, 0x1f80)]
        {
            self.set(register, value);
        }
    }

    /// The x87 and SSE registers, each with its offset in what `fxsave` writes.
    fn wide_registers() -> impl Iterator<Item = (i32, usize)> {
        (0..8)
            .map(|index| ST0 as i32 + index)
            .chain((0..16).map(|index| XMM0 as i32 + index))
            .zip((32..).step_by(16))
    }

    fn save_float(&self) -> Record {
        let mut record = Record::new(self.cpu.target, FLOAT_SIZE);
        let tags = self.get(FPTAG);
        record.set(0, 2, self.get(FPCW));
        record.set(2, 2, self.get(FPSW));
        record.set(4, 1, (0..8).map(|index| u64::from(tags >> (2 * index) & 3 != 3) << index).sum());
        record.set(24, 4, self.get(MXCSR));
        for (register, offset) in Self::wide_registers() {
            record.put(offset, &self.cpu.get_wide(register).to_le_bytes());
        }
        record
    }

    fn restore_float(&self, record: &Record) {
        let in_use = record.get(4, 1);
        self.set(FPCW, record.get(0, 2));
        self.set(FPSW, record.get(2, 2));
        self.set(FPTAG, (0..8).map(|index| (!in_use >> index & 1) * (3 << (2 * index))).sum());
        self.set(MXCSR, record.get(24, 4));
        for (register, offset) in Self::wide_registers() {
            self.cpu.set_wide(
                register,
                u128::from(record.get(offset + 8, 8)) << 64 | u128::from(record.get(offset, 8)),
            );
        }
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

/// An instruction that Unicorn must not be left to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// It would give a wrong result.
    Unsupported(&'static str),
    /// It would succeed, since Unicorn runs in ring 0.
    Privileged,
}

const VEX: &str = "a VEX instruction (AVX, FMA or BMI)";

fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter()
}

/// The first hazard in the straight-line `code`, and its offset.
pub fn first_hazard(code: &[u8]) -> Option<(u64, Hazard)> {
    let valid = instructions(code).take_while(|instruction| !instruction.is_invalid());
    valid.into_iter().find_map(|instruction| {
        let hazard = match (instruction.code(), instruction.immediate8()) {
            _ if !matches!(instruction.encoding(), EncodingKind::Legacy | EncodingKind::D3NOW) => {
                Hazard::Unsupported(VEX)
            }
            (Code::Sysenter, _) | (Code::Int_imm8, 0x80) => Hazard::Unsupported("a 32-bit system call"),
            (Code::Int_imm8, number) if number != 3 => Hazard::Privileged,
            _ if instruction.is_privileged() => Hazard::Privileged,
            _ => return None,
        };
        Some((instruction.ip(), hazard))
    })
}

/// What the instruction at the start of `code` is, which Unicorn calls invalid, if a real processor has it.
pub fn missing_instruction(code: &[u8]) -> Option<&'static str> {
    let instruction = instructions(code).next().filter(|instruction| !instruction.is_invalid())?;
    match first_hazard(&code[..instruction.len()]) {
        Some((_, Hazard::Unsupported(what))) => Some(what),
        None if !code.windows(2).take(2).any(|pair| matches!(pair, [0x0f, 0x0b | 0xb9 | 0xff])) => {
            Some("an instruction of a later processor")
        }
        _ => None,
    }
}

/// Whether `code` has an instruction whose number of accesses depends on data, other than a `rep`.
pub fn accesses_vary(code: &[u8]) -> bool {
    use iced_x86::Mnemonic::*;
    instructions(code).any(|instruction| {
        let is_masked =
            matches!(instruction.mnemonic(), Maskmovq | Maskmovdqu | Cmpxchg | Cmpxchg8b | Cmpxchg16b);
        is_masked || instruction.is_save_restore_instruction()
    })
}

/// The size of each instruction of a block. One that is invalid ends it.
pub fn sizes(code: &[u8]) -> Vec<u8> {
    let valid = instructions(code).take_while(|instruction| !instruction.is_invalid());
    let mut sizes: Vec<_> = valid.map(|instruction| instruction.len() as u8).collect();
    let mut rest = code.len() - sizes.iter().map(|&size| usize::from(size)).sum::<usize>();
    while rest > 0 {
        sizes.push(rest.min(15) as u8);
        rest -= rest.min(15);
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hazards_are_found_only_at_the_start_of_an_instruction() {
        // mov $0xc0efc5c5, %eax; vpxor %xmm0, %xmm1, %xmm2; andn %eax, %ebx, %ecx; cli
        let code = [0xb8, 0xc5, 0xc5, 0xef, 0xc0, 0xc5, 0xf1, 0xef, 0xd0, 0xc4, 0xe2, 0x60, 0xf2, 0xc8, 0xfa];
        assert_eq!(sizes(&code), [5, 4, 5, 1]);
        assert_eq!(first_hazard(&code[..5]), None);
        assert_eq!(first_hazard(&code), Some((5, Hazard::Unsupported(VEX))));
        assert_eq!(first_hazard(&code[9..]), Some((0, Hazard::Unsupported(VEX))));
        assert_eq!(first_hazard(&code[14..]), Some((0, Hazard::Privileged)));
    }

    #[test]
    fn a_deliberate_trap_is_not_a_missing_instruction() {
        assert_eq!(missing_instruction(&[0x0f, 0x0b, 0x90]), None);
        // sha1msg1 %xmm1, %xmm0
        assert!(missing_instruction(&[0x0f, 0x38, 0xc9, 0xc1]).is_some());
    }
}
