//! What could make a verdict mislead. All of it comes from the stored runs, so a later analysis repeats it.

use std::collections::{HashMap, HashSet};

use gimbal_results::{Binary, Provenance, Run, RunFailure};
use gimbal_stats::{Margin, drift, median};

use super::grouping::{Group, Series};
use super::{Comparison, Scope};
use crate::format::{self, list};

/// With fewer code layouts than this, a run does not average over them.
const FEWEST_LAYOUTS: f64 = 8.0;
/// The chance of a false drift warning in one scope.
const DRIFT_ALPHA: f64 = 0.01;
/// The smallest drift worth a warning, in percent.
const SMALLEST_DRIFT: f64 = 1.0;

/// Warnings in order of occurrence. One that applies to many cells is given once, with their names.
#[derive(Default)]
pub(super) struct Warnings {
    entries: Vec<(String, Vec<String>)>,
    positions: HashMap<String, usize>,
    /// Names the current scope, if there are several.
    suffix: String,
}

impl Warnings {
    pub fn enter(&mut self, scope: &Scope, name_it: bool) {
        self.suffix = if name_it { format!(" [{scope}]") } else { String::new() };
    }

    pub fn enter_whole(&mut self) {
        self.suffix.clear();
    }

    pub fn add(&mut self, message: String) {
        self.subjects_of(message);
    }

    pub fn add_about(&mut self, subject: impl ToString, message: impl Into<String>) {
        self.subjects_of(message.into()).push(subject.to_string());
    }

    fn subjects_of(&mut self, message: String) -> &mut Vec<String> {
        let position = *self.positions.entry(message + &self.suffix).or_insert_with_key(|message| {
            self.entries.push((message.clone(), Vec::new()));
            self.entries.len() - 1
        });
        &mut self.entries[position].1
    }

    pub fn into_sentences(self) -> impl Iterator<Item = String> {
        self.entries.into_iter().map(|(message, subjects)| {
            format::plain(&if subjects.is_empty() {
                message
            } else {
                format!("{}: {message}", list(&subjects, 5))
            })
        })
    }

    pub fn about_failures(&mut self, failures: &[RunFailure]) {
        let mut seen = HashSet::new();
        for failure in failures.iter().filter(|failure| seen.insert(&failure.cell)) {
            let cause = failure.message.lines().next().unwrap_or_default();
            self.add_about(&failure.cell, format!("failed, so its results are incomplete: {cause}"));
        }
    }

    pub fn about_comparison(&mut self, comparison: &Comparison, baseline: &Series<'_>, margin: Margin) {
        let subject = format!("{}/{}", comparison.benchmark, comparison.treatment);
        if let Some(note) = &comparison.note {
            self.add_about(&subject, note);
        }
        if !comparison.paired && baseline.runs[0].round.is_some() {
            self.add_about(&subject, "its rounds do not match the baseline's one to one, so the test is unpaired and drift can pass for a difference");
        }
        if comparison.unmatched_runs > 0 {
            self.add_about(
                &subject,
                "the paired test leaves out the runs of rounds that only one side finished",
            );
        }
        if comparison.mean_disagrees(margin) {
            let mean = comparison.mean_based.and_then(|mean| mean.test.ratio);
            let [trimmed, mean] =
                [comparison.ratio, mean].map(|ratio| format::ratio_with_interval(ratio, None));
            self.add_about(
                format!("{subject} (trimmed ratio {trimmed}, mean-based {mean})"),
                "the trimmed and the mean-based results disagree; the verdict describes the typical run, and a \
                 few extreme runs tell another story, so look at the distribution",
            );
        }
    }

    /// Runs with a `provenance` are Gimbal's own, so that a missing runtime report means something.
    pub fn about_runs(&mut self, group: &Group<'_>, provenance: Option<&Provenance>) {
        for all in group.benchmarks() {
            let benchmark = &all[0].cell.benchmark;
            if all[0].cell.treatment != group.baseline {
                self.add_about(
                    benchmark,
                    format!("no runs of the baseline `{}`, so nothing to compare with", group.baseline),
                );
            }
            if all.len() == 1 && all[0].values.len() == 1 {
                self.add_about(
                    benchmark,
                    "only one run (n = 1), so no test is possible; repeat the measurement",
                );
            }
            if all.len() == 1 && all[0].cell.treatment == group.baseline && group.treatments.len() > 1 {
                self.add_about(benchmark, "runs of the baseline only, so nothing to compare with");
            }
            self.about_outputs(all);
            if !group.scope.metric.is_modelled() {
                self.about_drift(all, group.series.len());
            }
            if let Some(Provenance { binaries, .. }) = provenance {
                all.iter()
                    .for_each(|series| self.about_layouts(series, binaries, all.len() == group.series.len()));
            }
        }
    }

