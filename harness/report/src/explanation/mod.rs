//! Presents the findings of `gimbal explain`. The terminal and the HTML page show the same parts.

mod difference;
mod part;
mod words;

use gimbal_results::explanation::{AliasPair, Amount, Eviction, Explanation, Findings, Harm, Variation};

use self::difference::Contrast;
pub(crate) use self::part::Part;
use self::part::{section, signed_share};
use crate::format::{grouped, percent, plain};
use crate::text::table::{Align, Table};

/// A layout is called a spike from this multiple of the median on.
const SPIKE: f64 = 1.01;

/// The findings for a terminal, with at most `top` entries in each list.
pub fn text(explanation: &Explanation, top: usize) -> String {
    let render = |part: Part| match part {
        Part::Title(title) => format!("\n{}\n", plain(&title)),
        Part::Heading(heading) => format!("\n{heading}\n"),
        Part::Paragraph(text) => format!("  {}\n", plain(&text)),
        Part::Finding(sentence, details) => {
            details.iter().fold(format!("  {}\n", plain(&sentence)), |text, detail| {
                format!("{text}      {}\n", plain(detail))
            })
        }
        Part::Table(table) => table.text(),
    };
    parts(explanation, top).into_iter().map(render).collect::<String>().trim_start().to_owned()
}

/// With two commands, what layout does to each is only told if it is among the causes of their difference.
pub(crate) fn parts(explanation: &Explanation, top: usize) -> Vec<Part> {
    let contrast = contrast(explanation);
    let mut parts = contrast.as_ref().map(|contrast| contrast.parts(top)).unwrap_or_default();
    let tells_layout = contrast.is_none_or(|contrast| contrast.blames_placement(top));
    for findings in explanation.commands.iter().filter(|_| tells_layout) {
        parts.push(Part::Title(format!(
            "What layout does to `{}` (modelled on {})",
            findings.command, findings.machine
        )));
        parts.extend(Shares(findings).findings(top));
    }
    parts
}

fn contrast(explanation: &Explanation) -> Option<Contrast<'_>> {
    let (difference, first) = (explanation.difference.as_ref()?, explanation.commands.first());
    let commands = match (&explanation.native_commands, &explanation.commands[..]) {
        (Some([old, new]), _) => [old, new],
        (None, [old, new]) => [&old.command, &new.command],
        (None, _) => return None,
    };
    Some(Contrast {
        difference,
        commands: commands.map(String::as_str),
        machine: first.map(|first| first.machine.as_str()),
        baseline: difference.baseline.map(Amount::value).or(first.map(|first| first.median_cycles))?,
    })
}

/// Writes cycles as shares of one command's median.
#[derive(Clone, Copy)]
struct Shares<'a>(&'a Findings);

