// program [a|b LAYOUTS [wait]]: works in `spin_a` or `spin_b` until it has been in that many layouts, and
// prints what a cache must not change. With `wait`, it first says `ready` and reads a line.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#ifndef SALT
#define SALT 0x5a17ed01
#endif
#define APART __attribute__((noinline))

static const char *const words[] = {"north", "east", "south", "west"};
static volatile unsigned salt = 1, sink;
static unsigned counts[4];

// An address in the caller's copy. Its side effect keeps the call inside the loop.
APART static void *here(void) { return sink++, __builtin_return_address(0); }

APART static unsigned mix(unsigned x) {
  counts[x % 4]++;
  switch (x % 7) {
  case 0:
    return x * 3 + (unsigned)words[x % 4][1];
  case 1:
    return x ^ SALT;
  case 2:
    return x + counts[1];
  case 3:
    return x * x + salt;
  case 4:
    return x / 5 + 11;
  case 5:
    return ~x;
  default:
    return x + 1;
  }
}

#define SPIN(name, step)                                 \
  APART void name(int layouts) {                         \
    for (void *last = NULL, *now; layouts; last = now) { \
      for (int i = 0; i < 20000; i++) sink += step;      \
      layouts -= (now = here()) != last;                 \
    }                                                    \
  }
SPIN(spin_a, 1)
SPIN(spin_b, 2)

int work(int argc, char **argv) {
  int error = errno;
  setrlimit(RLIMIT_CPU, &(struct rlimit){5, 5});
  if (argc > 3) puts("ready"), fflush(stdout), getchar();
  if (argc > 2) (*argv[1] == 'a' ? spin_a : spin_b)(atoi(argv[2]));
  unsigned x = 1;
  for (int i = 0; i < 1000; i++) x = mix(x + (unsigned)i);
  printf("%u %s errno %d descriptor %d umask %o\n", x, words[x % 4], error, open("program.c", O_RDONLY),
         umask(0));
  return 0;
}

#ifndef LIBRARY
int main(int argc, char **argv) { return work(argc, argv); }
#endif
