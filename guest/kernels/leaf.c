// Calls a function whose only access is its return, from a loop that keeps the stack's line cached.
#include <stdlib.h>

__attribute__((noipa)) static long leaf(long value) { return value * 3 + 1; }

int main(int count, char **arguments) {
  long value = 0;
  for (long round = count > 1 ? atol(arguments[1]) : 0; round > 0; round--) {
    value = leaf(value) % 1000;
  }
  return value < 0;
}
