//! Ways to run a guest and measure it.

mod carried;
pub mod emulation;
mod engine;
mod error;
pub mod model;
mod native;
pub mod process;
mod unrandomized;
pub mod verify;

pub use engine::{Answer, Engine, Request};
pub use error::Error;
pub use native::Native;
pub use process::{Exit, Stop};
pub use unrandomized::Unrandomized;
