//! Makes rounds: the runs of a benchmark's treatments, in turns or one after another, with one seed.

mod audit;
mod control;
mod fixed_work;
mod safety;
mod warm_up;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gimbal_engine::process::{Footprint, Turns, Watch};
use gimbal_engine::{Executor, Native, Stop};
use gimbal_results::{Cell, Control, Metric, Run, Schedule, Scheduled, Seed};

use self::audit::Audit;
use crate::subject::Measured;
use crate::{ChosenEngine, Draws, Error, Extent, Slot, Subject};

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

impl Rounds {
    /// The most rounds that there can be.
    pub fn most(self) -> u32 {
        let (Self::Exactly(most) | Self::UntilDecided { most, .. }) = self;
        most
    }
}

/// The runs of one engine.
pub struct Stage<'a> {
    /// What makes the runs.
    pub engine: &'a ChosenEngine,
    /// The commands.
    pub subjects: Vec<Subject>,
    /// Unrecorded runs of each subject.
    pub warmup: u32,
    /// How many rounds each gets.
    pub rounds: Rounds,
    /// The schedule that the user chose, if any.
    pub schedule: Option<Schedule>,
    /// The treatment that the others are compared with, if not the first.
    pub baseline: Option<String>,
}

impl<'a> Stage<'a> {
    /// A stage without a warm-up, whose schedule is left to Gimbal.
    pub fn new(engine: &'a ChosenEngine, subjects: Vec<Subject>, rounds: Rounds) -> Self {
        Self { engine, subjects, warmup: 0, rounds, schedule: None, baseline: None }
    }
}

/// Where the runs go. The methods with a default are of use only to a results folder.
pub trait Record {
    /// Whether the subject's run of this round is not needed.
    fn has(&self, subject: &Subject, round: u32) -> bool;
    /// Takes a run that took `time` to make.
    fn store(&mut self, run: Run, warnings: &[String], time: Duration) -> Result<(), Error>;
    /// Takes the news that a cell cannot go on. An error ends everything.
    fn fail(&mut self, cell: &Cell, slot: Option<Slot>, error: Error) -> Result<(), Error>;
    /// Takes the schedule that a benchmark was given.
    fn schedule(&mut self, scheduled: Scheduled) -> Result<(), Error>;

    /// The latest run that one of `cells` has.
    fn latest(&self, _cells: &[Cell]) -> Option<&Run> {
        None
    }
    /// Drops the runs of `cells`, which are to be made again.
    fn withdraw(&mut self, _cells: &[Cell]) -> Result<(), Error> {
        Ok(())
    }
    /// Takes what the commands were seen to use.
    fn saw(&mut self, _footprint: &Footprint) -> Result<(), Error> {
        Ok(())
    }
    /// Takes a ratio that is clearly another without randomization.
    fn control(&mut self, _control: Control) -> Result<(), Error> {
        Ok(())
    }
    /// See [`crate::Progress::begin`].
    fn begin(&mut self, _phase: &str, _extent: Extent) {}
    /// See [`crate::Progress::advance`].
    fn advance(&mut self, _detail: &str) {}
    /// See [`crate::Progress::note`].
    fn note(&mut self, _message: &str) {}
}

/// The subjects of one benchmark and target.
#[derive(Default)]
struct Group {
    members: Vec<usize>,
    /// Absent for whole runs.
    turns: Option<Turns>,
    /// The warm-up's reason for the schedule.
    reason: String,
    audit: Audit,
    /// No round before this one lacks a run.
    cursor: u32,
    /// Each cell's times in this session.
    times: BTreeMap<Cell, Vec<f64>>,
}

/// Makes the rounds of one stage.
pub struct Runner<'a> {
    stage: &'a Stage<'a>,
    draws: Draws,
    executor: Executor,
    groups: Vec<Group>,
    failed: Vec<AtomicBool>,
    /// Why turns are not to be chosen, whatever the warm-up shows.
    objection: Option<&'static str>,
}

/// After this moment no round starts, unless its number is below the second value.
pub type Deadline = Option<(Instant, u32)>;

