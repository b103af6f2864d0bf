//! Every call to and from QEMU and the C library, and, with `registers`, all of the plugin's `unsafe`.
//!
//! One file loads in QEMU 7.2 (plugin API 1) to 10.2 (API 5). QEMU's functions are looked up by name, so
//! one that is missing gives a message, and the few differences are settled once, at start-up.

mod registers;

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::hint::black_box;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, slice};

use gimbal_machine::{Access, Block, Exit, Isa, Site};
use gimbal_probe::{Call, Consumer, Emulator, Guest, Options, Process, Services, Thread};

use self::registers::{on_block_with_registers, read_guest_pointer};

/// The newest plugin API whose signatures are known to be those below.
const NEWEST_API: c_int = 5;
/// From this API on, `qemu_plugin_insn_data` copies.
const COPYING_API: c_int = 3;
/// From this API on, QEMU lets the host's kernel choose the addresses of a 64-bit guest's mappings.
const HOST_PLACED_API: c_int = 2;
const NO_REGISTERS: c_int = 0;
const LOADS_AND_STORES: c_int = 3;

type Id = u64;
/// A translation block or an instruction, valid during one translation callback.
type Handle = *mut c_void;
type UserData = *mut c_void;
type OnExecute = extern "C" fn(c_uint, UserData);
type OnAccess = extern "C" fn(c_uint, u32, u64, UserData);
type OnCall = extern "C" fn(Id, c_uint, i64, u64, u64, u64, u64, u64, u64, u64, u64);

/// The start of `qemu_info_t`.
#[repr(C)]
struct Info {
    target_name: *const c_char,
    oldest_api: c_int,
    api: c_int,
}

/// A `sigset_t`.
type SignalSet = [c_ulong; 128 / size_of::<c_ulong>()];

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn pthread_atfork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) -> c_int;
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
    safe fn _exit(status: c_int) -> !;
    safe fn pthread_self() -> c_ulong;
    fn pthread_sigqueue(thread: c_ulong, signal: c_int, value: c_long) -> c_int;
}

/// Declares [`Api`], whose field `name` is QEMU's function `qemu_plugin_name`.
macro_rules! api {
    ($($name:ident: $signature:ty,)*) => {
        struct Api { $($name: $signature,)* }

        impl Api {
            fn find() -> Result<Self, String> {
                Ok(Self { $($name: {
                    let name = concat!("qemu_plugin_", stringify!($name), "\0");
                    let address = symbol(name).ok_or_else(|| format!("it lacks {}", name.trim_end_matches('\0')))?;
                    // SAFETY: this is the function's signature in `qemu-plugin.h`, up to `NEWEST_API`.
                    unsafe { mem::transmute::<*mut c_void, $signature>(address) }
                },)* })
            }
        }
    };
}

api! {
    register_vcpu_tb_trans_cb: extern "C" fn(Id, extern "C" fn(Id, Handle)),
    register_vcpu_syscall_cb: extern "C" fn(Id, OnCall),
    register_vcpu_syscall_ret_cb: extern "C" fn(Id, extern "C" fn(Id, c_uint, i64, i64)),
    register_atexit_cb: extern "C" fn(Id, extern "C" fn(Id, UserData), UserData),
    reset: extern "C" fn(Id, extern "C" fn(Id)),
    register_vcpu_tb_exec_cb: unsafe extern "C" fn(Handle, OnExecute, c_int, UserData),
    register_vcpu_insn_exec_cb: unsafe extern "C" fn(Handle, OnExecute, c_int, UserData),
    register_vcpu_mem_cb: unsafe extern "C" fn(Handle, OnAccess, c_int, c_int, UserData),
    tb_n_insns: unsafe extern "C" fn(Handle) -> usize,
    tb_get_insn: unsafe extern "C" fn(Handle, usize) -> Handle,
    insn_vaddr: unsafe extern "C" fn(Handle) -> u64,
    insn_haddr: unsafe extern "C" fn(Handle) -> usize,
    insn_size: unsafe extern "C" fn(Handle) -> usize,
    insn_data: unsafe extern "C" fn(),

    mem_size_shift: extern "C" fn(u32) -> c_uint,
    mem_is_store: extern "C" fn(u32) -> bool,
}

