//! Gimbal's allocator in a program that was built without it.
//!
//! The loader ignores `LD_PRELOAD` without a word for some programs, so their files are examined first.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gimbal_engine::Answer;
use gimbal_toolchain::{Program, loadable_path, preload_library};

use crate::{Error, Executable, environment};

/// Ends a sentence about a program of which [`was_ignored`] is true.
pub const IGNORED: &str = "ran without a library in LD_PRELOAD, which the loader could not load";
/// Parts of the names of libraries that replace `malloc`.
const ALLOCATORS: [&str; 4] = ["malloc", "libhoard", "libasan", "libtsan"];

/// The allocator, ready for one program.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Preload {
    /// The value of `LD_PRELOAD`.
    pub list: String,
    /// What it will randomize, of `stack` and `heap`.
    pub regions: Vec<String>,
}

impl Preload {
    /// Builds the library for `executable`, or says why it would have no effect. `others` and `randomize`
    /// are the values of `LD_PRELOAD` and `GIMBAL_RANDOMIZE` that the program has already.
    pub fn find(
        executable: &Executable,
        others: Option<&str>,
        randomize: Option<&str>,
    ) -> Result<Self, Error> {
        let path = interpreter(&executable.path).unwrap_or_else(|| executable.path.clone());
        let refuse = |reason: &str, advice: &str| {
            Error::Input(format!(
                "{} {reason}, so preloading Gimbal's allocator has no effect; {advice}",
                path.display()
            ))
        };
        let rebuild = "link it dynamically against glibc, or build it with `gimbal cc`";
        if let Some(privilege) = privilege(&path) {
            return Err(refuse(privilege, "measure a plain copy of it"));
        }
        let program =
            Program::open(&path).map_err(|error| Error::Input(format!("cannot preload: {error}")))?;
        match &program.interpreter {
            None => return Err(refuse("is statically linked", rebuild)),
            Some(loader) if loader.to_string_lossy().contains("musl") => {
                return Err(refuse("uses musl", rebuild));
            }
            Some(_) => {}
        }
        let others = others.filter(|others| !others.trim().is_empty());
        let mut regions = reachable_regions(&program, others.unwrap_or_default());
        if regions.is_empty() {
            return Err(refuse("uses neither glibc's start-up code nor its malloc", rebuild));
        }
        regions.retain(|region| environment::asks_for(randomize, region));
        let library = loadable_path(&preload_library(program.target)?)?;
        let list = others.into_iter().fold(library, |list, others| format!("{list}:{others}"));
        Ok(Self { list, regions })
    }
}

/// The stack moves in `__libc_start_main`, and the heap layer works only over glibc's allocator.
fn reachable_regions(program: &Program, others: &str) -> Vec<String> {
    let preloaded = others.split([' ', ':']).filter_map(|path| path.rsplit('/').next());
    let mut libraries = program.libraries.iter().map(String::as_str).chain(preloaded);
    let has_own_heap =
        program.has_malloc || libraries.any(|library| ALLOCATORS.iter().any(|name| library.contains(name)));
    let regions = [("stack", program.starts_in_libc), ("heap", program.starts_in_libc && !has_own_heap)];
    regions.into_iter().filter(|region| region.1).map(|region| region.0.to_owned()).collect()
}

/// The program that a script names in its `#!` line.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    String::from_utf8_lossy(start.strip_prefix(b"#!")?).split_whitespace().next().map(PathBuf::from)
}

/// How a program gains privileges when it starts, as the end of a sentence about it.
pub fn privilege(program: &Path) -> Option<&'static str> {
    const SET_USER: u32 = 0o4000;
    const SET_GROUP: u32 = 0o2010;
    let mode = program.metadata().ok()?.mode();
    match () {
        () if mode & SET_USER != 0 => Some("is set-user-ID"),
        () if mode & SET_GROUP == SET_GROUP => Some("is set-group-ID"),
        () => gimbal_engine::process::has_capabilities(program).then_some("has file capabilities"),
    }
}

/// Whether the loader said that it went on without a library.
pub fn was_ignored(answer: &Answer) -> bool {
    answer.stderr_tail.contains("from LD_PRELOAD cannot be preloaded")
}
