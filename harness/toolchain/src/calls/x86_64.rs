//! The hooks for x86-64. Padding needs no register, and return protection takes r11, which is free at any call.

use super::listing::{
    Hooks, Instructions, Labels, Line, Padding, SHADOW_SKEW, shadow_chunk_bits, shared_definition,
};
use super::unwinding::{FIXED_COOKIE, Place, rule};
use super::{Dialect, Returns};
use crate::Target;

pub(super) struct X86_64 {
    pub intel_syntax: bool,
}

const RETURNS: [&str; 4] = ["ret", "retq", "iretq", "uiret"];
const PLAIN: &str = ".cfi_offset 16,-8";

fn protected(returns: Returns) -> String {
    rule(16, Place::Stack(-8), returns)
}

/// Leaves in r11 the distance from the stack to its shadow.
fn find_shadow() -> String {
    let bits = shadow_chunk_bits(Target::X86_64);
    format!(
        "movq %rsp,%r11\nshrq ${bits},%r11\nshlq $3,%r11\naddq gimbal_shadow(%rip),%r11\nmovq (%r11),%r11"
    )
}

/// Makes the return address usable again.
fn release(returns: Returns) -> String {
    match returns {
        Returns::XorGlobal => format!("xorq ${FIXED_COOKIE},(%rsp)\n{PLAIN}"),
        Returns::XorProcess => format!("movq gimbal_return_cookie(%rip),%r11\nxorq %r11,(%rsp)\n{PLAIN}"),
        Returns::ShadowStack => {
            let compare = "movq (%rsp,%r11),%r11\ncmpq %r11,(%rsp)\njne gimbal_return_was_overwritten";
            format!("{}\n{}\n{compare}\n{PLAIN}", protected(returns), find_shadow())
        }
    }
}

fn is_exit(line: &Line, dialect: Dialect) -> bool {
    match dialect {
        Dialect::Gcc => {
            line.pattern().is_some_and(|name| name.contains("sibcall") || name.starts_with("simple_return"))
        }
        Dialect::Clang => matches!(line.mnemonic, "ret" | "retq") || line.comment.contains("TAILCALL"),
    }
}

/// Whether a hook can stand right before this exit. A retpoline's is several instructions long.
fn is_simple(exit: &Line) -> bool {
    let leaves = exit.mnemonic.starts_with('j') || exit.mentions(&["ret", "retq", "jmp", "jmpq"]);
    leaves && !exit.operands.contains("OUTLINED_FUNCTION")
}

impl Instructions for X86_64 {
    fn exits(&self, lines: &[Line], dialect: Dialect) -> Option<Vec<usize>> {
        let mut exits = Vec::new();
        for (index, line) in lines.iter().enumerate() {
            // In Intel syntax a register or a table looks like a symbol.
            let jumps_out = line.mnemonic == "jmp" && !self.intel_syntax && line.names_other_function();
            let saves_scratch =
                line.mnemonic == ".cfi_offset" && line.operands.trim_start_matches("%r").starts_with("11,");
            let returns = RETURNS.contains(&line.mnemonic)
                || (line.is_inline && line.is_instruction() && line.mentions(&RETURNS));
            if !line.is_inline && is_exit(line, dialect) {
                is_simple(line).then(|| exits.push(index))?;
            } else if returns || saves_scratch || (jumps_out && !line.is_inline) {
                return None;
            }
        }
        Some(exits)
    }

    fn has_frame(&self, lines: &[Line]) -> bool {
        lines
            .iter()
            .any(|line| line.is_instruction() && line.mentions(&["rsp", "push", "pushq", "call", "callq"]))
    }

    fn saves_return_address(&self, _: &[Line]) -> bool {
        true
    }

    /// The needless prefix of `leave` marks the frame, so that `backtrace` can leave it out. It sets no
    /// bit, as Valgrind would not decode that.
    fn padding(&self, lines: &[Line], Hooks { labels, returns }: Hooks) -> Padding {
        let [body, pad, opening] = ["body", "pad", "opening"].map(|what| labels.get(what));
        let landing =
            lines.iter().find(|line| line.is_instruction()).filter(|first| first.mnemonic == "endbr64");
        let landing = landing.map_or("", |line| line.mnemonic);
        let enter = returns.map(|returns| self.enter(returns, labels, "padding")).unwrap_or_default();
        let release = returns.map(release).unwrap_or_default();
        let before = format!(
            ".cfi_startproc
            {landing}
            cmpq %fs:gimbal_padded_range@tpoff,%rsp
            jb {body}
            cmpq %fs:gimbal_padded_range@tpoff+8,%rsp
            jae {body}
            {enter}
            pushq %rbp
            .cfi_def_cfa_offset 16
            .cfi_offset 6,-16
            movq %rsp,%rbp
            .cfi_def_cfa_register 6
            subq {pad}(%rip),%rsp
            {opening}:
            call {body}
            .byte 0x40,0xc9
            .cfi_def_cfa 7,8
            .cfi_restore 6
            {release}
            ret
            .cfi_endproc
            .p2align 4
            {body}:"
        );
        Padding { before, ..Padding::default() }
    }

