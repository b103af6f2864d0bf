//! `--gimbal-stack=frames` and `--gimbal-returns`. Each mode meets each target and compiler, but not every program.

use std::collections::HashSet;

use gimbal_toolchain::Target;
use serde_json::Value;

use crate::toolbox::{Family, Toolbox, host};

const FRAMES: &str = "--gimbal-stack=frames";
const RETURNS: [&str; 3] = ["xor-global", "xor-process", "shadow-stack"];

/// Prints, for each of many rounds, how far below its caller's a function's frame lies. A round is a fixed amount
/// of work: one that polled its CPU clock would miss most ticks on a busy machine.
const DISTANCES_C: &str = r#"
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
__attribute__((noinline)) long below(volatile char *caller) { volatile char own[8]; own[0] = 0; return caller - own; }
static void *rounds(void *unused) {
  for (int round = 0; round < 8; round++) {
    volatile char own[8];
    for (volatile unsigned i = 0, x = 1; i < 10000000; i++) x = x * x + 1;
    printf("%ld\n", below(own));
  }
  return unused;
}
int main(int count, char **arguments) {
  pthread_t thread;
  return count == 1 ? rounds(0) != 0 : pthread_create(&thread, 0, rounds, arguments) || pthread_join(thread, 0);
}
"#;

fn conforms(target: Target, family: Family, flags: &str, programs: &str) {
    let toolbox = Toolbox::new(target, family);
    for name in programs.split(' ') {
        let driver = if name.ends_with(".c") { "cc" } else { "c++" };
        toolbox.run(&format!("gimbal {driver} {flags} -pthread \"$GUEST/{name}\" -o program"));
        toolbox.behaves_like(name, "GIMBAL_SEED=7", "./program");
    }
}

macro_rules! cells {
    ($($name:ident: $target:ident $family:ident $flags:literal $programs:literal;)*) => {$(
        #[test]
        fn $name() {
            conforms(Target::$target, Family::$family, $flags, $programs);
        }
    )*};
}

cells! {
    x86_64_gcc_frames: X86_64 Gcc "-O2 --gimbal-stack=frames"
        "calls/arguments.c calls/fitting.c calls/introspection.c conformance/stack_shapes.c conformance/coroutines.c \
         conformance/deep_recursion.c conformance/small_thread_stacks.c conformance/exceptions.cpp stress/tight_stacks.c";
    x86_64_gcc_lto_process_cookie: X86_64 Gcc "-O3 -flto --gimbal-stack=frames --gimbal-returns=xor-process"
        "calls/introspection.c conformance/fork_exec.c stress/early_code.c stress/unwinding.cpp";
    x86_64_gcc_o0_shadow: X86_64 Gcc "-O0 -masm=intel -fcf-protection --gimbal-stack=frames --gimbal-returns=shadow-stack"
        "calls/arguments.c conformance/setjmp_longjmp.c conformance/coroutines.c conformance/segv_altstack.c";
    x86_64_clang_small_shadow: X86_64 Clang "-Os -g --gimbal-stack=frames --gimbal-returns=shadow-stack"
        "calls/arguments.c calls/fitting.c conformance/computed_goto.c conformance/tail_calls.c conformance/threads_tls.c conformance/exceptions.cpp";
    x86_64_clang_lto_fixed_cookie: X86_64 Clang "-O2 -flto=thin --gimbal-stack=frames --gimbal-returns=xor-global"
        "calls/introspection.c conformance/stack_shapes.c conformance/setjmp_longjmp.c conformance/exceptions.cpp";
    ppc64le_gcc_small_shadow: Ppc64le Gcc "-Os --gimbal-stack=frames --gimbal-returns=shadow-stack" "calls/arguments.c calls/fitting.c";
    ppc64le_clang_process_cookie: Ppc64le Clang "-O2 --gimbal-stack=frames --gimbal-returns=xor-process" "calls/arguments.c calls/introspection.c";
    ppc_gcc_small_fixed_cookie: Ppc Gcc "-Os --gimbal-stack=frames --gimbal-returns=xor-global" "calls/arguments.c calls/introspection.c";
    ppc_clang_shadow: Ppc Clang "-O1 --gimbal-stack=frames --gimbal-returns=shadow-stack" "calls/arguments.c calls/fitting.c";
}

