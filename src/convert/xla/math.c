// XLA's products, reductions and sorts.
#include <string.h>

#include "convert/xla/rules.h"
#include "proto/decode.h"
#include "proto/xla.pb-c.h"

bool sp_xla_dimension_numbers(const sp_spot *spot, const ProtobufCMessageDescriptor *type,
                              void *out) {
  return sp_spot_note(spot,
                      sp_proto_decode(type, sp_vertex_bytes(spot->vertex, "dimension_numbers"),
                                      &spot->editor->arena, out));
}

static Sp__DataType result_type(const sp_spot *spot) {
  return sp_outlet_type((sp_outlet){spot->vertex});
}

// A type with CPU kernels that loses nothing of either operand that the result could show.
static Sp__DataType working_type(const sp_spot *spot) {
  static const Sp__DataType wide[][2] = {
      {SP__DATA_TYPE__DT_COMPLEX128, SP__DATA_TYPE__DT_COMPLEX128},
      {SP__DATA_TYPE__DT_COMPLEX64, SP__DATA_TYPE__DT_COMPLEX64},
      {SP__DATA_TYPE__DT_DOUBLE, SP__DATA_TYPE__DT_DOUBLE},
      {SP__DATA_TYPE__DT_FLOAT, SP__DATA_TYPE__DT_FLOAT},
      {SP__DATA_TYPE__DT_BFLOAT16, SP__DATA_TYPE__DT_FLOAT},
      {SP__DATA_TYPE__DT_HALF, SP__DATA_TYPE__DT_FLOAT},
      {SP__DATA_TYPE__DT_INT64, SP__DATA_TYPE__DT_INT64},
      {SP__DATA_TYPE__DT_UINT64, SP__DATA_TYPE__DT_INT64},
  };
  for (size_t i = 0; i < sizeof wide / sizeof *wide; i++)
    if (wide[i][0] == result_type(spot) || wide[i][0] == sp_outlet_type(sp_operand(spot, 0)) ||
        wide[i][0] == sp_outlet_type(sp_operand(spot, 1)))
      return wide[i][1];
  return SP__DATA_TYPE__DT_INT32;
}

static sp_outlet factor_of(const sp_spot *spot, int index) {
  return sp_spot_cast(spot, sp_operand(spot, index), working_type(spot));
}

// ---- Products ----

static void einsum(const sp_spot *spot) {
  sp_outlet product = SP_AT(spot, "Einsum", factor_of(spot, 0), factor_of(spot, 1));
  sp_vertex_set(product.vertex, "equation", sp_vertex_attr(spot->vertex, "equation"));
  sp_spot_give(spot, sp_spot_cast(spot, product, result_type(spot)));
}

enum { BATCH, FREE, CONTRACTED, AXIS_KINDS };

// The operand as [batch, free, contracted]. `sizes` gets what was merged into each axis.
static sp_outlet as_matrices(const sp_spot *spot, int index, sp_outlet batch, sp_outlet contracted,
                             sp_outlet *sizes) {
  sp_outlet x = factor_of(spot, index), shape = sp_spot_shape(spot, x), zero = sp_spot_int(spot, 0);
  sp_outlet listed = sp_spot_concat(spot, (sp_outlet[]){batch, contracted}, 2, 0);
  sp_outlet others = SP_AT(spot, "ListDiff", sp_spot_range(spot, SP_AT(spot, "Rank", x)), listed);
  sp_outlet axes[AXIS_KINDS] = {batch, others, contracted}, merged[AXIS_KINDS];
  for (int kind = 0; kind < AXIS_KINDS; kind++) {
    sizes[kind] = SP_AT(spot, "GatherV2", shape, axes[kind], zero);
    merged[kind] = SP_AT(spot, "Prod", sizes[kind], zero);
  }
  x = SP_AT(spot, "Transpose", x, sp_spot_concat(spot, axes, AXIS_KINDS, 0));
  return SP_AT(spot, "Reshape", x, sp_spot_pack(spot, merged, AXIS_KINDS, 0));
}

