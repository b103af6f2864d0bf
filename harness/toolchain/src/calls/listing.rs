//! Finds the functions in a compiler's assembly output, decides what each can have, and adds it.

use std::collections::BTreeSet;

use super::powerpc::PowerPc;
use super::x86_64::X86_64;
use super::{Dialect, Job, Omission, Returns, Signature, Signatures, Treatment, record};
use crate::Target;

/// A line of assembly, in parts.
#[derive(Clone, Copy, Default)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    /// The instruction or directive. Empty for a label or a comment.
    pub mnemonic: &'a str,
    pub operands: &'a str,
    pub comment: &'a str,
    pub label: Option<&'a str>,
    /// Whether it comes from an `asm` statement.
    pub is_inline: bool,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (code, comment) = text.split_once('#').unwrap_or((text, ""));
        let code = code.trim_ascii();
        if let Some(label) = code.strip_suffix(':') {
            return Self { text, comment, label: Some(label), ..Self::default() };
        }
        let (mnemonic, operands) = code.split_once([' ', '\t']).unwrap_or((code, ""));
        Self { text, mnemonic, operands: operands.trim_ascii(), comment, ..Self::default() }
    }

    pub fn is_instruction(&self) -> bool {
        !self.mnemonic.is_empty() && !self.mnemonic.starts_with('.')
    }

    /// The name of GCC's pattern, which it gives on the first line of each.
    pub fn pattern(&self) -> Option<&'a str> {
        self.comment.split_once("[c=")?.1.split_ascii_whitespace().next_back()
    }

    /// Whether the operand of a direct jump lies in another function.
    pub fn names_other_function(&self) -> bool {
        let is_symbol =
            self.operands.starts_with(|first: char| first.is_alphabetic() || "_\"".contains(first));
        is_symbol && !self.operands.contains(".cold") && !self.operands.contains(".__part.")
    }

    /// Whether any word of its code is one of `words`.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let parts = [self.mnemonic, self.operands].into_iter();
        parts
            .flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
            .any(|word| words.contains(&word))
    }

    /// Whether it is a label that jumps may lead to: `.L7` from GCC, or `.LBB0_7` from Clang.
    fn starts_block(&self) -> bool {
        let name = self.label.and_then(|label| label.strip_prefix(".L")).unwrap_or_default();
        name.trim_start_matches("BB").starts_with(|first: char| first.is_ascii_digit())
    }

    fn is(&self, directive: &str) -> bool {
        !self.is_inline && self.mnemonic == directive
    }
}

/// The names of the labels that are added to one function.
#[derive(Clone, Copy)]
pub(super) struct Labels(usize);

impl Labels {
    pub fn get(self, what: impl std::fmt::Display) -> String {
        format!(".Lgimbal{}_{what}", self.0)
    }
}

/// What one function gets.
#[derive(Clone, Copy)]
pub(super) struct Hooks {
    pub labels: Labels,
    pub returns: Option<Returns>,
}

/// The text that pads a function. It calls the function's `body` label, so it has a frame description of its
/// own, without the function's exception table. Its label `opening` is the instruction that opens the new frame.
#[derive(Default)]
pub(super) struct Padding {
    /// Goes before the function's first description.
    pub before: String,
    /// Goes at its entry.
    pub entry: String,
    /// Goes after its first description.
    pub after: String,
}

/// What differs between instruction sets.
pub(super) trait Instructions {
    /// The indices of the lines that leave the function, or `None` if it may leave in some other way.
    fn exits(&self, lines: &[Line], dialect: Dialect) -> Option<Vec<usize>>;
    fn has_frame(&self, lines: &[Line]) -> bool;
    fn saves_return_address(&self, lines: &[Line]) -> bool;
    fn padding(&self, lines: &[Line], hooks: Hooks) -> Padding;
    /// Protects the return address, and describes it.
    fn enter(&self, returns: Returns, labels: Labels, site: &str) -> String;
    /// What takes the place of the line `exit`.
    fn leave(&self, returns: Returns, labels: Labels, site: &str, exit: &Line) -> String;
    /// What takes the place of a `.cfi_` directive after the entry, if it must change.
    fn describe(&self, returns: Returns, directive: &Line) -> Option<String>;
    /// Repairs what the added instructions have broken.
    fn tidy(&self, function: String) -> String {
        function
    }
    /// Marks added text for the assembler.
    fn added(&self, text: &str) -> String {
        text.to_owned()
    }
    /// `gimbal_grow_shadow`, which maps the shadow of the stack's chunk, and what else a shadow stack needs.
    fn shadow_support(&self) -> String;
}

/// A chunk of the address space is this many bits long, as in `runtime/calls/returns.h`.
pub(super) fn shadow_chunk_bits(target: Target) -> u32 {
    if target.pointer_bytes() == 8 { 26 } else { 20 }
}

