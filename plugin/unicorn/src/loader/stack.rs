//! A program's first stack.
//!
//! It is laid out as QEMU 7.2's is, to the byte: the stack's offset in its page decides which cache sets it
//! shares with other data, and so both emulators see the same conflicts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use libc::{AT_BASE, AT_CLKTCK, AT_ENTRY, AT_EXECFN, AT_FLAGS, AT_HWCAP, AT_HWCAP2, AT_PAGESZ, AT_PHDR};
use libc::{AT_PHENT, AT_PHNUM, AT_PLATFORM, AT_RANDOM, AT_SECURE, AT_UID};

use super::Image;
use crate::failure::Outcome;
use crate::guard::{PAGE, Protection};
use crate::host;
use crate::launch::Launch;
use crate::memory::{Memory, Placement};
use crate::target::Target;

const SMALLEST: u64 = 8 << 20;
const LARGEST: u64 = 1 << 30;

/// Maps the stack, above a page that guards it, and gives its top.
pub fn allocate(memory: &mut Memory, is_executable: bool) -> Outcome {
    let size = host::limit(libc::RLIMIT_STACK).rlim_cur.clamp(SMALLEST, LARGEST);
    let pages = memory.place(Placement::Near(0), size + PAGE)?;
    let protection =
        Protection(Protection::READ_WRITE.0 | if is_executable { libc::PROT_EXEC as u32 } else { 0 });
    memory.allocate(pages.start..pages.start + PAGE, Protection::NONE)?;
    memory.map(pages.start + PAGE..pages.end, protection, libc::MAP_PRIVATE | libc::MAP_NORESERVE, None)?;
    Ok(pages.end)
}

struct Stack<'a> {
    memory: &'a mut Memory,
    top: u64,
}

impl Stack<'_> {
    /// Pushes `bytes` to a multiple of `alignment`, and gives their address.
    fn push(&mut self, bytes: &[u8], alignment: u64) -> Outcome {
        self.top = self.top.saturating_sub(bytes.len() as u64) & !(alignment - 1);
        let written = self.memory.write(self.top, bytes);
        written.map_err(|_| "its arguments and environment do not fit on its stack".to_owned())?;
        Ok(self.top)
    }

    /// Pushes `strings`, and gives their addresses and a null pointer.
    fn push_strings(&mut self, strings: &[impl AsRef<OsStr>]) -> Outcome<Vec<u64>> {
        let mut pointers = vec![0; strings.len() + 1];
        for (index, string) in strings.iter().enumerate().rev() {
            pointers[index] = self.push(&[string.as_ref().as_bytes(), b"\0"].concat(), 1)?;
        }
        Ok(pointers)
    }
}

/// Writes the arguments, the environment and the auxiliary vector below `top`, and gives the stack pointer.
pub fn fill(
    memory: &mut Memory,
    top: u64,
    launch: &Launch,
    program: &Image,
    bias: u64,
    loader: u64,
) -> Outcome {
    let (target, (headers, header_size, header_count)) = (memory.target, program.headers());
    let mut stack = Stack { memory, top: top - 8 };
    let name = stack.push_strings(&[&launch.program])?[0];
    let (variables, arguments) = (stack.push_strings(&launch.env)?, stack.push_strings(&launch.argv)?);
    let platform = (target == Target::X86_64).then(|| stack.push(b"x86_64\0\0", 1)).transpose()?;
    let mut auxiliary = features(target, platform.unwrap_or(0));
    auxiliary.extend([
        (AT_PHDR, headers.map_or(0, |address| address.wrapping_add(bias))),
        (AT_PHENT, header_size),
        (AT_PHNUM, header_count),
        (AT_PAGESZ, PAGE),
        (AT_BASE, loader),
        (AT_FLAGS, 0),
        (AT_ENTRY, program.outline.entry.wrapping_add(bias)),
        (AT_CLKTCK, 100),
        (AT_RANDOM, stack.push(&launch.random, 16)?),
        (AT_SECURE, 0),
        (AT_EXECFN, name),
    ]);
    auxiliary.extend((AT_UID..).zip(host::identities()).chain([(0, 0)]));
    let pairs = auxiliary.into_iter().flat_map(<[u64; 2]>::from).collect();
    let words = [vec![launch.argv.len() as u64], arguments, variables, pairs].concat();
    let mut bytes = vec![0; words.len() * target.word()];
    words.iter().zip(bytes.chunks_mut(target.word())).for_each(|(&word, place)| target.encode(word, place));
    stack.push(&bytes, 16)
}

/// What the processor has: that of QEMU's Westmere, POWER9 or 7400.
fn features(target: Target, platform: u64) -> Vec<(u64, u64)> {
    const IGNORED: (u64, u64) = (22, 22);
    let power = |line, first, second| {
        vec![IGNORED, IGNORED, (19, line), (20, line), (21, 0), (AT_HWCAP, first), (AT_HWCAP2, second)]
    };
    match target {
        Target::X86_64 => vec![(AT_HWCAP, 0x078b_fbfd), (AT_PLATFORM, platform)],
        Target::Ppc64le => power(128, 0x5800_0580, 0x8ee0_0000),
        Target::Ppc => power(32, 0x1800_0000, 0),
    }
}
