// The rules about what a node is: its op and its types.
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "check/trial.h"
#include "graph/signature.h"

static const sp_rule unsupported_op = {
    "unsupported-op", SP_SEVERITY_ERROR,
    .remedy = "move it out of the cluster, wrap it in outside_compilation, or turn on soft "
              "placement"};
static const sp_rule unsupported_type = {"unsupported-type", SP_SEVERITY_ERROR,
                                         .remedy = "cast its inputs to a type that it takes"};
static const sp_rule missing_type = {
    "missing-type", SP_SEVERITY_ERROR, true,
    "use complex64 or another type that it has, or compute this on the host"};
static const sp_rule string_on_core = {
    "string", SP_SEVERITY_ERROR,
    .remedy = "turn strings into numbers in the input pipeline, and drop those that remain"};
static const sp_rule reference_variable = {"reference-variable", SP_SEVERITY_ERROR,
                                           .remedy =
                                               "make the variable with use_resource=True, or call "
                                               "tf.compat.v1.enable_resource_variables()"};
static const sp_rule variable_inside = {
    "variable-inside", SP_SEVERITY_ERROR, true,
    "make the variable before the cluster, in strategy.scope() or tf.init_scope()"};
static const sp_rule host_op = {
    "host-op", SP_SEVERITY_NOTE, true,
    "if that is slow, move it out of the cluster or into the input pipeline"};
static const sp_rule dropped_assert = {
    "dropped-assert", SP_SEVERITY_WARNING,
    .remedy = "return the condition from the cluster and check it on the host"};
static const sp_rule ignored_seed = {"ignored-seed", SP_SEVERITY_WARNING,
                                     .remedy = "use the tf.random.stateless_* ops"};
static const sp_rule float64 = {"float64", SP_SEVERITY_WARNING, true, "compute in float32"};
static const sp_rule int64 = {"int64", SP_SEVERITY_NOTE, true,
                              "use int32 where the numbers allow it"};
static const sp_rule clamped_index = {
    "clamped-index", SP_SEVERITY_NOTE,
    .remedy = "run the same data on a CPU once, or check the indices in the input pipeline"};
static const sp_rule rounded_product = {
    "rounded-product", SP_SEVERITY_NOTE, true,
    "see whether it matters with 'softpod diff', or 'softpod run --precision tpu'"};

// These have no kernel, but are gone before XLA sees the cluster: TensorFlow's bridge removes them
// or writes them in other ops.
static const char rewritten_ops[] =
    "TPUReplicateMetadata TPUCompilationResult TPUReplicatedInput TPUReplicatedOutput "
    "TPUPartitionedInput TPUPartitionedInputV2 TPUPartitionedOutput TPUPartitionedOutputV2 "
    "GuaranteeConst ToBool _EagerConst HostConst DisableCopyOnRead DebugIdentityV2 AccumulateNV2 "
    "TPUAnnotateTensorsWithDynamicShape TPUCopyWithDynamicShape BatchNormWithGlobalNormalization "
    "RecvTPUEmbeddingActivations SendTPUEmbeddingGradients TensorListScatterIntoExistingList "
    "XlaCallModule " SP_DEAD_OP " " SP_DEAD_RESULT_OP;

static const char *op_of(const sp_node *node) {
  const sp_attr *request = sp_node_among(node, "SoftpodForeignCall SoftpodForeignQuery")
                               ? sp_attr_list(node, "request")
                               : NULL;
  return request && request->count ? request->strings[0].data : node->op_name;
}

// ---- What stops a node from running on a core ----

typedef struct {
  const sp_rule *rule; // NULL if nothing does.
  sp_dtype dtype;
  const struct sp_type_limit *limit;
} hindrance;

static sp_dtype missing_dtype(const sp_node *node) {
  for (int i = 0; i < node->inputs.count + node->output_count; i++) {
    sp_dtype dtype = i < node->inputs.count ? sp_port_type(node->inputs.items[i])
                                            : node->output_types[i - node->inputs.count];
    if (dtype && !sp_tpu_has_type(dtype)) return dtype;
  }
  return SP_NO_DTYPE;
}

