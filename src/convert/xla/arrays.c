// XLA's ops that move elements.
#include "convert/xla/rules.h"

bool sp_read_integers(const sp_site *site, int input, const char *what, int count, int64_t *out) {
  const sp_tensor *values = sp_site_integers(site, input, what);
  if (!values) return false;
  bool valid = sp_type_elements(&values->type) == count;
  for (int i = 0; valid && i < count; i++) {
    out[i] = sp_tensor_int(values, i);
    valid = out[i] > INT32_MIN && out[i] < INT32_MAX;
  }
  sp_site_require(site, valid, SP_INVALID_ARGUMENT, "%s must be %d numbers of 32 bits", what,
                  count);
  return valid;
}

static sp_outlet int32_operand(const sp_site *site, int index) {
  return sp_site_cast(site, sp_operand(site, index), SP__DATA_TYPE__DT_INT32);
}

// ---- Identities and dynamic sizes ----

static void forward_first(const sp_site *site) { sp_site_give(site, sp_operand(site, 0)); }

static void forward_all(const sp_site *site) {
  sp_site_finish(site, site->vertex->inputs.items, site->vertex->inputs.count);
}

static void set_dynamic_size(const sp_site *site) {
  sp_site_give(
      site, sp_site_truncate(site, sp_operand(site, 0), sp_operand(site, 1), sp_operand(site, 2)));
}

static void copy_with_dynamic_shape(const sp_site *site) {
  int count = site->vertex->inputs.count / 2;
  sp_outlet *values = SP_EDIT_NEW(site->editor, sp_outlet, count);
  for (int i = 0; values && i < count; i++)
    values[i] = sp_site_truncate(site, sp_operand(site, i), sp_site_int(site, 0),
                                 sp_operand(site, count + i));
  sp_site_finish(site, values, count);
}

// ---- Padding and slices ----

static sp_outlet pad_ends(const sp_site *site, sp_outlet x, sp_outlet filler, const int64_t *low,
                          const int64_t *high, int rank) {
  sp_outlet ends[] = {sp_site_ints(site, low, rank), sp_site_ints(site, high, rank)};
  return SP_AT(site, "PadV2", x, sp_site_pack(site, ends, 2, 1), filler);
}

// Gathers from the axis, to whose end one filler has been added.
static sp_outlet spread_axis(const sp_site *site, sp_outlet x, sp_outlet size, int axis,
                             sp_axis_padding padding) {
  sp_outlet zero = sp_site_int(site, 0), step = sp_site_int(site, padding.interior + 1);
  sp_outlet span = SP_AT(site, "Mul", size, step);
  span = SP_AT(site, "Sub", span, sp_site_int(site, padding.interior));
  span = SP_AT(site, "Maximum", span, zero);
  sp_outlet end = SP_AT(site, "AddV2", span, sp_site_int(site, padding.low + padding.high));
  sp_outlet at = sp_site_range(site, end);
  at = SP_AT(site, "Sub", at, sp_site_int(site, padding.low));
  sp_outlet is_real = SP_AT(site, "Equal", SP_AT(site, "FloorMod", at, step), zero);
  is_real = SP_AT(site, "LogicalAnd", is_real, SP_AT(site, "GreaterEqual", at, zero));
  is_real = SP_AT(site, "LogicalAnd", is_real, SP_AT(site, "Less", at, span));
  at = SP_AT(site, "SelectV2", is_real, SP_AT(site, "FloorDiv", at, step), size);
  return SP_AT(site, "GatherV2", x, at, sp_site_int(site, axis));
}

static bool is_plain(sp_axis_padding padding) {
  return padding.low >= 0 && padding.high >= 0 && !padding.interior;
}

