// Cancellation: a flag, and the watchers to wake when it is raised.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

// Lives on the stack of whoever waits.
typedef struct sp_watcher {
  struct sp_watcher *next, **link;
  sp_cancel *watched;
  sp_cancel *child;
  pthread_mutex_t *mutex;
  pthread_cond_t *condition;
} sp_watcher;

struct sp_cancel {
  atomic_bool requested;
  pthread_mutex_t mutex;
  sp_watcher *watchers;
  sp_watcher on_parent;
  struct sp_alarm *alarm; // NULL without a timeout.
  _Atomic double expired; // The timeout, in seconds, if that is what raised the flag; else 0.
};

// Everywhere below, a NULL `cancel` or `parent` is one that is never requested.

// Cancelling `parent` cancels this one too, but not the other way round.
void sp_cancel_init(sp_cancel *cancel, sp_cancel *parent);
void sp_cancel_destroy(sp_cancel *cancel);

static inline bool sp_is_cancelled(const sp_cancel *cancel) {
  return cancel && atomic_load_explicit(&cancel->requested, memory_order_acquire);
}
// CANCELLED once requested, for a timeout too, so that only one code means "stop" on the way up.
SP_MUST_USE sp_status *sp_cancel_check(const sp_cancel *cancel);
// For the API's functions: consumes `status`, and makes a timeout's DEADLINE_EXCEEDED.
SP_MUST_USE sp_status *sp_cancel_outcome(const sp_cancel *cancel, sp_status *status);

// Between these calls, a request broadcasts `condition` under `mutex`. Hold `mutex` for neither:
//
//   sp_cancel_watch(cancel, &watcher, &mutex, &changed);
//   lock; while (!ready && !sp_is_cancelled(cancel)) wait; unlock;
//   sp_cancel_unwatch(&watcher);
void sp_cancel_watch(sp_cancel *cancel, sp_watcher *watcher, pthread_mutex_t *mutex,
                     pthread_cond_t *condition);
void sp_cancel_unwatch(sp_watcher *watcher);
