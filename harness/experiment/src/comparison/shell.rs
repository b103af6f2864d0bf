//! Commands that need a shell, and what the shell's own start costs.

use gimbal_engine::process::Job;
use gimbal_engine::{Engine, Native, Request, Stop};
use gimbal_results::{Measurements, Metric, Seed};
use gimbal_stats::median;

use super::Candidate;
use crate::command_line::shell_operator;
use crate::{ChosenEngine, CommandLine, Error, Executable, Progress};

/// The words that start a command only in a shell.
const BUILT_IN: &str = ". : ! ( { alias break case cd command eval exec exit export for if read readonly set shift trap type \
                        ulimit umask unset until wait while";
const START_UP_RUNS: usize = 25;

/// The shell that runs the commands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Shell {
    /// `sh`, if one of them needs a shell.
    #[default]
    Auto,
    /// None.
    Never,
    /// This one.
    Named(String),
}

impl Shell {
    /// If one command needs a shell then all get it, so that all pay the same.
    pub(super) fn choose(
        &self,
        candidates: &[Candidate],
        engine: &ChosenEngine,
        progress: &mut dyn Progress,
    ) -> Result<Option<CommandLine>, Error> {
        let needy = candidates.iter().find(|candidate| needs_shell(candidate));
        let name = match (self, needy) {
            (Self::Named(_), _) if engine.kind().is_simulated() => {
                return Err(Error::Input(
                    "--shell would simulate only the shell; give the program itself, with --input".into(),
                ));
            }
            (Self::Named(name), _) => name,
            (Self::Auto, Some(Candidate { command, .. })) if !engine.kind().is_simulated() => {
                progress.note(&format!("`{command}` needs a shell, so the commands run in sh, whose start-up is subtracted; --shell names another"));
                "sh"
            }
            _ => return Ok(None),
        };
        CommandLine::parse(name, "name only a shell after --shell").map(Some).map_err(Error::Input)
    }
}

fn needs_shell(candidate: &Candidate) -> bool {
    let is_built_in = |line: CommandLine| {
        BUILT_IN.split(' ').any(|word| word == line.program) && candidate.locate(&line).is_err()
    };
    let text = candidate.command.trim_start();
    shell_operator(text).is_some()
        || text.starts_with('(')
        || text.split(' ').any(|word| word.starts_with("~/"))
        || CommandLine::parse(text, "").is_ok_and(is_built_in)
}

/// The median times of `shell` when it has nothing to do.
pub(super) fn start_up(shell: &CommandLine) -> Result<Measurements, Error> {
    let args = shell.args.iter().map(String::as_str).chain(["-c", ""]);
    let request = Request { job: Job::tool(shell.locate(None)?, args), seed: Seed(0) };
    let runs =
        (0..START_UP_RUNS).map(|_| Native.run(&request, &Stop::default())).collect::<Result<Vec<_>, _>>()?;
    let typical = |metric: Metric| {
        let value = median(&runs.iter().filter_map(|run| run.metrics.get(&metric)).collect::<Vec<_>>());
        (metric, value)
    };
    Ok([Metric::Wall, Metric::Cpu, Metric::User, Metric::System].map(typical).into())
}

/// The program that a shell command starts with, where that is plain to see.
pub(super) fn first_program(candidate: &Candidate) -> Option<Executable> {
    let program = shlex::Shlex::new(&candidate.command).find(|word| !word.contains('='))?;
    Executable::open(candidate.locate(&CommandLine { program, ..CommandLine::default() }).ok()?).ok()
}