static hindrance check_limits(const sp_node *node, const sp_tpu_kernel *kernel) {
  for (int i = 0; i < SP_MOST_TYPE_LIMITS && kernel->limits[i].attr; i++) {
    const sp_attr *attr = sp_find_attr(node, kernel->limits[i].attr);
    for (int j = 0; attr && attr->kind == SP_ATTR_TYPE && j < attr->count; j++)
      if (!sp_limit_allows(&kernel->limits[i], attr->types[j]))
        return (hindrance){&unsupported_type, attr->types[j], &kernel->limits[i]};
  }
  return (hindrance){0};
}

// These can hand on a string that only an Assert or the host will read.
static bool passes_strings(const sp_node *node) {
  return sp_node_among(node, "Const Identity IdentityN Assert FakeParam");
}

static hindrance find_hindrance(const sp_node *node) {
  if (sp_is_flow(node) || sp_node_among(node, rewritten_ops)) return (hindrance){0};
  const sp_tpu_kernel *kernel = sp_find_tpu_kernel(op_of(node));
  if (!kernel) return (hindrance){&unsupported_op};
  sp_dtype missing = missing_dtype(node);
  if (missing == SP_STRING) return (hindrance){passes_strings(node) ? NULL : &string_on_core};
  return missing ? (hindrance){&missing_type, missing} : check_limits(node, kernel);
}

static void refuse_op(sp_trial *trial, const sp_node *node) {
  const char *op = op_of(node);
  sp_found *found =
      sp_report(trial, &unsupported_op, node, op,
                node->signature ? "a TPU has no kernel for %s" : "TensorFlow has no op %s", op);
  static const char *const advice[][2] = {
      {"PyFunc PyFuncStateless EagerPyFunc",
       "write it in TensorFlow's ops, or run it outside the cluster"},
      {"Print PrintV2 StringFormat",
       "remove tf.print, or call tf.config.set_soft_device_placement(True)"},
      {"UniqueWithCounts UniqueWithCountsV2", "use tf.unique, and tf.math.unsorted_segment_sum"},
      {"SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd SparseSegmentSum "
       "SparseSegmentMean SparseSegmentSqrtN",
       "use tf.math.unsorted_segment_*, with a constant number of segments"},
      {"ResizeBicubic ResizeArea ScaleAndTranslate",
       "resize with 'bilinear' or 'nearest', without antialias, or in the input pipeline"},
      {"ImageProjectiveTransformV2 ImageProjectiveTransformV3 CropAndResize",
       "augment and crop images in the input pipeline, with dataset.map"},
      {"Placeholder PlaceholderV2", "make it outside the cluster, and pass it in as an input"},
  };
  for (int i = 0; found && i < SP_LENGTH(advice); i++)
    if (sp_is_among(sp_bytes_of(op), advice[i][0])) found->remedy = advice[i][1];
}

static void refuse_type(sp_trial *trial, const sp_node *node, hindrance why) {
  char cause[128];
  snprintf(cause, sizeof cause, "%d %s", (int)why.dtype, node->op_name);
  sp_text allowed = {0};
  for (sp_dtype dtype = SP_F32; (int)dtype < SP_DTYPE_LIMIT; dtype++)
    if (sp_dtype_in(dtype, SP_PLAIN) && sp_limit_allows(why.limit, dtype))
      sp_text_format(&allowed, "%s%s", allowed.size ? ", " : "", sp_dtype_name(dtype));
  sp_fail_with(&trial->builder, sp_text_check(&allowed));
  sp_report(trial, why.rule, node, cause, "on a TPU, %s does not take %s as its '%s'; it takes %s",
            node->op_name, sp_any_dtype_name(why.dtype), why.limit->attr,
            allowed.size ? allowed.data : "only quantised types");
  sp_text_free(&allowed);
}

static void refuse(sp_trial *trial, const sp_node *node, hindrance why) {
  const char *name = sp_any_dtype_name(why.dtype);
  if (why.rule == &unsupported_op) refuse_op(trial, node);
  else if (why.rule == &unsupported_type) refuse_type(trial, node, why);
  else if (why.rule == &missing_type)
    sp_report(trial, why.rule, node, name, "a TPU has no %s", name);
  else if (!(trial->visit->lineage.doubts & SP_FAULTY))
    sp_report(trial, why.rule, node, "", "a TPU cannot compute with strings");
}

