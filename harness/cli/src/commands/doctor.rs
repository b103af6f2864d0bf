//! `gimbal doctor`.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::Duration;

use gimbal_engine::Stop;
use gimbal_engine::emulation::{Emulation, Emulator, Guest};
use gimbal_engine::process::{Job, available_counters};
use gimbal_experiment::compiler_for;
use gimbal_toolchain::{Compiler, Language, Target};
use serde::Serialize;

use crate::failure::{Failure, Outcome, Status};
use crate::output::JsonFlag;

/// Check which compilers, emulators and counters work here, and say how to get the others
///
/// Each compiler builds a small stabilized program, which is then run. The status is 1 if `gimbal cc` itself
/// does not work; everything else is optional.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Serialize)]
struct Check {
    name: String,
    works: bool,
    /// What was found, or what went wrong.
    detail: String,
    /// How to get it, if it does not work.
    fix: Option<String>,
}

impl Check {
    fn new(name: String, result: Result<String, String>, fix: String) -> Self {
        let works = result.is_ok();
        Self { name, works, detail: result.unwrap_or_else(|problem| problem), fix: (!works).then_some(fix) }
    }
}

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

/// Tries each tool.
pub fn run(args: Args) -> Outcome {
    let scratch =
        tempfile::tempdir().map_err(|error| Failure::tool(format!("no temporary folder: {error}")))?;
    let mut checks = Vec::new();
    for (name, language) in [("gimbal cc", Language::C), ("gimbal c++", Language::Cxx)] {
        let result = try_compiler(Compiler::from_environment(language), language, scratch.path());
        let fix = format!("apt install build-essential, or set {}", language.variable());
        checks.push(Check::new(name.to_owned(), result, fix));
    }
    Target::ALL.into_iter().for_each(|target| checks.extend(check_target(target, scratch.path())));
    checks.extend([check_unicorn(), check_counters()]);
    let status = if checks[0].works { Status::Success } else { Status::CheckFailed };
    args.json.emit(&describe(&checks), &Report { checks }, &[])?;
    Ok(status)
}

fn check_target(target: Target, scratch: &Path) -> [Check; 3] {
    let triple = target.triple();
    let package = match Target::host() {
        Some(host) if host == target => "build-essential".to_owned(),
        _ => format!("g++-{} qemu-user", triple.replace('_', "-")),
    };
    let compiler = |name: &str, packages: &str| {
        let result = try_compiler(
            Compiler::new(Language::C, &compiler_for(&name.to_lowercase(), target)),
            Language::C,
            scratch,
        );
        Check::new(format!("{target} {name}"), result, format!("apt install {packages}"))
    };
    let emulator = Emulator::find(target).and_then(|emulator| {
        emulator.check_plugin()?;
        Ok(format!("{} {}, with plugins", emulator.path.display(), emulator.version()?))
    });
    let fix = format!(
        "apt install qemu-user (Debian 12's has plugins), or build {} with --enable-plugins",
        target.emulator()
    );
    [
        compiler("GCC", &package),
        compiler("Clang", &format!("clang {package}")),
        Check::new(format!("{target} QEMU"), emulator.map_err(|error| error.to_string()), fix),
    ]
}

fn try_compiler(
    compiler: Result<Compiler, gimbal_toolchain::Error>,
    language: Language,
    scratch: &Path,
) -> Result<String, String> {
    let (file, text) = match language {
        Language::C => ("probe.c", "#include <stdlib.h>\nint main(void) { return !malloc(1); }\n"),
        Language::Cxx => {
            ("probe.cpp", "int main() { try { throw 1; } catch (int one) { return one - 1; } }\n")
        }
    };
    let (source, program) = (scratch.join(file), scratch.join("probe"));
    fs::write(&source, text).map_err(|error| error.to_string())?;
    let compiler = compiler.map_err(|error| error.to_string())?;
    let arguments: [OsString; 3] = [source.into(), "-o".into(), program.clone().into()];
    let finished = compiler.run(&arguments).map_err(|error| error.to_string())?;
    if !finished.status.success() {
        let said = String::from_utf8_lossy(&finished.diagnostics);
        return Err(format!("`{compiler}` failed: {}", said.lines().last().unwrap_or_default()));
    }
    run_probe(&program)
        .map_err(|problem| format!("`{compiler}` builds, but its program did not run: {problem}"))?;
    Ok(compiler.to_string())
}

fn run_probe(program: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let mut guest = Guest::open(program)?;
    if Emulator::find(guest.program.target).is_err() && Emulation::Unicorn.check(guest.program.target).is_ok()
    {
        guest.emulation = Emulation::Unicorn;
    }
    let job = Job::tool(program, [""; 0]);
    succeed(if guest.is_native() { job } else { guest.emulate(job)? })
}

fn succeed(job: Job) -> Result<(), Box<dyn std::error::Error>> {
    let finished = Job { timeout: Some(Duration::from_secs(60)), ..job }.run(&Stop::default())?;
    let said = finished.stderr.unwrap_or_default().tail;
    if finished.exit.success() { Ok(()) } else { Err(format!("{} {said}", finished.exit).trim_end().into()) }
}

/// Gimbal's own executable is a program that is sure to be here.
fn check_unicorn() -> Check {
    let try_it = || -> Result<_, Box<dyn std::error::Error>> {
        let guest = Guest::open_on(&std::env::current_exe()?, Emulation::Unicorn)?;
        succeed(guest.emulate(Job::tool(&guest.path, ["--version"]))?)?;
        Ok(guest.emulation.describe(guest.program.target)? + ", built in, for all targets")
    };
    let fix = "apt install cmake libclang-dev, and build Gimbal with its default features";
    Check::new("unicorn engine".to_owned(), try_it().map_err(|error| error.to_string()), fix.into())
}

fn check_counters() -> Check {
    let names: Vec<String> = available_counters().into_iter().map(|metric| metric.to_string()).collect();
    let none = "the kernel offers none, as in most virtual machines".to_owned();
    let fix =
        "sysctl kernel.perf_event_paranoid=2 on real hardware; or use modelled ones, with --engine qemu";
    Check::new(
        "hardware counters".to_owned(),
        if names.is_empty() { Err(none) } else { Ok(names.join(", ")) },
        fix.into(),
    )
}

fn describe(checks: &[Check]) -> String {
    let mut text = String::new();
    for Check { name, works, detail, fix } in checks {
        let _ = writeln!(text, "{:<8} {name:<18} {detail}", if *works { "ok" } else { "missing" });
        if let Some(fix) = fix {
            let _ = writeln!(text, "{:27} to get it: {fix}", "");
        }
    }
    text
}
