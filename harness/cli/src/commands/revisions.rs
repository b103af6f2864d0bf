//! What `diff` and `bisect` share: building two revisions, and the commands that compare them.

use std::path::PathBuf;

use gimbal_experiment::{Candidate, ChosenEngine, CommandLine, Conditions, Project, Revision, quote};
use gimbal_results::Cell;

use super::compare::Options;
use crate::failure::Failure;

/// How a project is built and run.
#[derive(clap::Args)]
pub struct ProjectFlags {
    /// The shell command that builds a revision [default: a release build with Cargo, CMake or Meson]
    #[arg(long, value_name = "CMD")]
    build: Vec<String>,

    /// A command to time in each build; may be repeated [default: every program that holds benchmarks]
    #[arg(long, value_name = "CMD")]
    pub run: Vec<String>,
}

impl ProjectFlags {
    /// The repository around the current folder.
    pub fn open(&self) -> Result<Project, Failure> {
        Ok(Project::open(self.build.clone(), !self.run.is_empty())?)
    }

    /// The commands that compare two `sides`, each a name and a build. The first is the baseline.
    pub fn candidates(
        &self,
        project: &Project,
        sides: [(&str, &Revision); 2],
        options: &Options,
    ) -> Result<Vec<Candidate>, Failure> {
        project.share_inputs(&self.run, sides.map(|side| side.1))?.iter().for_each(crate::output::warning);
        let mut candidates = Vec::new();
        let commands = sides.map(|(_, revision)| self.commands(revision));
        for (name, ..) in &commands[0] {
            let found = commands.each_ref().map(|own| own.iter().find(|command| command.0 == *name));
            let [Some(first), Some(second)] = found else { continue };
            for (position, (_, command, directory)) in [first, second].into_iter().enumerate() {
                let hook =
                    |flag, scripts| Options::hook(flag, scripts, position, 2).map(|script| script.cloned());
                let (prepare, conclude) =
                    (hook("--prepare", &options.prepare)?, hook("--conclude", &options.conclude)?);
                let mut conditions = Conditions {
                    directory: Some(directory.clone()),
                    prepare,
                    conclude,
                    ..options.conditions()?
                };
                conditions.selection.is_optional = self.run.is_empty();
                candidates.push(Candidate {
                    benchmark: if commands[0].len() == 1 { Cell::UNNAMED.into() } else { name.clone() },
                    treatment: sides[position].0.into(),
                    command: command.clone(),
                    conditions,
                    setup: options.setup.clone(),
                    cleanup: options.cleanup.clone(),
                });
            }
        }
        if candidates.is_empty() {
            return Err(Failure::input(
                "the two builds have no program of Google Benchmark, Catch2 or Criterion in common, so --run is needed, as \
                 in: --run './build/program input.txt' (with Cargo, './target/release/program input.txt')",
            ));
        }
        Ok(candidates)
    }

    /// Each command's name, its text and its folder.
    fn commands(&self, revision: &Revision) -> Vec<(String, String, PathBuf)> {
        let found = revision.programs.iter().map(|program| {
            (program.name.clone(), quote(&program.path.to_string_lossy()), program.directory.clone())
        });
        self.run
            .iter()
            .map(|command| (command.clone(), command.clone(), revision.folder.clone()))
            .chain(found)
            .collect()
    }
}

/// The engine for the programs that the candidates start.
pub fn engine(candidates: &[Candidate], options: &Options) -> Result<ChosenEngine, Failure> {
    let programs: Vec<_> = candidates.iter().filter_map(program).collect();
    options.machine.choose(options.engine, &programs)
}

/// The program that a candidate starts, unless only a shell knows.
pub fn program(candidate: &Candidate) -> Option<PathBuf> {
    CommandLine::parse(&candidate.command, "").ok()?.locate(candidate.conditions.directory.as_deref()).ok()
}
