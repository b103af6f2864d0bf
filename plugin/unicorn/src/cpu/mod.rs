//! Every call to and from Unicorn.
//!
//! Unicorn sees two regions of memory that never change, and asks [`Hooks::translate`] about each page. Its
//! own `uc_mem_map` and `uc_mem_protect` get slower with each mapping, and report a refused store only
//! after the rest of the instruction has run.

mod private;

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use unicorn_engine_sys::{
    Arch, ControlType, HookType, MemType, Mode, Prot, TlbEntry, TlbType, TranslationBlock, X86Insn,
    uc_context_alloc, uc_context_free, uc_context_restore, uc_context_save, uc_context_size, uc_ctl,
    uc_emu_start, uc_emu_stop, uc_engine, uc_error, uc_hook_add, uc_mem_map_ptr, uc_open, uc_reg_read,
    uc_reg_write, uc_version,
};

pub use self::private::{DeniedAddress, PcTracking};
use crate::guard::PAGE;
use crate::memory::Window;
use crate::target::Target;

/// The release whose behaviour this crate relies on.
pub const VERSION: [u8; 3] = [2, 1, 4];
/// Translations are thrown away when they fill this many bytes.
const TRANSLATION_BYTES: u32 = 512 << 20;

/// The version of the Unicorn that is linked.
pub fn linked_version() -> [u8; 3] {
    // SAFETY: the pointers may be null.
    let [major, minor, patch, _] = unsafe { uc_version(null_mut(), null_mut()) }.to_be_bytes();
    [major, minor, patch]
}

/// What the processor wants of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Load,
    Store,
    Fetch,
}

/// Where a page is.
#[derive(Clone, Copy, Debug)]
pub enum Page {
    /// In the guest's memory.
    Data { writable: bool },
    /// In the copy from which code is fetched.
    Code,
}

/// What Unicorn calls while it runs.
pub trait Hooks {
    /// The page at `address`, or `None` to end the run before the instruction that wants it.
    fn translate(&mut self, address: u64, wanted: Use) -> Option<Page>;
    /// This code has been translated, and is about to run.
    fn translated(&mut self, address: u64, size: u32);
    /// This block is about to run, unless [`Cpu::stop`] is called.
    fn block(&mut self, address: u64, size: u32);
    /// Likewise for an instruction. It comes only after [`Engine::watch_instructions`].
    fn instruction(&mut self, address: u64);
    /// An access is about to happen. It comes only after [`Engine::watch_accesses`].
    fn access(&mut self, address: u64, size: u32, is_store: bool);
    /// The processor raised the exception with this number, or ran x86's `syscall`.
    fn exception(&mut self, number: Option<u32>);
    /// x86's `cpuid` is about to run. Returns whether it has been answered.
    fn identify(&mut self) -> bool;
}

/// The registers of the process's one processor, which is never closed.
#[derive(Clone, Copy)]
pub struct Cpu {
    handle: *mut uc_engine,
    pub target: Target,
}

/// Room for the widest register.
type Wide = [u128; 4];

impl Cpu {
    /// A register of up to 128 bits.
    #[inline]
    pub fn get_wide(self, register: i32) -> u128 {
        let mut value = Wide::default();
        // SAFETY: the handle is open, and no register is larger than `value`.
        unsafe { uc_reg_read(self.handle, register, value.as_mut_ptr().cast()) };
        value[0]
    }

    pub fn set_wide(self, register: i32, value: u128) {
        let value: Wide = [value, 0, 0, 0];
        // SAFETY: as in `get_wide`.
        unsafe { uc_reg_write(self.handle, register, value.as_ptr().cast()) };
    }

    #[inline]
    pub fn get(self, register: i32) -> u64 {
        self.get_wide(register) as u64
    }

    pub fn set(self, register: i32, value: u64) {
        self.set_wide(register, value.into());
    }

    /// Ends the run. From [`Hooks::access`] that would repeat a part of an instruction, so never call it there.
    pub fn stop(self) {
        // SAFETY: the handle is open.
        unsafe { uc_emu_stop(self.handle) };
    }

    /// Unicorn's whole record of the processor, which holds registers that it has no names for.
    pub fn context(self) -> Vec<u8> {
        let mut context = null_mut();
        // SAFETY: a context is `uc_context_size` bytes, and is copied before it is freed.
        unsafe {
            assert_eq!(uc_context_alloc(self.handle, &mut context), uc_error::OK, "no memory for a context");
            uc_context_save(self.handle, context);
            let bytes = std::slice::from_raw_parts(context.cast(), uc_context_size(self.handle)).to_vec();
            uc_context_free(context);
            bytes
        }
    }

