//! Handing a system call to the host's kernel.
//!
//! No number of the guest reaches the kernel as a pointer. A buffer is checked to lie in the guest's window,
//! and everything else is copied.

use std::ffi::{CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::shape::Shape;
use crate::failure::{Failure, Outcome, require};
use crate::host;
use crate::kernel::Kernel;
use crate::signals::MASK;
use crate::target::Target;

/// More than any structure of the kernel has, beyond the fields that are converted.
const SLACK: usize = 512;
/// The most elements of an array: `poll` takes as many as there can be descriptors.
const LONGEST_ARRAY: u64 = 1 << 20;

/// Which way a parameter's data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    In,
    Out,
    Both,
    /// It is written also when the call is interrupted, as the time that is left is.
    Remainder,
}

/// What a parameter is. A number in it is the position of the guest's argument that gives a length.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Int,
    Long,
    Size,
    /// 64 bits, which are an aligned pair of registers on a 32-bit guest.
    Wide,
    /// An argument of the guest that the host's call lacks.
    Skip,
    /// An argument of the host's call that the guest's lacks.
    Is(i64),
    Text,
    /// A path that is looked for in the sysroot first.
    Lookup,
    /// Bytes that the kernel reads, or writes as many of as it returns.
    Source(usize),
    Sink(usize),
    /// An `iovec` of either.
    Sources(usize),
    Sinks(usize),
    /// A word that the kernel works on in place.
    Cell,
    Struct(Flow, Shape),
    Array(Flow, Shape, usize),
    /// An `fd_set`.
    Bits(usize),
    /// The signal mask with which to wait, or `pselect`'s pointer to it.
    WaitMask,
    WaitMaskPointer,
}

/// The host's form of the guest's structures at `address`.
struct Converted {
    address: u64,
    flow: Flow,
    shape: Shape,
    count: usize,
    buffer: usize,
}

/// A call that is being put together.
#[derive(Default)]
struct Request {
    /// Their bytes do not move when this grows.
    buffers: Vec<Vec<u8>>,
    converted: Vec<Converted>,
    sinks: Vec<Range<u64>>,
    waiting_mask: Option<u64>,
}

impl Request {
    /// Keeps `bytes` for the kernel, and gives their address.
    fn lend(&mut self, mut bytes: Vec<u8>) -> u64 {
        bytes.resize(bytes.len() + SLACK, 0);
        let address = bytes.as_mut_ptr() as u64;
        self.buffers.push(bytes);
        address
    }
}

/// A path for the host's kernel.
pub fn c_path(path: &Path) -> Outcome<CString> {
    CString::new(path.as_os_str().as_bytes()).map_err(|_| Failure::Errno(libc::EINVAL))
}

impl Kernel {
    /// Makes the host's system call `number`, whose `parameters` are described truly.
    pub(super) fn forward(&mut self, number: i64, parameters: &[Parameter], arguments: &[u64]) -> Outcome {
        let (mut request, mut values, mut next) = (Request::default(), Vec::new(), 0usize);
        for &parameter in parameters {
            let is_pair = matches!(parameter, Parameter::Wide) && self.cpu.target == Target::Ppc;
            next = if is_pair { next.next_multiple_of(2) + 1 } else { next };
            let value = match parameter {
                Parameter::Is(value) => value as u64,
                _ if is_pair => arguments[next - 1] << 32 | arguments[next],
                _ => self.pass(&mut request, parameter, arguments[next], arguments)?,
            };
            values.extend((!matches!(parameter, Parameter::Skip)).then_some(value));
            next += usize::from(!matches!(parameter, Parameter::Is(_)));
        }
        // SAFETY: each pointer is null, a buffer of `request`, or inside the guest's window with its length.
        let result =
            unsafe { host::call(number, std::array::from_fn(|at| values.get(at).copied().unwrap_or(0))) };
        self.take_answers(request, &result)?;
        result
    }

