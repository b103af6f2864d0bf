// Finds the function, and the copy of it, that an address lies in. Safe in a signal handler.
#pragma once

#include "../base/module.h"

// Stands for the functions as the linker placed them.
enum { ORIGINALS = MOST_GENERATIONS };

// A point in the program, and the copy in which it was found.
struct position {
  const struct module *module;
  uint32_t generation, function, offset;
};

static inline uint32_t address_in(const struct module *module, uint32_t generation, uint32_t function) {
  if (generation == ORIGINALS) return TABLE_LIST(module, struct piece, functions)[function].address;
  return module->generations[generation].addresses[function];
}

static inline uint32_t function_address(uint32_t generation, uint32_t function) {
  return address_in(executable, generation, function);
}

static inline uintptr_t position_in(uint32_t generation, struct position position) {
  const struct module *module = position.module;
  return (uintptr_t)at(module, address_in(module, generation, position.function) + position.offset);
}

static bool find_in_function(uint32_t address, struct position *position) {
  const struct module *module = position->module;
  position->offset = address - address_in(module, position->generation, position->function);
  return position->offset < TABLE_LIST(module, struct piece, functions)[position->function].size;
}

static bool find_in_copies(uintptr_t pointer, struct position *position) {
  const struct module *module = position->module = module_holding(pointer);
  if (!module) return false;
  uint32_t address = (uint32_t)(pointer - module->bias), built = module->built;
  if (!built || address < module->table->code_arena) return false;
  position->generation = (address - module->table->code_arena) / module->table->generation_size;
  if (position->generation >= built) return false;
  const struct placement *placement = &module->generations[position->generation];
  uint32_t low = 0, high = module->table->functions.count;
  while (high - low > 1) {
    uint32_t middle = low + (high - low) / 2;
    if (placement->addresses[placement->order[middle]] <= address)
      low = middle;
    else
      high = middle;
  }
  position->function = placement->order[low];
  return find_in_function(address, position);
}

// Finds nothing in a module whose code has not moved.
static bool find_in_originals(uintptr_t pointer, struct position *position) {
  const struct module *module = position->module = module_holding(pointer);
  if (!module || !module->built) return false;
  uint32_t address = (uint32_t)(pointer - module->bias);
  const struct piece *function =
      find_in_table(module->table, module->table->functions, sizeof *function, address);
  if (!function) return false;
  position->generation = ORIGINALS;
  position->function = (uint32_t)(function - TABLE_LIST(module, struct piece, functions));
  return find_in_function(address, position);
}

// Where the linker put the instruction at `pointer`. Anything that is not in a copy is left as it is.
static uintptr_t original_of(uintptr_t pointer) {
  struct position position;
  return find_in_copies(pointer, &position) ? position_in(ORIGINALS, position) : pointer;
}