#define AXES(spot, message, field) sp_spot_ints(spot, (message)->field, (int)(message)->n_##field)

static void dot(const sp_spot *spot) {
  Sp__DotDimensionNumbers *n;
  if (!sp_xla_dimension_numbers(spot, &sp__dot_dimension_numbers__descriptor, &n)) return;
  sp_outlet left[AXIS_KINDS], right[AXIS_KINDS];
  sp_outlet batch = AXES(spot, n, lhs_batch_dimensions);
  sp_outlet x = as_matrices(spot, 0, batch, AXES(spot, n, lhs_contracting_dimensions), left);
  batch = AXES(spot, n, rhs_batch_dimensions);
  sp_outlet y = as_matrices(spot, 1, batch, AXES(spot, n, rhs_contracting_dimensions), right);
  y = sp_spot_transpose(spot, y, (int64_t[]){BATCH, CONTRACTED, FREE}, AXIS_KINDS);
  sp_outlet shape = sp_spot_concat(spot, (sp_outlet[]){left[BATCH], left[FREE], right[FREE]}, 3, 0);
  sp_outlet product = SP_AT(spot, "Reshape", SP_AT(spot, "BatchMatMulV2", x, y), shape);
  sp_spot_give(spot, sp_spot_cast(spot, product, result_type(spot)));
}

enum { MOST_SPATIAL = 3, MOST_AXES = MOST_SPATIAL + 2 };

typedef struct convolution {
  int spatial;
  int64_t input[MOST_AXES], filter[MOST_AXES], output[MOST_AXES]; // Axes, in TensorFlow's order.
  int64_t strides[MOST_AXES], dilations[MOST_AXES];               // With batch and channels.
  sp_axis_padding paddings[MOST_AXES];
} convolution;

static bool read_layout(const sp_spot *spot, convolution *c) {
  Sp__ConvolutionDimensionNumbers *n;
  if (!sp_xla_dimension_numbers(spot, &sp__convolution_dimension_numbers__descriptor, &n))
    return false;
  size_t spatial = n->n_input_spatial_dimensions;
  if (spatial < 1 || spatial > MOST_SPATIAL || n->n_kernel_spatial_dimensions != spatial ||
      n->n_output_spatial_dimensions != spatial ||
      sp_vertex_int(spot->vertex, "batch_group_count") > 1)
    return false;
  *c = (convolution){(int)spatial, {n->input_batch_dimension}, {0}, {n->output_batch_dimension}};
  memcpy(c->input + 1, n->input_spatial_dimensions, spatial * sizeof(int64_t));
  memcpy(c->filter, n->kernel_spatial_dimensions, spatial * sizeof(int64_t));
  memcpy(c->output + 1, n->output_spatial_dimensions, spatial * sizeof(int64_t));
  c->input[spatial + 1] = n->input_feature_dimension;
  c->filter[spatial] = n->kernel_input_feature_dimension;
  c->filter[spatial + 1] = n->kernel_output_feature_dimension;
  c->output[spatial + 1] = n->output_feature_dimension;
  return true;
}

static bool read_window(const sp_spot *spot, convolution *c) {
  int64_t ends[2 * MOST_SPATIAL], spacings[MOST_SPATIAL];
  for (int axis = 0; axis < MOST_AXES; axis++) c->strides[axis] = c->dilations[axis] = 1;
  if (!sp_xla_integers(spot, 2, "window_strides", c->spatial, c->strides + 1) ||
      !sp_xla_integers(spot, 3, "padding", 2 * c->spatial, ends) ||
      !sp_xla_integers(spot, 4, "lhs_dilation", c->spatial, spacings) ||
      !sp_xla_integers(spot, 5, "rhs_dilation", c->spatial, c->dilations + 1))
    return false;
  for (ptrdiff_t i = 0; i < c->spatial; i++)
    c->paddings[1 + i] = (sp_axis_padding){ends[2 * i], ends[2 * i + 1], spacings[i] - 1};
  return true;
}

