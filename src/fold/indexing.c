// Gathers, scatters and dynamic slices, for all lanes at once.
#include "fold/folding.h"

// Signed and at least 32 bits wide, so that lanes and offsets fit. What is out of range stays so.
static sp_value widened(sp_builder *b, sp_value indices, const sp_type *indexed) {
  sp_dtype dtype = indices->type.dtype;
  if (dtype == SP_U64) indices = sp_min(b, indices, sp_int_scalar(b, SP_U64, INT64_MAX));
  bool is_narrow = dtype == SP_I32 || sp_dtype_size(dtype) < 4;
  return sp_convert(b, indices,
                    is_narrow && sp_type_elements(indexed) <= INT32_MAX ? SP_I32 : SP_I64);
}

// Here and in scatter_by_lane, the indices have a lane axis.
static sp_value gather_by_lane(const sp_folding *f, const sp_instr *x, sp_value indices, int axis,
                               const sp_type *result) {
  if (!sp_is_shared(f, x)) return sp_gather(f->b, sp_by_lane(f, x), indices, axis + 1, 1);
  return sp_stack_parts(f, sp_gather(f->b, sp_lane_of(f, x, 0), indices, axis, 0), result, axis);
}

static sp_value scatter_by_lane(const sp_folding *f, sp_function combine, const sp_instr *x,
                                sp_value indices, const sp_instr *updates) {
  sp_builder *b = f->b;
  if (sp_failed(b)) return indices;
  sp_type column = indices->type;
  column.dims[column.rank - 1] = 1;
  indices = sp_concat(b, (sp_value[]){sp_iota(b, &column, 0), indices}, 2, column.rank - 1);
  return sp_scatter(b, combine, sp_by_lane(f, x), indices, sp_by_lane(f, updates));
}

static sp_value stack_gather(const sp_folding *f, const sp_instr *gather) {
  sp_builder *b = f->b;
  const sp_instr *x = gather->operands[0], *indices = gather->operands[1];
  int axis = gather->attrs.axis, batch_rank = gather->attrs.batch_rank;
  if (batch_rank) return sp_gather(b, sp_as_rows(f, x), sp_as_rows(f, indices), axis, batch_rank);
  if (sp_is_shared(f, indices)) {
    sp_value points = sp_lane_of(f, indices, 0);
    return sp_gather(b, axis ? sp_as_rows(f, x) : sp_by_lane(f, x), points, axis ? axis : 1, 0);
  }
  if (sp_is_shared(f, x) && !axis && indices->type.rank > 1)
    return sp_gather(b, sp_lane_of(f, x, 0), sp_as_rows(f, indices), 0, 0);
  return gather_by_lane(f, x, sp_by_lane(f, indices), axis, &gather->type);
}

// The indices in x of each lane's box, along all but the last axes that it fills.
static sp_value box_indices(const sp_folding *f, const sp_type *x, const sp_type *box,
                            const sp_instr *starts) {
  sp_builder *b = f->b;
  int depth = x->rank;
  while (depth > 1 && box->dims[depth - 1] == x->dims[depth - 1]) depth--;
  sp_value first = widened(b, sp_slice_axis(b, sp_by_lane(f, starts), 1, 0, depth), x);
  sp_dtype dtype = first->type.dtype;
  sp_type grid = SP_TYPE(dtype, f->lanes);
  int64_t latest[SP_MAX_RANK];
  for (int axis = 0; axis < depth; axis++) {
    latest[axis] = x->dims[axis] - box->dims[axis];
    grid.dims[grid.rank++] = box->dims[axis];
  }
  first = sp_min(b, sp_max(b, first, sp_int_scalar(b, dtype, 0)),
                 sp_int_vector(b, dtype, depth, latest));

  sp_value offsets[SP_MAX_RANK];
  grid.dims[grid.rank++] = 1;
  for (int axis = 0; axis < depth; axis++) offsets[axis] = sp_iota(b, &grid, axis + 1);
  grid.dims[depth + 1] = depth;
  return sp_add(b, sp_concat(b, offsets, depth, depth + 1),
                sp_broadcast_in(b, first, &grid, (int[]){0, depth + 1}));
}

static sp_value stack_dynamic_box(const sp_folding *f, const sp_instr *instr) {
  sp_builder *b = f->b;
  bool updates = instr->op == SP_OP_DYNAMIC_UPDATE_SLICE;
  const sp_instr *x = instr->operands[0], *starts = instr->operands[1 + updates];
  const sp_instr *box = updates ? instr->operands[1] : instr;
  if (!x->type.rank) return sp_as_rows(f, updates ? box : x);
  if (sp_is_shared(f, starts)) {
    sp_value zero = sp_full(b, &SP_TYPE(starts->type.dtype, 1), 0);
    sp_value first = sp_concat(b, (sp_value[]){zero, sp_lane_of(f, starts, 0)}, 2, 0);
    if (updates) return sp_dynamic_update_slice(b, sp_by_lane(f, x), sp_by_lane(f, box), first);
    sp_type type = sp_type_by_lane(f, &box->type);
    return sp_dynamic_slice(b, sp_by_lane(f, x), first, type.dims);
  }
  // As when each core takes its tile: the compiler will see plain slices.
  if (f->lanes <= SP_FEW_LANES && sp_is_constant(sp_as_rows(f, starts))) return NULL;
  sp_value indices = box_indices(f, &x->type, &box->type, starts);
  return updates ? scatter_by_lane(f, SP_FN_REPLACE, x, indices, box)
                 : gather_by_lane(f, x, indices, 0, &box->type);
}

sp_value sp_stack_indexing(const sp_folding *f, const sp_instr *instr) {
  if (instr->op == SP_OP_GATHER) return stack_gather(f, instr);
  if (instr->op != SP_OP_SCATTER) return stack_dynamic_box(f, instr);
  const sp_instr *x = instr->operands[0];
  sp_value indices = widened(f->b, sp_by_lane(f, instr->operands[1]), &x->type);
  return scatter_by_lane(f, instr->attrs.function, x, indices, instr->operands[2]);
}
