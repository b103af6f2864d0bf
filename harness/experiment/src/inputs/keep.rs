//! Copies an experiment's inputs into its results folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use gimbal_engine::process::Footprint;
use gimbal_toolchain::Target;

use super::choice::{Candidate, Choice};
use super::{Cost, FILES, Inputs, KeptSource, MOST_BYTES, RECORD, SCHEMA, named};
use crate::build::{Built, Snapshot};
use crate::plan::{Plan, PlannedCell};
use crate::spec::{Origin, OwnBenchmark};
use crate::{CommandLine, Error, archive, digest, durable, git, subject};

/// Stores the inputs of `plan` in the results folder `out`. Sources that cannot be kept are no reason
/// not to measure, so the record just says why they are missing. `seen` is what the runs have used so far.
pub(crate) fn keep(
    plan: &Plan,
    builds: &[Result<Built, Error>],
    seen: &Footprint,
    outputs: &[PathBuf],
    out: &Path,
) -> Result<Choice, Error> {
    let earlier = Inputs::read(out).ok().flatten().unwrap_or_default().costs;
    let cost = |planned: &PlannedCell| {
        let built = planned.build.and_then(|index| builds[index].as_ref().ok());
        Cost {
            cell: planned.cell.clone(),
            run_seconds: earlier
                .iter()
                .find(|cost| cost.cell == planned.cell)
                .and_then(|cost| cost.run_seconds),
            build_seconds: built.map_or(0.0, |built| built.seal.seconds),
            build_bytes: built.map_or(0, |built| built.seal.bytes),
        }
    };
    let bare = Inputs {
        schema: SCHEMA,
        experiment: plan.specification.text.clone(),
        system: system(plan, builds),
        costs: plan.cells.iter().map(cost).collect(),
        ..Inputs::default()
    };
    let staging =
        tempfile::tempdir_in(gimbal_toolchain::cache_dir("inputs")?).map_err(Error::writing(out))?;
    let mut keeper = Keeper {
        plan,
        staging: staging.path(),
        inputs: bare.clone(),
        bytes: 0,
        seen,
        choice: Choice::default(),
    };
    let inputs = match keeper.gather(builds, outputs).and_then(|()| keeper.write(&out.join(FILES))) {
        Ok(()) => {
            let text =
                |names: &BTreeSet<PathBuf>| names.iter().map(|name| name.display().to_string()).collect();
            Inputs {
                untracked: text(&keeper.choice.kept),
                left_out: text(&keeper.choice.left_out()),
                ..keeper.inputs
            }
        }
        Err(error) => Inputs { omitted: Some(error.to_string()), ..bare },
    };
    durable::write_json(&out.join(RECORD), &inputs)
        .map(|()| Choice { omitted: inputs.omitted, ..keeper.choice })
}

fn system(plan: &Plan, builds: &[Result<Built, Error>]) -> BTreeMap<String, String> {
    let mut files = BTreeMap::from([("Gimbal's executable".to_owned(), PathBuf::from("/proc/self/exe"))]);
    for planned in &plan.cells {
        let built =
            planned.build.and_then(|index| builds[index].as_ref().ok()).map(|built| built.tree.clone());
        let name = format!("the C library ({})", planned.target);
        if !files.contains_key(&name) {
            files.extend(
                c_library(planned, built.or(planned.conditions.directory.clone())).map(|path| (name, path)),
            );
        }
        files.extend(
            (Some(planned.target) == Target::host())
                .then(|| ("the loader's cache".into(), "/etc/ld.so.cache".into())),
        );
    }
    let digest = |(name, path): (String, PathBuf)| Some((name, digest::of_file(&path).ok()?));
    files
        .into_iter()
        .filter_map(digest)
        .map(|(name, sha256)| (name, format!("SHA-256 {sha256:.16}")))
        .collect()
}

/// The C library that the cell's program loads.
fn c_library(planned: &PlannedCell, directory: Option<PathBuf>) -> Option<PathBuf> {
    let program = planned.command.locate(directory.as_deref()).ok()?;
    if Some(planned.target) != Target::host() {
        let guest = gimbal_engine::emulation::Guest::open(&program).ok()?;
        let loader =
            guest.sysroot.join(guest.program.interpreter?.strip_prefix("/").ok()?).canonicalize().ok()?;
        return Some(loader.with_file_name("libc.so.6"));
    }
    let mut env = planned.conditions.inherited.environment();
    env.extend(planned.command.variables.iter().map(|(name, value)| (name.into(), value.into())));
    let is_c = |path: &PathBuf| {
        path.file_name().is_some_and(|name| {
            ["libc.so", "libc-"].iter().any(|start| name.to_string_lossy().starts_with(start))
        })
    };
    subject::libraries(&program, env, directory).into_iter().find(is_c)
}

