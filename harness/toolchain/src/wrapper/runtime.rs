//! Compiles the runtime with the guest's own compiler, once, into the cache.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use super::command_line::CommandLine;
use super::refusals::{NEEDS_GNU_LD, refuse};
use super::{Compiler, Language};
use crate::image::{FRAMES_SECTION, RUNTIME_TEXT};
use crate::table::{ARENA_SECTION, NEAR_ARENA_SECTION, TABLE_SECTION};
use crate::{Error, Target, arch, cache_dir};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../runtime");

/// The runtime calls into libc only where it says so.
#[rustfmt::skip]
const FLAGS: [&str; 12] = [
    "-std=c11", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-O2", "-Wall", "-Wextra", "-fno-builtin",
    "-fno-strict-aliasing", "-fno-stack-protector", "-fasynchronous-unwind-tables", "-fvisibility=hidden",
    "-fno-lto",
];

/// The files that a link adds.
pub struct Runtime {
    /// Goes before the program's objects.
    pub first: PathBuf,
    /// Goes after them.
    pub last: PathBuf,
    /// Places the runtime's sections.
    pub script: PathBuf,
}

const FIRST: &str = "gimbal-first.o";
const LAST: &str = "gimbal-runtime.o";
const SCRIPT: &str = "gimbal.ld";
const PRELOAD: &str = "libgimbal-preload.so";

impl Runtime {
    /// The runtime for this compiler and target.
    pub fn obtain(compiler: &Compiler, line: &CommandLine, target: Target) -> Result<Self, Error> {
        let recipe = Recipe { compiler, line, target };
        let [first, last, script] = recipe.cached([FIRST, LAST, SCRIPT], Recipe::build_runtime)?;
        Ok(Self { first, last, script })
    }
}

/// The files that the link of a library adds.
pub struct LibraryRuntime {
    /// Hands the library to the process's runtime, and carries one for a host that has none.
    pub object: PathBuf,
    /// Places its sections.
    pub script: PathBuf,
}

impl LibraryRuntime {
    /// The object's name, as the linker's messages give it.
    pub const OBJECT: &str = "gimbal-library.o";
    const SCRIPT: &str = "gimbal-library.ld";

    /// The files for this compiler and target.
    pub fn obtain(compiler: &Compiler, line: &CommandLine, target: Target) -> Result<Self, Error> {
        let recipe = Recipe { compiler, line, target };
        let [object, script] = recipe.cached([Self::OBJECT, Self::SCRIPT], Recipe::build_for_libraries)?;
        Ok(Self { object, script })
    }
}

/// The library that, in `LD_PRELOAD`, randomizes the heap and the stack of any dynamic program for `target`.
///
/// It is compiled on first use: by `GIMBAL_CC` if that is for the target, or else by Debian's GCC for it.
pub fn preload_library(target: Target) -> Result<PathBuf, Error> {
    let usual = format!("{}-gcc", target.triple());
    let candidates = [Compiler::from_environment(Language::C), Compiler::new(Language::C, &usual)];
    for compiler in candidates.into_iter().flatten() {
        let line = CommandLine::parse(compiler.flags())?;
        if compiler.target(&line).is_ok_and(|found| found == target) {
            let recipe = Recipe { compiler: &compiler, line: &line, target };
            return recipe.cached([PRELOAD], Recipe::build_preload).map(|[library]| library);
        }
    }
    Err(Error::Tool(format!(
        "Gimbal compiles its preloaded allocator on first use, and found no C compiler for {target}; install \
         {usual}, or set GIMBAL_CC"
    )))
}

fn hash_source(hash: &mut Sha256, folder: &Dir) {
    folder.files().for_each(|file| hash.update(file.contents()));
    folder.dirs().for_each(|folder| hash_source(hash, folder));
}

