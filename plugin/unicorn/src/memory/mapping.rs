//! Changes of the guest's address space.

use std::ops::Range;

use libc::{EEXIST, EFAULT, EINVAL, ENOMEM};

use super::{Memory, page_of};
use crate::failure::{Failure, Outcome, require};
use crate::guard::{Backing, PAGE, Protection};

/// Linux's usual `mmap_min_addr`.
const LOWEST_ADDRESS: u64 = 0x1_0000;

/// Where a mapping is to go.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// At this address if it is free, or else anywhere.
    Near(u64),
    /// At this address, in place of what is there.
    Over(u64),
    /// At this address, if it is free.
    At(u64),
    /// Below this address.
    Below(u64),
}

impl Memory {
    /// The last page is left out, so that the end of every range is an address.
    fn end(&self) -> u64 {
        self.target.space() - PAGE
    }

    /// The pages of `length` bytes at `address`, or the error `beyond` if the guest cannot have them.
    pub fn pages(&self, address: u64, length: u64, beyond: i32) -> Outcome<Range<u64>> {
        require(address.is_multiple_of(PAGE), EINVAL)?;
        let end = address.checked_add(length).filter(|&end| end <= self.end());
        Ok(address..end.ok_or(Failure::Errno(beyond))?.next_multiple_of(PAGE))
    }

    /// Chooses pages for `length` bytes. Like QEMU it goes upwards, and reuses addresses only when they run out.
    pub fn place(&mut self, placement: Placement, length: u64) -> Outcome<Range<u64>> {
        require(length > 0, EINVAL)?;
        let length = self.pages(0, length, ENOMEM)?.end;
        let found = match placement {
            Placement::Over(address) | Placement::At(address) => {
                let pages = self.pages(address, length, ENOMEM)?;
                require(address >= LOWEST_ADDRESS, libc::EPERM)?;
                require(matches!(placement, Placement::Over(_)) || self.regions.is_free(&pages), EEXIST)?;
                Some(pages)
            }
            Placement::Below(end) => self.regions.find(end / 2..end, length),
            Placement::Near(hint) => self.place(Placement::At(page_of(hint)), length).ok().or_else(|| {
                let starts = [self.next_free, self.target.mapping_base(), LOWEST_ADDRESS];
                let found =
                    starts.into_iter().find_map(|start| self.regions.find(start..self.end(), length))?;
                self.next_free = found.end;
                Some(found)
            }),
        };
        found.ok_or(Failure::Errno(ENOMEM))
    }

    /// Records the new state of `pages`.
    fn changed(&mut self, pages: &Range<u64>, protection: Option<Protection>) {
        self.has_revoked |= !self.regions.is_free(pages);
        self.own_page.take_if(|page| pages.contains(page));
        self.drop_copies(pages);
        self.regions.set(pages.clone(), protection);
        if protection.is_none() {
            self.patched.set(pages.clone(), None);
            self.shared.set(pages.clone(), None);
        }
    }

    fn ask_about_stores(&mut self, pages: &Range<u64>, protection: Protection) {
        self.guard_watches |= protection.writes() && self.guard.watches(pages.clone());
        self.has_writable_sharing |= protection.writes() && !self.shared.is_free(pages);
    }

    /// Passes on the `failure` of a call that may have unmapped `pages` all the same.
    fn mend(&mut self, pages: &Range<u64>, failure: Failure) -> Failure {
        if self.data.mend(pages) {
            self.changed(pages, None);
            self.guard.unmapped(pages.clone());
        }
        failure
    }

    /// Maps `pages` with the host's `flags`.
    pub fn map(
        &mut self,
        pages: Range<u64>,
        protection: Protection,
        flags: i32,
        backing: Option<Backing>,
    ) -> Outcome<()> {
        self.data.map(&pages, protection, flags, backing).map_err(|failure| self.mend(&pages, failure))?;
        self.changed(&pages, Some(protection));
        self.patched.set(pages.clone(), None);
        self.shared.set(pages.clone(), (flags & libc::MAP_SHARED != 0).then_some(protection));
        self.guard.mapped(pages.clone(), protection, backing)?;
        if backing.is_some() && flags & libc::MAP_SHARED == 0 {
            for (address, bytes) in self.guard.patches(pages.clone()) {
                self.patch(address, &bytes)?;
                self.patched.set(pages.clone(), Some(protection));
            }
        }
        self.ask_about_stores(&pages, protection);
        Ok(())
    }

