//! The unrecorded runs, whose first is watched to choose the schedule.

use std::sync::atomic::Ordering;
use std::time::Duration;

use gimbal_engine::Stop;
use gimbal_engine::process::{Footprint, Hazard, Turns, Use, Watch};
use gimbal_results::{Metric, Schedule};

use super::safety::{self, Sighting};
use super::{Record, Runner};
use crate::subject::Measured;
use crate::{Error, Extent, Subject, harness};

impl<'a> Runner<'a> {
    /// Warms up the groups that lack runs, and chooses their schedules.
    pub fn warm_up(&mut self, record: &mut dyn Record) -> Result<(), Error> {
        let groups: Vec<_> =
            (0..self.groups()).filter(|&group| !self.missing(group, 1, record).is_empty()).collect();
        let runs: u32 =
            groups.iter().flat_map(|&group| self.live(group)).map(|(_, subject)| self.passes(subject)).sum();
        if runs > 0 {
            record.begin("Warming up", Extent::Steps(runs.into()));
        }
        let mut seen = Footprint::default();
        for group in groups {
            let sightings = self.warm_group(group, record)?;
            if !self.stage.engine.kind().is_simulated() {
                let (turns, reason) = self.choose(group, &sightings, record);
                self.groups[group].reason.clone_from(&reason);
                self.set_schedule(group, turns, reason, record)?;
            }
            sightings.into_iter().for_each(|each| seen.add(each.footprint));
        }
        record.saw(&seen)
    }

    /// A program that has been run to list its benchmarks is warm.
    fn passes(&self, subject: &Subject) -> u32 {
        self.stage.warmup
            - u32::from(self.stage.warmup > 0 && subject.task.as_ref().is_some_and(|task| task.is_warm))
    }

    fn warm_group(&self, group: usize, record: &mut dyn Record) -> Result<Vec<Sighting<'a>>, Error> {
        let mut sightings = Vec::new();
        for pass in 0..self.stage.warmup {
            let subjects: Vec<_> =
                self.live(group).filter(|(_, subject)| pass < self.passes(subject)).collect();
            for (index, subject) in subjects {
                let warmed = match pass == 0 && !self.stage.engine.kind().is_simulated() {
                    true => self.watch(subject).map(|sighting| sightings.push(sighting)),
                    false => self.run_unrecorded(subject, pass, Watch::Off).map(drop),
                };
                if let Err(error) = warmed {
                    self.failed[index].store(true, Ordering::Relaxed);
                    subject.cells().iter().try_for_each(|cell| record.fail(cell, None, error.clone()))?;
                }
                record.advance("");
            }
        }
        Ok(sightings)
    }

    fn run_unrecorded(&self, subject: &Subject, pass: u32, watch: Watch) -> Result<Measured, Error> {
        let seed = subject.seed(self.draws, self.draws.warm_up(&subject.cell, pass));
        subject.measure(self.stage.engine, seed, watch, &Stop::default())
    }

    fn watch(&self, subject: &'a Subject) -> Result<Sighting<'a>, Error> {
        // Its files may not have been in memory yet, or a busy machine may have held a short run up for a moment.
        let may_have_waited_by_chance = |Measured { answer, .. }: &Measured| {
            let is_short = answer.metrics.get(&Metric::Wall) < Some(1.0);
            answer.footprint.as_ref().is_some_and(|footprint| {
                let is_harmless = is_short && footprint.paths(Use::Written).next().is_none();
                footprint.hazards.contains(&Hazard::Waiting) && (answer.read_disk || is_harmless)
            })
        };
        let Measured { answer, .. } = match self.run_unrecorded(subject, 0, Watch::FilesAndTime) {
            Ok(measured) if may_have_waited_by_chance(&measured) && !subject.has_hooks() => {
                self.run_unrecorded(subject, 0, Watch::FilesAndTime)
            }
            // Some programs refuse to be traced, such as those with a leak sanitizer.
            Err(Error::Failed(_)) => self.run_unrecorded(subject, 0, Watch::Off),
            watched => watched,
        }?;
        let footprint = answer.footprint.unwrap_or_else(Footprint::unseen);
        harness::refuse_hidden(subject, &footprint)?;
        self.check_fixed_work(subject, &footprint)?;
        Ok(Sighting {
            subject,
            footprint,
            peak_memory: answer.metrics.get(&Metric::PeakMemory).unwrap_or_default(),
        })
    }

    fn choose(
        &self,
        group: usize,
        sightings: &[Sighting<'_>],
        record: &dyn Record,
    ) -> (Option<Turns>, String) {
        let subjects: Vec<_> = self.live(group).map(|(_, subject)| subject).collect();
        let earlier = record
            .latest(&self.cells(group))
            .map(|run| run.turn_us.map(|us| Duration::from_micros(us.into())));
        let objection = (earlier == Some(None)).then(|| "the runs that are resumed were whole".to_owned());
        let objection = safety::plain_objection(&subjects)
            .or(self.objection.map(Into::into))
            .or_else(|| sightings.is_empty().then(|| "there was no warm-up to watch".into()))
            .or_else(|| safety::objection(sightings))
            .or(objection);
        let usual = safety::turns(sightings);
        let turns = Turns { length: earlier.flatten().unwrap_or(usual.length), ..usual };
        let cannot = subjects.iter().any(|subject| subject.reads_wall_clock());
        match (self.stage.schedule, objection) {
            (Some(Schedule::Whole), _) => (None, "that was asked for".into()),
            (Some(Schedule::Turns), Some(objection)) if !cannot => {
                (Some(turns), format!("that was asked for, although {objection}"))
            }
            (_, Some(objection)) => (None, objection),
            (_, None) => (Some(turns), "the commands only compute, and cannot disturb each other".into()),
        }
    }
}
