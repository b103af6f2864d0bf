//! Fits a modelled machine to the processor that Gimbal runs on.
//!
//! Each small kernel is timed natively, in turns with a chain of additions whose cycles are known, so neither hardware
//! counters nor the clock rate are needed. It is also simulated. Then one value of the machine is turned until the
//! kernel's modelled cycles are its measured ones.

mod fit;
mod host;
mod kernel;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use gimbal_pricing::Flow;
use gimbal_results::Seed;
use gimbal_toolchain::Target;
use serde::Serialize;
use tempfile::TempDir;

use self::fit::Evidence;
use self::kernel::{Kernel, YARDSTICK};
use crate::emulation::{Emulation, Simulator, fixed_environment};
use crate::model::{Cpu, Machine};
use crate::process::{Job, Turns};
use crate::{Answer, Error, Extent, Native, Progress, Request, Stop};

/// How long a kernel is timed in each round.
const MILLISECONDS: u64 = 40;
/// The passes of a kernel's shorter simulation. The longer one has twice as many.
const PASSES: u64 = 100;
/// Turns are long beside the time that it takes to refill the caches.
const TURNS: Turns = Turns { length: Duration::from_millis(4), on_one_core: true };

/// A fitted machine, and how well it fits.
#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    /// What the processor calls itself.
    pub processor: String,
    /// The preset that gave the values which are not fitted.
    pub base: &'static str,
    /// Whether the caches are this machine's, and not the preset's.
    pub has_own_caches: bool,
    /// The result.
    pub machine: Machine,
    /// Each kernel.
    pub kernels: Vec<Agreement>,
}

/// How the model agrees with one kernel. Cycles are those of one pass.
#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    /// The kernel.
    pub name: &'static str,
    /// What was fitted to it and the value that came out, unless it only checks the fit.
    pub fitted: Option<(String, f64)>,
    /// The median over the rounds.
    pub measured_cycles: f64,
    /// The cycles on the fitted machine.
    pub modelled_cycles: f64,
}

impl Agreement {
    /// By what share the model is above the measurement.
    pub fn error(&self) -> f64 {
        self.modelled_cycles / self.measured_cycles - 1.0
    }
}

/// Times each kernel in this many `rounds`, and fits a machine.
pub fn calibrate(
    emulation: Emulation,
    rounds: usize,
    progress: &mut dyn Progress,
    stop: &Stop,
) -> Result<Calibration, Error> {
    let target =
        Target::host().ok_or_else(|| Error::Refused("Gimbal cannot model this kind of processor".into()))?;
    let (processor, base) = host::identify(target);
    let mut machine = Cpu::named(base)?.machine(target)?;
    let own_caches = host::with_caches(&machine.spec);
    machine.spec = own_caches.unwrap_or(machine.spec);

    let bench = Bench::build(Simulator::new(emulation, Cpu::from(machine.clone())), stop)?;
    let yardstick = bench.evidence(YARDSTICK, 0.0)?.modelled(&machine);
    let (kernels, mut all) = (kernel::all(&machine.spec), Vec::new());
    progress.begin("Timing", Extent::Steps(kernels.len() as u64));
    for &kernel in &kernels {
        all.push(bench.evidence(kernel, yardstick * bench.time_over_yardstick(kernel, rounds)?)?);
        progress.advance("");
    }
    fit::fit(&mut machine, &mut all);
    let agreement = |evidence: &mut Evidence| Agreement {
        name: evidence.kernel.name,
        modelled_cycles: evidence.modelled(&machine),
        measured_cycles: evidence.measured,
        fitted: evidence.kernel.knob.and_then(|knob| Some((knob.name(), *knob.value(&mut machine)?))),
    };
    let kernels = all.iter_mut().map(agreement).collect();
    Ok(Calibration { processor, base, has_own_caches: own_caches.is_some(), machine, kernels })
}

/// The compiled kernels.
struct Bench<'a> {
    program: PathBuf,
    simulator: Simulator,
    stop: &'a Stop,
    _folder: TempDir,
}

impl<'a> Bench<'a> {
    fn build(simulator: Simulator, stop: &'a Stop) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(Error::file(env::temp_dir()))?;
        let (source, program) = (folder.path().join("kernels.c"), folder.path().join("kernels"));
        fs::write(&source, include_str!("kernels.c")).map_err(Error::file(&source))?;
        let compiler = env::var("GIMBAL_CC").ok().and_then(|text| shlex::split(&text)).unwrap_or_default();
        let (compiler, flags) = compiler.split_first().map_or(("cc", &[][..]), |(first, rest)| (first, rest));
        let mut job = Job::tool(compiler, flags);
        job.args.extend([
            "-O2".into(),
            "-fno-tree-vectorize".into(),
            source.into(),
            "-o".into(),
            program.clone().into(),
        ]);
        let advice = "calibrating needs a C compiler: install one as `cc`, or name it in GIMBAL_CC";
        let finished = job.run(stop).map_err(|error| match error {
            Error::Start { .. } => Error::Tool(format!("{error}; {advice}")),
            other => other,
        })?;
        if !finished.exit.success() {
            let said = finished.stderr.unwrap_or_default().tail;
            return Err(Error::Tool(format!(
                "{compiler} {} on the kernels; {advice}\n{said}",
                finished.exit
            )));
        }
        Ok(Self { program, simulator, stop, _folder: folder })
    }

    fn request(&self, kernel: Kernel, mode: &str, amount: u64) -> Request {
        let arguments = [kernel.name.into(), kernel.bytes.to_string(), mode.into(), amount.to_string()];
        Request {
            job: Job { env: fixed_environment(), ..Job::tool(&self.program, arguments) },
            seed: Seed(0),
        }
    }

    /// The median ratio of the time of one pass to that of the yardstick's.
    fn time_over_yardstick(&self, kernel: Kernel, rounds: usize) -> Result<f64, Error> {
        let requests = [YARDSTICK, kernel].map(|kernel| self.request(kernel, "time", MILLISECONDS));
        let time = |answer: &Answer| {
            let time = answer.stderr_tail.trim().parse::<f64>().ok().filter(|&time| time > 0.0);
            time.ok_or_else(|| failure(kernel, answer))
        };
        let round = |_| {
            let answers = Native::run_in_turns(&requests, TURNS, self.stop)?;
            Ok(time(&answers[1])? / time(&answers[0])?)
        };
        Ok(gimbal_stats::median(&(0..rounds).map(round).collect::<Result<Vec<_>, Error>>()?))
    }

    fn evidence(&self, kernel: Kernel, measured: f64) -> Result<Evidence, Error> {
        let flows = [self.simulate(kernel, PASSES)?, self.simulate(kernel, 2 * PASSES)?];
        Ok(Evidence { kernel, flows, passes: PASSES, measured })
    }

    fn simulate(&self, kernel: Kernel, passes: u64) -> Result<Flow, Error> {
        let run = self.simulator.simulate(&self.request(kernel, "passes", passes), false, self.stop)?;
        let answer = &run.observation.answer;
        run.first_flow()?.filter(|_| answer.exit.success()).ok_or_else(|| failure(kernel, answer))
    }
}

fn failure(kernel: Kernel, answer: &Answer) -> Error {
    Error::Tool(format!("the kernel `{}` {}: {}", kernel.name, answer.exit, answer.stderr_tail.trim()))
}
