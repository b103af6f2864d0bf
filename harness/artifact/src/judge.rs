//! Whether new runs bear out a package's claims.

use std::collections::BTreeMap;
use std::path::Path;

use gimbal_experiment::{Error, Inputs};
use gimbal_results::{Cell, DataSet, Manifest, Run};
use gimbal_stats::normal_quantile;
use serde::Serialize;

use crate::claim::{analysis_of, claims_of};
use crate::{Claim, Difference, Figure, Package, differences};

/// The chance that a faithful reproduction has any claim called incompatible.
const FALSE_ALARMS: f64 = 0.05;

/// What became of a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// Every modelled count of every repeated run is the same.
    Identical,
    /// The two ratios differ by no more than their uncertainty, or than the margin.
    Compatible,
    /// It ran, but there is no interval to compare.
    Undecided,
    /// The two ratios differ by more.
    Incompatible,
    /// Modelled counts differ although nothing that is known to change them does.
    Different,
    /// A build or a run failed.
    Failed,
}

/// A claim, and what the new runs say of it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The claim.
    #[serde(flatten)]
    pub claim: Claim,
    /// What became of it.
    pub status: Status,
    /// Why.
    pub reason: String,
    /// The new runs' result.
    pub rerun: Figure,
}

/// Everything that a reproduction found.
#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    /// One for each claim that was rerun.
    pub claims: Vec<Finding>,
    /// How the machine and the tools differ.
    pub differences: Vec<Difference>,
    /// Doubts about the new runs.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

type Runs<'a> = BTreeMap<&'a Cell, BTreeMap<Option<u32>, &'a Run>>;

fn by_cell(data: &DataSet) -> Runs<'_> {
    let mut runs = Runs::new();
    for run in &data.runs {
        runs.entry(&run.cell).or_default().insert(run.round, run);
    }
    runs
}

impl Package {
    /// Judges `claims` by `data`, the contents of the results folder `folder`.
    pub fn judge(&self, claims: &[Claim], data: &DataSet, folder: &Path) -> Result<Judgement, Error> {
        let (manifest, inputs) =
            (Manifest::read(folder)?.unwrap_or_default(), Inputs::read(folder)?.unwrap_or_default());
        let differences = differences::between((&self.manifest, &self.inputs), (&manifest, &inputs));
        let analysis = analysis_of(data)?;
        let judge = Judge {
            original: by_cell(&self.data),
            here: by_cell(data),
            data,
            derived: claims_of(&analysis),
            differences: &differences,
            tolerance: Tolerance::new(claims.len(), analysis.margin.percent()),
        };
        let findings = claims.iter().map(|claim| judge.finding(claim)).collect();
        let warnings = judge.changed_outputs().chain(analysis.warnings).collect();
        Ok(Judgement { claims: findings, differences, warnings })
    }
}

struct Judge<'a> {
    original: Runs<'a>,
    here: Runs<'a>,
    data: &'a DataSet,
    derived: Vec<Claim>,
    differences: &'a [Difference],
    tolerance: Tolerance,
}

impl Judge<'_> {
    fn finding(&self, claim: &Claim) -> Finding {
        let derived = self.derived.iter().find(|derived| derived.cells == claim.cells);
        let rerun = derived.map(|derived| derived.figure.clone()).unwrap_or_default();
        let failure = self.data.failures.iter().find(|failure| claim.cells.contains(&failure.cell));
        let (status, reason) = match (failure, claim.cells.iter().find(|cell| !self.here.contains_key(cell)))
        {
            (Some(failure), _) => (
                Status::Failed,
                format!("{}: {}", failure.cell, failure.message.lines().next().unwrap_or_default()),
            ),
            (None, Some(cell)) => (Status::Failed, format!("{cell} cannot run on this machine")),
            _ if claim.is_modelled() => self.by_counts(claim, &rerun),
            _ => self.tolerance.compare(&claim.figure, &rerun),
        };
        Finding { claim: claim.clone(), status, reason, rerun }
    }

    /// Each new run of `cell` with the stored run of its round.
    fn pairs(&self, cell: &Cell) -> impl Iterator<Item = (&Run, &Run)> {
        let original = self.original.get(cell);
        self.here
            .get(cell)
            .into_iter()
            .flatten()
            .filter_map(move |(round, &run)| Some((*original?.get(round)?, run)))
    }

    fn by_counts(&self, claim: &Claim, rerun: &Figure) -> (Status, String) {
        let pairs: Vec<_> = claim.cells.iter().flat_map(|cell| self.pairs(cell)).collect();
        let Some(mismatch) = pairs.iter().find_map(|(original, here)| first_changed_count(original, here))
        else {
            return match pairs.len() {
                0 => self.tolerance.compare(&claim.figure, rerun),
                count => (Status::Identical, format!("every modelled count of {count} runs is the same")),
            };
        };
        let is_cause =
            |difference: &&Difference| claim.cells.iter().any(|cell| difference.can_change_counts_of(cell));
        match self.differences.iter().find(is_cause) {
            None => (Status::Different, format!("{mismatch}, with the same binaries and tools")),
            Some(cause) => {
                let (status, reason) = self.tolerance.compare(&claim.figure, rerun);
                (status, format!("{reason}; the counts differ, as does {}", cause.what))
            }
        }
    }

    /// A program that always printed one thing, and now prints another, is doing other work.
    fn changed_outputs(&self) -> impl Iterator<Item = String> {
        let has_changed = |cell: &&&Cell| {
            let digests: Vec<_> = self
                .pairs(cell)
                .map(|(original, here)| (&original.output_digest, &here.output_digest))
                .collect();
            digests.iter().all(|pair| pair.0 == digests[0].0) && digests.iter().any(|pair| pair.0 != pair.1)
        };
        self.here
            .keys()
            .filter(has_changed)
            .map(|cell| format!("{cell} prints something else than in the package's runs"))
    }
}

