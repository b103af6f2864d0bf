//! The guest's address space.
//!
//! It is a window of the host's, with the same protections, so the host's kernel does the work of `mmap` and
//! checks the buffers of system calls. Code is fetched from copies of its pages in a second window. That
//! lets a guard decode them, and spares each store Unicorn's search for translations to drop.

mod mapping;
mod regions;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::ops::Range;

pub use self::mapping::Placement;
use self::regions::Regions;
pub use self::window::Window;
use crate::failure::{Failure, Outcome, require};
use crate::guard::{Guard, PAGE, Protection};
use crate::target::Target;

/// The longest string that Linux takes: an argument of `execve`.
const LONGEST_STRING: usize = 32 * PAGE as usize;

pub struct Memory {
    pub target: Target,
    pub guard: Box<dyn Guard>,
    pub data: Window,
    pub code: Window,
    /// Pages whose translations must be dropped before the processor goes on.
    pub stale: Vec<u64>,
    /// Whether the processor may remember a right to a page that it no longer has.
    pub has_revoked: bool,
    /// The page of the engine's own code, until the guest changes it.
    pub own_page: Option<u64>,
    /// Whether the guard wants to know of stores.
    pub guard_watches: bool,
    /// Whether a writable page has been copied, so that stores must be checked against the copies.
    pub has_writable_code: bool,
    /// Whether a shared mapping has been writable, so that stores must be checked for atomic ones.
    pub has_writable_sharing: bool,
    regions: Regions,
    /// The pages that other processes may have too.
    shared: Regions,
    /// The pages that the guard has patched.
    patched: Regions,
    /// The pages that have a valid copy in `code`.
    fetched: BTreeSet<u64>,
    /// The instructions that have been replaced in those copies, by address.
    replaced: BTreeMap<u64, Vec<u8>>,
    /// Where the search for free addresses starts.
    next_free: u64,
}

/// The start of the page that holds `address`.
pub fn page_of(address: u64) -> u64 {
    address & !(PAGE - 1)
}

impl Memory {
    pub fn new(target: Target, guard: Box<dyn Guard>) -> Result<Self, String> {
        Ok(Self {
            target,
            guard,
            data: Window::reserve(target.space())?,
            code: Window::reserve(target.space())?,
            stale: Vec::new(),
            has_revoked: false,
            own_page: None,
            guard_watches: false,
            has_writable_code: false,
            has_writable_sharing: false,
            regions: Regions::default(),
            shared: Regions::default(),
            patched: Regions::default(),
            fetched: BTreeSet::new(),
            replaced: BTreeMap::new(),
            next_free: target.mapping_base(),
        })
    }

    /// The protection of `address`, if it is mapped.
    pub fn protection(&self, address: u64) -> Option<Protection> {
        self.regions.at(address).map(|(_, protection)| protection)
    }

    /// Whether `address` is in a shared mapping.
    pub fn is_shared(&self, address: u64) -> bool {
        self.shared.at(address).is_some()
    }

    fn accessible(&self, address: u64, length: usize, test: fn(Protection) -> bool) -> Outcome<Range<u64>> {
        let range = address..address.saturating_add(length as u64);
        require(range.end <= self.target.space() && self.regions.cover(&range, test), libc::EFAULT)?;
        Ok(range)
    }

    pub fn read(&self, address: u64, length: usize) -> Outcome<Vec<u8>> {
        self.accessible(address, length, Protection::reads)?;
        let mut bytes = vec![0; length];
        self.data.read(address, &mut bytes);
        Ok(bytes)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Outcome<()> {
        let range = self.accessible(address, bytes.len(), Protection::writes)?;
        self.data.write(address, bytes);
        self.written(range);
        Ok(())
    }

    /// The unsigned number of `size` bytes at `address`.
    pub fn number(&self, address: u64, size: usize) -> Outcome {
        Ok(self.target.decode(&self.read(address, size)?))
    }

    pub fn set_number(&mut self, address: u64, size: usize, value: u64) -> Outcome<()> {
        let mut bytes = [0; 8];
        self.target.encode(value, &mut bytes[..size]);
        self.write(address, &bytes[..size])
    }

    /// The word at `index` of the array at `address`.
    pub fn word(&self, address: u64, index: u64) -> Outcome {
        self.number(address.saturating_add(index * self.target.word() as u64), self.target.word())
    }

    pub fn string(&self, address: u64) -> Outcome<CString> {
        let mut bytes = Vec::new();
        while bytes.len() < LONGEST_STRING {
            let next = address + bytes.len() as u64;
            let piece = self.read(next, (PAGE - next % PAGE) as usize)?;
            let end = piece.iter().position(|&byte| byte == 0);
            bytes.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return CString::new(bytes).map_err(|_| Failure::Errno(libc::EINVAL));
            }
        }
        Err(Failure::Errno(libc::ENAMETOOLONG))
    }

