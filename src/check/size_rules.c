// The rules about sizes: XLA must know each one, or a bound for it, when it compiles.
#include <stdio.h>

#include "base/words.h"
#include "check/trial.h"
#include "graph/signature.h"
#include "lower/array/affine.h"

static const sp_rule not_constant = {
    "not-constant", SP_SEVERITY_ERROR,
    .remedy = "compute it from constants and static shapes; where it varies, work at the largest "
              "size and mask the rest"};
static const sp_rule constant_argument = {
    "constant-argument", SP_SEVERITY_ERROR, true,
    "use a Python number instead of a tensor or a variable; where it varies, take the largest and "
    "mask the rest"};
static const sp_rule unbounded_list = {
    "unbounded-list", SP_SEVERITY_ERROR,
    .remedy = "set maximum_iterations on tf.while_loop, and give tf.TensorArray a fixed size"};
static const sp_rule growing_list = {
    "growing-list", SP_SEVERITY_WARNING,
    .remedy = "give tf.TensorArray its largest size, and dynamic_size=False"};
static const sp_rule dynamic_shape = {
    "dynamic-shape", SP_SEVERITY_WARNING,
    .remedy = "keep the shape and mask instead, as with tf.where(mask, x, 0)"};

// ---- Inputs that must be constant ----

// The kernels that ask for constants, but can do without these.
static bool may_vary(const sp_node *node, sp_bytes input) {
  if (sp_node_among(node, "Slice StridedSlice StridedSliceGrad"))
    return sp_is_among(input, "begin end size");
  if (sp_node_is(node, "TopKV2")) return true;
  return sp_is_among(input, "element_shape padding_value group_key");
}

// A copy of an integer vector with `fill` for each element that is not constant. Folding works on
// whole tensors, where XLA looks at each element. NULL if it is no short vector of integers.
static sp_value known_elements(sp_builder *b, sp_value x, int64_t fill, bool *all_known) {
  enum { MOST = 32 };
  int64_t elements[MOST], count = sp_type_elements(&x->type);
  *all_known = false;
  if (!sp_dtype_in(x->type.dtype, SP_INTEGERS) || count > MOST) return NULL;
  *all_known = true;
  for (int64_t i = 0; i < count; i++) {
    sp_affine form = sp_trace_element(b, x, i);
    elements[i] = form.source ? fill : (int64_t)form.offset;
    *all_known &= !form.source;
  }
  return sp_reshape(b, sp_int_vector(b, x->type.dtype, count, elements), &x->type);
}

static void refuse_input(sp_trial *trial, const sp_node *node, sp_bytes name, sp_lineage lineage) {
  const sp_node *source = lineage.source ? lineage.source : node;
  char cause[32];
  snprintf(cause, sizeof cause, "%p", (const void *)source->name);
  const char *what = lineage.source_is_argument     ? "the cluster's argument"
                     : sp_find_attr(source, "body") ? "a value that changes in the loop"
                                                    : "what only run time knows of";
  sp_report(trial, lineage.source_is_argument ? &constant_argument : &not_constant, node, cause,
            "its input '%.*s' must be a compile-time constant, but depends on %s '%s'",
            (int)name.size, name.data, what, source->name);
}

static bool judge_input(sp_trial *trial, const sp_call *call, sp_bytes name, int index) {
  sp_item *input = (sp_item *)&call->inputs[index];
  if (!input->value || sp_is_constant(input->value)) return true;
  sp_lineage lineage = sp_lineage_of(trial, input);
  if (lineage.is_unknown) return true;
  bool all_known;
  sp_value known = known_elements(&trial->builder, input->value, 0, &all_known);
  if (all_known) input->value = known;
  else if (!(lineage.doubts & (SP_FAULTY | SP_UNFOLDED)))
    refuse_input(trial, call->node, name, lineage);
  return all_known;
}

// A strided slice can do without constant bounds only if its first stride is 1.
static bool needs_constant_bounds(sp_builder *b, const sp_call *call) {
  sp_value strides = sp_node_is(call->node, "StridedSlice") ? call->inputs[3].value : NULL;
  if (!strides || !sp_dtype_in(strides->type.dtype, SP_INTEGERS) ||
      !sp_type_elements(&strides->type))
    return false;
  sp_affine first = sp_trace_element(b, strides, 0);
  return !first.source && first.offset != 1;
}

