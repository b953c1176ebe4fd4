// Ops that combine the rows that share a segment id.
#include <float.h>
#include <math.h>

#include "lower/array/indices.h"
#include "lower/array/tables.h"

// Variants. The first three are sums, with different divisors.
typedef enum { SUM, MEAN, SQRT_N, PROD, MIN, MAX } statistic;

static sp_function combiner(statistic kind) {
  return kind == PROD ? SP_FN_MUL : kind == MIN ? SP_FN_MIN : kind == MAX ? SP_FN_MAX : SP_FN_ADD;
}

// Integers saturate from the largest double to their own limit.
static double largest_finite(sp_dtype dtype) {
  switch (dtype) {
  case SP_F16: return 0x1.ffcp15;
  case SP_BF16: return 0x1.fep127;
  case SP_F32: return FLT_MAX;
  default: return DBL_MAX;
  }
}

static double starting_value(statistic kind, sp_dtype dtype) {
  return kind == MIN ? largest_finite(dtype) : kind == MAX ? -largest_finite(dtype) : kind == PROD;
}

// Combines data[ids..., rest...] into [count, rest...], from `start`.
static sp_value combine_rows(sp_builder *b, statistic kind, double start, sp_value data,
                             sp_value ids, int64_t count) {
  sp_type expected = ids->type, result = SP_TYPE(data->type.dtype, 0);
  sp_append_dims(b, &expected, &data->type, ids->type.rank, data->type.rank);
  sp_require_dims(b, data, &expected, "the data for these segment_ids");
  sp_append_dims(b, &result, &data->type, ids->type.rank, data->type.rank);
  sp_set_dim(b, &result, 0, count);
  return sp_put(b, combiner(kind), sp_full(b, &result, start), ids, data);
}

// The number of rows in each segment, as int64.
static sp_value segment_sizes(sp_builder *b, sp_value ids, int64_t count) {
  sp_type ones = ids->type;
  ones.dtype = SP_I64;
  return combine_rows(b, SUM, 0, sp_full(b, &ones, 1), ids, count);
}

// Makes sums[count, ...] into the statistic.
static sp_value normalise(sp_builder *b, statistic kind, sp_value sums, sp_value ids) {
  if (kind != MEAN && kind != SQRT_N) return sums;
  sp_value sizes = segment_sizes(b, ids, sums->type.dims[0]);
  sizes = sp_convert(b, sp_max(b, sizes, sp_int_like(b, sizes, 1)), sums->type.dtype);
  if (kind == SQRT_N) sizes = sp_unary(b, SP_FN_SQRT, sizes);
  return sp_div(b, sums, sp_spread_along(b, sizes, &sums->type, 0));
}

static int64_t count_input(sp_builder *b, const sp_call *call, int index) {
  int64_t count = sp_int_input(call, index);
  return sp_require(b, count >= 0, "the number of segments, %" PRId64 ", is negative", count)
             ? count
             : 0;
}

// One more than the last of a vector of ids, which must be sorted.
static int64_t count_sorted(sp_builder *b, sp_value ids) {
  if (!sp_require_rank(b, ids, 1, "segment_ids")) return 0;
  const sp_tensor *known = sp_require_constant(b, ids, "segment_ids, which decides the size,");
  if (!known || !ids->type.dims[0]) return 0;
  int64_t last = 0;
  for (int64_t i = 0; i < ids->type.dims[0]; i++) {
    int64_t id = sp_tensor_int(known, i);
    if (!sp_require(b, id >= last,
                    "segment_ids must be sorted and not negative, but entry %" PRId64
                    " is %" PRId64,
                    i, id))
      return 0;
    last = id;
  }
  return sp_saturating_add(last, 1);
}

// Rows with a negative id are dropped, even on the host.
static void lower_counted_segments(sp_builder *b, sp_call *call) {
  statistic kind = (statistic)sp_variant(call);
  sp_value data = sp_input(call, 0), ids = sp_indices_input(call, 1);
  int64_t count = count_input(b, call, 2);
  sp_check_indices(call, ids, INT64_MIN, count, "segment_ids");
  double start = starting_value(kind, data->type.dtype);
  sp_set_output(call, 0, combine_rows(b, kind, start, data, ids, count));
}

// Here the minimum and maximum of an empty segment are 0.
static void lower_sorted_segments(sp_builder *b, sp_call *call) {
  statistic kind = (statistic)sp_variant(call);
  sp_value data = sp_input(call, 0), ids = sp_indices_input(call, 1);
  int64_t count = count_sorted(b, ids);
  double start = kind == MIN ? HUGE_VAL : kind == MAX ? -HUGE_VAL : kind == PROD;
  sp_value y = normalise(b, kind, combine_rows(b, kind, start, data, ids, count), ids);
  if (kind == MIN || kind == MAX) {
    sp_value used = sp_convert(b, segment_sizes(b, ids, count), SP_BOOL);
    y = sp_select(b, sp_spread_along(b, used, &y->type, 0), y, sp_blank(b, &y->type));
  }
  sp_set_output(call, 0, y);
}