    /// Where a context has the low half of `register`, which is left zero.
    pub fn find_in_context(self, register: i32) -> Result<usize, String> {
        const MARK: u32 = 0x4749_4d42;
        self.set(register, MARK.into());
        let found = self.context().windows(4).position(|bytes| bytes == MARK.to_ne_bytes());
        self.set(register, 0);
        found.ok_or_else(|| "this Unicorn keeps its registers in an unknown way".into())
    }

    /// Restores what [`Self::context`] gave.
    ///
    /// # Safety
    /// Only the values of registers may have been changed in it.
    pub unsafe fn set_context(self, context: &mut [u8]) {
        // SAFETY: it is a context of this processor, aligned by `malloc`.
        unsafe { uc_context_restore(self.handle, context.as_mut_ptr().cast()) };
    }
}

/// The `H` of the run in progress.
static HOOKS: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// A processor that calls an `H`.
pub struct Engine<H> {
    pub cpu: Cpu,
    hooks: PhantomData<H>,
}

fn check(result: uc_error, action: &str) -> Result<(), String> {
    Result::from(result).map_err(|error| format!("Unicorn could not {action}: {error:?}"))
}

/// The request that sets `control` with this many arguments.
fn setting(control: ControlType, arguments: u32) -> ControlType {
    ControlType(control.0 | arguments << 26 | 1 << 30)
}

impl<H: Hooks> Engine<H> {
    /// A processor that accesses `data` and fetches from `code`.
    pub fn new(target: Target, data: &Window, code: &Window) -> Result<Self, String> {
        // Unicorn opens PowerPC only as big-endian; a bit of the machine state register changes that.
        let (arch, mode) = match target {
            Target::X86_64 => (Arch::X86, Mode::MODE_64),
            Target::Ppc64le => (Arch::PPC, Mode::PPC64 | Mode::BIG_ENDIAN),
            Target::Ppc => (Arch::PPC, Mode::PPC32 | Mode::BIG_ENDIAN),
        };
        let (mut handle, space) = (null_mut(), target.space());
        // SAFETY: the arguments are those that each control takes. A window has `space` bytes and is never
        // unmapped. The code goes first because Unicorn cuts its offset down to the guest's word.
        unsafe {
            check(uc_open(arch, mode, &mut handle), "start")?;
            check(uc_ctl(handle, setting(ControlType::TCG_BUFFER_SIZE, 1), TRANSLATION_BYTES), "start")?;
            check(uc_ctl(handle, setting(ControlType::TLB_TYPE, 1), TlbType::VIRTUAL as c_int), "start")?;
            let (executable, writable) = (Prot::READ | Prot::EXEC, Prot::READ | Prot::WRITE);
            check(uc_mem_map_ptr(handle, space, space, executable.0, code.base() as _), "map code")?;
            check(uc_mem_map_ptr(handle, 0, space, writable.0, data.base() as _), "map memory")?;
        }
        let engine = Self { cpu: Cpu { handle, target }, hooks: PhantomData };
        engine.hook(HookType::TLB_FILL, on_translate::<H> as _, 0)?;
        engine.hook(HookType::INTR, on_exception::<H> as _, 0)?;
        if target == Target::X86_64 {
            engine.hook(HookType::INSN, on_system_call::<H> as _, X86Insn::SYSCALL as c_int)?;
            engine.hook(HookType::INSN, on_identify::<H> as _, X86Insn::CPUID as c_int)?;
        }
        Ok(engine)
    }

    /// Makes the search that Unicorn does for each watched access a comparison.
    pub fn tune(&mut self) {
        self.cpu.shorten_region_search();
    }

    fn hook(&self, kind: HookType, callback: *mut c_void, instruction: c_int) -> Result<(), String> {
        let space = self.cpu.target.space() as *mut c_void;
        // SAFETY: each caller passes a function with the signature of `kind`. From 1 to 0 means everywhere.
        let added = unsafe {
            uc_hook_add(self.cpu.handle, &mut 0, kind.0 as c_int, callback, space, 1, 0, instruction)
        };
        check(added, "add a hook")
    }

