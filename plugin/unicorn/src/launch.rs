//! The helper's command line: `NAME=VALUE… -- FILE ARGV0 ARGUMENT…`.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::Options;

/// A program to run.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Its file.
    pub program: PathBuf,
    /// Its arguments, from `argv[0]` on.
    pub argv: Vec<OsString>,
    /// Its environment, as `NAME=VALUE`.
    pub env: Vec<OsString>,
    /// The folder in which absolute paths are looked for first.
    pub sysroot: PathBuf,
    /// What `AT_RANDOM` points to.
    pub random: [u8; 16],
    /// Whether to take the short cuts through Unicorn's private state. They change no result.
    pub is_tuned: bool,
}

impl Launch {
    /// Reads the process's arguments and environment. The guest gets that environment without the variable
    /// of each option `unset`, and with each option `env`, which is for variables that the host's loader would act on.
    pub fn from_command_line() -> Result<(Options, Self), String> {
        let mut words = env::args_os().skip(1);
        let options =
            Options(words.by_ref().take_while(|word| word != "--").map(OsString::into_vec).collect());
        let program = words.next().ok_or("usage: NAME=VALUE... -- FILE ARGV0 ARGUMENT...")?.into();
        let all = |prefix: &'static [u8]| {
            options
                .0
                .iter()
                .filter_map(move |pair| Some(OsString::from_vec(pair.strip_prefix(prefix)?.into())))
        };
        let shared = env::vars_os().filter(|(name, _)| all(b"unset=").all(|unset| unset != *name));
        let env = shared.map(|(name, value)| [name, value].join("=".as_ref())).chain(all(b"env=")).collect();
        let sysroot = options.path("sysroot").unwrap_or(Path::new("/")).to_owned();
        let random = random_bytes(options.number("seed").ok())?;
        let is_tuned = options.text("tuning") != Ok("0");
        Ok((options, Self { program, argv: words.collect(), env, sysroot, random, is_tuned }))
    }

    /// The file that the guest means by `path`: the sysroot's if there is one, as under QEMU.
    pub fn in_sysroot(&self, path: &Path) -> PathBuf {
        let has_root = self.sysroot != Path::new("/") && path.is_absolute();
        let inside = || {
            OsString::from_vec([self.sysroot.as_os_str(), path.as_os_str()].map(OsStrExt::as_bytes).concat())
        };
        has_root
            .then(|| PathBuf::from(inside()))
            .filter(|inside| inside.exists())
            .unwrap_or_else(|| path.to_owned())
    }
}

/// These only seed the C library's canaries, so any function of the `seed` does.
fn random_bytes(seed: Option<u64>) -> Result<[u8; 16], String> {
    const SPREAD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let mut bytes = (u128::from(seed.unwrap_or(0)) + 1).wrapping_mul(SPREAD).to_le_bytes();
    if seed.is_none() {
        let drawn = File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut bytes));
        drawn.map_err(|error| format!("cannot read /dev/urandom: {error}"))?;
    }
    Ok(bytes)
}
