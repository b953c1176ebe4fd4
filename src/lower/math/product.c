// Products of matrices and of vectors.
#include "lower/math/formula.h"
#include "lower/math/tables.h"

// An operand of a product: matrices in the last two axes, which may be stored transposed.
typedef struct factor {
  sp_value value;
  bool transposed;
} factor;

// The product is computed in the result's type.
static factor factor_input(sp_builder *b, const sp_call *call, int index, const char *flag) {
  sp_value value = sp_convert(b, sp_input(call, index), call->node->output_types[0]);
  return (factor){value, sp_attr_bool(call->node, flag)};
}

static int64_t rows(factor f) { return f.value->type.dims[f.value->type.rank - 2 + f.transposed]; }
static int64_t columns(factor f) {
  return f.value->type.dims[f.value->type.rank - 1 - f.transposed];
}

static bool require_conformable(sp_builder *b, factor x, factor y) {
  if (columns(x) == rows(y)) return !sp_failed(b);
  return sp_require(b, false, "cannot multiply %s%s by %s%s: the inner sizes differ",
                    sp_type_text(&x.value->type).text, x.transposed ? " transposed" : "",
                    sp_type_text(&y.value->type).text, y.transposed ? " transposed" : "");
}

static void lower_mat_mul(sp_builder *b, sp_call *call) {
  factor x = factor_input(b, call, 0, "transpose_a"), y = factor_input(b, call, 1, "transpose_b");
  if (!sp_require_rank(b, x.value, 2, "the left matrix") ||
      !sp_require_rank(b, y.value, 2, "the right matrix") || !require_conformable(b, x, y))
    return;
  sp_set_output(call, 0, sp_dot(b, x.value, y.value, x.transposed, y.transposed));
}

static sp_type batch_of(factor f) {
  sp_type batch = f.value->type;
  batch.rank -= 2;
  return batch;
}

static sp_type with_matrices(sp_type batch, int64_t height, int64_t width) {
  batch.dims[batch.rank++] = height;
  batch.dims[batch.rank++] = width;
  return batch;
}

// With one right matrix, the rows of the whole batch make one tall left matrix.
static sp_value times_one_matrix(sp_builder *b, factor x, factor y, const sp_type *batch) {
  int rank = x.value->type.rank;
  sp_value left = x.value;
  if (x.transposed) {
    int order[SP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) order[axis] = axis;
    order[rank - 2] = rank - 1;
    order[rank - 1] = rank - 2;
    left = sp_transpose(b, left, order);
  }
  left = sp_reshape(b, left, &SP_TYPE(0, sp_type_elements(batch) * rows(x), columns(x)));
  const int64_t *stored = y.value->type.dims + y.value->type.rank - 2;
  sp_value right = sp_reshape(b, y.value, &SP_TYPE(0, stored[0], stored[1]));
  sp_type result = with_matrices(*batch, rows(x), columns(y));
  return sp_reshape(b, sp_dot(b, left, right, false, y.transposed), &result);
}

static sp_value broadcast_batch(sp_builder *b, sp_value x, const sp_type *batch) {
  const int64_t *stored = x->type.dims + x->type.rank - 2;
  sp_type shape = with_matrices(*batch, stored[0], stored[1]);
  return sp_broadcast_to(b, x, &shape);
}

enum { EQUAL_BATCHES, BROADCAST_BATCHES };

static void lower_batch_mat_mul(sp_builder *b, sp_call *call) {
  factor x = factor_input(b, call, 0, "adj_x"), y = factor_input(b, call, 1, "adj_y");
  if (x.transposed) x.value = sp_conjugate(b, x.value);
  if (y.transposed) y.value = sp_conjugate(b, y.value);
  if (!sp_require(b, x.value->type.rank >= 2 && y.value->type.rank >= 2,
                  "both operands need at least 2 axes, but they have %d and %d", x.value->type.rank,
                  y.value->type.rank) ||
      !require_conformable(b, x, y))
    return;

  sp_type x_batch = batch_of(x), y_batch = batch_of(y);
  sp_require(b, sp_variant(call) == BROADCAST_BATCHES || sp_same_dims(&x_batch, &y_batch),
             "the operands' batch sizes differ; BatchMatMulV2 would broadcast them");
  sp_type batch = sp_broadcast_types(b, &x_batch, &y_batch);
  if (sp_failed(b)) return;
  if (sp_type_elements(&y_batch) == 1 && sp_type_elements(&x_batch) != 1) {
    sp_set_output(call, 0, times_one_matrix(b, x, y, &batch));
    return;
  }
  sp_value left = broadcast_batch(b, x.value, &batch), right = broadcast_batch(b, y.value, &batch);
  sp_set_output(call, 0, sp_dot(b, left, right, x.transposed, y.transposed));
}

static void lower_cross(sp_builder *b, sp_call *call) {
  sp_value u = sp_input(call, 0), v = sp_input_like(b, call, 1, u);
  int last = u->type.rank - 1;
  if (!sp_require(b, last >= 0 && u->type.dims[last] == 3,
                  "a cross product needs a last axis of size 3, not %s",
                  sp_type_text(&u->type).text))
    return;
  sp_value us[3], vs[3], product[3];
  for (int i = 0; i < 3; i++) {
    us[i] = sp_slice_axis(b, u, last, i, 1);
    vs[i] = sp_slice_axis(b, v, last, i, 1);
  }
  for (int i = 0; i < 3; i++) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    product[i] = sp_sub(b, sp_mul(b, us[j], vs[k]), sp_mul(b, us[k], vs[j]));
  }
  sp_set_output(call, 0, sp_concat(b, product, 3, last));
}

const sp_op sp_product_ops[] = {
    {"BatchMatMul", lower_batch_mat_mul, EQUAL_BATCHES},
    {"BatchMatMulV2", lower_batch_mat_mul, BROADCAST_BATCHES},
    {"BatchMatMulV3", lower_batch_mat_mul, BROADCAST_BATCHES},
    {"Cross", lower_cross},
    {"MatMul", lower_mat_mul},
    {"SparseMatMul", lower_mat_mul},
    {0},
};
