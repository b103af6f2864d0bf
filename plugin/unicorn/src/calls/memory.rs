//! System calls about the address space.

use std::os::fd::BorrowedFd;

use libc::{EINVAL, ENOMEM, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED};

use super::forward::Parameter::{Cell, Int, Size};
use crate::failure::{Failure, Outcome, require};
use crate::guard::{Backing, PAGE, Protection};
use crate::kernel::Kernel;
use crate::memory::{Placement, page_of};
use crate::target::Target;

fn protection(bits: u64) -> Protection {
    Protection(bits as u32 & 7)
}

impl Kernel {
    pub(super) fn mmap(&mut self, [address, length, bits, flags, file, offset]: [u64; 6]) -> Outcome {
        const POWER_NORESERVE: i32 = 0x40;
        let is_x86 = self.cpu.target == Target::X86_64;
        let has = |flag: i32| flags as i32 & flag != 0;
        require(has(MAP_SHARED | MAP_PRIVATE) && offset.is_multiple_of(PAGE), EINVAL)?;
        require(!has(libc::MAP_HUGETLB), ENOMEM)?;
        require(has(libc::MAP_ANONYMOUS) || file as i32 >= 0, libc::EBADF)?;
        let placement = match () {
            () if has(libc::MAP_FIXED_NOREPLACE) => Placement::At(address),
            () if has(libc::MAP_FIXED) => Placement::Over(address),
            () if is_x86 && has(libc::MAP_32BIT) => Placement::Below(1 << 31),
            () => Placement::Near(address),
        };
        // SAFETY: only the kernel sees the number before the mapping has shown it to be an open file.
        let open = || Backing { file: unsafe { BorrowedFd::borrow_raw(file as i32) }, offset };
        let sharing = if has(MAP_SHARED) { MAP_SHARED } else { MAP_PRIVATE };
        let reserving =
            if has(if is_x86 { MAP_NORESERVE } else { POWER_NORESERVE }) { MAP_NORESERVE } else { 0 };
        let pages = self.memory.place(placement, length)?;
        self.memory.map(
            pages.clone(),
            protection(bits),
            sharing | reserving,
            (!has(libc::MAP_ANONYMOUS)).then(open),
        )?;
        Ok(pages.start)
    }

    pub(super) fn munmap(&mut self, [address, length, ..]: [u64; 6]) -> Outcome {
        require(length > 0, EINVAL)?;
        self.memory.unmap(self.memory.pages(address, length, EINVAL)?).map(|()| 0)
    }

    pub(super) fn mprotect(&mut self, [address, length, bits, ..]: [u64; 6]) -> Outcome {
        let mut pages = self.memory.pages(address, length, ENOMEM)?;
        if bits as i32 & libc::PROT_GROWSDOWN != 0 {
            pages.start = self.memory.region(address).map_or(address, |(region, _)| region.start);
        }
        if pages.is_empty() { Ok(0) } else { self.memory.protect(pages, protection(bits)).map(|()| 0) }
    }

    pub(super) fn mremap(&mut self, [address, old_length, length, flags, new, _]: [u64; 6]) -> Outcome {
        const MOVE_TO: i32 = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        let destination = match flags as i32 {
            _ if old_length == 0 => return Err(Failure::unknown("mremap to duplicate a mapping")),
            0 => None,
            libc::MREMAP_MAYMOVE => Some(Placement::Near(0)),
            MOVE_TO => Some(Placement::Over(new)),
            other => return Err(Failure::unknown(format!("mremap with the flags {other:#x}"))),
        };
        require(length > 0, EINVAL)?;
        self.memory.remap(self.memory.pages(address, old_length, libc::EFAULT)?, length, destination)
    }

    /// A break that cannot move stays, and is the result.
    pub(super) fn brk(&mut self, [wanted, ..]: [u64; 6]) -> Outcome {
        if !(self.heap.start..self.cpu.target.space()).contains(&wanted) {
            return Ok(self.heap.end);
        }
        let (old, new) = (self.heap.end.next_multiple_of(PAGE), wanted.next_multiple_of(PAGE));
        let moved = match new.cmp(&old) {
            std::cmp::Ordering::Less => self.memory.unmap(new..old),
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Greater => {
                let placed = self.memory.place(Placement::At(old), new - old);
                placed.and_then(|pages| self.memory.allocate(pages, Protection::READ_WRITE))
            }
        };
        match moved {
            Ok(()) => self.heap.end = wanted,
            Err(Failure::Errno(_)) => {}
            Err(other) => return Err(other),
        }
        Ok(self.heap.end)
    }

    /// Advice that the program could not notice is dropped.
    pub(super) fn madvise(&mut self, [address, length, advice, ..]: [u64; 6]) -> Outcome {
        let pages = self.memory.pages(address, length, ENOMEM)?;
        match advice as i32 {
            advice @ (libc::MADV_DONTNEED | libc::MADV_REMOVE) => self.memory.discard(pages, advice),
            advice @ (libc::MADV_WIPEONFORK | libc::MADV_KEEPONFORK) => {
                self.memory.data.advise(&pages, advice)
            }
            0..=libc::MADV_COLLAPSE => self.memory.require_mapped(&pages, ENOMEM),
            // As an older kernel answers. To ignore a request for guard pages would leave them out.
            _ => Err(Failure::Errno(EINVAL)),
        }?;
        Ok(0)
    }

    pub(super) fn msync(&mut self, [address, length, flags, ..]: [u64; 6]) -> Outcome {
        self.memory.require_mapped(&self.memory.pages(address, length, ENOMEM)?, ENOMEM)?;
        self.forward(libc::SYS_msync, &[Cell, Size, Int], &[page_of(address), length, flags])
    }

    /// Every page that is mapped counts as present.
    pub(super) fn mincore(&mut self, [address, length, answers, ..]: [u64; 6]) -> Outcome {
        let pages = self.memory.pages(address, length, ENOMEM)?;
        self.memory.require_mapped(&pages, ENOMEM)?;
        self.memory.write(answers, &vec![1; length.div_ceil(PAGE) as usize]).map(|()| 0)
    }
}
