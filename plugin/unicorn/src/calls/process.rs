//! System calls about the process that need more than a row of the table.

use std::ffi::CString;

use libc::{CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID, CLONE_PARENT_SETTID, CLONE_VFORK, CLONE_VM, EINVAL};

use super::forward::Flow::{self, In, Out};
use super::forward::Parameter::*;
use super::forward::c_path;
use super::proc;
use super::shape::Shape;
use crate::arch::x86_64::segment_base;
use crate::failure::{Failure, Outcome, require};
use crate::host;
use crate::kernel::Kernel;
use crate::target::Target;

impl Kernel {
    pub(super) fn fork(&mut self, _: [u64; 6]) -> Outcome {
        self.clone_process([libc::SIGCHLD as u64, 0, 0, 0, 0, 0])
    }

    /// As under QEMU, `vfork` is `fork`.
    pub(super) fn clone_process(&mut self, [flags, stack, parent_id, fourth, fifth, _]: [u64; 6]) -> Outcome {
        const KNOWN: i32 = libc::CSIGNAL
            | CLONE_VM
            | CLONE_VFORK
            | CLONE_PARENT_SETTID
            | CLONE_CHILD_SETTID
            | CLONE_CHILD_CLEARTID;
        let has = |flag: i32| flags as i32 & flag != 0;
        if has(CLONE_VM) && !has(CLONE_VFORK) {
            return Err(Failure::unknown("threads"));
        } else if has(!KNOWN) {
            return Err(Failure::unknown(format!("clone with the flags {flags:#x}")));
        }
        let child = self.forward(libc::SYS_clone, &[Size], &[flags & libc::CSIGNAL as u64])?;
        if child == 0 && stack != 0 {
            self.cpu.set(self.roles.stack, stack);
        }
        let child_id = if self.cpu.target == Target::X86_64 { fourth } else { fifth };
        let (wanted, address, id) = match child {
            0 => (has(CLONE_CHILD_SETTID), child_id, std::process::id().into()),
            _ => (has(CLONE_PARENT_SETTID), parent_id, child),
        };
        if wanted {
            // Linux ignores a bad address here too.
            let _ = self.memory.set_number(address, 4, id);
        }
        Ok(child)
    }

    /// As under QEMU, the new program runs on the host's own processor.
    pub(super) fn execve(&mut self, [path, arguments, variables, ..]: [u64; 6]) -> Outcome {
        let path = Some(self.path(path)?).filter(|path| !proc::is_own(path, "exe"));
        let path = path.unwrap_or_else(|| self.executable.clone());
        // A search of `PATH` tries many files that are not there.
        path.metadata()?;
        self.memory.guard.exec(&path)?;
        let (path, lists) = (c_path(&path)?, [self.strings(arguments)?, self.strings(variables)?]);
        let pointers =
            |list: &Vec<CString>| list.iter().map(|string| string.as_ptr() as u64).chain([0]).collect();
        let [arguments, variables]: [Vec<u64>; 2] = lists.each_ref().map(pointers);
        let arguments = [path.as_ptr() as u64, arguments.as_ptr() as u64, variables.as_ptr() as u64, 0, 0, 0];
        // SAFETY: the kernel only reads these strings and lists, each of which ends with a zero.
        unsafe { host::call(libc::SYS_execve, arguments) }
    }

    fn strings(&self, list: u64) -> Outcome<Vec<CString>> {
        let pointers = (0..).map(|index| if list == 0 { Ok(0) } else { self.memory.word(list, index) });
        pointers.take_while(|pointer| *pointer != Ok(0)).map(|pointer| self.memory.string(pointer?)).collect()
    }

    pub(super) fn uname(&mut self, arguments @ [names, ..]: [u64; 6]) -> Outcome {
        const MACHINE: u64 = 4 * 65;
        self.forward(libc::SYS_uname, &[Struct(Out, Shape("390b"))], &arguments)?;
        self.memory.write(names + MACHINE, &[self.cpu.target.name().as_bytes(), b"\0"].concat()).map(|()| 0)
    }

