// The allocator that the program would have used without Gimbal.
#pragma once

#include <malloc.h>
#include <stdlib.h>

#include "../base/next.h"

enum { BLOCK_ALIGNMENT = 16 };

static struct {
  void *(*malloc)(size_t);
  void (*free)(void *);
  void *(*calloc)(size_t, size_t);
  void *(*realloc)(void *, size_t);
  void *(*memalign)(size_t, size_t);
  void *(*aligned_alloc)(size_t, size_t);
  int (*posix_memalign)(void **, size_t, size_t);
  size_t (*malloc_usable_size)(void *);
} base_heap;

// The dynamic loader can allocate before the runtime has started, while there is one thread.
static inline void find_base_heap(void) {
  if (base_heap.malloc) return;
  FIND_NEXT(base_heap, free);
  FIND_NEXT(base_heap, calloc);
  FIND_NEXT(base_heap, realloc);
  FIND_NEXT(base_heap, memalign);
  FIND_NEXT(base_heap, aligned_alloc);
  FIND_NEXT(base_heap, posix_memalign);
  FIND_NEXT(base_heap, malloc_usable_size);
  FIND_NEXT(base_heap, malloc);
}

// The layers above read glibc's block headers. Other allocators also have entry points of their own, such
// as a sized delete, which must never meet a block that they did not hand out as it is.
__attribute__((unused)) static bool base_heap_is_glibc(void) {
  int (*describe)(const void *, Dl_info *) = (int (*)(const void *, Dl_info *))find_next("dladdr");
  Dl_info heap, libc;
  find_base_heap();
  return describe((void *)base_heap.malloc, &heap) && describe(find_next("gnu_get_libc_version"), &libc) &&
         heap.dli_fbase == libc.dli_fbase;
}

// The word before each of glibc's blocks: the size of its chunk, and three flags.
enum { HEADER_FLAGS = 7 };

static inline size_t header_of(const void *block) { return ((const size_t *)block)[-1]; }
