//! Which file guest code came from, for naming functions in shared libraries.
//!
//! Both emulators map the guest's files into their own address space, so the host's `/proc/self/maps` lists them.
//! It is read when code is translated and not at exit, because a library may be unloaded by then.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::journal::{line, spelled};

#[derive(PartialEq)]
struct Mapping {
    /// Guest addresses.
    start: u64,
    end: u64,
    offset: u64,
    path: Vec<u8>,
}

/// The files that code was run from. Origin 0 is memory that no file backs; `n` is the `n`th file seen.
#[derive(Default)]
pub struct Mappings {
    used: Vec<Mapping>,
    /// What is mapped now, with the origin of those that have one; `None` when that may have changed.
    current: Option<Vec<(Mapping, u32)>>,
}

impl Mappings {
    /// The guest has mapped more code.
    pub fn invalidate(&mut self) {
        self.current = None;
    }

    /// The origin of the code at `address`. The host sees guest memory `guest_base` bytes higher.
    pub fn origin(&mut self, address: u64, guest_base: u64) -> u32 {
        let current = self
            .current
            .get_or_insert_with(|| read(guest_base).into_iter().map(|mapping| (mapping, 0)).collect());
        let found = current.iter_mut().find(|(mapping, _)| (mapping.start..mapping.end).contains(&address));
        let Some((mapping, origin)) = found else { return 0 };
        if *origin == 0 {
            let known = self.used.iter().position(|used| used == mapping);
            *origin = 1 + known.unwrap_or(self.used.len()) as u32;
            if known.is_none() {
                self.used.push(Mapping { path: mapping.path.clone(), ..*mapping });
            }
        }
        *origin
    }

    /// Adds a line for each origin: its number, the address of the file's byte 0, and the file's path.
    pub fn report(&self, report: &mut String) {
        for (mapping, origin) in self.used.iter().zip(1..) {
            let numbers = [origin, mapping.start.wrapping_sub(mapping.offset)];
            line(report, "origin", numbers.into_iter().chain(spelled(&mapping.path)));
        }
    }
}

/// The lowest guest address at which the file `path` is mapped.
pub fn image_start(path: &Path, guest_base: u64) -> Option<u64> {
    read(guest_base)
        .iter()
        .find(|mapping| mapping.path == path.as_os_str().as_bytes())
        .map(|mapping| mapping.start)
}

/// The files that are mapped now, in address order.
fn read(guest_base: u64) -> Vec<Mapping> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(|row| parse(row, guest_base)).collect()
}

/// Reads `start-end permissions offset device inode path`.
fn parse(row: &[u8], guest_base: u64) -> Option<Mapping> {
    let (fields, path) = row.split_at(row.iter().position(|&byte| byte == b'/')?);
    let mut numbers = str::from_utf8(fields).ok()?.split(' ');
    let (start, end) = numbers.next()?.split_once('-')?;
    let hex = |text| u64::from_str_radix(text, 16).ok();
    Some(Mapping {
        start: hex(start)?.checked_sub(guest_base)?,
        end: hex(end)?.checked_sub(guest_base)?,
        offset: hex(numbers.nth(1)?)?,
        path: path.to_vec(),
    })
}
