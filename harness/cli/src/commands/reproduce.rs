//! `gimbal reproduce`.

use std::fs;
use std::io::{self, BufRead, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use gimbal_artifact::{Claim, Judgement, Package, Status as Found};
use gimbal_engine::Stop;
use gimbal_experiment::{Ending, Error, Experiment, Plan, all_cores, digest};
use gimbal_report::format::{self, plain};
use serde::Serialize;

use crate::failure::{Failure, Outcome, Status};
use crate::measuring::{Display, rounds};
use crate::output::{self, JsonFlag};

/// Check a package of `gimbal pack`, run its experiment again, and report on each claim
///
/// This runs the package's build commands and programs as you. Read them first with --dry-run.
#[derive(clap::Args)]
pub struct Args {
    /// The archive
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Check the archive, list its claims and commands, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Only these claims, such as C1,C4 [default: all]
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    claim: Vec<String>,
    /// Rounds, in place of the package's
    #[arg(short, long, value_name = "N", value_parser = rounds(1))]
    runs: Option<u32>,
    /// Keep the unpacked package and the new results here; the same command then resumes
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Refuse the archive unless it has this SHA-256
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// On a terminal, do not ask before running the commands
    #[arg(short, long)]
    yes: bool,
    /// Builds or simulated runs at once [default: every core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(Serialize)]
struct Document<'a, T> {
    sha256: &'a str,
    /// Absent when nothing was run.
    #[serde(skip_serializing_if = "Option::is_none")]
    reproduced: Option<bool>,
    #[serde(flatten)]
    body: T,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    let sha256 = check_file(&args)?;
    let scratch = tempfile::Builder::new().prefix("gimbal-reproduce-").tempdir();
    let scratch = scratch.map_err(Error::writing(&std::env::temp_dir()))?;
    let folder = args.out.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)
        .map_err(|error| Failure::input(format!("cannot create {}: {error}", folder.display())))?;
    let package = Package::open(&args.file, folder)?;
    let claims = package.claims(&args.claim)?;
    let mut text = checked(&package)?;
    let plan = package.cannot_rerun().is_none().then(|| package.plan(&claims, args.runs)).transpose()?;
    let obstacle =
        package.cannot_rerun().map(|reason| format!("its experiment cannot be run again: {}", plain(reason)));
    let commands = plan.as_ref().map(commands).unwrap_or_default();
    if args.dry_run {
        text.extend(claims.iter().map(|claim| plain(&format!("  {}  {}", claim.id, claim.statement)) + "\n"));
        let body = serde_json::json!({ "can_rerun": plan.is_some(), "claims": claims, "commands": commands });
        let document = Document { sha256: &sha256, reproduced: None, body };
        args.json.emit(&format!("{text}{}\n", commands.join("\n")), &document, obstacle.as_slice())?;
        return Ok(Status::Success);
    }
    let Some(plan) = plan else {
        let (file, obstacle) = (args.file.display(), obstacle.unwrap_or_default());
        return Err(Failure::input(format!("{file} is intact, but {obstacle}; --dry-run lists its claims")));
    };
    output::note(text + &commands.join("\n"));
    confirm(&args, &commands)?;
    let judgement = rerun(&args, &package, &claims, plan, &folder.join(results_name(&args, &claims)))?;
    let status = status(&judgement);
    let document =
        Document { sha256: &sha256, reproduced: Some(status == Status::Success), body: &judgement };
    args.json.emit(&report(&judgement), &document, &judgement.warnings)?;
    Ok(status)
}

/// Each choice of claims is an experiment of its own, with its own results.
fn results_name(args: &Args, claims: &[Claim]) -> String {
    let chosen = claims.iter().filter(|_| !args.claim.is_empty());
    let ids: String = chosen.map(|claim| format!("-{}", claim.id.replace('/', ""))).collect();
    format!("results{ids:.200}")
}

/// Gives the archive's digest.
fn check_file(args: &Args) -> Result<String, Failure> {
    let file = args.file.display();
    if args.file.exists() && !args.file.is_file() {
        return Err(Failure::input(format!(
            "{file} is not a file; give the archive that `gimbal pack` wrote"
        )));
    }
    let sha256 = digest::of_file(&args.file)?;
    match args.sha256.as_ref().filter(|expected| !expected.trim().eq_ignore_ascii_case(&sha256)) {
        Some(expected) => {
            Err(Failure::input(format!("{file} has the SHA-256 {sha256}, not {expected}; get a fresh copy")))
        }
        None => Ok(sha256),
    }
}

