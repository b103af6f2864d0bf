//! The 64-bit instructions that Unicorn lacks or miscomputes. Those that compilers emit for ordinary C are
//! replaced or carried out here, and the others refused.

use gimbal_machine::Access;
use unicorn_engine_sys::RegisterPPC::{CR0, FPSCR};

use super::narrowing::{Narrowing, flag, signalled};
use super::{Power, field, general, set_field};
use crate::arch::Hazard;
use crate::memory::Memory;

const ILLEGAL: u32 = 0;
const NOP: u32 = 0x6000_0000;
/// The extended opcode of the one conversion here that is scalar.
const XSCVDPSP: usize = 265;
const FCMPU: u32 = 63 << 26;
const FCMPO: u32 = FCMPU | 32 << 1;

/// Fields of the floating-point status register.
const INVALID_COMPARISON: u64 = 1 << 31 | 1 << 19;
const CONDITION_SHIFT: u32 = 12;

#[derive(Clone, Copy)]
struct Word(u32);

/// What is wrong with an instruction.
enum Flaw {
    /// `xscmpudp` and `xscmpodp` call a NaN greater as well as unordered.
    Compare {
        is_ordered: bool,
    },
    /// `xsmaxcdp` and `xsmincdp` take the wrong half of the register file.
    Choose {
        greater: bool,
    },
    /// `xscvdpsp` and the vector conversions to 32 bits leave out the second copy of a result, which GCC reads.
    Narrow(Narrowing),
    /// `lxvwsx` is missing.
    LoadEverywhere,
    /// So are the checks of return addresses, which a POWER9 ignores.
    Ignored,
    Refused(&'static str),
}

impl Word {
    fn bits(self, shift: u32, width: u32) -> usize {
        (self.0 >> shift & ((1 << width) - 1)) as usize
    }

    /// The vector-scalar registers of the result and of the two operands.
    fn registers(self) -> [usize; 3] {
        [(21, 0), (16, 2), (11, 1)].map(|(low, high)| self.bits(low, 5) | self.bits(high, 1) << 5)
    }

    fn flaw(self) -> Option<Flaw> {
        let extended = self.bits(1, 10);
        Some(match (self.bits(26, 6), extended) {
            (60, _) => match extended >> 2 {
                code @ (35 | 43) => Flaw::Compare { is_ordered: code == 43 },
                code @ (128 | 136) => Flaw::Choose { greater: code == 128 },
                144 | 152 => Flaw::Refused("xsmaxjdp or xsminjdp"),
                _ => Flaw::Narrow(match extended >> 1 {
                    XSCVDPSP | 393 => Narrowing::DoubleToFloat,
                    216 => Narrowing::DoubleToSigned,
                    200 => Narrowing::DoubleToUnsigned,
                    440 => Narrowing::SignedToFloat,
                    424 => Narrowing::UnsignedToFloat,
                    _ => return None,
                }),
            },
            (31, 364) => Flaw::LoadEverywhere,
            (31, 658 | 690 | 722 | 754) => Flaw::Ignored,
            (31, 425 | 937) => Flaw::Refused("divde"),
            (31, 74 | 282 | 314) => Flaw::Refused("a decimal instruction"),
            (59 | 63, _) if matches!(extended % 32, 2 | 3) => Flaw::Refused("a decimal instruction"),
            (63, 388 | 420 | 452 | 484) => Flaw::Refused("a multiply-add of 128-bit floats"),
            (63, 836) if self.bits(16, 5) == 20 => Flaw::Refused("a conversion of a 128-bit float to double"),
            (4, _) => match self.bits(0, 11) {
                133 | 197 | 389 => Flaw::Refused("a vector rotation with a mask"),
                1409 | 1921 if self.bits(16, 5) == 2 => Flaw::Refused("a decimal instruction"),
                code if code % 64 == 35 => Flaw::Refused("vmsumudm"),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn hazard(self) -> Option<Hazard> {
        let replacement = match (self.flaw()?, self.registers()) {
            (Flaw::Refused(what), _) => return Some(Hazard::Unsupported(what)),
            (Flaw::Ignored, _) => NOP,
            // The first 32 registers are also the floating-point ones.
            (Flaw::Compare { is_ordered }, [_, ..32, ..32]) => {
                self.0 & 0x039f_f800 | if is_ordered { FCMPO } else { FCMPU }
            }
            _ => ILLEGAL,
        };
        Some(Hazard::Replaced(replacement.to_le_bytes().into()))
    }
}

/// The first hazard in the little-endian `code`, and its offset.
pub fn first_hazard(code: &[u8]) -> Option<(u64, Hazard)> {
    let words = code.as_chunks().0.iter().map(|&bytes| Word(u32::from_le_bytes(bytes)));
    (0..).step_by(4).zip(words).find_map(|(offset, word)| Some((offset, word.hazard()?)))
}

impl Power {
    /// Does what `instruction` does, which [`first_hazard`] had replaced with an illegal one.
    pub(super) fn repair(&self, instruction: u32, memory: &Memory) -> Result<Vec<Access>, u64> {
        let (word, mut context) = (Word(instruction), self.cpu.context());
        let [result, first, second] = word.registers().map(|number| self.vectors + 16 * number);
        let [a, b] = [first, second].map(|offset| f64::from_bits(field(&context, offset + 8, 8)));
        let status = self.cpu.get(FPSCR as i32);
        let signalled = signalled(a) | signalled(b);
        let ([high, low], raised, access) = match word.flaw() {
            Some(Flaw::Compare { is_ordered }) => {
                let condition = a.partial_cmp(&b).map_or(1, |order| [8, 2, 4][(order as i8 + 1) as usize]);
                let raised = signalled | flag(is_ordered && condition == 1, INVALID_COMPARISON);
                self.cpu.set(CR0 as i32 + word.bits(23, 3) as i32, condition);
                let others = status & !(15 << CONDITION_SHIFT);
                self.cpu.set(FPSCR as i32, others | condition << CONDITION_SHIFT | raised);
                return Ok(Vec::new());
            }
            Some(Flaw::Choose { greater }) => {
                let takes_first = if greater { a > b } else { a < b };
                ([if takes_first { a } else { b }.to_bits(), 0], signalled, None)
            }
            Some(Flaw::Narrow(narrowing)) => {
                let is_scalar = word.bits(2, 9) == XSCVDPSP;
                let operands = [b.to_bits(), flag(!is_scalar, field(&context, second, 8))];
                let [high, low] = operands.map(|operand| narrowing.apply(operand, status));
                ([high.0, low.0], high.1 | low.1, None)
            }
            _ => {
                let (base, index) = (word.bits(16, 5), self.cpu.get(general(word.bits(11, 5))));
                let address = index.wrapping_add(if base == 0 { 0 } else { self.cpu.get(general(base)) });
                let loaded = memory.number(address, 4).map_err(|_| address)?;
                ([loaded * 0x1_0000_0001; 2], 0, Some(Access { address, size: 4, is_store: false }))
            }
        };
        set_field(&mut context, result + 8, 8, high);
        set_field(&mut context, result, 8, low);
        // SAFETY: only a vector-scalar register has changed.
        unsafe { self.cpu.set_context(&mut context) };
        self.cpu.set(FPSCR as i32, status | raised);
        Ok(access.into_iter().collect())
    }
}
