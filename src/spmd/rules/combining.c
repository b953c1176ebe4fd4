// Instructions in which an element depends on others along an axis, or on its position.
#include "spmd/partitioner.h"

// A reduce or a dot.
sp_value sp_tile_sum(sp_partitioner *p, sp_job *job) {
  for (int i = 0; i < job->old->operand_count; i++) sp_mask_summed(p, job, i);
  return sp_emit_local(p, job);
}

// `own` has one element along the cut axis of x. The result has one for each part.
static sp_value from_all_parts(sp_partitioner *p, const sp_tiled *x, int axis, sp_value own) {
  sp_spread others = x->held.spread;
  others.axes[axis] = NULL;
  sp_groups groups = sp_groups_along(p, x->held.spread.axes[axis], sp_tile_cut(&p->mesh, &others));
  sp_type column = x->tile->type;
  column.dims[axis] = 1;
  return sp_exchanged(p, sp_all_gather(p->b, sp_reshape(p->b, own, &column), axis, groups));
}

// Undoes the loss of an axis to a reduction of `like`.
static sp_value repeat_along(sp_builder *b, sp_value x, int axis, sp_value like) {
  int map[SP_MAX_RANK];
  for (int i = 0; i < SP_MAX_RANK; i++) map[i] = i + (i >= axis);
  return sp_broadcast_in(b, x, &like->type, map);
}

// Each tile names its winner, and the first best of those wins.
sp_value sp_tile_argreduce(sp_partitioner *p, sp_job *job) {
  sp_builder *b = p->b;
  const sp_tiled *x = &job->in[0];
  int axis = job->old->attrs.axis;
  sp_function extreme = job->old->attrs.function;
  const sp_cut *cut = x->held.spread.axes[axis];
  if (!cut) return sp_emit_local(p, job);
  job->out.held.pending = NULL;
  sp_value tile = sp_mask_padding(p, x, 1U << axis, extreme);
  sp_value index = sp_add(b, sp_argreduce(b, extreme, tile, axis, SP_I64),
                          sp_part_times(p, cut, tile->type.dims[axis]));
  sp_value values = from_all_parts(p, x, axis, sp_reduce(b, extreme, tile, 1U << axis));
  sp_value indices = from_all_parts(p, x, axis, index);
  sp_value winner = repeat_along(b, sp_argreduce(b, extreme, values, axis, SP_I64), axis, indices);
  sp_value wins = sp_equal(b, sp_iota(b, &indices->type, axis), winner);
  index = sp_reduce(b, SP_FN_ADD, sp_contribute_if(b, wins, indices, SP_FN_ADD), 1U << axis);
  return sp_convert(b, index, job->old->type.dtype);
}

// Each tile is scanned alone, and then combined with the totals of the tiles before it.
sp_value sp_tile_scan(sp_partitioner *p, sp_job *job) {
  sp_builder *b = p->b;
  sp_tiled *x = &job->in[0];
  const sp_attributes *attrs = &job->old->attrs;
  int axis = attrs->axis;
  const sp_cut *cut = x->held.spread.axes[axis];
  if (!cut) return sp_emit_local(p, job);
  if (attrs->backwards) x->tile = sp_mask_padding(p, x, 1U << axis, attrs->function);
  sp_value own = sp_emit_local(p, job);
  int64_t last = attrs->backwards ? 0 : job->local.type.dims[axis] - 1;
  sp_value totals = from_all_parts(p, x, axis, sp_slice_axis(b, own, axis, last, 1));
  sp_value parts = sp_iota(b, &SP_TYPE(SP_I64, cut->parts), 0), part = sp_part_times(p, cut, 1);
  sp_value earlier = attrs->backwards ? sp_less(b, part, parts) : sp_less(b, parts, part);
  totals = sp_contribute_if(b, sp_broadcast_in(b, earlier, &totals->type, &axis), totals,
                            attrs->function);
  sp_value before = sp_reduce(b, attrs->function, totals, 1U << axis);
  return sp_binary(b, attrs->function, repeat_along(b, before, axis, own), own);
}

// A core skips the blocks before its own.
sp_value sp_tile_philox(sp_partitioner *p, sp_job *job) {
  sp_builder *b = p->b;
  const sp_cut *cut = job->out.held.spread.axes[0];
  if (!cut) return sp_emit_local(p, job);
  sp_value counter = job->in[1].tile;
  sp_value skipped = sp_convert(b, sp_part_times(p, cut, job->local.type.dims[0]), SP_U64);
  sp_value low = sp_add(b, sp_slice_axis(b, counter, 0, 0, 1), skipped);
  sp_value carry = sp_convert(b, sp_less(b, low, skipped), SP_U64);
  sp_value high = sp_add(b, sp_slice_axis(b, counter, 0, 1, 1), carry);
  job->in[1].tile = sp_concat(b, (sp_value[]){low, high}, 2, 0);
  return sp_emit_local(p, job);
}
