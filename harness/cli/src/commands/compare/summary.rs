//! What follows the verdict: the other metrics, and how the runs came to an end.

use std::collections::BTreeMap;
use std::path::Path;

use gimbal_experiment::{Ending, Outcome, Rounds};
use gimbal_report::format;
use gimbal_results::{DataSet, Measurements, Metric};
use gimbal_stats::median;
use serde::Serialize;

/// One command's median of every metric.
#[derive(Serialize)]
pub struct Medians {
    treatment: String,
    #[serde(flatten)]
    values: Measurements,
}

/// The medians of each command that has runs.
pub fn medians(data: &DataSet) -> Vec<Medians> {
    let metrics = gimbal_results::metrics_of(&data.runs);
    let of_treatment = |treatment: &String| {
        let of_metric = |metric: &Metric| {
            let runs = data.runs.iter().filter(|run| run.cell.treatment == *treatment);
            let values: Vec<_> = runs.filter_map(|run| run.metrics.get(metric)).collect();
            (!values.is_empty()).then(|| (metric.clone(), median(&values)))
        };
        Medians { treatment: treatment.clone(), values: metrics.iter().filter_map(of_metric).collect() }
    };
    data.design.treatments.iter().map(of_treatment).filter(|medians| !medians.values.is_empty()).collect()
}

/// A table of the medians that the verdict does not rest on, with each change from the baseline.
pub fn other_metrics(medians: &[Medians], judged: &Metric) -> String {
    // One column for each command would not fit a terminal.
    let ([baseline, ..], ..=4) = (medians, medians.len()) else { return String::new() };
    let names = medians.iter().map(|medians| format::plain(&medians.treatment));
    let mut rows = vec![std::iter::once(String::new()).chain(names).collect::<Vec<_>>()];
    let is_shown = |metric: &Metric| metric != judged && !matches!(metric, Metric::User | Metric::System);
    for (metric, base) in baseline.values.iter().filter(|(metric, _)| is_shown(metric)) {
        let cell = |(index, medians): (usize, &Medians)| match medians.values.get(metric) {
            Some(value) if index > 0 && base > 0.0 => {
                format!("{} ({:+.1}%)", format::quantity(value, &metric.unit()), (value / base - 1.0) * 100.0)
            }
            Some(value) => format::quantity(value, &metric.unit()),
            None => format::ABSENT.to_owned(),
        };
        rows.push(std::iter::once(metric.to_string()).chain(medians.iter().enumerate().map(cell)).collect());
    }
    format!(
        "\nAlso measured (medians, untested; choose one with --metric)\n{}\n",
        format::columns(&rows, |_| false)
    )
}

/// Why the runs ended, and how to have them again.
pub fn closing(outcome: &Outcome, rounds: Rounds, out: Option<&Path>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    outcome.data.runs.iter().for_each(|run| *counts.entry(&run.cell).or_default() += 1);
    let done = match (counts.values().min().unwrap_or(&0), counts.values().max().unwrap_or(&0)) {
        (fewest, most) if fewest + 1 >= *most => format::count(fewest, "round"),
        (fewest, most) => format!("{fewest} to {most} rounds"),
    };
    let ending = match (outcome.ending, rounds) {
        (Ending::Decided, _) => format!("Decided after {done}"),
        (Ending::OutOfTime, _) if outcome.data.design.treatments.len() == 1 => done,
        (Ending::OutOfTime, _) => format!("The time budget ended after {done}; --budget allows more"),
        (Ending::Interrupted, _) => format!("Interrupted after {done}"),
        (Ending::AllRounds, Rounds::UntilDecided { .. }) => format!("Stopped at the limit of {done}"),
        (Ending::AllRounds, Rounds::Exactly(_)) => done,
    };
    let kept = out.map(|out| format!(" The runs are in {}.", out.display())).unwrap_or_default();
    format!("{ending}. Seed {}.{kept}\n", outcome.seed)
}
