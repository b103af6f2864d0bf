// A cache's folder: finding a seed in it, taking turns to write to it, and keeping it within its limit.
#pragma once

#include <sys/file.h>

#include "format.h"
#include "trust.h"

// A process with no seed reads all the names, so their number has a limit too.
enum { MOST_CACHE_FILES = 1000 };

struct listing {
  int folder;
  long next, end;
  _Alignas(8) char entries[2048];
};

static void start_listing(struct listing *listing, int folder) {
  listing->folder = folder;
  listing->next = listing->end = 0;
  SYSTEM_CALL(SYS_lseek, folder, 0, SEEK_SET);
}

// NULL after the last.
static const char *next_name(struct listing *listing) {
  const struct {
    uint64_t inode, offset;
    uint16_t size;
    uint8_t type;
    char name[];
  } *entry;
  if (listing->next >= listing->end) {
    listing->next = 0;
    listing->end = SYSTEM_CALL(SYS_getdents64, listing->folder, listing->entries, sizeof listing->entries);
    if (listing->end <= 0) return NULL;
  }
  entry = (const void *)(listing->entries + listing->next);
  listing->next += entry->size;
  return entry->name;
}

enum seed_source { NO_FILE, ANOTHER_MODULE, SAME_MODULE };

struct found_seed {
  enum seed_source source;
  uint64_t seed;
};

// The seed of the folder's file for `key`'s module and options, or else that of any file. Of several it is
// the lowest, so that all processes choose alike.
static struct found_seed find_seed(int folder, struct cache_key key) {
  struct found_seed best = {NO_FILE, 0};
  if (folder < 0) return best;
  struct listing listing;
  struct cache_key other;
  start_listing(&listing, folder);
  for (const char *name; (name = next_name(&listing));) {
    if (!parse_name(name, cache_suffix, &other) || other.version != key.version) continue;
    enum seed_source source =
        other.identity == key.identity && other.options == key.options ? SAME_MODULE : ANOTHER_MODULE;
    if (source > best.source || (source == best.source && other.seed < best.seed))
      best = (struct found_seed){source, other.seed};
  }
  return best;
}

// A mapping or a forked child would keep the lock alive past the descriptor.
static void unlock_temporary(int file) {
  SYSTEM_CALL(SYS_flock, file, LOCK_UN);
  close_descriptor(file);
}

// Whoever holds a temporary file's lock may write, rename or remove it. The kernel frees the lock of a
// writer that is killed. Failure is a negated error number, -EAGAIN if it is worth trying again.
static int try_to_lock(int folder, const char *name, int create) {
  int file = open_in(folder, name, O_RDWR | create);
  if (file < 0) return file;
  struct statx held, named;
  int error = (int)SYSTEM_CALL(SYS_flock, file, LOCK_EX | LOCK_NB);
  // The last holder may have renamed it since it was opened.
  if (!error &&
      !(describe(file, "", &held) && describe(folder, name, &named) && held.stx_ino == named.stx_ino))
    error = -EAGAIN;
  if (!error && !(S_ISREG(held.stx_mode) && is_trusted(&held) && held.stx_nlink == 1)) {
    SYSTEM_CALL(SYS_unlinkat, folder, name, 0);
    error = -EAGAIN;
  }
  if (error) unlock_temporary(file);
  return error ? error : file;
}

// Waits for another writer of the same module, but not for one that has been stopped.
static int lock_temporary(int folder, struct cache_key key) {
  enum { PAUSE_NANOSECONDS = 5000000, MOST_PAUSES = 1000 };
  char name[LONGEST_CACHE_NAME];
  name_file(name, key, temporary_suffix);
  for (int pauses = 0;; pauses++) {
    int file = try_to_lock(folder, name, O_CREAT);
    if (file != -EAGAIN || pauses == MOST_PAUSES) return file;
    struct kernel_time pause = {0, PAUSE_NANOSECONDS};
    SYSTEM_CALL(SYS_nanosleep, &pause, NULL);
  }
}

// Gives up a locked temporary file that is not going to be finished.
static void discard_temporary(int folder, struct cache_key key, int file) {
  char name[LONGEST_CACHE_NAME];
  name_file(name, key, temporary_suffix);
  SYSTEM_CALL(SYS_unlinkat, folder, name, 0);
  unlock_temporary(file);
}

struct stock {
  uint64_t bytes;
  uint32_t count;
  struct stocked_file {
    struct cache_key key;
    uint64_t size, used;
  } files[MOST_CACHE_FILES];
};

static uint64_t last_use(const struct statx *facts) {
  const struct statx_timestamp *time =
      facts->stx_atime.tv_sec >= facts->stx_mtime.tv_sec ? &facts->stx_atime : &facts->stx_mtime;
  return (uint64_t)time->tv_sec * 1000000000u + time->tv_nsec;
}

// Processes that have the file mapped keep it until they end.
static void evict_oldest(int folder, struct stock *stock) {
  struct stocked_file *oldest = stock->files;
  for (uint32_t i = 1; i < stock->count; i++)
    if (stock->files[i].used < oldest->used) oldest = &stock->files[i];
  char name[LONGEST_CACHE_NAME];
  name_file(name, oldest->key, cache_suffix);
  SYSTEM_CALL(SYS_unlinkat, folder, name, 0);
  stock->bytes -= oldest->size;
  copy_bytes((char *)oldest, (const char *)&stock->files[--stock->count], sizeof *oldest);
}

// Removes what killed writers left, and the least recently used files but `newest` until the rest fit.
static void enforce_limit(int folder, const char *newest) {
  struct stock *stock = map_memory(NULL, sizeof *stock, 0);
  if (!stock) return;
  struct listing listing;
  struct cache_key key;
  struct statx facts;
  start_listing(&listing, folder);
  for (const char *name; (name = next_name(&listing));) {
    int abandoned = parse_name(name, temporary_suffix, &key) ? try_to_lock(folder, name, 0) : -1;
    if (abandoned >= 0) discard_temporary(folder, key, abandoned);
    if (!parse_name(name, cache_suffix, &key) || !describe(folder, name, &facts)) continue;
    stock->bytes += facts.stx_size;
    if (same_text(name, newest)) continue;
    stock->files[stock->count++] = (struct stocked_file){key, facts.stx_size, last_use(&facts)};
    if (stock->count == MOST_CACHE_FILES) evict_oldest(folder, stock);
  }
  while (stock->count && stock->bytes > options.cache.limit_bytes) evict_oldest(folder, stock);
  unmap_memory(stock, sizeof *stock);
}
