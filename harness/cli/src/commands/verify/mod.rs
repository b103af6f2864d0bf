//! `gimbal verify`.

mod text;

use std::path::PathBuf;
use std::time::Duration;

use gimbal_diagnosis::verify::{Effort, FEWEST_RUNS, MOST_RUNS, Region, Verdict, Verification, verify};
use gimbal_engine::process::Output;
use gimbal_engine::{Request, Stop};
use gimbal_experiment::{Draws, parse_duration};
use gimbal_files::Kind;
use gimbal_report::{CacheSetRow, cache_sets};
use gimbal_results::Seed;
use serde::Serialize;

use super::sim::{Choice, EngineFlag, GuestFlags};
use crate::destination::Destination;
use crate::failure::{Failure, Outcome, Status};
use crate::measuring::Display;
use crate::output::JsonFlag;

/// Check from outside that a program's code, stack, heap and globals really are placed at random
///
/// The program runs under an emulator with many seeds, and is judged by the addresses that it executes. The status
/// is 1 if a region fails. With a sound runtime that happens in at most 1 call of 100.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    engine: EngineFlag,
    /// The first of the seeds, which are consecutive [default: a fresh one]
    #[arg(long, value_name = "S")]
    seed: Option<Seed>,
    /// What the program is asked to randomize: all, none, or a comma list of code, stack, heap and
    /// globals. All four are checked in any case [default: $GIMBAL_RANDOMIZE, or all]
    #[arg(long, value_name = "LIST", value_parser = region_list)]
    randomize: Option<String>,
    /// How many seeds to run. More find a slighter bias
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u32).range(i64::from(FEWEST_RUNS)..=i64::from(MOST_RUNS)))]
    runs: u32,
    /// Stop each run after this many instructions
    #[arg(long, value_name = "N", default_value_t = 10_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(100_000..))]
    instructions: u64,
    /// Fail if a run takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "2m")]
    timeout: Duration,
    /// Give each run this file as its standard input [default: none]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Accept any exit status from the program
    #[arg(short, long)]
    ignore_failure: bool,
    /// Draw the use of cache sets, plain beside stabilized
    #[arg(long, value_name = "FILE", value_parser = Destination::parser(Kind::Svg))]
    svg: Option<Destination>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    guest: GuestFlags,
}

#[derive(Serialize)]
struct Document<'a> {
    command: Vec<String>,
    #[serde(flatten)]
    verification: &'a Verification,
}

fn region_list(list: &str) -> Result<String, String> {
    Region::parse_list(list).map(|_| list.to_owned())
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let picture_takes_stdout = args.svg.as_ref().is_some_and(Destination::is_stdout);
    let request = request(&args)?;
    let effort =
        Effort { runs: args.runs, instructions: args.instructions, ignore_failure: args.ignore_failure };
    let Choice { engine, warning } = args.engine.choose(std::slice::from_ref(&request.job.program));
    Stop::on_signals();
    let mut verification = verify(&request, engine, effort, &mut Display::new(false))?;
    verification.warnings.extend(warning);
    let text =
        if picture_takes_stdout { String::new() } else { text::render(&args.guest.name(), &verification) };
    let document = Document { command: args.guest.words(), verification: &verification };
    args.json.emit(&text, &document, &verification.warnings)?;
    if let Some(path) = &args.svg {
        path.write(picture(&args.guest.name(), &verification)?)?;
    }
    let has_failed = verification.checks.iter().any(|check| check.verdict == Verdict::Failed);
    Ok(if has_failed { Status::CheckFailed } else { Status::Success })
}

fn request(args: &Args) -> Result<Request, Failure> {
    // A fixed default would make the rare false alarm a permanent one.
    let seed = args.seed.unwrap_or_else(|| Draws::fresh().0);
    let mut request = args.guest.repeatable_request(seed, args.input.as_deref(), Some(args.timeout))?;
    request.job.env.extend(args.randomize.as_ref().map(|list| ("GIMBAL_RANDOMIZE".into(), list.into())));
    request.job.stdout = Output::Null;
    Ok(request)
}

fn picture(name: &str, verification: &Verification) -> Result<String, Failure> {
    let rows = verification.cache_sets.iter();
    let rows: Vec<_> = rows
        .map(|sets| CacheSetRow { name: sets.region.name(), shares: [&sets.plain, &sets.stabilized] })
        .collect();
    let seeded = format!("{}, over {} seeds", text::seeded_label(verification), verification.runs);
    cache_sets(name, ["plain, one run", &seeded], &rows).svg().map_err(Failure::tool)
}
