#include "convert/clusters/summary.h"

#include <string.h>

#include "edit/calls.h"
#include "graph/signature.h"

enum { MOST_NESTED_CALLS = 64 };

typedef struct summary {
  bool is_complete;
  unsigned traits;
  sp_variable_use *arguments;
  int *returned; // For each result, the argument whose handle it is, or -1.
} summary;

void *sp_outlet_map_get(const sp_map *map, sp_outlet key) {
  intptr_t words[] = {(intptr_t)key.vertex, key.index};
  return sp_map_get(map, words, sizeof words);
}

void sp_outlet_map_put(sp_map *map, sp_outlet key, void *value) {
  sp_editor *editor = key.vertex->body->editor;
  intptr_t words[] = {(intptr_t)key.vertex, key.index};
  void *kept = sp_arena_copy(&editor->arena, words, 1, sizeof words);
  if (!kept || !sp_map_put(map, &editor->arena, kept, sizeof words, value))
    sp_editor_note(editor, sp_out_of_memory());
}

// ---- Kinds of op ----

bool sp_runs_on_host(const sp_vertex *vertex) {
  return sp_vertex_attr(vertex, "_xla_outside_compilation");
}

bool sp_is_collective(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "CrossReplicaSum AllToAll CollectivePermute XlaAllReduce "
                                 "XlaReduceScatter CollectiveReduceV2 CollectiveGatherV2");
}

static bool is_random(const sp_vertex *vertex) {
  return sp_vertex_among(vertex,
                         "Random* TruncatedNormal ParameterizedTruncatedNormal Multinomial");
}

bool sp_is_seeded(const sp_vertex *vertex) {
  return is_random(vertex) && (sp_vertex_int(vertex, "seed") || sp_vertex_int(vertex, "seed2"));
}

bool sp_spans_cores(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "XlaAllReduce") &&
         sp_bytes_equal(sp_vertex_bytes(vertex, "mode"), sp_bytes_of("CrossReplicaAndPartition"));
}

bool sp_is_loop(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "While StatelessWhile XlaWhile");
}

bool sp_is_branch(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "If StatelessIf XlaIf Case StatelessCase");
}

static bool advances_generator(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "Rng*") ||
         (sp_vertex_among(vertex, "Stateful*") && !sp_vertex_is(vertex, "StatefulPartitionedCall"));
}

static bool writes_variables(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "ResourceApply* ResourceSparseApply* ResourceScatter*") ||
         advances_generator(vertex) ||
         sp_vertex_among(vertex,
                         "AssignVariableOp AssignAddVariableOp AssignSubVariableOp "
                         "AssignVariableXlaConcatND ResourceStridedSliceAssign ResourceCountUpTo");
}

static bool reads_variables(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "ReadVariableOp ReadVariableXlaSplitND ResourceGather "
                                 "ResourceGatherNd VariableShape VarIsInitializedOp");
}

// ---- Traits ----

static const summary *summary_of(sp_summaries *summaries, sp_body *function);

static unsigned traits_of_op(const sp_vertex *vertex) {
  unsigned shards = sp_spans_cores(vertex) ? SP_TRAIT_SHARDS : 0;
  if (sp_is_collective(vertex)) return SP_TRAIT_COLLECTIVE | shards;
  if (sp_vertex_among(vertex, "XlaSpmd*")) return SP_TRAIT_SHARDS;
  if (is_random(vertex)) return sp_is_seeded(vertex) ? SP_TRAIT_PER_REPLICA : 0;
  if (sp_vertex_is(vertex, "XlaReplicaId")) return SP_TRAIT_PER_REPLICA;
  if (sp_vertex_among(vertex, "InfeedDequeue* OutfeedEnqueue*"))
    return SP_TRAIT_PER_REPLICA | SP_TRAIT_STATE;
  if (sp_vertex_among(vertex, "Assert CheckNumerics CheckNumericsV2"))
    return sp_runs_on_host(vertex) ? SP_TRAIT_STATE : SP_TRAIT_CHECKS;
  if (writes_variables(vertex)) return SP_TRAIT_STATE | SP_TRAIT_WRITES;
  if (sp_vertex_among(vertex, SP_ARGUMENT_OP " VarHandleOp")) return 0;
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  return !signature || signature->stateful ? SP_TRAIT_STATE : 0;
}

unsigned sp_traits_of_function(sp_summaries *summaries, sp_body *function) {
  const summary *found = summary_of(summaries, function);
  return found ? found->traits : 0;
}

unsigned sp_traits_of(sp_summaries *summaries, const sp_vertex *vertex) {
  sp_bodies functions = sp_vertex_functions(vertex);
  bool only_calls = sp_is_loop(vertex) || sp_is_branch(vertex) || sp_vertex_callee(vertex);
  unsigned traits = only_calls ? 0 : traits_of_op(vertex);
  for (int i = 0; i < functions.count; i++)
    traits |= sp_traits_of_function(summaries, functions.items[i]);
  if (sp_runs_on_host(vertex) && (traits & SP_TRAIT_CHECKS))
    traits = (traits & ~(unsigned)SP_TRAIT_CHECKS) | SP_TRAIT_STATE;
  return traits;
}