static bool uses_reference(const sp_node *node) {
  const sp_op_signature *signature = node->signature;
  return signature && (strchr(signature->inputs, '&') || strchr(signature->outputs, '&'));
}

sp_verdict sp_judge_op(sp_trial *trial, const sp_call *call) {
  const sp_node *node = call->node;
  bool is_transparent = node->op && (node->op->flags & SP_OP_TRANSPARENT);
  if (!is_transparent && sp_is_marked_outside(node, call->marked_outside)) {
    sp_report(trial, &host_op, node, "",
              "outside compilation runs it on the host, and the core waits");
    return SP_ON_HOST;
  }
  if (uses_reference(node)) {
    sp_report(trial, &reference_variable, node, "", "a TPU cannot update a reference variable");
    return SP_REFUSED;
  }
  if (sp_node_is(node, "VarHandleOp") && !trial->soft_placement) {
    sp_report(trial, &variable_inside, node, "", "a variable cannot be made inside a cluster");
    return SP_REFUSED;
  }
  hindrance why = find_hindrance(node);
  if (!why.rule) return SP_ON_CORE;
  if (!trial->soft_placement || !node->signature) {
    refuse(trial, node, why);
    return SP_REFUSED;
  }
  sp_report(trial, &host_op, node, op_of(node),
            "a TPU cannot run this %s, so soft placement moves it to the host", op_of(node));
  return SP_ON_HOST;
}

void sp_judge_result(sp_trial *trial, const sp_node *node, const sp_item *result) {
  bool is_explained = trial->soft_placement || (sp_lineage_of(trial, result).doubts & SP_FAULTY);
  if (sp_item_dtype(result) == SP_STRING && !is_explained)
    sp_report(trial, &string_on_core, node, "", "a string cannot pass through a cluster");
}

// ---- What runs, but differently ----

static bool is_running(const sp_item *item) { return item->value && !sp_is_constant(item->value); }

static void note_wide_types(sp_trial *trial, const sp_call *call) {
  const sp_node *node = call->node;
  bool computes = false;
  for (int i = 0; i < sp_input_count(call); i++) computes |= is_running(&call->inputs[i]);
  if (!computes || !node->output_count || sp_is_flow(node) ||
      (node->op && (node->op->flags & SP_OP_TRANSPARENT)) ||
      sp_node_among(node, "Shape ShapeN Size"))
    return;
  if (node->output_types[0] == SP_F64)
    sp_report(trial, &float64, node, "",
              "a TPU has no float64 hardware: its compiler emulates the type, or refuses the op");
  if (node->output_types[0] == SP_I64 || node->output_types[0] == SP_U64)
    sp_report(trial, &int64, node, "", "a TPU emulates 64-bit integers with pairs of 32-bit ones");
}

void sp_note_differences(sp_trial *trial, const sp_call *call) {
  const sp_node *node = call->node;
  if (sp_node_among(node, "Assert CheckNumerics"))
    sp_report(trial, &dropped_assert, node, node->op_name, "XLA drops %s, so it never fails",
              node->op_name);
  const sp_attr *seed = sp_find_attr(node, "seed"), *seed2 = sp_find_attr(node, "seed2");
  if (seed && seed2 && seed->kind == SP_ATTR_INT && (*seed->ints || *seed2->ints))
    sp_report(trial, &ignored_seed, node, "", "XLA ignores its seed, so runs will not repeat");
  if (sp_node_among(node, "Gather GatherV2 GatherNd ResourceGather ResourceGatherNd Slice") &&
      sp_input_count(call) > 1 && is_running(&call->inputs[1]))
    sp_report(trial, &clamped_index, node, "",
              "an index out of range is clamped, where a CPU would raise an error");
  if (sp_node_among(node, "MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv Conv2D "
                          "Conv3D DepthwiseConv2dNative") &&
      node->output_types[0] == SP_F32)
    sp_report(trial, &rounded_product, node, "", "a TPU rounds its float32 operands to bfloat16");
  note_wide_types(trial, call);
}
