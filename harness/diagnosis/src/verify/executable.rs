//! What the ELF file says about the program. Addresses are those of the link.
//!
//! Places, sizes and alignments come from the linker's map, which `gimbal cc` keeps. The inventory also gives
//! names, the reasons that it claims for what stays put, and which generation an address belongs to.

use std::fs;
use std::ops::Range;
use std::path::Path;

use gimbal_elf::{Image, Section, Symbol, demangle, hull};
use gimbal_engine::Error;
use gimbal_engine::emulation::Guest;
use gimbal_machine::observer::Map;
use gimbal_toolchain::{Inventory, Item, Program, Target, UnitKind};

const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "realloc", "free"];
const ALIGNING_ALLOCATORS: [&str; 3] = ["memalign", "aligned_alloc", "posix_memalign"];
/// A program that calls one of these may run threads on stacks that it placed itself.
const STACK_SUPPLIERS: [&str; 2] = ["pthread_attr_setstack", "pthread_attr_setstackaddr"];
const DATA_SECTIONS: [&str; 5] = [".data", ".bss", ".rodata", ".sdata", ".sbss"];

/// A section, which moves as a whole if at all.
pub struct Unit {
    pub section: String,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    /// Empty for data.
    pub code: Vec<u8>,
}

impl Unit {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

/// The index of the unit that holds `address`, among `units` in address order.
pub fn unit_at(units: &[Unit], address: u64) -> Option<usize> {
    let index = units.partition_point(|unit| unit.address <= address).checked_sub(1)?;
    units[index].range().contains(&address).then_some(index)
}

/// The first of `items`, which are in address order, that overlaps `range`.
pub fn item_in(items: &[Item], range: Range<u64>) -> Option<&Item> {
    let index = items.partition_point(|item| item.address + item.size <= range.start);
    items.get(index).filter(|item| item.address < range.end)
}

/// The program under test.
pub struct Executable {
    pub target: Target,
    pub map: Map,
    /// The start of the lowest executable segment, by which the plugin tells the load address.
    pub code_start: u64,
    /// In a stabilized program each has one function; otherwise they are all of its code.
    pub functions: Vec<Unit>,
    /// Likewise for data.
    pub globals: Vec<Unit>,
    /// The names of functions.
    pub function_names: Vec<Item>,
    /// The names of globals.
    pub global_names: Vec<Item>,
    /// The linker's tables of stubs.
    pub stubs: Vec<Range<u64>>,
    /// The zero-filled end of the image, which holds nothing that the linker placed.
    pub spare: Range<u64>,
    /// Those of the map's allocators that take an alignment.
    pub aligning_allocators: Vec<u64>,
    pub supplies_stacks: bool,
    pub has_own_allocator: bool,
    /// The addresses for generations of code, and how many share them equally.
    generations: Option<(Range<u64>, u64)>,
}

fn extent(section: &Section) -> Range<u64> {
    section.address..section.end()
}

impl Executable {
    pub fn read(guest: &Guest) -> Result<Self, Error> {
        Self::read_file(&guest.path, &guest.program)
    }

    /// Reads the executable or library at `path`.
    pub fn read_file(path: &Path, program: &Program) -> Result<Self, Error> {
        let bytes = fs::read(path).map_err(Error::file(path))?;
        let file = Image::parse(&bytes)
            .map_err(|error| Error::Refused(format!("cannot read {}: {error}", path.display())))?;
        Ok(Self::of(&file, &bytes, program.inventory.clone()))
    }

    fn of(file: &Image, bytes: &[u8], inventory: Option<Inventory>) -> Self {
        let (functions, globals) = match &inventory {
            Some(inventory) => listed_units(file, bytes, inventory),
            None => (
                units(file, |name| name == ".text" || name.starts_with(".text.")),
                units(file, |name| DATA_SECTIONS.iter().any(|prefix| name.starts_with(prefix))),
            ),
        };
        let named = |name| file.section_named(name).map(extent);
        let image = file.outline.addresses();
        let aligning_allocators = entries(file, &ALIGNING_ALLOCATORS);
        let map = Map {
            text: hull(file.outline.code_sections.iter().flatten().cloned()),
            functions: hull(functions.iter().map(Unit::range)),
            runtime: named(".gimbal.text").unwrap_or_default(),
            entry: file.outline.entry,
            allocators: [entries(file, &ALLOCATORS), aligning_allocators.clone()].concat(),
            image: image.clone(),
        };
        let generations =
            inventory.as_ref().map(|inventory| (inventory.code_arena.clone(), inventory.generations));
        let inventory = inventory
            .unwrap_or_else(|| Inventory { functions: function_symbols(file), ..Inventory::default() });
        Self {
            target: file.target,
            code_start: file.outline.code_start().unwrap_or(0),
            stubs: [".plt", ".plt.got", ".plt.sec"].into_iter().filter_map(named).collect(),
            spare: named(".gimbal.arena").map_or(image.end, |arena| arena.start)..image.end,
            supplies_stacks: file.imports.iter().any(|name| STACK_SUPPLIERS.contains(name)),
            has_own_allocator: inventory.own_allocator,
            function_names: inventory.functions,
            global_names: inventory.globals,
            map,
            functions,
            globals,
            aligning_allocators,
            generations,
        }
    }