    fn enter(&self, returns: Returns, labels: Labels, site: &str) -> String {
        let (rule, mapped) = (protected(returns), labels.get(format_args!("{site}_mapped")));
        match returns {
            Returns::XorGlobal => format!("xorq ${FIXED_COOKIE},(%rsp)\n{rule}"),
            Returns::XorProcess => format!("movq gimbal_return_cookie(%rip),%r11\nxorq %r11,(%rsp)\n{rule}"),
            Returns::ShadowStack => format!(
                "{rule}
                {}
                testq %r11,%r11
                jnz {mapped}
                call gimbal_grow_shadow
                {mapped}:
                pushq (%rsp)
                .cfi_adjust_cfa_offset 8
                popq (%rsp,%r11)
                .cfi_adjust_cfa_offset -8
                {PLAIN}",
                find_shadow()
            ),
        }
    }

    fn leave(&self, returns: Returns, labels: Labels, site: &str, exit: &Line) -> String {
        let mut release = release(returns);
        // A tail call may go through r11. All that is below the stack pointer is free by now.
        if exit.operands.contains("r11") {
            release = format!("movq %r11,-8(%rsp)\n{release}\nmovq -8(%rsp),%r11");
        }
        let hook = format!(".cfi_remember_state\n{}", self.added(&release));
        if !exit.mnemonic.starts_with('j') || exit.mnemonic.starts_with("jmp") {
            return format!("{hook}\n{}\n.cfi_restore_state", exit.text);
        }
        let [taken, not_taken] = ["taken", "not_taken"].map(|what| labels.get(format_args!("{site}_{what}")));
        let (jump, target) = (exit.mnemonic, exit.operands);
        format!(
            "{jump} {taken}\njmp {not_taken}\n{taken}:\n{hook}\njmp {target}\n.cfi_restore_state\n{not_taken}:"
        )
    }

    fn describe(&self, returns: Returns, directive: &Line) -> Option<String> {
        let starts_cold_part = directive.mnemonic == ".cfi_startproc" && returns != Returns::ShadowStack;
        starts_cold_part.then(|| format!("{}\n{}", directive.text, protected(returns)))
    }

    fn added(&self, text: &str) -> String {
        if self.intel_syntax {
            format!(".att_syntax\n{text}\n.intel_syntax noprefix")
        } else {
            text.to_owned()
        }
    }

    /// The routine keeps all registers, and leaves the distance in r11. If another thread or a signal handler
    /// was first, its mapping stands.
    fn shadow_support(&self) -> String {
        const SAVED: [&str; 8] = ["rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10"];
        let bits = shadow_chunk_bits(Target::X86_64);
        let pushes = SAVED.map(|name| format!("pushq %{name}\n")).concat();
        let pops: String = SAVED.iter().rev().map(|name| format!("popq %{name}\n")).collect();
        format!(
            "{}
            .quad gimbal_shadow_directory
            {}
            {pushes}
            xorl %edi,%edi
            movl $(1<<{bits})+{SHADOW_SKEW},%esi
            movl $3,%edx # readable and writable
            movl $0x4022,%r10d # private, anonymous and not reserved
            movq $-1,%r8
            xorl %r9d,%r9d
            movl $9,%eax # mmap
            syscall
            testq %rax,%rax
            js gimbal_shadow_was_refused
            leaq {}(%rsp),%rcx
            movq %rcx,%rdx
            andq $-(1<<{bits}),%rdx
            subq %rdx,%rax
            leaq {SHADOW_SKEW}(%rax),%r11
            shrq ${bits},%rcx
            movq gimbal_shadow(%rip),%rdx
            xorl %eax,%eax
            lock cmpxchgq %r11,(%rdx,%rcx,8)
            cmovneq %rax,%r11
            {pops}
            ret",
            shared_definition("gimbal_shadow", ".gimbal.data", "aw", "progbits"),
            shared_definition("gimbal_grow_shadow", ".gimbal.text", "ax", "progbits"),
            8 * (SAVED.len() + 1),
        )
    }
}
