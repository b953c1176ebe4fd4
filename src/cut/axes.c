// A rule need not refuse a slice, a padding or the like along the axis: its caller sees that the
// size has changed.
#include "cut/axes.h"

#include <string.h>

#include "base/numbers.h"

static int input_rank(const sp_axis_query *q, int input) {
  const sp_type *type = sp_survey_type(q->survey, sp_input_of(q->vertex, input));
  return type ? type->rank : 0;
}

static const sp_type *output_type(const sp_axis_query *q) {
  return sp_survey_type(q->survey, (sp_outlet){q->vertex});
}

static const sp_tensor *integers(const sp_axis_query *q, int input) {
  const sp_tensor *value = sp_survey_value(q->survey, sp_input_of(q->vertex, input));
  return value && sp_dtype_in(value->type.dtype, SP_INTEGERS) ? value : NULL;
}

static int64_t counted_up(int64_t axis, int rank) { return axis < 0 ? axis + rank : axis; }

// The axes that a constant input lists, as bits; all of them if it is not constant.
static unsigned listed_axes(const sp_axis_query *q, int input, int rank) {
  const sp_tensor *list = integers(q, input);
  unsigned axes = list ? 0 : ~0U;
  for (int64_t i = 0; list && i < sp_type_elements(&list->type); i++)
    axes |= 1U << sp_clamp_i64(counted_up(sp_tensor_int(list, i), rank), 0, SP_MAX_RANK);
  return axes;
}

static int elementwise(const sp_axis_query *q, int input, int axis) {
  return axis + output_type(q)->rank - input_rank(q, input);
}

static int in_place(const sp_axis_query *q, int input, int axis) {
  (void)q, (void)input;
  return axis;
}

static int first_in_place(const sp_axis_query *q, int input, int axis) {
  (void)q;
  return input ? SP_AXIS_MIXED : axis;
}

static int per_image(const sp_axis_query *q, int input, int axis) {
  (void)q;
  return input || axis ? SP_AXIS_MIXED : 0;
}

static int per_row(const sp_axis_query *q, int input, int axis) {
  return axis < input_rank(q, 0) - 1 && input < 2 ? axis : SP_AXIS_MIXED;
}

static int add_bias(const sp_axis_query *q, int input, int axis) {
  if (!input) return axis;
  return strcmp(sp_vertex_string(q->vertex, "data_format"), "NCHW") ? output_type(q)->rank - 1 : 1;
}

static int multiply(const sp_axis_query *q, int input, int axis) {
  static const char *const flags[2][2] = {{"adj_x", "adj_y"}, {"transpose_a", "transpose_b"}};
  int from_end = input_rank(q, input) - axis, rank = output_type(q)->rank;
  if (from_end > 2) return rank - from_end;
  bool flipped = sp_vertex_bool(q->vertex, flags[sp_vertex_is(q->vertex, "MatMul")][input != 0]);
  bool is_row = (from_end == 2) != flipped;
  return is_row == !input ? rank - 2 + input : SP_AXIS_MIXED;
}

// One label for each axis of a term. Those of an ellipsis count back from its end.
static bool label_axes(const char *term, int rank, int labels[SP_MAX_RANK]) {
  int size = (int)strcspn(term, ",-"), count = 0;
  for (int i = 0; i < size; i++) {
    bool is_ellipsis = term[i] == '.';
    int width = is_ellipsis ? rank - (size - 3) : 1;
    if (width > rank - count) return false;
    for (int k = 0; k < width; k++) labels[count++] = is_ellipsis ? k - width : term[i];
    i += 2 * is_ellipsis;
  }
  return count == rank;
}

static int einsum(const sp_axis_query *q, int input, int axis) {
  const char *equation = sp_vertex_string(q->vertex, "equation"), *arrow = strstr(equation, "->");
  const char *comma = strchr(equation, ',');
  int from[SP_MAX_RANK] = {0}, to[SP_MAX_RANK] = {0}, rank = input_rank(q, input);
  if (!arrow || (input && !comma) || !label_axes(input ? comma + 1 : equation, rank, from) ||
      !label_axes(arrow + 2, output_type(q)->rank, to))
    return SP_AXIS_MIXED;
  for (int i = 0; i < rank; i++)
    if (i != axis && from[i] == from[axis]) return SP_AXIS_MIXED;
  for (int i = 0; i < output_type(q)->rank; i++)
    if (to[i] == from[axis]) return i;
  return SP_AXIS_MIXED;
}

