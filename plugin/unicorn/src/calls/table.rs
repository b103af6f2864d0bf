//! The system calls that are served, by their numbers.

use libc::AT_FDCWD;

use super::forward::Flow::{Both, In, Out, Remainder};
use super::forward::Parameter::{self, *};
use super::shape::Shape;
use crate::failure::Outcome;
use crate::kernel::Kernel;
use crate::target::Target;

/// How a system call is served.
#[derive(Clone, Copy)]
pub enum Service {
    /// By the host's call of the same name.
    Host(&'static [Parameter]),
    /// By the host's call with this number.
    As(i64, &'static [Parameter]),
    Own(fn(&mut Kernel, [u64; 6]) -> Outcome),
    /// It is only a hint, or concerns threads.
    Ignored,
    /// It fails with `ENOSYS` as under QEMU, and its callers expect kernels without it.
    Absent,
    Exit,
    SignalReturn,
    SwapContext,
}

use Service::*;

/// The target lacks the call.
const NONE: u64 = u64::MAX;

/// `siginfo_t`, as far as signals from processes, timers and faults fill it.
pub const INFO: Shape = Shape("iii_iilll");
const TIME: Shape = Shape("ll");
const TIMES: Shape = Shape("4l");
const TIME64: Shape = Shape("qn");
const TIMES64: Shape = Shape("qnqn");
const STAT: Shape = Shape("3q4i13q");
const STATX: Shape = Shape("iiqiiihh4qqiiqiiqiiqii4iqii12q");
const STATFS: Shape = Shape("ll5qii7l");
const USAGE: Shape = Shape("18l");
const MASK: Shape = crate::signals::MASK;
const INT: Shape = Shape("i");
const OFFSET: Parameter = Struct(Both, Shape("q"));
const POLLED: Parameter = Array(Both, Shape("ihh"), 1);
/// `struct epoll_event` as x86 packs it. Other targets do not, and get no events.
const EVENT: Shape = Shape("iii");
const EVENTS: Parameter = Array(Both, EVENT, 2);
/// The size of a signal mask.
const EIGHT: Parameter = Is(8);

/// Each call's number on x86-64, its number on PowerPC, and its service.
#[rustfmt::skip]
const COMMON: &[(u64, u64, Service)] = &[
    (0, 3, Host(&[Int, Sink(2), Size])), // read
    (1, 4, Host(&[Int, Source(2), Size])), // write
    (2, 5, Own(|kernel, [path, flags, mode, ..]| kernel.open(AT_FDCWD, path, flags, mode))),
    (3, 6, Host(&[Int])), // close
    (7, 167, Host(&[POLLED, Size, Int])), // poll
    (8, 19, Host(&[Int, Long, Int])), // lseek
    (9, 90, Own(Kernel::mmap)),
    (10, 125, Own(Kernel::mprotect)),
    (11, 91, Own(Kernel::munmap)),
    (12, 45, Own(Kernel::brk)),
    (13, 173, Own(|kernel, [signal, new, old, ..]| kernel.change_action(signal as u32 as u64, new, old))),
    (14, 174, Own(|kernel, [how, new, old, ..]| kernel.change_mask(how, new, old))),
    (15, 172, SignalReturn),
    (16, 54, Own(Kernel::ioctl)),
    (17, 179, Host(&[Int, Sink(2), Size, Wide])), // pread64
    (18, 180, Host(&[Int, Source(2), Size, Wide])), // pwrite64
    (19, 145, Host(&[Int, Sinks(2), Size])), // readv
    (20, 146, Host(&[Int, Sources(2), Size])), // writev
    (21, 33, Host(&[Lookup, Int])), // access
    (22, 42, Host(&[Struct(Out, Shape("ii"))])), // pipe
    (23, 142, Host(&[Int, Bits(0), Bits(0), Bits(0), Struct(Remainder, TIME)])), // select
    (24, 158, Host(&[])), // sched_yield
    (25, 163, Own(Kernel::mremap)),
    (26, 144, Own(Kernel::msync)),
    (27, 206, Own(Kernel::mincore)),
    (28, 205, Own(Kernel::madvise)),
    (32, 41, Host(&[Int])), // dup
    (33, 63, Host(&[Int, Int])), // dup2
    (34, 29, Host(&[])), // pause
    (35, 162, Host(&[Struct(In, TIME), Struct(Remainder, TIME)])), // nanosleep
    (36, 105, Host(&[Int, Struct(Out, TIMES)])), // getitimer
    (37, 27, Host(&[Int])), // alarm
    (38, 104, Host(&[Int, Struct(In, TIMES), Struct(Out, TIMES)])), // setitimer
    (39, 20, Own(|_, _| Ok(std::process::id().into()))), // getpid, which as a marker must never be restarted
    (40, 186, Host(&[Int, Int, Struct(Both, Shape("l")), Size])), // sendfile
    (41, 326, Host(&[Int, Int, Int])), // socket
    (42, 328, Own(Kernel::connect)),
    (44, 335, Own(Kernel::send)),
    (45, 337, Own(Kernel::receive)),
    (48, 338, Host(&[Int, Int])), // shutdown
    (51, 331, Own(|kernel, arguments| kernel.socket_name(libc::SYS_getsockname, arguments))),
    (52, 332, Own(|kernel, arguments| kernel.socket_name(libc::SYS_getpeername, arguments))),
    (53, 333, Host(&[Int, Int, Int, Struct(Out, Shape("ii"))])), // socketpair
    (56, 120, Own(Kernel::clone_process)),
    (57, 2, Own(Kernel::fork)),
    (58, 189, Own(Kernel::fork)), // vfork
    (59, 11, Own(Kernel::execve)),
    (60, 1, Exit),
    (61, 114, Host(&[Int, Struct(Both, INT), Int, Struct(Out, USAGE)])), // wait4
    (62, 37, Host(&[Int, Int])), // kill
    (63, 122, Own(Kernel::uname)),
    (72, 55, Own(Kernel::fcntl)),
    (73, 143, Host(&[Int, Int])), // flock
    (74, 118, Host(&[Int])), // fsync
    (75, 148, Host(&[Int])), // fdatasync
    (76, 92, Host(&[Text, Long])), // truncate
    (77, 93, Host(&[Int, Long])), // ftruncate
    (79, 182, Host(&[Sink(1), Size])), // getcwd
    (80, 12, Host(&[Text])), // chdir
    (81, 133, Host(&[Int])), // fchdir
    (82, 38, Host(&[Text, Text])), // rename
    (83, 39, Host(&[Text, Int])), // mkdir
    (84, 40, Host(&[Text])), // rmdir
    (85, 8, Own(Kernel::creat)),
    (86, 9, Host(&[Text, Text])), // link
    (87, 10, Host(&[Text])), // unlink
    (88, 83, Host(&[Text, Text])), // symlink
    (89, 85, Own(|kernel, [path, buffer, size, ..]| kernel.readlink([AT_FDCWD as u64, path, buffer, size, 0, 0]))),
    (90, 15, Host(&[Text, Int])), // chmod
    (91, 94, Host(&[Int, Int])), // fchmod
    (92, 181, Host(&[Text, Int, Int])), // chown
    (93, 95, Host(&[Int, Int, Int])), // fchown
    (94, 16, Host(&[Text, Int, Int])), // lchown
    (95, 60, Host(&[Int])), // umask
    (96, 78, Host(&[Struct(Out, TIME), Struct(Out, Shape("ii"))])), // gettimeofday
    (97, 190, Host(&[Int, Struct(Out, Shape("uu"))])), // getrlimit
    (98, 77, Host(&[Int, Struct(Out, USAGE)])), // getrusage
    (99, 116, Host(&[Struct(Out, Shape("l9uhhuui"))])), // sysinfo
    (100, 43, Host(&[Struct(Out, TIMES)])), // times
    (102, 24, Host(&[])), // getuid
    (104, 47, Host(&[])), // getgid
    (105, 23, Host(&[Int])), // setuid
    (106, 46, Host(&[Int])), // setgid
    (107, 49, Host(&[])), // geteuid
    (108, 50, Host(&[])), // getegid
    (109, 57, Host(&[Int, Int])), // setpgid
    (110, 64, Host(&[])), // getppid
    (111, 65, Host(&[])), // getpgrp
    (112, 66, Host(&[])), // setsid
    (113, 70, Host(&[Int, Int])), // setreuid
    (114, 71, Host(&[Int, Int])), // setregid
    (115, 80, Host(&[Int, Array(Both, INT, 0)])), // getgroups
    (117, 164, Host(&[Int, Int, Int])), // setresuid
    (118, 165, Host(&[Struct(Out, INT), Struct(Out, INT), Struct(Out, INT)])), // getresuid
    (119, 169, Host(&[Int, Int, Int])), // setresgid
    (120, 170, Host(&[Struct(Out, INT), Struct(Out, INT), Struct(Out, INT)])), // getresgid
    (121, 132, Host(&[Int])), // getpgid
    (124, 147, Host(&[Int])), // getsid
    (127, 175, Host(&[Struct(Out, MASK), EIGHT])), // rt_sigpending
    (128, 176, Host(&[Struct(In, MASK), Struct(Out, INFO), Struct(In, TIME), EIGHT])), // rt_sigtimedwait
    (129, 177, Host(&[Int, Int, Struct(In, INFO)])), // rt_sigqueueinfo
    (130, 178, Host(&[WaitMask, EIGHT])), // rt_sigsuspend
    (131, 185, Own(|kernel, [new, old, ..]| kernel.change_stack(new, old))),
    (132, 30, Host(&[Text, Struct(In, TIME)])), // utime
    (133, 14, Host(&[Text, Int, Int])), // mknod
    (140, 96, Host(&[Int, Int])), // getpriority
    (141, 97, Host(&[Int, Int, Int])), // setpriority
    (143, 155, Host(&[Int, Struct(Out, INT)])), // sched_getparam
    (145, 157, Host(&[Int])), // sched_getscheduler
    (146, 159, Host(&[Int])), // sched_get_priority_max
    (147, 160, Host(&[Int])), // sched_get_priority_min
    (149, 150, Ignored), // mlock
    (150, 151, Ignored), // munlock
    (151, 152, Ignored), // mlockall
    (152, 153, Ignored), // munlockall
    (157, 171, Own(Kernel::prctl)),
    (158, NONE, Own(Kernel::arch_prctl)),
    (162, 36, Host(&[])), // sync
    (186, 207, Host(&[])), // gettid
    (188, 209, Host(&[Text, Text, Source(3), Size, Int])), // setxattr
    (189, 210, Host(&[Text, Text, Source(3), Size, Int])), // lsetxattr
    (190, 211, Host(&[Int, Text, Source(3), Size, Int])), // fsetxattr
    (191, 212, Host(&[Text, Text, Sink(3), Size])), // getxattr
    (192, 213, Host(&[Text, Text, Sink(3), Size])), // lgetxattr
    (193, 214, Host(&[Int, Text, Sink(3), Size])), // fgetxattr
    (194, 215, Host(&[Text, Sink(2), Size])), // listxattr
    (195, 216, Host(&[Text, Sink(2), Size])), // llistxattr
    (196, 217, Host(&[Int, Sink(2), Size])), // flistxattr
    (197, 218, Host(&[Text, Text])), // removexattr
    (198, 219, Host(&[Text, Text])), // lremovexattr
    (199, 220, Host(&[Int, Text])), // fremovexattr
    (200, 208, Host(&[Int, Int])), // tkill
    (201, 13, Host(&[Struct(Out, Shape("l"))])), // time
    (202, 221, Own(|kernel, arguments| kernel.futex(arguments, TIME))),
    (203, 222, Own(|kernel, arguments| kernel.affinity(libc::SYS_sched_setaffinity, In, arguments))),
    (204, 223, Own(|kernel, arguments| kernel.affinity(libc::SYS_sched_getaffinity, Both, arguments))),
    (217, 202, Own(Kernel::read_folder)),
    (218, 232, As(libc::SYS_gettid, &[])), // set_tid_address
    (221, 233, Ignored), // fadvise64
    (222, 240, Own(Kernel::create_timer)),
    (223, 241, Host(&[Int, Int, Struct(In, TIMES), Struct(Out, TIMES)])), // timer_settime
    (224, 242, Host(&[Int, Struct(Out, TIMES)])), // timer_gettime
    (225, 243, Host(&[Int])), // timer_getoverrun
    (226, 244, Host(&[Int])), // timer_delete
    (228, 246, Host(&[Int, Struct(Out, TIME)])), // clock_gettime
    (229, 247, Host(&[Int, Struct(Out, TIME)])), // clock_getres
    (230, 248, Host(&[Int, Int, Struct(In, TIME), Struct(Remainder, TIME)])), // clock_nanosleep
    (231, 234, Exit), // exit_group
    (232, NONE, Host(&[Int, EVENTS, Int, Int])), // epoll_wait
    (233, NONE, Host(&[Int, Int, Int, Struct(In, EVENT)])), // epoll_ctl
    (234, 250, Host(&[Int, Int, Int])), // tgkill
    (235, 251, Host(&[Text, Struct(In, TIMES)])), // utimes
    (239, 260, Absent), // get_mempolicy
    (247, 272, Host(&[Int, Int, Struct(Out, INFO), Int, Struct(Out, USAGE)])), // waitid
    (257, 286, Own(|kernel, [folder, path, flags, mode, ..]| kernel.open(folder as i32, path, flags, mode))),
    (258, 287, Host(&[Int, Text, Int])), // mkdirat
    (259, 288, Host(&[Int, Text, Int, Int])), // mknodat
    (260, 289, Host(&[Int, Text, Int, Int, Int])), // fchownat
    (263, 292, Host(&[Int, Text, Int])), // unlinkat
    (264, 293, Host(&[Int, Text, Int, Text])), // renameat
    (265, 294, Host(&[Int, Text, Int, Text, Int])), // linkat
    (266, 295, Host(&[Text, Int, Text])), // symlinkat
    (267, 296, Own(Kernel::readlink)),
    (268, 297, Host(&[Int, Text, Int])), // fchmodat
    (269, 298, Host(&[Int, Lookup, Int])), // faccessat
    (270, 280, Host(&[Int, Bits(0), Bits(0), Bits(0), Struct(Remainder, TIME), WaitMaskPointer])), // pselect6
    (271, 281, Host(&[POLLED, Size, Struct(Remainder, TIME), WaitMask, EIGHT])), // ppoll
    (273, 300, Absent), // set_robust_list
    (275, 283, Host(&[Int, OFFSET, Int, OFFSET, Size, Int])), // splice
    (280, 304, Host(&[Int, Text, Struct(In, TIMES), Int])), // utimensat
    (281, NONE, Host(&[Int, EVENTS, Int, Int, WaitMask, EIGHT])), // epoll_pwait
    (283, 306, Host(&[Int, Int])), // timerfd_create
    (285, 309, Host(&[Int, Int, Wide, Wide])), // fallocate
    (286, 311, Host(&[Int, Int, Struct(In, TIMES), Struct(Out, TIMES)])), // timerfd_settime
    (287, 312, Host(&[Int, Struct(Out, TIMES)])), // timerfd_gettime
    (289, 313, Host(&[Int, Struct(In, MASK), EIGHT, Skip, Int])), // signalfd4
    (290, 314, Host(&[Int, Int])), // eventfd2
    (291, 315, Host(&[Int])), // epoll_create1
    (292, 316, Host(&[Int, Int, Int])), // dup3
    (293, 317, Host(&[Struct(Out, Shape("ii")), Int])), // pipe2
    (297, 322, Host(&[Int, Int, Int, Struct(In, INFO)])), // rt_tgsigqueueinfo
    (302, 325, Own(Kernel::prlimit)),
    (306, 348, Host(&[Int])), // syncfs
    (309, 302, Host(&[Struct(Out, INT), Struct(Out, INT)])), // getcpu
    (316, 357, Host(&[Int, Text, Int, Text, Int])), // renameat2
    (318, 359, Host(&[Sink(1), Size, Int])), // getrandom
    (319, 360, Host(&[Text, Int])), // memfd_create
    (326, 379, Host(&[Int, OFFSET, Int, OFFSET, Size, Int])), // copy_file_range
    (332, 383, Host(&[Int, Lookup, Int, Int, Struct(Out, STATX)])), // statx
    (334, 387, Absent), // rseq
    (435, 435, Absent), // clone3
    (436, 436, Host(&[Int, Int, Int])), // close_range
    (439, 439, Host(&[Int, Lookup, Int, Int])), // faccessat2
    (452, 452, Host(&[Int, Text, Int, Int])), // fchmodat2
    (NONE, 7, As(libc::SYS_wait4, &[Int, Struct(Both, INT), Int])), // waitpid
    (NONE, 334, As(libc::SYS_sendto, &[Int, Source(2), Size, Int])), // send
    (NONE, 336, As(libc::SYS_recvfrom, &[Int, Sink(2), Size, Int])), // recv
];

/// The calls of 64-bit targets alone.
#[rustfmt::skip]
const WIDE: &[(u64, u64, Service)] = &[
    (4, 106, Host(&[Lookup, Struct(Out, STAT)])), // stat
    (5, 108, Host(&[Int, Struct(Out, STAT)])), // fstat
    (6, 107, Host(&[Lookup, Struct(Out, STAT)])), // lstat
    (137, 99, Host(&[Lookup, Struct(Out, STATFS)])), // statfs
    (138, 100, Host(&[Int, Struct(Out, STATFS)])), // fstatfs
    (262, 291, Host(&[Int, Lookup, Struct(Out, STAT), Int])), // newfstatat
    (295, 320, Host(&[Int, Sinks(2), Size, Wide])), // preadv
    (296, 321, Host(&[Int, Sources(2), Size, Wide])), // pwritev
];

/// The calls that 32-bit PowerPC has for numbers of 64 bits, by the host's call that each stands for.
#[rustfmt::skip]
const NARROW: &[(u64, u64, Service)] = &[
    (72, 204, Own(Kernel::fcntl)),
    (9, 192, Own(|kernel, [a, b, c, d, e, pages]| kernel.mmap([a, b, c, d, e, pages << 12]))),
    (76, 193, Host(&[Text, Wide])), // truncate64
    (77, 194, Host(&[Int, Wide])), // ftruncate64
    (40, 226, Host(&[Int, Int, OFFSET, Size])), // sendfile64
    (295, 320, Own(|kernel, [file, vector, count, low, high, _]| kernel.forward(libc::SYS_preadv, &[Int, Sinks(2), Size, Size], &[file, vector, count, high << 32 | low]))),
    (296, 321, Own(|kernel, [file, vector, count, low, high, _]| kernel.forward(libc::SYS_pwritev, &[Int, Sources(2), Size, Size], &[file, vector, count, high << 32 | low]))),
    (221, 254, Ignored), // fadvise64_64
    (228, 403, Host(&[Int, Struct(Out, TIME64)])), // clock_gettime64
    (229, 406, Host(&[Int, Struct(Out, TIME64)])), // clock_getres_time64
    (230, 407, Host(&[Int, Int, Struct(In, TIME64), Struct(Remainder, TIME64)])), // clock_nanosleep_time64
    (224, 408, Host(&[Int, Struct(Out, TIMES64)])), // timer_gettime64
    (223, 409, Host(&[Int, Int, Struct(In, TIMES64), Struct(Out, TIMES64)])), // timer_settime64
    (280, 412, Host(&[Int, Text, Struct(In, TIMES64), Int])), // utimensat_time64
    (270, 413, Host(&[Int, Bits(0), Bits(0), Bits(0), Struct(Remainder, TIME64), WaitMaskPointer])), // pselect6_time64
    (271, 414, Host(&[POLLED, Size, Struct(Remainder, TIME64), WaitMask, EIGHT])), // ppoll_time64
    (128, 421, Host(&[Struct(In, MASK), Struct(Out, INFO), Struct(In, TIME64), EIGHT])), // rt_sigtimedwait_time64
    (202, 422, Own(|kernel, arguments| kernel.futex(arguments, TIME64))),
    (NONE, 249, SwapContext),
];

/// The calls that both PowerPC targets have for numbers of 64 bits.
#[rustfmt::skip]
const POWER: &[(u64, u64, Service)] = &[
    (8, 140, Own(Kernel::seek_far)),
    (137, 252, Host(&[Lookup, Skip, Struct(Out, STATFS)])), // statfs64
    (138, 253, Host(&[Int, Skip, Struct(Out, STATFS)])), // fstatfs64
];

/// The host's number for the guest's call `number`, and its service.
pub fn find(target: Target, number: u64) -> Option<(i64, Service)> {
    let tables: &[_] = match target {
        Target::X86_64 => &[COMMON, WIDE],
        Target::Ppc64le => &[COMMON, WIDE, POWER],
        Target::Ppc => &[COMMON, NARROW, POWER],
    };
    let is_it = |&&(host, power, _): &&_| number == if target == Target::X86_64 { host } else { power };
    let &(host, _, service) = tables.iter().copied().flatten().find(is_it).filter(|_| number != NONE)?;
    Some((if let As(other, _) = service { other } else { host as i64 }, service))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// The names of the calls in one of Linux's own headers, by number.
    fn names(header: &str) -> HashMap<u64, String> {
        let text = std::fs::read_to_string(header).unwrap_or_else(|error| panic!("{header}: {error}"));
        let pairs = text.lines().filter_map(|line| line.strip_prefix("#define __NR_")?.split_once(' '));
        pairs.map(|(name, number)| (number.parse().unwrap(), name.to_owned())).collect()
    }

    #[test]
    fn both_numbers_of_a_row_are_one_call_in_linuxs_headers() {
        let host = names("/usr/include/x86_64-linux-gnu/asm/unistd_64.h");
        let mut power = names("/usr/powerpc-linux-gnu/include/asm/unistd_32.h");
        power.extend(names("/usr/powerpc-linux-gnu/include/asm/unistd_64.h"));
        for (first, second, _) in [COMMON, WIDE, NARROW].concat() {
            if let (Some(name), Some(other)) = (host.get(&first), power.get(&second)) {
                assert!(other.contains(name.as_str()), "{name} is not {other}");
            } else {
                // Calls from 424 on have one number everywhere, and the newest are not in these headers.
                assert!(
                    first == NONE || second == NONE || first == second && first >= 424,
                    "{first} or {second} is no call"
                );
            }
        }
    }

    #[test]
    fn shapes_have_the_sizes_of_the_c_librarys_structures() {
        let sizes = [STAT, STATX, STATFS, USAGE].map(|shape| shape.size(Target::X86_64));
        assert_eq!(
            sizes,
            [
                size_of::<libc::stat>(),
                size_of::<libc::statx>(),
                size_of::<libc::statfs>(),
                size_of::<libc::rusage>()
            ]
        );
    }
}
