//! A program, with the emulator and the libraries that its ELF file asks for.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use gimbal_elf::Outline;
use gimbal_toolchain::{Program, Target};

use super::choice::Emulation;
use super::emulator::{Emulator, variable};
use crate::Error;
use crate::process::Job;

/// A program that an emulator can run here.
#[derive(Clone, Debug)]
pub struct Guest {
    /// Its absolute path.
    pub path: PathBuf,
    /// What its ELF file says.
    pub program: Program,
    /// What runs it.
    pub emulation: Emulation,
    /// The folder that stands for `/` when it looks for its loader and libraries.
    pub sysroot: PathBuf,
    /// How far its lowest executable segment lies from the first page of its image.
    pub(super) code_offset: u64,
}

impl Guest {
    /// Reads the program at `path` and finds what it needs under QEMU.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_on(path, Emulation::Qemu)
    }

    /// Reads the program at `path` and finds what it needs under `emulation`.
    pub fn open_on(path: &Path, emulation: Emulation) -> Result<Self, Error> {
        let program = match Program::open(path) {
            Err(error @ gimbal_toolchain::Error::NotElf(_)) => {
                return Err(Error::Refused(format!(
                    "{error}; to simulate a script, name its interpreter first"
                )));
            }
            opened => opened?,
        };
        if path.metadata().map_err(Error::file(path))?.permissions().mode() & 0o111 == 0 {
            return Err(Error::Refused(format!(
                "{} is not executable; `chmod +x` it if it is a program",
                path.display()
            )));
        }
        let no_code = || {
            Error::Refused(format!(
                "{} has no code to load: is it an object file, or cut short?",
                path.display()
            ))
        };
        Ok(Self {
            code_offset: code_offset(&program.outline).ok_or_else(no_code)?,
            path: path::absolute(path).map_err(Error::file(path))?,
            emulation,
            sysroot: sysroot(path, &program)?,
            program,
        })
    }

    /// Whether this machine's own processor runs it.
    pub fn is_native(&self) -> bool {
        Some(self.program.target) == Target::host()
    }

    /// Makes a job for this program run under its emulator, unobserved.
    pub fn emulate(&self, job: Job) -> Result<Job, Error> {
        match self.emulation {
            Emulation::Qemu => self.wrap(job, Vec::new(), self.path.clone().into()),
            Emulation::Unicorn => self.on_helper(job, &[]),
        }
    }

    /// Makes `job` run under QEMU with these `options`, the program being found by the name `file`.
    ///
    /// QEMU hands its own environment to the guest. Variables that it or the host's loader would act on
    /// go through `-E` instead.
    pub(super) fn wrap(
        &self,
        mut job: Job,
        mut options: Vec<OsString>,
        file: OsString,
    ) -> Result<Job, Error> {
        let for_host_too = |name: &OsString| {
            [&b"LD_"[..], b"QEMU_"].iter().any(|start| name.as_encoded_bytes().starts_with(start))
        };
        let (hidden, shared) = job.env.into_iter().partition(|(name, _)| for_host_too(name));
        job.env = hidden;
        for (name, value) in std::mem::replace(&mut job.env, shared) {
            if value.as_encoded_bytes().contains(&b',') {
                return Err(Error::Refused(format!(
                    "QEMU cannot pass on {}, whose value has a comma",
                    name.display()
                )));
            }
            options.extend(["-E".into(), [name, value].join("=".as_ref())]);
        }
        let arg0 = job.arg0.take().unwrap_or_else(|| job.program.clone().into());
        let cpu = env::var_os(variable("QEMU_CPU", self.program.target)).filter(|value| !value.is_empty());
        options.extend(["-cpu".into(), cpu.unwrap_or_else(|| cpu_model(self.program.target).into())]);
        options.extend(["-L".into(), self.sysroot.clone().into(), "-0".into(), arg0, file]);
        options.append(&mut job.args);
        Ok(Job { program: Emulator::find(self.program.target)?.path, args: options, ..job })
    }
}

/// The instruction set that guests see. It is fixed because glibc picks its string functions by it, and
/// QEMU's default grows from version to version. The x86 one is what Valgrind shows on an AVX2 host, less
/// the features that QEMU would warn about.
fn cpu_model(target: Target) -> &'static str {
    match target {
        Target::X86_64 => "Haswell-v2,-pcid,-x2apic,-tsc-deadline,-invpcid,+adx,+sse4a,+clflushopt,+clwb",
        Target::Ppc64le => "power9",
        Target::Ppc => "7400",
    }
}

/// The first folder under which the program's loader is one for its target.
fn sysroot(path: &Path, program: &Program) -> Result<PathBuf, Error> {
    let (target, variable) = (program.target, variable("SYSROOT", program.target));
    let set = |name: &str| {
        env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| path::absolute(value).ok())
    };
    let Some(loader) = &program.interpreter else { return Ok(set(&variable).unwrap_or_else(|| "/".into())) };
    let serves = |root: &PathBuf| {
        Outline::of(&root.join(loader.strip_prefix("/").unwrap_or(loader)))
            .is_some_and(|file| file.target == Some(target))
    };
    let (path, loader) = (path.display(), loader.display());
    if let Some(chosen) = set(&variable) {
        let wrong = format!("{variable} is {}, which holds no {loader} for {target}", chosen.display());
        return Some(chosen).filter(serves).ok_or(Error::Refused(wrong));
    }
    let native = Some(PathBuf::from("/")).filter(|_| Target::host() == Some(target));
    let usual = [target.debian_sysroot(), target.debian_sysroot().join("sys-root"), "/".into()];
    native.into_iter().chain(set("QEMU_LD_PREFIX")).chain(usual).find(serves).ok_or_else(|| {
        Error::Tool(format!(
            "{path} needs {loader} for {target}, which is not installed; install the target's C library \
             (`apt install g++-{}`), set {variable} to the folder that holds it, or link with -static",
            target.triple().replace('_', "-"),
        ))
    })
}

fn code_offset(outline: &Outline) -> Option<u64> {
    const PAGE: u64 = 4096;
    Some(outline.code_start()? - outline.addresses().start / PAGE * PAGE)
}
