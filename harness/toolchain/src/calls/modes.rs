//! The flags that ask for per-call treatments.

use serde::Serialize;

use crate::Error;

const STACK: &str = "--gimbal-stack";
const RETURNS: &str = "--gimbal-returns";

/// How a saved return address is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Returns {
    /// XORed with a cookie that is the same in every program.
    XorGlobal,
    /// XORed with a cookie that each process draws.
    XorProcess,
    /// Compared with a copy outside the stack.
    ShadowStack,
}

impl Returns {
    /// Every mode.
    pub const ALL: [Self; 3] = [Self::XorGlobal, Self::XorProcess, Self::ShadowStack];

    /// Its value for `--gimbal-returns`.
    pub fn name(self) -> &'static str {
        ["xor-global", "xor-process", "shadow-stack"][self as usize]
    }
}

/// The treatments that a command line asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    /// Whether frames are padded.
    pub frames: bool,
    /// How return addresses are protected.
    pub returns: Option<Returns>,
}

impl Modes {
    /// Whether there is anything to do.
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// Returns whether `option` is one of the flags. Of two alike, the later one counts.
    pub(crate) fn take(&mut self, option: &str) -> Result<bool, Error> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let wrong = |choices| Error::Refused(format!("`{option}` is not valid; give {name}={choices}"));
        match (name, value) {
            (STACK, "frames" | "base") => self.frames = value == "frames",
            (STACK, _) => return Err(wrong("frames, or base for the default")),
            (RETURNS, "none") => self.returns = None,
            (RETURNS, _) => {
                let named = Returns::ALL.into_iter().find(|returns| returns.name() == value);
                self.returns =
                    Some(named.ok_or_else(|| wrong("xor-global, xor-process, shadow-stack or none"))?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The flags that ask for these.
    pub(crate) fn flags(self) -> Vec<String> {
        let frames = self.frames.then(|| format!("{STACK}=frames"));
        frames
            .into_iter()
            .chain(self.returns.map(|returns| format!("{RETURNS}={}", returns.name())))
            .collect()
    }
}
