//! `GIMBAL_CODE_CACHE` and `gimbal cache`, end to end.
//!
//! The tests in `users` switch between real user ids, so they need root, or `sudo` without a password.

mod damage;
mod libraries;
mod measuring;
#[allow(dead_code)]
#[path = "../support/project.rs"]
mod project;
mod sharing;
#[allow(dead_code)]
#[path = "../stabilizing/toolbox.rs"]
mod toolbox;
mod users;
mod writers;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use gimbal_toolchain::Target;
use serde_json::Value;

use crate::project::Ended;
use crate::toolbox::{Family, Toolbox, host};

/// The machine's own cache must not take part.
const PRELUDE: &str = "umask 022; export GIMBAL_CODE_CACHE=cache GIMBAL_SYSTEM_CODE_CACHE=system \
                       GIMBAL_STATS=stats.json GIMBAL_INTERVAL_MS=1 GIMBAL_POISON=1\n";

/// A project with `program.c` built as `./program`, whose commands use the cache in `cache`.
struct Cached {
    toolbox: Toolbox,
    /// What the plain build prints.
    expected: String,
}

/// What a run's `GIMBAL_STATS` says.
#[derive(Debug)]
struct Stats {
    seed: u64,
    hits: u64,
    layouts: u64,
    warning: String,
}

impl Stats {
    fn parse(text: &str) -> Self {
        let stats: Value = serde_json::from_str(text).unwrap();
        let [seed, hits, layouts] =
            ["seed", "cache_hits", "layouts"].map(|name| stats[name].as_u64().unwrap());
        Self { seed, hits, layouts, warning: stats["warnings"][0].as_str().unwrap_or_default().to_owned() }
    }

    fn is_warm(&self) -> bool {
        self.hits == self.layouts && self.hits > 0
    }
}

impl Cached {
    fn new(target: Target, family: Family) -> Self {
        let mut cached = Self { toolbox: Toolbox::new(target, family), expected: String::new() };
        cached.write("program.c", include_str!("program.c"));
        let build = "chmod 755 . ..; gimbal cc -O2 program.c -o program; $GIMBAL_CC -O2 program.c -o plain";
        cached.expected = cached.run(&format!("{build}; $RUN ./plain")).stdout;
        cached
    }

    fn native() -> Self {
        Self::new(host(), Family::Gcc)
    }

    #[track_caller]
    fn exits(&self, status: i32, script: &str) -> Ended {
        self.toolbox.exits(status, &format!("{PRELUDE}{script}"))
    }

    #[track_caller]
    fn run(&self, script: &str) -> Ended {
        self.exits(0, script)
    }

    /// Runs a script whose only output is the program's, which must be right.
    #[track_caller]
    fn stats(&self, script: &str) -> Stats {
        assert_eq!(self.run(&format!("rm -f stats.json; {script}")).stdout, self.expected, "{script}");
        Stats::parse(&self.read("stats.json"))
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    #[track_caller]
    fn only_file(&self) -> PathBuf {
        let [file] = self.files("cache").try_into().unwrap();
        file
    }

    /// The entries that `gimbal cache list` gives for `folder`.
    fn list(&self, folder: &str) -> Vec<Value> {
        self.run(&format!("gimbal cache list {folder} --json -")).json()["files"].as_array().unwrap().clone()
    }

    /// Each function's address in each generation of a layout log, as an offset from the load bias.
    fn layouts(&self, log: &str) -> Vec<Vec<u64>> {
        let (mut bias, mut generations) = (0, Vec::<Vec<u64>>::new());
        for line in self.read(log).lines() {
            let last = || u64::from_str_radix(line.rsplit(' ').next().unwrap(), 16).unwrap();
            match line.split(' ').next().unwrap() {
                "bias" => bias = last(),
                "generation" => generations.push(Vec::new()),
                "c" => generations.last_mut().unwrap().push(last() - bias),
                _ => {}
            }
        }
        generations
    }
}

impl Deref for Cached {
    type Target = Toolbox;

    fn deref(&self) -> &Toolbox {
        &self.toolbox
    }
}
