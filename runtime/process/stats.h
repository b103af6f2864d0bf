// Writes GIMBAL_STATS as the first process ends.
#pragma once

#include "../cache/hot.h"
#include "../heap/malloc.h"
#include "ticks.h"

// The regions that were asked for and could be randomized.
static unsigned randomized_regions;
static long first_process;

// The caller holds `switching`, so the counts are of one moment.
static void write_stats_fields(struct writer *file) {
  // Other threads go on sampling, and add to this one last.
  unsigned live = live_samples;
  write_number(file, "{\"schema\": 1, \"seed\": ", options.seed, 10);
  write_number(file, ", \"epochs\": ", epochs, 10);
  write_number(file, ", \"cache_hits\": ", cache_hits, 10);
  write_number(file, ", \"layouts\": ", built_generations, 10);
  write_number(file, ", \"samples\": ", samples, 10);
  write_number(file, ", \"live_samples\": ", live, 10);
  write_number(file, ", \"runtime_us\": ", pace.runtime_microseconds, 10);
  write_number(file, ", \"build_us\": ", build_microseconds, 10);
  write_number(file, ", \"libraries\": ", libraries_loaded, 10);
  write_text(file, executable->table ? "" : ", \"plain_host\": true");
  write_text(file, ", \"randomized\": [");
  for (unsigned i = 0; i < REGION_COUNT; i++) {
    if (!(randomized_regions & 1u << i)) continue;
    write_text(file, randomized_regions % (1u << i) ? ", \"" : "\"");
    write_text(file, region_names[i]);
    write_text(file, "\"");
  }
  write_text(file, "], \"heap\": \"");
  write_text(file, heap_is_random() ? heap_names[options.heap] : heap_mode == HEAP_OWN ? "own" : "off");
  const char *warning = cache_warning;
  write_text(file, warning ? "\", \"warnings\": [\"" : "\", \"warnings\": [");
  write_text(file, warning ? warning : "");
  write_text(file, warning ? "\"]}\n" : "]}\n");
}

// The program may call _exit() in a signal handler, in the child of a vfork(), or in several threads at once.
// Only the first call writes, and the others wait for it, since any of them may end the process.
static void write_stats(void) {
  // Static, as the stack may be nearly full.
  static struct writer file;
  static bool is_written;
  if (!*options.stats_path || SYSTEM_CALL(SYS_getpid) != first_process) return;
  struct signal_set mask = stop_switching();
  if (!is_written) {
    open_writer(&file, options.stats_path, O_TRUNC);
    write_stats_fields(&file);
    if (!close_writer(&file)) complain("cannot write GIMBAL_STATS, ", options.stats_path, "");
    is_written = true;
  }
  resume_switching(mask);
}

static void finish_process(void) {
  merge_what_ran(executable);
  write_stats();
}

// The lowest priority runs after all of the program's destructors.
__attribute__((used, section(".fini_array.00001"))) static void (*at_exit)(void) = finish_process;

INTERPOSED void _exit(int status) {
  write_stats();
  for (;;) SYSTEM_CALL(SYS_exit_group, status);
}

INTERPOSED void _Exit(int status) { _exit(status); }