sp_outlet sp_pad_as_xla(const sp_site *site, sp_outlet x, sp_outlet filler,
                        const sp_axis_padding *paddings, int rank) {
  int64_t low[SP_MAX_RANK], high[SP_MAX_RANK];
  bool pads = false;
  for (int axis = 0; axis < rank; axis++) {
    low[axis] = is_plain(paddings[axis]) ? paddings[axis].low : 0;
    high[axis] = is_plain(paddings[axis]) ? paddings[axis].high : 1;
    pads |= low[axis] || high[axis];
  }
  sp_outlet y = pads ? pad_ends(site, x, filler, low, high, rank) : x;
  for (int axis = 0; axis < rank; axis++) {
    if (is_plain(paddings[axis])) continue;
    sp_outlet shape = sp_site_shape(site, x), which = sp_site_int(site, axis);
    sp_outlet size = SP_AT(site, "GatherV2", shape, which, sp_site_int(site, 0));
    y = spread_axis(site, y, size, axis, paddings[axis]);
  }
  return y;
}

static void pad(const sp_site *site) {
  const sp_tensor *first = sp_site_integers(site, 2, "padding_low");
  if (!first || !sp_site_require(site, sp_type_elements(&first->type) <= SP_MAX_RANK,
                                 SP_INVALID_ARGUMENT, "it has more than %d axes", SP_MAX_RANK))
    return;
  int rank = (int)sp_type_elements(&first->type);
  int64_t low[SP_MAX_RANK], high[SP_MAX_RANK], interior[SP_MAX_RANK];
  if (!sp_read_integers(site, 2, "padding_low", rank, low) ||
      !sp_read_integers(site, 3, "padding_high", rank, high) ||
      !sp_read_integers(site, 4, "padding_interior", rank, interior))
    return;
  sp_axis_padding paddings[SP_MAX_RANK];
  for (int axis = 0; axis < rank; axis++)
    paddings[axis] = (sp_axis_padding){low[axis], high[axis], interior[axis]};
  sp_site_give(site, sp_pad_as_xla(site, sp_operand(site, 0), sp_operand(site, 1), paddings, rank));
}

// XLA moves a window that overhangs back inside. `slack` is how far it can go.
static sp_outlet clamped_start(const sp_site *site, int input, sp_outlet slack) {
  sp_outlet start = sp_operand(site, input);
  Sp__DataType type = sp_outlet_type(start);
  start = SP_AT(site, "Minimum", start, sp_site_cast(site, slack, type));
  start = SP_AT(site, "Maximum", start, sp_site_number(site, type, 0));
  return sp_site_cast(site, start, SP__DATA_TYPE__DT_INT32);
}

static void dynamic_slice(const sp_site *site) {
  sp_outlet x = sp_operand(site, 0), sizes = int32_operand(site, 2);
  sp_outlet slack = SP_AT(site, "Sub", sp_site_shape(site, x), sizes);
  sp_site_give(site, SP_AT(site, "Slice", x, clamped_start(site, 1, slack), sizes));
}

static void dynamic_update_slice(const sp_site *site) {
  sp_outlet x = sp_operand(site, 0), update = sp_operand(site, 1);
  sp_outlet sizes = sp_site_shape(site, update);
  sp_outlet slack = SP_AT(site, "Sub", sp_site_shape(site, x), sizes);
  sp_outlet low = clamped_start(site, 2, slack), high = SP_AT(site, "Sub", slack, low);
  sp_outlet window = SP_AT(site, "Fill", sizes, sp_site_int(site, 1));
  window = sp_site_cast(site, sp_site_pad(site, window, low, high), SP__DATA_TYPE__DT_BOOL);
  sp_site_give(site, SP_AT(site, "SelectV2", window, sp_site_pad(site, update, low, high), x));
}

