// Collectives as arithmetic on the replicas' values, with a few nodes for each replica. No size is
// taken from the graph, so a dynamic one stays dynamic.
#include <string.h>

#include "convert/clusters/region.h"

// Rows of replica ids.
typedef struct groups {
  int count, size;
  int *ids;
} groups;

typedef struct exchange {
  const sp_member *member;
  sp_spot spot; // Of replica 0.
  int replicas, core;
  groups groups;
  sp_outlet *operands, *results; // By replica.
} exchange;

// ---- Groups ----

static bool allocate_groups(exchange *e, int count, int size) {
  e->groups = (groups){count, size, SP_EDIT_NEW(e->spot.editor, int, (int64_t)count *size)};
  return e->groups.ids;
}

static bool group_everyone(exchange *e) {
  if (!allocate_groups(e, 1, e->replicas)) return false;
  for (int i = 0; i < e->replicas; i++) e->groups.ids[i] = i;
  return true;
}

static bool read_matrix(exchange *e, const char *what) {
  const sp_tensor *ids = sp_spot_integers(&e->spot, 1, what);
  if (!ids) return false;
  int64_t count = sp_type_elements(&ids->type);
  if (!count) return allocate_groups(e, 0, 2);
  bool valid = ids->type.rank == 2 && count <= 2 * (int64_t)e->replicas;
  if (valid && !allocate_groups(e, (int)ids->type.dims[0], (int)ids->type.dims[1])) return false;
  for (int i = 0; valid && i < count; i++) {
    valid = sp_tensor_int(ids, i) >= 0 && sp_tensor_int(ids, i) < e->replicas;
    e->groups.ids[i] = (int)sp_tensor_int(ids, i);
  }
  return sp_spot_require(&e->spot, valid, SP_INVALID_ARGUMENT,
                         "%s must be a matrix of the ids of its %d replicas", what, e->replicas);
}

// CrossReplicaSum's first form lists each replica's group.
static bool read_group_numbers(exchange *e) {
  const Sp__AttrValue__ListValue *numbers = sp_vertex_list(e->spot.vertex, "group_assignment");
  if (!numbers->n_i) return group_everyone(e);
  bool valid = numbers->n_i == (size_t)e->replicas;
  int count = 1;
  for (int replica = 0; valid && replica < e->replicas; replica++) {
    valid = numbers->i[replica] >= 0 && numbers->i[replica] < e->replicas;
    if (valid && numbers->i[replica] >= count) count = (int)numbers->i[replica] + 1;
  }
  int size = e->replicas / count, *filled = SP_EDIT_NEW(e->spot.editor, int, count);
  if (!filled || !allocate_groups(e, count, size)) return false;
  for (int replica = 0; valid && replica < e->replicas; replica++) {
    int64_t group = numbers->i[replica];
    valid = filled[group] < size;
    if (valid) e->groups.ids[group * size + filled[group]++] = replica;
  }
  return sp_spot_require(&e->spot, valid, SP_INVALID_ARGUMENT,
                         "group_assignment must put the %d replicas into groups of one size",
                         e->replicas);
}

static bool read_group_size(exchange *e) {
  const sp_tensor *size = sp_spot_integers(&e->spot, 1, "group_size");
  return size &&
         sp_spot_require(
             &e->spot, sp_type_elements(&size->type) == 1 && sp_tensor_int(size, 0) == e->replicas,
             SP_INVALID_ARGUMENT, "group_size must be the cluster's %d replicas", e->replicas) &&
         group_everyone(e);
}

static bool read_groups(exchange *e) {
  const sp_vertex *vertex = e->spot.vertex;
  if (sp_vertex_attr(vertex, "group_assignment")) return read_group_numbers(e);
  if (SP_IS_ANY(vertex, "CollectiveReduceV2", "CollectiveGatherV2")) return read_group_size(e);
  if (vertex->inputs.count == 1) return group_everyone(e);
  if (!read_matrix(e, "group_assignment")) return false;
  if (!e->groups.count) return group_everyone(e);
  bool *seen = SP_EDIT_NEW(e->spot.editor, bool, e->replicas);
  bool valid = e->groups.count * e->groups.size == e->replicas;
  for (int i = 0; seen && valid && i < e->replicas; i++) {
    valid = !seen[e->groups.ids[i]];
    seen[e->groups.ids[i]] = true;
  }
  return sp_spot_require(&e->spot, valid, SP_INVALID_ARGUMENT,
                         "group_assignment must list each of the %d replicas once", e->replicas);
}

