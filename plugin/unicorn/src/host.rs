//! The host's system calls and signals, below its C library, which keeps signals 32 and 33 for itself.
//!
//! The guest's signal mask and actions are mirrored on the host, so the kernel does the queueing, waiting and
//! default actions. A caught signal is held here, with all others blocked, until the guest's next block.

use std::arch::{global_asm, naked_asm};
use std::ffi::c_int;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::failure::{Failure, Outcome};

/// A `siginfo_t`.
pub type Info = [u8; 128];

/// Whether the processor should stop before its next block.
pub static ATTENTION: AtomicBool = AtomicBool::new(false);
static IS_CAUGHT: AtomicBool = AtomicBool::new(false);
static CAUGHT: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];

/// No error of Linux has this number.
const NOT_STARTED: i64 = -512;
const SA_RESTORER: u64 = 0x0400_0000;

// Makes the system call in rdi with the six arguments at rsi, unless a signal has been caught. One that comes
// between the check and the call must not leave the call to block, so the handler goes back to the check.
global_asm!(
    ".globl gimbal_call, gimbal_call_check, gimbal_call_made",
    "gimbal_call:",
    "mov rax, rdi",
    "mov rdi, [rsi]",
    "mov rdx, [rsi + 16]",
    "mov r10, [rsi + 24]",
    "mov r8, [rsi + 32]",
    "mov r9, [rsi + 40]",
    "mov rsi, [rsi + 8]",
    "gimbal_call_check:",
    "cmp byte ptr [rip + {caught}], 0",
    "jne 2f",
    "syscall",
    "gimbal_call_made:",
    "ret",
    "2: mov rax, {not_started}",
    "ret",
    caught = sym IS_CAUGHT,
    not_started = const NOT_STARTED,
);

unsafe extern "C" {
    fn gimbal_call(number: i64, arguments: &[u64; 6]) -> i64;
    fn gimbal_call_check();
    fn gimbal_call_made();
}

/// Makes a system call for the guest, which a signal can interrupt.
///
/// # Safety
/// The call may touch only the guest's memory and buffers that are large enough.
pub unsafe fn call(number: i64, arguments: [u64; 6]) -> Outcome {
    // SAFETY: by the contract above.
    match unsafe { gimbal_call(number, &arguments) } {
        NOT_STARTED => Err(Failure::NotStarted),
        error @ -4095..0 => Err(Failure::Errno(-error as i32)),
        result => Ok(result as u64),
    }
}

/// The bit of `signal` in a mask.
pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

extern "C" fn on_signal(signal: c_int, info: &[u64; 16], context: &mut libc::ucontext_t) {
    const FAULTS: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS) | bit(libc::SIGILL) | bit(libc::SIGFPE);
    // A fault of the host cannot be resumed: it is a page past the end of a mapped file, or a bug here.
    if FAULTS & bit(signal) != 0 && info[1] as i32 > 0 {
        return set_action(signal, Disposition::Default, 0);
    }
    CAUGHT.iter().zip(info).for_each(|(held, &word)| held.store(word, SeqCst));
    IS_CAUGHT.store(true, SeqCst);
    ATTENTION.store(true, SeqCst);
    // SAFETY: the kernel's mask is the first word of the C library's.
    unsafe { (&raw mut context.uc_sigmask).cast::<u64>().write(u64::MAX) };
    let pc = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
    let (check, made) = (gimbal_call_check as *const () as i64, gimbal_call_made as *const () as i64);
    if (check..made).contains(pc) {
        *pc = check;
    }
}

#[unsafe(naked)]
extern "C" fn return_from_signal() {
    naked_asm!("mov eax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// What the host does with a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Default,
    Ignore,
    Catch,
}

/// Sets what happens on `signal`. Of `flags`, those about children count.
pub fn set_action(signal: i32, disposition: Disposition, flags: u64) {
    let handler = match disposition {
        Disposition::Default => libc::SIG_DFL as u64,
        Disposition::Ignore => libc::SIG_IGN as u64,
        Disposition::Catch => on_signal as *const () as u64,
    };
    let flags = flags & (libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT) as u64 | libc::SA_SIGINFO as u64;
    let action = [handler, flags | SA_RESTORER, return_from_signal as *const () as u64, u64::MAX];
    // SAFETY: this is the kernel's `struct sigaction`, and the handler only stores to atomics and its context.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &action, 0usize, 8usize) };
}

pub fn is_ignored(signal: i32) -> bool {
    let mut action = [0u64; 4];
    // SAFETY: the kernel fills its `struct sigaction`.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0usize, &mut action, 8usize) };
    action[0] == libc::SIG_IGN as u64
}

fn change_mask(how: c_int, mask: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both masks have the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &mut before, 8usize) };
    before
}

/// The signals that are blocked.
pub fn mask() -> u64 {
    change_mask(libc::SIG_BLOCK, 0)
}

/// Blocks just the signals in `mask`. One that is being held goes back to the kernel, to be judged by it.
pub fn set_mask(mask: u64) {
    change_mask(libc::SIG_SETMASK, u64::MAX);
    if let Some(info) = take_signal() {
        queue(&info);
    }
    change_mask(libc::SIG_SETMASK, mask);
}

/// The signal that is being held. All others stay blocked until [`set_mask`].
pub fn take_signal() -> Option<Info> {
    let mut info = [0; 128];
    IS_CAUGHT.swap(false, SeqCst).then(|| {
        for (bytes, word) in info.as_chunks_mut().0.iter_mut().zip(&CAUGHT) {
            *bytes = word.load(SeqCst).to_ne_bytes();
        }
        info
    })
}

/// The information of a signal with this `si_code` and `si_addr`.
pub fn info(signal: i32, code: i32, address: u64) -> Info {
    let mut info = [0; 128];
    info[..4].copy_from_slice(&signal.to_ne_bytes());
    info[8..12].copy_from_slice(&code.to_ne_bytes());
    info[16..24].copy_from_slice(&address.to_ne_bytes());
    info
}

/// Sends this process a signal, and says whether that worked.
pub fn queue(info: &Info) -> bool {
    let process = std::process::id();
    // SAFETY: the kernel only reads `info`. The process's one thread has its number.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, process, c_int::from(info[0]), info) == 0 }
}

/// Ends the process as `signal` does by default.
pub fn die_of(signal: i32) -> ! {
    set_action(signal, Disposition::Default, 0);
    set_mask(!bit(signal));
    queue(&info(signal, libc::SI_QUEUE, 0));
    std::process::exit(128 + signal)
}

/// Undoes what Rust's start-up did to signals, turns off core files, which would be the emulator's, and names
/// the process after `program`.
pub fn prepare(program: &Path) {
    let name = [program.file_name().unwrap_or_default().as_bytes(), b"\0"].concat();
    // SAFETY: the kernel only reads the string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    for signal in [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS] {
        set_action(signal, Disposition::Default, 0);
    }
    // SAFETY: the kernel only reads the limit.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, ..limit(libc::RLIMIT_CORE) }) };
}

/// One of the process's resource limits.
pub fn limit(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the kernel fills `limit`.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit
}

/// The real and effective user, then group.
pub fn identities() -> [u64; 4] {
    // SAFETY: these cannot fail.
    unsafe { [libc::getuid(), libc::geteuid(), libc::getgid(), libc::getegid()] }.map(u64::from)
}
