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
  if (sp_vertex_among(vertex, "CollectiveReduceV2 CollectiveGatherV2")) return read_group_size(e);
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

static bool takes_mean(const sp_vertex *vertex) {
  return !strcmp(reduction_of(vertex), "Mean") ||
         !strcmp(sp_vertex_string(vertex, "final_op"), "Div");
}

static int terms_per_replica(const exchange *e) {
  return sp_spans_cores(e->spot.vertex) ? e->member->region->replication->cores : 1;
}

static sp_outlet reduce(const exchange *e, const sp_outlet *values, int count) {
  const sp_spot *spot = &e->spot;
  sp_outlet total = sp_spot_reduce(spot, reduction_of(spot->vertex), values, count);
  if (!takes_mean(spot->vertex)) return total;
  return SP_AT(spot, "Div", total,
               sp_spot_number(spot, sp_outlet_type(total), count * terms_per_replica(e)));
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

// ---- Groups that are computed, or are a function's argument ----

// Replaces each replica's value by that of the replica which `sources` gives for it.
static void reorder(const exchange *e, sp_outlet *values, int count, sp_outlet sources) {
  sp_outlet stack = sp_spot_take(&e->spot, sp_spot_pack(&e->spot, values, count, 0), sources);
  sp_vertex *rows = sp_spot_unpack(&e->spot, stack, e->replicas);
  for (int i = 0; i < e->replicas; i++) e->results[i] = (sp_outlet){rows, i};
}

// A replica that nobody sends to takes the zeros that follow the operands.
static void permute_by_tensor(exchange *e, sp_outlet pairs) {
  const sp_spot *spot = &e->spot;
  sp_outlet *values = SP_EDIT_NEW(spot->editor, sp_outlet, e->replicas + 1);
  if (!values) return;
  memcpy(values, e->operands, (size_t)e->replicas * sizeof *values);
  values[e->replicas] = SP_AT(spot, "ZerosLike", values[0]);
  sp_vertex *ends = sp_spot_split(spot, pairs, sp_spot_int(spot, 1), 2);
  sp_outlet shape = sp_spot_ints(spot, &(int64_t){e->replicas}, 1);
  sp_outlet nobody = SP_AT(spot, "Fill", shape, sp_spot_int(spot, e->replicas));
  sp_outlet senders = sp_spot_flatten(spot, (sp_outlet){ends, 0});
  reorder(e, values, e->replicas + 1,
          SP_AT(spot, "TensorScatterUpdate", nobody, {ends, 1}, senders));
}

// The members of each group are brought side by side for the exchange.
static void all_to_all_by_tensor(exchange *e, sp_outlet ids) {
  const sp_spot *spot = &e->spot;
  int64_t size = sp_vertex_int(spot->vertex, "split_count");
  if (!sp_spot_require(spot, size > 0 && e->replicas % size == 0, SP_INVALID_ARGUMENT,
                       "split_count must divide the %d replicas", e->replicas))
    return;
  sp_outlet order = sp_spot_flatten(spot, ids);
  reorder(e, e->operands, e->replicas, order);
  for (int64_t first = 0; first < e->replicas; first += size)
    all_to_all(spot, e->results + first, (int)size);
  reorder(e, e->results, e->replicas, SP_AT(spot, "InvertPermutation", order));
}

static const char *axis_reduction_of(const exchange *e) {
  const char *combine = reduction_of(e->spot.vertex);
  bool is_bool = sp_outlet_type(e->operands[0]) == SP__DATA_TYPE__DT_BOOL;
  if (!strcmp(combine, "Mul")) return is_bool ? "All" : "Prod";
  if (!strcmp(combine, "Min")) return is_bool ? "All" : "Min";
  if (is_bool) return "Any";
  return strcmp(combine, "Max") ? "Sum" : "Max";
}

// Part `which` of `count`, along the node's scatter_dimension.
static sp_outlet scattered_part(const sp_spot *spot, sp_outlet whole, sp_outlet which,
                                sp_outlet count) {
  sp_outlet axis = spot->vertex->inputs.items[2];
  sp_outlet all = sp_spot_range(spot, sp_spot_take(spot, sp_spot_shape(spot, whole), axis));
  sp_outlet shape = sp_spot_pack(spot, (sp_outlet[]){count, sp_spot_int(spot, -1)}, 2, 0);
  sp_outlet own = sp_spot_take(spot, SP_AT(spot, "Reshape", all, shape), which);
  return SP_AT(spot, "GatherV2", whole, own, axis);
}

static void reduce_by_tensor(exchange *e, sp_outlet ids) {
  const sp_spot *spot = &e->spot;
  sp_outlet size = sp_spot_element(spot, sp_spot_shape(spot, ids), 1);
  sp_outlet totals = sp_spot_take(spot, sp_spot_pack(spot, e->operands, e->replicas, 0), ids);
  totals = SP_AT(spot, axis_reduction_of(e), totals, sp_spot_int(spot, 1));
  if (takes_mean(spot->vertex)) {
    sp_outlet terms = SP_AT(spot, "Mul", size, sp_spot_int(spot, terms_per_replica(e)));
    totals = SP_AT(spot, "Div", totals, sp_spot_cast(spot, terms, sp_outlet_type(totals)));
  }
  sp_outlet places = SP_AT(spot, "InvertPermutation", sp_spot_flatten(spot, ids));
  totals = sp_spot_take(spot, totals, SP_AT(spot, "FloorDiv", places, size));
  sp_vertex *rows = sp_spot_unpack(spot, totals, e->replicas);
  for (int i = 0; i < e->replicas; i++) e->results[i] = (sp_outlet){rows, i};
  if (!sp_vertex_is(spot->vertex, "XlaReduceScatter") || !sp_spot_has_inputs(spot, 3)) return;
  sp_outlet ranks = SP_AT(spot, "FloorMod", places, size);
  for (int i = 0; i < e->replicas; i++)
    e->results[i] = scattered_part(spot, e->results[i], sp_spot_element(spot, ranks, i), size);
}

// ---- A collective ----

static void exchange_operands(exchange *e) {
  const sp_vertex *vertex = e->spot.vertex;
  bool permutes = sp_vertex_is(vertex, "CollectivePermute");
  bool is_known = vertex->inputs.count == 1 || sp_spot_known_integers(&e->spot, 1) ||
                  sp_vertex_among(vertex, "CollectiveReduceV2 CollectiveGatherV2");
  if (is_known && permutes) permute(e);
  else if (is_known) exchange_in_groups(e);
  else if (permutes) permute_by_tensor(e, vertex->inputs.items[1]);
  else if (sp_vertex_is(vertex, "AllToAll")) all_to_all_by_tensor(e, vertex->inputs.items[1]);
  else reduce_by_tensor(e, vertex->inputs.items[1]);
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
  exchange_operands(&e);
  for (; core <= last_core && !region->editor->status; core++)
    for (int lane = 0; lane < region->lanes; lane++)
      sp_vertex_forward(sp_copy_of(member, lane, core), &e.results[lane], 1);
}

void sp_replicate_collective(const sp_member *member) {
  int cores = sp_spans_cores(member->copies[0]) ? 1 : member->width;
  for (int core = 0; core < cores; core++) exchange_on_core(member, core);
}
