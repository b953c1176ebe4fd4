#include "base/thread.h"

#include "base/numbers.h"

enum { STACK_BYTES = 8 << 20 };

sigset_t sp_block_signals(void) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (int i = 0; i < SP_LENGTH(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  return before;
}

sp_status *sp_thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t before = sp_block_signals();
  int error = pthread_create(out, &attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (error) return sp_errno_error(error, "cannot start the thread '%s'", name);
  pthread_setname_np(*out, name);
  return NULL;
}
