#include "interrupt.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static interruptible *running;

void begin_interruptible(interruptible *launch, sp_cancel *cancel) {
  pthread_mutex_lock(&mutex);
  *launch = (interruptible){running, cancel};
  running = launch;
  pthread_mutex_unlock(&mutex);
}

void end_interruptible(interruptible *launch) {
  pthread_mutex_lock(&mutex);
  interruptible **link = &running;
  while (*link != launch) link = &(*link)->next;
  *link = launch->next;
  pthread_mutex_unlock(&mutex);
}

void interrupt_launches(void) {
  pthread_mutex_lock(&mutex);
  for (const interruptible *launch = running; launch; launch = launch->next)
    sp_cancel_request(launch->cancel);
  pthread_mutex_unlock(&mutex);
}
