// Tiles: manual regions, the N-D split and concat ops, and boundary ops that no cluster absorbed.
#include <inttypes.h>

#include "base/numbers.h"
#include "lower/flow/control.h"
#include "lower/lower.h"
#include "lower/sharding.h"
#include "lower/tiles.h"
#include "lower/tpu/tables.h"

// ---- Manual regions ----

typedef struct {
  sp_sharding sharding;
  sp_tiling converted;                // The axes that this node cuts or joins.
  int64_t piece_strides[SP_MAX_RANK]; // From a tile to its neighbour along each axis.
} manual_layout;

static bool read_layout(const sp_call *call, int rank, manual_layout *out) {
  sp_builder *b = call->builder;
  sp_fail_with(b, sp_parse_sharding(sp_attr_bytes(call->node, "manual_sharding"),
                                    call->scope->placement.cores_per_replica, &b->program->arena,
                                    &out->sharding));
  const sp_tiling *tiling = &out->sharding.tiling;
  int64_t only = sp_attr_int(call->node, "dim");
  if (!sp_require(b, only >= -1 && only < rank, "dim is %" PRId64 ", but the rank is %d", only,
                  rank) ||
      !sp_require(b, !tiling->axis_count || tiling->most_rank == rank,
                  "manual_sharding is for rank %" PRId64 ", not %d", tiling->most_rank, rank))
    return false;
  out->converted = sp_untiled;
  out->converted.axis_count = rank;
  int64_t stride = tiling->piece_count;
  for (int axis = 0; axis < rank; axis++) {
    out->piece_strides[axis] = stride /= sp_parts_along(tiling, axis);
    out->converted.parts[axis] = only < 0 || only == axis ? sp_parts_along(tiling, axis) : 1;
    out->converted.piece_count *= out->converted.parts[axis];
  }
  return true;
}

static int64_t coordinate_of(const manual_layout *layout, int64_t piece, int axis) {
  return piece / layout->piece_strides[axis] % layout->converted.parts[axis];
}

static sp_value value_on_core(const sp_call *call, int core) {
  return call->inputs[0].shards ? call->inputs[0].shards[core] : sp_input(call, 0);
}

// Whether the node converts all axes at once, between a whole tensor and the cores' own tiles.
static bool read_shared_tiles(const sp_call *call, const manual_layout *layout, const sp_type *full,
                              sp_tiles *out) {
  if (layout->sharding.has_manual_subgroup || call->per_core || sp_attr_int(call->node, "dim") >= 0)
    sp_refuse_in_shared_region(call, "a region of its own, or only some of the axes");
  *out = sp_tiles_for(call->builder, &layout->sharding, full,
                      call->scope->placement.cores_per_replica);
  return !sp_failed(call->builder);
}

static void enter_shared_region(sp_builder *b, sp_call *call, const manual_layout *layout) {
  if (call->inputs[0].shards) sp_refuse_in_shared_region(call, "a region of its own");
  sp_value x = value_on_core(call, 0), *shards = SP_SCRATCH(b, sp_value, 1);
  sp_tiles tiles;
  if (read_shared_tiles(call, layout, &x->type, &tiles)) *shards = sp_enter_manual(b, x, &tiles);
  call->outputs[0].shards = shards;
}

static void lower_full_to_shard(sp_builder *b, sp_call *call) {
  sp_type padded = value_on_core(call, 0)->type, tile = padded;
  manual_layout layout;
  if (!read_layout(call, tile.rank, &layout)) return;
  call->scope->has_regions = true;
  if (call->scope->shares_regions) {
    enter_shared_region(b, call, &layout);
    return;
  }
  for (int axis = 0; axis < tile.rank; axis++) {
    tile.dims[axis] = sp_ceil_div(padded.dims[axis], layout.converted.parts[axis]);
    padded.dims[axis] = tile.dims[axis] * layout.converted.parts[axis];
  }
  int cores = call->scope->placement.cores_per_replica;
  sp_value *shards = call->outputs[0].shards = SP_SCRATCH(b, sp_value, cores);
  for (int piece = 0; shards && piece < cores; piece++) {
    int core = sp_core_of_piece(&layout.sharding, piece);
    int64_t start[SP_MAX_RANK];
    for (int axis = 0; axis < tile.rank; axis++)
      start[axis] = coordinate_of(&layout, piece, axis) * tile.dims[axis];
    shards[core] = sp_slice(b, sp_resize_at_end(b, value_on_core(call, core), &padded), start,
                            tile.dims, NULL);
  }
}