    /// Reports the blocks that are translated from now on. Unicorn calls a lone block hook directly.
    pub fn watch_blocks(&mut self) -> Result<(), String> {
        self.hook(HookType::EDGE_GENERATED, on_translated::<H> as _, 0)?;
        self.hook(HookType::BLOCK, on_block::<H> as _, 0)
    }

    /// Reports each instruction of the code that is translated from now on.
    pub fn watch_instructions(&mut self) -> Result<(), String> {
        self.hook(HookType::CODE, on_instruction::<H> as _, 0)
    }

    /// Reports the stores, and perhaps the loads, of the code that is translated from now on.
    pub fn watch_accesses(&mut self, loads: bool) -> Result<(), String> {
        let kind = if loads { HookType::MEM_READ | HookType::MEM_WRITE } else { HookType::MEM_WRITE };
        self.hook(kind, on_access::<H> as _, 0)
    }

    /// Runs from `pc` until something stops it, or it reaches `until`.
    pub fn run(&mut self, hooks: &mut H, pc: u64, until: Option<u64>) -> uc_error {
        HOOKS.store(std::ptr::from_mut(hooks).cast(), Relaxed);
        // SAFETY: the callbacks find an `H` that nothing else uses meanwhile.
        unsafe { uc_emu_start(self.cpu.handle, pc, until.unwrap_or(0), 0, 0) }
    }

    /// Drops the translations of the page at `address`, for which `hooks` must allow a fetch.
    pub fn forget_code(&mut self, hooks: &mut H, address: u64) {
        HOOKS.store(std::ptr::from_mut(hooks).cast(), Relaxed);
        // SAFETY: as in `run`; the control takes two addresses.
        unsafe { uc_ctl(self.cpu.handle, setting(ControlType::TB_REMOVE_CACHE, 2), address, address + PAGE) };
    }

    /// Drops what [`Hooks::translate`] has answered. Only then does Unicorn enlarge a TLB that is too full.
    pub fn forget_pages(&mut self) {
        // SAFETY: the control takes no argument.
        unsafe { uc_ctl(self.cpu.handle, setting(ControlType::TLB_FLUSH, 0)) };
    }
}

#[inline(always)]
fn hooks<'a, H>() -> &'a mut H {
    // SAFETY: only callbacks come here. They do not nest, and run only inside the methods that set the pointer.
    unsafe { &mut *HOOKS.load(Relaxed).cast() }
}

type Handle = *mut uc_engine;

extern "C" fn on_translate<H: Hooks>(
    _: Handle,
    address: u64,
    kind: MemType,
    entry: *mut TlbEntry,
    code_offset: u64,
) -> bool {
    let wanted = match kind {
        MemType::FETCH => Use::Fetch,
        MemType::WRITE => Use::Store,
        _ => Use::Load,
    };
    let (paddr, perms) = match hooks::<H>().translate(address, wanted) {
        Some(Page::Code) => (address.wrapping_add(code_offset), Prot::EXEC),
        Some(Page::Data { writable: true }) => (address, Prot::READ | Prot::WRITE),
        Some(Page::Data { writable: false }) => (address, Prot::READ),
        None => return false,
    };
    // SAFETY: Unicorn passes an entry to fill.
    unsafe { entry.write(TlbEntry { paddr, perms }) };
    true
}

extern "C" fn on_translated<H: Hooks>(_: Handle, block: &TranslationBlock, _: *mut TranslationBlock, _: u64) {
    hooks::<H>().translated(block.pc, block.size.into());
}

extern "C" fn on_block<H: Hooks>(_: Handle, address: u64, size: u32, _: u64) {
    hooks::<H>().block(address, size);
}

extern "C" fn on_instruction<H: Hooks>(_: Handle, address: u64, _size: u32, _: u64) {
    hooks::<H>().instruction(address);
}

extern "C" fn on_access<H: Hooks>(_: Handle, kind: MemType, address: u64, size: u32, _value: i64, _: u64) {
    hooks::<H>().access(address, size, kind == MemType::WRITE);
}

extern "C" fn on_exception<H: Hooks>(_: Handle, number: u32, _: u64) {
    hooks::<H>().exception(Some(number));
}

extern "C" fn on_system_call<H: Hooks>(_: Handle, _: u64) {
    hooks::<H>().exception(None);
}

extern "C" fn on_identify<H: Hooks>(_: Handle, _: u64) -> c_int {
    hooks::<H>().identify().into()
}
