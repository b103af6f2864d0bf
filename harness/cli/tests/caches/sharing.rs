//! What a cache is for: later and concurrent processes take their layouts from it.

use std::fs;

use gimbal_toolchain::Target;

use crate::Cached;
use crate::toolbox::{Family, host};

#[test]
fn every_target_maps_the_layouts_that_its_seed_gives() {
    let cells = Target::ALL.map(|target| (target, Family::Gcc)).into_iter().chain([(host(), Family::Clang)]);
    for (target, family) in cells {
        let cached = Cached::new(target, family);
        let cold = cached.stats("$RUN ./program a 3");
        let warm = cached.stats("GIMBAL_LAYOUT_LOG=warm.log $RUN ./program a 3");
        assert!(cold.hits == 0 && warm.is_warm() && warm.hits >= 3, "{target}: {cold:?} {warm:?}");
        assert_eq!((warm.seed, &*warm.warning), (cold.seed, ""));

        let private = format!("GIMBAL_CODE_CACHE= GIMBAL_SEED={} GIMBAL_LAYOUT_LOG=private.log", cold.seed);
        assert_eq!(cached.stats(&format!("{private} $RUN ./program a 3")).hits, 0);
        assert_eq!(cached.layouts("warm.log")[..3], cached.layouts("private.log")[..3]);
        cached.run("gimbal cache verify").says("1 of 1 file verified");
    }
}

#[test]
fn a_file_is_keyed_by_the_build_the_options_and_the_seed() {
    let cached = Cached::native();
    cached.run("gimbal cc -O2 -DSALT=7 program.c -o other; GIMBAL_SEED=7 ./program; ./other");
    assert!(cached.read("stats.json").contains("\"seed\": 7, \"epochs\""));
    assert_eq!(cached.files("cache").len(), 2);
    for different in ["GIMBAL_SEED=8", "GIMBAL_RANDOMIZE=code,heap"] {
        assert_eq!(cached.stats(&format!("{different} ./program")).hits, 0, "{different}");
        assert!(cached.stats(&format!("{different} ./program")).is_warm(), "{different}");
    }
    for same in ["./program", "GIMBAL_HEAP=diehard ./program", "strip program -o copy; ./copy"] {
        let stats = cached.stats(same);
        assert!(stats.is_warm() && stats.seed == 7, "{same}: {stats:?}");
    }
    assert_eq!(cached.stats("GIMBAL_RANDOMIZE=heap GIMBAL_CODE_CACHE=unused ./program").hits, 0);
    assert!(!cached.path("unused").exists());
    cached.run("gimbal cache verify").says("4 of 4 files");
}

#[test]
fn a_run_with_one_layout_freezes_one_and_a_longer_run_adds_the_rest() {
    let cached = Cached::native();
    let once = cached.stats("GIMBAL_INTERVAL_MS=0 ./program");
    assert_eq!(cached.list("cache")[0]["layouts"], 1);
    assert_eq!(cached.stats("./program").seed, once.seed);
    assert_eq!(cached.list("cache")[0]["layouts"], 32);
    assert_eq!(cached.stats("GIMBAL_INTERVAL_MS=0 ./program").hits, 1);
}

#[test]
fn a_process_maps_its_file_read_only_and_outlives_its_removal() {
    let cached = Cached::native();
    cached.stats("./program");
    cached.run(
        "mkfifo in out; ./program a 6 wait < in > out & exec 3> in 4< out; read ready <&4
         cat /proc/$!/maps > maps; ls -l /proc/$!/fd > descriptors
         gimbal cache clean; GIMBAL_STATS= ./program; echo >&3; cat <&4 > result; wait $!",
    );
    let maps = cached.read("maps");
    let protections: Vec<_> = maps
        .lines()
        .filter(|line| line.ends_with(".layouts"))
        .filter_map(|line| line.split(' ').nth(1))
        .collect();
    assert!(protections.contains(&"r-xp") && !protections.concat().contains('w'), "{maps}");
    assert!(!cached.read("descriptors").contains("cache"));
    assert!(cached.read("result").starts_with(cached.expected.split(" descriptor").next().unwrap()));
    let stats = crate::Stats::parse(&cached.read("stats.json"));
    assert!(stats.is_warm() && stats.hits >= 6, "{stats:?}");
}

