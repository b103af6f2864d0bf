//! A command that is ready to be measured, and one run of it.

mod sharing;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gimbal_engine::process::{Input, Job, Output};
use gimbal_engine::{Answer, Exit, Request, Stop};
use gimbal_results::{Binary, Cell, EngineKind, Provenance, Seed};
use gimbal_toolchain::{Program, Target};

use crate::command_line::{CommandLine, quote};
use crate::environment::{self, Variables};
use crate::error::quote_tail;
use crate::{ChosenEngine, Error, Preload, digest, preload, schedule};

/// Larger files among a command's arguments are not hashed for the provenance.
const LARGEST_HASHED_ARGUMENT: u64 = 256 << 20;

/// A program's file, as it was before the first run.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Executable {
    /// Its absolute path.
    pub path: PathBuf,
    /// Its SHA-256.
    pub sha256: String,
    /// The machine that it is for; a script has none.
    #[serde(skip)]
    pub target: Option<Target>,
    /// Whether it carries Gimbal's runtime.
    pub stabilized: bool,
    stamp: Option<[i64; 4]>,
}

impl Executable {
    /// Reads the file at `path`.
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let program = Program::open(&path).ok();
        Ok(Self {
            stamp: stamp(&path),
            sha256: digest::of_file(&path)?,
            target: program.as_ref().map(|program| program.target),
            stabilized: program.is_some_and(|program| program.inventory.is_some()),
            path,
        })
    }

    fn has_changed(&self) -> bool {
        stamp(&self.path) != self.stamp && digest::of_file(&self.path).ok().as_ref() != Some(&self.sha256)
    }
}

fn stamp(path: &Path) -> Option<[i64; 4]> {
    path.metadata().ok().map(|file| [file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()])
}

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
    /// Both streams go to the user.
    Show,
}

/// Everything about a run but its command and its seed.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Conditions {
    /// The variables that come from Gimbal's own environment; the command's are added.
    pub inherited: Variables,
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
}

impl Subject {
    /// Finds the allocator, if the conditions ask for it. `worker` is the program that does the work, which
    /// is not the subject's own executable if that is a shell.
    pub(crate) fn with_preload(mut self, worker: &Executable) -> Result<Self, Error> {
        if self.conditions.preload && !worker.stabilized {
            let variable = |name| self.command.variables.get(name).or(self.conditions.inherited.get(name));
            let [others, randomize] =
                ["LD_PRELOAD", "GIMBAL_RANDOMIZE"].map(|name| variable(name).map(String::as_str));
            self.preload = Some(Preload::find(worker, others, randomize)?);
        }
        Ok(self)
    }

    /// The command with the variables that preloading adds to it, and without those that are withheld.
    fn preloaded_command(&self, seed: Seed) -> CommandLine {
        let mut command = self.command.clone();
        command.variables = self.without_caches(command.variables);
        if let Some(Preload { list, .. }) = &self.preload {
            command.variables.insert("LD_PRELOAD".into(), list.clone());
            command.variables.insert("GIMBAL_SEED".into(), seed.to_string());
        }
        command
    }