// The filter is dilated beforehand, since not all the CPU kernels can do that.
static sp_outlet convolve(const sp_spot *spot, const convolution *c, sp_outlet x,
                          sp_outlet filter) {
  sp_outlet zero = sp_spot_number(spot, sp_outlet_type(x), 0);
  sp_axis_padding holes[MOST_AXES] = {0};
  for (int i = 0; i < c->spatial; i++) holes[i].interior = c->dilations[1 + i] - 1;
  x = sp_pad_as_xla(spot, x, zero, c->paddings, c->spatial + 2);
  filter = sp_pad_as_xla(spot, filter, zero, holes, c->spatial + 2);
  if (c->spatial == 1) {
    x = SP_AT(spot, "ExpandDims", x, sp_spot_int(spot, 2));
    filter = SP_AT(spot, "ExpandDims", filter, sp_spot_int(spot, 1));
  }
  sp_outlet y = SP_AT(spot, c->spatial == 3 ? "Conv3D" : "Conv2D", x, filter);
  sp_vertex_set_ints(y.vertex, "strides", c->strides, c->spatial == 3 ? 5 : 4);
  sp_vertex_set_string(y.vertex, "padding", "VALID");
  if (c->spatial > 1) return y;
  y = SP_AT(spot, "Squeeze", y);
  sp_vertex_set_ints(y.vertex, "squeeze_dims", &(int64_t){2}, 1);
  return y;
}

// TensorFlow finds the feature groups from the shapes.
static void conv(const sp_spot *spot) {
  convolution c;
  if (!read_layout(spot, &c) || !read_window(spot, &c)) return;
  int rank = c.spatial + 2;
  sp_outlet x = sp_spot_transpose(spot, factor_of(spot, 0), c.input, rank);
  sp_outlet y = convolve(spot, &c, x, sp_spot_transpose(spot, factor_of(spot, 1), c.filter, rank));
  int64_t order[MOST_AXES] = {0};
  for (int axis = 0; axis < rank; axis++)
    if (c.output[axis] >= 0 && c.output[axis] < rank) order[c.output[axis]] = axis;
  sp_spot_give(spot,
               sp_spot_cast(spot, sp_spot_transpose(spot, y, order, rank), result_type(spot)));
}

static void svd(const sp_spot *spot) {
  sp_vertex *parts = SP_AT(spot, "Svd", sp_operand(spot, 0)).vertex;
  sp_vertex_set_bool(parts, "full_matrices", true);
  sp_spot_finish(spot, (sp_outlet[]){{parts, 0}, {parts, 1}, {parts, 2}}, 3);
}

// ---- Reductions ----

// The op that makes the function's one result from its first two arguments in order, or NULL.
static const sp_vertex *binary_op_of(const sp_body *function) {
  if (!function || function->arguments.count < 2 || function->results.count != 1) return NULL;
  const sp_vertex *op = sp_outlet_source(function->results.items[0].value).vertex;
  if (op->inputs.count != 2) return NULL;
  for (int i = 0; i < 2; i++)
    if (sp_outlet_source(op->inputs.items[i]).vertex != function->arguments.items[i]) return NULL;
  return op;
}

typedef struct reducer {
  const char *pairwise, *along_axes;
  bool is_idempotent; // So the initial value can be the padding.
  double neutral;     // The padding of the others.
} reducer;

// NULL unless the function is a single op of these.
static const reducer *reducer_of(const sp_spot *spot, const char *attr) {
  static const reducer reducers[] = {{"Add", "Sum"},
                                     {"AddV2", "Sum"},
                                     {"Mul", "Prod", .neutral = 1},
                                     {"Maximum", "Max", true},
                                     {"Minimum", "Min", true},
                                     {"LogicalAnd", "All", true},
                                     {"LogicalOr", "Any", true}};
  const sp_vertex *op = binary_op_of(sp_vertex_function(spot->vertex, attr));
  for (size_t i = 0; op && i < sizeof reducers / sizeof *reducers; i++)
    if (sp_vertex_is(op, reducers[i].pairwise)) return &reducers[i];
  return NULL;
}

