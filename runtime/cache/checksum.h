// Checksums: Collet's XXH3 with 64 bits, which keeps up with memory. They guard against accidents; against
// attackers there is trust.h. Safe in a signal handler.
#pragma once

#include "../arch/stripes.h"
#include "../base/random.h"
#include "../base/system.h"

enum { SECRET_SIZE = 192, BLOCK_STRIPES = 16, BLOCK_SIZE = BLOCK_STRIPES * STRIPE_SIZE };
// XXH3 has other formulas for inputs of up to 240 bytes. Padding them with zeros spares us those.
enum { SHORTEST_INPUT = 256 };

// The high word of the 128-bit product, xor the low word.
static uint64_t fold_product(uint64_t left, uint64_t right) {
  uint64_t low = (left & UINT32_MAX) * (right & UINT32_MAX), cross = (left >> 32) * (right & UINT32_MAX);
  uint64_t middle = (low >> 32) + (cross & UINT32_MAX) + (left & UINT32_MAX) * (right >> 32);
  return ((left >> 32) * (right >> 32) + (cross >> 32) + (middle >> 32)) ^ left * right;
}

static uint64_t hash_long_input(const char *bytes, size_t size, const char *secret) {
  uint64_t lanes[STRIPE_LANES] = {0xc2b2ae3du,         0x9e3779b185ebca87u, 0xc2b2ae3d27d4eb4fu,
                                  0x165667b19e3779f9u, 0x85ebca77c2b2ae63u, 0x85ebca77u,
                                  0x27d4eb2f165667c5u, 0x9e3779b1u};
  const char *end = bytes + size, *last_key = secret + SECRET_SIZE - STRIPE_SIZE;
  for (; end - bytes > BLOCK_SIZE; bytes += BLOCK_SIZE) {
    arch_absorb_stripes(lanes, bytes, BLOCK_STRIPES, secret);
    for (int i = 0; i < STRIPE_LANES; i++)
      lanes[i] = (lanes[i] ^ lanes[i] >> 47 ^ read_little_endian(last_key + 8 * i)) * 0x9e3779b1u;
  }
  arch_absorb_stripes(lanes, bytes, (size_t)(end - bytes - 1) / STRIPE_SIZE, secret);
  arch_absorb_stripes(lanes, end - STRIPE_SIZE, 1, last_key - 7);

  uint64_t sum = size * (uint64_t)0x9e3779b185ebca87u;
  for (int i = 0; i < STRIPE_LANES; i += 2)
    sum += fold_product(lanes[i] ^ read_little_endian(secret + 11 + 8 * i),
                        lanes[i + 1] ^ read_little_endian(secret + 19 + 8 * i));
  sum = (sum ^ sum >> 37) * 0x165667919e3779f9u;
  return sum ^ sum >> 32;
}

// The secret is drawn from `seed` and the size. Several ranges are covered by making each one's checksum the
// next one's seed.
static uint64_t checksum(const void *bytes, size_t size, uint64_t seed) {
  struct random random = {seed ^ size};
  uint64_t secret[SECRET_SIZE / 8];
  for (int i = 0; i < SECRET_SIZE / 8; i++) secret[i] = htole64(next_random(&random));
  if (size >= SHORTEST_INPUT) return hash_long_input(bytes, size, (const char *)secret);
  char padded[SHORTEST_INPUT];
  fill_bytes(padded, 0, sizeof padded);
  copy_bytes(padded, bytes, size);
  return hash_long_input(padded, sizeof padded, (const char *)secret);
}
