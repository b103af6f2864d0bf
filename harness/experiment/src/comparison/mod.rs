//! A comparison of commands that already exist.

mod identity;
mod setup;
mod shell;

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use gimbal_results::{Cell, Design, Manifest, Metric, Provenance, Schedule, Seed};
use gimbal_toolchain::Target;

pub use self::shell::Shell;
use crate::harness::Expansion;
use crate::rounds::Stage;
use crate::session::{Judge, OnFailure, Session, choose_seed, named_files};
use crate::{
    ChosenEngine, CommandLine, Conditions, Error, Executable, Harness, Inherited, Outcome, Progress, Rounds,
    Subject, environment,
};

/// One of the commands to compare.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The benchmark. Only candidates of one benchmark are compared with each other.
    pub benchmark: String,
    /// Its name among them.
    pub treatment: String,
    /// The command, as one string.
    pub command: String,
    /// How it is run. The comparison fills in the inherited variables.
    pub conditions: Conditions,
    /// A shell command to run once, first.
    pub setup: Option<String>,
    /// A shell command to run once, last.
    pub cleanup: Option<String>,
}

impl Candidate {
    fn locate(&self, command: &CommandLine) -> Result<PathBuf, Error> {
        command.locate(self.conditions.directory.as_deref())
    }
}

/// Commands to compare, and how.
pub struct Comparison<'a> {
    /// The commands; the first of each benchmark is its baseline.
    pub candidates: Vec<Candidate>,
    /// What runs them.
    pub engine: &'a ChosenEngine,
    /// The shell that runs each command.
    pub shell: Shell,
    /// Variables for every command: `NAME=value`, or `NAME` for Gimbal's own value.
    pub variables: Vec<String>,
    /// Whether the commands get a small environment in place of the caller's.
    pub clean_environment: bool,
    /// Unrecorded runs of each command.
    pub warmup: u32,
    /// Recorded runs of each command.
    pub rounds: Rounds,
    /// How native rounds share the machine, if the user chose.
    pub schedule: Option<Schedule>,
    /// The most runs at once, if the engine allows several.
    pub jobs: NonZeroUsize,
    /// The seed of the order and the layouts, if the user chose one.
    pub seed: Option<Seed>,
    /// How the runs will be analyzed.
    pub design: Design,
    /// The results folder, if the runs are to be kept.
    pub out: Option<PathBuf>,
}

