// A library with what position-independent code reaches in its own way: globals, thread-local variables,
// tables of jumps, labels and functions, and its own exports through the PLT.
#include "work.h"

#include <stdint.h>
#include <stdlib.h>

EXPORTED unsigned multiplier = 31;
EXPORTED _Thread_local unsigned shared_state;
// More than the static thread-local space that the loader keeps for libraries that come later.
static _Thread_local unsigned history[4096];
static int visit_count, constructed;

__attribute__((constructor)) static void construct(void) { constructed = 1; }

__attribute__((destructor)) static void destruct(void) {
  if (work(100) != work(100)) abort();
}

static unsigned rotate(unsigned value) { return value << 5 | value >> 27; }
static unsigned scale(unsigned value) { return value * multiplier + 1; }
static unsigned (*volatile operations[])(unsigned) = {rotate, scale};

__attribute__((noinline)) static unsigned choose(unsigned value, unsigned step) {
  switch (step % 8) {
  case 0:
    return value + shared_state;
  case 1:
    return operations[value & 1](value);
  case 2:
    return value ^ (history[step % 4096] = value >> 3);
  case 3:
    return value - multiplier;
  case 4:
    return shared_state = value * 7;
  case 5:
    return value + history[(step - 3) % 4096];
  case 6:
    return ~value;
  default:
    return value + step;
  }
}

__attribute__((noinline)) static unsigned interpret(unsigned value) {
  static const void *const labels[] = {&&twice, &&more, &&done};
  int left = 4;
  goto *labels[value & 1];
twice:
  value *= 2 + multiplier;
  goto *labels[--left ? value >> 4 & 1 : 2];
more:
  value += 12345;
  goto *labels[--left ? value >> 5 & 1 : 2];
done:
  return value;
}

unsigned work(unsigned rounds) {
  unsigned value = shared_state = 1;
  for (unsigned step = 0; step < rounds; step++) value = interpret(choose(value, step));
  return value;
}

__attribute__((noinline)) static uintptr_t caller(void) {
  __asm__ volatile("");
  return (uintptr_t)__builtin_return_address(0);
}

int wander(int count) {
  unsigned expected = work(1000);
  for (uintptr_t last = 0; count > 0;) {
    uintptr_t here = caller();
    count -= here != last;
    last = here;
    if (work(1000) != expected) return 0;
  }
  return constructed;
}

int visits(void) { return ++visit_count; }

__attribute__((noinline, weak)) int flavour(void) { return 1; }

int taste(void) { return flavour(); }

int call_back(int (*function)(int), int argument) { return function(argument) + 1; }
