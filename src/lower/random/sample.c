// Ops whose distribution is given by tensors.
#include <float.h>
#include <math.h>

#include "lower/array/indices.h"
#include "lower/random/distribution.h"
#include "lower/random/sequential.h"
#include "lower/random/tables.h"

// A stateless op's stream comes from its inputs. A node's own stream moves `blocks` on.
static sp_random_stream stream_of(const sp_call *call, int64_t blocks) {
  if (call->node->op->flags & SP_OP_RANDOM) return sp_next_random_stream(call, blocks);
  int seed = sp_input_range(call->node, "seed").first;
  return seed >= 0 ? sp_seed_input(call, seed) : sp_key_input(call, 1);
}

// Running totals of the weights in each row, in float64. A logit that is not finite has no weight.
static sp_value cumulative_weights(sp_builder *b, sp_value logits) {
  logits = sp_convert(b, logits, SP_F64);
  sp_value finite = sp_less(b, sp_unary(b, SP_FN_ABS, logits), sp_scalar(b, SP_F64, INFINITY));
  logits = sp_select(b, finite, logits, sp_scalar(b, SP_F64, -INFINITY));
  sp_value peak =
      sp_max(b, sp_reduce(b, SP_FN_MAX, logits, 1U << 1), sp_scalar(b, SP_F64, -DBL_MAX));
  sp_value weights = sp_unary(b, SP_FN_EXP, sp_sub(b, logits, sp_insert_axis(b, peak, 1)));
  return sp_scan(b, SP_FN_ADD, weights, 1, false);
}

static void lower_multinomial(sp_builder *b, sp_call *call) {
  sp_value logits = sp_input(call, 0);
  if (!sp_require_rank(b, logits, 2, "the logits")) return;
  int64_t rows = logits->type.dims[0], classes = logits->type.dims[1];
  int64_t samples = sp_int_input(call, 1);
  sp_type type = SP_TYPE(SP_F64, rows);
  sp_append_dim(b, &type, samples);
  if (!sp_require(b, classes > 0, "the logits must have at least one class")) return;

  int64_t blocks = sp_on_host(call) ? rows * sp_round_up(samples, 4) * 2 * SP_BLOCKS_PER_DRAW
                                    : sp_blocks_of_bits(&type);
  sp_value totals = cumulative_weights(b, logits);
  sp_value targets = sp_mul(b, sp_draw(call, SP_DRAW_UNIFORM, stream_of(call, blocks), &type),
                            sp_slice_axis(b, totals, 1, classes - 1, 1));
  sp_value picks = sp_search_sorted(b, totals, targets, true);
  // For a row with no weight, the CPU kernel gives the number of classes and XLA gives 0.
  if (!sp_on_host(call)) picks = sp_binary(b, SP_FN_REM, picks, sp_int_like(b, picks, classes));
  sp_set_output(call, 0, sp_convert(b, picks, sp_attr_type(call->node, "output_dtype")));
}

// A cluster sorts random keys. They have 64 bits, so that ties do not favour the old order.
static void lower_shuffle(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (sp_type_elements(&x->type) <= 1 || x->type.dims[0] <= 1) {
    sp_set_output(call, 0, x);
    return;
  }
  int64_t count = x->type.dims[0];
  sp_type keys = SP_TYPE(SP_U64, count);
  sp_value order =
      sp_on_host(call)
          ? sp_sequential_permutation(b, stream_of(call, sp_ceil_div(count - 1, 4)), count)
          : sp_argsort(b, sp_random_bits(b, stream_of(call, sp_blocks_of_bits(&keys)), &keys),
                       false);
  sp_set_output(call, 0, sp_take(b, x, order, 0, 0));
}

// Whether a vector of parameters lies along the result's first axis or, as in NumPy, its last.
enum { ALONG_FIRST_AXIS, ALONG_LAST_AXIS };

static sp_value parameter_input(sp_builder *b, const sp_call *call, int index, int rank) {
  sp_value x = sp_convert(b, sp_input(call, index), SP_F64);
  if (sp_variant(call) == ALONG_FIRST_AXIS && x->type.rank == 1)
    for (int axis = 1; axis < rank; axis++) x = sp_insert_axis(b, x, axis);
  return x;
}

static void check_everywhere(sp_builder *b, sp_value holds, const char *rule) {
  sp_value all = sp_reduce(b, SP_FN_AND, holds, (1U << holds->type.rank) - 1);
  const sp_tensor *known = sp_require_constant(b, all, "a parameter");
  sp_require(b, known && sp_tensor_int(known, 0), "%s", rule);
}

// By inverting the distribution, on the host too. In float64 that reaches about 8 deviations out.
static void lower_parameterized_truncated_normal(sp_builder *b, sp_call *call) {
  sp_type type = sp_shape_input(call, 0, SP_F64);
  int first = sp_input_range(call->node, "means").first;
  sp_value mean = parameter_input(b, call, first, type.rank);
  sp_value deviation = parameter_input(b, call, first + 1, type.rank);
  sp_value low = parameter_input(b, call, first + 2, type.rank);
  sp_value high = parameter_input(b, call, first + 3, type.rank);
  if (sp_on_host(call)) {
    check_everywhere(b, sp_greater(b, deviation, sp_scalar(b, SP_F64, 0)),
                     "each standard deviation must be positive");
    check_everywhere(b, sp_less(b, low, high), "each minimum must be less than its maximum");
  }
  if (sp_failed(b)) return;
  sp_value u = sp_draw(call, SP_DRAW_UNIFORM, stream_of(call, sp_blocks_of_bits(&type)), &type);
  sp_value z = sp_truncated_quantile(b, u, sp_div(b, sp_sub(b, low, mean), deviation),
                                     sp_div(b, sp_sub(b, high, mean), deviation));
  sp_value y = sp_min(b, sp_max(b, sp_add(b, mean, sp_mul(b, deviation, z)), low), high);
  if (sp_require_dims(b, y, &type, "the broadcast of the parameters"))
    sp_set_output(call, 0, sp_convert(b, y, sp_attr_type(call->node, "dtype")));
}

const sp_op sp_sample_ops[] = {
    {"Multinomial", lower_multinomial, .flags = SP_OP_RANDOM},
    {"StatelessMultinomial", lower_multinomial},
    {"RandomShuffle", lower_shuffle, .flags = SP_OP_RANDOM},
    {"StatelessShuffle", lower_shuffle},
    {"ParameterizedTruncatedNormal", lower_parameterized_truncated_normal, ALONG_FIRST_AXIS,
     SP_OP_RANDOM},
    {"StatelessParameterizedTruncatedNormal", lower_parameterized_truncated_normal,
     ALONG_LAST_AXIS},
    {0},
};
