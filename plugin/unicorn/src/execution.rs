//! Runs a guest: the hooks that Unicorn calls, and the loop that deals with whatever stops it.
//!
//! The hooks only take notes. System calls, signals and changes of mappings happen between two runs, when
//! the processor is between two instructions and Unicorn has no translation in use.

use std::sync::atomic::Ordering::Relaxed;

use unicorn_engine_sys::uc_error;

use crate::arch::{self, Hazard, Trap, x86_64};
use crate::atomics::Atomics;
use crate::cpu::{DeniedAddress, Engine, Hooks, Page, Use};
use crate::failure::{Failure, Outcome};
use crate::guard::{Ending, Fault, Guard};
use crate::host::{self, ATTENTION};
use crate::kernel::Kernel;
use crate::launch::Launch;
use crate::loader::{self, Image};
use crate::memory::{Memory, page_of};
use crate::signals::Signals;
use crate::witness::Witness;

/// After this many misses of Unicorn's TLB it is flushed, which lets it grow.
const MISSES_BETWEEN_FLUSHES: u32 = 20_000;
/// An address that no program can map, and whose number nothing else has.
const UNMAPPED: u64 = 0x4d44;

/// What stopped the processor.
enum Event {
    SystemCall,
    Exception(u32),
    Denied,
    /// The block at `block` must not run past `address`.
    Hazard {
        block: u64,
        address: u64,
        hazard: Hazard,
    },
    End(Ending),
}

/// What the hooks work on.
struct Running<W> {
    witness: W,
    kernel: Kernel,
    event: Option<Event>,
    atomics: Atomics,
    /// How many more instructions the guard allows.
    budget: Option<u64>,
    misses: u32,
    /// Whether Unicorn asks about a page only to find its translations.
    is_forgetting: bool,
    /// Whether the hooks of stores and of instructions are in place.
    sees_stores: bool,
    sees_instructions: bool,
}

impl<W: Witness> Running<W> {
    fn stop(&mut self, event: Event) {
        self.event = Some(event);
        self.kernel.cpu.stop();
    }

    fn checks_stores(&self) -> bool {
        let memory = &self.kernel.memory;
        memory.has_writable_code || memory.guard_watches || memory.has_writable_sharing
    }

    /// The change takes effect at the next block.
    #[cold]
    fn check_store(&mut self, address: u64, size: u32) {
        let (memory, bytes) = (&mut self.kernel.memory, address..address.saturating_add(size.into()));
        if memory.drop_copies(&bytes) {
            ATTENTION.store(true, Relaxed);
        }
        if memory.guard_watches {
            memory.guard.written(bytes);
        }
        if !self.atomics.allows_store(&self.kernel, address) {
            ATTENTION.store(true, Relaxed);
        }
    }
}

impl<W: Witness> Hooks for Running<W> {
    fn translate(&mut self, address: u64, wanted: Use) -> Option<Page> {
        self.misses += 1;
        let memory = &mut self.kernel.memory;
        let event = match (wanted, memory.protection(address)) {
            (Use::Fetch, _) if self.is_forgetting => return Some(Page::Code),
            (Use::Fetch, Some(protection)) if protection.executes() => match memory.fetch(address) {
                Ok(()) => None,
                Err(reason) => Some(Event::End(Ending::Refused(reason))),
            },
            (Use::Load, Some(protection)) if protection.reads() => None,
            (Use::Store, Some(protection)) if protection.writes() => None,
            _ => Some(Event::Denied),
        };
        if event.is_some() {
            self.event = event;
            return None;
        }
        if self.misses > MISSES_BETWEEN_FLUSHES || self.checks_stores() && !self.sees_stores {
            ATTENTION.store(true, Relaxed);
        }
        let writable = self.kernel.memory.protection(address).is_some_and(|protection| protection.writes());
        Some(if wanted == Use::Fetch { Page::Code } else { Page::Data { writable } })
    }

