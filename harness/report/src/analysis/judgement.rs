//! Chooses the estimator that two samples allow, and draws the verdict from it.

use std::borrow::Cow;
use std::fmt;

use gimbal_results::{EngineKind, Metric, Modelled, Run, Unit};
use gimbal_stats::{
    ALPHA, Estimate, Inference, Margin, Outliers, Pairing, ROUNDS_TO_SEE_TAIL, Ratio, RatioInterval,
    RatioTest, Untestable, Verdict, crossover, log_ratio, log_ratio_of_means, mean, ratio_of_means,
};
use serde::Serialize;

use super::grouping::Series;
use super::{Rules, Scope};

/// A mean must differ from the typical run with a p-value this small before that alone makes it the result.
const TAIL_ALPHA: f64 = 0.005;
/// This many more far-out runs than disturbances would explain overrule a typical run that is faster.
const TELLING_SURPLUS: f64 = 3.0;

/// The estimator behind a ratio, its interval and its p-value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The 20%-trimmed t-test on the rounds' log ratios.
    TrimmedPairedT,
    /// The same without trimming, for too few or too many equal values.
    PairedT,
    /// Yuen's 20%-trimmed test on logarithms, for data without rounds.
    TrimmedWelchT,
    /// The same without trimming.
    WelchT,
    /// A t-test on the ratio of arithmetic means, for a change that lives in a minority of the runs.
    TailT,
    /// A t-test on raw values with Fieller's interval, for data with zeros.
    RatioOfMeans,
    /// Every run of a count gave the same value.
    Exact,
    /// No test can run.
    None,
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::TrimmedPairedT => "20%-trimmed paired t-test on log ratios",
            Self::PairedT => "paired t-test on log ratios",
            Self::TrimmedWelchT => "20%-trimmed Welch (Yuen) t-test on logarithms",
            Self::WelchT => "Welch's t-test on logarithms",
            Self::TailT => "t-test on the ratio of means, since some runs differ from the rest",
            Self::RatioOfMeans => "t-test on raw values with Fieller's interval",
            Self::Exact => "exact counts",
            Self::None => "no test",
        })
    }
}

/// The result of one estimator, which need not be the headline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// The ratio, its interval and its p-value.
    #[serde(flatten)]
    pub test: RatioTest,
    /// The verdict that they would give.
    pub verdict: Verdict,
}

/// The values that a comparison rests on.
pub(super) struct Matched<'a> {
    pub baseline: Cow<'a, [f64]>,
    pub treatment: Cow<'a, [f64]>,
    pub pairing: Pairing,
    /// For each pair, whether the baseline started first. It is empty if that is unknown, or cannot matter.
    was_first: Vec<bool>,
    /// Why modelled cycles cannot stand for these commands' time, if they cannot.
    unpriced: Option<String>,
}

impl<'a> Matched<'a> {
    /// Pairs runs by round, unless that would lose most of the smaller sample.
    pub fn new(baseline: &'a Series<'_>, treatment: &'a Series<'_>) -> Self {
        let unpriced = super::unpriced::objection(&baseline.runs, &treatment.runs);
        let has_rounds = |series: &Series<'_>| {
            series.runs[0].round.is_some() && series.runs.is_sorted_by(|a, b| a.round < b.round)
        };
        if has_rounds(baseline) && has_rounds(treatment) {
            let pair = |(run, &value): (&&Run, &f64)| {
                let partner = treatment.runs.binary_search_by_key(&run.round, |other| other.round).ok()?;
                let is_simulated = run.cell.engine.is_some_and(EngineKind::is_simulated);
                let orders = run.order.zip(treatment.runs[partner].order).filter(|_| !is_simulated);
                Some((value, treatment.values[partner], orders.map(|(own, other)| own < other)))
            };
            let (first, second, was_first): (Vec<_>, Vec<_>, Vec<_>) =
                baseline.runs.iter().zip(&baseline.values).filter_map(pair).collect();
            if 2 * first.len() >= baseline.runs.len().min(treatment.runs.len()) {
                return Self {
                    baseline: first.into(),
                    treatment: second.into(),
                    pairing: Pairing::Paired,
                    was_first: was_first.into_iter().collect::<Option<_>>().unwrap_or_default(),
                    unpriced,
                };
            }
        }
        let (baseline, treatment) = (Cow::from(&baseline.values), Cow::from(&treatment.values));
        Self { baseline, treatment, pairing: Pairing::Unpaired, was_first: Vec::new(), unpriced }
    }

    /// The number of pairs, or the size of the smaller sample.
    pub fn n(&self) -> usize {
        self.baseline.len().min(self.treatment.len())
    }

    fn log_ratio(&self, trim: f64) -> Result<Estimate, Untestable> {
        log_ratio(&self.baseline, &self.treatment, self.pairing, trim)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.baseline.iter().chain(self.treatment.iter()).copied()
    }

    fn plain_ratio(&self) -> Option<Ratio> {
        let (baseline, treatment) = (mean(&self.baseline), mean(&self.treatment));
        (baseline > 0.0 && treatment >= 0.0).then(|| Ratio(treatment / baseline))
    }

    /// What the order of the means says, if lower is better.
    fn direction(&self) -> Verdict {
        match mean(&self.treatment) - mean(&self.baseline) {
            0.0 => Verdict::Equivalent,
            ..0.0 => Verdict::Faster,
            _ => Verdict::Slower,
        }
    }
}

