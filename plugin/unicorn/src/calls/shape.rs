//! The kernel's structures, converted between the guest's ABI and the host's.

use crate::failure::Outcome;
use crate::memory::Memory;
use crate::target::Target;

/// The host's ABI.
const HOST: Target = Target::X86_64;

/// A structure, as a letter for each field, with a count in front if it repeats. Fields are aligned by size.
///
/// | Letter | Field |
/// |---|---|
/// | `b`, `h`, `i`, `q` | 1, 2, 4 and 8 bytes |
/// | `l`, `p` | A `long`, and a pointer or a `size_t` |
/// | `u` | An `unsigned long` whose largest value stands for all larger ones |
/// | `n` | A `long` in 8 bytes, of which the rest is padding |
/// | `_` | Padding of 4 bytes that only 64-bit targets have |
#[derive(Clone, Copy, Debug)]
pub struct Shape(pub &'static str);

fn width(letter: u8, target: Target) -> usize {
    match letter {
        b'b' => 1,
        b'h' => 2,
        b'i' => 4,
        b'q' | b'n' => 8,
        b'_' => target.word() - 4,
        _ => target.word(),
    }
}

impl Shape {
    fn letters(self) -> impl Iterator<Item = u8> {
        let mut count = 0;
        self.0.bytes().flat_map(move |byte| {
            let digit = char::from(byte).to_digit(10);
            count = digit.map_or(count, |digit| count * 10 + digit as usize);
            std::iter::repeat_n(byte, if digit.is_some() { 0 } else { std::mem::take(&mut count).max(1) })
        })
    }

    /// The bytes of each field.
    fn fields(self, target: Target) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.letters().scan(0usize, move |end, letter| {
            let start = end.next_multiple_of(width(letter, target).max(1));
            *end = start + width(letter, target);
            Some(start..*end)
        })
    }

    pub fn size(self, target: Target) -> usize {
        let alignment = self.letters().map(|letter| width(letter, target)).max().unwrap_or(1);
        self.fields(target).last().map_or(0, |last| last.end).next_multiple_of(alignment)
    }

    pub fn encode(self, target: Target, values: &[u64]) -> Vec<u8> {
        let mut bytes = vec![0; self.size(target)];
        self.fields(target).zip(values).for_each(|(field, &value)| target.encode(value, &mut bytes[field]));
        bytes
    }

    fn convert(self, from: Target, to: Target, bytes: &[u8]) -> Vec<u8> {
        const NARROW_MOST: u64 = u32::MAX as u64;
        let value = |(field, letter)| match (letter, from.decode(&bytes[field])) {
            (b'l' | b'n', value) => from.signed(value),
            (b'u', NARROW_MOST) if from.word() == 4 => u64::MAX,
            (b'u', NARROW_MOST..) if to.word() == 4 => NARROW_MOST,
            (_, value) => value,
        };
        self.encode(to, &self.fields(from).zip(self.letters()).map(value).collect::<Vec<_>>())
    }

    pub fn to_host(self, target: Target, bytes: &[u8]) -> Vec<u8> {
        self.convert(target, HOST, bytes)
    }

    pub fn to_guest(self, target: Target, bytes: &[u8]) -> Vec<u8> {
        self.convert(HOST, target, bytes)
    }

    /// The first fields of the guest's structure at `address`.
    pub fn read<const N: usize>(self, memory: &Memory, address: u64) -> Outcome<[u64; N]> {
        let (target, mut values) = (memory.target, [0; N]);
        let bytes = memory.read(address, self.size(target))?;
        self.fields(target).zip(&mut values).for_each(|(field, value)| *value = target.decode(&bytes[field]));
        Ok(values)
    }

    /// Gives the guest a structure, unless `address` is null, and is a system call's result.
    pub fn write(self, memory: &mut Memory, address: u64, values: &[u64]) -> Outcome {
        if address != 0 {
            memory.write(address, &self.encode(memory.target, values))?;
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_big_endian_structure_is_widened_by_the_meaning_of_its_fields() {
        let (shape, guest) =
            (Shape("h2lup"), [1, 2, 0, 0, 255, 255, 255, 254, 0, 0, 0, 3, 255, 255, 255, 255, 128, 0, 0, 0]);
        let host = [0x102, -2i64 as u64, 3, u64::MAX, 1 << 31].map(u64::to_le_bytes).concat();
        assert_eq!(shape.to_host(Target::Ppc, &guest), host);
        assert_eq!(shape.to_guest(Target::Ppc, &host), guest);
    }
}