    fn translated(&mut self, block: u64, size: u32) {
        self.atomics.translated(block, size);
        let memory = &mut self.kernel.memory;
        if size > 0 && memory.own_page != Some(page_of(block)) {
            let allowed = memory.guard.translated(block..block + u64::from(size));
            self.budget = [self.budget, allowed].into_iter().flatten().min();
        }
        if self.budget.is_some() && !self.sees_instructions {
            ATTENTION.store(true, Relaxed);
        }
        if let Some((offset, hazard)) = self.kernel.arch.first_hazard(&memory.translated_code(block, size)) {
            // The block's hook is called all the same, and must not count it.
            ATTENTION.store(true, Relaxed);
            self.stop(Event::Hazard { block, address: block + offset, hazard });
        }
    }

    #[inline(always)]
    fn block(&mut self, address: u64, size: u32) {
        if ATTENTION.load(Relaxed) {
            self.kernel.cpu.stop()
        } else {
            self.atomics.enter(address, size);
            self.witness.enter(&self.kernel, address, size)
        }
    }

    fn instruction(&mut self, pc: u64) {
        match self.budget {
            Some(0) => self.stop(Event::End(Ending::OutOfBudget { pc })),
            left => {
                self.budget = left.map(|left| left - 1);
                self.kernel.memory.guard.counted(pc);
            }
        }
    }

    #[inline(always)]
    fn access(&mut self, address: u64, size: u32, is_store: bool) {
        if is_store && self.checks_stores() {
            self.check_store(address, size);
        }
        self.witness.access(&self.kernel, address, size, is_store);
    }

    fn exception(&mut self, number: Option<u32>) {
        self.stop(number.map_or(Event::SystemCall, Event::Exception));
    }

    fn identify(&mut self) -> bool {
        x86_64::identify(self.kernel.cpu)
    }
}

/// A guest and its processor.
struct Execution<W> {
    engine: Engine<Running<W>>,
    running: Running<W>,
    /// The hazard that the block about to run leads up to.
    until: Option<(u64, Hazard)>,
    denied: DeniedAddress,
}

/// Runs the program until this process, or a child that it forked, ends. The `witness` is made once
/// the program is loaded, and is told where its lowest executable segment is.
pub fn execute<W: Witness>(
    launch: &Launch,
    guard: Box<dyn Guard>,
    witness: impl FnOnce(&Kernel, u64) -> W,
) -> Ending {
    host::prepare(&launch.program);
    let mut execution = match Execution::new(launch, guard, witness) {
        Ok(execution) => execution,
        Err(Failure::End(ending)) => return ending,
        Err(failure) => return Ending::Refused(format!("cannot load it: {failure:?}")),
    };
    loop {
        if let Err(ending) = execution.step() {
            if matches!(ending, Ending::Exited(_)) {
                execution.running.witness.exit();
            }
            return ending;
        }
    }
}

impl<W: Witness> Execution<W> {
    fn new(
        launch: &Launch,
        mut guard: Box<dyn Guard>,
        witness: impl FnOnce(&Kernel, u64) -> W,
    ) -> Outcome<Self> {
        let program = Image::open(&launch.program, &mut *guard)?;
        let mut memory = Memory::new(program.target, guard)?;
        let mut engine = Engine::new(program.target, &memory.data, &memory.code)?;
        if launch.is_tuned {
            engine.tune();
        }
        let arch = arch::prepare(engine.cpu)?;
        let loaded = loader::load(&mut memory, &program, launch)?;
        let (code, warm_up) = arch.own_code();
        let own_page = loader::map_own_code(&mut memory, &code)?;
        let kernel = Kernel {
            cpu: engine.cpu,
            roles: arch.roles(),
            arch,
            memory,
            signals: Signals::new(own_page),
            launch: launch.clone(),
            executable: launch.program.canonicalize()?,
            heap: loaded.program_break..loaded.program_break,
            first_stack: loaded.stack,
        };
        let mut running = Running {
            witness: witness(&kernel, loaded.code_start),
            kernel,
            event: None,
            atomics: Atomics::default(),
            budget: None,
            misses: 0,
            is_forgetting: false,
            sees_stores: W::SEES_DATA,
            sees_instructions: false,
        };
        engine.run(&mut running, UNMAPPED, None);
        let denied = engine.cpu.denied_address(UNMAPPED);
        let denied =
            denied.ok_or_else(|| "this Unicorn keeps a fault's address in an unknown way".to_owned())?;
        let mut execution = Self { engine, running, until: None, denied };
        execution.begin(own_page + warm_up)?;
        execution.running.kernel.arch.start(loaded.entry, loaded.stack);
        Ok(execution)
    }

