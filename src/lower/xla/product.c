// General matrix products and convolutions: transposed to the IR's layout, and back.
#include "lower/math/formula.h"
#include "lower/xla/geometry.h"
#include "lower/xla/tables.h"
#include "proto/decode.h"
#include "proto/xla.pb-c.h"

// A type that loses nothing of either operand that the result could show.
static sp_dtype working_dtype(const sp_call *call) {
  sp_dtype x = sp_input(call, 0)->type.dtype, y = sp_input(call, 1)->type.dtype;
  sp_dtype result = call->node->output_types[0];
  if (x == result && y == result) return result;
  if (x == SP_C64 || y == SP_C64 || result == SP_C64) return SP_C64;
  if (x == SP_F64 || y == SP_F64 || result == SP_F64) return SP_F64;
  bool floats =
      sp_dtype_in(x, SP_FLOATS) || sp_dtype_in(y, SP_FLOATS) || sp_dtype_in(result, SP_FLOATS);
  return floats ? SP_F32 : result;
}

static sp_value operand(const sp_call *call, int index) {
  return sp_convert(call->builder, sp_input(call, index), working_dtype(call));
}

// ---- Dot ----

// One operand as matrices: [batch, free, contracted] on the left, [batch, contracted, free] on the
// right.
typedef struct factor {
  sp_value matrices;
  sp_type batch, contracted, free; // The sizes that were merged into each axis.
} factor;

static factor as_factor(sp_builder *b, sp_value x, bool left, sp_ints batch, sp_ints contracted) {
  sp_axis_list order = {x->type.rank};
  sp_list_axes(b, &order, batch.at, (size_t)batch.count, "the batch dimensions");
  int batch_end = order.count;
  sp_list_axes(b, &order, contracted.at, (size_t)contracted.count, "the contracting dimensions");
  int contracted_end = order.count;
  sp_list_remaining(&order, SP_ALL_AXES);

  sp_type none = SP_SCALAR(x->type.dtype);
  factor f = {x, none, none, none};
  x = sp_transpose(b, x, order.at);
  sp_append_dims(b, &f.batch, &x->type, 0, batch_end);
  sp_append_dims(b, &f.contracted, &x->type, batch_end, contracted_end);
  sp_append_dims(b, &f.free, &x->type, contracted_end, order.count);
  int64_t inner = sp_type_elements(&f.contracted), outer = sp_type_elements(&f.free);
  // The builder merges these transposes into one, which is none at all for the usual layouts.
  for (int i = 0; left && i < f.contracted.rank; i++)
    x = sp_move_axis(b, x, batch_end, order.count - 1);
  f.matrices = sp_reshape(
      b, x,
      &SP_TYPE(none.dtype, sp_type_elements(&f.batch), left ? outer : inner, left ? inner : outer));
  return f;
}

#define LIST(message, field) ((sp_ints){(int64_t)(message)->n_##field, (message)->field})

static void lower_dot(sp_builder *b, sp_call *call) {
  Sp__DotDimensionNumbers *n;
  if (!sp_read_dimension_numbers(call, &sp__dot_dimension_numbers__descriptor, &n)) return;
  factor x = as_factor(b, operand(call, 0), true, LIST(n, lhs_batch_dimensions),
                       LIST(n, lhs_contracting_dimensions));
  factor y = as_factor(b, operand(call, 1), false, LIST(n, rhs_batch_dimensions),
                       LIST(n, rhs_contracting_dimensions));
  if (!sp_require(b, sp_same_dims(&x.batch, &y.batch) && sp_same_dims(&x.contracted, &y.contracted),
                  "the batch and contracting dimensions of %s and %s must have equal sizes",
                  sp_type_text(&sp_input(call, 0)->type).text,
                  sp_type_text(&sp_input(call, 1)->type).text))
    return;
  sp_type shape = x.batch;
  sp_append_dims(b, &shape, &x.free, 0, x.free.rank);
  sp_append_dims(b, &shape, &y.free, 0, y.free.rank);
  sp_value product = sp_dot(b, x.matrices, y.matrices, false, false);
  sp_set_narrowed_output(b, call, 0, sp_reshape(b, product, &shape));
}

// ---- Convolution ----

typedef struct conv_layout {
  sp_axis_list input, filter, output; // Each in the IR's order.
} conv_layout;

static bool read_conv_layout(const sp_call *call, int rank, conv_layout *out) {
  sp_builder *b = call->builder;
  Sp__ConvolutionDimensionNumbers *n;
  if (!sp_read_dimension_numbers(call, &sp__convolution_dimension_numbers__descriptor, &n))
    return false;
  *out = (conv_layout){{rank}, {rank}, {rank}};
  const char *input = "the input's dimensions", *filter = "the kernel's dimensions",
             *output = "the output's dimensions";
  sp_list_axes(b, &out->input, &n->input_batch_dimension, 1, input);
  sp_list_axes(b, &out->input, n->input_spatial_dimensions, n->n_input_spatial_dimensions, input);
  sp_list_axes(b, &out->input, &n->input_feature_dimension, 1, input);
  sp_list_axes(b, &out->filter, n->kernel_spatial_dimensions, n->n_kernel_spatial_dimensions,
               filter);
  sp_list_axes(b, &out->filter, &n->kernel_input_feature_dimension, 1, filter);
  sp_list_axes(b, &out->filter, &n->kernel_output_feature_dimension, 1, filter);
  sp_list_axes(b, &out->output, &n->output_batch_dimension, 1, output);
  sp_list_axes(b, &out->output, n->output_spatial_dimensions, n->n_output_spatial_dimensions,
               output);
  sp_list_axes(b, &out->output, &n->output_feature_dimension, 1, output);
  return sp_require(
      b, out->input.count == rank && out->filter.count == rank && out->output.count == rank,
      "dimension_numbers must name all %d axes of the input, kernel and output", rank);
}