fn flags(target: Target) -> Vec<String> {
    let flags = FLAGS.iter().chain(arch::of(target).facts().runtime_flags).map(|&flag| flag.to_owned());
    flags.chain([format!("-DGIMBAL_ARCH=\"arch/{target}.h\"")]).collect()
}

/// Adds to the linker's own script. The last function gets room for a jump. The runtime's code gets pages of
/// its own, since it makes the program's unexecutable while it patches them. Gaps of two pages make the linker
/// start a new segment.
fn linker_script(target: Target, for_library: bool) -> String {
    let facts = arch::of(target).facts();
    let frames = if for_library {
        format!("{FRAMES_SECTION} : {{ KEEP(*({FRAMES_SECTION})) }}")
    } else {
        String::new()
    };
    let near_reach = facts.short_reach.filter(|_| !(for_library && facts.branches_into_data));
    let near_arena = near_reach.map_or(String::new(), |reach| {
        format!(
            "{NEAR_ARENA_SECTION} . + 2 * CONSTANT(MAXPAGESIZE) (NOLOAD) : {{ . += {reach}; }}\n  \
             . += 2 * CONSTANT(MAXPAGESIZE);"
        )
    });
    format!(
        "SECTIONS {{ . += 16; }} INSERT BEFORE .fini;
SECTIONS {{
  {RUNTIME_TEXT} ALIGN(CONSTANT(MAXPAGESIZE)) : {{ *({RUNTIME_TEXT}) . = ALIGN(CONSTANT(MAXPAGESIZE)); }}
  {near_arena}
}} INSERT AFTER .fini;
SECTIONS {{
  {TABLE_SECTION} ALIGN(_end + 2 * CONSTANT(MAXPAGESIZE), 0x10000) : {{ KEEP(*({TABLE_SECTION})) }}
  {frames}
  {ARENA_SECTION} (NOLOAD) : {{ . += 16; }}
}} INSERT BEFORE .comment;
"
    )
}

struct Recipe<'a> {
    compiler: &'a Compiler,
    line: &'a CommandLine,
    target: Target,
}

