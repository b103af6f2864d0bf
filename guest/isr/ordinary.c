/* Does the legitimate things that instruction-set randomization could break.
 *
 *   ordinary [LIBRARY] */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

__asm__(
    ".pushsection .text; .balign 4; among_code: .asciz \"constant\"; variable: .byte 1; .balign 4; "
    ".popsection");
extern char among_code[] __attribute__((visibility("hidden")));
extern volatile char variable __attribute__((visibility("hidden")));

static volatile sig_atomic_t handled;
static sigjmp_buf recovery;

static void count(int signal) { handled += signal == SIGUSR1; }

static void count_with_details(int signal, siginfo_t *details, void *context) {
  handled += context != NULL && details->si_signo == signal;
}

static void recover(int signal) { siglongjmp(recovery, signal); }

/* On ppc64le, its jump table is among the code. */
__attribute__((noinline)) static int step(int kind, int value) {
  switch (kind) {
  case 0:
    return value + 3;
  case 1:
    return value * 5;
  case 2:
    return value - 7;
  case 3:
    return value ^ 9;
  case 4:
    return value << 2;
  case 5:
    return value / 3;
  case 6:
    return value | 64;
  default:
    return value;
  }
}

static int steps(void) {
  int value = 1;
  for (volatile int kind = 0; kind < 8; kind++) value = step(kind, value);
  return value;
}

static void signals(void) {
  signal(SIGUSR1, count);
  sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = count_with_details, .sa_flags = SA_SIGINFO}, NULL);
  raise(SIGUSR1);
  raise(SIGUSR2);
  signal(SIGSEGV, recover);
  if (sigsetjmp(recovery, 1) == 0) variable = 0;
  signal(SIGSEGV, SIG_DFL);
  printf("signals %d, variable %d\n", handled, variable);
}

static void write_beside_code(void) {
  uintptr_t page = (uintptr_t)&variable & -(uintptr_t)getpagesize();
  if (mprotect((void *)page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) == 0) variable += 4;
  printf("%s, variable %d, steps %d\n", among_code, variable, steps());
}

/* The second load may land where the first did. */
static void load_twice(const char *path) {
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(path, RTLD_LAZY);
    if (library == NULL) {
      puts(dlerror());
      return;
    }
    printf("library %d\n", ((int (*)(void))dlsym(library, "answer"))());
    dlclose(library);
  }
}

int main(int argc, char **argv) {
  signals();
  if (argc > 1) load_twice(argv[1]);
  write_beside_code();
  if (fork() == 0) _exit(steps());
  int status;
  wait(&status);
  printf("child %d\n", WEXITSTATUS(status));
  return 5;
}