impl Shares<'_> {
    fn share(self, cycles: f64) -> String {
        percent(100.0 * cycles / self.0.median_cycles)
    }

    fn signed(self, cycles: f64) -> String {
        signed_share(cycles, self.0.median_cycles)
    }

    fn findings(self, top: usize) -> Vec<Part> {
        let findings = self.0;
        let aliases = findings.alias_pairs.iter().take(top).map(|pair| self.alias(pair));
        let evictions = findings.evictions.iter().take(top).map(|eviction| self.eviction(eviction));
        let mut causes = [
            (
                findings.alias_pairs.iter().map(|pair| &pair.harm).collect::<Vec<_>>(),
                section("Loads that alias a store (4K aliasing)", aliases),
            ),
            (
                findings.evictions.iter().map(|eviction| &eviction.harm).collect(),
                section("Objects that evict each other from a cache set", evictions),
            ),
        ];
        if worst_sum(&causes[1].0) > worst_sum(&causes[0].0) {
            causes.reverse();
        }
        let mut parts = self.overview();
        parts.extend(causes.into_iter().flat_map(|cause| cause.1));
        parts.extend(section("Functions whose cost varies most across layouts", self.variations(top)));
        let risks = findings.alias_risks.iter().take(top).map(|pair| self.alias(pair));
        parts.extend(section("Loads that would alias in another placement (predicted, not run)", risks));
        parts.extend(section(
            "What to try",
            findings.cures.iter().map(|cure| Part::Paragraph(words::cure(cure))),
        ));
        parts
    }

    fn overview(self) -> Vec<Part> {
        let findings = self.0;
        let random = || {
            findings
                .layouts
                .iter()
                .filter(|layout| layout.spike_positions.is_none())
                .map(|layout| layout.cycles)
        };
        let above = |cycles: f64| self.signed(cycles - findings.median_cycles);
        let mut parts = vec![Part::Paragraph(format!(
            "{} cycles at the median of {} random {}, which range from {}% to {}%.",
            grouped(findings.median_cycles),
            random().count(),
            if findings.stabilized { "layouts" } else { "sizes of the environment" },
            above(random().fold(f64::INFINITY, f64::min)),
            above(random().fold(0.0, f64::max)),
        ))];
        if let Some(worst) =
            findings.layouts.iter().max_by(|left, right| left.cycles.total_cmp(&right.cycles))
        {
            let sentence =
                match worst.spike_positions.filter(|_| worst.cycles > SPIKE * findings.median_cycles) {
                    Some(positions) => format!(
                        "A spike at about {positions} of 256 stack positions takes {}%.",
                        above(worst.cycles)
                    ),
                    None => format!("The worst layout takes {}%.", above(worst.cycles)),
                };
            parts.push(Part::Finding(sentence, vec![format!("replay: {}", worst.replay)]));
        }
        if !findings.models_aliasing {
            parts.push(Part::Paragraph(
                "This processor is modelled without 4K aliasing; `--cpu haswell` has it.".into(),
            ));
        }
        if findings.alias_pairs.is_empty() && findings.evictions.is_empty() {
            parts.push(Part::Paragraph(
                "No aliasing pair and no cache-set conflict had a notable cost in these runs.".into(),
            ));
        }
        parts
    }

    fn cost(self, harm: &Harm, events: &str) -> String {
        let when = match harm.layout {
            None => format!("at about {} of placements", percent(100.0 * harm.frequency)),
            Some(_) if harm.frequency == 0.0 => "in a spike that no random layout hit".into(),
            Some(_) if harm.frequency == 1.0 => "at worst; every layout has half that or more".into(),
            Some(_) => {
                format!("at worst; {} of layouts have half that or more", percent(100.0 * harm.frequency))
            }
        };
        format!("{} of the cycles, {} {events}, {when}", self.share(harm.cycles), grouped(harm.events))
    }

    fn alias(self, AliasPair { load, store, harm }: &AliasPair) -> Part {
        let details = vec![
            format!("load  at {}: {}", words::place(&load.place), words::object(&load.object)),
            format!("store at {}: {}", words::place(&store.place), words::object(&store.object)),
        ];
        Part::Finding(self.cost(harm, "alias events"), details)
    }

    fn eviction(self, Eviction { cache, objects, harm }: &Eviction) -> Part {
        let alone = if objects.len() == 1 { ", with itself" } else { "" };
        Part::Finding(
            self.cost(harm, &format!("{cache} conflict misses")),
            vec![words::objects(objects) + alone],
        )
    }

    fn variations(self, top: usize) -> Option<Part> {
        let row = |function: &Variation| {
            let Variation { name, median, min, max, cause } = function;
            vec![
                name.clone(),
                self.share(max - min),
                grouped(*min),
                grouped(*median),
                grouped(*max),
                words::cause(*cause).into(),
            ]
        };
        let numbers = ["range", "least cycles", "median", "most"].map(|heading| (heading, Align::Right));
        let columns = [("function", Align::Left)]
            .into_iter()
            .chain(numbers)
            .chain([("mostly from", Align::Left)])
            .collect();
        let rows: Vec<_> = self.0.functions.iter().take(top).map(row).collect();
        (!rows.is_empty()).then_some(Part::Table(Table { columns, rows }))
    }
}

/// The most that the harms of any one layout cost together.
fn worst_sum(harms: &[&Harm]) -> f64 {
    let sum = |harm: &&Harm| {
        harms.iter().filter(|other| other.layout == harm.layout).map(|other| other.cycles).sum::<f64>()
    };
    harms.iter().map(sum).fold(0.0, f64::max)
}
