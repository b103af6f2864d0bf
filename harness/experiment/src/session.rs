//! Makes the runs that a results folder still lacks, round by round.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gimbal_engine::{Answer, Stop};
use gimbal_results::{Cell, DataSet, Manifest, Run, RunFailure, Seed, Writer};

use crate::schedule::{Schedule, Slot};
use crate::{ChosenEngine, Error, Extent, Progress, Subject, pool};

/// The most rounds that an experiment may have.
pub const MOST_ROUNDS: u32 = 1_000_000;

/// How many rounds to make.
#[derive(Clone, Copy, Debug)]
pub enum Rounds {
    /// This many.
    Exactly(u32),
    /// Until the verdict is decided.
    UntilDecided {
        /// But this many, whatever the verdict and the time.
        least: u32,
        /// And no more than this many.
        most: u32,
        /// And none that starts after this long.
        budget: Duration,
    },
}

/// Why no more rounds were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// There were no more to make.
    AllRounds,
    /// The verdict was decided.
    Decided,
    /// The time budget was spent.
    OutOfTime,
    /// The user asked to stop.
    Interrupted,
}

/// What a comparison or an experiment gave.
#[derive(Debug)]
pub struct Outcome {
    /// Every run so far, those of earlier attempts included.
    pub data: DataSet,
    /// Why it ended.
    pub ending: Ending,
    /// The seed that gives the same schedule again.
    pub seed: Seed,
}

/// The runs of one engine.
pub struct Stage<'a> {
    /// What makes the runs.
    pub engine: &'a ChosenEngine,
    /// What is run.
    pub subjects: Vec<Subject>,
    /// Unrecorded runs of each subject.
    pub warmup: u32,
    /// Recorded runs of each subject.
    pub rounds: Rounds,
}

/// What a failed run does to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnFailure {
    EndEverything,
    EndItsCell,
}

/// A results folder that is being filled.
pub(crate) struct Session<'a> {
    pub writer: Writer,
    pub progress: &'a mut dyn Progress,
    jobs: NonZeroUsize,
    on_failure: OnFailure,
    reported: HashSet<String>,
    /// The number of runs of each cell in this session, and their wall time.
    spent: BTreeMap<Cell, (u32, Duration)>,
}

/// The seed that the user chose, or else the one that `folder` was begun with, or else a fresh one.
pub(crate) fn choose_seed(chosen: Option<Seed>, folder: &Path) -> Result<Seed, Error> {
    if folder.exists() && !folder.is_dir() {
        return Err(Error::Input(format!("{} is not a folder; choose another --out", folder.display())));
    }
    let stored = Manifest::read(folder)?.map(|manifest| manifest.seed);
    Ok(chosen.or(stored).unwrap_or_else(|| Schedule::fresh().0))
}

impl Slot {
    /// The record of the run that was made in this slot.
    pub fn record(self, cell: Cell, answer: Answer) -> Run {
        Run {
            seed: Some(self.seed),
            round: Some(self.round),
            order: Some(self.order),
            runtime: answer.runtime.map(Box::new),
            output_digest: answer.output_digest,
            ..Run::new(cell, answer.metrics)
        }
    }
}

impl Rounds {
    pub(crate) fn most(self) -> u32 {
        let (Self::Exactly(most) | Self::UntilDecided { most, .. }) = self;
        most
    }

    /// Why to stop after `done` whole rounds, if there is a reason.
    fn ending(self, done: u32, elapsed: Duration, is_decided: impl FnOnce() -> bool) -> Option<Ending> {
        let Self::UntilDecided { least, budget, .. } = self else { return None };
        // Looking costs time in proportion to the runs, so looks grow rarer: about 50 for each doubling.
        let is_look = done.is_multiple_of((done / 100 + 1).next_power_of_two());
        match () {
            () if done < least => None,
            () if is_look && is_decided() => Some(Ending::Decided),
            () => (elapsed >= budget).then_some(Ending::OutOfTime),
        }
    }
}

