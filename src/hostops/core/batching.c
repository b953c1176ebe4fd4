// BatchFunction. There are no batch threads: the first caller of a batch waits for the others, runs
// the function for all of them, and shares out the rows. If that fails, each caller tries alone, so
// that only the culprit gets the error.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "hostops/core/tables.h"
#include "runtime/executor/pace.h"
#include "runtime/runtime.h"

// Some rows of one call. Its caller stays for as long as it is in a batch.
typedef struct task {
  struct task *next;
  const sp_host_call *call;
  int64_t first_row, rows;
  int64_t due; // When it has waited long enough for company.
  bool runs_alone;
  sp_tensor **results;
  sp_status *status;

  struct batch *batch;
  pthread_cond_t changed;
  bool done;
} task;

// It lives on the stack of its first task's caller.
typedef struct batch {
  struct batch *next;
  task *first, **end;
  int64_t rows;
  bool is_open, is_running;
  sp_cancel *stop; // Requested once any of its callers is cancelled.
} batch;

typedef struct {
  sp_object object;
  sp_pace pace; // The function's.
  pthread_mutex_t mutex;
  batch *waiting; // The oldest is first.
  int64_t running;
} batcher;

static void destroy_batcher(sp_object *object) {
  pthread_mutex_destroy(&((batcher *)object)->mutex);
  free(object);
}

static const sp_object_class batcher_class = {"batching queue", destroy_batcher};

static sp_status *check_attributes(const sp_node *node) {
  const sp_attr *allowed = sp_attr_list(node, "allowed_batch_sizes");
  int64_t most = sp_attr_int(node, "max_batch_size"), previous = 0;
  if (most < 1 || sp_attr_int(node, "num_batch_threads") < 0 ||
      sp_attr_int(node, "max_enqueued_batches") < 1)
    return sp_error(SP_INVALID_ARGUMENT,
                    "max_batch_size, num_batch_threads and max_enqueued_batches must be positive");
  for (int i = 0; i < allowed->count; previous = allowed->ints[i++])
    if (allowed->ints[i] <= previous)
      return sp_error(SP_INVALID_ARGUMENT, "allowed_batch_sizes must be positive and rising");
  if (allowed->count && previous != most && !sp_attr_bool(node, "enable_large_batch_splitting"))
    return sp_error(SP_INVALID_ARGUMENT, "the last of allowed_batch_sizes must be max_batch_size");
  return NULL;
}

static sp_status *make_batcher(const sp_host_call *call, const char *name, sp_object **out) {
  (void)name;
  sp_pace pace;
  SP_TRY(sp_find_pace(call->context->runtime, sp_attr_func(call->node, "f"), &pace));
  batcher *b = malloc(sizeof *b);
  if (!b) return sp_out_of_memory();
  *b = (batcher){.pace = pace, .mutex = PTHREAD_MUTEX_INITIALIZER};
  sp_object_init(&b->object, &batcher_class);
  *out = &b->object;
  return NULL;
}

// ---- Rows ----

static int batched_input_count(const sp_host_call *call) {
  return sp_input_range(call->node, "in_tensors").count;
}

static size_t row_bytes(const sp_type *type) {
  return (size_t)sp_type_span(type, 1, type->rank) * sp_dtype_size(type->dtype);
}

static bool have_same_rows(sp_type a, const sp_type *b) {
  a.dims[0] = b->dims[0];
  return sp_same_type(&a, b);
}

// Their rows must be alike, and the inputs that are not batched the same.
static bool can_share_a_batch(const sp_host_call *a, const sp_host_call *b) {
  for (int i = 0, batched = batched_input_count(a); i < a->node->inputs.count; i++) {
    const sp_tensor *x = a->inputs[i], *y = b->inputs[i];
    if (i < batched ? !have_same_rows(x->type, &y->type) : x != y && !sp_tensor_equal(x, y))
      return false;
  }
  return true;
}

// A task's rows of some tensor.
typedef sp_tensor *task_tensor(const task *t, int index, int64_t *first_row);

static sp_tensor *input_of(const task *t, int index, int64_t *first_row) {
  *first_row = t->first_row;
  return t->call->inputs[index];
}

static sp_tensor *result_of(const task *t, int index, int64_t *first_row) {
  *first_row = 0;
  return t->results[index];
}

