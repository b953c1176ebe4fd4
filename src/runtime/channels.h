// Unbounded queues of tuples between the host and each core: infeed, outfeed and named transfers.
#pragma once

#include "base/map.h"
#include "runtime/host.h"

typedef struct sp_channels {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  sp_arena arena;
  sp_map by_name;
  struct sp_channel *all;
} sp_channels;

void sp_channels_init(sp_channels *channels);
// Drops what is queued. Nothing else may be using the channels.
void sp_channels_clear(sp_channels *channels);
void sp_channels_destroy(sp_channels *channels);

typedef struct sp_channel_id {
  const char *kind; // For messages too: "infeed".
  const char *key;
  int core;
} sp_channel_id;

// Takes references of its own, and never waits.
SP_MUST_USE sp_status *sp_channel_send(const sp_context *context, sp_channel_id id,
                                       sp_tensor *const *tensors, int count);
// Waits for the next tuple, which must have `count` tensors. The caller releases them.
SP_MUST_USE sp_status *sp_channel_receive(const sp_context *context, sp_channel_id id,
                                          sp_tensor **tensors, int count);

// A step that has its session to itself. If all of its threads wait on empty channels, nothing can
// ever fill them, and the waits fail with OUT_OF_RANGE. The channels' mutex guards it.
typedef struct sp_activity {
  int working_threads; // Those that wait neither on a channel nor for another of the step's
                       // threads.
  struct sp_receiver *receivers;
} sp_activity;

// Does nothing without an activity.
void sp_count_working_threads(const sp_context *context, int change);