impl<'a> Session<'a> {
    /// Creates or resumes `folder`.
    pub fn open(
        folder: &Path,
        manifest: Manifest,
        jobs: NonZeroUsize,
        on_failure: OnFailure,
        progress: &'a mut dyn Progress,
    ) -> Result<Self, Error> {
        let writer = Writer::open(folder, manifest)?;
        if let runs @ 1.. = writer.runs().len() {
            progress.note(&format!("Resuming: {} already holds {runs} runs", folder.display()));
        }
        Ok(Self { writer, progress, jobs, on_failure, reported: HashSet::new(), spent: BTreeMap::new() })
    }

    /// Releases the folder, once everything is on the disk.
    pub fn finish(self, ending: Ending) -> Result<Outcome, Error> {
        Ok(Outcome { seed: self.schedule().0, data: self.writer.finish()?, ending })
    }

    /// The mean wall time, in seconds, of each cell's runs in this session.
    pub fn run_times(&self) -> BTreeMap<Cell, f64> {
        self.spent.iter().map(|(cell, &(runs, time))| (cell.clone(), (time / runs).as_secs_f64())).collect()
    }

    /// Shows the user a message.
    pub fn note(&mut self, message: &str) {
        self.progress.note(message);
    }

    /// Warms up, then makes the stage's missing runs.
    pub fn run(&mut self, stage: &Stage, is_decided: &dyn Fn(&[Run]) -> bool) -> Result<Ending, Error> {
        let next = stage.subjects.iter().map(|subject| self.next_round(&subject.cell)).min();
        let Some(next) = next.filter(|&next| next < stage.rounds.most()) else {
            return Ok(Ending::AllRounds);
        };
        if let Some(ending) = stage.rounds.ending(next, Duration::ZERO, || is_decided(self.writer.runs())) {
            return Ok(ending);
        }
        let failed: Vec<_> = stage.subjects.iter().map(|_| AtomicBool::new(false)).collect();
        let ending = self.warm_up(stage, &failed).and_then(|()| self.measure(stage, &failed, is_decided));
        match ending {
            Ok(_) | Err(Error::Interrupted) if Stop::signal().is_some() => Ok(Ending::Interrupted),
            ending => ending,
        }
    }

    /// Records that a cell cannot go on. Without a `slot`, its next run is the one that is lost.
    pub fn fail(&mut self, cell: &Cell, slot: Option<Slot>, error: Error) -> Result<(), Error> {
        if matches!(error, Error::Interrupted) {
            return Err(error);
        }
        let round = slot.map(|slot| slot.round).or(Some(self.next_round(cell)).filter(|&round| round > 0));
        let (seed, message) = (slot.map(|slot| slot.seed), error.to_string());
        let stored = self.writer.append_failure(RunFailure { cell: cell.clone(), seed, round, message });
        if self.on_failure == OnFailure::EndEverything {
            return Err(error);
        }
        // Cells that share a build share its failure.
        let is_new = self.reported.insert(error.to_string());
        self.progress.note(&if is_new {
            format!("Failed: {cell}: {error}")
        } else {
            format!("Failed likewise: {cell}")
        });
        Ok(stored?)
    }

    /// The first round in which `cell` has no run.
    pub fn next_round(&self, cell: &Cell) -> u32 {
        (0..MOST_ROUNDS).find(|&round| !self.writer.is_finished(cell, round)).unwrap_or(MOST_ROUNDS)
    }

    fn schedule(&self) -> Schedule {
        Schedule(self.writer.manifest().seed)
    }

