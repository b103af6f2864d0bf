//! The guest's signal actions, mask and alternate stack, and the delivery of a signal to its handler.

use libc::{EINVAL, SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SIGKILL, SIGSEGV, SIGSTOP, SS_DISABLE};

use crate::arch::Delivery;
use crate::calls::{INFO, Shape};
use crate::failure::{Failure, Outcome, require};
use crate::guard::{Ending, Fault};
use crate::host::{self, Disposition, Info, bit};
use crate::kernel::Kernel;

const SIGNALS: usize = 64;
const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
const SA_RESTORER: i32 = 0x0400_0000;
const SS_AUTODISARM: u64 = 1 << 31;
/// `struct sigaction`, `stack_t` and `sigset_t`.
const ACTION: Shape = Shape("pppii");
const STACK: Shape = Shape("pip");
pub const MASK: Shape = Shape("ii");

#[derive(Clone, Copy, Default)]
struct Action {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}

impl Action {
    fn disposition(&self) -> Disposition {
        match self.handler as usize {
            libc::SIG_DFL => Disposition::Default,
            libc::SIG_IGN => Disposition::Ignore,
            _ => Disposition::Catch,
        }
    }

    fn has(&self, flag: i32) -> bool {
        self.flags as i32 & flag != 0
    }
}

pub struct Signals {
    /// By the signal's number.
    actions: [Action; SIGNALS + 1],
    pub mask: u64,
    /// The mask of a call such as `sigsuspend` that a signal has just ended.
    pub waiting_mask: Option<u64>,
    /// The alternate stack's start and size, which is 0 if there is none.
    stack: (u64, u64),
    /// Where handlers without a restorer return to.
    restorer: u64,
}

impl Signals {
    /// What the process inherited.
    pub fn new(restorer: u64) -> Self {
        let inherited =
            |signal| Action { handler: host::is_ignored(signal as i32).into(), ..Action::default() };
        Self {
            actions: std::array::from_fn(inherited),
            mask: host::mask(),
            waiting_mask: None,
            stack: (0, 0),
            restorer,
        }
    }

    pub fn set_mask(&mut self, mask: u64) {
        self.mask = mask & !UNBLOCKABLE;
        host::set_mask(self.mask);
    }

    /// Whether a call that this signal interrupted is to be made again.
    pub fn restarts(&self, info: &Info) -> bool {
        let action = self.actions[usize::from(info[0])];
        action.disposition() != Disposition::Catch || action.has(SA_RESTART)
    }

    fn set_action(&mut self, signal: i32, action: Action) {
        self.actions[signal as usize] = action;
        host::set_action(signal, action.disposition(), action.flags);
    }

    fn is_on_stack(&self, pointer: u64) -> bool {
        pointer.wrapping_sub(self.stack.0).wrapping_sub(1) < self.stack.1
    }

    /// The `stack_t` that a guest with this stack `pointer` is told of.
    fn describe_stack(&self, pointer: u64) -> [u64; 3] {
        let flags = if self.stack.1 == 0 { SS_DISABLE } else { self.is_on_stack(pointer).into() };
        [self.stack.0, flags as u64, self.stack.1]
    }
}

impl Kernel {
    pub fn read_mask(&self, address: u64) -> Outcome {
        let [low, high] = MASK.read(&self.memory, address)?;
        Ok(high << 32 | low)
    }

    /// `rt_sigaction`.
    pub fn change_action(&mut self, signal: u64, new: u64, old: u64) -> Outcome {
        require((1..=SIGNALS as u64).contains(&signal), EINVAL)?;
        let before = self.signals.actions[signal as usize];
        if new != 0 {
            require(bit(signal as i32) & UNBLOCKABLE == 0, EINVAL)?;
            let [handler, flags, restorer, low, high] = ACTION.read(&self.memory, new)?;
            let mask = (high << 32 | low) & !UNBLOCKABLE;
            self.signals.set_action(signal as i32, Action { handler, flags, restorer, mask });
        }
        let Action { handler, flags, restorer, mask } = before;
        ACTION.write(&mut self.memory, old, &[handler, flags, restorer, mask, mask >> 32])
    }

