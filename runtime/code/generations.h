// Generations: complete copies of a module's functions, each in its own random layout. None is ever
// freed, so an old return address, jmp_buf or coroutine stays valid. Safe in a signal handler.
#pragma once

#include "../base/observers.h"
#include "positions.h"

static void copy_functions(const struct module *module, uint32_t generation, uint32_t source) {
  const struct piece *functions = TABLE_LIST(module, struct piece, functions);
  const uint32_t *addresses = module->generations[generation].addresses;
  const struct displacement *field = TABLE_LIST(module, struct displacement, displacements);
  const struct displacement *last_field = field + module->table->displacements.count;
  for (uint32_t i = 0; i < module->table->functions.count; i++) {
    char *copy = at(module, addresses[i]);
    uint32_t moved = addresses[i] - address_in(module, source, i);
    copy_bytes(copy, at(module, address_in(module, source, i)), functions[i].size);
    for (; field < last_field && field->function == i; field++) {
      bool stays = field->target == (uint32_t)NO_PIECE;
      uint32_t target_moved =
          stays ? 0 : addresses[field->target] - address_in(module, source, field->target);
      arch_adjust_displacement(copy + field->offset, (int32_t)(target_moved - moved));
    }
  }
}

// Adds a generation, whose layout follows from the module, the seed and its number alone. One thread
// builds at a time.
static bool build_generation(struct module *module) {
  uint32_t generation = module->built, count = module->table->functions.count;
  struct placement *placement = &module->generations[generation];
  if (!placement->addresses) placement->addresses = map_memory(NULL, 2 * sizeof(uint32_t) * count, 0);
  if (!placement->addresses) return false;
  placement->order = placement->addresses + count;
  struct random random = open_stream(options.seed ^ module->salt, STREAM_CODE, generation);
  place_pieces(placement, TABLE_LIST(module, struct piece, functions), count,
               module->table->code_arena + generation * module->table->generation_size, module->table->lead,
               &random);

  // One call that brings in all the pages is much cheaper than a fault for each.
  char *start = at(module, (uint32_t)round_down(placement->start, page_size)),
       *end = at(module, placement->end);
  if (!map_memory(start, (size_t)(end - start), MAP_FIXED | MAP_POPULATE)) return false;
  // Once the first copy is live the originals have jumps written over them.
  copy_functions(module, generation, generation ? 0 : ORIGINALS);
  arch_flush_code(start, end);
  if (!protect_pages(start, end, PROT_READ | PROT_EXEC)) return false;
  log_generation(module, generation, placement->addresses);
  module->built = generation + 1;
  return true;
}

// Frees what building took. The library is gone by now, and its table and its copies with it.
static inline void release_generations(struct module *module) {
  for (uint32_t i = 0; i < MOST_GENERATIONS; i++) {
    const struct placement *placement = &module->generations[i];
    if (placement->addresses)
      unmap_memory(placement->addresses, 2 * sizeof(uint32_t) * (placement->order - placement->addresses));
  }
}