/// Looks up `name`, which ends in a zero byte, in QEMU.
fn symbol(name: &str) -> Option<*mut c_void> {
    let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
    // SAFETY: a null handle is RTLD_DEFAULT, and `name` is a C string.
    let address = unsafe { dlsym(null_mut(), name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// The API that the plugin claims. QEMU 8.2 and older refuse more than 1, and 9.0 and newer less than 2.
#[unsafe(export_name = "qemu_plugin_version")]
static CLAIMED_API: AtomicI32 = AtomicI32::new(1);

/// Runs when QEMU loads the file, before it reads the claim.
#[used]
#[unsafe(link_section = ".init_array")]
static CLAIM_API: extern "C" fn() = {
    extern "C" fn claim() {
        if symbol("qemu_plugin_scoreboard_new\0").is_some() {
            CLAIMED_API.store(2, Relaxed);
        }
    }
    claim
};

/// QEMU's entry point. It leaves `accepted` in the run's folder, or `refused` with the reason.
///
/// # Safety
/// `info` points to a `qemu_info_t`, and `argv` to `argc` C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn qemu_plugin_install(
    id: Id,
    info: *const Info,
    argc: c_int,
    argv: *const *const c_char,
) -> c_int {
    // SAFETY: by the contract above.
    let (version, options) = unsafe {
        let argument = |index| CStr::from_ptr(*argv.add(index)).to_bytes().to_vec();
        ((*info).api, Options((0..argc as usize).map(argument).collect()))
    };
    let started = Qemu::new(id, version).and_then(|qemu| {
        if options.text("mode")? == "probe" { Ok(()) } else { gimbal_probe::start(qemu, &options) }
    });
    let told = gimbal_probe::answer(&options, started.as_ref().err().map(String::as_str));
    c_int::from(started.is_err() || !told)
}

/// The QEMU that loaded the plugin.
struct Qemu {
    id: Id,
    version: c_int,
    api: Api,
}

/// A process's shared state, and the state of each running thread.
struct Shared<C: Consumer> {
    process: Process<C>,
    running: Vec<Running<C>>,
}

/// From `Box::into_raw`. Only the thread itself uses it, until it ends or the process does.
struct Running<C>(*mut Thread<C>);

// SAFETY: a `Thread` is `Send`, and the pointer is followed only as said above.
unsafe impl<C: Send> Send for Running<C> {}

struct Plugin {
    qemu: Qemu,
    guest: Guest,
    /// A `Mutex<Shared<C>>` for the one consumer type in use: a static cannot be generic.
    shared: Box<dyn Any + Send + Sync>,
}

static PLUGIN: OnceLock<Plugin> = OnceLock::new();

/// The size of an access by the low byte of its `qemu_plugin_meminfo_t`, and the bit that means a store.
/// The encoding is private to QEMU and a call for each access is dear, so QEMU is asked once for all.
static ACCESS_SIZES: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];
/// Likewise, the bits that are clear in the address of such an access if it is aligned and at most a word.
static ALIGNMENTS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
const STORE_BIT: u32 = 1 << 17;

/// The state of QEMU's first CPU, while `FIRST_CPU` is 0. Thread-local storage in a shared object costs a
/// call, so only further threads use that.
static FIRST_THREAD: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static FIRST_CPU: AtomicU32 = AtomicU32::new(NO_CPU);
/// Like `FIRST_CPU`, until a runtime sends a marker. Before that no tick can fall due, and no clock need run.
static UNTIMED_CPU: AtomicU32 = AtomicU32::new(NO_CPU);
static HAS_RUNTIME: AtomicBool = AtomicBool::new(false);
const NO_CPU: c_uint = c_uint::MAX;

thread_local! {
    static OWN_THREAD: Cell<*mut c_void> = const { Cell::new(null_mut()) };
    /// The lock, while this thread forks.
    static FORK_GUARD: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

impl Qemu {
    fn new(id: Id, version: c_int) -> Result<Self, String> {
        if version > NEWEST_API {
            return Err(format!("its plugin API is version {version}, and Gimbal knows 1 to {NEWEST_API}"));
        }
        let api = Api::find()?;
        let bits = |range: std::ops::Range<u32>| range.map(|bit| 1 << bit);
        if bits(8..32).any(|bit| (api.mem_size_shift)(bit) != 0)
            || bits(0..32).any(|bit| (api.mem_is_store)(bit) != (bit == STORE_BIT))
        {
            return Err("it describes memory accesses in a way that Gimbal does not know".into());
        }
        for info in 0..=u8::MAX {
            let size = 1 << (api.mem_size_shift)(info.into()).min(7);
            ACCESS_SIZES[usize::from(info)].store(size, Relaxed);
            ALIGNMENTS[usize::from(info)]
                .store(if size <= 8 { u64::from(size) - 1 } else { u64::MAX }, Relaxed);
        }
        Ok(Self { id, version, api })
    }

    /// The machine code of `instruction`.
    ///
    /// # Safety
    /// `instruction` belongs to the translation in progress.
    unsafe fn bytes(&self, instruction: Handle) -> Vec<u8> {
        type Copying = unsafe extern "C" fn(Handle, *mut u8, usize) -> usize;
        type Lending = unsafe extern "C" fn(Handle) -> *const u8;
        let mut buffer = [0; 16];
        // SAFETY: the signature is the one of this API version; QEMU copies no more than the buffer holds,
        // or lends as many bytes as the instruction has.
        Vec::from(unsafe {
            match (self.api.insn_size)(instruction) {
                0 => &[],
                _ if self.version >= COPYING_API => {
                    let copy = mem::transmute::<unsafe extern "C" fn(), Copying>(self.api.insn_data);
                    let copied = copy(instruction, buffer.as_mut_ptr(), buffer.len());
                    &buffer[..copied]
                }
                size => {
                    let lend = mem::transmute::<unsafe extern "C" fn(), Lending>(self.api.insn_data);
                    slice::from_raw_parts(lend(instruction), size)
                }
            }
        })
    }
}

impl Emulator for Qemu {
    type Started = ();

    fn attach<C: Consumer>(self, options: &Options) -> Result<(), String> {
        let guest = Guest::named(options.text("target")?)?;
        if self.version >= HOST_PLACED_API {
            fix_address_space();
        }
        let end_process = end_process::<C>;
        let services = Services { only_blocked_signal, signal_own_thread, read_guest_pointer, end_process };
        let shared = Box::new(Mutex::new(Shared::<C> {
            process: Process::new(options, services)?,
            running: Vec::new(),
        }));
        PLUGIN.set(Plugin { qemu: self, guest, shared }).map_err(|_| "the plugin was loaded twice")?;
        let Self { id, api, .. } = &plugin().qemu;
        (api.register_vcpu_tb_trans_cb)(*id, on_translate::<C>);
        (api.register_vcpu_syscall_cb)(*id, on_call::<C>);
        (api.register_vcpu_syscall_ret_cb)(*id, on_return::<C>);
        (api.register_atexit_cb)(*id, on_exit::<C>, null_mut());
        // SAFETY: the handlers are functions of this file, which is never unloaded.
        let failed = unsafe { pthread_atfork(before_fork::<C>, after_fork, after_fork) } != 0;
        if failed { Err("there is no memory for fork handlers".into()) } else { Ok(()) }
    }
}

/// Where the program's code was loaded, if this QEMU can say: 10.0 declares the function and leaves it out.
///
/// # Safety
/// Only a guest thread may call this.
unsafe fn start_code() -> Option<u64> {
    let address = symbol("qemu_plugin_start_code\0")?;
    // SAFETY: this is its signature in `qemu-plugin.h`, and it reads the calling thread's CPU.
    Some(unsafe { mem::transmute::<*mut c_void, unsafe extern "C" fn() -> u64>(address)() })
}

fn plugin() -> &'static Plugin {
    PLUGIN.get().expect("callbacks are registered after the plugin is set")
}

fn shared<C: Consumer>() -> MutexGuard<'static, Shared<C>> {
    let shared = plugin().shared.downcast_ref::<Mutex<Shared<C>>>();
    shared.expect("one consumer type is attached").lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn on_translate<C: Consumer>(_: Id, translation: Handle) {
    let Plugin { qemu, guest, .. } = plugin();
    let (api, process) = (&qemu.api, &mut shared::<C>().process);
    // SAFETY: the handles are used only during this callback, which runs on a guest thread. The blocks that
    // are passed as user data live for ever.
    unsafe {
        let count = (api.tb_n_insns)(translation);
        let instructions: Vec<_> = (0..count).map(|index| (api.tb_get_insn)(translation, index)).collect();
        let (Some(&first), Some(&last)) = (instructions.first(), instructions.last()) else { return };
        if !process.has_started() {
            process
                .start(((api.insn_haddr)(first) as u64).wrapping_sub((api.insn_vaddr)(first)), start_code());
        }
        let mut describe = |part: &[Handle], exit| {
            let sizes: Vec<_> = part.iter().map(|&instruction| (api.insn_size)(instruction) as u8).collect();
            let bytes = || part.iter().flat_map(|&instruction| qemu.bytes(instruction)).collect();
            let block = process.block((api.insn_vaddr)(part[0]), &sizes, exit, bytes);
            for (position, &instruction) in part.iter().enumerate() {
                let site = ptr::without_provenance_mut(block.site(position).0 as usize);
                (api.register_vcpu_mem_cb)(instruction, on_access::<C>, NO_REGISTERS, LOADS_AND_STORES, site);
            }
            block
        };
        let exit = guest.isa.exit(&qemu.bytes(last));
        let is_split = count > 1 && may_be_withdrawn(guest.isa, (api.insn_vaddr)(last));
        let head = match is_split {
            true => describe(&instructions[..count - 1], Exit::FallThrough),
            false => describe(&instructions, exit),
        };
        let (on_entry, data) = entry::<C>(head);
        let on_entry = if C::READS_REGISTERS { on_block_with_registers::<C> } else { on_entry };
        (api.register_vcpu_tb_exec_cb)(translation, on_entry, NO_REGISTERS, data);
        if is_split {
            let (on_entry, data) = entry::<C>(describe(&[last], exit));
            (api.register_vcpu_insn_exec_cb)(last, on_entry, NO_REGISTERS, data);
        }
    }
}

/// The callback for `block`, and its user data: the block, or its length and index if they will do.
fn entry<C: Consumer>(block: &'static Block) -> (OnExecute, UserData) {
    match usize::try_from((block.sizes.len() as u64) << 32 | u64::from(block.index)) {
        Ok(both) if C::KNOWS_BLOCKS && !C::READS_REGISTERS => {
            let callback = if HAS_RUNTIME.load(Relaxed) { on_index::<C> } else { on_untimed_index::<C> };
            (callback, ptr::without_provenance_mut(both))
        }
        _ => (on_block::<C>, ptr::from_ref(block).cast_mut().cast()),
    }
}

/// When an x86 instruction turns out to cross into the next page, QEMU leaves it to the next block, but
/// some versions still list it in this one. Such an instruction gets a callback of its own, which fires
/// only if it really runs; otherwise the instruction count would depend on the layout.
fn may_be_withdrawn(isa: Isa, address: u64) -> bool {
    const LONGEST_INSTRUCTION: u64 = 15;
    isa == Isa::X86_64 && address.wrapping_neg() % 4096 < LONGEST_INSTRUCTION
}

/// Gives the calling thread's state to `quick` if it is `first`, which is `FIRST_CPU` or `UNTIMED_CPU`.
#[inline(always)]
fn on_first_thread<C>(
    cpu: c_uint,
    first: &AtomicU32,
    quick: impl FnOnce(&mut Thread<C>),
    otherwise: impl FnOnce(),
) {
    if cpu == first.load(Relaxed) {
        // SAFETY: the pointer is then a `Running<C>` of the calling thread, whose callbacks do not nest.
        quick(unsafe { &mut *FIRST_THREAD.load(Relaxed).cast() });
    } else {
        otherwise();
    }
}

/// The calling thread's state, which is made on first use.
#[inline]
fn own_thread<'a, C: Consumer>(cpu: c_uint) -> &'a mut Thread<C> {
    // SAFETY: as in `on_first_thread`; `start_thread` returns a new `Running<C>`.
    unsafe { OWN_THREAD.get().cast::<Thread<C>>().as_mut().unwrap_or_else(|| &mut *start_thread(cpu)) }
}

#[cold]
fn start_thread<C: Consumer>(cpu: c_uint) -> *mut Thread<C> {
    let mut shared = shared::<C>();
    let thread = Box::into_raw(shared.process.start_thread());
    shared.running.push(Running(thread));
    set_own_thread(cpu, thread.cast());
    thread
}

fn set_own_thread(cpu: c_uint, thread: *mut c_void) {
    OWN_THREAD.set(thread);
    if cpu == 0 {
        FIRST_THREAD.store(thread, Relaxed);
        set_first_cpu(if thread.is_null() { NO_CPU } else { 0 });
    }
}

fn set_first_cpu(cpu: c_uint) {
    FIRST_CPU.store(cpu, Relaxed);
    UNTIMED_CPU.store(cpu, Relaxed);
}

fn end_thread<C: Consumer>(cpu: c_uint) {
    let mut shared = shared::<C>();
    if let Some(index) = shared.running.iter().position(|running| running.0.cast() == OWN_THREAD.get()) {
        set_own_thread(cpu, null_mut());
        // SAFETY: the pointer came from a box, and every copy of it has just been removed.
        let thread = unsafe { Box::from_raw(shared.running.swap_remove(index).0) };
        shared.process.end_thread(thread);
    }
}

#[inline(always)]
fn block_of(data: UserData) -> &'static Block {
    // SAFETY: `on_translate` passes a `&'static Block` to the callbacks that come here.
    unsafe { &*data.cast() }
}

