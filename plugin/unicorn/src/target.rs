//! The three kinds of guest, and how each stores a number.

/// A guest's processor and ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    X86_64,
    Ppc64le,
    Ppc,
}

impl Target {
    /// What Gimbal and `uname` call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Ppc64le => "ppc64le",
            Self::Ppc => "ppc",
        }
    }

    /// The size of a pointer.
    pub fn word(self) -> usize {
        if self == Self::Ppc { 4 } else { 8 }
    }

    /// The size of the address space. It is less than Linux gives: the host reserves it twice, and Unicorn
    /// must be able to address both with one word.
    pub fn space(self) -> u64 {
        if self == Self::Ppc { 1 << 31 } else { 1 << 42 }
    }

    /// Where a position-independent program goes.
    pub fn program_base(self) -> u64 {
        if self == Self::Ppc { 0x40_0000 } else { 1 << 38 }
    }

    /// Where mappings start, which is also as far as `brk` can grow.
    pub fn mapping_base(self) -> u64 {
        if self == Self::Ppc { 0x4000_0000 } else { 1 << 39 }
    }

    /// The unsigned number in up to 8 `bytes`.
    pub fn decode(self, bytes: &[u8]) -> u64 {
        let shift_in = |value, &byte| value << 8 | u64::from(byte);
        if self == Self::Ppc { bytes.iter().fold(0, shift_in) } else { bytes.iter().rfold(0, shift_in) }
    }

    /// Fills up to 8 `bytes` with the low part of `value`.
    pub fn encode(self, value: u64, bytes: &mut [u8]) {
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
        if self == Self::Ppc {
            bytes.reverse();
        }
    }

    /// A C `long` as the host's.
    pub fn signed(self, word: u64) -> u64 {
        if self == Self::Ppc { word as i32 as u64 } else { word }
    }
}
