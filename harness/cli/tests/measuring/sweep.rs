use std::collections::HashSet;

use serde_json::Value;

use crate::project::{Project, WORK_C};

/// Appends to `places` the addresses of a local and of two large blocks. It is dear in time and in memory
/// when the second block starts 48 bytes further into its page than the first, or when the local lies
/// at the start of a 64-byte line and there is an argument.
pub const PLACES_C: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char **argv) {
  size_t local = (size_t)&argv, first = (size_t)malloc(200000), second = (size_t)malloc(200000);
  if (argc > 1 ? local % 64 < 16 : (second - first) % 4096 == 48) memset(malloc(8 << 20), 1, 8 << 20);
  FILE *places = fopen("places", "a");
  return fprintf(places, "%zu %zu %zu\n", local, first, second) < 0;
}
"#;

pub fn built(source: &str, command: &str) -> Project {
    let project = Project::new();
    project.write("p.c", source);
    project.run(command);
    project
}

/// What each run so far wrote to `places`, which is then emptied.
pub fn take_places(project: &Project) -> Vec<[u64; 3]> {
    let text = project.read("places");
    project.write("places", "");
    let numbers: Vec<u64> = text.split_whitespace().map(|word| word.parse().unwrap()).collect();
    numbers.as_chunks().0.to_vec()
}

fn column(json: &Value, list: &str, key: &str) -> Vec<u64> {
    json[list].as_array().unwrap().iter().map(|each| each[key].as_u64().unwrap()).collect()
}

/// The printed command must give the very counts of the worst point.
#[track_caller]
fn assert_replays(project: &Project, json: &Value) {
    let command = json["replay"].as_str().unwrap().replacen("gimbal sim", "gimbal sim --top 0 --json -", 1);
    let again = project.run(&command).json();
    let worst =
        json["points"].as_array().unwrap().iter().find(|point| point["x"] == json["worst"]["x"]).unwrap();
    for (counter, count) in worst.as_object().unwrap().iter().filter(|(key, _)| *key != "x") {
        assert_eq!(count, &again["program"][counter], "{counter} of {command}");
    }
}

#[test]
fn a_simulated_sweep_finds_a_planted_stack_position_and_replays_it() {
    let project = built(PLACES_C, "cc p.c -o \"it's p\"");
    let flags = "--cpu zen3 --from 1000 --to 1128 --env 'A=b c' --plot s.svg --plot s.png --json s.json";
    let ended = project.run(&format!("gimbal sweep env {flags} -- \"./it's p\" '<$x>'"));
    let json: Value = serde_json::from_str(&project.read("s.json")).unwrap();
    assert_eq!(column(&json, "points", "x"), Vec::from_iter((1000..1128).step_by(16)));
    let spikes = column(&json, "spikes", "x");
    assert!(matches!(spikes[..], [one, other] if one.abs_diff(other) == 64), "{spikes:?}");
    assert!(json["correlations"][0]["r"].as_f64().unwrap() > 0.99);
    ended.says("2 spikes").says("▲").says("modelled cycles").says(json["replay"].as_str().unwrap());
    assert!(
        roxmltree::Document::parse(&project.read("s.svg"))
            .unwrap()
            .descendants()
            .any(|node| node.text().is_some_and(|text| text.contains("<$x>")))
    );
    assert!(std::fs::read(project.path("s.png")).unwrap().starts_with(b"\x89PNG"));
    assert_replays(&project, &json);
}

#[test]
fn a_replay_finds_its_input_from_any_folder_and_a_missing_input_is_named() {
    let project = Project::new();
    project.write("in", "text");
    let json = project.run("gimbal sweep env --engine qemu --to 16 --input in --json - cat").json();
    project.run(&format!("cd ..; {}", json["replay"].as_str().unwrap()));
    project.exits(2, "gimbal sweep env --input absent cat").says("No such file");
}

#[test]
fn a_simulated_heap_sweep_needs_no_rebuild_on_any_target() {
    let project =
        built(PLACES_C, "cc p.c -o plain && powerpc-linux-gnu-gcc p.c -o ppc && gimbal cc p.c -o stabilized");
    for program in ["--engine qemu ./plain", "./ppc", "--engine qemu --seed 5 ./stabilized"] {
        let json = project.run(&format!("gimbal sweep heap --json - --from 16 --to 80 {program}")).json();
        assert_eq!(column(&json, "spikes", "x"), [48], "{program}");
        assert_replays(&project, &json);
    }
}