// ---- One group: each function replaces its members' values by their results ----

static const char *reduction_of(const sp_vertex *vertex) {
  return sp_vertex_string(vertex, sp_vertex_attr(vertex, "merge_op") ? "merge_op" : "reduce_op");
}

static sp_outlet reduce(const exchange *e, const sp_outlet *values, int count) {
  const sp_spot *spot = &e->spot;
  const char *combine = reduction_of(spot->vertex);
  sp_outlet total = sp_spot_reduce(spot, combine, values, count);
  if (strcmp(combine, "Mean") != 0 &&
      strcmp(sp_vertex_string(spot->vertex, "final_op"), "Div") != 0)
    return total;
  int64_t cores = sp_spans_cores(spot->vertex) ? e->member->region->replication->cores : 1;
  return SP_AT(spot, "Div", total,
               sp_spot_number(spot, sp_outlet_type(total), (double)(count * cores)));
}

static void share(sp_outlet *values, int count, sp_outlet result) {
  for (int i = 0; i < count; i++) values[i] = result;
}

static void deal(const sp_spot *spot, sp_outlet *values, int count, sp_outlet whole,
                 sp_outlet axis) {
  sp_vertex *split = sp_spot_split(spot, whole, axis, count);
  for (int i = 0; i < count; i++) values[i] = (sp_outlet){split, i};
}

// `factor` at one axis, and 1 at the others.
static sp_outlet factor_at(const sp_spot *spot, sp_outlet axis, sp_outlet rank, int factor) {
  sp_outlet on = sp_spot_int(spot, factor), off = sp_spot_int(spot, 1);
  return SP_AT(spot, "OneHot", axis, rank, on, off);
}

// For two axes that may be the same: the senders get an axis of their own until the end.
static void exchange_stacked(const sp_spot *spot, sp_outlet *values, int count, int64_t split,
                             int64_t concat) {
  sp_outlet rank = SP_AT(spot, "Rank", values[0]);
  sp_outlet from = SP_AT(spot, "FloorMod", sp_spot_int(spot, split), rank);
  sp_outlet to = SP_AT(spot, "FloorMod", sp_spot_int(spot, concat), rank);
  sp_outlet shape = sp_spot_shape(spot, values[0]);
  shape = SP_AT(spot, "FloorDiv", shape, factor_at(spot, from, rank, count));
  shape = SP_AT(spot, "Mul", shape, factor_at(spot, to, rank, count));
  sp_outlet shift =
      sp_spot_cast(spot, SP_AT(spot, "GreaterEqual", from, to), SP__DATA_TYPE__DT_INT32);
  sp_outlet stack = sp_spot_pack(spot, values, count, concat < 0 ? concat - 1 : concat);
  deal(spot, values, count, stack, SP_AT(spot, "AddV2", from, shift));
  for (int i = 0; i < count; i++) values[i] = SP_AT(spot, "Reshape", values[i], shape);
}

static void all_to_all(const sp_spot *spot, sp_outlet *values, int count) {
  int64_t split = sp_vertex_int(spot->vertex, "split_dimension");
  int64_t concat = sp_vertex_int(spot->vertex, "concat_dimension");
  if (!sp_spot_require(spot, sp_vertex_int(spot->vertex, "split_count") == count,
                       SP_INVALID_ARGUMENT, "split_count must be the group's %d replicas", count) ||
      !sp_spot_require(spot, concat >= -SP_MAX_RANK && concat < SP_MAX_RANK, SP_INVALID_ARGUMENT,
                       "concat_dimension is no axis"))
    return;
  if (split == concat || (split < 0) != (concat < 0)) {
    exchange_stacked(spot, values, count, split, concat);
    return;
  }
  sp_outlet whole = sp_spot_concat(spot, values, count, concat);
  deal(spot, values, count, whole, sp_spot_int(spot, split));
}

