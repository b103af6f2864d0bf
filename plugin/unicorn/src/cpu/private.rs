//! Fields of Unicorn's private state, which are found by their values and not by offsets.
//!
//! Two spare each watched access most of its cost. Before it calls an access hook, Unicorn searches its memory
//! map for the address, and a tree of all translations for the program counter. No public call turns either
//! off, and if such a field is not found the engine is only slower. The third has the address of a fault.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use super::{Cpu, Handle};
use crate::target::Target;

type FindRegion = unsafe extern "C" fn(Handle, u64) -> *mut c_void;

unsafe extern "C" {
    fn find_memory_mapping_x86_64(handle: Handle, address: u64) -> *mut c_void;
    fn find_memory_mapping_ppc64(handle: Handle, address: u64) -> *mut c_void;
    fn find_memory_mapping_ppc(handle: Handle, address: u64) -> *mut c_void;
}

/// The regions of data and of code, and the address between them.
static REGIONS: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(null_mut()) }; 2];
static CODE_START: AtomicU64 = AtomicU64::new(0);

extern "C" fn find_region(_: Handle, address: u64) -> *mut c_void {
    REGIONS[usize::from(address >= CODE_START.load(Relaxed))].load(Relaxed)
}

/// Unicorn's flag `skip_sync_pc_on_exit`.
#[derive(Clone, Copy)]
pub struct PcTracking(*mut bool);

impl PcTracking {
    /// Says whether the program counter must be right in the next access hook.
    #[inline(always)]
    pub fn set(self, is_needed: bool) {
        // SAFETY: this is a flag of the processor, which is never closed.
        unsafe { self.0.write(!is_needed) };
    }
}

/// Unicorn's `invalid_addr`. Its hook is told only the page of an access.
#[derive(Clone, Copy)]
pub struct DeniedAddress(*const u64);

impl DeniedAddress {
    /// The address that the last access to be denied wanted.
    pub fn get(self) -> u64 {
        // SAFETY: this is an aligned word of the processor, which is never closed.
        unsafe { self.0.read() }
    }
}

impl Cpu {
    /// The index of the word of Unicorn's private state that holds `value`.
    fn find_word(self, value: u64) -> Option<usize> {
        self.private_state().as_chunks().0.iter().position(|word| u64::from_ne_bytes(*word) == value)
    }

    /// Finds the field, on a processor that has just been denied `address`.
    pub fn denied_address(self, address: u64) -> Option<DeniedAddress> {
        Some(DeniedAddress(self.handle.cast::<u64>().wrapping_add(self.find_word(address)?)))
    }

    /// A copy of Unicorn's `struct uc_struct`.
    fn private_state(self) -> Vec<u8> {
        // SAFETY: `uc_open` took it from `calloc`.
        unsafe {
            std::slice::from_raw_parts(self.handle.cast(), libc::malloc_usable_size(self.handle.cast()))
                .to_vec()
        }
    }

    /// Replaces the search of the memory map, which has just the two regions that [`super::Engine`] made.
    pub(super) fn shorten_region_search(self) {
        let search: FindRegion = match self.target {
            Target::X86_64 => find_memory_mapping_x86_64,
            Target::Ppc64le => find_memory_mapping_ppc64,
            Target::Ppc => find_memory_mapping_ppc,
        };
        let Some(index) = self.find_word(search as usize as u64) else { return };
        CODE_START.store(self.target.space(), Relaxed);
        // SAFETY: the word holds a function of this type, and the regions are never unmapped.
        unsafe {
            REGIONS[0].store(search(self.handle, 0), Relaxed);
            REGIONS[1].store(search(self.handle, self.target.space()), Relaxed);
            self.handle.cast::<FindRegion>().add(index).write(find_region);
        }
    }

    /// Finds the flag, on a processor whose register `pc` has never been written. Doing that sets two flags,
    /// and this is the later one.
    pub fn pc_tracking(self, pc: i32) -> Option<PcTracking> {
        let before = self.private_state();
        self.set(pc, 0);
        let after = self.private_state();
        let changed: Vec<_> = (0..before.len()).filter(|&offset| before[offset] != after[offset]).collect();
        let [_, offset] = changed[..] else { return None };
        (after[offset] == 1).then(|| PcTracking(self.handle.cast::<bool>().wrapping_add(offset)))
    }
}
