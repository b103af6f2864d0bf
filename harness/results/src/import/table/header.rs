//! Finds the delimiter, the header row and the meaning of each column.

use super::{clean, fold, reader};
use crate::import::ImportOptions;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and notes may stand above the header.
const MOST_LINES_ABOVE: usize = 1000;
/// Columns that say nothing about what was run.
const BOOKKEEPING: [&str; 14] = [
    "",
    "run",
    "rep",
    "repetition",
    "iteration",
    "trial",
    "index",
    "id",
    "order",
    "seed",
    "epochs",
    "layouts",
    "output_digest",
    "node",
];

/// The header row, and which column holds what.
#[derive(Default)]
pub(super) struct Header {
    pub delimiter: u8,
    /// The offset of the line after the header.
    pub body_start: usize,
    pub names: Vec<String>,
    pub benchmark: Option<usize>,
    pub treatment: Option<usize>,
    pub value: usize,
    pub target: Option<usize>,
    pub engine: Option<usize>,
    pub round: Option<usize>,
    /// Only in Gimbal's own export, where its meaning is certain.
    pub order: Option<usize>,
    pub metric: Option<usize>,
    pub unit: Option<usize>,
    pub direction: Option<usize>,
    pub stopping: Option<usize>,
    /// Named columns that have no meaning here.
    pub unused: Vec<usize>,
}

impl Header {
    /// Takes the first line that names the most of the three main columns, under any delimiter.
    pub fn find(text: &str, options: &ImportOptions, has_company: bool) -> Result<Self, String> {
        let wanted = [
            options.benchmark.as_deref().unwrap_or("benchmark"),
            options.treatment.as_deref().unwrap_or("treatment"),
            options.value.as_deref().unwrap_or("value"),
        ];
        let (mut best, mut best_score, mut offset) = (Self::default(), (false, 0, false), 0);
        for line in text.split_inclusive('\n').take(MOST_LINES_ABOVE) {
            offset += line.len();
            for delimiter in DELIMITERS {
                let Some(Ok(record)) = reader(line, delimiter).records().next() else { continue };
                let names: Vec<_> =
                    record.iter().map(|name| clean(name).trim_start_matches(['#', ' ']).to_owned()).collect();
                let found = wanted.map(|wanted| !matching(&names, wanted).is_empty());
                let count = found.iter().filter(|found| **found).count();
                let is_split = names.iter().filter(|name| !name.is_empty()).count() > 1;
                let score = (found[2] || count > 0 && is_split, count, is_split);
                if score > best_score || best.names.is_empty() {
                    (best, best_score) =
                        (Self { delimiter, body_start: offset, names, ..Self::default() }, score);
                }
            }
            if best_score.1 == wanted.len() {
                break;
            }
        }
        best.assign(wanted, options, has_company)
    }

    fn assign(
        mut self,
        wanted: [&str; 3],
        options: &ImportOptions,
        has_company: bool,
    ) -> Result<Self, String> {
        self.value = self.column(wanted[2])?.ok_or_else(|| self.missing(wanted[2], "--value"))?;
        (self.benchmark, self.treatment) = (self.column(wanted[0])?, self.column(wanted[1])?);
        // A default gives way to a choice, so that `--treatment benchmark` compares the benchmarks.
        if self.benchmark == self.treatment {
            *if options.benchmark.is_none() { &mut self.benchmark } else { &mut self.treatment } = None;
        }
        let mut taken = vec![self.benchmark, self.treatment, Some(self.value)];
        let mut optional = [None; 7];
        for (slot, name) in
            optional.iter_mut().zip(["target", "engine", "round", "metric", "unit", "direction", "stopping"])
        {
            *slot = self.column(name)?.filter(|&column| !taken.contains(&Some(column)));
        }
        taken.extend(optional);
        [self.target, self.engine, self.round, self.metric, self.unit, self.direction, self.stopping] =
            optional;
        self.order = self.names.iter().position(|name| name == "order").filter(|_| self.is_own_export());
        // These three describe the `value` column, if there is one.
        if matching(&self.names, "value").first().is_some_and(|&column| column != self.value) {
            (self.metric, self.unit, self.direction) = (None, None, None);
        }
        let is_unused = |&at: &usize| {
            !taken.contains(&Some(at)) && !BOOKKEEPING.contains(&fold(&self.names[at]).as_str())
        };
        self.unused = (0..self.names.len()).filter(|_| !self.is_own_export()).filter(is_unused).collect();
        if self.benchmark.is_none() && options.benchmark.is_some() {
            return Err(self.missing(wanted[0], "--benchmark"));
        }
        if self.treatment.is_none()
            && (options.treatment.is_some() || !has_company && !self.unused.is_empty())
        {
            return Err(self.missing(wanted[1], "--treatment"));
        }
        Ok(self)
    }

    /// Whether `--export-csv` wrote the table, so that its names are exact.
    pub fn is_own_export(&self) -> bool {
        self.stopping.is_some() && self.names.iter().any(|name| name == "output_digest")
    }

    fn column(&self, wanted: &str) -> Result<Option<usize>, String> {
        match matching(&self.names, wanted)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            [first, second, ..] => Err(format!(
                "`{wanted}` is ambiguous: it could be column {} (`{}`) or {} (`{}`); rename one",
                first + 1,
                self.names[first],
                second + 1,
                self.names[second]
            )),
        }
    }

    fn missing(&self, wanted: &str, flag: &str) -> String {
        let names = self.names.iter().filter(|name| !name.is_empty()).take(30);
        let names: Vec<_> = names.map(|name| format!("`{:.40}`", name.escape_debug().to_string())).collect();
        let is_summary = ["mean", "stddev"].iter().all(|name| !matching(&self.names, name).is_empty());
        let advice = if is_summary {
            "these are summaries, and a test needs one row per run (with hyperfine, use --export-json)"
                .to_owned()
        } else {
            format!("name the right one with {flag}")
        };
        format!("the table has no column `{wanted}`, only {}; {advice}", names.join(", "))
    }
}

/// The columns called `wanted`: exactly, or else but for case and spacing, or else but for a unit too.
fn matching(names: &[String], wanted: &str) -> Vec<usize> {
    let folded = fold(wanted);
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == wanted, &|name| fold(name) == folded, &|name| fold(split_unit(name).0) == folded];
    let columns =
        |test: &&dyn Fn(&str) -> bool| (0..names.len()).filter(|&at| test(&names[at])).collect::<Vec<_>>();
    tests.iter().map(columns).find(|columns| !columns.is_empty()).unwrap_or_default()
}

/// Splits `time (ms)` or `time [ms]` into name and unit.
pub(super) fn split_unit(heading: &str) -> (&str, &str) {
    let split = heading.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
    split.map_or((heading, ""), |(name, unit)| (name.trim(), unit.trim()))
}
