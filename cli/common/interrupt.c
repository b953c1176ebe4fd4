// sp_cancel_request takes locks, so a thread waits for the signals instead of a handler.
#include "cli/common/interrupt.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cli/common/progress.h"
#include "cli/common/report.h"

// How long work may take to stop after its timeout. A save gets the timeout again, if that is more.
enum { GRACE_SECONDS = 1, LEAST_SAVING_SECONDS = 10 };

static struct {
  sigset_t signals;
  int any_signal; // A member of `signals`, to wake the thread with; 0 if there is no thread.
  double deadline, last_resort; // On the clock; 0 without a timeout.
  char timeout_text[64];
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

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// SIGALRM once the clock reads `until`, unless that is 0. It returns 0 for interrupt_stop.
static int wait_for_signal(double until) {
  int number = -1;
  while (number < 0) {
    double left = until ? until - now() : 3600;
    struct timespec span = {(time_t)left, (long)((left - (double)(time_t)left) * 1e9)};
    number = left > 0 ? sigtimedwait(&watch.signals, NULL, &span) : SIGALRM;
  }
  return atomic_load(&watch.stopping) ? 0 : number;
}

void interrupt_raise(int number) {
  if (!atomic_compare_exchange_strong(&watch.received, &(int){0}, number)) return;
  // The cancel has the timeout too, which gives its failures their own code.
  if (watch.cancel && (number != SIGALRM || !watch.deadline)) sp_cancel_request(watch.cancel);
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

static int exit_status_for(int number) {
  return number == SIGALRM ? EXIT_TIMEOUT : EXIT_SIGNAL + number;
}

// Standard error may be the very thing that the process is stuck on.
static _Noreturn void quit(int number) {
  interrupt_remove_file();
  if (number == SIGALRM && !ftrylockfile(stderr) &&
      poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) > 0) {
    progress_erase_bar();
    report(SP_DEADLINE_EXCEEDED, "%s, and left the work in hand unfinished", watch.timeout_text);
  }
  _exit(exit_status_for(number));
}

static void *watch_signals(void *unused) {
  int number = wait_for_signal(watch.deadline);
  if (!number) return unused;
  if (!watch.cancel) quit(number);
  interrupt_raise(number);
  pthread_mutex_lock(&watch.observer_lock);
  if (watch.observe) watch.observe(watch.observer, number);
  pthread_mutex_unlock(&watch.observer_lock);

  number = wait_for_signal(watch.last_resort);
  if (number) quit(number);
  return NULL;
}

// A shell starts background jobs with SIGINT ignored, and they are meant to go on ignoring it.
static void watch_unless_ignored(int number) {
  struct sigaction inherited;
  if (!sigaction(number, NULL, &inherited) && inherited.sa_handler == SIG_IGN) return;
  sigaddset(&watch.signals, number);
  watch.any_signal = number;
}

static bool start_clock(double timeout, bool saves) {
  double saving = timeout > LEAST_SAVING_SECONDS ? timeout : LEAST_SAVING_SECONDS;
  watch.deadline = now() + timeout;
  watch.last_resort = watch.deadline + (saves ? saving : GRACE_SECONDS);
  snprintf(watch.timeout_text, sizeof watch.timeout_text, "reached the --timeout of %g s", timeout);
  return !watch.cancel || succeeded(sp_cancel_set_timeout(watch.cancel, timeout));
}

bool interrupt_start(sp_cancel *cancel, double timeout, bool saves) {
  watch.cancel = cancel;
  watch.deadline = watch.last_resort = 0;
  watch.stopping = false;
  sigemptyset(&watch.signals);
  if (timeout && !start_clock(timeout, saves)) return false;
  watch_unless_ignored(SIGINT);
  watch_unless_ignored(SIGTERM);
  if (timeout && !watch.any_signal) sigaddset(&watch.signals, watch.any_signal = SIGRTMIN);
  if (!watch.any_signal) return true;
  pthread_sigmask(SIG_BLOCK, &watch.signals, NULL);
  int error = pthread_create(&watch.thread, NULL, watch_signals, NULL);
  if (!error) return true;
  watch.any_signal = 0;
  return FAIL_ERRNO(error, "cannot start a thread");
}

void interrupt_stop(void) {
  if (!watch.any_signal) return;
  if (watch.deadline) fflush(stdout); // The timeout holds for this too. Any error stays set.
  atomic_store(&watch.stopping, true);
  pthread_kill(watch.thread, watch.any_signal);
  pthread_join(watch.thread, NULL);
  watch.any_signal = 0;
  // Writing out the last results may block on a pipe, and must remain interruptible.
  pthread_sigmask(SIG_UNBLOCK, &watch.signals, NULL);
}

int interrupt_signal(void) { return atomic_load_explicit(&watch.received, memory_order_relaxed); }

// The library may act on the timeout before the thread here does.
static int cause(void) {
  if (interrupt_signal()) return interrupt_signal();
  return watch.deadline && now() >= watch.deadline ? SIGALRM : 0;
}

bool interrupt_caused(const sp_status *status) {
  sp_code code = sp_status_code(status);
  return cause() && (code == SP_OK || code == SP_CANCELLED || code == SP_DEADLINE_EXCEEDED);
}

sp_code interrupt_code(void) { return cause() == SIGALRM ? SP_DEADLINE_EXCEEDED : SP_CANCELLED; }

const char *interrupt_reason(void) {
  return cause() == SIGALRM && watch.deadline ? watch.timeout_text : "interrupted";
}

int interrupt_exit_status(void) { return cause() ? exit_status_for(cause()) : EXIT_FAILURE; }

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
