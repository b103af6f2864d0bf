//! The environment that measured programs get.
//!
//! A command sees the caller's variables, as in a shell. Their size moves the stack, so a filler cancels it, and their
//! values may be secrets, so none is stored. An experiment file, and `--clean-env`, give a small environment instead.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::sync::LazyLock;

use gimbal_engine::emulation::fixed_environment;
use gimbal_engine::process::Environment;
use gimbal_results::EngineKind;
use regex_lite::Regex;

use crate::digest;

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
/// What differs from one login, terminal or CI job to the next, and says nothing about the work.
const INCIDENTAL: &str = "_ PWD OLDPWD SHLVL PS1 PS2 PROMPT* HIST* LS_COLORS COLUMNS LINES TERM* COLORTERM DISPLAY WAYLAND_* \
                          WINDOWID XAUTHORITY XDG_SESSION_* XDG_RUNTIME_DIR XDG_VTNR DBUS_* SSH_* GPG_* TMUX* STY WINDOW \
                          VSCODE_* KITTY_* ALACRITTY_* GNOME_* KONSOLE_* WT_* SUDO_* MAIL HOSTNAME INVOCATION_ID \
                          JOURNAL_STREAM SYSTEMD_* GITHUB_* RUNNER_* ACTIONS_* CI_* GITLAB_* SLURM_*";

/// What Gimbal sets anew for each run.
const RESERVED: [&str; 4] = ["GIMBAL_SEED", "GIMBAL_STATS", PADDING, FILLER];

/// The variable whose length is random.
pub const PADDING: &str = "GIMBAL_PADDING";
/// The variable that rounds the caller's environment up to whole pages.
pub(crate) const FILLER: &str = "GIMBAL_FILLER";
pub(crate) const PAGE: usize = 4096;
/// A shorter value is too likely to occur in a message by chance, and too short to be a secret.
const SHORTEST_SECRET: usize = 6;

/// The variables that a command starts from.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub enum Inherited {
    /// All of the caller's.
    #[default]
    Callers,
    /// Only these.
    Only(Variables),
}

impl Inherited {
    pub(crate) fn environment(&self) -> Environment {
        match self {
            Self::Callers => callers(),
            Self::Only(variables) => {
                variables.iter().map(|(name, value)| (name.into(), value.into())).collect()
            }
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        match self {
            Self::Callers => env::var(name).ok(),
            Self::Only(variables) => variables.get(name).cloned(),
        }
    }
}

/// The caller's variables, but for `_`, which a shell sets to the path of Gimbal itself.
pub(crate) fn callers() -> Environment {
    env::vars_os()
        .filter(|(name, _)| name != "_" && !RESERVED.iter().any(|reserved| name == reserved))
        .collect()
}

/// The bytes that these strings, and the pointers to them, take on a new program's stack.
pub(crate) fn stack_bytes<'a>(env: &'a Environment, words: impl IntoIterator<Item = &'a OsStr>) -> usize {
    let variables = env.iter().map(|(name, value)| name.len() + 1 + value.len());
    variables.chain(words.into_iter().map(OsStr::len)).map(|length| length + 1 + size_of::<usize>()).sum()
}

/// What `sim`, `sweep` and `explain` start from: the caller's environment in whole pages, or if `is_clean` a fixed one
/// with only the runtime's settings.
pub fn starting_environment(is_clean: bool) -> Environment {
    let mut env = if is_clean { fixed_environment() } else { callers() };
    if is_clean {
        env.extend(Inherited::Only(inherited(&RUNTIME[..4])).environment());
    } else {
        env.insert(FILLER.into(), "0".into());
        let length = 1 + (PAGE - stack_bytes(&env, []) % PAGE) % PAGE;
        env.insert(FILLER.into(), "0".repeat(length).into());
    }
    env
}

fn matches(name: &str, pattern: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

/// Those of Gimbal's own variables whose names match a pattern.
pub(crate) fn inherited(patterns: &[&str]) -> Variables {
    let text =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, _)| patterns.iter().any(|pattern| matches(name, pattern))).collect()
}

/// The caller's variables that may decide what a command or a build does.
fn significant() -> Environment {
    let is_incidental =
        |name: &OsString| INCIDENTAL.split(' ').any(|pattern| matches(&name.to_string_lossy(), pattern));
    callers().into_iter().filter(|(name, _)| !is_incidental(name)).collect()
}

