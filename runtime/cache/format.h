// A cache file: the frozen generations of one module. harness/cache is the other side of this format.
//
// The file is the header, the set of functions that are laid out apart (a bit for each), each generation's
// index (a placement's addresses, then its order), and from the next page on each generation's pages. Numbers
// are in the target's byte order. Addresses are those of the link, so they hold wherever the module is
// loaded.
#pragma once

#include "../base/module.h"
#include "../base/options.h"
#include "checksum.h"

// "GIMBALCC", as a big-endian target stores it.
static const uint64_t cache_magic = 0x47494d42414c4343u;
// Raise this with any change to the format, or to the bytes that a module and a seed give.
enum { CACHE_VERSION = 1 };

// The options that change a generation's bytes.
enum cache_options { CACHE_MOVED_GLOBALS = 1, CACHE_HOT_APART = 2 };

// A file is named `IDENTITY-VERSION-OPTIONS-SEED.layouts`, the first in hexadecimal.
struct cache_key {
  uint64_t identity, seed;
  uint32_t version, options;
};
static const char cache_suffix[] = ".layouts", temporary_suffix[] = ".unfinished";
enum { LONGEST_CACHE_NAME = 96 };

struct frozen_generation {
  // Of its index, then of its pages.
  uint64_t checksum;
  uint32_t start, end;
  // Where its pages are in the file.
  uint32_t offset, size;
};

struct cache_header {
  uint64_t magic;
  // Of all that follows, up to the first index.
  uint64_t checksum;
  struct cache_key key;
  uint32_t page_size, file_size, function_count, generation_count;
  struct frozen_generation generations[MOST_GENERATIONS];
  // Where the module was, for `gimbal cache`. A copy elsewhere uses the file just as well.
  char module_path[4096];
  uint32_t apart[];
};

static inline uint32_t set_words(uint32_t function_count) { return (function_count + 31) / 32; }

static inline size_t index_size(uint32_t function_count) { return 2 * sizeof(uint32_t) * function_count; }

static inline size_t index_offset(uint32_t function_count, uint32_t generation) {
  return sizeof(struct cache_header) + sizeof(uint32_t) * set_words(function_count) +
         generation * index_size(function_count);
}

static inline size_t pages_offset(uint32_t function_count, uint32_t generation_count) {
  return round_up(index_offset(function_count, generation_count), page_size);
}

static uint64_t checksum_header(const struct cache_header *header) {
  return checksum(&header->key, index_offset(header->function_count, 0) - offsetof(struct cache_header, key),
                  0);
}

// Safe in a signal handler.
static uint64_t checksum_generation(const void *index, uint32_t function_count, const void *pages,
                                    size_t size) {
  return checksum(pages, size, checksum(index, index_size(function_count), 0));
}

// A writer leaves this as the nanoseconds of the file's modification time. Any later write breaks the seal.
static inline uint32_t seal_of(const struct cache_header *header) {
  return (uint32_t)header->checksum % 1000000000u;
}

// Neighbouring functions are summed in one go, with what lies between them.
static uint64_t checksum_functions(const struct module *module, uint64_t sum) {
  enum { SMALLEST_PAGE = 4096 };
  const struct piece *function = TABLE_LIST(module, struct piece, functions);
  const struct piece *last = function + module->table->functions.count;
  while (function < last) {
    uint32_t start = function->address, end = start;
    for (; function < last && function->address - end < SMALLEST_PAGE; function++)
      end = function->address + function->size;
    sum = checksum(at(module, start), end - start, sum);
  }
  return sum;
}

// A module's identity is a checksum of all that its generations are made from, as it lies in memory before
// anything is patched. Unlike a build ID it is always there, and it notices an edit to the file.
static uint64_t identify_module(const struct module *module) {
  const struct table *table = module->table;
  uint64_t sum = checksum(table, sizeof *table, module->salt);
#define ADD_LIST(type, name) checksum(TABLE_LIST(module, type, name), table->name.count * sizeof(type), sum)
  sum = ADD_LIST(struct piece, functions);
  sum = ADD_LIST(struct displacement, displacements);
  sum = ADD_LIST(struct piece, globals);
  sum = ADD_LIST(struct site, sites);
#undef ADD_LIST
  return checksum_functions(module, sum);
}

// A temporary file has the seed 0, so that writers who have yet to agree on a seed meet at it.
static void name_file(char name[LONGEST_CACHE_NAME], struct cache_key key, const char *suffix) {
  struct writer text;
  start_writer(&text, -1);
  write_number(&text, "", key.identity, 16);
  write_number(&text, "-", key.version, 10);
  write_number(&text, "-", key.options, 10);
  write_number(&text, "-", suffix == temporary_suffix ? 0 : key.seed, 10);
  write_text(&text, suffix);
  copy_bytes(name, text.bytes, text.length);
  name[text.length] = 0;
}

// Reads digits and skips the character after them.
static uint64_t read_name_part(const char **text, unsigned base) {
  uint64_t number = 0;
  for (char digit; (digit = **text) && (++*text, digit != '-' && digit != '.');)
    number = number * base + (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
  return number;
}

// Whether name_file() could have made `name`. No other file is ever read or removed.
static bool parse_name(const char *name, const char *suffix, struct cache_key *key) {
  const char *rest = name;
  key->identity = read_name_part(&rest, 16);
  key->version = (uint32_t)read_name_part(&rest, 10);
  key->options = (uint32_t)read_name_part(&rest, 10);
  key->seed = read_name_part(&rest, 10);
  char proper[LONGEST_CACHE_NAME];
  name_file(proper, *key, suffix);
  return same_text(name, proper);
}