/// The headline result of a comparison.
pub(super) struct Judgement {
    pub method: Method,
    pub test: RatioTest,
    pub verdict: Verdict,
    /// The logarithm of the ratio, if it was estimated.
    pub estimate: Option<Estimate>,
    pub mean_based: Option<Finding>,
    /// Why the usual test cannot run.
    pub note: Option<String>,
    /// The result for the typical run, before any allowance for a tail.
    pub typical: Finding,
    /// Whether a few slow runs of the treatment may be the start of a tail.
    pub may_have_tail: bool,
}

impl Judgement {
    fn new(method: Method, Finding { test, verdict }: Finding, note: Option<String>) -> Self {
        let typical = Finding { test, verdict };
        Self { method, test, verdict, estimate: None, mean_based: None, note, typical, may_have_tail: false }
    }

    /// Makes the ratio of means the result where the typical run does not stand for the time that users will spend.
    fn allow_for_tail(&mut self, matched: &Matched<'_>, scope: &Scope, rules: Rules) {
        let Matched { baseline, treatment, pairing, .. } = matched;
        let (Some(typical), Ok(means)) = (self.estimate, log_ratio_of_means(baseline, treatment, *pairing))
        else {
            return;
        };
        let inference = rules.inference.after(matched.n());
        let by_means = conclude(&means, inference, rules.margin, scope);
        let excess = Estimate { value: means.value - typical.value, ..means };
        let worse = scope.worsening(Ratio(2.0)).0.ln().signum();
        let surplus = Outliers::of(baseline, treatment, *pairing, worse).surplus();
        self.may_have_tail =
            surplus > 0.0 && Ratio((worse * excess.value).exp()).percent() > rules.margin.percent();
        let is_believed = match self.verdict {
            Verdict::Slower => by_means.verdict == Verdict::Slower,
            Verdict::Faster => surplus >= TELLING_SURPLUS,
            Verdict::Equivalent | Verdict::Inconclusive => true,
        };
        if self.may_have_tail && is_believed
            || matched.n() >= ROUNDS_TO_SEE_TAIL && excess.p(inference) < TAIL_ALPHA
        {
            (self.method, self.test, self.verdict) = (Method::TailT, by_means.test, by_means.verdict);
            (self.estimate, self.note, self.may_have_tail) = (Some(means), None, false);
        }
    }
}

fn conclude(estimate: &Estimate, inference: Inference, margin: Margin, scope: &Scope) -> Finding {
    let test = RatioTest::from_log(estimate, inference);
    Finding {
        test,
        verdict: test.ci.map_or(Verdict::Inconclusive, |ci| scope.orient(Verdict::of(ci, margin))),
    }
}

