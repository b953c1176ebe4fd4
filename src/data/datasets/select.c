// Datasets that pick elements by their position.
#include <inttypes.h>

#include "base/numbers.h"
#include "data/compose.h"
#include "data/tables.h"

// The elements at first, first + stride, ..., before `end`.
typedef struct {
  sp_dataset base;
  int64_t first, stride, end;
  int64_t required; // An input that has a selected element must be at least this long.
} select_dataset;

typedef struct {
  sp_cursor base;
  int64_t position; // In the input.
} select_cursor;

static sp_status *skip_to(select_cursor *at, const sp_context *context, int64_t position) {
  sp_cursor *cursor = &at->base;
  while (at->position < position) {
    SP_TRY(sp_cursor_next(cursor->input, context, cursor->incoming));
    if (cursor->input->ended) break;
    sp_tensor_release_all(cursor->incoming, sp_cursor_width(cursor));
    at->position++;
  }
  return NULL;
}

static sp_status *next_selected(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  const select_dataset *select = (select_dataset *)cursor->dataset;
  select_cursor *at = (select_cursor *)cursor;
  int64_t wanted = select->first;
  if (at->position > wanted)
    wanted = sp_saturating_add(wanted, sp_round_up(at->position - wanted, select->stride));
  if (wanted >= select->end) return NULL;

  SP_TRY(skip_to(at, context, wanted));
  SP_TRY(sp_cursor_next(cursor->input, context, element));
  if (!element[0]) return NULL;
  at->position++;

  SP_TRY(skip_to(at, context, select->required));
  if (at->position >= select->required) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the dataset has only %" PRId64 " elements, too few for %" PRId64 " shards",
                  at->position, select->required);
}

static const sp_dataset_kind select_kind = {sizeof(select_dataset), sizeof(select_cursor),
                                            .next = next_selected};

static int64_t count_selected(const select_dataset *select) {
  int64_t input = select->base.input->cardinality, end = select->end;
  if (select->first >= end) return 0;
  if (input == SP_UNCOUNTED || (input == SP_INFINITE && end == INT64_MAX)) return input;
  if (input != SP_INFINITE) end = sp_min_i64(end, input);
  return sp_ceil_div(sp_max_i64(end - select->first, 0), select->stride);
}

static sp_status *output_selection(sp_host_call *call, int64_t first, int64_t stride, int64_t end,
                                   int64_t required) {
  select_dataset *select;
  SP_TRY(sp_dataset_derive(call, &select_kind, &select));
  select->first = first;
  select->stride = stride;
  select->end = end;
  select->required = required;
  select->base.cardinality = count_selected(select);
  return NULL;
}

// A negative count stands for all elements.
static sp_status *count_argument(const sp_host_call *call, int64_t *count) {
  SP_TRY(sp_int_argument(call, 1, count));
  if (*count < 0) *count = INT64_MAX;
  return NULL;
}

static sp_status *take_op(sp_host_call *call) {
  int64_t count;
  SP_TRY(count_argument(call, &count));
  return output_selection(call, 0, 1, count, 0);
}

static sp_status *skip_op(sp_host_call *call) {
  int64_t count;
  SP_TRY(count_argument(call, &count));
  return output_selection(call, count, 1, INT64_MAX, 0);
}

static sp_status *shard_op(sp_host_call *call) {
  int64_t shards, index;
  SP_TRY(sp_size_argument(call, "num_shards", 1, &shards));
  SP_TRY(sp_size_argument(call, "index", 0, &index));
  if (index >= shards)
    return sp_error(SP_INVALID_ARGUMENT, "index is %" PRId64 ", but num_shards is only %" PRId64,
                    index, shards);
  int64_t required = sp_attr_bool(call->node, "require_non_empty") ? shards : 0;
  return output_selection(call, index, shards, INT64_MAX, required);
}

sp_status *sp_shard_dataset(sp_host_call *call, int64_t shards, int64_t index) {
  return output_selection(call, index, shards, INT64_MAX, 0);
}

const sp_op sp_select_ops[] = {
    {"TakeDataset", .run = take_op},
    {"SkipDataset", .run = skip_op},
    {"ShardDataset", .run = shard_op},
    {0},
};
