//! The result of `gimbal sim`, for a terminal.

use std::cmp::Reverse;
use std::path::Path;

use gimbal_engine::model::{Counter, Counts, Owner};
use gimbal_report::format::{columns, count, grouped};

use super::document::{Cost, Document, FunctionCost};

/// The rows of the summary, after cycles.
const SUMMARY: [(Counter, &str); 16] = [
    (Counter::Instructions, "instructions"),
    (Counter::L1iMisses, "L1I misses"),
    (Counter::L1dMisses, "L1D misses"),
    (Counter::L2Misses, "L2 misses"),
    (Counter::LlMisses, "last-level misses"),
    (Counter::ItlbMisses, "ITLB misses"),
    (Counter::DtlbMisses, "DTLB misses"),
    (Counter::PageWalks, "page walks"),
    (Counter::Branches, "branches"),
    (Counter::TakenBranches, "taken branches"),
    (Counter::BranchMisses, "branch misses"),
    (Counter::BtbMisses, "target-buffer misses"),
    (Counter::AliasEvents, "alias events"),
    (Counter::AliasStalls, "alias stalls"),
    (Counter::SystemCalls, "system calls"),
    (Counter::PageTouches, "first touches of pages"),
];

/// The columns of the lists of functions and lines, after cycles.
const COLUMNS: [(Counter, &str); 6] = [
    (Counter::Instructions, "instructions"),
    (Counter::L1iMisses, "L1I miss"),
    (Counter::L1dMisses, "L1D miss"),
    (Counter::LlMisses, "LL miss"),
    (Counter::BranchMisses, "br. miss"),
    (Counter::AliasEvents, "alias"),
];

/// Longer names, which C++ templates make, are cut. The JSON has them whole.
const NAME_CHARACTERS: usize = 100;

/// The summary, and the `top` dearest functions and lines.
pub fn render(document: &Document, top: usize) -> String {
    let mut sections = vec![heading(document), summary(document), parts(document)];
    if top > 0 {
        sections.push(functions(document, top));
        let lines = document
            .lines
            .iter()
            .take(top)
            .map(|line| (line.cost, format!("{}:{}", short(line.file), line.line)));
        sections.push(match document.lines.len() {
            0 => "For counts by source line, compile with -g.\n".into(),
            _ => costs("line", lines, document.program.cycles),
        });
    }
    format!("\n{}", sections.join("\n"))
}

fn heading(document: &Document) -> String {
    let layout = match document.runtime_stats {
        Some(stats) => format!(
            "{}stabilized, seed {}, {}",
            if stats.plain_host { "libraries " } else { "" },
            document.seed,
            count(stats.layouts, "code layout")
        ),
        None if document.stabilized => format!("stabilized, seed {}", document.seed),
        None => "not stabilized".into(),
    };
    let processes = count(document.processes, "process");
    let tasks = if document.threads > 1 {
        format!(", {} threads in {processes}", document.threads)
    } else {
        String::new()
    };
    let title = if document.complete { "Modelled counts" } else { "INCOMPLETE modelled counts" };
    let (program, machine) = (printable(&document.command[0]), printable(&document.machine.name));
    format!("{title} of {program} on {machine} ({}, {layout}{tasks})\n", document.target)
}

fn summary(document: &Document) -> String {
    let all =
        [("total", document.totals), ("program", document.program), ("Gimbal's runtime", document.runtime)];
    let parts = &all[..if document.stabilized { all.len() } else { 1 }];
    let row = |cell: &dyn Fn(&(&str, Cost)) -> String, label: &str| {
        (parts.iter().map(cell).collect(), label.to_owned())
    };
    let mut rows = Vec::from_iter(document.stabilized.then(|| row(&|(name, _)| (*name).to_owned(), "")));
    rows.push(row(&|(_, cost)| grouped(cost.cycles), "modelled cycles"));
    let present = SUMMARY
        .iter()
        .filter(|(counter, _)| *counter != Counter::L2Misses || document.machine.spec.l2.is_some());
    rows.extend(present.map(|&(counter, label)| row(&|(_, cost)| grouped(cost.counts[counter]), label)));
    table(&rows)
}

/// What the program's cycles were spent on, the dearest first.
fn parts(document: &Document) -> String {
    let mut parts: Vec<_> = document.parts.iter().filter(|(_, cycles)| **cycles > 0).collect();
    parts.sort_by_key(|(_, cycles)| Reverse(**cycles));
    let header = (vec!["share".to_owned(), "cycles".to_owned()], "spent on".to_owned());
    let row = |(name, &cycles): (&&str, &u64)| {
        (vec![share(cycles, document.program.cycles), grouped(cycles)], name.replace('_', " "))
    };
    table(&[header].into_iter().chain(parts.into_iter().map(row)).collect::<Vec<_>>())
}

fn share(cycles: u64, all_cycles: u64) -> String {
    format!("{:.1}%", 100.0 * cycles as f64 / all_cycles.max(1) as f64)
}

fn functions(document: &Document, top: usize) -> String {
    let (own, runtime): (Vec<_>, Vec<_>) =
        document.functions.iter().partition(|row| row.owner == Owner::Program);
    let mut rows: Vec<_> = own.iter().take(top).map(|row| (row.cost, function_name(row))).collect();
    let mut add_sum = |part: &[&FunctionCost], label: String| {
        let mut counts = Counts::default();
        part.iter().for_each(|row| counts += row.cost.counts);
        rows.extend(
            (!part.is_empty())
                .then(|| (Cost { cycles: document.machine.costs.cycles(&counts), counts }, label)),
        );
    };
    let rest = own.get(top..).unwrap_or_default();
    add_sum(rest, format!("({} more)", rest.len()));
    add_sum(&runtime, "(calls into Gimbal's runtime: its heap layer and wrappers)".into());
    costs("function", rows.into_iter(), document.program.cycles)
}

/// A library's function is followed by the library.
fn function_name(row: &FunctionCost) -> String {
    let file_name = row.object.as_deref().and_then(|object| Path::new(object).file_name()?.to_str());
    match file_name.filter(|name| name.contains(".so") && !row.name.contains(name)) {
        Some(library) => format!("{} [{library}]", row.name),
        None => row.name.to_owned(),
    }
}

fn costs(title: &str, rows: impl Iterator<Item = (Cost, String)>, all_cycles: u64) -> String {
    let header = ["share", "cycles"].into_iter().chain(COLUMNS.map(|(_, label)| label)).map(str::to_owned);
    let rows = rows.map(|(cost, name)| {
        let share = share(cost.cycles, all_cycles);
        let counts = COLUMNS.map(|(counter, _)| grouped(cost.counts[counter]));
        ([share, grouped(cost.cycles)].into_iter().chain(counts).collect(), printable(&name))
    });
    table(&[(header.collect(), title.to_owned())].into_iter().chain(rows).collect::<Vec<_>>())
}

/// Right-aligned cells, then a label.
fn table(rows: &[(Vec<String>, String)]) -> String {
    let rows: Vec<_> =
        rows.iter().map(|(cells, label)| [cells, std::slice::from_ref(label)].concat()).collect();
    columns(&rows, |at| at + 1 < rows[0].len())
}

/// The last two parts of a path.
fn short(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..])
}

fn printable(name: &str) -> String {
    let shown = name
        .chars()
        .take(NAME_CHARACTERS)
        .map(|character| if character.is_control() { '?' } else { character });
    shown.chain(name.chars().nth(NAME_CHARACTERS).map(|_| '…')).collect()
}
