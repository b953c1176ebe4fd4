#include "pjrt/client/lifetime.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum { PATIENCE_NS = 1000000000, POLL_US = 1000 };

static atomic_int work_in_hand;
static atomic_bool is_guarding, is_exiting, is_forked;

static void finish_work(int exit_status, void *unused) {
  (void)unused;
  if (is_forked) { // The destructors would wait for threads that are not here.
    fflush(NULL);
    _exit(exit_status);
  }
  is_exiting = true;
  for (int64_t deadline = sp_now() + PATIENCE_NS; work_in_hand; usleep(POLL_US)) {
    if (sp_now() < deadline) continue;
    fflush(NULL);
    _exit(exit_status);
  }
}

static void note_fork(void) { is_forked = true; }
static void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

void sp_pjrt_guard_exit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_forks);
  is_guarding = true;
  on_exit(finish_work, NULL);
}

// Handlers run latest first, and a compiler adds its own as it works. Only the destructors of the
// exiting thread come before them all, so one on the main thread puts ours back in front.
int at_thread_exit(void (*destroy)(void *), void *object,
                   void *in_library) __asm__("__cxa_thread_atexit_impl");

static void guard_again(void *unused) {
  (void)unused;
  if (is_guarding) sp_pjrt_guard_exit();
}

__attribute__((constructor)) static void watch_main_thread(void) {
  at_thread_exit(guard_again, NULL, &work_in_hand);
}

void sp_pjrt_hold(void) { work_in_hand++; }
void sp_pjrt_leave(void) { work_in_hand--; }
bool sp_pjrt_is_exiting(void) { return is_exiting; }

sp_status *sp_pjrt_enter(void) {
  sp_pjrt_hold();
  if (!is_exiting && !is_forked) return NULL;
  sp_pjrt_leave();
  if (is_forked)
    return sp_error(SP_FAILED_PRECONDITION,
                    "a PJRT plugin does not work in a process that was forked after one was "
                    "loaded; start the process afresh, as multiprocessing's 'spawn' does");
  return sp_error(SP_CANCELLED, "the process is exiting");
}
