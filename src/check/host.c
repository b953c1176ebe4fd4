#include "check/host.h"

#include <string.h>

#include "check/cluster.h"
#include "check/memory.h"
#include "graph/op_families.h"
#include "rewrite/clusters.h"

// ---- Where data comes from ----

static bool make_variable(sp_trial *trial, sp_call *call) {
  const sp_node *node = call->node;
  if (!sp_node_among(node, SP_VARIABLE_OPS) || !node->signature) return false;
  sp_dtype dtype = sp_attr_type(node, "dtype");
  const char *shared = sp_attr_string(node, "shared_name");
  sp_lineage lineage = {trial->visit->lineage.doubts, .source = node, .source_is_argument = true};
  trial->builder.origin = *shared ? shared : node->name;
  sp_item value = sp_stand_in_of_shape(trial, dtype, sp_attr_shape(node, "shape"), true, lineage);
  call->outputs[0] = sp_variable_of_trial(trial, trial->builder.origin, dtype, value);
  return true;
}

static void make_input(sp_trial *trial, const sp_node *node, const sp_shape *shape, int index,
                       sp_item *out) {
  sp_lineage lineage = {.source = node, .source_is_argument = true};
  trial->builder.origin = node->name;
  *out = sp_stand_in_of_shape(trial, node->output_types[index], shape, true, lineage);
}

static bool make_inputs(sp_trial *trial, sp_call *call) {
  const sp_node *node = call->node;
  if (!sp_node_among(node, "Placeholder PlaceholderV2 IteratorGetNext IteratorGetNextSync "
                           "MultiDeviceIteratorGetNextFromShard"))
    return false;
  for (int i = 0; i < node->output_count; i++) {
    sp_shape shape = sp_declared_shape(trial->survey, node, i);
    make_input(trial, node, &shape, i, &call->outputs[i]);
  }
  return true;
}

static sp_item *make_parameters(sp_trial *trial, const sp_graph *step, const sp_shape *shapes) {
  sp_item *items =
      SP_SCRATCH(&trial->builder, sp_item, step->parameters.count + step->results.count);
  for (int i = 0; items && i < step->parameters.count; i++)
    make_input(trial, step->parameters.items[i], &shapes[i], 0, &items[i]);
  return items;
}

static void lower_step(sp_trial *trial, const sp_graph *step, sp_item *items) {
  int count = step->parameters.count;
  sp_lower_function(&trial->root, step, items, count, items + count, step->results.count);
}

// ---- A step with clusters ----

static const sp_graph *with_launches(sp_trial *trial, const sp_graph *graph) {
  const sp_graph *formed = sp_map_get(&trial->formed, (const void *)&graph, sizeof(void *));
  if (formed) return formed;
  sp_arena *arena = &trial->survey->arena;
  sp_status *status =
      sp_form_clusters(graph, trial->survey->ops, (sp_settings){0}, arena, &formed, &(int){0});
  void *key = status ? NULL : sp_arena_copy(arena, (const void *)&graph, 1, sizeof(void *));
  if (key && sp_map_put(&trial->formed, arena, key, sizeof(void *), (void *)formed)) return formed;
  sp_fail_with(&trial->builder, status ? status : sp_out_of_memory());
  return NULL;
}

static sp_edge_facts describe(sp_trial *trial, const sp_item *item) {
  sp_lineage lineage = sp_lineage_of(trial, item);
  sp_value value = item->variable ? item->variable->value : item->value;
  if (!value) return (sp_edge_facts){SP_SCALAR(sp_item_dtype(item)), SP_SHAPE_UNKNOWN};
  sp_edge_facts facts = {value->type, .source = lineage.source,
                         .may_be_constant = lineage.doubts & SP_UNFOLDED};
  if (lineage.doubts & SP_GUESSED) facts.certainty = SP_SHAPE_GUESSED;
  if (lineage.is_unknown) facts.certainty = SP_SHAPE_UNKNOWN;
  if (item->variable) facts.variable = item->variable->name;
  else if (sp_is_constant(value)) facts.constant = value->value;
  facts.may_be_constant |= !item->variable && sp_is_constant(value);
  return facts;
}

