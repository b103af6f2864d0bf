//! Cache files as a table.

use std::fmt::Write;

use gimbal_cache::{Entry, State};

fn word(state: State) -> &'static str {
    match state {
        State::Sound => "sound",
        State::Stale => "stale",
        State::Damaged => "damaged",
        State::Forged => "forged",
        State::Untrusted => "untrusted",
        State::OtherVersion => "other",
        State::Unfinished => "unfinished",
        State::Unreadable => "unreadable",
    }
}

/// A file from someone else may hold a path that would drive the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A size in mebibytes.
pub fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// A number of files, in words.
pub fn files(count: usize) -> String {
    format!("{count} {}", if count == 1 { "file" } else { "files" })
}

fn row(entry: &Entry) -> String {
    let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let mut module = or_dash(entry.module.clone());
    module.extend(entry.hot_functions.map(|count| format!(" ({count} hot)")));
    format!(
        "{:<10}  {:>20}  {:>7}  {:>10}  {:>5}  {}",
        word(entry.state),
        or_dash(entry.seed.map(|seed| seed.to_string())),
        or_dash(entry.layouts.map(|count| count.to_string())),
        size(entry.bytes),
        or_dash(entry.owner.map(|owner| owner.to_string())),
        printable(&module)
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
            let _ = writeln!(text, "  {}: {}", printable(&entry.file), printable(problem));
        }
    }
    text
}
