//! `gimbal sim`.

mod document;
mod fallback;
mod flags;
mod text;

use std::env;

use gimbal_engine::emulation::{Counted, Gap, Simulation};
use gimbal_engine::model::cachegrind_file;
use gimbal_engine::{Exit, Stop};
use gimbal_files::Kind;
use gimbal_results::Seed;

use self::document::Document;
pub use self::fallback::{Choice, EngineFlag, choose_engine, programs_of};
pub use self::flags::{GuestFlags, MachineFlags, find_program};
use crate::destination::Destination;
use crate::failure::{Failure, Outcome, Status};
use crate::output::JsonFlag;

/// Run a program once on a modelled machine, and count its cache, TLB and branch misses
///
/// The program may be any Linux ELF file for x86_64, ppc64le or ppc, stabilized or not. One run is one
/// layout: to tell whether a change is faster, use `gimbal compare --engine qemu`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    engine: EngineFlag,
    #[command(flatten)]
    machine: MachineFlags,
    /// The seed of a stabilized program's layout
    #[arg(long, value_name = "S", default_value = "0")]
    seed: Seed,
    /// How many functions and source lines to list; 0 looks up no names, which is quicker
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Write the counts of each function and line for cg_annotate and KCachegrind
    #[arg(long, value_name = "FILE", value_parser = Destination::parser(Kind::Cachegrind))]
    cachegrind_out: Option<Destination>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    guest: GuestFlags,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let profile_takes_stdout = args.cachegrind_out.as_ref().is_some_and(Destination::is_stdout);
    let stats = env::var_os("GIMBAL_STATS").filter(|path| !path.is_empty());
    let stats = stats.map(|path| Destination { path: path.into(), kind: Kind::RuntimeStats });
    stats.iter().try_for_each(Destination::check)?;
    let request = args.guest.request(args.seed, profile_takes_stdout || args.json.takes_stdout())?;
    let with_profile = args.top > 0 || args.cachegrind_out.is_some();
    let Choice { engine, warning } = args.engine.choose(std::slice::from_ref(&request.job.program));
    let simulation =
        args.machine.model().simulator(engine)?.simulate(&request, with_profile, &Stop::on_signals())?;
    crate::output::pass_on_errors(
        simulation.observation.crash_report.as_deref().unwrap_or_default().as_bytes(),
    );
    let counted = whole_counts(&simulation, &args.guest.name())?;
    let document = Document::new(&simulation, counted, args.guest.words(), args.seed);
    let text = if profile_takes_stdout { String::new() } else { text::render(&document, args.top) };
    let warnings: Vec<_> = warning.into_iter().chain(warnings(&simulation, &args.guest.name())).collect();
    args.json.emit(&text, &document, &warnings)?;
    if let (Some(path), Some(profile)) = (&args.cachegrind_out, &counted.profile) {
        let command =
            args.guest.words().join(" ") + if document.complete { "" } else { " (INCOMPLETE COUNTS)" };
        path.write(cachegrind_file(&command, &simulation.machine, profile, &counted.runtime))?;
    }
    if let (Some(file), Some(text)) = (stats, &simulation.observation.stats_file) {
        file.write(text)?;
    }
    Ok(if simulation.observation.answer.exit.success() { Status::Success } else { Status::ToolFailed })
}

fn whole_counts<'a>(simulation: &'a Simulation, name: &str) -> Result<&'a Counted, Failure> {
    simulation.counted.as_ref().ok_or_else(|| {
        Failure::tool(match simulation.observation.answer.exit {
            Exit::Code(0) => format!("{name} {}", Gap::Silent),
            exit @ Exit::Code(_) => {
                format!("{name} {exit} and left no counts; its own or the emulator's message is above")
            }
            exit => format!("{name} {exit}; a part of a run has no counts to report"),
        })
    })
}

fn warnings(simulation: &Simulation, name: &str) -> Vec<String> {
    let observation = &simulation.observation;
    let gaps = observation.gaps.iter().map(|gap| format!("the counts are incomplete: {name} {gap}"));
    let mut warnings: Vec<_> = gaps.collect();
    if !observation.answer.exit.success() {
        warnings.push(format!("{name} {}, so these are the counts of a failed run", observation.answer.exit));
    }
    if observation.journals.iter().any(|journal| journal.threads > 1) {
        warnings
            .push(format!("{name} has threads: each has caches of its own, and counts vary with scheduling"));
    }
    warnings
}
