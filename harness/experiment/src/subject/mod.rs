//! A command that is ready to be measured.

mod executable;
mod launch;
mod sharing;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gimbal_results::{Binary, Cell, Direction, Measurements, Provenance};
use gimbal_toolchain::Program;

pub use self::executable::Executable;
pub(crate) use self::executable::libraries;
pub(crate) use self::launch::{Measured, run_hook};
use crate::command_line::CommandLine;
use crate::harness::{Harness, Selection, Task};
use crate::{Error, Inherited, Preload, digest, without_secrets};

/// Larger files among a command's arguments are not hashed for the provenance.
const LARGEST_HASHED_ARGUMENT: u64 = 256 << 20;

/// What is asked of a program's standard output.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum OutputCheck {
    /// Its digest is recorded, and the analysis compares the runs.
    #[default]
    Compare,
    /// A run that prints anything else fails.
    Expect(String),
    /// It is discarded.
    Discard,
    /// It goes to this file, which each run empties.
    Save(PathBuf),
    /// Both streams go to the user.
    Show,
}

/// Everything about a run but its command and its seed.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Conditions {
    /// The variables that come from Gimbal's own environment; the command's are added.
    pub inherited: Inherited,
    /// The names of those of the command's variables whose values may be secrets.
    pub hidden: Vec<String>,
    /// Whether the environment keeps one size, instead of a random one.
    pub unpadded: bool,
    /// Whether to randomize the heap and the stack of a program that is not stabilized.
    pub preload: bool,
    /// Whether all runs get one seed, and with it may use a code cache.
    #[serde(default)]
    pub shares_layout: bool,
    /// The working directory, if not Gimbal's.
    pub directory: Option<PathBuf>,
    /// The file on standard input.
    pub input: Option<PathBuf>,
    /// What is asked of standard output.
    pub output: OutputCheck,
    /// The wall time after which a run, or a command around it, fails.
    pub timeout: Option<Duration>,
    /// Whether a non-zero exit status still counts as a run. A crash never does.
    pub ignore_status: bool,
    /// A shell command to run before each run.
    pub prepare: Option<String>,
    /// A shell command to run after each run.
    pub conclude: Option<String>,
    /// What a shell takes to start and do nothing, which is subtracted from each run's times.
    pub shell_start: Measurements,
    /// Which benchmarks inside the program are measured.
    pub selection: Selection,
    /// Which way the program's own counters improve, where their names do not say.
    pub direction: Option<Direction>,
}

/// The command of one cell.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Subject {
    /// The cell that its runs belong to.
    pub cell: Cell,
    /// The command.
    pub command: CommandLine,
    /// The file that the command starts.
    pub executable: Executable,
    /// How it is run.
    pub conditions: Conditions,
    /// The allocator that its runs preload.
    pub preload: Option<Preload>,
    /// The benchmarks inside the program that each run measures. Without any, the whole run is measured.
    pub(crate) task: Option<Task>,
}

impl Subject {
    pub(crate) fn new(
        cell: Cell,
        command: CommandLine,
        executable: Executable,
        conditions: Conditions,
    ) -> Self {
        Self { cell, command, executable, conditions, preload: None, task: None }
    }

    /// The cells for which each of its processes gives a run.
    pub fn cells(&self) -> Vec<Cell> {
        let Some(task) = &self.task else { return vec![self.cell.clone()] };
        task.benchmarks
            .values()
            .map(|benchmark| Cell { benchmark: benchmark.clone(), ..self.cell.clone() })
            .collect()
    }

    /// Whether it is timed whole only because no harness was recognized in it.
    pub(crate) fn is_taken_for_fixed_work(&self) -> bool {
        self.task.is_none() && self.conditions.selection.harness == Harness::Auto
    }

