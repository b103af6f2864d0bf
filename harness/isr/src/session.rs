//! One launch: which key and which encoded code go with each file that the guest maps.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::code::CodeFile;
use crate::encoding::{expect_plain, is_same_file};
use crate::{Error, Event, FetchView, Image, Key, Launch, Libraries, Protection, Shadow, Store};

/// The helper's side of a [`Launch`].
///
/// The store is opened for each file and closed again: the guest shares the helper's descriptors, and may fork.
pub struct Session {
    folder: PathBuf,
    launch: Launch,
    program: Rc<Image>,
}

impl Session {
    /// Takes the launch that waits in `folder`, and finds or draws the key of `program`.
    pub fn start(folder: &Path, program: &Path) -> Result<(Self, FetchView), Error> {
        let launch = Launch::receive(folder)?;
        let mut file = CodeFile::read(program)?;
        let stored = Store::open(&launch.keys)?.map(|store| store.decode(&mut file)).transpose()?.flatten();
        let (key, protection) = match stored {
            Some(key) => (key, Protection::Encoded),
            None if launch.assume_plain => (launch.key.draw()?, Protection::Launch),
            None => (expect_plain(&file, &launch.keys).and_then(|()| launch.key.draw())?, Protection::Launch),
        };
        file.apply(&key);
        file.path = fs::canonicalize(program).map_err(Error::io("read", program))?;
        announce(folder, &file.path, protection, Some(&key))?;
        let program = Rc::new(Image::new(file, Some(key.clone()), protection));
        Ok((Self { folder: folder.into(), launch, program }, FetchView::new(key)))
    }

    /// How many instructions may run once unencoded code has been fetched.
    pub fn limit(&self) -> u64 {
        self.launch.limit
    }

    /// Tells the command of an event.
    pub fn send(&self, event: &Event) -> Result<(), Error> {
        event.send(&self.folder)
    }

    /// The code of a file that is being mapped for execution, unless it is not an ELF file. `source` may be
    /// a descriptor's link in `/proc`.
    pub fn image_of(&self, source: &Path) -> Result<Option<Rc<Image>>, Error> {
        if is_same_file(source, self.program.path()) {
            return Ok(Some(self.program.clone()));
        }
        let named = fs::canonicalize(source).ok();
        let path = named.clone().or_else(|| fs::read_link(source).ok()).unwrap_or_else(|| source.into());
        let Some(file) = CodeFile::read_as(source, &path)?.filter(|file| !file.code.is_empty()) else {
            return Ok(None);
        };
        let (file, key, protection) = self.library(file, named.is_some())?;
        announce(&self.folder, &path, protection, key.as_ref())?;
        Ok(Some(Rc::new(Image::new(file, key, protection))))
    }

    /// A library that is not `named`, such as a deleted file, cannot have a shadow copy.
    fn library(&self, mut file: CodeFile, named: bool) -> Result<(CodeFile, Option<Key>, Protection), Error> {
        let Launch { keys, libraries, key, assume_plain, .. } = &self.launch;
        let _standard = hold_standard_descriptors();
        let encoding = *libraries == Libraries::Encode;
        let store = if encoding { Some(Store::create(keys)?) } else { Store::open(keys)? };
        if let Some(key) = store.as_ref().map(|store| store.decode(&mut file)).transpose()?.flatten() {
            file.apply(&key);
            return Ok((file, Some(key), Protection::Encoded));
        }
        if !assume_plain {
            expect_plain(&file, keys)?;
        }
        if let Some(shadow) = store.as_ref().map(Shadow)
            && named
            && (encoding || shadow.has(&file.path)?)
        {
            let shadowed = shadow.ensure(&file, key.bits())?;
            if let Some(why) = shadowed.replaced {
                Event::Warning(format!("{} {why}", file.path.display())).send(&self.folder)?;
            }
            return Ok((shadowed.copy, Some(shadowed.key), Protection::Shadow));
        }
        if *libraries == Libraries::Allow {
            return Ok((file, None, Protection::Plain));
        }
        let reason = if named {
            "is a plain library, which --strict forbids; encode it with `gimbal isr shadow`, or add --shadow"
        } else {
            "is a plain library without a path, so it cannot have a shadow copy; run without --strict and --shadow"
        };
        Err(Error::refused(&file.path, reason))
    }

    /// Whether `opened`, a descriptor's link in `/proc`, gives away keys or is part of this launch.
    pub fn is_private(&self, opened: &Path) -> bool {
        let keys = fs::canonicalize(&self.launch.keys).unwrap_or_else(|_| self.launch.keys.clone());
        let beside_keys = |suffix: &str| {
            let mut name = keys.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        let private = [beside_keys("-journal"), beside_keys(".shadow"), self.folder.clone()];
        is_same_file(opened, &keys)
            || fs::read_link(opened).is_ok_and(|path| private.iter().any(|private| path.starts_with(private)))
    }
}

/// Takes those of the descriptors 0 to 2 that the guest has closed. SQLite would take them for good.
fn hold_standard_descriptors() -> Vec<File> {
    std::iter::from_fn(|| File::open("/dev/null").ok()).take_while(|file| file.as_raw_fd() <= 2).collect()
}

fn announce(folder: &Path, path: &Path, protection: Protection, key: Option<&Key>) -> Result<(), Error> {
    Event::Loaded { path: path.into(), protection, key_bits: key.map(Key::bits) }.send(folder)
}