    /// Limits of memory would be the engine's, so they are ignored, as under QEMU.
    pub(super) fn prlimit(&mut self, [process, resource, new, old, ..]: [u64; 6]) -> Outcome {
        const LIMIT: Shape = Shape("qq");
        let is_memory = matches!(resource as u32, libc::RLIMIT_AS | libc::RLIMIT_DATA | libc::RLIMIT_STACK);
        let arguments = [process, resource, if is_memory { 0 } else { new }, old];
        self.forward(libc::SYS_prlimit64, &[Int, Int, Struct(In, LIMIT), Struct(Out, LIMIT)], &arguments)
    }

    pub(super) fn affinity(
        &mut self,
        number: i64,
        flow: Flow,
        [process, size, set, ..]: [u64; 6],
    ) -> Outcome {
        let parameters = [Int, Size, Array(flow, Shape("i"), 3)];
        self.forward(number, &parameters, &[process, size & !3, set, size / 4])
    }

    pub(super) fn prctl(&mut self, [option, argument, ..]: [u64; 6]) -> Outcome {
        use libc::*;
        let parameter = match option as i32 {
            PR_SET_PDEATHSIG | PR_GET_DUMPABLE | PR_SET_DUMPABLE | PR_CAPBSET_READ => Size,
            PR_SET_NO_NEW_PRIVS | PR_GET_NO_NEW_PRIVS | PR_SET_THP_DISABLE | PR_GET_THP_DISABLE => Size,
            PR_SET_NAME => Text,
            PR_GET_NAME => Struct(Out, Shape("16b")),
            PR_SET_VMA => return Ok(0),
            other => return Err(Failure::unknown(format!("prctl's option {other}"))),
        };
        self.forward(SYS_prctl, &[Int, parameter], &[option, argument])
    }

    /// Other codes ask about features that this processor lacks.
    pub(super) fn arch_prctl(&mut self, [code, address, ..]: [u64; 6]) -> Outcome {
        const SET_GS: u64 = 0x1001;
        const SET_FS: u64 = 0x1002;
        const GET_FS: u64 = 0x1003;
        const GET_GS: u64 = 0x1004;
        match code {
            SET_FS | SET_GS => self.cpu.set(segment_base(code == SET_FS), address),
            GET_FS | GET_GS => {
                self.memory.set_number(address, 8, self.cpu.get(segment_base(code == GET_FS)))?
            }
            _ => return Err(Failure::Errno(EINVAL)),
        }
        Ok(0)
    }

    pub(super) fn create_timer(&mut self, arguments: [u64; 6]) -> Outcome {
        let parameters = [Int, Struct(In, Shape("piii")), Struct(Out, Shape("i"))];
        self.forward(libc::SYS_timer_create, &parameters, &arguments)
    }

    /// The host's futexes serve, since they also work between processes that share memory.
    pub(super) fn futex(&mut self, mut arguments: [u64; 6], time: Shape) -> Outcome {
        let (operation, last) = (arguments[1] as i32 & libc::FUTEX_CMD_MASK, arguments[5]);
        let (fourth, fifth) = match operation {
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
                if self.cpu.target == Target::Ppc {
                    arguments[2] = (arguments[2] as u32).swap_bytes().into();
                }
                (Struct(In, time), Is(0))
            }
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => (Is(0), Is(0)),
            // Adding zero is how Gimbal's runtime asks whether a word can be written.
            libc::FUTEX_WAKE_OP if last >> 28 == libc::FUTEX_OP_ADD as u64 && last >> 12 & 0xfff == 0 => {
                (Int, Cell)
            }
            other => return Err(Failure::unknown(format!("futex's operation {other}"))),
        };
        require(arguments[0] != 0, libc::EFAULT)?;
        self.forward(libc::SYS_futex, &[Cell, Int, Int, fourth, fifth, Is(last as i32 as i64)], &arguments)
    }
}
