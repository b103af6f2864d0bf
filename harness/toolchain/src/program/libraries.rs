//! Finds the libraries that a program is linked with, where the loader would, without running anything.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{Inventory, Program};

/// The system's own libraries, which are never stabilized and are large to read.
const SYSTEM: [&str; 7] =
    ["libc.so.", "libm.so.", "libstdc++.so.", "libgcc_s.so.", "ld-linux", "ld64.so.", "ld.so."];

impl Program {
    /// The stabilized libraries that load along with this file, which is at `path`: the name that each is
    /// asked for by, its real path, and what moves in it.
    ///
    /// `variable` gives the run's environment, and `directory` is where it starts. Libraries that only
    /// `dlopen` names are not found, nor are those in unusual folders that only `ldconfig` knows.
    pub fn stabilized_libraries(
        &self,
        path: &Path,
        variable: impl Fn(&str) -> Option<OsString>,
        directory: Option<&Path>,
    ) -> Vec<(String, PathBuf, Inventory)> {
        let from_environment: Vec<_> =
            variable("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
        let preloaded = variable("LD_PRELOAD").unwrap_or_default().to_string_lossy().into_owned();
        let mut first = self.clone();
        first
            .libraries
            .extend(preloaded.split([' ', ':']).filter(|name| !name.is_empty()).map(str::to_owned));
        let mut pending = VecDeque::from([(fs::canonicalize(path).unwrap_or_default(), first, Vec::new())]);
        let (mut seen, mut found) = (HashSet::new(), Vec::<(String, PathBuf, Inventory)>::new());
        while let Some((path, program, inherited)) = pending.pop_front() {
            let older = [folders(program.search.older.as_deref(), &path), inherited].concat();
            let newer = folders(program.search.newer.as_deref(), &path);
            let before = if newer.is_empty() { &older[..] } else { &[] };
            let all = [before, &from_environment, &newer, &self.usual_folders()].concat();
            let wanted =
                program.libraries.iter().filter(|name| !SYSTEM.iter().any(|own| name.starts_with(own)));
            for name in wanted.filter(|name| seen.insert((*name).clone())) {
                let Some((path, library)) = self.open_library(name, &all, directory) else { continue };
                let real = fs::canonicalize(&path)
                    .ok()
                    .filter(|real| found.iter().all(|(_, other, _)| other != real));
                found.extend(
                    real.zip(library.inventory.clone())
                        .map(|(real, inventory)| (name.clone(), real, inventory)),
                );
                pending.push_back((path, library, older.clone()));
            }
        }
        found
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        let multiarch = format!("/usr/lib/{}", self.target.triple());
        let usual = ["/usr/local/lib", &multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from);
        [self.target.debian_sysroot().join("lib")].into_iter().chain(usual).collect()
    }

    /// The loader passes over files for another machine.
    fn open_library(
        &self,
        name: &str,
        folders: &[PathBuf],
        directory: Option<&Path>,
    ) -> Option<(PathBuf, Self)> {
        let folders = if name.contains('/') { &[PathBuf::new()] } else { folders };
        folders.iter().find_map(|folder| {
            let path = directory.unwrap_or(Path::new(".")).join(folder).join(name);
            let library = path.is_file().then(|| Self::open(&path).ok())??;
            (library.target == self.target).then_some((path, library))
        })
    }
}

/// The folders in a `list` that the file at `path` holds.
fn folders(list: Option<&str>, path: &Path) -> Vec<PathBuf> {
    let origin = path.parent().unwrap_or(Path::new(".")).as_os_str();
    let expand = |folder: &str| {
        let folder = folder.replace("${ORIGIN}", "$ORIGIN");
        PathBuf::from(folder.split("$ORIGIN").map(OsStr::new).collect::<Vec<_>>().join(origin))
    };
    list.into_iter().flat_map(|list| list.split(':')).map(expand).collect()
}
