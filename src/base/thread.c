#include "base/thread.h"

#include <signal.h>

enum { STACK_BYTES = 8 << 20 };

sp_status *sp_thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(out, &attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (error) return sp_errno_error(error, "cannot start the thread '%s'", name);
  pthread_setname_np(*out, name);
  return NULL;
}
