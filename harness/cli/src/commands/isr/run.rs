//! The subcommands that start the engine: `run` and `shadow`.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gimbal_engine::emulation::{Emulation, Guest};
use gimbal_engine::process::{Input, Job, Output};
use gimbal_engine::{Exit, Stop};
use gimbal_isr::{Event, KeyBits, KeyChoice, Launch, Libraries, Protection, Shadow, Store};
use gimbal_toolchain::Program;

use super::account::Account;
use super::files::Written;
use super::{KeyFlags, StoreFlag, check_json};
use crate::commands::sim::find_program;
use crate::failure::{Failure, Outcome, Status};
use crate::output::{self, JsonFlag};

const DEFAULT_LIMIT: u64 = 1_000_000;

/// Run a program on the Unicorn engine, decoding each instruction as it is fetched
///
/// A plain program is encoded with a fresh key for this launch. Its input, output, environment and exit status
/// pass through. Once code that was not encoded has been fetched, no system call is served, and the stop is
/// reported with its address. This is a tool for evaluation, not a sandbox.
#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    key: KeyFlags,
    /// End the run if it loads a library that is neither encoded nor in the shadow folder
    #[arg(long)]
    strict: bool,
    /// Put each plain library into the shadow folder as it is loaded
    #[arg(long)]
    shadow: bool,
    /// How many instructions may run once unencoded code has been fetched
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Run a plain program on the same engine without randomization, for comparison
    #[arg(long, conflicts_with_all = ["strict", "shadow", "limit", "key", "key_bits"])]
    bare: bool,
    #[command(flatten)]
    json: JsonFlag,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Put encoded copies of shared libraries into the shadow folder, each with a key of its own
#[derive(clap::Args)]
pub struct ShadowArgs {
    /// A library, or a program, which stands for its loader and the libraries that it starts with
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreFlag,
    /// The length of a new key: 16, 32, 64, 128, 256, 512 or 1024
    #[arg(long, value_name = "N", default_value_t = KeyBits::DEFAULT)]
    key_bits: KeyBits,
    /// Take a file that has no key for plain, even if its code looks encoded
    #[arg(long)]
    assume_plain: bool,
    #[command(flatten)]
    json: JsonFlag,
}

/// Runs `gimbal isr run`.
pub fn run(args: RunArgs) -> Outcome {
    let guest = Guest::open_on(&find_program(&args.command[0])?, Emulation::Unicorn)?;
    let keys = args.store.path()?;
    check_json(&args.json, &keys, [&guest.path])?;
    let mut job = Job::tool(&guest.path, &args.command[1..]);
    job.arg0 = Some(args.command[0].clone());
    job.stdin = Input::Inherit;
    job.stdout = if args.json.takes_stdout() { Output::Stderr } else { Output::Inherit };
    job.stderr = Output::Inherit;
    if !args.bare {
        keep_code_in_place(&guest, &mut job)?;
    }
    let libraries = match (args.shadow, args.strict) {
        (true, _) => Libraries::Encode,
        (false, true) => Libraries::Refuse,
        (false, false) => Libraries::Allow,
    };
    let (key, assume_plain) = (args.key.choice(), args.key.assume_plain);
    let launch = Launch { keys, key, libraries, assume_plain, limit: args.limit };
    if args.bare && !assume_plain {
        gimbal_isr::refuse_encoded(&guest.path)?;
    }
    let account = start(&guest, job, (!args.bare).then_some(&launch))?;
    account.stops.iter().for_each(|stop| output::note(format_args!("gimbal: {stop}")));
    args.json.emit("", &account, &account.warnings)?;
    Ok(Status::Passed(account.exit_status))
}

