#include "runtime/launch/writers.h"

#include "base/cancel.h"

// It lives on its launch's stack.
typedef struct waiter {
  struct waiter *next;
  sp_claim claim;
  bool has_claim;
} waiter;

// One lock for the process, because a variable belongs to no one system. It is held only briefly.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t handed_over = PTHREAD_COND_INITIALIZER;
static waiter *waiters; // The earliest is first.
static atomic_uint_least64_t releases;

// A claimed variable's `free_since`, which is later than every epoch.
static const uint64_t CLAIMED = UINT64_MAX;

uint64_t sp_writers_epoch(void) { return releases; }

static void mark(sp_claim claim, uint64_t free_since) {
  for (int i = 0; i < claim.count; i++)
    if (claim.variables[i]) claim.variables[i]->free_since = free_since;
}

static bool take_if_free(sp_claim claim, uint64_t epoch) {
  for (int i = 0; i < claim.count; i++)
    if (claim.variables[i] && claim.variables[i]->free_since > epoch) return false;
  mark(claim, CLAIMED);
  return true;
}

bool sp_try_claim(sp_claim claim, uint64_t epoch) {
  pthread_mutex_lock(&mutex);
  bool taken = take_if_free(claim, epoch);
  pthread_mutex_unlock(&mutex);
  return taken;
}

static waiter **link_to(const waiter *target) {
  waiter **link = &waiters;
  while (*link != target) link = &(*link)->next;
  return link;
}

sp_status *sp_wait_for_claim(sp_claim claim, sp_cancel *cancel) {
  sp_watcher watcher;
  sp_cancel_watch(cancel, &watcher, &mutex, &handed_over);
  pthread_mutex_lock(&mutex);
  waiter self = {NULL, claim, take_if_free(claim, releases)};
  *link_to(NULL) = &self;
  while (!self.has_claim && !sp_is_cancelled(cancel)) pthread_cond_wait(&handed_over, &mutex);
  *link_to(&self) = self.next;
  pthread_mutex_unlock(&mutex);
  sp_cancel_unwatch(&watcher);
  return self.has_claim ? NULL : sp_cancel_check(cancel);
}

void sp_release_claim(sp_claim claim) {
  if (!claim.count) return;
  pthread_mutex_lock(&mutex);
  mark(claim, ++releases);
  for (waiter *w = waiters; w; w = w->next)
    if (!w->has_claim) w->has_claim = take_if_free(w->claim, releases);
  if (waiters) pthread_cond_broadcast(&handed_over);
  pthread_mutex_unlock(&mutex);
}
