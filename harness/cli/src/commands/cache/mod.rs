//! `gimbal cache`.

mod args;
mod text;

use std::env;
use std::path::PathBuf;

use gimbal_cache::{Depth, Entry, Examiner, Limit, Publisher, State, Wanted, files_at, system_folder};
use gimbal_report::format::count;
use serde_json::json;

pub use self::args::Args;
use self::args::{Action, Clean, Keep, List, Paths, Publish, Verify};
use crate::failure::{Failure, Outcome, Status};

impl From<gimbal_cache::Error> for Failure {
    fn from(error: gimbal_cache::Error) -> Self {
        Self::input(error)
    }
}

/// Runs the subcommand.
pub fn run(args: Args) -> Outcome {
    match args.action {
        Action::List(args) => list(args),
        Action::Verify(args) => verify(args),
        Action::Publish(args) => publish(args),
        Action::Keep(args) => keep(args),
        Action::Clean(args) => clean(args),
    }
}

fn own_folder() -> Option<PathBuf> {
    env::var_os("GIMBAL_CODE_CACHE").filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Paths {
    /// The variable's folder is empty until a program creates it.
    fn files(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut paths = self.paths.clone();
        if paths.is_empty() {
            let folder = own_folder()
                .ok_or_else(|| Failure::input("name a cache folder, or set GIMBAL_CODE_CACHE"))?;
            paths.extend(Some(folder).filter(|folder| !matches!(folder.try_exists(), Ok(false))));
        }
        Ok(paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Prints the files, and how many passed. A writer at work is no failure, but nothing to check is.
    fn report_check(&self, mut entries: Vec<Entry>, passed_text: &str) -> Outcome {
        entries.retain(|entry| entry.state != State::Unfinished);
        if entries.is_empty() {
            return Err(Failure::input("there are no cache files; run a program with GIMBAL_CODE_CACHE set"));
        }
        let sound = entries.iter().filter(|entry| entry.state == State::Sound).count();
        let passed = sound == entries.len();
        let text =
            format!("{}{sound} of {} {passed_text}\n", text::table(&entries), count(entries.len(), "file"));
        self.json.emit(&text, &json!({ "passed": passed, "files": entries }), &[])?;
        Ok(if passed { Status::Success } else { Status::CheckFailed })
    }
}

fn list(List { paths }: List) -> Outcome {
    let mut examiner = Examiner::new(&[])?;
    let entries: Vec<_> =
        paths.files()?.iter().map(|file| examiner.examine(file, Depth::Checksums)).collect();
    let bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
    let text = format!("{}{}, {}\n", text::table(&entries), count(entries.len(), "file"), text::size(bytes));
    paths.json.emit(&text, &json!({ "bytes": bytes, "files": entries }), &[])?;
    Ok(Status::Success)
}

fn verify(Verify { paths, modules }: Verify) -> Outcome {
    let mut examiner = Examiner::new(&modules.modules)?;
    let entries = paths.files()?.iter().map(|file| examiner.examine(file, Depth::EveryByte)).collect();
    paths.report_check(entries, "verified byte for byte")
}

fn publish(args: Publish) -> Outcome {
    let (candidates, mut examiner) = (args.paths.files()?, Examiner::new(&args.modules.modules)?);
    let folder = args.to.unwrap_or_else(system_folder);
    let publisher = Publisher::open(&folder, Limit::from_environment()?, args.trust_module)?;
    let entries = candidates.iter().map(|file| publisher.publish(&mut examiner, file));
    args.paths.report_check(entries.collect::<Result<_, _>>()?, &format!("published to {}", folder.display()))
}

fn keep(args: Keep) -> Outcome {
    let usual =
        || [system_folder()].into_iter().chain(own_folder()).filter(|folder| folder.is_dir()).collect();
    let folders: Vec<_> = args.from.map_or_else(usual, |folder| vec![folder]);
    let wanted = Wanted { modules: &args.modules, folders: &folders, seed: args.seed, prefers_hot: args.hot };
    let entries = gimbal_cache::keep(&wanted, &args.out)?;
    let text = format!(
        "{}Kept. To replay it, run the program with GIMBAL_CODE_REPLAY set to {}\n",
        text::table(&entries),
        args.out.display()
    );
    args.json.emit(&text, &json!({ "files": entries }), &[])?;
    Ok(Status::Success)
}

fn clean(Clean { paths, stale }: Clean) -> Outcome {
    let mut examiner = Examiner::new(&[])?;
    let (mut removed, mut bytes) = (Vec::new(), 0);
    for file in paths.files()? {
        let mut state = || examiner.examine(&file, Depth::Checksums).state;
        if stale && matches!(state(), State::Sound | State::OtherVersion | State::Unreadable) {
            continue;
        }
        if let Some(size) = gimbal_cache::remove(&file)? {
            removed.push(file.display().to_string());
            bytes += size;
        }
    }
    let text = format!("Removed {}, {}\n", count(removed.len(), "file"), text::size(bytes));
    paths.json.emit(&text, &json!({ "removed": removed, "bytes": bytes }), &[])?;
    Ok(Status::Success)
}
