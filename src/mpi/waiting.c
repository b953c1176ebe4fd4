// Waiting on a wire that must be polled. A thread polls and yields for a while, and then sleeps for
// a fraction of the time that it has waited, which bounds both the CPU used and the delay added.
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "mpi/link.h"

static const struct {
  int64_t awake, fraction, longest_sleep;
} paces[] = {
    // Bulk data moves only while both ends poll, and the thread has nothing else to do.
    [SP_FOR_DATA] = {SP_MILLISECONDS(10), 64, SP_MILLISECONDS(1)},
    // This thread may share its CPU with one that computes.
    [SP_FOR_MESSAGE] = {SP_MILLISECONDS(1), 8, SP_MILLISECONDS(10)},
    [SP_FOR_OTHERS] = {SP_MILLISECONDS(1) / 4, 4, SP_MILLISECONDS(10)},
};

static void yield_cpu(sp_hosts *h) {
  pthread_mutex_unlock(&h->mutex);
  sched_yield();
  pthread_mutex_lock(&h->mutex);
}

static void sleep_until(sp_hosts *h, pthread_cond_t *condition, int64_t time) {
  struct timespec deadline = {time / 1000000000, time % 1000000000};
  pthread_cond_timedwait(condition, &h->mutex, &deadline);
}

bool sp_hosts_await(sp_hosts *h, sp_pace pace, bool (*ready)(sp_hosts *h, void *context),
                    void *context, sp_cancel *cancel) {
  if (ready(h, context)) return true;
  pthread_cond_t *condition = pace == SP_FOR_MESSAGE ? &h->message_arrived : &h->changed;
  sp_watcher watcher;
  pthread_mutex_unlock(&h->mutex);
  sp_cancel_watch(cancel, &watcher, &h->mutex, condition);
  pthread_mutex_lock(&h->mutex);
  for (int64_t start = sp_now();;) {
    sp_hosts_progress(h);
    if (ready(h, context) || sp_is_cancelled(cancel)) break;
    if (pace == SP_FOR_MESSAGE) start = sp_max_i64(start, h->expecting_since);
    int64_t now = sp_now(), waited = now - start;
    int64_t nap = sp_min_i64(waited / paces[pace].fraction, paces[pace].longest_sleep);
    if (waited < paces[pace].awake) yield_cpu(h);
    else sleep_until(h, condition, now + nap);
  }
  if (!cancel) return true;
  pthread_mutex_unlock(&h->mutex);
  sp_cancel_unwatch(&watcher);
  pthread_mutex_lock(&h->mutex);
  return !sp_is_cancelled(cancel) || ready(h, context);
}

static bool request_is_done(sp_hosts *h, void *request) {
  (void)h;
  return sp_request_is_done(request);
}

sp_status *sp_requests_finish(sp_hosts *h, sp_pace pace, sp_request **requests, size_t count,
                              sp_cancel *cancel) {
  for (size_t i = 0; i < count; i++) {
    if (!requests[i]) continue;
    if (!sp_hosts_await(h, pace, request_is_done, requests[i], cancel))
      return sp_cancel_check(cancel);
    sp_status *failure = requests[i]->failure;
    free(requests[i]);
    requests[i] = NULL;
    if (failure) return failure;
  }
  return NULL;
}

static sp_status *wait_for(sp_transport *transport, sp_request **requests, size_t count,
                           sp_cancel *cancel) {
  sp_hosts *h = (sp_hosts *)transport;
  pthread_mutex_lock(&h->mutex);
  sp_status *status = sp_requests_finish(h, SP_FOR_DATA, requests, count, cancel);
  pthread_mutex_unlock(&h->mutex);
  return status;
}

static bool is_done(sp_transport *transport, sp_request *request) {
  sp_hosts *h = (sp_hosts *)transport;
  pthread_mutex_lock(&h->mutex);
  if (!sp_request_is_done(request)) sp_hosts_progress(h);
  bool done = sp_request_is_done(request);
  pthread_mutex_unlock(&h->mutex);
  return done;
}

static void poll_wire(sp_transport *transport) {
  sp_hosts *h = (sp_hosts *)transport;
  if (!(h->pieces || h->unmet_count) || pthread_mutex_trylock(&h->mutex)) return;
  sp_hosts_progress(h);
  pthread_mutex_unlock(&h->mutex);
}

static void expect(sp_transport *transport) {
  sp_hosts *h = (sp_hosts *)transport;
  pthread_mutex_lock(&h->mutex);
  h->expecting_since = sp_now();
  pthread_cond_broadcast(&h->message_arrived);
  pthread_mutex_unlock(&h->mutex);
}

void sp_waiting_install(sp_transport *transport) {
  transport->expect = expect;
  transport->wait = wait_for;
  transport->is_done = is_done;
  transport->poll = poll_wire;
  transport->abandon = sp_hosts_abandon;
}
