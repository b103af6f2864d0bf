//! The one process that may add to a results folder.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::journal::{self, Journal};
use super::{FAILURES, FolderError, Manifest, RUNS, STORED, assemble, finished_rounds, is_results_folder};
use crate::{Cell, DataSet, Metric, Run, RunFailure};

/// A results folder that is locked and open for appending.
///
/// The kernel drops the lock when the process ends, however it ends. Each record reaches the kernel
/// before `append` returns, which survives `kill -9`; it is not flushed to the disk, because that
/// traffic would disturb the next measurement.
#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
    manifest: Manifest,
    runs: Vec<Run>,
    failures: Vec<RunFailure>,
    finished: HashSet<(Cell, u32)>,
    run_journal: Journal,
    failure_journal: Journal,
    lock: File,
}

impl Writer {
    /// Creates `folder`, or resumes it if it holds runs of the same seed, specification and binaries.
    pub fn open(folder: &Path, manifest: Manifest) -> Result<Self, FolderError> {
        fs::create_dir_all(folder).map_err(FolderError::io("create", folder))?;
        let mut taken =
            STORED.iter().map(|name| folder.join(name)).filter(|path| path.symlink_metadata().is_ok());
        if let Some(path) = taken.next().filter(|_| !is_results_folder(folder)) {
            return Err(FolderError::Foreign(path));
        }
        Manifest::read(folder)?;
        let lock = lock(folder)?;
        let mut runs = journal::read::<Run>(&folder.join(RUNS))?;
        let mut failures = journal::read::<RunFailure>(&folder.join(FAILURES))?;
        let manifest = match (Manifest::read(folder)?, runs.records.is_empty()) {
            (Some(stored), false) => stored
                .resume(manifest, &runs.records)
                .map_err(|difference| FolderError::Changed { path: folder.to_owned(), difference })?,
            (None, _) => manifest,
            // With no run there is nothing to mix with, and old failures may be of other cells.
            (Some(_), true) => {
                let path = folder.join(FAILURES);
                File::create(&path).map_err(FolderError::io("write", &path))?;
                failures = journal::read(&path)?;
                manifest
            }
        };
        manifest.describe_metrics(&mut runs.records);
        let finished = finished_rounds(&runs.records, folder)?;
        let finished = finished.into_iter().map(|(cell, round)| (cell.clone(), round)).collect();
        manifest.write(folder)?;
        Ok(Self {
            run_journal: Journal::open(folder.join(RUNS), &runs)?,
            failure_journal: Journal::open(folder.join(FAILURES), &failures)?,
            folder: folder.to_owned(),
            manifest,
            runs: runs.records,
            failures: failures.records,
            finished,
            lock,
        })
    }

    /// The stored manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Every stored run, those of earlier attempts included.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Whether `cell` already has its run of `round`.
    pub fn is_finished(&self, cell: &Cell, round: u32) -> bool {
        self.finished.contains(&(cell.clone(), round))
    }

    /// Stores a finished run. After an error the folder is as it was before the call.
    pub fn append(&mut self, run: Run) -> Result<(), FolderError> {
        let refuse = |reason| Err(FolderError::BadRun { cell: Box::new(run.cell.clone()), reason });
        if let Some(round) = run.round.filter(|&round| self.is_finished(&run.cell, round)) {
            return refuse(format!("round {round} is already stored"));
        }
        if let Some((metric, value)) = run.metrics.iter().find(|(_, value)| !value.is_finite()) {
            return refuse(format!("its {metric} is {value}"));
        }
        for (metric, _) in run.metrics.iter() {
            if let Metric::Imported(metric) = metric
                && self.manifest.metrics.iter().all(|known| known.name != metric.name)
            {
                self.amend(|manifest| manifest.metrics.push((**metric).clone()))?;
            }
        }
        self.run_journal.append(&run)?;
        self.finished.extend(run.round.map(|round| (run.cell.clone(), round)));
        self.runs.push(run);
        Ok(())
    }

    /// Removes the runs that `is_wrong`, in one step, so that their rounds can be made again.
    pub fn withdraw(&mut self, is_wrong: impl Fn(&Run) -> bool) -> Result<(), FolderError> {
        let path = self.folder.join(RUNS);
        let lines = self
            .runs
            .iter()
            .filter(|run| !is_wrong(run))
            .map(|run| serde_json::json!(run).to_string() + "\n");
        gimbal_files::replace(&path, lines.collect::<String>()).map_err(FolderError::io("write", &path))?;
        self.run_journal = Journal::open(path.clone(), &journal::read::<Run>(&path)?)?;
        self.runs.retain(|run| !is_wrong(run));
        self.finished = self.runs.iter().filter_map(|run| Some((run.cell.clone(), run.round?))).collect();
        Ok(())
    }

    /// Changes the stored manifest. If nothing differs, the file is left alone.
    pub fn amend(&mut self, change: impl FnOnce(&mut Manifest)) -> Result<(), FolderError> {
        let before = self.manifest.clone();
        change(&mut self.manifest);
        if self.manifest == before { Ok(()) } else { self.manifest.write(&self.folder) }
    }

    /// Stores a failure. A later run of the same cell and round supersedes it.
    pub fn append_failure(&mut self, failure: RunFailure) -> Result<(), FolderError> {
        self.failure_journal.append(&failure)?;
        self.failures.push(failure);
        Ok(())
    }

    /// Stores a warning for every later analysis to repeat.
    pub fn add_warning(&mut self, warning: String) -> Result<(), FolderError> {
        if self.manifest.warnings.contains(&warning) {
            return Ok(());
        }
        self.amend(|manifest| manifest.warnings.push(warning))
    }

    /// Adds a tool to the provenance, unless it has one of that name.
    pub fn add_tool(&mut self, name: String, version: String) -> Result<(), FolderError> {
        self.amend(|manifest| _ = manifest.provenance.tools.entry(name).or_insert(version))
    }

    /// What [`read_folder`](super::read_folder) would return now.
    pub fn data_set(&self) -> DataSet {
        assemble(self.manifest.clone(), self.runs.clone(), &self.failures)
    }

    /// Waits until everything is on the disk, and releases the folder.
    pub fn finish(self) -> Result<DataSet, FolderError> {
        self.run_journal.sync()?;
        self.failure_journal.sync()?;
        Ok(self.data_set())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread has just forked shares the file.
        let _ = self.lock.unlock();
    }
}

fn lock(folder: &Path) -> Result<File, FolderError> {
    let path = folder.join(".lock");
    let file =
        File::options().create(true).append(true).open(&path).map_err(FolderError::io("write", &path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(FolderError::Busy(folder.to_owned())),
        Err(TryLockError::Error(error)) => Err(FolderError::io("lock", &path)(error)),
    }
}
