#include "runtime/launch_arguments.h"

#include <string.h>

#include "runtime/host_calls.h"

static int input_count_of(const sp_cluster *cluster, const sp_cluster_argument *argument) {
  return (argument->per_replica ? cluster->placement.replica_count : 1) *
         (int)argument->tiling.piece_count;
}

// The variables behind one argument must be all initialised or all not.
static sp_status *read_variables(const sp_host_call *call, const sp_cluster_argument *argument,
                                 sp_launch_arguments *out, sp_argument_facts *facts) {
  int first = argument->first_input, end = first + input_count_of(call->node->cluster, argument);
  for (int i = first; i < end; i++) {
    SP_TRY(sp_variable_of(call->inputs[i], &out->variables[i]));
    out->snapshots[i] = sp_variable_read(out->variables[i]);
    if (!out->snapshots[i] != !out->snapshots[first])
      return sp_uninitialised_error(out->variables[out->snapshots[i] ? first : i]->name);
    if (out->variables[i]->dtype != out->variables[first]->dtype)
      return sp_error(SP_INVALID_ARGUMENT, "variables '%s' and '%s' hold different types",
                      out->variables[first]->name, out->variables[i]->name);
  }
  if (!sp_dtype_in(out->variables[first]->dtype, SP_PLAIN))
    return sp_error(SP_INVALID_ARGUMENT, "variable '%s' holds %s, which a TPU core cannot",
                    out->variables[first]->name, sp_dtype_name(out->variables[first]->dtype));
  facts->name = out->variables[first]->name;
  facts->dtype = out->variables[first]->dtype;
  facts->initialised = out->snapshots[first];
  return NULL;
}

static bool are_the_same_variables(const sp_cluster *cluster, const sp_launch_arguments *arguments,
                                   const sp_cluster_argument *a, const sp_cluster_argument *b) {
  return a->per_replica == b->per_replica && sp_same_tiling(&a->tiling, &b->tiling) &&
         !memcmp(&arguments->variables[a->first_input], &arguments->variables[b->first_input],
                 (size_t)input_count_of(cluster, a) * sizeof(sp_variable *));
}

// Fibonacci hashing, since the low bits of an address say little.
static size_t scatter(const void *address) {
  return (size_t)((uint64_t)(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

// A variable that arrives by two edges must still be one, or a write by one would miss the other.
// The table is open-addressed, and holds argument indices plus one.
static sp_status *find_aliases(const sp_cluster *cluster, const sp_launch_arguments *arguments,
                               sp_arena *arena, sp_argument_facts *facts) {
  size_t size = 2;
  while (size < 2 * (size_t)cluster->arguments.count) size *= 2;
  int *table = SP_NEW(arena, int, size);
  if (!table) return sp_out_of_memory();
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    if (!arguments->variables[argument->first_input]) continue;
    size_t at = scatter(arguments->variables[argument->first_input]) & (size - 1);
    while (table[at] && !are_the_same_variables(cluster, arguments, argument,
                                                &cluster->arguments.items[table[at] - 1]))
      at = (at + 1) & (size - 1);
    if (!table[at]) table[at] = i + 1;
    facts[i].same_as = table[at] - 1;
  }
  return NULL;
}

static sp_tensor *value_of_input(const sp_host_call *call, const sp_launch_arguments *arguments,
                                 int input) {
  if (arguments->snapshots[input]) return arguments->snapshots[input];
  // The program never reads the parameter of an uninitialised variable, or of what stays on the
  // host.
  sp_tensor *given = call->inputs[input];
  return sp_dtype_in(given->type.dtype, SP_PLAIN) ? given : arguments->random_state;
}

static sp_status *deal_argument(const sp_host_call *call, const sp_cluster_argument *argument,
                                const sp_launch_arguments *arguments, sp_tensor **values,
                                size_t stride) {
  int replicas = call->node->cluster->placement.replica_count;
  for (int piece = 0; piece < argument->tiling.piece_count; piece++) {
    sp_tensor **column = &values[argument->first_parameter + piece];
    sp_tensor *first = *column =
        value_of_input(call, arguments, sp_input_of_piece(argument, 0, piece));
    for (int replica = 1; replica < replicas; replica++) {
      sp_tensor *value =
          argument->per_replica
              ? value_of_input(call, arguments, sp_input_of_piece(argument, replica, piece))
              : first;
      column[(size_t)replica * stride] = value;
      if (value != first && !sp_same_type(&value->type, &first->type))
        return sp_error(
            SP_INVALID_ARGUMENT,
            "replica %d gets %s but replica 0 gets %s; every replica's shape must be the "
            "same, so drop or pad the last batch",
            replica, sp_type_text(&value->type).text, sp_type_text(&first->type).text);
    }
  }
  return NULL;
}

sp_status *sp_gather_arguments(const sp_host_call *call, uint64_t random_state, sp_arena *arena,
                               sp_launch_arguments *out) {
  const sp_cluster *cluster = call->node->cluster;
  size_t replicas = (size_t)cluster->placement.replica_count,
         stride = (size_t)cluster->parameter_count + 1;
  sp_tensor **values = SP_NEW(arena, sp_tensor *, replicas * stride);
  sp_argument_facts *facts = SP_NEW(arena, sp_argument_facts, cluster->arguments.count);
  out->replicas = SP_NEW(arena, sp_cluster_inputs, replicas);
  out->variables = SP_NEW(arena, sp_variable *, call->node->inputs.count);
  out->snapshots = SP_NEW(arena, sp_tensor *, call->node->inputs.count);
  if (!values || !facts || !out->replicas || !out->variables || !out->snapshots)
    return sp_out_of_memory();
  out->rehearser = sp_rehearser_for(call->context);
  SP_TRY(sp_tensor_create_from(&SP_SCALAR(SP_U64), &random_state, &out->random_state));

  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    sp_tensor *first = facts[i].handle = call->inputs[argument->first_input];
    bool is_variable = sp_variable_in(first);
    facts[i].stays_on_host = !is_variable && !sp_dtype_in(first->type.dtype, SP_PLAIN);
    sp_status *status = is_variable ? read_variables(call, argument, out, &facts[i]) : NULL;
    if (!status) status = deal_argument(call, argument, out, values, stride);
    if (status) return sp_at_node(status, argument->source);
  }
  for (size_t replica = 0; replica < replicas; replica++) {
    values[replica * stride + stride - 1] = out->random_state;
    out->replicas[replica] = (sp_cluster_inputs){&values[replica * stride], facts, &out->rehearser};
  }
  return find_aliases(cluster, out, arena, facts);
}

void sp_release_arguments(const sp_host_call *call, sp_launch_arguments *arguments) {
  if (arguments->snapshots) sp_tensor_release_all(arguments->snapshots, call->node->inputs.count);
  sp_tensor_release(arguments->random_state);
}

void sp_share_equal_variables(const sp_host_call *call, const sp_launch_arguments *arguments,
                              const bool *shared_parameters) {
  const sp_cluster *cluster = call->node->cluster;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    if (!argument->is_variable || !argument->per_replica) continue;
    int pieces = (int)argument->tiling.piece_count;
    for (int j = pieces; j < input_count_of(cluster, argument); j++) {
      sp_tensor *own = arguments->snapshots[argument->first_input + j];
      sp_tensor *first = arguments->snapshots[argument->first_input + j % pieces];
      if (own != first && shared_parameters[argument->first_parameter + j % pieces])
        sp_variable_share(arguments->variables[argument->first_input + j], own, first);
    }
  }
}
