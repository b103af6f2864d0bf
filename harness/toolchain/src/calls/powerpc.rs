//! The hooks for both PowerPC targets. They take r0, r12 and cr7, which are free at any call.
//!
//! Executables are linked at a fixed address, so data is addressed without the table of contents.

use std::collections::HashMap;

use super::listing::{
    Hooks, Instructions, Labels, Line, Padding, SHADOW_SKEW, shadow_chunk_bits, shared_definition,
};
use super::unwinding::{FIXED_COOKIE, Place, rule};
use super::{Dialect, Returns};
use crate::Target;

pub(super) struct PowerPc(pub Target);

const LINK: u8 = 65;

/// What depends on the size of a word.
struct Abi {
    word: i32,
    /// The letter in `std` or `stw`, `cmpd` or `cmpw`.
    size: char,
    load: &'static str,
    thread_register: u8,
    /// Where the return address is saved, in the caller's frame.
    link_slot: i32,
    /// On ppc64le with room for a callee to save its parameters, as one that is reached by a tail call may.
    smallest_frame: i32,
    /// The smallest with room for a register.
    padding_frame: i32,
}

impl PowerPc {
    fn abi(&self) -> Abi {
        match self.0 {
            Target::Ppc => Abi {
                word: 4,
                size: 'w',
                load: "lwz",
                thread_register: 2,
                link_slot: 4,
                smallest_frame: 16,
                padding_frame: 16,
            },
            _ => Abi {
                word: 8,
                size: 'd',
                load: "ld",
                thread_register: 13,
                link_slot: 16,
                smallest_frame: 96,
                padding_frame: 48,
            },
        }
    }

    /// Leaves in r12 the distance from the stack to its shadow.
    fn find_shadow(&self) -> String {
        let Abi { word, size, load, link_slot, .. } = self.abi();
        format!(
            "addi 12,1,{link_slot}
            sr{size}i 12,12,{}
            sl{size}i 12,12,{}
            addis 12,12,gimbal_shadow_directory@ha
            {load} 12,gimbal_shadow_directory@l(12)",
            shadow_chunk_bits(self.0),
            word.ilog2()
        )
    }

    fn xor_link_register(&self, returns: Returns) -> String {
        let cookie = match returns {
            Returns::XorGlobal => {
                format!("lis 12,{}\nori 12,12,{}", FIXED_COOKIE >> 16, FIXED_COOKIE & 0xffff)
            }
            _ => format!("lis 12,gimbal_return_cookie@ha\n{} 12,gimbal_return_cookie@l(12)", self.abi().load),
        };
        format!("{cookie}\nmflr 0\nxor 0,0,12\nmtlr 0")
    }

    /// Makes the link register usable again.
    fn release(&self, returns: Returns, intact: &str) -> String {
        let Abi { size, load, link_slot, .. } = self.abi();
        let work = match returns {
            Returns::ShadowStack => format!(
                "{}
                add 12,12,1
                {load} 12,{link_slot}(12)
                mflr 0
                cmp{size} 7,0,12
                beq+ 7,{intact}
                b gimbal_return_was_overwritten
                {intact}:",
                self.find_shadow()
            ),
            _ => self.xor_link_register(returns),
        };
        format!(
            ".cfi_def_cfa 1,0\n{}\n{work}\n.cfi_restore {LINK}",
            rule(LINK, Place::Register(LINK), returns)
        )
    }

    /// When it optimizes for size, GCC leaves through routines that restore registers and then return. This is
    /// such a routine's work, but for the return.
    fn restore_inline(&self, routine: &str) -> Option<String> {
        let Abi { word, load, link_slot, .. } = self.abi();
        let (kind, first) =
            routine.split('@').next()?.strip_prefix("_rest")?.trim_end_matches("_x").split_once('_')?;
        let (instruction, bytes) = if kind == "fpr" { ("lfd", 8) } else { (load, word) };
        let (base, pop) = if self.0 == Target::Ppc { (11, "mr 1,11") } else { (1, "") };
        let restore = |number: i32| format!("{instruction} {number},{}({base})\n", bytes * (number - 32));
        let loads: String = (first.parse().ok()?..32).map(restore).collect();
        Some(format!("{load} 0,{link_slot}({base})\n{loads}mtlr 0\n{pop}"))
    }
}