    /// Unicorn reports no translation until a block has run, so the code at `warm_up` goes first.
    fn begin(&mut self, warm_up: u64) -> Result<(), String> {
        let result = self.engine.run(&mut self.running, warm_up, None);
        if !matches!(self.running.event.take(), Some(Event::SystemCall | Event::Exception(_))) {
            return Err(format!("Unicorn does not run code here: {result:?}"));
        }
        self.engine.watch_blocks()?;
        if W::SEES_DATA { self.engine.watch_accesses(true) } else { Ok(()) }
    }

    /// Brings Unicorn up to date with what has happened since it last ran.
    fn refresh(&mut self) -> Result<(), String> {
        let running = &mut self.running;
        if running.checks_stores() && !std::mem::replace(&mut running.sees_stores, true) {
            self.engine.watch_accesses(false)?;
            running.kernel.memory.retranslate();
        }
        if running.budget.is_some() && !std::mem::replace(&mut running.sees_instructions, true) {
            self.engine.watch_instructions()?;
            running.kernel.memory.retranslate();
        }
        let stale = std::mem::take(&mut running.kernel.memory.stale);
        let has_revoked = std::mem::take(&mut running.kernel.memory.has_revoked);
        self.until.take_if(|_| !stale.is_empty());
        stale.iter().for_each(|&page| self.forget_code(page));
        if has_revoked || !stale.is_empty() || self.running.misses > MISSES_BETWEEN_FLUSHES {
            self.running.misses = 0;
            self.engine.forget_pages();
        }
        Ok(())
    }

    fn forget_code(&mut self, page: u64) {
        self.running.is_forgetting = true;
        self.engine.forget_code(&mut self.running, page);
        self.running.is_forgetting = false;
        self.running.witness.forget(page);
    }

    /// Fails if a real processor might go another way from here.
    fn check_faithful(&self) -> Result<(), Ending> {
        if self.running.kernel.arch.expects_float_traps() {
            let what = "code with an unmasked floating-point exception";
            return Err(Ending::Unsupported { pc: self.running.kernel.pc(), what });
        }
        self.running.atomics.check()
    }

    /// Runs the processor until it stops, and deals with the reason.
    fn step(&mut self) -> Result<(), Ending> {
        ATTENTION.store(false, Relaxed);
        if self.running.witness.is_done() {
            return Err(Ending::Exited(0));
        }
        while let Some(info) = host::take_signal().filter(|_| self.running.budget.is_none()) {
            self.running.kernel.deliver(&info)?;
        }
        self.refresh().map_err(Ending::Refused)?;
        self.check_faithful()?;
        let (pc, until) = (self.running.kernel.pc(), self.until.take());
        let result = self.engine.run(&mut self.running, pc, until.as_ref().map(|&(address, _)| address));
        self.check_faithful()?;
        let pc = self.running.kernel.pc();
        match (self.running.event.take(), result, until) {
            (Some(event), ..) => self.handle(event, pc),
            (None, uc_error::OK, Some((address, hazard))) if address == pc => self.meet(hazard, pc),
            (None, uc_error::OK, _) => Ok(()),
            (None, uc_error::INSN_INVALID, _) => {
                self.carry_out(pc).unwrap_or_else(|| self.invalid_instruction(pc))
            }
            (None, error, _) => Err(Ending::Refused(format!("Unicorn failed at {pc:#x}: {error:?}"))),
        }
    }

