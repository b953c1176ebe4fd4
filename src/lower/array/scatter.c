// Ops that write into a tensor at given indices. A row's variant is its combining function.
#include "lower/array/indices.h"
#include "lower/array/tables.h"

// The combining function. For flags, as in TensorFlow, adding is `or`.
static sp_function combiner(const sp_call *call, sp_value x) {
  sp_function function = (sp_function)sp_variant(call);
  return x->type.dtype == SP_BOOL && function == SP_FN_ADD ? SP_FN_OR : function;
}

// The shape of the updates for indices[X...] that each fix `depth` axes of x.
static sp_type updates_shape(sp_builder *b, sp_value x, int depth, sp_value indices, int rank) {
  sp_type shape = SP_SCALAR(x->type.dtype);
  sp_append_dims(b, &shape, &indices->type, 0, rank);
  sp_append_dims(b, &shape, &x->type, depth, x->type.rank);
  return shape;
}

// ---- By points ----

static sp_value scatter_points(sp_builder *b, const sp_call *call, sp_value x, int first_input) {
  sp_value points = sp_indices_input(call, first_input), updates = sp_input(call, first_input + 1);
  if (!sp_require_min_rank(b, points, 1, "the indices")) return x;
  if (!sp_type_elements(&points->type) && !sp_type_elements(&updates->type)) return x;

  int last = points->type.rank - 1;
  int64_t depth = points->type.dims[last];
  if (!sp_require(b, depth <= x->type.rank,
                  "each index has %" PRId64 " coordinates, but the tensor has rank %d", depth,
                  x->type.rank))
    return x;
  sp_type shape = updates_shape(b, x, (int)depth, points, last);
  if (updates->type.rank == 0) updates = sp_broadcast_to(b, updates, &shape);
  if (!sp_require_dims(b, updates, &shape, "the updates")) return x;
  if (!sp_ignores_bad_points(call)) sp_check_points(call, points, &x->type);
  return sp_scatter(b, combiner(call, x), x, points, updates);
}

static void lower_scatter_nd(sp_builder *b, sp_call *call) {
  sp_type type = sp_shape_input(call, 2, sp_attr_type(call->node, "T"));
  sp_set_output(call, 0, scatter_points(b, call, sp_blank(b, &type), 0));
}

static void lower_tensor_scatter(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, scatter_points(b, call, sp_input(call, 0), 1));
}

static void lower_variable_scatter_nd(sp_builder *b, sp_call *call) {
  sp_write_variable(call, 0, scatter_points(b, call, sp_read_variable(call, 0), 1));
  sp_forward_reference(call);
}

// ---- By rows ----

static sp_value scatter_rows(sp_builder *b, const sp_call *call, sp_value x, sp_value rows) {
  sp_value updates = sp_input(call, 2);
  if (!sp_require_min_rank(b, x, 1, "the tensor to update")) return x;
  sp_type shape = updates_shape(b, x, 1, rows, rows->type.rank);
  if (updates->type.rank == 0) updates = sp_broadcast_to(b, updates, &shape);
  if (!sp_require_dims(b, updates, &shape, "the updates")) return x;
  sp_check_indices(call, rows, 0, x->type.dims[0], "indices");
  return sp_put(b, combiner(call, x), x, rows, updates);
}

static void check_divisors(sp_builder *b, sp_value divisors) {
  const sp_tensor *known = sp_require_constant(b, divisors, "the updates");
  for (int64_t i = 0, count = known ? sp_type_elements(&known->type) : 0; i < count; i++)
    if (!sp_require(b, sp_tensor_int(known, i) != 0, "integer division by zero")) return;
}

static void lower_variable_scatter(sp_builder *b, sp_call *call) {
  sp_value updates = sp_input(call, 2);
  if (sp_on_host(call) && sp_variant(call) == SP_FN_DIV &&
      sp_dtype_in(updates->type.dtype, SP_INTEGERS))
    check_divisors(b, updates);
  sp_value rows = sp_indices_input(call, 1);
  sp_write_variable(call, 0, scatter_rows(b, call, sp_read_variable(call, 0), rows));
  sp_forward_reference(call);
}

