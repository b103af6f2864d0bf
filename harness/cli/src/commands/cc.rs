//! `gimbal cc` and `gimbal c++`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

use gimbal_toolchain::{Compiler, Language, compiler_stage};

use crate::failure::{Outcome, Status};
use crate::output;

/// Everything after the subcommand is the compiler's, `--help` and `--version` too.
#[derive(clap::Args)]
#[command(disable_help_flag = true, about = None, long_about = None)]
pub struct Args {
    /// The compiler's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Stands in for the compiler, down to its exit status.
pub fn run(language: Language, args: Args) -> Outcome {
    let finished = match compiler_stage(&args.arguments) {
        Some(stage) => stage?,
        None => Compiler::from_environment(language)?.run(&args.arguments)?,
    };
    output::pass_on_errors(&finished.diagnostics);
    finished.warnings.iter().for_each(output::warning);
    let status = finished.status.code().or(finished.status.signal().map(|signal| 128 + signal));
    Ok(Status::Passed(status.unwrap_or(1) as u8))
}
