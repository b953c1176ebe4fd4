// A cluster as one program: gather each argument's tiles, compute, and slice each result.
#include <inttypes.h>

#include "eval/eval.h"
#include "lower/lower.h"
#include "lower/tiles.h"

static sp_item lower_argument(sp_builder *b, const sp_cluster_argument *argument, int index,
                              const sp_argument_facts *facts) {
  int piece_count = (int)argument->tiling.piece_count;
  sp_value *pieces = SP_SCRATCH(b, sp_value, piece_count);
  for (int i = 0; pieces && i < piece_count; i++)
    pieces[i] = sp_parameter(b, &b->arguments[argument->first_parameter + i]->type);
  if (facts->stays_on_host) {
    sp_require(b, piece_count == 1, "only numbers and variables can be partitioned");
    return (sp_item){.host = sp_host_argument(b, index, facts->handle)};
  }
  if (!argument->is_variable)
    return (sp_item){.value = sp_join_tiles(b, pieces, &argument->tiling)};

  sp_variable_slot *slot = SP_SCRATCH(b, sp_variable_slot, 1);
  if (!slot) return (sp_item){0};
  *slot = (sp_variable_slot){facts->name, facts->dtype};
  if (facts->initialised) slot->value = sp_join_tiles(b, pieces, &argument->tiling);
  if (!argument->tiling.axis_count) slot->handle = sp_host_argument(b, index, facts->handle);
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

static void yield_tiles(sp_builder *b, sp_value whole, const sp_tiling *tiling) {
  const sp_value *pieces = sp_cut_tiles(b, whole, tiling);
  for (int i = 0; pieces && i < tiling->piece_count; i++) sp_yield(b, pieces[i]);
}

static void yield_results(sp_builder *b, const sp_cluster *cluster, const sp_item *results) {
  for (int i = 0; i < cluster->results.count && !sp_failed(b); i++) {
    const sp_node *producer = cluster->body.results.items[i].node;
    b->origin = producer->name;
    if (sp_require(b, results[i].value,
                   "only whole tensors of numbers can leave a cluster; end a manual region with "
                   "XlaSpmdShardToFullShape"))
      yield_tiles(b, results[i].value, &cluster->results.items[i].tiling);
    b->status = sp_at_node(b->status, producer);
  }
}

static void yield_variables(sp_builder *b, const sp_cluster *cluster,
                            const sp_cluster_inputs *inputs, const sp_item *arguments,
                            int *first_written) {
  for (int i = 0; i < cluster->arguments.count && !sp_failed(b); i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    const sp_variable_slot *slot = arguments[i].variable;
    bool written = slot && slot->written && inputs->facts[i].same_as == i;
    first_written[i] = written ? b->program->body.results.count : -1;
    if (!written) continue;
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
    yield_tiles(b, slot->value, &argument->tiling);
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
      steady[argument->first_parameter + piece] = slot ? !slot->written : !argument->per_replica;
  }
  b->program->steady_parameters = steady;
}

static void lower(sp_builder *b, const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                  sp_lowered_cluster *out) {
  int argument_count = cluster->arguments.count;
  out->pinned = b->pinned = SP_SCRATCH(b, bool, cluster->parameter_count + 1);
  out->first_written = SP_SCRATCH(b, int, argument_count);
  sp_item *arguments = SP_SCRATCH(b, sp_item, argument_count);
  sp_item *results = SP_SCRATCH(b, sp_item, cluster->results.count);

  for (int i = 0; i < argument_count && !sp_failed(b); i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    b->origin = argument->source->name;
    arguments[i] = lower_argument(b, argument, i, &inputs->facts[i]);
    if (arguments[i].variable) arguments[i] = arguments[inputs->facts[i].same_as];
    b->status = sp_at_node(b->status, argument->source);
  }
  b->origin = NULL;
  sp_scope scope = {cluster->placement,
                    {"random state", SP_U64},
                    .soft_placement = cluster->soft_placement,
                    .host = {.register_count = argument_count, .rehearser = inputs->rehearser}};
  scope.random_state.value = sp_parameter(b, &SP_SCALAR(SP_U64));
  if (sp_failed(b)) return;
  // Random numbers are never a reason to compile again.
  scope.random_state.value->stage = SP_STAGE_RUNNING;

  sp_call root = {.builder = b, .scope = &scope, .random_state = &scope.random_state};
  apply_padding_map(&root, cluster, arguments);
  sp_lower_function(&root, &cluster->body, arguments, argument_count, results,
                    cluster->results.count);
  yield_results(b, cluster, results);
  yield_variables(b, cluster, inputs, arguments, out->first_written);
  find_steady_parameters(b, cluster, arguments);
  out->host = scope.host;
}

sp_status *sp_lower_cluster(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                            sp_settings settings, sp_pool *pool, sp_lowered_cluster *out) {
  sp_builder b = {.fold = sp_fold,
                  .pool = pool,
                  .rounds_products = settings.tpu_precision,
                  .arguments = inputs->values};
  SP_TRY(sp_program_create(cluster->placement.replica_count, &b.program));
  lower(&b, cluster, inputs, out);
  out->program = b.status ? NULL : b.program;
  if (b.status) sp_program_free(b.program);
  return b.status;
}
