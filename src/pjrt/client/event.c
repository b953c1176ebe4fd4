#include <stdlib.h>

#include "pjrt/client/lifetime.h"
#include "pjrt/client/state.h"

typedef struct {
  sp_pjrt_event *whole;
  sp_pjrt_raw_event *raw;
} event_part;

struct sp_pjrt_event {
  const sp_pjrt_api *api;
  atomic_int references; // The caller's, and one for each part that is being followed.
  pthread_mutex_t mutex;
  pthread_cond_t ended;
  int count, unfinished;
  sp_status *failure; // The first.
  sp_tensor *tensor;  // Only an event of one part has one.
  event_part parts[];
};

sp_status *sp_pjrt_event_create(const sp_pjrt_api *api, int count, sp_tensor *tensor,
                                sp_pjrt_event **out) {
  sp_pjrt_event *event = malloc(sizeof *event + (size_t)count * sizeof(event_part));
  if (!event) return sp_out_of_memory();
  *event = (sp_pjrt_event){api,
                           1,
                           PTHREAD_MUTEX_INITIALIZER,
                           PTHREAD_COND_INITIALIZER,
                           .count = count,
                           .unfinished = count,
                           .tensor = tensor ? sp_tensor_retain(tensor) : NULL};
  sp_pjrt_hold();
  *out = event;
  return NULL;
}

void sp_pjrt_event_free(sp_pjrt_event *event) {
  if (!event || atomic_fetch_sub(&event->references, 1) > 1) return;
  sp_status_free(event->failure);
  pthread_cond_destroy(&event->ended);
  pthread_mutex_destroy(&event->mutex);
  free(event);
}

// The event holds off exit, so this goes straight to the plugin, even once exit has begun.
static void destroy_raw(const sp_pjrt_api *api, sp_pjrt_raw_event *raw) {
  sp_pjrt_event_destroy_args args = {sizeof args, .event = raw};
  if (raw) sp_status_free(sp_pjrt_status_of(api, api->calls[sp_pjrt_slot_event_destroy](&args)));
}

static void finish(event_part *part, sp_status *status) {
  sp_pjrt_event *event = part->whole;
  destroy_raw(event->api, part->raw);
  // A borrowed tensor would call back into an interpreter that has gone.
  if (!sp_pjrt_is_exiting()) sp_tensor_release(event->tensor);
  pthread_mutex_lock(&event->mutex);
  if (event->failure) sp_status_free(status);
  else event->failure = status;
  bool is_last = !--event->unfinished;
  if (is_last) pthread_cond_broadcast(&event->ended);
  pthread_mutex_unlock(&event->mutex);
  sp_pjrt_event_free(event);
  if (is_last) sp_pjrt_leave();
}

static void on_ready(sp_pjrt_raw_error *error, void *argument) {
  event_part *part = argument;
  finish(part, sp_pjrt_status_of(part->whole->api, error));
}

// The event holds off exit, so these calls go straight to the plugin.
static void follow(const sp_pjrt_api *api, event_part *part) {
  sp_pjrt_event_on_ready_args ask = {sizeof ask, .event = part->raw, on_ready, part};
  sp_status *refusal = sp_pjrt_status_of(api, api->calls[sp_pjrt_slot_event_on_ready](&ask));
  if (!refusal) return;
  sp_status_free(refusal);
  sp_pjrt_event_await_args wait = {sizeof wait, .event = part->raw};
  on_ready(api->calls[sp_pjrt_slot_event_await](&wait), part);
}

void sp_pjrt_event_follow(sp_pjrt_event *event, sp_pjrt_raw_event *const *raw_events) {
  const sp_pjrt_api *api = event->api;
  int count = event->count;
  event_part *parts = event->parts;
  event->references += count;
  for (int i = 0; i < count; i++) {
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the caller's reference keeps the event.
    parts[i] = (event_part){event, raw_events ? raw_events[i] : NULL};
    if (parts[i].raw) follow(api, &parts[i]);
    else finish(&parts[i], NULL);
  }
}

bool sp_pjrt_event_is_ready(sp_pjrt_event *event) {
  pthread_mutex_lock(&event->mutex);
  bool is_over = !event->unfinished;
  pthread_mutex_unlock(&event->mutex);
  return is_over;
}

sp_status *sp_pjrt_event_wait(sp_pjrt_event *event, sp_cancel *cancel) {
  sp_watcher watcher;
  sp_cancel_watch(cancel, &watcher, &event->mutex, &event->ended);
  pthread_mutex_lock(&event->mutex);
  while (event->unfinished && !sp_is_cancelled(cancel))
    pthread_cond_wait(&event->ended, &event->mutex);
  bool is_over = !event->unfinished;
  pthread_mutex_unlock(&event->mutex);
  sp_cancel_unwatch(&watcher);
  if (!is_over) return sp_cancel_check(cancel);
  return event->failure ? sp_status_copy(event->failure) : NULL;
}
