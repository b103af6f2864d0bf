//! Finds why one command differs from another, or why a program's modelled cost depends on its layout.

mod callers;
mod cures;
mod difference;
mod harms;
mod layouts;
mod lines;
mod modelled;
mod native;

use std::num::NonZeroUsize;

use gimbal_engine::emulation::Emulation;
use gimbal_results::Seed;
use gimbal_results::explanation::Explanation;

use self::layouts::Command;
use gimbal_experiment::{Error, Model, Progress};

/// Anything that costs less than this share of a run is not reported.
const NOTABLE: f64 = 0.002;

/// What to explain.
pub struct Inquiry {
    /// One command or two, as the user wrote them.
    pub commands: Vec<String>,
    /// The emulator that runs them. Without one they run natively, and are sampled.
    pub emulation: Option<Emulation>,
    /// The modelled machine.
    pub model: Model,
    /// How many random layouts each command gets, at least 2, unless that is left to Gimbal.
    pub layouts: Option<usize>,
    /// What they are drawn from.
    pub seed: Seed,
    /// Whether the commands get a fixed environment in place of the caller's.
    pub is_clean: bool,
    /// How many modelled runs to make at once.
    pub jobs: NonZeroUsize,
}

impl Inquiry {
    /// Makes the runs, and gives the findings and the warnings.
    pub fn run(&self, progress: &mut dyn Progress) -> Result<(Explanation, Vec<String>), Error> {
        let flags = self.emulation.map(|emulation| self.model.replay_flags(emulation));
        let parse = |text: &String| Command::parse(text, flags.clone(), self.is_clean);
        let commands = self.commands.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        match self.emulation {
            Some(emulation) => modelled::explain(self, emulation, &commands, progress),
            None => native::explain(self, &commands, progress),
        }
    }
}