// Row numbers wrap around here.
static void lower_inplace(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), rows = sp_input(call, 1);
  if (!sp_require_min_rank(b, x, 1, "x") || !sp_require_rank(b, rows, 1, "i")) return;
  if (x->type.dims[0] > 0) {
    sp_value count = sp_int_scalar(b, SP_I64, x->type.dims[0]);
    rows = sp_binary(b, SP_FN_REM, sp_convert(b, rows, SP_I64), count);
    x = scatter_rows(b, call, x, sp_binary(b, SP_FN_REM, sp_add(b, rows, count), count));
  }
  sp_set_output(call, 0, x);
}

// ---- Building a tensor from its parts ----

// One more than the largest index.
static int64_t stitched_length(sp_builder *b, sp_value indices) {
  const sp_tensor *known = sp_require_constant(b, indices, "the indices, which decide the size,");
  int64_t length = 0;
  for (int64_t i = 0, count = known ? known->type.dims[0] : 0; i < count; i++) {
    int64_t index = sp_tensor_int(known, i);
    if (!sp_require(b, index >= 0, "the index %" PRId64 " is negative", index)) return 0;
    length = sp_max_i64(length, sp_saturating_add(index, 1));
  }
  return length;
}

static void lower_dynamic_stitch(sp_builder *b, sp_call *call) {
  int count = sp_input_count(call) / 2;
  if (!sp_require(b, count > 0, "there is nothing to stitch")) return;
  sp_value *indices = sp_inputs(call, 0, count), *data = sp_inputs(call, count, count);
  if (!indices || !data) return;
  sp_type row = SP_SCALAR(data[0]->type.dtype);
  sp_append_dims(b, &row, &data[0]->type, indices[0]->type.rank, data[0]->type.rank);
  for (int i = 0; i < count; i++) {
    sp_type shape = indices[i]->type;
    int rank = shape.rank;
    sp_append_dims(b, &shape, &row, 0, row.rank);
    if (!sp_require_dims(b, data[i], &shape, "the data for each tensor of indices")) return;
    indices[i] = sp_merge_leading_axes(b, indices[i], rank);
    data[i] = sp_merge_leading_axes(b, data[i], rank);
  }
  sp_value rows = sp_concat(b, indices, count, 0);
  sp_type merged = row;
  sp_insert_dim(b, &merged, 0, stitched_length(b, rows));
  sp_set_output(call, 0,
                sp_put(b, SP_FN_REPLACE, sp_blank(b, &merged), rows, sp_concat(b, data, count, 0)));
}

static void check_points_rise(sp_builder *b, sp_value points) {
  const sp_tensor *known = sp_require_constant(b, points, "sparse_indices");
  if (!known) return;
  int64_t depth = known->type.dims[1];
  for (int64_t i = 1; i < known->type.dims[0]; i++) {
    int64_t difference = 0;
    for (int64_t at = i * depth; at < (i + 1) * depth && !difference; at++)
      difference = sp_tensor_int(known, at) - sp_tensor_int(known, at - depth);
    if (!sp_require(b, difference > 0, "indices[%" PRId64 "] is %s", i,
                    difference ? "out of order; sort them with tf.sparse.reorder" : "repeated"))
      return;
  }
}

