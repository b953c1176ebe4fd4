// Collectives, as arithmetic among a device's lanes and then a collective among devices.
#include "fold/factors.h"
#include "fold/folding.h"

// ---- Small pieces ----

static sp_value widened(sp_builder *b, const sp_instr *collective, sp_value x) {
  bool is_half = x->type.dtype == SP_F16 || x->type.dtype == SP_BF16;
  return is_half && collective->attrs.function == SP_FN_ADD ? sp_convert(b, x, SP_F32) : x;
}

// The same collective among `devices`. For all_to_all, the parts join along axis 1.
static sp_value among_devices(sp_builder *b, const sp_instr *instr, sp_value x, int axis,
                              sp_groups devices) {
  if (devices.size == 1) return x;
  switch (instr->op) {
  case SP_OP_ALL_REDUCE: return sp_all_reduce(b, instr->attrs.function, x, devices);
  case SP_OP_ALL_GATHER: return sp_all_gather(b, x, axis, devices);
  case SP_OP_REDUCE_SCATTER: return sp_reduce_scatter(b, instr->attrs.function, x, axis, devices);
  default: return sp_all_to_all(b, x, axis, 1, devices);
  }
}

static sp_value row_numbers(sp_builder *b, const int32_t *rows, int count) {
  return sp_constant_from(b, &SP_TYPE(SP_I32, count, 1), rows);
}

// x is `count` equal parts. Part i of the result is part order[i].
static sp_value reordered(sp_builder *b, sp_value x, const int32_t *order, int count) {
  int in_place = 0;
  while (order && in_place < count && order[in_place] == in_place) in_place++;
  if (!order || in_place == count) return x;
  x = sp_reshape(b, x, &SP_TYPE(0, count, sp_type_elements(&x->type) / count));
  return sp_gather(b, x, row_numbers(b, order, count), 0, 0);
}

// [replicas, elements]
static sp_value of_all_replicas(const sp_folding *f, const sp_instr *x) {
  sp_value own =
      sp_reshape(f->b, sp_as_rows(f, x), &SP_TYPE(0, f->lanes, sp_type_elements(&x->type)));
  return sp_all_gather(f->b, own, 0, f->all_devices);
}

// This device's lanes of a value that is stacked for all replicas.
static sp_value own_lanes(const sp_folding *f, sp_value all) {
  sp_builder *b = f->b;
  if (f->devices == 1) return all;
  int64_t size = sp_type_elements(&all->type) / f->devices;
  sp_value starts = sp_pad(b, sp_reshape(b, sp_replica_id(b), &SP_TYPE(0, 1)),
                           sp_int_scalar(b, SP_I32, 0), (int64_t[]){0}, (int64_t[]){1}, NULL);
  all = sp_reshape(b, all, &SP_TYPE(0, f->devices, size));
  return sp_dynamic_slice(b, all, starts, (int64_t[]){1, size});
}

// ---- Stacked lanes, which come group by group. No shape here depends on the operand's rank. ----

// What each group has in common: its combined values, or its joined ones.
static sp_value pool_groups(sp_builder *b, const sp_instr *instr, sp_value x,
                            const sp_group_factors *by) {
  const sp_type *type = &instr->operands[0]->type;
  int64_t count = by->lanes.count, size = by->lanes.size;
  int64_t outer = sp_type_span(type, 0, instr->attrs.axis);
  int64_t inner = sp_type_span(type, instr->attrs.axis, type->rank);
  if (instr->op == SP_OP_ALL_GATHER) {
    x = sp_swap_middle(b, x, count, size, outer, inner);
    inner *= size;
  } else {
    x = sp_reshape(b, widened(b, instr, x), &SP_TYPE(0, count, size, outer * inner));
    x = sp_reduce(b, instr->attrs.function, x, 1 << 1);
  }
  x = among_devices(b, instr, sp_reshape(b, x, &SP_TYPE(0, count * outer, inner)), 1, by->devices);
  return sp_convert(b, x, type->dtype);
}

