//! The unicorn engine, with QEMU as its witness.

use std::path::Path;
use std::process::Command;

use gimbal_toolchain::Target;
use serde_json::Value;

use crate::bench::{Bench, FREESTANDING, Outcome, succeed};
use crate::project::Project;

const SHARED_ATOMIC: &str = "an atomic instruction on shared memory";

/// `./program` under QEMU and under Unicorn, with the same features.
fn on_both(bench: &Bench, arguments: &str) -> [Outcome; 2] {
    ["qemu", "unicorn"].map(|engine| {
        let arguments = format!("--engine {engine} {arguments}");
        let run = bench.sim_with(&arguments, |command| command.env("GIMBAL_QEMU_CPU_X86_64", "Westmere"));
        assert_eq!(
            (run.status, &run.json["engine"]),
            (Some(0), &engine.into()),
            "{}{}",
            run.stdout,
            run.stderr
        );
        run
    })
}

#[track_caller]
fn assert_agree([qemu, unicorn]: &[Outcome; 2], case: &str) {
    assert_eq!(qemu.stdout.lines().next(), unicorn.stdout.lines().next(), "{case}");
    for (counter, tolerance) in [("instructions", 0.01), ("l1d_misses", 0.03)] {
        let counts = [qemu, unicorn].map(|run| run.total(counter) as f64);
        assert!((counts[1] / counts[0] - 1.0).abs() <= tolerance, "{case}: {counter}: {counts:?}");
    }
}

#[test]
fn both_emulators_count_freestanding_kernels_exactly_alike() {
    let kernels = [("stride", "-DCOUNT=513 -DSTRIDE=128 -DOFFSET=62"), ("straight", "-DCOUNT=16384")];
    for target in Target::ALL {
        for (kernel, definitions) in kernels {
            let bench = Bench::new(target);
            bench.build(kernel, &format!("{FREESTANDING} {definitions} -DPASSES=10"));
            let [qemu, unicorn] = on_both(&bench, "./program");
            for counter in
                ["instructions", "l1i_misses", "l1d_misses", "ll_misses", "dtlb_misses", "branches"]
            {
                assert_eq!(qemu.total(counter), unicorn.total(counter), "{target} {kernel}: {counter}");
            }
        }
    }
}

#[test]
fn both_emulators_agree_on_real_programs() {
    let cases =
        [(Target::X86_64, "zlib", ""), (Target::Ppc64le, "zlib", ""), (Target::Ppc, "bzip2", "-static")];
    for (target, guest, link) in cases {
        let bench = Bench::new(target);
        // Make cannot build in the bench's folder, whose name has an equals sign.
        let out = tempfile::tempdir().unwrap();
        let mut make = Command::new("make");
        make.arg("-C").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../guest")).env("OUT", out.path());
        succeed(make.args([
            guest,
            "CFLAGS=-O1",
            &format!("CC={}-gcc", target.triple()),
            &format!("LDFLAGS={link}"),
        ]));
        std::fs::copy(out.path().join(guest), bench.path("program")).unwrap();
        assert_agree(&on_both(&bench, "--top 0 ./program 32"), &format!("{target} {guest}"));
    }
}

#[test]
fn a_stabilized_program_changes_layout_and_a_seed_repeats_it_however_the_hooks_are_tuned() {
    for target in Target::ALL {
        let bench = Bench::new(target);
        bench.stabilize("mixed", "-g");
        let [qemu, unicorn] = on_both(&bench, "--seed 3 --epoch-instructions 100000 ./program 3000");
        let epochs = |run: &Outcome| run.json["runtime_stats"]["epochs"].as_u64().unwrap();
        assert!(epochs(&unicorn) > 3 && epochs(&unicorn).abs_diff(epochs(&qemu)) <= 1, "{target}");
        assert_eq!(qemu.stdout.lines().next(), unicorn.stdout.lines().next(), "{target}");
        let arguments = "--engine unicorn --seed 3 --epoch-instructions 100000 ./program 3000";
        let untuned = bench.sim_with(arguments, |command| command.env("GIMBAL_UNICORN_TUNING", "0"));
        for field in ["program", "lines"] {
            assert_eq!(untuned.json[field], unicorn.json[field], "{target}: {field}");
        }
    }
}

#[test]
fn mappings_signals_and_changing_code_behave_as_on_linux() {
    for target in Target::ALL {
        let bench = Bench::new(target);
        bench.build("linux", "-D_FILE_OFFSET_BITS=64");
        if Some(target) == Target::host() {
            assert_eq!(
                succeed(Command::new(bench.path("program")).current_dir(bench.path(""))).stdout,
                b"ok\n"
            );
        }
        let run = bench.sim("--engine unicorn --top 0 ./program");
        assert!(run.stdout.starts_with("ok\n"), "{target}: {}{}", run.stdout, run.stderr);
        assert_eq!((&run.json["processes"], &run.json["complete"]), (&2.into(), &true.into()), "{target}");
        bench.sim("--engine unicorn ./program atomic").assert_refused(3, SHARED_ATOMIC);
    }
}