#[test]
fn an_overwritten_return_address_reaches_the_marker_only_when_unprotected() {
    for (index, target) in Target::ALL.into_iter().enumerate() {
        for (turn, family) in [Family::Gcc, Family::Clang].into_iter().enumerate() {
            let toolbox = Toolbox::new(target, family);
            let frames = if (index + turn) % 2 == 0 { "" } else { FRAMES };
            let build =
                format!("gimbal cc -O2 -fno-omit-frame-pointer \"$GUEST/calls/overwrite.c\" {frames}");
            toolbox.exits(42, &format!("{build}; $RUN ./a.out")).says("reached the marker");
            for mode in RETURNS {
                toolbox
                    .run(&format!("{build} --gimbal-returns={mode}; $RUN ./a.out intact"))
                    .says("returned");
                let stopped = toolbox.run("GIMBAL_INTERVAL_MS=1 $RUN ./a.out || echo \"status $?\"");
                // SIGABRT, or SIGSEGV.
                let status = if mode == "shadow-stack" { "status 134\n" } else { "status 139\n" };
                assert_eq!(stopped.stdout, status, "{target} {family:?} {mode}: {}", stopped.stderr);
                assert_eq!(stopped.stderr.contains("was overwritten"), mode == "shadow-stack");
            }
        }
    }
}

#[test]
fn the_cookie_is_fixed_or_drawn_as_the_mode_says() {
    let toolbox = Toolbox::native();
    toolbox.write("main.c", r#"int printf(const char *, ...);
        __attribute__((noinline)) void show(void) { printf("%p\n", ((void **)__builtin_frame_address(0))[1]); }
        int main(void) { show(); return 0; }"#);
    let saved = |mode: &str| -> HashSet<String> {
        let runs = "for run in 1 2 3; do GIMBAL_SEED=1 ./a.out; done";
        let ended = toolbox.run(&format!("gimbal cc -no-pie main.c --gimbal-returns={mode}; {runs}"));
        ended.stdout.lines().map(str::to_owned).collect()
    };
    let [plain, fixed, drawn] = ["none", "xor-global", "xor-process"].map(saved);
    assert!(
        plain.len() == 1 && fixed.len() == 1 && drawn.len() == 3 && plain != fixed,
        "{plain:?} {fixed:?} {drawn:?}"
    );
}

#[test]
fn a_frame_moves_each_epoch_unless_the_stack_is_switched_off() {
    for toolbox in Toolbox::both_compilers() {
        toolbox.write("main.c", DISTANCES_C);
        toolbox.run(&format!("gimbal cc -O2 {FRAMES} -c main.c; gimbal cc main.o"));
        let places = |variables: &str, command: &str| {
            let output = toolbox.stress(&format!("GIMBAL_SEED=1 {variables}"), command).0;
            output.lines().collect::<HashSet<_>>().len()
        };
        let moving = [places("", "./a.out"), places("GIMBAL_RANDOMIZE=stack", "./a.out thread")];
        assert!(moving.iter().all(|&count| count >= 4), "{moving:?}");
        assert_eq!(places("GIMBAL_RANDOMIZE=code,heap", "./a.out"), 1);
        assert_eq!(places("GIMBAL_INTERVAL_MS=0", "./a.out"), 1);
    }
}

fn function<'a>(coverage: &'a Value, name: &str) -> &'a Value {
    let mut items = coverage["items"].as_array().unwrap().iter();
    items.find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name} in {coverage}"))
}

