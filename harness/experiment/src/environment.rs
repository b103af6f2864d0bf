//! The environment that measured programs get.
//!
//! A shell's environment differs between users and days, and its size moves the stack. So programs get
//! only the variables that they need, and those that a user sets on purpose to change how they perform.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use gimbal_engine::emulation::fixed_environment;
use gimbal_results::EngineKind;

/// Variables by name.
pub type Variables = BTreeMap<String, String>;

/// What programs need in order to find things. A trailing `*` stands for any ending.
const SESSION: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_*"];
/// Settings of the loader, of allocators and of thread pools.
const TUNING: &[&str] = &[
    "LD_*",
    "GLIBC_TUNABLES",
    "MALLOC_*",
    "MIMALLOC_*",
    "TCMALLOC_*",
    "OMP_*",
    "GOMP_*",
    "KMP_*",
    "MKL_*",
    "OPENBLAS_*",
];
/// Settings of Gimbal's runtime.
const RUNTIME: &[&str] = &[
    "GIMBAL_RANDOMIZE",
    "GIMBAL_HEAP",
    "GIMBAL_HEAP_OFFSET",
    "GIMBAL_INTERVAL_MS",
    "GIMBAL_CODE_*",
    "GIMBAL_SYSTEM_CODE_CACHE",
];
/// What Gimbal sets anew for each run.
const RESERVED: [&str; 3] = ["GIMBAL_SEED", "GIMBAL_STATS", PADDING];

/// The variable whose length is random.
pub(crate) const PADDING: &str = "GIMBAL_PADDING";

/// Those of Gimbal's own variables whose names match a pattern.
pub(crate) fn inherited(patterns: &[&str]) -> Variables {
    let matches = |name: &str, pattern: &str| {
        pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
    };
    let text =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, _)| patterns.iter().any(|pattern| matches(name, pattern))).collect()
}

/// What every program inherits. A simulated one's counts must not depend on who runs it, or where.
pub(crate) fn controlled(engine: EngineKind) -> Variables {
    let text = |word: OsString| word.to_string_lossy().into_owned();
    let fixed = || fixed_environment().into_iter().map(|(name, value)| (text(name), text(value))).collect();
    let mut variables = if engine.is_simulated() { fixed() } else { inherited(SESSION) };
    variables.extend(tuning());
    variables
}

pub(crate) fn tuning() -> Variables {
    inherited(TUNING)
}

pub(crate) fn runtime() -> Variables {
    inherited(RUNTIME)
}

/// Whether a value of `GIMBAL_RANDOMIZE`, or its absence, asks for `region` to be randomized.
pub(crate) fn asks_for(randomize: Option<&str>, region: &str) -> bool {
    randomize
        .is_none_or(|list| matches!(list, "" | "all") || list.split(',').any(|name| name.trim() == region))
}

/// Whether a shell would take `name` for a variable's.
pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Fails unless a user may set the variable `name`.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if RESERVED.contains(&name) {
        return Err(format!(
            "Gimbal sets {name} anew for each run; to repeat a whole experiment, give it a seed"
        ));
    }
    if is_name(name) { Ok(()) } else { Err(format!("`{name}` is not the name of a variable")) }
}
