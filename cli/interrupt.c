// sp_cancel_request takes locks, so a thread waits for the signals instead of a handler.
#include "interrupt.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "progress.h"
#include "report.h"

static struct {
  sigset_t signals;
  int any_signal; // A member of `signals`, to wake the thread with; 0 if there is no thread.
  pthread_t thread;
  atomic_int received;
  atomic_bool stopping;
  _Atomic(const char *) notice;
  pthread_mutex_t lock; // Guards unfinished_file.
  const char *unfinished_file;
  sp_cancel *cancel;
  pthread_mutex_t observer_lock;
  void (*observe)(void *context, int number);
  void *observer;
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER, .observer_lock = PTHREAD_MUTEX_INITIALIZER};

static bool wait_for_signal(int *number) {
  return !sigwait(&watch.signals, number) && !atomic_load(&watch.stopping);
}

void interrupt_raise(int number) {
  if (!atomic_compare_exchange_strong(&watch.received, &(int){0}, number)) return;
  sp_cancel_request(watch.cancel);
  const char *notice = atomic_load(&watch.notice);
  if (notice) {
    flockfile(stderr);
    progress_erase_bar();
    report(SP_OK, "%s", notice);
    funlockfile(stderr);
  }
}

void interrupt_remove_file(void) {
  pthread_mutex_lock(&watch.lock);
  if (watch.unfinished_file) unlink(watch.unfinished_file);
}

static void *watch_signals(void *unused) {
  int number;
  if (!wait_for_signal(&number)) return unused;
  interrupt_raise(number);
  pthread_mutex_lock(&watch.observer_lock);
  if (watch.observe) watch.observe(watch.observer, number);
  pthread_mutex_unlock(&watch.observer_lock);

  if (!wait_for_signal(&number)) return NULL;
  interrupt_remove_file();
  _exit(EXIT_SIGNAL + number);
}

// A shell starts background jobs with SIGINT ignored, and they are meant to go on ignoring it.
static void watch_unless_ignored(int number) {
  struct sigaction inherited;
  if (!sigaction(number, NULL, &inherited) && inherited.sa_handler == SIG_IGN) return;
  sigaddset(&watch.signals, number);
  watch.any_signal = number;
}

bool interrupt_start(sp_cancel *cancel) {
  watch.cancel = cancel;
  sigemptyset(&watch.signals);
  watch_unless_ignored(SIGINT);
  watch_unless_ignored(SIGTERM);
  if (!watch.any_signal) return true;
  pthread_sigmask(SIG_BLOCK, &watch.signals, NULL);
  int error = pthread_create(&watch.thread, NULL, watch_signals, NULL);
  if (!error) return true;
  watch.any_signal = 0;
  return FAIL_ERRNO(error, "cannot start a thread");
}

void interrupt_stop(void) {
  if (!watch.any_signal) return;
  atomic_store(&watch.stopping, true);
  pthread_kill(watch.thread, watch.any_signal);
  pthread_join(watch.thread, NULL);
  watch.any_signal = 0;
  // Writing out the last results may block on a pipe, and must remain interruptible.
  pthread_sigmask(SIG_UNBLOCK, &watch.signals, NULL);
}

int interrupt_signal(void) { return atomic_load_explicit(&watch.received, memory_order_relaxed); }

void interrupt_set_observer(void (*observe)(void *context, int number), void *context) {
  pthread_mutex_lock(&watch.observer_lock);
  watch.observe = observe;
  watch.observer = context;
  pthread_mutex_unlock(&watch.observer_lock);
}

void interrupt_guard_file(const char *path) {
  pthread_mutex_lock(&watch.lock);
  watch.unfinished_file = path;
  pthread_mutex_unlock(&watch.lock);
}

void interrupt_set_notice(const char *text) { atomic_store(&watch.notice, text); }