static sp_value trade_pieces(sp_builder *b, const sp_instr *instr, sp_value x,
                             const sp_group_factors *by) {
  int split = instr->attrs.axis, concat = instr->attrs.concat_axis;
  int64_t count = by->lanes.count, size = by->lanes.size, members = instr->attrs.groups.size;
  sp_type piece = instr->operands[0]->type;
  piece.dims[split] /= members;
  int64_t outer = sp_type_span(&piece, 0, split), inner = sp_type_span(&piece, split, piece.rank);
  x = sp_reshape(b, x, &SP_TYPE(0, count, size, outer, members * inner));
  x = among_devices(b, instr, x, 3, by->devices);
  x = sp_swap_middle(b, x, count, members * outer, size, inner); // [group, receiver, sender, piece]
  return sp_swap_middle(b, x, count * size, members, sp_type_span(&piece, 0, concat),
                        sp_type_span(&piece, concat, piece.rank));
}

// Gives a shared value if every replica gets the same, and otherwise a stacked one.
static sp_value exchange_stacked(const sp_folding *f, const sp_instr *instr, sp_value x,
                                 const sp_group_factors *by) {
  sp_builder *b = f->b;
  const sp_type *type = &instr->type;
  int count = by->lanes.count, size = by->lanes.size;
  x = reordered(b, x, by->lanes.members, count * size);
  x = (instr->op == SP_OP_ALL_TO_ALL ? trade_pieces : pool_groups)(b, instr, x, by);
  if (sp_is_shared(f, instr)) return sp_reshape(b, x, type);
  if (instr->op == SP_OP_REDUCE_SCATTER) {
    x = sp_swap_middle(b, x, count, sp_type_span(type, 0, instr->attrs.axis), size,
                       sp_type_span(type, instr->attrs.axis, type->rank));
  } else if (instr->op != SP_OP_ALL_TO_ALL) {
    x = sp_reshape(b, x, &SP_TYPE(0, count, 1, sp_type_elements(type)));
    x = sp_broadcast_to(b, x, &SP_TYPE(0, count, size, sp_type_elements(type)));
  }
  int32_t *places = SP_SCRATCH(b, int32_t, count * size);
  for (int i = 0; places && i < count * size; i++) places[by->lanes.members[i]] = i;
  return reordered(b, x, places, count * size);
}

// Groups without a pattern: every device works out every replica's result.
static sp_value exchange_everything(const sp_folding *f, const sp_instr *instr) {
  sp_group_factors by = {instr->attrs.groups, .devices.size = 1};
  sp_value all = exchange_stacked(f, instr, of_all_replicas(f, instr->operands[0]), &by);
  return sp_is_shared(f, instr) ? all : own_lanes(f, all);
}

// ---- Separate lanes ----

// `lanes` is NULL for all of them.
static sp_value pool_separate(const sp_folding *f, const sp_instr *instr, const int32_t *lanes,
                              int count) {
  sp_builder *b = f->b;
  sp_value *parts = SP_SCRATCH(b, sp_value, count);
  if (!parts) return sp_fail_with(b, NULL);
  for (int i = 0; i < count; i++)
    parts[i] = widened(b, instr, sp_lane_of(f, instr->operands[0], lanes ? lanes[i] : i));
  if (instr->op == SP_OP_ALL_GATHER) return sp_concat(b, parts, count, instr->attrs.axis);
  for (int i = 1; i < count; i++)
    parts[0] = sp_binary(b, instr->attrs.function, parts[0], parts[i]);
  return parts[0];
}

static void exchange_separate(const sp_folding *f, const sp_instr *instr,
                              const sp_group_factors *by) {
  sp_builder *b = f->b;
  int axis = instr->attrs.axis;
  int64_t share = instr->type.dims[axis];
  sp_value *each = sp_define_each(f, instr);
  const int32_t *group = by->lanes.members;
  for (int i = 0; each && i < by->lanes.count; i++, group += by->lanes.size) {
    sp_value pooled = pool_separate(f, instr, group, by->lanes.size);
    pooled = sp_convert(b, among_devices(b, instr, pooled, axis, by->devices), instr->type.dtype);
    for (int j = 0; j < by->lanes.size; j++)
      each[group[j]] = instr->op == SP_OP_REDUCE_SCATTER
                           ? sp_slice_axis(b, pooled, axis, j * share, share)
                           : pooled;
    if (sp_is_shared(f, instr)) f->values[instr->id].whole = pooled;
  }
}

