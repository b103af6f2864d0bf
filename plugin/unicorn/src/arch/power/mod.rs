//! PowerPC: 64 bits little-endian, and 32 bits big-endian.

mod narrowing;
mod repair;

use gimbal_machine::Access;
use unicorn_engine_sys::RegisterPPC::{CR, CR0, CTR, FPR0, FPSCR, LR, MSR, PC, R0, XER};

use super::{Architecture, Delivery, Hazard, Record, Roles, Trap};
use crate::cpu::Cpu;
use crate::failure::Outcome;
use crate::guard::Fault;
use crate::memory::Memory;
use crate::target::Target;

const fn general(number: usize) -> i32 {
    R0 as i32 + number as i32
}

/// The places in `struct pt_regs` of the registers after the general ones.
const SPECIAL: [(usize, i32); 4] = [(32, PC as i32), (35, CTR as i32), (36, LR as i32), (38, CR as i32)];
const SAVED_XER: usize = 37;
/// The bits of XER that Unicorn keeps in a word each, after the rest of it.
const XER_BITS: [u32; 5] = [31, 30, 29, 19, 18];

/// The extended opcodes of `stwcx.` and its relatives.
const CONDITIONAL_STORES: [u64; 5] = [150, 182, 214, 694, 726];

/// Offsets in a `ucontext_t`.
struct Layout {
    stack: usize,
    mask: usize,
    /// The pointer to the registers, and the registers themselves.
    pointer: usize,
    registers: usize,
    /// From the general registers to the floating-point and the vector ones, and to the end.
    floats: usize,
    vectors: usize,
    end: usize,
    /// From a handler's stack pointer to the context.
    gap: u64,
}

const LAYOUT_64: Layout = Layout {
    stack: 16,
    mask: 40,
    pointer: 224,
    registers: 232,
    floats: 384,
    vectors: 664,
    end: 1464,
    gap: 128,
};
const LAYOUT_32: Layout =
    Layout { stack: 8, mask: 52, pointer: 48, registers: 192, floats: 192, vectors: 464, end: 992, gap: 208 };
/// From the general registers to the pointer to the vector ones, and from those to the other halves of the
/// floating-point ones. Only 64 bits have these.
const VECTOR_POINTER: usize = 648;
const LOW_HALVES: usize = 34 * 16;

pub struct Power {
    cpu: Cpu,
    layout: &'static Layout,
    /// Where Unicorn's context has XER and the 64 vector-scalar registers, which it does not offer whole.
    xer: usize,
    vectors: usize,
}

/// The number of `size` bytes at `offset` of Unicorn's context.
fn field(context: &[u8], offset: usize, size: usize) -> u64 {
    Target::X86_64.decode(&context[offset..][..size])
}

fn set_field(context: &mut [u8], offset: usize, size: usize, value: u64) {
    Target::X86_64.encode(value, &mut context[offset..][..size]);
}

impl Power {
    pub fn new(cpu: Cpu) -> Result<Self, String> {
        const USER_FLOAT_AND_VECTORS: u64 = 1 << 14 | 1 << 13 | 1 << 25;
        const WIDE_LITTLE_AND_VSX: u64 = 1 << 63 | 1 | 1 << 23;
        let (layout, mode) =
            if cpu.target == Target::Ppc { (&LAYOUT_32, 0) } else { (&LAYOUT_64, WIDE_LITTLE_AND_VSX) };
        cpu.set(MSR as i32, USER_FLOAT_AND_VECTORS | mode);
        let (xer, first_float) = (cpu.find_in_context(XER as i32)?, cpu.find_in_context(FPR0 as i32)?);
        Ok(Self { cpu, layout, xer, vectors: first_float - 8 })
    }

    fn is_wide(&self) -> bool {
        self.cpu.target == Target::Ppc64le
    }

    /// Each named register with its offset among the saved ones.
    fn named(&self) -> impl Iterator<Item = (usize, i32)> {
        let word = self.cpu.target.word();
        (0..32)
            .map(|number| (number, general(number)))
            .chain(SPECIAL)
            .map(move |(place, name)| (place * word, name))
    }

    /// Each half of a vector-scalar register: its offset among the saved registers, and in Unicorn's context.
    fn halves(&self) -> Vec<(usize, usize)> {
        let Layout { floats, vectors, .. } = *self.layout;
        let (high, low) = if self.is_wide() { (8, 0) } else { (0, 8) };
        let mut halves = Vec::new();
        for number in 0..32 {
            let (scalar, vector) = (self.vectors + 16 * number, self.vectors + 16 * (32 + number));
            halves.extend([(floats + 8 * number, scalar + 8), (vectors + 16 * number + high, vector + 8)]);
            halves.push((vectors + 16 * number + low, vector));
            halves.extend(self.is_wide().then_some((vectors + LOW_HALVES + 8 * number, scalar)));
        }
        halves
    }