// An operand's axes go to `dims` if it has the lower rank, and otherwise stay where they are.
static void broadcast_helper(const sp_site *site) {
  sp_outlet values[] = {sp_operand(site, 0), sp_operand(site, 1)};
  sp_outlet ranks[] = {SP_AT(site, "Rank", values[0]), SP_AT(site, "Rank", values[1])};
  sp_outlet rank = SP_AT(site, "Maximum", ranks[0], ranks[1]), zero = sp_site_int(site, 0);
  sp_outlet dims =
      SP_AT(site, "Reshape", int32_operand(site, 2), sp_site_ints(site, &(int64_t){-1}, 1));
  sp_outlet places = sp_site_concat(site, (sp_outlet[]){sp_site_range(site, rank), dims}, 2, 0);
  sp_outlet ones = SP_AT(site, "OnesLike", sp_site_range(site, rank));
  for (int i = 0; i < 2; i++) {
    sp_outlet first = SP_AT(site, "SelectV2", SP_AT(site, "Less", ranks[i], rank), rank, zero);
    sp_outlet axes = SP_AT(site, "AddV2", sp_site_range(site, ranks[i]), first);
    axes = SP_AT(site, "GatherV2", places, axes, zero);
    axes = SP_AT(site, "ExpandDims", axes, sp_site_int(site, 1));
    sp_outlet shape =
        SP_AT(site, "TensorScatterUpdate", ones, axes, sp_site_shape(site, values[i]));
    values[i] = SP_AT(site, "Reshape", values[i], shape);
  }
  sp_site_finish(site, values, 2);
}

// ---- Tiles ----

static bool read_tiling(const sp_site *site, const char *attr, int64_t pieces, sp_tiling *out) {
  const Sp__AttrValue__ListValue *list = sp_vertex_list(site->vertex, attr);
  size_t paddings = sp_vertex_list(site->vertex, "paddings")->n_i;
  sp_attr parts = {attr, SP_ATTR_INT, (int)list->n_i, .ints = list->i};
  return sp_site_note(site, sp_tiling_of_parts(&parts, out)) &&
         sp_site_require(site, out->piece_count == pieces && (!paddings || paddings == list->n_i),
                         SP_INVALID_ARGUMENT, "%s does not fit N and paddings", attr);
}

// No vertex if they are all zero.
static sp_outlet paddings_of(const sp_site *site) {
  const Sp__AttrValue__ListValue *list = sp_vertex_list(site->vertex, "paddings");
  for (size_t i = 0; i < list->n_i; i++)
    if (list->i[i]) return sp_site_ints(site, list->i, (int)list->n_i);
  return (sp_outlet){0};
}

static void split_nd(const sp_site *site) {
  sp_tiling tiling;
  if (!read_tiling(site, "num_splits", sp_vertex_int(site->vertex, "N"), &tiling)) return;
  sp_outlet x = sp_operand(site, 0), paddings = paddings_of(site);
  if (sp_vertex_is(site->vertex, "ReadVariableXlaSplitND")) {
    x = sp_site_in_turn(site, SP_AT(site, "ReadVariableOp", x));
    sp_vertex_set_type(x.vertex, "dtype", sp_vertex_type(site->vertex, "T"));
  }
  if (paddings.vertex) x = sp_site_pad(site, x, SP_AT(site, "ZerosLike", paddings), paddings);
  sp_site_finish(site, sp_site_cut_tiles(site, x, &tiling), (int)tiling.piece_count);
}

static void concat_nd(const sp_site *site) {
  int first = sp_vertex_is(site->vertex, "AssignVariableXlaConcatND");
  sp_tiling tiling;
  if (!read_tiling(site, "num_concats", site->vertex->inputs.count - first, &tiling)) return;
  sp_outlet x = sp_site_join_tiles(site, site->vertex->inputs.items + first, &tiling);
  sp_outlet paddings = paddings_of(site), handle = sp_operand(site, 0);
  if (paddings.vertex) {
    sp_outlet sizes = SP_AT(site, "Sub", sp_site_shape(site, x), paddings);
    x = SP_AT(site, "Slice", x, SP_AT(site, "ZerosLike", paddings), sizes);
  }
  if (first) {
    sp_vertex_reset(site->vertex, "AssignVariableOp");
    sp_vertex_connect(site->vertex, (sp_outlet[]){handle, x}, 2);
  } else {
    sp_site_give(site, x);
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
