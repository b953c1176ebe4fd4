#include "base/cancel.h"

#include <stdlib.h>

#include "base/arguments.h"
#include "base/clock.h"
#include "base/thread.h"

static void attach(sp_watcher *watcher) {
  sp_cancel *cancel = watcher->watched;
  if (!cancel) return;
  pthread_mutex_lock(&cancel->mutex);
  watcher->next = cancel->watchers;
  watcher->link = &cancel->watchers;
  if (watcher->next) watcher->next->link = &watcher->next;
  cancel->watchers = watcher;
  pthread_mutex_unlock(&cancel->mutex);
}

void sp_cancel_watch(sp_cancel *cancel, sp_watcher *watcher, pthread_mutex_t *mutex,
                     pthread_cond_t *condition) {
  *watcher = (sp_watcher){.watched = cancel, .mutex = mutex, .condition = condition};
  attach(watcher);
}

void sp_cancel_unwatch(sp_watcher *watcher) {
  sp_cancel *cancel = watcher->watched;
  if (!cancel) return;
  pthread_mutex_lock(&cancel->mutex);
  *watcher->link = watcher->next;
  if (watcher->next) watcher->next->link = watcher->link;
  pthread_mutex_unlock(&cancel->mutex);
}

// ---- Timeouts ----

// A longer timeout never passes, and would overflow the clock.
enum { MOST_SECONDS = 2000000000 };

// A thread that sleeps until the deadline. The cancel's mutex guards it.
typedef struct sp_alarm {
  pthread_t thread;
  pthread_cond_t changed;
  int64_t deadline;
  double seconds;
  bool is_stopped;
} sp_alarm;

static void *await_deadline(void *argument) {
  sp_cancel *cancel = argument;
  pthread_mutex_lock(&cancel->mutex);
  sp_alarm *alarm = cancel->alarm;
  while (!alarm->is_stopped && sp_now() < alarm->deadline) {
    struct timespec deadline = {alarm->deadline / 1000000000, alarm->deadline % 1000000000};
    pthread_cond_timedwait(&alarm->changed, &cancel->mutex, &deadline);
  }
  bool rings = !alarm->is_stopped && !sp_is_cancelled(cancel);
  if (rings) cancel->expired = alarm->seconds;
  pthread_mutex_unlock(&cancel->mutex);
  if (rings) sp_cancel_request(cancel);
  return NULL;
}

static void free_alarm(sp_cancel *cancel) {
  pthread_cond_destroy(&cancel->alarm->changed);
  free(cancel->alarm);
  cancel->alarm = NULL;
}

// The caller holds the mutex.
static sp_status *start_alarm(sp_cancel *cancel) {
  cancel->alarm = calloc(1, sizeof *cancel->alarm);
  if (!cancel->alarm) return sp_out_of_memory();
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&cancel->alarm->changed, &monotonic);
  pthread_condattr_destroy(&monotonic);
  sp_status *status =
      sp_thread_start("softpod-alarm", await_deadline, cancel, &cancel->alarm->thread);
  if (status) free_alarm(cancel);
  return status;
}

static void stop_alarm(sp_cancel *cancel) {
  pthread_mutex_lock(&cancel->mutex);
  cancel->alarm->is_stopped = true;
  pthread_cond_signal(&cancel->alarm->changed);
  pthread_mutex_unlock(&cancel->mutex);
  pthread_join(cancel->alarm->thread, NULL);
  free_alarm(cancel);
}

sp_status *sp_cancel_set_timeout(sp_cancel *cancel, double seconds) {
  SP_REQUIRE_POINTERS(cancel);
  if (!(seconds > 0))
    return sp_error(SP_INVALID_ARGUMENT, "a timeout is a number of seconds above 0, not %g",
                    seconds);
  pthread_mutex_lock(&cancel->mutex);
  sp_status *status = cancel->alarm ? NULL : start_alarm(cancel);
  if (cancel->alarm) {
    cancel->alarm->seconds = seconds;
    cancel->alarm->deadline =
        seconds > MOST_SECONDS ? INT64_MAX : sp_now() + (int64_t)(seconds * 1e9);
    pthread_cond_signal(&cancel->alarm->changed);
  }
  pthread_mutex_unlock(&cancel->mutex);
  return status;
}

// The timeout that has run out, here or in a parent; 0 if none has.
static double expired_timeout(const sp_cancel *cancel) {
  for (; cancel; cancel = cancel->on_parent.watched)
    if (cancel->expired > 0) return cancel->expired;
  return 0;
}

sp_status *sp_cancel_outcome(const sp_cancel *cancel, sp_status *status) {
  if (!status || sp_status_code(status) != SP_CANCELLED || !expired_timeout(cancel)) return status;
  sp_status *late = sp_error(SP_DEADLINE_EXCEEDED, "%s", sp_status_message(status));
  sp_status_free(status);
  return late;
}

// ---- The flag ----

void sp_cancel_init(sp_cancel *cancel, sp_cancel *parent) {
  *cancel = (sp_cancel){.on_parent = {.watched = parent, .child = cancel}};
  pthread_mutex_init(&cancel->mutex, NULL);
  attach(&cancel->on_parent);
  if (sp_is_cancelled(parent)) atomic_store(&cancel->requested, true);
}

void sp_cancel_destroy(sp_cancel *cancel) {
  if (cancel->alarm) stop_alarm(cancel);
  sp_cancel_unwatch(&cancel->on_parent);
  pthread_mutex_destroy(&cancel->mutex);
}

void sp_cancel_request(sp_cancel *cancel) {
  pthread_mutex_lock(&cancel->mutex);
  atomic_store(&cancel->requested, true);
  for (sp_watcher *watcher = cancel->watchers; watcher; watcher = watcher->next) {
    if (watcher->child) {
      sp_cancel_request(watcher->child);
    } else {
      pthread_mutex_lock(watcher->mutex);
      pthread_cond_broadcast(watcher->condition);
      pthread_mutex_unlock(watcher->mutex);
    }
  }
  pthread_mutex_unlock(&cancel->mutex);
}

sp_status *sp_cancel_check(const sp_cancel *cancel) {
  if (!sp_is_cancelled(cancel)) return NULL;
  double seconds = expired_timeout(cancel);
  return seconds ? sp_error(SP_CANCELLED, "the timeout of %g s has passed", seconds)
                 : sp_error(SP_CANCELLED, "the run was cancelled");
}

sp_status *sp_cancel_create(sp_cancel **out) {
  SP_REQUIRE_POINTERS(out);
  sp_cancel *cancel = malloc(sizeof *cancel);
  if (!cancel) return sp_out_of_memory();
  sp_cancel_init(cancel, NULL);
  *out = cancel;
  return NULL;
}

void sp_cancel_free(sp_cancel *cancel) {
  if (!cancel) return;
  sp_cancel_destroy(cancel);
  free(cancel);
}
