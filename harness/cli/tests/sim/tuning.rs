//! The plugin's callbacks for a single thread, against the general ones, which are told each access by QEMU.

use gimbal_toolchain::Target;

use crate::bench::Bench;

fn assert_same_untuned(bench: &Bench, arguments: &str, label: &str) {
    let arguments = format!("--engine qemu {arguments}");
    let tuned = bench.sim(&arguments);
    let untuned = bench.sim_with(&arguments, |command| command.env("GIMBAL_QEMU_TUNING", "0"));
    assert!(tuned.status == Some(0) && tuned.total("l1d_misses") > 100, "{label}: {}", tuned.stderr);
    for field in ["totals", "functions", "lines"] {
        assert_eq!(tuned.json[field], untuned.json[field], "{label}: {field}");
    }
}

#[test]
fn every_x86_instruction_that_is_decoded_counts_as_qemu_reports_it() {
    let bench = Bench::new(Target::X86_64);
    bench.build("operands", "-g");
    for machine in ["--cpu haswell", "--cpu zen3", "--l1d 512,2,16"] {
        assert_same_untuned(&bench, &format!("{machine} ./program"), machine);
    }
}

#[test]
fn compiled_code_counts_as_qemu_reports_it() {
    for target in Target::ALL {
        let bench = Bench::new(target);
        bench.build("mixed", "-g");
        for machine in ["--cpu haswell", "--cpu power9 --l1d 1K,8,64"] {
            assert_same_untuned(&bench, &format!("{machine} ./program 300"), &format!("{target} {machine}"));
        }
    }
}

#[test]
fn ticks_fall_on_the_same_instructions() {
    for target in [Target::X86_64, Target::Ppc64le] {
        let bench = Bench::new(target);
        bench.stabilize("mixed", "-g");
        assert_same_untuned(&bench, "--epoch-instructions 20000 ./program 1000", &target.to_string());
    }
}

#[test]
fn a_signals_frame_is_not_charged_to_the_last_return() {
    let bench = Bench::new(Target::X86_64);
    bench.stabilize("leaf", "");
    let arguments = "--l1d 512,8,64 --epoch-instructions 10007 ./program 100000";
    assert_same_untuned(&bench, arguments, "leaf");
    let run = bench.sim(&format!("--engine qemu {arguments}"));
    let epochs = run.json["runtime_stats"]["epochs"].as_u64().unwrap();
    let leaf = run.functions().iter().find(|row| row["name"] == "leaf").unwrap();
    // The handler evicts the stack's line, so a return can miss once an epoch.
    assert!(epochs > 50 && leaf["l1d_misses"].as_u64().unwrap() <= epochs, "{epochs} epochs: {leaf}");
}
