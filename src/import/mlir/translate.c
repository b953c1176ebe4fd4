// Walks a body's ops, and flattens those that only hold others.
#include <string.h>

#include "base/numbers.h"
#include "import/contents.h"
#include "import/mlir/translate.h"

// Each op of an island waits for the island's control operands. More than this go through a NoOp.
enum { MAX_REPEATED_CONTROLS = 16 };

static void translate_ops(const mlir_place *place, const mlir_region *region);

static const mlir_region *only_region(mlir_reader *r, const mlir_op *op) {
  if (op->regions.count != 1 || op->regions.items[0]->arguments.count)
    MLIR_FAIL(r, op->at, "%.*s must have one region, with no arguments", MLIR_SHOW(op->name));
  return op->regions.items[0];
}

// The op's first `count` results become what its terminator gives.
static void forward_results(const mlir_place *place, const mlir_op *op, int count,
                            const mlir_op *terminator) {
  int bound = 0;
  for (int i = 0; i < terminator->operands.count; i++) {
    const mlir_value *given = sp_mlir_use(place, terminator, terminator->operands.items[i]);
    if (given->type->kind == MLIR_CONTROL) continue;
    mlir_value *result = bound < count ? op->results.items[bound] : NULL;
    if (!result || result->type->kind != given->type->kind)
      MLIR_FAIL(place->reader, terminator->at, "operand %d matches no result of the op around it",
                i);
    *result = (mlir_value){result->type, place->body, given->node, given->input};
    bound++;
  }
  if (bound != count)
    MLIR_FAIL(place->reader, terminator->at, "this gives %d values to an op with %d results", bound,
              count);
}

static void collect_controls(const mlir_place *place, const mlir_op *op, mlir_nodes *out) {
  for (int i = 0; i < op->operands.count; i++)
    if (op->operands.items[i]->type->kind == MLIR_CONTROL) {
      mlir_node *node = sp_mlir_use(place, op, op->operands.items[i])->node;
      MLIR_PUSH(place->reader, out, node);
    }
}

// ---- tf_executor ----

// Inside a graph only edges order things.
static void translate_graph(const mlir_place *place, const mlir_op *op) {
  mlir_reader *r = place->reader;
  const mlir_region *region = only_region(r, op);
  const mlir_op *fetch = sp_mlir_terminator(r, op, region, "tf_executor.fetch");
  mlir_place inside = *place;
  inside.sequence = NULL;
  translate_ops(&inside, region);
  forward_results(place, op, op->results.count, fetch);
  collect_controls(place, fetch, &place->body->targets);
}

// A value that only passes through an island must still wait for the island's control operands.
static mlir_op delay_passers(const mlir_place *inside, const mlir_op *yield) {
  mlir_op delayed = {yield->at, yield->line};
  for (int i = 0; i < yield->operands.count; i++) {
    mlir_value *value = yield->operands.items[i];
    if (inside->controls.count &&
        sp_mlir_use(inside, yield, value)->node->sequence != inside->sequence)
      value = sp_mlir_add_helper(inside, yield, "Identity", NULL, value, value->type);
    MLIR_PUSH(inside->reader, &delayed.operands, value);
  }
  return delayed;
}

// A cluster may go on in later islands. Those cannot wait for the host's token, since that waits
// for the cluster; they wait for its members here, and for the side effects.
static mlir_node *join_for_cluster(const mlir_place *place, const mlir_op *op,
                                   const mlir_nodes *nodes) {
  sp_bytes cluster = {0};
  for (int i = 0; i < nodes->count; i++)
    if (nodes->items[i]->cluster.size) cluster = nodes->items[i]->cluster;
  if (!cluster.size) return NULL;
  mlir_nodes awaited = {0};
  for (int i = 0; i < nodes->count; i++)
    if (nodes->items[i]->has_effect || sp_bytes_equal(nodes->items[i]->cluster, cluster))
      MLIR_PUSH(place->reader, &awaited, nodes->items[i]);
  mlir_place inside = sp_mlir_place_in(place, cluster);
  return sp_mlir_join(&inside, op, NULL, &awaited);
}