    fn warm_up(&mut self, stage: &Stage, failed: &[AtomicBool]) -> Result<(), Error> {
        let unfinished = |(subject, _): &(&Subject, _)| self.next_round(&subject.cell) < stage.rounds.most();
        let subjects: Vec<_> = stage.subjects.iter().zip(failed).filter(unfinished).collect();
        if stage.warmup > 0 {
            self.progress.begin("Warming up", Extent::Steps(u64::from(stage.warmup) * subjects.len() as u64));
        }
        for pass in 0..stage.warmup {
            for (subject, failed) in subjects.iter().filter(|(_, failed)| !failed.load(Ordering::Relaxed)) {
                let seed = subject.seed(self.schedule(), self.schedule().warm_up(&subject.cell, pass));
                if let Err(error) = subject.measure(stage.engine, seed, &Stop::default()) {
                    failed.store(true, Ordering::Relaxed);
                    self.fail(&subject.cell, None, error)?;
                }
                self.progress.advance("");
            }
        }
        Ok(())
    }

    fn measure(
        &mut self,
        stage: &Stage,
        failed: &[AtomicBool],
        is_decided: &dyn Fn(&[Run]) -> bool,
    ) -> Result<Ending, Error> {
        let is_live = |cell: usize| !failed[cell].load(Ordering::Relaxed);
        let finished = self.finished_slots(stage);
        self.warn_of_broken_rounds(stage, &finished, is_live)?;
        self.begin_measuring(stage, &finished);
        let slots = missing_slots(self.schedule(), stage, &finished, is_live);
        let shares_machine =
            stage.engine.engine.runs_in_parallel() && !stage.subjects.iter().any(Subject::has_hooks);
        let jobs = if shares_machine { self.jobs } else { NonZeroUsize::MIN };
        let work = |(slot, ends_round): (Slot, bool), stop: &Stop| {
            let start = Instant::now();
            let answer =
                is_live(slot.cell).then(|| stage.subjects[slot.cell].measure(stage.engine, slot.seed, stop));
            (slot, ends_round, answer, start.elapsed())
        };
        let start = Instant::now();
        let flow = pool::in_order(jobs, slots, work, |(slot, ends_round, answer, time)| {
            let cell = &stage.subjects[slot.cell].cell;
            let stored = match answer.filter(|_| is_live(slot.cell)) {
                // After a signal the pool runs dry, and runs that ended out of turn are still stored.
                Some(Err(Error::Interrupted)) => return ControlFlow::Continue(()),
                Some(Ok(answer)) => self.store(cell, slot, answer, time),
                Some(Err(error)) => {
                    failed[slot.cell].store(true, Ordering::Relaxed);
                    self.fail(cell, Some(slot), error)
                }
                None => Ok(()),
            };
            self.progress.advance(&format!("round {}", slot.round + 1));
            let ending =
                || stage.rounds.ending(slot.round + 1, start.elapsed(), || is_decided(self.writer.runs()));
            let ending = stored.map(|()| ends_round.then(ending).flatten());
            ending.transpose().map_or(ControlFlow::Continue(()), ControlFlow::Break)
        });
        flow.break_value().unwrap_or(Ok(Ending::AllRounds))
    }

    fn store(&mut self, cell: &Cell, slot: Slot, answer: Answer, time: Duration) -> Result<(), Error> {
        let warnings = answer.warnings.clone();
        self.append(slot.record(cell.clone(), answer), &warnings, time)
    }

    /// Stores a run that took `time`, with its engine's warnings.
    pub fn append(&mut self, run: Run, warnings: &[String], time: Duration) -> Result<(), Error> {
        for warning in warnings {
            self.warn(format!("{}: {warning}", run.cell))?;
        }
        let (runs, total) = self.spent.entry(run.cell.clone()).or_default();
        (*runs, *total) = (*runs + 1, *total + time);
        Ok(self.writer.append(run)?)
    }

    /// Stores a warning, without writing the manifest again for one that it has.
    pub fn warn(&mut self, warning: String) -> Result<(), Error> {
        if !self.writer.manifest().warnings.contains(&warning) {
            self.writer.add_warning(warning)?;
        }
        Ok(())
    }

