//! What an emulator provides.

use std::fs;
use std::sync::OnceLock;

use crate::consumer::Consumer;
use crate::options::Options;

/// Something that runs a guest.
pub trait Emulator {
    /// What [`Self::attach`] gives.
    type Started;

    /// Feeds everything that the guest executes to consumers of type `C`.
    fn attach<C: Consumer>(self, options: &Options) -> Result<Self::Started, String>;
}

/// The few things that are asked of the emulator while the guest runs. None is on a hot path.
#[derive(Clone, Copy)]
pub struct Services {
    /// The host's number of the one real-time signal that the calling guest thread blocks.
    pub only_blocked_signal: fn() -> Option<i32>,
    /// Queues that signal, with `SI_QUEUE`, for when the current block ends, and says whether that worked.
    pub signal_own_thread: fn(i32) -> bool,
    /// The pointer that the guest has at an address.
    pub read_guest_pointer: fn(u64) -> Option<u64>,
    /// Soon ends the process with status 0 and a whole report.
    pub end_process: fn(),
}

static SERVICES: OnceLock<Services> = OnceLock::new();

impl Services {
    /// Makes these the process's.
    pub(crate) fn install(self) {
        SERVICES.get_or_init(|| self);
    }
}

pub(crate) fn services() -> &'static Services {
    SERVICES.get().expect("a process is made before its threads")
}

/// Leaves `accepted` in the run's folder, or `refused` with the reason, and says whether that worked.
pub fn answer(options: &Options, refusal: Option<&str>) -> bool {
    let (name, text) = refusal.map_or(("accepted", ""), |reason| ("refused", reason));
    options.path("folder").is_ok_and(|folder| fs::write(folder.join(name), text).is_ok())
}
