//! Ratios of a treatment to a baseline, with their intervals.

use serde::Serialize;

use crate::summary::{mean, squared_deviations};
use crate::{Estimate, Inference, TRIM, Untestable, require};

/// The fewest rounds for a [`crossover`], and the fewest of each order. Chance almost never fails the second: falling
/// back to another test whenever the orders are uneven would pick the very rounds that mislead it.
const FEWEST_TO_CROSS: [usize; 2] = [25, 5];

/// Treatment ÷ baseline.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct Ratio(pub f64);

impl Ratio {
    /// The change from the baseline, in percent.
    pub fn percent(self) -> f64 {
        (self.0 - 1.0) * 100.0
    }
}

/// The two ends of a ratio's 95% interval. In JSON it is a list.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "[Ratio; 2]")]
pub struct RatioInterval {
    /// The lower end.
    pub low: Ratio,
    /// The upper end.
    pub high: Ratio,
}

impl RatioInterval {
    /// Whether `ratio` lies in the interval.
    pub fn contains(&self, ratio: Ratio) -> bool {
        self.low <= ratio && ratio <= self.high
    }

    fn bounded([low, high]: [f64; 2]) -> Option<Self> {
        (low.is_finite() && high.is_finite()).then_some(Self { low: Ratio(low), high: Ratio(high) })
    }
}

impl From<RatioInterval> for [Ratio; 2] {
    fn from(interval: RatioInterval) -> Self {
        [interval.low, interval.high]
    }
}

/// Whether the values of two samples belong together by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The samples are equally long, and values at one position share a round.
    Paired,
    /// The samples are independent.
    Unpaired,
}

impl Pairing {
    /// The share to trim at each end when the smaller sample has `n` values. Fewer than five pairs have
    /// nothing to trim, and Yuen's test raises too many false alarms when a small sample meets a large one.
    pub fn trim_for(self, n: usize) -> f64 {
        let fewest = if self == Self::Paired { 5 } else { 10 };
        if n < fewest { 0.0 } else { TRIM }
    }
}

/// A ratio, its interval and its p-value against 1, all from one estimator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct RatioTest {
    /// The estimate; absent if the baseline is zero.
    pub ratio: Option<Ratio>,
    /// The 95% interval; absent if the data do not bound it.
    pub ci: Option<RatioInterval>,
    /// The p-value; absent if no test could run.
    pub p: Option<f64>,
}

impl RatioTest {
    /// The test of a ratio whose logarithm was estimated.
    pub fn from_log(estimate: &Estimate, inference: Inference) -> Self {
        Self {
            ratio: Some(Ratio(estimate.value.exp())),
            ci: RatioInterval::bounded(estimate.interval(inference).map(f64::exp)),
            p: Some(estimate.p(inference)),
        }
    }
}

/// Estimates the logarithm of treatment ÷ baseline, without the share `trim` at each end.
pub fn log_ratio(
    baseline: &[f64],
    treatment: &[f64],
    pairing: Pairing,
    trim: f64,
) -> Result<Estimate, Untestable> {
    if baseline.iter().chain(treatment).any(|&value| value <= 0.0) {
        return Err(Untestable::NotPositive);
    }
    let estimate = match pairing {
        Pairing::Paired => {
            let logs: Vec<_> = baseline.iter().zip(treatment).map(|(a, b)| (b / a).ln()).collect();
            Estimate::one_sample(&logs, trim)
        }
        Pairing::Unpaired => {
            // Dividing first keeps the digits of large counts that differ by little.
            let origin = mean(baseline);
            let logs = |values: &[f64]| values.iter().map(|value| (value / origin).ln()).collect::<Vec<_>>();
            Estimate::welch(&logs(baseline), &logs(treatment), trim)
        }
    };
    estimate.and_then(with_noise)
}

/// Estimates the trimmed logarithm of treatment ÷ baseline from rounds of positive values, as in a crossover trial.
///
/// The command that starts a round finds colder caches than the other. That cost would count as noise, so the rounds
/// in which the baseline `was_first` and the others are averaged apart, and then together.
pub fn crossover(baseline: &[f64], treatment: &[f64], was_first: &[bool]) -> Result<Estimate, Untestable> {
    let logs = |order: bool, sign: f64| -> Vec<f64> {
        let rounds =
            baseline.iter().zip(treatment).zip(was_first).filter(|(_, was_first)| **was_first == order);
        rounds.map(|((a, b), _)| sign * (b / a).ln() / 2.0).collect()
    };
    let (one, other) = (logs(true, -1.0), logs(false, 1.0));
    require(FEWEST_TO_CROSS[0], one.len() + other.len())?;
    require(FEWEST_TO_CROSS[1], one.len().min(other.len()))?;
    Estimate::welch(&one, &other, TRIM).and_then(with_noise)
}

/// Quotients that are equal on paper can differ in their last bit.
fn with_noise(estimate: Estimate) -> Result<Estimate, Untestable> {
    if estimate.standard_error > f64::EPSILON { Ok(estimate) } else { Err(Untestable::ZeroVariance) }
}

/// The ratio of arithmetic means with Fieller's interval, for samples with zeros but no negative value.
///
/// The interval holds each `r` for which a t-test accepts `treatment - r × baseline = 0`, so it excludes
/// 1 exactly when the t-test on the differences rejects.
pub fn ratio_of_means(
    baseline: &[f64],
    treatment: &[f64],
    pairing: Pairing,
    inference: Inference,
) -> Result<RatioTest, Untestable> {
    let difference = match pairing {
        Pairing::Paired => {
            let differences: Vec<_> = baseline.iter().zip(treatment).map(|(a, b)| b - a).collect();
            Estimate::one_sample(&differences, 0.0)
        }
        Pairing::Unpaired => Estimate::welch(baseline, treatment, 0.0),
    }?;
    let variance = |values: &[f64]| squared_deviations(values) / (values.len() * (values.len() - 1)) as f64;
    let (a, b, variance_a, variance_b) =
        (mean(baseline), mean(treatment), variance(baseline), variance(treatment));
    let covariance = (variance_a + variance_b - difference.standard_error.powi(2)) / 2.0;
    let critical = inference.critical(difference.df).powi(2);
    let square = a * a - critical * variance_a;
    let linear = a * b - critical * covariance;
    let root = (linear * linear - square * (b * b - critical * variance_b)).max(0.0).sqrt();
    let ends = [((linear - root) / square).max(0.0), (linear + root) / square];
    Ok(RatioTest {
        ratio: (a > 0.0).then(|| Ratio(b / a)),
        ci: RatioInterval::bounded(ends).filter(|_| square > 0.0),
        p: Some(difference.p(inference)),
    })
}
