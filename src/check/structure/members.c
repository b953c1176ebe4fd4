// What a node says about its cluster's cores and replicas: its device, shardings and groups.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "check/structure/survey.h"
#include "graph/tensor_proto.h"
#include "ir/rules/replicas.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"

static const sp_rule logical_core = {
    "logical-core", SP_SEVERITY_ERROR, true,
    "use a core below num_cores_per_replica, or a DeviceAssignment with a larger "
    "computation_shape"};
static const sp_rule bad_sharding = {
    "sharding", SP_SEVERITY_ERROR, true,
    "make the sharding with xla_sharding, for this tensor's rank and the replica's cores"};
static const sp_rule replica_groups = {
    "replica-groups", SP_SEVERITY_ERROR, true,
    "build the groups from the number of replicas that the cluster really has"};

// ---- Cores ----

static sp_status *check_core(int64_t core, int cores, const char *where) {
  if (core >= 0 && core < cores) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "its %s names core %" PRId64 ", but num_cores_per_replica is %d", where, core,
                  cores);
}

static sp_status *check_device(const sp_vertex *vertex, int cores) {
  static const char prefix[] = "TPU_REPLICATED_CORE:";
  const char *found = vertex->device ? strstr(vertex->device, prefix) : NULL;
  return found ? check_core(strtoll(found + strlen(prefix), NULL, 10), cores, "device") : NULL;
}

// ---- Shardings ----

// Decoding has limited how deep tuples nest.
static sp_status *check_listed_cores(const Sp__OpSharding *sharding, int cores) {
  for (size_t i = 0; i < sharding->n_tuple_shardings; i++)
    SP_TRY(check_listed_cores(sharding->tuple_shardings[i], cores));
  size_t count = sharding->n_tile_assignment_devices;
  if (sharding->type == SP__OP_SHARDING__TYPE__MAXIMAL && count != 1)
    return sp_error(SP_INVALID_ARGUMENT,
                    "a maximal sharding must name 1 core, but this one names %zu", count);
  for (size_t i = 0; i < count; i++)
    SP_TRY(check_core(sharding->tile_assignment_devices[i], cores, "sharding"));
  return NULL;
}

static sp_status *check_tuple_size(const sp_vertex *vertex, const Sp__OpSharding *sharding) {
  bool shards_inputs = sp_vertex_is(vertex, "OutfeedEnqueueTuple");
  int count = shards_inputs ? vertex->inputs.count : sp_vertex_output_count(vertex);
  if (count < 0 || sharding->n_tuple_shardings == (size_t)count) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "its sharding is a tuple of %zu, but it has %d %s",
                  sharding->n_tuple_shardings, count, shards_inputs ? "inputs" : "outputs");
}

static sp_status *check_tiles(const sp_vertex *vertex, sp_bytes serialized, int cores,
                              sp_arena *arena) {
  sp_sharding sharding;
  SP_TRY(sp_parse_sharding(serialized, cores, arena, &sharding));
  if (!sp_vertex_is(vertex, "XlaSharding") || !vertex->inputs.count) return NULL;
  const Sp__TensorShapeProto *shape = sp_outlet_shape(vertex->inputs.items[0]);
  if (!shape || shape->unknown_rank || sp_tiling_fits(&sharding.tiling, (int)shape->n_dim))
    return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "its sharding is for rank %" PRId64 ", but its input has %zu",
                  sharding.tiling.most_rank, shape->n_dim);
}

static sp_status *check_sharding(const sp_vertex *vertex, sp_bytes serialized,
                                 const sp_placement *placement, sp_arena *arena) {
  Sp__OpSharding *sharding;
  sp_status *status = sp_proto_decode(&sp__op_sharding__descriptor, serialized, arena, &sharding);
  if (status) return sp_annotate(status, "its sharding is not a serialised OpSharding");
  int cores = placement->cores_per_replica;
  SP_TRY(check_listed_cores(sharding, cores));
  if (sharding->type == SP__OP_SHARDING__TYPE__TUPLE) return check_tuple_size(vertex, sharding);
  // Without SPMD, a tensor's tiles may leave cores out.
  bool covers_all = sharding->type == SP__OP_SHARDING__TYPE__OTHER && placement->asks_for_spmd;
  return covers_all ? check_tiles(vertex, serialized, cores, arena) : NULL;
}

