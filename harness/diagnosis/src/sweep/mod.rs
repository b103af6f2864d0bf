//! One program, measured while one part of its layout moves and the rest stands still.

mod findings;
mod runner;
mod setting;
mod spikes;
mod variable;

use std::num::NonZeroUsize;

use gimbal_engine::{Engine, Request, Stop, Unrandomized};
use gimbal_results::{Metric, Seed};
use gimbal_stats::median;

pub use self::findings::{Correlation, Findings, Point, series};
use self::runner::Runner;
use self::setting::Setting;
pub use self::spikes::Spike;
use self::spikes::{Curve, MOST_SUSPECTS};
pub use self::variable::Variable;
use gimbal_experiment::{ChosenEngine, Draws, Error, Executable, Extent, Progress, preload};

/// A sweep to make.
pub struct Sweep<'a> {
    /// What to vary.
    pub variable: Variable,
    /// Its values, from [`Variable::values`].
    pub values: Vec<u64>,
    /// What runs the program.
    pub engine: &'a ChosenEngine,
    /// The run, before the variable is set.
    pub request: Request,
    /// Whether its environment is a fixed one, and not the caller's.
    pub is_clean: bool,
    /// Whether to randomize the heap and the stack of a program that is not stabilized.
    pub preload: bool,
    /// Whether a non-zero exit status still counts as a run.
    pub ignore_status: bool,
    /// What spikes are judged by.
    pub metric: Metric,
    /// By how many percent a spike exceeds the median point, at least.
    pub threshold_percent: f64,
    /// Runs of each point; at least one.
    pub rounds: u32,
    /// The most runs at once, if the engine allows several.
    pub jobs: NonZeroUsize,
}

impl Sweep<'_> {
    /// Makes the runs. A sweep that could not affect the program is an error, and so is a run that fails.
    pub fn run(&self, progress: &mut dyn Progress) -> Result<Findings, Error> {
        let kind = self.engine.kind();
        let engine: &dyn Engine = if kind.is_simulated() { &*self.engine.engine } else { &Unrandomized };
        let executable = Executable::open(self.request.job.program.clone())?;
        let mut facts = engine.examine(&executable.path)?;
        if !kind.is_simulated() {
            check_addresses_can_be_fixed(&executable)?;
        }
        let setting = Setting::new(self, &executable)?;
        let runner = Runner { sweep: self, setting: &setting, engine };
        if self.variable == Variable::Heap {
            runner.check_large_blocks()?;
        } else if !kind.is_simulated() {
            // Warms the file cache, as that check does.
            runner.run(self.values[0], &Stop::default())?;
        }

        let order = Draws::fresh().0;
        let (points, mut warnings) = runner.survey(order, progress)?;
        let values: Vec<_> = points.iter().map(|point| median(&point.runs)).collect();
        let curve =
            Curve { xs: &self.values, values: &values, least_ratio: 1.0 + self.threshold_percent / 100.0 };
        let peaks = curve.peaks();
        let suspects = if kind.is_simulated() { 0 } else { peaks.len().min(MOST_SUSPECTS) };
        let spikes = if suspects == 0 {
            peaks.clone()
        } else {
            confirm(&runner, &curve, &peaks[..suspects], order, progress)?
        };
        if peaks.len() > suspects && suspects > 0 && spikes.len() > suspects / 2 {
            warnings
                .push(format!("only the {suspects} highest points were tested, so there may be more spikes"));
        }
        warnings.extend(self.why_flat(&setting));
        warnings.extend(self.engine.warning.clone());
        let worst = spikes.first().copied().unwrap_or_else(|| highest(&curve));
        Ok(Findings {
            variable: self.variable,
            engine: kind,
            cpu: facts.remove("modelled_cpu"),
            metric: self.metric.clone(),
            seed: (self.variable != Variable::Seed).then_some(self.request.seed),
            stabilized: setting.stabilized,
            preloaded: setting.preloaded,
            rounds: self.rounds,
            median: median(&values),
            threshold_percent: self.threshold_percent,
            correlations: findings::correlations(&points, &self.metric, &values, worst.x),
            replay: setting.replay(worst.x),
            points,
            suspects,
            spikes,
            worst,
            warnings,
        })
    }

    /// What the sweep leaves in place although a user may expect it to move.
    fn why_flat(&self, setting: &Setting) -> Option<String> {
        let warning = match self.variable {
            Variable::Env if setting.randomizes("stack") => {
                "the seed places this program's stack, so the environment's size cannot move it and a flat line is \
                 expected; sweep `seed` to see other layouts, or set GIMBAL_RANDOMIZE=none to see the bias"
            }
            Variable::Seed if setting.preloaded => {
                "preloading moves only the heap and the stack; the code and the globals stayed put"
            }
            _ => return None,
        };
        Some(warning.to_owned())
    }
}

/// The kernel turns randomization back on for a program that gains privileges.
fn check_addresses_can_be_fixed(executable: &Executable) -> Result<(), Error> {
    match preload::privilege(&executable.path) {
        Some(privilege) => Err(Error::Input(format!(
            "{} {privilege}, so the kernel randomizes its addresses anyway; sweep a plain copy of it",
            executable.path.display()
        ))),
        None => Ok(()),
    }
}

fn confirm(
    runner: &Runner,
    curve: &Curve,
    suspects: &[Spike],
    order: Seed,
    progress: &mut dyn Progress,
) -> Result<Vec<Spike>, Error> {
    progress.begin("Confirming", Extent::Steps(spikes::most_runs(suspects.len())));
    curve.confirm(suspects, order, |x| {
        let (value, _) = runner.run(x, &Stop::default())?;
        progress.advance("at most");
        Ok(value)
    })
}

/// The first of the highest points.
fn highest(curve: &Curve) -> Spike {
    let points = curve.xs.iter().zip(curve.values).rev();
    let (&x, &value) = points.max_by(|a, b| a.1.total_cmp(b.1)).unwrap_or((&0, &0.0));
    Spike { x, ratio: if value == 0.0 { 1.0 } else { value / median(curve.values) }, p: None }
}
