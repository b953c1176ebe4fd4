#include "check/cluster.h"

#include <inttypes.h>

#include "check/memory.h"
#include "lower/sharding.h"

static const sp_rule unknown_dimension = {
    "unknown-dimension", SP_SEVERITY_WARNING, true,
    "keep to a few shapes, as with drop_remainder=True; to check one, give --shape or --feeds"};

static const sp_rule replica_shapes = {
    "replica-shapes", SP_SEVERITY_ERROR, true,
    "pad every replica's input to one shape, or drop the last batch"};

void sp_warn_of_open_shape(sp_trial *trial, const sp_node *input, bool has_rank) {
  if (has_rank)
    sp_report(trial, &unknown_dimension, input, "size",
              "it has a size that the graph leaves open, and a TPU compiles again for each new "
              "one; it was checked at %" PRId64,
              trial->survey->guess);
  else
    sp_report(trial, &unknown_dimension, input, "rank",
              "its shape is unknown, so what follows from it was checked only for its ops and "
              "types");
}

// TensorFlow moves a constant into a cluster, unless it is dealt out to several replicas.
static bool takes_constants(const sp_cluster *cluster, const sp_cluster_argument *argument) {
  bool is_dealt = sp_node_is(argument->source, "TPUReplicatedInput") || cluster->is_function;
  return argument->layout.tiling.piece_count == 1 &&
         (!is_dealt || sp_stated_placement(cluster).replica_count == 1);
}

static bool is_padded(const sp_cluster *cluster, int argument) {
  for (int i = 0; i < cluster->paddings.count; i++)
    if (cluster->paddings.items[i].argument == argument) return true;
  return false;
}

// What only they read, such as a sparse tensor, may differ between replicas.
static bool has_host_nodes(const sp_cluster *cluster) {
  for (int i = 0; i < cluster->body.nodes.count; i++)
    if (sp_runs_outside(cluster->body.nodes.items[i], false, cluster->soft_placement)) return true;
  return false;
}

static sp_item make_value(sp_trial *trial, const sp_cluster *cluster, int index,
                          const sp_edge_facts *facts) {
  const sp_cluster_argument *argument = &cluster->arguments.items[index];
  sp_lineage lineage = {.source = argument->source, .source_is_argument = true};
  if (facts->certainty == SP_SHAPE_GUESSED) lineage.doubts |= SP_GUESSED;
  if (is_padded(cluster, index)) lineage.doubts |= SP_BOUNDED;
  if (facts->certainty != SP_SHAPE_KNOWN && sp_dtype_in(facts->type.dtype, SP_PLAIN))
    sp_warn_of_open_shape(trial, facts->source ? facts->source : argument->source,
                          facts->certainty == SP_SHAPE_GUESSED);
  if (sp_dtype_in(facts->other_type.dtype, SP_PLAIN) && !has_host_nodes(cluster))
    sp_report(trial, &replica_shapes, argument->source, NULL,
              "one core gets %s and another gets %s", sp_type_text(&facts->type).text,
              sp_type_text(&facts->other_type).text);
  if (facts->certainty == SP_SHAPE_UNKNOWN) return sp_unknown(trial, facts->type.dtype, lineage);
  if (facts->constant && takes_constants(cluster, argument)) {
    sp_item constant = {sp_constant(&trial->builder, facts->constant)};
    sp_settle_lineage(trial, lineage);
    return constant;
  }
  if (facts->may_be_constant && takes_constants(cluster, argument)) lineage.doubts |= SP_UNFOLDED;
  sp_shape whole = sp_shape_of(&facts->type);
  for (int axis = 0; axis < whole.rank; axis++)
    whole.dims[axis] =
        sp_saturating_mul(whole.dims[axis], sp_parts_along(&argument->layout.tiling, axis));
  return sp_stand_in_of_shape(trial, facts->type.dtype, &whole, false, lineage);
}

static sp_item make_argument(sp_trial *trial, const sp_cluster *cluster, int index,
                             const sp_edge_facts *facts) {
  trial->builder.origin =
      facts->variable ? facts->variable : cluster->arguments.items[index].source->name;
  sp_item value = facts->is_uninitialised ? (sp_item){0} : make_value(trial, cluster, index, facts);
  if (!facts->variable) return value;
  return sp_variable_of_trial(trial, facts->variable, facts->type.dtype, value);
}

static sp_edge_facts describe_result(const sp_trial *trial, const sp_item *item,
                                     const sp_cluster_result *result) {
  sp_lineage lineage = sp_lineage_of(trial, item);
  if (!item->value || lineage.is_unknown)
    return (sp_edge_facts){SP_SCALAR(sp_item_dtype(item)), SP_SHAPE_UNKNOWN};
  sp_edge_facts facts = {item->value->type, lineage.doubts ? SP_SHAPE_GUESSED : SP_SHAPE_KNOWN};
  for (int axis = 0; axis < facts.type.rank; axis++)
    facts.type.dims[axis] =
        sp_ceil_div(facts.type.dims[axis], sp_parts_along(&result->layout.tiling, axis));
  return facts;
}

static void try_cluster(sp_trial *trial, const sp_cluster *cluster, const sp_edge_facts *facts,
                        sp_edge_facts *described) {
  sp_builder *b = &trial->builder;
  int count = cluster->arguments.count;
  sp_item *arguments = SP_SCRATCH(b, sp_item, count);
  sp_item *results = SP_SCRATCH(b, sp_item, cluster->results.count);
  sp_ledger ledger = {.cores = cluster->placement.spmd_cores};
  for (int i = 0; i < count && !sp_failed(b); i++) {
    arguments[i] = make_argument(trial, cluster, i, &facts[i]);
    sp_enter_argument(trial, &ledger, &arguments[i], &cluster->arguments.items[i].layout);
  }
  if (sp_failed(b)) return;
  sp_lower_function(&trial->root, &cluster->body, arguments, count, results,
                    cluster->results.count);
  for (int i = 0; i < cluster->results.count && !sp_failed(b); i++) {
    const sp_cluster_result *result = &cluster->results.items[i];
    sp_judge_result(trial, cluster->body.results.items[i].node, &results[i]);
    sp_enter_result(trial, &ledger, &results[i], &result->layout);
    if (described) described[i] = describe_result(trial, &results[i], result);
  }
  sp_judge_memory(trial, &ledger);
}

sp_status *sp_check_cluster(sp_survey *survey, const sp_cluster *cluster,
                            const sp_edge_facts *arguments, sp_edge_facts *results) {
  sp_trial trial = {
      .survey = survey, .cluster = cluster->body.name, .soft_placement = cluster->soft_placement};
  SP_TRY(sp_begin_trial(&trial, sp_stated_placement(cluster)));
  trial.scope.follows_shardings = trial.scope.shares_regions = cluster->placement.spmd_cores;
  survey->cluster_count++;
  if (!sp_map_put_name(&survey->cluster_names, &survey->arena, trial.cluster, survey))
    sp_fail_with(&trial.builder, sp_out_of_memory());
  try_cluster(&trial, cluster, arguments, results);
  return sp_end_trial(&trial);
}
