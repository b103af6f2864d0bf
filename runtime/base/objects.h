// The loader's list of objects.
#pragma once

#include <link.h>

#include "system.h"

// The object's segment of this type that holds `pointer`, or NULL.
static inline const ElfW(Phdr) *
    segment_holding(const struct dl_phdr_info *object, uint32_t type, uintptr_t pointer) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type == type && pointer - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return segment;
  }
  return NULL;
}

// Where the object's segment of this type starts, or NULL.
static inline void *start_of_segment(const struct dl_phdr_info *object, uint32_t type) {
  for (int i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == type)
      return (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
  return NULL;
}

struct object_search {
  const void *pointer;
  struct dl_phdr_info *found;
};

static inline int match_object(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  const struct object_search *search = argument;
  if (!segment_holding(object, PT_LOAD, (uintptr_t)search->pointer)) return 0;
  *search->found = *object;
  return 1;
}

static inline bool find_object(const void *pointer, struct dl_phdr_info *found) {
  return dl_iterate_phdr(match_object, &(struct object_search){pointer, found});
}
