//! System calls about files and sockets that need more than a row of the table.

use std::fs::File;
use std::os::fd::{AsFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;

use libc::{O_ACCMODE, O_CREAT, O_RDONLY, O_TRUNC, O_WRONLY, SYS_ioctl};

use super::forward::Flow::{Both, In, Out};
use super::forward::Parameter::*;
use super::forward::c_path;
use super::proc;
use super::shape::Shape;
use crate::failure::{Failure, Outcome, require};
use crate::host;
use crate::kernel::Kernel;
use crate::target::Target;

/// The flags of `open` that PowerPC numbers differently, and the host's for each: `O_DIRECTORY`,
/// `O_NOFOLLOW`, `O_LARGEFILE` and `O_DIRECT`.
const OPEN_FLAGS: [[u64; 2]; 4] =
    [[0o4_0000, 0o20_0000], [0o10_0000, 0o40_0000], [0o20_0000, 0o10_0000], [0o40_0000, 0o4_0000]];

/// Each `ioctl`'s number on the host and on PowerPC, and its parameter.
const CONTROLS: [(u64, u64, super::forward::Parameter); 9] = [
    (libc::TIOCGWINSZ, 0x4008_7468, Struct(Out, Shape("4h"))),
    (libc::TIOCGPGRP, 0x4004_7477, Struct(Out, Shape("i"))),
    (libc::FIONREAD, 0x4004_667f, Struct(Out, Shape("i"))),
    (libc::FIONBIO, 0x8004_667e, Struct(In, Shape("i"))),
    (libc::FIOCLEX, 0x2000_6601, Is(0)),
    (libc::FIONCLEX, 0x2000_6602, Is(0)),
    (libc::FICLONE, 0x8004_9409, Int),
    // PowerPC's terminal settings are laid out differently. It gets none: `isatty` wants only the answer.
    (libc::TCGETS, 0x402c_7413, Struct(Out, Shape("36b"))),
    // From version 2.42 on, glibc asks this of x86. PowerPC lacks it.
    (libc::TCGETS2, u64::MAX, Struct(Out, Shape("44b"))),
];

impl Kernel {
    /// Converts the flags of `open` to the host's, or back.
    fn open_flags(&self, flags: u64, to_host: bool) -> u64 {
        if self.cpu.target == Target::X86_64 {
            return flags;
        }
        let (from, to) = (usize::from(!to_host), usize::from(to_host));
        let converted = OPEN_FLAGS.iter().filter(|pair| flags & pair[from] != 0).map(|pair| pair[to]);
        flags & !0o74_0000 | converted.sum::<u64>()
    }

    /// A file is emptied only once the guest is known to be allowed it.
    pub(super) fn open(&mut self, folder: i32, path: u64, flags: u64, mode: u64) -> Outcome {
        let (mut path, flags) = (self.lookup(path)?, self.open_flags(flags, true) as i32);
        let only_reads = flags & O_ACCMODE == O_RDONLY;
        if only_reads {
            if let Some(file) = self.stand_in(&path, flags & libc::O_CLOEXEC != 0)? {
                return Ok(file.into_raw_fd() as u64);
            }
            path = self.memory.guard.open(&path)?.unwrap_or(path);
        }
        let name = c_path(&path)?;
        let arguments = [folder as u64, name.as_ptr() as u64, (flags & !O_TRUNC) as u64, mode, 0, 0];
        // SAFETY: the kernel only reads `name`, and nothing else owns the new descriptor.
        let file = unsafe { File::from_raw_fd(host::call(libc::SYS_openat, arguments)? as i32) };
        require(!proc::is_memory(&file) && self.memory.guard.may_open(file.as_fd()), libc::EACCES)?;
        if flags & O_TRUNC != 0 && !only_reads && file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        Ok(file.into_raw_fd() as u64)
    }

    pub(super) fn creat(&mut self, [path, mode, ..]: [u64; 6]) -> Outcome {
        self.open(libc::AT_FDCWD, path, (O_CREAT | O_WRONLY | O_TRUNC) as u64, mode)
    }

    pub(super) fn readlink(&mut self, arguments @ [_, path, buffer, size, ..]: [u64; 6]) -> Outcome {
        if !proc::is_own(&self.path(path)?, "exe") {
            return self.forward(libc::SYS_readlinkat, &[Int, Lookup, Sink(3), Size], &arguments);
        }
        let name = self.executable.as_os_str().as_bytes();
        let name = &name[..name.len().min(size as usize)];
        self.memory.write(buffer, name).map(|()| name.len() as u64)
    }

    /// `getdents64`.
    pub(super) fn read_folder(&mut self, arguments @ [_, buffer, ..]: [u64; 6]) -> Outcome {
        const HEAD: Shape = Shape("qqh");
        const HEAD_SIZE: usize = 18;
        let length = self.forward(libc::SYS_getdents64, &[Int, Sink(2), Size], &arguments)?;
        let mut next = buffer;
        while self.cpu.target == Target::Ppc && next < buffer + length {
            let head = self.memory.read(next, HEAD_SIZE)?;
            self.memory.write(next, &HEAD.to_guest(Target::Ppc, &head)[..HEAD_SIZE])?;
            next += Target::X86_64.decode(&head[16..]).max(HEAD_SIZE as u64);
        }
        Ok(length)
    }

    /// `_llseek`.
    pub(super) fn seek_far(&mut self, [file, high, low, result, whence, _]: [u64; 6]) -> Outcome {
        let position = self.forward(libc::SYS_lseek, &[Int, Size, Int], &[file, high << 32 | low, whence])?;
        self.memory.set_number(result, 8, position).map(|()| 0)
    }

    pub(super) fn fcntl(&mut self, [file, command, argument, ..]: [u64; 6]) -> Outcome {
        use libc::*;
        const NARROW_WIDE_LOCKS: std::ops::RangeInclusive<i32> = 12..=14;
        let lock = |command, shape| {
            Struct(if matches!(command, F_GETLK | F_OFD_GETLK) { Both } else { In }, Shape(shape))
        };
        let (command, parameter) = match command as i32 {
            F_GETFL => {
                return self
                    .forward(SYS_fcntl, &[Int, Int], &[file, command])
                    .map(|flags| self.open_flags(flags, false));
            }
            F_SETFL => (F_SETFL, Is(self.open_flags(argument, true) as i64)),
            plain @ (F_DUPFD | F_DUPFD_CLOEXEC | F_GETFD | F_SETFD | F_GETOWN | F_SETOWN) => (plain, Int),
            plain @ (F_GETPIPE_SZ | F_SETPIPE_SZ | F_ADD_SEALS | F_GET_SEALS) => (plain, Int),
            command @ F_GETLK..=F_SETLKW => (command, lock(command, "hhlli")),
            command @ F_OFD_GETLK..=F_OFD_SETLKW => (command, lock(command, "hhqqi")),
            wide if NARROW_WIDE_LOCKS.contains(&wide) => {
                let command = wide - NARROW_WIDE_LOCKS.start() + F_GETLK;
                (command, lock(command, "hhqqi"))
            }
            other => return Err(Failure::unknown(format!("fcntl's command {other}"))),
        };
        self.forward(SYS_fcntl, &[Int, Int, parameter], &[file, command as u64, argument])
    }

    pub(super) fn ioctl(&mut self, [file, request, argument, ..]: [u64; 6]) -> Outcome {
        let (request, is_x86) = (u64::from(request as u32), self.cpu.target == Target::X86_64);
        let known = CONTROLS.iter().find(|&&(host, power, _)| request == if is_x86 { host } else { power });
        let &(host, _, parameter) =
            known.ok_or_else(|| Failure::unknown(format!("the ioctl {request:#x}")))?;
        let result = self.forward(SYS_ioctl, &[Int, Size, parameter], &[file, host, argument])?;
        if host == libc::TCGETS && !is_x86 {
            self.memory.write(argument, &[0; 44])?;
        }
        Ok(result)
    }

    /// The C library connects to local services, such as that of user names. Only the family needs converting.
    pub(super) fn connect(&mut self, arguments @ [_, address, ..]: [u64; 6]) -> Outcome {
        const LOCAL: Shape = Shape("h108b");
        if self.memory.number(address, 2)? != libc::AF_UNIX as u64 {
            return Err(Failure::unknown("the network"));
        }
        let parameter = if self.cpu.target == Target::Ppc { Struct(In, LOCAL) } else { Source(2) };
        self.forward(libc::SYS_connect, &[Int, parameter, Int], &arguments)
    }

    /// Shells ask this of their input, to learn whether it is a socket.
    pub(super) fn socket_name(&mut self, number: i64, [socket, name, size, ..]: [u64; 6]) -> Outcome {
        let room = self.memory.number(size, 4)?;
        self.forward(number, &[Int, Sink(3), Struct(Both, Shape("i"))], &[socket, name, size, room])?;
        if room >= 2 {
            let family = Target::X86_64.decode(&self.memory.read(name, 2)?);
            self.memory.set_number(name, 2, family)?;
        }
        Ok(0)
    }

    pub(super) fn send(&mut self, arguments: [u64; 6]) -> Outcome {
        self.without_address(libc::SYS_sendto, Source(2), arguments)
    }

    pub(super) fn receive(&mut self, arguments: [u64; 6]) -> Outcome {
        self.without_address(libc::SYS_recvfrom, Sink(2), arguments)
    }

    fn without_address(
        &mut self,
        number: i64,
        buffer: super::forward::Parameter,
        arguments: [u64; 6],
    ) -> Outcome {
        if arguments[4] != 0 {
            return Err(Failure::unknown("datagrams with an address"));
        }
        self.forward(number, &[Int, buffer, Size, Int], &arguments)
    }
}