static void take_results(sp_trial *trial, sp_call *call, const sp_edge_facts *results) {
  const sp_cluster *cluster = call->node->cluster;
  for (int i = 0; i < cluster->results.count; i++) {
    const sp_cluster_result *result = &cluster->results.items[i];
    int64_t pieces = cluster->placement.replica_count * result->tiling.piece_count;
    sp_lineage lineage = {results[i].certainty == SP_SHAPE_GUESSED ? SP_GUESSED : 0,
                          results[i].certainty == SP_SHAPE_UNKNOWN, call->node};
    sp_item piece = sp_stand_in(trial, &results[i].type, lineage);
    for (int j = result->first_output; pieces-- && j < call->node->output_count; j++)
      call->outputs[j] = piece;
  }
}

// Every replica runs one program.
static void compare_replicas(sp_trial *trial, const sp_call *call,
                             const sp_cluster_argument *argument, sp_edge_facts *facts) {
  int replicas = argument->per_replica ? call->node->cluster->placement.replica_count : 1;
  for (int64_t i = 1; i < replicas * argument->tiling.piece_count && !facts->certainty; i++) {
    const sp_item *input = &call->inputs[argument->first_input + i];
    sp_lineage lineage = sp_lineage_of(trial, input);
    if (input->value && !lineage.is_unknown && !lineage.doubts &&
        !sp_same_dims(&input->value->type, &facts->type))
      facts->other_type = input->value->type;
  }
}

static bool is_known(const sp_survey *survey, const sp_cluster *cluster) {
  return survey->skips_known_clusters &&
         sp_map_get_name(&survey->cluster_names, cluster->body.name);
}

static void check_launch(sp_trial *trial, sp_call *call) {
  sp_builder *b = &trial->builder;
  const sp_cluster *cluster = call->node->cluster;
  int count = cluster->arguments.count;
  sp_edge_facts *facts = SP_SCRATCH(b, sp_edge_facts, count + cluster->results.count);
  if (!facts) return;
  for (int i = 0; i < count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    facts[i] = describe(trial, &call->inputs[argument->first_input]);
    compare_replicas(trial, call, argument, &facts[i]);
  }
  sp_fail_with(b, sp_check_cluster(trial->survey, cluster, facts, facts + count));
  sp_declare_outputs(trial, call, false);
  if (!sp_failed(b) && sp_node_is(call->node, SP_LAUNCH_OP))
    take_results(trial, call, facts + count);
}

// The function sees the largest batch that requests can be joined into.
static void join_requests(sp_trial *trial, sp_call *call) {
  const sp_attr *sizes = sp_attr_list(call->node, "allowed_batch_sizes");
  int64_t rows =
      sizes->count ? sizes->ints[sizes->count - 1] : sp_attr_int(call->node, "max_batch_size");
  for (int i = 0; rows > 0 && i < sp_input_range(call->node, "in_tensors").count; i++) {
    sp_item *input = (sp_item *)&call->inputs[i];
    if (!input->value || !input->value->type.rank || sp_is_unknown(trial, input)) continue;
    sp_shape shape = sp_shape_of(&input->value->type);
    shape.dims[0] = rows;
    *input = sp_stand_in_of_shape(trial, input->value->type.dtype, &shape, false,
                                  sp_lineage_of(trial, input));
  }
}

static bool intercept_on_host(sp_trial *trial, sp_call *call) {
  if (call->node->cluster) {
    if (is_known(trial->survey, call->node->cluster)) sp_declare_outputs(trial, call, true);
    else check_launch(trial, call);
    return true;
  }
  if (!sp_is_flow(call->node)) return make_variable(trial, call) || make_inputs(trial, call);
  if (sp_node_is(call->node, "BatchFunction") && call->node->op) join_requests(trial, call);
  sp_enter_functions(trial, call, with_launches);
  return true;
}