    fn about_outputs(&mut self, all: &[Series<'_>]) {
        fn digests<'a>(series: &Series<'a>) -> HashSet<&'a str> {
            series.runs.iter().filter_map(|run: &&Run| run.output_digest.as_deref()).collect()
        }
        let (benchmark, expected) = (&all[0].cell.benchmark, digests(&all[0]));
        for series in all {
            let (found, subject) = (digests(series), format!("{benchmark}/{}", series.cell.treatment));
            if found.len() > 1 {
                self.add_about(
                    subject,
                    "the output differs from run to run, so it cannot be checked across treatments",
                );
            } else if found.len() == 1 && expected.len() == 1 && found != expected {
                let first = &all[0].cell.treatment;
                self.add_about(
                    subject,
                    format!("the output differs from that of `{first}`, so they may not do the same work"),
                );
            }
        }
    }

    fn about_drift(&mut self, all: &[Series<'_>], tests: usize) {
        let trends = all.iter().filter_map(|series| drift(&series.values).ok());
        let real = trends.filter(|trend| {
            trend.p * (tests as f64) < DRIFT_ALPHA && trend.ratio.percent().abs() >= SMALLEST_DRIFT
        });
        let Some(clearest) = real.min_by(|a, b| a.p.total_cmp(&b.p)) else { return };
        let consequence = if all[0].runs[0].round.is_some() {
            "pairing by round cancels what the treatments share, but the means and spreads include it"
        } else {
            "without interleaved rounds, drift can pass for a difference (or the rows are sorted by value)"
        };
        self.add_about(
            format!("{} ({:+.1}%)", all[0].cell.benchmark, clearest.ratio.percent()),
            format!("the values drift from the first third of the runs to the last; {consequence}"),
        );
    }

    fn about_layouts(&mut self, series: &Series<'_>, binaries: &[Binary], only_benchmark: bool) {
        let (benchmark, treatment) = (&series.cell.benchmark, &series.cell.treatment);
        let subject =
            if only_benchmark { format!("`{treatment}`") } else { format!("{benchmark}/{treatment}") };
        let reports: Vec<_> = series.runs.iter().filter_map(|run| run.runtime.as_deref()).collect();
        let binary =
            binaries.iter().find(|each| (&each.benchmark, &each.treatment) == (benchmark, treatment));
        let preloaded = binary.map_or(&[][..], |binary| &binary.preloaded);
        if reports.is_empty() {
            return self.add_about(subject, unstabilized(preloaded));
        }
        if reports.iter().any(|report| report.plain_host) {
            let rest =
                ["stack", "heap"].into_iter().filter(|region| preloaded.iter().all(|done| done != region));
            let rest: String = rest.map(|region| format!(", {region}")).collect();
            self.add_about(
                &subject,
                format!("only its libraries are stabilized, so the program's own code{rest} and globals stayed put"),
            );
        }
        if reports.iter().any(|report| report.heap == "own") {
            self.add_about(&subject, "the program has its own malloc, so its heap was not randomized");
        }
        let layouts: Vec<_> =
            reports.iter().filter(|report| report.epochs > 0).map(|report| report.layouts as f64).collect();
        if layouts.is_empty() {
            self.add_about(
                subject,
                "the code was not randomized (it is switched off, or `gimbal inspect` says why it is pinned), so a \
                 small difference may be layout luck",
            );
        } else if median(&layouts) < FEWEST_LAYOUTS {
            self.add_about(
                format!("{subject} ({})", median(&layouts)),
                format!(
                    "too few layouts per run (under {FEWEST_LAYOUTS}); the verdict holds, since each run has its \
                     own seed, but longer runs would be less noisy"
                ),
            );
        }
    }
}

/// The warning for a program without the runtime, of which preloading randomized these `regions`.
fn unstabilized(regions: &[String]) -> String {
    let luck = "so every run has the same code layout and a small difference may be layout luck";
    if regions.is_empty() {
        return format!(
            "not stabilized, {luck}; build with `gimbal cc`, or randomize at least its heap and stack with \
             `--preload` (`preload = true` in an experiment)"
        );
    }
    let heap = if regions.iter().any(|region| region == "heap") { "" } else { "heap, " };
    format!(
        "preloading randomized the {}, but the {heap}code and globals stayed put, {luck}",
        regions.join(" and the ")
    )
}
