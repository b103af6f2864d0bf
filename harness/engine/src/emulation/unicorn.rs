//! The Unicorn helper that the executable carries, and its command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[cfg(feature = "unicorn")]
use gimbal_unicorn_image::{HASH, HELPER};

use super::guest::Guest;
use crate::Error;
use crate::carried::Carried;
use crate::process::Job;

#[cfg(not(feature = "unicorn"))]
static HELPER: &[u8] = &[];
#[cfg(not(feature = "unicorn"))]
const HASH: &str = "";

/// The release of Unicorn's crate in the helper.
pub const UNICORN_VERSION: &str = "2.1.5";

/// The starts of the names of variables that the helper's own loader and C library would act on.
const FOR_HOST_TOO: [&str; 3] = ["LD_", "GLIBC_TUNABLES", "MALLOC_"];

/// The helper's file.
pub(super) fn helper() -> Result<&'static Path, Error> {
    static FILE: Carried = Carried::new("unicorn", HELPER);
    if HELPER.is_empty() {
        return Err(Error::Tool(
            "this gimbal has no unicorn engine, which takes an x86-64 host and the cargo feature `unicorn`"
                .into(),
        ));
    }
    FILE.file(|_| format!("gimbal-unicorn-{HASH}"))
}

impl Guest {
    /// Makes a job for this program run on the Unicorn helper, with these `options`. Without a `mode` among
    /// them that is the bare engine, which passes the program's output and exit status through.
    pub fn on_helper(&self, job: Job, options: &[(&str, OsString)]) -> Result<Job, Error> {
        self.wrap_in_helper(job, options, self.path.clone().into())
    }

    /// The program is found by the name `file`.
    pub(super) fn wrap_in_helper(
        &self,
        job: Job,
        options: &[(&str, OsString)],
        file: OsString,
    ) -> Result<Job, Error> {
        let for_host_too = |name: &OsString| {
            FOR_HOST_TOO.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        };
        let (hidden, env): (crate::process::Environment, _) =
            job.env.into_iter().partition(|(name, _)| for_host_too(name));
        let tuning = std::env::var_os("GIMBAL_UNICORN_TUNING").map(|value| ("tuning", value));
        let variables = hidden.into_iter().map(|(name, value)| ("env", [name, value].join("=".as_ref())));
        let options = options
            .iter()
            .cloned()
            .chain([("sysroot", self.sysroot.clone().into())])
            .chain(tuning)
            .chain(variables);
        let words = options.map(|(name, value)| [name.into(), value].join("=".as_ref()));
        let command = ["--".into(), file, job.arg0.unwrap_or_else(|| job.program.into())];
        let args = words.chain(command).chain(job.args).collect();
        Ok(Job { program: PathBuf::from(helper()?), arg0: None, args, env, ..job })
    }
}