// Joins the tiles that differ from `piece` only along the converted axes.
static sp_value join_around(const sp_call *call, const manual_layout *layout, int64_t piece,
                            const sp_type *full) {
  sp_builder *b = call->builder;
  const sp_tiling *converted = &layout->converted;
  sp_value *tiles = SP_SCRATCH(b, sp_value, converted->piece_count);
  for (int64_t i = 0; tiles && i < converted->piece_count; i++) {
    int64_t neighbour = piece, rest = i;
    for (int axis = full->rank - 1; axis >= 0; rest /= converted->parts[axis--])
      neighbour += (rest % converted->parts[axis] - coordinate_of(layout, piece, axis)) *
                   layout->piece_strides[axis];
    tiles[i] = value_on_core(call, sp_core_of_piece(&layout->sharding, (int)neighbour));
  }
  sp_value joined = sp_join_tiles(b, tiles, converted);
  for (int axis = 0; axis < full->rank && !sp_failed(b); axis++)
    if (sp_ceil_div(full->dims[axis], converted->parts[axis]) != tiles[0]->type.dims[axis])
      sp_fail(b, SP_INVALID_ARGUMENT, "tiles of %s do not make up the full_shape %s",
              sp_type_text(&tiles[0]->type).text, sp_type_text(full).text);
  return sp_resize_at_end(b, joined, full);
}

static void lower_shard_to_full(sp_builder *b, sp_call *call) {
  const sp_shape *shape = sp_attr_shape(call->node, "full_shape");
  sp_type full = {0};
  manual_layout layout;
  sp_fail_with(b, sp_type_make(call->node->output_types[0], shape->rank, shape->dims, &full));
  if (!sp_require_rank(b, value_on_core(call, 0), full.rank, "the tile") ||
      !read_layout(call, full.rank, &layout))
    return;
  call->scope->has_regions = true;
  if (call->scope->shares_regions) {
    sp_tiles tiles;
    if (read_shared_tiles(call, &layout, &full, &tiles))
      sp_set_output(call, 0, sp_leave_manual(b, value_on_core(call, 0), &tiles, &full));
    return;
  }
  if (!layout.sharding.has_manual_subgroup) {
    sp_set_output(call, 0, join_around(call, &layout, 0, &full));
    return;
  }
  int cores = call->scope->placement.cores_per_replica;
  sp_value *shards = call->outputs[0].shards = SP_SCRATCH(b, sp_value, cores);
  for (int piece = 0; piece < cores && !sp_failed(b); piece++)
    shards[sp_core_of_piece(&layout.sharding, piece)] = join_around(call, &layout, piece, &full);
}

// ---- XlaSplitND, XlaConcatND and their variable forms ----

enum { OF_TENSOR, OF_VARIABLE };

static bool read_parts(const sp_call *call, const char *attr, int pieces, int rank,
                       sp_tiling *out) {
  sp_builder *b = call->builder;
  sp_fail_with(b, sp_tiling_of_parts(sp_attr_list(call->node, attr), out));
  return sp_require(b, out->axis_count == rank, "%s must have an entry for each of %d axes", attr,
                    rank) &&
         sp_require(b, out->piece_count == pieces, "%s makes %" PRId64 " tiles, but N is %d", attr,
                    out->piece_count, pieces);
}

// Adds the node's `paddings` (sign 1) or takes them off (sign -1).
static sp_value apply_paddings(const sp_call *call, sp_value x, int sign) {
  sp_builder *b = call->builder;
  const sp_attr *paddings = sp_attr_list(call->node, "paddings");
  sp_type resized = x->type;
  sp_require(b, !paddings->count || paddings->count == resized.rank,
             "paddings must be empty or have an entry for each axis");
  for (int axis = 0; axis < paddings->count && !sp_failed(b); axis++)
    if (sp_require(b, paddings->ints[axis] >= 0 && paddings->ints[axis] <= SP_MAX_ELEMENTS,
                   "padding %d is out of range", axis))
      resized.dims[axis] += sign * paddings->ints[axis];
  return sp_resize_at_end(b, x, &resized);
}

