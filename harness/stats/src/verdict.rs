//! From an interval to one word.

use serde::Serialize;

use crate::{Ratio, RatioInterval};

/// The change, either way, that is too small to matter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Margin(f64);

impl Default for Margin {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Margin {
    /// A margin of at least 0 and under 100 percent.
    pub fn from_percent(percent: f64) -> Option<Self> {
        (0.0..100.0).contains(&percent).then_some(Self(percent))
    }

    /// The margin in percent.
    pub fn percent(self) -> f64 {
        self.0
    }

    /// The ratios that count as no change.
    pub fn interval(self) -> RatioInterval {
        RatioInterval { low: Ratio(1.0 - self.0 / 100.0), high: Ratio(1.0 + self.0 / 100.0) }
    }

    /// How narrow an interval around `log_ratio` has to be, on each side, to yield a verdict.
    pub fn deciding_distance(self, log_ratio: f64) -> f64 {
        let RatioInterval { low, high } = self.interval();
        log_ratio.abs().max((high.0.ln() - log_ratio).min(log_ratio - low.0.ln()))
    }
}

/// What the data say of a treatment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// It is better than the baseline.
    Faster,
    /// It is worse than the baseline.
    Slower,
    /// It differs by less than the margin.
    Equivalent,
    /// The data cannot tell.
    Inconclusive,
}

impl Verdict {
    /// The verdict on a metric for which lower is better.
    pub fn of(interval: RatioInterval, margin: Margin) -> Self {
        // Without noise, as under the model, relinking alone gives a significant difference of some thousandths of a percent.
        let negligible = Margin(margin.0 / 20.0).interval();
        if negligible.contains(interval.low) && negligible.contains(interval.high) {
            Self::Equivalent
        } else if interval.high < Ratio(1.0) {
            Self::Faster
        } else if interval.low > Ratio(1.0) {
            Self::Slower
        } else if margin.interval().contains(interval.low) && margin.interval().contains(interval.high) {
            Self::Equivalent
        } else {
            Self::Inconclusive
        }
    }

    /// The verdict on the same ratio if higher is better.
    #[must_use]
    pub fn reversed(self) -> Self {
        match self {
            Self::Faster => Self::Slower,
            Self::Slower => Self::Faster,
            other => other,
        }
    }

    /// Whether it claims a difference.
    pub fn is_difference(self) -> bool {
        matches!(self, Self::Faster | Self::Slower)
    }
}
