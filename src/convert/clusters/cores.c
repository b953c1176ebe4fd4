// The core on which each replica lies, which is how the host names its infeed and outfeed.
#include "convert/clusters/region.h"
#include "rewrite/placement.h"

static bool read_assignment(const sp_replication *replication, const sp_spot *spot, int64_t *out) {
  const Sp__AttrValue__ListValue *list = sp_vertex_list(spot->vertex, "device_assignment");
  sp_assignment assignment = {replication->replicas, replication->cores, (int)list->n_i, list->i};
  int *devices, per_task;
  sp_status *status =
      sp_find_assigned_devices(sp_vertex_bytes(spot->vertex, "topology"), &assignment,
                               &spot->editor->arena, &devices, &per_task);
  if (!sp_spot_note(spot, status)) return false;
  for (int64_t replica = 0; replica < replication->replicas; replica++) {
    int device = devices[replica * replication->cores];
    out[2 * replica] = device / per_task;
    out[2 * replica + 1] = device % per_task;
  }
  return true;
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
