//! Each stabilized library has a file of its own, which all its hosts share.

use gimbal_toolchain::Target;

use crate::Cached;
use crate::toolbox::Family;

const BUILD: &str = r#"
echo 'int work(int, char **); int main(int count, char **words) { return work(count, words); }' > host.c
gimbal cc -O2 -DLIBRARY -shared -fPIC program.c -o libwork.so
gimbal cc -O2 host.c -L. -lwork -Wl,-rpath,'$ORIGIN' -o stabilized
$GIMBAL_CC -O2 host.c -L. -lwork -Wl,-rpath,'$ORIGIN' -o plain-host"#;

const LOADER_C: &str = r#"
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
  for (int i = 0; i < 20; i++) dlclose(dlopen("./libwork.so", RTLD_NOW));
  void *library = dlopen("./libwork.so", RTLD_NOW);
  int (*work)(int, char **) = (int (*)(int, char **))dlsym(library, "work");
  errno = 0;
  work(count, words);
  char line[5000];
  int mappings = 0;
  for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
    mappings += strstr(line, ".layouts") != NULL;
  return dlclose(library) || mappings > 36;
}
"#;

#[test]
fn plain_and_stabilized_hosts_share_a_librarys_file_on_every_target() {
    for target in Target::ALL {
        let cached = Cached::new(target, Family::Gcc);
        cached.run(BUILD);
        let cold = cached.stats("$RUN ./plain-host a 3");
        let warm = cached.stats("$RUN ./plain-host a 3");
        assert!(cold.hits == 0 && warm.is_warm() && warm.hits >= 3, "{target}: {cold:?} {warm:?}");
        let half_warm = cached.stats("$RUN ./stabilized a 3");
        assert!(
            (3..=half_warm.layouts).contains(&half_warm.hits) && half_warm.seed == cold.seed,
            "{target}: {half_warm:?}"
        );
        let both = cached.stats("$RUN ./stabilized a 3");
        assert!(both.hits > both.layouts, "{target}: {both:?}");
        cached.run("gimbal cache verify").says("2 of 2 files").says("libwork.so");

        cached.run(
            "gimbal cache keep stabilized libwork.so --out whole; gimbal cache keep stabilized --out half",
        );
        assert!(cached.stats("GIMBAL_CODE_REPLAY=whole $RUN ./stabilized").hits >= 2);
        cached.exits(2, "GIMBAL_CODE_REPLAY=half $RUN ./stabilized").says("libwork.so");
    }
}

#[test]
fn a_library_that_is_unloaded_gives_its_file_back_and_merges_what_ran() {
    let cached = Cached::native();
    cached.write("loader.c", LOADER_C);
    cached.run(&format!("{BUILD}; cc loader.c -o loader"));
    assert!(cached.stats("GIMBAL_CODE_CACHE_HOT=1 ./loader a 6").hits >= 20);
    assert!(cached.list("cache")[0]["hot_functions"].as_u64() >= Some(2));
    cached.run("gimbal cache verify").says("1 of 1 file");
}

#[test]
fn a_library_whose_code_the_loader_patches_is_not_cached() {
    let cached = Cached::new(Target::X86_64, Family::Gcc);
    cached.write(
        "patched.c",
        r#"void *address(void) { void *own; __asm__("movabs $address,%0" : "=r"(own)); return own; }"#,
    );
    cached.run(&BUILD.replace("-fPIC program.c", "-fPIC -Wl,-z,notext program.c patched.c"));
    let stats = cached.stats("$RUN ./plain-host a 3");
    assert!(stats.warning.contains("DT_TEXTREL") && stats.layouts > 0, "{stats:?}");
    cached.stats("$RUN ./stabilized a 3");
    assert!(cached.list("cache")[0]["module"].as_str().unwrap().ends_with("/stabilized"));
    cached.only_file();
}
