//! Per-call treatments: a random pad under each frame, and protection for each saved return address.
//!
//! Both are instructions added to the compiler's own assembly output, at each function's entry and exits.
//! Nothing is inferred from disassembly: `gcc` and `clang` ask the compiler which functions take arguments on
//! the stack and which jumps are tail calls. `listing` then rewrites the text with the sequences of `x86_64`
//! or `powerpc`, `unwinding` describes them to unwinders, and `record` notes what each function got.

pub(crate) mod clang;
pub(crate) mod gcc;
pub(crate) mod label;
mod listing;
mod modes;
mod powerpc;
mod prototypes;
mod quoting;
pub(crate) mod record;
pub(crate) mod unwinding;
mod x86_64;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

pub use modes::{Modes, Returns};
pub use record::{Omission, Treated, Treatment};

use crate::{Error, Target};

/// What the compiler knows about a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Signature {
    /// It may use memory in its caller's frame: stack arguments, a variable list, or a struct by value.
    uses_callers_frame: bool,
    /// It calls `__builtin_return_address`.
    reads_return_address: bool,
    /// It is not entered or left as the ABI says.
    is_unusual: bool,
}

/// By the function's name in the assembly. One that is missing is left alone.
type Signatures = HashMap<String, Signature>;

/// How a compiler marks the exits in its assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// With `-dp`, each instruction is followed by the name of its pattern.
    Gcc,
    /// A tail call has a comment.
    Clang,
}

/// Assembly can hold any bytes. As Latin-1 each is one character, and comes back unchanged.
fn decode(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn read_text(path: &Path) -> Result<String, Error> {
    fs::read(path).map(|bytes| decode(&bytes)).map_err(Error::file(path))
}

/// What `listing` needs to know besides the text.
#[derive(Clone, Copy)]
struct Job {
    modes: Modes,
    target: Target,
    dialect: Dialect,
}

impl Job {
    /// Treats the assembly in `from`, and writes it to `to`, which may be `-`.
    fn rewrite(self, signatures: &Signatures, from: &Path, to: &Path) -> Result<(), Error> {
        use std::io::Write;
        let assembly = read_text(from)?;
        let label = label::directives(self.modes, assembly.contains(".section\t.gnu.lto_"));
        let mut text = listing::rewrite(&assembly, signatures, self) + &label;
        if self.dialect == Dialect::Clang && self.target != Target::X86_64 {
            text = quoting::enclose_names(&text);
        }
        let bytes: Vec<u8> = text.chars().map(|character| character as u8).collect();
        let written = match to == Path::new("-") {
            true => std::io::stdout().write_all(&bytes),
            false => fs::write(to, bytes),
        };
        written.map_err(Error::file(to))
    }
}