#[inline(always)]
fn access_of(info: u32, address: u64) -> Access {
    let size = ACCESS_SIZES[info as usize % ACCESS_SIZES.len()].load(Relaxed);
    Access { address, size, is_store: info & STORE_BIT != 0 }
}

extern "C" fn on_block<C: Consumer>(cpu: c_uint, block: UserData) {
    on_first_thread::<C>(
        cpu,
        &FIRST_CPU,
        |thread| thread.enter(block_of(block)),
        || on_block_of_any_thread::<C>(cpu, block),
    );
}

#[cold]
#[inline(never)]
extern "C" fn on_block_of_any_thread<C: Consumer>(cpu: c_uint, block: UserData) {
    own_thread::<C>(cpu).enter(block_of(block));
}

#[inline(always)]
fn enter_by_index<C: Consumer>(thread: &mut Thread<C>, data: UserData) {
    thread.enter_by_index(data.addr() as u32, (data.addr() as u64 >> 32) as u32, block_at::<C>);
}

fn block_at<C: Consumer>(index: u32) -> &'static Block {
    shared::<C>().process.blocks()[index as usize]
}

extern "C" fn on_untimed_index<C: Consumer>(cpu: c_uint, data: UserData) {
    let quick = |thread: &mut Thread<C>| thread.consumer.enter_by_index(data.addr() as u32, block_at::<C>);
    on_first_thread::<C>(cpu, &UNTIMED_CPU, quick, || on_index::<C>(cpu, data));
}

