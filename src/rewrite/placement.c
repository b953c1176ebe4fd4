#include "rewrite/placement.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/numbers.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"

typedef struct {
  const Sp__TopologyProto *proto;
  int rank;          // 4 for (x, y, z, core); TensorFlow 1 had no z.
  sp_map unassigned; // A core's id to its entry in `ids`, or to NULL once it has a replica.
  const int64_t *ids;
} topology;

// The id of the core at `at`, or -1 outside the mesh.
static int64_t core_id(const topology *mesh, const int64_t *at) {
  const int32_t *shape = mesh->proto->mesh_shape;
  int core_axis = mesh->rank - 1;
  int64_t chip = 0;
  for (int axis = core_axis; axis >= 0; axis--) {
    if (at[axis] < 0 || at[axis] >= shape[axis]) return -1;
    if (axis < core_axis) chip = chip * shape[axis] + at[axis];
  }
  return chip * shape[core_axis] + at[core_axis];
}

static sp_status *read_topology(sp_bytes serialized, sp_arena *arena, topology *out, int *cores) {
  Sp__TopologyProto *proto;
  sp_status *status = sp_proto_decode(&sp__topology_proto__descriptor, serialized, arena, &proto);
  if (sp_status_code(status) == SP_DATA_LOSS) {
    sp_status_free(status);
    return sp_error(SP_INVALID_ARGUMENT, "topology is not a serialised TopologyProto");
  }
  SP_TRY(status);
  *out = (topology){proto, (int)proto->n_mesh_shape};
  int64_t places = out->rank == 3 || out->rank == 4;
  for (int axis = 0; places && axis < out->rank; axis++)
    places = sp_saturating_mul(places, sp_max_i64(proto->mesh_shape[axis], 0));
  if (places < 1 || places > SP_MAX_CORES)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the topology's mesh_shape must be 4 positive sizes, with at most %d cores",
                    SP_MAX_CORES);

  int64_t count = (int64_t)proto->num_tasks * proto->num_tpu_devices_per_task;
  if (count < 1 || count > places || (size_t)(count * out->rank) != proto->n_device_coordinates)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the topology has %zu coordinates for %" PRId64
                    " devices in a mesh of %" PRId64,
                    proto->n_device_coordinates, count, places);
  int64_t *ids = SP_NEW(arena, int64_t, count);
  if (!ids) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    int64_t at[4] = {0};
    for (int axis = 0; axis < out->rank; axis++)
      at[axis] = proto->device_coordinates[i * out->rank + axis];
    ids[i] = core_id(out, at);
    if (ids[i] < 0)
      return sp_error(SP_INVALID_ARGUMENT, "device %d of the topology lies outside its mesh", i);
    if (!sp_map_put(&out->unassigned, arena, &ids[i], sizeof *ids, &ids[i]))
      return sp_out_of_memory();
  }
  out->ids = ids;
  *cores = (int)count;
  return NULL;
}

sp_status *sp_read_task_cores(sp_bytes serialized, sp_arena *arena, sp_task_cores *out) {
  topology mesh;
  SP_TRY(read_topology(serialized, arena, &mesh, &(int){0}));
  *out = (sp_task_cores){mesh.proto->num_tasks, mesh.proto->num_tpu_devices_per_task, mesh.ids};
  return NULL;
}

// Gives each logical core's index in mesh->ids.
static sp_status *find_devices(const sp_assignment *assignment, topology *mesh, sp_arena *arena,
                               int **out) {
  int64_t count = (int64_t)assignment->replicas * assignment->cores;
  if (assignment->number_count != count * mesh->rank)
    return sp_error(SP_INVALID_ARGUMENT,
                    "device_assignment has %d numbers, but %d replicas of %d cores need %" PRId64,
                    assignment->number_count, assignment->replicas, assignment->cores,
                    count * mesh->rank);
  int *devices = *out = SP_NEW(arena, int, count);
  if (!devices) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    int64_t id = core_id(mesh, &assignment->numbers[(ptrdiff_t)i * mesh->rank]);
    const int64_t *key = sp_map_get(&mesh->unassigned, &id, sizeof id);
    if (!key)
      return sp_error(
          SP_INVALID_ARGUMENT,
          "device_assignment puts core %d of replica %d on a device that is taken or is "
          "not in the topology",
          i % assignment->cores, i / assignment->cores);
    if (!sp_map_put(&mesh->unassigned, arena, key, sizeof id, NULL)) return sp_out_of_memory();
    devices[i] = (int)(key - mesh->ids);
  }
  return NULL;
}

