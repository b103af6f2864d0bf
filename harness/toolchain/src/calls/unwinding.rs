//! Tells unwinders how to get a protected return address back, as DWARF expressions.
//!
//! The runtime's frame rules are made from the same descriptions, so this file reads them too.

use gimli::constants as dwarf;

use super::Returns;

/// The cookie of `xor-global`, which `runtime/calls/returns.h` repeats. It is negative, so that a plain address
/// decodes to one in the kernel.
pub(super) const FIXED_COOKIE: i32 = 0xe5a3_c1d4_u32 as i32;

const DEREF: u8 = dwarf::DW_OP_deref.0;
const XOR: u8 = dwarf::DW_OP_xor.0;

/// An assembler cannot put an address into an expression. So these bytes say `DW_OP_GNU_encoded_addr`, relative
/// and in four bytes, and the link replaces "GMBL" with the distance to the process's cookie.
const PROCESS_COOKIE: [u8; 8] = [0xf1, 0x1b, b'G', b'M', b'B', b'L', DEREF, XOR];
const DISTANCE_OFFSET: usize = 2;

/// Where a return address is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// This far from the top of the frame.
    Stack(i64),
    /// In the register with this DWARF number.
    Register(u8),
}

fn signed_leb128(mut value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !(-64..64).contains(&value) {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8 & 0x7f);
    bytes
}

fn load(place: Place) -> Vec<u8> {
    match place {
        Place::Stack(offset) => {
            [&[dwarf::DW_OP_consts.0], &signed_leb128(offset)[..], &[dwarf::DW_OP_plus.0, DEREF]].concat()
        }
        Place::Register(number) => vec![dwarf::DW_OP_bregx.0, number, 0],
    }
}

fn decoding(returns: Returns) -> Vec<u8> {
    match returns {
        Returns::XorGlobal => {
            [&[dwarf::DW_OP_consts.0], &signed_leb128(FIXED_COOKIE.into())[..], &[XOR]].concat()
        }
        Returns::XorProcess => PROCESS_COOKIE.to_vec(),
        Returns::ShadowStack => Vec::new(),
    }
}

/// The directive that gives `column` the decoded value of `place`. With a shadow stack that value is plain,
/// and the form only keeps the runtime from rewriting it while it is being copied or compared.
pub(super) fn rule(column: u8, place: Place, returns: Returns) -> String {
    let expression = [load(place), decoding(returns)].concat();
    let head = [dwarf::DW_CFA_val_expression.0, column, expression.len() as u8];
    let bytes: Vec<_> = head.iter().chain(&expression).map(|byte| format!("{byte:#x}")).collect();
    format!(".cfi_escape {}", bytes.join(","))
}

/// The place and the mode, if `expression` is that of an encoded return address on the stack.
pub fn encoded_slot(expression: &[u8]) -> Option<(i64, Returns)> {
    let offset =
        gimli::leb128::read::signed(&mut gimli::EndianSlice::new(expression.get(1..)?, gimli::LittleEndian))
            .ok()?;
    let rest = expression.strip_prefix(load(Place::Stack(offset)).as_slice())?;
    [Returns::XorGlobal, Returns::XorProcess]
        .into_iter()
        .find(|&returns| rest == decoding(returns))
        .map(|returns| (offset, returns))
}

/// The offsets in `frames`, an `.eh_frame`, at which the distance to the process's cookie belongs.
pub(super) fn cookie_fields(frames: &[u8]) -> Vec<usize> {
    let starts = (0..frames.len()).filter(|&start| frames[start..].starts_with(&PROCESS_COOKIE));
    starts.map(|start| start + DISTANCE_OFFSET).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_encoded_slots_are_recognized() {
        for offset in [-8, 4, 16, 63, 64, -65, 70_000] {
            for returns in Returns::ALL {
                let expression = [load(Place::Stack(offset)), decoding(returns)].concat();
                assert_eq!(
                    encoded_slot(&expression),
                    (returns != Returns::ShadowStack).then_some((offset, returns))
                );
            }
        }
        assert_eq!(encoded_slot(&[load(Place::Register(65)), decoding(Returns::XorGlobal)].concat()), None);
        assert_eq!(encoded_slot(&[]), None);
    }
}
