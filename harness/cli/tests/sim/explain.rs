//! The aliasing model and `gimbal explain`: each test plants a cause, and requires it to be named first.

use std::fs;

use serde_json::{Value, json};

use crate::project::Project;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../guest/aliasing");
const ITERATIONS: f64 = 65536.0;

fn project_with_sources() -> Project {
    let project = Project::sharing_cache();
    project.run(&format!("cp '{SOURCES}'/* ."));
    project
}

fn explain(project: &Project, arguments: &str) -> Value {
    project.run(&format!("gimbal explain --cpu haswell --layouts 3 --json - {arguments}")).json()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn line_of(file: &str, text: &str) -> usize {
    1 + fs::read_to_string(format!("{SOURCES}/{file}"))
        .unwrap()
        .lines()
        .position(|line| line.contains(text))
        .unwrap()
}

fn assert_local_meets_global(pair: &Value) {
    let mut objects = [&pair["load"]["object"], &pair["store"]["object"]];
    objects.sort_by_key(|object| object["kind"] == "stack");
    assert!(
        ["i", "j", "k"].iter().any(|&name| objects[0] == &json!({"kind": "global", "name": name})),
        "{pair}"
    );
    let local = |name| json!({"kind": "stack", "function": "main", "variable": name});
    assert!(objects[1] == &local("inc") || objects[1] == &local("g"), "{pair}");
}

#[test]
fn the_microkernels_spike_is_found_replayed_and_as_high_as_measured() {
    let project = project_with_sources();
    project.run("gcc -g -O0 microkernel.c -o kernel");
    let found = &explain(&project, "./kernel")["commands"][0];
    assert_local_meets_global(&found["alias_pairs"][0]);
    assert_eq!(found["functions"][0]["name"], "main");
    let spike = &found["layouts"][3];
    assert_eq!(spike["spike_positions"], 1);
    assert!((number(&spike["alias_events"]) / 328_000.0 - 1.0).abs() < 0.02, "{spike}");
    assert!((number(&spike["cycles"]) / number(&found["median_cycles"]) - 1.19).abs() < 0.03, "{found}");
    let replay = spike["replay"].as_str().unwrap().replace("gimbal sim", "gimbal sim --json -");
    assert_eq!(number(&project.run(&replay).json()["totals"]["cycles"]), number(&spike["cycles"]));
    assert_eq!(project.run(&replay.replace("haswell", "zen3")).json()["totals"]["alias_events"], 0);
}

#[test]
fn a_stabilized_programs_rare_spike_is_told_of() {
    let project = project_with_sources();
    project.run("gimbal cc -g -O0 microkernel.c -o kernel");
    let found = &explain(&project, "./kernel")["commands"][0];
    let pairs = ["alias_pairs", "alias_risks"].map(|list| found[list].as_array().unwrap());
    let pair = pairs.into_iter().flatten().find(|pair| pair["load"]["object"]["variable"] == "inc").unwrap();
    assert_local_meets_global(pair);
    assert!(number(&pair["events"]) > 0.8 * ITERATIONS, "{pair}");
}

#[test]
fn aliasing_heap_blocks_are_named_by_their_sites_on_every_target() {
    let project = project_with_sources();
    for compiler in ["gcc", "gcc -static", "powerpc64le-linux-gnu-gcc", "powerpc-linux-gnu-gcc"] {
        project.run(&format!("{compiler} -g -O1 planted.c -o planted"));
        let pair = &explain(&project, "'./planted copy 1'")["commands"][0]["alias_pairs"][0];
        for (side, site) in [("load", "posix_memalign("), ("store", "aligned_alloc(")] {
            assert_eq!(pair[side]["line"], line_of("planted.c", "The copy."), "{compiler}: {pair}");
            assert_eq!(
                pair[side]["object"]["site"]["line"],
                line_of("planted.c", site),
                "{compiler}: {pair}"
            );
        }
    }
}

#[test]
fn vectors_are_named_by_their_own_lines_and_not_by_the_allocators() {
    let project = project_with_sources();
    let heap_pair = |flags: &str| {
        project.run(&format!("g++ {flags} -static vectors.cpp -o vectors"));
        let found = explain(&project, "./vectors");
        let mut pairs = found["commands"][0]["alias_pairs"].as_array().unwrap().iter();
        let is_on_heap =
            |pair: &&Value| ["load", "store"].iter().all(|side| pair[side]["object"]["kind"] == "heap");
        pairs.find(is_on_heap).unwrap_or_else(|| panic!("{flags}: {found}")).clone()
    };
    for pair in ["-g -O1", "-g -O0"].map(heap_pair) {
        for (side, site) in [("load", "input(40000"), ("store", "output(40000")] {
            assert_eq!(pair[side]["object"]["site"]["line"], line_of("vectors.cpp", site), "{pair}");
        }
    }
    assert_eq!(heap_pair("-O0")["load"]["object"]["site"]["function"], "main");
}

#[test]
fn clangs_locals_are_named_without_a_frame_pointer() {
    let project = project_with_sources();
    for target in ["x86_64", "powerpc64le"] {
        project.run(&format!("clang-19 --target={target}-linux-gnu -g -O1 -static outer_frame.c -o program"));
        let object = &explain(&project, "./program")["commands"][0]["alias_pairs"][0]["load"]["object"];
        assert_eq!(object, &json!({"kind": "stack", "function": "main", "variable": "totals"}), "{target}");
    }
}

#[test]
fn findings_of_version_1_still_open() {
    let project = project_with_sources();
    project.write("explanation.json", include_str!("explanation-version-1.json"));
    project.run("gimbal report .");
    assert!(project.read("index.html").contains("the heap block from convolution.c:"));
}

#[test]
fn the_convolution_gets_the_three_cures_and_a_report() {
    let project = project_with_sources();
    project.run("gcc -g -O2 convolution.c -o convolution");
    let found = &explain(&project, "--out found './convolution 40000 2'")["commands"][0];
    let cures: Vec<_> = found["cures"].as_array().unwrap().iter().map(|cure| &cure["kind"]).collect();
    assert_eq!(cures, ["offset", "restrict", "allocator"]);
    project.run("gimbal report found");
    let page = project.read("found/index.html");
    let site =
        format!("the heap block from convolution.c:{} in main", line_of("convolution.c", "input = malloc"));
    assert!(page.contains(&site), "{page}");
    project.run("gimbal compare --runs 3 --out runs true true && cp found/*.json runs && gimbal report runs");
    assert!(project.read("runs/index.html").contains(&site));
    project.exits(2, "sed -i 's/\"schema\": 1/\"schema\": 2/' found/explanation.json; gimbal report found");
}

#[test]
fn globals_that_share_a_set_are_named_as_one_group() {
    let project = project_with_sources();
    for compiler in ["gcc", "gimbal cc"] {
        project.run(&format!("{compiler} -g -O1 planted.c -o planted"));
        let eviction = &explain(&project, "'./planted rows'")["commands"][0]["evictions"][0];
        let is_row = |object: &&Value| object["name"].as_str().is_some_and(|name| name.starts_with("row_"));
        let objects = eviction["objects"].as_array().unwrap();
        assert_eq!((objects.len(), objects.iter().filter(is_row).count()), (12, 12), "{eviction}");
    }
    let roomy = explain(&project, "--l1d 32768,512,64 './planted rows'");
    assert!(!roomy["commands"][0]["evictions"].to_string().contains("L1D"), "{roomy}");
}

#[test]
fn more_work_is_told_from_worse_placement() {
    let project = project_with_sources();
    project.run("gcc -O1 planted.c -o old && gcc -O1 -DSTEPS=30000 planted.c -o new");
    let difference = &explain(&project, "'./old copy 512' './new copy 1'")["difference"]["functions"];
    let causes = [0, 1].map(|rank| json!([difference[rank]["name"], difference[rank]["cause"]]));
    assert_eq!(causes, [json!(["copy", "aliasing"]), json!(["count", "work"])]);
    assert_eq!(difference[0]["work"]["ci"], json!([0.0, 0.0]));
    let same = explain(&project, "'./old copy 512' './old copy 512'");
    assert!(same["difference"]["functions"][0]["cause"].is_null(), "{same}");
}

#[test]
fn what_cannot_be_explained_is_refused() {
    let project = project_with_sources();
    for (arguments, status, message) in [
        ("./absent", 2, "./absent"),
        ("'true | true'", 2, "needs a shell"),
        ("true true true", 2, "true"),
        ("--layouts 1 true", 2, "--layouts"),
        ("'env true'", 2, "replaced itself"),
        ("false", 3, "gimbal sim"),
    ] {
        project.exits(status, &format!("gimbal explain {arguments}")).says(message);
    }
}
