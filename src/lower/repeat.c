#include "lower/repeat.h"

#include <assert.h>

static void run_trip(sp_builder *b, int64_t trip, sp_tensor **tensors, int count, sp_trip *body,
                     const void *context) {
  sp_program program = {.replica_count = 1};
  sp_builder inner = {
      &program,           b->fold, b->pool, .eager = true, .rounds_products = b->rounds_products,
      .cancel = b->cancel};
  sp_value state[SP_MOST_REPEATED_VALUES];
  for (int i = 0; i < count; i++) state[i] = sp_constant(&inner, tensors[i]);
  body(&inner, sp_int_scalar(&inner, SP_I32, trip), state, context);
  for (int i = 0; i < count; i++) {
    sp_tensor_release(tensors[i]);
    tensors[i] = sp_tensor_retain(sp_require_constant(&inner, state[i], "a loop's value"));
  }
  sp_arena_free(&program.arena);
  sp_fail_with(b, inner.status);
}

static void repeat_now(sp_builder *b, int64_t trips, sp_value *state, int count, sp_trip *body,
                       const void *context) {
  sp_tensor *tensors[SP_MOST_REPEATED_VALUES];
  for (int i = 0; i < count; i++)
    tensors[i] = sp_tensor_retain(sp_require_constant(b, state[i], "a loop's value"));
  for (int64_t trip = 0; trip < trips && !sp_failed(b); trip++)
    run_trip(b, trip, tensors, count, body, context);
  for (int i = 0; i < count; i++) state[i] = sp_constant(b, tensors[i]);
  sp_tensor_release_all(tensors, count);
}

static void repeat_later(sp_builder *b, int64_t trips, sp_value *state, int count, sp_trip *body,
                         const void *context) {
  sp_value initial[1 + SP_MOST_REPEATED_VALUES] = {sp_int_scalar(b, SP_I32, 0)};
  sp_value carried[1 + SP_MOST_REPEATED_VALUES];
  for (int i = 0; i < count; i++) initial[1 + i] = state[i];
  sp_block *blocks = SP_SCRATCH(b, sp_block, 2);
  for (int is_body = 0; blocks && is_body < 2; is_body++) {
    sp_block *outer = sp_enter_block(b, &blocks[is_body]);
    carried[0] = sp_parameter(b, &initial[0]->type);
    for (int i = 1; i <= count; i++) carried[i] = sp_parameter(b, &initial[i]->type);
    if (is_body && !sp_failed(b)) {
      body(b, carried[0], carried + 1, context);
      carried[0] = sp_add(b, carried[0], sp_int_scalar(b, SP_I32, 1));
      for (int i = 0; i <= count; i++) sp_yield(b, carried[i]);
    } else {
      sp_yield(b, sp_less(b, carried[0], sp_int_scalar(b, SP_I32, trips)));
    }
    sp_leave_block(b, outer);
  }
  sp_value loop = sp_while(b, initial, 1 + count, blocks);
  for (int i = 0; i < count; i++) state[i] = sp_result(b, loop, 1 + i);
}

void sp_repeat(sp_builder *b, int64_t trips, sp_value *state, int count, sp_trip *body,
               const void *context) {
  assert(count <= SP_MOST_REPEATED_VALUES);
  if (!sp_require(b, trips <= INT32_MAX, "the input is too large to iterate over") || trips <= 0)
    return;
  bool has_elements = false;
  for (int i = 0; i < count; i++) has_elements |= sp_type_elements(&state[i]->type) > 0;
  if (!has_elements) return;
  if (b->eager) repeat_now(b, trips, state, count, body, context);
  else repeat_later(b, trips, state, count, body, context);
}