/// Judged by memory, which a loaded machine does not change.
#[test]
fn a_native_sweep_interleaves_fixed_addresses_confirms_its_spike_and_replays_it() {
    let project = built(PLACES_C, "cc p.c -o 'a=b c'");
    let sweep = "gimbal sweep heap --json - --to 128 --runs 3 --metric memory --threshold 50 './a=b c'";
    let json = project.run(sweep).json();
    assert_eq!(column(&json, "spikes", "x"), [48]);
    assert!(json["spikes"][0]["p"].as_f64().unwrap() < 0.01);

    let offset = |[_, first, second]: &[u64; 3]| second.wrapping_sub(*first) % 4096;
    let places = take_places(&project).split_off(1);
    let rounds: Vec<Vec<_>> =
        places.chunks(8).take(3).map(|round| round.iter().map(offset).collect()).collect();
    assert!(rounds.iter().all(|round| (0..128).step_by(16).all(|x| round.contains(&x))), "{rounds:?}");
    assert!(rounds[0] != rounds[1] || rounds[1] != rounds[2]);
    assert_eq!(HashSet::<_>::from_iter(&places).len(), 8, "each point has one layout");
    assert_eq!(HashSet::<_>::from_iter(places.iter().map(|place| place[0])).len(), 1, "the stack stays put");

    project.run(json["replay"].as_str().unwrap());
    assert_eq!(take_places(&project).first(), places.iter().find(|place| offset(place) == 48));
}

#[test]
fn a_native_point_of_the_environment_or_of_a_seed_replays_at_the_same_addresses() {
    let project = built(PLACES_C, "cc p.c -o plain && gimbal cc p.c -o stabilized");
    for sweep in [
        "env --from 777 --to 778 ./plain",
        "seed --from 9 --to 10 ./stabilized",
        "seed --to 1 --preload ./plain",
    ] {
        let json =
            project.run(&format!("gimbal sweep --json - --runs 1 {sweep} \"$(printf '\\377 x')\"")).json();
        let swept = take_places(&project).pop();
        project.run(json["replay"].as_str().unwrap());
        assert_eq!(take_places(&project).pop(), swept, "{sweep}");
    }
}

#[test]
fn seeds_move_a_stabilized_or_preloaded_program_and_the_environment_does_not() {
    let project = built(PLACES_C, "cc p.c -o plain && gimbal cc p.c -o stabilized");
    let stacks = || HashSet::<_>::from_iter(take_places(&project).iter().map(|place| place[0] % 4096)).len();
    for program in ["./stabilized", "--preload ./plain"] {
        let json = project
            .run(&format!("gimbal sweep seed --engine qemu --json - --from 3 --to 7 {program}"))
            .json();
        assert!(stacks() > 2, "{program}");
        assert_replays(&project, &json);
        stacks();
        project
            .run(&format!("gimbal sweep env --engine qemu --to 48 {program}"))
            .says("a flat line is expected");
        assert_eq!(stacks(), 1, "{program}");
    }
}

#[test]
fn a_sweep_that_cannot_affect_the_program_says_so() {
    let project = built(WORK_C, "cc p.c -o small && cc -static p.c -o static && gimbal cc p.c -o stabilized");
    project.run("cp small set-uid && chmod u+s set-uid");
    for (command, reason) in [
        ("gimbal sweep heap ./static", "statically linked"),
        ("gimbal sweep heap ./small", "only one block of 4096 bytes or more"),
        ("gimbal sweep heap --engine qemu ./stabilized", "would move nothing"),
        ("gimbal sweep seed ./small", "is not stabilized"),
        ("GIMBAL_RANDOMIZE=none gimbal sweep seed ./stabilized", "nothing in"),
        ("GIMBAL_RANDOMIZE=code gimbal sweep seed --preload ./small", "nothing in"),
        ("gimbal sweep env ./set-uid", "is set-user-ID"),
        ("gimbal sweep env --env GIMBAL_PADDING=x ./small", "sets GIMBAL_PADDING itself"),
        ("gimbal sweep env --engine native --cpu zen3 ./small", "modelled machine"),
        ("gimbal sweep env --plot s.pdf ./small", ".svg or a .png"),
        ("gimbal sweep env --json no/s.json ./small", "no/s.json"),
    ] {
        assert_eq!(project.exits(2, command).says(reason).stdout, "", "{command}");
    }
}

#[test]
fn a_failing_run_ends_the_sweep_with_its_replay() {
    let project = built(WORK_C, "cc p.c -o p");
    project.exits(3, "gimbal sweep env -i -- ./p -1").says("SIGABRT").says("replay: env ");
    project.exits(3, "gimbal sweep env false").says("--ignore-failure");
    project.run("gimbal sweep env --to 1 -i false").says("No spikes");
}
