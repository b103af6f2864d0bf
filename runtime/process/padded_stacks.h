// Makes room for padded frames on the main thread, and keeps them off the stacks of coroutines.
#pragma once

#include <link.h>
#include <stdarg.h>
#include <sys/resource.h>

#include "../base/next.h"
#include "../calls/pads.h"
#include "../code/migration.h"
#include "stack.h"

// Nested functions' trampolines run on the stack.
static bool needs_executable_stack(void) {
  const ElfW(Phdr) *headers = (const ElfW(Phdr) *)getauxval(AT_PHDR);
  for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
    if (headers[i].p_type == PT_GNU_STACK) return headers[i].p_flags & PF_X;
  return false;
}

// pthread_getattr_np() and garbage collectors find the main stack by this word, which the loader has
// usually made read-only.
static void announce_main_stack(char *top) {
  char **end = dlsym(RTLD_DEFAULT, "__libc_stack_end");
  struct walk walk = {.good_page = UINTPTR_MAX};
  bool read_only = end && !checked_slot(&walk, (uintptr_t)end);
  if (!end || (read_only && !protect_pages((char *)end, (char *)(end + 1), PROT_READ | PROT_WRITE))) return;
  *end = top - sizeof *end;
  if (read_only) protect_pages((char *)end, (char *)(end + 1), PROT_READ);
}

// The top of a stack for the main thread with `*budget` bytes to spare, or NULL if its own will do.
// The kernel's cannot be enlarged: its limit may be a hard one, children would inherit a raised one, and
// emulators fix its size. A program may raise the limit itself, as far as the room that the kernel leaves.
static char *make_main_stack(size_t *budget) {
  enum { KERNELS_ROOM = 128 << 20, GUARD = 1 << 20 };
  struct rlimit limit;
  *budget = padding_budget(SIZE_MAX);
  if (!*budget || getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur == RLIM_INFINITY) return NULL;
  size_t raised = limit.rlim_max < KERNELS_ROOM ? limit.rlim_max : KERNELS_ROOM;
  size_t size =
      round_up((limit.rlim_cur > raised ? limit.rlim_cur : raised) + *budget + 2 * ALIAS_SPAN, page_size);
  char *guard = map_memory(NULL, GUARD + size, MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN);
  if (!guard || !protect_pages(guard, guard + GUARD, PROT_NONE)) give_up_on_memory("stack");
  char *top = guard + GUARD + size;
  if (needs_executable_stack() && !protect_pages(guard + GUARD, top, PROT_READ | PROT_WRITE | PROT_EXEC))
    give_up_on_memory("stack");
  announce_main_stack(top);
  return top;
}

// libc's __libc_start_main() and its arguments. No target passes more than seven words.
struct main_start {
  int (*function)(void *, void *, void *, void *, void *, void *, void *);
  void *words[7];
  size_t budget;
};

static void start_below_offset(void *argument) {
  struct main_start *start = argument;
  void **words = start->words;
  open_padded_range(__builtin_frame_address(0), start->budget);
  PAD_STACK(stack_padding(0, __builtin_frame_address(0)));
  start->function(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
  // A tail call would give the offset back.
  __asm__ volatile("" : : : "memory");
}

// Runs the constructors and main().
static inline _Noreturn void start_main_thread(struct main_start *start) {
  char *top = make_main_stack(&start->budget);
  if (top)
    gimbal_call_on_stack(start, start_below_offset, top);
  else
    start_below_offset(start);
  __builtin_trap();
}

// C cannot pass on a variable list, so this passes more words than any caller has.
INTERPOSED void makecontext(ucontext_t *context, void (*function)(void), int count, ...) {
  enum { MOST_WORDS = 64 };
  long words[MOST_WORDS];
  if (count > MOST_WORDS) give_up(CANNOT_RUN, "makecontext() was given more than 64 arguments", "", "");
  va_list given;
  va_start(given, count);
  for (int i = 0; i < MOST_WORDS; i++) words[i] = i < count ? va_arg(given, long) : 0;
  va_end(given);
  exclude_from_padding(&context->uc_stack);
  static _Atomic(__typeof__(makecontext) *) found;
  __typeof__(makecontext) *next = found;
  if (!next) found = next = (__typeof__(next))find_next("makecontext");
#define FOUR(i) words[i], words[i + 1], words[i + 2], words[i + 3]
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
  next(context, function, count, SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48));
#undef SIXTEEN
#undef FOUR
}
