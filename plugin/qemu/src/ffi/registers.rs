//! Reads the guest's registers, which the plugin API offers only from QEMU 9.0 on.
//!
//! On an x86-64 host, translated code keeps the address of the guest CPU's state in `rbp`, that state starts
//! with the general registers, and they are up to date when a block starts. None of this is promised, so
//! nothing is read until a system call has shown its arguments to be where they should be.

use std::cell::Cell;
use std::ffi::c_uint;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use gimbal_machine::Isa;
use gimbal_machine::blame::Registers;
use gimbal_probe::Consumer;

use super::callbacks::block_of;
use super::{UserData, own_thread, plugin};

/// What to add to a guest address to get the host's. It is set once the registers are confirmed.
static GUEST_BASE: OnceLock<u64> = OnceLock::new();

thread_local! {
    /// What `rbp` held when this thread's last block started.
    static CPU_STATE: Cell<usize> = const { Cell::new(0) };
}

/// The numbers of the stack pointer, the three arguments and the result.
fn numbers() -> [usize; 5] {
    if plugin().guest.isa == Isa::X86_64 { [4, 7, 6, 2, 0] } else { [1, 3, 4, 5, 3] }
}

fn word_size() -> usize {
    plugin().guest.word_mask.count_ones() as usize / 8
}

/// A block's callback, which passes `rbp` on.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub extern "C" fn on_block_with_registers<C: Consumer>(_cpu: c_uint, _block: UserData) {
    std::arch::naked_asm!("mov rdx, rbp", "jmp {}", sym on_block_with_state::<C>)
}

/// A block's callback, on a host where the CPU's state cannot be found.
#[cfg(not(target_arch = "x86_64"))]
pub extern "C" fn on_block_with_registers<C: Consumer>(cpu: c_uint, block: UserData) {
    on_block_with_state::<C>(cpu, block, std::ptr::null());
}

extern "C" fn on_block_with_state<C: Consumer>(cpu: c_uint, block: UserData, state: *const u8) {
    let thread = own_thread::<C>(cpu);
    if GUEST_BASE.get().is_some() {
        // SAFETY: `confirm` saw that `state` points to the calling thread's registers, which QEMU keeps in
        // the host's byte order.
        let [stack, first, second, third, result] = numbers().map(|number| unsafe {
            match word_size() {
                4 => state.cast::<u32>().add(number).read().into(),
                _ => state.cast::<u64>().add(number).read(),
            }
        });
        thread
            .consumer
            .registers(block_of(block), Registers { stack, arguments: [first, second, third], result });
    } else {
        CPU_STATE.set(state.addr());
    }
    thread.enter(block_of(block));
}

/// Reads a word through the kernel, so that a bad address is no crash.
fn read_host(address: u64) -> Option<[u8; 8]> {
    let mut bytes = [0; 8];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes[..word_size()], address).ok()?;
    Some(bytes)
}

/// The calling thread is making a system call with these `arguments`.
pub fn confirm(arguments: [u64; 3], guest_base: impl FnOnce() -> u64) {
    let arguments = arguments.map(|argument| argument & plugin().guest.word_mask);
    let is_telling = arguments[0] != 0 && arguments[0] != arguments[1];
    let holds = |(&number, argument): (&usize, u64)| {
        read_host(CPU_STATE.get().wrapping_add(number * word_size()) as u64).map(u64::from_le_bytes)
            == Some(argument)
    };
    if GUEST_BASE.get().is_none() && is_telling && numbers()[1..].iter().zip(arguments).all(holds) {
        GUEST_BASE.get_or_init(guest_base);
    }
}

/// The pointer that the guest has at `address`.
pub fn read_guest_pointer(address: u64) -> Option<u64> {
    let mut bytes = read_host(address.wrapping_add(*GUEST_BASE.get()?))?;
    if plugin().guest.isa == Isa::PowerBig {
        bytes[..word_size()].reverse();
    }
    Some(u64::from_le_bytes(bytes))
}
