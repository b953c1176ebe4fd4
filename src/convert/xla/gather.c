// XlaGather takes a window of the operand for each index. The axes along which the windows move
// are merged into one, so that a GatherV2 does it, and the others are copied in rows.
#include "convert/xla/rules.h"
#include "proto/xla.pb-c.h"

typedef struct gathering {
  const sp_spot *spot;
  Sp__GatherDimensionNumbers *n;
  int rank, moving;           // Of the operand's axes.
  int64_t order[SP_MAX_RANK]; // The moving axes come first.
  sp_outlet batch_shape;      // That of the indices, without their vectors' axis.
  sp_outlet starts;           // int32[vector, window]
} gathering;

// False if one is out of range or repeated.
static bool mark_axes(const int64_t *axes, size_t count, int rank, unsigned *marks) {
  for (size_t i = 0; i < count; i++) {
    if (axes[i] < 0 || axes[i] >= rank || (*marks >> axes[i] & 1)) return false;
    *marks |= 1U << axes[i];
  }
  return true;
}

static bool order_axes(gathering *g, unsigned *dropped) {
  const Sp__GatherDimensionNumbers *n = g->n;
  size_t batching = n->n_operand_batching_dims;
  size_t rank = n->n_offset_dims + n->n_collapsed_slice_dims + batching;
  unsigned moving = 0;
  g->rank = (int)rank;
  bool valid = rank <= SP_MAX_RANK && batching == n->n_start_indices_batching_dims &&
               n->index_vector_dim >= 0 && n->index_vector_dim <= SP_MAX_RANK &&
               mark_axes(n->start_index_map, n->n_start_index_map, g->rank, &moving) &&
               mark_axes(n->operand_batching_dims, batching, g->rank, &moving) &&
               mark_axes(n->collapsed_slice_dims, n->n_collapsed_slice_dims, g->rank, dropped) &&
               mark_axes(n->operand_batching_dims, batching, g->rank, dropped);
  sp_spot_require(g->spot, valid, SP_INVALID_ARGUMENT,
                  "its dimension_numbers repeat an axis, or name one that is not there");
  if (!valid) return false;
  for (size_t i = 0; i < n->n_start_index_map; i++) g->order[g->moving++] = n->start_index_map[i];
  for (size_t i = 0; i < batching; i++) g->order[g->moving++] = n->operand_batching_dims[i];
  for (int axis = 0, next = g->moving; axis < g->rank; axis++)
    if (!(moving >> axis & 1)) g->order[next++] = axis;
  return true;
}

static sp_outlet join(const sp_spot *spot, sp_outlet first, sp_outlet second) {
  return sp_spot_concat(spot, (sp_outlet[]){first, second}, 2, 0);
}

static sp_outlet product(const sp_spot *spot, sp_outlet sizes) {
  return SP_AT(spot, "Prod", sizes, sp_spot_int(spot, 0));
}

static sp_outlet choose(const sp_spot *spot, sp_outlet sizes, const int64_t *axes, int count) {
  return sp_spot_take(spot, sizes, sp_spot_ints(spot, axes, count));
}

static void read_starts(gathering *g) {
  const sp_spot *spot = g->spot;
  sp_outlet x = sp_operand(spot, 1), axis = sp_spot_ints(spot, &g->n->index_vector_dim, 1);
  Sp__DataType type = sp_outlet_type(x);
  x = SP_AT(spot, "Maximum", x, sp_spot_number(spot, type, 0));
  if (type == SP__DATA_TYPE__DT_INT64)
    x = SP_AT(spot, "Minimum", x, sp_spot_number(spot, type, INT32_MAX));
  x = sp_spot_cast(spot, x, SP__DATA_TYPE__DT_INT32);

  // The vectors' axis may be one past the last.
  sp_outlet rank = SP_AT(spot, "Rank", x);
  rank = SP_AT(spot, "Maximum", rank, sp_spot_int(spot, g->n->index_vector_dim + 1));
  sp_outlet axes = sp_spot_range(spot, rank), shape = sp_spot_shape(spot, x);
  shape = sp_spot_take(spot, join(spot, shape, sp_spot_ints(spot, &(int64_t){1}, 1)), axes);
  sp_outlet others = SP_AT(spot, "ListDiff", axes, axis);
  g->batch_shape = sp_spot_take(spot, shape, others);
  x = SP_AT(spot, "Reshape", x, shape);
  x = SP_AT(spot, "Transpose", x, join(spot, axis, others));
  sp_outlet sizes[] = {sp_spot_int(spot, (int64_t)g->n->n_start_index_map),
                       product(spot, g->batch_shape)};
  g->starts = SP_AT(spot, "Reshape", x, sp_spot_pack(spot, sizes, 2, 0));
}

