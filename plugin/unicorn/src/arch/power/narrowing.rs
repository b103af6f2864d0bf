//! Conversions from 64 bits to 32, and the exceptions that they raise.

use std::cmp::Ordering;

/// Bits of the floating-point status register. Bit 31 sums up the exceptions.
const SIGNALLING_OPERAND: u64 = 1 << 31 | 1 << 24;
const INVALID_CONVERSION: u64 = 1 << 31 | 1 << 8;
const INEXACT: u64 = 1 << 31 | 1 << 25;
const OVERFLOW: u64 = 1 << 28;
const UNDERFLOW: u64 = 1 << 27;

#[derive(Clone, Copy)]
pub enum Narrowing {
    DoubleToFloat,
    DoubleToSigned,
    DoubleToUnsigned,
    SignedToFloat,
    UnsignedToFloat,
}

/// `bits` if the condition `applies`.
pub fn flag(applies: bool, bits: u64) -> u64 {
    if applies { bits } else { 0 }
}

/// The exception that `value` raises as an operand, if it is a signalling NaN.
pub fn signalled(value: f64) -> u64 {
    flag(value.is_nan() && value.to_bits() & 1 << 51 == 0, SIGNALLING_OPERAND)
}

/// Rounds as the low bits of `status` say, given the `nearest` float and its `error`.
fn round(nearest: f32, error: Ordering, status: u64) -> (u32, u64) {
    let rounded = match (status & 3, error, nearest.is_sign_negative()) {
        (2, Ordering::Less, _) | (1, Ordering::Less, true) => nearest.next_up(),
        (3, Ordering::Greater, _) | (1, Ordering::Greater, false) => nearest.next_down(),
        _ => nearest,
    };
    (rounded.to_bits(), flag(error.is_ne(), INEXACT))
}

/// Cuts `value` down to an integer from `least` to `most`.
fn truncate(value: f64, least: i64, most: i64) -> (u32, u64) {
    let result = if value.is_nan() { least } else { (value as i64).clamp(least, most) };
    let raised =
        if result as f64 == value.trunc() { flag(value.fract() != 0.0, INEXACT) } else { INVALID_CONVERSION };
    (result as u32, raised | signalled(value))
}

impl Narrowing {
    /// The result for the `operand`, in both halves, and the exceptions.
    pub fn apply(self, operand: u64, status: u64) -> (u64, u64) {
        let double = f64::from_bits(operand);
        let integer = |exact: i128| round(exact as f32, (exact as f32 as i128).cmp(&exact), status);
        let (result, raised) = match self {
            Self::DoubleToFloat => {
                let nearest = double as f32;
                let error = f64::from(nearest).partial_cmp(&double).unwrap_or(Ordering::Equal);
                let range = flag(nearest.is_infinite(), OVERFLOW)
                    | flag(double.abs() < f32::MIN_POSITIVE.into(), UNDERFLOW);
                let (result, raised) = round(nearest, error, status);
                (result, raised | flag(error.is_ne(), range) | signalled(double))
            }
            Self::DoubleToSigned => truncate(double, i32::MIN.into(), i32::MAX.into()),
            Self::DoubleToUnsigned => truncate(double, 0, u32::MAX.into()),
            Self::SignedToFloat => integer((operand as i64).into()),
            Self::UnsignedToFloat => integer(operand.into()),
        };
        (u64::from(result) * 0x1_0000_0001, raised)
    }
}
