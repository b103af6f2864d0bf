//! Runs a program on this machine's own processor, at the same addresses every time.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use gimbal_results::{EngineKind, Metric};
use nix::sys::personality::{self, Persona};

use crate::native::measurements;
use crate::process::Job;
use crate::{Answer, Engine, Error, Native, Request, Stop};

/// Like [`Native`], but without the kernel's address randomization. It adds no variable to a request's,
/// so that `setarch -R` can start the program at the same addresses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unrandomized;

impl Engine for Unrandomized {
    fn kind(&self) -> EngineKind {
        EngineKind::Native
    }

    fn runs_in_parallel(&self) -> bool {
        false
    }

    fn metrics(&self) -> Vec<Metric> {
        Native.metrics()
    }

    fn examine(&self, program: &Path) -> Result<BTreeMap<String, String>, Error> {
        Native.examine(program)
    }

    fn run(&self, request: &Request, stop: &Stop) -> Result<Answer, Error> {
        let _fixed = FixedAddresses::begin().map_err(|error| {
            Error::Tool(format!(
                "cannot turn off address randomization: {error}; a container has to allow the `personality` \
                 system call (Docker: --security-opt seccomp=unconfined), or use `--engine qemu`"
            ))
        })?;
        let finished = Job { count_events: true, ..request.job.clone() }.run(stop)?;
        let metrics = measurements(&finished.usage);
        Ok(Answer::new(finished, metrics, None))
    }
}

/// While it lives, whatever this thread starts inherits a personality without address randomization.
pub(crate) struct FixedAddresses {
    before: Persona,
}

impl FixedAddresses {
    pub fn begin() -> io::Result<Self> {
        Ok(Self { before: personality::set(personality::get()? | Persona::ADDR_NO_RANDOMIZE)? })
    }
}

impl Drop for FixedAddresses {
    fn drop(&mut self) {
        // The thread had this personality a moment ago, so it may have it again.
        let _ = personality::set(self.before);
    }
}
