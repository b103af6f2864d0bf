//! A comparison of commands that already exist.

use std::collections::BTreeMap;
use std::env;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use gimbal_engine::Stop;
use gimbal_results::{Cell, Design, Manifest, Provenance, Run, Seed};
use gimbal_toolchain::Target;
use serde_json::{Value, json};

use crate::environment::{self, Variables};
use crate::session::{OnFailure, Session, choose_seed};
use crate::subject::run_hook;
use crate::{
    ChosenEngine, CommandLine, Conditions, Error, Executable, Outcome, OutputCheck, Progress, Rounds, Stage,
    Subject, digest,
};

/// The name of a comparison's only benchmark.
const BENCHMARK: &str = "compare";

/// One of the commands to compare.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its name in the results.
    pub name: String,
    /// The command, as one string.
    pub command: String,
    /// How it is run. The comparison fills in the inherited variables.
    pub conditions: Conditions,
}

/// Commands to compare, and how.
pub struct Comparison<'a> {
    /// The commands; the first is the baseline.
    pub candidates: Vec<Candidate>,
    /// What runs them.
    pub engine: &'a ChosenEngine,
    /// The shell that runs each command, if any.
    pub shell: Option<String>,
    /// Variables for every command: `NAME=value`, or `NAME` for Gimbal's own value.
    pub variables: Vec<String>,
    /// Whether the commands get all of Gimbal's environment.
    pub inherit_environment: bool,
    /// A shell command to run once, first.
    pub setup: Option<String>,
    /// A shell command to run once, last.
    pub cleanup: Option<String>,
    /// Unrecorded runs of each command.
    pub warmup: u32,
    /// Recorded runs of each command.
    pub rounds: Rounds,
    /// The most runs at once, if the engine allows several.
    pub jobs: NonZeroUsize,
    /// The schedule's seed, if the user chose one.
    pub seed: Option<Seed>,
    /// How the runs will be analyzed.
    pub design: Design,
    /// The results folder, if the runs are to be kept.
    pub out: Option<PathBuf>,
}

