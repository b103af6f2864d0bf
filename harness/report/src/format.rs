//! Numbers and names as people read them. Text, Markdown, LaTeX and HTML share these, so they agree.

use std::fmt::Display;

use gimbal_results::{Cell, Unit};
use gimbal_stats::{Ratio, RatioInterval};
use unicode_width::UnicodeWidthStr;

/// Stands for a number that could not be computed.
pub const ABSENT: &str = "-";

/// The factor to divide by and the symbol to write, for values of about the size of `typical`.
pub fn scale(typical: f64, unit: &Unit) -> (f64, String) {
    if let Some(seconds) = unit.in_seconds().filter(|_| *unit != Unit::Seconds && typical != 0.0) {
        let (factor, symbol) = scale(typical * seconds, &Unit::Seconds);
        return (factor / seconds, symbol);
    }
    let steps: &[(f64, &str)] = match unit {
        Unit::Seconds => &[(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
        Unit::Bytes => &[(1073741824.0, "GiB"), (1048576.0, "MiB"), (1024.0, "KiB"), (1.0, "B")],
        Unit::Count => &[(1e9, "G"), (1e6, "M"), (1.0, "")],
        Unit::Other(_) => &[],
    };
    let fitting =
        steps.iter().find(|step| typical.abs() >= step.0).or(steps.last()).filter(|_| typical != 0.0);
    fitting.map_or_else(|| (1.0, unit.symbol().to_owned()), |&(factor, symbol)| (factor, symbol.to_owned()))
}

/// A value with its unit, such as `12.35 ms`.
pub fn quantity(value: f64, unit: &Unit) -> String {
    let (factor, symbol) = scale(value, unit);
    let whole = factor == 1.0 && value.fract() == 0.0 && matches!(unit, Unit::Count | Unit::Bytes);
    let digits = if whole { value.to_string() } else { number(value / factor) };
    format!("{digits} {symbol}").trim_end().to_owned()
}

/// The same, but with a time in the unit `chosen`, if there is one.
pub fn quantity_in(value: f64, unit: &Unit, chosen: Option<&Unit>) -> String {
    let converted = |chosen: &Unit| {
        Some(format!("{} {}", number(value * unit.in_seconds()? / chosen.in_seconds()?), chosen.symbol()))
    };
    chosen.and_then(converted).unwrap_or_else(|| quantity(value, unit))
}

/// What people call a benchmark, which may be the only one and have no name.
pub fn benchmark(name: &str) -> &str {
    if name == Cell::UNNAMED { "the commands" } else { name }
}

/// The pieces of a message, each with whether it stood in backticks as code.
pub fn code_spans(message: &str) -> Vec<(&str, bool)> {
    let pieces: Vec<_> = message.split('`').zip([false, true].into_iter().cycle()).collect();
    if pieces.len() % 2 == 1 { pieces } else { vec![(message, false)] }
}

/// A number with four significant digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-3..1e7 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// A p-value, such as `0.087` or `1.2e-9`.
pub fn p_value(p: Option<f64>) -> String {
    match p {
        None => ABSENT.to_owned(),
        Some(..1e-300) => "<1e-300".to_owned(),
        Some(p @ ..1e-3) => format!("{p:.1e}"),
        Some(p @ ..0.1) => format!("{p:.4}"),
        Some(p) => format!("{p:.2}"),
    }
}

/// A percentage without a sign, with at least two significant digits.
pub fn percent(percent: f64) -> String {
    let size = percent.abs();
    let decimals = if size > 0.0 { (1.0 - size.log10().floor()).clamp(1.0, 10.0) as usize } else { 0 };
    format!("{size:.decimals$}%")
}

/// Enough decimals to tell each of `ratios` from 0 and from 1, so that the digits support the verdict.
fn decimals(ratios: impl Iterator<Item = Ratio>) -> usize {
    let distances =
        ratios.flat_map(|ratio| [ratio.0 / 10.0, (ratio.0 - 1.0).abs()]).filter(|distance| *distance > 0.0);
    (-distances.fold(1.0, f64::min).log10().floor()).clamp(3.0, 12.0) as usize
}

/// A ratio and its interval, to the same precision: `0.980` and `[0.970, 0.990]`.
pub fn ratio_and_interval(ratio: Option<Ratio>, ci: Option<RatioInterval>) -> [String; 2] {
    let decimals =
        ci.map_or_else(|| decimals(ratio.into_iter()), |ci| decimals([ci.low, ci.high].into_iter()));
    let show = |Ratio(value)| if value < 1e6 { format!("{value:.decimals$}") } else { number(value) };
    let interval = ci.map(|ci| format!("[{}, {}]", show(ci.low), show(ci.high)));
    [ratio.map(show), interval].map(|text| text.unwrap_or_else(|| ABSENT.to_owned()))
}

/// A ratio with its labelled interval, if it has one.
pub fn ratio_with_interval(ratio: Option<Ratio>, ci: Option<RatioInterval>) -> String {
    let [ratio, interval] = ratio_and_interval(ratio, ci);
    if ci.is_some_and(|ci| ci.low < ci.high) { format!("{ratio}, 95% interval {interval}") } else { ratio }
}

/// The first `most` items with commas between them, and a count of the rest.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// A whole number with its thousands set apart.
pub fn grouped(number: impl Display) -> String {
    let digits = format!("{number:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A number of things, such as `1 file` or `2 processes`.
pub fn count(number: impl Display, thing: &str) -> String {
    let ending = if thing.ends_with('s') { "es" } else { "s" };
    format!("{number} {thing}{}", if number.to_string() == "1" { "" } else { ending })
}

/// Rows of equally many cells in aligned columns, indented by two spaces. `is_right` says which keep to the right.
pub fn columns(rows: &[Vec<String>], is_right: impl Fn(usize) -> bool) -> String {
    /// A longer cell pushes the rest of its own row aside, instead of widening every row.
    const WIDEST: usize = 72;
    let width = |at: usize| rows.iter().map(|row| row[at].width()).max().unwrap_or(0).min(WIDEST);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let cell = |(at, cell): (usize, &String)| {
        let (padding, cell) = (" ".repeat(widths[at].saturating_sub(cell.width())), plain(cell));
        if is_right(at) { format!("  {padding}{cell}") } else { format!("  {cell}{padding}") }
    };
    let line = |row: &Vec<String>| row.iter().enumerate().map(cell).collect::<String>();
    rows.iter().map(|row| line(row).trim_end_matches(' ').to_owned() + "\n").collect()
}

/// Keeps a user's text from becoming markup, HTML, a link or mathematics. It never starts a line.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in plain(text).chars() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // GitHub finds mentions and issue numbers even behind a backslash, but not across a joiner.
            '@' | '#' => escaped.extend([character.to_string().as_str(), "&#8288;"]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// A user's text on one line, without control characters that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_columns_read_as_people_write_them() {
        assert_eq!(
            [count(1, "file"), count(2, "process"), grouped(1_234_567), grouped(999.6)],
            ["1 file", "2 processes", "1,234,567", "1,000"]
        );
        let rows = [["日本", "1", "a\nb"], ["x", "100", ""]].map(|row| row.map(String::from).into());
        assert_eq!(columns(&rows, |at| at == 1), "  日本    1  a b\n  x     100\n");
    }
}