// The tasks' rows, and then copies of the first row until there are `rows`.
static sp_status *join_rows(const task *first, task_tensor *pick, int index, int64_t rows,
                            sp_tensor **out) {
  int64_t start, filled = 0;
  sp_type type = pick(first, index, &start)->type;
  for (const task *t = first; t; t = t->next)
    if (!have_same_rows(type, &pick(t, index, &start)->type))
      return sp_error(SP_INVALID_ARGUMENT, "%s and %s cannot be in one batch",
                      sp_type_text(&type).text, sp_type_text(&pick(t, index, &start)->type).text);
  type.dims[0] = rows;
  SP_TRY(sp_tensor_create(&type, out));
  char *data = (*out)->data;
  size_t size = row_bytes(&type);
  for (const task *t = first; t; filled += t->rows, t = t->next) {
    const char *source = pick(t, index, &start)->data;
    memcpy(data + (size_t)filled * size, source + (size_t)start * size, (size_t)t->rows * size);
  }
  for (; size && filled < rows; filled++) memcpy(data + (size_t)filled * size, data, size);
  return sp_tensor_adopt_elements(*out);
}

static sp_status *share_out(const batch *full, int64_t padded, int index, sp_tensor *result) {
  if (!result->type.rank || result->type.dims[0] != padded)
    return sp_error(SP_FAILED_PRECONDITION,
                    "result %d is %s, but must have a row for each of the batch's %" PRId64, index,
                    sp_type_text(&result->type).text, padded);
  int64_t row = 0;
  for (const task *t = full->first; t; row += t->rows, t = t->next) {
    sp_type part = result->type;
    part.dims[0] = t->rows;
    SP_TRY(
        sp_tensor_view(result, row * sp_type_span(&part, 1, part.rank), &part, &t->results[index]));
  }
  return NULL;
}

static int64_t padded_size(const sp_node *node, int64_t rows) {
  const sp_attr *allowed = sp_attr_list(node, "allowed_batch_sizes");
  for (int i = 0; rows && i < allowed->count; i++)
    if (allowed->ints[i] >= rows) return allowed->ints[i];
  return rows;
}

static sp_status *call_function(const batch *full, int64_t padded, sp_tensor **arguments,
                                sp_tensor **results) {
  const sp_host_call *call = full->first->call;
  const sp_node *node = call->node;
  for (int i = 0; i < node->inputs.count; i++) {
    if (i < batched_input_count(call))
      SP_TRY(join_rows(full->first, input_of, i, padded, &arguments[i]));
    else arguments[i] = sp_tensor_retain(call->inputs[i]);
  }
  sp_context context = *call->context;
  context.cancel = full->stop;
  SP_TRY(sp_run_graph(&context, sp_attr_func(node, "f"), arguments, node->inputs.count, results));
  for (int i = 0; i < node->output_count; i++) SP_TRY(share_out(full, padded, i, results[i]));
  return NULL;
}

// The tasks have results only on success.
static sp_status *run_batch(const batch *full, int64_t padded) {
  const sp_node *node = full->first->call->node;
  int count = node->inputs.count + node->output_count;
  sp_tensor **tensors = calloc((size_t)count + 1, sizeof(sp_tensor *));
  if (!tensors) return sp_out_of_memory();
  sp_status *status = call_function(full, padded, tensors, tensors + node->inputs.count);
  sp_tensor_release_all(tensors, count);
  free(tensors);
  for (task *t = full->first; t && status; t = t->next)
    sp_tensor_release_all(t->results, node->output_count);
  return status;
}

static sp_status *run_every_size(const task *model) {
  const sp_attr *allowed = sp_attr_list(model->call->node, "allowed_batch_sizes");
  for (int i = 0; model->rows && i < allowed->count; i++) {
    task t = {.call = model->call, .rows = 1, .results = model->results};
    SP_TRY(run_batch(&(batch){.first = &t, .stop = t.call->context->cancel}, allowed->ints[i]));
    sp_tensor_release_all(t.results, t.call->node->output_count);
  }
  return NULL;
}

// ---- The queue. These run with the mutex held. ----

static bool is_cancelled(const task *t) { return sp_is_cancelled(t->call->context->cancel); }

static void close_batch(batch *full) {
  full->is_open = false;
  pthread_cond_signal(&full->first->changed);
}

