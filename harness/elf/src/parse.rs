//! Reads an ELF file into an [`Image`].

use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{Endianness, elf};

use crate::name_from_bytes as text;
use crate::outline::damaged;
use crate::{Image, Outline, Problem, Relocation, Search, Section, Symbol, Target, sections};

/// What the dynamic section says.
#[derive(Default)]
struct Dynamic<'a> {
    libraries: Vec<&'a str>,
    search: Search,
    hooks: Vec<u64>,
}

impl<'a> Image<'a> {
    /// Reads the file whose contents are `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Problem> {
        let outline = Outline::parse(bytes)?;
        let target = outline.target.ok_or("it is not a program for x86_64, ppc64le or ppc")?;
        let mut image = match target.pointer_bytes() {
            8 => read::<elf::FileHeader64<Endianness>>(bytes, outline, target),
            _ => read::<elf::FileHeader32<Endianness>>(bytes, outline, target),
        }
        .map_err(damaged)?;
        image.index_sections();
        Ok(image)
    }
}

fn read<Elf: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
    outline: Outline,
    target: Target,
) -> object::Result<Image<'_>> {
    let header = Elf::parse(bytes)?;
    let endian = header.endian()?;
    let table = header.sections(endian, bytes)?;
    let symbols = read_symbols(&table, endian, bytes, elf::SHT_SYMTAB)?;
    let mut exports = read_symbols(&table, endian, bytes, elf::SHT_DYNSYM)?;
    let imports =
        exports.iter().filter(|symbol| symbol.section.is_none()).map(|symbol| symbol.name).collect();
    exports.retain(|symbol| symbol.section.is_some() && !symbol.local);
    let sections = read_sections(header, &table, bytes, symbols.len())?;
    let functions = symbols.iter().filter(|symbol| symbol.is_function() && !symbol.is_cold_part());
    let headers = header.program_headers(endian, bytes)?;
    let mut with_contents = headers.iter().filter(|segment| segment.file_range(endian).1 > 0);
    let interpreter = with_contents.find_map(|segment| segment.interpreter(endian, bytes).transpose());
    let Dynamic { libraries, search, hooks } = read_dynamic(&table, endian, bytes)?;
    Ok(Image {
        target,
        interpreter: interpreter.transpose()?.map(text),
        libraries,
        search,
        hooks,
        stabilized_library: sections.iter().any(|section| section.name == sections::FRAMES),
        outline,
        imports,
        got: sections.iter().position(|section| section.name == ".got"),
        function_starts: functions.map(|symbol| symbol.address).collect(),
        sections,
        symbols,
        exports,
        loaded: Vec::new(),
    })
}

fn read_sections<'a, Elf: FileHeader>(
    header: &Elf,
    table: &SectionTable<'a, Elf>,
    bytes: &'a [u8],
    symbol_count: usize,
) -> object::Result<Vec<Section<'a>>> {
    let endian = header.endian()?;
    let mut sections = Vec::with_capacity(table.len());
    for section in table.iter() {
        sections.push(Section {
            name: text(table.section_name(endian, section)?),
            flags: section.sh_flags(endian).into(),
            address: section.sh_addr(endian).into(),
            size: section.sh_size(endian).into(),
            alignment: section.sh_addralign(endian).into().max(1),
            bytes: section.data(endian, bytes)?,
            offset: section.sh_offset(endian).into(),
            ..Section::default()
        });
    }
    for (index, section) in table.iter().enumerate() {
        let Some((entries, _)) = section.rela(endian, bytes)? else { continue };
        let relocations = entries.iter().map(|entry| Relocation {
            site: entry.r_offset(endian).into(),
            kind: entry.r_type(endian, false),
            symbol: entry.r_sym(endian, false) as usize,
            addend: entry.r_addend(endian).into(),
        });
        if sections[index].is_loaded() {
            sections[index].loader_relocations = relocations.collect();
            continue;
        }
        let patched = sections.get_mut(section.sh_info(endian) as usize);
        let Some(patched) = patched.filter(|patched| patched.is_loaded()) else { continue };
        // Type 0 is "none" on every machine.
        patched
            .relocations
            .extend(relocations.filter(|entry| entry.kind != 0 && entry.symbol < symbol_count));
        patched.relocations.sort_by_key(|relocation| relocation.site);
    }
    Ok(sections)
}

fn read_symbols<'a, Elf: FileHeader>(
    sections: &SectionTable<'a, Elf>,
    endian: Elf::Endian,
    bytes: &'a [u8],
    kind: u32,
) -> object::Result<Vec<Symbol<'a>>> {
    let table = sections.symbols(endian, bytes, kind)?;
    let symbols = table.enumerate().map(|(index, symbol)| {
        let section = table.symbol_section(endian, symbol, index)?.map(|section| section.0);
        Ok(Symbol {
            name: text(table.symbol_name(endian, symbol)?),
            index: index.0,
            kind: symbol.st_type(),
            local: symbol.is_local(),
            other: symbol.st_other(),
            address: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            section: section.filter(|&section| section < sections.len()),
        })
    });
    symbols.collect()
}

fn read_dynamic<'a, Elf: FileHeader>(
    sections: &SectionTable<'a, Elf>,
    endian: Elf::Endian,
    bytes: &'a [u8],
) -> object::Result<Dynamic<'a>> {
    let mut dynamic = Dynamic::default();
    let Some((entries, link)) = sections.dynamic(endian, bytes)? else { return Ok(dynamic) };
    let strings = sections.strings(endian, bytes, link)?;
    for entry in entries {
        let string = || entry.string(endian, strings).map(text);
        match entry.tag32(endian) {
            Some(elf::DT_NEEDED) => dynamic.libraries.push(string()?),
            Some(elf::DT_RPATH) => dynamic.search.older = Some(string()?.to_owned()),
            Some(elf::DT_RUNPATH) => dynamic.search.newer = Some(string()?.to_owned()),
            Some(elf::DT_INIT | elf::DT_FINI) => dynamic.hooks.push(entry.d_val(endian).into()),
            _ => {}
        }
    }
    Ok(dynamic)
}
