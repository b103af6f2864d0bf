// Loads and unloads one build of work.c again and again, while a thread that was there first runs another.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

static pthread_barrier_t loaded;
static void *second;
static atomic_int finished, wrong;

static void *open_library(const char *path) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (!library) exit((puts(dlerror()), 1));
  return library;
}

static void *run(void *unused) {
  pthread_barrier_wait(&loaded);
  do wrong += !CALL(second, wander)(3);
  while (!finished);
  return unused;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  pthread_t thread;
  pthread_barrier_init(&loaded, NULL, 2);
  pthread_create(&thread, NULL, run, NULL);
  // The library that brought the runtime goes first.
  void *first = open_library(arguments[1]);
  second = open_library(arguments[2]);
  pthread_barrier_wait(&loaded);
  int fresh = 0, gone = 0;
  for (int round = 0; round < 20; round++) {
    fresh += CALL(first, visits)() == 1;
    wrong += !CALL(first, wander)(round % 5 ? 1 : 3);
    dlclose(first);
    gone += !dlopen(arguments[1], RTLD_LAZY | RTLD_NOLOAD);
    first = open_library(arguments[1]);
  }
  finished = 1;
  pthread_join(thread, NULL);
  dlclose(first);
  dlclose(second);
  // Ticks go on, with no library left.
  for (volatile int i = 0; i < 5000000; i++) {
  }
  printf("fresh %d, gone %d, wrong %d\n", fresh, gone, wrong);
}
