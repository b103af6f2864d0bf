//! Finds out what a cache file is for, and what it is worth.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use crate::files::read_regular;
use crate::folder::{is_temporary, key_in_name};
use crate::format::{Header, Unreadable, VERSION};
use crate::module::Module;
use crate::rebuild::rebuild;
use crate::{Error, trust};

/// What a cache file is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// It passed every check that was made.
    Sound,
    /// Its module has changed or is gone.
    Stale,
    /// It is cut or corrupt.
    Damaged,
    /// Its checksums are right, but it is not what its module gives.
    Forged,
    /// Someone less privileged than its owner could have written it.
    Untrusted,
    /// Another version of the runtime wrote it.
    #[strum(to_string = "other")]
    OtherVersion,
    /// It is being written, or its writer was killed.
    Unfinished,
    /// It cannot be read.
    Unreadable,
}

/// How closely to look at a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// As a runtime does: at its checksums, and at who can write it.
    Checksums,
    /// At every byte, against what its module gives. Then it does not matter who wrote it.
    EveryByte,
}

/// A cache file. What its header says is missing if that cannot be read.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// Its path.
    pub file: String,
    /// What it is worth.
    pub state: State,
    /// Why it is not sound.
    pub problem: Option<String>,
    /// Its size.
    pub bytes: u64,
    /// Its owner's user id.
    pub owner: Option<u32>,
    /// The path of its module.
    pub module: Option<String>,
    /// The seed of its layouts.
    pub seed: Option<u64>,
    /// How many generations it holds.
    pub layouts: Option<usize>,
    /// Whether it is for a process whose globals move.
    pub moves_globals: Option<bool>,
    /// With `GIMBAL_CODE_CACHE_HOT`, how many functions are laid out apart.
    pub hot_functions: Option<u32>,
}

pub(crate) type Flaw = (State, String);

/// A file that passed, as it was read.
pub(crate) struct Sound {
    pub header: Header,
    pub bytes: Vec<u8>,
    pub module: Rc<Module>,
}

impl Entry {
    fn new(path: &Path) -> Self {
        let facts = fs::symlink_metadata(path).ok();
        Self {
            file: path.display().to_string(),
            state: State::Sound,
            problem: None,
            bytes: facts.as_ref().map_or(0, Metadata::len),
            owner: facts.map(|facts| facts.uid()),
            module: None,
            seed: None,
            layouts: None,
            moves_globals: None,
            hot_functions: None,
        }
    }

    fn describe(&mut self, header: &Header) {
        self.module = Some(header.module_path.display().to_string());
        self.seed = Some(header.key.seed);
        self.layouts = Some(header.generations.len());
        self.moves_globals = Some(header.key.moves_globals());
        self.hot_functions = header.key.is_hot().then(|| header.functions_apart());
    }

    pub(crate) fn fail(&mut self, (state, problem): Flaw) {
        (self.state, self.problem) = (state, Some(problem));
    }
}

/// Examines cache files, reading each of their modules once.
pub struct Examiner {
    pub(crate) named: Vec<Rc<Module>>,
    recorded: HashMap<PathBuf, Result<Rc<Module>, String>>,
}

impl Examiner {
    /// A file's module is looked for among `modules`, and then where the file says that it was.
    pub fn new(modules: &[PathBuf]) -> Result<Self, Error> {
        let named = modules.iter().map(|path| Module::open(path).map(Rc::new)).collect::<Result<_, _>>()?;
        Ok(Self { named, recorded: HashMap::new() })
    }

    /// What the file at `path` is for, and what it is worth.
    pub fn examine(&mut self, path: &Path, depth: Depth) -> Entry {
        self.read(path, depth).0
    }

    pub(crate) fn read(&mut self, path: &Path, depth: Depth) -> (Entry, Option<Sound>) {
        let mut entry = Entry::new(path);
        let sound = self.check(path, depth, &mut entry).map_err(|flaw| entry.fail(flaw)).ok();
        (entry, sound)
    }

    fn check(&mut self, path: &Path, depth: Depth, entry: &mut Entry) -> Result<Sound, Flaw> {
        if is_temporary(path) {
            return Err((State::Unfinished, "it is being written, or its writer was killed".into()));
        }
        let (bytes, facts) = read_regular(path).map_err(|error| (State::Unreadable, error.to_string()))?;
        let header = read_header(path, &bytes)?;
        entry.describe(&header);
        if let Some(number) = header.first_corrupt_generation(&bytes) {
            return Err((State::Damaged, format!("the checksum of generation {number} is wrong")));
        }
        let module = self.module_of(&header).map_err(|why| (State::Stale, why))?;
        entry.module = Some(module.path.display().to_string());
        match depth {
            Depth::Checksums => check_trust(path, &facts)?,
            Depth::EveryByte => check_bytes(&header, &bytes, &module)?,
        }
        Ok(Sound { header, bytes, module })
    }

    fn module_of(&mut self, header: &Header) -> Result<Rc<Module>, String> {
        let matches = |module: &Rc<Module>| module.identity == header.key.identity;
        if let Some(module) = self.named.iter().find(|module| matches(module)) {
            return Ok(module.clone());
        }
        let path = &header.module_path;
        let open =
            || Module::open(path).map(Rc::new).map_err(|error| format!("its module is gone ({error})"));
        let module = self.recorded.entry(path.clone()).or_insert_with(open).clone()?;
        Some(module).filter(matches).ok_or_else(|| format!("{} has changed", path.display()))
    }
}

fn read_header(path: &Path, bytes: &[u8]) -> Result<Header, Flaw> {
    let named = key_in_name(path);
    let header = Header::parse(bytes).map_err(|why| match why {
        Unreadable::Version(version) if named.is_none_or(|key| key.version == version) => (
            State::OtherVersion,
            format!("it has version {version}, and this Gimbal reads version {VERSION}"),
        ),
        Unreadable::Version(_) => (State::Damaged, "its version is not the one in its name".into()),
        Unreadable::Damaged(why) => (State::Damaged, why.into()),
    })?;
    if named.is_some_and(|key| key != header.key) {
        return Err((State::Damaged, format!("it was written as {}", header.key.name())));
    }
    Ok(header)
}

/// Root's file may lie in a user's folder, and then serves that user.
fn check_trust(path: &Path, facts: &Metadata) -> Result<(), Flaw> {
    let weak = path::absolute(path).and_then(|file| {
        let folder = file.parent().unwrap_or(&file);
        let user = if facts.uid() == trust::ROOT { fs::metadata(folder)?.uid() } else { facts.uid() };
        let is_weak = file.is_symlink() || !trust::is_trusted(facts, user);
        Ok(trust::weak_step(folder, user, None)?.or(is_weak.then_some(file)))
    });
    match weak.map_err(|error| (State::Unreadable, error.to_string()))? {
        Some(step) => {
            Err((State::Untrusted, format!("someone less privileged can change {}", step.display())))
        }
        None => Ok(()),
    }
}

fn check_bytes(header: &Header, bytes: &[u8], module: &Module) -> Result<(), Flaw> {
    let path = module.path.display();
    let genuine =
        rebuild(module, header).ok_or((State::Forged, format!("{path} gives no file of this shape")))?;
    // The header has checksums of the rest, so a difference there says less.
    let differing = |offset: &usize| genuine[*offset] != bytes[*offset];
    if genuine == bytes {
        return Ok(());
    }
    let body = header.index_offset(0);
    let offset = (body..bytes.len()).chain(0..body).find(differing).unwrap_or_default();
    Err((State::Forged, format!("byte {offset} is not what {path} gives")))
}
