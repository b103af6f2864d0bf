// Maps a cache file, and hands out its generations. No byte becomes executable before its checksum is right.
#pragma once

#include "format.h"
#include "trust.h"

// The first thing that went wrong, for GIMBAL_STATS.
static const char *_Atomic cache_warning;

static bool warn_of_cache(const char *warning) {
  if (!cache_warning) cache_warning = warning;
  return false;
}

static const char damaged_file[] = "a stale, cut or corrupt cache file was ignored";
static const char no_execution[] = "the cache's file system does not let code be run from it";

// A mapped file. No descriptor stays open, and the file may be replaced or removed meanwhile.
struct frozen {
  const struct cache_header *header;
  // The pages of the generations below this have left the mapping. A bit is set for each that is in use.
  uint32_t next, taken;
};

// Brings the pages in with one call, which also tells of a file that has shrunk, where a read would crash.
// Old kernels do not know the advice. Safe in a signal handler.
static bool fetch_pages(const void *start, size_t size) {
  enum { POPULATE_READ = 22 };
  uintptr_t first = round_down((uintptr_t)start, page_size);
  long result = SYSTEM_CALL(SYS_madvise, first, (uintptr_t)start + size - first, POPULATE_READ);
  return result != -EFAULT && result != -EHWPOISON;
}

static inline uint32_t *frozen_index(const struct cache_header *header, uint32_t generation) {
  return (uint32_t *)((const char *)header + index_offset(header->function_count, generation));
}

static inline char *frozen_pages(const struct cache_header *header, uint32_t generation) {
  return (char *)header + header->generations[generation].offset;
}

// Safe in a signal handler.
static bool is_intact(const struct cache_header *header, uint32_t generation, const char *pages) {
  const struct frozen_generation *frozen = &header->generations[generation];
  const uint32_t *index = frozen_index(header, generation);
  return fetch_pages(index, index_size(header->function_count)) && fetch_pages(pages, frozen->size) &&
         checksum_generation(index, header->function_count, pages, frozen->size) == frozen->checksum;
}

static bool is_all_intact(const struct cache_header *header) {
  for (uint32_t i = 0; i < header->generation_count; i++)
    if (!is_intact(header, i, frozen_pages(header, i))) return false;
  return true;
}

// Whether the generations follow one another to the file's end, and each lies in its own part of the arena.
static bool has_sound_generations(const struct cache_header *header, const struct table *table) {
  if (!header->generation_count || header->generation_count > table->generation_count) return false;
  uint64_t offset = pages_offset(header->function_count, header->generation_count);
  for (uint32_t i = 0; i < header->generation_count; i++) {
    const struct frozen_generation *frozen = &header->generations[i];
    uint32_t arena = table->code_arena + i * table->generation_size;
    if (frozen->offset != offset || frozen->start < arena || frozen->end <= frozen->start ||
        frozen->end > arena + table->generation_size ||
        frozen->size != round_up(frozen->end, page_size) - round_down(frozen->start, page_size))
      return false;
    offset += frozen->size;
  }
  return offset == header->file_size;
}

static bool has_sound_header(const struct cache_header *header, size_t size, const struct module *module,
                             struct cache_key key) {
  uint32_t count = module->table->functions.count;
  return size >= index_offset(count, 0) && fetch_pages(header, index_offset(count, 0)) &&
         header->magic == cache_magic && header->function_count == count &&
         header->checksum == checksum_header(header) && header->key.identity == key.identity &&
         header->key.seed == key.seed && header->key.version == key.version &&
         header->key.options == key.options && header->page_size == page_size && header->file_size == size &&
         has_sound_generations(header, module->table);
}

// The time goes back a second, so that it is not in the future.
static void seal_file(int file, const struct cache_header *header, const struct statx *facts) {
  struct kernel_time used_and_modified[] = {{0, UTIME_NOW},
                                            {(long)facts->stx_mtime.tv_sec - 1, seal_of(header)}};
  SYSTEM_CALL(SYS_utimensat, file, NULL, used_and_modified, 0);
}

