// The data behind --gimbal-stack=frames. A padded function has a word in the section gimbal_pads, and on
// entry lowers the stack pointer by that much, if it lies in its thread's padded range.
// harness/toolchain/src/calls/ writes those instructions.
#pragma once

#include "../base/options.h"
#include "../base/random.h"

// The linker defines these if any function is padded.
__attribute__((weak, visibility("hidden"))) extern uintptr_t __start_gimbal_pads[], __stop_gimbal_pads[];

// The top of the thread's own stack, as deep as that stack was enlarged. So all pads together cannot take
// more than was added, whatever longjmp() skips, and no other stack gets any. It starts out empty.
__attribute__((visibility("hidden"))) _Thread_local struct {
  uintptr_t floor, ceiling;
} gimbal_padded_range;

static bool pads_frames(void) {
  return (options.regions & STACK) && &__start_gimbal_pads[0] != &__stop_gimbal_pads[0];
}

// Returns whether there was anything to draw. A running function's frame stays where it is.
// Runs in a signal handler, in one thread at a time.
static inline bool draw_pads(void) {
  enum { STACK_ALIGNMENT = 16 };
  static uint32_t draws;
  if (!pads_frames()) return false;
  // The threads' offsets count up from the stream's other end.
  struct random random = open_stream(options.seed, STREAM_STACK, --draws);
  for (volatile uintptr_t *pad = __start_gimbal_pads; pad != __stop_gimbal_pads; pad++)
    *pad = round_down(random_below(&random, ALIAS_SPAN), STACK_ALIGNMENT);
  return true;
}

// Each pad is a frame to an unwinder, and a chain of tail calls leaves one for each call.
static inline size_t most_padding_frames(void) { return pads_frames() ? 4096 : 0; }

// How deep the padded range of a stack of `size` bytes is. Address space is scarce with 32 bits.
static size_t padding_budget(size_t size) {
  enum { SMALLEST = 256 << 10, LARGEST = (sizeof(void *) == 8 ? 4 : 1) << 20 };
  if (!pads_frames()) return 0;
  return size < SMALLEST ? SMALLEST : size > LARGEST ? LARGEST : round_up(size, ALIAS_SPAN);
}

// The stack must have `budget` bytes to spare below `top`. The last pad starts above the floor, and so needs
// room below it.
static inline void open_padded_range(const void *top, size_t budget) {
  if (!budget) return;
  gimbal_padded_range.floor = (uintptr_t)top - budget + 2 * ALIAS_SPAN;
  gimbal_padded_range.ceiling = (uintptr_t)top;
}

// A program may supply a local array as a stack. The range then ends below that array, for good.
// Safe in a signal handler.
static inline void exclude_from_padding(const stack_t *stack) {
  uintptr_t bottom = (uintptr_t)stack->ss_sp;
  if (bottom < gimbal_padded_range.ceiling && bottom + stack->ss_size > gimbal_padded_range.floor)
    gimbal_padded_range.ceiling = bottom;
}