/// Whether the experiment file names the file `name` of a benchmark's source.
fn is_named(own: &OwnBenchmark, commands: &[&CommandLine], name: &Path) -> bool {
    let plain =
        |path: &Path| path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>();
    own.keep.iter().any(|kept| name.starts_with(plain(kept)))
        || commands
            .iter()
            .flat_map(|command| named::words(command))
            .any(|word| plain(Path::new(word)) == plain(name))
}

struct Keeper<'a> {
    plan: &'a Plan,
    staging: &'a Path,
    inputs: Inputs,
    bytes: u64,
    seen: &'a Footprint,
    choice: Choice,
}

impl Keeper<'_> {
    fn gather(&mut self, builds: &[Result<Built, Error>], outputs: &[PathBuf]) -> Result<(), Error> {
        let specification = &self.plan.specification;
        for cpu in specification.engines.iter().filter_map(|engine| engine.cpu.as_ref()) {
            self.file(Path::new(cpu))?;
        }
        for benchmark in &specification.benchmarks {
            let cells: Vec<_> =
                self.plan.cells.iter().filter(|planned| planned.cell.benchmark == benchmark.name).collect();
            cells
                .iter()
                .flat_map(|planned| named::absolute(&planned.command))
                .try_for_each(|path| self.file(path))?;
            let Origin::Own(own) = &benchmark.origin else { continue };
            own.input.iter().try_for_each(|input| self.file(input))?;
            if own.build.is_empty() {
                self.prebuilt(own, &cells, outputs)?;
            }
            for index in cells.iter().filter_map(|planned| planned.build) {
                let Ok(built) = &builds[index] else { continue };
                let shares_source = |other: &&Built| other.source.digest == built.source.digest;
                let users: Vec<_> = builds.iter().flatten().filter(shares_source).collect();
                self.source(&benchmark.name, self.plan.builds[index].settings.revision.as_ref(), &users)?;
            }
        }
        self.inputs.outside = self.outside();
        Ok(())
    }

    /// What the builds and the commands reach for beyond what is kept.
    fn outside(&self) -> BTreeSet<PathBuf> {
        let mut texts = Vec::from_iter(self.plan.build_commands());
        let mut paths = BTreeSet::new();
        for settings in self.plan.builds.iter().map(|build| &build.settings) {
            texts.extend(settings.flags.iter().chain(&settings.link_flags).cloned());
            let programs = settings
                .cxx
                .iter()
                .chain([&settings.compiler])
                .filter_map(|command| command.split(' ').next());
            paths
                .extend(programs.filter(|name| name.contains('/') && !name.starts_with('/')).map(Into::into));
        }
        for command in self.plan.cells.iter().map(|planned| &planned.command) {
            texts.extend(
                named::words(command)
                    .filter(|word| !self.inputs.files.contains_key(Path::new(word)))
                    .cloned(),
            );
        }
        paths.extend(texts.iter().flat_map(|text| named::absolute_within(text)));
        paths
    }

    /// Keeps the file that the experiment calls `written`, if there is one.
    fn file(&mut self, written: &Path) -> Result<(), Error> {
        let from = self.plan.specification.locate(written);
        if from.is_file() && !self.inputs.files.contains_key(written) {
            let place = Path::new("files").join(self.inputs.files.len().to_string());
            let place = place.join(from.file_name().unwrap_or_default());
            self.copy(&from, &place)?;
            self.inputs.files.insert(written.into(), place);
        }
        Ok(())
    }

    /// Keeps the source that all of these builds share.
    fn source(&mut self, benchmark: &str, revision: Option<&String>, users: &[&Built]) -> Result<(), Error> {
        let source = &users[0].source;
        if self.inputs.source(benchmark, revision).is_some() {
            return Ok(());
        }
        let folder = Path::new("sources").join(format!("{:.12}", source.digest));
        if !self.staging.join(&folder).exists() {
            let trees: Vec<_> = users.iter().map(|built| built.tree.as_path()).collect();
            let is_built_from = |name: &Path| {
                users.iter().any(|built| {
                    !built.seal.is_complete || built.seal.used.contains(&*name.to_string_lossy())
                })
            };
            self.copy_snapshot(source, &folder, &trees, &is_built_from)?;
        }
        let (revision, commit) = (revision.cloned(), source.commit.clone());
        self.inputs.sources.push(KeptSource { benchmark: benchmark.into(), revision, commit, folder });
        Ok(())
    }

    /// Keeps the files that the commands name, and the whole folder if the experiment chose one.
    fn prebuilt(
        &mut self,
        own: &OwnBenchmark,
        cells: &[&PlannedCell],
        outputs: &[PathBuf],
    ) -> Result<(), Error> {
        let Some(first) = cells.first() else { return Ok(()) };
        let Some(from) = &first.conditions.directory else { return Ok(()) };
        let names: BTreeSet<_> =
            cells.iter().flat_map(|planned| named::relative(&planned.command, from)).collect();
        let climbs = |name: &PathBuf| name.components().filter(|&part| part == Component::ParentDir).count();
        let mut folder = Path::new("sources").join(self.inputs.sources.len().to_string());
        folder.extend(vec!["in"; names.iter().map(climbs).max().unwrap_or(0)]);
        let is_whole = own.source.as_os_str() != ".";
        if is_whole {
            self.copy_snapshot(&Snapshot::of_folder(from, outputs)?, &folder, &[from], &|_| false)?;
        }
        let commands: Vec<_> = cells.iter().map(|planned| &planned.command).collect();
        let chosen = own
            .keep
            .iter()
            .flat_map(|kept| walkdir::WalkDir::new(from.join(kept)))
            .flatten()
            .map(walkdir::DirEntry::into_path);
        let used = self
            .seen
            .files
            .keys()
            .filter(|path| !outputs.iter().any(|output| path.starts_with(gimbal_files::resolve(output))));
        let inside =
            |path: PathBuf| path.strip_prefix(from).ok().filter(|_| path.is_file()).map(Path::to_owned);
        let read =
            used.filter(|path| self.seen.files[*path] != gimbal_engine::process::Use::Written).cloned();
        let tracked: BTreeSet<_> =
            git::files(from, &["--cached", "--recurse-submodules"]).into_iter().collect();
        for name in names.into_iter().chain(chosen.chain(read).filter_map(inside)).collect::<BTreeSet<_>>() {
            let name: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
            let (path, is_named) = (from.join(&name), is_named(own, &commands, &name));
            let candidate =
                Candidate { path: &path, name: &name, used_as: path.clone(), is_needed: true, is_named };
            if tracked.contains(&path) || self.choice.admits(candidate) {
                self.copy(&path, &folder.join(&name))?;
            }
        }
        self.choice.open_folders.push(from.clone());
        let benchmark = first.cell.benchmark.clone();
        self.inputs.sources.push(KeptSource { benchmark, revision: None, commit: None, folder });
        Ok(())
    }

    /// Copies a source without the untracked files that are not to be kept. Its runs start in one of the `trees`.
    fn copy_snapshot(
        &mut self,
        source: &Snapshot,
        place: &Path,
        trees: &[&Path],
        is_built_from: &dyn Fn(&Path) -> bool,
    ) -> Result<(), Error> {
        self.count(source.working_bytes())?;
        let folder = self.staging.join(place);
        source.copy_to(&folder)?;
        let Some((root, untracked)) = source.untracked() else { return Ok(()) };
        let specification = &self.plan.specification;
        let commands: Vec<_> = self.plan.cells.iter().map(|planned| &planned.command).collect();
        let scripted: BTreeSet<_> = commands
            .iter()
            .flat_map(|command| named::relative(command, root))
            .map(|name| root.join(name))
            .collect();
        for (path, name) in
            untracked.into_iter().filter_map(|path| Some((path, path.strip_prefix(root).ok()?)))
        {
            let is_run = trees.iter().any(|tree| self.seen.files.contains_key(&tree.join(name)));
            // What was unpacked from other results has been chosen already.
            let is_named = specification.kept.is_some()
                || specification
                    .benchmarks
                    .iter()
                    .any(|each| matches!(&each.origin, Origin::Own(own) if is_named(own, &commands, name)));
            let is_needed = is_run || is_built_from(name) || scripted.contains(path);
            if !self.choice.admits(Candidate {
                path,
                name,
                used_as: trees[0].join(name),
                is_needed,
                is_named,
            }) {
                fs::remove_file(folder.join(name)).map_err(Error::writing(&folder))?;
            }
        }
        source.check_unchanged()
    }

    /// Never writes over a copy, which may be a link to one of the user's files.
    fn copy(&mut self, from: &Path, place: &Path) -> Result<(), Error> {
        let to = self.staging.join(place);
        if to.symlink_metadata().is_ok() {
            return Ok(());
        }
        self.count(from.metadata().map_err(Error::reading(from))?.len())?;
        let copied = fs::create_dir_all(to.parent().unwrap_or(&to)).and_then(|()| fs::copy(from, &to));
        copied.map(drop).map_err(Error::writing(&to))
    }

    fn count(&mut self, bytes: u64) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes > MOST_BYTES {
            return Err(Error::Input("the sources and input files come to over 1 GiB".into()));
        }
        Ok(())
    }

    fn write(&mut self, destination: &Path) -> Result<(), Error> {
        let entries = archive::list(self.staging).map_err(Error::reading(self.staging))?;
        self.bytes = 0;
        self.count(entries.iter().map(archive::Entry::bytes).sum())?;
        if self.inputs.sources.is_empty() && self.inputs.files.is_empty() {
            return Ok(());
        }
        archive::write(&entries, destination).map_err(Error::writing(destination))
    }
}