/// The mnemonic of the same branch to a label, if this one goes to the link register.
fn branch_like(mnemonic: &str) -> Option<String> {
    let bare = mnemonic.trim_end_matches(['+', '-']);
    let condition = bare.strip_prefix('b')?.strip_suffix("lr")?;
    Some(format!("b{condition}{}", &mnemonic[bare.len()..]))
}

/// How many words a line can take at most.
fn words(line: &Line) -> i64 {
    match line.mnemonic {
        "" => 0,
        ".p2align" | ".align" => 16,
        directive if directive.starts_with(".cfi_") || directive == ".loc" => 0,
        _ if line.mnemonic.starts_with('p') || line.mnemonic == ".quad" => 3,
        _ => 1 + line.operands.matches(';').count() as i64,
    }
}

/// Sends each conditional branch that may not reach its label through an unconditional one.
fn lengthen_branches(function: &str) -> Option<String> {
    const SAFE_REACH: i64 = 8000;
    let lines: Vec<_> = function.lines().map(Line::parse).collect();
    let places: Vec<_> =
        lines.iter().scan(0, |next, line| Some(std::mem::replace(next, *next + words(line)))).collect();
    let labels: HashMap<_, _> =
        lines.iter().zip(&places).filter_map(|(line, &place)| Some((line.label?, place))).collect();
    let (mut text, mut changed) = (String::new(), false);
    for (line, place) in lines.iter().zip(&places) {
        let label = line.operands.rsplit(',').next().unwrap_or_default().trim_ascii();
        let is_conditional = line.mnemonic.starts_with('b') && !matches!(line.mnemonic, "b" | "bl" | "bcl");
        if is_conditional && labels.get(label).is_some_and(|target| (target - place).abs() > SAFE_REACH) {
            let condition = line.operands.strip_suffix(label).unwrap_or_default();
            text += &format!("{} {condition}.+8\nb .+8\nb {label}\n", line.mnemonic);
            changed = true;
        } else {
            text.extend([line.text, "\n"]);
        }
    }
    changed.then_some(text)
}

impl Instructions for PowerPc {
    fn exits(&self, lines: &[Line], dialect: Dialect) -> Option<Vec<usize>> {
        let (mut exits, mut pattern) = (Vec::new(), "");
        for (index, line) in lines.iter().enumerate() {
            if line.is_inline {
                if line.is_instruction() && line.mentions(&["blr"]) {
                    return None;
                }
                continue;
            }
            pattern = line.pattern().unwrap_or(pattern);
            let is_marked = match dialect {
                Dialect::Gcc => pattern.contains("sibcall") || pattern.contains("return"),
                Dialect::Clang => {
                    lines.get(index + 1).is_some_and(|next| next.comment.starts_with("TC_RETURN"))
                }
            };
            // GCC can jump through the link register within a function, too.
            let returns = branch_like(line.mnemonic).is_some() && (is_marked || dialect == Dialect::Clang);
            let jumps_out = line.mnemonic == "b" && (is_marked || line.names_other_function());
            let is_known = !pattern.contains("restore") || self.restore_inline(line.operands).is_some();
            if returns || (is_marked && (line.mnemonic == "bctr" || (jumps_out && is_known))) {
                exits.push(index);
            } else if jumps_out || (is_marked && line.mnemonic.ends_with("ctr-")) {
                return None;
            }
        }
        Some(exits)
    }

    fn has_frame(&self, lines: &[Line]) -> bool {
        let uses_stack = |line: &Line| {
            line.operands.ends_with("(1)")
                || line.operands.ends_with("r1)")
                || line.operands.contains(",1,-")
                || line.operands.contains(", 1, -")
        };
        self.saves_return_address(lines) || lines.iter().any(|line| line.is_instruction() && uses_stack(line))
    }