#[test]
fn inspect_says_what_each_function_of_a_mixed_stripped_program_got() {
    for toolbox in Toolbox::both_compilers() {
        toolbox.write("other.c", "int puts(const char *); int plain(void) { return puts(\"x\") + 1; }");
        toolbox.write("reads.c", "void *reads(void) { return __builtin_return_address(0); }");
        let ended = toolbox.run(&format!(
            "gimbal cc -O2 -c {FRAMES} --gimbal-returns=xor-process \"$GUEST/calls/arguments.c\" reads.c; gimbal cc -O2 -c other.c
             gimbal cc -r *.o -o all.ro; gimbal cc -s -Wl,--gc-sections,-u,plain,-u,reads all.ro; ./a.out >&2; gimbal inspect a.out >&2; gimbal inspect a.out --json -"
        ));
        let (frames, returns) = (&ended.json()["frames"], &ended.json()["returns"]);
        for name in ["by_value", "passes_on", "variable", "many", "floating"] {
            assert!(function(frames, name)["left_out"].as_str().unwrap().contains("arguments on the stack"));
            assert_eq!(function(returns, name)["mode"], "xor-process");
        }
        assert_eq!(function(frames, "round_of")["mode"], "frames");
        assert_eq!(function(returns, "reads")["mode"], "shadow-stack");
        assert!(function(returns, "plain")["left_out"].as_str().unwrap().contains("not compiled with"));
        ended.says("Left out of --gimbal-stack=frames because it can take arguments on the stack");
        assert_eq!(toolbox.pinned("a.out", "round_of"), None);
    }
}

#[test]
fn a_link_takes_the_modes_from_objects_for_lto() {
    for toolbox in Toolbox::both_compilers() {
        let inspection = toolbox.run(&format!(
            "gimbal cc -O2 -flto {FRAMES} -c \"$GUEST/calls/arguments.c\"
             gimbal cc -O2 -flto arguments.o; ./a.out >&2; gimbal inspect a.out --json -"
        ));
        assert_eq!(function(&inspection.json()["frames"], "main")["mode"], "frames");
    }
}

#[test]
fn what_cannot_work_is_refused_and_a_flag_without_effect_is_reported() {
    let toolbox = Toolbox::native();
    toolbox.write("main.c", DISTANCES_C);
    toolbox.exits(2, "gimbal cc --gimbal-returns=xor main.c").says("xor-global, xor-process");
    toolbox.exits(2, "gimbal cc --gimbal-stack main.c").says("--gimbal-stack=frames");
    toolbox.exits(2, &format!("gimbal cc {FRAMES} -mpreferred-stack-boundary=5 main.c")).says("16 bytes");
    toolbox
        .exits(2, &format!("gimbal cc {FRAMES} -fPIC -c main.c; gimbal cc -shared main.o"))
        .says("shared library");
    for flag in [FRAMES, "--gimbal-returns=xor-global"] {
        let archive = format!("gimbal cc {flag} -fPIC -c main.c; ar rc libmain.a main.o");
        toolbox
            .exits(2, &format!("{archive}; gimbal cc -shared -u below -L. -lmain -o main.so"))
            .says("shared library");
        assert!(!toolbox.path("main.so").exists());
    }
    toolbox.run(&format!("gimbal cc -c main.c; gimbal cc {FRAMES} main.o")).says("had no effect");
    toolbox.run(&format!("gimbal cc --gimbal-plain {FRAMES} main.c"));
    for toolbox in Toolbox::both_compilers() {
        toolbox.write("wrong.c", "int main(void) { return missing; }");
        toolbox.exits(1, &format!("gimbal cc {FRAMES} -c wrong.c")).says("missing");
    }
}

#[test]
fn a_branch_that_the_hooks_put_out_of_reach_is_lengthened() {
    let toolbox = Toolbox::new(Target::Ppc, Family::Gcc);
    let exits: String = (0..900).map(|i| format!("if (v == {i}) return next({i}, v);\n")).collect();
    toolbox.write(
        "main.c",
        &format!(
            "volatile int v = -1; __attribute__((noipa)) int next(int a, int b) {{ return a + b; }}
         __attribute__((noipa)) int f(int x) {{ next(0, 0); if (x) {{ {exits} }} return 0; }}
         int main(void) {{ int none = f(1); v = 899; return none + f(1) - 1798; }}"
        ),
    );
    toolbox.run("gimbal cc -O2 --gimbal-returns=shadow-stack main.c -S; grep -q '^b .+8' main.s; gimbal cc main.s; $RUN ./a.out");
}

