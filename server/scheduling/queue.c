#include <inttypes.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "scheduling/queue_state.h"

sp_status *sv_stop_status(sp_code reason) {
  if (reason == SP_CANCELLED) return sp_error(reason, "The request was cancelled");
  if (reason == SP_DEADLINE_EXCEEDED) return sp_error(reason, "Deadline Exceeded");
  return sp_error(reason, "The server is shutting down");
}

void sv_lane_init(sv_lane *lane) {
  TAILQ_INIT(&lane->open);
  TAILQ_INIT(&lane->due);
}

// ---- Batches ----

static int64_t weight_of(const sv_task *task) { return sp_max_i64(task->rows, 1); }

static void count_waiting(const sv_task *task, int change) {
  task->lane->waiting_rows += change * weight_of(task);
  atomic_fetch_add_explicit(task->lane->waiting_tasks, change, memory_order_relaxed);
}

static void begin_batch(sv_batch *batch, sv_lane *lane) {
  *batch = (sv_batch){lane, .stage = SV_DUE};
  TAILQ_INIT(&batch->tasks);
}

static void join(sv_batch *batch, sv_task *task) {
  TAILQ_INSERT_TAIL(&batch->tasks, task, in_batch);
  batch->rows += task->rows;
  task->batch = batch;
  count_waiting(task, 1);
}

static void close_batch(sv_batch *batch) {
  if (batch->is_open) TAILQ_REMOVE(&batch->lane->open, batch, in_open);
  batch->is_open = false;
}

static void assign_batches(sv_queue *queue, sv_lane *lane) {
  while (lane->running < lane->most_running && !TAILQ_EMPTY(&lane->due)) {
    sv_batch *batch = TAILQ_FIRST(&lane->due);
    TAILQ_REMOVE(&lane->due, batch, in_stage);
    close_batch(batch);
    batch->stage = SV_ASSIGNED;
    TAILQ_INSERT_TAIL(&queue->assigned, batch, in_stage);
    lane->running++;
    queue->assigned_count++;
    sv_summon_worker(queue);
  }
}

static void make_due(sv_queue *queue, sv_batch *batch) {
  if (batch->stage != SV_FILLING) return;
  TAILQ_REMOVE(&queue->filling, batch, in_stage);
  batch->stage = SV_DUE;
  TAILQ_INSERT_TAIL(&batch->lane->due, batch, in_stage);
  assign_batches(queue, batch->lane);
}

void sv_lane_adjust(sv_queue *queue, sv_lane *lane, int most_running, bool may_linger) {
  pthread_mutex_lock(&queue->mutex);
  lane->most_running = most_running;
  lane->may_linger = may_linger;
  assign_batches(queue, lane);
  pthread_mutex_unlock(&queue->mutex);
}

// ---- Arriving ----

// A batch that a task would overflow is as full as it will get.
static sv_batch *find_open_batch(sv_queue *queue, const sv_task *task) {
  enum { MOST_LOOKS = 64 };
  sv_batch *batch = TAILQ_FIRST(&task->lane->open);
  for (int i = 0; batch && i < MOST_LOOKS; i++, batch = TAILQ_NEXT(batch, in_open)) {
    if (!queue->options.match(TAILQ_FIRST(&batch->tasks), task)) continue;
    if (batch->rows + task->rows <= task->lane->batch_rows) return batch;
    close_batch(batch);
    make_due(queue, batch);
    break;
  }
  return NULL;
}

static sv_batch *open_batch(sv_queue *queue, const sv_task *first) {
  sv_batch *batch = malloc(sizeof *batch);
  if (!batch) return NULL;
  begin_batch(batch, first->lane);
  batch->stage = SV_FILLING;
  batch->is_allocated = batch->is_open = true;
  batch->due_at = sp_saturating_add(first->arrival, queue->options.batch_timeout);
  if (TAILQ_EMPTY(&queue->filling) && queue->options.batch_timeout)
    pthread_cond_signal(&queue->timer_woken);
  TAILQ_INSERT_TAIL(&queue->filling, batch, in_stage);
  TAILQ_INSERT_HEAD(&first->lane->open, batch, in_open);
  return batch;
}

static sp_status *add_to_batch(sv_queue *queue, sv_task *task) {
  sv_batch *batch = find_open_batch(queue, task);
  if (!batch) batch = open_batch(queue, task);
  if (!batch) return sp_out_of_memory();
  join(batch, task);
  if (batch->rows == task->lane->batch_rows) close_batch(batch);
  if (!batch->is_open || !queue->options.batch_timeout) make_due(queue, batch);
  return NULL;
}

static sv_batch *batch_of_one(sv_task *task) {
  begin_batch(&task->alone, task->lane);
  join(&task->alone, task);
  return &task->alone;
}

static sp_status *check_room(const sv_task *task) {
  const sv_lane *lane = task->lane;
  if (lane->batch_rows && lane->waiting_rows + weight_of(task) > lane->most_waiting)
    return sp_error(SP_UNAVAILABLE,
                    "The batch scheduling queue to which this task was submitted is full: it holds "
                    "%" PRId64 " rows, by max_enqueued_batches",
                    lane->most_waiting);
  if (!lane->batch_rows && *lane->waiting_tasks >= lane->most_waiting)
    return sp_error(SP_UNAVAILABLE, "The model is overloaded: %" PRId64 " requests are waiting",
                    lane->most_waiting);
  return NULL;
}

