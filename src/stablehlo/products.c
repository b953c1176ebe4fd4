// Matrix products and convolutions.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "stablehlo/ops.h"

// XLA's GPU backend pads in memory, and its libraries count in 32 bits.
enum { LARGEST_NATIVE_STEP = 1 << 14 };

// A GPU would otherwise use TF32, which loses nothing of an operand that has been rounded.
static const char *precision_for(sp_dtype dtype, bool rounds) {
  bool is_exact = (dtype == SP_F32 && !rounds) || dtype == SP_C64;
  return is_exact ? ", precision_config = [#stablehlo<precision HIGHEST>, "
                    "#stablehlo<precision HIGHEST>]"
                  : "";
}

static bool rounds(const sp_instr *instr) {
  return instr->attrs.rounds && instr->type.dtype == SP_F32;
}

// XLA may skip a conversion to bfloat16 and back, but never this.
static sp_hlo rounded(sp_hlo_writer *w, sp_hlo x) {
  return sp_hlo_emit(w, "stablehlo.reduce_precision", &x.type, &x, 1,
                     "exponent_bits = 8 : i32, mantissa_bits = 7 : i32");
}

// ---- Matrix products ----

// x[B, ., .] and y[B, ., .], summed over one axis of each.
static sp_hlo multiply(sp_hlo_writer *w, sp_hlo x, sp_hlo y, bool transpose_x, bool transpose_y,
                       sp_dtype dtype) {
  int rows = x.type.rank - 2, columns = rows + 1;
  sp_type type = sp_retyped(&x.type, dtype);
  type.dims[rows] = x.type.dims[transpose_x ? columns : rows];
  type.dims[columns] = y.type.dims[transpose_y ? rows : columns];
  sp_label batch = sp_hlo_axis_run(0, rows);
  return sp_hlo_emit(w, "stablehlo.dot_general", &type, (sp_hlo[]){x, y}, 2,
                     "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = %s, "
                     "rhs_batching_dimensions = %s, lhs_contracting_dimensions = [%d], "
                     "rhs_contracting_dimensions = [%d]>%s",
                     batch.text, batch.text, transpose_x ? rows : columns,
                     transpose_y ? columns : rows, precision_for(x.type.dtype, false));
}

// XLA would otherwise fold the transposes around it back into the product.
static sp_hlo fenced(sp_hlo_writer *w, sp_hlo x) {
  return sp_hlo_unary(w, "optimization_barrier", x);
}

// The CPU backend packs a transposed right operand an element at a time, which can take twice as
// long as the product. Transposing the left operand and the result may move fewer elements.
static bool is_better_turned(const sp_instr *dot) {
  return dot->type.dtype == SP_F32 && dot->type.rank == 2 && dot->attrs.transpose_b &&
         !dot->attrs.transpose_a &&
         sp_type_elements(&dot->operands[0]->type) + sp_type_elements(&dot->type) <=
             sp_type_elements(&dot->operands[1]->type);
}

// x times y's transpose, as the transpose of y times x's transpose.
static sp_hlo multiply_turned(sp_hlo_writer *w, sp_hlo x, sp_hlo y) {
  static const int swapped[] = {1, 0};
  sp_hlo turned = fenced(w, sp_hlo_transpose(w, x, swapped));
  return sp_hlo_transpose(w, fenced(w, multiply(w, y, turned, false, false, SP_F32)), swapped);
}

sp_hlo sp_hlo_dot(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in) {
  if (sp_hlo_is_empty(&in[0].type)) return sp_hlo_full(w, &instr->type, 0);
  sp_hlo factors[2];
  for (int i = 0; i < 2; i++)
    factors[i] = rounds(instr) ? sp_hlo_convert(w, rounded(w, in[i]), SP_BF16) : in[i];
  if (w->is_for_cpu && is_better_turned(instr)) return multiply_turned(w, factors[0], factors[1]);
  return multiply(w, factors[0], factors[1], instr->attrs.transpose_a, instr->attrs.transpose_b,
                  instr->type.dtype);
}

// ---- Convolutions ----

// The forward convolution that an instruction is, or is a gradient of.
typedef struct {
  sp_opcode pass;
  const sp_type *x, *filter, *y;
  const sp_window *window;
  int spatial_rank;
  int64_t groups, group_in, group_out; // The last two count one group's channels.
} convolution;

