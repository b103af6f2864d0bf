/* Shows how far a guest can reach.
 *
 *   reach dump   writes all the memory that it can read to standard output
 *   reach poke   prints its process's number, reads that process's map from standard input, and asks the
 * kernel to write a byte into each writable mapping there; it prints how many it tried and changed,
 *                and 1 if the same call can write its own memory */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static unsigned long start, end;
static char rights[5];

static int next_mapping(FILE *map) { return fscanf(map, "%lx-%lx %4s%*[^\n]", &start, &end, rights) == 3; }

static int dump(void) {
  FILE *map = fopen("/proc/self/maps", "r");
  while (next_mapping(map)) {
    if (rights[0] == 'r' && write(1, (void *)start, end - start) < 0) return 1;
  }
  return 0;
}

static int poke(void) {
  printf("%d\n", getpid());
  fflush(stdout);
  int zeros = open("/dev/zero", O_RDONLY), tried = 0, changed = 0;
  while (next_mapping(stdin)) {
    if (rights[1] != 'w') continue;
    tried++;
    changed += read(zeros, (void *)start, 1) == 1;
  }
  printf("%d %d %d\n", tried, changed, read(zeros, rights, 1) == 1);
  return 0;
}

int main(int argc, char **argv) { return argc > 1 && strcmp(argv[1], "poke") == 0 ? poke() : dump(); }