#[test]
fn verify_sees_frames_move_and_fails_when_they_do_not() {
    let test = |ended: &crate::project::Ended, name: &str| {
        let report = ended.json();
        let mut tests = report["checks"][1]["tests"].as_array().unwrap().iter();
        tests.find(|test| test["name"] == name).map(|test| test["passed"] == true)
    };
    let verify = "gimbal verify --seed 1 --runs 32 --instructions 1000000 --json -";
    for target in [host(), Target::Ppc] {
        let toolbox = Toolbox::new(target, Family::Gcc);
        let sound =
            toolbox.run(&format!("gimbal cc -O2 {FRAMES} \"$GUEST/calls/arguments.c\"; {verify} -- ./a.out"));
        assert_eq!(["frames move", "frames apart"].map(|name| test(&sound, name)), [Some(true); 2]);
        if target == host() {
            let off = toolbox.exits(1, &format!("{verify} --randomize code,heap,globals -- ./a.out"));
            assert_eq!(test(&off, "frames padded"), Some(false));
        }
    }
}

/// Holds fourteen values in registers across a call, and ends with 0 if they are all intact.
const REGISTERS_C: &str = r#"
volatile long v[15] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
#define EACH(do) do(0) do(1) do(2) do(3) do(4) do(5) do(6) do(7) do(8) do(9) do(10) do(11) do(12) do(13)
#define LOAD(i) long r##i = v[i];
#define STORE(i) v[i] = r##i;
__attribute__((noinline, CALLEE)) void leaf(void) { v[14]++; }
__attribute__((noinline, CALLER)) void hold(void) { EACH(LOAD) leaf(); EACH(STORE) }
int main(void) { hold(); for (int i = 0; i < 14; i++) if (v[i] != i + 1) return 1; return 0; }
"#;

#[test]
fn a_caller_keeps_the_registers_that_its_callee_promises_to_leave_alone() {
    let keeps_all = "-DCALLEE=no_caller_saved_registers -DCALLER= -mgeneral-regs-only";
    let tells_callers = "-DCALLEE=CALLER '-DCALLER=optimize(\"ipa-ra\")'";
    for (family, flags) in [(Family::Clang, keeps_all), (Family::Gcc, tells_callers)] {
        let toolbox = Toolbox::new(Target::X86_64, family);
        toolbox.write("main.c", REGISTERS_C);
        let build = format!("gimbal cc -O2 --gimbal-returns=xor-process {flags} main.c");
        toolbox.run(&format!("{build}; $RUN ./a.out"));
        toolbox.exits(2, &format!("{build} -mllvm -enable-ipra")).says("-enable-ipra");
    }
}

#[test]
fn every_way_out_of_a_function_decodes_its_return_address() {
    for (target, family, flags) in
        [(Target::X86_64, Family::Clang, "-mlvi-cfi"), (Target::Ppc, Family::Gcc, "")]
    {
        let toolbox = Toolbox::new(target, family);
        toolbox.write(
            "main.c",
            "volatile int v; __attribute__((noinline)) int אב(void) { return v + 20; }
             __attribute__((noinline)) int either(void) { return אב() == 20 ? אב() : v; }
             int main(void) { int first = either(); v = 22; return first + either(); }",
        );
        toolbox.exits(42, &format!("gimbal cc -O2 --gimbal-returns=xor-global {flags} main.c; $RUN ./a.out"));
    }
}

#[test]
fn a_computed_goto_to_a_functions_first_instruction_does_not_enter_it_again() {
    for family in [Family::Gcc, Family::Clang] {
        let toolbox = Toolbox::new(Target::X86_64, family);
        toolbox.write(
            "main.c",
            "volatile int v; __attribute__((noinline)) static void run(void) {
               static void *const volatile to[] = {&&again, &&end};
               again: v++; goto *to[v > 41]; end:;
             }
             int main(void) { run(); return v; }",
        );
        toolbox.exits(42, "gimbal cc -O2 -fcf-protection --gimbal-returns=xor-global main.c; $RUN ./a.out");
    }
}