// Along a batching axis, a window starts at its own place in the batch.
static sp_outlet starts_along(const gathering *g, int moving) {
  const sp_spot *spot = g->spot;
  int listed = (int)g->n->n_start_index_map;
  if (moving < listed) return sp_spot_element(spot, g->starts, moving);
  int64_t axis = g->n->start_indices_batching_dims[moving - listed];
  axis -= axis > g->n->index_vector_dim;
  sp_outlet later = sp_spot_ints(spot, &(int64_t){axis + 1}, 1);
  later = SP_AT(spot, "Slice", g->batch_shape, later, sp_spot_ints(spot, &(int64_t){-1}, 1));
  sp_outlet place = sp_spot_range(spot, product(spot, g->batch_shape));
  place = SP_AT(spot, "FloorDiv", place, product(spot, later));
  return SP_AT(spot, "FloorMod", place, sp_spot_element(spot, g->batch_shape, axis));
}

// int32[the moving axes of a window..., window]. One that overhangs is moved back inside.
static sp_outlet rows_of(const gathering *g, sp_outlet shape, sp_outlet sizes) {
  const sp_spot *spot = g->spot;
  sp_outlet rows = SP_AT(spot, "ZerosLike", sp_spot_range(spot, product(spot, g->batch_shape)));
  for (int i = 0; i < g->moving; i++) {
    sp_outlet length = sp_spot_element(spot, shape, g->order[i]);
    sp_outlet size = sp_spot_element(spot, sizes, g->order[i]), at = starts_along(g, i);
    at = SP_AT(spot, "Minimum", at, SP_AT(spot, "Sub", length, size));
    sp_outlet offsets = sp_spot_range(spot, size);
    at = SP_AT(spot, "AddV2", at, SP_AT(spot, "ExpandDims", offsets, sp_spot_int(spot, 1)));
    rows = SP_AT(spot, "ExpandDims", rows, sp_spot_int(spot, i));
    rows = SP_AT(spot, "AddV2", SP_AT(spot, "Mul", rows, length), at);
  }
  return rows;
}

// [window, the operand's axes...]
static sp_outlet take_windows(const gathering *g, sp_outlet sizes) {
  const sp_spot *spot = g->spot;
  sp_outlet x = sp_operand(spot, 0), shape = sp_spot_shape(spot, x);
  sp_outlet lengths = choose(spot, shape, g->order, g->moving);
  sp_outlet row = choose(spot, sizes, g->order + g->moving, g->rank - g->moving);
  sp_outlet origin = sp_spot_ints(spot, (int64_t[SP_MAX_RANK]){0}, g->rank);
  x = sp_spot_transpose(spot, x, g->order, g->rank);
  x = SP_AT(spot, "Slice", x, origin, join(spot, lengths, row));
  x = SP_AT(spot, "Reshape", x, join(spot, sp_spot_flatten(spot, product(spot, lengths)), row));
  x = sp_spot_take(spot, x, rows_of(g, shape, sizes));
  int64_t back[SP_MAX_RANK + 1] = {g->moving};
  for (int i = 0; i < g->rank; i++) back[1 + g->order[i]] = i + (i >= g->moving);
  return sp_spot_transpose(spot, x, back, g->rank + 1);
}

static void gather(const sp_spot *spot) {
  gathering g = {spot};
  unsigned dropped = 0;
  if (!sp_xla_dimension_numbers(spot, &sp__gather_dimension_numbers__descriptor, &g.n) ||
      !order_axes(&g, &dropped))
    return;
  read_starts(&g);
  sp_outlet sizes = sp_spot_cast(spot, sp_operand(spot, 2), SP__DATA_TYPE__DT_INT32);
  int64_t kept[SP_MAX_RANK] = {0};
  int count = 0;
  for (int axis = 0; axis < g.rank; axis++)
    if (!(dropped >> axis & 1)) kept[count++] = axis;
  sp_outlet y = take_windows(&g, sizes);
  y = SP_AT(spot, "Reshape", y, join(spot, g.batch_shape, choose(spot, sizes, kept, count)));

  sp_outlet offsets = sp_spot_ints(spot, g.n->offset_dims, count);
  sp_outlet batch = SP_AT(spot, "ListDiff", sp_spot_range(spot, SP_AT(spot, "Rank", y)), offsets);
  sp_outlet order = SP_AT(spot, "InvertPermutation", join(spot, batch, offsets));
  sp_spot_give(spot, SP_AT(spot, "Transpose", y, order));
}

const sp_xla_rule sp_xla_gather_rules[] = {
    {"XlaGather", 3, gather},
    {0},
};
