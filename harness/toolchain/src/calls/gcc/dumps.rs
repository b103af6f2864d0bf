//! Reads signatures from two of GCC's dumps: the last of GIMPLE, and the first of RTL.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use crate::Error;
use crate::calls::{Signature, Signatures, decode};

/// A function, while its dumps are read.
#[derive(Default)]
struct Function {
    signature: Signature,
    /// The latest line before the body, which in the end is the prototype.
    prototype: String,
    /// The parameters that have not been seen to arrive. `None` until the body starts.
    unseen: Option<HashSet<String>>,
    /// Whether the lines are those of the instructions that take the parameters in.
    is_receiving: bool,
}

impl Function {
    fn note_gimple(&mut self, line: &str) {
        // With the last, a function asks that its callers count on the registers that it leaves alone.
        const UNUSUAL: [&str; 4] = ["naked", "ms_abi", "no_caller_saved_registers", "ipa-ra"];
        self.signature.reads_return_address |= line.contains("__builtin_return_address");
        self.signature.is_unusual |= line.contains("__builtin_eh_return")
            || (line.starts_with("__attribute__") && UNUSUAL.iter().any(|name| line.contains(name)));
        match self.unseen {
            None if line == "{" => {
                self.unseen = Some(parameters(&self.prototype).map(str::to_owned).collect())
            }
            None => line.clone_into(&mut self.prototype),
            Some(_) => {}
        }
    }

    /// When code is first expanded, all that lies in the caller's frame is addressed from this one register.
    fn note_rtl(&mut self, line: &str) {
        self.signature.uses_callers_frame |= line.contains("virtual-incoming-args");
        self.is_receiving = (self.is_receiving || line.starts_with(";; Full RTL"))
            && !line.contains("NOTE_INSN_FUNCTION_BEG");
        if let Some(unseen) = self.unseen.as_mut().filter(|_| self.is_receiving) {
            unseen.retain(|name| ![" ]", "+"].iter().any(|after| line.contains(&format!(" {name}{after}"))));
        }
    }

    /// No instruction takes in a struct on the stack that is not used. But the function still counts on the
    /// stack's having that struct's alignment, which a pad does not keep.
    fn finish(self) -> Signature {
        let may_be_on_stack = self.unseen.is_none_or(|unseen| !unseen.is_empty());
        Signature {
            uses_callers_frame: self.signature.uses_callers_frame || may_be_on_stack,
            ..self.signature
        }
    }
}

/// The names of the parameters in `prototype` that may be structs or vectors, from the last to the first.
fn parameters(prototype: &str) -> impl Iterator<Item = &str> {
    let list = prototype.strip_suffix(')').unwrap_or_default();
    let (mut declarations, mut depth, mut end) = (Vec::new(), 0, list.len());
    for (index, mark) in list.rmatch_indices(['(', ')', ',']) {
        depth += i32::from(mark == ")") - i32::from(mark == "(");
        if depth < 0 || (depth == 0 && mark == ",") {
            declarations.push(&list[index + 1..end]);
            end = index;
        }
        if depth < 0 {
            break;
        }
    }
    let by_value = declarations.into_iter().filter(|declaration| !declaration.contains(['*', '&']));
    by_value.filter_map(|declaration| declaration.split_ascii_whitespace().next_back())
}

/// Whether a user's `option` asks for one of the two dumps in a form that lacks what is read here.
pub fn is_reformatting(option: &str) -> bool {
    let dumps = ["-fdump-rtl-expand-", "-fdump-rtl-all-", "-fdump-tree-optimized-", "-fdump-tree-all-"];
    let forms = dumps.iter().find_map(|dump| option.strip_prefix(dump)).unwrap_or_default();
    forms.split(['-', '=']).any(|form| form == "slim" || form == "raw")
}

pub fn read(gimple: &Path, rtl: &Path) -> Result<Signatures, Error> {
    let mut functions = HashMap::new();
    read_dump(gimple, &mut functions, Function::note_gimple)?;
    read_dump(rtl, &mut functions, Function::note_rtl)?;
    Ok(functions.into_iter().map(|(name, function)| (name, function.finish())).collect())
}

/// The assembler's name in `;; Function source-name (name, funcdef_no=0, …)`.
fn function_named(line: &[u8]) -> Option<String> {
    let line = decode(line.strip_prefix(b";; Function ")?);
    Some(line.rsplit_once(", funcdef_no=")?.0.rsplit_once(" (")?.1.trim_start_matches('*').to_owned())
}

/// There is no dump if the file has no function.
fn read_dump(
    path: &Path,
    functions: &mut HashMap<String, Function>,
    note: fn(&mut Function, &str),
) -> Result<(), Error> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other.map_err(Error::file(path))?,
    };
    let mut current = None;
    for line in BufReader::new(file).split(b'\n') {
        let line = line.map_err(Error::file(path))?;
        if let Some(name) = function_named(&line) {
            current = Some(functions.entry(name).or_default());
        } else if let Some(function) = &mut current {
            note(function, &String::from_utf8_lossy(&line));
        }
    }
    Ok(())
}
