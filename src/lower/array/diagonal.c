// Ops on the diagonals of matrices. Diagonal d holds the elements whose column is d after their
// row.
#include <string.h>

#include "lower/array/indices.h"
#include "lower/array/tables.h"

// The diagonals from `low` to `high` of a matrix. They are packed as rows, the highest first, and
// one that is shorter than the longest lies at the left or the right of its row.
typedef struct {
  int64_t low, high;
  bool upper_at_right, lower_at_right;
  int64_t rows, columns;
} band;

static int64_t band_width(const band *k) { return k->high - k->low + 1; }

static int64_t longest_diagonal(const band *k) {
  return sp_min_i64(k->rows + sp_min_i64(k->high, 0), k->columns - sp_max_i64(k->low, 0));
}

// From the `k` input and `align` attribute, where the op has them. The sizes are left at 0.
static band band_of(sp_builder *b, const sp_call *call) {
  band k = {0};
  int input = sp_input_range(call->node, "k").first;
  if (input < 0) return k;
  sp_ints listed = sp_ints_input(call, input);
  if (!sp_require(b, listed.count == 1 || listed.count == 2, "k must have one or two elements") ||
      !sp_require(b, listed.at[0] <= listed.at[listed.count - 1], "k[0] must not exceed k[1]"))
    return k;
  k.low = listed.at[0];
  k.high = listed.at[listed.count - 1];
  if (sp_find_attr(call->node, "align")) {
    const char *align = sp_attr_string(call->node, "align");
    k.upper_at_right = strstr(align, "RIGHT_") != NULL;
    k.lower_at_right = strstr(align, "_RIGHT") != NULL;
  }
  return k;
}

// Takes the sizes from the last two axes of x.
static bool fit_band(sp_builder *b, band *k, sp_value x) {
  if (!sp_require_min_rank(b, x, 2, "the input")) return false;
  k->rows = x->type.dims[x->type.rank - 2];
  k->columns = x->type.dims[x->type.rank - 1];
  return sp_require(b, (k->low > -k->rows || !k->low) && (k->high < k->columns || !k->high),
                    "a %" PRId64 " by %" PRId64 " matrix has no diagonals %" PRId64 " to %" PRId64,
                    k->rows, k->columns, k->low, k->high);
}

// The batch axes of `matrices`, then the packed band. A single diagonal has no axis for the width.
static sp_type packed_shape(sp_builder *b, const band *k, const sp_type *matrices) {
  sp_type shape = *matrices;
  shape.rank -= 2;
  if (band_width(k) > 1) sp_append_dim(b, &shape, band_width(k));
  sp_append_dim(b, &shape, longest_diagonal(k));
  return shape;
}

static sp_value number(sp_builder *b, int64_t value) { return sp_int_scalar(b, SP_I64, value); }

// Each element's diagonal.
static sp_value diagonal_numbers(sp_builder *b, int64_t rows, int64_t columns) {
  sp_type grid = SP_TYPE(SP_I64, rows, columns);
  return sp_sub(b, sp_iota(b, &grid, 1), sp_iota(b, &grid, 0));
}

// An element's place in the packed row of diagonal `d`, less its column in the matrix.
static sp_value packing_shift(sp_builder *b, const band *k, sp_value d) {
  sp_value zero = number(b, 0), first_column = sp_max(b, d, zero);
  sp_value length = sp_min(b, sp_add(b, number(b, k->rows), sp_min(b, d, zero)),
                           sp_sub(b, number(b, k->columns), first_column));
  sp_value slack = sp_sub(b, number(b, longest_diagonal(k)), length);
  sp_value indent = sp_select(b, sp_greater(b, d, zero), k->upper_at_right ? slack : zero,
                              k->lower_at_right ? slack : zero);
  return sp_sub(b, indent, first_column);
}

