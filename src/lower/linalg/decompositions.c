// QR by Householder reflections; eigenvalues and singular values by Jacobi rotations.
#include "base/numbers.h"
#include "lower/linalg/matrix.h"
#include "lower/linalg/tables.h"

static sp_value like(sp_builder *b, sp_value real, sp_value model) {
  return sp_convert(b, real, model->type.dtype);
}

// [count, columns]
static sp_value squared_column_norms(sp_builder *b, sp_value m) {
  return sp_sum(b, sp_square(b, sp_abs(b, m)), sp_axis_bit(ROWS));
}

// ---- QR, with LAPACK's signs ----

// (I - tau v v^H) m
static sp_value reflect(sp_builder *b, sp_value m, sp_value v, sp_value tau) {
  bool rounds = b->rounds_products;
  b->rounds_products = false; // Rounding would spoil the orthogonality.
  sp_value projection = sp_dot(b, sp_conjugate(b, v), m, true, false);
  b->rounds_products = rounds;
  return sp_sub(b, m, sp_mul(b, sp_mul(b, tau, v), projection));
}

enum { REDUCED, REFLECTORS, TAUS };

static void reduction_step(sp_builder *b, sp_value j, sp_value *state, const void *context) {
  (void)context;
  sp_value a = state[REDUCED], row = sp_index_along(b, a, ROWS), column = sp_line(b, a, COLUMNS, j);
  sp_value head = sp_line(b, column, ROWS, j), tail = sp_only_if(b, sp_greater(b, row, j), column);
  sp_value tail_size = sp_insert_axis(b, squared_column_norms(b, tail), ROWS);
  sp_value norm = sp_sqrt(b, sp_add(b, sp_square(b, sp_abs(b, head)), tail_size));
  sp_value beta =
      like(b, sp_select(b, sp_is_negative(b, sp_real_part(b, head)), norm, sp_neg(b, norm)), a);
  sp_value is_done = sp_and(b, sp_is_zero(b, tail_size), sp_equal(b, head, sp_conjugate(b, head)));

  sp_value tau = sp_unless(b, is_done, sp_div(b, sp_sub(b, beta, head), beta));
  sp_value v = sp_select(b, sp_equal(b, row, j), sp_number(b, a, 1),
                         sp_unless(b, is_done, sp_div(b, tail, sp_sub(b, head, beta))));
  state[REDUCED] = reflect(b, a, v, sp_conjugate(b, tau));
  state[REFLECTORS] = sp_with_line(b, state[REFLECTORS], COLUMNS, j, v);
  state[TAUS] = sp_with_line(b, state[TAUS], COLUMNS, j, tau);
}

static void accumulation_step(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)context;
  sp_value j = sp_sub(b, sp_int_scalar(b, SP_I32, sp_columns(state[TAUS]) - 1), trip);
  state[REDUCED] = reflect(b, state[REDUCED], sp_line(b, state[REFLECTORS], COLUMNS, j),
                           sp_line(b, state[TAUS], COLUMNS, j));
}

static void factor_qr(sp_builder *b, sp_value a, bool full, sp_value *q, sp_value *r) {
  int64_t count = a->type.dims[0], rank = sp_min_i64(sp_rows(a), sp_columns(a)),
          kept = full ? sp_rows(a) : rank;
  sp_value state[] = {a, sp_full(b, &SP_TYPE(a->type.dtype, count, sp_rows(a), rank), 0),
                      sp_full(b, &SP_TYPE(a->type.dtype, count, 1, rank), 0)};
  sp_repeat(b, rank, state, SP_LENGTH(state), reduction_step, NULL);
  sp_value is_upper = sp_less_equal(b, sp_index_along(b, a, ROWS), sp_index_along(b, a, COLUMNS));
  *r = sp_slice_axis(b, sp_only_if(b, is_upper, state[REDUCED]), ROWS, 0, kept);
  state[REDUCED] = sp_identity_like(b, a, sp_rows(a), kept);
  sp_repeat(b, rank, state, SP_LENGTH(state), accumulation_step, NULL);
  *q = state[REDUCED];
}

static void lower_qr(sp_builder *b, sp_call *call) {
  sp_value q, r;
  factor_qr(b, sp_as_stack(b, sp_input(call, 0)), sp_attr_bool(call->node, "full_matrices"), &q,
            &r);
  sp_set_batch_output(call, 0, q, sp_input(call, 0));
  sp_set_batch_output(call, 1, r, sp_input(call, 0));
}

