//! From the compiler that a treatment names to the command for a target.

use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use gimbal_toolchain::Target;

use crate::command_line::join;
use crate::{CommandLine, Error};

/// Newer than any Clang that exists, for finding `clang-N` where there is no plain `clang`.
const NEWEST_CLANG: u32 = 40;

/// A compiler's command: its program and any arguments.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Compiler(Vec<String>);

/// What tells one compiler from another of the same name.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub version: String,
    /// Whoever works on a compiler rebuilds it without changing its version.
    pub modified: Option<SystemTime>,
}

/// The command that an experiment runs for the compiler `name` and this `target`.
pub fn compiler_for(name: &str, target: Target) -> String {
    Compiler::new(name, target, Path::new("")).command()
}

impl Compiler {
    /// The command for `target`. A relative path starts at `folder`.
    pub fn new(text: &str, target: Target, folder: &Path) -> Self {
        let mut words = shlex::split(text).unwrap_or_default();
        let Some(program) = words.first_mut() else { return Self(vec![text.to_owned()]) };
        let is_foreign = Some(target) != Target::host();
        let family =
            program.rsplit('/').next().and_then(|name| name.split('-').next()).unwrap_or_default().to_owned();
        if program.contains('/') {
            *program = folder.join(&program).to_string_lossy().into_owned();
        } else if is_foreign && ["gcc", "g++"].contains(&family.as_str()) {
            *program = format!("{}-{program}", target.triple());
        } else if ["clang", "clang++"].contains(&program.as_str()) && which::which(&program).is_err() {
            let mut versioned = (1..=NEWEST_CLANG).rev().map(|version| format!("{program}-{version}"));
            *program = versioned.find(|name| which::which(name).is_ok()).unwrap_or(family.clone());
        }
        if is_foreign && family.starts_with("clang") && !words.iter().any(|word| word.contains("-target")) {
            words.push(format!("--target={}", target.triple()));
        }
        Self(words)
    }

    /// The C++ driver that goes with this C compiler.
    pub fn for_cxx(&self) -> Self {
        let rename = |word: &String| {
            let (folder, name) = word.split_at(word.rfind('/').map_or(0, |slash| slash + 1));
            let parts = name.split('-').map(|part| match part {
                "gcc" => "g++",
                "clang" => "clang++",
                "cc" => "c++",
                other => other,
            });
            if word.starts_with('-') {
                word.clone()
            } else {
                folder.to_owned() + &parts.collect::<Vec<_>>().join("-")
            }
        };
        Self(self.0.iter().map(rename).collect())
    }

    /// The command as a shell takes it.
    pub fn command(&self) -> String {
        join(&self.0)
    }

    pub fn identify(&self) -> Result<Identity, Error> {
        let line = CommandLine { program: self.0[0].clone(), ..CommandLine::default() };
        let missing = |error| Error::Failed(format!("{error}; `gimbal doctor` says how to get a compiler"));
        let path = line.locate(None).map_err(missing)?;
        let output = Command::new(&path).args(&self.0[1..]).arg("--version").env("LC_ALL", "C").output();
        let output =
            output.map_err(|error| Error::Failed(format!("cannot run `{}`: {error}", self.command())))?;
        let version = String::from_utf8_lossy(&output.stdout).lines().next().map(str::to_owned);
        Ok(Identity {
            version: version.unwrap_or_else(|| self.command()),
            modified: path.metadata().and_then(|file| file.modified()).ok(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_adapted_to_a_foreign_target_and_to_cxx() {
        let target = Target::ALL.into_iter().find(|&target| Some(target) != Target::host()).unwrap();
        let cases = [
            ("gcc-12 -pipe", "TRIPLE-gcc-12 -pipe", "TRIPLE-g++-12 -pipe"),
            ("clang-19", "clang-19 --target=TRIPLE", "clang++-19 --target=TRIPLE"),
            ("gcc/bin/gcc", "/base/gcc/bin/gcc", "/base/gcc/bin/g++"),
            ("ccache cc", "ccache cc", "ccache c++"),
        ];
        for (text, c, cxx) in cases {
            let compiler = Compiler::new(text, target, Path::new("/base"));
            assert_eq!(compiler.command(), c.replace("TRIPLE", target.triple()));
            assert_eq!(compiler.for_cxx().command(), cxx.replace("TRIPLE", target.triple()));
        }
    }
}