static int transpose(const sp_axis_query *q, int input, int axis) {
  const sp_tensor *order = input ? NULL : integers(q, 1);
  for (int i = 0; order && i < sp_type_elements(&order->type); i++)
    if (counted_up(sp_tensor_int(order, i), input_rank(q, 0)) == axis) return i;
  return SP_AXIS_MIXED;
}

static int reduce(const sp_axis_query *q, int input, int axis) {
  if (input || !integers(q, 1)) return SP_AXIS_MIXED;
  unsigned axes = listed_axes(q, 1, input_rank(q, 0));
  if (axes >> axis & 1)
    return sp_vertex_among(q->vertex, "Mean Max Min All Any") ? SP_AXIS_POOLED : SP_AXIS_MIXED;
  if (output_type(q)->rank == input_rank(q, 0)) return axis;
  return axis - __builtin_popcount(axes & ((1U << axis) - 1));
}

static int along_listed(const sp_axis_query *q, int input, int axis) {
  return input || listed_axes(q, 1, input_rank(q, 0)) >> axis & 1 ? SP_AXIS_MIXED : axis;
}

static int concatenate(const sp_axis_query *q, int input, int axis) {
  int last = q->vertex->inputs.count - 1;
  return input == last || listed_axes(q, last, input_rank(q, 0)) >> axis & 1 ? SP_AXIS_MIXED : axis;
}

static int split(const sp_axis_query *q, int input, int axis) {
  int data = sp_vertex_is(q->vertex, "Split"), rank = input_rank(q, data);
  return input != data || listed_axes(q, data ? 0 : 2, rank) >> axis & 1 ? SP_AXIS_MIXED : axis;
}

// Pack and OneHot.
static int insert_axis(const sp_axis_query *q, int input, int axis) {
  (void)input;
  return axis + (axis >= counted_up(sp_vertex_int(q->vertex, "axis"), output_type(q)->rank));
}

static int unpack(const sp_axis_query *q, int input, int axis) {
  int64_t gone = counted_up(sp_vertex_int(q->vertex, "axis"), input_rank(q, input));
  return axis == gone ? SP_AXIS_MIXED : axis - (axis > gone);
}

static int gather(const sp_axis_query *q, int input, int axis) {
  unsigned listed = q->vertex->inputs.count > 2 ? listed_axes(q, 2, input_rank(q, 0)) : 1;
  if (input > 1 || __builtin_popcount(listed) != 1) return SP_AXIS_MIXED;
  int along = __builtin_ctz(listed);
  int64_t shared = counted_up(sp_vertex_int(q->vertex, "batch_dims"), input_rank(q, 1));
  if (shared < 0 || shared > along) return SP_AXIS_MIXED;
  if (input) return axis < shared ? axis : along + axis - (int)shared;
  if (axis == along) return SP_AXIS_INDEXED;
  return axis < along ? axis : elementwise(q, 0, axis);
}

static void relax_slice(const sp_axis_query *q, int axis) {
  sp_vertex *v = q->vertex;
  sp_type sizes = *output_type(q);
  sizes.dims[axis] = -1;
  sp_outlet list = sp_body_ints(v->body, v->name, sizes.dims, sizes.rank);
  if (v->inputs.count > 2)
    v->inputs.items[2] = sp_body_cast(v->body, v->name, list, sp_vertex_type(v, "Index"));
}

