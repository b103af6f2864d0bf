//! Gets between Clang's optimizer, its code generator and its assembler.
//!
//! The driver says with `-###` what it would run. Those jobs are run here, and each that makes code is split in
//! three: optimized IR, which has the prototypes; assembly, which is rewritten; and the object.

mod archives;
mod link;

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};

use super::{Dialect, Job, Modes, prototypes, read_text};
use crate::{Error, Target};

type Words = Vec<OsString>;

/// One run of the driver.
pub struct Pipeline<'a> {
    job: Job,
    /// The driver, with the options that choose the target.
    driver: &'a dyn Fn() -> Command,
    scratch: tempfile::TempDir,
    errors: Vec<u8>,
}

fn has(words: &[OsString], option: &str) -> bool {
    words.iter().any(|word| word == option)
}

fn value_of<'a>(words: &'a [OsString], option: &str) -> Option<&'a OsString> {
    words.windows(2).rfind(|pair| pair[0] == option).map(|pair| &pair[1])
}

fn makes_code(words: &[OsString]) -> bool {
    has(words, "-cc1") && (has(words, "-emit-obj") || has(words, "-S"))
}

fn optimizes_at_link(words: &[OsString]) -> bool {
    value_of(words, "-plugin").is_some_and(|plugin| plugin.as_bytes().ends_with(b"LLVMgold.so"))
}

/// `words` with another output file.
fn writing(words: &[OsString], output: &Path) -> Words {
    let mut words = words.to_vec();
    if let Some(file) =
        words.iter().rposition(|word| word == "-o").and_then(|option| words.get_mut(option + 1))
    {
        *file = output.into();
    }
    words
}

/// The compiler's job `words`, with another action and output.
fn stopping_at(words: &[OsString], action: &[&str], output: &Path) -> Words {
    let mut words = writing(words, output);
    words.retain(|word| !["-emit-obj", "-S", "-fno-verbose-asm"].iter().any(|dropped| word == dropped));
    words.splice(2..2, action.iter().map(OsString::from));
    words
}

/// The job that assembles `assembly` as the compiler's job `words` would have.
fn assembling(words: &[OsString], assembly: &Path) -> Words {
    const WITH_VALUE: [&str; 6] =
        ["-triple", "-target-cpu", "-target-feature", "-split-dwarf-output", "-mllvm", "-o"];
    const JOINED: [&str; 4] =
        ["-dwarf-version=", "--compress-debug-sections", "-mrelax-relocations", "-mnoexecstack"];
    let mut job = vec![words[0].clone(), "-cc1as".into(), "-filetype".into(), "obj".into(), assembly.into()];
    // The compiler has already given the warnings that concern the user.
    job.push("-massembler-no-warn".into());
    job.extend(
        words.windows(2).filter(|pair| WITH_VALUE.iter().any(|option| pair[0] == *option)).flatten().cloned(),
    );
    job.extend(
        words
            .iter()
            .filter(|word| JOINED.iter().any(|option| word.as_bytes().starts_with(option.as_bytes())))
            .cloned(),
    );
    job
}

impl<'a> Pipeline<'a> {
    pub fn new(modes: Modes, target: Target, driver: &'a dyn Fn() -> Command) -> Result<Self, Error> {
        let scratch = tempfile::tempdir().map_err(Error::file(&env::temp_dir()))?;
        Ok(Self { job: Job { modes, target, dialect: Dialect::Clang }, driver, scratch, errors: Vec::new() })
    }

    /// Does what `command` would. Returns `None`, having done nothing, if that makes no code.
    pub fn run(mut self, command: Command) -> Result<Option<Output>, Error> {
        let jobs = self.ask_for_jobs(command)?;
        if !jobs.iter().any(|words| makes_code(words) || optimizes_at_link(words)) {
            return Ok(None);
        }
        let status = self.run_jobs(&jobs)?;
        Ok(Some(Output { status, stdout: Vec::new(), stderr: self.errors }))
    }

    /// There are none if the driver refuses the command line.
    fn ask_for_jobs(&mut self, mut command: Command) -> Result<Vec<Words>, Error> {
        command.arg("-###").env("TMPDIR", self.scratch.path()).stdin(Stdio::null());
        let said = command.output().map_err(Error::file(command.get_program().as_ref()))?;
        let mut jobs = Vec::new();
        for line in said.stderr.split_inclusive(|&byte| byte == b'\n').filter(|_| said.status.success()) {
            if line.starts_with(b" \"") {
                let words = shlex::bytes::split(line).ok_or_else(|| {
                    Error::Tool(
                        "cannot read Clang's list of jobs; does an argument hold a line break?".into(),
                    )
                })?;
                jobs.push(words.into_iter().map(OsString::from_vec).collect());
            } else if String::from_utf8_lossy(line).contains("warning: ") {
                self.errors.extend(line);
            }
        }
        Ok(jobs)
    }

    fn run_jobs(&mut self, jobs: &[Words]) -> Result<ExitStatus, Error> {
        for words in jobs {
            let status = match words {
                _ if makes_code(words) => self.compile(words)?,
                _ if optimizes_at_link(words) => self.link(words)?,
                _ => self.execute(words)?,
            };
            if !status.success() {
                return Ok(status);
            }
        }
        Ok(ExitStatus::default())
    }

    fn execute(&mut self, words: &[OsString]) -> Result<ExitStatus, Error> {
        let mut command = Command::new(&words[0]);
        let output = command.args(&words[1..]).stdin(Stdio::inherit()).stdout(Stdio::inherit()).output();
        let output = output.map_err(Error::file(words[0].as_ref()))?;
        self.errors.extend(output.stderr);
        if output.status.code().is_none() {
            self.errors.extend(format!("{} ended with {}\n", words[0].display(), output.status).bytes());
        }
        Ok(output.status)
    }

    fn compile(&mut self, words: &[OsString]) -> Result<ExitStatus, Error> {
        let [bitcode, module, assembly] =
            ["gimbal.bc", "gimbal.ll", "gimbal.s"].map(|name| self.scratch.path().join(name));
        // Code depends on the order of each value's uses, which only bitcode can always keep.
        let optimizing = stopping_at(words, &["-emit-llvm-bc", "-emit-llvm-uselists"], &bitcode);
        let from_bitcode = |action: &str, output: &Path| {
            // The language and the input come last.
            let job = stopping_at(&words[..words.len() - 3], &[action, "-disable-llvm-passes"], output);
            [job, vec!["-x".into(), "ir".into(), bitcode.clone().into()]].concat()
        };
        for step in [optimizing, from_bitcode("-emit-llvm", &module), from_bitcode("-S", &assembly)] {
            let status = self.execute(&step)?;
            if !status.success() {
                return Ok(status);
            }
        }
        let signatures = prototypes::read(&read_text(&module)?, self.job.target);
        if let Some(output) = value_of(words, "-o").filter(|_| has(words, "-S")) {
            return self.job.rewrite(&signatures, &assembly, output.as_ref()).map(|()| ExitStatus::default());
        }
        self.job.rewrite(&signatures, &assembly, &assembly)?;
        self.execute(&assembling(words, &assembly))
    }
}
