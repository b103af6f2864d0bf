//! Finds the state of the thread that a callback runs on.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

use gimbal_probe::{Consumer, Thread};

use super::shared;

/// From `Box::into_raw`. Only the thread itself uses it, until it ends or the process does.
pub struct Running<C>(pub *mut Thread<C>);

/// The state of the guest's first thread, which is set once. Thread-local storage in a shared object costs a
/// call, so only further threads use that.
static FIRST_THREAD: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Its CPU, while it runs.
static FIRST_CPU: AtomicU32 = AtomicU32::new(NO_CPU);
const NO_CPU: c_uint = c_uint::MAX;

thread_local! {
    static OWN_THREAD: Cell<*mut c_void> = const { Cell::new(null_mut()) };
}

/// Whether the first thread has its state, and has not ended.
pub fn has_first_thread() -> bool {
    FIRST_CPU.load(Relaxed) != NO_CPU
}

/// The first thread's state.
///
/// # Safety
/// The caller is a callback on that thread, which [has](has_first_thread) its state, and `C` is the consumer.
#[inline(always)]
pub unsafe fn first_thread<'a, C>() -> &'a mut Thread<C> {
    // SAFETY: the pointer is then a `Running<C>` of the calling thread, whose callbacks do not nest.
    unsafe { &mut *FIRST_THREAD.load(Relaxed).cast() }
}

/// Gives the calling thread's state to `quick` if it is the first.
#[inline(always)]
pub fn on_first_thread<C>(cpu: c_uint, quick: impl FnOnce(&mut Thread<C>), otherwise: impl FnOnce()) {
    // SAFETY: no other thread has that CPU.
    if cpu == FIRST_CPU.load(Relaxed) { quick(unsafe { first_thread() }) } else { otherwise() }
}

/// The calling thread's state, which is made on first use.
#[inline]
pub fn own_thread<'a, C: Consumer>(cpu: c_uint) -> &'a mut Thread<C> {
    // SAFETY: as in `first_thread`; `start_thread` returns a new `Running<C>`.
    unsafe { OWN_THREAD.get().cast::<Thread<C>>().as_mut().unwrap_or_else(|| &mut *start_thread(cpu)) }
}

#[cold]
fn start_thread<C: Consumer>(cpu: c_uint) -> *mut Thread<C> {
    let mut shared = shared::<C>();
    let thread = Box::into_raw(shared.process.start_thread());
    shared.running.push(Running(thread));
    OWN_THREAD.set(thread.cast());
    if FIRST_THREAD.load(Relaxed).is_null() {
        FIRST_THREAD.store(thread.cast(), Relaxed);
        FIRST_CPU.store(cpu, Relaxed);
    }
    thread
}

/// The calling thread is ending.
pub fn end_thread<C: Consumer>(cpu: c_uint) {
    let mut shared = shared::<C>();
    if let Some(index) = shared.running.iter().position(|running| running.0.cast() == OWN_THREAD.get()) {
        OWN_THREAD.set(null_mut());
        if cpu == FIRST_CPU.load(Relaxed) {
            FIRST_CPU.store(NO_CPU, Relaxed);
        }
        // SAFETY: the pointer came from a box, and no copy of it will be followed again.
        let thread = unsafe { Box::from_raw(shared.running.swap_remove(index).0) };
        shared.process.end_thread(thread);
    }
}

/// The other threads do not exist in a child process, which may give their CPU numbers to new ones.
pub fn forget_other_threads<C>(cpu: c_uint, running: &mut Vec<Running<C>>) {
    running.retain(|running| running.0.cast() == OWN_THREAD.get());
    if cpu != FIRST_CPU.load(Relaxed) {
        FIRST_CPU.store(NO_CPU, Relaxed);
    }
}