/// One digest of those variables.
pub fn environment_digest() -> String {
    digest::of_bytes(format!("{:?}", significant()))
}

/// Shows a change in those variables without giving their values away: one digest of all, and for each a single
/// byte, which is enough to name the one that changed and far too little to confirm a guess.
#[derive(serde::Serialize)]
pub(crate) struct Fingerprint {
    #[serde(flatten)]
    bytes: Variables,
    /// It comes last, so that a difference is given a variable's name if it can be.
    #[serde(rename = "(a variable)")]
    digest: String,
}

pub(crate) fn fingerprint() -> Fingerprint {
    let byte = |(name, value): (&OsString, &OsString)| {
        (name.to_string_lossy().into_owned(), format!("{:.2}", digest::of_bytes(value.as_encoded_bytes())))
    };
    Fingerprint { bytes: significant().iter().map(byte).collect(), digest: environment_digest() }
}

/// Whether a variable looks like a password. A number, as in `KEYS=1000000`, is a setting.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    ["PASS", "SECRET", "TOKEN", "KEY"].iter().any(|part| name.to_uppercase().contains(part))
        && value.len() >= SHORTEST_SECRET
        && value.parse::<f64>().is_err()
}

/// A command, or a message that quotes one, as it may be stored and shown: an assignment such as `TOKEN=abc123` becomes
/// `TOKEN=$TOKEN`. After the first word only names in capitals count, since `keys=uniform` is an ordinary argument.
pub fn without_secrets(text: &str) -> String {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        let values = r#""([^"]*)"|'\\''([^']*)'|'([^']*)'|([^\s;&|'"`)]+)"#;
        Regex::new(&format!(r#"(?:^\w+|[\s;&|('"`][A-Z_][A-Z0-9_]*)=(?:{values})"#)).expect("it is valid")
    });
    ASSIGNMENT.captures_iter(text).fold(text.to_owned(), |text, found| {
        let name = found[0]
            .split('=')
            .next()
            .unwrap_or_default()
            .trim_start_matches(|first: char| !first.is_alphabetic());
        let value = found.iter().skip(1).flatten().next().map_or("", |value| value.as_str());
        match is_secret(name, value) && !value.starts_with('$') {
            true => text.replace(value, &format!("${name}")),
            false => text,
        }
    })
}

/// Puts `$NAME` for each value that `text` holds of the caller's variables, and of the `given` ones.
pub(crate) fn redact(text: &str, given: impl Iterator<Item = (String, String)>) -> String {
    let is_public = |(name, value): &(String, String)| {
        // A plain word, as in `EDITOR=editor`, would be replaced all over a message.
        let is_word = value.len() < 12
            && value.bytes().all(|byte| byte.is_ascii_lowercase())
            && !is_secret(name, value);
        is_word
            || SESSION.iter().any(|pattern| matches(name, pattern))
            || std::path::Path::new(value).exists()
    };
    let callers = inherited(&["*"]).into_iter().filter(|variable| !is_public(variable));
    let mut all: Vec<_> = given.chain(callers).filter(|(_, value)| value.len() >= SHORTEST_SECRET).collect();
    all.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    all.iter().fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("${name}")))
}

/// The small environment. A simulated one's counts must not depend on who runs it, or where.
pub(crate) fn controlled(engine: EngineKind) -> Variables {
    let text = |word: OsString| word.to_string_lossy().into_owned();
    let fixed = || fixed_environment().into_iter().map(|(name, value)| (text(name), text(value))).collect();
    let mut variables = if engine.is_simulated() { fixed() } else { inherited(SESSION) };
    variables.extend(tuning());
    variables
}

/// The caller's settings of the loader, of allocators and of thread pools.
pub fn tuning() -> Variables {
    inherited(TUNING)
}

/// The caller's settings of Gimbal's runtime.
pub fn runtime() -> Variables {
    inherited(RUNTIME)
}

/// Whether a value of `GIMBAL_RANDOMIZE`, or its absence, asks for `region` to be randomized.
pub fn asks_for(randomize: Option<&str>, region: &str) -> bool {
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
