//! The schedule that the warm-up leads to.

use crate::project::{Project, WORK_C};

/// Does a little work, and before it whatever its first argument names.
const HABITS_C: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
static void *work(void *unused) {
  for (volatile long step = 0; step < 20000000; step++) {}
  return unused;
}
int main(int count, char **words) {
  struct timespec now;
  pthread_t other;
  if (!strcmp(words[1], "write")) fputs("x", fopen(words[2], "w"));
  if (!strcmp(words[1], "read")) fopen(words[2], "r");
  if (!strcmp(words[1], "lock")) flock(open(words[2], O_RDONLY), LOCK_EX);
  if (!strcmp(words[1], "socket")) socket(AF_INET, SOCK_DGRAM, 0);
  if (!strcmp(words[1], "sleep")) usleep(300000);
  if (!strcmp(words[1], "thread")) pthread_create(&other, 0, work, 0), pthread_join(other, 0);
  for (int i = 0; i < 2000 * !strcmp(words[1], "clock"); i++) clock_gettime(CLOCK_MONOTONIC, &now);
  return work(0) || !count;
}
"#;

#[test]
fn commands_take_turns_only_where_that_is_safe() {
    let project = Project::new();
    project.write("p.c", HABITS_C);
    project.run("cc -O1 p.c -o p -pthread");
    let cases = [
        ("'./p no' './p no'", "turns", "only compute"),
        ("'./p write a' './p write b'", "turns", "only compute"),
        ("'./p thread' './p no'", "turns", "only compute"),
        ("'./p write a' './p read ./a'", "whole", "/a, which `./p read ./a` uses too"),
        ("'./p lock p.c' './p lock p.c'", "whole", "writes or locks"),
        ("'./p no' './p socket'", "whole", "`./p socket` uses a socket"),
        ("'./p no' './p sleep'", "whole", "sleeping or waiting"),
        ("'./p no' './p clock'", "whole", "times itself"),
        ("'./p no' 'dd if=/dev/zero of=/dev/null bs=8M count=1'", "whole", "cut short"),
        ("-p true './p no' './p no'", "whole", "a hook"),
        ("-w 0 './p no' './p no'", "whole", "no warm-up"),
        ("--schedule whole './p no' './p no'", "whole", "asked for"),
        ("--schedule turns './p no' './p socket'", "turns", "although"),
    ];
    for (arguments, schedule, reason) in cases {
        // Beside other tests, a program that writes a file can really have to wait for the disk.
        let mut attempts =
            (0..5).map(|_| project.run(&format!("gimbal compare -r 1 --json - {arguments}")).json());
        let waited = |json: &serde_json::Value| json["schedules"].to_string().contains("sleeping or waiting");
        let json = attempts.find(|json| !waited(json) || reason.contains("waiting")).expect(arguments);
        assert_eq!(json["comparisons"][0]["schedule"], schedule, "{arguments}: {}", json["schedules"]);
        assert!(
            json["schedules"][0]["reason"].as_str().unwrap().contains(reason),
            "{arguments}: {}",
            json["schedules"]
        );
    }
}

#[test]
fn turns_find_a_known_ratio_and_say_so_in_a_few_lines() {
    let project = Project::new();
    project.write("work.c", "#include <stdlib.h>\nint main(int n, char **words) { for (long left = atol(words[1]); left--;) n = n * n + 1; return !n; }");
    project.run("cc -O1 work.c -o work");
    let ended = project.run(
        "gimbal compare -r 10 --metric cpu --json r.json -n old -n new './work 10000000' './work 40000000'",
    );
    let json: serde_json::Value = serde_json::from_str(&project.read("r.json")).unwrap();
    assert!((2.0..8.0).contains(&json["comparisons"][0]["ratio"].as_f64().unwrap()), "{json}");
    assert!(
        ended.stdout.starts_with("new is slower than old") && ended.stdout.lines().count() <= 6,
        "{}",
        ended.stdout
    );
}

#[test]
fn the_stack_starts_alike_whatever_the_environment_and_the_arguments() {
    let project = Project::new();
    project.write("p.c", "#include <stdio.h>\nint main(int count, char **words) { fprintf(fopen(\"log\", \"a\"), \"%ld\\n\", (long)words & 0xff0); }");
    project.run("cc p.c -o p");
    let offsets = |start: &str, end: &str| {
        project
            .run(&format!("rm -f log; {start} setarch -R gimbal compare -w 0 -r 3 --seed 1 ./p './p {end}'"));
        project.read("log").lines().map(|line| line.parse::<i64>().unwrap()).collect::<Vec<_>>()
    };
    let (plain, other) = (offsets("", ""), offsets(&format!("LONG={}", "x".repeat(999)), &"y".repeat(300)));
    assert!(
        plain.iter().zip(&other).all(|(a, b)| (a - b).abs() <= 16) && plain[0] != plain[2],
        "{plain:?} {other:?}"
    );
}

#[test]
fn simulated_runs_that_write_a_file_go_one_at_a_time() {
    let project = Project::sharing_cache();
    project.write("p.c", "#include <fcntl.h>\n#include <unistd.h>\nint main(void) { return open(\"busy\", O_CREAT | O_EXCL, 0600) < 0 || usleep(20000) || unlink(\"busy\"); }");
    project.run("cc p.c -o p && gimbal compare --engine qemu -j 4 -r 4 ./p ./p").says("one at a time");
}

/// The change is slow only under randomization, as an arena's rival is under a heap that scatters its blocks.
#[test]
fn randomization_that_costs_one_side_more_is_reported_with_the_other_ratio() {
    let project = Project::sharing_cache();
    project.write(
        "work.c",
        &WORK_C.replace(
            "  if (steps < 0)",
            "  if (argc > 2 && !getenv(\"GIMBAL_RANDOMIZE\")) steps *= 2;\n  if (steps < 0)",
        ),
    );
    project.run("gimbal cc -O2 work.c -o work");
    let control = |change: &str| {
        let ended = project
            .run(&format!("gimbal compare --engine qemu -r 6 --seed 1 --json - './work 1000000' '{change}'"));
        ended.json()["comparisons"][0]["unrandomized_ratio"].as_f64()
    };
    assert!(control("./work 1000000 unfair").is_some_and(|ratio| (ratio - 1.0).abs() < 0.05));
    assert_eq!(control("./work 2000000"), None);
}
