#include "cli/steps/callers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "cli/common/interrupt.h"
#include "cli/common/report.h"
#include "softpod/tools.h"

// A step may nest as deeply on these threads as on the main one.
enum { STACK_BYTES = 8 << 20 };

typedef struct {
  const setup *setup;
  int64_t steps, start, nanoseconds;
  atomic_int_least64_t steps_begun;
  _Atomic(sp_status *) failure; // The first.
} race;

typedef struct {
  race *race;
  pthread_t thread;
  sp_tensor **results;
  latencies times;
} caller;

int64_t clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool take_turn(race *r, int64_t now) {
  int64_t turn = atomic_fetch_add_explicit(&r->steps_begun, 1, memory_order_relaxed);
  return turn < r->steps && (!turn || now - r->start < r->nanoseconds);
}

static void stop_everyone(race *r, sp_status *status) {
  if (!atomic_compare_exchange_strong(&r->failure, &(sp_status *){NULL}, status))
    sp_status_free(status);
  sp_cancel_request(r->setup->cancel);
}

static void *call_repeatedly(void *argument) {
  caller *c = argument;
  const setup *s = c->race->setup;
  for (int64_t start; take_turn(c->race, start = clock_now());) {
    sp_status *status = sp_step_run(s->plan.step, s->feeds.tensors, c->results, s->cancel);
    if (status) {
      stop_everyone(c->race, status);
      break;
    }
    latencies_add(&c->times, clock_now() - start);
    for (size_t i = 0; i < s->plan.fetch_count; i++) sp_tensor_release(c->results[i]);
  }
  return NULL;
}

static bool start_thread(caller *c) {
  pthread_attr_t attributes;
  int error = pthread_attr_init(&attributes);
  if (!error) {
    error = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (!error) error = pthread_create(&c->thread, &attributes, call_repeatedly, c);
    pthread_attr_destroy(&attributes);
  }
  return !error || FAIL_ERRNO(error, "cannot start a thread for each of the --callers");
}

// The first caller is this thread.
static bool run_race(race *r, caller *all, int64_t count) {
  r->start = clock_now();
  int64_t started = 1;
  while (started < count && start_thread(&all[started])) started++;
  if (started == count) call_repeatedly(all);
  else sp_cancel_request(r->setup->cancel);
  for (int64_t i = 1; i < started; i++) pthread_join(all[i].thread, NULL);

  sp_status *failure = atomic_load(&r->failure);
  if (!failure) failure = sp_session_finish(r->setup->session, r->setup->cancel);
  if (started == count && !(failure ? interrupt_caused(failure) : interrupt_signal()))
    return succeeded(failure);
  sp_status_free(failure);
  return started == count && FAIL(interrupt_code(), "%s", interrupt_reason());
}

bool callers_run(const setup *s, int64_t callers, int64_t steps, int64_t nanoseconds,
                 latencies *times) {
  size_t count = (size_t)callers, fetches = s->plan.fetch_count;
  race r = {s, steps, .nanoseconds = nanoseconds};
  caller *all = allocate(count, sizeof *all);
  sp_tensor **results = all ? allocate(count * fetches, sizeof(sp_tensor *)) : NULL;
  for (size_t i = 0; results && i < count; i++) {
    all[i].race = &r;
    all[i].results = results + i * fetches;
  }
  bool ok = results && run_race(&r, all, callers);
  for (size_t i = 0; ok && i < count; i++) latencies_merge(times, &all[i].times);
  free(results);
  free(all);
  return ok;
}
