//! Analysis of variance: fixed effects, type II sums of squares, F over the residual.
//!
//! Everything works from each cell's size, mean and spread, so the cost is linear in the runs.

use serde::Serialize;

use crate::distribution::f_tail;
use crate::summary::{mean, median, squared_deviations};
use crate::{Untestable, require};

/// The most levels that the smaller factor may have; the fit is cubic in them.
const LEVEL_LIMIT: usize = 500;

/// The runs of one benchmark under one treatment. Each factor's levels are numbered from 0 without gaps.
#[derive(Clone, Copy, Debug)]
pub struct AnovaCell<'a> {
    /// The level of the first factor.
    pub benchmark: usize,
    /// The level of the second factor.
    pub treatment: usize,
    /// The values, at least one.
    pub values: &'a [f64],
}

/// A source of variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    /// Benchmarks differ from each other.
    Benchmark,
    /// Treatments differ from each other.
    Treatment,
    /// A treatment's effect depends on the benchmark.
    Interaction,
    /// Runs of one cell differ from each other.
    Residual,
}

/// One line of an ANOVA table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AnovaRow {
    /// The source of variance.
    pub source: Source,
    /// Its degrees of freedom.
    pub df: usize,
    /// Its sum of squares.
    pub ss: f64,
    /// Its share of the total sum of squares (η²). With unequal cells the shares need not add up to 1.
    pub share: f64,
    /// The F statistic; absent for the residual, and when the residual has no variance.
    pub f: Option<f64>,
    /// The p-value of `f`.
    pub p: Option<f64>,
}

/// The result of an F test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct FTest {
    /// The statistic.
    pub f: f64,
    /// The degrees of freedom of its numerator and denominator.
    pub df: [usize; 2],
    /// The p-value.
    pub p: f64,
}

/// Tests whether groups, none of them empty, have the same mean.
pub fn one_way_anova(groups: &[&[f64]]) -> Result<FTest, Untestable> {
    require(2, groups.len())?;
    require(groups.len() + 1, groups.iter().map(|group| group.len()).sum())?;
    let cells =
        groups.iter().enumerate().map(|(treatment, values)| AnovaCell { benchmark: 0, treatment, values });
    match two_way_anova(&cells.collect::<Vec<_>>())?[..] {
        [AnovaRow { f: Some(f), p: Some(p), df, .. }, residual] => Ok(FTest { f, df: [df, residual.df], p }),
        _ => Err(Untestable::ZeroVariance),
    }
}

/// Tests whether groups have the same spread: an ANOVA of distances from each group's median.
pub fn brown_forsythe(groups: &[&[f64]]) -> Result<FTest, Untestable> {
    // Two values are always equally far from their median.
    require(3, groups.iter().map(|group| group.len()).min().unwrap_or(0))?;
    let distances = |group: &&[f64]| {
        let centre = median(group);
        group.iter().map(|value| (value - centre).abs()).collect::<Vec<_>>()
    };
    let distances: Vec<_> = groups.iter().map(distances).collect();
    one_way_anova(&distances.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// A cell reduced to what the fit needs.
#[derive(Clone, Copy)]
struct Point {
    /// The benchmark and the treatment.
    levels: [usize; 2],
    weight: f64,
    mean: f64,
}

/// The ANOVA table of benchmarks × treatments. Cells may be unequal or missing; a source without
/// degrees of freedom, such as `benchmark` when there is one, has no row.
pub fn two_way_anova(cells: &[AnovaCell<'_>]) -> Result<Vec<AnovaRow>, Untestable> {
    let runs: usize = cells.iter().map(|cell| cell.values.len()).sum();
    require(2, runs)?;
    let (points, within) = reduce(cells);
    let counts = [0, 1].map(|factor| points.iter().map(|point| point.levels[factor] + 1).max().unwrap_or(0));
    if counts[0].min(counts[1]) > LEVEL_LIMIT {
        return Err(Untestable::TooMany { limit: LEVEL_LIMIT });
    }
    let grand = points.iter().map(|point| point.weight * point.mean).sum::<f64>() / runs as f64;
    let total = within + points.iter().map(|point| point.weight * (point.mean - grand).powi(2)).sum::<f64>();
    if total <= 0.0 {
        return Err(Untestable::ZeroVariance);
    }
    let (fitted, rank) = fit_additive(&points, counts);
    let distance_from_fit = |other: &dyn Fn(&Point) -> f64| -> f64 {
        points.iter().zip(&fitted).map(|(point, fit)| point.weight * (fit - other(point)).powi(2)).sum()
    };
    let [by_benchmark, by_treatment] = [0, 1].map(|factor| level_means(&points, factor, counts[factor]));
    let effects = [
        (Source::Benchmark, rank - counts[1], distance_from_fit(&|point| by_treatment[point.levels[1]])),
        (Source::Treatment, rank - counts[0], distance_from_fit(&|point| by_benchmark[point.levels[0]])),
        (Source::Interaction, points.len() - rank, distance_from_fit(&|point| point.mean)),
    ];
    let df = runs - points.len();
    let residual =
        AnovaRow { source: Source::Residual, df, ss: within, share: within / total, f: None, p: None };
    let row = |(source, df, ss): (Source, usize, f64)| {
        // A residual that is only rounding error would make any F enormous.
        let f = (residual.share > 1e-28).then(|| ss / df as f64 / (within / residual.df as f64));
        let p = f.map(|f| f_tail(f, df as f64, residual.df as f64));
        AnovaRow { source, df, ss, share: ss / total, f, p }
    };
    Ok(effects.into_iter().filter(|effect| effect.1 > 0).map(row).chain([residual]).collect())
}

/// The cells as points, and the sum of squares within them. Values are measured from the first one, so
/// that large constant digits cost no precision.
fn reduce(cells: &[AnovaCell<'_>]) -> (Vec<Point>, f64) {
    let origin = cells.iter().find_map(|cell| cell.values.first()).copied().unwrap_or(0.0);
    let mut within = 0.0;
    let point = |cell: &AnovaCell<'_>| {
        let shifted: Vec<_> = cell.values.iter().map(|value| value - origin).collect();
        within += squared_deviations(&shifted);
        Point { levels: [cell.benchmark, cell.treatment], weight: shifted.len() as f64, mean: mean(&shifted) }
    };
    (cells.iter().map(point).collect(), within)
}

fn level_means(points: &[Point], factor: usize, count: usize) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); count];
    for point in points {
        let (sum, weight) = &mut sums[point.levels[factor]];
        *sum += point.weight * point.mean;
        *weight += point.weight;
    }
    sums.into_iter().map(|(sum, weight)| sum / weight).collect()
}