impl<'a> Runner<'a> {
    /// A runner that makes up to `jobs` simulated runs at once.
    pub fn new(stage: &'a Stage<'a>, draws: Draws, jobs: NonZeroUsize) -> Self {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (index, Subject { cell, .. }) in stage.subjects.iter().enumerate() {
            members.entry((&cell.benchmark, &cell.target)).or_default().push(index);
        }
        let group = |members| Group { members, ..Group::default() };
        let mut groups: Vec<_> = members.into_values().map(group).collect();
        groups.sort_by_key(|group| group.members[0]);
        let shares_machine =
            stage.engine.engine.runs_in_parallel() && !stage.subjects.iter().any(Subject::has_hooks);
        // Native runs are watched in the warm-up instead.
        let watched = if stage.engine.kind().is_simulated() { stage.subjects.len() } else { 0 };
        let executor = Executor::watching(if shares_machine { jobs } else { NonZeroUsize::MIN }, watched);
        let failed = stage.subjects.iter().map(|_| AtomicBool::new(false)).collect();
        Self { stage, draws, executor, groups, failed, objection: None }
    }

    /// Keeps to whole runs, for this `reason`, unless the user asked for turns.
    pub fn prefer_whole_runs(&mut self, reason: &'static str) {
        self.objection = Some(reason);
    }

    /// The number of groups, each of which is one benchmark on one target.
    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    /// The group's subjects that have not failed, with their indices.
    pub fn live(&self, group: usize) -> impl Iterator<Item = (usize, &'a Subject)> {
        let members =
            self.groups[group].members.iter().filter(|&&index| !self.failed[index].load(Ordering::Relaxed));
        members.map(|&index| (index, &self.stage.subjects[index]))
    }

    /// The cells that the group's runs belong to.
    pub fn cells(&self, group: usize) -> Vec<Cell> {
        self.live(group).flat_map(|(_, subject)| subject.cells()).collect()
    }

    /// The first `count` rounds in which the group lacks a run.
    pub fn missing(&mut self, group: usize, count: usize, record: &dyn Record) -> Vec<u32> {
        let lacks = |&round: &u32| self.live(group).any(|(_, subject)| !record.has(subject, round));
        let end = if self.live(group).next().is_some() { self.stage.rounds.most() } else { 0 };
        let rounds: Vec<_> = (self.groups[group].cursor..end).filter(lacks).take(count).collect();
        self.groups[group].cursor = rounds.first().copied().unwrap_or(end);
        rounds
    }

    /// Makes the runs that are missing from these rounds of these groups.
    pub fn play(
        &mut self,
        mut rounds: Vec<(usize, u32)>,
        deadline: Deadline,
        record: &mut dyn Record,
    ) -> Result<(), Error> {
        let first_cell = |group: usize| &self.stage.subjects[self.groups[group].members[0]].cell;
        rounds.sort_by_cached_key(|&(group, round)| (round, self.draws.rank(first_cell(group), round)));
        let is_due =
            move |round: u32| deadline.is_none_or(|(end, least)| round < least || Instant::now() < end);
        if self.stage.engine.kind().is_simulated() {
            let all: Vec<_> = rounds
                .into_iter()
                .map(|(group, round)| (group, round, self.slots(group, round, record)))
                .collect();
            let due = all.into_iter().filter(move |&(_, round, _)| is_due(round));
            return self.run_whole(
                due.flat_map(|(group, _, slots)| slots.into_iter().map(move |slot| (group, slot))),
                record,
            );
        }
        for (group, round) in rounds.into_iter().filter(|&(_, round)| is_due(round)) {
            let slots = self.slots(group, round, record);
            match self.groups[group].turns.filter(|_| !slots.is_empty()) {
                Some(turns) => self.take_turns(group, &slots, turns, record)?,
                None => self.run_whole(slots.into_iter().map(|slot| (group, slot)), record)?,
            }
        }
        Ok(())
    }