// A generation is checked when it is first needed. But if anything has written to the file or copied it,
// all are checked at once, so that it is rebuilt now. Only a replay has nothing to fall back on.
static bool passes_early_check(int file, const struct cache_header *header, const struct statx *facts) {
  if (options.cache.replays) return is_all_intact(header);
  if (facts->stx_mtime.tv_nsec == seal_of(header)) return true;
  if (!is_all_intact(header)) return false;
  seal_file(file, header, facts);
  return true;
}

static const struct cache_header *map_checked(int file, const struct module *module, struct cache_key key) {
  struct statx facts;
  if (!describe(file, "", &facts) || !S_ISREG(facts.stx_mode) || !is_trusted(&facts)) {
    warn_of_cache("a cache file that someone less privileged could have written was refused");
    return NULL;
  }
  long address = facts.stx_size > INT32_MAX
                     ? -EFBIG
                     : SYSTEM_CALL(SYS_mmap, NULL, facts.stx_size, PROT_READ, MAP_PRIVATE, file);
  const struct cache_header *header = call_failed(address) ? NULL : (const struct cache_header *)address;
  if (header && has_sound_header(header, facts.stx_size, module, key) &&
      passes_early_check(file, header, &facts))
    return header;
  if (header) unmap_memory((void *)header, facts.stx_size);
  warn_of_cache(address == -ENOMEM ? "there was no room to map a cache file" : damaged_file);
  return NULL;
}

static bool open_frozen(struct frozen *frozen, int folder, const struct module *module,
                        struct cache_key key) {
  char name[LONGEST_CACHE_NAME];
  name_file(name, key, cache_suffix);
  int file = folder < 0 ? -1 : open_in(folder, name, O_RDONLY);
  frozen->header = file < 0 ? NULL : map_checked(file, module, key);
  frozen->next = frozen->taken = 0;
  close_descriptor(file);
  return frozen->header;
}

// Generations that were taken stay where they are, but lose their indices.
static void close_frozen(struct frozen *frozen) {
  const struct cache_header *header = frozen->header;
  if (!header) return;
  if (frozen->next < header->generation_count)
    unmap_memory(frozen_pages(header, frozen->next),
                 header->file_size - header->generations[frozen->next].offset);
  unmap_memory((void *)header, header->generations[0].offset);
  frozen->header = NULL;
  frozen->next = frozen->taken = 0;
}

// Safe in a signal handler.
static bool move_into_arena(const struct cache_header *header, const struct module *module,
                            uint32_t generation) {
  const struct frozen_generation *frozen = &header->generations[generation];
  char *pages = frozen_pages(header, generation);
  if (!is_intact(header, generation, pages)) return warn_of_cache(damaged_file);
  if (!protect_pages(pages, pages + frozen->size, PROT_READ | PROT_EXEC)) return warn_of_cache(no_execution);
  char *home = at(module, (uint32_t)round_down(frozen->start, page_size));
  long moved =
      SYSTEM_CALL(SYS_mremap, pages, frozen->size, frozen->size, MREMAP_MAYMOVE | MREMAP_FIXED, home);
  return !call_failed(moved) || warn_of_cache("the system refused to move a cache file's pages into place");
}

static inline bool was_taken(const struct frozen *frozen, uint32_t generation) {
  return frozen->taken & 1u << generation;
}

// Each generation gets one try, in order. Asking again gives the same answer, as the child of a fork may
// have to. Safe in a signal handler.
static bool take_generation(struct frozen *frozen, const struct module *module, uint32_t generation) {
  const struct cache_header *header = frozen->header;
  if (!header || generation != frozen->next || generation >= header->generation_count)
    return was_taken(frozen, generation);
  frozen->next++;
  if (move_into_arena(header, module, generation))
    frozen->taken |= 1u << generation;
  else
    unmap_memory(frozen_pages(header, generation), header->generations[generation].size);
  return was_taken(frozen, generation);
}