// ---- Jacobi rotations ----
//
// Column i of the left half is paired with column i of the right half, so all pairs turn at once.
// The columns then move on as in a round-robin tournament: after n - 1 rounds every pair has met,
// and every column is back in its place.

typedef struct {
  sp_value cosine, sine; // [count, 1, n / 2]
} rotation;

// The rotation that makes [[first, coupling], [conj(coupling), second]] diagonal.
static rotation find_rotation(sp_builder *b, sp_value first, sp_value second, sp_value coupling) {
  const double negligible = 1e-30; // The matrices have been scaled to about 1.
  sp_value size = sp_abs(b, coupling), skips = sp_less(b, size, sp_number(b, size, negligible));
  sp_value ratio = sp_div(b, sp_sub(b, second, first), sp_times(b, size, 2));
  sp_value tangent =
      sp_reciprocal(b, sp_add(b, sp_abs(b, ratio), sp_sqrt(b, sp_plus(b, sp_square(b, ratio), 1))));
  tangent =
      sp_unless(b, skips, sp_select(b, sp_is_negative(b, ratio), sp_neg(b, tangent), tangent));
  sp_value cosine = sp_rsqrt(b, sp_plus(b, sp_square(b, tangent), 1));
  sp_value sine = sp_mul(b, like(b, sp_mul(b, tangent, cosine), coupling), sp_sign(b, coupling));
  return (rotation){sp_insert_axis(b, like(b, cosine, coupling), ROWS),
                    sp_insert_axis(b, sine, ROWS)};
}

static sp_value half_of(sp_builder *b, sp_value x, int which) {
  int axis = x->type.rank - 1;
  int64_t half = axis < 0 ? 0 : x->type.dims[axis] / 2;
  return sp_slice_axis(b, x, axis, which * half, half);
}

static sp_value rotate_columns(sp_builder *b, sp_value m, rotation by) {
  sp_value p = half_of(b, m, 0), q = half_of(b, m, 1);
  sp_value left = sp_sub(b, sp_mul(b, by.cosine, p), sp_mul(b, sp_conjugate(b, by.sine), q));
  sp_value right = sp_add(b, sp_mul(b, by.sine, p), sp_mul(b, by.cosine, q));
  int64_t half = sp_columns(p);
  if (half == 1) return sp_concat(b, (sp_value[]){left, right}, 2, COLUMNS);
  sp_value moved[] = {sp_slice_axis(b, left, COLUMNS, 0, 1), sp_slice_axis(b, right, COLUMNS, 0, 1),
                      sp_slice_axis(b, left, COLUMNS, 1, half - 2),
                      sp_slice_axis(b, right, COLUMNS, 1, half - 1),
                      sp_slice_axis(b, left, COLUMNS, half - 1, 1)};
  return sp_concat(b, moved, SP_LENGTH(moved), COLUMNS);
}

// Turns a Hermitian matrix from both sides.
static void eigen_round(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)trip, (void)context;
  int64_t size = sp_rows(state[0]);
  sp_value diagonal = sp_real_part(b, sp_diagonal(b, state[0], 0, size));
  rotation by = find_rotation(b, half_of(b, diagonal, 0), half_of(b, diagonal, 1),
                              sp_diagonal(b, state[0], size / 2, size / 2));
  state[0] = rotate_columns(b, sp_adjoint(b, rotate_columns(b, state[0], by)), by);
  state[1] = rotate_columns(b, state[1], by);
}

// Turns pairs of columns until they are orthogonal.
static void singular_round(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)trip, (void)context;
  sp_value p = half_of(b, state[0], 0), q = half_of(b, state[0], 1);
  sp_value overlap = sp_sum(b, sp_mul(b, sp_conjugate(b, p), q), sp_axis_bit(ROWS));
  rotation by = find_rotation(b, squared_column_norms(b, p), squared_column_norms(b, q), overlap);
  state[0] = rotate_columns(b, state[0], by);
  state[1] = rotate_columns(b, state[1], by);
}

typedef struct {
  sp_value turned, basis; // turned = a basis, or basis^H a basis; divided by scale.
  sp_value scale;         // Real, [count, 1].
} diagonalised;