    /// Makes one run. A run that gives no valid measurement is an error that says how to replay it.
    pub fn measure(&self, engine: &ChosenEngine, seed: Seed, stop: &Stop) -> Result<Answer, Error> {
        let Conditions { prepare, conclude, timeout, .. } = &self.conditions;
        let hook = |flag, script: &Option<String>| run_hook(flag, script.as_deref(), *timeout, stop);
        hook("--prepare", prepare)?;
        let mut answer = engine.engine.run(&self.request(seed), stop)?;
        let concluded = hook("--conclude", conclude);
        if let Some(problem) = self.problem(&answer) {
            return Err(Error::Failed(self.describe_failure(&problem, &answer, &self.replay(engine, seed))));
        }
        if !answer.exit.success() {
            answer.warnings.push(format!("it {}, which was ignored", answer.exit));
        }
        answer.warnings.extend(self.sharing_warnings(seed, &answer));
        concluded.map(|()| answer)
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
            command: self.command.words(),
            sha256: self.executable.sha256.clone(),
            stabilized: self.executable.stabilized,
            preloaded: self.preload.as_ref().map(|preload| preload.regions.clone()).unwrap_or_default(),
            ..Binary::default()
        }
    }

    /// Records the files that its arguments name, so that resuming after an edit to one is noticed.
    /// That only warns, since such a file may be the program's output.
    /// Its stabilized libraries are recorded likewise.
    pub(crate) fn record_argument_files(&self, provenance: &mut Provenance) {
        let (program, directory) = (&self.executable.path, self.conditions.directory.as_deref());
        let variable = |name: &str| {
            self.command.variables.get(name).or(self.conditions.inherited.get(name)).map(Into::into)
        };
        let libraries =
            Program::open(program).map(|file| file.stabilized_libraries(program, variable, directory));
        for (_, path, _) in libraries.unwrap_or_default() {
            let (name, Cell { benchmark, treatment, .. }) =
                (path.file_name().unwrap_or_default().display(), &self.cell);
            let entry = |sha256| {
                (format!("the library {name} of {benchmark}/{treatment}"), format!("SHA-256 {sha256:.16}"))
            };
            provenance.tools.extend(digest::of_file(&path).map(entry));
        }
        for name in &self.command.args {
            let path = directory.unwrap_or(Path::new("")).join(name);
            if path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_HASHED_ARGUMENT)
                && let Ok(sha256) = digest::of_file(&path)
            {
                let key = format!("the file {name} of {}", self.cell.benchmark);
                provenance.tools.entry(key).or_insert_with(|| format!("SHA-256 {sha256:.16}"));
            }
        }
    }

    /// Modelled counts should not depend on the folder that a program is in.
    fn arg0(&self) -> &str {
        let program = self.command.program.as_str();
        let is_simulated = self.cell.engine.is_some_and(EngineKind::is_simulated);
        program.rsplit_once('/').filter(|_| is_simulated).map_or(program, |(_, name)| name)
    }

    fn request(&self, seed: Seed) -> Request {
        let conditions = &self.conditions;
        let padding = (environment::PADDING.to_owned(), "x".repeat(schedule::padding(seed)));
        let variables = self
            .without_caches(conditions.inherited.clone())
            .into_iter()
            .chain(self.preloaded_command(seed).variables);
        let variables = variables.chain((!conditions.unpadded).then_some(padding));
        let (stdout, stderr) = match conditions.output {
            OutputCheck::Compare | OutputCheck::Expect(_) => (Output::Capture, Output::Capture),
            OutputCheck::Discard => (Output::Null, Output::Capture),
            OutputCheck::Show => (Output::Stderr, Output::Stderr),
        };
        Request {
            program: self.executable.path.clone(),
            arg0: self.arg0().into(),
            args: self.command.args.iter().map(Into::into).collect(),
            env: variables.map(|(name, value)| (name.into(), value.into())).collect(),
            directory: conditions.directory.clone(),
            stdin: conditions.input.clone().map_or(Input::Null, Input::File),
            stdout,
            stderr,
            seed,
            timeout: conditions.timeout,
        }
    }

    /// Why the run does not count, as the end of a sentence about the command.
    fn problem(&self, answer: &Answer) -> Option<String> {
        let ignored = self.conditions.ignore_status && matches!(answer.exit, Exit::Code(_));
        if !answer.exit.success() && !ignored {
            return Some(answer.exit.to_string());
        }
        if self.preload.is_some() && preload::was_ignored(answer) {
            return Some(preload::IGNORED.to_owned());
        }
        if let OutputCheck::Expect(expected) = &self.conditions.output
            && answer.output_digest != Some(digest::of_bytes(expected))
        {
            return Some(format!("did not print the expected {expected:?}"));
        }
        // A hook may rebuild the program on purpose.
        (!self.has_hooks() && self.executable.has_changed())
            .then(|| "was replaced by another binary while it was being measured".to_owned())
    }

    fn describe_failure(&self, problem: &str, answer: &Answer, replay: &str) -> String {
        let (command, tail) = (self.command.words(), quote_tail(&answer.stderr_tail));
        let advice = match answer.exit {
            Exit::Code(1..) => {
                "\n  if that works, the program may need a variable that the controlled environment lacks"
            }
            _ => "",
        };
        format!("`{command}` {problem}{tail}\n  replay: {replay}{advice}")
    }

    /// A shell command that runs it again in the same layout.
    fn replay(&self, engine: &ChosenEngine, seed: Seed) -> String {
        let mut command = self.preloaded_command(seed);
        let path = |path: &PathBuf| quote(&path.to_string_lossy());
        let mut parts =
            Vec::from_iter(self.conditions.directory.as_ref().map(|to| format!("cd {} &&", path(to))));
        parts.push(if engine.kind().is_simulated() {
            let variables = command.variables.iter().map(|(name, value)| format!("--env={name}={value}"));
            let flags = engine.replay_flags.iter().cloned().chain(variables).map(|flag| quote(&flag) + " ");
            format!("gimbal sim --seed {seed} {}--", flags.collect::<String>())
        } else {
            command.variables.remove("GIMBAL_SEED");
            format!("{}GIMBAL_SEED={seed}", command.assignments())
        });
        parts.push(self.command.words());
        parts.extend(self.conditions.input.as_ref().map(|input| format!("< {}", path(input))));
        parts.join(" ")
    }
}

/// Runs the shell command that the user gave with `flag`, if there is one, in the user's environment.
pub(crate) fn run_hook(
    flag: &str,
    script: Option<&str>,
    timeout: Option<Duration>,
    stop: &Stop,
) -> Result<(), Error> {
    let Some(script) = script else { return Ok(()) };
    let finished = Job { timeout, stdout: Output::Null, ..Job::tool("sh", ["-c", script]) }.run(stop)?;
    let problem = match finished.exit {
        exit if !exit.success() => exit.to_string(),
        _ if finished.left_processes => {
            "left processes running, which were killed; start them outside Gimbal".into()
        }
        _ => return Ok(()),
    };
    let tail = quote_tail(&finished.stderr.unwrap_or_default().tail);
    Err(Error::Failed(format!("the {flag} command `{script}` {problem}{tail}")))
}