    fn slots(&self, group: usize, round: u32, record: &dyn Record) -> Vec<Slot> {
        let subjects = &self.stage.subjects;
        let cells = self.groups[group].members.iter().map(|&index| (index, &subjects[index].cell)).collect();
        let mut slots = self.draws.round(cells, round);
        slots.retain(|slot| {
            !self.failed[slot.cell].load(Ordering::Relaxed) && !record.has(&subjects[slot.cell], round)
        });
        slots.iter_mut().for_each(|slot| slot.seed = subjects[slot.cell].seed(self.draws, slot.seed));
        slots
    }

    fn run_whole(
        &mut self,
        slots: impl Iterator<Item = (usize, Slot)> + Send,
        record: &mut dyn Record,
    ) -> Result<(), Error> {
        let Self { stage, failed, executor, groups, .. } = self;
        let is_live = |slot: Slot| !failed[slot.cell].load(Ordering::Relaxed);
        let work = |(group, slot): (usize, Slot), watch, stop: &Stop| {
            let start = Instant::now();
            let mut measured = is_live(slot)
                .then(|| stage.subjects[slot.cell].measure(stage.engine, slot.seed, watch, stop));
            let footprint =
                measured.iter_mut().flatten().find_map(|measured| measured.answer.footprint.take());
            ((group, slot, measured, start.elapsed(), footprint.clone()), footprint)
        };
        let flow = executor.run(slots, work, |(group, slot, measured, time, footprint)| {
            if let Some(Err(error)) = footprint.map(|footprint| record.saw(&footprint)) {
                return ControlFlow::Break(error);
            }
            let stored = match measured.filter(|_| is_live(slot)) {
                // After a signal the executor runs dry, and runs that ended out of turn are still stored.
                None | Some(Err(Error::Interrupted)) => Ok(()),
                Some(measured) => groups[group].file(
                    &stage.subjects[slot.cell],
                    &failed[slot.cell],
                    slot,
                    measured,
                    time,
                    record,
                ),
            };
            stored.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        executor.take_obstacle().inspect(|obstacle| record.note(obstacle));
        flow.break_value().map_or(Ok(()), Err)?;
        Ok(Stop::default().check()?)
    }

    fn take_turns(
        &mut self,
        group: usize,
        slots: &[Slot],
        turns: Turns,
        record: &mut dyn Record,
    ) -> Result<(), Error> {
        let runs: Vec<_> = slots.iter().map(|slot| (&self.stage.subjects[slot.cell], slot.seed)).collect();
        let start = Instant::now();
        let all = self.together(&runs, Some(turns))?;
        let (time, in_turns) = (start.elapsed() / slots.len() as u32, self.times(&all));
        for ((&slot, measured), (subject, _)) in slots.iter().zip(all).zip(&runs) {
            self.groups[group].file(subject, &self.failed[slot.cell], slot, measured, time, record)?;
        }
        if self.objection.is_some() || !self.groups[group].audit.is_due(&in_turns) {
            return Ok(());
        }
        let alone = self.together(&runs, Some(Turns { length: Duration::MAX, ..turns }))?;
        let alone = self.times(&alone);
        match self.groups[group].audit.bend(&in_turns, &alone) {
            Some(percent) => self.lengthen_turns(group, turns, percent, record),
            None => Ok(()),
        }
    }

    /// The rounds so far are bent too, so the group starts again.
    fn lengthen_turns(
        &mut self,
        group: usize,
        turns: Turns,
        percent: f64,
        record: &mut dyn Record,
    ) -> Result<(), Error> {
        let longer = audit::longer(turns);
        let finding = format!("turns of {:?} bent the ratio by {percent:.1}%", turns.length);
        let is_forced = self.stage.schedule == Some(Schedule::Turns);
        // What spoke against turns that were asked for may be the cause of the bend.
        let asked = if is_forced { format!("{}; ", self.groups[group].reason) } else { String::new() };
        if longer.is_none() && is_forced {
            return self.set_schedule(group, Some(turns), format!("{asked}but {finding}"), record);
        }
        record.note(&format!("Starting a benchmark again, because {finding}"));
        record.withdraw(&self.cells(group))?;
        let Group { members, reason, .. } = std::mem::take(&mut self.groups[group]);
        self.groups[group] = Group { members, reason, ..Group::default() };
        let reason = longer.map_or(finding.clone(), |longer| {
            format!("{asked}they last {:?}, where {finding}", longer.length)
        });
        self.set_schedule(group, longer, reason, record)
    }

    fn set_schedule(
        &mut self,
        group: usize,
        turns: Option<Turns>,
        reason: String,
        record: &mut dyn Record,
    ) -> Result<(), Error> {
        self.groups[group].turns = turns;
        let schedule = if turns.is_some() { Schedule::Turns } else { Schedule::Whole };
        let mut benchmarks: Vec<_> = self.cells(group).into_iter().map(|cell| cell.benchmark).collect();
        benchmarks.dedup();
        benchmarks.into_iter().try_for_each(|benchmark| {
            record.schedule(Scheduled { benchmark, schedule, reason: reason.clone() })
        })
    }

    /// Runs each subject once with its seed: in `turns`, or one after another.
    fn together(
        &self,
        runs: &[(&Subject, Seed)],
        turns: Option<Turns>,
    ) -> Result<Vec<Result<Measured, Error>>, Error> {
        let (engine, stop) = (self.stage.engine, &Stop::default());
        let Some(turns) = turns else {
            let all =
                runs.iter().map(|(subject, seed)| subject.measure(engine, *seed, Watch::Off, stop)).collect();
            return Ok(stop.check().map(|()| all)?);
        };
        loop {
            let launches = runs
                .iter()
                .map(|(subject, seed)| subject.launch(*seed, stop))
                .collect::<Result<Vec<_>, _>>()?;
            let requests: Vec<_> = launches.iter().map(|launch| launch.request.clone()).collect();
            let answers = Native::run_in_turns(&requests, turns, stop)?;
            let was_held_up = answers.iter().any(|answer| answer.was_held_up);
            let ended = runs.iter().zip(launches).zip(answers);
            let all = ended
                .map(|(((subject, _), launch), answer)| {
                    subject.conclude(engine, launch, answer, Some(turns), stop)
                })
                .collect();
            if !was_held_up {
                return Ok(all);
            }
        }
    }

    /// The time of each cell that has one.
    fn times(&self, all: &[Result<Measured, Error>]) -> BTreeMap<Cell, f64> {
        all.iter().flatten().flat_map(|measured| &measured.runs).filter_map(time_of).collect()
    }
}

/// The value of a run that stands for its speed, if it is positive.
fn time_of(run: &Run) -> Option<(Cell, f64)> {
    let usual = run.cell.engine.and_then(|engine| run.metrics.get(&Metric::default_for(engine)));
    let time = usual.or_else(|| run.metrics.iter().next().map(|(_, value)| value))?;
    (time > 0.0).then(|| (run.cell.clone(), time))
}

impl Group {
    /// Hands on what one process gave.
    fn file(
        &mut self,
        subject: &Subject,
        failed: &AtomicBool,
        slot: Slot,
        measured: Result<Measured, Error>,
        time: Duration,
        record: &mut dyn Record,
    ) -> Result<(), Error> {
        record.advance(&format!("round {}", slot.round + 1));
        let check = |measured: Measured| {
            crate::harness::refuse_announced(subject, &measured.answer.stderr_tail).map(|()| measured)
        };
        let Measured { runs, failures, answer } = match measured.and_then(check) {
            Ok(measured) => measured,
            Err(error) => {
                failed.store(true, Ordering::Relaxed);
                return subject
                    .cells()
                    .iter()
                    .try_for_each(|cell| record.fail(cell, Some(slot), error.clone()));
            }
        };
        failures.into_iter().try_for_each(|(cell, error)| record.fail(&cell, Some(slot), error))?;
        for run in runs {
            time_of(&run).into_iter().for_each(|(cell, time)| self.times.entry(cell).or_default().push(time));
            let run = Run { seed: Some(slot.seed), round: Some(slot.round), order: Some(slot.order), ..run };
            record.store(run, &answer.warnings, time)?;
        }
        Ok(())
    }
}