#[test]
fn an_unused_struct_on_the_stack_still_lends_its_alignment_whatever_is_dumped() {
    let toolbox = Toolbox::new(Target::X86_64, Family::Gcc);
    toolbox.write(
        "main.c",
        "#define APART __attribute__((noipa))
         struct wide { _Alignas(64) int a; }; struct small { int a, b, c; };
         APART int offset(void *pointer) { return (long)pointer % 64; }
         APART int lent(void (*f)(int, int), struct wide unused) { _Alignas(64) char own[64]; return offset(own); }
         APART int in_registers(struct small unused, int x) { char own[64]; return offset(own); }
         APART int seventh(int a, int b, int c, int d, int e, int f, int g) { return offset(0) + g; }
         int main(void) { return lent(0, (struct wide){1}) || seventh(0, 0, 0, 0, 0, 0, 7) != 7; }",
    );
    let runs = "for seed in 1 2 3 4 5 6; do GIMBAL_SEED=$seed $RUN ./a.out; done";
    for flags in ["", "-fdump-rtl-expand-slim"] {
        let ended = toolbox
            .run(&format!("gimbal cc -O2 {FRAMES} {flags} main.c; {runs}; gimbal inspect a.out --json -"));
        assert_eq!(function(&ended.json()["frames"], "in_registers")["mode"], "frames");
    }
}

#[test]
fn clangs_lto_runs_each_constructor_once_or_refuses_the_link() {
    let toolbox = Toolbox::new(host(), Family::Clang);
    toolbox.write(
        "part.c",
        "int puts(const char *); int NAME(void) { return 0; }
         __attribute__((constructor)) static void start(void) { puts(TEXT); }",
    );
    toolbox.write(
        "main.c",
        "int member(void), archived(void); int unused(void) { return member(); } int main(void) { return archived(); }",
    );
    let ended = toolbox.run(&format!(
        r#"part() {{ name=$1; shift; $GIMBAL_CC -O2 -c part.c -DNAME=$name -DTEXT="\"$name\"" -o $name.o "$@"; }}
           archive() {{ ar --plugin "$($GIMBAL_CC -print-file-name=LLVMgold.so)" "$@"; }}
           part member; part needless; part archived -flto; part whole -flto; part thin -flto=thin; part fat -flto -ffat-lto-objects
           archive rc libmixed.a archived.o needless.o member.o; archive rcT whole.a whole.o
           gimbal cc -O2 -flto {FRAMES} main.c thin.o fat.o -L. -lmixed -Wl,--whole-archive whole.a -Wl,--no-whole-archive
           ./a.out > printed; sort printed; find . -name '*.bc'"#
    ));
    assert_eq!(ended.stdout, "archived\nfat\nmember\nthin\nwhole\n");
    let hidden =
        format!("echo whole.o > list; gimbal cc -O2 -flto {FRAMES} main.c member.o archived.o -Wl,@list");
    toolbox.exits(2, &hidden).says("linked twice");
    assert!(!toolbox.path("a.out").exists());
}

/// Where the unwinding tables end, as at QEMU's signal frames, libgcc goes on along the back chain.
#[test]
fn a_backtrace_along_the_back_chain_has_one_frame_for_each_call() {
    let toolbox = Toolbox::new(Target::Ppc64le, Family::Gcc);
    toolbox.write("bare.c", "int call(int (*function)(void)) { return function(); }");
    toolbox.write(
        "main.c",
        "int backtrace(void **, int), call(int (*)(void));
         int count(void) { void *frames[99]; return backtrace(frames, 99); }
         int deep(int depth) { return depth ? deep(depth - 1) : call(count); }
         int main(void) { return deep(7) - deep(0); }",
    );
    let bare = "$GIMBAL_CC -fno-asynchronous-unwind-tables -c bare.c";
    toolbox.exits(7, &format!("{bare}; gimbal cc {FRAMES} main.c bare.o; $RUN ./a.out"));
}

