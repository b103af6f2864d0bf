//! Puts the table into the executable, without linking a second time.
//!
//! The link leaves a placeholder in a segment above all others. That segment is pointed at the end of the
//! file and enlarged. The result is an ordinary ELF file, which `strip` and `objcopy` rewrite like any other.

use object::elf;

use super::{ARENA_SECTION, TABLE_SECTION};
use crate::image::{FRAMES_SECTION, Image, Problem};

/// Where the address-sized fields lie in the headers.
struct Offsets {
    segment_offset: usize,
    segment_address: usize,
    segment_physical_address: usize,
    segment_file_size: usize,
    segment_memory_size: usize,
    section_address: usize,
    section_offset: usize,
    section_size: usize,
}

macro_rules! offsets {
    ($segment:ident, $section:ident) => {{
        use std::mem::offset_of;
        type Segment = elf::$segment<object::Endianness>;
        type Section = elf::$section<object::Endianness>;
        Offsets {
            segment_offset: offset_of!(Segment, p_offset),
            segment_address: offset_of!(Segment, p_vaddr),
            segment_physical_address: offset_of!(Segment, p_paddr),
            segment_file_size: offset_of!(Segment, p_filesz),
            segment_memory_size: offset_of!(Segment, p_memsz),
            section_address: offset_of!(Section, sh_addr),
            section_offset: offset_of!(Section, sh_offset),
            section_size: offset_of!(Section, sh_size),
        }
    }};
}

/// The file with `table` and a library's `index` of frames in it, and zeros reserved from there up to `arena_end`.
pub fn embed(
    bytes: &[u8],
    image: &Image,
    table: &[u8],
    index: &[u8],
    arena_end: u64,
) -> Result<Vec<u8>, Problem> {
    let misplaced = "the linker did not give Gimbal's table the last segment";
    let section = image.section_named(TABLE_SECTION).ok_or(misplaced)?;
    let arena = image.section_named(ARENA_SECTION).ok_or(misplaced)?;
    let last = image.segments.iter().rfind(|segment| segment.kind == elf::PT_LOAD);
    let segment = last.filter(|segment| segment.addresses.start == section.address).ok_or(misplaced)?;

    let alignment = segment.alignment.max(1);
    let offset = (bytes.len() as u64).next_multiple_of(alignment) + section.address % alignment;
    let [table_size, index_size] = [table, index].map(|part| part.len().next_multiple_of(16) as u64);
    let size = table_size + index_size;
    let mut file = bytes.to_vec();
    file.resize(offset as usize, 0);
    file.extend(table.iter().chain(index));
    file.resize((offset + size) as usize, 0);

    let width = image.target.pointer_bytes();
    let at = match width {
        8 => offsets!(ProgramHeader64, SectionHeader64),
        _ => offsets!(ProgramHeader32, SectionHeader32),
    };
    let mut fields = vec![
        (segment.header_offset + at.segment_offset, offset),
        (segment.header_offset + at.segment_file_size, size),
        (segment.header_offset + at.segment_memory_size, arena_end - section.address),
        (section.header_offset + at.section_offset, offset),
        (section.header_offset + at.section_size, table_size),
        (arena.header_offset + at.section_address, section.address + size),
        (arena.header_offset + at.section_offset, offset + size),
        (arena.header_offset + at.section_size, arena_end - section.address - size),
    ];
    if let Some(frames) = image.section_named(FRAMES_SECTION) {
        let named = image.segments.iter().find(|segment| segment.kind == elf::PT_GNU_EH_FRAME);
        let named = named.ok_or("the linker gave the index of its frames no segment")?.header_offset;
        let (address, offset) = (section.address + table_size, offset + table_size);
        fields.extend([
            (frames.header_offset + at.section_address, address),
            (frames.header_offset + at.section_offset, offset),
            (frames.header_offset + at.section_size, index_size),
            (named + at.segment_address, address),
            (named + at.segment_physical_address, address),
            (named + at.segment_offset, offset),
            (named + at.segment_file_size, index_size),
            (named + at.segment_memory_size, index_size),
        ]);
    }
    for (position, value) in fields {
        let field = &mut file[position..position + width];
        field.copy_from_slice(&value.to_le_bytes()[..width]);
        if image.target.is_big_endian() {
            field.reverse();
        }
    }
    Ok(file)
}
