// Uses what a program may expect of Linux beyond reading and writing, and prints "ok" if all of it holds.
// With an argument, it does one thing that the unicorn engine must refuse.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %m\n", __LINE__), exit(1)))

enum { PAGE = 4096, OFFSET = 123, READ_WRITE = PROT_READ | PROT_WRITE };

static char *allocate(size_t size, int protection) {
  char *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void files_and_mappings(void) {
  int file = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
  struct stat status;
  CHECK(ftruncate(file, 2 * PAGE) == 0 && flock(file, LOCK_EX) == 0 && pwrite(file, "a", 1, PAGE) == 1);
  char *memory = allocate(3 * PAGE, READ_WRITE), byte = 0;
  char *shared = mmap(memory + PAGE, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, file, PAGE);
  CHECK(shared == memory + PAGE && (*shared)++ == 'a' && fsync(file) == 0);
  CHECK(pread(file, &byte, 1, PAGE) == 1 && byte == 'b');
  CHECK(__atomic_fetch_add((int *)memory + 1, 1, __ATOMIC_SEQ_CST) == 0);
  CHECK(pwritev(file, &(struct iovec){"c", 1}, 1, PAGE + 1) == 1 && shared[1] == 'c');
  CHECK(preadv(file, &(struct iovec){&byte, 1}, 1, PAGE + 1) == 1 && byte == 'c');
  CHECK(fstat(file, &status) == 0 && status.st_size == 2 * PAGE && (status.st_mode & 0777) == 0600);
  *memory = 7;
  char *grown = mremap(memory, PAGE, 64 * PAGE, MREMAP_MAYMOVE);
  CHECK(grown != MAP_FAILED && grown != memory && grown[0] == 7 && grown[63 * PAGE] == 0);
  CHECK(read(file, memory, 1) == -1 && errno == EFAULT);
  struct dirent *entry;
  for (DIR *folder = opendir("/proc/self"); (entry = readdir(folder)) && strcmp(entry->d_name, "maps");) {
  }
  CHECK(entry);
  double (*root)(double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "sqrt");
  CHECK(root && root(9) == 3);
}

// PowerPC gets no events.
static void events(void) {
#ifdef __x86_64__
  int set = epoll_create1(0), counter = eventfd(1, 0);
  struct epoll_event wanted = {EPOLLIN, {.u64 = 0x123456789}}, found[2];
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, counter, &wanted) == 0 && epoll_wait(set, found, 2, -1) == 1);
  CHECK(found[0].events == EPOLLIN && found[0].data.u64 == wanted.data.u64);
#endif
}

static sigjmp_buf escape;
static volatile sig_atomic_t alarms;

static void unprotect(int number, siginfo_t *info, void *context) {
  mprotect((char *)info->si_addr - OFFSET, PAGE, READ_WRITE);
}

static void leave(int number) { siglongjmp(escape, 1); }

static void count_alarm(int number) {
  volatile double clobber = 1.5;
  alarms += clobber * clobber > 2;
}

static void signals(void) {
  volatile char *guarded = allocate(PAGE, PROT_READ);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO}, NULL);
  CHECK(++guarded[OFFSET] == 1);
  signal(SIGILL, leave), signal(SIGTRAP, leave), signal(SIGFPE, leave);
  for (volatile int round = 0, zero = 0; round < 4; round++) {
    if (sigsetjmp(escape, 1)) continue;
    zero = round / zero;
    __builtin_trap();
  }
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
  double sum = 0;
  long steps = 0;
  for (; alarms < 3; steps++) sum += 0.5;
  int ends[2];
  CHECK(sum * 2 == steps && pipe(ends) == 0 && read(ends[0], &sum, 1) == -1 && errno == EINTR);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  int status = -1;
  if (fork() == 0) _exit(4 + read(ends[0], &sum, 1));
  CHECK(waitpid(-1, &status, WNOHANG) == 0 && status == -1 && write(ends[1], "", 1) == 1);
  CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 5);
}