/// A shadow lies this much further into its page than its stack does, so that their accesses do not alias.
pub(super) const SHADOW_SKEW: u32 = 2048;

/// Starts `name` in a `section` of which the link keeps one copy.
pub(super) fn shared_definition(name: &str, section: &str, flags: &str, kind: &str) -> String {
    format!(
        ".section {section},\"{flags}G\",@{kind},{name},comdat\n.weak {name}\n.hidden {name}\n.p2align 4\n{name}:"
    )
}

/// Adds the treatments of `job` to each function that has a signature.
pub(super) fn rewrite(text: &str, signatures: &Signatures, job: Job) -> String {
    let lines = parse(text);
    let instructions: &dyn Instructions = match job.target {
        Target::X86_64 => &X86_64 { intel_syntax: lines.iter().any(|line| line.is(".intel_syntax")) },
        target => &PowerPc(target),
    };
    let (mut output, mut used, mut index) = (String::new(), BTreeSet::new(), 0);
    while let Some(line) = lines.get(index) {
        let signature =
            line.label.filter(|_| !line.is_inline).and_then(|label| signatures.get(label.trim_matches('"')));
        let Some((&signature, length)) = signature.and_then(|known| Some((known, extent(&lines[index..])?)))
        else {
            output.extend([line.text, "\n"]);
            index += 1;
            continue;
        };
        let function =
            Function::plan(&lines[index..index + length], Labels(index), signature, instructions, job);
        used.extend(function.returns.given());
        output += &function.write(instructions, job.target);
        index += length;
    }
    output + &indented(&support(&used, instructions, job.target))
}

/// Lays added lines out as the compiler does its own.
fn indented(text: &str) -> String {
    let lines = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty());
    lines.flat_map(|line| [if line.ends_with(':') { "" } else { "\t" }, line, "\n"]).collect()
}

fn parse(text: &str) -> Vec<Line<'_>> {
    let mut is_inline = false;
    let lines = text.split_terminator('\n').map(|text| {
        is_inline = match text.trim_ascii() {
            "#APP" => true,
            "#NO_APP" => false,
            _ => is_inline,
        };
        Line { is_inline, ..Line::parse(text) }
    });
    lines.collect()
}

/// How many lines the function that starts `lines` has, with its cold parts.
fn extent(lines: &[Line]) -> Option<usize> {
    let name = lines[0].label?;
    let (mut is_sized, mut is_described) = (false, false);
    let last = lines.iter().position(|line| {
        is_described = (is_described || line.is(".cfi_startproc")) && !line.is(".cfi_endproc");
        is_sized |=
            line.is(".size") && line.operands.strip_prefix(name).is_some_and(|rest| rest.starts_with(','));
        is_sized && !is_described
    });
    last.map(|last| last + 1)
}

fn support(used: &BTreeSet<Returns>, instructions: &dyn Instructions, target: Target) -> String {
    let mut text = String::new();
    if used.contains(&Returns::XorProcess) {
        text += ".hidden gimbal_return_cookie\n";
    }
    // This switches `runtime/calls/back_chain.h` on.
    if target == Target::Ppc64le && used.iter().any(|&returns| returns != Returns::ShadowStack) {
        text += &shared_definition("gimbal_encodes_returns", ".gimbal.data", "aw", "progbits");
        text += "\n.byte 1\n";
    }
    if used.contains(&Returns::ShadowStack) {
        let address_bits = if target.pointer_bytes() == 8 { 47 } else { 32 };
        let size = target.pointer_bytes() << (address_bits - shadow_chunk_bits(target));
        let directory = shared_definition("gimbal_shadow_directory", ".gimbal.bss", "aw", "nobits");
        let failures = ".hidden gimbal_return_was_overwritten\n.hidden gimbal_shadow_was_refused";
        text += &format!(
            "{directory}\n.zero {size}\n{failures}\n{}\n",
            instructions.added(&instructions.shadow_support())
        );
    }
    text
}

struct Function<'a> {
    lines: &'a [Line<'a>],
    labels: Labels,
    exits: Vec<usize>,
    frame: Treatment<()>,
    returns: Treatment<Returns>,
}

