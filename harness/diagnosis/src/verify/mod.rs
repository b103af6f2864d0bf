//! Checks from outside that a program's layout is random.
//!
//! The program runs under the plugin's layout observer: a few times *plain*, with nothing randomized, and
//! then once for each of many seeds. `trace` reads what a run executed, `copies` recognizes moved code by
//! its bytes, and `sample` boils the run down. One file for each region then picks *witnesses*, which are
//! things whose place is known in every run, and `evidence` tests them. The runtime's statistics and its
//! layout log are never read.

mod code;
mod copies;
mod evidence;
mod executable;
mod frames;
mod globals;
mod heap;
mod libraries;
mod operands;
mod runs;
mod sample;
mod stack;
mod trace;

use gimbal_machine::observer::CACHE_SETS;
use gimbal_results::Seed;
use gimbal_toolchain::Treated;
use serde::Serialize;

pub use self::code::{Execution, Unmoved};
pub use self::evidence::{Check, FALSE_ALARM_RATE, HIGHER_BITS, Test, Verdict, Witness};
use self::executable::Executable;
pub use self::libraries::LibraryExecution;
use self::runs::Runs;
use self::sample::Sample;
use gimbal_engine::emulation::{Emulation, Guest};
use gimbal_engine::{Error, Progress, Request};

/// With fewer, a thing that has two possible places could not be shown to keep to one.
pub const FEWEST_RUNS: u32 = 32;
/// Every run's sample is kept in memory.
pub const MOST_RUNS: u32 = 2000;

/// A part of the layout.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Region {
    /// Functions.
    Code,
    /// Each thread's stack.
    Stack,
    /// Blocks from `malloc` and its like.
    Heap,
    /// Variables and constants.
    Globals,
}

impl Region {
    /// Every region.
    pub const ALL: [Self; 4] = [Self::Code, Self::Stack, Self::Heap, Self::Globals];

    /// Its name in `GIMBAL_RANDOMIZE`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The regions that a value of `GIMBAL_RANDOMIZE` asks for.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let named = |name: &str| name.trim_matches(' ').parse().ok();
        match list {
            "all" => Ok(Self::ALL.to_vec()),
            "none" => Ok(Vec::new()),
            _ => list.split(',').map(named).collect::<Option<_>>().ok_or_else(|| {
                format!("`{list}` is not all, none, or a comma list of code, stack, heap and globals")
            }),
        }
    }
}

/// How much to look at.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// How many seeds, from the request's on.
    pub runs: u32,
    /// The instructions after which a run is stopped.
    pub instructions: u64,
    /// Whether a run counts if the program exits with a status other than 0.
    pub ignore_failure: bool,
}

/// How one region's accesses spread over the sets of a level-1 cache. The shares add up to 1, or are all 0.
#[derive(Clone, Debug, Serialize)]
pub struct SetShares {
    /// The region.
    pub region: Region,
    /// In one run with nothing randomized.
    pub plain: Vec<f64>,
    /// Over all the seeds.
    pub stabilized: Vec<f64>,
}

/// What was found.
#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    /// The program's target.
    pub target: String,
    /// Whether `gimbal cc` linked it.
    pub stabilized: bool,
    /// The emulator that ran it.
    pub engine: gimbal_results::EngineKind,
    /// The first seed.
    pub seed: Seed,
    /// How many seeds were run.
    pub runs: u32,
    /// How many of the runs were stopped at the limit.
    pub stopped_runs: usize,
    /// That limit, in instructions.
    pub instruction_limit: u64,
    /// The regions that the program was asked to randomize.
    pub randomize: Vec<Region>,
    /// One for each region.
    pub checks: Vec<Check>,
    /// Where the program's own instructions ran.
    pub execution: Execution,
    /// The same for each stabilized library that it used. Their evidence is part of the check on code.
    pub libraries: Vec<LibraryExecution>,
    /// One for each region.
    pub cache_sets: Vec<SetShares>,
    /// What the verdicts leave out.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// Runs `request` with its seed and the following ones, and judges every region.
pub fn verify(
    request: &Request,
    emulation: Emulation,
    effort: Effort,
    progress: &mut dyn Progress,
) -> Result<Verification, Error> {
    let list = request.job.env.get(std::ffi::OsStr::new(runs::RANDOMIZE)).filter(|list| !list.is_empty());
    let randomize = Region::parse_list(&list.map_or("all".into(), |list| list.to_string_lossy()))
        .map_err(|problem| Error::Refused(format!("{}: {problem}", runs::RANDOMIZE)))?;
    let guest = Guest::open_on(&request.job.program, emulation)?;
    let executable = Executable::read(&guest)?;
    let treated = Treated::read(&guest.path)?;
    let runs = Runs::make(&guest, &executable, request, effort, progress)?;
    let execution = Execution::of(&executable, &runs.seeded);
    let mut checks = vec![
        code::check(&executable, &runs.seeded, &execution),
        stack::check(&executable, &treated, &runs.seeded),
        heap::check(&executable, &runs),
        globals::check(&executable, &runs),
    ];
    for check in &mut checks {
        if !executable.is_stabilized() {
            check.fail_because("the program is not stabilized");
        } else if !randomize.contains(&check.region) && check.verdict == Verdict::NoEvidence {
            check.fail_because("it is switched off");
        }
    }
    let libraries = libraries::join(&mut checks[Region::Code as usize], &executable, &runs);
    Ok(Verification {
        target: guest.program.target.to_string(),
        stabilized: executable.is_stabilized(),
        engine: emulation.kind(),
        seed: request.seed,
        runs: effort.runs,
        stopped_runs: runs.seeded.iter().filter(|sample| sample.was_stopped).count(),
        instruction_limit: effort.instructions,
        randomize,
        warnings: warnings(&executable, &runs, &checks),
        checks,
        execution,
        libraries,
        cache_sets: Region::ALL.into_iter().map(|region| set_shares(region, &runs)).collect(),
    })
}

fn warnings(executable: &Executable, runs: &Runs, checks: &[Check]) -> Vec<String> {
    let mut warnings: Vec<_> = runs.warnings.iter().cloned().collect();
    if !executable.is_stabilized() {
        let what = if runs.libraries.is_empty() {
            "is not stabilized"
        } else {
            "is not stabilized, only its libraries are"
        };
        warnings.push(format!("the program {what}; build it with `gimbal cc` or `gimbal c++`"));
        return warnings;
    }
    let was_stopped = runs.seeded.iter().any(|sample| sample.was_stopped);
    let hint =
        if was_stopped { "; runs were stopped early, so a larger --instructions may help" } else { "" };
    for check in checks {
        if check.verdict == Verdict::NoEvidence {
            warnings.push(format!("{} was not verified: {}{hint}", check.region, check.reason));
        }
        warnings.extend(check.caveats.iter().map(|caveat| format!("{}: {caveat}", check.region)));
    }
    warnings
}

fn set_shares(region: Region, runs: &Runs) -> SetShares {
    let shares = |samples: &[Sample]| {
        let count = |set: usize| samples.iter().map(|sample| sample.sets[region as usize][set] as f64).sum();
        let counts: Vec<f64> = (0..CACHE_SETS).map(count).collect();
        let total = counts.iter().sum::<f64>().max(1.0);
        counts.iter().map(|count| count / total).collect()
    };
    SetShares { region, plain: shares(&runs.plain[..1]), stabilized: shares(&runs.seeded) }
}
