//! What one task of an array does on its node.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use gimbal_engine::Stop;
use gimbal_results::{Provenance, RunFailure};

use super::spool::{Assignment, Delivery, OrderedStage, Spool};
use crate::{ChosenEngine, Error, Executable, Schedule, Slot, Subject, pool};

/// Slurm signals a cancelled job's processes one by one, so a program may die just before its task hears.
const SIGNAL_DELAY: Duration = Duration::from_secs(1);

/// Makes the rounds of task `index` of the array `batch`, and hands each in as it ends.
///
/// A program that fails is part of its round. An error here is the node's, and another may do better.
pub fn run_task(spool: &Path, batch: usize, index: usize) -> Result<(), Error> {
    let spool = Spool(spool.into());
    let mut order = spool.order()?;
    let unknown = || Error::Input(format!("batch {batch} has no task {index}"));
    let assignments = spool.batch(batch)?.into_iter().nth(index).ok_or_else(unknown)?;
    let stage =
        assignments.first().and_then(|first| order.stages.get_mut(first.round.stage)).ok_or_else(unknown)?;
    let mut task = Task::new(stage, Schedule(order.seed))?;
    let mut cold = assignments.iter().flat_map(|assignment| assignment.subjects.clone()).collect();
    for assignment in &assignments {
        let mut delivery = task.blank_delivery();
        task.warm_up(&std::mem::take(&mut cold), assignment.round.number, &mut delivery);
        task.measure(assignment, &mut delivery);
        if !delivery.failures.is_empty() {
            thread::sleep(SIGNAL_DELAY);
        }
        Stop::default().check()?;
        spool.deliver(assignment.round, &delivery)?;
    }
    Ok(())
}

struct Task<'a> {
    stage: &'a OrderedStage,
    engine: ChosenEngine,
    schedule: Schedule,
    provenance: Provenance,
    failed: BTreeSet<usize>,
}

impl<'a> Task<'a> {
    fn new(stage: &'a mut OrderedStage, schedule: Schedule) -> Result<Self, Error> {
        let (engine, mut provenance) = (stage.engine.make()?, Provenance::detect());
        for subject in &mut stage.subjects {
            settle(subject)?;
            engine.examine(&subject.executable, &mut provenance)?;
        }
        Ok(Self { stage, engine, schedule, provenance, failed: BTreeSet::new() })
    }

    fn blank_delivery(&self) -> Delivery {
        Delivery {
            node: env::var("SLURMD_NODENAME").unwrap_or_else(|_| "unknown".into()),
            host: self.provenance.host.clone(),
            tools: self.provenance.tools.clone(),
            ..Delivery::default()
        }
    }

    fn warm_up(&mut self, subjects: &BTreeSet<usize>, round: u32, delivery: &mut Delivery) {
        for (pass, &index) in
            (0..self.stage.warmup).flat_map(|pass| subjects.iter().map(move |index| (pass, index)))
        {
            let subject = &self.stage.subjects[index];
            let seed = self.schedule.warm_up(&subject.cell, pass);
            if !self.failed.contains(&index)
                && let Err(error) = subject.measure(&self.engine, seed, &Stop::default())
            {
                self.failed.insert(index);
                let (cell, message) = (subject.cell.clone(), error.to_string());
                delivery.failures.push(RunFailure { cell, seed: None, round: Some(round), message });
            }
        }
    }

    fn measure(&mut self, assignment: &Assignment, delivery: &mut Delivery) {
        let (subjects, engine) = (&self.stage.subjects, &self.engine);
        let cells: Vec<_> = subjects.iter().map(|subject| &subject.cell).collect();
        let mut slots = self.schedule.round(&cells, assignment.round.number);
        slots.retain(|slot| assignment.subjects.contains(&slot.cell) && !self.failed.contains(&slot.cell));
        slots.iter_mut().for_each(|slot| slot.seed = subjects[slot.cell].seed(self.schedule, slot.seed));
        let granted = env::var("SLURM_CPUS_PER_TASK").ok().and_then(|count| count.parse().ok());
        let jobs = granted.filter(|_| engine.engine.runs_in_parallel()).unwrap_or(NonZeroUsize::MIN);
        let work = |slot: Slot, stop: &Stop| {
            let start = Instant::now();
            (slot, subjects[slot.cell].measure(engine, slot.seed, stop), start.elapsed())
        };
        let _ = pool::in_order(jobs, slots.into_iter(), work, |(slot, answer, time)| {
            let cell = cells[slot.cell].clone();
            match answer {
                Ok(answer) => {
                    let warnings = answer.warnings.clone();
                    let mut run = slot.record(cell, answer);
                    run.node = Some(delivery.node.clone());
                    delivery.runs.push((run, warnings, time));
                }
                Err(error) => {
                    self.failed.insert(slot.cell);
                    let (seed, round, message) = (Some(slot.seed), Some(slot.round), error.to_string());
                    delivery.failures.push(RunFailure { cell, seed, round, message });
                }
            }
            ControlFlow::<()>::Continue(())
        });
    }
}

/// Checks that this node has the submitter's files, and gives the subject the node's temporary folder.
fn settle(subject: &mut Subject) -> Result<(), Error> {
    let (path, conditions) = (&subject.executable.path, &mut subject.conditions);
    if let Some(absent) =
        [path].into_iter().chain(&conditions.directory).chain(&conditions.input).find(|path| !path.exists())
    {
        return Err(Error::Failed(format!(
            "this node has no {}; the sources and the cache (GIMBAL_CACHE_DIR) must be on a shared file system",
            absent.display()
        )));
    }
    let here = Executable::open(path.clone())?;
    if here.sha256 != subject.executable.sha256 {
        return Err(Error::Failed(format!(
            "on this node {} is not the file that was submitted",
            path.display()
        )));
    }
    if conditions.inherited.remove("TMPDIR").is_some() {
        conditions.inherited.extend(env::var("TMPDIR").map(|folder| ("TMPDIR".to_owned(), folder)));
    }
    subject.executable = here;
    Ok(())
}
