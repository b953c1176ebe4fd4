// XLA's products, reductions and sorts.
#include <string.h>

#include "convert/xla/rules.h"
#include "proto/decode.h"
#include "proto/xla.pb-c.h"

static bool read_dimension_numbers(const sp_site *site, const ProtobufCMessageDescriptor *type,
                                   void *out) {
  return sp_site_note(site,
                      sp_proto_decode(type, sp_vertex_bytes(site->vertex, "dimension_numbers"),
                                      &site->editor->arena, out));
}

static Sp__DataType result_type(const sp_site *site) {
  return sp_outlet_type((sp_outlet){site->vertex});
}

// A type with CPU kernels that loses nothing of either operand that the result could show.
static Sp__DataType working_type(const sp_site *site) {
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
    if (wide[i][0] == result_type(site) || wide[i][0] == sp_outlet_type(sp_operand(site, 0)) ||
        wide[i][0] == sp_outlet_type(sp_operand(site, 1)))
      return wide[i][1];
  return SP__DATA_TYPE__DT_INT32;
}

static sp_outlet factor_of(const sp_site *site, int index) {
  return sp_site_cast(site, sp_operand(site, index), working_type(site));
}

// ---- Products ----

static void einsum(const sp_site *site) {
  sp_outlet product = SP_AT(site, "Einsum", factor_of(site, 0), factor_of(site, 1));
  sp_vertex_set(product.vertex, "equation", sp_vertex_attr(site->vertex, "equation"));
  sp_site_give(site, sp_site_cast(site, product, result_type(site)));
}

enum { BATCH, FREE, CONTRACTED, AXIS_KINDS };

// The operand as [batch, free, contracted]. `sizes` gets what was merged into each axis.
static sp_outlet as_matrices(const sp_site *site, int index, sp_outlet batch, sp_outlet contracted,
                             sp_outlet *sizes) {
  sp_outlet x = factor_of(site, index), shape = sp_site_shape(site, x), zero = sp_site_int(site, 0);
  sp_outlet listed = sp_site_concat(site, (sp_outlet[]){batch, contracted}, 2, 0);
  sp_outlet others = SP_AT(site, "ListDiff", sp_site_range(site, SP_AT(site, "Rank", x)), listed);
  sp_outlet axes[AXIS_KINDS] = {batch, others, contracted}, merged[AXIS_KINDS];
  for (int kind = 0; kind < AXIS_KINDS; kind++) {
    sizes[kind] = SP_AT(site, "GatherV2", shape, axes[kind], zero);
    merged[kind] = SP_AT(site, "Prod", sizes[kind], zero);
  }
  x = SP_AT(site, "Transpose", x, sp_site_concat(site, axes, AXIS_KINDS, 0));
  return SP_AT(site, "Reshape", x, sp_site_pack(site, merged, AXIS_KINDS, 0));
}

#define AXES(site, message, field) sp_site_ints(site, (message)->field, (int)(message)->n_##field)

static void dot(const sp_site *site) {
  Sp__DotDimensionNumbers *n;
  if (!read_dimension_numbers(site, &sp__dot_dimension_numbers__descriptor, &n)) return;
  sp_outlet left[AXIS_KINDS], right[AXIS_KINDS];
  sp_outlet batch = AXES(site, n, lhs_batch_dimensions);
  sp_outlet x = as_matrices(site, 0, batch, AXES(site, n, lhs_contracting_dimensions), left);
  batch = AXES(site, n, rhs_batch_dimensions);
  sp_outlet y = as_matrices(site, 1, batch, AXES(site, n, rhs_contracting_dimensions), right);
  y = sp_site_transpose(site, y, (int64_t[]){BATCH, CONTRACTED, FREE}, AXIS_KINDS);
  sp_outlet shape = sp_site_concat(site, (sp_outlet[]){left[BATCH], left[FREE], right[FREE]}, 3, 0);
  sp_outlet product = SP_AT(site, "Reshape", SP_AT(site, "BatchMatMulV2", x, y), shape);
  sp_site_give(site, sp_site_cast(site, product, result_type(site)));
}

enum { MOST_SPATIAL = 3, MOST_AXES = MOST_SPATIAL + 2 };

typedef struct convolution {
  int spatial;
  int64_t input[MOST_AXES], filter[MOST_AXES], output[MOST_AXES]; // Axes, in TensorFlow's order.
  int64_t strides[MOST_AXES], dilations[MOST_AXES];               // With batch and channels.
  sp_axis_padding paddings[MOST_AXES];
} convolution;

