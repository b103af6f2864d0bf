//! Keys, and XOR with them.

use std::fmt;
use std::str::FromStr;

use rand::TryRngCore;
use rand::rngs::OsRng;
use serde::{Deserialize, Serialize};

use crate::Error;

/// The length of a key. It is a power of two, so it divides a page: a byte of code meets the same byte of the
/// key wherever its file is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyBits(usize);

impl KeyBits {
    /// The length that Portokalidis and Keromytis used.
    pub const DEFAULT: Self = Self(16);

    fn new(bits: usize) -> Result<Self, String> {
        if bits.is_power_of_two() && (16..=1024).contains(&bits) {
            Ok(Self(bits))
        } else {
            Err(format!("a key has 16, 32, 64, 128, 256, 512 or 1024 bits, not {bits}"))
        }
    }
}

impl FromStr for KeyBits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text.parse().map_err(|_| "expected a number of bits, such as 16 or 128")?)
    }
}

impl fmt::Display for KeyBits {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A key. The byte of code at address `a` is XORed with the key's byte number `a` modulo its length.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(Vec<u8>);

impl Key {
    /// Draws a key from the system's entropy. No byte is zero, since that would leave its share of code plain.
    pub fn random(bits: KeyBits) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        while bytes.len() < bits.0 / 8 {
            let mut drawn = vec![0; bits.0 / 8 - bytes.len()];
            OsRng.try_fill_bytes(&mut drawn).map_err(|error| Error::Entropy(error.to_string()))?;
            bytes.extend(drawn.into_iter().filter(|&byte| byte != 0));
        }
        Ok(Self(bytes))
    }

    /// The key's length.
    pub fn bits(&self) -> KeyBits {
        KeyBits(self.0.len() * 8)
    }

    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Result<Self, String> {
        KeyBits::new(bytes.len() * 8).map(|_| Self(bytes))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn at(&self, address: u64) -> u8 {
        self.0[address as usize & (self.0.len() - 1)]
    }

    /// Encodes or decodes the bytes that belong at `address`.
    pub(crate) fn apply(&self, address: u64, bytes: &mut [u8]) {
        // A long pad lets the compiler XOR whole vectors.
        let pad: [u8; 128] = std::array::from_fn(|index| self.at(address.wrapping_add(index as u64)));
        for chunk in bytes.chunks_mut(pad.len()) {
            chunk.iter_mut().zip(&pad).for_each(|(byte, mask)| *byte ^= mask);
        }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_prefix("0x").unwrap_or(text).chars().map(|digit| digit.to_digit(16));
        let digits: Vec<u32> =
            digits.collect::<Option<_>>().ok_or("expected hexadecimal digits, such as 5ac3")?;
        KeyBits::new(digits.len() * 4)?;
        Ok(Self(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()))
    }
}

/// Shows the length alone, so that no message can give a key away.
impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Key({} bits)", self.bits())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_follows_the_address() {
        let mut bytes = [0x00, 0xff, 0x0f];
        "5ac3".parse::<Key>().unwrap().apply(0x1001, &mut bytes);
        assert_eq!(bytes, [0xc3, 0xa5, 0xcc]);
    }

    #[test]
    fn random_keys_have_their_length_and_no_zero_byte() {
        for _ in 0..100 {
            let key = Key::random("1024".parse().unwrap()).unwrap();
            assert_eq!(key.bytes().len(), 128);
            assert!(!key.bytes().contains(&0));
        }
    }

    #[test]
    fn other_lengths_and_digits_are_refused() {
        for text in ["", "5a", "5ac", "5ac3ff", "5ag3", "+5ac", "é5ac"] {
            assert!(text.parse::<Key>().is_err(), "{text}");
        }
        for text in ["0", "8", "24", "2048", "-16", "many"] {
            assert!(text.parse::<KeyBits>().is_err(), "{text}");
        }
    }
}
