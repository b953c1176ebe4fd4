// A cluster as one program on whole tensors. The partitioner makes each core's from that, if the
// cluster is flattened; otherwise the program joins its arguments' tiles and cuts its results'.
#include <inttypes.h>

#include "eval/eval.h"
#include "lower/edges.h"
#include "lower/lower.h"
#include "lower/taps.h"
#include "passes/passes.h"

static sp_item lower_argument(sp_edges *edges, const sp_cluster_argument *argument, int index,
                              const sp_argument_facts *facts) {
  sp_builder *b = edges->builder;
  bool has_value = !facts->stays_on_host && (!argument->is_variable || facts->initialised);
  sp_value value = sp_take_argument(edges, argument, has_value);
  if (facts->stays_on_host) {
    sp_require(b, argument->layout.tiling.piece_count == 1,
               "only numbers and variables can be partitioned");
    return (sp_item){.host = sp_host_argument(b, index, facts->handle)};
  }
  if (!argument->is_variable) return (sp_item){.value = value};

  sp_variable_slot *slot = SP_SCRATCH(b, sp_variable_slot, 1);
  if (!slot) return (sp_item){0};
  *slot = (sp_variable_slot){facts->name, facts->dtype, value};
  if (!argument->layout.tiling.axis_count) slot->handle = sp_host_argument(b, index, facts->handle);
  return (sp_item){.variable = slot};
}

sp_value sp_cut_to_true_size(const sp_call *call, sp_value x, int64_t given_axis, int64_t size) {
  sp_builder *b = call->builder;
  if (!x) return NULL;
  int axis = sp_checked_axis(b, given_axis, x->type.rank);
  if (sp_require(b, size >= 0 && size <= x->type.dims[axis],
                 "the size %" PRId64 " does not fit axis %d of %s", size, axis,
                 sp_type_text(&x->type).text) &&
      !SP_PUSH(&b->program->arena, &call->scope->bounds,
               (struct sp_bound){size, x->type.dims[axis]}))
    sp_fail_with(b, sp_out_of_memory());
  return sp_slice_axis(b, x, axis, 0, size);
}

static void apply_padding_map(sp_call *root, const sp_cluster *cluster, sp_item *arguments) {
  sp_builder *b = root->builder;
  for (int i = 0; i < cluster->paddings.count; i++) {
    const sp_padding *padding = &cluster->paddings.items[i];
    sp_value *padded = &arguments[padding->argument].value,
             size = arguments[padding->size_argument].value;
    if (!sp_require(b, *padded && size && size->type.dtype == SP_I32 && !size->type.rank,
                    "padding_map must pair a tensor with an int32 scalar"))
      return;
    const sp_tensor *known = sp_require_constant(b, size, "a true size");
    if (known) *padded = sp_cut_to_true_size(root, *padded, padding->axis, sp_tensor_int(known, 0));
  }
}

static void yield_results(sp_edges *edges, const sp_cluster *cluster, const sp_item *results) {
  sp_builder *b = edges->builder;
  for (int i = 0; i < cluster->results.count && !sp_failed(b); i++) {
    const sp_node *producer = cluster->body.results.items[i].node;
    b->origin = producer->name;
    if (sp_require(b, results[i].value,
                   "only whole tensors of numbers can leave a cluster; end a manual region with "
                   "XlaSpmdShardToFullShape"))
      sp_give_result(edges, results[i].value, &cluster->results.items[i].layout);
    b->status = sp_at_node(b->status, producer);
  }
}

static void yield_variables(sp_edges *edges, const sp_cluster *cluster,
                            const sp_cluster_inputs *inputs, const sp_item *arguments,
                            sp_scope *scope, int *first_written) {
  sp_builder *b = edges->builder;
  for (int i = 0; i < cluster->arguments.count && !sp_failed(b); i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    const sp_variable_slot *slot = arguments[i].variable;
    bool written = slot && slot->written && inputs->facts[i].same_as == i;
    first_written[i] = written ? b->program->body.results.count : -1;
    if (!written) continue;
    scope->needs_to_lend |= slot->used_by_host;
    if (slot->used_by_host)
      sp_fail(b, SP_INVALID_ARGUMENT,
              "variable '%s' cannot be both written on a core and used in outside compilation; "
              "read it before outside_compilation and pass the value in",
              slot->name);
    if (argument->is_packed_tile)
      sp_fail(b, SP_UNIMPLEMENTED,
              "variable '%s' cannot hold a different tile for each core; give "
              "TPUPartitionedInputV2 one variable for each tile, without is_packed",
              slot->name);
    b->origin = argument->source->name;
    sp_give_result(edges, slot->value, &argument->layout);
    b->status = sp_at_node(b->status, argument->source);
  }
}

// Weights: variables that the cluster only reads, and values that are not dealt out to replicas.
static void find_steady_parameters(sp_builder *b, const sp_cluster *cluster,
                                   const sp_item *arguments) {
  bool *steady = SP_SCRATCH(b, bool, cluster->parameter_count + 1);
  for (int i = 0; i < cluster->arguments.count && !sp_failed(b); i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    const sp_variable_slot *slot = arguments[i].variable;
    for (int piece = 0; piece < argument->tiling.piece_count; piece++)
      steady[argument->first_parameter + piece] = slot ? !slot->written : argument->is_broadcast;
  }
  b->program->steady_parameters = steady;
}

