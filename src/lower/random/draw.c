// Ops that fill a shape from one distribution, which is the row's variant. They differ in where
// their stream comes from: the node, two seeds, a key and a counter, or a variable.
#include <errno.h>
#include <sys/random.h>

#include "lower/array/dims.h"
#include "lower/random/distribution.h"
#include "lower/random/tables.h"

static sp_distribution distribution_of(const sp_call *call) {
  return (sp_distribution)sp_variant(call);
}

static sp_type result_type(const sp_call *call) {
  const sp_node *node = call->node;
  return sp_shape_input(call, sp_input_range(node, "shape").first,
                        node->output_types[node->output_count - 1]);
}

static sp_value element(sp_builder *b, sp_value vector, int64_t index) {
  return sp_remove_axis(b, sp_slice_axis(b, vector, 0, index, 1), 0);
}

static void lower_from_node(sp_builder *b, sp_call *call) {
  sp_type type = result_type(call);
  if (sp_failed(b)) return;
  int64_t blocks = sp_blocks_to_draw(call, distribution_of(call), &type);
  sp_random_stream stream = sp_next_random_stream(call, blocks);
  sp_set_output(call, 0, sp_draw(call, distribution_of(call), stream, &type));
}

// ---- Stateless ----

static void lower_from_seed(sp_builder *b, sp_call *call) {
  sp_type type = result_type(call);
  if (sp_failed(b)) return;
  sp_set_output(call, 0, sp_draw(call, distribution_of(call), sp_seed_input(call, 1), &type));
}

static void lower_from_key(sp_builder *b, sp_call *call) {
  sp_type type = result_type(call);
  if (sp_failed(b)) return;
  sp_set_output(call, 0, sp_draw(call, distribution_of(call), sp_key_input(call, 1), &type));
}

static void lower_get_algorithm(sp_builder *b, sp_call *call) {
  sp_set_output(call, call->node->output_count - 1, sp_int_scalar(b, SP_I32, SP_ALGORITHM_PHILOX));
}

static void lower_get_key_counter(sp_builder *b, sp_call *call) {
  sp_random_stream stream = sp_seed_input(call, 0);
  sp_set_output(call, 0, sp_insert_axis(b, stream.key, 0));
  sp_set_output(call, 1, stream.counter);
  if (call->node->output_count > 2) lower_get_algorithm(b, call);
}

// The state is the key and then the counter, whose high half may be left out.
static void lower_xla_bit_generator(sp_builder *b, sp_call *call) {
  sp_value state = sp_input(call, 1);
  sp_type type = result_type(call);
  if (!sp_require_philox(b, sp_int_input(call, 0)) || !sp_require_words(b, state, 2, "the state"))
    return;
  int64_t length = state->type.dims[0];
  if (!sp_require(b, length <= 3, "the state must have 2 or 3 elements")) return;

  // The key stands in for a missing high half.
  sp_value key = sp_slice_axis(b, state, 0, 0, 1);
  sp_value counter = sp_slice_axis(b, sp_concat(b, (sp_value[]){state, key}, 2, 0), 0, 1, 2);
  sp_value next = sp_skip_blocks(b, counter, sp_int_scalar(b, SP_U64, sp_blocks_of_bits(&type)));
  sp_set_output(call, 0,
                sp_slice_axis(b, sp_concat(b, (sp_value[]){key, next}, 2, 0), 0, 0, length));
  sp_random_stream stream = {sp_remove_axis(b, key, 0), counter};
  sp_set_output(call, 1, sp_draw(call, SP_DRAW_BITS, stream, &type));
}

// ---- tf.random.Generator, whose variable holds the two halves of the counter, then the key ----

enum { STATE_LENGTH = 3 };

// Gives the stream in the variable, and moves the variable `blocks` on.
static sp_random_stream take_from_variable(sp_builder *b, const sp_call *call, sp_value blocks) {
  sp_value state = sp_read_variable(call, 0);
  sp_require_philox(b, sp_int_input(call, 1));
  sp_require(b, state->type.dtype == SP_I64, "the generator's state must be int64, not %s",
             sp_dtype_name(state->type.dtype));
  sp_require_words(b, state, STATE_LENGTH, "the generator's state");
  sp_value words = sp_convert(b, state, SP_U64);
  sp_random_stream stream = {element(b, words, 2), sp_slice_axis(b, words, 0, 0, 2)};
  sp_value parts[] = {sp_convert(b, sp_skip_blocks(b, stream.counter, blocks), SP_I64),
                      sp_slice_axis(b, state, 0, 2, state->type.dims[0] - 2)};
  sp_write_variable(call, 0, sp_concat(b, parts, SP_LENGTH(parts), 0));
  return stream;
}

