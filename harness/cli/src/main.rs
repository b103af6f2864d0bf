//! The `gimbal` executable: parses the command line, runs one subcommand and sets the exit status.

mod commands;
mod destination;
mod failure;
mod measuring;
mod output;

use std::panic;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::failure::{Outcome, Status};

/// Is my change really faster, and why? Layout-randomized benchmarking for C, C++ and Rust.
#[derive(Parser)]
#[command(name = "gimbal", version, max_term_width = 100)]
#[command(after_help = "Start with `gimbal diff` in your repository. `isr` and `cache` are research tools.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn run() -> Outcome {
    let matches = Cli::command().get_matches();
    destination::check_all(&matches)?;
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command.run()
}

fn main() -> ExitCode {
    // A panic is Gimbal's bug, and must not be mistaken for a verdict on the user's program.
    panic::set_hook(Box::new(|bug| {
        output::error(format_args!("this is a bug in Gimbal; please report it: {bug}"))
    }));
    let outcome = panic::catch_unwind(|| commands::cc::run_by_name().unwrap_or_else(run))
        .unwrap_or(Ok(Status::ToolFailed));
    let status = outcome.unwrap_or_else(|failure| {
        output::error(&failure.message);
        failure.status
    });
    ExitCode::from(status.code())
}
