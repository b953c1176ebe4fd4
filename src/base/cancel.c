#include "base/cancel.h"

#include <stdlib.h>

#include "base/arguments.h"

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

void sp_cancel_init(sp_cancel *cancel, sp_cancel *parent) {
  *cancel = (sp_cancel){.on_parent = {.watched = parent, .child = cancel}};
  pthread_mutex_init(&cancel->mutex, NULL);
  attach(&cancel->on_parent);
  if (sp_is_cancelled(parent)) atomic_store(&cancel->requested, true);
}

void sp_cancel_destroy(sp_cancel *cancel) {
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
  return sp_is_cancelled(cancel) ? sp_error(SP_CANCELLED, "the run was cancelled") : NULL;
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
