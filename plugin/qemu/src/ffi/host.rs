//! What the plugin asks of the host: signals, and a fixed address space.

use std::ffi::{c_int, c_long, c_ulong, c_void};
use std::mem;
use std::ptr::{self, null_mut};

use super::symbol;

/// A `sigset_t`.
type SignalSet = [c_ulong; 128 / size_of::<c_ulong>()];

unsafe extern "C" {
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sigismember(set: *const SignalSet, signal: c_int) -> c_int;
    fn mmap(
        at: *mut c_void,
        size: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: c_long,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, size: usize) -> c_int;
    safe fn pthread_self() -> c_ulong;
    fn pthread_sigqueue(thread: c_ulong, signal: c_int, value: c_long) -> c_int;
}

/// Takes the host's randomness out of where the guest's stack and libraries go.
///
/// The kernel hands out addresses downwards from a random start. Reserving everything above a fixed fence
/// makes it start at the fence, and keeping the host's `malloc` off `mmap` leaves the guest alone there.
/// Unlike turning ASLR off, this is allowed in containers. It does nothing under `ulimit -v`.
pub fn fix_address_space() {
    const PAGE: usize = 4096;
    const M_MMAP_MAX: c_int = -4;
    const M_ARENA_MAX: c_int = -8;
    let Some(start) = reserve(PAGE, |_| false) else { return };
    let Some(space) = start.checked_next_power_of_two() else { return };
    if reserve(space / 4, |_| false).is_none() {
        return;
    }
    if let Some(address) = symbol("mallopt\0") {
        // SAFETY: this is the signature of glibc's `mallopt`, which accepts any values.
        let set = unsafe { mem::transmute::<*mut c_void, extern "C" fn(c_int, c_int) -> c_int>(address) };
        set(M_MMAP_MAX, 0);
        set(M_ARENA_MAX, 1);
    }
    let above_fence = |address| address >= space / 16 * 13;
    for bits in (PAGE.ilog2()..space.ilog2() - 2).rev() {
        while reserve(1 << bits, above_fence).is_some_and(above_fence) {}
    }
}

/// Reserves `size` bytes where the kernel likes, and gives them back unless `keep` approves of the address.
fn reserve(size: usize, keep: impl Fn(usize) -> bool) -> Option<usize> {
    const PRIVATE_AND_ANONYMOUS: c_int = 0x22;
    // SAFETY: a new inaccessible mapping replaces nothing, and nothing else knows of it when it is unmapped.
    unsafe {
        let at = Some(mmap(null_mut(), size, 0, PRIVATE_AND_ANONYMOUS, -1, 0))
            .filter(|at| at.addr() != usize::MAX)?;
        if !keep(at.addr()) {
            munmap(at, size);
        }
        Some(at.addr())
    }
}

/// The one real-time signal that the calling thread blocks. QEMU gives the guest's signals other numbers
/// on the host, differently in each version, and mirrors the guest's mask.
pub fn only_blocked_signal() -> Option<c_int> {
    let mut mask = SignalSet::default();
    // SAFETY: with no new mask the call only fills `mask`, which has the size of a `sigset_t`.
    unsafe { pthread_sigmask(0, ptr::null(), &mut mask) };
    // SAFETY: `mask` is a valid set.
    let mut blocked = (32..=64).filter(|&signal| unsafe { sigismember(&mask, signal) } == 1);
    blocked.next().filter(|_| blocked.next().is_none())
}

/// Queues `signal` for the calling thread, with `SI_QUEUE`, and says whether that worked.
pub fn signal_own_thread(signal: c_int) -> bool {
    // SAFETY: the thread is alive, and a `union sigval` is passed like a long.
    unsafe { pthread_sigqueue(pthread_self(), signal, 0) == 0 }
}
