//! Gets between GCC's compiler proper and its assembler.
//!
//! `-B` names a folder with scripts called `cc1`, `cc1plus` and `lto1`, which the driver then runs in place of
//! its own, at link time too. Each comes back to Gimbal as a *stage*: the real program runs with two of its
//! dumps switched on, and its assembly is rewritten.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, io};

use sha2::{Digest, Sha256};

use super::{Dialect, Job, Modes, Signature, Signatures, decode};
use crate::{Error, Target, cache_dir};

/// The programs that make code.
pub const COMPILERS: [&str; 3] = ["cc1", "cc1plus", "lto1"];

/// The first argument of a stage. The target, the modes and the real command follow.
const STAGE: &str = "--gimbal-stage";

/// The folder of scripts that stand in for `programs`. Its name changes with Gimbal's executable, which keeps
/// ccache from serving what another version made.
pub fn stand_ins(programs: &[String], modes: Modes, target: Target) -> Result<PathBuf, Error> {
    let gimbal = env::current_exe().map_err(Error::file(Path::new("/proc/self/exe")))?;
    let built = fs::metadata(&gimbal).and_then(|file| file.modified()).map_err(Error::file(&gimbal))?;
    let key = Sha256::digest(format!("{:?}", (&gimbal, built, programs, modes, target)));
    let folder = cache_dir("stages")?.join(format!("{key:.24x}"));
    fs::create_dir_all(&folder).map_err(Error::file(&folder))?;
    let flags = modes.flags().join(",");
    for (name, program) in COMPILERS.iter().zip(programs).filter(|(name, _)| !folder.join(name).exists()) {
        let words = [gimbal.as_os_str().as_bytes()]
            .into_iter()
            .chain(["cc", STAGE, target.name(), &flags, program].map(str::as_bytes));
        let command = shlex::bytes::try_join(words).map_err(|error| Error::Tool(error.to_string()))?;
        let script = [b"#!/bin/sh\nexec ", command.as_slice(), b" \"$@\"\n"].concat();
        write_script(&folder, name, &script).map_err(Error::file(&folder))?;
    }
    Ok(folder)
}

/// A parallel build must never run half a script, or one that is still open.
fn write_script(folder: &Path, name: &str, script: &[u8]) -> io::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::write(&draft, script)?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o755))?;
    Ok(draft.persist(folder.join(name))?)
}

/// Runs the stage that `arguments` describe, if they are a stage's.
pub fn stage(arguments: &[OsString]) -> Option<Result<ExitStatus, Error>> {
    let [first, target, flags, program, arguments @ ..] = arguments else { return None };
    (first == STAGE).then(|| {
        let mut modes = Modes::default();
        flags.to_string_lossy().split(',').try_for_each(|flag| modes.take(flag).map(drop))?;
        let target = target.to_string_lossy().parse().map_err(Error::Refused)?;
        compile(Job { modes, target, dialect: Dialect::Gcc }, program, arguments)
    })
}

fn compile(job: Job, program: &OsStr, arguments: &[OsString]) -> Result<ExitStatus, Error> {
    let run = |arguments: &[OsString]| {
        Command::new(program).args(arguments).status().map_err(Error::file(program.as_ref()))
    };
    let makes_no_code =
        |word: &OsString| word == "-E" || word == "-fsyntax-only" || word.as_bytes().starts_with(b"-fwpa");
    let output =
        arguments.iter().rposition(|word| word == "-o").filter(|&option| option + 1 < arguments.len());
    let Some(option) = output.filter(|_| !arguments.iter().any(makes_no_code)) else { return run(arguments) };
    let scratch = tempfile::tempdir().map_err(Error::file(&env::temp_dir()))?;
    let [assembly, rtl, gimple] = ["code.s", "rtl", "gimple"].map(|name| scratch.path().join(name));
    let mut changed = arguments.to_vec();
    let destination = std::mem::replace(&mut changed[option + 1], assembly.clone().into());
    let joined = |option: &str, path: &Path| [option.as_ref(), path.as_os_str()].join(OsStr::new("="));
    changed.extend([joined("-fdump-rtl-expand", &rtl), joined("-fdump-tree-optimized", &gimple)]);
    changed.extend(["-dp", "-fdwarf2-cfi-asm"].map(OsString::from));
    // A caller must not count on a callee's leaving r11 alone. An object for LTO has fixed -fipa-ra already.
    if job.target == Target::X86_64 && job.modes.returns.is_some() {
        changed
            .push(if program.as_bytes().ends_with(b"lto1") { "-ffixed-r11" } else { "-fno-ipa-ra" }.into());
    }
    let status = run(&changed)?;
    if status.success() {
        let mut signatures = Signatures::new();
        read_dump(&rtl, &mut signatures, note_rtl)?;
        read_dump(&gimple, &mut signatures, note_gimple)?;
        job.rewrite(&signatures, &assembly, destination.as_ref())?;
    }
    Ok(status)
}

/// When code is first expanded, all that lies in the caller's frame is addressed from this one register.
fn note_rtl(line: &str, signature: &mut Signature) {
    signature.uses_callers_frame |= line.contains("virtual-incoming-args");
}

fn note_gimple(line: &str, signature: &mut Signature) {
    signature.reads_return_address |= line.contains("__builtin_return_address");
    signature.is_unusual |= line.contains("__builtin_eh_return")
        || (line.starts_with("__attribute__")
            && ["naked", "ms_abi", "no_caller_saved_registers"].iter().any(|name| line.contains(name)));
}

/// The assembler's name in `;; Function source-name (name, funcdef_no=0, …)`.
fn function_named(line: &[u8]) -> Option<String> {
    let line = decode(line.strip_prefix(b";; Function ")?);
    Some(line.rsplit_once(", funcdef_no=")?.0.rsplit_once(" (")?.1.trim_start_matches('*').to_owned())
}

/// There is no dump if the file has no function.
fn read_dump(path: &Path, signatures: &mut Signatures, note: fn(&str, &mut Signature)) -> Result<(), Error> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other.map_err(Error::file(path))?,
    };
    let mut current = None;
    for line in BufReader::new(file).split(b'\n') {
        let line = line.map_err(Error::file(path))?;
        if let Some(name) = function_named(&line) {
            current = Some(signatures.entry(name).or_default());
        } else if let Some(signature) = &mut current {
            note(&String::from_utf8_lossy(&line), signature);
        }
    }
    Ok(())
}
