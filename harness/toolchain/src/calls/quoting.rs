//! Clang quotes a name that is not plain ASCII, but its PowerPC assembler takes no operand that starts with a quote.

use super::listing::Line;

/// Puts each such name, with its `@` suffixes, in parentheses. In the table of contents Clang forgets the quotes.
pub(super) fn enclose_names(assembly: &str) -> String {
    let mut text = String::new();
    for mut rest in assembly.split_inclusive('\n') {
        let line = Line::parse(rest);
        let entry = line.operands.split_once("[TC],").filter(|_| line.mnemonic == ".tc");
        if let Some((name, _)) = entry.filter(|&(name, value)| name == value && !name.is_ascii()) {
            text += &format!("\t.tc \"{name}\"[TC],\"{name}\"\n");
            continue;
        }
        if line.is_instruction() && line.operands.contains('"') && !line.mnemonic.contains('"') {
            while let Some((before, name, after)) = next_name(rest) {
                let starts_operand = before.ends_with([' ', '\t', ',']);
                text.extend(if starts_operand { [before, "(", name, ")"] } else { [before, "", name, ""] });
                rest = after;
            }
        }
        text += rest;
    }
    text
}

/// What precedes the first quoted name, the name with its suffixes, and what follows.
fn next_name(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_at(text.find('"')?);
    let after = rest[1..].split_once('"')?.1;
    let after = after.trim_start_matches(|next: char| next == '@' || next.is_ascii_alphanumeric());
    Some((before, rest.strip_suffix(after)?, after))
}