    /// Maps `pages` of zeros.
    pub fn allocate(&mut self, pages: Range<u64>, protection: Protection) -> Outcome<()> {
        self.map(pages, protection, libc::MAP_PRIVATE, None)
    }

    /// Writes into one private mapping, whatever its protection.
    pub fn patch(&mut self, address: u64, bytes: &[u8]) -> Outcome<()> {
        let pages = self.pages(page_of(address), address % PAGE + bytes.len() as u64, EFAULT)?;
        let region = self.regions.at(address).filter(|(region, _)| pages.end <= region.end);
        let (_, protection) = region.ok_or(Failure::Errno(EFAULT))?;
        self.data.protect(&pages, Protection::READ_WRITE)?;
        self.data.write(address, bytes);
        self.drop_copies(&pages);
        self.data.protect(&pages, protection)
    }

    pub fn unmap(&mut self, pages: Range<u64>) -> Outcome<()> {
        self.data.clear(&pages).map_err(|failure| self.mend(&pages, failure))?;
        self.changed(&pages, None);
        self.guard.unmapped(pages);
        Ok(())
    }

    /// Fails with `errno` unless all of `pages` are mapped.
    pub fn require_mapped(&self, pages: &Range<u64>, errno: i32) -> Outcome<()> {
        require(self.regions.cover(pages, |_| true), errno)
    }

    /// The region of one protection around `address`.
    pub fn region(&self, address: u64) -> Option<(Range<u64>, Protection)> {
        self.regions.at(address)
    }

    pub fn protect(&mut self, pages: Range<u64>, protection: Protection) -> Outcome<()> {
        self.require_mapped(&pages, ENOMEM)?;
        if let Err(failure) = self.data.protect(&pages, protection) {
            // The kernel may have changed the first pages before it failed.
            let mut next = pages.start;
            while let Some((region, before)) = self.regions.at(next).filter(|_| next < pages.end) {
                self.data.protect(&region, before)?;
                next = region.end;
            }
            return Err(failure);
        }
        self.changed(&pages, Some(protection));
        self.guard.protected(pages.clone(), protection)?;
        self.ask_about_stores(&pages, protection);
        Ok(())
    }

    /// Gives the host's kernel advice that may empty `pages`, unless it would undo the guard's patches.
    pub fn discard(&mut self, pages: Range<u64>, advice: i32) -> Outcome<()> {
        self.require_mapped(&pages, ENOMEM)?;
        if !self.patched.is_free(&pages) {
            return Ok(());
        }
        self.own_page.take_if(|page| pages.contains(page));
        self.written(pages.clone());
        self.data.advise(&pages, advice)
    }

    /// Resizes the mapping `from` to `length` bytes. It goes to `destination` if that is `Over`, and
    /// otherwise only if it cannot stay.
    pub fn remap(&mut self, from: Range<u64>, length: u64, destination: Option<Placement>) -> Outcome {
        let region = self.regions.at(from.start).filter(|(region, _)| from.end <= region.end);
        let (_, protection) = region.ok_or(Failure::Errno(EFAULT))?;
        let fits = |pages: &Range<u64>| pages.end <= from.end || self.regions.is_free(&(from.end..pages.end));
        let to = match (destination, self.pages(from.start, length, ENOMEM).ok().filter(fits)) {
            (Some(placement @ Placement::Over(_)), _) | (Some(placement), None) => {
                let to = self.place(placement, length)?;
                require(to.end <= from.start || from.end <= to.start, EINVAL)?;
                to
            }
            (_, Some(pages)) if pages.end == from.end => return Ok(from.start),
            (_, Some(pages)) if pages.end < from.end => {
                return self.unmap(pages.end..from.end).map(|()| from.start);
            }
            (_, Some(pages)) => pages,
            (None, None) => return Err(Failure::Errno(ENOMEM)),
        };
        self.data.remap(&from, &to).map_err(|failure| self.mend(&to, failure))?;
        let sharing = self.is_shared(from.start).then_some(protection);
        self.changed(&from, None);
        self.shared.set(to.clone(), sharing);
        self.changed(&to, Some(protection));
        self.guard.moved(from, to.clone());
        self.ask_about_stores(&to, protection);
        Ok(to.start)
    }
}