static void join(batch *open, task *t) {
  t->next = NULL;
  t->batch = open;
  *open->end = t;
  open->end = &t->next;
  open->rows += t->rows;
  if (t->runs_alone || open->rows >= sp_batch_capacity(t->call->node)) close_batch(open);
}

static void leave(task *t) {
  task **link = &t->batch->first;
  while (*link != t) link = &(*link)->next;
  *link = t->next;
  if (!t->next) t->batch->end = link;
  t->batch->rows -= t->rows;
  t->batch = NULL;
}

// A batch that is sure to end is worth finishing for the others. Any other is stopped.
static void follow(batcher *b, batch *open, task *t) {
  join(open, t);
  while (t->batch) {
    if (is_cancelled(t) && !open->is_running) {
      leave(t);
      return;
    }
    if (is_cancelled(t) && b->pace.may_linger) sp_cancel_request(open->stop);
    pthread_cond_wait(&t->changed, &b->mutex);
  }
}

static batch **link_to(batcher *b, const batch *target) {
  batch **link = &b->waiting;
  while (*link != target) link = &(*link)->next;
  return link;
}

// The batch stays open after its timeout for as long as every batch thread is busy.
static void await_turn(batcher *b, batch *own) {
  enum { BILLION = 1000000000 };
  task *t = own->first;
  struct timespec until = {t->due / BILLION, t->due % BILLION};
  *link_to(b, NULL) = own;
  while (own->is_open && !is_cancelled(t) &&
         !pthread_cond_clockwait(&t->changed, &b->mutex, CLOCK_MONOTONIC, &until))
    continue;
  int64_t threads = sp_max_i64(sp_attr_int(t->call->node, "num_batch_threads"), 1);
  while (b->running >= threads && !is_cancelled(t)) pthread_cond_wait(&t->changed, &b->mutex);
  *link_to(b, own) = own->next;
}

static sp_status *run_in_turn(batcher *b, batch *own) {
  const sp_host_call *call = own->first->call;
  const sp_runtime *runtime = call->context->runtime;
  if (own->first->next && !b->pace.may_linger) own->stop = NULL;
  own->is_running = true;
  b->running++;
  pthread_mutex_unlock(&b->mutex);
  if (runtime->on_batch && !call->context->warms_up)
    runtime->on_batch(runtime->on_batch_context, own->rows);
  sp_status *status = run_batch(own, padded_size(call->node, own->rows));
  pthread_mutex_lock(&b->mutex);
  b->running--;
  for (batch *other = b->waiting; other; other = other->next)
    pthread_cond_signal(&other->first->changed);
  return status;
}

// Tasks that it leaves undone try again.
static void lead(batcher *b, task *first, sp_cancel *stop) {
  batch own = {.end = &own.first, .is_open = true, .stop = stop};
  join(&own, first);
  await_turn(b, &own);
  sp_status *status = is_cancelled(first) ? NULL : run_in_turn(b, &own);
  for (task *t = first; t; t = t->next) {
    t->done = own.is_running && (!status || !first->next);
    t->runs_alone |= own.is_running;
    t->batch = NULL;
    pthread_cond_signal(&t->changed);
  }
  if (first->done) first->status = status;
  else sp_status_free(status);
}

// Calls that cannot share a batch do not count against each other's max_enqueued_batches.
static sp_status *attempt(batcher *b, task *t, sp_cancel *stop) {
  const sp_node *node = t->call->node;
  int64_t ahead = 0, most_ahead = sp_attr_int(node, "max_enqueued_batches");
  for (batch *other = b->waiting; other && !t->runs_alone; other = other->next) {
    if (other->first->runs_alone || !can_share_a_batch(other->first->call, t->call)) continue;
    if (other->is_open && other->rows + t->rows <= sp_batch_capacity(node)) {
      follow(b, other, t);
      return t->status;
    }
    close_batch(other);
    ahead++;
  }
  if (ahead >= most_ahead)
    return sp_error(SP_UNAVAILABLE, "the batching queue is full: max_enqueued_batches is %" PRId64,
                    most_ahead);
  lead(b, t, stop);
  return t->status;
}

// ---- The op ----