/// Says that the claims follow from the raw data, or fails.
fn checked(package: &Package) -> Result<String, Failure> {
    let unsupported = package.unsupported_claims()?;
    if !unsupported.is_empty() {
        return Err(Failure::input(format!(
            "the stored runs do not give {}; the package was altered, or needs the Gimbal whose source it carries",
            plain(&format::list(unsupported, 8))
        )));
    }
    let (title, runs) = (plain(package.title()), package.run_count());
    Ok(format!("{title}: the checksums match, and the claims follow from the {runs} stored runs.\n"))
}

/// The package's own words, which must not be able to hide one another on a terminal.
fn commands(plan: &Plan) -> Vec<String> {
    let builds = plan.build_commands();
    let mut lines = Vec::from_iter((!builds.is_empty()).then(|| "Build commands:".to_owned()));
    lines.extend(builds.iter().flat_map(|command| command.lines()).map(|line| format!("  {}", plain(line))));
    lines.extend(plan.to_string().lines().map(plain));
    lines
}

/// A person is there if any of the three streams is a terminal, and is asked on that terminal, wherever the others go.
fn confirm(args: &Args, commands: &[String]) -> Result<(), Failure> {
    let is_attended = io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
    if args.yes || !is_attended {
        return Ok(());
    }
    let ask = || {
        let open = |path: &str| {
            fs::File::options().read(true).write(true).open(path).ok().filter(IsTerminal::is_terminal)
        };
        let mut terminal =
            ["/dev/stdin", "/dev/tty", "/dev/stderr", "/dev/stdout"].into_iter().find_map(open)?;
        let unseen = if io::stderr().is_terminal() { String::new() } else { commands.join("\n") + "\n" };
        writeln!(terminal, "{unseen}Run these commands, which can do whatever you can? [y/N]").ok()?;
        io::BufReader::new(terminal).lines().next()?.ok()
    };
    match ask() {
        Some(answer) if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) => Ok(()),
        _ => Err(Failure::input("nothing was run; --yes runs the commands without asking")),
    }
}

fn rerun(
    args: &Args,
    package: &Package,
    claims: &[Claim],
    plan: Plan,
    out: &Path,
) -> Result<Judgement, Failure> {
    Stop::on_signals();
    let jobs = args.jobs.and_then(|jobs| NonZeroUsize::new(jobs.into())).unwrap_or_else(all_cores);
    let experiment = Experiment { plan, outputs: vec![out.into()], jobs, cluster: None };
    let outcome = experiment.run(out, &mut Display::new(false))?;
    if outcome.ending == Ending::Interrupted {
        return Err(Failure::interrupted("interrupted; with --out, the same command resumes"));
    }
    Ok(package.judge(claims, &outcome.data, out)?)
}

fn status(judgement: &Judgement) -> Status {
    let any = |wanted: &[Found]| judgement.claims.iter().any(|finding| wanted.contains(&finding.status));
    match () {
        () if any(&[Found::Failed]) => Status::ToolFailed,
        () if any(&[Found::Different, Found::Incompatible]) => Status::CheckFailed,
        () => Status::Success,
    }
}

fn report(judgement: &Judgement) -> String {
    let (mut lines, mut counts) = (Vec::new(), std::collections::BTreeMap::<_, usize>::new());
    for finding in &judgement.claims {
        lines.push(format!("{:<4} {:<12} {}", finding.claim.id, finding.status, finding.claim.statement));
        lines.push(format!("{:17} {}", "", finding.reason));
        *counts.entry(finding.status.to_string()).or_default() += 1;
    }
    lines.push(String::new());
    lines.push(match judgement.differences.len() {
        0 => "The recorded environment is the same.".into(),
        _ => "The environment differs:".into(),
    });
    let differences = judgement.differences.iter();
    lines.extend(
        differences
            .map(|each| format!("  {}: was {:.100}, here {:.100}", each.what, each.original, each.here)),
    );
    let counts = counts.iter().map(|(status, count)| format!("{count} {status}"));
    lines.push(format!("Claims: {}.", format::list(counts, usize::MAX)));
    lines.iter().map(|line| plain(line) + "\n").collect()
}
