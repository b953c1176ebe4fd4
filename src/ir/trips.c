#include "ir/trips.h"

// Larger starts, limits and steps count as unknown, so that nothing here can overflow.
#define LARGEST_NUMBER INT32_MAX
enum { MOST_TESTS = 16, MOST_TERMS = 1024 };

static const sp_trips unknown = {-1, false};

static bool is_integer_scalar(sp_value x) {
  return !x->type.rank && (x->type.dtype == SP_I32 || x->type.dtype == SP_I64);
}

static bool read_small(const sp_tensor *tensor, int64_t *out) {
  *out = tensor ? sp_tensor_int(tensor, 0) : 0;
  return tensor && *out >= -LARGEST_NUMBER && *out <= LARGEST_NUMBER;
}

// What is left of an integer scalar without the constants added to it, whose sum is *offset. NULL
// if anything else is added.
static sp_value without_offset(sp_value x, int64_t *offset) {
  if (!is_integer_scalar(x)) return NULL;
  *offset = 0;
  for (int terms = 0; sp_applies(x, SP_FN_ADD) || sp_applies(x, SP_FN_SUB); terms++) {
    bool adds = sp_applies(x, SP_FN_ADD), constant_first = adds && sp_is_constant(x->operands[0]);
    sp_value term = x->operands[!constant_first];
    int64_t amount;
    if (terms == MOST_TERMS || term->op != SP_OP_CONSTANT || !read_small(term->value, &amount))
      return NULL;
    *offset += adds ? amount : -amount;
    x = x->operands[constant_first];
  }
  return *offset >= -LARGEST_NUMBER && *offset <= LARGEST_NUMBER ? x : NULL;
}

bool sp_step_of(const sp_loop_parts *loop, int index, int64_t *step) {
  const sp_block *body = loop->body;
  return without_offset(body->results.items[index], step) == body->parameters.items[index];
}

sp_loop_parts sp_parts_of_loop(const sp_instr *loop) {
  return (sp_loop_parts){loop->operands, &loop->blocks[0], &loop->blocks[1]};
}

bool sp_progression_in_body(const sp_loop_parts *loop, sp_value x, sp_progression *out) {
  int64_t offset;
  x = without_offset(x, &offset);
  if (!x || !sp_is_parameter_of(loop->body, x)) return false;
  sp_value initial = loop->initial[x->attrs.index];
  if (initial->op != SP_OP_CONSTANT || !read_small(initial->value, &out->start)) return false;
  out->start += offset;
  return sp_step_of(loop, x->attrs.index, &out->step);
}

static bool read_progression(sp_builder *b, const sp_loop_parts *loop, sp_value x, bool may_pin,
                             sp_progression *out) {
  if (!is_integer_scalar(x)) return false;
  int index = x->attrs.index;
  out->step = 0;
  if (sp_is_parameter_of(loop->condition, x)) {
    if (!sp_step_of(loop, index, &out->step)) return false;
    x = loop->initial[index];
  }
  return x->stage <= (may_pin ? SP_STAGE_ARGUMENTS : SP_STAGE_CONSTANT) && (b->fold || x->value) &&
         read_small(sp_require_constant(b, x, "a loop's bound"), &out->start);
}

// The number of trips before one comparison fails.
static sp_trips count_for_test(sp_builder *b, const sp_loop_parts *loop, sp_value test,
                               bool may_pin) {
  sp_progression low, high;
  if (!(sp_applies(test, SP_FN_LT) || sp_applies(test, SP_FN_LE)) ||
      !read_progression(b, loop, test->operands[0], may_pin, &low) ||
      !read_progression(b, loop, test->operands[1], may_pin, &high))
    return unknown;
  int64_t gap = high.start - low.start + sp_applies(test, SP_FN_LE), pace = low.step - high.step;
  if (gap <= 0) return (sp_trips){0, true};
  return pace > 0 ? (sp_trips){(gap + pace - 1) / pace, true} : unknown;
}

sp_trips sp_count_trips(sp_builder *b, const sp_loop_parts *loop, bool may_pin) {
  sp_value tests[MOST_TESTS] = {loop->condition->results.items[0]};
  sp_trips trips = {-1, true};
  for (int next = 0, count = 1; next < count; next++) {
    sp_value test = tests[next];
    if (sp_applies(test, SP_FN_AND) && count + 2 <= MOST_TESTS) {
      tests[count++] = test->operands[0];
      tests[count++] = test->operands[1];
      continue;
    }
    if (test->op == SP_OP_CONSTANT && sp_tensor_int(test->value, 0)) continue;
    sp_trips own = count_for_test(b, loop, test, may_pin);
    trips.exact &= own.exact;
    if (own.most >= 0 && (trips.most < 0 || own.most < trips.most)) trips.most = own.most;
  }
  return trips.most < 0 ? unknown : trips;
}
