// The inner loop of cache/checksum.h, which sets the speed of a warm start. Safe in a signal handler.
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>

enum { STRIPE_SIZE = 64, STRIPE_LANES = 8 };

static inline uint64_t read_little_endian(const char *bytes) {
  typedef uint64_t unaligned __attribute__((aligned(1), may_alias));
  return le64toh(*(const unaligned *)bytes);
}

#ifdef __SSE2__

// Each lane gains its neighbour's word, and the product of the halves of its own word xor the secret. The
// secret advances by a word for each stripe.
static inline void arch_absorb_stripes(uint64_t *lanes, const char *bytes, size_t count, const char *secret) {
  typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
  typedef int halves __attribute__((vector_size(16)));
  // The processor's own prefetching stops at the end of each page.
  enum { LOOK_AHEAD = 2048 };
  pair *stored = (pair *)lanes, sums[] = {stored[0], stored[1], stored[2], stored[3]},
       words[] = {{0}, {0}, {0}, {0}};
  for (; count; count--, bytes += STRIPE_SIZE, secret += sizeof *lanes) {
    __builtin_prefetch(bytes + LOOK_AHEAD);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
      pair word = ((const pair *)bytes)[i], keyed = word ^ ((const pair *)secret)[i];
      sums[i] += (pair)__builtin_ia32_pmuludq128((halves)keyed, (halves)(keyed >> 32));
      words[i] += word;
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) stored[i] = sums[i] + (pair){words[i][1], words[i][0]};
}

#else

static inline void arch_absorb_stripes(uint64_t *lanes, const char *bytes, size_t count, const char *secret) {
  for (; count; count--, bytes += STRIPE_SIZE, secret += sizeof *lanes) {
#pragma GCC unroll 8
    for (int i = 0; i < STRIPE_LANES; i++) {
      uint64_t word = read_little_endian(bytes + 8 * i), keyed = word ^ read_little_endian(secret + 8 * i);
      lanes[i] += (keyed & UINT32_MAX) * (keyed >> 32);
      lanes[i ^ 1] += word;
    }
  }
}

#endif
