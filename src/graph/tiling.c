#include "graph/tiling.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"

const sp_tiling sp_untiled = {.piece_count = 1, .most_rank = SP_MAX_RANK};

bool sp_is_partitioned_input(const sp_node *node) {
  return node->signature &&
         (sp_node_is(node, "TPUPartitionedInput") || sp_node_is(node, "TPUPartitionedInputV2"));
}

bool sp_is_partitioned_output(const sp_node *node) {
  return node->signature &&
         (sp_node_is(node, "TPUPartitionedOutput") || sp_node_is(node, "TPUPartitionedOutputV2"));
}

bool sp_is_packed(const sp_node *node) {
  const sp_attr *packed = sp_find_attr(node, "is_packed");
  return packed && packed->bools[0];
}

bool sp_same_tiling(const sp_tiling *a, const sp_tiling *b) { return !memcmp(a, b, sizeof *a); }

static sp_status *tile_by(const int64_t *parts, int64_t count, sp_tiling *out) {
  enum { MOST_PIECES = 1 << 20 };
  *out = sp_untiled;
  if (count > SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT, "%" PRId64 " axes are cut; the limit is %d", count,
                    SP_MAX_RANK);
  out->axis_count = count;
  if (count) out->most_rank = count;
  for (int axis = 0; axis < count; axis++) {
    out->parts[axis] = parts[axis];
    out->piece_count = sp_saturating_mul(out->piece_count, parts[axis]);
    if (parts[axis] < 1 || out->piece_count > MOST_PIECES)
      return sp_error(SP_INVALID_ARGUMENT,
                      "axis %d cannot be cut into %" PRId64 " parts; there must be 1 to %d in all",
                      axis, parts[axis], MOST_PIECES);
  }
  return NULL;
}

sp_status *sp_tiling_of_parts(const sp_attr *parts, sp_tiling *out) {
  return sp_annotate(tile_by(parts->ints, parts->count, out), "%s", parts->name);
}

static sp_status *tile_one_axis(int64_t axis, int pieces, sp_tiling *out) {
  if (axis < -1 || axis >= SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT,
                    "partition_dim is %" PRId64 ", but must be an axis, or -1 for copies", axis);
  int64_t parts[SP_MAX_RANK];
  for (int i = 0; i <= axis; i++) parts[i] = i < axis ? 1 : pieces;
  SP_TRY(tile_by(parts, axis + 1, out));
  out->piece_count = pieces;
  out->least_rank = axis + 1;
  out->most_rank = SP_MAX_RANK;
  return NULL;
}

sp_status *sp_tiling_of_node(const sp_node *node, sp_tiling *out) {
  bool is_input = sp_is_partitioned_input(node);
  int pieces = is_input ? node->inputs.count : node->output_count;
  if (pieces < 1) return sp_error(SP_INVALID_ARGUMENT, "it must have at least one partition");
  const sp_attr *parts = sp_find_attr(node, "partition_dims");
  if (!parts) return tile_one_axis(sp_attr_int(node, "partition_dim"), pieces, out);

  SP_TRY(sp_tiling_of_parts(parts, out));
  if (sp_is_packed(node))
    return pieces == 1 ? NULL
                       : sp_error(SP_INVALID_ARGUMENT,
                                  "is_packed needs exactly 1 input, but there are %d", pieces);
  if (!parts->count) out->piece_count = pieces;
  if (out->piece_count == pieces) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "partition_dims make %" PRId64 " tiles, but there are %d %s",
                  out->piece_count, pieces, is_input ? "inputs" : "splits");
}

// ---- OpSharding ----

bool sp_same_sharding(const sp_sharding *a, const sp_sharding *b) {
  if (!sp_same_tiling(&a->tiling, &b->tiling)) return false;
  for (int piece = 0; a->core_of_piece != b->core_of_piece && piece < a->tiling.piece_count;
       piece++)
    if (sp_core_of_piece(a, piece) != sp_core_of_piece(b, piece)) return false;
  return true;
}

const sp_bytes *sp_sharding_annotation(const sp_node *node) {
  const sp_attr *attr = sp_find_attr(node, "_XlaShardingV2");
  if (!attr) attr = sp_find_attr(node, "_XlaSharding");
  return attr ? attr->strings : NULL;
}

// The cores 0, 1, ... reshaped, transposed and flattened.
static sp_status *list_iota_cores(const Sp__OpSharding *proto, int cores, int *core_of_piece) {
  sp_tiling grid;
  SP_TRY(tile_by(proto->iota_reshape_dims, (int64_t)proto->n_iota_reshape_dims, &grid));
  bool valid = grid.piece_count == cores && proto->n_iota_transpose_perm == (size_t)grid.axis_count;
  for (int i = 0; valid && i < grid.axis_count; i++)
    valid = proto->iota_transpose_perm[i] >= 0 && proto->iota_transpose_perm[i] < grid.axis_count;
  if (!valid) return sp_error(SP_INVALID_ARGUMENT, "its iota does not number %d cores", cores);

  int64_t strides[SP_MAX_RANK];
  for (int64_t axis = grid.axis_count - 1, stride = 1; axis >= 0; stride *= grid.parts[axis--])
    strides[axis] = stride;
  for (int piece = 0; piece < cores; piece++) {
    int64_t rest = piece, core = 0;
    for (int64_t i = grid.axis_count - 1; i >= 0; i--) {
      int axis = proto->iota_transpose_perm[i];
      core += rest % grid.parts[axis] * strides[axis];
      rest /= grid.parts[axis];
    }
    core_of_piece[piece] = (int)core;
  }
  return NULL;
}

