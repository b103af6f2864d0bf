//! What Linux does in `execve`: maps a program and its dynamic loader, and makes their stack.

mod elf;
mod stack;

use std::os::fd::AsFd;
use std::path::Path;

use gimbal_elf::Segment;

pub use self::elf::Image;
use crate::failure::{Failure, Outcome};
use crate::guard::{Backing, PAGE, Protection};
use crate::launch::Launch;
use crate::memory::{Memory, Placement, page_of};

/// A program that is ready to start.
pub struct Loaded {
    pub entry: u64,
    pub stack: u64,
    /// The address of the program's lowest executable segment.
    pub code_start: u64,
    /// The first page after the program.
    pub program_break: u64,
}

/// Loads `program`, which is the file that `launch` names.
pub fn load(memory: &mut Memory, program: &Image, launch: &Launch) -> Outcome<Loaded> {
    let bias = map_image(memory, program, Placement::Near(memory.target.program_base()))?;
    let top = stack::allocate(memory, program.has_executable_stack())?;
    let (entry, loader_bias) = match program.interpreter()? {
        Some(path) => load_interpreter(memory, &launch.in_sysroot(&path))?,
        None => (program.outline.entry.wrapping_add(bias), 0),
    };
    Ok(Loaded {
        entry,
        stack: stack::fill(memory, top, launch, program, bias, loader_bias)?,
        code_start: program.outline.code_start().map_or(0, |start| start.wrapping_add(bias)),
        program_break: program.pages().end.wrapping_add(bias),
    })
}

/// Gives the loader's entry point and bias.
fn load_interpreter(memory: &mut Memory, path: &Path) -> Outcome<(u64, u64)> {
    let loader = Image::open(path, &mut *memory.guard)?;
    if loader.target != memory.target {
        return Err(format!("its loader {} is not for {}", path.display(), memory.target.name()).into());
    }
    let bias = map_image(memory, &loader, Placement::Near(0))?;
    Ok((loader.outline.entry.wrapping_add(bias), bias))
}

/// Maps `image`, by `placement` if it can move, and gives what was added to its addresses.
fn map_image(memory: &mut Memory, image: &Image, placement: Placement) -> Outcome {
    let pages = image.pages();
    let placement = if image.outline.is_movable() { placement } else { Placement::At(pages.start) };
    let mapped = memory.place(placement, pages.end - pages.start).and_then(|placed| {
        let bias = placed.start.wrapping_sub(pages.start);
        image.segments.iter().try_for_each(|segment| map_segment(memory, image, segment, bias))?;
        Ok(bias)
    });
    mapped.map_err(|failure| match failure {
        Failure::Errno(errno) => {
            let (path, error) = (image.path.display(), std::io::Error::from_raw_os_error(errno));
            format!("cannot map {path} at {:#x}: {error}", pages.start).into()
        }
        other => other,
    })
}

fn map_segment(memory: &mut Memory, image: &Image, segment: &Segment, bias: u64) -> Outcome<()> {
    let Segment { addresses, offsets, flags, .. } = segment;
    // ELF has the bits of reading and executing the other way round.
    let protection = Protection((flags & libc::PF_R) >> 2 | flags & libc::PF_W | (flags & libc::PF_X) << 2);
    let [start, end] = [addresses.start, addresses.end].map(|address| address.wrapping_add(bias));
    let file_end = start + (offsets.end - offsets.start);
    let mut zeros = page_of(start)..end.next_multiple_of(PAGE);
    if !offsets.is_empty() {
        zeros.start = file_end.next_multiple_of(PAGE);
        let backing = Backing { file: image.file.as_fd(), offset: page_of(offsets.start) };
        memory.map(page_of(start)..zeros.start, protection, libc::MAP_PRIVATE, Some(backing))?;
        if end > file_end && file_end < zeros.start {
            memory.patch(file_end, &vec![0; (zeros.start - file_end) as usize])?;
        }
    }
    if zeros.is_empty() { Ok(()) } else { memory.allocate(zeros, protection) }
}

/// Puts the engine's own `code` on a page, and gives its address.
pub fn map_own_code(memory: &mut Memory, code: &[u8]) -> Outcome {
    let pages = memory.place(Placement::Near(0), PAGE)?;
    memory.allocate(pages.clone(), Protection::READ_EXECUTE)?;
    memory.patch(pages.start, code)?;
    memory.own_page = Some(pages.start);
    Ok(pages.start)
}
