// Changes the first instruction of a function in a cache file, and makes the checksums right again.
#include <sys/stat.h>

#include "cache/format.h"

int main(int argc, char **argv) {
  struct stat facts;
  int file = open(argv[argc - 1], O_RDWR);
  if (fstat(file, &facts) != 0) return 1;
  char *bytes = mmap(NULL, facts.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  struct cache_header *header = (struct cache_header *)bytes;
  struct frozen_generation *first = header->generations;
  const uint32_t *index = (const uint32_t *)(bytes + index_offset(header->function_count, 0));
  bytes[first->offset + index[0] - round_down(first->start, header->page_size)] ^= 1;
  first->checksum = checksum_generation(index, header->function_count, bytes + first->offset, first->size);
  header->checksum = checksum_header(header);
}