static sp_status *list_cores(const Sp__OpSharding *proto, int cores, sp_arena *arena,
                             int *core_of_piece) {
  if (proto->n_iota_reshape_dims) {
    SP_TRY(list_iota_cores(proto, cores, core_of_piece));
  } else if (proto->n_tile_assignment_devices == (size_t)cores) {
    for (int piece = 0; piece < cores; piece++)
      core_of_piece[piece] = (int)sp_clamp_i64(proto->tile_assignment_devices[piece], -1, cores);
  } else {
    return sp_error(SP_INVALID_ARGUMENT, "it lists %zu cores for %d tiles",
                    proto->n_tile_assignment_devices, cores);
  }
  bool *taken = SP_NEW(arena, bool, cores);
  if (!taken) return sp_out_of_memory();
  for (int piece = 0; piece < cores; piece++) {
    int core = core_of_piece[piece];
    if (core < 0 || core >= cores || taken[core])
      return sp_error(SP_INVALID_ARGUMENT, "it must list each of the cores 0 to %d once",
                      cores - 1);
    taken[core] = true;
  }
  return NULL;
}

static sp_status *read_sharding(const Sp__OpSharding *proto, int cores, sp_arena *arena,
                                sp_sharding *out) {
  *out = (sp_sharding){sp_untiled};
  if (proto->type != SP__OP_SHARDING__TYPE__OTHER) {
    out->tiling.piece_count = cores;
    out->says_where = proto->type == SP__OP_SHARDING__TYPE__REPLICATED;
    return NULL;
  }
  int *core_of_piece = SP_NEW(arena, int, cores);
  if (!core_of_piece) return sp_out_of_memory();
  out->core_of_piece = core_of_piece;

  sp_tiling *tiling = &out->tiling;
  SP_TRY(tile_by(proto->tile_assignment_dimensions, (int64_t)proto->n_tile_assignment_dimensions,
                 tiling));
  int64_t subgroup_axes = proto->n_last_tile_dims ? (int64_t)proto->n_last_tile_dims
                                                  : proto->replicate_on_last_tile_dim;
  tiling->least_rank = tiling->most_rank = tiling->axis_count - subgroup_axes;
  for (size_t i = 0; i < proto->n_last_tile_dims; i++)
    out->has_manual_subgroup |= proto->last_tile_dims[i] == SP__OP_SHARDING__TYPE__MANUAL;
  out->says_where = !out->has_manual_subgroup;
  if (tiling->piece_count != cores)
    return sp_error(SP_INVALID_ARGUMENT,
                    "it has %" PRId64 " tiles, but num_cores_per_replica is %d",
                    tiling->piece_count, cores);
  return list_cores(proto, cores, arena, core_of_piece);
}

static sp_status *parse_shardings(sp_bytes serialized, int cores, sp_arena *arena, sp_sharding *out,
                                  int count) {
  Sp__OpSharding *proto;
  sp_status *status = sp_proto_decode(&sp__op_sharding__descriptor, serialized, arena, &proto);
  if (sp_status_code(status) == SP_DATA_LOSS) {
    sp_status_free(status);
    return sp_error(SP_INVALID_ARGUMENT, "it is not a serialised OpSharding");
  }
  SP_TRY(status);
  bool is_tuple = proto->type == SP__OP_SHARDING__TYPE__TUPLE;
  if (is_tuple && proto->n_tuple_shardings < (size_t)count)
    return sp_error(SP_INVALID_ARGUMENT, "it is a tuple of %zu, for %d tensors",
                    proto->n_tuple_shardings, count);
  for (int i = 0; i < count; i++) {
    if (i && !is_tuple) out[i] = out[0];
    else SP_TRY(read_sharding(is_tuple ? proto->tuple_shardings[i] : proto, cores, arena, &out[i]));
  }
  return NULL;
}

sp_status *sp_parse_shardings(sp_bytes serialized, int cores, sp_arena *arena, sp_sharding *out,
                              int count) {
  return sp_annotate(parse_shardings(serialized, cores, arena, out, count),
                     "the sharding is invalid");
}

sp_status *sp_parse_sharding(sp_bytes serialized, int cores, sp_arena *arena, sp_sharding *out) {
  return sp_parse_shardings(serialized, cores, arena, out, 1);
}
