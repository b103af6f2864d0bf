//! A sweep's findings, for a terminal.

use gimbal_diagnosis::sweep::{Findings, Spike, series};
use gimbal_report::{SweepChart, format};

const MOST_LISTED: usize = 8;
/// A counter that follows the metric this closely is drawn below it.
const CLOSE_CORRELATION: f64 = 0.7;

/// The chart of the metric, and of the counter that best accounts for its spikes.
pub fn chart<'a>(findings: &'a Findings, command: &str) -> SweepChart<'a> {
    let Findings { points, metric, spikes, .. } = findings;
    let machine = findings.cpu.as_ref().map_or("native".to_owned(), |cpu| format!("modelled {cpu}"));
    let closest =
        findings.correlations.first().filter(|best| best.r.abs() >= CLOSE_CORRELATION && !spikes.is_empty());
    let metrics = std::iter::once(metric).chain(closest.map(|closest| &closest.counter));
    SweepChart {
        title: format::plain(&format!("{command} ({machine})")),
        variable: findings.variable.label(),
        xs: points.iter().map(|point| point.x).collect(),
        series: metrics.filter_map(|metric| Some((metric, series(points, metric)?))).collect(),
        spikes: spikes.iter().map(|spike| spike.x).collect(),
    }
}

/// Everything that is printed.
pub fn render(findings: &Findings, chart: &SweepChart) -> String {
    let Findings { metric, rounds, .. } = findings;
    let runs = if *rounds == 1 { String::new() } else { format!(", each the median of {rounds} runs") };
    let heading =
        format!("{}: {metric} at {}{runs}\n", chart.title, format::count(findings.points.len(), "point"));
    [heading, chart.text(), spikes(findings), counters(findings), replay(findings)].join("\n")
}

fn excess(spike: &Spike) -> String {
    if spike.ratio.is_finite() { format!("{:+.1}%", (spike.ratio - 1.0) * 100.0) } else { "up from 0".into() }
}

fn spikes(findings: &Findings) -> String {
    let Findings { spikes, suspects, variable, threshold_percent, .. } = findings;
    let middle = format::quantity(findings.median, &findings.metric.unit());
    let above = format!("more than {threshold_percent}% above the median of {middle}");
    let mut text = match (spikes.len(), *suspects) {
        (0, 0) => format!("No spikes: no point is {above}.\n"),
        (0, _) => format!("No spikes: {} {above}, but not reliably so in fresh runs.\n", tested(*suspects)),
        (found, 0) => format!("{} (▲), {above}:\n", format::count(found, "spike")),
        (found, _) => {
            format!("{} (▲), {above} and confirmed by fresh runs:\n", format::count(found, "spike"))
        }
    };
    let row = |spike: &Spike| {
        let p = spike.p.map(|p| format!("p = {}", format::p_value(Some(p))));
        vec![format!("{variable} {}", spike.x), excess(spike), p.unwrap_or_default()]
    };
    text += &format::columns(&Vec::from_iter(spikes.iter().take(MOST_LISTED).map(row)), |at| at == 1);
    if spikes.len() > MOST_LISTED {
        text += &format!("  and {} more, which --json lists\n", spikes.len() - MOST_LISTED);
    }
    text + &dip(findings).unwrap_or_default()
}

fn tested(suspects: usize) -> String {
    if suspects == 1 { "the highest point was".into() } else { format!("the {suspects} highest points were") }
}

/// Where most points are slow, the median is too, and what stands out is a fast point.
fn dip(findings: &Findings) -> Option<String> {
    let values = series(&findings.points, &findings.metric).filter(|_| findings.engine.is_simulated())?;
    let (point, value) = findings.points.iter().zip(values).min_by(|a, b| a.1.total_cmp(&b.1))?;
    let percent = (1.0 - value / findings.median) * 100.0;
    (percent > findings.threshold_percent).then(|| {
        format!("The best point, {} {}, is {percent:.1}% below the median.\n", findings.variable, point.x)
    })
}

fn counters(findings: &Findings) -> String {
    let Findings { correlations, metric, .. } = findings;
    if correlations.is_empty() {
        let has_counters =
            findings.points[0].metrics.iter().any(|(metric, _)| metric.unit().symbol().is_empty());
        return match () {
            () if !has_counters => {
                "This machine has no hardware counters to rank; --engine qemu has modelled ones.\n"
            }
            () if findings.points.len() < 3 => "There are too few points to rank the counters.\n",
            () => "No counter varies with it.\n",
        }
        .into();
    }
    let row =
        |[name, r, median, worst]: [&str; 4]| format!("  {name:<26}  {r:>6}  {median:>10}  {worst:>11}\n");
    let mut text =
        format!("Counters by correlation with {metric}\n") + &row(["", "r", "median", "worst point"]);
    for each in correlations {
        let [median, worst] =
            [each.median, each.worst].map(|count| format::quantity(count.round(), &each.counter.unit()));
        text += &row([each.counter.label(), &format!("{:+.3}", each.r), &median, &worst]);
    }
    text
}

fn replay(findings: &Findings) -> String {
    let Findings { worst, variable, replay, .. } = findings;
    let doubt = if findings.spikes.is_empty() && !findings.engine.is_simulated() {
        ", which may be noise"
    } else {
        ""
    };
    format!("Replay the worst point, {variable} {} ({}{doubt}):\n  {replay}\n", worst.x, excess(worst))
}
