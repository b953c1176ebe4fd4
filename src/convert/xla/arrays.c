// XLA's ops that move elements.
#include "convert/xla/rules.h"

bool sp_xla_integers(const sp_spot *spot, int input, const char *what, int count, int64_t *out) {
  const sp_tensor *values = sp_spot_known_integers(spot, input);
  if (!values) return false;
  bool valid = sp_type_elements(&values->type) == count;
  for (int i = 0; valid && i < count; i++) {
    out[i] = sp_tensor_int(values, i);
    valid = out[i] > INT32_MIN && out[i] < INT32_MAX;
  }
  sp_spot_require(spot, valid, SP_INVALID_ARGUMENT, "%s must be %d numbers of 32 bits", what,
                  count);
  return valid;
}

static sp_outlet int32_operand(const sp_spot *spot, int index) {
  return sp_spot_cast(spot, sp_operand(spot, index), SP__DATA_TYPE__DT_INT32);
}

// ---- Identities and dynamic sizes ----

static void forward_first(const sp_spot *spot) { sp_spot_give(spot, sp_operand(spot, 0)); }

static void forward_all(const sp_spot *spot) {
  sp_spot_finish(spot, spot->vertex->inputs.items, spot->vertex->inputs.count);
}

static void set_dynamic_size(const sp_spot *spot) {
  sp_spot_give(
      spot, sp_spot_truncate(spot, sp_operand(spot, 0), sp_operand(spot, 1), sp_operand(spot, 2)));
}

static void copy_with_dynamic_shape(const sp_spot *spot) {
  int count = spot->vertex->inputs.count / 2;
  sp_outlet *values = SP_EDIT_NEW(spot->editor, sp_outlet, count);
  for (int i = 0; values && i < count; i++)
    values[i] = sp_spot_truncate(spot, sp_operand(spot, i), sp_spot_int(spot, 0),
                                 sp_operand(spot, count + i));
  sp_spot_finish(spot, values, count);
}

// ---- Padding and slices ----

static sp_outlet pad_ends(const sp_spot *spot, sp_outlet x, sp_outlet filler, const int64_t *low,
                          const int64_t *high, int rank) {
  sp_outlet ends[] = {sp_spot_ints(spot, low, rank), sp_spot_ints(spot, high, rank)};
  return SP_AT(spot, "PadV2", x, sp_spot_pack(spot, ends, 2, 1), filler);
}

// Gathers from the axis, to whose end one filler has been added.
static sp_outlet spread_axis(const sp_spot *spot, sp_outlet x, sp_outlet size, int axis,
                             sp_axis_padding padding) {
  sp_outlet zero = sp_spot_int(spot, 0), step = sp_spot_int(spot, padding.interior + 1);
  sp_outlet span = SP_AT(spot, "Mul", size, step);
  span = SP_AT(spot, "Sub", span, sp_spot_int(spot, padding.interior));
  span = SP_AT(spot, "Maximum", span, zero);
  sp_outlet end = SP_AT(spot, "AddV2", span, sp_spot_int(spot, padding.low + padding.high));
  sp_outlet at = sp_spot_range(spot, end);
  at = SP_AT(spot, "Sub", at, sp_spot_int(spot, padding.low));
  sp_outlet is_real = SP_AT(spot, "Equal", SP_AT(spot, "FloorMod", at, step), zero);
  is_real = SP_AT(spot, "LogicalAnd", is_real, SP_AT(spot, "GreaterEqual", at, zero));
  is_real = SP_AT(spot, "LogicalAnd", is_real, SP_AT(spot, "Less", at, span));
  at = SP_AT(spot, "SelectV2", is_real, SP_AT(spot, "FloorDiv", at, step), size);
  return SP_AT(spot, "GatherV2", x, at, sp_spot_int(spot, axis));
}

static bool is_plain(sp_axis_padding padding) {
  return padding.low >= 0 && padding.high >= 0 && !padding.interior;
}

sp_outlet sp_pad_as_xla(const sp_spot *spot, sp_outlet x, sp_outlet filler,
                        const sp_axis_padding *paddings, int rank) {
  int64_t low[SP_MAX_RANK], high[SP_MAX_RANK];
  bool pads = false;
  for (int axis = 0; axis < rank; axis++) {
    low[axis] = is_plain(paddings[axis]) ? paddings[axis].low : 0;
    high[axis] = is_plain(paddings[axis]) ? paddings[axis].high : 1;
    pads |= low[axis] || high[axis];
  }
  sp_outlet y = pads ? pad_ends(spot, x, filler, low, high, rank) : x;
  for (int axis = 0; axis < rank; axis++) {
    if (is_plain(paddings[axis])) continue;
    sp_outlet size = sp_spot_element(spot, sp_spot_shape(spot, x), axis);
    y = spread_axis(spot, y, size, axis, paddings[axis]);
  }
  return y;
}