#[inline(never)]
extern "C" fn on_index<C: Consumer>(cpu: c_uint, data: UserData) {
    on_first_thread::<C>(
        cpu,
        &FIRST_CPU,
        |thread| enter_by_index(thread, data),
        || on_index_of_any_thread::<C>(cpu, data),
    );
}

#[cold]
#[inline(never)]
extern "C" fn on_index_of_any_thread<C: Consumer>(cpu: c_uint, data: UserData) {
    enter_by_index(own_thread::<C>(cpu), data);
}

extern "C" fn on_access<C: Consumer>(cpu: c_uint, info: u32, address: u64, site: UserData) {
    let alignment = ALIGNMENTS[usize::from(info as u8)].load(Relaxed);
    if address & alignment != 0 {
        return on_unaligned_access::<C>(cpu, info, address, site);
    }
    let site_number = Site(site.addr() as u32);
    let quick = |thread: &mut Thread<C>| {
        if info & STORE_BIT == 0 {
            thread.consumer.load_word(site_number, address, alignment as u32 + 1);
        } else {
            // Keeps the compiler from moving a store's work in front of every load.
            black_box(());
            thread.consumer.store_word(site_number, address, alignment as u32 + 1);
        }
    };
    on_first_thread::<C>(cpu, &FIRST_CPU, quick, || on_access_of_any_thread::<C>(cpu, info, address, site));
}