#[test]
fn instructions_that_unicorn_miscomputes_give_the_right_result_or_are_refused() {
    let printed = |output: &str| output.split("\n\n").next().unwrap().trim_end().to_owned();
    for (target, flags, refused) in
        [(Target::X86_64, "", "cmpxchg"), (Target::Ppc64le, "-mcpu=power9", "vmsumudm")]
    {
        let bench = Bench::new(target);
        bench.build("arithmetic", &format!("{flags} -fno-builtin -frounding-math -static -lm"));
        let [qemu, unicorn] = on_both(&bench, "--top 0 ./program");
        let expected = match Some(target) == Target::host() {
            true => String::from_utf8(succeed(&mut Command::new(bench.path("program"))).stdout).unwrap(),
            false => qemu.stdout.clone(),
        };
        assert_eq!(printed(&unicorn.stdout), printed(&expected), "{target}");
        assert_eq!(qemu.total("instructions"), unicorn.total("instructions"), "{target}");
        bench.sim("--engine unicorn ./program refused").assert_refused(3, refused);
    }
}

#[test]
fn what_it_cannot_do_is_refused_and_its_own_memory_is_out_of_reach() {
    let bench = Bench::new(Target::X86_64);
    bench.build("linux", "");
    for (mode, cause) in [
        ("vex", "a VEX instruction"),
        ("thread", "threads"),
        ("unknown", "system call 139 of x86_64"),
        ("sse_trap", "unmasked floating-point exception"),
        ("x87_trap", "unmasked floating-point exception"),
        ("wide_atomic", SHARED_ATOMIC),
        ("child_atomic", SHARED_ATOMIC),
    ] {
        bench.sim(&format!("--engine unicorn ./program {mode}")).assert_refused(3, cause);
    }
    let run = bench.sim("--engine unicorn --top 0 ./program reach");
    assert!(run.stdout.starts_with("ok\n"), "{}{}", run.stdout, run.stderr);
}

#[test]
fn a_program_with_an_impossible_segment_is_not_loaded() {
    let bench = Bench::new(Target::X86_64);
    bench.build("linux", "-static");
    let sound = std::fs::read(bench.path("program")).unwrap();
    // By the ELF specification, the first program header is at 64, and these are its offset and its size in memory.
    for (field, value, cause) in
        [(8, 1, "header is not valid"), (8, 1 << 30, "cut short"), (40, 1 << 50, "beyond the addresses")]
    {
        let mut damaged = sound.clone();
        damaged[64 + field..][..8].copy_from_slice(&u64::to_le_bytes(value));
        std::fs::write(bench.path("program"), damaged).unwrap();
        bench.sim("--engine unicorn ./program").assert_refused(3, cause);
    }
}

#[test]
fn every_subcommand_falls_back_without_qemu_and_says_so() {
    let bench = Bench::new(Target::X86_64);
    bench.stabilize("mixed", "-g");
    let commands = [
        "sim ./program",
        "verify --seed 1 --runs 32 --instructions 300000 ./program 1000",
        "sweep seed --engine qemu --to 2 ./program",
        "explain --layouts 2 ./program",
        "compare --engine qemu --runs 2 ./program ./program",
    ];
    for command in commands {
        let (name, arguments) = command.split_once(' ').unwrap();
        let mut gimbal = bench.gimbal();
        gimbal.env("GIMBAL_QEMU_X86_64", "/bin/false").args([name, "--json", "-"]).args(arguments.split(' '));
        let result: Value = serde_json::from_slice(&succeed(&mut gimbal).stdout).unwrap();
        assert!(
            result["warnings"].to_string().contains("the unicorn engine stood in for qemu"),
            "{command}: {result}"
        );
    }
}

#[test]
fn an_experiment_without_its_qemu_stops_before_the_builds() {
    let project = Project::sharing_cache();
    let benchmark = "[benchmarks.own]\nbuild = 'exit 1'\nrun = 'true'\n[treatments.only]";
    project.write("experiment.toml", &format!("engines = ['qemu']\n{benchmark}"));
    let run = "GIMBAL_QEMU_X86_64=/bin/false gimbal run experiment.toml --out results";
    project.exits(3, run).says("write `unicorn` for `qemu`");
    assert!(!project.path("results").exists());
}