static void pad(const sp_spot *spot) {
  const sp_tensor *first = sp_spot_known_integers(spot, 2);
  if (!first || !sp_spot_require(spot, sp_type_elements(&first->type) <= SP_MAX_RANK,
                                 SP_INVALID_ARGUMENT, "it has more than %d axes", SP_MAX_RANK))
    return;
  int rank = (int)sp_type_elements(&first->type);
  int64_t low[SP_MAX_RANK], high[SP_MAX_RANK], interior[SP_MAX_RANK];
  if (!sp_xla_integers(spot, 2, "padding_low", rank, low) ||
      !sp_xla_integers(spot, 3, "padding_high", rank, high) ||
      !sp_xla_integers(spot, 4, "padding_interior", rank, interior))
    return;
  sp_axis_padding paddings[SP_MAX_RANK];
  for (int axis = 0; axis < rank; axis++)
    paddings[axis] = (sp_axis_padding){low[axis], high[axis], interior[axis]};
  sp_spot_give(spot, sp_pad_as_xla(spot, sp_operand(spot, 0), sp_operand(spot, 1), paddings, rank));
}

// XLA moves a window that overhangs back inside. `slack` is how far it can go.
static sp_outlet clamped_start(const sp_spot *spot, int input, sp_outlet slack) {
  sp_outlet start = sp_operand(spot, input);
  Sp__DataType type = sp_outlet_type(start);
  start = SP_AT(spot, "Minimum", start, sp_spot_cast(spot, slack, type));
  start = SP_AT(spot, "Maximum", start, sp_spot_number(spot, type, 0));
  return sp_spot_cast(spot, start, SP__DATA_TYPE__DT_INT32);
}

static void dynamic_slice(const sp_spot *spot) {
  sp_outlet x = sp_operand(spot, 0), sizes = int32_operand(spot, 2);
  sp_outlet slack = SP_AT(spot, "Sub", sp_spot_shape(spot, x), sizes);
  sp_spot_give(spot, SP_AT(spot, "Slice", x, clamped_start(spot, 1, slack), sizes));
}

static void dynamic_update_slice(const sp_spot *spot) {
  sp_outlet x = sp_operand(spot, 0), update = sp_operand(spot, 1);
  sp_outlet sizes = sp_spot_shape(spot, update);
  sp_outlet slack = SP_AT(spot, "Sub", sp_spot_shape(spot, x), sizes);
  sp_outlet low = clamped_start(spot, 2, slack), high = SP_AT(spot, "Sub", slack, low);
  sp_outlet window = SP_AT(spot, "Fill", sizes, sp_spot_int(spot, 1));
  window = sp_spot_cast(spot, sp_spot_pad(spot, window, low, high), SP__DATA_TYPE__DT_BOOL);
  sp_spot_give(spot, SP_AT(spot, "SelectV2", window, sp_spot_pad(spot, update, low, high), x));
}

// An operand's axes go to `dims` if it has the lower rank, and otherwise stay where they are.
static void broadcast_helper(const sp_spot *spot) {
  sp_outlet values[] = {sp_operand(spot, 0), sp_operand(spot, 1)};
  const sp_tensor *known = sp_spot_known_integers(spot, 2);
  if (!known) return;
  if (!sp_type_elements(&known->type)) {
    sp_spot_finish(spot, values, 2);
    return;
  }
  sp_outlet ranks[] = {SP_AT(spot, "Rank", values[0]), SP_AT(spot, "Rank", values[1])};
  sp_outlet rank = SP_AT(spot, "Maximum", ranks[0], ranks[1]), zero = sp_spot_int(spot, 0);
  sp_outlet dims = sp_spot_flatten(spot, int32_operand(spot, 2));
  sp_outlet places = sp_spot_concat(spot, (sp_outlet[]){sp_spot_range(spot, rank), dims}, 2, 0);
  sp_outlet ones = SP_AT(spot, "OnesLike", sp_spot_range(spot, rank));
  for (int i = 0; i < 2; i++) {
    sp_outlet first = SP_AT(spot, "SelectV2", SP_AT(spot, "Less", ranks[i], rank), rank, zero);
    sp_outlet axes = SP_AT(spot, "AddV2", sp_spot_range(spot, ranks[i]), first);
    axes = SP_AT(spot, "GatherV2", places, axes, zero);
    axes = SP_AT(spot, "ExpandDims", axes, sp_spot_int(spot, 1));
    sp_outlet shape =
        SP_AT(spot, "TensorScatterUpdate", ones, axes, sp_spot_shape(spot, values[i]));
    values[i] = SP_AT(spot, "Reshape", values[i], shape);
  }
  sp_spot_finish(spot, values, 2);
}

