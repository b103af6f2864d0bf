//! The result at a glance: the verdict first, and then a few lines.

use std::collections::BTreeMap;

use gimbal_results::Schedule;
use gimbal_stats::{Margin, Verdict};

use super::section::{Section, qualified_verdict};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::format::{self, ABSENT, plain};
use crate::{Analysis, Comparison, Method, Sample};

/// One benchmark with more comparisons than this gets a table, not a paragraph for each.
const MOST_PARAGRAPHS: usize = 4;

impl Analysis {
    /// The verdicts for a terminal. Warnings are not part of it, since they go to standard error.
    pub fn summary(&self) -> String {
        let sections = self.sections();
        let block = |section: &Section<'_>| {
            let title = if sections.len() > 1 {
                plain(&format!("[{}]", section.scope)) + "\n"
            } else {
                String::new()
            };
            title + &section.summary(self.margin)
        };
        let schedule = self.schedule_sentence().map(|sentence| plain(&sentence) + "\n").unwrap_or_default();
        sections.iter().map(block).collect::<Vec<_>>().join("\n") + &schedule
    }

    /// Says how the native rounds shared the machine, and why.
    pub(crate) fn schedule_sentence(&self) -> Option<String> {
        let first = self.schedules.first()?;
        let whole: Vec<_> = self.schedules.iter().filter(|each| each.schedule == Schedule::Whole).collect();
        let Some(example) = whole.first().filter(|_| whole.len() < self.schedules.len()) else {
            return Some(format!("Schedule: {}, because {}.", first.schedule, first.reason));
        };
        let names = format::list(whole.iter().map(|each| &each.benchmark), 3);
        Some(format!("Schedule: turns, but whole runs for {names}, because {}.", example.reason))
    }
}

