#include "data/datasets/repeat.h"

#include "base/numbers.h"
#include "data/datasets/shuffle.h"
#include "data/tables.h"

typedef struct {
  sp_dataset base;
  int64_t count;
} repeat_dataset;

typedef struct {
  sp_cursor base;
  int64_t finished; // Passes.
  bool yielded;     // In this pass.
} repeat_cursor;

// TensorFlow begins a pass after the last one, unless its optimiser has removed the repeat or fused
// it with a shuffle. That pass is never read, but any shuffle in it uses up a pair of seeds.
static bool begins_extra_pass(const repeat_dataset *repeat) {
  return repeat->count > 1 && repeat->base.input->kind != &sp_shuffle_kind;
}

static sp_status *next_repeated(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  const repeat_dataset *repeat = (repeat_dataset *)cursor->dataset;
  repeat_cursor *at = (repeat_cursor *)cursor;
  while (at->finished != repeat->count) {
    if (!cursor->input) SP_TRY(sp_cursor_open_input(cursor, repeat->base.input));
    SP_TRY(sp_cursor_next(cursor->input, context, element));
    if (element[0]) {
      at->yielded = true;
      return NULL;
    }
    if (!at->yielded && (repeat->count < 0 || !repeat->base.cardinality)) return NULL;
    at->yielded = false;
    at->finished++;
    sp_cursor_close(cursor->input);
    cursor->input = NULL;
  }
  return begins_extra_pass(repeat) ? sp_cursor_open_input(cursor, repeat->base.input) : NULL;
}

// It goes no further than the end of the pass.
static sp_status *next_repeated_early(sp_cursor *cursor, const sp_context *context,
                                      sp_tensor **element) {
  if (!((repeat_cursor *)cursor)->yielded) return NULL;
  return sp_cursor_next_early(cursor->input, context, element);
}

static const sp_dataset_kind repeat_kind = {sizeof(repeat_dataset), sizeof(repeat_cursor),
                                            .next = next_repeated,
                                            .next_early = next_repeated_early};

static int64_t count_repeated(int64_t input, int64_t count) {
  if (!input || !count) return 0;
  if (count < 0) return SP_INFINITE;
  return input < 0 ? input : sp_saturating_mul(input, count);
}

sp_status *sp_output_repeat(sp_host_call *call, sp_dataset *input, int64_t count) {
  repeat_dataset *repeat;
  SP_TRY(sp_dataset_output(call, &repeat_kind, &repeat));
  repeat->count = count;
  repeat->base.cardinality = count_repeated(input->cardinality, count);
  repeat->base.has_effects = input->takes_seeds;
  return sp_dataset_set_input(&repeat->base, input);
}

static sp_status *repeat_op(sp_host_call *call) {
  sp_dataset *input;
  SP_TRY(sp_dataset_in(call->inputs[0], &input));
  int64_t count;
  SP_TRY(sp_int_argument(call, 1, &count));
  return sp_output_repeat(call, input, count);
}

const sp_op sp_repeat_ops[] = {{"RepeatDataset", .run = repeat_op}, {0}};
