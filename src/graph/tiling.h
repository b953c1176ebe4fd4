// How a tensor is cut into tiles, as the TPUPartitioned* ops and OpSharding describe it.
#pragma once

#include "graph/graph.h"

// The pieces are the tiles in row-major order. Entries of `parts` beyond the tensor's rank repeat
// each tile, so with no axes at all every piece is a copy of the whole.
typedef struct sp_tiling {
  int64_t piece_count;
  int64_t axis_count;
  int64_t parts[SP_MAX_RANK];
  int64_t least_rank, most_rank; // Of the tensors that it can cut.
} sp_tiling;

// One piece: the tensor itself.
extern const sp_tiling sp_untiled;

bool sp_is_partitioned_input(const sp_node *node);
bool sp_is_partitioned_output(const sp_node *node);
// Whether the node's one operand stands for all the replicas or cores.
bool sp_is_packed(const sp_node *node);

// For those four ops. A packed input with no axes has one piece.
SP_MUST_USE sp_status *sp_tiling_of_node(const sp_node *node, sp_tiling *out);
// From one count for each axis; an empty list leaves the tensor whole.
SP_MUST_USE sp_status *sp_tiling_of_parts(const sp_attr *parts, sp_tiling *out);

bool sp_same_tiling(const sp_tiling *a, const sp_tiling *b);
static inline bool sp_tiling_fits(const sp_tiling *tiling, int rank) {
  return rank >= tiling->least_rank && rank <= tiling->most_rank;
}
// The number of tiles along an axis.
static inline int64_t sp_parts_along(const sp_tiling *tiling, int axis) {
  return axis < tiling->axis_count ? tiling->parts[axis] : 1;
}

// An OpSharding for one tensor.
typedef struct sp_sharding {
  sp_tiling tiling;         // One piece for each logical core.
  const int *core_of_piece; // A permutation; NULL for the identity.
  bool has_manual_subgroup; // The tensor is itself one tile of an enclosing manual region.
  bool says_where;          // It is replicated or tiled, and no part of it is manual.
} sp_sharding;

static inline int sp_core_of_piece(const sp_sharding *sharding, int piece) {
  return sharding->core_of_piece ? sharding->core_of_piece[piece] : piece;
}

bool sp_same_sharding(const sp_sharding *a, const sp_sharding *b);

// Replicated, maximal and manual shardings leave the tensor whole.
SP_MUST_USE sp_status *sp_parse_sharding(sp_bytes serialized, int cores, sp_arena *arena,
                                         sp_sharding *out);
// For the outputs of a node: a tuple has a sharding for each, and any other is for them all.
SP_MUST_USE sp_status *sp_parse_shardings(sp_bytes serialized, int cores, sp_arena *arena,
                                          sp_sharding *out, int count);
// The node's _XlaShardingV2 or _XlaSharding, or NULL.
const sp_bytes *sp_sharding_annotation(const sp_node *node);
