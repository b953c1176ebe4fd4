// Softmax, cross-entropy and top-k accuracy. The classes lie along the last axis.
#include <inttypes.h>
#include <math.h>

#include "lower/math/formula.h"
#include "lower/nn/tables.h"

static sp_axes class_axis(sp_value x) { return x->type.rank ? sp_axis_bit(x->type.rank - 1) : 0; }

static sp_value sum_classes(sp_builder *b, sp_value x) { return sp_sum(b, x, class_axis(x)); }

static sp_value for_each_class(sp_builder *b, sp_value per_row, sp_value like) {
  return sp_spread_over(b, per_row, like, class_axis(like));
}

// The parts of a softmax, in at least 32 bits.
typedef struct softmax {
  sp_value largest; // Of each row.
  sp_value shifted; // The logits less that, so that exp cannot overflow.
  sp_value weights; // exp(shifted)
  sp_value total;   // Each row's sum of weights.
} softmax;

static softmax softmax_of(sp_builder *b, sp_value logits) {
  sp_require(b, logits->type.rank > 0, "the logits must not be a scalar");
  sp_value x = sp_widen(b, logits);
  sp_value largest = sp_reduce(b, SP_FN_MAX, x, class_axis(x));
  sp_value shifted = sp_sub(b, x, for_each_class(b, largest, x));
  sp_value weights = sp_exp(b, shifted);
  return (softmax){largest, shifted, weights, sum_classes(b, weights)};
}

static sp_value probabilities(sp_builder *b, softmax s) {
  return sp_mul(b, s.weights, for_each_class(b, sp_reciprocal(b, s.total), s.weights));
}

static sp_value log_probabilities(sp_builder *b, softmax s) {
  return sp_sub(b, s.shifted, for_each_class(b, sp_log(b, s.total), s.shifted));
}

static void lower_softmax(sp_builder *b, sp_call *call) {
  sp_set_narrowed_output(b, call, 0, probabilities(b, softmax_of(b, sp_input(call, 0))));
}

static void lower_log_softmax(sp_builder *b, sp_call *call) {
  sp_set_narrowed_output(b, call, 0, log_probabilities(b, softmax_of(b, sp_input(call, 0))));
}

static void lower_cross_entropy(sp_builder *b, sp_call *call) {
  sp_value logits = sp_input(call, 0), labels = sp_widen(b, sp_input(call, 1));
  sp_type shape = sp_broadcast_types(b, &logits->type, &labels->type);
  logits = sp_broadcast_to(b, logits, &shape);
  if (!sp_require_rank(b, logits, 2, "the logits")) return;

  softmax s = softmax_of(b, logits);
  sp_value terms = sp_mul(b, labels, log_probabilities(b, s));
  // In a cluster, a class with a logit of -inf costs nothing as long as its label is 0.
  if (!sp_on_host(call)) terms = sp_unless(b, sp_is_zero(b, labels), terms);
  sp_set_narrowed_output(b, call, 0, sp_neg(b, sum_classes(b, terms)));
  sp_set_narrowed_output(b, call, 1, sp_sub(b, probabilities(b, s), labels));
}

// ---- Ops that take a matrix of scores and the number of each row's class ----

static bool require_label_per_row(sp_builder *b, sp_value scores, sp_value labels) {
  return sp_require_rank(b, scores, 2, "the scores") &&
         sp_require_dims(b, labels, &SP_TYPE(0, scores->type.dims[0]), "the labels") &&
         sp_require(b, labels->type.dtype == SP_I32 || labels->type.dtype == SP_I64,
                    "the labels must be int32 or int64, not %s", sp_dtype_name(labels->type.dtype));
}

static sp_value is_no_class(sp_builder *b, sp_value labels, int64_t classes) {
  sp_value beyond = sp_greater_equal(b, labels, sp_number(b, labels, (double)classes));
  return sp_or(b, sp_is_negative(b, labels), beyond);
}

// True at each row's labelled class.
static sp_value one_hot(sp_builder *b, sp_value labels, sp_value scores) {
  sp_type shape = scores->type;
  shape.dtype = labels->type.dtype;
  return sp_equal(b, sp_iota(b, &shape, 1), for_each_class(b, labels, scores));
}