    /// Whether its results are its own readings of a clock that goes on during pauses.
    pub(crate) fn reads_wall_clock(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.has_cpu_time)
    }

    /// The value that a variable has for it.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.command.variables.get(name).cloned().or_else(|| self.conditions.inherited.get(name))
    }

    /// The program that a word of its command would start.
    pub(crate) fn locate(&self, word: &str) -> Option<PathBuf> {
        CommandLine { program: word.into(), ..self.command.clone() }
            .locate(self.conditions.directory.as_deref())
            .ok()
    }

    /// Its program, the programs among its arguments, as behind `nice`, and their libraries.
    pub(crate) fn programs_and_libraries(&self) -> Vec<PathBuf> {
        let directory = self.conditions.directory.clone();
        let words = self.command.args.iter().flat_map(|word| shlex::split(word).unwrap_or_default());
        let started = words.filter_map(|word| self.locate(&word));
        let programs: Vec<_> =
            started.chain([self.executable.path.clone()]).map(|path| gimbal_files::resolve(&path)).collect();
        let loaded =
            programs.iter().flat_map(|program| libraries(program, self.environment(), directory.clone()));
        loaded.chain(programs.iter().cloned()).collect()
    }

    /// The files that the words of its command and of its hooks may name.
    pub(crate) fn mentioned_files(&self) -> impl Iterator<Item = PathBuf> {
        let Conditions { directory, prepare, conclude, .. } = &self.conditions;
        let texts = self.command.args.iter().chain(prepare).chain(conclude);
        let words = texts.flat_map(|text| shlex::split(text).into_iter().flatten().chain([text.clone()]));
        let folder = directory.as_deref().unwrap_or(Path::new("."));
        words.filter_map(|word| folder.join(word.rsplit(['=', '<']).next()?).canonicalize().ok())
    }

    /// Finds the allocator, if the conditions ask for it. `worker` is the program that does the work, which
    /// is not the subject's own executable if that is a shell.
    pub(crate) fn with_preload(mut self, worker: &Executable) -> Result<Self, Error> {
        if self.conditions.preload && !worker.stabilized {
            let [others, randomize] = ["LD_PRELOAD", "GIMBAL_RANDOMIZE"].map(|name| self.variable(name));
            self.preload = Some(Preload::find(worker, others.as_deref(), randomize.as_deref())?);
        }
        Ok(self)
    }

    /// Whether other commands run around it, which could not share the machine with another run.
    pub(crate) fn has_hooks(&self) -> bool {
        self.conditions.prepare.is_some() || self.conditions.conclude.is_some()
    }

    /// Its entry in the provenance.
    pub(crate) fn binary(&self) -> Binary {
        Binary {
            benchmark: self.cell.benchmark.clone(),
            treatment: self.cell.treatment.clone(),
            target: self.cell.target.clone(),
            command: without_secrets(&self.command.words()),
            sha256: self.executable.sha256.clone(),
            stabilized: self.executable.stabilized,
            preloaded: self.preload.as_ref().map(|preload| preload.regions.clone()).unwrap_or_default(),
            ..Binary::default()
        }
    }

    /// Records its stabilized libraries and the files that its arguments name, for a reader of the results.
    pub(crate) fn record_argument_files(&self, provenance: &mut Provenance) {
        let (program, directory) = (&self.executable.path, self.conditions.directory.as_deref());
        let variable = |name: &str| self.variable(name).map(Into::into);
        let libraries =
            Program::open(program).map(|file| file.stabilized_libraries(program, variable, directory));
        for (_, path, _) in libraries.unwrap_or_default() {
            let name = path.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
            let owner = Cell::name_of(&self.cell.benchmark, &self.cell.treatment).replace('`', "");
            let entry = |sha256| (format!("the library {name} of {owner}"), format!("SHA-256 {sha256:.16}"));
            provenance.tools.extend(digest::of_file(&path).map(entry));
        }
        for name in &self.command.args {
            let path = directory.unwrap_or(Path::new("")).join(name);
            if path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_HASHED_ARGUMENT)
                && let Ok(sha256) = digest::of_file(&path)
            {
                let key = match self.cell.benchmark.as_str() {
                    Cell::UNNAMED => format!("the file {name}"),
                    benchmark => format!("the file {name} of {benchmark}"),
                };
                provenance.tools.entry(key).or_insert_with(|| format!("SHA-256 {sha256:.16}"));
            }
        }
    }
}
