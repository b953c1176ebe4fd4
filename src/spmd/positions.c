// Numbers that differ between the cores, and the slices and masks made from them.
#include "spmd/partitioner.h"

static sp_value number(sp_builder *b, int64_t value) { return sp_int_scalar(b, SP_I64, value); }

static sp_value element_at(sp_builder *b, sp_value vector, sp_value index) {
  return sp_reshape(b, sp_slice_from(b, vector, 0, index, 1), &SP_SCALAR(0));
}

static sp_value work_out_part(sp_partitioner *p, const sp_cut *cut) {
  sp_builder *b = p->b;
  sp_value core = sp_replica_id(b);
  if (p->replicas > 1)
    core = sp_binary(b, SP_FN_REM, core, sp_int_scalar(b, SP_I32, p->mesh.cores));
  if (cut != p->mesh.all)
    core = element_at(b, sp_constant_from(b, &SP_TYPE(SP_I32, p->mesh.cores), cut->part_of), core);
  return sp_convert(b, core, SP_I64);
}

// It is computed once, in the program's body.
static sp_value part_number(sp_partitioner *p, const sp_cut *cut) {
  if (!cut) return number(p->b, 0);
  size_t size = (size_t)p->mesh.cores * sizeof *cut->part_of;
  sp_value part = sp_map_get(&p->part_numbers, cut->part_of, size);
  if (part) return part;
  sp_place inner = sp_go_to(p, (sp_place){0});
  part = work_out_part(p, cut);
  sp_go_to(p, inner);
  if (!sp_map_put(&p->part_numbers, &p->mesh.arena, cut->part_of, size, part))
    sp_fail_with(p->b, sp_out_of_memory());
  return part;
}

sp_value sp_part_times(sp_partitioner *p, const sp_cut *cut, int64_t pace) {
  return sp_mul(p->b, part_number(p, cut), number(p->b, pace));
}

sp_value sp_look_up_part(sp_partitioner *p, const sp_cut *cut, const int64_t *by_part) {
  int same = 1;
  while (same < sp_parts(cut) && by_part[same] == by_part[0]) same++;
  if (same == sp_parts(cut)) return number(p->b, by_part[0]);
  return element_at(p->b, sp_int_vector(p->b, SP_I64, sp_parts(cut), by_part), part_number(p, cut));
}

sp_value sp_reframe(sp_builder *b, sp_value x, int axis, int64_t start, int64_t size) {
  int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0};
  low[axis] = -start;
  high[axis] = start + size - x->type.dims[axis];
  if (low[axis] <= 0 && high[axis] <= 0) return sp_slice_axis(b, x, axis, start, size);
  return sp_pad(b, x, sp_scalar(b, x->type.dtype, 0), low, high, NULL);
}

sp_value sp_slice_from(sp_builder *b, sp_value x, int axis, sp_value start, int64_t size) {
  if (start->op == SP_OP_CONSTANT)
    return sp_slice_axis(b, x, axis, sp_tensor_int(start->value, 0), size);
  sp_type part = x->type;
  part.dims[axis] = size;
  sp_value starts = sp_reframe(b, sp_reshape(b, start, &SP_TYPE(0, 1)), 0, -axis, part.rank);
  return sp_dynamic_slice(b, x, starts, part.dims);
}

sp_value sp_keep_inside(sp_builder *b, sp_value x, int axis, sp_value first, int64_t length,
                        sp_value fill) {
  sp_value places = sp_add(b, sp_iota(b, &SP_TYPE(SP_I64, x->type.dims[axis]), 0), first);
  sp_value inside = sp_between(b, places, number(b, 0), number(b, length - 1));
  return sp_select(b, sp_broadcast_in(b, inside, &x->type, &axis), x, fill);
}

sp_value sp_identity_of(sp_builder *b, sp_function function, sp_dtype dtype) {
  _Alignas(8) char element[8] = {0};
  sp_store_identity(function, dtype, element);
  return sp_constant_from(b, &SP_SCALAR(dtype), element);
}

sp_value sp_mask_padding(sp_partitioner *p, const sp_tiled *x, sp_axes axes, sp_function function) {
  sp_value tile = x->tile;
  for (int axis = 0; axis < x->whole.rank && !sp_failed(p->b); axis++) {
    const sp_cut *cut = x->held.spread.axes[axis];
    if (!(axes >> axis & 1) || x->whole.dims[axis] % sp_parts(cut) == 0) continue;
    tile = sp_keep_inside(p->b, tile, axis, sp_part_times(p, cut, tile->type.dims[axis]),
                          x->whole.dims[axis], sp_identity_of(p->b, function, x->whole.dtype));
  }
  return tile;
}

sp_value sp_contribute_if(sp_builder *b, sp_value condition, sp_value x, sp_function function) {
  // Adding 0 would turn -0 into 0.
  sp_value nothing = function == SP_FN_ADD ? sp_scalar(b, x->type.dtype, -0.0)
                                           : sp_identity_of(b, function, x->type.dtype);
  return sp_select(b, condition, x, nothing);
}

sp_value sp_contribute_once(sp_partitioner *p, const sp_cut *cut, sp_value x,
                            sp_function function) {
  if (!cut) return x;
  return sp_contribute_if(p->b, sp_equal(p->b, part_number(p, cut), number(p->b, 0)), x, function);
}
