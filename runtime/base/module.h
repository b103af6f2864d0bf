// Modules: the executable and each stabilized library. Safe in a signal handler.
#pragma once

#include <stdatomic.h>

#include "placement.h"

enum { MOST_GENERATIONS = 32 };

struct module {
  const struct table *table;
  // What the loader added to the addresses of the link.
  uintptr_t bias;
  // Mixed into the seed, so that modules are laid out independently. The executable's is 0.
  uint64_t salt;
  // The loader's name for a library. NULL for the executable.
  const char *path;
  struct placement generations[MOST_GENERATIONS];
  atomic_uint built, live;
  // What each jump-table entry held while it led to the originals.
  uintptr_t *original_entries;
  size_t original_entries_size;
  // NULL without GIMBAL_CODE_CACHE.
  struct cache *cache;
  // A library's index for the unwinder: how many entries the linker made, how many each generation adds,
  // and how many generations are in it.
  struct {
    struct frame_index *index;
    uint32_t original_count, count_each, generations;
  } frames;
};

// A slot is never freed, so any thread can search the list at any time without a lock.
struct module_slot {
  // Odd while the slot holds a module. It only grows, which tells a reader that the range has changed.
  atomic_uint version;
  _Atomic(uintptr_t) start, end;
  _Atomic(struct module_slot *) next;
  struct module module;
};

static struct module_slot first_slot;
// It has no table if the program is a plain one.
static struct module *const executable = &first_slot.module;

// How often a stabilized library has been loaded.
static atomic_uint libraries_loaded;

#define TABLE_LIST(module, type, name) \
  ((const type *)((const char *)(module)->table + (module)->table->name.offset))

static inline char *at(const struct module *module, uint32_t address) {
  return (char *)(module->bias + address);
}

static inline void open_module(struct module *module, const struct table *table) {
  module->table = table;
  module->bias = (uintptr_t)table - table->address;
}

static inline bool is_in_use(const struct module_slot *slot) { return slot->version % 2; }

// Lets other threads find the slot's module.
static inline void publish_module(struct module_slot *slot) {
  const struct module *module = &slot->module;
  const struct table *table = module->table;
  // The code is the lowest part that matters, and a fixed-address program has others' memory below it.
  uint32_t lowest =
      table->function_items.count ? TABLE_LIST(module, struct item, function_items)->address : table->address;
  if (table->functions.count && TABLE_LIST(module, struct piece, functions)->address < lowest)
    lowest = TABLE_LIST(module, struct piece, functions)->address;
  slot->start = (uintptr_t)at(module, lowest);
  slot->end = (uintptr_t)at(module, table->arena_end);
  slot->version++;
}

// The module whose code or arenas hold `pointer`, or NULL. It stays valid while that code is on the
// caller's stack, since no correct program unloads such a library.
static inline struct module *module_holding(uintptr_t pointer) {
  for (struct module_slot *slot = &first_slot; slot; slot = slot->next) {
    unsigned version = slot->version;
    if (version % 2 && pointer >= slot->start && pointer < slot->end && slot->version == version)
      return &slot->module;
  }
  return NULL;
}

// For the thread that may switch generations, which keeps libraries from coming and going meanwhile.
#define FOR_EACH_MODULE(name)                                           \
  for (struct module_slot *slot = &first_slot; slot; slot = slot->next) \
    for (struct module *name = &slot->module; name && is_in_use(slot); name = NULL)
