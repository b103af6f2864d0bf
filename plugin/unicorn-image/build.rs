//! This build script is the Unicorn helper, and its work as a script is to copy itself.
//!
//! Cargo cannot yet make one crate depend on another's executable. A nested Cargo would need the outer one's
//! registry and vendoring settings, and would compile Unicorn's C a second time. A build script is the one
//! kind of executable that Cargo links for a dependency, and it shares no code with `gimbal`, as Unicorn's
//! licence demands. The profiles in the workspace's manifest see to it that it is optimized.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let helper = helper()?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&helper);
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=HELPER_HASH={:016x}", hasher.finish());
    Ok(fs::write(Path::new(&env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("helper"), helper)?)
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn helper() -> Result<Vec<u8>, Box<dyn Error>> {
    // Cargo gives a script no arguments.
    if env::args_os().len() > 1 {
        gimbal_unicorn::main();
    }
    gimbal_unicorn::check_version()?;
    let runs_there = env::var("CARGO_CFG_TARGET_ARCH")? == env::consts::ARCH;
    Ok(if runs_there { fs::read(env::current_exe()?)? } else { Vec::new() })
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
fn helper() -> Result<Vec<u8>, Box<dyn Error>> {
    Ok(Vec::new())
}