impl Comparison<'_> {
    /// Makes the runs. The first one that fails ends the comparison.
    pub fn run(
        &self,
        is_decided: &dyn Fn(&[Run]) -> bool,
        progress: &mut dyn Progress,
    ) -> Result<Outcome, Error> {
        let commands: Result<Vec<_>, _> =
            self.candidates.iter().map(|each| self.parse(&each.command)).collect();
        let commands = commands.map_err(Error::Input)?;
        run_hook("--setup", self.setup.as_deref(), None, &Stop::default())?;
        let mut outcome = self.measure(commands, is_decided, progress);
        let cleaned = run_hook("--cleanup", self.cleanup.as_deref(), None, &Stop::for_cleanup());
        if let (Ok(outcome), Err(error)) = (&mut outcome, cleaned) {
            outcome.data.warnings.push(error.to_string());
        }
        outcome
    }

    fn measure(
        &self,
        commands: Vec<CommandLine>,
        is_decided: &dyn Fn(&[Run]) -> bool,
        progress: &mut dyn Progress,
    ) -> Result<Outcome, Error> {
        let subjects = self.subjects(commands)?;
        let scratch = tempfile::tempdir().map_err(Error::writing(&env::temp_dir()))?;
        let folder = self.out.as_deref().unwrap_or(scratch.path());
        let manifest = Manifest {
            seed: choose_seed(self.seed, folder)?,
            specification: self.specification(&subjects)?,
            design: self.design.clone(),
            provenance: self.provenance(&subjects)?,
            warnings: self.engine.warning.iter().cloned().collect(),
        };
        let mut session = Session::open(folder, manifest, self.jobs, OnFailure::EndEverything, progress)?;
        let stage = Stage { engine: self.engine, subjects, warmup: self.warmup, rounds: self.rounds };
        let ending = session.run(&stage, is_decided)?;
        session.finish(ending)
    }

    fn parse(&self, text: &str) -> Result<CommandLine, String> {
        let mut command = match &self.shell {
            None => CommandLine::parse(text, "add `--shell sh`")?,
            Some(_) if self.engine.kind().is_simulated() => {
                return Err(
                    "--shell would simulate only the shell; give the program itself, with --input".into()
                );
            }
            Some(shell) => {
                let mut shell = CommandLine::parse(shell, "name only a shell after --shell")?;
                shell.args.extend(["-c".to_owned(), text.to_owned()]);
                shell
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

    fn inherited(&self) -> Variables {
        if self.inherit_environment {
            environment::inherited(&["*"])
        } else {
            environment::controlled(self.engine.kind())
        }
    }

    fn subjects(&self, commands: Vec<CommandLine>) -> Result<Vec<Subject>, Error> {
        let mut subjects = Vec::new();
        for (candidate, command) in self.candidates.iter().zip(commands) {
            let subject = Subject {
                cell: Cell { engine: Some(self.engine.kind()), ..Cell::new(BENCHMARK, &candidate.name) },
                executable: Executable::open(command.locate(Path::new("."))?)?,
                command,
                conditions: Conditions { inherited: self.inherited(), ..candidate.conditions.clone() },
                preload: None,
            };
            let worker = self.behind_shell(candidate).unwrap_or_else(|| subject.executable.clone());
            subjects.push(subject.with_preload(&worker)?);
        }
        // Only cells of one target are compared, so programs for several are filed under none.
        let mut targets = subjects.iter().map(|subject| subject.executable.target.or(Target::host()));
        let shared = targets.next().flatten().filter(|&first| targets.all(|target| target == Some(first)));
        subjects.iter_mut().for_each(|subject| subject.cell.target = shared.map(|target| target.to_string()));
        Ok(subjects)
    }

    /// The program that a shell command starts with, where that is plain to see.
    fn behind_shell(&self, candidate: &Candidate) -> Option<Executable> {
        self.shell.as_ref()?;
        let mut words = shlex::Shlex::new(&candidate.command);
        let program = words.find(|word| !word.contains('='))?;
        Executable::open(CommandLine { program, ..CommandLine::default() }.locate(Path::new(".")).ok()?).ok()
    }

    fn provenance(&self, subjects: &[Subject]) -> Result<Provenance, Error> {
        let mut provenance = Provenance::detect();
        for (subject, candidate) in subjects.iter().zip(&self.candidates) {
            let executable = self.behind_shell(candidate).unwrap_or_else(|| subject.executable.clone());
            self.engine.examine(&executable, &mut provenance)?;
            provenance.binaries.push(Subject { executable, ..subject.clone() }.binary());
            subject.record_argument_files(&mut provenance);
        }
        Ok(provenance)
    }

    /// What decides the measurements. Variables are stored as a digest, since they may hold secrets.
    fn specification(&self, subjects: &[Subject]) -> Result<Value, Error> {
        let mut commands = BTreeMap::new();
        for Subject { cell, command, conditions, .. } in subjects {
            let mut description = json!({
                "command": command.words(),
                "variables_sha256": digest::of_bytes(json!([environment::tuning(), command.variables]).to_string()),
                "input_sha256": conditions.input.as_deref().map(digest::of_input).transpose()?,
                "output_is_read": conditions.output == OutputCheck::Compare,
                "ignore_failure": conditions.ignore_status,
                "prepare": conditions.prepare,
                "conclude": conditions.conclude,
            });
            if conditions.preload {
                description["preload"] = true.into();
            }
            if conditions.shares_layout {
                description["share_layout"] = true.into();
            }
            commands.insert(&cell.treatment, description);
        }
        Ok(json!({
            "commands": commands,
            "engine": self.engine.kind(),
            "machine": self.engine.machine,
            "inherit_env": self.inherit_environment,
            "setup": self.setup,
        }))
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
