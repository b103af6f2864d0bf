use gimbal_results::import::ImportOptions;
use gimbal_results::*;

use crate::{assert_refused, assert_warns, import, import_some, rows};

#[test]
fn hyperfine_1_keeps_equal_labels_apart_and_reports_failed_runs() {
    let text = r#"{"results": [{"command": "a", "stddev": null, "times": [0, 0.5]},
                               {"command": "a", "times": [2], "exit_codes": [1]}]}"#;
    let data = import("h.json", text).unwrap();
    assert_eq!(rows(&data), [("h", "a", 0.0), ("h", "a", 0.5), ("h", "a #2", 2.0)]);
    assert_warns(&data, "`a #2` failed in 1 of 1 runs");
    assert_warns(&data, "one code layout");
    assert_refused(
        import("h.json", r#"{"results": [{"command": "a", "mean": 1}]}"#),
        "`times` of `a` is missing",
    );
}

#[test]
fn hyperfine_2_gives_each_measurement() {
    let text = r#"{"schema_version": 2, "results": [{"command": "./a 1", "name": "a", "measurements": [
        {"time_wall_clock": {"value": 0.25, "unit": "second"}, "exit_code": 0,
         "memory_peak_resident": {"value": 4096, "unit": "byte"}},
        {"time_wall_clock": {"value": 500, "unit": "millisecond"}}]}]}"#;
    let data = import("h.json", text).unwrap();
    assert_eq!(rows(&data), [("h", "a", 0.25), ("h", "a", 0.5)]);
    assert_eq!(data.runs[0].metrics.get(&Metric::PeakMemory), Some(4096.0));
    assert_refused(import("h.json", text.replace(": 2,", ": 3,")), "schema version 3");
}

#[test]
fn the_baseline_says_whether_files_or_commands_are_compared() {
    let text = br#"{"results": [{"command": "a", "times": [1]}, {"command": "b", "times": [2]}]}"#;
    let read = |baseline: Option<&str>| {
        let options = ImportOptions { baseline: baseline.map(str::to_owned), ..Default::default() };
        import_some(&[("x.json", text), ("y.json", text)], 2, &options).unwrap()
    };
    assert_eq!(rows(&read(None))[1..3], [("b", "x", 2.0), ("a", "y", 1.0)]);
    assert_warns(&read(None), "compared across files");
    assert_eq!(rows(&read(Some("a")))[1..3], [("x", "b", 2.0), ("y", "a", 1.0)]);
}

#[test]
fn google_benchmark_gives_only_iterations_in_nanoseconds() {
    let text = r#"{"benchmarks": [
        {"name": "A/repeats:2", "run_name": "A NaN", "run_type": "iteration", "real_time": 2, "time_unit": "us", "x": NaN},
        {"name": "A/repeats:2", "run_name": "A NaN", "run_type": "iteration", "real_time": 3, "time_unit": "ms", "x": -Infinity},
        {"name": "A_mean", "run_name": "A NaN", "run_type": "aggregate", "real_time": 9},
        {"name": "running_mean", "run_type": "iteration", "real_time": 4},
        {"name": "Old", "real_time": 5}, {"name": "Old_stddev", "real_time": 9}, {"name": "Old_BigO", "big_o": "N"},
        {"name": "Bad", "error_occurred": true, "error_message": "no disk", "real_time": 0}]}"#;
    let data = import("g.json", text).unwrap();
    assert_eq!(
        rows(&data),
        [("A NaN", "g", 2e3), ("A NaN", "g", 3e6), ("running_mean", "g", 4.0), ("Old", "g", 5.0)]
    );
    assert_eq!(data.failures[0].message, "no disk");
    assert_refused(
        import("g.json", r#"{"benchmarks": [{"name": "A_mean", "real_time": 1}]}"#),
        "only aggregates",
    );
}

