// What queue.c, which keeps the lists, shares with workers.c, which has the threads.
//
// A batch is FILLING until it is full or its timeout has passed, DUE until its lane has room,
// ASSIGNED until a worker comes, and then RUNNING. While it is DUE, tasks may still join it.
#pragma once

#include "base/cancel.h"
#include "scheduling/queue.h"

typedef struct sv_worker {
  sv_queue *queue;
  pthread_t thread;
  pthread_cond_t woken;
  bool is_idle;
  struct sv_worker *next, *next_idle;
} sv_worker;

struct sv_queue {
  sv_queue_options options;
  atomic_bool is_draining;
  pthread_mutex_t mutex;

  bool is_hurrying;
  sv_batches filling, assigned; // The oldest is first.
  int assigned_count;
  sv_tasks live;    // Waiting or running.
  sv_tasks stopped; // They never ran, and the timer will finish them.
  int64_t unfinished;
  pthread_cond_t emptied;

  sv_worker *workers, *idle; // The last to go idle is first, as its caches are warm.
  int worker_count;
  int seeking; // Workers that will look for a batch without being woken.
  bool is_closing, has_timer;
  pthread_t timer;
  pthread_cond_t timer_woken;
  int64_t next_deadline; // No live task's is earlier.
};

// All of these need the mutex.

// ---- queue.c ----

// NULL if none is assigned.
sv_batch *sv_start_batch(sv_queue *queue, sp_cancel *cancel);
// Moves the tasks that have ended to `ended`, and queues the others again.
void sv_end_batch(sv_queue *queue, sv_batch *batch, bool failed, sv_tasks *ended);
// Acts on the timeouts and deadlines that have passed, and returns the time of the next.
int64_t sv_expire(sv_queue *queue, int64_t now);
void sv_stop_task(sv_queue *queue, sv_task *task, sp_code reason);

// ---- workers.c ----

// Wakes or starts a worker, unless enough are on their way.
void sv_summon_worker(sv_queue *queue);