impl<'a> Function<'a> {
    fn plan(
        lines: &'a [Line<'a>],
        labels: Labels,
        signature: Signature,
        instructions: &dyn Instructions,
        job: Job,
    ) -> Self {
        let is_described = lines.iter().any(|line| line.is(".cfi_startproc"));
        let exits = instructions.exits(lines, job.dialect).filter(|_| is_described && !signature.is_unusual);
        // A naked function is all assembly, and may do anything with the stack.
        let exits = exits.filter(|exits| !exits.is_empty() || !lines.iter().any(|line| line.is_inline));
        let frame = match &exits {
            _ if !job.modes.frames => Treatment::NotAsked,
            None => Treatment::Omitted(Omission::Unusual),
            _ if signature.uses_callers_frame => Treatment::Omitted(Omission::StackArguments),
            _ if signature.reads_return_address => Treatment::Omitted(Omission::ReadsReturnAddress),
            _ if !instructions.has_frame(lines) => Treatment::Omitted(Omission::NoFrame),
            _ => Treatment::Given(()),
        };
        let returns = match (job.modes.returns, &exits) {
            (None, _) => Treatment::NotAsked,
            (_, None) => Treatment::Omitted(Omission::Unusual),
            (_, Some(exits)) if exits.is_empty() => Treatment::Omitted(Omission::NeverReturns),
            _ if !instructions.saves_return_address(lines) => Treatment::Omitted(Omission::NeverSaved),
            // Only a shadow stack leaves the address readable.
            _ if signature.reads_return_address => Treatment::Given(Returns::ShadowStack),
            (Some(returns), _) => Treatment::Given(returns),
        };
        // On PowerPC the padding saves the return address even of a leaf, and protects it itself.
        let returns = match (frame, returns, job.modes.returns) {
            (Treatment::Given(()), Treatment::Omitted(Omission::NeverSaved), Some(asked)) => {
                Treatment::Given(asked)
            }
            _ => returns,
        };
        Self { lines, labels, exits: exits.unwrap_or_default(), frame, returns }
    }

    /// The line after which the function's own work starts. An indirect call must land on `endbr64`, and on
    /// ppc64le a direct one skips to the local entry.
    fn entry(&self) -> Option<usize> {
        let start = self.lines.iter().position(|line| line.is(".cfi_startproc"))?;
        // After a block's label, an `endbr64` is for a computed `goto`, which may come to it many times.
        let first = self.lines.iter().position(|line| line.is_instruction() || line.starts_block());
        let first = first.filter(|&first| self.lines[first].is("endbr64"));
        Some(self.lines.iter().position(|line| line.is(".localentry")).or(first).unwrap_or(start))
    }

    fn write(&self, instructions: &dyn Instructions, target: Target) -> String {
        let (lines, labels, returns) = (self.lines, self.labels, self.returns.given());
        let pads = self.frame.given().is_some();
        let padding =
            if pads { instructions.padding(lines, Hooks { labels, returns }) } else { Padding::default() };
        // An exception table counts from one of these labels, which must stay at the description's start.
        let begins = |label: &str| label.starts_with(".LFB") || label.starts_with(".Lfunc_begin");
        let start = lines.iter().position(|line| line.is(".cfi_startproc") || line.label.is_some_and(begins));
        let (entry, end) = (self.entry(), lines.iter().position(|line| line.is(".cfi_endproc")));
        let name = lines[0].label.unwrap_or_default();
        let mut text = format!("{}:\n", labels.get("start"));
        let add = |text: &mut String, added: &str| *text += &indented(&instructions.added(added));
        for (index, line) in lines.iter().enumerate() {
            if Some(index) == start && pads {
                add(&mut text, &padding.before);
            }
            let is_directive = Some(index) > entry && !line.is_inline && line.mnemonic.starts_with(".cfi_");
            let replacement = match returns {
                Some(returns) if self.exits.contains(&index) => {
                    Some(instructions.leave(returns, labels, &index.to_string(), line))
                }
                Some(returns) if is_directive => instructions.describe(returns, line),
                _ => None,
            };
            match replacement {
                Some(replacement) => text += &indented(&replacement),
                None => text.extend([line.text, "\n"]),
            }
            if Some(index) == entry {
                let protection = returns.map(|returns| instructions.enter(returns, labels, "entry"));
                add(&mut text, &format!("{}\n{}", padding.entry, protection.unwrap_or_default()));
            }
            if Some(index) == end && !padding.after.is_empty() {
                add(&mut text, &format!("{}\n.size {name},.-{name}", padding.after));
            }
        }
        instructions.tidy(text) + &self.data(name, target)
    }

    /// The function's pad, and its record.
    fn data(&self, name: &str, target: Target) -> String {
        let (opening, size) = (self.labels.get("opening"), target.pointer_bytes());
        let (frame, pad) = match self.frame {
            Treatment::NotAsked => (Treatment::NotAsked, String::new()),
            Treatment::Omitted(why) => (Treatment::Omitted(why), String::new()),
            Treatment::Given(()) => {
                let pad = self.labels.get("pad");
                let section = ".pushsection gimbal_pads,\"aw\",@nobits";
                (
                    Treatment::Given(opening.as_str()),
                    format!("{section}\n.balign {size}\n{pad}:\n.zero {size}\n.popsection\n"),
                )
            }
        };
        format!("{pad}{}\n", record::directives(target, name, &self.labels.get("start"), frame, self.returns))
    }
}