static void reduce(const sp_spot *spot) {
  const reducer *r = reducer_of(spot, "reducer");
  if (!r) return;
  const Sp__AttrValue__ListValue *axes = sp_vertex_list(spot->vertex, "dimensions_to_reduce");
  sp_outlet total = SP_AT(spot, r->along_axes, sp_operand(spot, 0), AXES(spot, axes, i));
  sp_spot_give(spot, SP_AT(spot, r->pairwise, total, sp_operand(spot, 1)));
}

// Gathers the windows along one axis, and reduces each.
static sp_outlet reduce_runs(const sp_spot *spot, const reducer *r, sp_outlet x, int axis,
                             int64_t size, int64_t stride, int64_t dilation) {
  sp_outlet zero = sp_spot_int(spot, 0),
            length = sp_spot_element(spot, sp_spot_shape(spot, x), axis);
  sp_outlet end = SP_AT(spot, "Sub", length, sp_spot_int(spot, (size - 1) * dilation));
  end = SP_AT(spot, "Maximum", end, zero);
  sp_outlet starts = SP_AT(spot, "Range", zero, end, sp_spot_int(spot, stride));
  starts = SP_AT(spot, "ExpandDims", starts, sp_spot_int(spot, 1));
  sp_outlet offsets = sp_spot_range(spot, sp_spot_int(spot, size));
  offsets = SP_AT(spot, "Mul", offsets, sp_spot_int(spot, dilation));
  sp_outlet at = SP_AT(spot, "AddV2", starts, offsets);
  x = SP_AT(spot, "GatherV2", x, at, sp_spot_int(spot, axis));
  return SP_AT(spot, r->along_axes, x, sp_spot_int(spot, axis + 1));
}

// Gathering multiplies the memory by the window's length, so a long one is left to XLA.
static void reduce_window(const sp_spot *spot) {
  enum { LONGEST_WINDOW = 64 };
  const reducer *r = reducer_of(spot, "computation");
  const sp_tensor *first = sp_spot_known_integers(spot, 2);
  if (!r || !first || sp_type_elements(&first->type) > SP_MAX_RANK) return;
  int rank = (int)sp_type_elements(&first->type);
  int64_t sizes[SP_MAX_RANK], strides[SP_MAX_RANK], spacings[SP_MAX_RANK], dilations[SP_MAX_RANK];
  int64_t ends[2 * SP_MAX_RANK];
  if (!sp_xla_integers(spot, 2, "window_dimensions", rank, sizes) ||
      !sp_xla_integers(spot, 3, "window_strides", rank, strides) ||
      !sp_xla_integers(spot, 4, "base_dilations", rank, spacings) ||
      !sp_xla_integers(spot, 5, "window_dilations", rank, dilations) ||
      !sp_xla_integers(spot, 6, "padding", 2 * rank, ends))
    return;
  sp_axis_padding paddings[SP_MAX_RANK];
  for (ptrdiff_t i = 0; i < rank; i++) {
    if (sizes[i] > LONGEST_WINDOW) return;
    paddings[i] = (sp_axis_padding){ends[2 * i], ends[2 * i + 1], spacings[i] - 1};
  }
  sp_outlet x = sp_operand(spot, 0), initial = sp_operand(spot, 1);
  sp_outlet filler =
      r->is_idempotent ? initial : sp_spot_number(spot, sp_outlet_type(x), r->neutral);
  x = sp_pad_as_xla(spot, x, filler, paddings, rank);
  for (int axis = 0; axis < rank; axis++)
    if (sizes[axis] != 1 || strides[axis] != 1)
      x = reduce_runs(spot, r, x, axis, sizes[axis], strides[axis], dilations[axis]);
  sp_spot_give(spot, SP_AT(spot, r->pairwise, x, initial));
}