static bool read_layout(const sp_site *site, convolution *c) {
  Sp__ConvolutionDimensionNumbers *n;
  if (!read_dimension_numbers(site, &sp__convolution_dimension_numbers__descriptor, &n))
    return false;
  size_t spatial = n->n_input_spatial_dimensions;
  if (!sp_site_require(
          site,
          spatial >= 1 && spatial <= MOST_SPATIAL && n->n_kernel_spatial_dimensions == spatial &&
              n->n_output_spatial_dimensions == spatial &&
              sp_vertex_int(site->vertex, "batch_group_count") <= 1,
          SP_UNIMPLEMENTED, "TensorFlow convolves over 1 to 3 axes, and has no batch groups"))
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

static bool read_window(const sp_site *site, convolution *c) {
  int64_t ends[2 * MOST_SPATIAL], spacings[MOST_SPATIAL];
  for (int axis = 0; axis < MOST_AXES; axis++) c->strides[axis] = c->dilations[axis] = 1;
  if (!sp_read_integers(site, 2, "window_strides", c->spatial, c->strides + 1) ||
      !sp_read_integers(site, 3, "padding", 2 * c->spatial, ends) ||
      !sp_read_integers(site, 4, "lhs_dilation", c->spatial, spacings) ||
      !sp_read_integers(site, 5, "rhs_dilation", c->spatial, c->dilations + 1))
    return false;
  for (ptrdiff_t i = 0; i < c->spatial; i++)
    c->paddings[1 + i] = (sp_axis_padding){ends[2 * i], ends[2 * i + 1], spacings[i] - 1};
  return true;
}

// The filter is dilated beforehand, since not all the CPU kernels can do that.
static sp_outlet convolve(const sp_site *site, const convolution *c, sp_outlet x,
                          sp_outlet filter) {
  sp_outlet zero = sp_site_number(site, sp_outlet_type(x), 0);
  sp_axis_padding holes[MOST_AXES] = {0};
  for (int i = 0; i < c->spatial; i++) holes[i].interior = c->dilations[1 + i] - 1;
  x = sp_pad_as_xla(site, x, zero, c->paddings, c->spatial + 2);
  filter = sp_pad_as_xla(site, filter, zero, holes, c->spatial + 2);
  if (c->spatial == 1) {
    x = SP_AT(site, "ExpandDims", x, sp_site_int(site, 2));
    filter = SP_AT(site, "ExpandDims", filter, sp_site_int(site, 1));
  }
  sp_outlet y = SP_AT(site, c->spatial == 3 ? "Conv3D" : "Conv2D", x, filter);
  sp_vertex_set_ints(y.vertex, "strides", c->strides, c->spatial == 3 ? 5 : 4);
  sp_vertex_set_string(y.vertex, "padding", "VALID");
  if (c->spatial > 1) return y;
  y = SP_AT(site, "Squeeze", y);
  sp_vertex_set_ints(y.vertex, "squeeze_dims", &(int64_t){2}, 1);
  return y;
}

// TensorFlow finds the feature groups from the shapes.
static void conv(const sp_site *site) {
  convolution c;
  if (!read_layout(site, &c) || !read_window(site, &c)) return;
  int rank = c.spatial + 2;
  sp_outlet x = sp_site_transpose(site, factor_of(site, 0), c.input, rank);
  sp_outlet y = convolve(site, &c, x, sp_site_transpose(site, factor_of(site, 1), c.filter, rank));
  int64_t order[MOST_AXES] = {0};
  for (int axis = 0; axis < rank; axis++)
    if (c.output[axis] >= 0 && c.output[axis] < rank) order[c.output[axis]] = axis;
  sp_site_give(site,
               sp_site_cast(site, sp_site_transpose(site, y, order, rank), result_type(site)));
}

static void svd(const sp_site *site) {
  sp_vertex *parts = SP_AT(site, "Svd", sp_operand(site, 0)).vertex;
  sp_vertex_set_bool(parts, "full_matrices", true);
  sp_site_finish(site, (sp_outlet[]){{parts, 0}, {parts, 1}, {parts, 2}}, 3);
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

static void reduce(const sp_site *site) {
  static const char *const reductions[][2] = {
      {"Add", "Sum"},     {"AddV2", "Sum"},      {"Mul", "Prod"},     {"Maximum", "Max"},
      {"Minimum", "Min"}, {"LogicalAnd", "All"}, {"LogicalOr", "Any"}};
  const sp_vertex *op = binary_op_of(sp_vertex_function(site->vertex, "reducer"));
  const Sp__AttrValue__ListValue *axes = sp_vertex_list(site->vertex, "dimensions_to_reduce");
  for (size_t i = 0; op && i < sizeof reductions / sizeof *reductions; i++) {
    if (!sp_vertex_is(op, reductions[i][0])) continue;
    sp_outlet total = SP_AT(site, reductions[i][1], sp_operand(site, 0), AXES(site, axes, i));
    sp_site_give(site, SP_AT(site, op->op, total, sp_operand(site, 1)));
    return;
  }
  sp_site_require(site, false, SP_UNIMPLEMENTED,
                  "its reducer is not one sum, product, minimum or maximum, so TensorFlow has no "
                  "such op; use tf.reduce_* in the model");
}

// ---- Sorts ----

static sp_outlet reversed(const sp_site *site, sp_outlet x) {
  return SP_AT(site, "ReverseV2", x, sp_site_ints(site, &(int64_t){-1}, 1));
}

// Along the last axis, by the first of the values. TopKV2 falls, and keeps equals in their order.
static void sort_rows(const sp_site *site, sp_outlet *values, int count, bool rises) {
  for (int i = 0; rises && i < count; i++) values[i] = reversed(site, values[i]);
  sp_outlet shape = sp_site_shape(site, values[0]), last = SP_AT(site, "Rank", values[0]);
  last = SP_AT(site, "Sub", last, sp_site_int(site, 1));
  sp_outlet length = SP_AT(site, "GatherV2", shape, last, sp_site_int(site, 0));
  sp_vertex *top = SP_AT(site, "TopKV2", values[0], length).vertex;
  values[0] = (sp_outlet){top, 0};
  for (int i = 1; i < count; i++) {
    values[i] = SP_AT(site, "GatherV2", values[i], {top, 1}, last);
    sp_vertex_set_int(values[i].vertex, "batch_dims", -1);
  }
  for (int i = 0; rises && i < count; i++) values[i] = reversed(site, values[i]);
}

static void sort(const sp_site *site) {
  int count = sp_vertex_is(site->vertex, "XlaSort") ? 1 : 2;
  sp_outlet values[] = {sp_operand(site, 0), sp_operand(site, count - 1)};
  sort_rows(site, values, count, true);
  sp_site_finish(site, values, count);
}

// The order of axes that exchanges one with the last.
static sp_outlet swap_with_last(const sp_site *site, sp_outlet x, sp_outlet axis) {
  sp_outlet rank = SP_AT(site, "Rank", x), axes = sp_site_range(site, rank);
  sp_outlet last = SP_AT(site, "Sub", rank, sp_site_int(site, 1));
  axis = SP_AT(site, "FloorMod", axis, rank);
  sp_outlet order = SP_AT(site, "SelectV2", SP_AT(site, "Equal", axes, axis), last, axes);
  return SP_AT(site, "SelectV2", SP_AT(site, "Equal", axes, last), axis, order);
}

static void variadic_sort(const sp_site *site) {
  const sp_vertex *op = binary_op_of(sp_vertex_function(site->vertex, "comparator"));
  int count = site->vertex->inputs.count - 1;
  sp_outlet *values = SP_EDIT_NEW(site->editor, sp_outlet, count);
  if (!sp_site_require(site, op && SP_IS_ANY(op, "Less", "Greater"), SP_UNIMPLEMENTED,
                       "its comparator is not < or > on the first operand, so TensorFlow has no "
                       "such op; use tf.argsort in the model"))
    return;
  sp_outlet order = swap_with_last(site, sp_operand(site, 0), sp_operand(site, count));
  for (int i = 0; i < count; i++) values[i] = SP_AT(site, "Transpose", sp_operand(site, i), order);
  sort_rows(site, values, count, sp_vertex_is(op, "Less"));
  for (int i = 0; i < count; i++) values[i] = SP_AT(site, "Transpose", values[i], order);
  sp_site_finish(site, values, count);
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
    {"XlaSort", 1, sort},
    {"XlaKeyValueSort", 2, sort},
    {"XlaVariadicSort", 2, variadic_sort},
    {0},
};
