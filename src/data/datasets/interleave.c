// Datasets whose function turns each element into a dataset. A cycle of those is open at once, and
// each gives a block of elements in its turn. FlatMap has a cycle of one. The parallel forms give
// this order too, which is their deterministic one, and read the open datasets ahead on the pool.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "data/ahead.h"
#include "data/closure.h"
#include "data/tables.h"

enum { AUTOTUNE = -1 };

typedef struct {
  sp_dataset base;
  sp_closure function;
  int64_t cycle_length, block_length;
  bool reads_ahead;
} interleave_dataset;

// A place in the cycle. When its dataset ends it stays empty until its next turn.
typedef struct place {
  struct place *next;
  sp_cursor *inner;
  sp_ahead ahead;
} place;

// Places are made as the first round reaches them, and dropped once the input cannot refill them.
typedef struct {
  sp_cursor base;
  place *current;
  place *first, *last; // The others, in the order of their turns.
  int64_t made, taken; // Places so far; elements in this turn.
} interleave_cursor;

// Leaves `current` NULL if no place is left.
static sp_status *begin_turn(interleave_cursor *at) {
  const interleave_dataset *interleave = (interleave_dataset *)at->base.dataset;
  at->taken = 0;
  if (at->made < interleave->cycle_length && !at->base.input->ended) {
    at->current = calloc(1, sizeof *at->current);
    if (!at->current) return sp_out_of_memory();
    at->made++;
  } else if (at->first) {
    at->current = at->first;
    at->first = at->first->next;
  }
  return NULL;
}

static void end_turn(interleave_cursor *at) {
  at->current->next = NULL;
  *(at->first ? &at->last->next : &at->first) = at->current;
  at->last = at->current;
  at->current = NULL;
}

static sp_status *open_result(const sp_cursor *cursor, const sp_tensor *result, sp_cursor **out) {
  sp_dataset *inner;
  SP_TRY(sp_dataset_in(result, &inner));
  SP_TRY(sp_check_types(&cursor->dataset->structure, &inner->structure));
  return sp_cursor_open_nested(cursor, inner, out);
}

// Leaves *out NULL at the end of the input.
static sp_status *open_inner(sp_cursor *cursor, const sp_context *context, sp_cursor **out) {
  const sp_closure *function = &((interleave_dataset *)cursor->dataset)->function;
  SP_TRY(sp_cursor_next(cursor->input, context, cursor->incoming));
  if (cursor->input->ended) return NULL;
  int width = sp_cursor_width(cursor->input);
  sp_tensor *result;
  sp_status *status = sp_closure_run(function, context, cursor->incoming, width, &result);
  sp_tensor_release_all(cursor->incoming, width);
  SP_TRY(status);
  status = open_result(cursor, result, out);
  sp_tensor_release(result);
  return sp_annotate(status, "the result of function '%s'", function->graph->name);
}

typedef struct {
  sp_context context;
  place *places[SP_AHEAD];
} refill;

static sp_status *refill_place(void *context, int64_t i) {
  refill *job = context;
  return sp_ahead_fill(&job->places[i]->ahead, job->places[i]->inner, &job->context);
}

// When the current place runs dry, it and the dry ones that come next are refilled together.
static sp_status *next_of_current(interleave_cursor *at, const sp_context *context,
                                  sp_tensor **element) {
  place *current = at->current;
  if (!((interleave_dataset *)at->base.dataset)->reads_ahead)
    return sp_cursor_next(current->inner, context, element);
  if (sp_ahead_is_empty(&current->ahead)) {
    refill job = {{.runtime = context->runtime, .cancel = context->cancel}, {current}};
    int count = 1, looked_at = 1;
    for (place *other = at->first; other && looked_at++ < SP_AHEAD; other = other->next)
      if (other->inner && sp_ahead_is_empty(&other->ahead)) job.places[count++] = other;
    SP_TRY(sp_parallel_try(sp_runtime_pool(context->runtime), count, refill_place, &job));
  }
  return sp_ahead_take(&current->ahead, element);
}