impl Comparison<'_> {
    /// Makes the runs. The first one that fails ends the comparison, unless it is one benchmark of many in a program.
    pub fn run(&self, judge: Judge<'_>, progress: &mut dyn Progress) -> Result<Outcome, Error> {
        let shell = self.shell.choose(&self.candidates, self.engine, progress)?;
        let commands = self.candidates.iter().map(|each| self.parse(&each.command, shell.as_ref()));
        let commands = commands.collect::<Result<Vec<_>, _>>().map_err(Error::Input)?;
        let footprints = setup::run(&self.candidates)?;
        let mut outcome = self.subjects(commands, shell.as_ref()).and_then(|mut subjects| {
            setup::repeat_if_undone(&self.candidates, &footprints, &mut subjects, progress)?;
            self.measure(subjects, shell.is_some(), judge, progress)
        });
        let complaints = setup::clean_up(&self.candidates);
        outcome.iter_mut().for_each(|outcome| outcome.data.warnings.extend(complaints.clone()));
        outcome
    }

    fn measure(
        &self,
        subjects: Vec<Subject>,
        has_shell: bool,
        judge: Judge<'_>,
        progress: &mut dyn Progress,
    ) -> Result<Outcome, Error> {
        let scratch = tempfile::tempdir().map_err(Error::writing(&env::temp_dir()))?;
        let folder = self.out.as_deref().unwrap_or(scratch.path());
        let mut manifest = Manifest {
            seed: choose_seed(self.seed, folder)?,
            specification: self.identity(&subjects)?,
            design: self.design.clone(),
            provenance: self.provenance(&subjects, has_shell)?,
            warnings: self.engine.warning.iter().cloned().collect(),
            ..Manifest::default()
        };
        let takes_flags = |subject: &Subject| {
            !matches!(subject.conditions.selection.harness, Harness::Auto | Harness::Lines | Harness::None)
        };
        if has_shell && subjects.iter().any(takes_flags) {
            return Err(Error::Input(
                "a harness gets its flags as arguments, which a shell command does not pass on; give the program \
                 itself, or a script that ends in \"$@\"".into(),
            ));
        }
        let Expansion { subjects, .. } = Expansion::of(subjects, &mut manifest)?;
        if subjects.is_empty() {
            let said = manifest.warnings.iter().map(|warning| format!("\n  {warning}")).collect::<String>();
            return Err(Error::Input(format!(
                "found no benchmark of Google Benchmark, Catch2 or Criterion that both sides have; name a command to \
                 time, as in --run './build/program input.txt'{said}"
            )));
        }
        // Only a harness can have a metric that the engine lacks.
        if subjects.iter().all(|subject| subject.task.is_none()) {
            self.design
                .metrics
                .iter()
                .try_for_each(|name| Metric::parse(name, self.engine.kind()).map(drop))
                .map_err(Error::Input)?;
        }
        // Among several benchmarks, the results decide how many rounds of the budget each gets.
        if manifest.design.corrects_verdicts || manifest.design.benchmarks.len() > 1 {
            manifest.design.last_look = None;
        }
        let on_failure =
            if manifest.design.corrects_verdicts { OnFailure::EndItsCell } else { OnFailure::EndEverything };
        let mut session = Session::open(folder, manifest, self.jobs, on_failure, progress)?;
        let stage = Stage {
            warmup: self.warmup,
            schedule: self.schedule,
            ..Stage::new(self.engine, subjects, self.rounds)
        };
        let ending = session.run(&stage, judge)?;
        session.finish(ending)
    }

    fn parse(&self, text: &str, shell: Option<&CommandLine>) -> Result<CommandLine, String> {
        let mut command = match shell {
            None => CommandLine::parse(text, "run it natively, with `--shell sh`")?,
            Some(shell) => {
                CommandLine { args: [&shell.args[..], &["-c".into(), text.into()]].concat(), ..shell.clone() }
            }
        };
        // Later ones win, and the command's own win over all.
        for variable in self.variables.iter().rev() {
            let (name, value) = resolve_variable(variable)?;
            command.variables.entry(name).or_insert(value);
        }
        for (name, value) in environment::runtime() {
            command.variables.entry(name).or_insert(value);
        }
        Ok(command)
    }

    fn subjects(
        &self,
        commands: Vec<CommandLine>,
        shell: Option<&CommandLine>,
    ) -> Result<Vec<Subject>, Error> {
        let kind = self.engine.kind();
        let inherited = if self.clean_environment {
            Inherited::Only(environment::controlled(kind))
        } else {
            Inherited::Callers
        };
        let hidden: Vec<String> =
            self.variables.iter().filter_map(|variable| variable.split('=').next()).map(Into::into).collect();
        let shell_start = shell.map(shell::start_up).transpose()?.unwrap_or_default();
        let mut subjects = Vec::new();
        for (candidate, command) in self.candidates.iter().zip(commands) {
            let cell = Cell { engine: Some(kind), ..Cell::new(&candidate.benchmark, &candidate.treatment) };
            let secrets =
                command.variables.iter().filter(|(name, value)| environment::is_secret(name, value));
            let hidden = hidden.iter().chain(secrets.map(|(name, _)| name)).cloned().collect();
            let (inherited, shell_start) = (inherited.clone(), shell_start.clone());
            let conditions = Conditions { inherited, hidden, shell_start, ..candidate.conditions.clone() };
            let executable = Executable::open(candidate.locate(&command)?)?;
            let worker =
                shell.and_then(|_| shell::first_program(candidate)).unwrap_or_else(|| executable.clone());
            subjects.push(Subject::new(cell, command, executable, conditions).with_preload(&worker)?);
        }
        // Only cells of one target are compared, so programs for several are filed under none.
        let mut targets = subjects.iter().map(|subject| subject.executable.target.or(Target::host()));
        let shared = targets.next().flatten().filter(|&first| targets.all(|target| target == Some(first)));
        subjects.iter_mut().for_each(|subject| subject.cell.target = shared.map(|target| target.to_string()));
        Ok(subjects)
    }

    fn provenance(&self, subjects: &[Subject], has_shell: bool) -> Result<Provenance, Error> {
        let mut provenance = Provenance::detect();
        for (subject, candidate) in subjects.iter().zip(&self.candidates) {
            let worker = has_shell.then(|| shell::first_program(candidate)).flatten();
            let executable = worker.unwrap_or_else(|| subject.executable.clone());
            self.engine.examine(&executable, &mut provenance)?;
            provenance.binaries.push(Subject { executable, ..subject.clone() }.binary());
            subject.record_argument_files(&mut provenance);
        }
        provenance.files = named_files(subjects.iter().filter(|_| self.out.is_some()));
        Ok(provenance)
    }
}

fn resolve_variable(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    environment::check_name(name)?;
    let value = value.or_else(|| env::var(name).ok());
    Ok((
        name.to_owned(),
        value.ok_or_else(|| format!("--env {name}: no such variable is set; write {name}=VALUE"))?,
    ))
}