// ---- Tiles ----

static bool read_tiling(const sp_spot *spot, const char *attr, int64_t pieces, sp_tiling *out) {
  const Sp__AttrValue__ListValue *list = sp_vertex_list(spot->vertex, attr);
  size_t paddings = sp_vertex_list(spot->vertex, "paddings")->n_i;
  sp_attr parts = {attr, SP_ATTR_INT, (int)list->n_i, .ints = list->i};
  return sp_spot_note(spot, sp_tiling_of_parts(&parts, out)) &&
         sp_spot_require(spot, out->piece_count == pieces && (!paddings || paddings == list->n_i),
                         SP_INVALID_ARGUMENT, "%s does not fit N and paddings", attr);
}

// No vertex if they are all zero.
static sp_outlet paddings_of(const sp_spot *spot) {
  const Sp__AttrValue__ListValue *list = sp_vertex_list(spot->vertex, "paddings");
  for (size_t i = 0; i < list->n_i; i++)
    if (list->i[i]) return sp_spot_ints(spot, list->i, (int)list->n_i);
  return (sp_outlet){0};
}

static void split_nd(const sp_spot *spot) {
  sp_tiling tiling;
  if (!read_tiling(spot, "num_splits", sp_vertex_int(spot->vertex, "N"), &tiling)) return;
  sp_outlet x = sp_operand(spot, 0), paddings = paddings_of(spot);
  if (sp_vertex_is(spot->vertex, "ReadVariableXlaSplitND")) {
    x = sp_spot_in_turn(spot, SP_AT(spot, "ReadVariableOp", x));
    sp_vertex_set_type(x.vertex, "dtype", sp_vertex_type(spot->vertex, "T"));
  }
  if (paddings.vertex) x = sp_spot_pad(spot, x, SP_AT(spot, "ZerosLike", paddings), paddings);
  sp_spot_finish(spot, sp_spot_cut_tiles(spot, x, &tiling), (int)tiling.piece_count);
}

static void concat_nd(const sp_spot *spot) {
  int first = sp_vertex_is(spot->vertex, "AssignVariableXlaConcatND");
  sp_tiling tiling;
  if (!read_tiling(spot, "num_concats", spot->vertex->inputs.count - first, &tiling)) return;
  sp_outlet x = sp_spot_join_tiles(spot, spot->vertex->inputs.items + first, &tiling);
  sp_outlet paddings = paddings_of(spot), handle = sp_operand(spot, 0);
  if (paddings.vertex) {
    sp_outlet sizes = SP_AT(spot, "Sub", sp_spot_shape(spot, x), paddings);
    x = SP_AT(spot, "Slice", x, SP_AT(spot, "ZerosLike", paddings), sizes);
  }
  if (first) {
    sp_vertex_reset(spot->vertex, "AssignVariableOp");
    sp_vertex_connect(spot->vertex, (sp_outlet[]){handle, x}, 2);
  } else {
    sp_spot_give(spot, x);
  }
}

const sp_xla_rule sp_xla_array_rules[] = {
    {"XlaSharding", 1, forward_first},
    {"XlaSetBound", 1, forward_first},
    {"XlaClusterOutput", 1, forward_first},
    {"GuaranteeConst", 1, forward_first},
    {"XlaOptimizationBarrier", 0, forward_all},
    {"TPUAnnotateTensorsWithDynamicShape", 0, forward_all},
    {"XlaSetDynamicDimensionSize", 3, set_dynamic_size},
    {"TPUCopyWithDynamicShape", 2, copy_with_dynamic_shape},
    {"XlaPad", 5, pad},
    {"XlaDynamicSlice", 3, dynamic_slice},
    {"XlaDynamicUpdateSlice", 3, dynamic_update_slice},
    {"XlaBroadcastHelper", 3, broadcast_helper},
    {"XlaSplitND", 1, split_nd},
    {"ReadVariableXlaSplitND", 1, split_nd},
    {"XlaConcatND", 1, concat_nd},
    {"AssignVariableXlaConcatND", 2, concat_nd},
    {0},
};
