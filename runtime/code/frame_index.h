// Describes a library's copies to the unwinder, without standing in front of it: a plain host may have its
// own, linked statically. Safe in a signal handler.
//
// An unwinder finds a frame's description in the sorted index that PT_GNU_EH_FRAME names, and libgcc's takes
// the function's start from the index, not from the description. `gimbal cc` has put that index in front of
// zeros, and each generation lies above the one before. So its entries are appended, and no reader locks.
#pragma once

#include "positions.h"

// Both count from the index's own start.
struct frame_entry {
  int32_t start, description;
};

struct frame_index {
  uint32_t encodings, descriptions;
  atomic_uint count;
  struct frame_entry entries[];
};

// The first of the linker's entries that starts at or after `start`.
static uint32_t first_entry_from(const struct module *module, int32_t start) {
  uint32_t low = 0, high = module->frames.original_count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (module->frames.index->entries[middle].start < start)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Gives the same result if it is done again, as it is after a fork that cut it short.
static void describe_generation(struct module *module, uint32_t generation) {
  struct frame_index *index = module->frames.index;
  const struct placement *placement = &module->generations[generation];
  uint32_t originals = module->frames.original_count,
           count = originals + generation * module->frames.count_each;
  for (uint32_t i = 0; i < module->table->functions.count; i++) {
    const struct piece *function = &TABLE_LIST(module, struct piece, functions)[placement->order[i]];
    int32_t start = (int32_t)(at(module, function->address) - (char *)index);
    int32_t moved = (int32_t)(placement->addresses[placement->order[i]] - function->address);
    for (uint32_t entry = first_entry_from(module, start);
         entry < originals && index->entries[entry].start < start + (int32_t)function->size; entry++)
      index->entries[count++] =
          (struct frame_entry){index->entries[entry].start + moved, index->entries[entry].description};
  }
  if (generation == 0) module->frames.count_each = count - originals;
  index->count = count;
}

// Must come before a new generation runs.
static void describe_new_generations(struct module *module) {
  for (; module->frames.index && module->frames.generations < module->built; module->frames.generations++)
    describe_generation(module, module->frames.generations);
}
