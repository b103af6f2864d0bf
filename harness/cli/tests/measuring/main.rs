//! `gimbal compare`, `gimbal run` and `gimbal sweep`, as a user runs them.
//!
//! No test depends on how long anything takes. Verdicts are tested on peak memory and on modelled
//! counts, which a loaded machine does not change.

mod artifact;
mod cluster;
mod compare;
mod experiment;
mod preload;
#[allow(dead_code)]
#[path = "../support/project.rs"]
mod project;
mod resume;
mod slurm;
mod sweep;
