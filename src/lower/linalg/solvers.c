// Cholesky, triangular solves, and everything that Gaussian elimination gives.
#include <math.h>

#include "lower/linalg/matrix.h"
#include "lower/linalg/tables.h"

// ---- Cholesky. It reads the lower triangle, and gives NaN where a matrix is not definite. ----

static void cholesky_step(sp_builder *b, sp_value j, sp_value *state, const void *context) {
  (void)context;
  sp_value rest = state[0], column = sp_line(b, rest, COLUMNS, j);
  sp_value root =
      sp_convert(b, sp_sqrt(b, sp_real_part(b, sp_line(b, column, ROWS, j))), rest->type.dtype);
  column =
      sp_only_if(b, sp_greater_equal(b, sp_index_along(b, rest, ROWS), j), sp_div(b, column, root));
  state[0] = sp_sub(b, rest, sp_mul(b, column, sp_adjoint(b, column)));
  state[1] = sp_with_line(b, state[1], COLUMNS, j, column);
}

static void lower_cholesky(sp_builder *b, sp_call *call) {
  sp_value a = sp_as_square_stack(b, sp_input(call, 0)), state[] = {a, sp_full_like(b, a, 0)};
  sp_repeat(b, sp_rows(a), state, 2, cholesky_step, NULL);
  sp_value factor = state[1];
  sp_value failed =
      sp_reduce(b, SP_FN_OR, sp_is_nan(b, factor), sp_axis_bit(ROWS) | sp_axis_bit(COLUMNS));
  sp_value is_lower =
      sp_greater_equal(b, sp_index_along(b, a, ROWS), sp_index_along(b, a, COLUMNS));
  sp_value spoilt = sp_and(b, sp_broadcast_in(b, failed, &a->type, (int[]){0}), is_lower);
  sp_set_batch_output(call, 0, sp_select(b, spoilt, sp_number(b, a, NAN), factor),
                      sp_input(call, 0));
}

// ---- Triangular solve ----

static void substitution_step(sp_builder *b, sp_value j, sp_value *state, const void *context) {
  (void)context;
  sp_value column = sp_line(b, state[0], COLUMNS, j), rest = state[1];
  sp_value solved = sp_div(b, sp_line(b, rest, ROWS, j), sp_line(b, column, ROWS, j));
  sp_value is_later = sp_greater(b, sp_index_along(b, rest, ROWS), j);
  rest = sp_select(b, is_later, sp_sub(b, rest, sp_mul(b, column, solved)), rest);
  state[1] = sp_with_line(b, rest, ROWS, j, solved);
}

// `x` with the batch axes that it and `other` broadcast to.
static sp_value with_common_batch(sp_builder *b, sp_value x, sp_value other) {
  sp_type batch = other->type;
  if (!sp_require(b, batch.rank >= 2, "the operands must be matrices")) return x;
  batch.dims[batch.rank - 2] = batch.dims[batch.rank - 1] = 1;
  batch = sp_broadcast_types(b, &x->type, &batch);
  return sp_broadcast_to(b, x, &batch);
}

static bool require_same_rows(sp_builder *b, sp_value a, sp_value rhs) {
  return sp_require(b, a->type.dims[0] == rhs->type.dims[0] && sp_rows(a) == sp_rows(rhs),
                    "the right-hand sides must have the matrices' batch shape and number of rows");
}

static void lower_triangular_solve(sp_builder *b, sp_call *call) {
  sp_value batch = with_common_batch(b, sp_input(call, 1), sp_input(call, 0));
  sp_value a = sp_as_square_stack(b, with_common_batch(b, sp_input(call, 0), sp_input(call, 1)));
  sp_value rhs = sp_as_stack(b, batch);
  if (!require_same_rows(b, a, rhs)) return;
  bool adjoint = sp_attr_bool(call->node, "adjoint");
  if (adjoint) a = sp_adjoint(b, a);
  // An upper triangle is a lower one read backwards.
  sp_axes rows = sp_attr_bool(call->node, "lower") == adjoint ? sp_axis_bit(ROWS) : 0;
  sp_value state[] = {sp_reverse(b, a, rows | rows << 1), sp_reverse(b, rhs, rows)};
  sp_repeat(b, sp_rows(a), state, 2, substitution_step, NULL);
  sp_set_batch_output(call, 0, sp_reverse(b, state[1], rows), batch);
}