// ---- The rest ----

static bool is_separate(const sp_folding *f, const sp_instr *x) {
  return f->forms[x->id] == SP_SEPARATE;
}

// Computing it again as a sum must not repeat work, or move work into a loop.
static bool is_only_summed(const sp_folding *f, const sp_instr *x) {
  if (x->op == SP_OP_CONVERT && !is_only_summed(f, x->operands[0])) return false;
  return f->uses[x->id] == 1 && f->values[x->id].block == f->b->block;
}

static sp_value reduce_whole_pod(const sp_folding *f, const sp_instr *instr) {
  sp_builder *b = f->b;
  const sp_instr *x = instr->operands[0];
  sp_value own;
  if (is_separate(f, x)) {
    own = pool_separate(f, instr, NULL, f->lanes);
  } else if (instr->attrs.function == SP_FN_ADD && sp_can_sum_lanes(x, f->varying) &&
             is_only_summed(f, x)) {
    own = sp_sum_lanes(f, x);
  } else {
    sp_value lanes =
        sp_can_stack(x)
            ? sp_by_lane(f, x)
            : sp_reshape(b, sp_as_rows(f, x), &SP_TYPE(0, f->lanes, sp_type_elements(&x->type)));
    own = sp_reduce(b, instr->attrs.function, widened(b, instr, lanes), 1);
  }
  sp_value all = among_devices(b, instr, sp_reshape(b, own, &x->type), 0, f->all_devices);
  return sp_convert(b, all, x->type.dtype);
}

static void fold_permute(const sp_folding *f, const sp_instr *instr) {
  sp_builder *b = f->b;
  const sp_instr *x = instr->operands[0];
  int replicas = f->lanes * f->devices;
  int32_t *sources = SP_SCRATCH(b, int32_t, replicas); // `replicas` stands for zeros.
  if (!sources) return;
  for (int i = 0; i < replicas; i++) sources[i] = replicas;
  const int32_t *pair = instr->attrs.groups.members;
  for (int i = 0; i < instr->attrs.groups.count; i++, pair += 2) sources[pair[1]] = pair[0];

  if (f->devices == 1 && is_separate(f, x)) {
    sp_value *each = sp_define_each(f, instr);
    for (int i = 0; each && i < replicas; i++)
      each[i] = sources[i] < replicas ? sp_lane_of(f, x, sources[i]) : sp_full(b, &x->type, 0);
    return;
  }
  sp_value all = sp_pad(b, of_all_replicas(f, x), sp_scalar(b, x->type.dtype, 0), (int64_t[]){0, 0},
                        (int64_t[]){instr->attrs.groups.count < replicas, 0}, NULL);
  sp_value rows = own_lanes(f, row_numbers(b, sources, replicas));
  f->values[instr->id].whole =
      sp_gather(b, all, sp_reshape(b, rows, &SP_TYPE(0, f->lanes, 1)), 0, 0);
}

void sp_fold_collective(const sp_folding *f, const sp_instr *instr) {
  const sp_instr *x = instr->operands[0];
  sp_value *whole = &f->values[instr->id].whole;
  sp_group_factors by;
  if (instr->op == SP_OP_PERMUTE) fold_permute(f, instr);
  else if (instr->op == SP_OP_ALL_REDUCE && sp_is_shared(f, instr))
    *whole = reduce_whole_pod(f, instr);
  else if (!sp_factor_groups(f->b, instr->attrs.groups, f->lanes, &by))
    *whole = exchange_everything(f, instr);
  else if (is_separate(f, x) && instr->op != SP_OP_ALL_TO_ALL) exchange_separate(f, instr, &by);
  else *whole = exchange_stacked(f, instr, sp_as_rows(f, x), &by);
}
