//! Writers that race, die or run out of room.

use std::collections::HashSet;
use std::fs;

use crate::{Cached, Stats};

#[test]
fn processes_that_start_together_agree_on_one_file() {
    let cached = Cached::native();
    let race = "for i in $(seq 12); do GIMBAL_STATS=$i.json ./program a 2 > $i.out & done; wait";
    cached.run(race);
    let stats: Vec<_> = (1..=12).map(|run| Stats::parse(&cached.read(&format!("{run}.json")))).collect();
    assert!((1..=12).all(|run| cached.read(&format!("{run}.out")) == cached.expected));
    assert_eq!(stats.iter().map(|stats| stats.seed).collect::<HashSet<_>>().len(), 1, "{stats:?}");
    assert_eq!(stats.iter().filter(|stats| stats.is_warm()).count(), 11, "{stats:?}");
    cached.only_file();

    cached.run(&race.replace("./program", "GIMBAL_SEED=$((i % 4)) ./program"));
    assert_eq!(cached.files("cache").len(), 5);
    cached.run("gimbal cache verify").says("5 of 5 files");
}

#[test]
fn a_writer_that_is_killed_at_any_step_leaves_nothing_broken() {
    let cached = Cached::native();
    for step in ["ftruncate", "write:when=1", "write:when=20", "fchmod", "fsync", "renameat"] {
        let killed = format!("rm -rf cache; strace -o trace -e inject={step}:signal=KILL ./program || exit");
        cached.exits(137, &killed);
        assert_eq!(cached.list("cache")[0]["state"], "unfinished", "{step}");
        assert_eq!(cached.stats("./program").warning, "", "{step}");
        assert!(cached.stats("./program a 2").is_warm(), "{step}");
        cached.only_file();
    }
    // The file is on the disk before it has its name.
    let trace = cached.run("rm -r cache; strace -e trace=fsync,renameat ./program").stderr;
    assert!(trace.find("fsync(").unwrap() < trace.find("renameat(").unwrap(), "{trace}");
}

#[test]
fn only_abandoned_temporary_files_are_removed() {
    let cached = Cached::native();
    cached.run("mkdir cache; touch cache/a-1-1-0.unfinished cache/notes cache/my-1-1-1.layouts");
    cached.run("flock cache/b-1-1-0.unfinished sh -c './program; ls cache > before; gimbal cache clean'");
    assert!(!cached.read("before").contains("a-1-1-0.") && cached.read("before").contains("b-1-1-0."));
    assert_eq!(cached.run("ls cache").stdout, "b-1-1-0.unfinished\nmy-1-1-1.layouts\nnotes\n");
    cached.run("gimbal cache clean").says("Removed 1 file,");
    cached.exits(2, "gimbal cache clean cache/notes").says("not named like a cache file");
}

#[test]
fn a_program_runs_as_ever_when_its_file_cannot_be_written() {
    let cached = Cached::native();
    let obstacles = [
        ("ulimit -f 8;", "limit on a file's size"),
        ("strace -o trace -e inject=write:error=ENOSPC:when=5", "disk may be full"),
        ("strace -o trace -e inject=fsync:error=EIO", "could not be written"),
    ];
    for (obstacle, warning) in obstacles {
        let stats = cached.stats(&format!("{obstacle} ./program a 2"));
        assert!(stats.warning.contains(warning), "{obstacle}: {stats:?}");
        assert!(cached.files("cache").is_empty(), "{obstacle}");
    }
}

#[test]
fn the_folder_keeps_to_its_limit_by_dropping_what_was_used_longest_ago() {
    let cached = Cached::native();
    cached.run(
        "export GIMBAL_CODE_CACHE_MB=1 GIMBAL_INTERVAL_MS=0; GIMBAL_SEED=100 ./program; touch -a -d tomorrow cache/*
         for seed in $(seq 60); do GIMBAL_SEED=$seed ./program; done",
    );
    let bytes: u64 = cached.files("cache").iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    let seeds: Vec<_> = cached.list("cache").iter().map(|entry| entry["seed"].as_u64().unwrap()).collect();
    assert!((800 << 10..=1 << 20).contains(&bytes), "{bytes}");
    assert!(seeds.contains(&100) && seeds.contains(&60) && !seeds.contains(&1), "{seeds:?}");

    // A file holds as many generations as fit, and the rest are built.
    let small = "GIMBAL_CODE_CACHE_MB=1 GIMBAL_CODE_CACHE=small ./program a 4";
    assert_eq!([cached.stats(small).hits, cached.stats(small).hits], [0, 1]);
}
