// Shardings: how a tensor is spread over the logical cores of a replica.
#pragma once

#include "base/numbers.h"
#include "ir/builder.h"

// Axis i is cut into parts[i] tiles of ceil(size / parts[i]) elements, so the last tiles may hold
// padding. A zeroed struct leaves the tensor whole on every core.
typedef struct sp_tiles {
  int parts[SP_MAX_RANK]; // 0 counts as 1.
  // Group t lists the cores that hold tile t, in row-major order of tiles, and every core is in one
  // group. With only one tile there need be no groups.
  sp_groups holders;
  sp_axes open; // The axes that the partitioner may cut further.
} sp_tiles;

static inline int sp_tiles_along(const sp_tiles *tiles, int axis) {
  return tiles->parts[axis] ? tiles->parts[axis] : 1;
}

sp_type sp_tile_type(const sp_type *whole, const sp_tiles *tiles);
// INVALID_ARGUMENT unless they describe a tensor of that rank.
SP_MUST_USE sp_status *sp_check_tiles(const sp_tiles *tiles, int rank);
// Of a shard, enter_manual or leave_manual, whose groups it borrows.
sp_tiles sp_tiles_of(const sp_instr *instr);

// These copy the tiles. Only the partitioner takes a program with a manual region.

// x, with a request to the partitioner.
sp_value sp_shard(sp_builder *b, sp_value x, const sp_tiles *tiles);
// Each core's own tile of x, padded with zeros. What is computed from it differs between cores.
sp_value sp_enter_manual(sp_builder *b, sp_value x, const sp_tiles *tiles);
// The tensor whose tiles are the cores' values of `tile`. The holders of a tile must agree on it.
sp_value sp_leave_manual(sp_builder *b, sp_value tile, const sp_tiles *tiles, const sp_type *shape);
