//! Turns the rows under the header into runs.

use std::collections::HashMap;

use csv::StringRecord;

use super::header::{Header, split_unit};
use super::labels::Labels;
use super::number::{Evidence, Readings};
use super::unused::Unused;
use super::{clean, fold};
use crate::design::STOPPING_WORDS;
use crate::export::unguard;
use crate::import::ImportOptions;
use crate::{Cell, DataSet, Direction, EngineKind, Measurements, Metric, Run, Unit};

/// How spreadsheets, R and pandas write that there is no value.
const MISSING: [&str; 9] = ["", "-", "–", "na", "n/a", "#n/a", "nan", "null", "none"];

/// The runs so far. Their values wait until the whole column has shown its decimal mark.
pub(super) struct Rows<'a> {
    header: &'a Header,
    options: &'a ImportOptions,
    data: DataSet,
    values: Vec<(usize, Readings)>,
    evidence: Evidence,
    /// Benchmarks, treatments and places.
    labels: [Labels; 3],
    metrics: Vec<Metric>,
    /// An index into `metrics` for each spelling of name, unit and direction.
    spellings: HashMap<String, usize>,
    /// The metric of rows that say nothing about theirs.
    usual_metric: Option<usize>,
    unused: Vec<Unused>,
    lines_without_value: Vec<usize>,
}

fn field(record: &StringRecord, column: Option<usize>) -> &str {
    column.and_then(|column| record.get(column)).map_or("", clean)
}

impl<'a> Rows<'a> {
    pub fn new(header: &'a Header, options: &'a ImportOptions) -> Self {
        Self {
            header,
            options,
            data: DataSet::default(),
            values: Vec::new(),
            evidence: Evidence::default(),
            labels: [(); 3].map(|()| Labels::new(options.case_sensitive || header.is_own_export())),
            metrics: Vec::new(),
            spellings: HashMap::new(),
            usual_metric: None,
            unused: header.unused.iter().copied().map(Unused::new).collect(),
            lines_without_value: Vec::new(),
        }
    }

    pub fn add(&mut self, record: &StringRecord, line: usize) -> Result<(), String> {
        let header = self.header;
        if self.is_comment(record) {
            return Ok(());
        }
        let text = field(record, Some(header.value));
        let Some((readings, unit)) = Readings::parse(text) else { return self.skip(record, text, line) };
        self.check_width(record)?;
        self.evidence.add(readings, text, line);
        let metric = self.metric(record, unit);
        let (cell, [benchmark, treatment, place]) = self.cell(record)?;
        for unused in &mut self.unused {
            unused.add([benchmark, treatment, place, metric], field(record, Some(unused.column)));
        }
        let is_named = |known: &(&str, _, _)| field(record, header.stopping).eq_ignore_ascii_case(known.0);
        let (_, stopping, last_look) = STOPPING_WORDS.into_iter().find(is_named).unwrap_or(STOPPING_WORDS[0]);
        if self.data.runs.is_empty() {
            (self.data.design.stopping, self.data.design.last_look) = (stopping, last_look);
        }
        self.data.design.pool(stopping, last_look);
        self.values.push((metric, readings));
        self.data.runs.push(Run {
            round: round(field(record, header.round))?,
            order: round(field(record, header.order)).ok().flatten(),
            ..Run::new(cell, Measurements::default())
        });
        Ok(())
    }

    /// A name may start with `#` too, so a comment also has a space after it or too few fields.
    fn is_comment(&self, record: &StringRecord) -> bool {
        let first = field(record, Some(0));
        let is_short = record.len() < self.header.names.len();
        !self.header.is_own_export() && (first.starts_with("# ") || first.starts_with('#') && is_short)
    }

    /// Passes over a blank row, a rule, a repeated header or a missing value, and refuses anything else.
    fn skip(&mut self, record: &StringRecord, text: &str, line: usize) -> Result<(), String> {
        let heading = &self.header.names[self.header.value];
        let is_blank = record.iter().all(|field| clean(field).chars().all(|c| matches!(c, '-' | ':' | '=')));
        if is_blank || fold(text) == fold(heading) {
            Ok(())
        } else if record.iter().any(|field| field.contains('\n')) {
            Err("a quotation mark is not closed on this line".to_owned())
        } else if MISSING.contains(&text.to_lowercase().as_str()) {
            self.lines_without_value.push(line);
            // The first treatment is the baseline, whether or not its first row has a value.
            let name = field(record, self.header.treatment);
            if self.data.runs.is_empty() && !name.is_empty() {
                self.data.design.treatments.push(self.labels[1].resolve(name).1.to_owned());
            }
            Ok(())
        } else {
            Err(format!(
                "`{:.40}` in column `{heading}` is not a number; correct it or delete the row",
                text.escape_debug().to_string()
            ))
        }
    }

    fn check_width(&self, record: &StringRecord) -> Result<(), String> {
        let named = self.header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_surplus = |(at, field): (usize, &str)| {
            at >= self.header.names.len()
                || at == self.header.value + 1 && field.bytes().all(|byte| byte.is_ascii_digit())
        };
        if record
            .iter()
            .map(clean)
            .enumerate()
            .skip(named)
            .filter(|(_, field)| !field.is_empty())
            .any(is_surplus)
        {
            return Err(format!(
                "it has more fields than the header's {named}; quote a name or a decimal comma that holds the delimiter"
            ));
        }
        Ok(())
    }