// Writes a function that returns `value`.
static void write_function(char *code, int value) {
#ifdef __x86_64__
  char bytes[] = {(char)0xb8, (char)value, 0, 0, 0, (char)0xc3};
#else
  unsigned bytes[] = {0x38600000 | value, 0x4e800020};
#endif
  memcpy(code, bytes, sizeof bytes);
  __builtin___clear_cache(code, code + sizeof bytes);
}

static void changing_code(void) {
  char *open = allocate(PAGE, READ_WRITE | PROT_EXEC), *toggled = allocate(PAGE, PROT_NONE);
  for (int value = 1; value < 4; value++) {
    mprotect(toggled, PAGE, READ_WRITE);
    write_function(open, value), write_function(toggled, value);
    mprotect(toggled, PAGE, PROT_READ | PROT_EXEC);
    CHECK(((int (*)(void))open)() == value && ((int (*)(void))toggled)() == value);
  }
}

// `smaps` is the emulator's own, and its stack is where nothing of the guest's is.
static void engine_is_out_of_reach(void) {
  char line[4096], *stack = NULL;
  for (FILE *maps = fopen("/proc/self/smaps", "r"); fgets(line, sizeof line, maps);)
    if (strstr(line, "[stack]")) stack = (char *)strtoul(line, NULL, 16);
  int zeros = open("/dev/zero", O_RDONLY);
  CHECK(stack && read(zeros, stack, 8) == -1 && errno == EFAULT);
  CHECK(readv(zeros, &(struct iovec){stack, 8}, 1) == -1 && errno == EFAULT);
  CHECK(syscall(SYS_clock_gettime, CLOCK_REALTIME, stack) == -1 && errno == EFAULT);
  CHECK(mmap(stack, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED);
  CHECK(munmap(stack, PAGE) == -1 && madvise(stack, PAGE, MADV_DONTNEED) == -1);
  CHECK(open("/proc/self/mem", O_RDWR) == -1 && errno == EACCES);
  CHECK(symlink("/proc/thread-self/mem", "link") == 0 && open("link", O_WRONLY) == -1 && errno == EACCES);
}

// The shared page has been moved, and made writable only afterwards.
static void *shared_page(void) {
  void *first = mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  void *page = mremap(first, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, allocate(PAGE, PROT_NONE));
  CHECK(mprotect(page, PAGE, READ_WRITE) == 0);
  return page;
}

static void count_in_child(int *counter) {
  if (fork() == 0) _exit(__atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST));
  wait(NULL);
}

static void *idle(void *argument) { return argument; }

int main(int count, char **arguments) {
  const char *mode = count > 1 ? arguments[1] : "";
  if (!*mode) files_and_mappings(), events(), signals(), changing_code();
  if (!strcmp(mode, "reach")) engine_is_out_of_reach();
  if (!strcmp(mode, "atomic")) __atomic_exchange_n((int *)shared_page(), 1, __ATOMIC_SEQ_CST);
  if (!strcmp(mode, "child_atomic")) count_in_child(shared_page());
  if (!strcmp(mode, "thread")) pthread_create(&(pthread_t){0}, NULL, idle, NULL);
  if (!strcmp(mode, "unknown")) syscall(SYS_sysfs, 3);
#ifdef __x86_64__
  if (!strcmp(mode, "vex")) __asm__ volatile("nop; vpxor %%xmm1, %%xmm2, %%xmm0" ::: "xmm0");
  if (!strcmp(mode, "wide_atomic"))
    __asm__ volatile("lock cmpxchg16b (%0)" : : "r"(shared_page()) : "rax", "rdx", "cc", "memory");
  if (!strcmp(mode, "sse_trap")) __builtin_ia32_ldmxcsr(0x1d80), __builtin_ia32_ldmxcsr(0x1f80);
  if (!strcmp(mode, "x87_trap")) __asm__ volatile("fldcw %0; fninit" : : "m"((short){0x37b}));
#endif
  puts("ok");
}