static sp_status *add(sv_queue *queue, sv_task *task) {
  if (queue->is_draining) return sv_stop_status(SP_UNAVAILABLE);
  SP_TRY(check_room(task));
  if (task->rows && task->rows < task->lane->batch_rows) {
    SP_TRY(add_to_batch(queue, task));
  } else {
    sv_batch *batch = batch_of_one(task);
    TAILQ_INSERT_TAIL(&task->lane->due, batch, in_stage);
    assign_batches(queue, task->lane);
  }
  TAILQ_INSERT_TAIL(&queue->live, task, in_queue);
  queue->unfinished++;
  if (task->deadline && task->deadline < queue->next_deadline) {
    queue->next_deadline = task->deadline;
    pthread_cond_signal(&queue->timer_woken);
  }
  return NULL;
}

sp_status *sv_queue_add(sv_queue *queue, sv_task *task) {
  pthread_mutex_lock(&queue->mutex);
  sp_status *status = add(queue, task);
  pthread_mutex_unlock(&queue->mutex);
  return status;
}

// ---- Running ----

sv_batch *sv_start_batch(sv_queue *queue, sp_cancel *cancel) {
  sv_batch *batch = TAILQ_FIRST(&queue->assigned);
  if (!batch) return NULL;
  TAILQ_REMOVE(&queue->assigned, batch, in_stage);
  queue->assigned_count--;
  batch->stage = SV_RUNNING;
  batch->cancel = cancel;
  for (sv_task *task = TAILQ_FIRST(&batch->tasks); task; task = sv_next_task(task))
    count_waiting(task, -1);
  return batch;
}

static void retire(sv_queue *queue, sv_task *task, sv_tasks *list) {
  TAILQ_REMOVE(&queue->live, task, in_queue);
  TAILQ_INSERT_HEAD(list, task, in_batch);
  task->batch = NULL;
}

void sv_end_batch(sv_queue *queue, sv_batch *batch, bool failed, sv_tasks *ended) {
  sv_lane *lane = batch->lane;
  bool retries = failed && sv_next_task(TAILQ_FIRST(&batch->tasks));
  while (!TAILQ_EMPTY(&batch->tasks)) {
    sv_task *task = TAILQ_LAST(&batch->tasks, sv_tasks);
    TAILQ_REMOVE(&batch->tasks, task, in_batch);
    if (retries && !task->stop) {
      sv_batch *again = batch_of_one(task);
      TAILQ_INSERT_HEAD(&lane->due, again, in_stage);
    } else {
      retire(queue, task, ended);
    }
  }
  if (batch->is_allocated) free(batch);
  lane->running--;
  assign_batches(queue, lane);
}

// ---- Stopping ----

static void discard(sv_queue *queue, sv_batch *batch) {
  sv_lane *lane = batch->lane;
  close_batch(batch);
  sv_batches *list = batch->stage == SV_FILLING ? &queue->filling
                     : batch->stage == SV_DUE   ? &lane->due
                                                : &queue->assigned;
  TAILQ_REMOVE(list, batch, in_stage);
  if (batch->stage == SV_ASSIGNED) {
    queue->assigned_count--;
    lane->running--;
    assign_batches(queue, lane);
  }
  if (batch->is_allocated) free(batch);
}

static bool is_wanted(const sv_batch *batch) {
  const sv_task *task = TAILQ_FIRST(&batch->tasks);
  while (task && task->stop) task = sv_next_task(task);
  return task;
}

void sv_stop_task(sv_queue *queue, sv_task *task, sp_code reason) {
  sv_batch *batch = task->batch;
  if (!batch || task->stop) return;
  task->stop = reason;
  if (batch->stage == SV_RUNNING) {
    if (batch->lane->may_linger || !is_wanted(batch)) sp_cancel_request(batch->cancel);
    return;
  }
  TAILQ_REMOVE(&batch->tasks, task, in_batch);
  batch->rows -= task->rows;
  count_waiting(task, -1);
  if (TAILQ_EMPTY(&batch->tasks)) discard(queue, batch);
  retire(queue, task, &queue->stopped);
  pthread_cond_signal(&queue->timer_woken);
}

void sv_queue_cancel(sv_queue *queue, sv_task *task) {
  pthread_mutex_lock(&queue->mutex);
  sv_stop_task(queue, task, SP_CANCELLED);
  pthread_mutex_unlock(&queue->mutex);
}

// Nearly every task ends long before its deadline, so nothing is kept sorted for them. All are
// looked at when the earliest deadline comes, and at most once a millisecond.
static void stop_late_tasks(sv_queue *queue, int64_t now) {
  enum { LEAST_INTERVAL = 1000000 };
  int64_t earliest = INT64_MAX;
  for (sv_task *task = TAILQ_FIRST(&queue->live), *next; task; task = next) {
    next = TAILQ_NEXT(task, in_queue);
    if (task->deadline > now) earliest = sp_min_i64(earliest, task->deadline);
    else if (task->deadline) sv_stop_task(queue, task, SP_DEADLINE_EXCEEDED);
  }
  queue->next_deadline = sp_max_i64(earliest, now + LEAST_INTERVAL);
}

int64_t sv_expire(sv_queue *queue, int64_t now) {
  if (now >= queue->next_deadline) stop_late_tasks(queue, now);
  sv_batch *oldest;
  while ((oldest = TAILQ_FIRST(&queue->filling)) && (oldest->due_at <= now || queue->is_hurrying))
    make_due(queue, oldest);
  return sp_min_i64(queue->next_deadline, oldest ? oldest->due_at : INT64_MAX);
}
