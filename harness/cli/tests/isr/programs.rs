//! Legitimate programs do what they do natively.

use crate::project::Project;
use crate::{ENCODE, ORDINARY, ROOT, RUN, TRIPLES, X86_64, account, project_with};

#[test]
fn plain_and_encoded_programs_run_on_every_target() {
    for (triple, flags) in TRIPLES.into_iter().flat_map(|triple| [(triple, ""), (triple, "-static")]) {
        let project = project_with("ordinary", triple, flags);
        let plain = project.exits(5, &format!("{RUN} --json run.json -- ./ordinary"));
        assert_eq!((plain.stdout.as_str(), plain.stderr.as_str()), (ORDINARY, ""), "{triple} {flags}");
        assert_eq!(account(&project)["files"][0]["protection"], "launch");
        assert!(!project.path("keys.db").exists(), "a launch's key is not stored");

        project.run(&format!("{ENCODE} ordinary --out encoded --key-bits 128"));
        assert_eq!(project.exits(5, &format!("{RUN} --json run.json -- ./encoded")).stdout, ORDINARY);
        let program = &account(&project)["files"][0];
        assert_eq!((&program["protection"], &program["key_bits"]), (&"encoded".into(), &128.into()));
    }
}

#[test]
fn real_utilities_give_their_native_results() {
    let project = Project::new();
    let run = format!("{RUN} --shadow --strict --");
    project.run("seq 20000 > text && bzip2 -k text && mkdir many && cd many && touch $(seq 300)");
    project.run(&format!("{run} bunzip2 -c text.bz2 > unpacked && cmp unpacked text"));
    project.run(&format!("cp text.bz2 again.bz2 && {run} bunzip2 again.bz2 && cmp again text"));
    project.run(&format!("cat text | {run} cat - text > twice && cat text text | cmp - twice"));
    project.run(&format!("{run} cp -p text copy && cmp text copy"));
    let listed = project.run(&format!("{run} ls -l many"));
    assert_eq!((listed.stdout, listed.stderr), (project.run("ls -l many").stdout, String::new()));
    project.exits(2, &format!("{run} ls missing")).says("missing");
}

#[test]
fn a_stabilized_program_keeps_its_code_in_place() {
    let project = Project::new();
    project.run(&format!("gimbal cc -O2 '{ROOT}/guest/conformance/switch_tables.c' -o stabilized"));
    let expected = project.run("./stabilized").stdout;
    assert_eq!(
        project.run(&format!("{RUN} ./stabilized")).says("GIMBAL_RANDOMIZE=stack,heap").stdout,
        expected
    );
    project.exits(2, &format!("GIMBAL_RANDOMIZE=code {RUN} ./stabilized")).says("is stabilized");
}

#[test]
fn a_program_cannot_leave_randomization_by_exec() {
    let project = Project::new();
    project.exits(2, &format!("{RUN} env touch escaped")).says("without randomization");
    assert!(!project.path("escaped").exists());
    project.exits(127, &format!("{RUN} env no-such-program"));
}

#[test]
fn a_guest_cannot_open_the_keys_or_the_engines_memory() {
    let project = project_with("ordinary", X86_64, "");
    project.run("gimbal isr shadow --keys keys.db ordinary && ln keys.db link && cp keys.db before");
    for file in ["keys.db", "link", "keys.db.shadow/*libc*", "/proc/self/mem"] {
        let ended = project.exits(1, &format!("LC_ALL=C {RUN} cat {file}"));
        assert_eq!(ended.says("Permission denied").stdout, "");
    }
    project.exits(1, &format!("{RUN} cp ordinary keys.db"));
    project.run("cmp keys.db before");
}

#[test]
fn no_key_is_in_the_guests_memory() {
    let project = project_with("reach", X86_64, "");
    // The key's bytes spell KEYSKEYS, so that an argument can show that the search would find them.
    let key = "--key 4b4559534b455953";
    project.run(&format!("{ENCODE} {key} reach --out encoded"));
    for (command, status) in [("./encoded dump", 1), ("./reach dump", 1), ("./reach KEYSKEYS", 0)] {
        project.run(&format!("{RUN} {key} {command} > memory"));
        project.exits(status, "grep -q -e KEYSKEYS -e 4b4559534b455953 memory");
    }
}

#[test]
fn a_system_call_cannot_write_the_engines_memory() {
    let project = project_with("reach", X86_64, "");
    let ended = project.run(&format!(
        "mkfifo in out; {RUN} ./reach poke < in > out & exec 3> in 4< out; \
         read pid <&4; cat /proc/$pid/maps >&3; exec 3>&-; cat <&4"
    ));
    let counts: Vec<u32> = ended.stdout.split_whitespace().map(|count| count.parse().unwrap()).collect();
    assert!(matches!(counts[..], [tried, 0, 1] if tried > 5), "{ended:?}");
}

#[test]
fn the_engines_refusal_fails_the_run_even_in_a_child() {
    let project = Project::new();
    for flag in ["", "--bare"] {
        let sysfs = "if (fork) { wait } else { syscall 139, 3 }";
        let ended = project.exits(3, &format!("{RUN} {flag} --json - perl -e '{sysfs}'"));
        assert_eq!(ended.says("system call 139").stdout, "");
    }
}

#[test]
fn loading_a_library_takes_none_of_the_programs_descriptors() {
    let project = Project::new();
    let script = "close STDIN; close STDOUT; require Fcntl; open A, q(/); open B, q(/); exit fileno B";
    for launcher in ["", &format!("{RUN} --shadow")] {
        project.exits(1, &format!("{launcher} perl -e '{script}'"));
    }
}