    /// The engine or the host's kernel has written `bytes`.
    pub fn written(&mut self, bytes: Range<u64>) {
        self.drop_copies(&bytes);
        self.guard.written(bytes);
    }

    /// Drops the copies of the pages that hold `bytes`, and says whether there were any.
    pub fn drop_copies(&mut self, bytes: &Range<u64>) -> bool {
        let before = self.stale.len();
        self.stale.extend(self.fetched.range(page_of(bytes.start)..bytes.end));
        for page in &self.stale[before..] {
            self.fetched.remove(page);
        }
        self.stale.len() > before
    }

    /// Has all code translated again, with the hooks that there are now.
    pub fn retranslate(&mut self) {
        self.stale.extend(&self.fetched);
    }

    /// Makes sure that the executable `page` has a copy.
    pub fn fetch(&mut self, page: u64) -> Result<(), String> {
        if self.fetched.contains(&page) {
            return Ok(());
        }
        self.has_writable_code |= self.protection(page).is_some_and(Protection::writes);
        let mut bytes = [0; PAGE as usize];
        self.data.read(page, &mut bytes);
        if self.own_page != Some(page) {
            self.guard.fetch(page, &mut bytes)?;
        }
        let prepared = self.code.protect(&(page..page + PAGE), Protection::READ_WRITE);
        prepared.map_err(|_| "the host has no memory or no mappings left for its code")?;
        // One of them may reach into a neighbouring page, whose copy stays.
        for (address, original) in self.replaced_in(page..page + PAGE) {
            self.code.write(address, &original);
            self.replaced.remove(&address);
        }
        self.code.write(page, &bytes);
        self.fetched.insert(page);
        Ok(())
    }

    /// Has the processor fetch `bytes` in place of the instruction at `address`, until its page changes.
    pub fn replace(&mut self, address: u64, bytes: &[u8]) {
        self.replaced.insert(address, self.translated_code(address, bytes.len() as u32));
        self.code.write(address, bytes);
    }

    /// The instruction at `address`, if it has been replaced.
    pub fn replaced_at(&self, address: u64) -> Option<Vec<u8>> {
        self.replaced.get(&address).cloned()
    }

    /// The replaced instructions that overlap `code`.
    fn replaced_in(&self, code: Range<u64>) -> Vec<(u64, Vec<u8>)> {
        let before = self.replaced.range(..code.end).rev();
        let overlapping =
            before.take_while(|&(address, original)| address + original.len() as u64 > code.start);
        overlapping.map(|(&address, original)| (address, original.clone())).collect()
    }

    /// The block at `address`, as it was before any instruction was replaced.
    pub fn original_code(&self, address: u64, size: u32) -> Vec<u8> {
        let mut bytes = self.translated_code(address, size);
        for (start, original) in self.replaced.range(address..address + u64::from(size)) {
            bytes
                .iter_mut()
                .skip((start - address) as usize)
                .zip(original)
                .for_each(|(byte, old)| *byte = *old);
        }
        bytes
    }

    /// The code that the processor has translated at `address`.
    pub fn translated_code(&self, address: u64, size: u32) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        self.code.read(address, &mut bytes);
        bytes
    }

    /// As many of the `most` bytes of code at `address` as have been fetched.
    pub fn fetched_code(&self, address: u64, most: u32) -> Vec<u8> {
        let is_fetched =
            |offset: &u32| self.fetched.contains(&page_of(address.wrapping_add((*offset).into())));
        match (0..most).take_while(is_fetched).count() {
            0 => Vec::new(),
            size => self.translated_code(address, size as u32),
        }
    }
}