static void check_shardings(const sp_vertex *vertex, const marked_cluster *cluster,
                            sp_findings *findings) {
  static const char *const attrs[] = {"_XlaShardingV2", "_XlaSharding", "sharding",
                                      "manual_sharding"};
  for (int i = 0; i < SP_LENGTH(attrs); i++) {
    sp_bytes serialized = sp_vertex_bytes(vertex, attrs[i]);
    // The MLIR bridge also takes HLO's text, such as "{replicated}".
    if (!serialized.size || serialized.data[0] == '{') continue;
    sp_arena scratch = {0};
    sp_find_status(findings, &bad_sharding, place_of(vertex, cluster),
                   check_sharding(vertex, serialized, &cluster->placement, &scratch));
    sp_arena_free(&scratch);
  }
}

// ---- Collectives ----

static sp_status *check_ids(const sp_vertex *vertex, const sp_tensor *ids, int replicas) {
  bool are_pairs = sp_vertex_is(vertex, "CollectivePermute");
  const sp_type *type = &ids->type;
  if (type->dtype != SP_I32 || type->rank != 2 || type->dims[0] > SP_MAX_CORES ||
      type->dims[1] > SP_MAX_CORES)
    return sp_error(SP_INVALID_ARGUMENT, "its %s must be an int32 matrix of replica ids",
                    are_pairs ? "source_target_pairs" : "group_assignment");
  sp_groups groups = {(int)type->dims[0], (int)type->dims[1], ids->data};
  bool is_everyone = !are_pairs && (!groups.count || !groups.size);
  if (!is_everyone) SP_TRY(sp_check_replica_ids(&groups, are_pairs, replicas));

  int size = is_everyone ? replicas : groups.size;
  int64_t splits = sp_vertex_is(vertex, "AllToAll") ? sp_vertex_int(vertex, "split_count") : size;
  if (splits == size) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "split_count is %" PRId64 ", but each group has %d replicas",
                  splits, size);
}

// Groups that are computed are left to the lowering.
static sp_status *check_groups(const sp_vertex *vertex, int replicas) {
  static const char *const collectives[] = {"CrossReplicaSum", "AllToAll", "CollectivePermute",
                                            "XlaAllReduce", "XlaReduceScatter"};
  bool is_collective = false;
  for (int i = 0; i < SP_LENGTH(collectives); i++)
    is_collective |= sp_vertex_is(vertex, collectives[i]);
  if (!is_collective || vertex->inputs.count < 2) return NULL;
  const sp_vertex *source = vertex->inputs.items[1].vertex;
  const Sp__AttrValue *value =
      sp_vertex_is(source, "Const") ? sp_vertex_attr(source, "value") : NULL;
  if (!value || value->value_case != SP__ATTR_VALUE__VALUE_TENSOR) return NULL;

  if (sp_is_large_splat(value->tensor))
    return sp_error(SP_INVALID_ARGUMENT, "it names more replicas than any system has");
  sp_tensor *ids;
  SP_TRY(sp_tensor_from_proto(value->tensor, &ids));
  sp_status *status = check_ids(vertex, ids, replicas);
  sp_tensor_release(ids);
  return status;
}

void sp_check_member(const sp_vertex *vertex, const marked_cluster *cluster,
                     sp_findings *findings) {
  const sp_placement *placement = &cluster->placement;
  if (!placement->replica_count) return;
  sp_place place = place_of(vertex, cluster);
  sp_find_status(findings, &logical_core, place,
                 check_device(vertex, placement->cores_per_replica));
  check_shardings(vertex, cluster, findings);
  sp_find_status(findings, &replica_groups, place, check_groups(vertex, placement->replica_count));
}