    /// The index and the round of each of the stage's runs that is stored.
    fn finished_slots(&self, stage: &Stage) -> HashSet<(usize, u32)> {
        let indices: BTreeMap<_, _> = stage.subjects.iter().map(|subject| &subject.cell).zip(0..).collect();
        let slots = self.writer.runs().iter().filter_map(|run| Some((*indices.get(&run.cell)?, run.round?)));
        slots.filter(|&(_, round)| round < stage.rounds.most()).collect()
    }

    fn begin_measuring(&mut self, stage: &Stage, finished: &HashSet<(usize, u32)>) {
        let extent = match stage.rounds {
            Rounds::Exactly(rounds) => {
                Extent::Steps(u64::from(rounds) * stage.subjects.len() as u64 - finished.len() as u64)
            }
            Rounds::UntilDecided { budget, .. } => Extent::AtMost(budget),
        };
        self.progress
            .begin(if stage.engine.kind().is_simulated() { "Simulating" } else { "Measuring" }, extent);
    }

    /// Warns of each cell that will catch up alone when another process makes the stage's runs.
    pub fn warn_of_late_cells(&mut self, stage: &Stage) -> Result<(), Error> {
        self.warn_of_broken_rounds(stage, &self.finished_slots(stage), |_| true)
    }

    /// A cell that failed earlier and works now catches up alone, so its rounds no longer cancel drift.
    fn warn_of_broken_rounds(
        &mut self,
        stage: &Stage,
        finished: &HashSet<(usize, u32)>,
        is_live: impl Fn(usize) -> bool,
    ) -> Result<(), Error> {
        if stage.engine.kind().is_simulated() {
            return Ok(());
        }
        for (index, Subject { cell, .. }) in
            stage.subjects.iter().enumerate().filter(|&(index, _)| is_live(index))
        {
            let is_peer = |other: &Cell| {
                other.benchmark == cell.benchmark
                    && other.target == cell.target
                    && other.engine == cell.engine
            };
            let peers_rounds =
                self.writer.runs().iter().filter(|run| is_peer(&run.cell)).filter_map(|run| run.round);
            let is_late = |&round: &u32| round < stage.rounds.most() && !finished.contains(&(index, round));
            if peers_rounds.filter(is_late).collect::<HashSet<_>>().len() > 1 {
                self.warn(format!(
                    "{cell} fell behind and was not interleaved with the other treatments, so drift can pass \
                     for a difference; run the experiment into a new folder before trusting its verdict"
                ))?;
            }
        }
        Ok(())
    }
}

/// The runs still to make, each with whether it is the last of its round.
fn missing_slots(
    schedule: Schedule,
    stage: &Stage,
    finished: &HashSet<(usize, u32)>,
    is_live: impl Fn(usize) -> bool + Send,
) -> impl Iterator<Item = (Slot, bool)> + Send {
    let cells: Vec<_> = stage.subjects.iter().map(|subject| &subject.cell).collect();
    let count = cells.len();
    (0..stage.rounds.most()).take_while(move |_| (0..count).any(&is_live)).flat_map(move |round| {
        let mut slots = schedule.round(&cells, round);
        slots.retain(|slot| !finished.contains(&(slot.cell, round)));
        slots.iter_mut().for_each(|slot| slot.seed = stage.subjects[slot.cell].seed(schedule, slot.seed));
        let last = slots.last().copied();
        slots.into_iter().map(move |slot| (slot, Some(slot) == last))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_rounds_outrank_the_verdict_and_the_verdict_outranks_the_budget() {
        let (minute, hour) = (Duration::from_secs(60), Duration::from_secs(3600));
        let rounds = Rounds::UntilDecided { least: 5, most: 100, budget: minute };
        assert_eq!(rounds.ending(4, hour, || true), None);
        assert_eq!(rounds.ending(5, hour, || true), Some(Ending::Decided));
        assert_eq!(rounds.ending(5, hour, || false), Some(Ending::OutOfTime));
        assert_eq!(rounds.ending(5, minute / 2, || false), None);
        assert_eq!(Rounds::Exactly(9).ending(5, hour, || true), None);
    }
}