    /// `rt_sigprocmask`.
    pub fn change_mask(&mut self, how: u64, new: u64, old: u64) -> Outcome {
        let before = self.signals.mask;
        if new != 0 {
            let given = self.read_mask(new)?;
            self.signals.set_mask(match how as i32 {
                libc::SIG_BLOCK => before | given,
                libc::SIG_UNBLOCK => before & !given,
                libc::SIG_SETMASK => given,
                _ => return Err(Failure::Errno(EINVAL)),
            });
        }
        MASK.write(&mut self.memory, old, &[before, before >> 32])
    }

    /// `sigaltstack`.
    pub fn change_stack(&mut self, new: u64, old: u64) -> Outcome {
        let pointer = self.cpu.get(self.roles.stack);
        let before = self.signals.describe_stack(pointer);
        if new != 0 {
            let [start, flags, size] = STACK.read(&self.memory, new)?;
            if flags & SS_AUTODISARM != 0 {
                return Err(Failure::unknown("sigaltstack's SS_AUTODISARM"));
            }
            require(!self.signals.is_on_stack(pointer), libc::EPERM)?;
            require(flags <= SS_DISABLE as u64, EINVAL)?;
            require(flags == SS_DISABLE as u64 || size >= libc::MINSIGSTKSZ as u64, libc::ENOMEM)?;
            self.signals.stack = if flags == SS_DISABLE as u64 { (0, 0) } else { (start, size) };
        }
        STACK.write(&mut self.memory, old, &before)
    }

    /// `rt_sigreturn`.
    pub fn return_from_handler(&mut self) -> Result<(), Ending> {
        let mask = self.arch.leave_handler(&self.memory).map_err(|_| self.bad_frame())?;
        self.signals.set_mask(mask);
        Ok(())
    }

    fn bad_frame(&self) -> Ending {
        let (pc, address) = (self.pc(), self.cpu.get(self.roles.stack));
        Ending::Faulted(Fault { signal: SIGSEGV, code: libc::SI_KERNEL, pc, address })
    }

    /// Gives `fault` to the guest's handler, or ends the run.
    pub fn raise(&mut self, fault: Fault) -> Result<(), Ending> {
        let is_caught = self.signals.actions[fault.signal as usize].disposition() == Disposition::Catch;
        if !is_caught || self.signals.mask & bit(fault.signal) != 0 || !self.memory.guard.may_handle(fault) {
            return Err(Ending::Faulted(fault));
        }
        self.deliver(&host::info(fault.signal, fault.code, fault.address))
    }

    /// Enters the handler of a signal that the host has caught.
    pub fn deliver(&mut self, info: &Info) -> Result<(), Ending> {
        let signal = i32::from(info[0]);
        let action = self.signals.actions[signal as usize];
        let blocked = self.signals.waiting_mask.take().unwrap_or(self.signals.mask);
        if action.disposition() != Disposition::Catch {
            // The action has changed meanwhile, and the kernel knows the new one.
            host::queue(info);
            self.signals.set_mask(self.signals.mask);
            return Ok(());
        }
        if self.enter_handler(info, action).is_err() {
            // As Linux does when the stack has no room: a handler of SIGSEGV may have a stack of its own.
            return match self.bad_frame() {
                Ending::Faulted(fault) if signal != SIGSEGV => self.raise(fault),
                ending => Err(ending),
            };
        }
        if action.has(SA_RESETHAND) {
            self.signals.set_action(signal, Action { handler: 0, ..action });
        }
        self.signals.set_mask(blocked | action.mask | if action.has(SA_NODEFER) { 0 } else { bit(signal) });
        Ok(())
    }

    fn enter_handler(&mut self, info: &Info, action: Action) -> Outcome<()> {
        let (signals, target, pointer) = (&self.signals, self.cpu.target, self.cpu.get(self.roles.stack));
        let switches = action.has(SA_ONSTACK) && signals.stack.1 > 0 && !signals.is_on_stack(pointer);
        let mut guest_info = INFO.to_guest(target, info);
        guest_info.resize(info.len(), 0);
        let delivery = Delivery {
            signal: info[0].into(),
            handler: action.handler,
            restorer: if action.has(SA_RESTORER) { action.restorer } else { signals.restorer },
            top: match switches {
                true => signals.stack.0.wrapping_add(signals.stack.1),
                false => pointer.wrapping_sub(self.arch.red_zone()),
            },
            info: guest_info,
            stack: STACK.encode(target, &signals.describe_stack(pointer)),
            mask: signals.mask,
        };
        self.arch.enter_handler(&mut self.memory, &delivery)
    }
}