/// Without a `launch`, the program runs on the bare engine.
fn start(guest: &Guest, job: Job, launch: Option<&Launch>) -> Result<Account, Failure> {
    let scratch = gimbal_isr::private_folder()?;
    launch.map(|launch| launch.send(scratch.path())).transpose()?;
    let options = [("mode", launch.map_or("bare", |_| "isr").into()), ("folder", scratch.path().into())];
    let finished = guest.on_helper(job, &options).and_then(|job| job.run(&Stop::on_signals()))?;
    Account::new(&finished, Event::receive_all(scratch.path())?)
}

/// A stabilized program copies and patches its own code, which is just what must not run.
fn keep_code_in_place(guest: &Guest, job: &mut Job) -> Result<(), Failure> {
    if guest.program.inventory.is_none() {
        return Ok(());
    }
    let name = guest.path.display();
    let Some(asked) = env::var("GIMBAL_RANDOMIZE").ok().filter(|asked| !asked.is_empty()) else {
        job.env.insert("GIMBAL_RANDOMIZE".into(), "stack,heap".into());
        output::warning(format_args!(
            "{name} is stabilized, but copies of its code would not be encoded: it runs with \
             GIMBAL_RANDOMIZE=stack,heap"
        ));
        return Ok(());
    };
    if asked.split(',').any(|part| matches!(part.trim(), "all" | "code" | "globals")) {
        return Err(Failure::input(format!(
            "{name} is stabilized, and with GIMBAL_RANDOMIZE={asked} it would write code that is not encoded; \
             set GIMBAL_RANDOMIZE=stack,heap"
        )));
    }
    Ok(())
}

/// Runs `gimbal isr shadow`.
pub fn shadow(args: ShadowArgs) -> Outcome {
    let keys = args.store.path()?;
    check_json(&args.json, &keys, &args.files)?;
    let (mut libraries, mut warnings) = (BTreeSet::new(), Vec::new());
    for file in &args.files {
        if gimbal_isr::is_library(file)? {
            libraries.insert(file.canonicalize().unwrap_or_else(|_| file.clone()));
        } else if Program::open(file)?.interpreter.is_some() {
            libraries.extend(libraries_of(file, &keys, args.assume_plain)?);
        } else {
            warnings.push(format!("{} is a static program, so it has no libraries", file.display()));
        }
    }
    let store = Store::create(&keys)?;
    let mut written = Written::new(&keys);
    for library in libraries {
        let shadowed = Shadow(&store).add(&library, args.key_bits, args.assume_plain)?;
        warnings.extend(shadowed.replaced.map(|why| format!("{} {why}", library.display())));
        written.add(&library, shadowed.describe());
    }
    written.emit(&args.json, &warnings)?;
    Ok(Status::Success)
}

/// Has the program's own loader find its libraries, as `ldd` does, so that no rule of the search is copied here.
fn libraries_of(program: &Path, keys: &Path, assume_plain: bool) -> Result<Vec<PathBuf>, Failure> {
    let guest = Guest::open_on(program, Emulation::Unicorn)?;
    let mut job = Job::tool(&guest.path, Vec::<OsString>::new());
    job.env.insert("LD_TRACE_LOADED_OBJECTS".into(), "1".into());
    job.stderr = Output::Inherit;
    let key = KeyChoice::Random(KeyBits::DEFAULT);
    let launch =
        Launch { keys: keys.into(), key, libraries: Libraries::Allow, assume_plain, limit: DEFAULT_LIMIT };
    let account = start(&guest, job, Some(&launch))?;
    account.warnings.iter().for_each(output::warning);
    if let Some(line) = account.captured.lines().find(|line| line.ends_with("not found")) {
        let hint = "set LD_LIBRARY_PATH as for a run";
        return Err(Failure::input(format!("{} needs {}; {hint}", program.display(), line.trim())));
    }
    if account.exit_status != 0 {
        let exit = Exit::Code(account.exit_status.into());
        return Err(Failure::tool(format!("the loader of {} {exit}", program.display())));
    }
    let unencoded = |protection| matches!(protection, Protection::Plain | Protection::Shadow);
    Ok(account.files.into_iter().filter(|file| unencoded(file.protection)).map(|file| file.path).collect())
}
