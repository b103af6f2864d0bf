// Draws where functions or globals go. Safe in a signal handler.
#pragma once

#include "random.h"
#include "table.h"

struct placement {
  // The new address of each piece.
  uint32_t *addresses;
  // The pieces' indices, from the lowest new address to the highest.
  uint32_t *order;
  uint32_t start, end;
};

// Gives the pieces their addresses, in the placement's order and from its start. Each gap restores the low
// bits that aligning a piece took away.
static inline void lay_out_in_order(struct placement *placement, const struct piece *pieces, uint32_t count,
                                    struct random *random) {
  uint32_t cursor = placement->start;
  for (uint32_t i = 0; i < count; i++) {
    const struct piece *piece = &pieces[placement->order[i]];
    cursor = placement->addresses[placement->order[i]] = (uint32_t)round_up(cursor, piece->alignment);
    cursor += piece->size + random_below(random, piece->gap);
  }
  placement->end = cursor;
}

// Lays the pieces out in random order, with random gaps, from a random point near `arena`. That point is
// uniform over page offsets, so every piece is uniform over the offsets that its alignment allows.
static inline void place_pieces(struct placement *placement, const struct piece *pieces, uint32_t count,
                                uint32_t arena, uint32_t lead, struct random *random) {
  for (uint32_t i = 0; i < count; i++) {
    uint32_t other = random_below(random, i + 1);
    placement->order[i] = placement->order[other];
    placement->order[other] = i;
  }
  placement->start = arena + random_below(random, lead);
  lay_out_in_order(placement, pieces, count, random);
}