    fn handle(&mut self, event: Event, pc: u64) -> Result<(), Ending> {
        let kernel = &mut self.running.kernel;
        match event {
            Event::SystemCall => self.system_call(),
            Event::Exception(number) => match kernel.arch.exception(number, &kernel.memory) {
                Trap::Fault(fault) => {
                    self.carry_out(fault.pc).unwrap_or_else(|| self.running.kernel.raise(fault))
                }
                Trap::SystemCall => self.system_call(),
                Trap::Emulated => Ok(()),
            },
            Event::Denied => self.deny(pc, self.denied.get()),
            Event::Hazard { block, address, hazard } => {
                self.forget_code(page_of(block));
                if address == block || matches!(hazard, Hazard::Replaced(_)) {
                    return self.meet(hazard, address);
                }
                self.until = Some((address, hazard));
                Ok(())
            }
            Event::End(ending) => Err(ending),
        }
    }

    fn system_call(&mut self) -> Result<(), Ending> {
        let Running { kernel, witness, .. } = &mut self.running;
        let call = kernel.call();
        witness.before_call(call);
        witness.after_call(kernel.serve(call)?);
        Ok(())
    }

    /// The instruction at `pc` may not access `address`.
    fn deny(&mut self, pc: u64, address: u64) -> Result<(), Ending> {
        const NOT_MAPPED: i32 = 1;
        const FORBIDDEN: i32 = 2;
        let kernel = &mut self.running.kernel;
        let code = if kernel.memory.protection(address).is_some() { FORBIDDEN } else { NOT_MAPPED };
        kernel.raise(Fault { signal: libc::SIGSEGV, code, pc, address })
    }

    /// Does the work of the instruction at `pc`, if it is one that was replaced. That ended its block.
    fn carry_out(&mut self, pc: u64) -> Option<Result<(), Ending>> {
        let Running { kernel, witness, atomics, .. } = &mut self.running;
        let instruction = kernel.memory.replaced_at(pc)?;
        let accesses = match kernel.arch.carry_out(&instruction, &mut kernel.memory) {
            Ok(accesses) => accesses,
            Err(address) => return Some(self.deny(pc, address)),
        };
        accesses
            .iter()
            .for_each(|access| witness.access(kernel, access.address, access.size, access.is_store));
        kernel.cpu.set(kernel.roles.pc, pc + instruction.len() as u64);
        atomics.enter(pc, instruction.len() as u32);
        let mut stores = accesses.iter().filter(|access| access.is_store);
        Some(if stores.all(|store| atomics.allows_store(kernel, store.address)) {
            Ok(())
        } else {
            atomics.check()
        })
    }

    fn meet(&mut self, hazard: Hazard, pc: u64) -> Result<(), Ending> {
        match hazard {
            Hazard::Replaced(bytes) => {
                self.running.kernel.memory.replace(pc, &bytes);
                Ok(())
            }
            Hazard::Unsupported(what) => Err(Ending::Unsupported { pc, what }),
            Hazard::Privileged => self.running.kernel.raise(Fault {
                signal: libc::SIGSEGV,
                code: libc::SI_KERNEL,
                pc,
                address: pc,
            }),
        }
    }

    fn invalid_instruction(&mut self, pc: u64) -> Result<(), Ending> {
        const LONGEST_INSTRUCTION: u32 = 15;
        const ILLEGAL_OPERAND: i32 = 2;
        let kernel = &mut self.running.kernel;
        match x86_64::missing_instruction(&kernel.memory.fetched_code(pc, LONGEST_INSTRUCTION)) {
            Some(what) => Err(Ending::Unsupported { pc, what }),
            None => kernel.raise(Fault { signal: libc::SIGILL, code: ILLEGAL_OPERAND, pc, address: pc }),
        }
    }
}
