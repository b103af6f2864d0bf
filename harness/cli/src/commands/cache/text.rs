//! Cache files as a table.

use std::fmt::Write;

use gimbal_cache::Entry;
use gimbal_report::format::plain;

/// A size in mebibytes.
pub fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

fn row(entry: &Entry) -> String {
    let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let mut module = or_dash(entry.module.clone());
    module.extend(entry.hot_functions.map(|count| format!(" ({count} hot)")));
    format!(
        "{:<10}  {:>20}  {:>7}  {:>10}  {:>5}  {}",
        entry.state,
        or_dash(entry.seed.map(|seed| seed.to_string())),
        or_dash(entry.layouts.map(|count| count.to_string())),
        size(entry.bytes),
        or_dash(entry.owner.map(|owner| owner.to_string())),
        plain(&module)
    )
}

/// A row for each file, and below it what is wrong with it.
pub fn table(entries: &[Entry]) -> String {
    let mut text = String::new();
    if !entries.is_empty() {
        let _ = writeln!(text, "{:<10}  {:>20}  Layouts  {:>10}  Owner  Module", "State", "Seed", "Size");
    }
    for entry in entries {
        let _ = writeln!(text, "{}", row(entry));
        if let Some(problem) = &entry.problem {
            let _ = writeln!(text, "  {}: {}", plain(&entry.file), plain(problem));
        }
    }
    text
}