static void lower_from_variable(sp_builder *b, sp_call *call) {
  sp_type type = result_type(call);
  if (sp_failed(b)) return;
  int64_t blocks = sp_blocks_to_draw(call, distribution_of(call), &type);
  sp_random_stream stream = take_from_variable(b, call, sp_int_scalar(b, SP_U64, blocks));
  sp_set_output(call, 0, sp_draw(call, distribution_of(call), stream, &type));
}

static void lower_skip(sp_builder *b, sp_call *call) {
  sp_value before = sp_read_variable(call, 0);
  sp_value draws = sp_convert(b, sp_one_element_input(call, 2, "delta"), SP_U64);
  take_from_variable(b, call, sp_mul(b, draws, sp_int_like(b, draws, SP_BLOCKS_PER_DRAW)));
  if (call->node->output_count)
    sp_set_output(call, 0, sp_slice_axis(b, before, 0, 0, STATE_LENGTH));
}

// A compiled program would repeat one draw, so this is for the host alone.
static void lower_from_system(sp_builder *b, sp_call *call) {
  uint64_t entropy[STATE_LENGTH] = {0};
  if (!sp_on_host(call))
    sp_fail(b, SP_INVALID_ARGUMENT, "a TPU has no source of entropy; move this op to the host");
  else if (getentropy(entropy, sizeof entropy))
    sp_fail_with(b, sp_errno_error(errno, "cannot get random bytes from the system"));
  sp_type type = result_type(call);
  sp_random_stream stream = {sp_constant_from(b, &SP_SCALAR(SP_U64), &entropy[2]),
                             sp_constant_from(b, &SP_TYPE(SP_U64, 2), entropy)};
  sp_set_output(call, 0, sp_draw(call, SP_DRAW_BITS, stream, &type));
}

const sp_op sp_draw_ops[] = {
    {"RandomUniform", lower_from_node, SP_DRAW_UNIFORM, SP_OP_RANDOM},
    {"RandomUniformInt", lower_from_node, SP_DRAW_BETWEEN, SP_OP_RANDOM},
    {"RandomStandardNormal", lower_from_node, SP_DRAW_NORMAL, SP_OP_RANDOM},
    {"TruncatedNormal", lower_from_node, SP_DRAW_TRUNCATED_NORMAL, SP_OP_RANDOM},

    {"StatelessRandomUniform", lower_from_seed, SP_DRAW_UNIFORM},
    {"StatelessRandomUniformInt", lower_from_seed, SP_DRAW_BETWEEN},
    {"StatelessRandomUniformFullInt", lower_from_seed, SP_DRAW_BITS},
    {"StatelessRandomNormal", lower_from_seed, SP_DRAW_NORMAL},
    {"StatelessTruncatedNormal", lower_from_seed, SP_DRAW_TRUNCATED_NORMAL},

    {"StatelessRandomUniformV2", lower_from_key, SP_DRAW_UNIFORM},
    {"StatelessRandomUniformIntV2", lower_from_key, SP_DRAW_BETWEEN},
    {"StatelessRandomUniformFullIntV2", lower_from_key, SP_DRAW_BITS},
    {"StatelessRandomNormalV2", lower_from_key, SP_DRAW_NORMAL},
    {"StatelessTruncatedNormalV2", lower_from_key, SP_DRAW_TRUNCATED_NORMAL},
    {"StatelessRandomGetAlg", lower_get_algorithm},
    {"StatelessRandomGetKeyCounter", lower_get_key_counter},
    {"StatelessRandomGetKeyCounterAlg", lower_get_key_counter},
    {"XlaRngBitGenerator", lower_xla_bit_generator},

    {"StatefulUniform", lower_from_variable, SP_DRAW_UNIFORM},
    {"StatefulUniformInt", lower_from_variable, SP_DRAW_BETWEEN},
    {"StatefulUniformFullInt", lower_from_variable, SP_DRAW_BITS},
    {"StatefulStandardNormalV2", lower_from_variable, SP_DRAW_NORMAL},
    {"StatefulTruncatedNormal", lower_from_variable, SP_DRAW_TRUNCATED_NORMAL},
    {"RngSkip", lower_skip},
    {"RngReadAndSkip", lower_skip},
    {"NonDeterministicInts", lower_from_system},
    {0},
};
