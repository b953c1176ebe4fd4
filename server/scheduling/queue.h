// The queue: tasks wait in lanes, gather into batches, run on workers, and stop at their deadlines.
// It knows nothing of models. One mutex guards all of it, and no hook but `match` runs under that.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "base/status.h"

typedef struct sv_queue sv_queue;
typedef struct sv_task sv_task;
typedef TAILQ_HEAD(sv_tasks, sv_task) sv_tasks;
typedef TAILQ_HEAD(sv_batches, sv_batch) sv_batches;

// Tasks that do the same work. Each lane has its own share of the workers, so a slow one holds up
// no other. It may be freed once its tasks have finished.
typedef struct sv_lane {
  int64_t batch_rows;   // That fill a batch; 0 if tasks always run alone.
  int64_t most_waiting; // Rows of this lane if it batches, and otherwise a limit on *waiting_tasks.
  atomic_int *waiting_tasks; // Lanes may share it.
  int most_running;          // Batches.
  bool may_linger;           // A run may never end, so a task that stops takes its batch with it.

  // Private.
  int running;
  int64_t waiting_rows;
  sv_batches open, due;
} sv_lane;

// Private.
typedef struct sv_batch {
  sv_lane *lane;
  sv_tasks tasks;
  int64_t rows, due_at;
  enum { SV_FILLING, SV_DUE, SV_ASSIGNED, SV_RUNNING } stage;
  bool is_open, is_allocated;
  sp_cancel *cancel;
  TAILQ_ENTRY(sv_batch) in_stage, in_open;
} sv_batch;

// Zero the fields that are not set.
struct sv_task {
  sv_lane *lane;
  int64_t rows;              // 0 if it must run alone.
  int64_t arrival, deadline; // By sp_now(). A deadline of 0 is none.

  // Private.
  TAILQ_ENTRY(sv_task) in_batch, in_queue;
  sv_batch *batch, alone;
  sp_code stop;
};

// The next task of a running batch, or NULL.
static inline sv_task *sv_next_task(const sv_task *task) { return TAILQ_NEXT(task, in_batch); }

typedef struct sv_queue_options {
  int64_t batch_timeout; // Nanoseconds.
  int most_workers;
  // Whether two tasks of a lane may share a batch.
  bool (*match)(const sv_task *a, const sv_task *b);
  // If a batch of several fails, each of them is run again alone.
  sp_status *(*run)(sv_task *first, sp_cancel *cancel);
  // Takes over `status`. Called once for each task that was accepted, on a thread of the queue's.
  void (*finish)(sv_task *task, sp_status *status);
} sv_queue_options;

SP_MUST_USE sp_status *sv_queue_create(const sv_queue_options *options, sv_queue **out);
// See sv_scheduler_hurry and sv_scheduler_drain.
void sv_queue_hurry(sv_queue *queue);
void sv_queue_drain(sv_queue *queue, int64_t deadline);
bool sv_queue_is_draining(const sv_queue *queue);
// Stops the tasks that are left. Accepts NULL.
void sv_queue_free(sv_queue *queue);

// Call it once the public fields are set.
void sv_lane_init(sv_lane *lane);
void sv_lane_adjust(sv_queue *queue, sv_lane *lane, int most_running, bool may_linger);

// UNAVAILABLE if the lane is full or the queue is draining.
SP_MUST_USE sp_status *sv_queue_add(sv_queue *queue, sv_task *task);
// Does nothing to a task that has ended, or was never accepted.
void sv_queue_cancel(sv_queue *queue, sv_task *task);

// What a task that was stopped for this reason finishes with.
SP_FAILURE sp_status *sv_stop_status(sp_code reason);
