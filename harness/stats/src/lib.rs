//! Statistical tests and estimators, as pure functions.
//!
//! Samples are slices of finite numbers in run order, and nothing here reorders a caller's data. A test
//! that cannot run returns an [`Untestable`] that says why; none returns NaN. All p-values are two-sided.
//!
//! ```
//! use gimbal_stats::{Inference, Margin, Pairing, RatioTest, Verdict, log_ratio};
//!
//! let (old, new) = ([1.00, 1.20, 0.90, 1.10], [1.05, 1.27, 0.94, 1.16]);
//! let estimate = log_ratio(&old, &new, Pairing::Paired, 0.0)?;
//! let interval = RatioTest::from_log(&estimate, Inference::Fixed).ci.unwrap();
//! assert_eq!(Verdict::of(interval, Margin::default()), Verdict::Slower);
//! # Ok::<(), gimbal_stats::Untestable>(())
//! ```

mod anova;
mod correlation;
mod distribution;
mod drift;
mod estimate;
mod holm;
mod normality;
mod rank;
mod ratio;
mod summary;
mod tail;
mod uniformity;
mod verdict;

pub use anova::{AnovaCell, AnovaRow, FTest, Source, brown_forsythe, one_way_anova, two_way_anova};
pub use correlation::correlation;
pub use distribution::normal_quantile;
pub use drift::{Drift, drift};
pub use estimate::{ALPHA, Estimate, FIRST_LOOK, Inference, TRIM};
pub use holm::holm;
pub use normality::{SHAPIRO_WILK_LIMIT, ShapiroWilk, shapiro_wilk};
pub use rank::{mann_whitney, wilcoxon};
pub use ratio::{Pairing, Ratio, RatioInterval, RatioTest, crossover, log_ratio, ratio_of_means};
pub use summary::{Summary, mean, median};
pub use tail::{Outliers, ROUNDS_TO_SEE_TAIL, log_ratio_of_means};
pub use uniformity::{bonferroni, fair_coin, uniformity, unrelated};
pub use verdict::{Margin, Verdict};

/// Why a test cannot run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Untestable {
    /// There are too few values.
    #[error("it needs at least {needed} values, and n = {found}")]
    TooFew {
        /// The fewest that would do.
        needed: usize,
        /// How many there are.
        found: usize,
    },
    /// There are more values than the method holds for.
    #[error("it holds for at most {limit} values")]
    TooMany {
        /// The most that would do.
        limit: usize,
    },
    /// There is no noise to judge a difference against.
    #[error("the values have zero variance")]
    ZeroVariance,
    /// A value has no logarithm.
    #[error("a value is zero or negative, and has no logarithm")]
    NotPositive,
}

fn require(needed: usize, found: usize) -> Result<(), Untestable> {
    if found < needed { Err(Untestable::TooFew { needed, found }) } else { Ok(()) }
}