static sp_status *count_rows(const sp_host_call *call, int64_t *out) {
  const sp_node *node = call->node;
  if (!batched_input_count(call)) return sp_error(SP_INVALID_ARGUMENT, "it has nothing to batch");
  if (sp_attr_func(node, "f")->results.count != node->output_count)
    return sp_error(SP_INVALID_ARGUMENT, "its function must have %d results", node->output_count);
  *out = call->inputs[0]->type.dims[0];
  for (int i = 0; i < batched_input_count(call); i++)
    if (!call->inputs[i]->type.rank || call->inputs[i]->type.dims[0] != *out)
      return sp_error(SP_INVALID_ARGUMENT,
                      "the inputs must have the same number of rows, but input %d is %s", i,
                      sp_type_text(&call->inputs[i]->type).text);
  if (*out <= sp_attr_int(node, "max_batch_size")) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "a request of %" PRId64 " rows is larger than max_batch_size, %" PRId64, *out,
                  sp_attr_int(node, "max_batch_size"));
}

static sp_status *run_task(batcher *b, task *t) {
  enum { LONGEST_MICROSECONDS = INT32_MAX };
  const sp_context *context = t->call->context;
  int64_t timeout = sp_attr_int(t->call->node, "batch_timeout_micros");
  t->due = sp_now() + 1000 * sp_clamp_i64(timeout, 0, LONGEST_MICROSECONDS);
  t->runs_alone = context->warms_up;
  if (context->warms_up && !t->first_row) SP_TRY(run_every_size(t));

  sp_status *status = NULL;
  sp_watcher watcher;
  pthread_cond_init(&t->changed, NULL);
  sp_cancel_watch(context->cancel, &watcher, &b->mutex, &t->changed);
  while (!t->done && !status) {
    sp_cancel stop;
    sp_cancel_init(&stop, context->cancel);
    pthread_mutex_lock(&b->mutex);
    status = is_cancelled(t) ? sp_cancel_check(context->cancel) : attempt(b, t, &stop);
    pthread_mutex_unlock(&b->mutex);
    sp_cancel_destroy(&stop);
  }
  sp_cancel_unwatch(&watcher);
  pthread_cond_destroy(&t->changed);
  return status;
}

// A request that is larger than any batch goes in as several tasks, one after another.
static sp_status *run_tasks(sp_host_call *call, batcher *b, task *tasks, int64_t count,
                            int64_t rows) {
  int64_t capacity = sp_batch_capacity(call->node);
  sp_status *status = NULL;
  sp_before_blocking(call->context);
  for (int64_t i = 0; i < count && !status; i++) {
    tasks[i].first_row = i * capacity;
    tasks[i].rows = sp_min_i64(capacity, rows - i * capacity);
    status = run_task(b, &tasks[i]);
  }

  for (int64_t i = 0; i < count; i++) tasks[i].next = i + 1 < count ? &tasks[i + 1] : NULL;
  for (int i = 0; i < call->node->output_count && !status; i++) {
    if (count == 1) call->outputs[i] = sp_tensor_retain(tasks->results[i]);
    else status = join_rows(tasks, result_of, i, rows, &call->outputs[i]);
  }
  return status;
}

static sp_status *run_batch_function(sp_host_call *call) {
  sp_tensor *handle;
  int64_t rows = 0, outputs = call->node->output_count;
  SP_TRY(sp_private_resource(call, &batcher_class, make_batcher, &handle));
  SP_TRY(check_attributes(call->node));
  SP_TRY(count_rows(call, &rows));
  int64_t count = sp_max_i64(sp_ceil_div(rows, sp_batch_capacity(call->node)), 1);
  sp_arena scratch = {0};
  task *tasks = SP_NEW(&scratch, task, count);
  sp_tensor **results = SP_NEW(&scratch, sp_tensor *, count * outputs);
  sp_status *status = sp_out_of_memory();
  if (tasks && results) {
    for (int64_t i = 0; i < count; i++)
      tasks[i] = (task){.call = call, .results = results + i * outputs};
    status = run_tasks(call, *(batcher **)handle->data, tasks, count, rows);
    for (int64_t i = 0; i < count; i++) sp_tensor_release_all(tasks[i].results, (int)outputs);
  }
  sp_arena_free(&scratch);
  return status;
}

const sp_op sp_batching_ops[] = {
    {"BatchFunction", .flags = SP_OP_SLOW, .run = run_batch_function},
    {0},
};
