//! The instructions that Unicorn miscomputes and ordinary programs use, carried out here in its place.
//!
//! It computes x87's remainders and transcendental functions in `double`, so the host's processor does those.
//! It keeps SSE's exception flags where `stmxcsr` does not look, although `fma` rounds by them.
//! `cmpxchg8b` and `cmpxchg16b` can fill the flags with garbage, the direction and single-stepping included.

use std::arch::asm;

use gimbal_machine::Access;
use iced_x86::{Instruction, Mnemonic, Register};
use unicorn_engine_sys::RegisterX86::*;

use super::{FLOAT_SIZE, X86};
use crate::failure::Outcome;
use crate::memory::Memory;

/// What `fxsave` writes.
#[repr(align(16))]
struct FloatState([u8; FLOAT_SIZE]);

/// The low bits of x87's control word, which mask its exceptions.
const ALL_MASKED: u8 = 0x3f;

/// Runs the x87 instruction `D9 OPERATION` on `state`.
fn on_host<const OPERATION: u8>(state: &mut FloatState) {
    let (mut own, control) = (FloatState([0; FLOAT_SIZE]), state.0[0]);
    state.0[0] |= ALL_MASKED;
    // SAFETY: both areas are aligned and whole, and the host gets all its registers back. Nothing can trap:
    // the exceptions are masked, and `save_x87` leaves the SSE control register zero.
    unsafe {
        asm!(
            "fxsave [{own}]", "fxrstor [{state}]", ".byte 0xd9, {operation}", "fxsave [{state}]", "fxrstor [{own}]",
            own = in(reg) &raw mut own,
            state = in(reg) std::ptr::from_mut(state),
            operation = const OPERATION,
        );
    }
    state.0[0] = control;
}

fn x87_operation(mnemonic: Mnemonic) -> Option<fn(&mut FloatState)> {
    use Mnemonic::*;
    Some(match mnemonic {
        F2xm1 => on_host::<0xf0>,
        Fyl2x => on_host::<0xf1>,
        Fptan => on_host::<0xf2>,
        Fpatan => on_host::<0xf3>,
        Fxtract => on_host::<0xf4>,
        Fprem1 => on_host::<0xf5>,
        Fprem => on_host::<0xf8>,
        Fyl2xp1 => on_host::<0xf9>,
        Fsincos => on_host::<0xfb>,
        Fscale => on_host::<0xfd>,
        Fsin => on_host::<0xfe>,
        Fcos => on_host::<0xff>,
        _ => return None,
    })
}

/// An invalid instruction as long as `instruction`, if that is one of those above.
pub fn replacement(instruction: &Instruction) -> Option<Vec<u8>> {
    const PREFIX: u8 = 0x66;
    const PUSH_ES: u8 = 0x06;
    use Mnemonic::{Cmpxchg8b, Cmpxchg16b, Ldmxcsr, Stmxcsr};
    let mnemonic = instruction.mnemonic();
    let is_flawed =
        matches!(mnemonic, Ldmxcsr | Stmxcsr | Cmpxchg8b | Cmpxchg16b) || x87_operation(mnemonic).is_some();
    is_flawed.then(|| [vec![PREFIX; instruction.len() - 1], vec![PUSH_ES]].concat())
}

impl X86 {
    /// Does what `instruction` does, which has a [`replacement`].
    pub(super) fn repair(&self, instruction: &Instruction, memory: &mut Memory) -> Result<Vec<Access>, u64> {
        if let Some(operation) = x87_operation(instruction.mnemonic()) {
            let (mut record, mut state) = (self.save_x87(), FloatState([0; FLOAT_SIZE]));
            state.0.copy_from_slice(&record.bytes);
            operation(&mut state);
            record.put(0, &state.0);
            self.restore_x87(&record);
            return Ok(Vec::new());
        }
        let address = instruction.virtual_address(0, 0, |register, _, _| Some(self.value_of(register)));
        let address = address.unwrap_or(0);
        let word = |is_store| vec![Access { address, size: 4, is_store }];
        let accesses = match instruction.mnemonic() {
            Mnemonic::Stmxcsr => memory.set_number(address, 4, self.sse_status()).map(|()| word(true)),
            Mnemonic::Ldmxcsr => {
                memory.number(address, 4).map(|status| self.set_sse_status(status)).map(|()| word(false))
            }
            _ => self.exchange(memory, address, instruction.memory_size().size()),
        };
        accesses.map_err(|_| address)
    }

    /// Compares and exchanges `size` bytes. They are written either way.
    fn exchange(&self, memory: &mut Memory, address: u64, size: usize) -> Outcome<Vec<Access>> {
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
        let words = |is_store| {
            (address..).step_by(8).take(size / 8).map(move |address| Access { address, size: 8, is_store })
        };
        Ok(words(false).chain(words(true)).collect())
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
