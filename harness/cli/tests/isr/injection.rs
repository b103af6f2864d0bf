//! Code that was not encoded does not run as written. The keys are fixed, so each run ends the same way.

use serde_json::{Value, json};

use crate::project::Project;
use crate::{ENCODE, RUN, TRIPLES, X86_64, account, project_with};

const PLACES: [&str; 8] = ["fresh", "shared", "file", "library", "text", "warm", "live", "read"];
/// Under it, the first instruction of each snippet is no longer what it was.
const KEY: &str = "--key 5ac3";

/// Runs `inject`, checks that it is stopped and that the snippet's address is named, and returns the stop.
#[track_caller]
fn stop_of(project: &Project, arguments: &str) -> Value {
    let ended = project.run(&format!("{RUN} --json run.json {arguments}; test $? -gt 128"));
    let address = ended.stdout.trim();
    assert!(ended.stderr.contains(&format!("code at {address} was not encoded")), "{arguments}: {ended:?}");
    let stop = account(project)["stops"][0].clone();
    assert_eq!(stop["entered"], address);
    stop
}

/// The snippet `exit` got as far as `exit_group(42)`.
fn ran_as_written(stop: &Value) -> bool {
    stop["system_call"]["argument"] == 42 && stop["instructions"] == 3
}

#[test]
fn a_snippet_runs_as_written_only_if_it_is_encoded_with_the_key() {
    for triple in TRIPLES {
        let project = project_with("inject", triple, "");
        for place in PLACES {
            project.exits(42, &format!("{RUN} --bare ./inject {place} exit"));
            let unencoded = stop_of(&project, &format!("{KEY} ./inject {place} exit"));
            assert!(!ran_as_written(&unencoded), "{triple} {place}: {unencoded}");
            let encoded = stop_of(&project, &format!("{KEY} ./inject {place} exit 5ac3"));
            assert!(ran_as_written(&encoded), "{triple} {place}: {encoded}");
        }
    }
}

#[test]
fn an_encoded_program_decodes_snippets_with_its_stored_key() {
    let project = project_with("inject", X86_64, "");
    project.run(&format!("{ENCODE} {KEY} inject --out encoded"));
    assert!(!ran_as_written(&stop_of(&project, "./encoded warm exit")));
    assert!(ran_as_written(&stop_of(&project, "./encoded warm exit 5ac3")));
}

#[test]
fn text_that_is_overwritten_with_its_own_bytes_is_no_longer_encoded() {
    let project = project_with("inject", X86_64, "");
    for place in ["warm", "live", "read"] {
        stop_of(&project, &format!("{KEY} ./inject {place} same"));
    }
}

#[test]
fn a_runaway_ends_at_the_limit() {
    for triple in TRIPLES {
        let project = project_with("inject", triple, "");
        let stop = stop_of(&project, &format!("{KEY} --limit 5000 ./inject fresh spin 5ac3"));
        assert_eq!((&stop["ending"], &stop["instructions"]), (&json!("instruction-limit"), &json!(5000)));
        assert_eq!(stop["address"], stop["entered"]);
        assert_eq!(account(&project)["exit_status"], 152);
    }
}

#[test]
fn even_a_lucky_snippet_changes_no_file() {
    let project = project_with("inject", X86_64, "");
    let stop = stop_of(&project, &format!("{KEY} ./inject fresh folder 5ac3"));
    assert_eq!(stop["system_call"]["number"], 83);
    assert!(!project.path("folder").exists());
    project.exits(1, &format!("{RUN} --bare ./inject fresh folder"));
    assert!(project.path("folder").exists());

    // It stores into a shared mapping and returns, so the program's own `exit_group` is what is refused.
    project.write("marker", "-");
    let stop = stop_of(&project, &format!("{KEY} ./inject fresh mark 5ac3"));
    assert_eq!(stop["system_call"], json!({"number": 231, "argument": 42}));
    assert_eq!(project.read("marker"), "-");
    project.exits(42, &format!("{RUN} --bare ./inject fresh mark"));
    assert_eq!(project.read("marker"), "X");
}

#[test]
fn a_child_is_stopped_by_itself() {
    let project = project_with("inject", X86_64, "");
    let sigsys = 31;
    project.exits(sigsys, &format!("{RUN} {KEY} ./inject child exit 5ac3")).says("refused system call 231");
}

#[test]
fn noise_that_crashes_the_translator_is_still_reported() {
    let project = project_with("inject", X86_64, "");
    stop_of(&project, "--key ed8e ./inject fresh exit");
}
