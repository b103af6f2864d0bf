//! Makes the runs, on all cores.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use gimbal_results::Seed;
use gimbal_toolchain::Program;

use super::copies::Index;
use super::executable::Executable;
use super::sample::{Instructions, Sample};
use super::trace::Trace;
use super::{Effort, libraries};
use gimbal_engine::emulation::{Gap, Guest, Observation, Observer};
use gimbal_engine::process::{Footprint, Watch};
use gimbal_engine::{Error, Executor, Exit, Extent, Progress, Request, Stop, all_cores};

/// The variable that names the regions to randomize.
pub const RANDOMIZE: &str = "GIMBAL_RANDOMIZE";
/// Comparing these shows which accesses vary even when the layout does not.
const PLAIN_RUNS: usize = 3;

/// The samples of one call.
pub struct Runs {
    /// With nothing randomized.
    pub plain: Vec<Sample>,
    /// As requested, with consecutive seeds: those are the ones that a weak generator fails to tell apart.
    pub seeded: Vec<Sample>,
    /// Each stabilized library that the program loaded, with its part of the seeded runs.
    pub libraries: Vec<(PathBuf, Executable, Vec<Sample>)>,
    /// What went unobserved.
    pub warnings: BTreeSet<String>,
}

/// The program's sample, and those of the libraries that are followed.
type Samples = (Sample, Vec<Sample>);

struct Runner<'a> {
    guest: &'a Guest,
    executable: &'a Executable,
    index: Index<'a>,
    request: &'a Request,
    effort: Effort,
    warnings: Mutex<BTreeSet<String>>,
    /// The stabilized libraries to follow, and their indices.
    libraries: (&'a [(PathBuf, Executable)], Vec<Index<'a>>),
    /// Those that runs have loaded.
    loaded: Mutex<BTreeSet<PathBuf>>,
}

impl Runs {
    pub fn make(
        guest: &Guest,
        executable: &Executable,
        request: &Request,
        effort: Effort,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        progress.begin("Verifying", Extent::Steps(effort.runs.into()));
        let index = Index::new(executable);
        let runner = Runner {
            guest,
            executable,
            index,
            request,
            effort,
            warnings: Mutex::default(),
            libraries: (&[], Vec::new()),
            loaded: Mutex::default(),
        };
        // One more run, as requested but without ticks, shows how long the others will be.
        let mut executor = Executor::new(all_cores(), 1);
        let first = |run, watch, stop: &Stop| runner.run(run, run < PLAIN_RUNS, 0, watch, stop);
        let plain = executor.collect(0..=PLAIN_RUNS, first, || ())?;
        let mut plain: Vec<_> = plain.into_iter().map(|(sample, _)| sample).collect();
        let epoch = plain.pop().map_or(0, |pilot| epoch_length(&pilot.instructions));
        let read = |path: PathBuf| Ok((path.clone(), Executable::read_file(&path, &Program::open(&path)?)?));
        let loaded = runner.loaded.into_inner().unwrap_or_default();
        let libraries = loaded.into_iter().map(read).collect::<Result<Vec<_>, Error>>()?;
        let indices = libraries.iter().map(|(_, library)| Index::new(library)).collect();
        let runner = Runner { libraries: (&libraries, indices), loaded: Mutex::default(), ..runner };
        let runs = effort.runs as usize;
        let later = |run, watch, stop: &Stop| {
            // Epochs vary in length, or the ticks could land in a library in every run.
            let epoch = epoch * 3 / 4 + epoch / 2 * run as u64 / runs as u64;
            runner.run(run, false, epoch, watch, stop)
        };
        let seeded = executor.collect(0..runs, later, || progress.advance(""))?;
        let warnings = runner.warnings.into_inner().unwrap_or_default();
        let (seeded, parts): (Vec<_>, Vec<Vec<_>>) = seeded.into_iter().unzip();
        let mut libraries: Vec<_> =
            libraries.into_iter().map(|(path, library)| (path, library, Vec::new())).collect();
        for run in parts {
            libraries.iter_mut().zip(run).for_each(|((.., samples), sample)| samples.push(sample));
        }
        Ok(Self { plain, seeded, libraries, warnings })
    }
}