    fn saves_return_address(&self, lines: &[Line]) -> bool {
        lines.iter().any(|line| line.mnemonic == "mflr")
    }

    /// The pad is a frame of its own. Its back chain leads straight to the caller's frame, since whoever follows
    /// the chain expects a return address at each link. `ori` in place of `mr` marks the pad, so that
    /// `backtrace` can leave it out.
    fn padding(&self, _: &[Line], Hooks { labels, returns }: Hooks) -> Padding {
        let Abi { word, size, load, thread_register, link_slot, smallest_frame, padding_frame } = self.abi();
        let [body, pad, padded, opening, intact] =
            ["body", "pad", "padded", "opening", "intact"].map(|what| labels.get(what));
        let entry = format!(
            "addis 12,{thread_register},gimbal_padded_range@tprel@ha
            addi 12,12,gimbal_padded_range@tprel@l
            {load} 0,0(12)
            cmpl{size} 7,1,0
            blt 7,{body}
            {load} 0,{word}(12)
            cmpl{size} 7,1,0
            blt 7,{padded}
            {body}:"
        );
        let enter = returns.map(|returns| self.enter(returns, labels, "padding")).unwrap_or_default();
        let release = returns.map(|returns| self.release(returns, &intact)).unwrap_or_default();
        let describe = |directive: String| {
            returns.and_then(|returns| self.describe(returns, &Line::parse(&directive))).unwrap_or(directive)
        };
        let after = format!(
            ".p2align 2
            .cfi_startproc
            {padded}:
            {enter}
            mflr 0
            st{size} 0,{link_slot}(1)
            {}
            st{size}u 1,-{padding_frame}(1)
            .cfi_def_cfa_offset {padding_frame}
            st{size} 31,{saved}(1)
            .cfi_offset 31,-{word}
            mr 31,1
            .cfi_def_cfa_register 31
            lis 12,{pad}@ha
            {load} 12,{pad}@l(12)
            subfic 12,12,-{smallest_frame}
            addi 0,31,{padding_frame}
            {opening}:
            st{size}ux 0,1,12
            bl {body}
            ori 1,31,0
            .cfi_def_cfa_register 1
            {load} 31,{saved}(1)
            .cfi_restore 31
            addi 1,1,{padding_frame}
            .cfi_def_cfa_offset 0
            {load} 0,{link_slot}(1)
            mtlr 0
            {release}
            blr
            .cfi_endproc",
            describe(format!(".cfi_offset {LINK},{link_slot}")),
            saved = padding_frame - word,
        );
        Padding { entry, after, ..Padding::default() }
    }

    fn enter(&self, returns: Returns, labels: Labels, site: &str) -> String {
        let Abi { size, link_slot, .. } = self.abi();
        let (rule, mapped) =
            (rule(LINK, Place::Register(LINK), returns), labels.get(format_args!("{site}_mapped")));
        if returns != Returns::ShadowStack {
            // The runtime may rewrite the register after it has been read. The stale copy is as good.
            return format!("{}\n{rule}", self.xor_link_register(returns));
        }
        format!(
            "{rule}
            mflr 0
            {}
            cmp{size}i 7,12,0
            bne+ 7,{mapped}
            bl gimbal_grow_shadow
            mtlr 0
            {mapped}:
            add 12,12,1
            st{size} 0,{link_slot}(12)",
            self.find_shadow()
        )
    }