#[cold]
#[inline(never)]
extern "C" fn on_unaligned_access<C: Consumer>(cpu: c_uint, info: u32, address: u64, site: UserData) {
    on_first_thread::<C>(
        cpu,
        &FIRST_CPU,
        |thread| thread.consumer.access(Site(site.addr() as u32), access_of(info, address)),
        || on_access_of_any_thread::<C>(cpu, info, address, site),
    );
}

#[cold]
#[inline(never)]
extern "C" fn on_access_of_any_thread<C: Consumer>(cpu: c_uint, info: u32, address: u64, site: UserData) {
    own_thread::<C>(cpu).consumer.access(Site(site.addr() as u32), access_of(info, address));
}

#[rustfmt::skip]
extern "C" fn on_call<C: Consumer>(
    _: Id, cpu: c_uint, number: i64, first: u64, second: u64, third: u64, _: u64, _: u64, _: u64, _: u64, _: u64,
) {
    let call = plugin().guest.call(number, [first, second, third]);
    let thread = own_thread::<C>(cpu);
    thread.call = call;
    if C::READS_REGISTERS {
        registers::confirm([first, second, third], || shared::<C>().process.guest_base());
    }
    match call {
        Some(Call::Marker(marker)) => {
 HAS_RUNTIME.store(true, Relaxed);
 UNTIMED_CPU.store(NO_CPU, Relaxed);
 thread.marker(marker);
}
        Some(Call::Exec(path)) => {
            let Shared { process, running } = &mut *shared::<C>();
            process.before_exec(thread, path, running.len());
        }
        Some(Call::ExitThread) => end_thread::<C>(cpu),
        _ => {}
    }
}