/// Judges a treatment against its baseline.
pub(super) fn judge(matched: &Matched<'_>, scope: &Scope, rules: Rules) -> Judgement {
    if matched.unpriced.is_some() && scope.metric == Metric::Modelled(Modelled::Cycles) {
        let test = RatioTest { ratio: None, ci: None, p: None };
        return Judgement::new(
            Method::None,
            Finding { test, verdict: Verdict::Inconclusive },
            matched.unpriced.clone(),
        );
    }
    let mut judgement = match matched.log_ratio(0.0) {
        Ok(untrimmed) => on_logarithms(matched, untrimmed, scope, rules),
        Err(_) if matched.n() < 2 => untested(matched, "n = 1, and a test needs at least 2 runs of each"),
        Err(_) if matched.values().any(|value| value < 0.0) => {
            untested(matched, "a value is negative, so it has no logarithm and a ratio means nothing")
        }
        Err(Untestable::NotPositive) => {
            with_zeros(matched, scope, rules).unwrap_or_else(|| without_noise(matched, scope))
        }
        Err(_) => without_noise(matched, scope),
    };
    judgement.allow_for_tail(matched, scope, rules);
    if judgement.verdict == Verdict::Equivalent && matched.n() < ROUNDS_TO_SEE_TAIL {
        judgement.verdict = Verdict::Inconclusive;
    }
    judgement
}

fn on_logarithms(matched: &Matched<'_>, untrimmed: Estimate, scope: &Scope, rules: Rules) -> Judgement {
    let conclude = |estimate| conclude(estimate, rules.inference.after(matched.n()), rules.margin, scope);
    let trim = matched.pairing.trim_for(matched.n());
    let by_order = crossover(&matched.baseline, &matched.treatment, &matched.was_first);
    let trimmed = (trim > 0.0).then(|| by_order.or_else(|_| matched.log_ratio(trim)));
    let note = matches!(trimmed, Some(Err(_))).then(|| {
        "most values are equal, which leaves a trimmed test zero variance, so none is trimmed".to_owned()
    });
    let trimmed = trimmed.and_then(Result::ok);
    let method = match (matched.pairing, trimmed) {
        (Pairing::Paired, Some(_)) => Method::TrimmedPairedT,
        (Pairing::Paired, None) => Method::PairedT,
        (Pairing::Unpaired, Some(_)) => Method::TrimmedWelchT,
        (Pairing::Unpaired, None) => Method::WelchT,
    };
    let estimate = trimmed.unwrap_or(untrimmed);
    let judgement = Judgement::new(method, conclude(&estimate), note);
    Judgement { estimate: Some(estimate), mean_based: Some(conclude(&untrimmed)), ..judgement }
}

fn with_zeros(matched: &Matched<'_>, scope: &Scope, rules: Rules) -> Option<Judgement> {
    let inference = rules.inference.after(matched.n());
    let test = ratio_of_means(&matched.baseline, &matched.treatment, matched.pairing, inference).ok()?;
    let verdict = scope.orient(match test.ci {
        Some(ci) => Verdict::of(ci, rules.margin),
        None if test.p? < ALPHA => matched.direction(),
        None => Verdict::Inconclusive,
    });
    let note = "a value is zero and has no logarithm, so the arithmetic means are compared instead";
    Some(Judgement::new(Method::RatioOfMeans, Finding { test, verdict }, Some(note.into())))
}

/// A count that never varies is known exactly. A time that never varies was read from a coarse clock.
fn without_noise(matched: &Matched<'_>, scope: &Scope) -> Judgement {
    let is_size = scope.metric.unit().symbol().ends_with("bytes");
    if !matches!(scope.metric.unit(), Unit::Count | Unit::Bytes) && !is_size {
        return untested(matched, "the values have zero variance, as from too coarse a clock or rounding");
    }
    let ratio = matched.plain_ratio();
    let test = RatioTest { ratio, ci: ratio.map(|ratio| RatioInterval { low: ratio, high: ratio }), p: None };
    let zero = if ratio.is_none() { "; the baseline is zero, so there is no ratio" } else { "" };
    let note =
        format!("no test can run on zero variance, and none is needed: every run gave the same result{zero}");
    Judgement::new(Method::Exact, Finding { test, verdict: scope.orient(matched.direction()) }, Some(note))
}

fn untested(matched: &Matched<'_>, reason: &str) -> Judgement {
    let test = RatioTest { ratio: matched.plain_ratio(), ci: None, p: None };
    Judgement::new(
        Method::None,
        Finding { test, verdict: Verdict::Inconclusive },
        Some(format!("no test can run: {reason}")),
    )
}