/// A run should see a few generations, however short it is, but not many: each has to be translated anew.
fn epoch_length(run: &Instructions) -> u64 {
    const SHORTEST: u64 = 500;
    (run.busiest_thread / 2).clamp(run.total / 16, run.total / 5).max(SHORTEST)
}

impl Runner<'_> {
    fn run(
        &self,
        number: usize,
        is_plain: bool,
        epoch_instructions: u64,
        watch: Watch,
        stop: &Stop,
    ) -> Result<(Samples, Option<Footprint>), Error> {
        let mut request =
            Request { seed: Seed(self.request.seed.0.wrapping_add(number as u64)), ..self.request.clone() };
        request.job.watch = watch;
        request.job.env.extend(is_plain.then(|| (RANDOMIZE.into(), "none".into())));
        let words = self.executable.map.to_words(self.executable.code_start);
        let map = words.iter().map(u64::to_string).collect::<Vec<_>>().join(":");
        let (followed, indices) = &self.libraries;
        let arguments = vec![
            ("map", map),
            ("budget", self.effort.instructions.to_string()),
            ("libraries", followed.len().to_string()),
        ];
        let observer =
            Observer { mode: "layout", arguments, epoch_instructions, origins: true, ..Observer::default() };
        let observation = self.guest.observe(&request, &observer, stop)?;
        let mut trace = Trace::read(&observation.journals, self.executable.code_start)?;
        if let Some(problem) = self.problem(&observation, trace.was_stopped) {
            let layout =
                if is_plain { "nothing randomized".into() } else { format!("seed {}", request.seed) };
            let said = observation.answer.stderr_tail.trim_end();
            let said = if said.is_empty() { String::new() } else { format!("\n{said}") };
            return Err(Error::Tool(format!(
                "with {layout}, {} {problem}{said}",
                request.job.program.display()
            )));
        }
        // Stopping a process cuts its children short.
        let gaps = observation.gaps.iter().filter(|&gap| !(trace.was_stopped && *gap == Gap::LostChild));
        if let Ok(mut warnings) = self.warnings.lock() {
            warnings.extend(gaps.map(|gap| format!("the program {gap}")));
        }
        if let (0, Ok(mut loaded)) = (epoch_instructions, self.loaded.lock()) {
            loaded.extend(libraries::loaded(&observation.journals));
        }
        let parts = libraries::split_off(&mut trace, &observation.journals, self.executable, followed);
        let parts = followed.iter().zip(indices).zip(parts);
        let parts = parts.map(|(((_, library), index), part)| Sample::new(library, index, part)).collect();
        let heap_mode = observation.answer.runtime.map(|stats| stats.heap).unwrap_or_default();
        let sample = Sample { heap_mode, ..Sample::new(self.executable, &self.index, trace) };
        Ok(((sample, parts), observation.answer.footprint))
    }

    /// Why a run cannot be used, as the end of a sentence about the program.
    fn problem(&self, observation: &Observation, was_stopped: bool) -> Option<String> {
        let is_whole = observation.journals.first().is_some_and(|journal| journal.is_first);
        match observation.answer.exit {
            Exit::Code(0) if !is_whole => Some(Gap::Silent.to_string()),
            Exit::Code(0) => None,
            Exit::Code(_) if is_whole && (was_stopped || self.effort.ignore_failure) => None,
            exit @ Exit::Code(_) if is_whole => Some(format!(
                "{exit}; it gets no input without --input, and --ignore-failure \
                 accepts any status"
            )),
            exit @ Exit::TimedOut(_) => {
                Some(format!("{exit}; if it waits for something, give it other arguments"))
            }
            exit => Some(exit.to_string()),
        }
    }
}
