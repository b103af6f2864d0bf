//! The guest's system calls.

mod files;
mod forward;
mod memory;
mod proc;
mod process;
mod shape;
mod table;

use libc::{EINTR, ENOSYS};

pub use self::shape::Shape;
pub use self::table::INFO;
use self::table::Service;
use crate::failure::{Failure, Outcome};
use crate::guard::Ending;
use crate::host;
use crate::kernel::Kernel;

/// The host's calls that a handler ends with `EINTR` even if it has `SA_RESTART`.
const NEVER_RESTARTED: [i64; 11] = [
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_poll,
    libc::SYS_ppoll,
    libc::SYS_select,
    libc::SYS_pselect6,
    libc::SYS_pause,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_rt_sigsuspend,
    libc::SYS_rt_sigtimedwait,
];

/// A system call as the guest makes it.
#[derive(Clone, Copy)]
pub struct Call {
    pub number: u64,
    pub arguments: [u64; 6],
}

impl Kernel {
    /// The call that the processor has just made.
    pub fn call(&self) -> Call {
        let arguments = self.roles.call_arguments.map(|register| self.cpu.get(register));
        Call { number: self.cpu.get(self.roles.call), arguments }
    }

    /// Serves `call`. Gives its result as Linux's, a negative number being an error.
    pub fn serve(&mut self, Call { number, arguments }: Call) -> Result<i64, Ending> {
        let (target, pc) = (self.cpu.target, self.pc().wrapping_sub(self.arch.call_size()));
        self.memory.guard.system_call(pc, number, arguments).map_err(Ending::Refused)?;
        let Some((host_number, service)) = table::find(target, number) else {
            let unknown = Failure::unknown(format!("system call {number} of {}", target.name()));
            return self.finish(Err(unknown), false);
        };
        let outcome = match service {
            Service::Host(parameters) | Service::As(_, parameters) => {
                self.forward(host_number, parameters, &arguments)
            }
            Service::Own(serve) => serve(self, arguments),
            Service::Ignored => Ok(0),
            Service::Absent => Err(Failure::Errno(ENOSYS)),
            Service::Exit => return Err(Ending::Exited(arguments[0] as u8)),
            Service::SignalReturn => return self.return_from_handler().map(|()| 0),
            Service::SwapContext => match self.swap_context(arguments[0], arguments[1]) {
                Ok(()) => return Ok(0),
                Err(failure) => Err(failure),
            },
        };
        let is_timed_wait = host_number == libc::SYS_futex && arguments[3] != 0;
        self.finish(outcome, !is_timed_wait && !NEVER_RESTARTED.contains(&host_number))
    }

    fn swap_context(&mut self, old: u64, new: u64) -> Outcome<()> {
        let mask = self.arch.swap_context(&mut self.memory, old, new, self.signals.mask)?;
        self.signals.set_mask(mask);
        Ok(())
    }

    /// Gives the guest a call's `outcome`, or has it make the call again after the signal that came between.
    fn finish(&mut self, outcome: Outcome, may_restart: bool) -> Result<i64, Ending> {
        let signal = (outcome == Err(Failure::Errno(EINTR))).then(host::take_signal).flatten();
        let restarts = may_restart && signal.is_some_and(|info| self.signals.restarts(&info));
        let result = match outcome {
            Err(Failure::End(ending)) => return Err(ending),
            Ok(value) => Some(Ok(value)),
            Err(Failure::Errno(errno)) if !restarts => Some(Err(errno)),
            Err(_) => None,
        };
        match result {
            Some(result) => self.arch.set_result(result),
            None => self.cpu.set(self.roles.pc, self.pc() - self.arch.call_size()),
        }
        signal.map(|info| self.deliver(&info)).transpose()?;
        Ok(result.unwrap_or(Err(EINTR)).map_or_else(|errno| -i64::from(errno), |value| value as i64))
    }
}
