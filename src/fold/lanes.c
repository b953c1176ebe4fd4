// Passing between the forms of a value.
#include "fold/folding.h"

sp_type sp_rows_type_of(const sp_folding *f, const sp_type *type) {
  if (!type->rank) return SP_TYPE(type->dtype, f->lanes);
  sp_type rows = *type;
  rows.dims[0] *= f->lanes;
  return rows;
}

sp_type sp_type_by_lane(const sp_folding *f, const sp_type *type) {
  sp_type stacked = SP_TYPE(type->dtype, f->lanes);
  for (int axis = 0; axis < type->rank; axis++) stacked.dims[stacked.rank++] = type->dims[axis];
  return stacked;
}

sp_value sp_emit_like(sp_builder *b, const sp_instr *instr, sp_type type, sp_value *operands) {
  sp_instr model = *instr;
  model.type = type;
  model.operands = operands;
  return sp_emit(b, &model);
}

sp_value sp_swap_middle(sp_builder *b, sp_value x, int64_t outer, int64_t first, int64_t second,
                        int64_t inner) {
  x = sp_reshape(b, x, &SP_TYPE(0, outer, first, second, inner));
  return sp_transpose(b, x, (int[]){0, 2, 1, 3});
}

// The stacked value whose lanes are all `shared`.
static sp_value spread_over_lanes(const sp_folding *f, sp_value shared) {
  sp_builder *b = f->b;
  if (shared->op == SP_OP_BROADCAST && shared->type.rank) {
    sp_value source = shared->operands[0];
    sp_type rows = sp_rows_type_of(f, &shared->type);
    if (!source->type.rank || shared->attrs.map[0] || source->type.dims[0] == 1)
      return sp_broadcast_in(b, source, &rows, shared->attrs.map);
  }
  if (shared->type.rank == SP_MAX_RANK)
    shared = sp_reshape(b, shared, &SP_TYPE(0, sp_type_elements(&shared->type)));
  sp_type stacked = sp_type_by_lane(f, &shared->type);
  return sp_broadcast_to(b, shared, &stacked);
}

sp_value *sp_define_each(const sp_folding *f, const sp_instr *x) {
  return f->values[x->id].each = SP_SCRATCH(f->b, sp_value, f->lanes);
}

// Each of the next two works in the block that defines x, so that all of x's users can share the
// outcome, and no loop repeats the work.
static void join_lanes(const sp_folding *f, const sp_instr *x) {
  sp_builder *b = f->b;
  sp_lane_values *values = &f->values[x->id];
  sp_value *parts = SP_SCRATCH(b, sp_value, f->lanes);
  if (!parts) return;
  sp_block *inner = b->block;
  b->block = values->block;
  for (int lane = 0; lane < f->lanes; lane++)
    parts[lane] = sp_reshape(b, values->each[lane], x->type.rank ? &x->type : &SP_TYPE(0, 1));
  values->whole = sp_concat(b, parts, f->lanes, 0);
  b->block = inner;
}

static void part_lanes(const sp_folding *f, const sp_instr *x) {
  sp_builder *b = f->b;
  sp_block *inner = b->block;
  b->block = f->values[x->id].block;
  sp_value rows = sp_as_rows(f, x), *each = sp_define_each(f, x);
  int64_t count = x->type.rank ? x->type.dims[0] : 1;
  for (int lane = 0; each && lane < f->lanes; lane++)
    each[lane] = sp_reshape(b, sp_slice_axis(b, rows, 0, lane * count, count), &x->type);
  b->block = inner;
}

static sp_value stacked_as(const sp_folding *f, const sp_instr *x, sp_type shape) {
  const sp_lane_values *values = &f->values[x->id];
  if (!sp_failed(f->b) && !values->whole) join_lanes(f, x);
  if (!values->whole) return sp_fail_with(f->b, NULL);
  sp_value stacked = sp_is_shared(f, x) ? spread_over_lanes(f, values->whole) : values->whole;
  return sp_reshape(f->b, stacked, &shape);
}

sp_value sp_as_rows(const sp_folding *f, const sp_instr *x) {
  return stacked_as(f, x, sp_rows_type_of(f, &x->type));
}

sp_value sp_by_lane(const sp_folding *f, const sp_instr *x) {
  return stacked_as(f, x, sp_type_by_lane(f, &x->type));
}

sp_value sp_lane_of(const sp_folding *f, const sp_instr *x, int lane) {
  const sp_lane_values *values = &f->values[x->id];
  if (sp_failed(f->b)) return sp_fail_with(f->b, NULL);
  if (values->copy) return values->copy;
  if (sp_is_shared(f, x)) return values->whole;
  if (!values->each) part_lanes(f, x);
  return values->each ? values->each[lane] : sp_fail_with(f->b, NULL);
}

sp_value sp_joined_along(const sp_folding *f, const sp_instr *x, int axis) {
  sp_type type = x->type;
  sp_value joined =
      sp_swap_middle(f->b, sp_as_rows(f, x), 1, f->lanes, sp_type_span(&type, 0, axis),
                     sp_type_span(&type, axis, type.rank));
  type.dims[axis] *= f->lanes;
  return sp_reshape(f->b, joined, &type);
}

sp_value sp_stack_parts(const sp_folding *f, sp_value joined, const sp_type *type, int axis) {
  return sp_swap_middle(f->b, joined, 1, sp_type_span(type, 0, axis), f->lanes,
                        sp_type_span(type, axis, type->rank));
}