static mlir_node *join_island(const mlir_place *place, const mlir_op *op, const mlir_nodes *nodes) {
  if (nodes->count == 1) return nodes->items[0];
  mlir_node *done = sp_mlir_join(place, op, NULL, nodes);
  done->for_cluster = join_for_cluster(place, op, nodes);
  return done;
}

static void translate_island(const mlir_place *place, const mlir_op *op) {
  mlir_reader *r = place->reader;
  const mlir_region *region = only_region(r, op);
  const mlir_op *yield = sp_mlir_terminator(r, op, region, "tf_executor.yield");
  mlir_value *token = op->results.count ? op->results.items[op->results.count - 1] : NULL;
  if (!token || token->type->kind != MLIR_CONTROL || place->sequence)
    MLIR_FAIL(r, op->at,
              "an island must lie in a tf_executor.graph, and give a control token last");

  mlir_place inside = *place;
  inside.sequence = MLIR_NEW(r, mlir_nodes);
  inside.controls = (mlir_nodes){0};
  collect_controls(place, op, &inside.controls);
  if (inside.controls.count > MAX_REPEATED_CONTROLS &&
      (region->ops.count > 2 || yield->operands.count > MAX_REPEATED_CONTROLS)) {
    inside.controls.items[0] = join_island(place, op, &inside.controls);
    inside.controls.count = 1;
  }
  translate_ops(&inside, region);

  // An island runs whole. One in a TF1 loop cannot be a target, so there only its token counts.
  mlir_nodes last = {0};
  bool runs_whole = inside.sequence->count > 1 && !place->body->has_frames;
  sp_mlir_order_effects(r, inside.sequence, runs_whole ? &place->body->targets : &last);
  mlir_op delayed = delay_passers(&inside, yield);
  forward_results(place, op, op->results.count - 1, &delayed);

  const mlir_nodes *awaited = inside.sequence->count ? inside.sequence : &inside.controls;
  *token = (mlir_value){token->type, place->body, join_island(place, op, awaited)};
}

static void translate_sink(const mlir_place *place, const mlir_op *op) {
  const mlir_value *token =
      op->operands.count ? sp_mlir_use(place, op, op->operands.items[0]) : NULL;
  if (!token || token->type->kind != MLIR_LOOP_TOKEN || !token->node->def ||
      token->node->inputs.count || op->results.count)
    MLIR_FAIL(place->reader, op->at, "a sink must take the token of a source that has no other");
  sp_mlir_add_operands(place, op, 1, token->node);
}

// Switch, Merge and their like are the TensorFlow ops of those names.
static void translate_dataflow(const mlir_place *place, const mlir_op *op, sp_bytes name) {
  if (sp_mlir_is(name, "NextIteration.Source")) name = sp_bytes_of("NextIteration");
  if (sp_mlir_is(name, "Enter")) place->body->has_frames = true;
  bool is_reference = op->results.count && op->results.items[0]->type->is_reference;
  sp_mlir_add_node(place, op,
                   MLIR_FORMAT(place->reader, "%s%.*s", is_reference ? "Ref" : "", MLIR_SHOW(name)),
                   NULL);
}

// ---- tf_device ----

static mlir_op with_attr(mlir_reader *r, const mlir_op *op, const char *name,
                         const mlir_attr *value) {
  mlir_op copy = *op;
  copy.attrs = (mlir_entries){0};
  for (int i = 0; i < op->attrs.count; i++) MLIR_PUSH(r, &copy.attrs, op->attrs.items[i]);
  if (value) MLIR_PUSH(r, &copy.attrs, (mlir_entry){sp_bytes_of(name), value});
  return copy;
}

