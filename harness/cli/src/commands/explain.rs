//! `gimbal explain`.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use gimbal_diagnosis::explain::Inquiry;
use gimbal_engine::Stop;
use gimbal_engine::emulation::Emulation;
use gimbal_experiment::all_cores;
use gimbal_files::Kind;
use gimbal_results::explanation::{FILE, Stored};
use gimbal_results::{EngineKind, Seed};

use super::sim::{Choice, MachineFlags, choose_engine, programs_of};
use crate::destination::Destination;
use crate::failure::{Failure, Outcome, Status};
use crate::measuring::Display;
use crate::output::{self, JsonFlag};

/// Name the functions and lines behind a difference, or the variables behind a spread
///
/// With two commands: which functions changed, inlined ones included, with their lines and callers. With one, on a
/// modelled machine: the loads and stores that alias, the objects that evict each other from a cache set, and the
/// functions whose cost varies most across layouts. Build with -g to get inlined functions, lines and variables.
#[derive(clap::Args)]
pub struct Args {
    /// One command or two, each as one string; the first is the baseline
    #[arg(value_name = "COMMAND", required = true, num_args = 1..=2)]
    commands: Vec<String>,
    /// native samples the real runs of two commands; qemu and unicorn use the modelled machine
    #[arg(long, value_name = "ENGINE", default_value = "qemu")]
    engine: EngineKind,
    #[command(flatten)]
    machine: MachineFlags,
    /// Random layouts for each command [default: 12 for one, 6 for two; natively, as many as fit in 10 s]
    #[arg(long, visible_alias = "runs", value_name = "N", value_parser = clap::value_parser!(u16).range(2..=1000))]
    layouts: Option<u16>,
    /// The seed that the layouts are drawn from
    #[arg(long, value_name = "S", default_value = "0")]
    seed: Seed,
    /// Give the commands a small, fixed environment in place of yours
    #[arg(long)]
    clean_env: bool,

    /// Runs to make at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The most entries to print in each list; the JSON has all
    #[arg(long, value_name = "N", default_value = "5")]
    top: NonZeroUsize,
    /// Keep the findings in this folder, new or with results in it, for `gimbal report`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    if args.engine == EngineKind::Native && args.machine.model() != Default::default() {
        return Err(Failure::input("the flags for a modelled machine have no effect with `--engine native`"));
    }
    let Choice { engine, warning } = choose_engine(args.engine, &programs_of(&args.commands));
    let inquiry = Inquiry {
        commands: args.commands,
        emulation: Emulation::of(engine),
        model: args.machine.model(),
        layouts: args.layouts.map(usize::from),
        seed: args.seed,
        is_clean: args.clean_env,
        jobs: args.jobs.unwrap_or_else(all_cores),
    };
    if let Some(folder) = &args.out {
        fs::create_dir_all(folder)
            .map_err(|error| Failure::input(format!("cannot make {}: {error}", folder.display())))?;
    }
    let kept = args.out.as_ref().map(|folder| Destination { path: folder.join(FILE), kind: Kind::Json });
    kept.iter().try_for_each(Destination::check)?;
    let _stop = Stop::on_signals();
    let (explanation, mut warnings) = inquiry.run(&mut Display::new(false))?;
    warnings.extend(warning);
    args.json.emit(
        &gimbal_report::explanation::text(&explanation, args.top.get()),
        &explanation,
        &warnings,
    )?;
    if let Some(file) = &kept {
        save(file, &Stored::new(explanation, warnings))?;
    }
    Ok(Status::Success)
}

fn save(file: &Destination, stored: &Stored) -> Result<(), Failure> {
    file.write(serde_json::to_string_pretty(stored).map_err(Failure::tool)? + "\n")?;
    output::note(format_args!(
        "Wrote {}; `gimbal report` shows it in the folder's page",
        file.path.display()
    ));
    Ok(())
}