#[test]
fn go_keeps_packages_and_settings_apart() {
    let text = "goarch: arm64\npkg: a\nBenchmarkX\nBenchmarkX-8 \t10\t 5.5 ns/op\t 3 MB/s\t 0 allocs/op\n\
                pkg: b\ncommit: 1\nBenchmarkX-8 10 6 ns/op\ncommit: 2\nBenchmarkX-8 10 7 ns/op\n\
                BenchmarkY-8 printed this\n--- FAIL: BenchmarkZ\nBenchmarking is done\nPASS\n";
    let data = import("go.txt", text).unwrap();
    let names: Vec<_> = rows(&data).iter().map(|row| (row.0, row.2)).collect();
    assert_eq!(
        names,
        [("a.BenchmarkX-8", 5.5), ("b.BenchmarkX-8 commit=1", 6.0), ("b.BenchmarkX-8 commit=2", 7.0)]
    );
    assert_eq!(data.runs[0].cell.target.as_deref(), Some("arm64"));
    let directions: Vec<_> = metrics_of(&data.runs)[..3].iter().map(Metric::direction).collect();
    assert_eq!(directions, [Direction::LowerIsBetter, Direction::HigherIsBetter, Direction::LowerIsBetter]);
    assert_eq!(data.failures[0].cell.benchmark, "b.BenchmarkZ");
    assert_warns(&data, "line 10 is not a well-formed result");
    assert_refused(import("go.txt", "BenchmarkX 1 2 ns/op\nBenchmarkX 1 2"), "line 2: `2` has no unit");
}

