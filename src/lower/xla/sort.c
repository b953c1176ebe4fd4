// Sorting with any comparator. The result is always stable.
#include "lower/array/indices.h"
#include "lower/math/formula.h"
#include "lower/repeat.h"
#include "lower/xla/combiner.h"
#include "lower/xla/tables.h"

// A bitonic network for rows of up to 2^31 elements has this many stages.
enum { MOST_STAGES = 31 * 32 / 2 };

typedef struct sorting {
  const sp_combiner *comparator;
  const sp_value
      *operands; // Sorted along their last axis. The loop is never the host's, so it may read them.
  int count, last;
} sorting;

static sp_value in_order(sp_builder *b, const sorting *s, sp_value x, sp_value order) {
  return sp_take(b, x, order, s->last, s->last);
}

// Whether the elements at places `x` belong before those at `y`. Of two equals, the earlier does.
static sp_value belongs_before(sp_builder *b, const sorting *s, sp_value x, sp_value y) {
  sp_value *forwards = SP_SCRATCH(b, sp_value, 2 * s->count),
           *backwards = SP_SCRATCH(b, sp_value, 2 * s->count);
  if (sp_failed(b)) return x;
  for (int i = 0; i < 2 * s->count; i++)
    forwards[i] = backwards[i ^ 1] = in_order(b, s, s->operands[i / 2], i % 2 ? y : x);
  sp_value less, greater;
  sp_apply_combiner(b, s->comparator, forwards, &less);
  sp_apply_combiner(b, s->comparator, backwards, &greater);
  return sp_select(b, sp_equal(b, less, greater), sp_less(b, x, y), less);
}

enum { ORDER, MASKS, NETWORK_STATE };

// Position i meets position i ^ mask, if the row is that long, and the lower one keeps the lesser.
static void exchange(sp_builder *b, sp_value stage, sp_value *state, const void *context) {
  const sorting *s = context;
  sp_value mine = state[ORDER];
  int64_t length = mine->type.dims[s->last];
  sp_value here = sp_count_up(b, SP_I32, length);
  sp_value there = sp_binary(b, SP_FN_XOR, here, sp_take(b, state[MASKS], stage, 0, 0));
  there = sp_select(b, sp_less(b, there, sp_int_like(b, there, length)), there, here);
  sp_value theirs = sp_take(b, mine, there, s->last, 0), is_lower = sp_less(b, here, there);
  // Both ask the same question, so even an inconsistent comparator loses no element.
  sp_value swaps = belongs_before(b, s, sp_select(b, is_lower, theirs, mine),
                                  sp_select(b, is_lower, mine, theirs));
  state[ORDER] = sp_select(b, swaps, theirs, mine);
}

static sp_value order_by_network(sp_builder *b, const sorting *s) {
  sp_type places = s->operands[0]->type;
  places.dtype = SP_I32;
  int64_t masks[MOST_STAGES] = {0}, stages = 0;
  for (int64_t sorted = 1; sorted < places.dims[s->last]; sorted *= 2) {
    masks[stages++] = 2 * sorted - 1;
    for (int64_t gap = sorted / 2; gap; gap /= 2) masks[stages++] = gap;
  }
  sp_value state[NETWORK_STATE] = {sp_iota(b, &places, s->last),
                                   sp_int_vector(b, SP_I32, stages, masks)};
  sp_repeat(b, stages, state, NETWORK_STATE, exchange, s);
  return state[ORDER];
}

// A comparator that is just < or > on the first operand needs no network.
static sp_value sorted_order(sp_builder *b, const sorting *s) {
  const sp_block *block = &s->comparator->block;
  sp_value test = block->results.items[0], x = block->parameters.items[0],
           y = block->parameters.items[1];
  if (test->op != SP_OP_APPLY || test->attrs.function != SP_FN_LT) return order_by_network(b, s);
  bool rises = test->operands[0] == x && test->operands[1] == y;
  bool falls = test->operands[0] == y && test->operands[1] == x;
  if (!rises && !falls) return order_by_network(b, s);
  sp_value keys = s->operands[0];
  return sp_argsort(b, sp_unless(b, sp_is_zero(b, keys), keys), falls); // -0 ties with 0.
}

static void lower_variadic_sort(sp_builder *b, sp_call *call) {
  int count = sp_input_count(call) - 1;
  sp_value *operands = sp_inputs(call, 0, count), *pairs = SP_SCRATCH(b, sp_value, 2 * count);
  if (!sp_require(b, count > 0, "it has nothing to sort")) return;
  sp_type shape = operands[0]->type;
  int axis = sp_checked_axis(b, sp_int_input(call, count), shape.rank), last = shape.rank - 1;
  sp_require(b, shape.dims[axis] <= INT32_MAX, "it can sort at most %d elements", INT32_MAX);
  for (int i = 0; i < count; i++) {
    sp_require_dims(b, operands[i], &shape, "each input");
    operands[i] = sp_move_axis(b, operands[i], axis, last);
  }
  for (int i = 0; i < 2 * count; i++) pairs[i] = operands[i / 2];
  sorting s = {sp_trace_combiner(call, "comparator", pairs, 2 * count, true), operands, count,
               last};
  if (!s.comparator) return;
  sp_value order = sorted_order(b, &s);
  for (int i = 0; i < count; i++)
    sp_set_output(call, i, sp_move_axis(b, in_order(b, &s, operands[i], order), last, axis));
}

const sp_op sp_xla_sort_ops[] = {
    {"XlaVariadicSort", lower_variadic_sort, .flags = SP_OP_CLUSTER_ONLY},
    {0},
};
