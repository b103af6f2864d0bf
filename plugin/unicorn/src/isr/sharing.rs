//! Cutting a process off from the memory that it shares.
//!
//! A store into a shared mapping changes a file or another process without any system call.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// How much of a mapping keeps its contents. The process is about to end, so the rest may as well be zeros.
const KEPT: usize = 1 << 20;

/// Replaces each writable shared mapping by a private one. Unencoded code must not run if that fails.
pub fn make_private_or_die() {
    if make_private().is_err() {
        std::process::abort();
    }
}

fn make_private() -> io::Result<()> {
    let maps = fs::read("/proc/self/maps")?;
    String::from_utf8_lossy(&maps).lines().filter_map(writable_and_shared).try_for_each(replace)
}

fn writable_and_shared(line: &str) -> Option<Range<usize>> {
    let (range, rest) = line.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    matches!(rest.as_bytes(), [_, b'w', _, b's', ..]).then_some(range)
}

fn replace(range: Range<usize>) -> io::Result<()> {
    // Through the kernel, a page beyond the end of its file is a short read rather than a `SIGBUS`.
    let mut contents = vec![0; range.len().min(KEPT)];
    let memory = File::open("/proc/self/mem");
    let kept =
        memory.as_ref().map_or(0, |memory| memory.read_at(&mut contents, range.start as u64).unwrap_or(0));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    // SAFETY: in this mode only the guest has shared mappings, and no Rust reference points into guest memory.
    // The new mapping is writable, and has room for the `kept` bytes.
    unsafe {
        let start =
            libc::mmap(range.start as _, range.len(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        std::ptr::copy_nonoverlapping(contents.as_ptr(), start.cast(), kept);
    }
    Ok(())
}