#[test]
fn a_padded_program_runs_under_valgrind() {
    let toolbox = Toolbox::native();
    toolbox.write(
        "main.c",
        "int deep(int n) { return n ? deep(n - 1) + 1 : 0; } int main(void) { return deep(42); }",
    );
    toolbox.exits(42, &format!("gimbal cc {FRAMES} main.c; valgrind -q --tool=none ./a.out"));
}

#[test]
fn a_backtrace_along_the_back_chain_decodes_both_cookies() {
    let toolbox = Toolbox::new(Target::Ppc64le, Family::Gcc);
    toolbox.write("bare.c", "int call(int (*function)(void)) { return function(); }");
    toolbox.write("other.c", "int deep(int); int other(void) { return deep(2); }");
    toolbox.write(
        "main.c",
        r#"#define _GNU_SOURCE
         #include <dlfcn.h>
         #include <execinfo.h>
         #include <signal.h>
         #include <stdio.h>
         #include <string.h>
         int call(int (*)(void)), other(void);
         void show(int most) {
           void *frames[99];
           Dl_info info;
           for (int i = 0, count = backtrace(frames, most); i < count; i++)
             if (dladdr(frames[i], &info) && info.dli_sname && !strstr(info.dli_sname, "start"))
               printf("%s ", info.dli_sname);
           puts("");
         }
         int inner(void) { show(99); show(2); show(5); signal(SIGUSR1, show); return raise(SIGUSR1); }
         int deep(int depth) { return depth ? deep(depth - 1) : call(inner); }
         int main(void) { show(99); return other(); }"#,
    );
    let bare = "$GIMBAL_CC -fno-asynchronous-unwind-tables -c bare.c";
    let plain = toolbox.run(&format!("{bare}; $GIMBAL_CC -rdynamic main.c other.c bare.o; $RUN ./a.out"));
    plain.says("show inner call deep deep deep other main");
    let treated = toolbox.run(&format!(
        "gimbal cc -c --gimbal-returns=xor-global other.c
         gimbal cc -rdynamic {FRAMES} --gimbal-returns=xor-process main.c other.o bare.o; GIMBAL_SEED=1 $RUN ./a.out"
    ));
    assert_eq!(treated.stdout, plain.stdout);
}

#[test]
fn a_global_register_variable_is_refused_only_where_the_hooks_overwrite_it() {
    let returns = "--gimbal-returns=xor-process";
    for (target, register, flags, is_refused) in [
        (Target::X86_64, "r11", returns, true),
        (Target::X86_64, "%rbp", "-flto --gimbal-stack=frames", true),
        (Target::X86_64, "rbp", returns, false),
        (Target::X86_64, "r12", FRAMES, false),
        (Target::Ppc64le, "r31", FRAMES, true),
        (Target::Ppc, "12", returns, true),
    ] {
        let toolbox = Toolbox::new(target, Family::Gcc);
        toolbox.write("main.c", &format!("register long kept __asm__(\"{register}\"); int main(void) {{}}"));
        let ended = toolbox.exits(is_refused.into(), &format!("gimbal cc -O2 {flags} -c main.c"));
        assert_eq!(ended.stderr.contains("global register variable `kept`"), is_refused, "{}", ended.stderr);
    }
    Toolbox::native().exits(2, &format!("gimbal cc {FRAMES} -ffixed-rbp -c main.c")).says("-ffixed-rbp");
}

#[test]
fn clang_assembles_names_beyond_ascii_on_powerpc() {
    for target in [Target::Ppc64le, Target::Ppc] {
        let toolbox = Toolbox::new(target, Family::Clang);
        toolbox.write(
            "main.c",
            "volatile int été[3] = {0, 0, 20}; _Thread_local volatile int où = 1;
             __attribute__((noinline)) int אב(void) { return été[2] + où; }
             __attribute__((noinline)) int twice(void) { אב(); return אב(); }
             int main(void) { return twice() + אב(); }",
        );
        for flags in ["-fno-pie", "-fPIC", "-ftls-model=initial-exec"] {
            toolbox.exits(
                42,
                &format!("gimbal cc -O2 --gimbal-returns=xor-global {flags} main.c; $RUN ./a.out"),
            );
        }
    }
}
