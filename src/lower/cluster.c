// A cluster as one program: gather each argument's tiles, compute, and slice each result.
#include "eval/eval.h"
#include "lower/lower.h"
#include "lower/tiles.h"

static sp_item lower_argument(sp_builder *b, const sp_cluster_argument *argument,
                              const struct sp_cluster_variable *variable) {
  int piece_count = (int)argument->tiling.piece_count;
  sp_value *pieces = SP_SCRATCH(b, sp_value, piece_count);
  for (int i = 0; pieces && i < piece_count; i++) {
    const sp_type *type = &b->arguments[argument->first_parameter + i]->type;
    sp_require(b, sp_dtype_in(type->dtype, SP_PLAIN),
               "a TPU core cannot take a %s; convert it to numbers outside the cluster",
               sp_dtype_name(type->dtype));
    pieces[i] = sp_parameter(b, type);
  }
  if (!argument->is_variable)
    return (sp_item){.value = sp_join_tiles(b, pieces, &argument->tiling)};

  sp_variable_slot *slot = SP_SCRATCH(b, sp_variable_slot, 1);
  if (slot) *slot = (sp_variable_slot){variable->name, variable->dtype};
  if (slot && variable->initialised) slot->value = sp_join_tiles(b, pieces, &argument->tiling);
  return (sp_item){.variable = slot};
}

static void yield_tiles(sp_builder *b, sp_value whole, const sp_tiling *tiling) {
  const sp_value *pieces = sp_cut_tiles(b, whole, tiling);
  for (int i = 0; pieces && i < tiling->piece_count; i++) sp_yield(b, pieces[i]);
}

static void yield_results(sp_builder *b, const sp_cluster *cluster, const sp_item *results) {
  for (int i = 0; i < cluster->results.count && !sp_failed(b); i++) {
    const sp_node *producer = cluster->body.results.items[i].node;
    b->origin = producer->name;
    if (sp_require(b, results[i].value, "a manual region must end with XlaSpmdShardToFullShape"))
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
    bool written = slot && slot->written && inputs->variables[i].same_as == i;
    first_written[i] = written ? b->program->body.results.count : -1;
    if (!written) continue;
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
    arguments[i] = lower_argument(b, argument, &inputs->variables[i]);
    if (argument->is_variable) arguments[i] = arguments[inputs->variables[i].same_as];
    b->status = sp_at_node(b->status, argument->source);
  }
  b->origin = NULL;
  sp_scope scope = {cluster->placement, {"random state", SP_U64}};
  scope.random_state.value = sp_parameter(b, &SP_SCALAR(SP_U64));
  if (sp_failed(b)) return;
  // Random numbers are never a reason to compile again.
  scope.random_state.value->stage = SP_STAGE_RUNNING;

  sp_call root = {.builder = b, .scope = &scope, .random_state = &scope.random_state};
  sp_lower_function(&root, &cluster->body, arguments, argument_count, results,
                    cluster->results.count);
  yield_results(b, cluster, results);
  yield_variables(b, cluster, inputs, arguments, out->first_written);
}

sp_status *sp_lower_cluster(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                            sp_pool *pool, sp_lowered_cluster *out) {
  sp_builder b = {.fold = sp_fold, .pool = pool, .arguments = inputs->values};
  SP_TRY(sp_program_create(cluster->placement.replica_count, &b.program));
  lower(&b, cluster, inputs, out);
  out->program = b.status ? NULL : b.program;
  if (b.status) sp_program_free(b.program);
  return b.status;
}
