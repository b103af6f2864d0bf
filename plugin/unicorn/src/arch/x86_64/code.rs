//! What the bytes of a block say about it.

use iced_x86::{Code, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic, OpKind};

use super::repair;
use crate::arch::Hazard;

const VEX: &str = "a VEX instruction (AVX, FMA or BMI)";

/// The first instruction of `code`, which is at `address`.
pub fn decode(code: &[u8], address: u64) -> Instruction {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode()
}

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
            (Code::Cmpxchg_rm32_r32, _) if instruction.op0_kind() == OpKind::Register => {
                Hazard::Unsupported("cmpxchg on a register")
            }
            _ => repair::hazard(&instruction)?,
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

/// Whether `code` has an atomic instruction. An exchange with memory needs no prefix to be one.
pub fn has_atomic(code: &[u8]) -> bool {
    instructions(code).any(|instruction| {
        let exchanges = instruction.mnemonic() == Mnemonic::Xchg && instruction.op0_kind() == OpKind::Memory;
        exchanges || instruction.has_lock_prefix()
    })
}

/// Whether `code` has an instruction whose number of accesses depends on data, other than a `rep`.
pub fn accesses_vary(code: &[u8]) -> bool {
    use iced_x86::Mnemonic::*;
    instructions(code).any(|instruction| {
        let is_masked = matches!(instruction.mnemonic(), Maskmovq | Maskmovdqu | Cmpxchg);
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
