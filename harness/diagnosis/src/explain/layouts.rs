//! The layouts that a command is run in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gimbal_engine::emulation::blame::{Diagnosis, Relation};
use gimbal_engine::process::Job;
use gimbal_engine::{Answer, Request};
use gimbal_results::Seed;
use gimbal_results::explanation::Object;
use sha2::{Digest, Sha256};

use gimbal_experiment::environment::{self, PADDING, Variables};
use gimbal_experiment::error::quote_tail;
use gimbal_experiment::replay::{Replay, Way};
use gimbal_experiment::{CommandLine, Error};

/// The stack has this many positions in a page, this far apart.
const POSITIONS: u64 = 256;
const STEP: u64 = 16;
/// How many predicted spikes are run.
const MOST_SPIKES: usize = 3;
const RANDOMIZE: &str = "GIMBAL_RANDOMIZE";

/// What makes one layout.
#[derive(Clone, Debug, Default)]
pub(super) struct Setting {
    pub seed: Seed,
    /// The length of a variable that moves the stack down.
    pub padding: u64,
    pub variables: Variables,
    pub spike_positions: Option<u64>,
}

impl Setting {
    /// `count` layouts, drawn from `seed`: sizes of the environment, with seeds of their own if `is_seeded`.
    pub fn random(seed: Seed, count: usize, is_seeded: bool) -> Vec<Self> {
        let setting = |index: u64| {
            let digest = Sha256::digest([seed.0, 0, index].map(u64::to_le_bytes).concat());
            let drawn = u64::from(u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]));
            let seed = Seed(if is_seeded { drawn } else { 0 });
            Self { seed, padding: drawn % POSITIONS * STEP, ..Self::default() }
        };
        (0..count as u64).map(setting).collect()
    }
}

/// A command that is ready to run.
pub(super) struct Command {
    pub text: String,
    /// With the variables that it inherits.
    pub line: CommandLine,
    pub program: PathBuf,
    /// The flags that give `gimbal sim` the machine that it runs on, unless it runs natively.
    machine_flags: Option<Vec<String>>,
    /// Whether it gets a fixed environment in place of the caller's.
    is_clean: bool,
}

impl Command {
    pub fn parse(text: &str, machine_flags: Option<Vec<String>>, is_clean: bool) -> Result<Self, Error> {
        let mut line =
            CommandLine::parse(text, "have the program open its files itself").map_err(Error::Input)?;
        let program = line.locate(None).map_err(|error| Error::Input(error.to_string()))?;
        line.variables =
            environment::tuning().into_iter().chain(environment::runtime()).chain(line.variables).collect();
        Ok(Self { text: text.to_owned(), line, program, machine_flags, is_clean })
    }

    fn variables(&self, setting: &Setting) -> Variables {
        self.line.variables.clone().into_iter().chain(setting.variables.clone()).collect()
    }

    pub fn request(&self, setting: &Setting) -> Request {
        let mut env = environment::starting_environment(self.is_clean);
        env.extend(self.variables(setting).into_iter().map(|(name, value)| (name.into(), value.into())));
        env.insert(PADDING.into(), "0".repeat(setting.padding as usize + 1).into());
        let arg0 = self.program.file_name().map(Into::into);
        Request { job: Job { arg0, env, ..Job::tool(&self.program, &self.line.args) }, seed: setting.seed }
    }

    /// The shell command that makes the same run.
    pub fn replay(&self, setting: &Setting) -> String {
        let (request, way) =
            (&self.request(setting), self.machine_flags.as_deref().map_or(Way::Natively, Way::Simulated));
        Replay { request, way, program: self.line.program.as_ref(), is_clean: self.is_clean, hidden: &[] }
            .command()
    }

    /// The error for a run that failed with this `answer`.
    pub fn failure(&self, setting: &Setting, answer: &Answer) -> Error {
        let (said, replay) = (quote_tail(&answer.stderr_tail), self.replay(setting));
        Error::Failed(format!("`{}` {}; to see it again, run: {replay}{said}", self.text, answer.exit))
    }

    /// A seed fixes the stack outright, so the survey leaves the stack to the environment, which can aim it.
    pub fn survey_setting(&self, like: &Setting, is_stabilized: bool) -> Setting {
        let asked = self.line.variables.get(RANDOMIZE).map(String::as_str);
        let regions: Vec<_> = ["code", "heap", "globals"]
            .into_iter()
            .filter(|region| environment::asks_for(asked, region))
            .collect();
        let regions = if regions.is_empty() { "none".to_owned() } else { regions.join(",") };
        let variables = is_stabilized.then(|| (RANDOMIZE.to_owned(), regions)).into_iter().collect();
        Setting { variables, ..like.clone() }
    }
}

/// The layouts in which `survey` predicts the stack to alias by at least `least` cycles more than usual.
pub(super) fn spike_settings(surveyed: &Setting, survey: &Diagnosis, least: f64) -> Vec<Setting> {
    let mut by_descent = BTreeMap::<u64, f64>::new();
    for encounter in &survey.encounters {
        let Relation::WouldAlias { shift, .. } = encounter.relation else { continue };
        let descent = match encounter.uses.each_ref().map(|used| matches!(used.object, Object::Stack { .. }))
        {
            _ if !shift.is_multiple_of(STEP) => continue,
            [true, false] => (POSITIONS - shift / STEP) % POSITIONS,
            [false, true] => shift / STEP,
            _ => continue,
        };
        *by_descent.entry(descent).or_default() += encounter.cycles;
    }
    let usual = (0..POSITIONS).map(|descent| by_descent.get(&descent).copied().unwrap_or(0.0));
    let usual = gimbal_stats::median(&usual.collect::<Vec<_>>());
    let mut excesses: Vec<_> =
        by_descent.into_iter().map(|(descent, cycles)| (descent, cycles - usual)).collect();
    excesses.sort_by(|left, right| right.1.total_cmp(&left.1));
    let setting = |&(descent, excess): &(u64, f64)| Setting {
        padding: (surveyed.padding + descent * STEP) % (POSITIONS * STEP),
        spike_positions: Some(excesses.iter().filter(|other| other.1 >= excess / 2.0).count() as u64),
        ..surveyed.clone()
    };
    excesses.iter().take(MOST_SPIKES).filter(|(_, excess)| *excess >= least).map(setting).collect()
}