static void lower_sparse_to_dense(sp_builder *b, sp_call *call) {
  sp_value points = sp_indices_input(call, 0), values = sp_input(call, 2);
  sp_type shape = sp_shape_input(call, 1, values->type.dtype);
  for (int rank = points->type.rank; rank < 2; rank++) points = sp_insert_axis(b, points, rank);
  sp_type listed = SP_TYPE(values->type.dtype, points->type.dims[0]);
  if (values->type.rank == 0) values = sp_broadcast_to(b, values, &listed);
  if (!sp_require_dims(b, points, &SP_TYPE(SP_I64, listed.dims[0], shape.rank), "sparse_indices") ||
      !sp_require_dims(b, values, &listed, "sparse_values"))
    return;
  sp_check_points(call, points, &shape);
  if (sp_on_host(call) && sp_attr_bool(call->node, "validate_indices"))
    check_points_rise(b, points);
  sp_value dense = sp_broadcast_to(b, sp_one_element_input(call, 3, "default_value"), &shape);
  sp_set_output(call, 0, sp_scatter(b, SP_FN_REPLACE, dense, points, values));
}

const sp_op sp_scatter_ops[] = {
    {"ScatterNd", lower_scatter_nd, SP_FN_ADD},
    {"ScatterNdNonAliasingAdd", lower_tensor_scatter, SP_FN_ADD},
    {"TensorScatterUpdate", lower_tensor_scatter, SP_FN_REPLACE},
    {"TensorScatterAdd", lower_tensor_scatter, SP_FN_ADD},
    {"TensorScatterSub", lower_tensor_scatter, SP_FN_SUB},
    {"TensorScatterMin", lower_tensor_scatter, SP_FN_MIN},
    {"TensorScatterMax", lower_tensor_scatter, SP_FN_MAX},
    {"ResourceScatterNdUpdate", lower_variable_scatter_nd, SP_FN_REPLACE},
    {"ResourceScatterNdAdd", lower_variable_scatter_nd, SP_FN_ADD},
    {"ResourceScatterNdSub", lower_variable_scatter_nd, SP_FN_SUB},
    {"ResourceScatterNdMin", lower_variable_scatter_nd, SP_FN_MIN},
    {"ResourceScatterNdMax", lower_variable_scatter_nd, SP_FN_MAX},
    {"ResourceScatterUpdate", lower_variable_scatter, SP_FN_REPLACE},
    {"ResourceScatterAdd", lower_variable_scatter, SP_FN_ADD},
    {"ResourceScatterSub", lower_variable_scatter, SP_FN_SUB},
    {"ResourceScatterMul", lower_variable_scatter, SP_FN_MUL},
    {"ResourceScatterDiv", lower_variable_scatter, SP_FN_DIV},
    {"ResourceScatterMin", lower_variable_scatter, SP_FN_MIN},
    {"ResourceScatterMax", lower_variable_scatter, SP_FN_MAX},
    {"ScatterNdUpdate", lower_variable_scatter_nd, SP_FN_REPLACE},
    {"ScatterNdAdd", lower_variable_scatter_nd, SP_FN_ADD},
    {"ScatterNdSub", lower_variable_scatter_nd, SP_FN_SUB},
    {"ScatterNdMin", lower_variable_scatter_nd, SP_FN_MIN},
    {"ScatterNdMax", lower_variable_scatter_nd, SP_FN_MAX},
    {"ScatterUpdate", lower_variable_scatter, SP_FN_REPLACE},
    {"ScatterAdd", lower_variable_scatter, SP_FN_ADD},
    {"ScatterSub", lower_variable_scatter, SP_FN_SUB},
    {"ScatterMul", lower_variable_scatter, SP_FN_MUL},
    {"ScatterDiv", lower_variable_scatter, SP_FN_DIV},
    {"ScatterMin", lower_variable_scatter, SP_FN_MIN},
    {"ScatterMax", lower_variable_scatter, SP_FN_MAX},
    {"InplaceUpdate", lower_inplace, SP_FN_REPLACE},
    {"InplaceAdd", lower_inplace, SP_FN_ADD},
    {"InplaceSub", lower_inplace, SP_FN_SUB},
    {"DynamicStitch", lower_dynamic_stitch},
    {"ParallelDynamicStitch", lower_dynamic_stitch},
    {"SparseToDense", lower_sparse_to_dense},
    {0},
};
