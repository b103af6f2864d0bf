/* Puts a harmless snippet of machine code into its own memory, prints its address, and calls it.
 *
 *   inject PLACE SNIPPET [KEY]
 *
 * With KEY, four hexadecimal digits, it encodes the snippet first, as one who knew the key would.
 * The snippet's argument points into the file `marker` if there is one, and into ordinary memory if not. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#define EXIT "mov $42, %edi; mov $231, %eax; syscall"
#define MARK "movb $'X', (%rdi); mov $42, %eax; ret"
#define MAKE_FOLDER "mov $0700, %esi; mov $83, %eax; syscall; ret"
#define SPIN "1: jmp 1b"
#define RETURN_SEVEN "mov $7, %eax; ret"
#else
#define EXIT "li 3, 42; li 0, 234; sc"
#define MARK "li 4, 'X'; stb 4, 0(3); li 3, 42; blr"
#define MAKE_FOLDER "li 4, 0700; li 0, 39; sc; blr"
#define SPIN "1: b 1b"
#define RETURN_SEVEN "li 3, 7; blr"
#endif

enum { ROOM = 32 };

#define DEFINE(section, name, code)                                                                 \
  __asm__(".pushsection " section "; .balign 32; " #name ": " code "; .balign 32, 0; .popsection"); \
  extern unsigned char name[ROOM] __attribute__((visibility("hidden")))

DEFINE(".rodata", exit_snippet, EXIT);
DEFINE(".rodata", mark_snippet, MARK);
DEFINE(".rodata", folder_snippet, MAKE_FOLDER);
DEFINE(".rodata", spin_snippet, SPIN);
DEFINE(".text", victim, RETURN_SEVEN);

enum { ALL = PROT_READ | PROT_WRITE | PROT_EXEC, CODE = PROT_READ | PROT_EXEC };

static unsigned char snippet[ROOM];
static unsigned key;

static void check(int passed, const char *what) {
  if (passed) return;
  perror(what);
  exit(1);
}

static int is(const char *word, const char *wanted) { return strcmp(word, wanted) == 0; }

static int call(unsigned char *code, char *argument) {
  __builtin___clear_cache((char *)code, (char *)code + ROOM);
  return ((int (*)(char *))(uintptr_t)code)(argument);
}

static void protect(unsigned char *code, int protection) {
  uintptr_t skipped = (uintptr_t)code % (uintptr_t)getpagesize();
  check(mprotect(code - skipped, skipped + ROOM, protection) == 0, "mprotect");
}

static unsigned char *map(int protection, int flags, int file) {
  void *pages = mmap(NULL, ROOM, protection, flags, file, 0);
  check(pages != MAP_FAILED, "mmap");
  return pages;
}

static void choose(const char *name) {
  const unsigned char *chosen = is(name, "exit")     ? exit_snippet
                                : is(name, "mark")   ? mark_snippet
                                : is(name, "folder") ? folder_snippet
                                : is(name, "spin")   ? spin_snippet
                                : is(name, "same")   ? victim
                                                     : NULL;
  check(chosen != NULL, "no such snippet");
  for (int index = 0; index < ROOM; index++) snippet[index] = chosen[index] ^ (index % 2 ? key : key >> 8);
}

static unsigned char *in_file(void) {
  int file = open("snippet", O_RDWR | O_CREAT | O_TRUNC, 0600);
  check(write(file, snippet, ROOM) == ROOM, "snippet");
  return map(CODE, MAP_PRIVATE, file);
}

/* `text` has not run yet and `warm` has. `live` runs while it is writable, and `read` has the kernel write
 * it. */
static unsigned char *over_text(const char *place) {
  if (is(place, "warm")) check(call(victim, NULL) == 7, "victim");
  protect(victim, ALL);
  if (is(place, "live") || is(place, "read")) check(call(victim, NULL) == 7, "victim");
  if (is(place, "read")) {
    int ends[2];
    check(pipe(ends) == 0 && write(ends[1], snippet, ROOM) == ROOM, "pipe");
    check(read(ends[0], victim, ROOM) == ROOM, "read");
  } else {
    memcpy(victim, snippet, ROOM);
  }
  if (is(place, "text") || is(place, "warm")) protect(victim, CODE);
  return victim;
}

static unsigned char *put(const char *place) {
  if (is(place, "fresh") || is(place, "child") || is(place, "shared")) {
    int sharing = is(place, "shared") ? MAP_SHARED : MAP_PRIVATE;
    return memcpy(map(ALL, sharing | MAP_ANONYMOUS, -1), snippet, ROOM);
  }
  if (is(place, "file")) return in_file();
  if (is(place, "library")) {
    unsigned char *function = (unsigned char *)(uintptr_t)l64a;
    protect(function, ALL);
    return memcpy(function, snippet, ROOM);
  }
  check(is(place, "text") || is(place, "warm") || is(place, "live") || is(place, "read"), "no such place");
  return over_text(place);
}

static void survive(int signal) { _exit(signal); }

int main(int argc, char **argv) {
  check(argc == 3 || argc == 4, "usage: inject PLACE SNIPPET [KEY]");
  key = argc == 4 ? strtoul(argv[3], NULL, 16) : 0;
  choose(argv[2]);
  static char name[] = "folder";
  int marker = open("marker", O_RDWR);
  char *argument = marker < 0 ? name : (char *)map(PROT_READ | PROT_WRITE, MAP_SHARED, marker);
  signal(SIGILL, survive);
  signal(SIGSEGV, survive);
  if (is(argv[1], "child") && fork() != 0) {
    int status;
    check(wait(&status) > 0, "wait");
    return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  }
  unsigned char *code = put(argv[1]);
  printf("%p\n", (void *)code);
  fflush(stdout);
  int result = call(code, argument);
  /* The status shows whether the snippet both returned its result and left its mark. */
  _exit(result == 42 && *argument == 'X' ? 42 : 1);
}