sp_status *sp_find_assigned_devices(sp_bytes serialized, const sp_assignment *assignment,
                                    sp_arena *arena, int **devices, int *devices_per_task) {
  topology mesh;
  SP_TRY(read_topology(serialized, arena, &mesh, &(int){0}));
  *devices_per_task = mesh.proto->num_tpu_devices_per_task;
  return find_devices(assignment, &mesh, arena, devices);
}

static sp_status *read_assignment(const sp_attr *attr, topology *mesh, sp_arena *arena,
                                  sp_placement *out) {
  sp_assignment assignment = {out->replica_count, out->cores_per_replica, attr->count, attr->ints};
  int *ids;
  SP_TRY(find_devices(&assignment, mesh, arena, &ids));
  for (int i = 0; i < assignment.replicas * assignment.cores; i++) ids[i] = (int)mesh->ids[ids[i]];
  out->core_ids = ids;
  return NULL;
}

sp_status *sp_read_placement(const sp_node *metadata, sp_arena *arena, sp_placement *out) {
  int64_t replicas = sp_attr_int(metadata, "num_replicas");
  const sp_attr *shape = sp_find_attr(metadata, "computation_shape");
  int64_t cores = shape && shape->count ? 1 : sp_attr_int(metadata, "num_cores_per_replica");
  for (int i = 0; shape && i < shape->count; i++)
    cores = sp_saturating_mul(cores, sp_max_i64(shape->ints[i], 0));
  if (replicas < 1 || cores < 1 || sp_saturating_mul(replicas, cores) > SP_MAX_CORES)
    return sp_error(SP_INVALID_ARGUMENT,
                    "it asks for %" PRId64 " replicas of %" PRId64
                    " cores; both must be positive, with at most %d cores in all",
                    replicas, cores, SP_MAX_CORES);
  *out = (sp_placement){(int)replicas, (int)cores};
  out->asks_for_spmd = sp_attr_bool(metadata, "use_spmd_for_xla_partitioning");

  const sp_attr *assignment = sp_attr_list(metadata, "device_assignment");
  sp_bytes serialized = sp_attr_bytes(metadata, "topology");
  if (!serialized.size)
    return assignment->count ? sp_error(SP_INVALID_ARGUMENT, "device_assignment needs a topology")
                             : NULL;
  topology mesh;
  sp_status *status = read_topology(serialized, arena, &mesh, &out->system_cores);
  if (assignment->count) return status ? status : read_assignment(assignment, &mesh, arena, out);
  // Nothing is placed by it, so it may be a stand-in, as in graphs that are written by hand.
  if (sp_status_code(status) != SP_INVALID_ARGUMENT) return status;
  sp_status_free(status);
  return NULL;
}

typedef struct {
  int64_t index;
  int position, argument;
} numbered_input;

static int by_number(const void *left, const void *right) {
  const numbered_input *a = left, *b = right;
  if (a->index != b->index) return a->index < b->index ? -1 : 1;
  return a->position != b->position ? a->position - b->position : a->argument - b->argument;
}

// padding_map counts the per-replica inputs: by their `index` where it is set, then in file order.
static int number_inputs(const sp_cluster *cluster, numbered_input *out) {
  int count = 0;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    if (!argument->per_replica) continue;
    const sp_attr *index = sp_find_attr(argument->source, "index");
    out[count++] = (numbered_input){index && index->ints[0] >= 0 ? index->ints[0] : INT64_MAX,
                                    argument->source->position, i};
  }
  qsort(out, (size_t)count, sizeof *out, by_number);
  return count;
}

sp_status *sp_read_padding_map(const sp_node *metadata, sp_arena *arena, sp_cluster *cluster) {
  const sp_attr *entries = sp_attr_list(metadata, "padding_map");
  if (!entries->count) return NULL;
  numbered_input *inputs = SP_NEW(arena, numbered_input, cluster->arguments.count);
  if (!inputs) return sp_out_of_memory();
  int count = number_inputs(cluster, inputs);
  for (int i = 0; i < entries->count; i++) {
    Sp__PaddingMap *entry;
    SP_TRY(sp_annotate(
        sp_proto_decode(&sp__padding_map__descriptor, entries->strings[i], arena, &entry),
        "padding_map"));
    if (entry->arg_index < 0 || entry->arg_index >= count || entry->padding_arg_index < 0 ||
        entry->padding_arg_index >= count)
      return sp_error(SP_INVALID_ARGUMENT,
                      "padding_map names inputs %d and %d, but the cluster has %d",
                      entry->arg_index, entry->padding_arg_index, count);
    sp_padding padding = {inputs[entry->arg_index].argument, entry->shape_index,
                          inputs[entry->padding_arg_index].argument};
    if (!SP_PUSH(arena, &cluster->paddings, padding)) return sp_out_of_memory();
  }
  return NULL;
}