bool sp_judge_constants(sp_trial *trial, const sp_call *call) {
  const sp_node *node = call->node;
  const sp_tpu_kernel *kernel = node->op ? sp_find_tpu_kernel(node->op_name) : NULL;
  if (!kernel || !*kernel->constants || !node->signature) return true;
  bool are_constant = true, needs_all = needs_constant_bounds(&trial->builder, call);
  sp_argument_spec argument;
  int index = 0;
  for (const char *list = node->signature->inputs; sp_next_argument(&list, &argument);) {
    bool must = sp_is_among(argument.name, kernel->constants) &&
                (needs_all || !may_vary(node, argument.name));
    for (int64_t left = sp_argument_length(node, &argument); left--; index++)
      if (must) are_constant &= judge_input(trial, call, argument.name, index);
  }
  return are_constant;
}

// ---- Lists ----

static bool is_negative(sp_trial *trial, const sp_call *call, int index) {
  sp_value size = index < sp_input_count(call) ? call->inputs[index].value : NULL;
  if (!size || !sp_is_constant(size) || sp_type_elements(&size->type) != 1) return false;
  const sp_tensor *known = sp_require_constant(&trial->builder, size, "a size");
  return known && sp_dtype_in(known->type.dtype, SP_INTEGERS) && sp_tensor_int(known, 0) < 0;
}

void sp_judge_list(sp_trial *trial, const sp_call *call) {
  const sp_node *node = call->node;
  bool has_no_bound =
      (sp_node_among(node, "EmptyTensorList TensorListReserve") && is_negative(trial, call, 1)) ||
      (sp_node_is(node, "StackV2") && is_negative(trial, call, 0));
  if (has_no_bound)
    sp_report(trial, &unbounded_list, node, call->graph->name,
              "XLA needs to know how many elements it may hold");
  if (sp_node_is(node, "TensorArrayV3") && sp_attr_bool(node, "dynamic_size"))
    sp_report(trial, &unbounded_list, node, NULL, "XLA cannot grow a TensorArray of dynamic size");
  if (sp_node_is(node, "TensorListSetItem") &&
      sp_attr_bool(node, "resize_if_index_out_of_bounds")) {
    trial->visit->lineage.doubts |= SP_BOUNDED;
    sp_report(trial, &growing_list, node, NULL,
              "XLA compiles this but never grows the TensorArray, so what is written beyond its "
              "first size is lost, or overwrites its last element");
  }
}

// ---- Sizes that have a bound ----

static bool is_running(const sp_call *call, int index) {
  sp_value x = index < sp_input_count(call) ? call->inputs[index].value : NULL;
  return x && !sp_is_constant(x);
}

static void set_bounded(sp_trial *trial, sp_call *call, int output, sp_type bound) {
  sp_shape shape = sp_shape_of(&bound);
  sp_lineage lineage = trial->visit->lineage;
  lineage.doubts |= SP_BOUNDED;
  call->outputs[output] =
      sp_stand_in_of_shape(trial, call->node->output_types[output], &shape, false, lineage);
}

static void warn_of_bound(sp_trial *trial, const sp_call *call) {
  trial->visit->lineage.doubts |= SP_BOUNDED;
  sp_report(trial, &dynamic_shape, call->node, NULL,
            "its size depends on data. XLA pads it to the largest possible, and not every op after "
            "it can take that");
}

static bool bound_filter(sp_trial *trial, sp_call *call) {
  const sp_node *node = call->node;
  bool partitions = sp_node_is(node, "DynamicPartition");
  if (!is_running(call, partitions) || !call->inputs[0].value) return false;
  sp_type x = call->inputs[0].value->type, bound = x;
  warn_of_bound(trial, call);
  if (sp_node_is(node, "Where")) bound = SP_TYPE(SP_I64, sp_type_elements(&x), x.rank);
  if (partitions) {
    int merged = (int)sp_min_i64(call->inputs[1].value->type.rank, x.rank);
    bound = SP_TYPE(x.dtype, sp_type_span(&x, 0, merged));
    for (int axis = merged; axis < x.rank && bound.rank < SP_MAX_RANK; axis++)
      bound.dims[bound.rank++] = x.dims[axis];
  }
  if (!sp_node_among(node, "Where DynamicPartition") && x.rank != 1)
    sp_declare_outputs(trial, call, false);
  else
    for (int i = 0; i < node->output_count; i++) set_bounded(trial, call, i, bound);
  return true;
}

