// Collectives among the participants: replica * cores + logical core.
#include "spmd/partitioner.h"

// Repeats the `length` members that replica 0 has for each of the others.
static sp_groups in_every_replica(sp_partitioner *p, int length, int size) {
  for (int i = length; i < length * p->replicas; i++)
    p->members[i] = p->members[i - length] + p->mesh.cores;
  return (sp_groups){length / size * p->replicas, size, p->members};
}

sp_groups sp_groups_along(sp_partitioner *p, const sp_cut *along, const sp_cut *fixed) {
  sp_mesh *mesh = &p->mesh;
  const sp_cut *copies = sp_remainder(mesh, mesh->all, sp_cross(mesh, fixed, along));
  const sp_cut *order = sp_cross(mesh, sp_cross(mesh, fixed, copies), along);
  for (int core = 0; core < mesh->cores; core++) p->members[sp_part_of(order, core)] = core;
  return in_every_replica(p, mesh->cores, sp_parts(along));
}

sp_value sp_exchanged(sp_partitioner *p, sp_value collective) {
  sp_report_exchange(p, collective, false);
  return collective;
}

// A permute needs every replica to take part, and an all-gather only its own group.
static sp_value permute_by_gathering(sp_partitioner *p, sp_value x, const int64_t *sources) {
  sp_builder *b = p->b;
  int64_t count = sp_type_elements(&x->type);
  sp_value row = sp_reshape(b, x, &SP_TYPE(0, 1, count));
  sp_value rows = sp_exchanged(p, sp_all_gather(b, row, 0, sp_groups_along(p, p->mesh.all, NULL)));
  sp_value source = sp_look_up_part(p, p->mesh.all, sources), zero = sp_int_scalar(b, SP_I64, 0);
  row = sp_slice_from(b, rows, 0, sp_max(b, source, zero), 1);
  return sp_select(b, sp_less(b, source, zero), sp_scalar(b, x->type.dtype, 0),
                   sp_reshape(b, row, &x->type));
}

sp_value sp_permute_cores(sp_partitioner *p, sp_value x, const int64_t *sources) {
  int length = 0;
  for (int core = 0; core < p->mesh.cores; core++) {
    if (sources[core] < 0) continue;
    p->members[length++] = (int32_t)sources[core];
    p->members[length++] = core;
  }
  if (!length) return sp_full_like(p->b, x, 0);
  if (p->place.optional) return permute_by_gathering(p, x, sources);
  return sp_exchanged(p, sp_permute(p->b, x, in_every_replica(p, length, 2)));
}

// Each logical core meets the same core of the other replicas.
static sp_groups for_every_core(sp_partitioner *p, const sp_groups *replicas) {
  int cores = p->mesh.cores, length = replicas->count * replicas->size;
  for (int core = 0; core < cores; core++)
    for (int i = 0; i < length; i++)
      p->members[core * length + i] = replicas->members[i] * cores + core;
  return (sp_groups){replicas->count * cores, replicas->size, p->members};
}

sp_value sp_copy_collective(sp_partitioner *p, sp_instr *local) {
  if (!local->attrs.of_cores) local->attrs.groups = for_every_core(p, &local->attrs.groups);
  local->attrs.of_cores = false;
  sp_value result = sp_emit(p->b, local);
  if (result != local->operands[0]) sp_report_exchange(p, result, true);
  return result;
}
