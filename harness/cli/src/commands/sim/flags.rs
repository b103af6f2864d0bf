//! The flags of every subcommand that simulates: which machine, and which program.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use gimbal_engine::Request;
use gimbal_engine::model::{CacheSpec, parse_geometry};
use gimbal_engine::process::{Input, Job, Output};
use gimbal_experiment::{ChosenEngine, Model, starting_environment};
use gimbal_results::{EngineKind, Seed};

use super::fallback::{Choice, choose_engine};
use crate::failure::Failure;

/// The modelled machine.
#[derive(clap::Args, Debug)]
pub struct MachineFlags {
    /// The modelled processor: haswell, zen3, power9 or a TOML file [default: haswell; power9 for PowerPC]
    #[arg(long, value_name = "PRESET")]
    pub cpu: Option<String>,
    /// The level-1 instruction cache: bytes, ways, line size. Any such flag means LRU and no prefetching
    #[arg(long, value_name = "S,W,L", value_parser = parse_geometry)]
    pub l1i: Option<CacheSpec>,
    /// The level-1 data cache
    #[arg(long, value_name = "S,W,L", value_parser = parse_geometry)]
    pub l1d: Option<CacheSpec>,
    /// The last-level cache, which makes the hierarchy two levels
    #[arg(long, value_name = "S,W,L", value_parser = parse_geometry)]
    pub ll: Option<CacheSpec>,
    /// The most simulated instructions between changes of code layout; 0 keeps the first [default: 10000000]
    #[arg(long, value_name = "N")]
    pub epoch_instructions: Option<u64>,
}

impl MachineFlags {
    /// The machine that they describe.
    pub fn model(&self) -> Model {
        let Self { ref cpu, l1i, l1d, ll, epoch_instructions } = *self;
        Model { cpu: cpu.clone(), caches: [l1i, l1d, ll], epoch_instructions }
    }

    /// The engine `asked` for, or the one that stands in for it on `programs`.
    pub fn choose(&self, asked: EngineKind, programs: &[PathBuf]) -> Result<ChosenEngine, Failure> {
        let Choice { engine, warning } = choose_engine(asked, programs);
        let mut chosen = ChosenEngine::new(engine, &self.model())?;
        chosen.warning = warning;
        Ok(chosen)
    }
}

/// The program to simulate.
#[derive(clap::Args, Debug)]
pub struct GuestFlags {
    /// Give the program a small, fixed environment in place of yours, so that counts do not depend on who asks
    #[arg(long)]
    pub clean_env: bool,

    /// Set a variable, or with --clean-env pass NAME through
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// What the program sees as argv[0] [default: its file name]
    #[arg(long, value_name = "NAME")]
    argv0: Option<OsString>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl GuestFlags {
    /// The command as it was typed.
    pub fn words(&self) -> Vec<String> {
        self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// The program as it was typed.
    pub fn name(&self) -> String {
        self.command[0].to_string_lossy().into_owned()
    }

    /// A run that passes the program's output through, all to standard error if `stdout_is_taken`.
    pub fn request(&self, seed: Seed, stdout_is_taken: bool) -> Result<Request, Failure> {
        let program = find_program(&self.command[0])?;
        let mut env = starting_environment(self.clean_env);
        env.extend(self.env.iter().map(|setting| variable(setting)).collect::<Result<Vec<_>, _>>()?);
        let job = Job {
            arg0: self.argv0.clone().or_else(|| program.file_name().map(Into::into)),
            env,
            stdin: Input::Inherit,
            stdout: if stdout_is_taken { Output::RelayToStderr } else { Output::Relay },
            stderr: Output::Relay,
            ..Job::tool(&program, &self.command[1..])
        };
        Ok(Request { job, seed })
    }

    /// A run that can be made many times: it reads `input` or nothing, and its output is captured.
    pub fn repeatable_request(
        &self,
        seed: Seed,
        input: Option<&Path>,
        timeout: Option<Duration>,
    ) -> Result<Request, Failure> {
        let file = |path: &Path| {
            let refuse = |why: &dyn std::fmt::Display| {
                Failure::input(format!(
                    "--input {}: every run reads it, so it must be a file: {why}",
                    path.display()
                ))
            };
            match path.metadata() {
                // A replay command must work from any folder.
                Ok(file) if file.is_file() => {
                    path::absolute(path).map(Input::File).map_err(|error| refuse(&error))
                }
                Ok(_) => Err(refuse(&"it is not a regular file")),
                Err(error) => Err(refuse(&error)),
            }
        };
        let (stdin, job) = (input.map_or(Ok(Input::Null), file)?, self.request(seed, false)?.job);
        Ok(Request {
            job: Job { stdin, stdout: Output::Capture, stderr: Output::Capture, timeout, ..job },
            seed,
        })
    }
}

fn variable(setting: &OsStr) -> Result<(OsString, OsString), Failure> {
    let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let name = parts.next().filter(|name| !name.is_empty());
    let name =
        name.ok_or_else(|| Failure::input(format!("--env `{}` names no variable", setting.display())))?;
    let unset = || Failure::input(format!("--env {0}: {0} is not set; write {0}=VALUE", name.display()));
    Ok((name.to_owned(), parts.next().map(OsStr::to_owned).or_else(|| env::var_os(name)).ok_or_else(unset)?))
}

/// Finds a program as a shell would.
pub fn find_program(name: &OsStr) -> Result<PathBuf, Failure> {
    let found =
        if name.as_bytes().contains(&b'/') { Some(PathBuf::from(name)) } else { which::which(name).ok() };
    let found = found.ok_or_else(|| {
        let hint = if Path::new(name).is_file() {
            format!("; for the file here, write ./{}", name.display())
        } else {
            String::new()
        };
        Failure::input(format!("`{}` is not in PATH{hint}", name.display()))
    })?;
    path::absolute(&found).map_err(|error| Failure::input(format!("{}: {error}", found.display())))
}