    pub fn is_stabilized(&self) -> bool {
        self.generations.is_some()
    }

    /// Whether `instruction` is in the file but in none of its functions' sections, as the start-up code is.
    /// That has globals too, which every program would otherwise be found to use.
    pub fn is_glue(&self, instruction: u64) -> bool {
        self.map.text.contains(&instruction) && unit_at(&self.functions, instruction).is_none()
    }

    /// How many layouts of the code there is room for.
    pub fn generation_count(&self) -> u64 {
        self.generations.as_ref().map_or(0, |&(_, count)| count)
    }

    /// The generation that a copy at `address` belongs to.
    pub fn generation(&self, address: u64) -> Option<u64> {
        let (arena, count) = self.generations.as_ref().filter(|(arena, _)| arena.contains(&address))?;
        (address - arena.start).checked_div((arena.end - arena.start).checked_div(*count)?)
    }

    /// What to call a unit, given the names of its kind.
    pub fn name(names: &[Item], unit: &Unit) -> String {
        item_in(names, unit.range()).map_or_else(|| unit.section.clone(), |item| item.name.clone())
    }
}

/// A stabilized program's functions and globals.
fn listed_units(file: &Image, bytes: &[u8], inventory: &Inventory) -> (Vec<Unit>, Vec<Unit>) {
    let (mut functions, mut globals) = (Vec::new(), Vec::new());
    for &gimbal_toolchain::Unit { address, size, alignment, kind } in &inventory.units {
        let unit = |section, code| Unit {
            section: format!("{section} at {address:#x}"),
            address,
            size,
            alignment,
            code,
        };
        let code =
            || file.outline.segments.iter().find_map(|segment| bytes.get(segment.place(address, size)?));
        match kind {
            UnitKind::Code => functions.extend(code().map(|code| unit(".text", code.to_vec()))),
            UnitKind::Constant => globals.push(unit(".rodata", Vec::new())),
            UnitKind::Variable => globals.push(unit(".data", Vec::new())),
        }
    }
    (functions, globals)
}

fn units(file: &Image, is_wanted: impl Fn(&str) -> bool) -> Vec<Unit> {
    let unit = |section: &Section| Unit {
        section: section.name.to_owned(),
        address: section.address,
        size: section.end() - section.address,
        alignment: section.alignment,
        code: if section.is_code() { section.bytes.to_vec() } else { Vec::new() },
    };
    let wanted = file.sections.iter().filter(|section| is_wanted(section.name) && section.size > 0);
    let mut units: Vec<_> = wanted.map(unit).collect();
    units.sort_by_key(|unit| unit.address);
    units
}

/// Where the functions with these `names` are entered. On ppc64le a call within the file skips two words.
fn entries(file: &Image, names: &[&str]) -> Vec<u64> {
    let defined = file.definitions().filter(|symbol| !symbol.is_indirect() && names.contains(&symbol.name));
    let skipped = if file.target == Target::Ppc64le { 8 } else { 0 };
    let mut entries: Vec<_> =
        defined.flat_map(|symbol| [symbol.address, symbol.address.wrapping_add(skipped)]).collect();
    entries.sort_unstable();
    entries.dedup();
    entries
}

fn function_symbols(file: &Image) -> Vec<Item> {
    let functions = file.symbols.iter().filter(|symbol| symbol.is_function() && symbol.size > 0);
    let item = |symbol: &Symbol| Item {
        name: demangle(symbol.name),
        address: symbol.address,
        size: symbol.addresses().end - symbol.address,
        alignment: 1,
        pinned: None,
    };
    let mut items: Vec<_> = functions.map(item).collect();
    items.sort_by_key(|item| item.address);
    items
}
