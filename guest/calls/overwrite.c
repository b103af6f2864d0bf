// Overwrites its own saved return address. Unprotected, it prints "reached the marker" and exits with 42.
// Build with -fno-omit-frame-pointer. With an argument it leaves the address alone.
#include <stdio.h>
#include <unistd.h>

#include "../stress/burn.h"

static volatile uint32_t state = 1;

static void marker(void) {
  static const char text[] = "reached the marker\n";
  _exit(write(STDOUT_FILENO, text, sizeof text - 1) > 0 ? 42 : 1);
}

__attribute__((noinline)) static void work(void) { state = burn(state, 10000000); }

// The work gives the runtime time to come across the address, which it must not accept either.
__attribute__((noinline)) static void victim(int overwrites) {
  void *volatile *frame = __builtin_frame_address(0);
#ifdef __powerpc__
  // The slot is in the caller's frame, to which the back chain leads.
  void *volatile *slot = (void **)frame[0] + (sizeof(void *) == 8 ? 2 : 1);
#else
  void *volatile *slot = frame + 1;
#endif
  work();
  // On ppc64le a return leaves the table of contents as it is, which suits the local entry.
  if (overwrites) *slot = (char *)marker + (sizeof(void *) == 8 && slot != frame + 1 ? 8 : 0);
  work();
  state++;
}

int main(int count, char **arguments) {
  (void)arguments;
  victim(count == 1);
  puts("returned");
  return 0;
}