/// A later Gimbal may count more things, so only the stored counts are compared.
fn first_changed_count(original: &Run, here: &Run) -> Option<String> {
    let mut counts = original.metrics.iter().filter(|(metric, _)| metric.is_modelled());
    let (metric, count) = counts.find(|&(metric, count)| here.metrics.get(metric) != Some(count))?;
    let now = here.metrics.get(metric).map_or("none".into(), |count| count.to_string());
    Some(format!(
        "round {} of {} had {count} {metric}, and has {now} here",
        here.round.unwrap_or(0) + 1,
        here.cell
    ))
}

/// How far two estimates of one ratio may lie apart.
struct Tolerance {
    /// Turns a 95% interval into one that holds for all the claims together, by Bonferroni's rule.
    widening: f64,
    log_margin: f64,
}

impl Tolerance {
    fn new(claims: usize, margin_percent: f64) -> Self {
        let quantile = |claims: usize| normal_quantile(1.0 - FALSE_ALARMS / 2.0 / claims as f64);
        Self { widening: quantile(claims.max(1)) / quantile(1), log_margin: (margin_percent / 100.0).ln_1p() }
    }

    fn compare(&self, original: &Figure, here: &Figure) -> (Status, String) {
        let in_logs = |figure: &Figure| {
            let (ratio, [low, high]) = figure.ratio.zip(figure.ci)?;
            Some((ratio.ln(), (high / low).ln() / 2.0)).filter(|(centre, reach)| (centre + reach).is_finite())
        };
        match in_logs(original).zip(in_logs(here)) {
            Some((old, new)) => {
                let allowed = (self.widening * old.1.hypot(new.1)).max(self.log_margin);
                let status =
                    if (old.0 - new.0).abs() <= allowed { Status::Compatible } else { Status::Incompatible };
                (status, format!("here {here}"))
            }
            None if original.ratio.is_some() && original == here => {
                (Status::Compatible, format!("here {here}"))
            }
            None => (Status::Undecided, "it ran, but there is no ratio with an interval to compare".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ratio of `exp(centre)` whose interval reaches `reach` to each side, in logarithms.
    fn figure(centre: f64, reach: f64) -> Figure {
        Figure {
            ratio: Some(centre.exp()),
            ci: Some([(centre - reach).exp(), (centre + reach).exp()]),
            verdict: None,
        }
    }

    /// Reaches of 0.03 and 0.04 combine to 0.05; for ten claims, z tables widen that by 2.807 / 1.960 to 0.0716.
    #[test]
    fn ratios_are_compatible_within_their_combined_uncertainty_or_the_margin() {
        let status =
            |claims, centre| Tolerance::new(claims, 1.0).compare(&figure(0.0, 0.03), &figure(centre, 0.04)).0;
        let statuses = [status(1, 0.049), status(1, -0.051), status(10, 0.071), status(10, 0.072)];
        assert_eq!(
            statuses,
            [Status::Compatible, Status::Incompatible, Status::Compatible, Status::Incompatible]
        );
        let exact = |here| Tolerance::new(1, 1.0).compare(&figure(0.0, 0.0), &here).0;
        let statuses = [figure(0.009, 0.0), figure(0.011, 0.0), Figure::default()].map(exact);
        assert_eq!(statuses, [Status::Compatible, Status::Incompatible, Status::Undecided]);
    }
}
