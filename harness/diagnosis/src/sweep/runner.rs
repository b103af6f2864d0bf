//! Makes a sweep's runs.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroUsize;

use gimbal_engine::{Answer, Engine, Executor, Exit, Stop};
use gimbal_results::{Measurements, Seed};

use super::setting::Setting;
use super::{Point, Sweep};
use gimbal_experiment::draws::hash;
use gimbal_experiment::error::quote_tail;
use gimbal_experiment::{Error, Extent, Progress, preload};

/// Runs the program at any value of the variable.
pub(super) struct Runner<'a> {
    pub sweep: &'a Sweep<'a>,
    pub setting: &'a Setting<'a>,
    pub engine: &'a dyn Engine,
}

impl Runner<'_> {
    /// Makes one run, and gives the judged metric with the whole answer.
    pub fn run(&self, x: u64, stop: &Stop) -> Result<(f64, Answer), Error> {
        self.accept(x, self.engine.run(&self.setting.request(x), stop)?)
    }

    fn accept(&self, x: u64, answer: Answer) -> Result<(f64, Answer), Error> {
        let metric = &self.sweep.metric;
        let (problem, advice) = match (answer.exit, answer.metrics.get(metric)) {
            _ if preload::was_ignored(&answer) => (preload::IGNORED.to_owned(), ""),
            (Exit::Code(0), Some(value)) => return Ok((value, answer)),
            (Exit::Code(1..), Some(value)) if self.sweep.ignore_status => return Ok((value, answer)),
            (Exit::Code(0), None) => (format!("gave no {metric}"), ""),
            (exit @ Exit::Code(_), _) => (
                exit.to_string(),
                "\n  if it needs a variable, give it with --env; if that status is usual, add --ignore-failure",
            ),
            (exit, _) => (exit.to_string(), ""),
        };
        Err(Error::Failed(format!(
            "at {} {x}, {} {problem}{}\n  replay: {}{advice}",
            self.sweep.variable,
            self.sweep.request.job.program.display(),
            quote_tail(&answer.stderr_tail),
            self.setting.replay(x)
        )))
    }

    /// Fails unless the allocator gets to place two large blocks. Only a run can tell.
    pub fn check_large_blocks(&self) -> Result<(), Error> {
        let log = tempfile::NamedTempFile::new().map_err(Error::writing(&std::env::temp_dir()))?;
        let x = self.sweep.values[0];
        let mut request = self.setting.request(x);
        request.job.env.insert("GIMBAL_HEAP_LOG".into(), log.path().into());
        let answer = self.engine.run(&request, &Stop::default())?;
        if answer.stderr_tail.contains("GIMBAL_HEAP_OFFSET needs glibc's malloc") {
            return Err(Error::Input(format!(
                "{} has an allocator other than glibc's, whose blocks a heap sweep cannot move; run it without \
                 that one, or sweep `env` or `seed`",
                request.job.program.display()
            )));
        }
        self.accept(x, answer)?;
        let found = match fs::read_to_string(log.path()).map_err(Error::reading(log.path()))?.lines().count()
        {
            0 => "no block",
            1 => "only one block",
            _ => return Ok(()),
        };
        Err(Error::Input(format!(
            "{} took {found} of 4096 bytes or more from glibc's malloc, so a heap sweep would move nothing; \
             buffers that are static, mapped or from another allocator stay put. Try a larger input, or sweep \
             `env` or `seed`",
            request.job.program.display()
        )))
    }

    /// Runs every point once a round, each round in an order of its own. Also gives the runs' warnings.
    pub fn survey(
        &self,
        order: Seed,
        progress: &mut dyn Progress,
    ) -> Result<(Vec<Point>, Vec<String>), Error> {
        let Sweep { values, rounds, metric, .. } = self.sweep;
        progress.begin("Sweeping", Extent::Steps(values.len() as u64 * u64::from(*rounds)));
        let tasks = (0..*rounds).flat_map(|round| {
            let mut indices: Vec<_> = (0..values.len()).collect();
            indices.sort_by_cached_key(|index| hash(&format!("sweep\0{order}\0{round}\0{index}")));
            indices
        });
        let jobs = if self.engine.runs_in_parallel() { self.sweep.jobs } else { NonZeroUsize::MIN };
        let mut runs: Vec<Vec<Measurements>> = vec![Vec::new(); values.len()];
        let (mut warnings, mut outputs) = (BTreeSet::new(), BTreeSet::new());
        let work = |index: usize, watch, stop: &Stop| {
            let mut request = self.setting.request(values[index]);
            request.job.watch = watch;
            let (_, mut answer) = self.accept(values[index], self.engine.run(&request, stop)?)?;
            let footprint = answer.footprint.take();
            Ok::<_, Error>(((index, answer), footprint))
        };
        let mut executor = Executor::new(jobs, 1);
        for (index, answer) in executor.collect(tasks, work, || progress.advance(""))? {
            runs[index].push(answer.metrics);
            warnings.extend(answer.warnings);
            outputs.insert((answer.output_digest, answer.exit.to_string()));
        }
        executor.take_obstacle().inspect(|obstacle| progress.note(obstacle));
        if outputs.len() > 1 {
            warnings
                .insert("its output or status differs between runs, so they may not do the same work".into());
        }
        let points = values.iter().zip(&runs).map(|(&x, runs)| Point::new(x, runs, metric)).collect();
        let program = self.sweep.request.job.program.display();
        Ok((points, warnings.iter().map(|warning| format!("{program}: {warning}")).collect()))
    }
}
