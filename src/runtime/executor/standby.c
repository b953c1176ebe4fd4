#include "runtime/executor/standby.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/thread.h"

typedef struct worker {
  sp_standby *standby;
  struct worker *next, *next_idle;
  pthread_t thread;
  pthread_cond_t wanted;
  void (*job)(void *);
  void *argument;
} worker;

struct sp_standby {
  pthread_mutex_t mutex;
  worker *workers, *idle;
  bool stopping;
};

static void *work(void *argument) {
  worker *self = argument;
  sp_standby *standby = self->standby;
  pthread_mutex_lock(&standby->mutex);
  while (self->job) {
    pthread_mutex_unlock(&standby->mutex);
    self->job(self->argument);
    pthread_mutex_lock(&standby->mutex);
    self->job = NULL;
    self->next_idle = standby->idle;
    standby->idle = self;
    while (!self->job && !standby->stopping) pthread_cond_wait(&self->wanted, &standby->mutex);
  }
  pthread_mutex_unlock(&standby->mutex);
  return NULL;
}

static sp_status *add_worker(sp_standby *standby, void (*job)(void *), void *argument) {
  worker *fresh = malloc(sizeof *fresh);
  if (!fresh) return sp_out_of_memory();
  *fresh = (worker){standby, standby->workers, .job = job, .argument = argument};
  pthread_cond_init(&fresh->wanted, NULL);
  sp_status *status = sp_thread_start("softpod-host", work, fresh, &fresh->thread);
  if (status) {
    pthread_cond_destroy(&fresh->wanted);
    free(fresh);
    return status;
  }
  standby->workers = fresh;
  return NULL;
}

sp_status *sp_standby_run(sp_standby *standby, void (*job)(void *), void *argument) {
  pthread_mutex_lock(&standby->mutex);
  worker *idle = standby->idle;
  sp_status *status = idle ? NULL : add_worker(standby, job, argument);
  if (idle) {
    standby->idle = idle->next_idle;
    idle->job = job;
    idle->argument = argument;
    pthread_cond_signal(&idle->wanted);
  }
  pthread_mutex_unlock(&standby->mutex);
  return status;
}

sp_status *sp_standby_create(sp_standby **out) {
  sp_standby *standby = calloc(1, sizeof *standby);
  if (!standby) return sp_out_of_memory();
  pthread_mutex_init(&standby->mutex, NULL);
  *out = standby;
  return NULL;
}

void sp_standby_free(sp_standby *standby) {
  if (!standby) return;
  pthread_mutex_lock(&standby->mutex);
  standby->stopping = true;
  for (worker *w = standby->workers; w; w = w->next) pthread_cond_signal(&w->wanted);
  pthread_mutex_unlock(&standby->mutex);
  for (worker *w = standby->workers; w; w = w->next) pthread_join(w->thread, NULL);
  while (standby->workers) {
    worker *gone = standby->workers;
    standby->workers = gone->next;
    pthread_cond_destroy(&gone->wanted);
    free(gone);
  }
  pthread_mutex_destroy(&standby->mutex);
  free(standby);
}