// ---- Gauss-Jordan elimination with partial pivoting ----

// The state is [A | B], and a row of the pivots, each negated if it took a swap.
static void elimination_step(sp_builder *b, sp_value j, sp_value *state, const void *context) {
  const bool *survives_zeros = context;
  sp_value m = state[0], row = sp_index_along(b, m, ROWS),
           size = sp_abs(b, sp_line(b, m, COLUMNS, j));
  size = sp_select(b, sp_greater_equal(b, row, j), size, sp_number(b, size, -1));
  sp_value best = sp_insert_axis(b, sp_argreduce(b, SP_FN_MAX, size, ROWS, SP_I32), ROWS);
  sp_value pivot_row = sp_gather(b, m, best, ROWS, 1), pivot = sp_line(b, pivot_row, COLUMNS, j);
  state[1] = sp_with_line(b, state[1], COLUMNS, j,
                          sp_select(b, sp_equal(b, best, j), pivot, sp_neg(b, pivot)));

  if (*survives_zeros) pivot = sp_select(b, sp_is_zero(b, pivot), sp_number(b, pivot, 1), pivot);
  pivot_row = sp_div(b, pivot_row, pivot);
  m = sp_select(b, sp_equal(b, row, best), sp_line(b, m, ROWS, j), m);
  m = sp_sub(b, m, sp_mul(b, sp_line(b, m, COLUMNS, j), pivot_row));
  state[0] = sp_with_line(b, m, ROWS, j, pivot_row);
}

// Gives the pivots, [count, n], and replaces *augmented by [I | inverse(A) B].
static sp_value eliminate(sp_builder *b, sp_value *augmented, bool survives_zeros) {
  sp_type pivots =
      SP_TYPE((*augmented)->type.dtype, (*augmented)->type.dims[0], sp_rows(*augmented));
  sp_value state[] = {*augmented, sp_insert_axis(b, sp_full(b, &pivots, 1), ROWS)};
  sp_repeat(b, sp_rows(*augmented), state, 2, elimination_step, &survives_zeros);
  *augmented = state[0];
  return sp_reshape(b, state[1], &pivots);
}

static void solve(sp_builder *b, sp_call *call, sp_value a, sp_value rhs) {
  if (!require_same_rows(b, a, rhs)) return;
  if (sp_attr_bool(call->node, "adjoint")) a = sp_adjoint(b, a);
  sp_value augmented = sp_concat(b, (sp_value[]){a, rhs}, 2, COLUMNS);
  sp_value pivots = eliminate(b, &augmented, false);
  if (sp_on_host(call))
    sp_require(b, sp_first_true(b, sp_is_zero(b, pivots)) < 0, "the matrix is not invertible");
  sp_set_batch_output(call, 0, sp_slice_axis(b, augmented, COLUMNS, sp_rows(a), sp_columns(rhs)),
                      sp_input(call, 0));
}

static void lower_solve(sp_builder *b, sp_call *call) {
  solve(b, call, sp_as_square_stack(b, sp_input(call, 0)), sp_as_stack(b, sp_input(call, 1)));
}

static void lower_inverse(sp_builder *b, sp_call *call) {
  sp_value a = sp_as_square_stack(b, sp_input(call, 0));
  solve(b, call, a, sp_identity_like(b, a, sp_rows(a), sp_rows(a)));
}

static void lower_determinant(sp_builder *b, sp_call *call) {
  sp_value batch = sp_input(call, 0), a = sp_as_square_stack(b, batch),
           pivots = eliminate(b, &a, true);
  if (call->node->output_count == 1) {
    sp_set_batch_output(call, 0, sp_reduce(b, SP_FN_MUL, pivots, sp_axis_bit(1)), batch);
    return;
  }
  sp_set_batch_output(call, 0, sp_reduce(b, SP_FN_MUL, sp_sign(b, pivots), sp_axis_bit(1)), batch);
  sp_set_batch_output(call, 1, sp_sum(b, sp_log(b, sp_abs(b, pivots)), sp_axis_bit(1)), batch);
}

const sp_op sp_solver_ops[] = {
    {"Cholesky", lower_cholesky},
    {"MatrixTriangularSolve", lower_triangular_solve},
    {"MatrixSolve", lower_solve},
    {"MatrixInverse", lower_inverse},
    {"MatrixDeterminant", lower_determinant},
    {"LogMatrixDeterminant", lower_determinant},
    {0},
};