#[test]
fn criterion_divides_times_by_iterations() {
    let name = br#"{"full_id": "fib/20"}"#;
    let files: [(&str, &[u8]); 4] = [
        ("fib/base/sample.json", br#"{"iters": [1, 2], "times": [10, 30]}"#),
        ("fib/new/sample.json", br#"{"iters": [4], "times": [20]}"#),
        ("fib/base/benchmark.json", name),
        ("fib/new/benchmark.json", name),
    ];
    let data = import_some(&files, 2, &ImportOptions::default()).unwrap();
    assert_eq!(rows(&data), [("fib/20", "base", 10.0), ("fib/20", "base", 15.0), ("fib/20", "new", 5.0)]);
    assert_refused(import("sample.json", r#"{"iters": [1], "times": [1, 2]}"#), "1 `iters` but 2 `times`");
}

#[test]
fn a_criterion_tree_compares_its_baselines_but_not_a_copy_of_one() {
    let root = tempfile::tempdir().unwrap();
    for (folder, time) in [("fib/release", 8), ("fib/new", 6), ("sum/release", 3), ("sum/new", 3)] {
        std::fs::create_dir_all(root.path().join(folder)).unwrap();
        std::fs::write(
            root.path().join(folder).join("sample.json"),
            format!(r#"{{"iters": [1], "times": [{time}]}}"#),
        )
        .unwrap();
    }
    let data = gimbal_results::import::read(&[root.path().to_owned()], &ImportOptions::default()).unwrap();
    assert_eq!(rows(&data), [("fib", "release", 8.0), ("sum", "release", 3.0), ("fib", "new", 6.0)]);
}

fn google(rows: &[(&str, f64)], cpus: u32) -> Vec<u8> {
    let row = |((name, time), family): (&(&str, f64), u32)| {
        format!(
            r#"{{"name": "{name}", "family_index": {family}, "run_type": "iteration", "real_time": {time}}}"#
        )
    };
    let rows: Vec<_> = rows.iter().zip(0..).map(row).collect();
    format!(r#"{{"context": {{"num_cpus": {cpus}}}, "benchmarks": [{}]}}"#, rows.join(",")).into()
}

#[test]
fn families_of_one_name_stay_apart_behind_a_banner_and_another_machine_is_noticed() {
    let old = [b"Loading {data}...\n".to_vec(), google(&[("S", 1.0), ("S", 9.0)], 2)].concat();
    let data = import_some(
        &[("old.txt", &old), ("new.json", &google(&[("S", 2.0)], 64))],
        2,
        &ImportOptions::default(),
    )
    .unwrap();
    assert_eq!(rows(&data), [("S", "old", 1.0), ("S #2", "old", 9.0), ("S", "new", 2.0)]);
    assert_warns(&data, "different machines (2 CPUs; 64 CPUs)");
    assert_warns(&data, "single process");
    assert_refused(
        import("run.txt", "Benchmark   Time   CPU   Iterations\nS 1 ns 1 ns 9\n"),
        "--benchmark_format=json",
    );
}

#[test]
fn numbered_files_are_processes_of_one_side_but_versions_are_not() {
    let times = [1.0, 2.0, 3.0, 4.0].map(|time| google(&[("S", time)], 2));
    let treatments = |names: [&str; 4]| {
        let files: Vec<_> = names.into_iter().zip(times.iter().map(Vec::as_slice)).collect();
        rows(&import_some(&files, 4, &ImportOptions::default()).unwrap())
            .iter()
            .map(|row| row.1)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(treatments(["old/1.json", "old/2.json", "new/1.json", "new/2.json"]), "old old new new");
    assert_eq!(treatments(["old-1.json", "old-2.json", "new-1.json", "new-2.json"]), "old old new new");
    assert_eq!(
        treatments(["gcc-O1.json", "gcc-O2.json", "cl-O1.json", "cl-O2.json"]),
        "gcc-O1 gcc-O2 cl-O1 cl-O2"
    );
}

#[test]
fn repetitions_inside_a_go_process_become_one_run() {
    let process =
        |a: u32, b: u32| format!("goos: linux\nBenchmarkX-2 9 {a} ns/op\nBenchmarkX-2 9 {b} ns/op\nPASS\n");
    assert_eq!(
        rows(&import("go.txt", process(1, 3) + &process(5, 7)).unwrap()),
        [("BenchmarkX-2", "go", 2.0), ("BenchmarkX-2", "go", 6.0)]
    );
}

#[test]
fn go_results_survive_printing_json_failures_and_other_core_counts() {
    let old = "BenchmarkA-2 \topening 3 files\nkey: value\n12 4 left\ndone   90\t 5.0 ns/op\nBenchmarkB-2 \t--- FAIL: BenchmarkB-2\n";
    let new = r#"{"Action":"output","Package":"p","Output":"BenchmarkA-4 \t"}
                 {"Action":"output","Package":"p","Output":"9\t 15 ns/op\n"}"#;
    let data = import_some(
        &[("old.txt", &[b"goos: linux\n", old.as_bytes()].concat()), ("new.json", new.as_bytes())],
        2,
        &ImportOptions::default(),
    )
    .unwrap();
    assert_eq!(rows(&data), [("BenchmarkA", "old", 5.0), ("BenchmarkA", "new", 15.0)]);
    assert_eq!(data.failures[0].cell.benchmark, "BenchmarkB");
    assert_warns(&data, "2 and 4 cores");
}

#[test]
fn a_hyperfine_scan_is_compared_at_equal_parameters() {
    let result = |command: &str, n: &str| {
        format!(r#"{{"command": "{command} {n}", "times": [1], "parameters": {{"n": "{n}"}}}}"#)
    };
    let results = [result("./v1", "1"), result("./v2", "1"), result("./v1", "500"), result("./v2", "500")];
    let data = import("h.json", format!(r#"{{"results": [{}]}}"#, results.join(","))).unwrap();
    assert_eq!(rows(&data)[1..3], [("n = 1", "./v2 {n}", 1.0), ("n = 500", "./v1 {n}", 1.0)]);
}

#[test]
fn criterions_oldest_baseline_comes_first_and_two_trees_are_two_sides() {
    let root = tempfile::tempdir().unwrap();
    for (folder, time) in [("a/f/zeta", 1), ("a/f/alpha", 2), ("a/f/new", 2), ("b/f/new", 3)] {
        std::fs::create_dir_all(root.path().join(folder)).unwrap();
        std::fs::write(
            root.path().join(folder).join("sample.json"),
            format!(r#"{{"iters": [1], "times": [{time}]}}"#),
        )
        .unwrap();
    }
    let read = |names: &[&str]| {
        gimbal_results::import::read(
            &Vec::from_iter(names.iter().map(|name| root.path().join(name))),
            &ImportOptions::default(),
        )
        .unwrap()
    };
    assert_eq!(rows(&read(&["a"])), [("f", "zeta", 1.0), ("f", "alpha", 2.0)]);
    assert_eq!(rows(&read(&["a", "b"])), [("f", "a", 2.0), ("f", "b", 3.0)]);
}
