//! Linux programs on Unicorn: the helper executable that `gimbal` carries.
//!
//! `loader` maps a program, `execution` runs it, and `kernel`, with `calls` and `signals`, stands in for
//! Linux. A `Witness` counts what the program does, and a [`Guard`] can change or stop it.
//!
//! This source is under the MIT licence. Unicorn is under the GPL, version 2, and so is the executable.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod arch;
mod atomics;
mod calls;
mod cpu;
mod execution;
mod failure;
pub mod guard;
mod host;
mod isr;
mod kernel;
mod launch;
mod loader;
mod memory;
mod observed;
mod signals;
mod sites;
mod target;
mod witness;

use std::io::Write;

pub use gimbal_probe::Options;

use self::guard::{Ending, Guard, Unguarded};
pub use self::launch::Launch;

/// The status with which the helper ends when it refuses a program: Gimbal's for a tool that failed.
const REFUSED: i32 = 3;

/// The helper's whole life. Its option `mode` says what it does with the program.
pub fn main() -> ! {
    let (options, launch) =
        Launch::from_command_line().unwrap_or_else(|usage| finish(Ending::Refused(usage)));
    finish(match options.text("mode").unwrap_or("bare") {
        "bare" => match options.path("folder") {
            Ok(folder) => isr::bare(folder, &launch),
            Err(_) => run(&launch, Box::new(Unguarded)),
        },
        "isr" => isr::main(&options, &launch),
        _ => observe(&options, &launch),
    })
}

/// Runs a program on the bare engine, under `guard`. A child that it forks returns from here too.
pub fn run(launch: &Launch, guard: Box<dyn Guard>) -> Ending {
    execution::execute(launch, guard, |_, _| ())
}

/// Runs a program for one of the probe's consumers. The engine that asked reports a refusal itself.
fn observe(options: &Options, launch: &Launch) -> Ending {
    let ending = gimbal_probe::start(launch, options).unwrap_or_else(Ending::Refused);
    match ending.refusal() {
        Some(reason) if gimbal_probe::answer(options, Some(&reason)) => Ending::Exited(REFUSED as u8),
        _ => ending,
    }
}

impl Ending {
    /// Why the engine would not go on, if the program itself did not end.
    pub fn refusal(&self) -> Option<String> {
        match self {
            Self::Exited(_) | Self::Faulted(_) => None,
            Self::Unsupported { pc, what } => {
                Some(format!("it runs {what} at {pc:#x}, which the unicorn engine cannot compute"))
            }
            Self::OutOfBudget { pc } => Some(format!("it ran out of instructions at {pc:#x}")),
            Self::Refused(reason) => Some(reason.clone()),
        }
    }
}

/// Ends the process as the program ended, or says why it was stopped.
pub fn finish(ending: Ending) -> ! {
    match ending {
        Ending::Exited(status) => std::process::exit(status.into()),
        Ending::Faulted(fault) => host::die_of(fault.signal),
        _ => {
            let _ = writeln!(
                std::io::stderr(),
                "gimbal: the program was stopped: {}",
                ending.refusal().unwrap_or_default()
            );
            std::process::exit(REFUSED)
        }
    }
}

/// Fails unless the Unicorn that is linked is the one that this crate is written for.
pub fn check_version() -> Result<(), String> {
    match cpu::linked_version() {
        cpu::VERSION => Ok(()),
        other => Err(format!("pkg-config found Unicorn {other:?}; build with UNICORN_NO_PKG_CONFIG=1")),
    }
}
