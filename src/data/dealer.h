// Deals a cursor's elements out to shards from a background thread: element k goes to shard k mod
// S. This is the core of a MultiDeviceIterator and, with one shard, of prefetching.
//
// The producer starts at the first read. Before it makes an element it waits until the shard whose
// turn it is has room or a waiting reader. It never skips a shard, so one that is not read stalls
// the others. Any number of threads may call these functions at once.
#pragma once

#include "data/dataset.h"

// It begins with an sp_object. Stop it before releasing it: a running producer has a reference.
typedef struct sp_dealer sp_dealer;

extern const sp_object_class sp_dealer_class;

// Takes over the cursor, even on failure. With a `max_buffer_size` of 0 nothing is made ahead.
SP_MUST_USE sp_status *sp_dealer_create(sp_cursor *cursor, int shards, int64_t max_buffer_size,
                                        sp_dealer **out);

// Says that each shard feeds the replica of that number, so that an engine with devices can start
// uploading an element once it is made. Call it before the first read.
void sp_dealer_feed_replicas(sp_dealer *dealer);

// Waits for the shard's next element, as sp_cursor_next gives it: a failure to make it is reported
// once, in its place. CANCELLED if the context is cancelled, which loses no element, or if the
// dealer is stopped. INVALID_ARGUMENT if there is no such shard.
SP_MUST_USE sp_status *sp_dealer_read(sp_dealer *dealer, const sp_context *context, int64_t shard,
                                      sp_tensor **element);

// Cancels the producer and all reads, and drops the buffered elements. It does not wait, so the
// producer's own thread may call it.
void sp_dealer_stop(sp_dealer *dealer);
// Waits until the producer of a stopped dealer has closed the cursor, or the context is cancelled.
SP_MUST_USE sp_status *sp_dealer_await_stop(sp_dealer *dealer, const sp_context *context);

typedef struct sp_shard_state {
  int64_t buffered;
  int waiting_readers;
  bool stalls_producer; // The producer is asleep, and only a read of this shard will wake it.
} sp_shard_state;

sp_shard_state sp_dealer_inspect(sp_dealer *dealer, int shard);
