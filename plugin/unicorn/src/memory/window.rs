//! A stretch of the host's address space that stands for the guest's.
//!
//! Every method checks that it stays inside, and none leaves a hole in which the host could put something of
//! its own. That is what keeps the guest out of the engine's memory.

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE,
};

use crate::failure::{Failure, Outcome, require};
use crate::guard::{Backing, PAGE, Protection};

const RESERVED: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// It lasts as long as the process.
pub struct Window {
    base: u64,
    size: u64,
}

/// The host never executes the guest's pages.
fn on_host(protection: Protection) -> i32 {
    i32::from(protection.reads()) * libc::PROT_READ + i32::from(protection.writes()) * libc::PROT_WRITE
}

impl Window {
    pub fn reserve(size: u64) -> Result<Self, String> {
        // SAFETY: a new mapping replaces nothing. The page after it stays inaccessible.
        let base =
            unsafe { libc::mmap(std::ptr::null_mut(), (size + PAGE) as usize, PROT_NONE, RESERVED, -1, 0) };
        if base == MAP_FAILED {
            let (size, error) = (size >> 30, std::io::Error::last_os_error());
            return Err(format!("cannot reserve {size} GiB of addresses for it ({error}); lift `ulimit -v`"));
        }
        Ok(Self { base: base as u64, size })
    }

    /// What to add to a guest's address to get the host's.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// The host's address of `length` bytes at `address`, if they are inside.
    pub fn locate(&self, address: u64, length: u64) -> Outcome {
        require(address.checked_add(length).is_some_and(|end| end <= self.size), libc::EFAULT)?;
        Ok(self.base + address)
    }

    fn part(&self, range: &Range<u64>) -> (*mut c_void, usize) {
        assert!(range.start <= range.end && range.end <= self.size, "{range:x?} is outside the guest");
        ((self.base + range.start) as _, (range.end - range.start) as usize)
    }

    /// Copies from pages that are readable.
    pub fn read(&self, address: u64, bytes: &mut [u8]) {
        let (start, length) = self.part(&(address..address + bytes.len() as u64));
        // SAFETY: the source is inside the window, to which no reference points.
        unsafe { start.cast::<u8>().copy_to_nonoverlapping(bytes.as_mut_ptr(), length) };
    }

    /// Copies to pages that are writable.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        let (start, length) = self.part(&(address..address + bytes.len() as u64));
        // SAFETY: as in `read`.
        unsafe { start.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), length) };
    }

    pub fn map(
        &mut self,
        pages: &Range<u64>,
        protection: Protection,
        flags: i32,
        backing: Option<Backing>,
    ) -> Outcome<()> {
        let (start, length) = self.part(pages);
        let (file, offset) =
            backing.map_or((-1, 0), |backing| (backing.file.as_raw_fd(), backing.offset as i64));
        let flags = flags | MAP_FIXED | if backing.is_none() { MAP_ANONYMOUS } else { 0 };
        // SAFETY: only the window's pages are replaced.
        let mapped = unsafe { libc::mmap(start, length, on_host(protection), flags, file, offset) };
        if mapped == MAP_FAILED { Err(Failure::last()) } else { Ok(()) }
    }

    /// Makes `pages` inaccessible and empty.
    pub fn clear(&mut self, pages: &Range<u64>) -> Outcome<()> {
        self.map(pages, Protection::NONE, RESERVED, None)
    }

    /// Reserves `pages` again if the kernel has unmapped them, and says whether it had. A call that replaces
    /// a mapping can do so and then fail.
    pub fn mend(&mut self, pages: &Range<u64>) -> bool {
        let (start, length) = self.part(pages);
        // SAFETY: this replaces nothing.
        unsafe { libc::mmap(start, length, PROT_NONE, RESERVED | MAP_FIXED_NOREPLACE, -1, 0) == start }
    }

    pub fn protect(&mut self, pages: &Range<u64>, protection: Protection) -> Outcome<()> {
        let (start, length) = self.part(pages);
        // SAFETY: only the window's pages change.
        if unsafe { libc::mprotect(start, length, on_host(protection)) } == 0 {
            Ok(())
        } else {
            Err(Failure::last())
        }
    }

    pub fn advise(&mut self, pages: &Range<u64>, advice: i32) -> Outcome<()> {
        let (start, length) = self.part(pages);
        // SAFETY: only the window's pages change.
        if unsafe { libc::madvise(start, length, advice) } == 0 { Ok(()) } else { Err(Failure::last()) }
    }

    /// Grows the mapping `from` into `to` if they start alike, or else moves it there.
    pub fn remap(&mut self, from: &Range<u64>, to: &Range<u64>) -> Outcome<()> {
        let ((old, old_length), (new, new_length)) = (self.part(from), self.part(to));
        let flags = if old == new { 0 } else { libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED };
        let growth = from.end..to.end;
        // SAFETY: only the window's pages change, and nothing is allocated until the holes are mended.
        let moved = unsafe {
            if old == new {
                let (start, length) = self.part(&growth);
                libc::munmap(start, length);
            }
            libc::mremap(old, old_length, new_length, flags, new)
        };
        let result = if moved == MAP_FAILED { Err(Failure::last()) } else { Ok(()) };
        self.mend(if old == new { &growth } else { from });
        result
    }
}