static void require_valid_labels(sp_builder *b, sp_value labels, int64_t classes) {
  int64_t row = sp_first_true(b, is_no_class(b, labels, classes));
  const sp_tensor *known = row < 0 ? NULL : sp_require_constant(b, labels, "the labels");
  if (known)
    sp_fail(b, SP_INVALID_ARGUMENT,
            "label %" PRId64 " in row %" PRId64 " is outside the valid range [0, %" PRId64 ")",
            sp_tensor_int(known, row), row, classes);
}

// Searching a short row joins the loops around it, which a gather cannot.
enum { MOST_SEARCHED_CLASSES = 32 };

static sp_value look_up_labels(sp_builder *b, sp_value logits, sp_value labels) {
  sp_value indices = sp_reshape(b, labels, &SP_TYPE(0, labels->type.dims[0], 1));
  return sp_widen(b, sp_gather(b, logits, indices, 1, 1));
}

static void lower_sparse_cross_entropy(sp_builder *b, sp_call *call) {
  sp_value logits = sp_input(call, 0), labels = sp_input(call, 1);
  if (!require_label_per_row(b, logits, labels)) return;
  int64_t classes = logits->type.dims[1];
  if (sp_on_host(call)) require_valid_labels(b, labels, classes);

  sp_value own = classes > MOST_SEARCHED_CLASSES ? look_up_labels(b, logits, labels) : NULL;
  softmax s = softmax_of(b, logits);
  // A label out of range spoils the total, and with it the row's loss and whole gradient.
  s.total = sp_select(b, is_no_class(b, labels, classes), sp_number(b, s.total, NAN), s.total);
  sp_value labelled = one_hot(b, labels, logits);
  sp_value score =
      own ? sp_sub(b, own, s.largest) : sum_classes(b, sp_only_if(b, labelled, s.shifted));
  sp_value truth = sp_convert(b, labelled, s.total->type.dtype);
  sp_set_narrowed_output(b, call, 0, sp_sub(b, sp_log(b, s.total), score));
  sp_set_narrowed_output(b, call, 1, sp_sub(b, probabilities(b, s), truth));
}

static sp_value top_k_limit(sp_builder *b, const sp_call *call) {
  if (sp_input_count(call) == 2) return sp_int_scalar(b, SP_I64, sp_attr_int(call->node, "k"));
  sp_require_rank(b, sp_input(call, 2), 0, "k");
  return sp_convert(b, sp_input(call, 2), SP_I64);
}

static void lower_in_top_k(sp_builder *b, sp_call *call) {
  sp_value scores = sp_input(call, 0), labels = sp_input(call, 1);
  if (!require_label_per_row(b, scores, labels)) return;
  sp_value own = sum_classes(b, sp_only_if(b, one_hot(b, labels, scores), scores));
  sp_value better = sp_greater(b, scores, for_each_class(b, own, scores));
  sp_value place = sum_classes(b, sp_convert(b, better, SP_I64));
  sp_value in_top = sp_and(b, sp_less(b, place, top_k_limit(b, call)), sp_is_finite(b, own));
  if (sp_on_host(call)) { // It says no for a bad label, or a row that is not all finite.
    sp_value finite = sp_reduce(b, SP_FN_AND, sp_is_finite(b, scores), class_axis(scores));
    sp_value valid = sp_not(b, is_no_class(b, labels, scores->type.dims[1]));
    in_top = sp_and(b, in_top, sp_and(b, finite, valid));
  }
  sp_set_output(call, 0, in_top);
}

const sp_op sp_classification_ops[] = {
    {"InTopK", lower_in_top_k},
    {"InTopKV2", lower_in_top_k},
    {"LogSoftmax", lower_log_softmax},
    {"Softmax", lower_softmax},
    {"SoftmaxCrossEntropyWithLogits", lower_cross_entropy},
    {"SparseSoftmaxCrossEntropyWithLogits", lower_sparse_cross_entropy},
    {0},
};