extern "C" fn on_return<C: Consumer>(_: Id, cpu: c_uint, _number: i64, result: i64) {
    let thread = own_thread::<C>(cpu);
    let Some(call) = thread.call.take() else { return };
    let Shared { process, running } = &mut *shared::<C>();
    if call == Call::Fork && result == 0 {
        // The other threads do not exist in the child, which may give their CPU numbers to new ones.
        running.retain(|running| running.0.cast() == OWN_THREAD.get());
        if cpu != 0 {
            set_first_cpu(NO_CPU);
        }
    }
    process.after_call(thread, call, result);
    if let Some(address) = plugin().guest.address(result) {
        process.after_mapping(thread, call, address);
    }
}

extern "C" fn on_exit<C: Consumer>(_: Id, _: UserData) {
    let Shared { process, running } = &mut *shared::<C>();
    // SAFETY: QEMU has removed every other callback and thrown its translations away, so no thread feeds
    // its consumer any more.
    process.exit(running.iter().map(|running| unsafe { &mut *running.0 }));
}

/// Soon ends the process with status 0 and a whole report. QEMU first halts every thread and removes
/// the callbacks, as it does for the guest's own exit.
fn end_process<C: Consumer>() {
    extern "C" fn halted<C: Consumer>(id: Id) {
        on_exit::<C>(id, null_mut());
        _exit(0)
    }
    let Qemu { id, api, .. } = &plugin().qemu;
    (api.reset)(*id, halted::<C>);
}

/// Holds the lock across `fork`, or the child could inherit it from a thread that it does not have.
extern "C" fn before_fork<C: Consumer>() {
    FORK_GUARD.set(Some(Box::new(shared::<C>())));
}

extern "C" fn after_fork() {
    FORK_GUARD.take();
}

/// Takes the host's randomness out of where the guest's stack and libraries go.
///
/// The kernel hands out addresses downwards from a random start. Reserving everything above a fixed fence
/// makes it start at the fence, and keeping the host's `malloc` off `mmap` leaves the guest alone there.
/// Unlike turning ASLR off, this is allowed in containers. It does nothing under `ulimit -v`.
fn fix_address_space() {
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
fn only_blocked_signal() -> Option<c_int> {
    let mut mask = SignalSet::default();
    // SAFETY: with no new mask the call only fills `mask`, which has the size of a `sigset_t`.
    unsafe { pthread_sigmask(0, ptr::null(), &mut mask) };
    // SAFETY: `mask` is a valid set.
    let mut blocked = (32..=64).filter(|&signal| unsafe { sigismember(&mask, signal) } == 1);
    blocked.next().filter(|_| blocked.next().is_none())
}

/// Queues `signal` for the calling thread, with `SI_QUEUE`, and says whether that worked.
fn signal_own_thread(signal: c_int) -> bool {
    // SAFETY: the thread is alive, and a `union sigval` is passed like a long.
    unsafe { pthread_sigqueue(pthread_self(), signal, 0) == 0 }
}