    /// All registers, to be put at `address`.
    fn save(&self, address: u64) -> Record {
        let (word, context) = (self.cpu.target.word(), self.cpu.context());
        let mut record = Record::new(self.cpu.target, self.layout.end);
        self.named().for_each(|(offset, register)| record.set(offset, word, self.cpu.get(register)));
        self.halves().into_iter().for_each(|(offset, held)| record.set(offset, 8, field(&context, held, 8)));
        let bits = XER_BITS
            .into_iter()
            .zip(1..)
            .map(|(bit, place)| field(&context, self.xer + place * word, word) << bit);
        record.set(SAVED_XER * word, word, bits.fold(self.cpu.get(XER as i32), |xer, bit| xer | bit));
        record.set(self.layout.floats + 32 * 8, 8, self.cpu.get(FPSCR as i32));
        if self.is_wide() {
            record.set(VECTOR_POINTER, 8, address.wrapping_add(self.layout.vectors as u64));
        }
        record
    }

    /// Restores the registers of the `ucontext_t` at `address`, and gives its signal mask.
    fn restore(&self, memory: &Memory, address: u64) -> Outcome {
        let (layout, word) = (self.layout, self.cpu.target.word());
        let head = Record::read(memory, address, layout.registers)?;
        let registers =
            if self.is_wide() { address + layout.registers as u64 } else { head.get(layout.pointer, word) };
        let (record, mut context) = (Record::read(memory, registers, layout.end)?, self.cpu.context());
        let mut xer = record.get(SAVED_XER * word, word);
        for (bit, place) in XER_BITS.into_iter().zip(1..) {
            set_field(&mut context, self.xer + place * word, word, xer >> bit & 1);
            xer &= !(1 << bit);
        }
        self.halves()
            .into_iter()
            .for_each(|(offset, held)| set_field(&mut context, held, 8, record.get(offset, 8)));
        // SAFETY: only XER and the vector-scalar registers have changed.
        unsafe { self.cpu.set_context(&mut context) };
        self.cpu.set(XER as i32, xer);
        self.cpu.set(FPSCR as i32, record.get(layout.floats + 32 * 8, 8));
        self.named().for_each(|(offset, register)| self.cpu.set(register, record.get(offset, word)));
        self.cpu.set(PC as i32, self.cpu.get(PC as i32) & !3);
        Ok(head.mask(layout.mask))
    }
}

impl Architecture for Power {
    fn roles(&self) -> Roles {
        Roles {
            pc: PC as i32,
            stack: general(1),
            arguments: [3, 4, 5].map(general),
            result: general(3),
            call: general(0),
            call_arguments: [3, 4, 5, 6, 7, 8].map(general),
        }
    }

    fn call_size(&self) -> u64 {
        4
    }

    fn red_zone(&self) -> u64 {
        512
    }

    /// `addi r1,r1,128` on 64 bits, and `li r0,172; sc`, which unwinders know. Then `b .+4; sc`.
    fn own_code(&self) -> (Vec<u8>, u64) {
        let words = [0x3821_0080u32, 0x3800_00ac, 0x4400_0002, 0x4800_0004, 0x4400_0002];
        let bytes: Vec<_> = match self.is_wide() {
            true => words.into_iter().flat_map(u32::to_le_bytes).collect(),
            false => words.into_iter().skip(1).flat_map(u32::to_be_bytes).collect(),
        };
        let jump = bytes.len() as u64 - 8;
        (bytes, jump)
    }

    fn start(&self, entry: u64, stack: u64) {
        self.cpu.set(PC as i32, entry & !3);
        self.cpu.set(general(12), entry);
        self.cpu.set(general(1), stack);
    }

    fn set_result(&self, result: Result<u64, i32>) {
        self.cpu.set(general(3), result.unwrap_or_else(|errno| errno as u64));
        self.cpu.set(CR0 as i32, self.cpu.get(CR0 as i32) & !1 | u64::from(result.is_err()));
    }

    fn first_hazard(&self, code: &[u8]) -> Option<(u64, Hazard)> {
        if self.is_wide() { repair::first_hazard(code) } else { None }
    }

