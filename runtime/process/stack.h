// The random offset of each thread's stack.
#pragma once

#include <pthread.h>

#include "../base/options.h"
#include "../base/random.h"
#include "../calls/pads.h"

// What the offset and the frames that apply it can take from a stack.
enum { STACK_OFFSET_ROOM = 2 * ALIAS_SPAN };

// How far below `frame` the thread's code should start. The seed picks the offset within a page outright,
// so the size of the environment and the kernel's own randomization have no say.
static size_t stack_padding(uint32_t thread_number, const void *frame) {
  enum { STACK_ALIGNMENT = 16 };
  if (!(options.regions & STACK)) return 0;
  struct random random = open_stream(options.seed, STREAM_STACK, thread_number);
  uintptr_t offset = random_below(&random, ALIAS_SPAN);
  return round_down(((uintptr_t)frame - round_down(offset, STACK_ALIGNMENT)) % ALIAS_SPAN, STACK_ALIGNMENT);
}

// Takes `size` bytes from the stack until the calling function returns.
#define PAD_STACK(size) __asm__ volatile("" : : "r"(__builtin_alloca(size)) : "memory")

// A stack that the program supplies cannot grow, and may be full, so it gets no offset.
static bool enlarge_stack(pthread_attr_t *attributes, size_t *budget) {
  void *bottom;
  size_t size;
  if (!(options.regions & STACK) || pthread_attr_getstack(attributes, &bottom, &size)) return false;
  bool supplied = (uintptr_t)bottom + size != 0;
  if (supplied || pthread_attr_getstacksize(attributes, &size) || size > SIZE_MAX / 2) return false;
  size_t for_pads = padding_budget(size);
  if (pthread_attr_setstacksize(attributes, size + STACK_OFFSET_ROOM + for_pads)) return false;
  *budget = for_pads;
  return true;
}

// What the program asked of a new thread, with room on its stack for the offset.
struct thread_attributes {
  pthread_attr_t values;
  bool has_spare_stack;
  // What was added for the pads of frames.
  size_t padding_budget;
  // A copy of the program's attributes shares their CPU set, so it must not be destroyed.
  bool borrowed;
};

static bool open_attributes(struct thread_attributes *attributes, const pthread_attr_t *given) {
  attributes->borrowed = given;
  if (given)
    attributes->values = *given;
  else if (pthread_getattr_default_np(&attributes->values))
    return false;
  attributes->padding_budget = 0;
  attributes->has_spare_stack = enlarge_stack(&attributes->values, &attributes->padding_budget);
  return true;
}

static void close_attributes(struct thread_attributes *attributes) {
  if (!attributes->borrowed) pthread_attr_destroy(&attributes->values);
}