static diagonalised run_jacobi(sp_builder *b, sp_value a, bool two_sided) {
  int64_t size = sp_columns(a), extra = size % 2, even = size + extra;
  sp_value scale = sp_reduce(b, SP_FN_MAX, sp_abs(b, a), sp_axis_bit(ROWS) | sp_axis_bit(COLUMNS));
  scale =
      sp_insert_axis(b, sp_select(b, sp_is_positive(b, scale), scale, sp_number(b, scale, 1)), 1);
  sp_value scaled = sp_div(b, a, sp_insert_axis(b, like(b, scale, a), 1));
  // A column of zeros never turns.
  sp_value state[] = {sp_pad(b, scaled, sp_number(b, a, 0), (int64_t[3]){0},
                             (int64_t[]){0, two_sided ? extra : 0, extra}, NULL),
                      sp_identity_like(b, a, size, even)};
  // Convergence is quadratic, so the sweeps that float64 needs grow only with the logarithm.
  int64_t sweeps = 8;
  for (int64_t n = even; n > 1; n /= 2) sweeps++;
  sp_repeat(b, sweeps * (even - 1), state, 2, two_sided ? eigen_round : singular_round, NULL);
  return (diagonalised){sp_slice_axis(b, state[0], COLUMNS, 0, size),
                        sp_slice_axis(b, state[1], COLUMNS, 0, size), scale};
}

// `order` is [count, n], and picks along the last axis.
static sp_value reorder(sp_builder *b, sp_value x, sp_value order) {
  return sp_gather(b, x, sp_insert_axis(b, order, 2), x->type.rank - 1, 1);
}

static bool flag_or(const sp_node *node, const char *name, bool absent) {
  return sp_find_attr(node, name) ? sp_attr_bool(node, name) : absent;
}

static void lower_eigen(sp_builder *b, sp_call *call) {
  sp_value batch = sp_input(call, 0), a = sp_as_square_stack(b, batch);
  if (!flag_or(call->node, "lower", true)) a = sp_adjoint(b, a);
  sp_value is_lower =
      sp_greater_equal(b, sp_index_along(b, a, ROWS), sp_index_along(b, a, COLUMNS));
  diagonalised d = run_jacobi(b, sp_select(b, is_lower, a, sp_adjoint(b, a)), true);
  sp_value values = sp_mul(b, sp_real_part(b, sp_diagonal(b, d.turned, 0, sp_rows(a))), d.scale);
  sp_value order = sp_argsort(b, values, false);
  sp_set_batch_output(call, 0, reorder(b, values, order), batch);
  if (flag_or(call->node, "compute_v", true))
    sp_set_batch_output(call, 1, reorder(b, d.basis, order), batch);
  else sp_leave_outputs_empty(call, 1);
}

// A QR of the orthogonal columns normalises them, and fills in those that are missing or zero.
static sp_value left_vectors(sp_builder *b, sp_value columns, bool full) {
  sp_value q, r;
  factor_qr(b, columns, full, &q, &r);
  sp_value diagonal = sp_real_part(b, sp_diagonal(b, r, 0, sp_columns(r)));
  sp_value flips = sp_pad(b, sp_is_negative(b, diagonal), sp_scalar(b, SP_BOOL, 0), (int64_t[2]){0},
                          (int64_t[]){0, sp_columns(q) - sp_columns(r)}, NULL);
  return sp_select(b, sp_insert_axis(b, flips, ROWS), sp_neg(b, q), q);
}

static void lower_svd(sp_builder *b, sp_call *call) {
  sp_value batch = sp_input(call, 0), a = sp_as_stack(b, batch);
  bool is_wide = sp_rows(a) < sp_columns(a);
  diagonalised d = run_jacobi(b, is_wide ? sp_adjoint(b, a) : a, false);
  sp_value values = sp_mul(b, sp_sqrt(b, squared_column_norms(b, d.turned)), d.scale);
  sp_value order = sp_argsort(b, values, true);
  sp_set_batch_output(call, 0, reorder(b, values, order), batch);
  if (!flag_or(call->node, "compute_uv", true)) {
    sp_leave_outputs_empty(call, 1);
    return;
  }
  sp_value left =
      left_vectors(b, reorder(b, d.turned, order), flag_or(call->node, "full_matrices", true));
  sp_set_batch_output(call, 1 + is_wide, left, batch);
  sp_set_batch_output(call, 2 - is_wide, reorder(b, d.basis, order), batch);
}

// The Xla forms' max_iter and epsilon only let XLA stop early, so they change nothing here.
const sp_op sp_decomposition_ops[] = {
    {"Qr", lower_qr},
    {"SelfAdjointEigV2", lower_eigen},
    {"XlaSelfAdjointEig", lower_eigen},
    {"Svd", lower_svd},
    {"XlaSvd", lower_svd},
    {0},
};
