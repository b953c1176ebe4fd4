// Exchanges between replicas.
#include <inttypes.h>

#include "ir/tiles.h"
#include "lower/lower.h"
#include "lower/tpu/tables.h"

static sp_groups all_replicas(sp_builder *b) {
  int replicas = b->program->replica_count;
  int32_t *members = SP_SCRATCH(b, int32_t, replicas);
  for (int i = 0; members && i < replicas; i++) members[i] = i;
  return (sp_groups){1, replicas, members};
}

// A constant matrix of replica ids.
static sp_groups read_matrix(const sp_call *call, int index, const char *what) {
  sp_builder *b = call->builder;
  const sp_tensor *ids = sp_require_constant(b, sp_input(call, index), what);
  if (!ids || !sp_require_rank(b, sp_input(call, index), 2, what) ||
      !sp_require(b, ids->type.dims[0] <= SP_MAX_CORES && ids->type.dims[1] <= SP_MAX_CORES,
                  "%s is larger than any system", what))
    return (sp_groups){0};
  return (sp_groups){(int)ids->type.dims[0], (int)ids->type.dims[1], ids->data};
}

// As in XLA, no groups at all mean one group of everyone.
static sp_groups read_groups(const sp_call *call) {
  sp_groups groups = read_matrix(call, 1, "group_assignment");
  return groups.count && groups.size ? groups : all_replicas(call->builder);
}

static sp_function reduction_named(const sp_node *node, const char *attr, sp_dtype dtype) {
  bool is_bool = dtype == SP_BOOL;
  if (sp_attr_is(node, attr, "Min")) return is_bool ? SP_FN_AND : SP_FN_MIN;
  if (sp_attr_is(node, attr, "Max")) return is_bool ? SP_FN_OR : SP_FN_MAX;
  if (sp_attr_is(node, attr, "Mul")) return is_bool ? SP_FN_AND : SP_FN_MUL;
  return is_bool ? SP_FN_OR : SP_FN_ADD;
}

static sp_value divide_if(sp_builder *b, bool wanted, sp_value sum, int64_t members) {
  return wanted ? sp_div(b, sum, sp_int_scalar(b, sum->type.dtype, members)) : sum;
}

// The op's first form lists each replica's group.
static sp_groups read_group_numbers(sp_builder *b, const sp_attr *numbers) {
  int replicas = b->program->replica_count, count = 0;
  if (!numbers->count) return all_replicas(b);
  bool valid = numbers->count == replicas;
  for (int replica = 0; valid && replica < replicas; replica++) {
    valid = numbers->ints[replica] >= 0 && numbers->ints[replica] < replicas;
    if (valid && numbers->ints[replica] >= count) count = (int)numbers->ints[replica] + 1;
  }
  int32_t *members = SP_SCRATCH(b, int32_t, replicas), *filled = SP_SCRATCH(b, int32_t, count);
  int size = count ? replicas / count : 0;
  for (int replica = 0; valid && !sp_failed(b) && replica < replicas; replica++) {
    int64_t group = numbers->ints[replica];
    valid = filled[group] < size;
    if (valid) members[group * size + filled[group]++] = replica;
  }
  sp_require(b, valid, "group_assignment must put the %d replicas into groups of one size",
             replicas);
  return (sp_groups){count, size, members};
}

static void lower_cross_replica_sum(sp_builder *b, sp_call *call) {
  const sp_attr *numbers = sp_find_attr(call->node, "group_assignment");
  sp_groups groups = numbers ? read_group_numbers(b, numbers) : read_groups(call);
  sp_set_output(call, 0, sp_all_reduce(b, SP_FN_ADD, sp_input(call, 0), groups));
}

// Combines the values of a manual region that is lowered once, over each replica's cores.
static sp_value reduce_over_cores(const sp_call *call, sp_function combine, sp_value x) {
  sp_builder *b = call->builder;
  int replicas = b->program->replica_count, cores = call->scope->placement.cores_per_replica;
  int32_t *members = SP_SCRATCH(b, int32_t, replicas * cores);
  for (int i = 0; members && i < replicas * cores; i++) members[i] = i;
  sp_attributes attrs = {combine, .of_cores = true, .groups = {replicas, cores, members}};
  sp_value total = sp_emit(b, &(sp_instr){SP_OP_ALL_REDUCE, .type = x->type, .operand_count = 1,
                                          .operands = &x, .attrs = attrs});
  return call->per_core ? total : sp_leave_manual(b, total, &(sp_tiles){0}, &x->type);
}