static mlir_place place_within(const mlir_place *place, const mlir_op *op) {
  mlir_place inside = *place;
  for (int i = 0; i < MLIR_INHERITED_COUNT; i++)
    inside.inherited[i] = sp_mlir_inherited(place, op, i);
  return inside;
}

// Forming a cluster moved its TPUReplicateMetadata's attributes onto it. This undoes that.
static mlir_place open_cluster(const mlir_place *place, const mlir_op *op) {
  mlir_reader *r = place->reader;
  mlir_place inside = place_within(place, op);
  bool is_for_tpu = sp_mlir_cluster_of(place, op).size ||
                    sp_mlir_is(sp_mlir_find_string(&op->attrs, "_xla_compile_device_type"), "TPU");
  bool is_nested = place->body->is_inside_cluster || sp_mlir_cluster_of(place, &(mlir_op){0}).size;
  if (!is_for_tpu || is_nested) return inside;

  const char *name = MLIR_FORMAT(r, "line%d/cluster_%d", op->line, ++place->body->module->serial);
  inside.inherited[0] = sp_mlir_string_attr(r, MLIR_STRING, sp_bytes_of(name));
  mlir_op metadata = with_attr(r, &(mlir_op){op->at, op->line, .attrs = op->attrs}, "num_replicas",
                               sp_mlir_integer_attr(r, SP__DATA_TYPE__DT_INT64, 1));
  metadata = with_attr(r, &metadata, sp_mlir_inherited_names[0], inside.inherited[0]);
  sp_mlir_add_node(&inside, &metadata, "TPUReplicateMetadata", NULL);
  return inside;
}

static void translate_inline(const mlir_place *inside, const mlir_op *op) {
  const mlir_region *region = only_region(inside->reader, op);
  const mlir_op *result = sp_mlir_terminator(inside->reader, op, region, "tf_device.return");
  translate_ops(inside, region);
  forward_results(inside, op, op->results.count, result);
}

static void translate_launch(const mlir_place *place, const mlir_op *op) {
  mlir_place inside = place_within(place, op);
  translate_inline(&inside, op);
}

static void translate_cluster(const mlir_place *place, const mlir_op *op) {
  mlir_place inside = open_cluster(place, op);
  translate_inline(&inside, op);
}

static void translate_cluster_call(const mlir_place *place, const mlir_op *op) {
  mlir_place inside = open_cluster(place, op);
  mlir_op call = *op;
  call.attrs = (mlir_entries){0};
  call = with_attr(place->reader, &call, "f", sp_mlir_find(&op->attrs, "func"));
  sp_mlir_add_node(&inside, &call, "StatefulPartitionedCall", NULL);
}

// ---- Ops that have other names in a graph ----

static void translate_call(const mlir_place *place, const mlir_op *op) {
  const mlir_attr *callee = sp_mlir_find(&op->attrs, "callee");
  if (!callee) callee = sp_mlir_find(&op->attrs, "func");
  mlir_op call = with_attr(place->reader, op, "f", callee);
  sp_mlir_add_node(place, &call, "StatefulPartitionedCall", NULL);
}

static void translate_constant(const mlir_place *place, const mlir_op *op) {
  const mlir_attr *value = sp_mlir_find(&op->attrs, "value");
  // No such op exists, so a step that needs the value fails and says why.
  bool is_elided = value && value->kind == MLIR_ELIDED;
  mlir_node *node = sp_mlir_add_node(place, op, is_elided ? SP_ELIDED_OP : "Const", NULL);
  node->has_effect = false;
  if (!is_elided && !node->inputs.count) node->constant = value;
}

static void translate_cast(const mlir_place *place, const mlir_op *op) {
  sp_mlir_add_node(place, op, "Identity", NULL);
}

// Shape inference uses a tf.Cast to change only what is known of a tensor, a handle or a list.
static void translate_conversion(const mlir_place *place, const mlir_op *op) {
  bool keeps_dtype = op->operands.count == 1 && op->results.count == 1 &&
                     op->operands.items[0]->type->dtype == op->results.items[0]->type->dtype;
  sp_mlir_add_node(place, op, keeps_dtype ? "Identity" : "Cast", NULL);
}

