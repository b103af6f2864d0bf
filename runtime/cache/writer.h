// Freezes a module's generations into a file. It is written under a temporary name, synced and renamed, so a
// reader finds a whole file or none. Nothing here runs in a signal handler.
#pragma once

#include <sys/resource.h>

#include "../code/copying.h"
#include "folder.h"
#include "reader.h"

// How many generations a file may hold. It leaves room in the folder for other modules' files, and stays
// below the limit on a file's size, beyond which the kernel would kill the program.
static uint32_t generations_that_fit(const struct module *module) {
  enum { FILES_IN_FOLDER = 4 };
  uint64_t soft_and_hard[2] = {0, 0}, room = options.cache.limit_bytes;
  SYSTEM_CALL(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, soft_and_hard);
  if (room > soft_and_hard[0]) room = soft_and_hard[0];
  if (room > INT32_MAX) room = INT32_MAX;
  uint32_t functions = module->table->functions.count, count = 0;
  for (; count < module->table->generation_count; count++) {
    uint64_t size =
        pages_offset(functions, count + 1) + (uint64_t)(count + 1) * module->table->generation_size;
    if (size > room || (count && size > options.cache.limit_bytes / FILES_IN_FOLDER)) break;
  }
  return count;
}

static bool write_at(int file, size_t offset, const void *bytes, size_t size) {
  if (SYSTEM_CALL(SYS_lseek, file, offset, SEEK_SET) < 0) return false;
  for (size_t done = 0; done < size;) {
    long written = SYSTEM_CALL(SYS_write, file, (const char *)bytes + done, size - done);
    if (written <= 0 && written != -EINTR) return false;
    if (written > 0) done += written;
  }
  return true;
}

// A file in the making. Its header is followed in memory by room for one index.
struct draft {
  const struct module *module;
  // The copy of the functions to work from.
  uint32_t source;
  int folder, file;
  struct cache_header *header;
};

static bool write_generation(const struct draft *draft, uint32_t generation) {
  struct cache_header *header = draft->header;
  uint32_t count = header->function_count, *index = frozen_index(header, 0);
  struct placement placement = {index, index + count, 0, 0};
  draw_generation(draft->module, generation, header->apart, &placement);
  uint32_t first = (uint32_t)round_down(placement.start, page_size);
  uint32_t size = (uint32_t)round_up(placement.end, page_size) - first, offset = header->file_size;
  char *pages = map_memory(NULL, size, MAP_POPULATE);
  if (!pages) return false;
  copy_functions(draft->module, draft->source, placement.addresses, (uintptr_t)pages - first);
  header->generations[generation] = (struct frozen_generation){checksum_generation(index, count, pages, size),
                                                               placement.start, placement.end, offset, size};
  header->file_size += size;
  bool written = write_at(draft->file, index_offset(count, generation), index, index_size(count)) &&
                 write_at(draft->file, offset, pages, size);
  unmap_memory(pages, size);
  return written;
}

// Root's files are for everyone, but must not give away a program that others cannot read.
static int mode_for(const char *module_path) {
  struct statx facts;
  bool is_public = this_user() == 0 &&
                   SYSTEM_CALL(SYS_statx, AT_FDCWD, module_path, 0, STATX_MODE, &facts) == 0 &&
                   (facts.stx_mode & S_IROTH);
  return is_public ? 0644 : 0600;
}

static bool write_contents(const struct draft *draft) {
  struct cache_header *header = draft->header;
  if (SYSTEM_CALL(SYS_ftruncate, draft->file, 0) != 0) return false;
  for (uint32_t i = 0; i < header->generation_count; i++)
    if (!write_generation(draft, i)) return false;
  header->checksum = checksum_header(header);
  struct statx facts;
  if (!write_at(draft->file, 0, header, index_offset(header->function_count, 0)) ||
      !describe(draft->file, "", &facts))
    return false;
  seal_file(draft->file, header, &facts);
  SYSTEM_CALL(SYS_fchmod, draft->file, mode_for(header->module_path));
  return SYSTEM_CALL(SYS_fsync, draft->file) == 0;
}

static bool allows_execution(int file) {
  long probe = SYSTEM_CALL(SYS_mmap, NULL, page_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, file);
  if (!call_failed(probe)) unmap_memory((void *)probe, page_size);
  return !call_failed(probe);
}

// Takes over `file`, the locked temporary one. Without memory for the header, `header` stays NULL.
static void start_draft(struct draft *draft, struct cache_key key, uint32_t generation_count) {
  uint32_t count = draft->module->table->functions.count;
  struct cache_header *header = draft->header = map_memory(NULL, index_offset(count, 1), 0);
  if (!header) return discard_temporary(draft->folder, key, draft->file);
  header->magic = cache_magic;
  header->key = key;
  header->page_size = (uint32_t)page_size;
  header->file_size = (uint32_t)pages_offset(count, generation_count);
  header->function_count = count;
  header->generation_count = generation_count;
}

static void free_draft(struct draft *draft) {
  unmap_memory(draft->header, index_offset(draft->header->function_count, 1));
}

static void abandon_draft(struct draft *draft) {
  discard_temporary(draft->folder, draft->header->key, draft->file);
  free_draft(draft);
}

// Writes the file and gives it its name, or else leaves nothing behind.
static bool finish_draft(struct draft *draft) {
  char temporary[LONGEST_CACHE_NAME], name[LONGEST_CACHE_NAME];
  name_file(temporary, draft->header->key, temporary_suffix);
  name_file(name, draft->header->key, cache_suffix);
  if (!write_contents(draft) ||
      SYSTEM_CALL(SYS_renameat, draft->folder, temporary, draft->folder, name) != 0) {
    abandon_draft(draft);
    return warn_of_cache("the cache file could not be written; the disk may be full");
  }
  free_draft(draft);
  unlock_temporary(draft->file);
  enforce_limit(draft->folder, name);
  SYSTEM_CALL(SYS_fsync, draft->folder);
  return true;
}
