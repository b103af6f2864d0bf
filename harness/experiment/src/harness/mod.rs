//! Benchmarks inside a program.
//!
//! A harness picks its number of iterations from the clock, so the time of its whole process says nothing. Gimbal asks
//! the program for its benchmarks, runs each briefly in many processes, and reads the program's own timings.

mod catch2;
mod criterion;
mod detection;
mod google;
mod lines;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gimbal_engine::Stop;
use gimbal_engine::process::{Job, Output};
use gimbal_results::{Cell, DataSet, Manifest, Measurements, Run, Seed};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

pub(crate) use self::detection::{clock_driven, detect, refuse_announced, refuse_hidden};
use crate::error::quote_tail;
use crate::{CommandLine, Conditions, Error, Executable, Subject, environment};

/// The file, in a run's scratch folder, that holds its results.
const RESULTS: &str = "results";
const LARGEST_RESULTS: u64 = 256 << 20;

/// A library that times benchmarks.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Harness {
    /// Whichever the program has.
    #[default]
    Auto,
    /// Google Benchmark.
    GoogleBenchmark,
    /// Catch2, version 2 or 3.
    Catch2,
    /// Criterion.
    Criterion,
    /// Any program that prints Go's benchmark format.
    Lines,
    /// None: the whole process is timed.
    None,
}

/// Which benchmarks inside a program to measure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// The program's harness.
    pub harness: Harness,
    /// A regular expression that their names must hold.
    pub filter: Option<String>,
    /// Whether to leave the program out if it has none, instead of timing it whole.
    pub is_optional: bool,
}

/// What one process of a harness is to measure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    harness: Harness,
    /// Each benchmark's name in the results, by the harness's name for it.
    pub benchmarks: BTreeMap<String, String>,
    /// How many of the command's own arguments stay, and those that follow them.
    kept_args: usize,
    args: Vec<String>,
    /// Whether the harness reports CPU time, so that the process can take turns.
    pub has_cpu_time: bool,
    /// Whether the benchmarks have been run already, to learn their names.
    pub is_warm: bool,
    /// The number of iterations, if the harness can be told it.
    pub iterations: Option<u64>,
}

/// Each benchmark's name, with its measurements or the end of a sentence about the command that says what went wrong.
type Results = Vec<(String, Result<Measurements, String>)>;

impl Task {
    fn new(
        harness: Harness,
        subject: &Subject,
        names: impl IntoIterator<Item = String>,
        args: Vec<String>,
    ) -> Self {
        let benchmarks = names.into_iter().map(|name| (name.clone(), name)).collect();
        Self {
            harness,
            benchmarks,
            kept_args: subject.command.args.len(),
            args,
            has_cpu_time: false,
            is_warm: false,
            iterations: None,
        }
    }

    /// Makes `job` measure the task and leave its results in `scratch`.
    pub fn adapt(&self, job: &mut Job, scratch: &Path) {
        job.args.truncate(self.kept_args);
        job.args.extend(self.args.iter().map(Into::into));
        job.args.extend(self.iterations.map(|count| google::count_flag(count).into()));
        let results = scratch.join(RESULTS);
        if job.stdout == Output::Capture {
            job.stdout = Output::Null;
        }
        match self.harness {
            Harness::GoogleBenchmark => {
                job.args.push(["--benchmark_out=".as_ref(), results.as_os_str()].join("".as_ref()))
            }
            Harness::Catch2 => job.args.extend(["--out".into(), results.into()]),
            Harness::Criterion => _ = job.env.insert("CRITERION_HOME".into(), scratch.into()),
            _ => job.stdout = Output::File(results),
        }
    }

    /// The results of its benchmarks, under their names in the results.
    pub fn read(&self, scratch: &Path, took_turns: bool) -> Result<Results, String> {
        let mut all: BTreeMap<_, _> = self.read_all(scratch, took_turns)?.into_iter().collect();
        let result = |(name, benchmark): (&String, &String)| {
            (benchmark.clone(), all.remove(name).unwrap_or_else(|| Err(format!("gave no result for {name}"))))
        };
        Ok(self.benchmarks.iter().map(result).collect())
    }

