//! Ways to run a program and measure it: on this machine, alone or in turns with others, or on a modelled machine.
//!
//! ```
//! use gimbal_engine::process::Job;
//! use gimbal_engine::{Engine, Native, Request, Stop};
//! use gimbal_results::{Metric, Seed};
//!
//! let request = Request { job: Job::tool("sleep", ["0.01"]), seed: Seed(1) };
//! let answer = Native.run(&request, &Stop::default())?;
//! assert!(answer.metrics.get(&Metric::Wall) >= Some(0.01));
//! # Ok::<(), gimbal_engine::Error>(())
//! ```

pub mod calibration;
mod carried;
pub mod emulation;
mod engine;
mod error;
mod executor;
pub mod model;
mod native;
mod os_text;
pub mod process;
mod progress;
pub mod sampling;
mod unrandomized;

pub use engine::{Answer, Engine, Request};
pub use error::Error;
pub use executor::{Executor, all_cores, in_order};
pub use native::Native;
pub use process::{Exit, Stop};
pub use progress::{Extent, Progress};
pub use unrandomized::Unrandomized;
