//! What an instruction is known to do with data, so that an emulator need not ask each time that it runs.
//!
//! Only plain integer instructions are listed. A missing one costs time; a wrong one would change counts.

/// The most pushes or pops that count as one [`Usage`]: a function's saved registers, and its return address.
const LONGEST_RUN: u8 = 7;

/// What an instruction does with data each time that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Anything.
    Unknown,
    /// Nothing, or nothing that an instruction before it does not stand for. It cannot fault.
    Nothing,
    /// One load of 1, 2, 4 or 8 bytes.
    Load(u8),
    /// One store of 1, 2, 4 or 8 bytes, or under `rep` any number of them.
    Store(u8),
    /// One load of 1, 2, 4 or 8 bytes, and then a store of them.
    Update(u8),
    /// This many instructions, from this one on, each store the 8 bytes below those of the last.
    Pushes(u8),
    /// This many instructions, from this one on, each load the 8 bytes above those of the last.
    Pops(u8),
}

impl Usage {
    /// Lets the first of each run of pushes or pops, among the instructions of a block, stand for the rest.
    pub fn join(usages: &mut [Self]) {
        let mut first = 0;
        for next in 1..usages.len() {
            match (usages[next], &mut usages[first]) {
                (Self::Pushes(1), Self::Pushes(count)) | (Self::Pops(1), Self::Pops(count))
                    if *count < LONGEST_RUN =>
                {
                    *count += 1;
                    usages[next] = Self::Nothing;
                }
                _ => first = next,
            }
        }
    }
}

pub(super) fn of_x86(bytes: &[u8]) -> Usage {
    use Usage::{Load, Nothing, Pops, Pushes, Store, Unknown, Update};
    const OPERAND_SIZE: u8 = 0x66;
    const REP: u8 = 0xf3;
    // Segments and the size of the address change only the address. `lock` is left out.
    let is_prefix = |byte: &&u8| matches!(**byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | REP);
    let (prefixes, rest) = bytes.split_at(bytes.iter().take_while(is_prefix).count());
    let (rex, opcode) = match *rest {
        [rex @ 0x40..=0x4f, ref opcode @ ..] => (rex, opcode),
        _ => (0, rest),
    };
    let (is_long, is_short) = (rex & 8 != 0, prefixes.contains(&OPERAND_SIZE));
    let full = if is_long { 8 } else { 4 >> u8::from(is_short) };
    // Most opcodes come in pairs, of which the even one works on a byte.
    let size = |opcode: u8| if opcode & 1 == 0 { 1 } else { full };
    let on_memory = |operand: u8, usage| if operand >> 6 == 3 { Nothing } else { usage };
    let variant = |operand: u8| operand >> 3 & 7;
    match *opcode {
        [code @ (0xaa | 0xab)] => Store(size(code)),
        _ if prefixes.contains(&REP) && *opcode != [0xc3] => Unknown,
        [0x70..=0x7f | 0x8d | 0x90 | 0x98 | 0x99 | 0xa8 | 0xa9 | 0xb0..=0xbf | 0xe9 | 0xeb, ..] => Nothing,
        [0x0f, 0x1f | 0x80..=0x8f | 0xc8..=0xcf, ..] => Nothing,
        // Arithmetic: on the accumulator; into a register or only the flags; into memory.
        [code @ ..0x40, ..] if matches!(code & 7, 4 | 5) => Nothing,
        [code @ ..0x40, operand, ..] if matches!(code & 7, 2 | 3) => on_memory(operand, Load(size(code))),
        [code @ (0x38 | 0x39 | 0x84 | 0x85 | 0x8a | 0x8b), operand, ..] => {
            on_memory(operand, Load(size(code)))
        }
        [code @ (0x80 | 0x81 | 0x83), operand, ..] if variant(operand) == 7 => {
            on_memory(operand, Load(size(code)))
        }
        [code @ (0xf6 | 0xf7), operand, ..] if variant(operand) == 0 => on_memory(operand, Load(size(code))),
        [code @ ..0x40, operand, ..] if code & 7 < 2 => on_memory(operand, Update(size(code))),
        [code @ (0x80 | 0x81 | 0x83), operand, ..] => on_memory(operand, Update(size(code))),
        [code @ (0xfe | 0xff), operand, ..] if variant(operand) < 2 => on_memory(operand, Update(size(code))),
        // A division can fault.
        [0xf6 | 0xf7, operand, ..] if variant(operand) >= 6 => Unknown,
        [0xc0 | 0xc1 | 0xd0..=0xd3 | 0xf6 | 0xf7, operand, ..] => on_memory(operand, Unknown),
        [0x69 | 0x6b, operand, ..] | [0x0f, 0x40..=0x4f | 0xaf, operand, ..] => {
            on_memory(operand, Load(full))
        }
        [0x0f, 0xb6 | 0xbe, operand, ..] => on_memory(operand, Load(1)),
        [0x0f, 0xb7 | 0xbf, operand, ..] => on_memory(operand, Load(2)),
        [0x0f, 0x90..=0x9f, operand, ..] => on_memory(operand, Store(1)),
        [code @ (0x88 | 0x89), operand, ..] => on_memory(operand, Store(size(code))),
        [code @ (0xc6 | 0xc7), operand, ..] if variant(operand) == 0 => on_memory(operand, Store(size(code))),
        _ if is_short => Unknown,
        [0x63, operand, ..] => on_memory(operand, Load(4)),
        // After `pop rsp` the next pop is elsewhere.
        [0x5c] if rex & 1 == 0 => Load(8),
        [0x58..=0x5f | 0xc3] => Pops(1),
        [0x50..=0x57 | 0x68 | 0x6a | 0xe8, ..] => Pushes(1),
        [0xff, operand @ 0xc0..=0xff, ..] if variant(operand) == 2 => Pushes(1),
        [0xff, operand, ..] if variant(operand) == 4 => on_memory(operand, Load(8)),
        _ => Unknown,
    }
}

pub(super) fn of_power(word: u32) -> Usage {
    use Usage::{Load, Nothing, Store, Unknown};
    const INDEXED: u32 = 31;
    match (word >> 26, word >> 1 & 0x3ff) {
        (7 | 8 | 10..=16 | 18 | 20 | 21 | 23..=30, _) => Nothing,
        (34 | 35, _) | (INDEXED, 87 | 119) => Load(1),
        (40..=43, _) | (INDEXED, 279 | 311 | 343 | 375) => Load(2),
        (32 | 33 | 48 | 49, _) | (INDEXED, 23 | 55 | 341 | 373) => Load(4),
        (50 | 51, _) | (INDEXED, 21 | 53) => Load(8),
        (38 | 39, _) | (INDEXED, 215 | 247) => Store(1),
        (44 | 45, _) | (INDEXED, 407 | 439) => Store(2),
        (36 | 37 | 52 | 53, _) | (INDEXED, 151 | 183) => Store(4),
        (54 | 55, _) | (INDEXED, 149 | 181) => Store(8),
        (58, _) if word & 3 == 2 => Load(4),
        (58, _) if word & 3 < 2 => Load(8),
        (62, _) if word & 3 < 2 => Store(8),
        _ => Unknown,
    }
}
