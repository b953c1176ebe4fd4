// Ops that read a tensor at given indices.
#include "lower/array/indices.h"
#include "lower/array/tables.h"

enum { OF_TENSOR, OF_VARIABLE };

static sp_value params_input(const sp_call *call) {
  return sp_variant(call) == OF_VARIABLE ? sp_read_variable(call, 0) : sp_input(call, 0);
}

static int batch_rank_attr(sp_builder *b, const sp_call *call, sp_value indices) {
  const sp_attr *attr = sp_find_attr(call->node, "batch_dims");
  int64_t listed = attr ? attr->ints[0] : 0;
  int rank = indices->type.rank;
  if (!sp_require(b, listed >= -rank && listed <= rank,
                  "batch_dims is %" PRId64 " for indices of rank %d", listed, rank))
    return 0;
  return (int)(listed < 0 ? listed + rank : listed);
}

static void lower_gather(sp_builder *b, sp_call *call) {
  sp_value x = params_input(call), indices = sp_indices_input(call, 1);
  int batch_rank = batch_rank_attr(b, call, indices);
  if (!sp_require_min_rank(b, x, batch_rank + 1, "params")) return;
  int axis = sp_input_count(call) > 2 ? sp_checked_axis(b, sp_int_input(call, 2), x->type.rank)
                                      : batch_rank;
  if (!sp_require(b, axis >= batch_rank, "axis %d is one of the %d batch axes", axis, batch_rank))
    return;
  // TensorFlow looks at no index when the slices are empty.
  if (sp_type_span(&x->type, 0, axis) && sp_type_span(&x->type, axis + 1, x->type.rank))
    sp_check_indices(call, indices, 0, x->type.dims[axis], "indices");
  sp_set_output(call, 0, sp_take(b, x, indices, axis, batch_rank));
}

// Replaces with zeros the slices that were read from outside `space`.
static sp_value blank_bad_slices(sp_builder *b, sp_value slices, sp_value points,
                                 const sp_type *space) {
  int last = points->type.rank - 1;
  sp_value ends = sp_int_vector(b, points->type.dtype, points->type.dims[last], space->dims);
  sp_value inside =
      sp_and(b, sp_greater_equal(b, points, sp_int_like(b, points, 0)), sp_less(b, points, ends));
  inside = sp_reduce(b, SP_FN_AND, inside, 1U << last);
  for (int axis = last; axis < slices->type.rank; axis++) inside = sp_insert_axis(b, inside, axis);
  return sp_select(b, inside, slices, sp_blank(b, &slices->type));
}

static void lower_gather_nd(sp_builder *b, sp_call *call) {
  sp_value x = params_input(call), points = sp_indices_input(call, 1);
  if (!sp_require_min_rank(b, points, 1, "the indices")) return;
  int64_t depth = points->type.dims[points->type.rank - 1];
  if (!sp_require(b, depth <= x->type.rank,
                  "each index has %" PRId64 " coordinates, but params has rank %d", depth,
                  x->type.rank))
    return;
  bool lenient = sp_ignores_bad_points(call);
  if (!lenient) sp_check_points(call, points, &x->type);
  sp_value slices = sp_gather(b, x, points, 0, 0);
  sp_set_output(call, 0, lenient ? blank_bad_slices(b, slices, points, &x->type) : slices);
}

const sp_op sp_gather_ops[] = {
    {"Gather", lower_gather, OF_TENSOR},
    {"GatherV2", lower_gather, OF_TENSOR},
    {"ResourceGather", lower_gather, OF_VARIABLE},
    {"GatherNd", lower_gather_nd, OF_TENSOR},
    {"ResourceGatherNd", lower_gather_nd, OF_VARIABLE},
    {0},
};
