// Ops that sort, rank and search.
#include <math.h>

#include "lower/array/indices.h"
#include "lower/array/tables.h"

// Each row of x in the order that the same row of `order` gives.
static sp_value reorder_rows(sp_builder *b, sp_value x, sp_value order) {
  return sp_take(b, x, order, x->type.rank - 1, x->type.rank - 1);
}

// The keys are input 0, and every input is put in their order.
static void lower_xla_sort(sp_builder *b, sp_call *call) {
  sp_value keys = sp_input(call, 0);
  if (!sp_require_min_rank(b, keys, 1, "the keys")) return;
  sp_value order = sp_argsort(b, keys, false);
  for (int i = 0; i < sp_input_count(call); i++) {
    if (!sp_require_dims(b, sp_input(call, i), &keys->type, "the values")) return;
    sp_set_output(call, i, reorder_rows(b, sp_input(call, i), order));
  }
}

// ---- The k largest ----

static bool require_k(sp_builder *b, sp_value x, int64_t k, int64_t least) {
  if (!sp_require_min_rank(b, x, 1, "the input")) return false;
  int64_t length = x->type.dims[x->type.rank - 1];
  return sp_require(b, k >= least && k <= length,
                    "cannot rank %" PRId64 " elements in rows of %" PRId64, k, length);
}

// The places of each row's first k elements in sorted order. The earlier of two equals comes first.
static sp_value leading_places(sp_builder *b, sp_value x, int64_t k, bool largest) {
  int last = x->type.rank - 1;
  if (k == 1 && largest)
    return sp_insert_axis(b, sp_argreduce(b, SP_FN_MAX, x, last, SP_I32), last);
  return sp_slice_axis(b, sp_argsort(b, x, largest), last, 0, k);
}

static void lower_top_k(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int64_t k = sp_input_count(call) > 1 ? sp_int_input(call, 1) : sp_attr_int(call->node, "k");
  sp_dtype index = call->node->output_types[1];
  if (!require_k(b, x, k, 0) ||
      !sp_require_room(b, index, x->type.dims[x->type.rank - 1] - 1, "an index"))
    return;
  sp_value places = leading_places(b, x, k, true);
  sp_set_output(call, 0, reorder_rows(b, x, places));
  sp_set_output(call, 1, sp_convert(b, places, index));
}

// The exact answer meets any recall target.
static void lower_approx_top_k(sp_builder *b, sp_call *call) {
  if (!sp_attr_bool(call->node, "aggregate_to_topk")) {
    sp_fail(b, SP_UNIMPLEMENTED,
            "the result's size would depend on a TPU's tiles; set "
            "aggregate_to_topk");
    return;
  }
  sp_value x = sp_input(call, 0);
  int64_t k = sp_attr_int(call->node, "k");
  int last = x->type.rank - 1;
  int axis = sp_checked_axis(b, sp_attr_int(call->node, "reduction_dimension"), x->type.rank);
  x = sp_move_axis(b, x, axis, last);
  if (!require_k(b, x, k, 0)) return;
  sp_value places = leading_places(b, x, k, sp_attr_bool(call->node, "is_max_k"));
  sp_set_output(call, 0, sp_move_axis(b, reorder_rows(b, x, places), last, axis));
  sp_set_output(call, 1, sp_move_axis(b, places, last, axis));
}

// The k-th element of each sorted row, counting from 1.
static sp_value kth_element(sp_builder *b, sp_value x, int64_t k, bool largest) {
  if (!require_k(b, x, k, 1)) return x;
  int last = x->type.rank - 1;
  sp_value place = sp_slice_axis(b, leading_places(b, x, k, largest), last, k - 1, 1);
  return sp_remove_axis(b, reorder_rows(b, x, place), last);
}

static void lower_nth_element(sp_builder *b, sp_call *call) {
  int64_t k = sp_saturating_add(sp_int_input(call, 1), 1);
  sp_set_output(call, 0, kth_element(b, sp_input(call, 0), k, sp_attr_bool(call->node, "reverse")));
}

static void lower_kth_order_statistic(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, kth_element(b, sp_input(call, 0), sp_attr_int(call->node, "k"), true));
}

// ---- The k largest without ties, for float32 matrices ----

// Replaces the low bits of each element with its column. Zeros first become the smallest normal
// number, since a TPU would flush anything smaller.
static sp_value make_unique(sp_builder *b, sp_value x) {
  if (!sp_require_rank(b, x, 2, "the input")) return x;
  sp_type words = x->type;
  words.dtype = SP_U32;
  int64_t columns = 1;
  while (columns < words.dims[1]) columns *= 2;
  sp_value bits = sp_bitcast(b, x, &words);
  bits = sp_select(b, sp_equal(b, x, sp_scalar(b, SP_F32, 0)),
                   sp_or(b, bits, sp_int_like(b, bits, 1 << 23)), bits);
  bits = sp_or(b, sp_and(b, bits, sp_int_like(b, bits, -columns)), sp_iota(b, &words, 1));
  return sp_bitcast(b, bits, &x->type);
}