// Where a StridedSlice sends an axis. *entry is the item of its lists for that axis, or -1.
static int trace_strided(const sp_axis_query *q, int axis, int *entry) {
  const sp_tensor *strides = integers(q, 3);
  int count = strides ? (int)sp_min_i64(sp_type_elements(&strides->type), 32) : 0, from = 0, to = 0;
  uint64_t ellipsis = (uint64_t)sp_vertex_int(q->vertex, "ellipsis_mask");
  uint64_t added = (uint64_t)sp_vertex_int(q->vertex, "new_axis_mask") & ~ellipsis;
  uint64_t shrunk = (uint64_t)sp_vertex_int(q->vertex, "shrink_axis_mask");
  int indexed = count - __builtin_popcountll((added | ellipsis) & ((UINT64_C(1) << count) - 1));
  *entry = -1;
  for (int i = 0; i < count; i++) {
    if (added >> i & 1) {
      to++;
    } else if (ellipsis >> i & 1) {
      int width = input_rank(q, 0) - indexed;
      if (axis < from + width) break;
      from += width, to += width;
    } else if (from++ == axis) {
      *entry = i;
      return shrunk >> i & 1 || sp_tensor_int(strides, i) != 1 ? SP_AXIS_MIXED : to;
    } else {
      to += !(shrunk >> i & 1);
    }
  }
  return strides ? to + axis - from : SP_AXIS_MIXED;
}

static int strided_slice(const sp_axis_query *q, int input, int axis) {
  int entry;
  return input ? SP_AXIS_MIXED : trace_strided(q, axis, &entry);
}

static void relax_strided_slice(const sp_axis_query *q, int axis) {
  int entry;
  trace_strided(q, axis, &entry);
  if (entry < 0) return;
  sp_vertex *v = q->vertex;
  sp_vertex_set_int(v, "begin_mask", sp_vertex_int(v, "begin_mask") | INT64_C(1) << entry);
  sp_vertex_set_int(v, "end_mask", sp_vertex_int(v, "end_mask") | INT64_C(1) << entry);
}

static const sp_axis_rule rules[] = {
    {"Identity Snapshot StopGradient PreventGradient CheckNumerics Cast ZerosLike OnesLike Abs Neg "
     "Sign Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sin Cos Tan Atan Tanh Sigmoid Erf "
     "Erfc Floor Ceil Round Rint Relu Relu6 LeakyRelu Elu Selu Softplus Softsign LogicalNot IsNan "
     "IsInf IsFinite Invert Add AddV2 Sub Mul MulNoNan Div RealDiv DivNoNan FloorDiv FloorMod Mod "
     "TruncateDiv Pow Maximum Minimum SquaredDifference Atan2 Xlogy Xdivy Equal NotEqual Less "
     "LessEqual Greater GreaterEqual LogicalAnd LogicalOr BitwiseAnd BitwiseOr BitwiseXor "
     "LeftShift RightShift SelectV2",
     elementwise, .broadcasts = true},
    {"AddN Select ClipByValue", in_place},
    {"Pad PadV2 MirrorPad Tile", first_in_place},
    {"Slice", first_in_place, relax_slice},
    {"StridedSlice", strided_slice, relax_strided_slice},
    {"Conv2D Conv3D DepthwiseConv2dNative MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D LRN "
     "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 ResizeBilinear ResizeNearestNeighbor "
     "ResizeBicubic DepthToSpace SpaceToDepth ExtractImagePatches",
     per_image},
    {"Softmax LogSoftmax TopKV2 SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits",
     per_row},
    {"BiasAdd", add_bias},
    {"MatMul BatchMatMul", multiply},
    {"BatchMatMulV2 BatchMatMulV3", multiply, .broadcasts = true},
    {"Einsum XlaEinsum", einsum},
    {"Transpose", transpose},
    {"Sum Prod Mean Max Min All Any ArgMax ArgMin", reduce},
    {"Cumsum Cumprod ReverseV2", along_listed},
    {"ConcatV2", concatenate},
    {"Split SplitV", split},
    {"Pack OneHot", insert_axis},
    {"Unpack", unpack},
    {"Gather GatherV2", gather},
};

const sp_axis_rule *sp_axis_rule_for(const sp_vertex *vertex) {
  for (int i = 0; i < SP_LENGTH(rules); i++)
    if (sp_vertex_among(vertex, rules[i].ops)) return &rules[i];
  return NULL;
}
