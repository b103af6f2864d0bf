//! Instruction-set randomization: the mode `isr`, whose option `folder` holds the launch's settings.

mod guard;
mod sharing;

use std::path::Path;
use std::rc::Rc;

use gimbal_isr::{Event, Session, Stop};

use self::guard::{Randomizer, Trail};
use crate::guard::{Ending, Unguarded};
use crate::{Launch, Options, REFUSED, host};

/// Runs the program, and tells the command how each of its processes ended.
pub fn main(options: &Options, launch: &Launch) -> Ending {
    let folder = match options.path("folder") {
        Ok(folder) => folder,
        Err(reason) => return Ending::Refused(reason),
    };
    let (session, view) = match Session::start(folder, &launch.program) {
        Ok(started) => started,
        Err(error) => return refuse(folder, &Event::Refused(error.to_string())),
    };
    let trail = Rc::<Trail>::default();
    let ending = crate::run(launch, Box::new(Randomizer::new(session, view, trail.clone())));
    match (trail.stop.get(), ending) {
        (Some(stop), ending) => stopped(folder, stop, ending),
        (None, Ending::Refused(reason)) if trail.refused.get() => refuse(folder, &Event::Refused(reason)),
        (None, Ending::Faulted(fault)) => {
            let cause = gimbal_isr::Ending::Fault(fault.signal).name().replace('-', " ");
            let warning =
                format!("the program stopped at {:#x} ({cause}); it ran no unencoded code", fault.pc);
            send(folder, &Event::Warning(warning)).err().unwrap_or(Ending::Faulted(fault))
        }
        (None, ending) => pass_on(folder, ending),
    }
}

/// Runs the program without randomization, for the same command.
pub fn bare(folder: &Path, launch: &Launch) -> Ending {
    pass_on(folder, crate::run(launch, Box::new(Unguarded)))
}

/// The engine's refusal must not pass for the program's own exit status, or go unseen in a child.
fn pass_on(folder: &Path, ending: Ending) -> Ending {
    ending.refusal().map_or(ending, |reason| refuse(folder, &Event::Failed(reason)))
}

/// Ends a process that has fetched unencoded code.
fn stopped(folder: &Path, stop: Stop, ending: Ending) -> Ending {
    let (address, ending) = match ending {
        _ if matches!(stop.ending, gimbal_isr::Ending::SystemCall { .. }) => (stop.address, stop.ending),
        Ending::Faulted(fault) => (fault.pc, gimbal_isr::Ending::Fault(fault.signal)),
        Ending::Unsupported { pc, .. } => (pc, gimbal_isr::Ending::Unsupported),
        Ending::OutOfBudget { pc } => (pc, gimbal_isr::Ending::Limit),
        Ending::Exited(_) | Ending::Refused(_) => return ending,
    };
    match send(folder, &Event::Stopped(Stop { address, ending, ..stop })) {
        Ok(()) => host::die_of(ending.signal()),
        Err(failure) => failure,
    }
}

/// The command prints the reason.
fn refuse(folder: &Path, reason: &Event) -> Ending {
    send(folder, reason).err().unwrap_or(Ending::Exited(REFUSED as u8))
}

fn send(folder: &Path, event: &Event) -> Result<(), Ending> {
    event.send(folder).map_err(|error| Ending::Refused(format!("{event:?}, and {error}")))
}
