//! Presents how two commands differ: the answer in a sentence, and then each function behind it.

use gimbal_results::explanation::{Caller, Cause, Change, Difference, FunctionChange, LineChange};

use super::part::{Part, section, signed_share};
use super::words;
use crate::format::{grouped, list};

/// How many callers and lines of a function are shown.
const MOST_DETAILS: usize = 3;
/// A function is the main cause if it has this share of the whole change.
const MAIN_SHARE: f64 = 0.5;
/// Beside the largest change, one with less than this share of it is not worth reading.
const LEAST_SHARE: f64 = 0.05;

/// A difference, with what is needed to put it in words.
pub(super) struct Contrast<'a> {
    pub difference: &'a Difference,
    pub commands: [&'a str; 2],
    /// The modelled machine, unless the runs were native.
    pub machine: Option<&'a str>,
    /// The first command's time.
    pub baseline: f64,
}

impl Contrast<'_> {
    pub fn parts(&self, top: usize) -> Vec<Part> {
        let [old, new] = self.commands;
        let how = self.machine.map_or("sampled natively".into(), |machine| format!("modelled on {machine}"));
        let layouts = self.difference.layouts.map(|count| format!(", {count} layouts")).unwrap_or_default();
        let mut parts = vec![Part::Title(format!("Why `{new}` differs from `{old}` ({how}{layouts})"))];
        parts.push(Part::Paragraph(self.overall()));
        parts.extend(self.main_cause().map(Part::Paragraph));
        let listed: Vec<_> = self.listed().take(top).map(|function| self.function(function)).collect();
        let legend =
            "Each function's own time, in percent of the first command's, with 95% intervals across layouts.";
        let legend = (!listed.is_empty()).then(|| Part::Paragraph(legend.into()));
        parts.extend(section("What changed", listed.into_iter().chain(legend)));
        parts
    }

    /// Whether one of the `top` functions changed because of where things lie in memory.
    pub fn blames_placement(&self, top: usize) -> bool {
        self.listed()
            .take(top)
            .any(|function| matches!(function.cause, Some(Cause::Aliasing | Cause::Conflicts)))
    }

    /// The functions that clearly changed, and by enough to matter.
    fn listed(&self) -> impl Iterator<Item = &FunctionChange> {
        let clear = || self.difference.functions.iter().filter(|function| function.total.is_clear());
        let size = |function: &FunctionChange| function.total.amount.value().abs();
        let least = LEAST_SHARE * clear().map(size).fold(0.0, f64::max);
        clear().filter(move |function| size(function) >= least)
    }

    fn change(&self, change: Change) -> String {
        let [value, low, high] = [change.amount.value(), change.ci[0], change.ci[1]]
            .map(|value| signed_share(value, self.baseline));
        format!("{value}% [{low}, {high}]")
    }

    fn overall(&self) -> String {
        let program = &self.difference.program;
        let what = if self.machine.is_some() { "modelled cycles" } else { "time" };
        let verdict = match program.total.amount.value() {
            _ if !program.total.is_clear() => "There is no clear difference",
            ..0.0 => "It is faster",
            _ => "It is slower",
        };
        let why = words::why(program).map(|why| format!(", mostly from {why}")).unwrap_or_default();
        format!("{verdict}: {} in {what}{why}.", self.change(program.total))
    }

    fn main_cause(&self) -> Option<String> {
        let whole = Some(self.difference.program.total).filter(|total| total.is_clear())?.amount.value();
        let main = self.listed().find(|function| function.total.amount.value() / whole >= MAIN_SHARE);
        Some(main.map_or("No one function accounts for half of that.".into(), |main| {
            let line = main.lines.first().map(|line| format!(", at {}", words::line(&line.file, line.line)));
            format!("Most of that is in {}{}.", main.name, line.unwrap_or_default())
        }))
    }

    fn function(&self, function: &FunctionChange) -> Part {
        let why = words::why(function).map(|why| format!(": {why}")).unwrap_or_default();
        let line = |line: &LineChange| {
            format!(
                "{}% at {}",
                signed_share(line.amount.value(), self.baseline),
                words::line(&line.file, line.line)
            )
        };
        let callers =
            [(true, "inlined into"), (false, "called by")].into_iter().filter_map(|(inlined, relation)| {
                let callers: Vec<_> =
                    function.callers.iter().filter(|caller| caller.inlined == inlined).map(caller).collect();
                (!callers.is_empty()).then(|| format!("{relation} {}", list(callers, MOST_DETAILS)))
            });
        let details = function.lines.iter().take(MOST_DETAILS).map(line).chain(callers).collect();
        Part::Finding(format!("{}  {}{why}", self.change(function.total), function.name), details)
    }
}

fn caller(Caller { name, inlined, calls }: &Caller) -> String {
    let Some([old, new]) = calls.map(|calls| calls.map(grouped)) else { return name.clone() };
    let noun = if new == "1" { "time" } else { "times" };
    let times = if old == new { format!("{new} {noun}") } else { format!("{old} → {new} {noun}") };
    if *inlined { format!("{name} (which is called {times})") } else { format!("{name} ({times})") }
}