sp_status *sp_check_launches(sp_survey *survey, const sp_graph *step, const sp_shape *shapes) {
  sp_trial trial = {.survey = survey, .intercept = intercept_on_host, .on_host = 1};
  SP_TRY(sp_begin_trial(&trial, (sp_placement){1, 1}));
  const sp_graph *formed = with_launches(&trial, step);
  sp_item *items = formed ? make_parameters(&trial, formed, shapes) : NULL;
  if (items) lower_step(&trial, formed, items);
  return sp_end_trial(&trial);
}

// ---- A step that stands for a cluster ----

typedef struct {
  sp_trial trial;
  sp_ledger ledger;
} imagined_cluster;

static void admit(sp_trial *trial, const sp_node *node, const sp_item *argument) {
  sp_lineage lineage = sp_lineage_of(trial, argument);
  sp_dtype dtype = argument->variable ? argument->variable->dtype : sp_item_dtype(argument);
  if (sp_dtype_in(dtype, SP_PLAIN) && (lineage.is_unknown || (lineage.doubts & SP_GUESSED)))
    sp_warn_of_open_shape(trial, node, !lineage.is_unknown);
  if (!trial->builder.block)
    sp_enter_argument(trial, &((imagined_cluster *)trial)->ledger, argument, NULL);
}

// No program would put these in a cluster: they bring it its inputs, or drive the TPU.
static bool belongs_to_host(const sp_node *node) {
  static const char *const families[] = {
      "Dataset",       "Iterator",      "ParseExample",   "ParseSingle",
      "ParseSequence", "InfeedEnqueue", "OutfeedDequeue", "TPU"};
  if (!node->signature || sp_is_flow(node) || sp_find_tpu_kernel(node->op_name)) return false;
  for (int i = 0; i < SP_LENGTH(families); i++)
    if (strstr(node->op_name, families[i])) return true;
  return !node->inputs.count && node->output_count && node->output_types[0] == SP_RESOURCE;
}

// Optionals come from an iterator, or from the gradient of a cond, which does without them when it
// is traced for a TPU. Strings that are only rearranged could go round the cluster.
static bool would_not_be_there(const sp_node *node) {
  bool moves_strings = node->output_count && node->output_types[0] == SP_STRING &&
                       !sp_is_flow(node) && sp_find_tpu_kernel(node->op_name);
  return moves_strings ||
         sp_node_among(node, "OptionalFromValue OptionalNone OptionalHasValue OptionalGetValue");
}

// What the host makes for it is an argument.
static bool intercept_arguments(sp_trial *trial, sp_call *call) {
  const sp_node *node = call->node;
  if (would_not_be_there(node)) {
    trial->on_host++;
    sp_attempt_node(trial, call);
    trial->on_host--;
    return true;
  }
  if (!make_variable(trial, call) && !make_inputs(trial, call)) {
    if (!belongs_to_host(node)) return false;
    for (int i = 0; i < node->output_count; i++) {
      sp_shape shape = sp_declared_shape(trial->survey, node, i);
      make_input(trial, node, &shape, i, &call->outputs[i]);
    }
  }
  for (int i = 0; i < node->output_count; i++) admit(trial, node, &call->outputs[i]);
  return true;
}

sp_status *sp_check_as_cluster(sp_survey *survey, const sp_graph *step, const sp_shape *shapes,
                               const char *name) {
  imagined_cluster imagined = {
      {.survey = survey, .cluster = name, .intercept = intercept_arguments}};
  sp_trial *trial = &imagined.trial;
  SP_TRY(sp_begin_trial(trial, (sp_placement){1, 1}));
  sp_item *items = make_parameters(trial, step, shapes);
  int count = step->parameters.count;
  for (int i = 0; items && i < count; i++) admit(trial, step->parameters.items[i], &items[i]);
  if (items) lower_step(trial, step, items);
  for (int i = 0; i < step->results.count && !sp_failed(&trial->builder); i++)
    sp_enter_result(trial, &imagined.ledger, &items[count + i], NULL);
  sp_judge_memory(trial, &imagined.ledger);
  return sp_end_trial(trial);
}
