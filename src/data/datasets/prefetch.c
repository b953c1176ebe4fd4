// Making elements ahead of their reader: a dealer with one shard.
#include "base/numbers.h"
#include "data/dealer.h"
#include "data/tables.h"

enum { AUTOTUNE = -1, AUTOTUNED_BUFFER_SIZE = 4 };

typedef struct {
  sp_dataset base;
  int64_t buffer_size;
} prefetch_dataset;

typedef struct {
  sp_cursor base;
  sp_dealer *dealer;
} prefetch_cursor;

static sp_status *open_prefetch(sp_cursor *cursor) {
  const prefetch_dataset *prefetch = (prefetch_dataset *)cursor->dataset;
  sp_cursor *input;
  SP_TRY(sp_cursor_open_nested(cursor, prefetch->base.input, &input));
  return sp_dealer_create(input, 1, prefetch->buffer_size, &((prefetch_cursor *)cursor)->dealer);
}

static sp_status *next_prefetched(sp_cursor *cursor, const sp_context *context,
                                  sp_tensor **element) {
  return sp_dealer_read(((prefetch_cursor *)cursor)->dealer, context, 0, element);
}

static void close_prefetch(sp_cursor *cursor) {
  sp_dealer *dealer = ((prefetch_cursor *)cursor)->dealer;
  if (dealer) sp_dealer_stop(dealer);
  sp_object_release((sp_object *)dealer);
}

static const sp_dataset_kind prefetch_kind = {sizeof(prefetch_dataset), sizeof(prefetch_cursor),
                                              open_prefetch, next_prefetched, close_prefetch};

static sp_status *prefetch_op(sp_host_call *call) {
  int64_t size;
  SP_TRY(sp_size_argument(call, "buffer_size", AUTOTUNE, &size));
  if (size == AUTOTUNE)
    size = sp_max_i64(AUTOTUNED_BUFFER_SIZE, sp_attr_int(call->node, "buffer_size_min"));
  if (!size) {
    call->outputs[0] = sp_tensor_retain(call->inputs[0]);
    return NULL;
  }
  prefetch_dataset *prefetch;
  SP_TRY(sp_dataset_derive(call, &prefetch_kind, &prefetch));
  prefetch->base.rebatched = prefetch->base.input->rebatched;
  prefetch->buffer_size = size;
  prefetch->base.cardinality = prefetch->base.input->cardinality;
  return NULL;
}

const sp_op sp_prefetch_ops[] = {{"PrefetchDataset", .run = prefetch_op}, {0}};
