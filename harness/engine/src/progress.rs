//! How long work tells the user where it is, without printing anything itself.

use std::time::Duration;

/// How long a phase will last.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// This many steps.
    Steps(u64),
    /// No longer than this.
    AtMost(Duration),
}

/// Receives progress. It is called between native runs, never during one.
pub trait Progress {
    /// A phase begins, and the one before it is over.
    fn begin(&mut self, phase: &str, extent: Extent);

    /// A step is done; `detail` says where the phase is now.
    fn advance(&mut self, detail: &str);

    /// Something happened that should stay on the screen.
    fn note(&mut self, message: &str);
}