// ---- Variables ----

void sp_add_variable_use(sp_variable_use *total, const sp_variable_use *use) {
  if (!total->type) total->type = use->type;
  total->is_written |= use->is_written;
}

static void note_access(const sp_vertex *vertex, sp_variable_use *total) {
  sp_variable_use use = {sp_vertex_type(vertex, "dtype"), writes_variables(vertex)};
  if (!use.is_written && !reads_variables(vertex)) return;
  if (!use.type) use.type = sp_vertex_type(vertex, "T");
  if (advances_generator(vertex)) use.type = SP__DATA_TYPE__DT_INT64;
  sp_add_variable_use(total, &use);
}

static void trace_call(sp_summaries *summaries, sp_vertex *call, sp_body *function, sp_map *uses) {
  const summary *callee = summary_of(summaries, function);
  int first = sp_is_branch(call);
  if (!callee || call->inputs.count != first + function->arguments.count) return;
  const sp_outlet *arguments = call->inputs.items + first;
  for (int i = 0; i < function->arguments.count; i++) {
    sp_variable_use *use = sp_outlet_map_get(uses, arguments[i]);
    if (use && !sp_runs_on_host(call)) sp_add_variable_use(use, &callee->arguments[i]);
  }
  for (int i = 0; i < function->results.count; i++) {
    int source = callee->returned[i];
    sp_variable_use *use = source < 0 ? NULL : sp_outlet_map_get(uses, arguments[source]);
    if (use) sp_outlet_map_put(uses, (sp_outlet){call, i}, use);
  }
}

static void trace_input(sp_vertex *vertex, int input, sp_map *uses) {
  sp_variable_use *use = sp_outlet_map_get(uses, vertex->inputs.items[input]);
  if (!use) return;
  if (sp_vertex_among(vertex, "IdentityN XlaOptimizationBarrier")) {
    sp_outlet_map_put(uses, (sp_outlet){vertex, input}, use);
  } else if (sp_vertex_among(vertex, "Identity XlaSharding Enter Exit Merge Switch NextIteration "
                                     "StopGradient Snapshot")) {
    sp_outlet_map_put(uses, (sp_outlet){vertex, 0}, use);
    if (sp_vertex_is(vertex, "Switch")) sp_outlet_map_put(uses, (sp_outlet){vertex, 1}, use);
  } else if (!sp_runs_on_host(vertex)) {
    note_access(vertex, use);
  }
}

void sp_trace_variables(sp_summaries *summaries, sp_vertices sorted, sp_map *uses) {
  for (int i = 0; i < sorted.count; i++) {
    sp_vertex *vertex = sorted.items[i];
    sp_bodies functions = sp_vertex_functions(vertex);
    for (int j = 0; j < functions.count; j++)
      trace_call(summaries, vertex, functions.items[j], uses);
    for (int j = 0; !functions.count && j < vertex->inputs.count; j++) trace_input(vertex, j, uses);
  }
}

// ---- Functions ----

static void summarise(sp_summaries *summaries, sp_body *function, summary *out) {
  for (int i = 0; i < function->vertices.count; i++)
    out->traits |= sp_traits_of(summaries, function->vertices.items[i]);
  sp_map uses = {0};
  bool has_handles = false;
  for (int i = 0; i < function->arguments.count; i++) {
    sp_outlet argument = {function->arguments.items[i]};
    if (sp_outlet_type(argument) != SP__DATA_TYPE__DT_RESOURCE) continue;
    sp_outlet_map_put(&uses, argument, &out->arguments[i]);
    has_handles = true;
  }
  if (has_handles) sp_trace_variables(summaries, sp_body_sorted(function), &uses);
  for (int i = 0; i < function->results.count; i++) {
    const sp_variable_use *use = sp_outlet_map_get(&uses, function->results.items[i].value);
    out->returned[i] = use ? (int)(use - out->arguments) : -1;
  }
}

// NULL after a failure, and for a function that is calling itself.
static const summary *summary_of(sp_summaries *summaries, sp_body *function) {
  sp_editor *editor = summaries->editor;
  summary *found = sp_map_get_name(&summaries->by_function, function->name);
  if (found) return found->is_complete ? found : NULL;
  if (summaries->depth == MOST_NESTED_CALLS)
    sp_editor_note(editor, sp_error(SP_INVALID_ARGUMENT, "calls nest more than %d deep at '%s'",
                                    MOST_NESTED_CALLS, function->name));
  found = SP_EDIT_NEW(editor, summary, 1);
  if (!found || editor->status) return NULL;
  found->arguments = SP_EDIT_NEW(editor, sp_variable_use, function->arguments.count);
  found->returned = SP_EDIT_NEW(editor, int, function->results.count);
  if (!sp_map_put_name(&summaries->by_function, &editor->arena, function->name, found))
    sp_editor_note(editor, sp_out_of_memory());
  if (editor->status) return NULL;
  summaries->depth++;
  summarise(summaries, function, found);
  summaries->depth--;
  found->is_complete = true;
  return found;
}
