//! Shared libraries and the shadow folder.

use crate::project::{Ended, Project};
use crate::{ENCODE, RUN, TRIPLES, X86_64, account, project_with};

const SHADOW: &str = "gimbal isr shadow --keys keys.db";
const REKEY: &str = "gimbal isr rekey --keys keys.db";
const LOAD: &str = "--json run.json ./ordinary ./answer.so";

fn build_library(project: &Project, triple: &str, answer: u32) {
    project.write("answer.c", &format!("int answer(void) {{ return {answer}; }}"));
    project.run(&format!("{triple}-gcc -O2 -shared -fPIC answer.c -o answer.so"));
}

fn project_with_library(triple: &str) -> Project {
    let project = project_with("ordinary", triple, "");
    build_library(&project, triple, 11);
    project
}

/// Of the program, its loader, the C library and the library that it opens.
fn protections(project: &Project) -> Vec<String> {
    let files = account(project)["files"].as_array().unwrap().clone();
    files.iter().map(|file| file["protection"].as_str().unwrap().into()).collect()
}

/// The digests of the shadow copies.
fn copies(project: &Project) -> Vec<String> {
    project.run("sha256sum keys.db.shadow/*").stdout.lines().map(|line| line[..64].into()).collect()
}

#[test]
fn strict_runs_need_a_copy_of_each_library() {
    for triple in TRIPLES {
        let project = project_with_library(triple);
        project.exits(5, &format!("{RUN} {LOAD}")).says("library 11\nlibrary 11\n");
        assert_eq!(protections(&project), ["launch", "plain", "plain", "plain"]);
        project.exits(2, &format!("{RUN} --strict {LOAD}")).says("is a plain library");
        project.run(&format!("{SHADOW} ordinary")).says("libc.so.6");
        project.exits(2, &format!("{RUN} --strict {LOAD}")).says("answer.so is a plain library");
        project.run(&format!("{SHADOW} answer.so"));
        let before = copies(&project);
        project.exits(5, &format!("{RUN} --strict {LOAD}")).says("library 11\nlibrary 11\n");
        assert_eq!(protections(&project), ["launch", "shadow", "shadow", "shadow"]);
        assert_eq!((before.len(), &before), (3, &copies(&project)));
    }
}

#[test]
fn rekeying_replaces_every_copy() {
    let project = project_with_library(X86_64);
    project.exits(5, &format!("{RUN} --shadow {LOAD}"));
    let before = copies(&project);
    project.run(REKEY);
    let after = copies(&project);
    assert!(after.len() == 3 && after.iter().all(|copy| !before.contains(copy)));
    assert_eq!(project.exits(5, &format!("{RUN} --strict {LOAD}")).says("library 11").stderr, "");
}

#[test]
fn a_changed_library_and_a_damaged_copy_are_noticed() {
    let project = project_with_library(X86_64);
    project.run(&format!("{SHADOW} answer.so && cp -p answer.so old.so"));
    build_library(&project, X86_64, 12);
    project.run("touch -r old.so answer.so");
    project.exits(5, &format!("{RUN} {LOAD}")).says("library 12").says("answer.so has changed");
    assert_eq!(project.exits(5, &format!("{RUN} {LOAD}")).stderr, "");
    project.run("cp old.so keys.db.shadow/*answer.so");
    project.exits(5, &format!("{RUN} {LOAD}")).says("library 12").says("damaged shadow copy");
    assert_eq!(copies(&project).len(), 1);
}

#[test]
fn a_library_can_be_encoded_like_a_program() {
    let project = project_with_library(X86_64);
    project.run(&format!("{ENCODE} answer.so --out encoded.so && mv encoded.so answer.so"));
    project.exits(5, &format!("{RUN} {LOAD}")).says("library 11");
    assert_eq!(protections(&project)[3], "encoded");
    project.exits(2, &format!("gimbal isr run --keys other.db {LOAD}")).says("answer.so seems to be encoded");
}

#[test]
fn concurrent_launches_share_one_copy_while_it_is_rekeyed() {
    let project = project_with_library(X86_64);
    let launch = format!("{RUN} --shadow ./ordinary ./answer.so");
    for rekeys in [0, 3] {
        let launches: Vec<_> = (0..6).map(|_| project.start(&launch)).collect();
        (0..rekeys).for_each(|_| drop(project.run(REKEY)));
        for ended in launches.into_iter().map(Ended::of) {
            assert_eq!((ended.status, ended.says("library 11").stderr.as_str()), (Some(5), ""));
        }
        assert_eq!(copies(&project).len(), 3);
    }
}
