//! The record of one run, and of one that failed.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Measurements;

/// The number from which a layout or a schedule is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seed(pub u64);

impl fmt::Display for Seed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Seed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self)
            .map_err(|_| format!("`{text}` is not a seed; give a whole number from 0 to {}", u64::MAX))
    }
}

/// What executed a run.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EngineKind {
    /// The machine's own processor.
    Native,
    /// QEMU, feeding the modelled machine.
    Qemu,
    /// Unicorn, feeding the modelled machine.
    Unicorn,
}

impl EngineKind {
    /// Every engine.
    pub const ALL: [Self; 3] = [Self::Native, Self::Qemu, Self::Unicorn];

    /// The name on the command line and in files.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether its numbers come from a model, not from a measurement.
    pub fn is_simulated(self) -> bool {
        self != Self::Native
    }
}

impl FromStr for EngineKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|engine| engine.name() == name).ok_or_else(|| {
            format!("unknown engine `{name}`; choose from {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// What was run, and where. The runs of one cell are one sample; those of two are never pooled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cell {
    /// The program and its input.
    pub benchmark: String,
    /// The variant that is compared with the benchmark's other variants.
    pub treatment: String,
    /// The processor and ABI, such as `x86_64`. Imported data may not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// What executed it. Imported data may not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<EngineKind>,
}

impl Cell {
    /// The benchmark of a comparison that has only one. It is left out of what people read.
    pub const UNNAMED: &str = "compare";

    /// How people read the name of a treatment of a benchmark.
    pub fn name_of(benchmark: &str, treatment: &str) -> String {
        if benchmark == Self::UNNAMED { format!("`{treatment}`") } else { format!("{benchmark}/{treatment}") }
    }

    /// A cell whose target and engine are unknown.
    pub fn new(benchmark: impl Into<String>, treatment: impl Into<String>) -> Self {
        Self { benchmark: benchmark.into(), treatment: treatment.into(), target: None, engine: None }
    }

    /// The same cell on a known target and engine.
    #[must_use]
    pub fn on(self, target: impl Into<String>, engine: EngineKind) -> Self {
        Self { target: Some(target.into()), engine: Some(engine), ..self }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Self::name_of(&self.benchmark, &self.treatment))?;
        match (&self.target, self.engine) {
            (Some(target), Some(engine)) => write!(formatter, " ({target}, {engine})"),
            (Some(target), None) => write!(formatter, " ({target})"),
            (None, Some(engine)) => write!(formatter, " ({engine})"),
            (None, None) => Ok(()),
        }
    }
}

/// What a simulated run did that its modelled cycles do not account for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unpriced {
    /// The threads and processes that it started.
    pub tasks: u64,
    /// Its calls that sleep, or wait for a disk.
    pub sleeps: u64,
    /// The seconds that it spent in those and in polling, by the host's clock.
    pub waited: f64,
}

/// What a stabilized program's runtime reports at exit, as it writes it to `GIMBAL_STATS`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeStats {
    /// The seed that the runtime used.
    pub seed: Seed,
    /// Code layouts entered.
    pub epochs: u64,
    /// Layouts taken from a persisted cache.
    pub cache_hits: u64,
    /// Distinct code layouts.
    pub layouts: u64,
    /// Timer ticks that landed in movable functions.
    pub samples: u64,
    /// Those of them that landed in the live layout.
    pub live_samples: u64,
    /// Microseconds spent in the runtime.
    pub runtime_us: u64,
    /// The regions that really were randomized.
    pub randomized: Vec<String>,
    /// The heap layer in use.
    pub heap: String,
    /// Whether the program itself is a plain one, so that only its stabilized libraries' code moved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain_host: bool,
}

/// One process run: the statistical unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// What was run, and where.
    #[serde(flatten)]
    pub cell: Cell,
    /// The seed of its layout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
    /// Its round, from 0. Runs of one benchmark, target and engine that share a round are paired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    /// Its position in the round, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<u32>,
    /// The length of its turns in microseconds; absent for a whole run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_us: Option<u32>,
    /// Its exit status, if that was not 0 and the user asked to ignore it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Everything that was measured.
    pub metrics: Measurements,
    /// The runtime's report; absent for a program that is not stabilized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Box<RuntimeStats>>,
    /// What it did that the modelled machine cannot price; absent if nothing, and for a native run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpriced: Option<Unpriced>,
    /// The SHA-256 of its output, in hexadecimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_digest: Option<String>,
    /// The cluster node that ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl Run {
    /// A run of which nothing else is known; set the rest with struct update syntax.
    pub fn new(cell: Cell, metrics: Measurements) -> Self {
        Self {
            cell,
            seed: None,
            round: None,
            order: None,
            turn_us: None,
            exit_code: None,
            metrics,
            runtime: None,
            unpriced: None,
            output_digest: None,
            node: None,
        }
    }
}

/// A build or a run that gave no measurement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunFailure {
    /// What failed.
    #[serde(flatten)]
    pub cell: Cell,
    /// The seed that replays it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
    /// Its round; absent for a build or a warm-up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    /// What went wrong, for the user.
    pub message: String,
}
