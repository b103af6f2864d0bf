//! Which of the two emulators runs a program.

use std::fmt;
use std::str::FromStr;

use gimbal_results::EngineKind;
use gimbal_toolchain::Target;

use super::emulator::Emulator;
use super::unicorn::{self, UNICORN_VERSION};
use crate::Error;

/// An emulator that can feed the modelled machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emulation {
    /// The system's QEMU, with Gimbal's plugin.
    #[default]
    Qemu,
    /// The Unicorn helper that Gimbal carries.
    Unicorn,
}

impl Emulation {
    /// The emulator of the engine `kind`, if it has one.
    pub fn of(kind: EngineKind) -> Option<Self> {
        [Self::Qemu, Self::Unicorn].into_iter().find(|emulation| emulation.kind() == kind)
    }

    /// The engine that it is.
    pub fn kind(self) -> EngineKind {
        match self {
            Self::Qemu => EngineKind::Qemu,
            Self::Unicorn => EngineKind::Unicorn,
        }
    }

    /// Fails, with the way out, unless it can observe programs for `target`.
    pub fn check(self, target: Target) -> Result<(), Error> {
        match self {
            Self::Qemu => Emulator::find(target)?.check_plugin(),
            Self::Unicorn => unicorn::helper().map(drop),
        }
    }

    /// Its name and version, for `target`.
    pub fn describe(self, target: Target) -> Result<String, Error> {
        Ok(match self {
            Self::Qemu => format!("{} {}", target.emulator(), Emulator::find(target)?.version()?),
            Self::Unicorn => format!("unicorn {UNICORN_VERSION}"),
        })
    }

    /// Why Unicorn has to stand in for this emulator on one of `targets`, if it has to and can.
    pub fn reason_to_fall_back(self, targets: impl IntoIterator<Item = Target>) -> Option<Error> {
        let unfit = |target| Some((target, self.check(target).err()?));
        let is_doubtful = |&target: &Target| {
            self == Self::Qemu && !Emulator::find(target).is_ok_and(|qemu| qemu.took_plugin())
        };
        let (target, reason) = targets.into_iter().filter(is_doubtful).find_map(unfit)?;
        (matches!(reason, Error::Tool(_)) && Self::Unicorn.check(target).is_ok()).then_some(reason)
    }
}

impl fmt::Display for Emulation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(formatter)
    }
}

impl FromStr for Emulation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        name.parse().ok().and_then(Self::of).ok_or_else(|| "the emulators are qemu and unicorn".into())
    }
}
