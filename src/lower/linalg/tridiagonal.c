// Products with tridiagonal matrices, and solving them.
#include "lower/linalg/matrix.h"
#include "lower/linalg/tables.h"

static sp_value shift(sp_builder *b, sp_value m, int axis, int64_t forwards) {
  int64_t low[3] = {0}, high[3] = {0};
  low[axis] = forwards;
  high[axis] = -forwards;
  return sp_pad(b, m, sp_number(b, m, 0), low, high, NULL);
}

static sp_value transposed(sp_builder *b, sp_value m) {
  return sp_transpose(b, m, (int[]){0, COLUMNS, ROWS});
}

static void lower_product(sp_builder *b, sp_call *call) {
  sp_value rhs = sp_as_stack(b, sp_input(call, 3)), sum = sp_full_like(b, rhs, 0);
  for (int i = 0; i < 3; i++) {
    sp_value diagonal = sp_as_stack(b, sp_input(call, i));
    if (!sp_require_dims(b, diagonal, &SP_TYPE(rhs->type.dtype, rhs->type.dims[0], 1, sp_rows(rhs)),
                         "each diagonal"))
      return;
    // The entry that hangs over the matrix's corner is ignored, whatever it holds.
    diagonal = shift(b, shift(b, transposed(b, diagonal), ROWS, 1 - i), ROWS, i - 1);
    sum = sp_add(b, sum, sp_mul(b, diagonal, shift(b, rhs, ROWS, i - 1)));
  }
  sp_set_batch_output(call, 0, sum, sp_input(call, 3));
}

// An equation is a row of three coefficients, from its first unknown on, and then its right-hand
// sides.
enum { COEFFICIENTS = 3 };

static sp_value columns_of(sp_builder *b, sp_value m, int64_t first, int64_t count) {
  return sp_slice_axis(b, m, COLUMNS, first, count);
}

static sp_value right_sides(sp_builder *b, sp_value equations) {
  return columns_of(b, equations, COEFFICIENTS, sp_columns(equations) - COEFFICIENTS);
}

static sp_value without_first_unknown(sp_builder *b, sp_value equation) {
  sp_value parts[] = {shift(b, columns_of(b, equation, 0, COEFFICIENTS), COLUMNS, -1),
                      right_sides(b, equation)};
  return sp_concat(b, parts, 2, COLUMNS);
}

// Of the equation in hand and the next, the better pivot goes into row j, and is eliminated from
// the other.
static void forward_step(sp_builder *b, sp_value j, sp_value *state, const void *pivots) {
  sp_value held = state[1], next = sp_line(b, state[0], ROWS, sp_plus(b, j, 1));
  sp_value swaps =
      sp_greater(b, sp_abs(b, columns_of(b, next, 0, 1)), sp_abs(b, columns_of(b, held, 0, 1)));
  swaps = sp_and(b, swaps, sp_scalar(b, SP_BOOL, *(const bool *)pivots));
  sp_value pivot = sp_select(b, swaps, next, held), other = sp_select(b, swaps, held, next);
  sp_value factor = sp_div(b, columns_of(b, other, 0, 1), columns_of(b, pivot, 0, 1));
  state[2] = sp_with_line(b, state[2], ROWS, j, pivot);
  state[1] = without_first_unknown(b, sp_sub(b, other, sp_mul(b, factor, pivot)));
}

// The state is the equations, the solution, and its two rows that were found last.
static void backward_step(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)context;
  sp_value j = sp_sub(b, sp_int_scalar(b, SP_I32, sp_rows(state[0]) - 1), trip);
  sp_value equation = sp_line(b, state[0], ROWS, j), rest = right_sides(b, equation);
  for (int k = 1; k < COEFFICIENTS; k++)
    rest = sp_sub(b, rest, sp_mul(b, columns_of(b, equation, k, 1), state[1 + k]));
  state[3] = state[2];
  state[2] = sp_div(b, rest, columns_of(b, equation, 0, 1));
  state[1] = sp_with_line(b, state[1], ROWS, j, state[2]);
}

static void lower_solve(sp_builder *b, sp_call *call) {
  sp_value diagonals = sp_as_stack(b, sp_input(call, 0)), rhs = sp_as_stack(b, sp_input(call, 1));
  int64_t size = sp_rows(rhs);
  if (sp_attr_bool(call->node, "perturb_singular"))
    sp_fail(b, SP_UNIMPLEMENTED, "perturb_singular is not supported; set it to false");
  if (!sp_require_dims(b, diagonals, &SP_TYPE(rhs->type.dtype, rhs->type.dims[0], 3, size),
                       "diagonals"))
    return;
  if (!size) {
    sp_set_output(call, 0, sp_input(call, 1));
    return;
  }
  // The diagonals come as upper, main and lower, and the upper one's last entry lies outside.
  sp_value coefficients = sp_reverse(b, transposed(b, diagonals), sp_axis_bit(COLUMNS));
  sp_value is_outside = sp_and(
      b, sp_equal(b, sp_index_along(b, coefficients, ROWS), sp_int_scalar(b, SP_I32, size - 1)),
      sp_equal(b, sp_index_along(b, coefficients, COLUMNS), sp_int_scalar(b, SP_I32, 2)));
  sp_value equations =
      sp_concat(b, (sp_value[]){sp_unless(b, is_outside, coefficients), rhs}, 2, COLUMNS);

  bool pivots = sp_attr_bool(call->node, "partial_pivoting");
  sp_value forward[] = {equations,
                        without_first_unknown(b, sp_slice_axis(b, equations, ROWS, 0, 1)),
                        sp_full_like(b, equations, 0)};
  sp_repeat(b, size - 1, forward, 3, forward_step, &pivots);
  equations = sp_with_line(b, forward[2], ROWS, sp_int_scalar(b, SP_I32, size - 1), forward[1]);
  sp_value no_row = sp_full_like(b, sp_slice_axis(b, rhs, ROWS, 0, 1), 0);
  sp_value backward[] = {equations, sp_full_like(b, rhs, 0), no_row, no_row};
  sp_repeat(b, size, backward, 4, backward_step, NULL);
  sp_set_batch_output(call, 0, backward[1], sp_input(call, 1));
}

const sp_op sp_tridiagonal_ops[] = {
    {"TridiagonalMatMul", lower_product},
    {"TridiagonalSolve", lower_solve},
    {0},
};
