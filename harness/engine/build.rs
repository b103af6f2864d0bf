//! Builds the QEMU plugin, which the engine embeds.
//!
//! Cargo cannot yet make one crate depend on another's shared object, and a nested Cargo would need the
//! outer one's registry, lock and vendoring settings. The plugin uses only the standard library, the
//! machine model and the probe, so three calls of rustc do. It is always optimized: a debug plugin is useless.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let plugin = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../../plugin");
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut libraries = vec![format!("-Ldependency={}", out.display())];
    for folder in ["machine", "probe"] {
        let (name, file) = (format!("gimbal_{folder}"), out.join(format!("libgimbal_{folder}.rlib")));
        run(rustc(&plugin, folder, &name, &file).arg("--crate-type=rlib").args(&libraries));
        libraries.push(format!("--extern={name}={}", file.display()));
    }
    // Without LTO, calls between the crates would go through the GOT.
    run(rustc(&plugin, "qemu", "gimbal_qemu_plugin", &out.join("plugin.so"))
        .args(["--crate-type=cdylib", "-Cstrip=debuginfo", "-Clto"])
        // A callback then spans as few of the host's lines as it can.
        .arg("-Cllvm-args=-align-all-functions=6")
        .args(&libraries));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

fn rustc(plugin: &Path, folder: &str, name: &str, output: &Path) -> Command {
    println!("cargo::rerun-if-changed=../../plugin/{folder}/src");
    let mut command = Command::new(variable("RUSTC"));
    // A relative source path keeps the checkout's location out of the file.
    command.current_dir(plugin).arg(format!("{folder}/src/lib.rs")).arg("-o").arg(output);
    command.args([
        "--edition=2024",
        "--cap-lints=allow",
        "--crate-name",
        name,
        "--target",
        &variable("TARGET"),
    ]);
    command.args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        command.arg(format!("-Clinker={linker}"));
    }
    command
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(status.success(), "building the QEMU plugin failed: {command:?}");
}
