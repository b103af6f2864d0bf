//! Reading files that anyone may have named, and writing a cache file as the runtime does.

use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use crate::Error;
use crate::format::{Header, LARGEST_FILE};

/// Reads a file once, so that it cannot change between its check and its use. Pipes and devices are refused.
pub fn read_regular(path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    let check = |facts: Metadata| match () {
        () if !facts.is_file() => Err(io::Error::other("not a regular file")),
        () if facts.len() > LARGEST_FILE => Err(io::Error::other("larger than 2 GiB")),
        () => Ok(facts),
    };
    check(fs::metadata(path)?)?;
    let open =
        |flags| File::options().read(true).custom_flags(flags | libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    // The time of the last access decides what is evicted, and looking is no use. Only the owner may spare it.
    let file = open(libc::O_NOATIME).or_else(|_| open(0))?;
    let facts = check(file.metadata()?)?;
    let mut bytes = Vec::with_capacity(facts.len() as usize);
    file.take(facts.len()).read_to_end(&mut bytes)?;
    Ok((bytes, facts))
}

/// Locks a temporary file, whose holder alone may write, rename or remove it. `None` if another has it.
pub fn try_to_lock(path: &Path, create: bool) -> io::Result<Option<File>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file =
        File::options().read(true).write(true).create(create).mode(0o600).custom_flags(flags).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // The last holder may have renamed it since it was opened.
    let held = file.metadata()?.ino();
    Ok(fs::symlink_metadata(path).is_ok_and(|named| named.ino() == held).then_some(file))
}

fn lock(path: &Path) -> io::Result<File> {
    const PAUSE: Duration = Duration::from_millis(20);
    const MOST_PAUSES: u32 = 1500;
    for _ in 0..MOST_PAUSES {
        match try_to_lock(path, true)? {
            Some(file) => return Ok(file),
            None => thread::sleep(PAUSE),
        }
    }
    Err(io::Error::other("another process keeps it locked"))
}

/// Puts a file into `folder` under a temporary name, syncs it and renames it. `header` takes the place of the
/// one that `bytes` start with.
pub fn install(folder: &Path, header: &Header, bytes: &[u8], mode: u32) -> Result<(), Error> {
    let temporary = folder.join(header.key.temporary_name());
    let mut file = lock(&temporary).map_err(Error::file(&temporary))?;
    let mut write = || {
        file.set_len(0)?;
        file.write_all(&header.encode())?;
        file.write_all(&bytes[header.index_offset(0)..])?;
        file.set_modified(
            UNIX_EPOCH
                + Duration::new(file.metadata()?.mtime().unsigned_abs().saturating_sub(1), header.seal()),
        )?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()?;
        fs::rename(&temporary, folder.join(header.key.name()))
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary))).map_err(Error::file(&temporary))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(Error::file(folder))
}