static void translate_control_flow(const mlir_place *place, const mlir_op *op) {
  const mlir_attr *flag = sp_mlir_find(&op->attrs, "is_stateless");
  bool is_stateless = flag && flag->kind == MLIR_NUMBER && flag->number.magnitude;
  // Passes remove results and leave this list as it was.
  mlir_attr *no_shapes = MLIR_NEW(place->reader, mlir_attr);
  no_shapes->kind = MLIR_ARRAY;
  mlir_op plain = with_attr(place->reader, op, "output_shapes", no_shapes);
  sp_bytes name = op->name;
  sp_mlir_strip(&name, "tf.");
  sp_mlir_add_node(
      place, &plain,
      MLIR_FORMAT(place->reader, "%s%.*s", is_stateless ? "Stateless" : "", MLIR_SHOW(name)), NULL);
}

static void translate_regions(const mlir_place *place, const mlir_op *op) {
  translate_control_flow(place, sp_mlir_outline(place, op));
}

// ---- The walk ----

static const struct {
  const char *name;
  void (*translate)(const mlir_place *place, const mlir_op *op);
} special_ops[] = {
    {"tf_executor.island", translate_island},
    {"tf_executor.graph", translate_graph},
    {"tf_executor.NextIteration.Sink", translate_sink},
    {"tf_device.launch", translate_launch},
    {"tf_device.launch_func", translate_call},
    {"tf_device.cluster", translate_cluster},
    {"tf_device.cluster_func", translate_cluster_call},
    {"tf.Const", translate_constant},
    {"arith.constant", translate_constant},
    {"std.constant", translate_constant},
    {"tensor.cast", translate_cast},
    {"tf.Cast", translate_conversion},
    {"func.call", translate_call},
    {"tf.LegacyCall", translate_call},
    {"tf.If", translate_control_flow},
    {"tf.Case", translate_control_flow},
    {"tf.While", translate_control_flow},
    {"tf.IfRegion", translate_regions},
    {"tf.CaseRegion", translate_regions},
    {"tf.WhileRegion", translate_regions},
};

static void translate_op(const mlir_place *place, const mlir_op *op) {
  for (int i = 0; i < SP_LENGTH(special_ops); i++) {
    if (!sp_mlir_is(op->name, special_ops[i].name)) continue;
    special_ops[i].translate(place, op);
    return;
  }
  sp_bytes name = op->name;
  if (sp_mlir_strip(&name, "tf_executor.")) {
    translate_dataflow(place, op, name);
    return;
  }
  // Any other op keeps its name, and is reported if a step needs it.
  if (!op->regions.count) sp_mlir_strip(&name, "tf.");
  sp_mlir_add_node(place, op, name.data, NULL);
}

// All but the terminator.
static void translate_ops(const mlir_place *place, const mlir_region *region) {
  for (int i = 0; i + 1 < region->ops.count; i++) translate_op(place, region->ops.items[i]);
}

const mlir_op *sp_mlir_translate_body(mlir_body *body, const mlir_op *parent,
                                      const mlir_region *region, const char *terminator) {
  mlir_reader *r = body->module->reader;
  const mlir_op *last = sp_mlir_terminator(r, parent, region, terminator);
  mlir_place place = {r, body, MLIR_NEW(r, mlir_nodes)};
  translate_ops(&place, region);
  int fetched = body->targets.count;
  sp_mlir_order_effects(r, place.sequence, &body->targets);
  for (int i = 0; i < region->ops.count && body->targets.count > fetched; i++)
    if (sp_mlir_is(region->ops.items[i]->name, "tf_executor.graph"))
      MLIR_REFUSE(r, region->ops.items[i]->at,
                  "a tf_executor.graph cannot share its function with ops that have side effects; "
                  "move them into an island");
  return last;
}
