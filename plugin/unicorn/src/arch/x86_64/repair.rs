//! The instructions that Unicorn miscomputes and ordinary programs use, carried out here in its place.
//!
//! It computes x87's remainders and transcendental functions in `double`, so the host's processor does those.
//! It keeps SSE's exception flags where `stmxcsr` does not look, although `fma` rounds by them.
//! `cmpxchg8b` and `cmpxchg16b` can fill the flags with garbage, the direction and single-stepping included.
//! `fisttp` saturates, and `dpps` and `dppd` add in another order. `fldcw` is right, but may unmask a trap.

use std::arch::asm;
use std::arch::x86_64::__m128i;

use gimbal_machine::Access;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use unicorn_engine_sys::RegisterX86::*;

use super::{FLOAT_SIZE, X86};
use crate::arch::Hazard;
use crate::failure::Outcome;
use crate::memory::Memory;

/// What `fxsave` writes.
#[repr(align(16))]
struct FloatState([u8; FLOAT_SIZE]);

/// The low bits of x87's control word, which mask its exceptions.
const ALL_MASKED: u8 = 0x3f;
/// MXCSR has the same masks, this much further up.
const SSE_MASKS_SHIFT: u32 = 7;

/// The second byte of `fisttp (%rdi)`.
const TRUNCATE: u8 = 0x0f;

/// Runs an x87 instruction on a state, and gives what it stored.
type Operation = fn(&mut FloatState) -> [u8; 8];

/// Runs the x87 instruction `GROUP OPERATION` on `state`, and gives what it stored at `%rdi`.
fn on_host<const GROUP: u8, const OPERATION: u8>(state: &mut FloatState) -> [u8; 8] {
    let (mut own, control, mut stored) = (FloatState([0; FLOAT_SIZE]), state.0[0], [0; 8]);
    state.0[0] |= ALL_MASKED;
    // SAFETY: all areas are aligned and whole, and the host gets all its registers back. Nothing can trap:
    // the exceptions are masked, and `save_x87` leaves the SSE control register zero.
    unsafe {
        asm!(
            "fxsave [{own}]", "fxrstor [{state}]", ".byte {group}, {operation}", "fxsave [{state}]", "fxrstor [{own}]",
            own = in(reg) &raw mut own,
            state = in(reg) std::ptr::from_mut(state),
            group = const GROUP,
            operation = const OPERATION,
            in("rdi") &raw mut stored,
        );
    }
    state.0[0] = control;
    stored
}

/// The sum of the products of all lanes, in each lane. `status` is MXCSR, and gets the exceptions.
fn dot_product_on_host(is_double: bool, operands: [u128; 2], status: &mut u32) -> u128 {
    let mut own = 0u32;
    *status = *status & 0xffff | u32::from(ALL_MASKED) << SSE_MASKS_SHIFT;
    // SAFETY: any 128 bits are a vector. The host gets its MXCSR back, and nothing can trap: the exceptions
    // are masked, no reserved bit is set, and `hazard` has seen that the host has SSE4.1.
    unsafe {
        let [mut sum, other] = std::mem::transmute::<[u128; 2], [__m128i; 2]>(operands);
        asm!(
            "stmxcsr [{own}]", "ldmxcsr [{status}]", "test {is_double:e}, {is_double:e}", "jz 2f",
            "dppd {sum}, {other}, 0xff", "jmp 3f", "2:", "dpps {sum}, {other}, 0xff", "3:",
            "stmxcsr [{status}]", "ldmxcsr [{own}]",
            own = in(reg) &raw mut own,
            status = in(reg) std::ptr::from_mut(status),
            is_double = in(reg) u32::from(is_double),
            sum = inout(xmm_reg) sum,
            other = in(xmm_reg) other,
        );
        std::mem::transmute::<__m128i, u128>(sum)
    }
}

fn x87_operation(instruction: &Instruction) -> Option<Operation> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Fisttp if instruction.memory_size().size() == 4 => on_host::<0xdb, TRUNCATE>,
        Fisttp if instruction.memory_size().size() == 8 => on_host::<0xdd, TRUNCATE>,
        F2xm1 => on_host::<0xd9, 0xf0>,
        Fyl2x => on_host::<0xd9, 0xf1>,
        Fptan => on_host::<0xd9, 0xf2>,
        Fpatan => on_host::<0xd9, 0xf3>,
        Fxtract => on_host::<0xd9, 0xf4>,
        Fprem1 => on_host::<0xd9, 0xf5>,
        Fprem => on_host::<0xd9, 0xf8>,
        Fyl2xp1 => on_host::<0xd9, 0xf9>,
        Fsincos => on_host::<0xd9, 0xfb>,
        Fscale => on_host::<0xd9, 0xfd>,
        Fsin => on_host::<0xd9, 0xfe>,
        Fcos => on_host::<0xd9, 0xff>,
        _ => return None,
    })
}

/// An invalid instruction as long as `instruction`, if that is one of those above.
pub fn hazard(instruction: &Instruction) -> Option<Hazard> {
    const PREFIX: u8 = 0x66;
    const PUSH_ES: u8 = 0x06;
    use Mnemonic::{Cmpxchg8b, Cmpxchg16b, Dppd, Dpps, Fbstp, Fldcw, Ldmxcsr, Stmxcsr};
    match instruction.mnemonic() {
        Fbstp => return Some(Hazard::Unsupported("fbstp")),
        Dpps | Dppd if !is_x86_feature_detected!("sse4.1") => {
            return Some(Hazard::Unsupported("dpps or dppd"));
        }
        Ldmxcsr | Stmxcsr | Fldcw | Cmpxchg8b | Cmpxchg16b | Dpps | Dppd => {}
        _ => _ = x87_operation(instruction)?,
    }
    Some(Hazard::Replaced([vec![PREFIX; instruction.len() - 1], vec![PUSH_ES]].concat()))
}

