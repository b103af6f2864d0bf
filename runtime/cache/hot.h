// GIMBAL_CODE_CACHE_HOT: the functions that have run are laid out apart from the others, so that they share
// pages. Ticks find them, and a process that ends merges what it found into the module's file.
#pragma once

#include "../code/migration.h"
#include "cache.h"

// Returns whether the function is news to the file. Runs in a signal handler.
static bool mark_seen(struct position position) {
  const struct cache *cache = position.module->cache;
  if (!cache || !cache->seen) return false;
  cache->seen[position.function / 32] |= 1u << position.function % 32;
  return !is_in_set(cache->frozen.header->apart, position.function);
}

static void count_sample(const struct module *module, bool is_cold) {
  if (!module->cache) return;
  module->cache->samples++;
  module->cache->cold_samples += is_cold;
}

// Notes the interrupted function and its callers. Runs in a signal handler.
static inline void note_what_runs(ucontext_t *context, struct position position) {
  if (!options.cache.hot) return;
  struct walk walk = {arch_stack_pointer(context), arch_frame_pointer(context), UINTPTR_MAX, 0};
  const struct module *module = position.module;
  bool is_cold = mark_seen(position);
  for (int depth = 0; depth < DEEPEST_WALK; depth++) {
    uintptr_t *slot = step_out(&walk, position, depth == 0 ? context : NULL);
    if (!slot || !find_in_copies((*slot ^ walk.cookie) - 1, &position)) break;
    if (position.module != module) {
      count_sample(module, is_cold);
      module = position.module, is_cold = false;
    }
    is_cold |= mark_seen(position);
  }
  count_sample(module, is_cold);
}

// Ticks never stop finding rare functions, so the file is written again only for a fair share of them.
static bool is_worth_merging(const struct cache *cache) {
  enum { SAMPLES_FOR_EACH_COLD = 20 };
  return cache && cache->seen && cache->cold_samples &&
         cache->cold_samples >= cache->samples / SAMPLES_FOR_EACH_COLD;
}

static void refreeze(const struct module *module, int folder) {
  const struct cache *cache = module->cache;
  const struct cache_header *old = cache->frozen.header;
  struct draft draft = {module, 0, folder, get_turn_to_write(folder, module, cache->key), NULL};
  if (draft.file < 0) return;
  start_draft(&draft, cache->key, generations_to_freeze(module));
  if (!draft.header) return;
  copy_bytes(draft.header->module_path, old->module_path, sizeof old->module_path);
  for (uint32_t i = 0; i < set_words(old->function_count); i++)
    draft.header->apart[i] = old->apart[i] | cache->seen[i];
  // A process that ended earlier, such as a forked child, may have found the same.
  if (inherit_set(&draft))
    finish_draft(&draft);
  else
    abandon_draft(&draft);
}

// Runs as the module ends, while it is still mapped. The originals have been written over, so the new file is
// made from the first generation, unless a debugger has put breakpoints into that.
static inline void merge_what_ran(const struct module *module) {
  if (!is_worth_merging(module->cache)) return;
  module->cache->cold_samples = 0;
  const char *first = at(module, (uint32_t)round_down(module->generations[0].start, page_size));
  struct path_walk *walk = map_memory(NULL, sizeof *walk, 0);
  if (!walk) return;
  int folder = open_trusted_folder(walk, options.cache.folder, false);
  if (folder >= 0 && is_intact(module->cache->frozen.header, 0, first)) refreeze(module, folder);
  close_descriptor(folder);
  unmap_memory(walk, sizeof *walk);
}
