//! The choice of emulator, and Unicorn standing in where no QEMU takes the plugin.

use std::collections::HashSet;
use std::path::PathBuf;

use gimbal_engine::emulation::Emulation;
use gimbal_experiment::CommandLine;
use gimbal_results::EngineKind;
use gimbal_toolchain::{Program, Target};

use crate::output;

/// The flag of the subcommands that always simulate.
#[derive(clap::Args, Debug)]
pub struct EngineFlag {
    /// The emulator: qemu or unicorn. Where no QEMU with plugins is found, unicorn stands in, with a warning
    #[arg(long, value_name = "ENGINE", default_value = "qemu")]
    engine: Emulation,
}

/// The engine that will run, and the warning for the result if it is not the one that was asked for.
pub struct Choice<T> {
    pub engine: T,
    pub warning: Option<String>,
}

impl EngineFlag {
    /// The emulator for `programs`.
    pub fn choose(&self, programs: &[PathBuf]) -> Choice<Emulation> {
        let Choice { engine, warning } = choose_engine(self.engine.kind(), programs);
        Choice { engine: Emulation::of(engine).unwrap_or(self.engine), warning }
    }
}

/// One engine for all `programs`, so that their counts can be compared. One that cannot be read is left for
/// the engine to refuse.
pub fn choose_engine(asked: EngineKind, programs: &[PathBuf]) -> Choice<EngineKind> {
    let targets = || -> HashSet<Target> {
        let programs: HashSet<_> = programs.iter().collect();
        programs.into_iter().filter_map(|path| Some(Program::open(path).ok()?.target)).collect()
    };
    let reason = Emulation::of(asked).and_then(|emulation| emulation.reason_to_fall_back(targets()));
    let Some(reason) = reason else { return Choice { engine: asked, warning: None } };
    // Said at once too, since a run that fails has no warnings.
    output::note("No QEMU with plugins was found, so the unicorn engine is used.");
    Choice {
        engine: EngineKind::Unicorn,
        warning: Some(format!("the unicorn engine stood in for qemu: {reason}")),
    }
}

/// The programs that `commands`, each one string, start. Where that is not known, as before a build step has
/// run, Gimbal's own executable stands for the host's target.
pub fn programs_of<'a>(commands: impl IntoIterator<Item = &'a String>) -> Vec<PathBuf> {
    let program = |command: &String| CommandLine::parse(command, "").ok()?.locate(None).ok();
    commands
        .into_iter()
        .filter_map(|command| program(command).or_else(|| std::env::current_exe().ok()))
        .collect()
}
