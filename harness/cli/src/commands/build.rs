//! `gimbal build`.

use std::ffi::OsString;
use std::process::Command;

use gimbal_toolchain::{BuildLog, build_environment};

use super::cc::passed_on;
use crate::failure::{Failure, Outcome, Status};
use crate::output;

/// Run any build so that the programs and libraries that it links are stabilized
///
/// It works with Make, CMake, Meson, Autoconf and Cargo, even if the build names gcc or clang itself. CC and CXX
/// choose the real compilers. Start from a clean build folder; one that was configured this way keeps working
/// without `gimbal build`. The exit status is the build's.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gimbal build -- make -j8\n  gimbal build -- cmake -B build\n  \
                        gimbal build -- cargo build --release")]
pub struct Args {
    /// Print the shell commands that set up the same environment, and run nothing
    #[arg(long, conflicts_with = "command")]
    print_env: bool,
    /// The build command and its arguments
    #[arg(required_unless_present = "print_env", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Runs the build, and says afterwards what it left unstabilized.
pub fn run(args: Args) -> Outcome {
    let variables = build_environment(&std::env::vars_os().collect())?;
    if args.print_env {
        let export = |(name, value): (&OsString, &OsString)| {
            format!("export {}={}\n", name.display(), gimbal_experiment::quote(&value.to_string_lossy()))
        };
        output::print(&variables.iter().map(export).collect::<String>())?;
        return Ok(Status::Success);
    }
    let (log, program) = (BuildLog::new()?, &args.command[0]);
    let mut command = Command::new(program);
    command.args(&args.command[1..]).envs(variables).env(BuildLog::VARIABLE, log.path());
    let status = command.status().map_err(|error| {
        Failure::input(format!(
            "cannot run `{}`: {error}. For a line of shell, use `gimbal build -- sh -c '…'`.",
            program.display()
        ))
    })?;
    if status.success() {
        log.warnings().iter().for_each(output::warning);
    }
    Ok(passed_on(status))
}
