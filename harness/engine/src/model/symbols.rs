//! Names the functions and source lines of one ELF file.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use gimbal_toolchain::Item;
use object::{Object, ObjectSegment, ObjectSymbol, ReadCache, SegmentFlags, SymbolKind};

/// One file's code. A file that cannot be read has no names, which costs a profile nothing else.
#[derive(Default)]
pub(crate) struct Symbols {
    /// The executable segments: link addresses, and the offset in the file.
    segments: Vec<(Range<u64>, u64)>,
    /// In address order. The names are still mangled.
    functions: Vec<(Range<u64>, String)>,
    lines: Option<Loader>,
}

impl Symbols {
    /// Reads `path`, and the separate debug file that its build ID names. The C library's line table there
    /// takes longer to unpack than a short run takes, so only the program's own is read.
    pub fn read(path: &Path, is_program: bool) -> Self {
        let mut symbols = Self::default();
        let mut has_lines = false;
        let mut debug_file = None;
        with_elf(path, |file| {
            let executable =
                |flags| matches!(flags, SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0);
            let segments = file.segments().filter(|segment| executable(segment.flags()));
            let span = |address: u64, size| address..address.saturating_add(size);
            symbols.segments =
                segments.map(|part| (span(part.address(), part.size()), part.file_range().0)).collect();
            symbols.functions = functions(file);
            has_lines = file.has_debug_symbols();
            debug_file = file.build_id().ok().flatten().and_then(debug_file_for).filter(|_| !has_lines);
        });
        if let Some(debug_file) = &debug_file {
            with_elf(debug_file, |file| symbols.functions.extend(functions(file)));
        }
        let line_file = if has_lines { Some(path) } else { debug_file.as_deref().filter(|_| is_program) };
        symbols.lines = line_file.and_then(|path| Loader::new(path).ok());
        symbols.sort();
        symbols
    }

    /// Adds the functions that a stabilized program lists, which outlive `strip`.
    pub fn add(&mut self, items: &[Item]) {
        let unnamed = items.iter().filter(|item| self.function(item.address).is_none());
        let added: Vec<_> =
            unnamed.map(|item| (item.address..item.address + item.size, item.name.clone())).collect();
        self.functions.extend(added);
        self.sort();
    }

    /// Of several names for one function, keeps the one that a programmer would call it by.
    fn sort(&mut self) {
        let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
        let key = |(range, name): &(Range<u64>, String)| {
            (range.start, range.is_empty(), underscores(name), name.len())
        };
        self.functions.sort_by(|left, right| (key(left), &left.1).cmp(&(key(right), &right.1)));
        self.functions.dedup_by_key(|(range, _)| range.start);
    }

    /// The link address of the lowest executable segment.
    pub fn code_start(&self) -> u64 {
        self.segments.iter().map(|(range, _)| range.start).min().unwrap_or(0)
    }

    /// Whether the link address `address` lies in the file's code.
    pub fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|(range, _)| range.contains(&address))
    }

    /// The link address of the code at `offset` in the file.
    pub fn address_at(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|(range, start)| {
            Some(range.start.checked_add(offset.checked_sub(*start)?)?)
                .filter(|address| range.contains(address))
        })
    }

    /// The number of the function that holds `address`. The gaps between symbols belong to none.
    pub fn function(&self, address: u64) -> Option<usize> {
        let index = self.functions.partition_point(|(range, _)| range.start <= address).checked_sub(1)?;
        self.functions[index].0.contains(&address).then_some(index)
    }

    /// The demangled name of the function numbered `index`, and where it starts.
    pub fn name(&self, index: usize) -> (String, u64) {
        let (range, name) = &self.functions[index];
        let name = name.split('@').next().unwrap_or(name);
        let is_mangled = name.starts_with("_Z");
        let name = if is_mangled { addr2line::demangle_auto(name.into(), None) } else { name.into() };
        (name.into_owned(), range.start)
    }

    /// The source file and line of the instruction at `address`.
    pub fn line(&self, address: u64) -> Option<(&str, u32)> {
        let location = self.lines.as_ref()?.find_location(address).ok()??;
        Some((location.file?, location.line?))
    }

    /// Likewise, but for code that was inlined from a system header, such as `std::vector`'s, the line that
    /// the programmer wrote.
    pub fn written_line(&self, address: u64) -> Option<(&str, u32)> {
        let is_system = |file: &str| {
            ["/usr/include/", "/include/c++/", "/lib/gcc", "/lib/clang/"]
                .iter()
                .any(|part| file.contains(part))
        };
        let mut frames = self.lines.as_ref()?.find_frames(address).ok()?;
        let locations = std::iter::from_fn(|| frames.next().ok()??.location);
        let mut lines = locations.filter_map(|location| Some((location.file?, location.line?)));
        lines.find(|(file, _)| !is_system(file)).or_else(|| self.line(address))
    }
}

type Elf<'data> = object::File<'data, &'data ReadCache<File>>;

fn with_elf(path: &Path, read: impl FnOnce(&Elf)) {
    let Ok(file) = File::open(path) else { return };
    if let Ok(elf) = object::File::parse(&ReadCache::new(file)) {
        read(&elf);
    }
}

fn functions(file: &Elf) -> Vec<(Range<u64>, String)> {
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let defined = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    let entry = |symbol: object::Symbol<_>| {
        let name = String::from_utf8_lossy(symbol.name_bytes().ok()?).into_owned();
        Some((symbol.address()..symbol.address().checked_add(symbol.size())?, name))
    };
    defined.filter(|symbol| !symbol.is_undefined()).filter_map(entry).collect()
}

fn debug_file_for(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = PathBuf::from(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug"));
    fs::exists(&path).ok()?.then_some(path)
}
