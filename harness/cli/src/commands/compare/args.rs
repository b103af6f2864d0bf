//! The command line of `gimbal compare`.

use std::path::PathBuf;
use std::time::Duration;

use gimbal_experiment::parse_duration;
use gimbal_results::{EngineKind, Seed};

use crate::commands::analyze::percentage;
use crate::commands::sim::MachineFlags;
use crate::measuring::{self, rounds};

const ROUNDS: &str = "How many runs";
const COMMANDS: &str = "How the commands are run";

/// Run commands in interleaved rounds, and say which is faster
///
/// Each run gets a fresh layout, so build the programs with `gimbal cc`. Without --runs, it goes on
/// until the verdict is decided or the time budget is spent.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gimbal compare './old input.txt' './new input.txt'")]
pub struct Args {
    /// A command as one string, which may start with NAME=VALUE. The first is the baseline
    #[arg(value_name = "COMMAND", required = true)]
    pub commands: Vec<String>,

    /// A name for a command; give it once for each, in order
    #[arg(short = 'n', long, visible_alias = "name", value_name = "NAME", allow_hyphen_values = true)]
    pub command_name: Vec<String>,

    /// Repeat each command for each of the comma-separated values, in place of {VAR}
    #[arg(short = 'L', long, num_args = 2, value_names = ["VAR", "VALUES"], allow_hyphen_values = true)]
    pub parameter_list: Vec<String>,

    /// Repeat each command for each whole number from MIN to MAX, in place of {VAR}
    #[arg(short = 'P', long, num_args = 3, value_names = ["VAR", "MIN", "MAX"], allow_negative_numbers = true)]
    pub parameter_scan: Vec<String>,

    /// What runs the commands: native, or qemu or unicorn for a modelled machine
    #[arg(long, value_name = "ENGINE", default_value = "native")]
    pub engine: EngineKind,

    /// What to judge by: wall, cpu, user, system, peak_memory, or a counter such as instructions
    /// [default: wall; simulated, cycles]
    #[arg(long, value_name = "M")]
    pub metric: Option<String>,

    /// Changes within this many percent count as equivalent [default: 1]
    #[arg(long, value_name = "PCT", value_parser = margin)]
    pub margin: Option<f64>,

    /// Fixes the order of the runs and every layout [default: fresh]
    #[arg(long, value_name = "S")]
    pub seed: Option<Seed>,

    /// Keep every run in this results folder; the same command then resumes
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    #[command(flatten)]
    pub measuring: measuring::Flags,

    /// Run each command exactly this many times
    #[arg(short, long, value_name = "N", value_parser = rounds(1), help_heading = ROUNDS)]
    #[arg(conflicts_with_all = ["min_runs", "max_runs", "budget"])]
    pub runs: Option<u32>,

    /// Start no round after this long, such as 30s or 10m [default: 60s, but 10 rounds at least]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = ROUNDS)]
    pub budget: Option<Duration>,

    /// Run each command at least this many times
    #[arg(short, long, value_name = "N", value_parser = rounds(1), help_heading = ROUNDS)]
    pub min_runs: Option<u32>,

    /// Run each command at most this many times
    #[arg(short = 'M', long, value_name = "N", value_parser = rounds(1), help_heading = ROUNDS)]
    pub max_runs: Option<u32>,

    /// Unrecorded runs of each command [default: 1; simulated, 0]
    #[arg(short, long, value_name = "N", value_parser = rounds(0), help_heading = ROUNDS)]
    pub warmup: Option<u32>,

    /// Randomize the heap and the stack of programs that are not stabilized; their code stays put
    #[arg(long, help_heading = COMMANDS)]
    pub preload: bool,

    /// Give all runs of a command one layout, and pass GIMBAL_CODE_CACHE on; they are then not independent
    #[arg(long, help_heading = COMMANDS)]
    pub share_layout: bool,

    /// Give this file to each run as standard input
    #[arg(long, value_name = "FILE", help_heading = COMMANDS)]
    pub input: Option<PathBuf>,

    /// Fail if a run takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = COMMANDS)]
    pub timeout: Option<Duration>,

    /// Run the commands with this shell, whose start-up is then measured too
    #[arg(short = 'S', long, value_name = "SHELL", help_heading = COMMANDS)]
    pub shell: Option<String>,

    /// Use no shell, which is the default
    #[arg(short = 'N', conflicts_with = "shell", help_heading = COMMANDS)]
    pub no_shell: bool,

    /// Add NAME=VALUE to the controlled environment, or pass NAME through
    #[arg(short, long, value_name = "NAME[=VALUE]", help_heading = COMMANDS)]
    pub env: Vec<String>,

    /// Pass the whole environment through
    #[arg(long, help_heading = COMMANDS)]
    pub inherit_env: bool,

    /// A shell command to run once, before everything
    #[arg(short, long, value_name = "CMD", help_heading = COMMANDS)]
    pub setup: Option<String>,

    /// A shell command to run before each run; give it once, or once for each command
    #[arg(short, long, value_name = "CMD", help_heading = COMMANDS)]
    pub prepare: Vec<String>,

    /// A shell command to run after each run; give it once, or once for each command
    #[arg(short = 'C', long, value_name = "CMD", help_heading = COMMANDS)]
    pub conclude: Vec<String>,

    /// A shell command to run once, after everything
    #[arg(short, long, value_name = "CMD", help_heading = COMMANDS)]
    pub cleanup: Option<String>,

    /// Count runs that exit with a non-zero status; a crash or a timeout still fails
    #[arg(short, long, help_heading = COMMANDS)]
    pub ignore_failure: bool,

    /// Pass the commands' output on to standard error, instead of comparing it
    #[arg(long, help_heading = COMMANDS)]
    pub show_output: bool,

    /// Send the commands' output to /dev/null, instead of comparing it
    #[arg(long, conflicts_with = "show_output", help_heading = COMMANDS)]
    pub discard_output: bool,

    #[command(flatten, next_help_heading = "The modelled machine")]
    pub machine: MachineFlags,
}

fn margin(text: &str) -> Result<f64, String> {
    percentage(text)
        .ok()
        .filter(|&percent| percent < 100.0)
        .ok_or("give a percentage from 0 to below 100".into())
}