    /// Those are the conditional stores.
    fn has_atomic(&self, code: &[u8]) -> bool {
        let mut words = code.chunks(4).map(|word| self.cpu.target.decode(word));
        words.any(|word| word >> 26 == 31 && CONDITIONAL_STORES.contains(&(word >> 1 & 0x3ff)))
    }

    /// Traps also take a `prctl`, which is refused.
    fn expects_float_traps(&self) -> bool {
        false
    }

    fn carry_out(&self, instruction: &[u8], memory: &mut Memory) -> Result<Vec<Access>, u64> {
        self.repair(self.cpu.target.decode(instruction) as u32, memory)
    }

    fn exception(&mut self, number: u32, memory: &Memory) -> Trap {
        const ALIGNMENT: u32 = 5;
        const SYSTEM_CALL: u32 = 8;
        /// `mfpvr`, which tells a POWER9 from a 7400.
        const READ_VERSION: u64 = 0x7c1f_42a6;
        if number == SYSTEM_CALL {
            return Trap::SystemCall;
        }
        // Unicorn steps over the instruction, whatever the exception.
        let pc = self.cpu.get(PC as i32).wrapping_sub(4);
        let instruction = self.cpu.target.decode(&memory.fetched_code(pc, 4));
        if instruction & !(31 << 21) == READ_VERSION {
            let version = if self.is_wide() { 0x004e_1200 } else { 0x000c_0209 };
            self.cpu.set(general(instruction as usize >> 21 & 31), version);
            return Trap::Emulated;
        }
        self.cpu.set(PC as i32, pc);
        let signal = match (instruction >> 26, instruction >> 1 & 0x3ff) {
            _ if number == ALIGNMENT => libc::SIGBUS,
            (2 | 3, _) | (31, 4 | 68) => libc::SIGTRAP,
            _ => libc::SIGILL,
        };
        Trap::Fault(Fault { signal, code: 1, pc, address: pc })
    }

    fn enter_handler(&self, memory: &mut Memory, delivery: &Delivery) -> Outcome<()> {
        let (layout, word, info_size) = (self.layout, self.cpu.target.word(), delivery.info.len() as u64);
        let size = (layout.registers + layout.end) as u64;
        let context = delivery.top.saturating_sub(size + info_size) & !15;
        let info = if self.is_wide() { context + size } else { context.wrapping_sub(info_size) };
        let (stack, registers) = (context.wrapping_sub(layout.gap), context + layout.registers as u64);
        let mut head = Record::new(memory.target, layout.registers);
        head.put(layout.stack, &delivery.stack);
        head.set_mask(layout.mask, delivery.mask);
        head.set(layout.pointer, word, registers);
        memory.write(context, &[head.bytes, self.save(registers).bytes].concat())?;
        memory.write(info, &delivery.info)?;
        memory.set_number(stack, word, self.cpu.get(general(1)))?;
        for (number, value) in [(3, delivery.signal as u64), (4, info), (5, context)] {
            self.cpu.set(general(number), value);
        }
        self.cpu.set(LR as i32, delivery.restorer);
        self.cpu.set(FPSCR as i32, 0);
        self.start(delivery.handler, stack);
        Ok(())
    }

    fn leave_handler(&self, memory: &Memory) -> Outcome {
        let gap = if self.is_wide() { 0 } else { self.layout.gap };
        self.restore(memory, self.cpu.get(general(1)) + gap)
    }

    fn swap_context(&self, memory: &mut Memory, old: u64, new: u64, mask: u64) -> Outcome {
        self.set_result(Ok(0));
        if old != 0 {
            let (registers, word) = ((old + self.layout.registers as u64) & !15, memory.target.word());
            let mut head = Record::read(memory, old, self.layout.mask + 8)?;
            head.set(self.layout.pointer, word, registers);
            head.set_mask(self.layout.mask, mask);
            memory.write(old, &head.bytes)?;
            memory.write(registers, &self.save(registers).bytes)?;
        }
        if new == 0 { Ok(mask) } else { self.restore(memory, new) }
    }
}

/// Whether `code` has an instruction whose number of accesses depends on data: a conditional store, or a
/// load or store of a string, of several words, with a length, or of a whole line.
pub fn accesses_vary(target: Target, code: &[u8]) -> bool {
    code.chunks(4).map(|word| target.decode(word)).any(|instruction| match instruction >> 26 {
        31 => CONDITIONAL_STORES
            .iter()
            .chain(&[533, 597, 661, 725, 269, 301, 397, 429, 1014])
            .any(|&extended| extended == instruction >> 1 & 0x3ff),
        primary => matches!(primary, 46 | 47),
    })
}