    fn read_all(&self, scratch: &Path, took_turns: bool) -> Result<Results, String> {
        let text = || {
            let bytes = gimbal_files::read(&scratch.join(RESULTS), LARGEST_RESULTS)
                .map_err(|error| error.to_string())?;
            Ok::<_, String>(String::from_utf8_lossy(&bytes).into_owned())
        };
        let read = match self.harness {
            Harness::GoogleBenchmark => text().and_then(|text| google::read(&text, took_turns)),
            Harness::Catch2 => text().and_then(|text| catch2::read(&text)),
            Harness::Criterion => criterion::read(scratch),
            _ => text().and_then(|text| lines::read(&text)),
        };
        read.map_err(|problem| {
            format!("left no results that can be read as those of {}: {problem}", self.harness)
        })
    }

    /// Runs it once, outside any round. Gives what it left.
    fn rehearse(&self, subject: &Subject) -> Result<tempfile::TempDir, Error> {
        let scratch = tempfile::tempdir().map_err(Error::writing(&std::env::temp_dir()))?;
        let mut job = subject.job(Seed(0));
        self.adapt(&mut job, scratch.path());
        ask(subject, job).map(|()| scratch)
    }

    /// Rehearses it, and gives every result.
    fn results(&self, subject: &Subject) -> Result<Results, Error> {
        let read = self.read_all(self.rehearse(subject)?.path(), false);
        read.map_err(|problem| Error::Failed(format!("`{}` {problem}", subject.command.words())))
    }
}

fn ask(subject: &Subject, job: Job) -> Result<(), Error> {
    let finished = job.run(&Stop::default())?;
    if finished.exit.success() || subject.conditions.ignore_status {
        return Ok(());
    }
    let said =
        quote_tail(&environment::redact(&finished.stderr.unwrap_or_default().tail, std::iter::empty()));
    let advice = "if it is no program of benchmarks, say so with --harness none";
    Err(Error::Failed(format!(
        "`{}` {} when asked for its benchmarks; {advice}{said}",
        subject.command.words(),
        finished.exit
    )))
}

/// The lines that the command prints when it is given more `args`.
fn listing(subject: &Subject, args: Vec<String>) -> Result<Vec<String>, Error> {
    let scratch = Task::new(Harness::Lines, subject, [], args).rehearse(subject)?;
    let path = scratch.path().join(RESULTS);
    let bytes = gimbal_files::read(&path, LARGEST_RESULTS).map_err(Error::reading(&path))?;
    Ok(String::from_utf8_lossy(&bytes)
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(Into::into)
        .collect())
}

/// A regular expression that matches only `name`, in the syntax of both C++ and Rust.
pub fn exactly(name: &str) -> String {
    let escape = |letter: char| {
        if r"\.[{()*+?^$|".contains(letter) { format!("\\{letter}") } else { letter.to_string() }
    };
    format!("^{}$", name.chars().map(escape).collect::<String>())
}

/// One result for each benchmark of an imported process: the mean of its repetitions, or its failure.
fn results_of(data: DataSet, convert: impl Fn(Measurements) -> Measurements) -> Results {
    let mut repetitions = Vec::<Vec<Run>>::new();
    for run in data.runs {
        match repetitions.iter_mut().rfind(|known| known[0].cell == run.cell) {
            Some(known) => known.push(run),
            None => repetitions.push(vec![run]),
        }
    }
    let measured = repetitions
        .iter()
        .map(|runs| Run::mean_of(runs))
        .map(|run| (run.cell.benchmark, Ok(convert(run.metrics))));
    let failed = data
        .failures
        .into_iter()
        .map(|failure| (failure.cell.benchmark, Err(format!("reported an error: {}", failure.message))));
    measured.chain(failed).collect()
}