// Joins the axes from `first` on, and reads them at `places`.
static sp_value take_flat(sp_builder *b, sp_value x, int first, sp_value places) {
  sp_type flat = x->type;
  flat.rank = first;
  sp_append_dim(b, &flat, sp_type_span(&x->type, first, x->type.rank));
  return sp_take(b, sp_reshape(b, x, &flat), places, first, 0);
}

static sp_value write_band(sp_builder *b, const band *k, sp_value matrices, sp_value packed) {
  sp_type expected = packed_shape(b, k, &matrices->type);
  if (!sp_require_dims(b, packed, &expected, "the diagonal") || !sp_type_elements(&expected))
    return matrices;
  sp_value d = diagonal_numbers(b, k->rows, k->columns);
  sp_value row = sp_mul(b, sp_sub(b, number(b, k->high), d), number(b, longest_diagonal(k)));
  sp_value place = sp_add(b, sp_count_up(b, SP_I64, k->columns), packing_shift(b, k, d));
  sp_value spread = take_flat(b, packed, matrices->type.rank - 2, sp_add(b, row, place));
  return sp_select(b, sp_between(b, d, number(b, k->low), number(b, k->high)), spread, matrices);
}

static sp_value read_band(sp_builder *b, const band *k, sp_value matrices, sp_value padding) {
  sp_type shape = packed_shape(b, k, &matrices->type);
  if (!sp_type_elements(&shape) || !sp_type_elements(&matrices->type))
    return sp_broadcast_to(b, padding, &shape);
  sp_value d = sp_sub(b, number(b, k->high), sp_iota(b, &SP_TYPE(SP_I64, band_width(k), 1), 0));
  sp_value column = sp_sub(b, sp_count_up(b, SP_I64, longest_diagonal(k)), packing_shift(b, k, d));
  sp_value row = sp_sub(b, column, d), zero = number(b, 0);
  sp_value inside = sp_and(b, sp_between(b, row, zero, number(b, k->rows - 1)),
                           sp_between(b, column, zero, number(b, k->columns - 1)));
  sp_value places = sp_add(b, sp_mul(b, row, number(b, k->columns)), column);
  sp_value packed = take_flat(b, matrices, matrices->type.rank - 2, places);
  return sp_reshape(b, sp_select(b, inside, packed, padding), &shape);
}

static sp_value padding_input(sp_builder *b, const sp_call *call) {
  int input = sp_input_range(call->node, "padding_value").first;
  return input >= 0 ? sp_one_element_input(call, input, "padding_value")
                    : sp_blank(b, &SP_SCALAR(sp_input(call, 0)->type.dtype));
}

// A size given as -1 is the least that fits. If both are, the matrix is square.
static bool size_band(sp_builder *b, const sp_call *call, band *k, int64_t length) {
  bool given = sp_input_count(call) > 1;
  int64_t rows = given ? sp_int_input(call, 2) : -1, columns = given ? sp_int_input(call, 3) : -1;
  int64_t least_rows = length - sp_min_i64(k->high, 0);
  int64_t least_columns = length + sp_max_i64(k->low, 0);
  if (rows == -1 && columns == -1) rows = columns = sp_max_i64(least_rows, least_columns);
  k->rows = rows == -1 ? least_rows : rows;
  k->columns = columns == -1 ? least_columns : columns;
  return sp_require(b, longest_diagonal(k) == length,
                    "diagonals of length %" PRId64 " do not match a %" PRId64 " by %" PRId64
                    " matrix",
                    length, k->rows, k->columns);
}

static void lower_matrix_diag(sp_builder *b, sp_call *call) {
  sp_value packed = sp_input(call, 0);
  band k = band_of(b, call);
  int packed_rank = band_width(&k) > 1 ? 2 : 1;
  if (!sp_require_min_rank(b, packed, packed_rank, "the diagonal") ||
      !size_band(b, call, &k, packed->type.dims[packed->type.rank - 1]))
    return;
  sp_type shape = packed->type;
  shape.rank -= packed_rank;
  sp_append_dim(b, &shape, k.rows);
  sp_append_dim(b, &shape, k.columns);
  sp_value matrices = sp_broadcast_to(b, padding_input(b, call), &shape);
  if (!sp_failed(b)) sp_set_output(call, 0, write_band(b, &k, matrices, packed));
}