    fn leave(&self, returns: Returns, labels: Labels, site: &str, exit: &Line) -> String {
        let [intact, taken, not_taken] =
            ["intact", "taken", "not_taken"].map(|what| labels.get(format_args!("{site}_{what}")));
        let release = self.release(returns, &intact);
        let hook = |before: &str, jump: &str| {
            format!(".cfi_remember_state\n{before}\n{release}\n{jump}\n.cfi_restore_state")
        };
        let restores = exit
            .pattern()
            .filter(|name| name.contains("restore"))
            .and_then(|_| self.restore_inline(exit.operands));
        match (restores, branch_like(exit.mnemonic).filter(|branch| branch != "b")) {
            (Some(restores), _) => hook(&restores, "blr"),
            (_, Some(branch)) => {
                let condition =
                    exit.operands.split_terminator(',').take(2).map(|operand| format!("{operand},"));
                let condition: String = condition.collect();
                format!(
                    "{branch} {condition}{taken}\nb {not_taken}\n{taken}:\n{}\n{not_taken}:",
                    hook("", "blr")
                )
            }
            // On ppc64le a function that is called through a pointer expects its own address in r12.
            _ if exit.mnemonic == "bctr" => hook("", "mfctr 12\nbctr"),
            _ => hook("", exit.text),
        }
    }

    fn describe(&self, returns: Returns, directive: &Line) -> Option<String> {
        let in_link_register = || rule(LINK, Place::Register(LINK), returns);
        let mut operands = directive.operands.split(',').map(str::trim_ascii);
        if directive.mnemonic == ".cfi_startproc" {
            return Some(format!("{}\n{}", directive.text, in_link_register()));
        }
        operands.next().filter(|register| matches!(*register, "65" | "lr"))?;
        let place = match directive.mnemonic {
            ".cfi_offset" if returns != Returns::ShadowStack => Place::Stack(operands.next()?.parse().ok()?),
            ".cfi_register" => Place::Register(operands.next()?.trim_start_matches('r').parse().ok()?),
            ".cfi_restore" | ".cfi_same_value" => return Some(in_link_register()),
            _ => return None,
        };
        Some(rule(LINK, place, returns))
    }

    /// The compiler chose each branch's form for the distances that it knew.
    fn tidy(&self, mut function: String) -> String {
        while let Some(longer) = lengthen_branches(&function) {
            function = longer;
        }
        function
    }

    /// The routine keeps the registers that hold arguments, and r0, and leaves the distance in r12. If another
    /// thread or a signal handler was first, its mapping stands.
    fn shadow_support(&self) -> String {
        let Abi { word, size, load, link_slot, smallest_frame, .. } = self.abi();
        let (bits, frame) = (shadow_chunk_bits(self.0), smallest_frame + 12 * word);
        let each = |instruction: &str| -> String {
            let slot =
                |number: i32| format!("{instruction} {number},{}(1)\n", smallest_frame + number * word);
            [0].into_iter().chain(3..12).map(slot).collect()
        };
        let conditions = smallest_frame + word;
        format!(
            "{}
            st{size}u 1,-{frame}(1)
            {}
            mfcr 0
            stw 0,{conditions}(1)
            li 3,0
            lis 4,1<<({bits}-16)
            addi 4,4,{SHADOW_SKEW}
            li 5,3 # readable and writable
            li 6,0x62 # private, anonymous and not reserved
            li 7,-1
            li 8,0
            li 0,90 # mmap
            sc
            bns+ 1f
            b gimbal_shadow_was_refused
            1:
            addi 4,1,{frame}+{link_slot}
            sr{size}i 4,4,{bits}
            sl{size}i 5,4,{bits}
            subf 3,5,3
            addi 3,3,{SHADOW_SKEW}
            sl{size}i 4,4,{}
            addis 4,4,gimbal_shadow_directory@ha
            addi 4,4,gimbal_shadow_directory@l
            2:
            l{size}arx 12,0,4
            cmp{size}i 12,0
            bne 3f
            st{size}cx. 3,0,4
            b 2b
            3:
            lwz 0,{conditions}(1)
            mtcrf 0xff,0
            {}
            addi 1,1,{frame}
            blr",
            shared_definition("gimbal_grow_shadow", ".gimbal.text", "ax", "progbits"),
            each(&format!("st{size}")),
            word.ilog2(),
            each(load),
        )
    }
}
