//! Carries out a plan: claims the results folder, builds, and runs each engine's rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use gimbal_engine::emulation::Emulation;
use gimbal_results::{Binary, Cell, Manifest, Provenance, Writer};

use crate::build::{Built, build_all};
use crate::engines::{ChosenEngine, Model};
use crate::harness::Expansion;
use crate::plan::{Build, Plan, PlannedCell};
use crate::rounds::{Record, Stage};
use crate::session::{OnFailure, Session, choose_seed, named_files};
use crate::spec::EngineSettings;
use crate::{Conditions, Ending, Error, Executable, Inputs, Outcome, Progress, Rounds, Subject, inputs};

/// A plan, and how to carry it out.
pub struct Experiment {
    /// What to build and run.
    pub plan: Plan,
    /// The results folder and the other files that will be written, which are to be no part of any benchmark's source.
    pub outputs: Vec<PathBuf>,
    /// The most builds, or simulated runs, at once.
    pub jobs: NonZeroUsize,
    /// The cluster that makes the runs, if this machine does not.
    pub cluster: Option<Box<dyn Cluster>>,
}

/// Other machines that can make an experiment's runs.
pub trait Cluster {
    /// Fails unless it can be used.
    fn check(&self) -> Result<(), Error>;

    /// Has the runs made that the stages lack. `out` is the session's results folder.
    fn submit(&self, session: &mut Session, stages: &[Stage], out: &Path) -> Result<Ending, Error>;
}

/// The cells once they are built, each ready to run or failed.
struct Prepared<'a> {
    stages: Vec<Stage<'a>>,
    failures: Vec<(Cell, Error)>,
}

impl Experiment {
    /// Fails if an engine, a modelled machine or a metric is not to be had here.
    pub fn check(&self) -> Result<(), Error> {
        self.cluster.as_deref().map(Cluster::check).transpose()?;
        self.plan.specification.engines.iter().try_for_each(check_emulator)?;
        self.engines().map(drop)
    }

    /// Makes the builds and nothing else. Gives a message for each that failed.
    pub fn build(&self, progress: &mut dyn Progress) -> Result<Vec<String>, Error> {
        let builds = build_all(&self.plan, &self.outputs, self.jobs, progress)?;
        let failure = |(build, built): (&Build, Result<Built, _>)| {
            built.err().map(|error| format!("{}: {error}", build.label))
        };
        Ok(self.plan.builds.iter().zip(builds).filter_map(failure).collect())
    }

    /// Makes the runs that the results folder `out` lacks. Cells that fail are in the outcome's data.
    pub fn run(&self, out: &Path, progress: &mut dyn Progress) -> Result<Outcome, Error> {
        self.cluster.as_deref().map(Cluster::check).transpose()?;
        let engines = self.engines()?;
        let mut manifest = self.manifest(&engines, out)?;
        // A changed file or a second writer is refused before the builds, and a changed binary after them.
        let claim = Writer::open(out, manifest.clone())?;
        let builds = build_all(&self.plan, &self.outputs, self.jobs, progress)?;
        let Prepared { stages, failures } = self.prepare(&engines, &builds, &mut manifest)?;
        drop(claim);

        let mut session = Session::open(out, manifest, self.jobs, OnFailure::EndItsCell, progress)?;
        let wanted: BTreeMap<_, _> = self.plan.cells().collect();
        // Once the runs are all made, later edits are no part of what they were made from.
        let is_unfinished = wanted.iter().any(|(cell, &runs)| session.next_round(cell) < runs);
        let is_kept = Inputs::read(out).is_ok_and(|kept| kept.is_some_and(|kept| kept.omitted.is_none()));
        let keep = |session: &Session| inputs::keep(&self.plan, &builds, &session.seen, &self.outputs, out);
        let early = (is_unfinished || !is_kept).then(|| keep(&session)).transpose()?;
        for (cell, error) in failures {
            // A cell that has all its runs loses nothing.
            if session.next_round(&cell) < wanted[&cell] {
                session.fail(&cell, None, error)?;
            }
        }
        let ending = match &self.cluster {
            Some(cluster) => cluster.submit(&mut session, &stages, out)?,
            None => run_here(&mut session, &stages)?,
        };
        if let Some(early) = early {
            // The runs may have shown that they need a file that was left out.
            let kept = if early.lacks_what(&session.seen) { keep(&session)? } else { early };
            kept.notes().iter().for_each(|note| session.note(note));
        }
        Inputs::record_times(out, &session.run_times())?;
        session.finish(ending)
    }

    fn engines(&self) -> Result<Vec<ChosenEngine>, Error> {
        let specification = &self.plan.specification;
        let choose = |settings: &EngineSettings| {
            let file = settings
                .cpu
                .as_ref()
                .map(|name| specification.locate(Path::new(name)))
                .filter(|path| path.is_file());
            let cpu = file.map(|path| path.to_string_lossy().into_owned()).or(settings.cpu.clone());
            let model = Model { cpu, epoch_instructions: settings.epoch_instructions, ..Model::default() };
            let chosen = ChosenEngine::new(settings.kind, &model)?;
            chosen.check_metric(&settings.metric).map(|()| chosen)
        };
        specification.engines.iter().map(choose).collect()
    }

    fn manifest(&self, engines: &[ChosenEngine], out: &Path) -> Result<Manifest, Error> {
        Ok(Manifest {
            seed: choose_seed(self.plan.specification.seed, out)?,
            specification: self.plan.identity(engines)?,
            design: self.plan.design(),
            provenance: Provenance::detect(),
            ..Manifest::default()
        })
    }