impl X86 {
    /// Whether a floating-point exception would trap on a real processor.
    pub(super) fn has_unmasked_exception(&self) -> bool {
        (self.get(FPCW) & self.get(MXCSR) >> SSE_MASKS_SHIFT) as u8 & ALL_MASKED != ALL_MASKED
    }

    /// Does what `instruction` does, which [`hazard`] has replaced.
    pub(super) fn repair(&self, instruction: &Instruction, memory: &mut Memory) -> Result<Vec<Access>, u64> {
        let operand = (0..instruction.op_count()).find(|&index| instruction.op_kind(index) == OpKind::Memory);
        let address = operand.and_then(|operand| {
            instruction.virtual_address(operand, 0, |register, _, _| Some(self.value_of(register)))
        });
        let (address, size) = (address.unwrap_or(0), operand.map_or(0, |_| instruction.memory_size().size()));
        let accesses = |is_store| {
            let starts = (address..).step_by(8).take(size.div_ceil(8));
            starts.map(|address| Access { address, size: size.min(8) as u32, is_store }).collect::<Vec<_>>()
        };
        let (loaded, stored) = (|()| accesses(false), |()| accesses(true));
        let done = match (x87_operation(instruction), instruction.mnemonic()) {
            (Some(operation), _) => self.run_x87(operation, memory, address, size).map(stored),
            (_, Mnemonic::Stmxcsr) => memory.set_number(address, size, self.sse_status()).map(stored),
            (_, Mnemonic::Ldmxcsr) => {
                memory.number(address, size).map(|status| self.set_sse_status(status)).map(loaded)
            }
            (_, Mnemonic::Fldcw) => {
                memory.number(address, size).map(|control| self.set(FPCW, control)).map(loaded)
            }
            (_, Mnemonic::Dpps | Mnemonic::Dppd) => {
                self.dot_product(instruction, memory, address).map(loaded)
            }
            _ => self.exchange(memory, address, size).map(|()| [accesses(false), accesses(true)].concat()),
        };
        done.map_err(|_| address)
    }

    /// The `operation` stores `size` bytes, which may be none.
    fn run_x87(&self, operation: Operation, memory: &mut Memory, address: u64, size: usize) -> Outcome<()> {
        let (mut record, mut state) = (self.save_x87(), FloatState([0; FLOAT_SIZE]));
        state.0.copy_from_slice(&record.bytes);
        let stored = operation(&mut state);
        if size > 0 {
            memory.write(address, &stored[..size])?;
        }
        record.put(0, &state.0);
        self.restore_x87(&record);
        Ok(())
    }

    /// The immediate's high half picks the lanes to multiply, and its low half those that get the sum.
    fn dot_product(&self, instruction: &Instruction, memory: &Memory, address: u64) -> Outcome<()> {
        let is_double = instruction.mnemonic() == Mnemonic::Dppd;
        let width = if is_double { 64 } else { 32 };
        let lanes = |bits: u8| -> u128 {
            let chosen = (0..128 / width).filter(|lane| bits >> lane & 1 != 0);
            chosen.map(|lane| u128::MAX >> (128 - width) << (lane * width)).sum()
        };
        let vector = |register: Register| XMM0 as i32 + register.number() as i32;
        let second = match instruction.op1_kind() {
            OpKind::Memory => {
                u128::from(memory.number(address, 8)?) | u128::from(memory.number(address + 8, 8)?) << 64
            }
            _ => self.cpu.get_wide(vector(instruction.op1_register())),
        };
        let (first, choice) = (vector(instruction.op0_register()), instruction.immediate8());
        let operands = [self.cpu.get_wide(first), second].map(|operand| operand & lanes(choice >> 4));
        let mut status = self.sse_status() as u32;
        self.cpu.set_wide(first, dot_product_on_host(is_double, operands, &mut status) & lanes(choice));
        self.set_sse_status(status.into());
        Ok(())
    }

    /// Compares and exchanges `size` bytes. They are written either way.
    fn exchange(&self, memory: &mut Memory, address: u64, size: usize) -> Outcome<()> {
        const ZERO_FLAG: u64 = 0x40;
        let half = size / 2;
        let pair =
            |registers: [_; 2]| registers.map(|name| self.get(name).to_le_bytes()[..half].to_vec()).concat();
        let found = memory.read(address, size)?;
        let is_equal = found == pair([RAX, RDX]);
        memory.write(address, &if is_equal { pair([RBX, RCX]) } else { found.clone() })?;
        if !is_equal {
            self.set(RAX, memory.target.decode(&found[..half]));
            self.set(RDX, memory.target.decode(&found[half..]));
        }
        self.set(EFLAGS, self.get(EFLAGS) & !ZERO_FLAG | if is_equal { ZERO_FLAG } else { 0 });
        Ok(())
    }

    /// What a `register` adds to an address.
    fn value_of(&self, register: Register) -> u64 {
        let general = [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15];
        match register {
            Register::FS => self.get(FS_BASE),
            Register::GS => self.get(GS_BASE),
            _ if register.is_gpr() => self.get(general[register.number()]),
            _ => 0,
        }
    }
}