static convolution convolution_of(const sp_instr *instr) {
  const sp_type *first = &instr->operands[0]->type, *second = &instr->operands[1]->type;
  convolution c = {instr->op, first, second, &instr->type, &instr->attrs.window, first->rank - 2};
  if (c.pass == SP_OP_CONV_INPUT_GRAD) {
    c.x = &instr->type;
    c.y = first;
  } else if (c.pass == SP_OP_CONV_FILTER_GRAD) {
    c.filter = &instr->type;
    c.y = second;
  }
  c.groups = instr->attrs.feature_groups;
  c.group_in = c.filter->dims[c.spatial_rank];
  c.group_out = c.filter->dims[c.spatial_rank + 1] / c.groups;
  return c;
}

static int64_t taps_of(const convolution *c) { return sp_type_span(c->filter, 0, c->spatial_rank); }

static int64_t positions_of(const sp_type *type) { return sp_type_span(type, 1, type->rank - 1); }

// From a window's first tap to its last, along spatial axis i.
static int64_t reach_of(const convolution *c, int i) {
  return (c->window->size[i] - 1) * c->window->dilation[i];
}

// From the end of x to the end of the last window.
static int64_t high_padding(const convolution *c, int i) {
  int64_t last = (c->y->dims[i + 1] - 1) * c->window->stride[i] - c->window->pad[i];
  return last + reach_of(c, i) + 1 - c->x->dims[i + 1];
}

// ---- As XLA's convolution, in the forms that it hands to cuDNN ----

static bool is_native(const convolution *c) {
  for (int i = 0; i < c->spatial_rank; i++)
    if (c->window->stride[i] > LARGEST_NATIVE_STEP || c->window->dilation[i] > LARGEST_NATIVE_STEP)
      return false;
  return sp_dtype_in(c->x->dtype, SP_FLOATS);
}

// [taps, in, groups * out] as [taps, groups * in, out], backwards.
static sp_hlo transposed_filter(sp_hlo_writer *w, const convolution *c, sp_hlo filter) {
  if (c->groups > 1) {
    sp_type type = filter.type;
    type.dims[c->spatial_rank] = c->groups * c->group_in;
    type.dims[c->spatial_rank + 1] = c->group_out;
    filter =
        sp_hlo_reshape(w, filter, &SP_TYPE(0, taps_of(c), c->group_in, c->groups, c->group_out));
    filter = sp_hlo_reshape(w, sp_hlo_transpose(w, filter, (int[]){0, 2, 1, 3}), &type);
  }
  return sp_hlo_reverse(w, filter, (1u << c->spatial_rank) - 1);
}

// The window of the pass itself. `spacing` is what it puts between its first operand's elements.
static sp_hlo_window native_window(const convolution *c, int64_t *spacing) {
  sp_hlo_window window = sp_hlo_point_window(c->spatial_rank);
  for (int i = 0; i < c->spatial_rank; i++) {
    int64_t stride = c->window->stride[i], dilation = c->window->dilation[i];
    int64_t reach = reach_of(c, i), low = c->window->pad[i];
    int64_t high = high_padding(c, i);
    spacing[i] = 1;
    if (c->pass == SP_OP_CONV) {
      // Less than a stride more adds no window, and cuDNN needs both ends alike.
      if (high < low && low - high < stride) high = low;
      else high = sp_max_i64(high, 0);
      window.stride[i] = stride;
      window.dilation[i] = dilation;
    } else if (c->pass == SP_OP_CONV_INPUT_GRAD) {
      low = reach - low;
      high = reach - high;
      spacing[i] = stride;
      window.dilation[i] = dilation;
    } else {
      window.stride[i] = dilation;
      window.dilation[i] = stride;
    }
    window.padding[i][0] = low;
    window.padding[i][1] = high;
  }
  return window;
}

