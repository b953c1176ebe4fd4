// Collectives between replicas.
#include "stablehlo/ops.h"

typedef struct {
  sp_hlo_writer *w;
  const char *groups; // As an attribute.
  int group_size;
} exchange;

static void put_groups(sp_text *text, const sp_groups *groups) {
  for (int group = 0; group < groups->count; group++) {
    sp_text_format(text, group ? "], [" : "dense<[[");
    for (int i = 0; i < groups->size; i++)
      sp_text_format(text, "%s%d", i ? ", " : "", groups->members[group * groups->size + i]);
  }
  sp_text_format(text, "]]> : tensor<%dx%dxi64>", groups->count, groups->size);
}

static sp_hlo all_gather(const exchange *e, sp_hlo x, int axis) {
  sp_type type = x.type;
  type.dims[axis] *= e->group_size;
  return sp_hlo_emit(e->w, "stablehlo.all_gather", &type, &x, 1,
                     "all_gather_dim = %d : i64, replica_groups = %s", axis, e->groups);
}

static sp_hlo all_to_all(const exchange *e, sp_hlo x, int axis, int concat_axis) {
  sp_type type = x.type;
  type.dims[axis] /= e->group_size;
  type.dims[concat_axis] *= e->group_size;
  return sp_hlo_emit(e->w, "stablehlo.all_to_all", &type, &x, 1,
                     "split_dimension = %d : i64, concat_dimension = %d : i64, "
                     "split_count = %d : i64, replica_groups = %s",
                     axis, concat_axis, e->group_size, e->groups);
}

// NCCL has no bitwise functions and no complex product, and may lose a NaN in a min or max.
static bool is_combined_in_transit(sp_function function, sp_dtype dtype) {
  if (function == SP_FN_MIN || function == SP_FN_MAX) return sp_dtype_in(dtype, SP_INTEGERS);
  return function == SP_FN_ADD;
}

static sp_hlo combine_in_transit(const exchange *e, const sp_instr *instr, sp_hlo x) {
  bool scatters = instr->op == SP_OP_REDUCE_SCATTER;
  x = sp_hlo_widen(e->w, x);
  sp_hlo result = {.type = sp_retyped(&instr->type, x.type.dtype)};
  sp_hlo_op op = {scatters ? "stablehlo.reduce_scatter" : "stablehlo.all_reduce", &x, 1, &result,
                  1};
  sp_hlo_open(e->w, &op);
  sp_hlo_combiner(e->w, &op, instr->attrs.function, x.type.dtype);
  if (scatters)
    sp_hlo_close(e->w, &op, "scatter_dimension = %d : i64, replica_groups = %s", instr->attrs.axis,
                 e->groups);
  else sp_hlo_close(e->w, &op, "replica_groups = %s", e->groups);
  return sp_hlo_convert(e->w, result, instr->type.dtype);
}

static sp_hlo combine_on_arrival(const exchange *e, const sp_instr *instr, sp_hlo x) {
  const sp_type *type = &instr->type;
  int axis = instr->attrs.axis;
  sp_hlo parts; // Axis 1 counts the members.
  if (instr->op == SP_OP_ALL_REDUCE) {
    parts = all_gather(e, sp_hlo_reshape(e->w, x, &SP_TYPE(0, 1, 1, sp_type_elements(type))), 1);
  } else {
    sp_type cut = SP_TYPE(0, sp_type_span(type, 0, axis), e->group_size,
                          sp_type_span(type, axis, type->rank));
    parts = all_to_all(e, sp_hlo_reshape(e->w, x, &cut), 1, 1);
  }
  return sp_hlo_reshape(e->w, sp_hlo_reduce(e->w, instr->attrs.function, parts, 1u << 1), type);
}

static sp_hlo communicate(const exchange *e, const sp_instr *instr, sp_hlo x) {
  const sp_attributes *attrs = &instr->attrs;
  switch (instr->op) {
  case SP_OP_ALL_GATHER: return all_gather(e, x, attrs->axis);
  case SP_OP_ALL_TO_ALL: return all_to_all(e, x, attrs->axis, attrs->concat_axis);
  case SP_OP_PERMUTE:
    return sp_hlo_emit(e->w, "stablehlo.collective_permute", &x.type, &x, 1,
                       "source_target_pairs = %s", e->groups);
  default:
    return is_combined_in_transit(attrs->function, x.type.dtype) ? combine_in_transit(e, instr, x)
                                                                 : combine_on_arrival(e, instr, x);
  }
}

sp_hlo sp_hlo_collective(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in) {
  const sp_groups *groups = &instr->attrs.groups;
  if (!groups->count) return sp_hlo_full(w, &instr->type, 0); // A permute without pairs.
  if (groups->size == 1) return in[0];
  sp_text attribute = {0};
  put_groups(&attribute, groups);
  sp_hlo result =
      communicate(&(exchange){w, sp_text_string(&attribute), groups->size}, instr, in[0]);
  w->text->failed |= attribute.failed;
  sp_text_free(&attribute);
  return result;
}
