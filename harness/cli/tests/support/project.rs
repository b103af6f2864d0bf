//! A scratch folder, and Gimbal running in it.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gimbal_results::{DataSet, read_folder};
use serde_json::Value;
use tempfile::TempDir;

const GIMBAL: &str = env!("CARGO_BIN_EXE_gimbal");

pub struct Project {
    scratch: TempDir,
    cache: PathBuf,
}

/// How a command ended, and what it said.
#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// It has a cache of its own. Every path has a space in it.
    pub fn new() -> Self {
        let scratch = TempDir::with_prefix("gimbal test ").unwrap();
        Self::at(scratch.path().join("cache"), scratch)
    }

    /// It shares a cache with others, so the runtime is compiled once. Its name has what QEMU's options
    /// would trip over.
    pub fn sharing_cache() -> Self {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        Self::at(cache, TempDir::with_prefix("sim, a=b ").unwrap())
    }

    fn at(cache: PathBuf, scratch: TempDir) -> Self {
        let project = Self { scratch, cache };
        fs::create_dir(project.path("")).unwrap();
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("project").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn results(&self, name: &str) -> DataSet {
        read_folder(&self.path(name)).unwrap()
    }

    /// `program`, to be run in the folder.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("GIMBAL_CACHE_DIR", &self.cache);
        command
    }

    /// The executable under test.
    pub fn gimbal(&self) -> Command {
        self.command(GIMBAL)
    }

    /// A shell command, for which `gimbal` is the executable under test. `exec` it to signal Gimbal.
    pub fn start(&self, script: &str) -> Child {
        let bin = Path::new(GIMBAL).parent().unwrap();
        let mut shell = self.command("sh");
        shell
            .args(["-c", script])
            .env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        shell.env("TMPDIR", self.scratch.path());
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Runs a shell command that must exit with `status`.
    #[track_caller]
    pub fn exits(&self, status: i32, script: &str) -> Ended {
        let ended = Ended::of(self.start(script));
        assert_eq!(ended.status, Some(status), "{script}\n{}\n{}", ended.stdout, ended.stderr);
        ended
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Ended {
        self.exits(0, script)
    }
}

impl Ended {
    pub fn of(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: status.code(), stdout, stderr }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stderr.contains(text) || self.stdout.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process whose number is in `pid` has ended.
pub fn is_gone(pid: &str) -> bool {
    !Path::new("/proc").join(pid.trim().parse::<u32>().unwrap().to_string()).exists()
}

/// A C program that does `WORK` steps, or as many as its argument says, and prints the same either way.
pub const WORK_C: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#ifndef WORK
#define WORK 1000
#endif
int main(int argc, char **argv) {
  long steps = argc > 1 ? atol(argv[1]) : WORK;
  if (steps < 0) abort();
  for (volatile long step = 0; step < steps; step++) {}
  puts("done");
}
"#;

/// A script that counts its runs in `count`. Run number `$1` writes its child's number to `pid` and hangs.
pub const HANG_SH: &str = r#"
echo >> count
if [ "$(wc -l < count)" -eq "$1" ]; then
  setsid sleep 1000 & echo $! > pid.new; mv pid.new pid; wait
fi
"#;
