#include "runtime/launch/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/absent.h"
#include "runtime/launch/host_calls.h"

static int input_count_of(const sp_cluster *cluster, const sp_cluster_argument *argument) {
  return (argument->per_replica ? cluster->placement.replica_count : 1) *
         (int)argument->tiling.piece_count;
}

// The variables behind one argument must be all initialised or all not.
static sp_status *read_variables(const sp_host_call *call, const sp_cluster_argument *argument,
                                 sp_launch_arguments *out, sp_argument_facts *facts) {
  int first = argument->first_input, end = first + input_count_of(call->node->cluster, argument);
  for (int i = first; i < end; i++) {
    sp_variable *variable = sp_variable_in(call->inputs[i]);
    if (!variable) return sp_variable_of(call->inputs[i], &variable);
    out->knows_aliases &= variable == out->variables[i];
    out->variables[i] = variable;
    out->snapshots[i] = sp_variable_read(out->variables[i]);
    SP_TRY(sp_admit_value(call->context, &out->snapshots[i]));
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

static void forget_variables(const sp_cluster *cluster, const sp_cluster_argument *argument,
                             sp_launch_arguments *out) {
  if (!out->variables[argument->first_input]) return;
  out->knows_aliases = false;
  for (int i = 0; i < input_count_of(cluster, argument); i++)
    out->variables[argument->first_input + i] = NULL;
}

static bool are_the_same_variables(const sp_cluster *cluster, const sp_launch_arguments *arguments,
                                   const sp_cluster_argument *a, const sp_cluster_argument *b) {
  return a->per_replica == b->per_replica && sp_same_sharding(&a->layout, &b->layout) &&
         !memcmp(&arguments->variables[a->first_input], &arguments->variables[b->first_input],
                 (size_t)input_count_of(cluster, a) * sizeof(sp_variable *));
}

// Fibonacci hashing, since the low bits of an address say little.
static size_t scatter(const void *address) {
  return (size_t)((uint64_t)(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

// A variable that arrives by two edges must still be one, or a write by one would miss the other.
// The table is open-addressed, and holds argument indices plus one.
static sp_status *find_aliases(const sp_cluster *cluster, sp_launch_arguments *arguments) {
  size_t size = 2;
  while (size < 2 * (size_t)cluster->arguments.count) size *= 2;
  int *table = calloc(size, sizeof *table);
  if (!table) return sp_out_of_memory();
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    arguments->facts[i].same_as = 0;
    if (!arguments->variables[argument->first_input]) continue;
    size_t at = scatter(arguments->variables[argument->first_input]) & (size - 1);
    while (table[at] && !are_the_same_variables(cluster, arguments, argument,
                                                &cluster->arguments.items[table[at] - 1]))
      at = (at + 1) & (size - 1);
    if (!table[at]) table[at] = i + 1;
    arguments->facts[i].same_as = table[at] - 1;
  }
  free(table);
  arguments->knows_aliases = true;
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

static sp_status *refuse_shape(const sp_cluster *cluster, int replica, const sp_type *own,
                               const sp_type *first) {
  int cores = cluster->placement.spmd_cores ? cluster->placement.spmd_cores : 1;
  if (replica % cores)
    return sp_error(SP_INVALID_ARGUMENT,
                    "core %d of replica %d gets %s but core 0 gets %s; every partition's shape "
                    "must be the same",
                    replica % cores, replica / cores, sp_type_text(own).text,
                    sp_type_text(first).text);
  return sp_error(SP_INVALID_ARGUMENT,
                  "replica %d gets %s but replica 0 gets %s; every replica's shape must be the "
                  "same, so drop or pad the last batch",
                  replica / cores, sp_type_text(own).text, sp_type_text(first).text);
}

static sp_status *deal_argument(const sp_host_call *call, const sp_cluster_argument *argument,
                                const sp_launch_arguments *arguments, bool stays_on_host,
                                size_t stride) {
  int replicas = call->node->cluster->placement.replica_count;
  for (int piece = 0; piece < argument->tiling.piece_count; piece++) {
    sp_tensor **column = &arguments->values[argument->first_parameter + piece];
    sp_tensor *first = *column =
        stays_on_host ? arguments->random_state
                      : value_of_input(call, arguments, sp_input_of_piece(argument, 0, piece));
    for (int replica = 1; replica < replicas; replica++) {
      sp_tensor *value =
          argument->per_replica && !stays_on_host
              ? value_of_input(call, arguments, sp_input_of_piece(argument, replica, piece))
              : first;
      column[(size_t)replica * stride] = value;
      if (value != first && !sp_same_type(&value->type, &first->type))
        return refuse_shape(call->node->cluster, replica, &value->type, &first->type);
    }
  }
  return NULL;
}

// A program or a result may have kept the last launch's tensor.
static sp_status *set_random_state(sp_launch_arguments *arguments, uint64_t state) {
  if (!arguments->random_state || !sp_tensor_claim(arguments->random_state, 1)) {
    sp_tensor_release_all(&arguments->random_state, 1);
    SP_TRY(sp_tensor_create(&SP_SCALAR(SP_U64), &arguments->random_state));
  }
  *(uint64_t *)arguments->random_state->data = state;
  return NULL;
}

static size_t stride_of(const sp_cluster *cluster) { return (size_t)cluster->parameter_count + 1; }

sp_status *sp_gather_arguments(const sp_host_call *call, uint64_t random_state,
                               sp_launch_arguments *out) {
  const sp_cluster *cluster = call->node->cluster;
  size_t stride = stride_of(cluster);
  out->rehearser = sp_rehearser_for(call->context);
  for (int replica = 0; replica < cluster->placement.replica_count; replica++)
    out->replicas[replica].cancel = call->context->cancel;
  SP_TRY(set_random_state(out, random_state));
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    sp_tensor *first = call->inputs[argument->first_input];
    sp_argument_facts *facts = &out->facts[i];
    *facts = (sp_argument_facts){first, .same_as = facts->same_as};
    sp_status *status = NULL;
    if (sp_variable_in(first)) {
      status = read_variables(call, argument, out, facts);
    } else {
      facts->stays_on_host = out->only_for_host[i] || !sp_dtype_in(first->type.dtype, SP_PLAIN);
      forget_variables(cluster, argument, out);
    }
    if (!status) status = deal_argument(call, argument, out, facts->stays_on_host, stride);
    if (status) return sp_at_node(status, argument->source);
  }
  for (size_t replica = 0; replica < (size_t)cluster->placement.replica_count; replica++)
    out->values[replica * stride + stride - 1] = out->random_state;
  return out->knows_aliases ? NULL : find_aliases(cluster, out);
}

void sp_release_arguments(const sp_host_call *call, sp_launch_arguments *arguments) {
  sp_tensor_release_all(arguments->snapshots, call->node->inputs.count);
}

// What only outside compilation reads never goes to a core, so its shape may differ between
// replicas, as a sparse tensor's does. NULL without memory.
static const bool *find_arguments_for_host(const sp_cluster *cluster, sp_arena *arena) {
  enum { HOST = 1, CORE = 2 };
  const sp_graph *body = &cluster->body;
  uint8_t *readers = SP_NEW(arena, uint8_t, body->nodes.count);
  bool *for_host = SP_NEW(arena, bool, cluster->arguments.count);
  if (!readers || !for_host) return NULL;
  for (int i = 0; i < body->results.count; i++) readers[body->results.items[i].node->id] = CORE;
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    const sp_node *node = body->nodes.items[i];
    uint8_t place = sp_runs_outside(node, false, cluster->soft_placement) ? HOST : CORE;
    if (sp_node_is(node, "Identity")) place = readers[node->id];
    for (int j = 0; j < node->inputs.count; j++) readers[node->inputs.items[j].node->id] |= place;
  }
  for (int i = 0; i < cluster->arguments.count; i++)
    for_host[i] = readers[body->parameters.items[i]->id] == HOST &&
                  cluster->arguments.items[i].layout.tiling.piece_count == 1 &&
                  !cluster->paddings.count;
  return for_host;
}

sp_launch_arguments *sp_launch_arguments_create(const sp_node *node) {
  sp_launch_arguments *a = calloc(1, sizeof *a);
  if (!a) return NULL;
  size_t replicas = (size_t)node->cluster->placement.replica_count,
         stride = stride_of(node->cluster);
  a->replicas = SP_NEW(&a->arena, sp_cluster_inputs, replicas);
  a->variables = SP_NEW(&a->arena, sp_variable *, node->inputs.count);
  a->written = SP_NEW(&a->arena, sp_variable *, node->inputs.count);
  a->snapshots = SP_NEW(&a->arena, sp_tensor *, node->inputs.count);
  a->values = SP_NEW(&a->arena, sp_tensor *, replicas * stride);
  a->facts = SP_NEW(&a->arena, sp_argument_facts, node->cluster->arguments.count);
  a->only_for_host = find_arguments_for_host(node->cluster, &a->arena);
  if (!a->only_for_host || !a->replicas || !a->variables || !a->snapshots || !a->values ||
      !a->facts || !a->written) {
    sp_launch_arguments_free(a);
    return NULL;
  }
  for (size_t replica = 0; replica < replicas; replica++)
    a->replicas[replica] =
        (sp_cluster_inputs){&a->values[replica * stride], a->facts, &a->rehearser};
  return a;
}

void sp_launch_arguments_free(sp_launch_arguments *arguments) {
  if (!arguments) return;
  sp_tensor_release(arguments->random_state);
  sp_arena_free(&arguments->arena);
  free(arguments);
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