#[test]
fn functions_that_ran_are_laid_out_apart_and_later_runs_add_theirs() {
    let cached = Cached::native();
    let hot = |arguments: &str| cached.stats(&format!("GIMBAL_CODE_CACHE_HOT=1 ./program {arguments}"));
    let count = || cached.list("cache")[0]["hot_functions"].as_u64().unwrap() as usize;
    // The names of the first `count` functions of the first generation.
    let apart = || {
        cached
            .stats("rm -f log; GIMBAL_CODE_CACHE_HOT=1 GIMBAL_INTERVAL_MS=0 GIMBAL_LAYOUT_LOG=log ./program");
        let script =
            "grep '^c ' log | sort -k 4 | cut -d ' ' -f 2 | head -n $COUNT | addr2line -f -e program";
        cached.run(&format!("COUNT={}; {script}", count())).stdout
    };
    hot("a 8");
    let (first, names) = (count(), apart());
    assert!(names.contains("spin_a") && names.contains("work") && !names.contains("spin_b"), "{names}");
    assert!(hot("b 8").is_warm());
    let names = apart();
    assert!(count() > first && names.contains("spin_a") && names.contains("spin_b"), "{names}");
    assert!(hot("a 3").is_warm());
    cached.run("gimbal cache verify").says("1 of 1 file");
}

#[test]
fn a_kept_layout_is_replayed_or_the_program_does_not_run() {
    let cached = Cached::native();
    cached.run("GIMBAL_SEED=3 ./program; export GIMBAL_SEED=5 GIMBAL_CODE_CACHE_HOT=1; ./program a 4");
    cached.exits(2, "gimbal cache keep program --out kept").says("--seed");
    cached.exits(2, "gimbal cache keep program --seed 4 --out kept").says("GIMBAL_SEED=4");
    cached.run("gimbal cache keep program --seed 5 --out kept").says("GIMBAL_CODE_REPLAY");
    cached.stats("GIMBAL_SEED=5 GIMBAL_CODE_CACHE_HOT=1 GIMBAL_LAYOUT_LOG=original.log ./program b 3");
    cached.run("gimbal cache clean; tar czf report.tar.gz kept; rm -r kept; tar xzf report.tar.gz");

    let replayed = cached.stats("GIMBAL_CODE_REPLAY=kept GIMBAL_LAYOUT_LOG=replayed.log ./program b 3");
    assert!(replayed.is_warm() && replayed.seed == 5, "{replayed:?}");
    assert_eq!(cached.layouts("original.log")[..3], cached.layouts("replayed.log")[..3]);
    assert!(cached.files("cache").is_empty());

    cached.run("gimbal cc -O1 program.c -o other");
    for command in ["./other", "GIMBAL_SEED=6 ./program", "GIMBAL_RANDOMIZE=code ./program"] {
        let refused = cached.exits(2, &format!("export GIMBAL_CODE_REPLAY=kept; {command}"));
        assert_eq!(refused.says("GIMBAL_CODE_REPLAY has no").stdout, "");
    }
    let [file] = cached.files("kept").try_into().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
    cached.exits(2, "GIMBAL_CODE_REPLAY=kept ./program");
}

#[test]
fn bad_settings_stop_the_program_and_a_bad_folder_does_not() {
    let cached = Cached::native();
    for setting in ["GIMBAL_CODE_CACHE_MB=0", "GIMBAL_CODE_CACHE_MB=1G", "GIMBAL_CODE_CACHE_HOT=yes"] {
        cached.exits(2, &format!("{setting} ./program")).says(setting.split('=').next().unwrap());
    }
    cached.run("ln -s loop loop; mkdir real; ln -s real relative; ln -s \"$PWD/relative\" absolute");
    for folder in ["program.c/cache", "loop", &"x".repeat(300)] {
        let ended = cached.run(&format!("GIMBAL_CODE_CACHE={folder} ./program"));
        assert_eq!(ended.says("GIMBAL_CODE_CACHE is not used").stdout, cached.expected);
    }
    cached.stats("GIMBAL_CODE_CACHE=absolute/a:b/../new//folder/ ./program");
    assert!(cached.stats("GIMBAL_CODE_CACHE=real/new/folder ./program").is_warm());
}

#[test]
fn a_program_that_is_started_through_the_loader_is_its_files_module() {
    let cached = Cached::native();
    cached.stats(r#""$(readelf -l program | sed -n 's/.*interpreter: \(.*\)]/\1/p')" ./program"#);
    let file = &cached.list("cache")[0];
    assert!(file["state"] == "sound" && file["module"].as_str().unwrap().ends_with("/program"), "{file}");
}
