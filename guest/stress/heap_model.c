// Seeded random calls of the whole malloc family from several threads, checked against what C promises:
// blocks are aligned, large enough, zeroed when asked, keep their contents and never overlap.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3, SLOTS = 1500, STEPS = 40000, EDGE = 48 };
#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

// Threads trade blocks through these, so most are freed by another thread than made them.
static _Atomic(unsigned char *) slots[SLOTS];

static uint32_t draw(uint32_t *state, uint32_t limit) {
  *state = *state * 1664525u + 1013904223u;
  return (uint32_t)((uint64_t)*state * limit >> 32);
}

// A block starts with its size, and both ends of all that is usable hold a pattern made from that.
static unsigned char *fill(unsigned char *block, uint32_t size) {
  size_t usable = malloc_usable_size(block), edge = usable < EDGE ? usable : EDGE;
  CHECK(usable >= size);
  memset(block, size % 251, edge);
  memset(block + usable - edge, size % 251, edge);
  block[size - 1] = size % 251;
  return memcpy(block, &size, sizeof size);
}

static uint32_t check(const unsigned char *block, size_t length) {
  uint32_t size;
  memcpy(&size, block, sizeof size);
  for (size_t i = sizeof size; i < EDGE && i < size && i < length; i++) CHECK(block[i] == size % 251);
  if (size <= length) CHECK(block[size - 1] == size % 251);
  return size;
}

static unsigned char *make(uint32_t *state, uint32_t size) {
  size_t alignment = (size_t)16 << draw(state, 10);
  void *volatile block = NULL, *result;
  switch (draw(state, 12)) {
  case 0:
    block = aligned_alloc(alignment, size);
    break;
  case 1:
    block = memalign(alignment, size);
    break;
  case 2:
    block = posix_memalign(&result, alignment, size) ? NULL : result;
    break;
  case 3:
    block = valloc(size), alignment = 4096;
    break;
  case 4:
    block = reallocarray(NULL, size, 1), alignment = 16;
    break;
  case 5:
    block = calloc(1, size), alignment = 16;
    for (size_t i = 0; i < size; i += 1 + i / 16) CHECK(((unsigned char *)block)[i] == 0);
    break;
  default:
    block = malloc(size), alignment = 16;
  }
  CHECK(block && (uintptr_t)block % alignment == 0);
  return block;
}

static void *exercise(void *seed) {
  uint32_t state = (uint32_t)(uintptr_t)seed;
  for (int step = 0; step < STEPS; step++) {
    uint32_t size = 5 + draw(&state, 8u << draw(&state, 1 + draw(&state, 17)));
    unsigned char *block = atomic_exchange(&slots[draw(&state, SLOTS)], NULL);
    if (block) {
      check(block, SIZE_MAX);
      CHECK((block = realloc(block, size)) && (uintptr_t)block % 16 == 0);
      check(block, size);
    } else {
      block = make(&state, size);
    }
    block = atomic_exchange(&slots[draw(&state, SLOTS)], fill(block, size));
    if (block) check(block, SIZE_MAX);
    free(block);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  for (uintptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, exercise, (void *)(i + 1));
  exercise(NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < SLOTS; i++) free(slots[i]);
  puts("sound");
  return 0;
}
