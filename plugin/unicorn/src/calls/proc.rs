//! The files of `/proc` that would show the engine where they should show the guest.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::failure::{Failure, Outcome};
use crate::guard::PAGE;
use crate::kernel::Kernel;

/// Whether `path` is this process's file `name`.
pub fn is_own(path: &Path, name: &str) -> bool {
    let folder = path.strip_prefix("/proc").ok().filter(|rest| rest.ends_with(name)).and_then(Path::parent);
    let is_self = |folder| ["self", "thread-self", &std::process::id().to_string()].contains(&folder);
    folder.and_then(Path::to_str).is_some_and(is_self)
}

/// Whether `file` is the memory of a process, by whatever path it was opened.
pub fn is_memory(file: &File) -> bool {
    let mut system = std::mem::MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: the kernel fills the structure, for which zeros are valid too.
    let system = unsafe {
        libc::fstatfs(file.as_raw_fd(), system.as_mut_ptr());
        system.assume_init()
    };
    let path = || fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
    system.f_type == libc::PROC_SUPER_MAGIC && path().map_or(true, |path| path.ends_with("mem"))
}

impl Kernel {
    /// A file with what the guest should find at `path`, if the host's would be wrong.
    pub(super) fn stand_in(&self, path: &Path, closes_on_exec: bool) -> Outcome<Option<File>> {
        let content = if is_own(path, "maps") {
            self.maps()?
        } else if is_own(path, "cmdline") {
            self.launch.argv.iter().flat_map(|argument| [argument.as_bytes(), b"\0"].concat()).collect()
        } else if is_own(path, "auxv") {
            return Err(Failure::unknown("/proc/self/auxv"));
        } else {
            return Ok(None);
        };
        let flags = if closes_on_exec { libc::MFD_CLOEXEC } else { 0 };
        // SAFETY: the name is a C string, and nothing else owns the new descriptor.
        let mut file = match unsafe { libc::memfd_create(c"proc".as_ptr(), flags) } {
            -1 => return Err(Failure::last()),
            // SAFETY: as above.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        file.write_all(&content)?;
        file.rewind()?;
        Ok(Some(file))
    }

    /// The host's list of mappings, cut down to the guest's, with its addresses and protections.
    fn maps(&self) -> Outcome<Vec<u8>> {
        let (mut maps, base) = (Vec::new(), self.memory.data.base());
        let guest_address = |address: u64| address.saturating_sub(base).min(self.cpu.target.space() - PAGE);
        let hexadecimal = |text: &[u8]| u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok();
        for line in fs::read("/proc/self/maps")?.split(|&byte| byte == b'\n') {
            let fields: Vec<_> = line.splitn(4, |&byte| byte == b' ').collect();
            let [range, &[.., sharing], offset, rest] = fields[..] else { continue };
            let edges: Vec<_> =
                range.split(|&byte| byte == b'-').filter_map(hexadecimal).map(guest_address).collect();
            let (&[first, last], Some(offset)) = (&edges[..], hexadecimal(offset)) else { continue };
            let mut next = first;
            while let Some((region, protection)) = self.memory.region(next).filter(|_| next < last) {
                let end = region.end.min(last);
                let letters =
                    [(protection.reads(), 'r'), (protection.writes(), 'w'), (protection.executes(), 'x')];
                let letters = String::from_iter(letters.map(|(has, letter)| if has { letter } else { '-' }));
                let offset = if rest.contains(&b'/') { offset + (next - first) } else { 0 };
                write!(maps, "{next:08x}-{end:08x} {letters}{} {offset:08x} ", char::from(sharing))?;
                maps.extend(rest);
                maps.extend(if (next..end).contains(&self.first_stack) { &b" [stack]\n"[..] } else { b"\n" });
                next = end;
            }
        }
        Ok(maps)
    }
}
