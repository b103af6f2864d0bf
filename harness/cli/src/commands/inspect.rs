//! `gimbal inspect`.

mod calls;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use gimbal_toolchain::{Inventory, Item, Program, Target, Treated};
use serde::Serialize;

use self::calls::Coverage;
use crate::failure::{Failure, Outcome, Status};
use crate::output::JsonFlag;

/// Allocators that come as shared libraries. The runtime finds any at start-up; these are known by name.
const ALLOCATORS: [&str; 5] = ["libjemalloc", "libtcmalloc", "libmimalloc", "libsnmalloc", "libhoard"];
const NAMES_SHOWN: usize = 8;

/// List what a stabilized program moves, and what stays put and why
#[derive(clap::Args)]
pub struct Args {
    /// A program that `gimbal cc` or `gimbal c++` linked
    program: PathBuf,
    /// Name every function and global, not just the first few
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Serialize)]
struct Inspection<'a> {
    target: Target,
    functions: Group<'a>,
    globals: Group<'a>,
    /// How many layouts of the code a run can go through.
    layouts: u64,
    own_allocator: bool,
    /// The per-call treatments, if any function was compiled with them.
    frames: Option<Coverage<'a>>,
    returns: Option<Coverage<'a>>,
    /// Their code and data stay put.
    libraries: &'a [String],
}

#[derive(Serialize)]
struct Group<'a> {
    movable: usize,
    pinned: usize,
    movable_bytes: u64,
    pinned_bytes: u64,
    items: &'a [Item],
}

impl<'a> Group<'a> {
    fn new(items: &'a [Item]) -> Self {
        let (pinned, movable): (Vec<&Item>, Vec<&Item>) =
            items.iter().partition(|item| item.pinned.is_some());
        let bytes = |items: &[&Item]| items.iter().map(|item| item.size).sum();
        Self {
            movable: movable.len(),
            pinned: pinned.len(),
            movable_bytes: bytes(&movable),
            pinned_bytes: bytes(&pinned),
            items,
        }
    }

    fn summary(&self) -> String {
        let Self { movable, pinned, movable_bytes, pinned_bytes, .. } = self;
        format!("{movable} move ({movable_bytes} bytes), {pinned} pinned ({pinned_bytes} bytes)")
    }

    /// The names under each reason, largest first.
    fn describe(&self, text: &mut String, kind: &str, all: bool) {
        let mut by_reason: BTreeMap<Option<&str>, Vec<&Item>> = BTreeMap::new();
        self.items.iter().for_each(|item| by_reason.entry(item.pinned.as_deref()).or_default().push(item));
        for (reason, mut items) in by_reason {
            items.sort_by_key(|item| std::cmp::Reverse(item.size));
            *text += &match reason {
                None => format!("\n{kind} that move:\n"),
                Some(reason) => format!("\n{kind} pinned because {reason}:\n"),
            };
            let shown = if all { items.len() } else { items.len().min(NAMES_SHOWN) };
            for item in &items[..shown] {
                let _ = writeln!(text, "  {:>8}  {}", item.size, item.name);
            }
            if shown < items.len() {
                let _ = writeln!(text, "  {:>8}  and {} more (--all names them)", "", items.len() - shown);
            }
        }
    }
}

/// Prints the program's inventory.
pub fn run(args: Args) -> Outcome {
    let program = Program::open(&args.program)?;
    let Some(inventory) = &program.inventory else {
        return Err(Failure::input(format!(
            "{} is not stabilized: nothing in it moves. Link it with `gimbal cc` or `gimbal c++` (a shared \
             library's code stays put either way).",
            args.program.display()
        )));
    };
    let inspection = inspect(&program, inventory, &Treated::read(&args.program)?);
    args.json.emit(&describe(&inspection, &args), &inspection, &[])?;
    Ok(Status::Success)
}

fn inspect<'a>(program: &'a Program, inventory: &'a Inventory, records: &[Treated]) -> Inspection<'a> {
    let is_allocator = |library: &String| ALLOCATORS.iter().any(|name| library.starts_with(name));
    Inspection {
        target: program.target,
        functions: Group::new(&inventory.functions),
        globals: Group::new(&inventory.globals),
        layouts: inventory.generations,
        own_allocator: inventory.own_allocator || program.libraries.iter().any(is_allocator),
        frames: Coverage::of_frames(&inventory.functions, records),
        returns: Coverage::of_returns(&inventory.functions, records),
        libraries: &program.libraries,
    }
}

fn describe(inspection: &Inspection, args: &Args) -> String {
    let heap =
        if inspection.own_allocator { "stays as it is: the program has its own malloc" } else { "moves" };
    let mut text = format!(
        "{}: stabilized for {}\n\n  Functions  {}, in up to {} layouts a run\n  Globals    {}\n  Heap       \
         {heap}\n  Stack      moves\n  Libraries  stay put: {}\n",
        args.program.display(),
        inspection.target,
        inspection.functions.summary(),
        inspection.layouts,
        inspection.globals.summary(),
        inspection.libraries.join(", "),
    );
    let treatments = [
        ("Frames", "--gimbal-stack=frames", &inspection.frames),
        ("Returns", "--gimbal-returns", &inspection.returns),
    ];
    let treatments =
        treatments.iter().filter_map(|(title, flag, coverage)| Some((title, flag, coverage.as_ref()?)));
    for (title, _, coverage) in treatments.clone() {
        let _ = writeln!(text, "  {title:<10} {}", coverage.summary());
    }
    for (_, flag, coverage) in treatments {
        coverage.describe(&mut text, flag, if args.all { usize::MAX } else { NAMES_SHOWN });
    }
    inspection.functions.describe(&mut text, "Functions", args.all);
    inspection.globals.describe(&mut text, "Globals", args.all);
    text
}
