// A program that looks at its own calls sees what its plain build does.
#include <execinfo.h>
#include <stdio.h>

#include "../stress/burn.h"

#define NOINLINE __attribute__((noinline))

static volatile uint32_t state = 1;
static void *frames[64];

NOINLINE static int count_frames(int levels) {
  state = burn(state, 2000000);
  int count = levels ? count_frames(levels - 1) : backtrace(frames, 64);
  state++;
  return count;
}

// Returns what lies at its return address, which must be code.
NOINLINE static int reads_return_address(void) {
  state = burn(state, 2000000);
  return *(volatile char *)__builtin_return_address(0) * 0 + 1;
}

int main(void) {
  int shallow = count_frames(0), deep = count_frames(10);
  printf("%d more frames, readable %d\n", deep - shallow, reads_return_address());
  return 0;
}