static void lower_xla_all_reduce(sp_builder *b, sp_call *call) {
  const sp_node *node = call->node;
  const sp_value *shards = call->inputs[0].shards;
  sp_function combine = reduction_named(node, "reduce_op", node->output_types[0]);
  bool is_mean = sp_attr_is(node, "reduce_op", "Mean");
  sp_groups groups = read_groups(call);
  int cores = call->scope->placement.cores_per_replica;

  bool spans_cores = sp_attr_is(node, "mode", "CrossReplicaAndPartition");
  if (shards && !spans_cores) {
    sp_value *each = call->outputs[0].shards = SP_SCRATCH(b, sp_value, sp_shard_count(call->scope));
    for (int core = 0; each && core < sp_shard_count(call->scope); core++)
      each[core] =
          divide_if(b, is_mean, sp_all_reduce(b, combine, shards[core], groups), groups.size);
    return;
  }
  if (!spans_cores) cores = 1;
  sp_value local = shards ? shards[0] : sp_input(call, 0);
  bool is_shared = spans_cores && call->scope->shares_regions && (shards || call->per_core);
  if (is_shared) local = reduce_over_cores(call, combine, local);
  for (int core = 1; !is_shared && core < cores; core++)
    local = sp_binary(b, combine, local, shards ? shards[core] : sp_input(call, 0));
  sp_value total = sp_all_reduce(b, combine, local, groups);
  sp_set_output(call, 0, divide_if(b, is_mean, total, (int64_t)groups.size * cores));
}

static void lower_xla_reduce_scatter(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_groups groups = read_groups(call);
  int axis = sp_checked_axis(b, sp_int_input(call, 2), x->type.rank);
  sp_function combine = reduction_named(call->node, "reduce_op", x->type.dtype);
  sp_value block = sp_reduce_scatter(b, combine, x, axis, groups);
  sp_set_output(call, 0,
                divide_if(b, sp_attr_is(call->node, "reduce_op", "Mean"), block, groups.size));
}

static void lower_all_to_all(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_groups groups = read_groups(call);
  int64_t count = sp_attr_int(call->node, "split_count");
  sp_require(b, count == groups.size, "split_count is %" PRId64 ", but each group has %d replicas",
             count, groups.size);
  int split = sp_checked_axis(b, sp_attr_int(call->node, "split_dimension"), x->type.rank);
  int concat = sp_checked_axis(b, sp_attr_int(call->node, "concat_dimension"), x->type.rank);
  sp_set_output(call, 0, sp_all_to_all(b, x, split, concat, groups));
}

static void lower_collective_permute(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0,
                sp_permute(b, sp_input(call, 0), read_matrix(call, 1, "source_target_pairs")));
}

static sp_groups whole_cluster_group(sp_builder *b, const sp_call *call) {
  int64_t size = sp_int_input(call, 1);
  if (size != b->program->replica_count)
    sp_fail(b, SP_INVALID_ARGUMENT, "group_size is %" PRId64 ", but the cluster has %d replicas",
            size, b->program->replica_count);
  return all_replicas(b);
}

static void lower_collective_reduce(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_groups groups = whole_cluster_group(b, call);
  sp_value total =
      sp_all_reduce(b, reduction_named(call->node, "merge_op", x->type.dtype), x, groups);
  sp_set_output(call, 0,
                divide_if(b, sp_attr_is(call->node, "final_op", "Div"), total, groups.size));
}

static void lower_collective_gather(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_all_gather(b, sp_input(call, 0), 0, whole_cluster_group(b, call)));
}

static void lower_replica_id(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_replica_id(b));
}

const sp_op sp_collective_ops[] = {
    {"CrossReplicaSum", lower_cross_replica_sum, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaAllReduce", lower_xla_all_reduce, .flags = SP_OP_CLUSTER_ONLY | SP_OP_SEES_SHARDS},
    {"XlaReduceScatter", lower_xla_reduce_scatter, .flags = SP_OP_CLUSTER_ONLY},
    {"AllToAll", lower_all_to_all, .flags = SP_OP_CLUSTER_ONLY},
    {"CollectivePermute", lower_collective_permute, .flags = SP_OP_CLUSTER_ONLY},
    {"CollectiveReduceV2", lower_collective_reduce, .flags = SP_OP_CLUSTER_ONLY},
    {"CollectiveGatherV2", lower_collective_gather, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaReplicaId", lower_replica_id, .flags = SP_OP_CLUSTER_ONLY},
    {0},
};