// [groups * n, spatial, c] as [n, spatial, groups * c], so that batch groups are feature groups.
static sp_value batch_groups_to_features(sp_builder *b, sp_value x, int64_t groups) {
  sp_type shape = x->type;
  int last = shape.rank - 1;
  if (!sp_require(b, groups >= 1 && groups <= INT32_MAX && shape.dims[0] % groups == 0,
                  "batch_group_count %" PRId64 " must divide the batch of %" PRId64, groups,
                  shape.dims[0]))
    return x;
  sp_set_dim(b, &shape, 0, shape.dims[0] / groups);
  x = sp_reshape(b, x,
                 &SP_TYPE(shape.dtype, groups, sp_type_span(&shape, 0, last), shape.dims[last]));
  sp_set_dim(b, &shape, last, sp_saturating_mul(groups, shape.dims[last]));
  return sp_reshape(b, sp_move_axis(b, x, 0, 1), &shape);
}

static sp_value convolve(sp_builder *b, sp_value x, sp_value filter, sp_slide *slides,
                         int64_t groups) {
  sp_window window = {0};
  int64_t out[SP_MAX_SPATIAL] = {0}, none[SP_MAX_RANK] = {0}, gaps[SP_MAX_RANK] = {0};
  for (int i = 0; i < x->type.rank - 2 && i < SP_MAX_SPATIAL; i++) {
    window.size[i] = slides[i].size = filter->type.dims[i];
    window.stride[i] = slides[i].stride;
    window.dilation[i] = slides[i].dilation;
    window.pad[i] = slides[i].low;
    gaps[1 + i] = slides[i].spacing - 1;
    out[i] = sp_window_count(&slides[i], x->type.dims[1 + i]);
  }
  x = sp_pad(b, x, sp_number(b, x, 0), none, none, gaps);
  return sp_conv(b, x, filter, &window, groups, out);
}

static void lower_conv(sp_builder *b, sp_call *call) {
  sp_value x = operand(call, 0), filter = operand(call, 1);
  int spatial = x->type.rank - 2;
  if (spatial > SP_MAX_SPATIAL || x->type.dtype == SP_C64)
    sp_fail(b, SP_UNIMPLEMENTED, "softpod convolves real numbers over at most %d axes, not %s",
            SP_MAX_SPATIAL, sp_type_text(&x->type).text);
  conv_layout layout;
  sp_slide slides[SP_MAX_SPATIAL] = {0};
  sp_slide_inputs inputs = {.strides = 2, .padding = 3, .spacings = 4, .dilations = 5};
  if (!sp_require_min_rank(b, x, 3, "lhs") || !sp_require_rank(b, filter, x->type.rank, "rhs") ||
      !read_conv_layout(call, x->type.rank, &layout) ||
      !sp_read_slides(call, inputs, spatial, slides))
    return;
  x = sp_transpose(b, x, layout.input.at);
  filter = sp_transpose(b, filter, layout.filter.at);

  int64_t groups = sp_int_input(call, 6);
  int64_t batch_groups =
      sp_node_is(call->node, "XlaConvV2") ? sp_attr_int(call->node, "batch_group_count") : 1;
  if (batch_groups != 1) {
    if (!sp_require(b, groups == 1, "it cannot have both feature groups and batch groups")) return;
    groups = batch_groups;
    x = batch_groups_to_features(b, x, groups);
  }
  sp_value y = convolve(b, x, filter, slides, groups);
  sp_set_narrowed_output(b, call, 0, sp_untranspose(b, y, &layout.output));
}

// Lowers either kind, and without rounding if the op asks for more than the default precision.
static void lower_product(sp_builder *b, sp_call *call) {
  bool rounds = b->rounds_products;
  Sp__PrecisionConfig *config = NULL;
  if (rounds)
    sp_fail_with(b, sp_annotate(sp_proto_decode(&sp__precision_config__descriptor,
                                                sp_attr_bytes(call->node, "precision_config"),
                                                &b->program->arena, &config),
                                "reading precision_config"));
  for (size_t i = 0; config && i < config->n_operand_precision; i++)
    b->rounds_products &= !config->operand_precision[i];
  if (sp_input_count(call) == 2) lower_dot(b, call);
  else lower_conv(b, call);
  b->rounds_products = rounds;
}

const sp_op sp_xla_product_ops[] = {
    {"XlaDot", lower_product},
    {"XlaDotV2", lower_product},
    {"XlaConv", lower_product},
    {"XlaConvV2", lower_product},
    {0},
};
