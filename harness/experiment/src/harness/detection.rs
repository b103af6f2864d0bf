//! Which harness a program has, by the messages that the library carries.

use std::path::{Path, PathBuf};

use gimbal_engine::process::{Footprint, Use};
use gimbal_toolchain::Program;
use memchr::memmem;

use super::Harness;
use crate::{Error, Subject};

/// Each harness with a part of the name of its shared library, and a message of its own. The message is written with
/// bars for spaces, or Gimbal would recognize itself.
const MARKS: [(Harness, &str, &str); 3] = [
    (Harness::GoogleBenchmark, "libbenchmark.so", "Failed|to|match|any|benchmarks|against|regex"),
    (Harness::Catch2, "libCatch2", "number|of|resamples|for|the|bootstrap"),
    (Harness::Criterion, "\0", "Changes|the|default|warm|up|time|for|this|run"),
];
/// Programs that run the rest of their command line.
const LAUNCHERS: [&str; 9] =
    ["env", "nice", "ionice", "chrt", "taskset", "numactl", "setarch", "stdbuf", "timeout"];
const LARGEST_PROGRAM: u64 = 4 << 30;

/// Whether the file holds `text`.
pub(super) fn holds(path: &Path, text: &str) -> bool {
    gimbal_files::read(path, LARGEST_PROGRAM)
        .is_ok_and(|bytes| memmem::find(&bytes, text.as_bytes()).is_some())
}

/// The harness of the program at `path`.
pub(crate) fn detect(path: &Path) -> Harness {
    let Ok(program) = Program::open(path) else { return Harness::None };
    let bytes = gimbal_files::read(path, LARGEST_PROGRAM).unwrap_or_default();
    let has = |(_, library, message): &&(Harness, &str, &str)| {
        program.libraries.iter().any(|name| name.contains(library))
            || memmem::find(&bytes, message.replace('|', " ").as_bytes()).is_some()
    };
    MARKS.iter().find(has).map_or(Harness::None, |mark| mark.0)
}

/// The program that does the command's work, and the number of arguments up to and with its name.
pub(super) fn worker(subject: &Subject) -> (PathBuf, usize) {
    let is_launcher = |path: &Path| LAUNCHERS.iter().any(|name| path.ends_with(name));
    let locate = |(word, count): (&String, usize)| {
        let path = subject.locate(word)?;
        (!is_launcher(&path)).then_some((path, count))
    };
    let launched = || subject.command.args.iter().zip(1..).find_map(locate);
    is_launcher(&subject.executable.path)
        .then(launched)
        .flatten()
        .unwrap_or_else(|| (subject.executable.path.clone(), 0))
}

pub(super) fn of_command(subject: &Subject) -> Harness {
    let runs_go_benchmarks = |word: &String| word == "-test.bench" || word.starts_with("-test.bench=");
    if subject.command.args.iter().any(runs_go_benchmarks) {
        Harness::Lines
    } else {
        detect(&worker(subject).0)
    }
}

/// Fails if a command that is timed whole printed a harness's greeting. This needs no watched run.
pub(crate) fn refuse_announced(subject: &Subject, stderr: &str) -> Result<(), Error> {
    let greetings = [["Run on (", " MHz CPU "], ["Benchmarking ", ": Analyzing"]];
    let is_greeting =
        |line: &str| greetings.iter().any(|[start, rest]| line.starts_with(start) && line.contains(rest));
    if subject.is_taken_for_fixed_work() && stderr.lines().any(is_greeting) {
        return Err(clock_driven(subject));
    }
    Ok(())
}

pub(crate) fn clock_driven(subject: &Subject) -> Error {
    Error::Input(format!(
        "`{}` picks its amount of work by the clock, so its total time says nothing; give it a fixed amount of work, \
         or name its --harness (`lines` reads Go's benchmark format), or time it anyway with --harness none",
        subject.command.words()
    ))
}

/// Fails if a command that is timed whole started a harness, as from a script, whose work the clock decides.
pub(crate) fn refuse_hidden(subject: &Subject, footprint: &Footprint) -> Result<(), Error> {
    if !subject.is_taken_for_fixed_work() {
        return Ok(());
    }
    let is_timed = |harness| matches!(harness, Harness::GoogleBenchmark | Harness::Criterion);
    let is_users = |path: &&Path| {
        ["/usr/bin", "/usr/lib", "/usr/libexec", "/nix"].iter().all(|own| !path.starts_with(own))
    };
    match footprint
        .paths(Use::Executed)
        .filter(is_users)
        .map(|path| (path, detect(path)))
        .find(|found| is_timed(found.1))
    {
        Some((path, harness)) => Err(Error::Input(format!(
            "`{}` starts {}, which picks its amount of work by the clock, so its total time says nothing; give that \
             program itself, or --harness {harness} if the command passes its arguments on, or --harness none",
            subject.command.words(),
            path.display()
        ))),
        None => Ok(()),
    }
}