static void lower_make_unique(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, make_unique(b, sp_input(call, 0)));
}

static void lower_top_k_with_unique(sp_builder *b, sp_call *call) {
  sp_value x = make_unique(b, sp_input(call, 0));
  int64_t k = sp_attr_int(call->node, "k");
  if (!require_k(b, x, k, 0)) return;
  sp_value places = leading_places(b, x, k, true);
  sp_set_output(call, 0, reorder_rows(b, x, places));
  sp_set_output(call, 1, places);
}

// The k largest distinct values and the last column of each. When they run out, -infinity follows.
static void lower_top_k_unique(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_rank(b, x, 2, "the input")) return;
  int64_t width = x->type.dims[1];
  const int64_t one_column[] = {0, 1}, nothing[] = {0, 0};
  x = sp_pad(b, x, sp_scalar(b, SP_F32, -INFINITY), one_column, nothing, NULL);

  sp_value order = sp_reverse(b, sp_argsort(b, x, false), 1U << 1);
  sp_value sorted = reorder_rows(b, x, order);
  sp_value repeats =
      sp_equal(b, sp_slice_axis(b, sorted, 1, 0, width), sp_slice_axis(b, sorted, 1, 1, width));
  sp_value fresh = sp_convert(b, sp_unary(b, SP_FN_NOT, repeats), SP_I32);
  sp_value zero = sp_int_scalar(b, SP_I32, 0), one = sp_int_scalar(b, SP_I32, 1);
  // How many distinct values are larger than each sorted one.
  sp_value ranks =
      sp_scan(b, SP_FN_ADD, sp_pad(b, fresh, zero, one_column, nothing, NULL), 1, false);

  sp_value wanted = sp_min(b, sp_count_up(b, SP_I32, sp_attr_int(call->node, "k")),
                           sp_slice_axis(b, ranks, 1, width, 1));
  sp_value places = reorder_rows(b, order, sp_search_sorted(b, ranks, wanted, false));
  sp_set_output(call, 0, reorder_rows(b, x, places));
  sp_set_output(call, 1, sp_sub(b, places, one));
}

// ---- Searching ----

enum { LOWER, UPPER };

static void lower_bound(sp_builder *b, sp_call *call) {
  sp_value sorted = sp_input(call, 0), values = sp_input(call, 1);
  if (!sp_require_rank(b, sorted, 2, "sorted_inputs") || !sp_require_rank(b, values, 2, "values") ||
      !sp_require(b, sorted->type.dims[0] == values->type.dims[0],
                  "sorted_inputs and values must have the same number of rows"))
    return;
  sp_value places = sp_search_sorted(b, sorted, values, sp_variant(call) == UPPER);
  sp_set_output(call, 0, sp_convert(b, places, sp_attr_type(call->node, "out_type")));
}

static void lower_bucketize(sp_builder *b, sp_call *call) {
  const sp_attr *listed = sp_attr_list(call->node, "boundaries");
  for (int i = 1; i < listed->count; i++)
    if (!sp_require(b, !(listed->floats[i] < listed->floats[i - 1]),
                    "the boundaries must be sorted"))
      return;
  sp_value x = sp_input(call, 0);
  sp_dtype dtype = x->type.dtype == SP_F64 ? SP_F64 : SP_F32;
  sp_value boundaries = sp_constant_from(b, &SP_TYPE(SP_F32, 1, listed->count), listed->floats);
  sp_value row = sp_reshape(b, x, &SP_TYPE(dtype, 1, sp_type_elements(&x->type)));
  sp_value buckets =
      sp_search_sorted(b, sp_convert(b, boundaries, dtype), sp_convert(b, row, dtype), true);
  sp_set_output(call, 0, sp_reshape(b, buckets, &x->type));
}

const sp_op sp_sort_ops[] = {
    {"XlaSort", lower_xla_sort},
    {"XlaKeyValueSort", lower_xla_sort},
    {"TopK", lower_top_k},
    {"TopKV2", lower_top_k},
    {"ApproxTopK", lower_approx_top_k},
    {"NthElement", lower_nth_element},
    {"KthOrderStatistic", lower_kth_order_statistic},
    {"MakeUnique", lower_make_unique},
    {"TopKWithUnique", lower_top_k_with_unique},
    {"TopKUnique", lower_top_k_unique},
    {"LowerBound", lower_bound, LOWER},
    {"UpperBound", lower_bound, UPPER},
    {"Bucketize", lower_bucketize},
    {0},
};