    /// Pairs each cell with its executable, and adds what it learns to `manifest`.
    fn prepare<'a>(
        &self,
        engines: &'a [ChosenEngine],
        builds: &[Result<Built, Error>],
        manifest: &mut Manifest,
    ) -> Result<Prepared<'a>, Error> {
        let mut prepared = Prepared { stages: Vec::new(), failures: Vec::new() };
        for (settings, engine) in self.plan.specification.engines.iter().zip(engines) {
            let mut subjects = Vec::new();
            for planned in self.plan.cells_of(settings) {
                let built = planned
                    .build
                    .map(|index| builds[index].as_ref().map(|built| (&self.plan.builds[index], built)));
                let built = built.transpose().map_err(Error::clone);
                match built.and_then(|built| subject(planned, built, engine, &mut manifest.provenance)) {
                    Ok(subject) => subjects.push(subject),
                    Err(error) => prepared.failures.push((planned.cell.clone(), error)),
                }
            }
            manifest.provenance.files.extend(named_files(subjects.iter()));
            let Expansion { subjects, .. } = Expansion::of(subjects, manifest)?;
            let (schedule, baseline) = (settings.schedule, self.plan.specification.baseline.clone());
            let stage = Stage::new(engine, subjects, Rounds::Exactly(settings.runs));
            prepared.stages.push(Stage { warmup: settings.warmup, schedule, baseline, ..stage });
        }
        manifest.warnings.extend(self.identical_builds(builds));
        Ok(prepared)
    }

    /// Warnings about treatments that were built differently to no effect, as when a Makefile sets
    /// its own `CFLAGS`.
    fn identical_builds(&self, builds: &[Result<Built, Error>]) -> BTreeSet<String> {
        let (mut first_with, mut warnings) = (BTreeMap::new(), BTreeSet::new());
        for planned in &self.plan.cells {
            let Some(products) =
                planned.build.and_then(|index| builds[index].as_ref().ok()?.seal.products.as_ref())
            else {
                continue;
            };
            let key = (&planned.cell.benchmark, planned.target, &products.code_sha256);
            let first: &PlannedCell = first_with.entry(key).or_insert(planned);
            if first.build != planned.build {
                warnings.insert(format!(
                    "{}: treatments {} and {} are built differently but have the same machine code; if that is \
                     a surprise, check that the build uses $CC, $CFLAGS and $LDFLAGS",
                    planned.cell.benchmark, first.cell.treatment, planned.cell.treatment
                ));
            }
        }
        warnings
    }
}

/// No emulator stands in for another here, since the engine is a part of each result's name.
fn check_emulator(settings: &EngineSettings) -> Result<(), Error> {
    let Some(emulation) = Emulation::of(settings.kind) else { return Ok(()) };
    if let Some(reason) = emulation.reason_to_fall_back(settings.targets.iter().copied()) {
        return Err(Error::Failed(format!(
            "{reason}; to use the emulator that Gimbal carries, write `unicorn` for `qemu` in the experiment file"
        )));
    }
    Ok(settings.targets.iter().try_for_each(|&target| emulation.check(target))?)
}

fn run_here(session: &mut Session, stages: &[Stage]) -> Result<Ending, Error> {
    for stage in stages {
        if session.run(stage, &|_, _| Default::default())? == Ending::Interrupted {
            return Ok(Ending::Interrupted);
        }
    }
    Ok(Ending::AllRounds)
}

/// Finds and checks a cell's executable, and records it in the provenance.
fn subject(
    planned: &PlannedCell,
    built: Option<(&Build, &Built)>,
    engine: &ChosenEngine,
    provenance: &mut Provenance,
) -> Result<Subject, Error> {
    let directory = built.map(|(_, built)| built.tree.clone()).or(planned.conditions.directory.clone());
    let executable = Executable::open(planned.command.locate(directory.as_deref())?)?;
    check_executable(planned, &executable, built)?;
    engine.examine(&executable, provenance)?;
    let conditions = Conditions { directory, ..planned.conditions.clone() };
    let (cell, command) = (planned.cell.clone(), planned.command.clone());
    let subject = Subject::new(cell, command, executable.clone(), conditions).with_preload(&executable)?;
    let mut binary = subject.binary();
    if let Some((Build { settings, .. }, built)) = built {
        binary.compiler = Some(built.compiler.clone());
        binary.products_sha256 = built.seal.products.as_ref().map(|products| products.sha256.clone());
        binary.flags = [settings.flags.as_slice(), &settings.link_flags].concat();
        let revision =
            settings.revision.as_ref().map(|name| format!("the revision {name} of {}", binary.benchmark));
        provenance.tools.extend(revision.zip(built.source.commit.clone()));
    }
    subject.record_argument_files(provenance);
    let place = |binary: &Binary| (binary.benchmark.clone(), binary.treatment.clone(), binary.target.clone());
    if !provenance.binaries.iter().any(|known| place(known) == place(&binary)) {
        provenance.binaries.push(binary);
    }
    Ok(subject)
}

/// A build that ignores `CC` would otherwise be measured under a name that it does not deserve.
fn check_executable(
    planned: &PlannedCell,
    executable: &Executable,
    built: Option<(&Build, &Built)>,
) -> Result<(), Error> {
    let (program, wanted) = (&planned.command.program, planned.target);
    let must_be_stabilized = built
        .is_some_and(|(build, built)| build.settings.stabilize && executable.path.starts_with(&built.tree));
    match executable.target {
        Some(target) if target != wanted => Err(Error::Failed(format!(
            "`{program}` is for {target}, not {wanted}; check `targets`, and that the build uses $CC"
        ))),
        Some(_) if must_be_stabilized && !executable.stabilized => Err(Error::Failed(format!(
            "`{program}` came out unstabilized; make the build link with $CC or $CXX, or set `stabilize = false`"
        ))),
        _ => Ok(()),
    }
}
