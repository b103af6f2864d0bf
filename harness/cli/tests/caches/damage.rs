//! Files that must never be run.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::Cached;

const TRAP: u8 = 0xcc;

#[test]
fn a_cut_or_corrupt_file_is_ignored_and_rebuilt() {
    let cached = Cached::native();
    cached.stats("./program");
    let file = cached.only_file();
    let good = fs::read(&file).unwrap();
    let size = good.len();
    let flipped = |at: usize| [&good[..at], &[!good[at]], &good[at + 1..]].concat();
    let cuts = [0, 7, 4096, size / 2, size - 1].map(|length| good[..length].to_vec());
    let flips = [0, 8, 16, 32, 40, 48, 52, 70, 1000, 4921, 4930, size / 2, size - 1].map(flipped);
    let traps = [&good[..8192], &vec![TRAP; size - 8192]].concat();
    for (case, bad) in cuts.into_iter().chain(flips).chain([traps, [&good[..], &[0]].concat()]).enumerate() {
        fs::write(&file, bad).unwrap();
        cached.exits(1, "gimbal cache verify").says("damaged");
        let stats = cached.stats("./program");
        assert!(stats.hits == 0 && stats.warning.contains("corrupt"), "case {case}: {stats:?}");
        assert!(fs::read(&file).unwrap() == good, "case {case} was not rebuilt");
    }
}

/// A failing disk changes a file without changing its time.
#[test]
fn silent_corruption_is_caught_before_the_generation_is_entered() {
    let cached = Cached::native();
    cached.stats("./program");
    let good = fs::read(cached.only_file()).unwrap();
    let word = |at: usize| u32::from_ne_bytes(good[at..at + 4].try_into().unwrap()) as usize;
    let third_record = 56 + 2 * 24;
    let file = File::options().write(true).open(cached.only_file()).unwrap();
    let time = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(&vec![TRAP; word(third_record + 20)], word(third_record + 16) as u64).unwrap();
    file.set_modified(time).unwrap();

    let stats = cached.stats("./program a 5");
    assert!(stats.hits == stats.layouts - 1 && stats.warning.contains("corrupt"), "{stats:?}");
    assert_eq!(cached.stats("./program").hits, 0);
    assert!(fs::read(cached.only_file()).unwrap() == good);
}

#[test]
fn a_generation_that_cannot_be_mapped_is_built_with_a_warning() {
    let cached = Cached::native();
    cached.stats("./program");
    let stats = cached.stats("strace -o trace -e inject=mremap:error=ENOMEM:when=2 ./program a 3");
    assert!(stats.hits == stats.layouts - 1 && stats.warning.contains("refused to move"), "{stats:?}");
}

#[test]
fn an_edited_module_does_not_get_the_old_code_whatever_the_file_is_called() {
    let cached = Cached::native();
    cached.stats("./program");
    let (old, mut module) = (cached.only_file(), fs::read(cached.path("program")).unwrap());
    let constant = module.windows(4).position(|bytes| bytes == 0x5a17_ed01_u32.to_ne_bytes()).unwrap();
    module[constant] ^= 2;
    fs::write(cached.path("edited"), module).unwrap();
    let edited = cached.run("chmod +x edited; mv edited program; GIMBAL_CODE_CACHE= ./program").stdout;
    assert_ne!(edited, cached.expected);
    assert_eq!(cached.list("cache")[0]["state"], "stale");
    assert_eq!(cached.run("./program").stdout, edited);

    let new = cached.files("cache").into_iter().find(|file| *file != old).unwrap();
    fs::copy(&old, &new).unwrap();
    cached.exits(1, "gimbal cache verify").says("it was written as");
    assert_eq!(cached.run("./program").stdout, edited);
    cached.run("gimbal cache clean --stale").says("Removed 1 file,");
    assert_eq!(cached.only_file(), new);
}

#[test]
fn a_pipe_or_a_link_in_a_files_place_is_replaced() {
    let cached = Cached::native();
    cached.stats("./program; cp cache/* copy");
    for intruder in ["mkfifo $file", "ln -s ../copy $file"] {
        let script =
            format!("file=$(echo cache/*); rm $file; {intruder}; gimbal cache list > list; ./program");
        assert_eq!(cached.stats(&script).hits, 0, "{intruder}");
        assert!(!cached.read("list").contains("sound"), "{intruder}");
        assert!(cached.stats("./program").is_warm(), "{intruder}");
    }
}
