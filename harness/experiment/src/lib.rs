//! Comparisons and experiments: builds, seeded rounds, and resuming.
//!
//! A [`Comparison`] of existing commands, two revisions of a [`Project`] and an experiment file all come down to
//! [`Subject`]s. The `rounds` module makes their runs, and a `session` decides how many, and stores them.
//!
//! ```
//! use gimbal_experiment::CommandLine;
//!
//! let line = CommandLine::parse("THREADS=4 ./solve 'big input'", "")?;
//! assert_eq!((line.variables["THREADS"].as_str(), line.args.len()), ("4", 1));
//! # Ok::<(), String>(())
//! ```

pub mod archive;
mod build;
mod command_line;
mod comparison;
pub mod digest;
pub mod draws;
pub mod durable;
mod duration;
pub mod engines;
pub mod environment;
pub mod error;
mod experiment;
mod git;
mod guests;
mod harness;
mod inputs;
mod plan;
pub mod preload;
mod project;
pub mod replay;
pub mod rounds;
pub mod search;
pub mod session;
mod spec;
mod subject;

pub use build::compiler_for;
pub use command_line::{CommandLine, quote};
pub use comparison::{Candidate, Comparison, Shell};
pub use draws::{Draws, Slot};
pub use duration::parse_duration;
pub use engines::{ChosenEngine, Model};
pub use environment::{Inherited, Variables, environment_digest, starting_environment, without_secrets};
pub use error::Error;
pub use experiment::{Cluster, Experiment};
pub use gimbal_engine::{Extent, Progress, all_cores};
pub use harness::{Harness, Selection, arguments_for, exactly};
pub use inputs::{Cost, Inputs, KeptSource};
pub use plan::Plan;
pub use preload::Preload;
pub use project::{Program, Project, Revision};
pub use rounds::{MOST_ROUNDS, Rounds};
pub use session::{Ending, Outcome};
pub use spec::Specification;
pub use subject::{Conditions, Executable, OutputCheck, Subject};