impl Section<'_> {
    fn summary(&self, margin: Margin) -> String {
        match (&self.comparisons[..], &self.samples[..]) {
            ([], [only]) => self.alone(only),
            ([], _) => format!(
                "{}\n{}",
                plain(&self.scope.to_string()),
                self.sample_table().without("normality p").text()
            ),
            (few, _) if few.len() <= MOST_PARAGRAPHS && !self.has_several_benchmarks() => {
                few.iter().map(|comparison| self.paragraph(comparison, margin)).collect()
            }
            _ => {
                self.headlines(margin).iter().map(|line| plain(line) + "\n").collect::<String>()
                    + "\n"
                    + &self.short_table().text()
            }
        }
    }

    fn alone(&self, sample: &Sample) -> String {
        let [mean, median, min, max] =
            [sample.mean, sample.median, sample.min, sample.max].map(|value| self.quantity(value));
        let spread = sample.sd.map(|sd| format!(" ± {}", self.quantity(sd))).unwrap_or_default();
        let (name, metric, n) = (plain(&sample.treatment), &self.scope.metric, sample.n);
        format!(
            "{name}: {mean}{spread} {metric} (mean and standard deviation)\n  median {median}, from {min} to {max}, in {n} runs\n"
        )
    }

    fn paragraph(&self, comparison: &Comparison, margin: Margin) -> String {
        let ratio = format::ratio_with_interval(comparison.ratio, comparison.ci);
        let unit = if comparison.paired { "round" } else { "run" };
        let mut lines = vec![format!("ratio {ratio}, from {}", format::count(comparison.n, unit))];
        let means = self.means();
        let mean = |name: &String| format!("{name} {}", means[&(&comparison.benchmark, name)]);
        lines.push(format!("means: {}, {}", mean(&comparison.baseline), mean(&comparison.treatment)));
        lines.extend(comparison.remarks());
        let details: String = lines.iter().map(|line| format!("  {}\n", plain(line))).collect();
        format!("{}\n{details}", plain(&comparison.sentence(margin)))
    }

    /// Each sample's mean, by benchmark and treatment.
    fn means(&self) -> BTreeMap<(&String, &String), String> {
        self.samples
            .iter()
            .map(|sample| ((&sample.benchmark, &sample.treatment), self.quantity(sample.mean)))
            .collect()
    }

    /// A sentence for each treatment of a suite, or one for all the treatments of one benchmark.
    pub fn headlines(&self, margin: Margin) -> Vec<String> {
        let count = |all: &[&Comparison], name: fn(&Comparison) -> &String| {
            let part = |verdict: Verdict| {
                let judged: Vec<_> =
                    all.iter().filter(|one| one.verdict == verdict && !one.fails_holm()).collect();
                let change = |one: &&&Comparison| format!("{} {}", name(one), one.signed_change());
                match verdict {
                    _ if judged.is_empty() => None,
                    Verdict::Equivalent => Some(format!("{} within {}%", judged.len(), margin.percent())),
                    _ => Some(format!(
                        "{} {verdict} ({})",
                        judged.len(),
                        format::list(judged.iter().map(change), 3)
                    )),
                }
            };
            let open =
                all.iter().filter(|one| one.verdict == Verdict::Inconclusive || one.fails_holm()).count();
            let parts = [Verdict::Slower, Verdict::Faster, Verdict::Equivalent].into_iter().filter_map(part);
            format::list(parts.chain((open > 0).then(|| format!("{open} inconclusive"))), 4)
        };
        let Some(Comparison { baseline, scope, .. }) = self.comparisons.first() else { return Vec::new() };
        if !self.has_several_benchmarks() {
            return vec![format!(
                "Against {baseline}, by {}: {}",
                scope.metric,
                count(&self.comparisons, |one| &one.treatment)
            )];
        }
        let mut by_treatment = self.comparisons.clone();
        by_treatment.sort_by_key(|one| &one.treatment);
        let headline = |all: &[&Comparison]| {
            format!(
                "{} against {baseline}, by {}: {}",
                all[0].treatment,
                scope.metric,
                count(all, |one| &one.benchmark)
            )
        };
        by_treatment.chunk_by(|a, b| a.treatment == b.treatment).map(headline).collect()
    }

    fn short_table(&self) -> Table {
        let means = self.means();
        let row = |one: &&Comparison| {
            let [ratio, interval] = format::ratio_and_interval(one.ratio, one.ci);
            let [before, after] =
                [&one.baseline, &one.treatment].map(|name| means[&(&one.benchmark, name)].clone());
            vec![
                one.benchmark.clone(),
                one.treatment.clone(),
                before,
                after,
                ratio,
                interval,
                one.n.to_string(),
                qualified_verdict(one),
            ]
        };
        let mut columns = vec![("benchmark", Left), ("treatment", Left)];
        columns.extend(["baseline", "mean", "ratio", "95% interval", "n"].map(|name| (name, Right)));
        columns.push(("verdict", Left));
        let table = Table { columns, rows: self.comparisons.iter().map(row).collect() };
        table.without_constant(if self.has_several_benchmarks() { "treatment" } else { "benchmark" })
    }
}

impl Comparison {
    /// Whether a difference is no longer significant once the other comparisons are allowed for.
    pub fn fails_holm(&self) -> bool {
        self.verdict.is_difference() && self.p_adjusted.is_some_and(|p| p >= gimbal_stats::ALPHA)
    }

    /// The change in percent, such as `+3.1%`.
    pub fn signed_change(&self) -> String {
        let signed =
            |percent: f64| format!("{}{}", if percent < 0.0 { '−' } else { '+' }, format::percent(percent));
        self.ratio.map_or_else(|| ABSENT.to_owned(), |ratio| signed(ratio.percent()))
    }

    /// What a reader must know beside the verdict and its ratio.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let show = |ratio| format::ratio_with_interval(ratio, None);
        let remarks = [
            (self.test == Method::TailT).then(|| {
                format!(
                    "some runs differ from the rest, so this is the ratio of means; the typical run's is {}",
                    show(self.typical.test.ratio)
                )
            }),
            self.unrandomized_ratio.map(|ratio| {
                format!(
                    "randomization costs one side more than the other; without it the ratio is {}",
                    show(Some(ratio))
                )
            }),
            self.fails_holm().then(|| {
                "this does not hold after Holm's correction for the number of comparisons".to_owned()
            }),
            self.note.clone().filter(|_| self.test == Method::None),
        ];
        remarks.into_iter().flatten().collect()
    }
}