static void exchange_in_group(const exchange *e, sp_outlet *values, int count) {
  const sp_spot *spot = &e->spot;
  if (sp_vertex_is(spot->vertex, "AllToAll")) {
    all_to_all(spot, values, count);
  } else if (sp_vertex_is(spot->vertex, "CollectiveGatherV2")) {
    share(values, count, sp_spot_concat(spot, values, count, 0));
  } else if (!sp_vertex_is(spot->vertex, "XlaReduceScatter")) {
    share(values, count, reduce(e, values, count));
  } else if (sp_spot_has_inputs(spot, 3)) {
    deal(spot, values, count, reduce(e, values, count), spot->vertex->inputs.items[2]);
  }
}

// ---- All the replicas ----

static void exchange_in_groups(exchange *e) {
  if (!read_groups(e)) return;
  int size = e->groups.size;
  sp_outlet *values = SP_EDIT_NEW(e->spot.editor, sp_outlet, size);
  for (int group = 0; values && group < e->groups.count; group++) {
    const int *ids = e->groups.ids + (ptrdiff_t)group * size;
    for (int i = 0; i < size; i++) values[i] = e->operands[ids[i]];
    exchange_in_group(e, values, size);
    for (int i = 0; i < size; i++) e->results[ids[i]] = values[i];
  }
}

static void permute(exchange *e) {
  if (!read_matrix(e, "source_target_pairs")) return;
  bool valid = e->groups.size == 2;
  const int *pair = e->groups.ids;
  for (int i = 0; valid && i < e->groups.count; i++, pair += 2) {
    valid = !e->results[pair[1]].vertex;
    e->results[pair[1]] = e->operands[pair[0]];
  }
  sp_spot_require(&e->spot, valid, SP_INVALID_ARGUMENT,
                  "source_target_pairs must be pairs, with no target twice");
  for (int replica = 0; replica < e->member->region->lanes; replica++)
    if (!e->results[replica].vertex)
      e->results[replica] = SP_AT(&e->spot, "ZerosLike", e->operands[replica]);
}

static sp_outlet operand_of(const exchange *e, int replica) {
  sp_outlet own = sp_copy_of(e->member, replica, e->core)->inputs.items[0];
  if (!sp_spans_cores(e->spot.vertex)) return own;
  int cores = e->member->region->replication->cores;
  sp_outlet *shards = SP_EDIT_NEW(e->spot.editor, sp_outlet, cores);
  if (!shards) return own;
  for (int core = 0; core < cores; core++)
    shards[core] = sp_copy_of(e->member, replica, core)->inputs.items[0];
  return sp_spot_reduce(&e->spot, reduction_of(e->spot.vertex), shards, cores);
}

static void exchange_on_core(const sp_member *member, int core) {
  const sp_region *region = member->region;
  int replicas = region->replication->replicas;
  exchange e = {member, sp_spot_in(region, sp_copy_of(member, 0, core)), replicas, core};
  e.operands = SP_EDIT_NEW(region->editor, sp_outlet, replicas);
  e.results = SP_EDIT_NEW(region->editor, sp_outlet, replicas);
  if (!sp_spot_has_inputs(&e.spot, 1)) return;
  int last_core = sp_spans_cores(e.spot.vertex) ? member->width - 1 : core;
  for (int replica = 0; replica < replicas; replica++)
    e.operands[replica] = replica < region->lanes ? operand_of(&e, replica) : e.operands[0];
  if (sp_vertex_is(e.spot.vertex, "CollectivePermute")) permute(&e);
  else exchange_in_groups(&e);
  for (; core <= last_core && !region->editor->status; core++)
    for (int lane = 0; lane < region->lanes; lane++)
      sp_vertex_forward(sp_copy_of(member, lane, core), &e.results[lane], 1);
}

void sp_replicate_collective(const sp_member *member) {
  int cores = sp_spans_cores(member->copies[0]) ? 1 : member->width;
  for (int core = 0; core < cores; core++) exchange_on_core(member, core);
}
