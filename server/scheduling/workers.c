// The queue's threads: workers, which start as they are needed, and one timer. None of them spins.
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "scheduling/queue_state.h"

static void wait_until(sv_queue *queue, pthread_cond_t *condition, int64_t time) {
  enum { BILLION = 1000000000 };
  struct timespec until = {time / BILLION, time % BILLION};
  if (time == INT64_MAX) pthread_cond_wait(condition, &queue->mutex);
  else pthread_cond_clockwait(condition, &queue->mutex, CLOCK_MONOTONIC, &until);
}

// Lets go of the mutex meanwhile. `outcome` is for the tasks that were not stopped.
static void finish_all(sv_queue *queue, sv_tasks *tasks, const sp_status *outcome) {
  int count = 0;
  pthread_mutex_unlock(&queue->mutex);
  for (sv_task *task = TAILQ_FIRST(tasks), *next; task; task = next, count++) {
    next = sv_next_task(task);
    queue->options.finish(task, task->stop ? sv_stop_status(task->stop) : sp_status_copy(outcome));
  }
  pthread_mutex_lock(&queue->mutex);
  queue->unfinished -= count;
  if (!queue->unfinished) pthread_cond_broadcast(&queue->emptied);
}

// ---- Workers ----

// False if there was nothing to run.
static bool run_one_batch(sv_queue *queue) {
  sp_cancel cancel;
  sp_cancel_init(&cancel, NULL);
  sv_batch *batch = sv_start_batch(queue, &cancel);
  queue->seeking--;
  if (batch) {
    pthread_mutex_unlock(&queue->mutex);
    sp_status *status = queue->options.run(TAILQ_FIRST(&batch->tasks), &cancel);
    pthread_mutex_lock(&queue->mutex);
    queue->seeking++;
    sv_tasks ended = TAILQ_HEAD_INITIALIZER(ended);
    sv_end_batch(queue, batch, status, &ended);
    finish_all(queue, &ended, status);
    sp_status_free(status);
  }
  sp_cancel_destroy(&cancel);
  return batch;
}

static void *work(void *argument) {
  sv_worker *self = argument;
  sv_queue *queue = self->queue;
  pthread_mutex_lock(&queue->mutex);
  while (!queue->is_closing) {
    if (run_one_batch(queue)) continue;
    self->is_idle = true;
    self->next_idle = queue->idle;
    queue->idle = self;
    while (self->is_idle && !queue->is_closing) pthread_cond_wait(&self->woken, &queue->mutex);
  }
  pthread_mutex_unlock(&queue->mutex);
  return NULL;
}

static sp_status *start_worker(sv_queue *queue) {
  sv_worker *worker = malloc(sizeof *worker);
  if (!worker) return sp_out_of_memory();
  *worker = (sv_worker){queue, .woken = PTHREAD_COND_INITIALIZER, .next = queue->workers};
  sp_status *status = sp_thread_start("softpod-worker", work, worker, &worker->thread);
  if (status) {
    free(worker);
    return status;
  }
  queue->workers = worker;
  queue->worker_count++;
  queue->seeking++;
  return NULL;
}

void sv_summon_worker(sv_queue *queue) {
  if (queue->seeking >= queue->assigned_count) return;
  sv_worker *worker = queue->idle;
  if (worker) {
    queue->idle = worker->next_idle;
    queue->seeking++;
    worker->is_idle = false;
    pthread_cond_signal(&worker->woken);
  } else if (queue->worker_count < queue->options.most_workers) {
    sp_status_free(start_worker(queue)); // Failing that, the batch waits for a busy one.
  }
}

// ---- The timer ----

static void *keep_time(void *argument) {
  sv_queue *queue = argument;
  pthread_mutex_lock(&queue->mutex);
  while (!queue->is_closing) {
    int64_t next = sv_expire(queue, sp_now());
    sv_tasks stopped = TAILQ_HEAD_INITIALIZER(stopped);
    TAILQ_CONCAT(&stopped, &queue->stopped, in_batch);
    if (TAILQ_EMPTY(&stopped)) wait_until(queue, &queue->timer_woken, next);
    else finish_all(queue, &stopped, NULL);
  }
  pthread_mutex_unlock(&queue->mutex);
  return NULL;
}

// ---- Beginning and ending ----

sp_status *sv_queue_create(const sv_queue_options *options, sv_queue **out) {
  sv_queue *queue = malloc(sizeof *queue);
  if (!queue) return sp_out_of_memory();
  *queue = (sv_queue){*options,
                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                      .filling = TAILQ_HEAD_INITIALIZER(queue->filling),
                      .assigned = TAILQ_HEAD_INITIALIZER(queue->assigned),
                      .live = TAILQ_HEAD_INITIALIZER(queue->live),
                      .stopped = TAILQ_HEAD_INITIALIZER(queue->stopped),
                      .emptied = PTHREAD_COND_INITIALIZER,
                      .timer_woken = PTHREAD_COND_INITIALIZER,
                      .next_deadline = INT64_MAX};
  pthread_mutex_lock(&queue->mutex);
  sp_status *status = start_worker(queue);
  if (!status) status = sp_thread_start("softpod-timer", keep_time, queue, &queue->timer);
  queue->has_timer = !status;
  pthread_mutex_unlock(&queue->mutex);
  if (status) sv_queue_free(queue);
  else *out = queue;
  return status;
}

bool sv_queue_is_draining(const sv_queue *queue) { return queue->is_draining; }

void sv_queue_hurry(sv_queue *queue) {
  pthread_mutex_lock(&queue->mutex);
  queue->is_hurrying = true;
  pthread_cond_signal(&queue->timer_woken);
  pthread_mutex_unlock(&queue->mutex);
}

void sv_queue_drain(sv_queue *queue, int64_t deadline) {
  sv_queue_hurry(queue);
  pthread_mutex_lock(&queue->mutex);
  queue->is_draining = true;
  while (queue->unfinished && sp_now() < deadline) wait_until(queue, &queue->emptied, deadline);
  for (sv_task *task = TAILQ_FIRST(&queue->live), *next; task; task = next) {
    next = TAILQ_NEXT(task, in_queue);
    sv_stop_task(queue, task, SP_UNAVAILABLE);
  }
  while (queue->unfinished) pthread_cond_wait(&queue->emptied, &queue->mutex);
  pthread_mutex_unlock(&queue->mutex);
}

void sv_queue_free(sv_queue *queue) {
  if (!queue) return;
  sv_queue_drain(queue, 0);
  pthread_mutex_lock(&queue->mutex);
  queue->is_closing = true;
  pthread_cond_signal(&queue->timer_woken);
  for (sv_worker *w = queue->workers; w; w = w->next) pthread_cond_signal(&w->woken);
  pthread_mutex_unlock(&queue->mutex);

  if (queue->has_timer) pthread_join(queue->timer, NULL);
  for (sv_worker *w = queue->workers, *next; w; w = next) {
    next = w->next;
    pthread_join(w->thread, NULL);
    pthread_cond_destroy(&w->woken);
    free(w);
  }
  pthread_cond_destroy(&queue->timer_woken);
  pthread_cond_destroy(&queue->emptied);
  pthread_mutex_destroy(&queue->mutex);
  free(queue);
}
