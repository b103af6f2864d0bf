//! Criterion's `sample.json`, alone or in its `target/criterion` tree. Times are nanoseconds an iteration.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use super::{ImportError, Naming, Source, json, read_text};
use crate::{Cell, DataSet, Measurements, Metric, Run, Unit};

const TOOL: &str = "Criterion";
/// Group, function, parameter and baseline, below `target/criterion`, and the file.
const DEEPEST: usize = 7;
/// The folder of the latest run. Criterion saves a baseline by copying it.
const LATEST: &str = "new";

/// One benchmark's samples under one baseline.
struct Saved {
    benchmark: String,
    baseline: String,
    modified: Option<SystemTime>,
    runs: Vec<Measurements>,
}

pub(super) fn is_recognized(document: &Value) -> bool {
    document["iters"].is_array()
}

pub(super) fn read(document: &Value, path: &Path) -> Result<Source, String> {
    let description = description(path);
    let cell = Cell::new(stated_name(&description).unwrap_or("benchmark"), "");
    let runs =
        samples(document, &description)?.into_iter().map(|metrics| Run::new(cell.clone(), metrics)).collect();
    Ok(Source::of_process(DataSet { runs, ..DataSet::default() }, TOOL))
}

/// The samples below `root`, if there are any. The saved baselines are the treatments, unless the tree as a whole
/// `is_one_treatment`, which is then its latest run.
pub(super) fn read_tree(root: &Path, is_one_treatment: bool) -> Result<Option<Source>, ImportError> {
    let entries = walkdir::WalkDir::new(root).max_depth(DEEPEST).sort_by_file_name().into_iter().flatten();
    let paths = entries.filter(|entry| entry.file_name() == "sample.json").map(walkdir::DirEntry::into_path);
    let mut all = paths.map(read_saved).collect::<Result<Vec<_>, _>>()?;
    let order = baselines_by_age(&all);
    let Some(latest) = order.last().cloned() else { return Ok(None) };
    all.sort_by_key(|saved| order.iter().position(|name| *name == saved.baseline));

    let naming = if is_one_treatment { Naming::Benchmarks } else { Naming::Both };
    let (mut source, mut seen) = (Source::new(DataSet::default(), naming, Some(TOOL)), HashSet::new());
    for Saved { benchmark, baseline, runs, .. } in all {
        let is_copy = !seen.insert((benchmark.clone(), format!("{runs:?}"))) && baseline == LATEST;
        if if is_one_treatment { baseline == latest } else { !is_copy } {
            let cell = Cell::new(benchmark, if is_one_treatment { "" } else { &baseline });
            source.process_starts.push(source.data.runs.len());
            source.data.runs.extend(runs.into_iter().map(|metrics| Run::new(cell.clone(), metrics)));
        }
    }
    Ok(Some(source))
}

/// The names of the baselines, the oldest first. A copy loses the files' times, so other signs come before them: a
/// baseline that equals the latest run is the newest, and one named after a main branch is the oldest.
fn baselines_by_age(all: &[Saved]) -> Vec<String> {
    let latest: HashMap<_, _> = all
        .iter()
        .filter(|saved| saved.baseline == LATEST)
        .map(|saved| (&saved.benchmark, &saved.runs))
        .collect();
    let mut ages = HashMap::new();
    for Saved { benchmark, baseline, modified, runs } in all {
        let (is_latest, time) = ages.entry(baseline.as_str()).or_insert((true, *modified));
        *is_latest &= latest.get(benchmark) == Some(&runs);
        *time = (*time).max(*modified);
    }
    let mut names: Vec<_> = ages.keys().copied().collect();
    names.sort_by_key(|&name| {
        (name == LATEST, ages[name].0, !["main", "master", "trunk"].contains(&name), ages[name].1, name)
    });
    names.into_iter().map(Into::into).collect()
}

fn read_saved(path: PathBuf) -> Result<Saved, ImportError> {
    let folder = |up| {
        path.ancestors().nth(up).and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
    };
    let description = description(&path);
    let runs = json::documents(&read_text(&path)?).and_then(|documents| samples(&documents[0], &description));
    Ok(Saved {
        benchmark: stated_name(&description).map_or_else(|| folder(2), Into::into),
        baseline: folder(1),
        modified: path.metadata().and_then(|file| file.modified()).ok(),
        runs: runs.map_err(ImportError::of(&path))?,
    })
}

/// The `benchmark.json` beside a sample, or null.
fn description(sample: &Path) -> Value {
    let text = read_text(&sample.with_file_name("benchmark.json")).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

fn stated_name(description: &Value) -> Option<&str> {
    ["full_id", "title", "group_id"].iter().find_map(|key| description[key].as_str())
}

fn samples(document: &Value, description: &Value) -> Result<Vec<Measurements>, String> {
    let list = |key: &str| json::numbers(&document[key], &format!("`{key}`"));
    let (iterations, times) = (list("iters")?, list("times")?);
    if iterations.len() != times.len() {
        return Err(format!("it has {} `iters` but {} `times`", iterations.len(), times.len()));
    }
    if iterations.iter().any(|&count| count < 1.0) {
        return Err("a sample has no iterations, so it has no time per iteration".to_owned());
    }
    let throughputs = description["throughput"].as_object().into_iter().flatten();
    let work: Vec<_> = throughputs
        .filter_map(|(what, amount)| Some((Metric::work(&what.to_lowercase()), amount.as_f64()?)))
        .collect();
    let metric = Metric::named("time", Unit::from_symbol("ns"));
    let sample = |(time, count): (&f64, f64)| {
        [(metric.clone(), time / count)].into_iter().chain(work.clone()).collect()
    };
    Ok(times.iter().zip(iterations).map(sample).collect())
}
