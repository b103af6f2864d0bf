// Whatever fits its stack plainly must still fit: recursion that nearly fills a stack, millions of tail
// calls, and stacks that the program supplies, even from its own frame. Build with optimization.
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <ucontext.h>

#define NOINLINE __attribute__((noinline))
enum { SUPPLIED = 128 << 10, LEVELS = 40 };

// Clang makes no tail calls on 32-bit PowerPC.
#if defined(__clang__) && __SIZEOF_POINTER__ == 4
enum { TAIL_CALLS = 1000 };
#else
enum { TAIL_CALLS = 1500000 };
#endif

static volatile uintptr_t sink;
static int (*volatile again)(int);
static jmp_buf out;

NOINLINE static void touch(uintptr_t value) { sink = value; }

// How much stack `levels` calls take.
NOINLINE static uintptr_t descend(long levels, uintptr_t top) {
  volatile char local[64];
  local[0] = 0;
  if (!top) top = (uintptr_t)local;
  return (levels ? descend(levels - 1, top) : top - (uintptr_t)local) + local[0];
}

static int pong(int left);

NOINLINE static int ping(int left) {
  touch(left);
  return left ? pong(left - 1) : 7;
}

NOINLINE static int pong(int left) {
  touch(~left);
  return ping(left);
}

NOINLINE static int leap(int levels) {
  if (levels == 0) longjmp(out, 1);
  return again(levels - 1) + (int)sink;
}

static uintptr_t taken[3];
static void in_coroutine(void) { taken[0] = descend(LEVELS, 0); }
static void in_handler(int number) { taken[1] = descend(LEVELS + 0 * number, 0); }

static void *in_thread(void *levels) {
  taken[2] = descend((long)levels, 0);
  return NULL;
}

static void run_thread(void *stack, size_t size, long levels) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  stack ? pthread_attr_setstack(&attributes, stack, size) : pthread_attr_setstacksize(&attributes, size);
  if (pthread_create(&thread, &attributes, in_thread, (void *)levels)) exit(1);
  pthread_join(thread, NULL);
}

NOINLINE static void use_local_stacks(void) {
  _Alignas(16) char coroutine_stack[SUPPLIED], signal_stack[SUPPLIED], thread_stack[2 * SUPPLIED];
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = SUPPLIED}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
  sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
  ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = (stack_t){.ss_sp = coroutine_stack, .ss_size = SUPPLIED};
  callee.uc_link = &caller;
  makecontext(&callee, in_coroutine, 0);
  swapcontext(&caller, &callee);
  run_thread(thread_stack, sizeof thread_stack, LEVELS);
}

int main(void) {
  use_local_stacks();
  printf("supplied stacks alike %d, small %d\n", taken[0] == taken[1] && taken[1] == taken[2],
         taken[0] <= LEVELS * 160);
  long frame = (long)taken[0] / LEVELS;

  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  long size = limit.rlim_cur < 8 << 20 ? (long)limit.rlim_cur : 8 << 20;
  touch(descend((size - (SUPPLIED >> 1)) / frame, 0));
  run_thread(NULL, SUPPLIED, (SUPPLIED - (12 << 10)) / frame);

  printf("tail calls %d\n", ping(TAIL_CALLS));
  again = leap;
  for (volatile int i = 0; i < 100000; i++)
    if (!setjmp(out)) leap(5);

  pthread_attr_t attributes;
  void *bottom;
  size_t reported;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &bottom, &reported);
  printf("on the reported stack %d\n", (uintptr_t)&bottom - (uintptr_t)bottom < reported);
  return 0;
}