/// The least-squares fit of "benchmark effect + treatment effect" at each point, and the model's rank.
///
/// The factor with more levels is absorbed by centring within each of them, which leaves a small system.
fn fit_additive(points: &[Point], counts: [usize; 2]) -> (Vec<f64>, usize) {
    let (large, small) = if counts[0] >= counts[1] { (0, 1) } else { (1, 0) };
    let centres = level_means(points, large, counts[large]);
    let mut blocks = vec![Vec::new(); counts[large]];
    points.iter().for_each(|point| blocks[point.levels[large]].push(point));
    let size = counts[small];
    let mut equations = vec![vec![0.0; size + 1]; size];
    for (block, centre) in blocks.iter().zip(&centres) {
        let block_weight: f64 = block.iter().map(|point| point.weight).sum();
        for point in block {
            let equation = &mut equations[point.levels[small]];
            equation[point.levels[small]] += point.weight;
            equation[size] += point.weight * (point.mean - centre);
            block.iter().for_each(|other| {
                equation[other.levels[small]] -= point.weight * other.weight / block_weight
            });
        }
    }
    let (effects, rank) = solve(equations);
    let effect_points: Vec<_> =
        points.iter().map(|point| Point { mean: effects[point.levels[small]], ..*point }).collect();
    let mean_effects = level_means(&effect_points, large, counts[large]);
    let fit = |point: &Point| centres[point.levels[large]] + point.mean - mean_effects[point.levels[large]];
    (effect_points.iter().map(fit).collect(), counts[large] + rank)
}

/// Solves positive semi-definite equations, each with its right-hand side last, and counts their rank.
/// An unknown that the others determine is set to zero.
fn solve(mut equations: Vec<Vec<f64>>) -> (Vec<f64>, usize) {
    // Coefficients are sums of run counts, so a real pivot is far above this and a rounded zero far below.
    const SMALLEST_PIVOT: f64 = 1e-5;
    let size = equations.len();
    let mut pivots = Vec::new();
    for column in 0..size {
        let pivot = equations[column].clone();
        if pivot[column] > SMALLEST_PIVOT {
            pivots.push(column);
            for equation in &mut equations[column + 1..] {
                let factor = equation[column] / pivot[column];
                equation.iter_mut().zip(&pivot).for_each(|(entry, above)| *entry -= factor * above);
            }
        }
    }
    let mut solution = vec![0.0; size];
    for &column in pivots.iter().rev() {
        let equation = &equations[column];
        let known: f64 = (column + 1..size).map(|other| equation[other] * solution[other]).sum();
        solution[column] = (equation[size] - known) / equation[column];
    }
    (solution, pivots.len())
}
