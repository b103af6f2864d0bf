//! A progress bar on a terminal, and an occasional line anywhere else.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use gimbal_experiment::{Extent, Progress};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::highlight::Style;
use crate::output;

/// The time between two lines in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(30);
const TEMPLATE: &str = "{prefix:<10.bold} {bar:28.cyan/dim} {wide_msg}";
const BAR_STEPS: f64 = 1000.0;

/// Shows progress on standard error. It draws only when told of a step, so it has no thread that
/// could disturb a run.
pub struct Display {
    is_terminal: bool,
    /// Whether only notes are shown.
    is_quiet: bool,
    phase: Option<Phase>,
}

struct Phase {
    name: String,
    extent: Extent,
    steps: u64,
    start: Instant,
    logged: Instant,
    bar: Option<ProgressBar>,
}

impl Display {
    /// `shares_stderr` says that the programs write there too, which would garble a bar.
    pub fn new(shares_stderr: bool) -> Self {
        Self { is_terminal: !shares_stderr && io::stderr().is_terminal(), is_quiet: false, phase: None }
    }

    /// Shows no progress if `style` has none.
    pub fn styled(self, style: Style) -> Self {
        Self { is_quiet: matches!(style, Style::Color | Style::Basic | Style::None), ..self }
    }

    /// Shows progress only as a bar, for work that has lines of its own.
    pub fn without_lines(self) -> Self {
        Self { is_quiet: self.is_quiet || !self.is_terminal, ..self }
    }
}

impl Phase {
    /// The share that is done, and words for what is left.
    fn status(&self) -> (f64, String) {
        let elapsed = self.start.elapsed();
        match self.extent {
            Extent::Steps(total) if self.steps == 0 => (0.0, format!("0 of {total}")),
            Extent::Steps(total) => {
                let total = total.max(self.steps);
                let left = elapsed
                    .mul_f64((total - self.steps) as f64 / self.steps as f64)
                    .max(Duration::from_secs(1));
                (
                    self.steps as f64 / total as f64,
                    format!("{} of {total}, about {} left", self.steps, HumanDuration(left)),
                )
            }
            Extent::AtMost(budget) if elapsed >= budget => {
                (1.0, "finishing the rounds that a verdict needs".into())
            }
            Extent::AtMost(budget) => (
                elapsed.div_duration_f64(budget),
                format!("at most {} left", HumanDuration(budget - elapsed)),
            ),
        }
    }

    fn show(&mut self, detail: &str) {
        let (share, status) = self.status();
        let message = if detail.is_empty() { status } else { format!("{status} ({detail})") };
        if let Some(bar) = &self.bar {
            bar.update(|state| state.set_pos((share * BAR_STEPS) as u64));
            bar.set_message(message);
        } else if self.steps == 0 || self.logged.elapsed() >= LOG_INTERVAL {
            self.logged = Instant::now();
            output::note(format_args!("{}: {message}", self.name));
        }
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Progress for Display {
    fn begin(&mut self, phase: &str, extent: Extent) {
        self.phase = None;
        if self.is_quiet {
            return;
        }
        let style = ProgressStyle::with_template(TEMPLATE).ok().filter(|_| self.is_terminal);
        let bar = style.map(|style| {
            ProgressBar::new(BAR_STEPS as u64)
                .with_style(style.progress_chars("━╸─"))
                .with_prefix(phase.to_owned())
        });
        let now = Instant::now();
        self.phase
            .insert(Phase { name: phase.to_owned(), extent, steps: 0, start: now, logged: now, bar })
            .show("");
    }

    fn advance(&mut self, detail: &str) {
        if let Some(phase) = &mut self.phase {
            phase.steps += 1;
            phase.show(detail);
        }
    }

    fn note(&mut self, message: &str) {
        match self.phase.as_ref().and_then(|phase| phase.bar.as_ref()) {
            Some(bar) => bar.suspend(|| output::note(message)),
            None => output::note(message),
        }
    }
}
