//! The command line of `gimbal sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use gimbal_diagnosis::sweep::Variable;
use gimbal_experiment::parse_duration;
use gimbal_files::Kind;
use gimbal_results::{EngineKind, Seed};

use crate::commands::sim::{GuestFlags, MachineFlags};
use crate::destination::Destination;
use crate::measuring::{percentage, rounds};
use crate::output::JsonFlag;

/// Measure a program over environment sizes, heap offsets or seeds, and find the layouts that are slow
///
/// `env` and `heap` need no rebuild. Everything else about the layout stays the same from point to point.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gimbal sweep env --cpu haswell -- ./program input.txt\n  \
                        gimbal sweep heap --to 512 --plot heap.svg -- ./program input.txt")]
pub struct Args {
    /// What to vary: env (bytes added to the environment), heap (bytes of offset between large blocks) or seed
    #[arg(value_name = "env|heap|seed", value_parser = crate::measuring::one_of::<Variable>(), hide_possible_values = true)]
    pub variable: Variable,

    /// The first value [default: 0]
    #[arg(long, value_name = "N")]
    pub from: Option<u64>,

    /// The end, which is not included [default: 4096 bytes or 100 seeds after --from]
    #[arg(long, value_name = "N")]
    pub to: Option<u64>,

    /// The distance between points [default: 16 bytes, or 1 seed]
    #[arg(long, value_name = "N")]
    pub step: Option<u64>,

    /// native, qemu or unicorn [default: native, unless a machine is described or the program is for another one]
    #[arg(long, value_name = "ENGINE")]
    pub engine: Option<EngineKind>,

    /// What to judge by, as in `compare` [default: cycles; wall where the machine cannot count them]
    #[arg(long, value_name = "M")]
    pub metric: Option<String>,

    /// A spike exceeds the median point by more than this many percent
    #[arg(long, value_name = "PCT", value_parser = percentage, default_value = "2")]
    pub threshold: f64,

    /// Runs of each point, in interleaved rounds [default: 5; simulated, 1]
    #[arg(short, long, value_name = "N", value_parser = rounds(1))]
    pub runs: Option<u32>,

    /// The seed of a stabilized or preloaded program's layout at every point [default: 0]
    #[arg(long, value_name = "S")]
    pub seed: Option<Seed>,

    /// Randomize the heap and the stack of a program that is not stabilized
    #[arg(long)]
    pub preload: bool,

    /// Simulated runs at once [default: every core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,

    /// Give this file to each run as standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,

    /// Fail if a run takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,

    /// Count runs that exit with a non-zero status; a crash or a timeout still fails
    #[arg(short, long)]
    pub ignore_failure: bool,

    /// Draw the sweep into a .svg or .png file; may be given more than once
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(picture))]
    pub plot: Vec<Destination>,

    #[command(flatten)]
    pub json: JsonFlag,

    #[command(flatten)]
    pub guest: GuestFlags,

    #[command(flatten, next_help_heading = "The modelled machine")]
    pub machine: MachineFlags,
}

fn picture(path: PathBuf) -> Result<Destination, &'static str> {
    match path.extension().map(|ending| ending.to_ascii_lowercase()) {
        Some(ending) if ending == "svg" => Ok(Destination { path, kind: Kind::Svg }),
        Some(ending) if ending == "png" => Ok(Destination { path, kind: Kind::Png }),
        _ => Err("name a .svg or a .png file"),
    }
}