    /// The row's cell, and the numbers of its benchmark, treatment and place.
    fn cell(&mut self, record: &StringRecord) -> Result<(Cell, [usize; 3]), String> {
        let header = self.header;
        let name = |column: Option<usize>| match (column, field(record, column)) {
            (Some(column), "") => Err(format!(
                "column `{}` is empty; fill it in, or delete the row if it is a total",
                header.names[column]
            )),
            (None, _) => Ok("benchmark"),
            (_, name) => Ok(name),
        };
        let [benchmarks, treatments, places] = &mut self.labels;
        let (benchmark, treatment) =
            (benchmarks.resolve(name(header.benchmark)?), treatments.resolve(name(header.treatment)?));
        let (target, engine) = (field(record, header.target), field(record, header.engine));
        let known_engine =
            EngineKind::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(engine));
        // Another kind of engine still keeps its runs apart, as part of the target.
        let (place, target) = match known_engine {
            None if !engine.is_empty() => places.resolve(format!("{target} {engine}").trim()),
            _ => places.resolve(target),
        };
        let target = (!target.is_empty()).then(|| target.to_owned());
        Ok((
            Cell { target, engine: known_engine, ..Cell::new(benchmark.1, treatment.1) },
            [benchmark.0, treatment.0, place],
        ))
    }

    /// The number of the row's metric. `suffix` is the unit that stood in the value's own field.
    fn metric(&mut self, record: &StringRecord, suffix: &str) -> usize {
        let header = self.header;
        let is_usual = suffix.is_empty() && [header.metric, header.unit, header.direction] == [None; 3];
        if let Some(number) = self.usual_metric.filter(|_| is_usual) {
            return number;
        }
        let (heading, heading_unit) = split_unit(&header.names[header.value]);
        let name = Some(field(record, header.metric)).filter(|name| !name.is_empty()).unwrap_or(heading);
        let unit = [suffix, field(record, header.unit), heading_unit]
            .into_iter()
            .find(|unit| !unit.is_empty())
            .unwrap_or_default();
        let direction = field(record, header.direction);
        let number = *self.spellings.entry([name, unit, direction].join("\0")).or_insert_with(|| {
            let direction =
                match (self.options.direction, fold(direction), Direction::of(name, unguard(unit))) {
                    (Some(chosen), ..) if self.options.metric.is_none() => chosen,
                    (_, stated, _) if stated.starts_with("higher") => Direction::HigherIsBetter,
                    (_, stated, _) if stated.starts_with("lower") => Direction::LowerIsBetter,
                    (.., Direction::Unknown) if fold(name) == "value" && unit.is_empty() => {
                        Direction::LowerIsBetter
                    }
                    (.., implied) => implied,
                };
            let name = if header.is_own_export() { unguard(name).to_owned() } else { fold(name) };
            self.metrics.push(metric(name, unguard(unit), direction, header.is_own_export()));
            self.metrics.len() - 1
        });
        if is_usual {
            self.usual_metric = Some(number);
        }
        number
    }

    pub fn finish(mut self) -> Result<DataSet, String> {
        let decimal = self.evidence.decide(self.options.decimal, self.header.delimiter)?;
        for (run, &(metric, readings)) in self.data.runs.iter_mut().zip(&self.values) {
            run.metrics = [(self.metrics[metric].clone(), readings.under(decimal))].into();
        }
        self.data.warnings = self.warnings();
        Ok(self.data)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.labels.iter().filter_map(Labels::warning).collect();
        match self.lines_without_value[..] {
            [] => {}
            [only] => warnings.push(format!("line {only} has no value and was left out")),
            [first, ..] => {
                let count = self.lines_without_value.len();
                warnings
                    .push(format!("{count} rows have no value and were left out, the first on line {first}"));
            }
        }
        warnings.extend(self.unused.iter().filter(|unused| unused.splits_cells()).map(|unused| {
            format!(
                "rows that differ in column `{}` are pooled; if they measure different things, name it with \
                 --benchmark or --treatment, or call it `target`",
                self.header.names[unused.column]
            )
        }));
        warnings
    }
}

/// One of Gimbal's metrics if the name and the unit both say so; a `wall` in an unknown unit is not.
fn metric(name: String, unit: &str, direction: Direction, is_own_export: bool) -> Metric {
    let stated = Unit::from_symbol(unit);
    let fits = |own: &Metric| {
        own.unit() == stated || unit.is_empty() && (is_own_export || own.unit() == Unit::Count)
    };
    let own = Metric::from_name(&name).filter(|own| fits(own) && direction != Direction::HigherIsBetter);
    own.unwrap_or_else(|| Metric::imported(name, stated, direction))
}

fn round(text: &str) -> Result<Option<u32>, String> {
    let whole = text
        .split_once(['.', ','])
        .filter(|(_, rest)| matches!(*rest, "0" | "00"))
        .map_or(text, |(whole, _)| whole);
    let parsed = (!text.is_empty()).then(|| whole.parse()).transpose();
    parsed.map_err(|_| {
        format!("the round `{text}` is not a whole number; rename the column if it does not pair runs")
    })
}