/// Subjects after those with a harness have been replaced by their benchmarks.
#[derive(Default)]
pub(crate) struct Expansion {
    pub subjects: Vec<Subject>,
    /// The benchmarks' names, in the harness's order.
    benchmarks: Vec<String>,
    /// The benchmarks that only some treatments have.
    warnings: Vec<String>,
}

impl Expansion {
    /// Expands `subjects`, in which the treatments of one command are neighbours, and notes the outcome in `manifest`.
    pub fn of(subjects: Vec<Subject>, manifest: &mut Manifest) -> Result<Self, Error> {
        let mut expansion = Self::default();
        let is_same = |a: &Subject, b: &Subject| {
            (&a.cell.benchmark, &a.cell.target) == (&b.cell.benchmark, &b.cell.target)
        };
        subjects.chunk_by(is_same).try_for_each(|treatments| expansion.add(treatments.into()))?;
        manifest.warnings.append(&mut expansion.warnings);
        manifest.design.corrects_verdicts |= expansion.benchmarks.len() > 1;
        manifest.design.benchmarks.extend(expansion.benchmarks.iter().cloned());
        Ok(expansion)
    }

    /// Adds the treatments of one command. A benchmark whose name is taken gets the command's in front.
    fn add(&mut self, treatments: Vec<Subject>) -> Result<(), Error> {
        let selection = treatments[0].conditions.selection.clone();
        let filter = Regex::new(selection.filter.as_deref().unwrap_or_default());
        let filter = filter
            .map_err(|error| Error::Input(format!("the filter is not a regular expression: {error}")))?;
        let lists = match harness_of(&treatments)? {
            Harness::GoogleBenchmark => google::tasks(&treatments, &filter),
            Harness::Catch2 => treatments.iter().map(|subject| catch2::tasks(subject, &filter)).collect(),
            Harness::Criterion => treatments.iter().map(criterion::tasks).collect(),
            Harness::Lines => treatments.iter().map(lines::tasks).collect(),
            Harness::Auto | Harness::None => Ok(Vec::new()),
        };
        let lists: Vec<Vec<Task>> = match lists {
            Err(Error::Failed(problem)) if selection.is_optional => {
                self.warnings
                    .push(format!("left out, because {}", problem.lines().next().unwrap_or_default()));
                return Ok(());
            }
            lists => lists?,
        };
        let names_of = |tasks: &Vec<Task>| -> Vec<_> {
            tasks
                .iter()
                .flat_map(|task| task.benchmarks.keys().cloned())
                .filter(|name| filter.is_match(name))
                .collect()
        };
        let names: Vec<_> = lists.iter().map(names_of).collect();
        if names.iter().all(Vec::is_empty) {
            return self.add_whole(treatments, &selection);
        }
        let shared = self.shared_names(&treatments, &names);
        let command = treatments[0].cell.benchmark.clone();
        let is_taken = names.iter().flatten().any(|name| self.benchmarks.contains(name))
            && self.subjects.iter().any(|known| known.cell.target == treatments[0].cell.target);
        let rename = |name: &String| if is_taken { format!("{command}/{name}") } else { name.clone() };
        self.benchmarks.extend(names[0].iter().filter(|name| shared.contains(*name)).map(rename));
        for (subject, tasks) in treatments.into_iter().zip(lists) {
            for mut task in tasks {
                task.benchmarks = task
                    .benchmarks
                    .into_keys()
                    .filter(|name| shared.contains(name))
                    .map(|name| (name.clone(), rename(&name)))
                    .collect();
                let Some(first) = task.benchmarks.values().next() else { continue };
                let mut subject = subject.clone();
                subject.cell.benchmark.clone_from(first);
                check_countable(&subject, &task)?;
                self.subjects.push(Subject { task: Some(task), ..subject });
            }
        }
        Ok(())
    }