// Sums the weights, or ones if there are none, of each value below a size. DenseBincount counts
// each row of a matrix apart.
static void lower_bincount(sp_builder *b, sp_call *call) {
  sp_value values = sp_indices_input(call, 0), weights = sp_input(call, 2);
  const sp_attr *binary = sp_find_attr(call->node, "binary_output");
  bool flags = binary && binary->bools[0], by_row = binary && values->type.rank == 2;
  if (flags || !sp_type_elements(&weights->type))
    weights = sp_broadcast_to(b, sp_int_like(b, weights, 1), &values->type);
  if (!sp_require_dims(b, weights, &values->type, "the weights")) return;
  sp_check_indices(call, values, 0, INT64_MAX, "values");

  sp_type bins = SP_SCALAR(weights->type.dtype);
  sp_append_dims(b, &bins, &values->type, 0, by_row);
  sp_append_dim(b, &bins, count_input(b, call, 1));
  sp_value points = sp_insert_axis(b, values, values->type.rank);
  if (by_row) points = sp_concat(b, (sp_value[]){sp_iota(b, &points->type, 0), points}, 2, 2);
  sp_set_output(
      call, 0,
      sp_scatter(b, flags ? SP_FN_REPLACE : SP_FN_ADD, sp_blank(b, &bins), points, weights));
}

// ---- Segments of gathered rows, as embedding lookups use them ----

static void lower_sparse_segments(sp_builder *b, sp_call *call) {
  sp_value table = sp_input(call, 0);
  sp_value rows = sp_indices_input(call, 1), ids = sp_indices_input(call, 2);
  if (!sp_require_min_rank(b, table, 1, "the data") || !sp_require_rank(b, rows, 1, "indices") ||
      !sp_require_dims(b, ids, &rows->type, "segment_ids"))
    return;
  int64_t count = sp_input_count(call) > 3 ? count_input(b, call, 3) : count_sorted(b, ids);
  sp_check_indices(call, rows, 0, table->type.dims[0], "indices");
  sp_check_indices(call, ids, 0, count, "segment_ids");
  sp_value sums = combine_rows(b, SUM, 0, sp_take(b, table, rows, 0, 0), ids, count);
  sp_set_output(call, 0, normalise(b, (statistic)sp_variant(call), sums, ids));
}

// The distinct values of a constant vector, in rising order.
static sp_value sorted_distinct(sp_builder *b, sp_value x) {
  sp_value sorted = sp_take(b, x, sp_argsort(b, x, false), 0, 0);
  const sp_tensor *known = sp_require_constant(b, sorted, "indices, which decides the size,");
  int64_t *values = SP_SCRATCH(b, int64_t, x->type.dims[0]), count = 0;
  for (int64_t i = 0; known && values && i < x->type.dims[0]; i++)
    if (!count || values[count - 1] != sp_tensor_int(known, i))
      values[count++] = sp_tensor_int(known, i);
  return sp_int_vector(b, x->type.dtype, count, values);
}

// The V2 forms give only the rows that were used, and their numbers.
static void lower_sparse_segments_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0);
  sp_value rows = sp_indices_input(call, 1), ids = sp_indices_input(call, 2);
  if (!sp_require_min_rank(b, dy, 1, "grad") || !sp_require_rank(b, rows, 1, "indices") ||
      !sp_require_dims(b, ids, &rows->type, "segment_ids"))
    return;
  int64_t count = count_input(b, call, 3);
  sp_check_indices(call, rows, 0, count, "indices");
  sp_check_indices(call, ids, 0, dy->type.dims[0], "segment_ids");
  if (call->node->output_count > 1) {
    sp_value used = sorted_distinct(b, rows);
    sp_set_output(call, 1, sp_convert(b, used, sp_input(call, 1)->type.dtype));
    count = used->type.dims[0];
    rows = sp_search_sorted(b, sp_insert_axis(b, used, 0), sp_insert_axis(b, rows, 0), false);
    rows = sp_remove_axis(b, rows, 0);
  }
  sp_value shares = sp_take(b, normalise(b, (statistic)sp_variant(call), dy, ids), ids, 0, 0);
  sp_set_output(call, 0, combine_rows(b, SUM, 0, shares, rows, count));
}

const sp_op sp_segment_ops[] = {
    {"UnsortedSegmentSum", lower_counted_segments, SUM},
    {"UnsortedSegmentProd", lower_counted_segments, PROD},
    {"UnsortedSegmentMin", lower_counted_segments, MIN},
    {"UnsortedSegmentMax", lower_counted_segments, MAX},
    {"SegmentSumV2", lower_counted_segments, SUM},
    {"SegmentProdV2", lower_counted_segments, PROD},
    {"SegmentMinV2", lower_counted_segments, MIN},
    {"SegmentMaxV2", lower_counted_segments, MAX},
    {"SegmentSum", lower_sorted_segments, SUM},
    {"SegmentMean", lower_sorted_segments, MEAN},
    {"SegmentProd", lower_sorted_segments, PROD},
    {"SegmentMin", lower_sorted_segments, MIN},
    {"SegmentMax", lower_sorted_segments, MAX},
    {"Bincount", lower_bincount},
    {"DenseBincount", lower_bincount},
    {"SparseSegmentSum", lower_sparse_segments, SUM},
    {"SparseSegmentMean", lower_sparse_segments, MEAN},
    {"SparseSegmentSqrtN", lower_sparse_segments, SQRT_N},
    {"SparseSegmentSumWithNumSegments", lower_sparse_segments, SUM},
    {"SparseSegmentMeanWithNumSegments", lower_sparse_segments, MEAN},
    {"SparseSegmentSqrtNWithNumSegments", lower_sparse_segments, SQRT_N},
    {"SparseSegmentSumGrad", lower_sparse_segments_grad, SUM},
    {"SparseSegmentMeanGrad", lower_sparse_segments_grad, MEAN},
    {"SparseSegmentSqrtNGrad", lower_sparse_segments_grad, SQRT_N},
    {"SparseSegmentSumGradV2", lower_sparse_segments_grad, SUM},
    {"SparseSegmentMeanGradV2", lower_sparse_segments_grad, MEAN},
    {"SparseSegmentSqrtNGradV2", lower_sparse_segments_grad, SQRT_N},
    {0},
};