// ---- Sorts ----

static sp_outlet reversed(const sp_spot *spot, sp_outlet x) {
  return SP_AT(spot, "ReverseV2", x, sp_spot_ints(spot, &(int64_t){-1}, 1));
}

// Along the last axis, by the first of the values. TopKV2 falls, and keeps equals in their order.
static void sort_rows(const sp_spot *spot, sp_outlet *values, int count, bool rises) {
  for (int i = 0; rises && i < count; i++) values[i] = reversed(spot, values[i]);
  sp_outlet shape = sp_spot_shape(spot, values[0]), last = SP_AT(spot, "Rank", values[0]);
  last = SP_AT(spot, "Sub", last, sp_spot_int(spot, 1));
  sp_outlet length = SP_AT(spot, "GatherV2", shape, last, sp_spot_int(spot, 0));
  sp_vertex *top = SP_AT(spot, "TopKV2", values[0], length).vertex;
  values[0] = (sp_outlet){top, 0};
  for (int i = 1; i < count; i++) {
    values[i] = SP_AT(spot, "GatherV2", values[i], {top, 1}, last);
    sp_vertex_set_int(values[i].vertex, "batch_dims", -1);
  }
  for (int i = 0; rises && i < count; i++) values[i] = reversed(spot, values[i]);
}

static void sort(const sp_spot *spot) {
  int count = sp_vertex_is(spot->vertex, "XlaSort") ? 1 : 2;
  sp_outlet values[] = {sp_operand(spot, 0), sp_operand(spot, count - 1)};
  sort_rows(spot, values, count, true);
  sp_spot_finish(spot, values, count);
}

// The order of axes that exchanges one with the last.
static sp_outlet swap_with_last(const sp_spot *spot, sp_outlet x, sp_outlet axis) {
  sp_outlet rank = SP_AT(spot, "Rank", x), axes = sp_spot_range(spot, rank);
  sp_outlet last = SP_AT(spot, "Sub", rank, sp_spot_int(spot, 1));
  axis = SP_AT(spot, "FloorMod", axis, rank);
  sp_outlet order = SP_AT(spot, "SelectV2", SP_AT(spot, "Equal", axes, axis), last, axes);
  return SP_AT(spot, "SelectV2", SP_AT(spot, "Equal", axes, last), axis, order);
}

static void variadic_sort(const sp_spot *spot) {
  const sp_vertex *op = binary_op_of(sp_vertex_function(spot->vertex, "comparator"));
  int count = spot->vertex->inputs.count - 1;
  sp_outlet *values = SP_EDIT_NEW(spot->editor, sp_outlet, count);
  if (!values || !op || !sp_vertex_among(op, "Less Greater")) return;
  sp_outlet order = swap_with_last(spot, sp_operand(spot, 0), sp_operand(spot, count));
  for (int i = 0; i < count; i++) values[i] = SP_AT(spot, "Transpose", sp_operand(spot, i), order);
  sort_rows(spot, values, count, sp_vertex_is(op, "Less"));
  for (int i = 0; i < count; i++) values[i] = SP_AT(spot, "Transpose", values[i], order);
  sp_spot_finish(spot, values, count);
}

const sp_xla_rule sp_xla_math_rules[] = {
    {"XlaEinsum", 2, einsum},
    {"XlaDot", 2, dot},
    {"XlaDotV2", 2, dot},
    {"XlaConv", 7, conv},
    {"XlaConvV2", 7, conv},
    {"XlaSvd", 1, svd},
    {"XlaReduce", 2, reduce},
    {"XlaVariadicReduce", 2, reduce},
    {"XlaVariadicReduceV2", 2, reduce},
    {"XlaReduceWindow", 7, reduce_window},
    {"XlaSort", 1, sort},
    {"XlaKeyValueSort", 2, sort},
    {"XlaVariadicSort", 2, variadic_sort},
    {0},
};
