//! Runs stay independent observations, unless the user asks otherwise.

use std::collections::HashSet;

use crate::Cached;

/// How many seeds a treatment's runs had, and how many of the runs used a cache.
fn seeds_and_warm_runs(cached: &Cached, folder: &str, treatment: &str) -> (usize, usize) {
    let results = cached.results(folder);
    let runs: Vec<_> = results.runs.iter().filter(|run| run.cell.treatment == treatment).collect();
    let stats = || runs.iter().map(|run| run.runtime.as_ref().unwrap());
    assert!(runs.iter().zip(stats()).all(|(run, stats)| run.seed == Some(stats.seed)));
    (
        stats().map(|stats| stats.seed).collect::<HashSet<_>>().len(),
        stats().filter(|stats| stats.cache_hits > 0).count(),
    )
}

#[test]
fn compare_gives_each_run_its_own_layout_unless_told_otherwise() {
    let cached = Cached::native();
    cached.stats("./program");
    let compare = "gimbal compare --runs 4 -n a -n b ./program 'GIMBAL_CODE_CACHE=cache ./program'";
    for (flag, folder) in [("", "own"), ("--inherit-env", "inherited")] {
        let ended = cached.run(&format!("{compare} {flag} --out {folder}"));
        assert!(!ended.says("GIMBAL_CODE_CACHE was not passed on").stderr.contains("not independent"));
        assert_eq!(["a", "b"].map(|name| seeds_and_warm_runs(&cached, folder, name)), [(4, 0); 2]);
        cached.only_file();
    }
    cached.run(&format!("{compare} --share-layout --out shared")).says("not independent");
    assert_eq!(["a", "b"].map(|name| seeds_and_warm_runs(&cached, "shared", name)), [(1, 4); 2]);
    cached.run("gimbal analyze shared").says("not independent");
    cached.exits(2, &format!("{compare} --share-layout --out own"));

    let hidden = "env -u GIMBAL_SEED GIMBAL_CODE_CACHE=cache ./program";
    cached.run(&format!("gimbal compare --runs 2 ./program '{hidden}'")).says("not independent");
}

#[test]
fn so_does_an_experiment() {
    let cached = Cached::native();
    cached.write(
        "experiment.toml",
        r#"
        [benchmarks.program]
        run = "./program"
        [treatments.own]
        env = { GIMBAL_CODE_CACHE = "cache" }
        [treatments.shared]
        env = { GIMBAL_CODE_CACHE = "cache" }
        share_layout = true
        "#,
    );
    let ended = cached.run("gimbal run experiment.toml --runs 3 --out results");
    ended.says("not independent").says("was not passed on");
    assert_eq!(["own", "shared"].map(|name| seeds_and_warm_runs(&cached, "results", name)), [(3, 0), (1, 3)]);
}
