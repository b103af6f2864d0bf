//! Which functions got the per-call treatments, and why the others did not.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use gimbal_toolchain::{Item, Returns, Treated, Treatment};
use serde::Serialize;

const NOT_ASKED: &str =
    "it was not compiled with the flag: start-up code, assembly, a thunk, or another build's object";

/// One treatment, over all of a program's functions.
#[derive(Serialize)]
pub struct Coverage<'a> {
    treated: usize,
    left_out: usize,
    items: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    address: u64,
    /// What it got.
    mode: Option<&'static str>,
    /// Why it got nothing.
    left_out: Option<String>,
}

impl<'a> Coverage<'a> {
    /// That of `--gimbal-stack=frames`, if any function was compiled with it.
    pub fn of_frames(functions: &'a [Item], records: &[Treated]) -> Option<Self> {
        Self::new(functions, records.iter().map(|record| (record.address, record.frame)), |_| "frames")
    }

    /// That of `--gimbal-returns`, likewise.
    pub fn of_returns(functions: &'a [Item], records: &[Treated]) -> Option<Self> {
        Self::new(functions, records.iter().map(|record| (record.address, record.returns)), Returns::name)
    }

    fn new<How: Copy + PartialEq>(
        functions: &'a [Item],
        treatments: impl Iterator<Item = (u64, Treatment<How>)>,
        name: fn(How) -> &'static str,
    ) -> Option<Self> {
        let asked: HashMap<_, _> =
            treatments.filter(|&(_, treatment)| treatment != Treatment::NotAsked).collect();
        let describe = |item: &'a Item| {
            let (mode, left_out) = match asked.get(&item.address) {
                Some(&Treatment::Given(how)) => (Some(name(how)), None),
                Some(Treatment::Omitted(why)) => (None, Some(why.to_string())),
                _ => (None, Some(NOT_ASKED.into())),
            };
            Function { name: &item.name, address: item.address, mode, left_out }
        };
        // A cold part runs in its function's frame.
        let items: Vec<_> =
            functions.iter().filter(|item| !item.name.contains(".cold")).map(describe).collect();
        let treated = items.iter().filter(|item| item.mode.is_some()).count();
        (!asked.is_empty()).then_some(Self { treated, left_out: items.len() - treated, items })
    }

    /// The counts, by mode.
    pub fn summary(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        self.items.iter().filter_map(|item| item.mode).for_each(|mode| *counts.entry(mode).or_default() += 1);
        let given = counts.iter().map(|(&mode, count)| match mode {
            "frames" => format!("{count} padded, "),
            _ => format!("{count} with {mode}, "),
        });
        format!("{}{} left out", given.collect::<String>(), self.left_out)
    }

    /// Adds up to `most` names under each reason for being left out of `flag`.
    pub fn describe(&self, text: &mut String, flag: &str, most: usize) {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for item in &self.items {
            if let Some(reason) = &item.left_out {
                by_reason.entry(reason).or_default().push(item.name);
            }
        }
        for (reason, names) in by_reason {
            let _ = writeln!(text, "\nLeft out of {flag} because {reason}:");
            text.extend(names.iter().take(most).flat_map(|name| ["  ", name, "\n"]));
            if names.len() > most {
                let _ = writeln!(text, "  and {} more (--all names them)", names.len() - most);
            }
        }
    }
}
