//! Changes the fields of a function's code that depend on where things are. `None` means a broken move table.

use gimbal_elf::Target;
use object::{Endian, Endianness};

/// One function's bytes.
pub struct Code<'a> {
    pub bytes: &'a mut [u8],
    pub target: Target,
    pub order: Endianness,
}

impl Code<'_> {
    fn field<const SIZE: usize>(&mut self, offset: usize) -> Option<&mut [u8; SIZE]> {
        self.bytes.get_mut(offset..)?.first_chunk_mut()
    }

    fn word(&self, offset: usize) -> Option<u32> {
        Some(self.order.read_u32_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    /// Sets the bits of a word that are in `mask`.
    fn set_bits(&mut self, offset: usize, mask: u32, value: u32) -> Option<()> {
        let word = self.order.write_u32_bytes(self.word(offset)? & !mask | value & mask);
        self.field(offset).map(|field| *field = word)
    }

    fn add_to_bits(&mut self, offset: usize, mask: u32, distance: u32) -> Option<()> {
        self.set_bits(offset, mask, self.word(offset)?.wrapping_add(distance))
    }

    /// Follows a global that has moved by `distance`. `kind` and `value` are the site's.
    pub fn follow_global(&mut self, offset: usize, kind: u32, value: u32, distance: u32) -> Option<()> {
        const POINTER: u32 = 1;
        const HIGH_HALF: u32 = 3;
        const LOW_HALF: u32 = 4;
        let order = self.order;
        match kind {
            POINTER if self.target != Target::Ppc => self.field(offset).map(|field| {
                *field =
                    order.write_u64_bytes(order.read_u64_bytes(*field).wrapping_add(distance as i32 as u64));
            }),
            ..HIGH_HALF => self.add_to_bits(offset, u32::MAX, distance),
            HIGH_HALF => self
                .field(offset)
                .map(|field| *field = order.write_u16_bytes(high_half(value.wrapping_add(distance)) as u16)),
            LOW_HALF => self.field(offset).map(|field| {
                *field = order.write_u16_bytes(order.read_u16_bytes(*field).wrapping_add(distance as u16));
            }),
            _ => None,
        }
    }

    /// Lengthens a pc-relative field by `distance`.
    pub fn adjust_displacement(&mut self, offset: usize, distance: u32) -> Option<()> {
        const BRANCH_DISPLACEMENT: u32 = 0x03ff_fffc;
        match self.target {
            Target::X86_64 => self.add_to_bits(offset, u32::MAX, distance),
            Target::Ppc if self.word(offset)? >> 26 == EXTENDED => self.adjust_anchored(offset, distance),
            Target::Ppc | Target::Ppc64le => self.add_to_bits(offset, BRANCH_DISPLACEMENT, distance),
        }
    }

    /// The first of the offsets whose instruction is wanted.
    fn find(&self, offsets: impl Iterator<Item = usize>, wanted: impl Fn(u32) -> bool) -> Option<usize> {
        offsets.take(LONGEST_SEQUENCE).find(|&offset| self.word(offset).is_some_and(&wanted))
    }

    /// Position-independent 32-bit PowerPC code takes its own address with the `mflr` at `take`, and adds a
    /// distance that is either in an `addis` and an `addi`, or in a word that an `lwz` loads.
    fn adjust_anchored(&mut self, take: usize, distance: u32) -> Option<()> {
        let base = self.word(take)? >> 21 & 31;
        let uses_base = |word: u32, opcode: u32| word >> 26 == opcode && word >> 16 & 31 == base;
        let after = |offset: usize| (offset + 4..).step_by(4);
        let first =
            self.find(after(take), |word| uses_base(word, ADD_SHIFTED) || uses_base(word, LOAD_WORD))?;
        let first_word = self.word(first)?;
        if first_word >> 26 == LOAD_WORD {
            let anchor =
                self.find((0..=take.checked_sub(4)?).rev().step_by(4), |word| ANCHORS.contains(&word))?;
            return self.add_to_bits(
                (anchor + 4).checked_add_signed((first_word as i16).into())?,
                u32::MAX,
                distance,
            );
        }
        let second = self.find(after(first), |word| uses_base(word, ADD_IMMEDIATE))?;
        let sum = (first_word << 16).wrapping_add(self.word(second)? as i16 as u32).wrapping_add(distance);
        self.set_bits(first, 0xffff, high_half(sum))?;
        self.set_bits(second, 0xffff, sum)
    }
}

const ADD_IMMEDIATE: u32 = 14;
const ADD_SHIFTED: u32 = 15;
const EXTENDED: u32 = 31;
const LOAD_WORD: u32 = 32;
/// `bcl 20,31` and `bl`, to the next word or over it.
const ANCHORS: [u32; 4] = [0x429f_0005, 0x429f_0009, 0x4800_0005, 0x4800_0009];
const LONGEST_SEQUENCE: usize = 256;

/// The low half is added to it with its sign.
fn high_half(value: u32) -> u32 {
    value.wrapping_add(0x8000) >> 16
}
