// Is linked with work.c. The main thread only waits, so ticks must reach its threads and its child.
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

int flavour(void) { return 2; }

static int twice(int value) { return 2 * value; }

static void *run(void *result) {
  *(int *)result = wander(4);
  return NULL;
}

int main(void) {
  // Volatile, so that a fixed-address program passes off its own stub as this function.
  __typeof__(pthread_create) *volatile create = pthread_create;
  pthread_t threads[2];
  int results[2], status;
  for (int i = 0; i < 2; i++) create(&threads[i], NULL, run, &results[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  if (fork() == 0) _exit(wander(3));
  wait(&status);
  printf("work %x, threads %d %d, child %d, ", work(5000), results[0], results[1], WEXITSTATUS(status));
  printf("taste %d, back %d\n", taste(), call_back(twice, 20));
}
