// The data behind --gimbal-returns. harness/toolchain/src/calls/ writes the instructions that use it.
#pragma once

#include <stdlib.h>
#include <sys/auxv.h>

#include "../base/random.h"
#include "../base/text.h"

// The cookie of xor-global.
static const uintptr_t fixed_cookie = (uintptr_t)(intptr_t)(int32_t)0xe5a3c1d4;

// The cookie of xor-process. It is zero while the loader runs ifunc resolvers, all of which have returned
// when it is drawn. A forked child keeps it, as it keeps its parent's frames.
uintptr_t gimbal_return_cookie;

// Objects with a shadow stack bring this directory. For each chunk of the address space that holds a stack,
// it gives the distance to that chunk's shadow.
__attribute__((weak, visibility("hidden"))) extern uintptr_t gimbal_shadow_directory[];
enum { SHADOW_CHUNK_BITS = sizeof(void *) == 8 ? 26 : 20 };

// The seed is no secret, so the cookie comes from the random bytes that the kernel gives each process. Those
// are glibc's stack guard too, so they are mixed, not copied. Its highest bits are set, so that a plain
// address decodes to one in the kernel.
static inline void draw_return_cookie(void) {
  uint64_t entropy[2];
  copy_bytes((char *)entropy, (const char *)getauxval(AT_RANDOM), sizeof entropy);
  struct random first = {entropy[0]}, second = {entropy[1]};
  gimbal_return_cookie = (uintptr_t)(next_random(&first) ^ next_random(&second)) | ~(UINTPTR_MAX >> 3);
}

// The shadow of a saved return address, if it has one that agrees with it. Safe in a signal handler.
static inline uintptr_t *agreeing_shadow(uintptr_t *slot) {
  if (!gimbal_shadow_directory) return NULL;
  uintptr_t distance = gimbal_shadow_directory[(uintptr_t)slot >> SHADOW_CHUNK_BITS];
  uintptr_t *shadow = (uintptr_t *)((uintptr_t)slot + distance);
  return distance && *shadow == *slot ? shadow : NULL;
}

// Protected functions call these two with the stack at any alignment.
ARCH_SIGNAL_HANDLER _Noreturn void gimbal_return_was_overwritten(void) {
  complain("a saved return address was overwritten", ": it differs from the shadow stack's", "");
  abort();
}

ARCH_SIGNAL_HANDLER _Noreturn void gimbal_shadow_was_refused(void) {
  give_up(CANNOT_RUN, "the system refused the address space for a shadow stack", "; raise `ulimit -v`", "");
}
