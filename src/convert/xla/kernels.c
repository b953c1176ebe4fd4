// Forms of ordinary ops that XLA compiles, but for which TensorFlow has no CPU kernel.
#include "convert/xla/rules.h"

enum { MOST_AXES = 5 };

// With the same inputs, but no control edges or recorded shapes.
static sp_vertex *add_variant(const sp_spot *spot, const char *suffix) {
  sp_vertex *vertex = spot->vertex;
  sp_vertex *variant = sp_body_add_copy(
      vertex->body, sp_editor_format(spot->editor, "%s/%s", vertex->name, suffix), vertex);
  sp_vertex_set(variant, "_output_shapes", NULL);
  for (int i = 0; i < vertex->inputs.count; i++) sp_vertex_add_input(variant, sp_operand(spot, i));
  return variant;
}

void sp_widen_bfloat16(const sp_spot *spot) {
  if (!sp_vertex_among(
          spot->vertex,
          "ApproximateEqual BesselI0e BesselI1e Diag DiagPart Digamma Erfinv Igamma Igammac LRN "
          "LRNGrad Lgamma LinSpace MatrixTriangularSolve Mod Ndtri QuantizeAndDequantizeV2 "
          "QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 Rint TruncateMod") ||
      sp_vertex_type(spot->vertex, "T") != SP__DATA_TYPE__DT_BFLOAT16)
    return;
  sp_vertex *wide = add_variant(spot, "float32");
  sp_vertex_set_type(wide, "T", SP__DATA_TYPE__DT_FLOAT);
  for (int i = 0; i < wide->inputs.count; i++)
    if (sp_outlet_type(wide->inputs.items[i]) == SP__DATA_TYPE__DT_BFLOAT16)
      wide->inputs.items[i] = sp_spot_cast(spot, wide->inputs.items[i], SP__DATA_TYPE__DT_FLOAT);
  sp_spot_give(spot,
               sp_spot_cast(spot, (sp_outlet){wide}, sp_outlet_type((sp_outlet){spot->vertex})));
}

// The gradient of the filter with its holes, of which the holes' part is dropped.
static sp_outlet sample_filter_gradient(const sp_spot *spot, sp_vertex *dense, sp_outlet steps) {
  sp_outlet one = sp_spot_int(spot, 1), *sizes = &dense->inputs.items[1];
  *sizes = SP_AT(spot, "Mul", SP_AT(spot, "Sub", *sizes, one), steps);
  *sizes = SP_AT(spot, "AddV2", *sizes, one);
  return SP_AT(spot, "StridedSlice", {dense}, SP_AT(spot, "ZerosLike", steps), *sizes, steps);
}

void sp_remove_dilations(const sp_spot *spot) {
  bool gives_filter = sp_vertex_among(
      spot->vertex,
      "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter");
  if (!gives_filter &&
      !sp_vertex_among(spot->vertex, "Conv2DBackpropInput Conv3D Conv3DBackpropInputV2 "
                                     "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput"))
    return;
  const Sp__AttrValue__ListValue *dilations = sp_vertex_list(spot->vertex, "dilations");
  int rank = dilations->n_i <= MOST_AXES ? (int)dilations->n_i : 0;
  int64_t steps[MOST_AXES] = {1, 1, 1, 1, 1};
  sp_axis_padding holes[MOST_AXES] = {0};
  bool is_dilated = false;
  for (int axis = 0; axis < rank - 2; axis++) {
    steps[axis] = dilations->i[1 + axis];
    if (steps[axis] < 1 || steps[axis] > INT32_MAX) return;
    holes[axis].interior = steps[axis] - 1;
    is_dilated |= steps[axis] > 1;
  }
  if (!is_dilated || !sp_spot_has_inputs(spot, 2)) return;
  sp_vertex *dense = add_variant(spot, "dense");
  if (spot->editor->status) return;
  sp_vertex_set_ints(dense, "dilations", (int64_t[]){1, 1, 1, 1, 1}, rank);
  if (gives_filter) {
    sp_spot_give(spot, sample_filter_gradient(spot, dense, sp_spot_ints(spot, steps, rank)));
    return;
  }
  sp_outlet filter = sp_operand(spot, 1), zero = sp_spot_number(spot, sp_outlet_type(filter), 0);
  dense->inputs.items[1] = sp_pad_as_xla(spot, filter, zero, holes, rank);
  sp_spot_give(spot, (sp_outlet){dense});
}
