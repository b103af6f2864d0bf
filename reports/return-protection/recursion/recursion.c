// The shortest recursion that still returns: recursion DEPTH ROUNDS makes DEPTH × ROUNDS calls.
#include <stdlib.h>

__attribute__((noinline)) static void descend(long levels) {
  if (--levels) descend(levels);
  // Keeps the call a call.
  __asm__ volatile("");
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  long depth = atol(arguments[1]);
  for (long rounds = atol(arguments[2]); rounds > 0; rounds--) descend(depth);
  return 0;
}
