//! What the subcommands that measure share: their flags, their progress, and how they end.

mod highlight;
mod presenting;
mod progress;

use std::num::NonZeroUsize;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gimbal_experiment::{Ending, Harness, MOST_ROUNDS, Selection, all_cores};
use gimbal_report::{Analysis, Options, analyze};
use gimbal_results::{Schedule, Seed};
use serde::Serialize;

pub use self::presenting::{DirectionFlags, Presentation, percentage};
pub use self::progress::Display;
use crate::failure::{Failure, Outcome, Status};

/// More workers than this would only exhaust the process's descriptors.
const MOST_JOBS: usize = 4096;

/// The flags of every subcommand that measures.
#[derive(clap::Args)]
pub struct Flags {
    /// How a native round runs: in short turns, which cancel the machine's noise, or as whole runs [default: auto]
    #[arg(long, value_name = "HOW", value_parser = ["auto", "turns", "whole"])]
    schedule: Option<String>,

    /// What times the benchmarks inside the program [default: auto]
    #[arg(long, value_name = "NAME", value_parser = one_of::<Harness>())]
    harness: Option<Harness>,

    /// Only the benchmarks inside the program whose names hold this regular expression
    #[arg(long, value_name = "REGEX")]
    filter: Option<String>,

    /// Builds or simulated runs at once [default: every core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    #[command(flatten)]
    pub presentation: Presentation,
}

/// What the JSON says of how the runs were made.
#[derive(Serialize)]
struct Making<T> {
    seed: Seed,
    ending: Ending,
    #[serde(flatten)]
    more: T,
}

/// Reads a number of rounds that is at least `least`.
pub fn rounds(least: u32) -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(i64::from(least)..=i64::from(MOST_ROUNDS))
}

/// Reads the name of one of a type's variants.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// Analyzes the runs of an outcome.
pub fn analysis(outcome: &gimbal_experiment::Outcome, metric: Option<String>) -> Result<Analysis, Failure> {
    if outcome.ending == Ending::Interrupted && outcome.data.runs.is_empty() {
        return Err(Failure::interrupted("interrupted before any run was measured"));
    }
    analyze(&outcome.data, &Options { metric, ..Options::default() }).map_err(Failure::input)
}

impl Flags {
    /// How many things may go at once.
    pub fn jobs(&self) -> NonZeroUsize {
        self.jobs.and_then(|jobs| NonZeroUsize::new(jobs.get().min(MOST_JOBS))).unwrap_or_else(all_cores)
    }

    /// The schedule, if the flag is given. It is `Some(None)` for `auto`.
    pub fn schedule(&self) -> Option<Option<Schedule>> {
        self.schedule.as_deref().map(|name| match name {
            "turns" => Some(Schedule::Turns),
            "whole" => Some(Schedule::Whole),
            _ => None,
        })
    }

    /// Applies `--harness` and `--filter`.
    pub fn select(&self, selection: &mut Selection) {
        selection.harness = self.harness.unwrap_or(selection.harness);
        selection.filter = self.filter.clone().or(selection.filter.take());
    }

    /// Shows progress. `shares_stderr` says that the programs write there too.
    pub fn display(&self, shares_stderr: bool) -> Display {
        Display::new(shares_stderr).styled(self.presentation.style)
    }

    /// Prints the result followed by `footer`, and decides the exit status. `more` is added to the JSON.
    pub fn finish(
        &self,
        outcome: &gimbal_experiment::Outcome,
        analysis: Analysis,
        footer: &str,
        more: impl Serialize,
    ) -> Outcome {
        let gimbal_experiment::Outcome { data, ending, seed } = outcome;
        let status = self.presentation.present(
            data,
            analysis,
            footer,
            Making { seed: *seed, ending: *ending, more },
        )?;
        Ok(if *ending == Ending::Interrupted { Status::interrupted() } else { status })
    }
}