// Whether each entry of a strided slice is an index, has a fixed width, or is constant.
static bool has_fixed_size(sp_builder *b, const sp_call *call) {
  sp_value begin = call->inputs[1].value, end = call->inputs[2].value;
  const sp_node *node = call->node;
  if (!sp_same_type(&begin->type, &end->type) || sp_type_elements(&begin->type) > 32) return true;
  for (int i = 0; i < sp_type_elements(&begin->type); i++) {
    bool open_begin = sp_attr_int(node, "begin_mask") >> i & 1;
    bool open_end = sp_attr_int(node, "end_mask") >> i & 1;
    sp_affine from = sp_trace_element(b, begin, i), to = sp_trace_element(b, end, i);
    if ((sp_attr_int(node, "shrink_axis_mask") >> i & 1) ||
        ((open_begin || !from.source) && (open_end || !to.source)))
      continue;
    if (open_begin || open_end || !sp_fixed_distance(from, to, &(int64_t){0})) return false;
  }
  return true;
}

static bool has_fixed_extent(sp_builder *b, const sp_call *call) {
  sp_value begin = call->inputs[1].value, size = call->inputs[2].value;
  if (!sp_same_type(&begin->type, &size->type) || sp_type_elements(&size->type) > 32) return true;
  for (int i = 0; i < sp_type_elements(&size->type); i++) {
    sp_affine extent = sp_trace_element(b, size, i);
    if (extent.source || ((int32_t)extent.offset == -1 && sp_trace_element(b, begin, i).source))
      return false;
  }
  return true;
}

// It is lowered as the largest slice that it could be.
static bool bound_slice(sp_trial *trial, sp_call *call) {
  sp_builder *b = &trial->builder;
  bool is_strided = !sp_node_is(call->node, "Slice"), all_known;
  sp_item *inputs = (sp_item *)call->inputs;
  if (!inputs[1].value || !inputs[2].value || (!is_running(call, 1) && !is_running(call, 2)) ||
      !sp_dtype_in(inputs[1].value->type.dtype, SP_INTEGERS) ||
      (is_strided ? has_fixed_size(b, call) : has_fixed_extent(b, call)))
    return false;
  if (!sp_node_is(call->node, "StridedSliceGrad")) warn_of_bound(trial, call);
  trial->visit->lineage.doubts |= SP_BOUNDED;
  inputs[1].value = known_elements(b, inputs[1].value, 0, &all_known);
  inputs[2].value = known_elements(b, inputs[2].value, is_strided ? INT32_MAX : -1, &all_known);
  sp_attempt_node(trial, call);
  if (call->outputs->value && !sp_is_unknown(trial, call->outputs))
    set_bounded(trial, call, 0, call->outputs->value->type);
  return true;
}

bool sp_lower_bounded(sp_trial *trial, sp_call *call) {
  const sp_node *node = call->node;
  if (!node->op) return false;
  if (sp_node_among(node, "Where Unique UniqueV2 DynamicPartition"))
    return bound_filter(trial, call);
  if (sp_node_among(node, "Slice StridedSlice StridedSliceGrad")) return bound_slice(trial, call);
  if (sp_node_is(node, "TopKV2") && is_running(call, 1) && call->inputs[0].value) {
    warn_of_bound(trial, call);
    for (int i = 0; i < node->output_count; i++)
      set_bounded(trial, call, i, call->inputs[0].value->type);
    return true;
  }
  if (sp_node_is(node, "NonMaxSuppressionV3") && is_running(call, 0)) {
    warn_of_bound(trial, call);
    set_bounded(trial, call, 0, SP_TYPE(SP_I32, sp_max_i64(0, sp_int_input(call, 2))));
    return true;
  }
  if (sp_node_among(node, "XlaSetDynamicDimensionSize XlaRemoveDynamicDimensionSize") &&
      call->inputs[0].value) {
    set_bounded(trial, call, 0, call->inputs[0].value->type);
    return true;
  }
  if (!sp_node_is(node, "XlaSetBound") || !call->inputs[1].value) return false;
  trial->visit->lineage.doubts |= SP_BOUNDED;
  sp_set_output(call, 0, sp_int_scalar(&trial->builder, SP_I32, sp_int_input(call, 1)));
  return true;
}
