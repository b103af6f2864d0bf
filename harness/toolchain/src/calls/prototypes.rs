//! Reads signatures from LLVM's optimized IR, as text.
//!
//! By then Clang has lowered each parameter to what the ABI passes, so a function that is short of registers
//! shows it in its prototype. Whatever is not plainly in registers counts as being on the stack.

use std::collections::HashSet;

use super::{Signature, Signatures};
use crate::Target;

/// How many registers of each kind some values need, at most.
#[derive(Clone, Copy, Default)]
struct Need {
    integer: u32,
    floating: u32,
}

pub(super) fn read(module: &str, target: Target) -> Signatures {
    let soft_float = module.contains("\"use-soft-float\"=\"true\"") || module.contains("+spe");
    let (unusual_groups, mut signatures) = (unusual_groups(module), Signatures::new());
    for definition in module.split("\ndefine ").skip(1) {
        let (head, rest) = definition.split_once('\n').unwrap_or((definition, ""));
        let body = rest.split_once("\n}").map_or(rest, |(body, _)| body);
        let Some((result, name, parameters)) = split_head(head) else { continue };
        let is_convention = |word: &str| word.ends_with("cc") || word == "cc";
        let signature = Signature {
            uses_callers_frame: !fits_registers(result, &parameters, target, soft_float),
            reads_return_address: body.contains("@llvm.returnaddress")
                || body.contains("@llvm.addressofreturnaddress"),
            is_unusual: result.split(' ').any(|word| is_convention(word) && word != "fastcc")
                || body.contains("@llvm.eh.return")
                || head.split(' ').any(|word| word == "prologue" || unusual_groups.contains(word)),
        };
        signatures.insert(name, signature);
    }
    signatures
}

/// The names, such as `#0`, of the groups of attributes with which a function keeps every register, or may
/// return by a jump that nothing marks.
fn unusual_groups(module: &str) -> HashSet<&str> {
    const UNUSUAL: [&str; 2] = ["\"no_caller_saved_registers\"", "+lvi-cfi"];
    let groups = module.lines().filter_map(|line| line.strip_prefix("attributes ")?.split_once(" = "));
    let unusual = groups.filter(|(_, attributes)| UNUSUAL.iter().any(|name| attributes.contains(name)));
    unusual.map(|(name, _)| name).collect()
}

/// What stands before the name, the name, and the parameters.
fn split_head(head: &str) -> Option<(&str, String, Vec<&str>)> {
    let (result, rest) = head.split_once('@')?;
    let (name, list) = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split_once("\"(")?,
        None => rest.split_once('(')?,
    };
    let (mut parameters, mut depth, mut start, mut is_quoted) = (Vec::new(), 0, 0, false);
    for (index, character) in list.char_indices() {
        match character {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' | '{' | '<' => depth += 1,
            ',' | ')' if depth == 0 => {
                parameters.extend(Some(list[start..index].trim_ascii()).filter(|text| !text.is_empty()));
                if character == ')' {
                    return Some((result, unescape(name)?, parameters));
                }
                start = index + 1;
            }
            ')' | ']' | '}' | '>' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// `\01` says that the name is not mangled further.
fn unescape(name: &str) -> Option<String> {
    let mut parts = name.trim_start_matches("\\01").split('\\');
    let mut name = parts.next()?.to_owned();
    for part in parts {
        name.push(u8::from_str_radix(part.get(..2)?, 16).ok()?.into());
        name += &part[2..];
    }
    Some(name)
}

fn fits_registers(result: &str, parameters: &[&str], target: Target, soft_float: bool) -> bool {
    // A result that is too large for registers becomes a hidden parameter.
    let may_be_hidden = result.trim_end().ends_with(['}', ']', '>'])
        || result.contains('%')
        || result.contains("i128")
        || result.contains("i256");
    let mut total = Need { integer: may_be_hidden.into(), floating: 0 };
    for parameter in parameters {
        let in_memory = ["byval(", "inalloca(", "preallocated("].iter().any(|word| parameter.contains(word));
        let Some(need) = need_of(parameter, target).filter(|_| !in_memory) else { return false };
        total.integer += need.integer;
        total.floating += need.floating;
    }
    match target {
        Target::X86_64 if !soft_float => total.integer <= 6 && total.floating <= 8,
        Target::Ppc if !soft_float => total.integer <= 8 && total.floating <= 8,
        // Here each floating-point parameter uses up an integer register too.
        Target::Ppc64le => total.integer + total.floating <= 8,
        _ => total.integer <= 6 && total.floating == 0,
    }
}

/// For the type that `text` starts with. A pair of registers may have to skip one, to be aligned.
fn need_of(text: &str, target: Target) -> Option<Need> {
    let word_bits = 8 * target.pointer_bytes() as u32;
    if let Some(array) = text.strip_prefix('[').filter(|_| target == Target::Ppc64le) {
        let (count, element) = array.split_once(" x ")?;
        let (count, Need { integer, floating }) = (count.parse::<u8>().ok()?, need_of(element, target)?);
        return Some(Need { integer: u32::from(count) * (integer + floating), floating: 0 });
    }
    if let Some(vector) = text.strip_prefix('<').filter(|_| target == Target::X86_64) {
        let shape = vector.split_once('>')?.0;
        let in_one = ["2 x float", "4 x float", "2 x double", "2 x i64", "4 x i32", "8 x i16", "16 x i8"];
        return in_one.contains(&shape).then_some(Need { integer: 0, floating: 1 });
    }
    match text.split([' ', ']']).next()? {
        "ptr" => Some(Need { integer: 1, floating: 0 }),
        "float" | "double" => Some(Need { integer: 0, floating: 1 }),
        name => match name.strip_prefix('i')?.parse::<u32>().ok()?.div_ceil(word_bits) {
            1 => Some(Need { integer: 1, floating: 0 }),
            2 => Some(Need { integer: 3, floating: 0 }),
            _ => None,
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn on_stack(head: &str) -> [bool; 3] {
        Target::ALL
            .map(|target| read(&format!("\ndefine {head} #0 {{\n}}\n"), target)["f"].uses_callers_frame)
    }

    #[test]
    fn counts_registers_as_each_abi_does() {
        let list = |kind: &str, count: usize| {
            format!("void @f({})", vec![format!("{kind} noundef %0"); count].join(", "))
        };
        assert_eq!(on_stack(&list("ptr", 6)), [false, false, false]);
        assert_eq!(on_stack(&list("i32", 7)), [true, false, false]);
        assert_eq!(on_stack(&list("i64", 5)), [false, false, true]);
        assert_eq!(on_stack(&list("double", 9)), [true; 3]);
        assert_eq!(on_stack(&list("x86_fp80", 1)), [true; 3]);
        assert_eq!(on_stack("i32 @f(ptr %0, ...)"), [true; 3]);
        assert_eq!(on_stack("range(i32 0, 2) i32 @\"\\01f\"(ptr byval(%\"a)b\") align 8 %0)"), [true; 3]);
        assert_eq!(on_stack("void @f([8 x i64] %0, float %1)"), [true; 3]);
        assert!(!on_stack("void @f([7 x i64] %0, float %1)")[1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn no_prototype_panics(head in r#"[@"\\()\[\]<>, xif0-9é]{0,24}"#) {
            let signatures = read(&format!("\ndefine {head}"), Target::Ppc64le);
            prop_assert!(signatures.len() <= 1);
        }
    }
}