    fn add_whole(&mut self, treatments: Vec<Subject>, selection: &Selection) -> Result<(), Error> {
        let command = treatments[0].command.words();
        match (&selection.filter, selection.harness) {
            _ if selection.is_optional => Ok(()),
            (Some(filter), _) => {
                Err(Error::Input(format!("`{command}` has no benchmark that matches the filter `{filter}`")))
            }
            (None, Harness::Auto | Harness::None) => {
                self.subjects.extend(treatments);
                Ok(())
            }
            (None, harness) => Err(Error::Input(format!(
                "`{command}` gave no benchmark in the format of the harness {harness}"
            ))),
        }
    }

    /// The names that the baseline and some other treatment have. Every other one is named in a warning.
    fn shared_names(&mut self, treatments: &[Subject], names: &[Vec<String>]) -> BTreeSet<String> {
        let sets: Vec<BTreeSet<_>> = names.iter().map(|names| names.iter().cloned().collect()).collect();
        for (Subject { cell, .. }, own) in treatments.iter().zip(&sets).skip(1) {
            for (what, names) in [("new in", own - &sets[0]), ("gone from", &sets[0] - own)]
                .into_iter()
                .filter(|pair| !pair.1.is_empty())
            {
                self.warnings.push(format!(
                    "{what} `{}`, and so not compared: {}",
                    cell.treatment,
                    Vec::from_iter(names).join(", ")
                ));
            }
        }
        sets[0]
            .iter()
            .filter(|name| sets.len() == 1 || sets[1..].iter().any(|own| own.contains(*name)))
            .cloned()
            .collect()
    }
}

/// The one harness that all the treatments have.
fn harness_of(treatments: &[Subject]) -> Result<Harness, Error> {
    let first = &treatments[0];
    let found: Vec<_> = match first.conditions.selection.harness {
        Harness::Auto => treatments.iter().map(detection::of_command).collect(),
        chosen => vec![chosen],
    };
    if let Some(other) = found.iter().position(|harness| *harness != found[0]) {
        return Err(Error::Input(format!(
            "`{}` has the harness {} and `{}` has {}, so their times are not of one kind; choose with --harness",
            first.cell.treatment, found[0], treatments[other].cell.treatment, found[other]
        )));
    }
    Ok(found[0])
}

/// Fails unless a simulated subject's work is a known number of iterations.
fn check_countable(subject: &Subject, task: &Task) -> Result<(), Error> {
    if task.iterations.is_some() || !subject.is_simulated() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "`{}` picks the amount of work of {} by the clock, or by itself, so modelled cycles say nothing; only Google \
         Benchmark 1.8 and later can be told how much to do. Measure it natively, or give each benchmark a fixed \
         number of iterations and add --harness none",
        subject.command.words(),
        subject.cell.benchmark
    )))
}

/// The arguments that make a command run only `benchmark`, long enough for a profile. There are none if the program lacks
/// it. Only Google Benchmark from version 1.8 can be told how often; the others fill a time, so their profiles show
/// how the shares of it have changed.
pub fn arguments_for(line: CommandLine, benchmark: &str, conditions: &Conditions) -> Option<Vec<String>> {
    let executable = Executable::open(line.program.clone().into()).ok()?;
    let subject = Subject::new(Cell::default(), line, executable, conditions.clone());
    let has_it = |tasks: Vec<Task>| tasks.into_iter().find(|task| task.benchmarks.contains_key(benchmark));
    let filter = Regex::new(&exactly(benchmark)).ok()?;
    Some(match detection::of_command(&subject) {
        Harness::GoogleBenchmark => {
            google::for_profile(has_it(google::tasks(&[subject], &filter).ok()?.pop()?)?)
        }
        Harness::Criterion => {
            has_it(criterion::tasks(&subject).ok()?).map(|_| criterion::for_profile(benchmark))?
        }
        Harness::Catch2 => has_it(catch2::tasks(&subject, &filter).ok()?)?.args,
        _ => return None,
    })
}
