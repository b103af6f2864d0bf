//! `gimbal isr`, from the outside.
#![cfg(feature = "unicorn")]

mod files;
mod injection;
mod libraries;
mod programs;
#[allow(dead_code)]
#[path = "../support/project.rs"]
mod project;

use serde_json::Value;

use crate::project::Project;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const X86_64: &str = "x86_64-linux-gnu";
const TRIPLES: [&str; 3] = [X86_64, "powerpc64le-linux-gnu", "powerpc-linux-gnu"];
const RUN: &str = "gimbal isr run --keys keys.db";
const ENCODE: &str = "gimbal isr encode --keys keys.db";

/// What `ordinary` prints natively, before it exits with status 5.
const ORDINARY: &str = "signals 2, variable 1\nconstant, variable 5, steps 69\nchild 69\n";

/// A project that has one of the programs of `guest/isr`.
fn project_with(program: &str, triple: &str, flags: &str) -> Project {
    let project = Project::new();
    project.run(&format!("{triple}-gcc -O2 {flags} '{ROOT}/guest/isr/{program}.c' -o {program}"));
    project
}

/// What a run with `--json run.json` wrote.
fn account(project: &Project) -> Value {
    serde_json::from_str(&project.read("run.json")).unwrap()
}