static sp_hlo convolve_plainly(sp_hlo_writer *w, const sp_instr *instr, const convolution *c,
                               sp_hlo first, sp_hlo second) {
  static const char *const spatial_axes[] = {"0", "0, 1", "0, 1, 2"};
  bool for_input = c->pass == SP_OP_CONV_INPUT_GRAD, for_filter = c->pass == SP_OP_CONV_FILTER_GRAD;
  int rank = c->spatial_rank;
  assert(rank >= 1 && rank <= SP_MAX_SPATIAL);
  const char *axes = spatial_axes[rank - 1];
  sp_label layout;
  if (for_filter)
    snprintf(layout.text, sizeof layout.text, "[f, %s, b]x[i, %s, o]->[%s, b, f]", axes, axes,
             axes);
  else
    snprintf(layout.text, sizeof layout.text, "[b, %s, f]x[%s, %s]->[b, %s, f]", axes, axes,
             for_input ? "o, i" : "i, o", axes);
  if (for_input) second = transposed_filter(w, c, second);
  const sp_type *type = for_input ? c->x : &instr->type;
  int64_t spacing[SP_MAX_SPATIAL];
  sp_hlo_window window = native_window(c, spacing);
  return sp_hlo_emit(w, "stablehlo.convolution", type, (sp_hlo[]){first, second}, 2,
                     "dimension_numbers = #stablehlo.conv<%s>, window_strides = %s, %s, "
                     "lhs_dilation = %s, rhs_dilation = %s, feature_group_count = %" PRId64
                     " : i64, batch_group_count = %" PRId64 " : i64%s",
                     layout.text, sp_hlo_array(window.stride, rank).text,
                     sp_hlo_padding(&window).text, sp_hlo_array(spacing, rank).text,
                     sp_hlo_array(window.dilation, rank).text, for_filter ? 1 : c->groups,
                     for_filter ? c->groups : 1, precision_for(instr->type.dtype, rounds(instr)));
}

// Padding that is negative, or that holds whole windows, is applied to x beforehand.
static sp_hlo convolve_natively(sp_hlo_writer *w, const sp_instr *instr, const convolution *given,
                                sp_hlo first, sp_hlo second) {
  sp_type x = *given->x;
  sp_window window = *given->window;
  convolution c = *given;
  c.x = &x;
  c.window = &window;
  bool for_input = c.pass == SP_OP_CONV_INPUT_GRAD;
  int64_t start[SP_MAX_RANK] = {0};
  for (int i = 0; i < c.spatial_rank; i++) {
    int64_t reach = reach_of(given, i), high = high_padding(given, i);
    window.pad[i] = sp_clamp_i64(window.pad[i], 0, reach);
    int64_t moved = given->window->pad[i] - window.pad[i];
    x.dims[i + 1] += moved + high - sp_clamp_i64(high, 1 - window.stride[i], reach);
    start[i + 1] = for_input ? -moved : moved;
  }
  if (sp_same_dims(&x, given->x) && !memcmp(&window, given->window, sizeof window))
    return convolve_plainly(w, instr, &c, first, second);
  sp_hlo zero = sp_hlo_full(w, &SP_SCALAR(x.dtype), 0);
  if (for_input)
    return sp_hlo_pad(w, convolve_plainly(w, instr, &c, first, second), zero, given->x, start,
                      NULL);
  return convolve_plainly(w, instr, &c, sp_hlo_pad(w, first, zero, &x, start, NULL), second);
}

// ---- As a product of patches, for integers, which cuDNN lacks, and for vast steps ----

// [outputs, taps, 1]: the position in x that each tap reads, or one past the last for padding.
static sp_hlo tapped_positions(sp_hlo_writer *w, const convolution *c) {
  int rank = c->spatial_rank;
  sp_type grid = {SP_I64, 2 * rank};
  for (int i = 0; i < rank; i++) {
    grid.dims[i] = c->y->dims[i + 1];
    grid.dims[rank + i] = c->window->size[i];
  }
  sp_type flags = sp_retyped(&grid, SP_BOOL);
  sp_hlo zero = sp_hlo_full(w, &grid, 0), position = zero, is_inside = sp_hlo_full(w, &flags, 1);
  for (int i = 0; i < rank; i++) {
    sp_hlo index = sp_hlo_full_int(w, &grid, -c->window->pad[i]);
    for (int is_tap = 0; is_tap < 2; is_tap++) {
      sp_hlo step =
          sp_hlo_full_int(w, &grid, (is_tap ? c->window->dilation : c->window->stride)[i]);
      sp_hlo count = sp_hlo_iota(w, &grid, is_tap * rank + i);
      index = sp_hlo_binary(w, "add", index, sp_hlo_binary(w, "multiply", count, step));
    }
    sp_hlo size = sp_hlo_full_int(w, &grid, c->x->dims[i + 1]);
    position = sp_hlo_binary(w, "add", sp_hlo_binary(w, "multiply", position, size), index);
    is_inside = sp_hlo_binary(w, "and", is_inside, sp_hlo_compare(w, "GE", index, zero));
    is_inside = sp_hlo_binary(w, "and", is_inside, sp_hlo_compare(w, "LT", index, size));
  }
  position = sp_hlo_select(w, is_inside, position, sp_hlo_full_int(w, &grid, positions_of(c->x)));
  return sp_hlo_reshape(w, position, &SP_TYPE(0, positions_of(c->y), taps_of(c), 1));
}

