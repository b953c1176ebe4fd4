// Timing spans of work for a profile. Any thread may record; a thread's spans must nest.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"

// A TPU system has one, for all its life.
typedef struct sp_recorder {
  atomic_bool is_on;
  pthread_mutex_t mutex; // Guards the recording.
  struct sp_recording *recording;
} sp_recorder;

void sp_recorder_init(sp_recorder *recorder);
void sp_recorder_destroy(sp_recorder *recorder);
// The two halves of sp_session_start_profile and sp_session_stop_profile.
SP_MUST_USE sp_status *sp_recorder_start(sp_recorder *recorder, size_t most_slices);
SP_MUST_USE sp_status *sp_recorder_stop(sp_recorder *recorder, sp_profile **out);

static inline bool sp_is_recording(sp_recorder *recorder) {
  return __builtin_expect(atomic_load_explicit(&recorder->is_on, memory_order_relaxed), 0);
}

// Bit i stands for core i. Later cores are timed, but have no place in the timeline.
typedef uint64_t sp_core_mask;
enum { SP_MOST_TRACED_CORES = 64 };

// It lives on the stack of the thread that does the work.
typedef struct sp_span {
  sp_recorder *recorder; // NULL if nothing was being recorded when it began.
  sp_work work;
  struct sp_span *outer;
  int64_t start, nested_nanoseconds;
  // Whoever does the work may set these before the span ends.
  sp_core_mask cores;
  double flops, bytes;
} sp_span;

// The calling thread's innermost span, or NULL.
extern _Thread_local sp_span *sp_open_span;

// What the spans of one entry have in common. `describe` runs for the first of them only, and sets
// the entry's names and position from `subject`, in `arena`; it is false without memory.
typedef struct sp_span_label {
  uint64_t key[2];
  bool (*describe)(const void *subject, sp_arena *arena, sp_profile_entry *entry);
  const void *subject;
} sp_span_label;

// Every span must end, in one of the two ways. All three do nothing unless there is a recorder,
// and it is on.
void sp_span_begin(sp_span *span, sp_recorder *recorder, sp_work work);
void sp_span_end(sp_span *span, const sp_span_label *label);
// For a span whose names identify it. `node` and `op` may both be NULL.
void sp_span_end_as(sp_span *span, const char *action, const char *scope, const char *node,
                    const char *op);