    fn pass(
        &mut self,
        request: &mut Request,
        parameter: Parameter,
        value: u64,
        arguments: &[u64],
    ) -> Outcome {
        use Parameter::*;
        Ok(match parameter {
            Int => value as i32 as u64,
            Long => self.cpu.target.signed(value),
            Size | Wide | Skip | Is(_) => value,
            _ if value == 0 => 0,
            Text => request.lend(self.memory.string(value)?.into_bytes()),
            Lookup => request.lend(c_path(&self.lookup(value)?)?.into_bytes()),
            Source(length) => self.memory.data.locate(value, arguments[length])?,
            Sink(length) => self.pass_sink(request, value, arguments[length])?,
            Sources(count) => self.pass_vector(request, value, arguments[count], false)?,
            Sinks(count) => self.pass_vector(request, value, arguments[count], true)?,
            Cell => self.memory.data.locate(value, 4)?,
            Struct(flow, shape) => self.pass_structures(request, value, flow, shape, 1)?,
            Array(flow, shape, count) => {
                self.pass_structures(request, value, flow, shape, arguments[count])?
            }
            Bits(count) => {
                let words = arguments[count].div_ceil(8 * self.cpu.target.word() as u64);
                self.pass_structures(
                    request,
                    value,
                    Flow::Both,
                    Shape("i"),
                    words * self.cpu.target.word() as u64 / 4,
                )?
            }
            WaitMask => {
                request.waiting_mask = Some(self.read_mask(value)?);
                self.pass_structures(request, value, Flow::In, MASK, 1)?
            }
            WaitMaskPointer => {
                let mask = self.pass(request, WaitMask, self.memory.word(value, 0)?, arguments)?;
                request.lend([mask, 8].map(u64::to_ne_bytes).concat())
            }
        })
    }

    fn pass_sink(&self, request: &mut Request, address: u64, length: u64) -> Outcome {
        let located = self.memory.data.locate(address, length)?;
        request.sinks.push(address..address + length);
        Ok(located)
    }

    fn pass_vector(&self, request: &mut Request, address: u64, count: u64, is_sink: bool) -> Outcome {
        require(count <= libc::UIO_MAXIOV as u64, libc::EINVAL)?;
        let mut bytes = Vec::new();
        for index in 0..count {
            let (start, length) =
                (self.memory.word(address, 2 * index)?, self.memory.word(address, 2 * index + 1)?);
            let start = if is_sink {
                self.pass_sink(request, start, length)
            } else {
                self.memory.data.locate(start, length)
            };
            bytes.extend([start?, length].map(u64::to_ne_bytes).concat());
        }
        Ok(request.lend(bytes))
    }

    fn pass_structures(
        &self,
        request: &mut Request,
        address: u64,
        flow: Flow,
        shape: Shape,
        count: u64,
    ) -> Outcome {
        require(count <= LONGEST_ARRAY, libc::EINVAL)?;
        let (target, count) = (self.cpu.target, count as usize);
        let size = shape.size(target);
        let given = if flow == Flow::Out {
            vec![0; count * size]
        } else {
            self.memory.read(address, count * size)?
        };
        request.converted.push(Converted { address, flow, shape, count, buffer: request.buffers.len() });
        Ok(request.lend(given.chunks(size).flat_map(|one| shape.to_host(target, one)).collect()))
    }

    /// Gives the guest what the kernel wrote.
    fn take_answers(&mut self, request: Request, result: &Outcome) -> Outcome<()> {
        let is_interrupted = *result == Err(Failure::Errno(libc::EINTR));
        self.signals.waiting_mask = request.waiting_mask.filter(|_| is_interrupted);
        let mut left = *result.as_ref().unwrap_or(&0);
        for sink in request.sinks {
            let length = left.min(sink.end - sink.start);
            left -= length;
            if length > 0 {
                self.memory.written(sink.start..sink.start + length);
            }
        }
        for Converted { address, flow, shape, count, buffer } in request.converted {
            if flow != Flow::In && (result.is_ok() || flow == Flow::Remainder && is_interrupted) {
                let answers = request.buffers[buffer].chunks(shape.size(Target::X86_64)).take(count);
                let bytes: Vec<_> = answers.flat_map(|one| shape.to_guest(self.cpu.target, one)).collect();
                self.memory.write(address, &bytes)?;
            }
        }
        Ok(())
    }

    /// The path that the guest has at `address`.
    pub(super) fn path(&self, address: u64) -> Outcome<PathBuf> {
        Ok(OsStr::from_bytes(self.memory.string(address)?.as_bytes()).into())
    }

    /// The file that the guest means by the path at `address`.
    pub(super) fn lookup(&self, address: u64) -> Outcome<PathBuf> {
        let path = self.path(address)?;
        Ok(if super::proc::is_own(&path, "exe") {
            self.executable.clone()
        } else {
            self.launch.in_sysroot(&path)
        })
    }
}