// Views x as `before`, transposes that, and views the result as `after`.
static sp_hlo rearrange(sp_hlo_writer *w, sp_hlo x, const sp_type *before, const int *map,
                        const sp_type *after) {
  return sp_hlo_reshape(w, sp_hlo_transpose(w, sp_hlo_reshape(w, x, before), map), after);
}

// For each group, patches[batch * outputs, taps * in] times filter[taps * in, out] is y.
static sp_hlo convolve_patches(sp_hlo_writer *w, const convolution *c, sp_hlo first,
                               sp_hlo second) {
  sp_dtype dtype = first.type.dtype;
  int64_t batch = c->x->dims[0], inputs = positions_of(c->x), outputs = positions_of(c->y);
  int64_t groups = c->groups, taps = taps_of(c), in = c->group_in, out = c->group_out;
  int64_t rows = batch * outputs, depth = taps * in;
  const int swapped[SP_MAX_RANK] = {1, 0, 2};
  sp_hlo positions = tapped_positions(w, c);

  if (c->pass == SP_OP_CONV_INPUT_GRAD) {
    sp_hlo dy =
        sp_hlo_transpose(w, sp_hlo_reshape(w, first, &SP_TYPE(0, rows, groups, out)), swapped);
    sp_hlo filter =
        sp_hlo_transpose(w, sp_hlo_reshape(w, second, &SP_TYPE(0, depth, groups, out)), swapped);
    sp_hlo patches =
        rearrange(w, multiply(w, dy, filter, false, true, dtype),
                  &SP_TYPE(0, groups, batch, outputs, taps, in), (int[SP_MAX_RANK]){2, 3, 1, 0, 4},
                  &SP_TYPE(0, outputs, taps, batch, groups * in));
    sp_hlo dx = sp_hlo_full(w, &SP_TYPE(dtype, inputs, batch, groups * in), 0);
    dx = sp_hlo_scatter(w, SP_FN_ADD, dx, positions, patches);
    return sp_hlo_reshape(w, sp_hlo_transpose(w, dx, swapped), c->x);
  }

  sp_hlo x = sp_hlo_reshape(w, first, &SP_TYPE(0, batch, inputs, groups * in));
  x = sp_hlo_pad(w, x, sp_hlo_full(w, &SP_SCALAR(dtype), 0),
                 &SP_TYPE(0, batch, inputs + 1, groups * in), (int64_t[SP_MAX_RANK]){0}, NULL);
  sp_hlo patches =
      rearrange(w, sp_hlo_gather(w, x, positions, 1, 0), &SP_TYPE(0, rows, taps, groups, in),
                (int[SP_MAX_RANK]){2, 0, 1, 3}, &SP_TYPE(0, groups, rows, depth));
  bool for_filter = c->pass == SP_OP_CONV_FILTER_GRAD;
  second = sp_hlo_reshape(w, second, &SP_TYPE(0, for_filter ? rows : depth, groups, out));
  sp_hlo product =
      multiply(w, patches, sp_hlo_transpose(w, second, swapped), for_filter, false, dtype);
  return sp_hlo_reshape(w, sp_hlo_transpose(w, product, swapped), for_filter ? c->filter : c->y);
}

sp_hlo sp_hlo_convolution(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in) {
  if (sp_hlo_is_empty(&in[0].type) || sp_hlo_is_empty(&in[1].type))
    return sp_hlo_full(w, &instr->type, 0);
  convolution c = convolution_of(instr);
  sp_hlo first = rounds(instr) ? rounded(w, in[0]) : in[0];
  sp_hlo second = rounds(instr) ? rounded(w, in[1]) : in[1];
  if (is_native(&c)) return convolve_natively(w, instr, &c, first, second);
  first = sp_hlo_widen(w, first);
  second = sp_hlo_widen(w, second);
  return sp_hlo_convert(w, convolve_patches(w, &c, first, second), instr->type.dtype);
}