static void lower_matrix_set_diag(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  band k = band_of(b, call);
  if (fit_band(b, &k, x)) sp_set_output(call, 0, write_band(b, &k, x, sp_input(call, 1)));
}

static void lower_matrix_diag_part(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  band k = band_of(b, call);
  if (fit_band(b, &k, x)) sp_set_output(call, 0, read_band(b, &k, x, padding_input(b, call)));
}

// How many diagonals to keep on one side, of the `most` that there are. A negative count is all.
static sp_value reach_input(sp_builder *b, const sp_call *call, int index, int64_t most) {
  const char *what = index == 1 ? "num_lower" : "num_upper";
  sp_value reach = sp_one_element_input(call, index, what);
  sp_require_integers(b, reach->type.dtype, what);
  if (sp_on_host(call))
    sp_require(b, sp_int_input(call, index) <= most, "%s must be at most %" PRId64, what, most);
  reach = sp_convert(b, reach, SP_I64);
  return sp_select(b, sp_less(b, reach, number(b, 0)), number(b, most), reach);
}

static void lower_matrix_band_part(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  band k = {0};
  if (!fit_band(b, &k, x)) return;
  sp_value low = sp_unary(b, SP_FN_NEG, reach_input(b, call, 1, k.rows));
  sp_value high = reach_input(b, call, 2, k.columns);
  sp_value inside = sp_between(b, diagonal_numbers(b, k.rows, k.columns), low, high);
  sp_set_output(call, 0, sp_select(b, inside, x, sp_blank(b, &x->type)));
}

// ---- The diagonal of a tensor whose shape is another's twice ----

// In a flattened n by n matrix, n zeros lie between the elements of the diagonal.
static void lower_diag(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_min_rank(b, x, 1, "the diagonal")) return;
  sp_type shape = x->type;
  sp_append_dims(b, &shape, &x->type, 0, x->type.rank);
  int64_t n = sp_type_elements(&x->type), none = 0;
  sp_value zero = sp_blank(b, &SP_SCALAR(shape.dtype));
  sp_value flat = sp_pad(b, sp_merge_leading_axes(b, x, x->type.rank), zero, &none, &none, &n);
  sp_set_output(call, 0, sp_reshape(b, flat, &shape));
}

static void lower_diag_part(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_min_rank(b, x, 2, "the input")) return;
  sp_type half = x->type;
  half.rank /= 2;
  sp_type twice = half;
  sp_append_dims(b, &twice, &half, 0, half.rank);
  if (!sp_require_dims(b, x, &twice, "the input")) return;
  int64_t start = 0, n = sp_type_elements(&half), step = n + 1;
  sp_value flat = sp_slice(b, sp_merge_leading_axes(b, x, x->type.rank), &start, &n, &step);
  sp_set_output(call, 0, sp_reshape(b, flat, &half));
}

const sp_op sp_diagonal_ops[] = {
    {"MatrixDiag", lower_matrix_diag},
    {"MatrixDiagV2", lower_matrix_diag},
    {"MatrixDiagV3", lower_matrix_diag},
    {"MatrixSetDiag", lower_matrix_set_diag},
    {"MatrixSetDiagV2", lower_matrix_set_diag},
    {"MatrixSetDiagV3", lower_matrix_set_diag},
    {"MatrixDiagPart", lower_matrix_diag_part},
    {"MatrixDiagPartV2", lower_matrix_diag_part},
    {"MatrixDiagPartV3", lower_matrix_diag_part},
    {"MatrixBandPart", lower_matrix_band_part},
    {"Diag", lower_diag},
    {"DiagPart", lower_diag_part},
    {0},
};
