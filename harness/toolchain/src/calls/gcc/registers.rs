//! Refuses a global register variable that the hooks would overwrite.
//!
//! Only GCC allows one in those registers. Its symbol table lists the variable even if the file never uses it,
//! with the register in place of the assembler's name: `*rbp/0 (variable)`.

use std::path::Path;

use crate::calls::{Job, read_text};
use crate::{Error, Target};

/// Whether the hooks of `job` write to the register that GCC knows by `name`.
fn is_taken(name: &str, Job { modes, target, .. }: Job) -> bool {
    match (target, name.trim_start_matches(['%', '#'])) {
        (Target::X86_64, "r11") => modes.returns.is_some(),
        (Target::X86_64, "rbp" | "ebp" | "bp" | "6") => modes.frames,
        (Target::X86_64, _) => false,
        (_, "r31" | "31") => modes.frames,
        (_, name) => ["r0", "0", "r12", "12", "cr7"].contains(&name),
    }
}

/// `dump` is that of `-fdump-ipa-cgraph`, which a file without symbols may not have.
pub(super) fn check(dump: &Path, job: Job) -> Result<(), Error> {
    let table = if dump.exists() { read_text(dump)? } else { String::new() };
    let entries = table.lines().zip(table.lines().skip(1));
    let mut variables = entries.filter(|(_, kind)| kind.contains("Type: variable definition"));
    let clash = variables.find_map(|(entry, _)| {
        let (register, rest) = entry.strip_prefix('*')?.split_once('/')?;
        is_taken(register, job).then_some((register, rest.split(['(', ')']).nth(1)?))
    });
    let Some((register, name)) = clash else { return Ok(()) };
    Err(Error::Refused(format!(
        "{} cannot be used with the global register variable `{name}`: the hooks overwrite {register}. Give it \
         another register, or drop the flag.",
        job.modes.flags().join(" ")
    )))
}