static void lower(sp_edges *edges, const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                  sp_scope *scope, sp_lowered_cluster *out) {
  sp_builder *b = edges->builder;
  int argument_count = cluster->arguments.count;
  out->pinned = b->pinned = SP_SCRATCH(b, bool, cluster->parameter_count + 1);
  out->first_written = SP_SCRATCH(b, int, argument_count);
  sp_item *arguments = SP_SCRATCH(b, sp_item, argument_count);
  sp_item *results = SP_SCRATCH(b, sp_item, cluster->results.count);

  for (int i = 0; i < argument_count && !sp_failed(b); i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    b->origin = argument->source->name;
    arguments[i] = lower_argument(edges, argument, i, &inputs->facts[i]);
    if (arguments[i].variable) arguments[i] = arguments[inputs->facts[i].same_as];
    b->status = sp_at_node(b->status, argument->source);
  }
  b->origin = NULL;
  scope->random_state.value = sp_take_seed(edges);
  if (sp_failed(b)) return;
  // Random numbers are never a reason to compile again.
  scope->random_state.value->stage = SP_STAGE_RUNNING;

  sp_call root = {.builder = b, .scope = scope, .random_state = &scope->random_state};
  apply_padding_map(&root, cluster, arguments);
  if (inputs->tapping) sp_begin_taps(&root, inputs->tapping, cluster, arguments);
  sp_lower_function(&root, &cluster->body, arguments, argument_count, results,
                    cluster->results.count);
  yield_results(edges, cluster, results);
  yield_variables(edges, cluster, inputs, arguments, scope, out->first_written);
  find_steady_parameters(b, cluster, arguments);
  sp_end_taps(&root);
  out->host = scope->host;
  out->taps = scope->taps;
}

// Tidying first spares the partitioner from moving data for values that nothing needs.
static sp_status *partition(sp_program *program, const sp_edges *edges, sp_settings settings,
                            sp_partition_report *report) {
  SP_TRY(sp_merge_equal_values(program));
  SP_TRY(sp_remove_dead_values(program));
  sp_partitioning how = {edges->cores, edges->parameters.items, edges->results.items};
  sp_instrs whole = program->body.parameters;
  SP_TRY(sp_partition(program, &how, settings.reports_partitions ? report : NULL));
  // The cache reads the pinned values here.
  for (int i = 0; i < whole.count; i++)
    program->body.parameters.items[i]->value = whole.items[i]->value;
  return NULL;
}

// People know a variable by its own name, not by that of the op at the cluster's edge.
static void name_variables(sp_builder *b, const sp_cluster *cluster,
                           const sp_cluster_inputs *inputs, sp_partition_report *report) {
  for (int i = 0; i < report->values.count; i++) {
    sp_sharded_value *value = &report->values.items[i];
    if (value->parameter < 0 || value->parameter >= cluster->arguments.count) continue;
    const char *name = inputs->facts[value->parameter].name;
    if (!name) continue;
    value->origin = sp_arena_format(&b->program->arena, "%s", name);
    value->origin_op = "variable";
    if (!value->origin) sp_fail_with(b, sp_out_of_memory());
  }
}

static sp_scope scope_for(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                          sp_settings settings) {
  return (sp_scope){
      sp_stated_placement(cluster),
      {"random state", SP_U64},
      .soft_placement = cluster->soft_placement,
      .host = {.register_count = cluster->arguments.count, .rehearser = inputs->rehearser},
      .follows_shardings =
          cluster->placement.spmd_cores && sp_optimises(settings, SP_OPT_PARTITION),
  };
}

static sp_status *attempt(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                          sp_settings settings, sp_pool *pool, sp_scope *scope,
                          sp_lowered_cluster *out) {
  sp_builder b = {.fold = sp_fold,
                  .pool = pool,
                  .rounds_products = settings.tpu_precision,
                  .session_number = settings.session_number,
                  .cancel = inputs->cancel,
                  .arguments = inputs->values};
  *out = (sp_lowered_cluster){0};
  SP_TRY(sp_program_create(scope->placement.replica_count, &b.program));
  sp_edges edges = {&b, cluster->placement.spmd_cores, .gathers = !scope->follows_shardings};
  out->gathers = edges.gathers;
  lower(&edges, cluster, inputs, scope, out);
  if (!b.status && edges.cores) b.status = partition(b.program, &edges, settings, &out->report);
  if (!b.status) name_variables(&b, cluster, inputs, &out->report);
  out->program = b.status ? NULL : b.program;
  if (b.status) sp_program_free(b.program);
  return b.status;
}

static sp_status *attempt_or_lend(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                                  sp_settings settings, sp_pool *pool, sp_scope *scope,
                                  sp_lowered_cluster *out) {
  sp_scope lending = *scope;
  lending.lends_variables = true;
  sp_status *status = attempt(cluster, inputs, settings, pool, scope, out);
  if (!status || !scope->needs_to_lend) return status;
  sp_status_free(status);
  *scope = lending;
  return attempt(cluster, inputs, settings, pool, scope, out);
}

// A manual region is first lowered once for all cores. Whatever that cannot express, such as a
// shape that differs between cores, still works with a copy of the region for each.
sp_status *sp_lower_cluster(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                            sp_settings settings, sp_pool *pool, sp_lowered_cluster *out) {
  sp_scope first = scope_for(cluster, inputs, settings), second = first;
  first.shares_regions = first.follows_shardings && !inputs->tapping;
  sp_status *status = attempt_or_lend(cluster, inputs, settings, pool, &first, out);
  if (!status || !first.shares_regions || !first.has_regions ||
      sp_status_code(status) == SP_RESOURCE_EXHAUSTED)
    return status;
  sp_status_free(status);
  SP_TRY(attempt_or_lend(cluster, inputs, settings, pool, &second, out));
  out->obstacle = first.obstacle;
  if (!out->obstacle.what) out->obstacle.what = "a shape that depends on a tile's values";
  return NULL;
}