static sp_status *next_interleaved(sp_cursor *cursor, const sp_context *context,
                                   sp_tensor **element) {
  const interleave_dataset *interleave = (interleave_dataset *)cursor->dataset;
  interleave_cursor *at = (interleave_cursor *)cursor;
  while (!element[0]) {
    if (!at->current) SP_TRY(begin_turn(at));
    place *current = at->current;
    if (!current) break;
    if (!current->inner) SP_TRY(open_inner(cursor, context, &current->inner));
    if (!current->inner) {
      free(current);
      at->current = NULL;
      continue;
    }
    SP_TRY(next_of_current(at, context, element));
    if (!element[0]) {
      sp_ahead_free(&current->ahead);
      sp_cursor_close(current->inner);
      current->inner = NULL;
    }
    if (!element[0] || ++at->taken == interleave->block_length) end_turn(at);
  }
  return NULL;
}

static void close_interleave(sp_cursor *cursor) {
  interleave_cursor *at = (interleave_cursor *)cursor;
  if (at->current) end_turn(at);
  while (at->first) {
    place *closing = at->first;
    at->first = closing->next;
    sp_ahead_free(&closing->ahead);
    sp_cursor_close(closing->inner);
    free(closing);
  }
}

static const sp_dataset_kind interleave_kind = {sizeof(interleave_dataset),
                                                sizeof(interleave_cursor), .next = next_interleaved,
                                                .close = close_interleave};

static sp_status *output_interleave(sp_host_call *call, int64_t cycle_length,
                                    int64_t block_length) {
  interleave_dataset *interleave;
  SP_TRY(sp_dataset_derive(call, &interleave_kind, &interleave));
  interleave->cycle_length = cycle_length;
  interleave->block_length = block_length;
  SP_TRY(sp_dataset_declare(&interleave->base, call->node));
  SP_TRY(sp_closure_bind(&interleave->base, call, "f", "other_arguments", &interleave->function));
  const sp_graph *function = interleave->function.graph;
  // A dataset that arrives as an argument could do anything.
  bool is_self_contained = true;
  for (int i = 0; i < function->parameters.count; i++)
    is_self_contained &= function->parameters.items[i]->output_types[0] != SP_VARIANT;
  interleave->reads_ahead = cycle_length > 1 && strstr(call->node->op_name, "Parallel") &&
                            is_self_contained && sp_is_order_free(function);
  interleave->base.reads_files |= sp_opens_files(function);
  interleave->base.batch_size = 0;
  return sp_check_results(function, &(sp_dtype){SP_VARIANT}, 1);
}

static sp_status *flat_map_op(sp_host_call *call) { return output_interleave(call, 1, 1); }

// TensorFlow's choice, which makes the order depend on the machine, though not on a quota.
static sp_status *choose_cycle_length(const sp_host_call *call, int64_t *out) {
  enum { THREADS_PER_PLACE = 3 };
  int64_t cpus = sp_schedulable_cpus(), calls = cpus;
  int input = sp_input_range(call->node, "num_parallel_calls").first;
  if (input >= 0) SP_TRY(sp_int_argument(call, input, &calls));
  *out = calls == AUTOTUNE ? sp_ceil_div(cpus, THREADS_PER_PLACE) : sp_min_i64(calls, cpus);
  return NULL;
}

static sp_status *interleave_op(sp_host_call *call) {
  int64_t cycle_length, block_length;
  SP_TRY(sp_size_argument(call, "cycle_length", AUTOTUNE, &cycle_length));
  SP_TRY(sp_size_argument(call, "block_length", 1, &block_length));
  if (cycle_length == AUTOTUNE) SP_TRY(choose_cycle_length(call, &cycle_length));
  if (cycle_length < 1)
    return sp_error(SP_INVALID_ARGUMENT, "cycle_length must be positive, but is %" PRId64,
                    cycle_length);
  return output_interleave(call, cycle_length, block_length);
}

const sp_op sp_interleave_ops[] = {
    {"FlatMapDataset", .run = flat_map_op},
    {"InterleaveDataset", .run = interleave_op},
    {"ParallelInterleaveDataset", .run = interleave_op},
    {"ParallelInterleaveDatasetV2", .run = interleave_op},
    {"ParallelInterleaveDatasetV3", .run = interleave_op},
    {"ParallelInterleaveDatasetV4", .run = interleave_op},
    {"LegacyParallelInterleaveDatasetV2", .run = interleave_op},
    {"ExperimentalParallelInterleaveDataset", .run = interleave_op},
    {0},
};
