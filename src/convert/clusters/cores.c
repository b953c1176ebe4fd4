// The core on which each replica lies, which is how the host names its infeed and outfeed.
#include "convert/clusters/region.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"

static bool read_assignment(const sp_replication *replication, const sp_spot *spot, int64_t *out) {
  enum { MOST_AXES = 4 };
  sp_arena *arena = &spot->editor->arena;
  const Sp__AttrValue__ListValue *assignment = sp_vertex_list(spot->vertex, "device_assignment");
  Sp__TopologyProto *topology;
  if (!sp_spot_note(spot,
                    sp_proto_decode(&sp__topology_proto__descriptor,
                                    sp_vertex_bytes(spot->vertex, "topology"), arena, &topology)))
    return false;
  size_t rank = topology->n_mesh_shape, stride = rank * (size_t)replication->cores;
  int per_task = topology->num_tpu_devices_per_task;
  bool valid = rank && rank <= MOST_AXES && per_task > 0 &&
               assignment->n_i == stride * (size_t)replication->replicas;
  sp_map devices = {0};
  for (size_t i = 0; valid && i + rank <= topology->n_device_coordinates; i += rank) {
    int32_t *at = topology->device_coordinates + i;
    if (!sp_map_put(&devices, arena, at, rank * sizeof *at, at))
      return sp_spot_note(spot, sp_out_of_memory());
  }
  for (size_t replica = 0; valid && replica < (size_t)replication->replicas; replica++) {
    int32_t at[MOST_AXES];
    for (size_t axis = 0; axis < rank; axis++)
      at[axis] = (int32_t)assignment->i[replica * stride + axis];
    const int32_t *found = sp_map_get(&devices, at, rank * sizeof *at);
    valid = found;
    int64_t device = found ? (found - topology->device_coordinates) / (int64_t)rank : 0;
    out[2 * replica] = device / per_task;
    out[2 * replica + 1] = device % per_task;
  }
  return sp_spot_require(spot, valid, SP_INVALID_ARGUMENT,
                         "its device_assignment does not fit its topology");
}

static const int64_t *feed_cores(sp_replication *replication) {
  if (replication->feed_cores) return replication->feed_cores;
  int64_t *cores = SP_EDIT_NEW(replication->unroller->editor, int64_t, 2 * replication->replicas);
  if (!cores) return NULL;
  for (int64_t replica = 0; replica < replication->replicas; replica++) {
    cores[2 * replica] = -1;
    cores[2 * replica + 1] = replica * replication->cores;
  }
  if (replication->metadata && sp_vertex_list(replication->metadata, "device_assignment")->n_i) {
    sp_spot spot = sp_spot_of(replication->metadata, false);
    if (!read_assignment(replication, &spot, cores)) return NULL;
  }
  return replication->feed_cores = cores;
}

void sp_name_feed_cores(const sp_member *member) {
  const sp_region *region = member->region;
  sp_spot spot = sp_spot_in(region, member->copies[0]);
  const int64_t *cores = feed_cores(region->replication);
  if (!cores || !sp_spot_require(&spot, member->width == 1, SP_UNIMPLEMENTED,
                                 "an outfeed cannot take a manually sharded value"))
    return;
  for (int lane = 0; lane < region->lanes; lane++)
    sp_vertex_set_ints(sp_copy_of(member, lane, 0), SP_FEED_CORE_ATTR,
                       cores + 2 * (ptrdiff_t)(region->first_replica + lane), 2);
}