impl Recipe<'_> {
    /// The cached `files`, which `build` makes in a folder that holds the source. Parallel links may each
    /// build them; the results are the same.
    fn cached<const COUNT: usize>(
        &self,
        files: [&str; COUNT],
        build: fn(&Self, &Path) -> Result<(), Error>,
    ) -> Result<[PathBuf; COUNT], Error> {
        let version = self.compiler.ask(self.line, "--version")?;
        let scripts = [false, true].map(|for_library| linker_script(self.target, for_library));
        let identity = (version, self.line.target_options(), flags(self.target), scripts);
        let mut hash = Sha256::new_with_prefix(format!("{identity:?}"));
        hash_source(&mut hash, &SOURCE);
        let cache = cache_dir("runtime")?;
        let folder = cache.join(format!("{}-{:.24x}", self.target, hash.finalize()));
        let paths = files.map(|file| folder.join(file));
        if paths.iter().all(|path| fs::metadata(path).is_ok_and(|file| file.len() > 0)) {
            return Ok(paths);
        }
        let scratch = tempfile::tempdir_in(&cache).map_err(Error::file(&cache))?;
        SOURCE.extract(&scratch).and_then(|()| fs::create_dir_all(&folder)).map_err(Error::file(&cache))?;
        build(self, scratch.path())?;
        for (file, path) in files.iter().zip(&paths) {
            fs::rename(scratch.path().join(file), path).map_err(Error::file(path))?;
        }
        Ok(paths)
    }

    fn run(&self, arguments: impl IntoIterator<Item = OsString>) -> Result<Output, Error> {
        let mut command = self.compiler.command();
        command.args(self.line.target_options()).args(arguments).stdin(Stdio::null());
        command.output().map_err(|error| self.compiler.cannot_start(error))
    }

    /// Makes `output` from `inputs`, all of which are in `folder`.
    fn make(&self, folder: &Path, options: &[String], inputs: &[&str], output: &str) -> Result<(), Error> {
        let inputs = inputs.iter().map(|input| folder.join(input).into());
        let output = ["-o".into(), folder.join(output).into()];
        // A compiler that adds -g of its own accord would record the temporary folder's name.
        let anonymous = format!("-ffile-prefix-map={}=gimbal-runtime", folder.display()).into();
        let arguments = [anonymous].into_iter().chain(options.iter().map(OsString::from));
        let made = self.run(arguments.chain(inputs).chain(output))?;
        if made.status.success() {
            return Ok(());
        }
        Err(Error::Tool(format!(
            "`{}` cannot build Gimbal's runtime, which needs the headers of glibc 2.34 or later:\n{}",
            self.compiler,
            String::from_utf8_lossy(&made.stderr)
        )))
    }

    fn flags_and(&self, more: &[&str]) -> Vec<String> {
        flags(self.target)
            .into_iter()
            .chain(more.iter().chain(&["-x", "c"]).map(|&flag| flag.into()))
            .collect()
    }

    fn require_gnu_ld(&self) -> Result<(), Error> {
        let linker = String::from_utf8_lossy(&self.run(["-Wl,--version".into()])?.stdout).into_owned();
        if let Some(other) = linker.lines().next().filter(|name| !name.starts_with("GNU ld")) {
            return Err(refuse(&format!("`{other}`"), NEEDS_GNU_LD, "Add -fuse-ld=bfd"));
        }
        Ok(())
    }

    /// Makes `output` from `object`, with its sections under the runtime's names.
    fn merge(&self, folder: &Path, object: &str, output: &str) -> Result<(), Error> {
        let merge = ["-r", "-nostdlib", "-no-pie", "-Wl,--build-id=none", "-T"].map(String::from);
        self.make(folder, &merge, &["merge.ld", object], output)
    }

    fn build_runtime(&self, folder: &Path) -> Result<(), Error> {
        self.require_gnu_ld()?;
        fs::write(folder.join(SCRIPT), linker_script(self.target, false)).map_err(Error::file(folder))?;
        let compile = self.flags_and(&["-c", "-ftls-model=local-exec"]);
        self.make(folder, &compile, &["first.c"], FIRST)?;
        self.make(folder, &compile, &["runtime.c"], "runtime.o")?;
        self.merge(folder, "runtime.o", LAST)
    }

    fn build_for_libraries(&self, folder: &Path) -> Result<(), Error> {
        #[rustfmt::skip]
        const RESIDENT: [&str; 6] = [
            "-shared", "-s", "-ftls-model=initial-exec", "-ffunction-sections", "-fdata-sections",
            "-Wl,--gc-sections,-z,now,-z,noexecstack,-soname,gimbal-runtime",
        ];
        self.require_gnu_ld()?;
        let script = linker_script(self.target, true);
        fs::write(folder.join(LibraryRuntime::SCRIPT), script).map_err(Error::file(folder))?;
        let shared = [&["-fPIC"], arch::of(self.target).facts().library_flags].concat();
        let exports = format!("--version-script={}", folder.join("resident.map").display());
        let resident = self.flags_and(&[&shared, &RESIDENT[..], &["-Xlinker", &exports]].concat());
        self.make(folder, &resident, &["resident.c"], "resident.so")?;
        let include = format!("-I{}", folder.display());
        let stub = self.flags_and(&[&shared[..], &["-c", &include]].concat());
        self.make(folder, &stub, &["library.c"], "library.o")?;
        self.merge(folder, "library.o", LibraryRuntime::OBJECT)
    }

    fn build_preload(&self, folder: &Path) -> Result<(), Error> {
        let options = self.flags_and(&["-shared", "-fPIC", "-ftls-model=initial-exec", "-Wl,-z,now"]);
        self.make(folder, &options, &["preload.c"], PRELOAD)
    }
}