static void set_outputs(sp_call *call, const sp_value *pieces) {
  for (int i = 0; pieces && i < call->node->output_count; i++) sp_set_output(call, i, pieces[i]);
}

static void lower_split_nd(sp_builder *b, sp_call *call) {
  sp_value x = sp_variant(call) == OF_VARIABLE ? sp_read_variable(call, 0) : sp_input(call, 0);
  sp_tiling tiling;
  if (read_parts(call, "num_splits", call->node->output_count, x->type.rank, &tiling))
    set_outputs(call, sp_cut_tiles(b, apply_paddings(call, x, 1), &tiling));
}

static void lower_concat_nd(sp_builder *b, sp_call *call) {
  sp_range range = sp_input_range(call->node, "inputs");
  sp_value *tiles = sp_inputs(call, range.first, range.count);
  sp_tiling tiling;
  if (!sp_require(b, range.count, "it has no inputs") ||
      !read_parts(call, "num_concats", range.count, tiles[0]->type.rank, &tiling))
    return;
  sp_value whole = apply_paddings(call, sp_join_tiles(b, tiles, &tiling), -1);
  if (sp_variant(call) == OF_VARIABLE) sp_write_variable(call, 0, whole);
  else sp_set_output(call, 0, whole);
}

// ---- Boundary ops whose values the host uses directly ----

static bool read_host_tiling(const sp_call *call, sp_tiling *out) {
  sp_builder *b = call->builder;
  if (sp_dtype_in(sp_attr_type(call->node, "T"), SP_OBJECTS))
    sp_fail(b, SP_UNIMPLEMENTED, "a partitioned resource can only be passed into a TPU cluster");
  if (!sp_failed(b)) sp_fail_with(b, sp_tiling_of_node(call->node, out));
  return !sp_failed(b);
}

static void lower_partitioned_input(sp_builder *b, sp_call *call) {
  sp_tiling tiling;
  if (!read_host_tiling(call, &tiling)) return;
  sp_value *pieces = SP_SCRATCH(b, sp_value, tiling.piece_count);
  for (int i = 0; pieces && i < tiling.piece_count; i++)
    pieces[i] = sp_input(call, sp_is_packed(call->node) ? 0 : i);
  sp_set_output(call, 0, sp_join_tiles(b, pieces, &tiling));
}

static void lower_partitioned_output(sp_builder *b, sp_call *call) {
  sp_tiling tiling;
  if (read_host_tiling(call, &tiling))
    set_outputs(call, sp_cut_tiles(b, sp_input(call, 0), &tiling));
}

static void lower_replicated_input(sp_builder *b, sp_call *call) {
  if (sp_require(b, sp_input_count(call) == 1,
                 "it has a value for each replica, so only a TPU cluster can use it"))
    sp_lower_identity(b, call);
}

const sp_op sp_partition_ops[] = {
    {"XlaSharding", sp_lower_identity, .flags = SP_OP_SEES_SHARDS},
    {"XlaSpmdFullToShardShape", lower_full_to_shard,
     .flags = SP_OP_CLUSTER_ONLY | SP_OP_SEES_SHARDS},
    {"XlaSpmdShardToFullShape", lower_shard_to_full,
     .flags = SP_OP_CLUSTER_ONLY | SP_OP_SEES_SHARDS},
    {"XlaSplitND", lower_split_nd, OF_TENSOR},
    {"ReadVariableXlaSplitND", lower_split_nd, OF_VARIABLE},
    {"XlaConcatND", lower_concat_nd, OF_TENSOR},
    {"AssignVariableXlaConcatND", lower_concat_nd, OF_VARIABLE},
    {"TPUPartitionedInput", lower_partitioned_input},
    {"TPUPartitionedInputV2", lower_partitioned_input},
    {"TPUPartitionedOutput", lower_partitioned_output},
    {"TPUPartitionedOutputV2", lower_partitioned_output},
    {"TPUReplicatedInput", lower_replicated_input},
    // The cluster rewrite consumes these; their rows make import check them.
    {"_TPUReplicate"},
    {"TPUReplicatedOutput"},
    {"TPUReplicateMetadata", sp_lower_identity},
    {0},
};
