//! What was found out while measuring, apart from the runs themselves.

use serde::{Deserialize, Serialize};

use crate::Cell;

/// How the commands of a native round shared the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Schedule {
    /// They ran together, in short turns.
    Turns,
    /// Each ran from start to end before the next began.
    #[strum(to_string = "whole runs")]
    Whole,
}

/// The schedule of one benchmark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheduled {
    /// The benchmark.
    pub benchmark: String,
    /// Its schedule.
    pub schedule: Schedule,
    /// Why, as a clause that follows "because".
    pub reason: String,
}

/// A ratio to the baseline with the randomization switched off. It is kept only if it tells another story.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    /// The treatment's cell.
    pub cell: Cell,
    /// The ratio.
    pub ratio: f64,
}

/// The findings of one experiment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// One for each benchmark that ran natively.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<Scheduled>,
    /// One for each treatment to which randomization is not fair.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
}
