// BatchFunction. There are no batch threads: the first caller of a batch waits for the others, runs
// the function for all of them, and shares out the rows.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "hostops/core/tables.h"
#include "runtime/resources.h"

// Some rows of one call. It lives on its caller's stack, which stays until `done`.
typedef struct task {
  struct task *next;
  const sp_host_call *call;
  int64_t first_row, rows;
  sp_tensor **results;
  sp_status *status;
  bool done;
} task;

typedef struct {
  task *first, **end;
  int64_t rows;
} batch;

typedef struct {
  sp_object object;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  batch *open;
  int64_t waiting, running; // Batches.
} batcher;

static void destroy_batcher(sp_object *object) {
  batcher *b = (batcher *)object;
  pthread_cond_destroy(&b->changed);
  pthread_mutex_destroy(&b->mutex);
  free(b);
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
  (void)call, (void)name;
  batcher *b = calloc(1, sizeof *b);
  if (!b) return sp_out_of_memory();
  sp_object_init(&b->object, &batcher_class);
  pthread_mutex_init(&b->mutex, NULL);
  pthread_cond_init(&b->changed, NULL);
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
  for (; filled < rows; filled++) memcpy(data + (size_t)filled * size, data, size);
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

static sp_status *call_function(const batch *full, sp_tensor **arguments, sp_tensor **results) {
  const sp_host_call *call = full->first->call;
  const sp_node *node = call->node;
  int64_t padded = padded_size(node, full->rows);
  for (int i = 0; i < node->inputs.count; i++) {
    if (i < batched_input_count(call))
      SP_TRY(join_rows(full->first, input_of, i, padded, &arguments[i]));
    else arguments[i] = sp_tensor_retain(call->inputs[i]);
  }
  // Cancelling the first caller must not fail the others.
  sp_context context = *call->context;
  if (full->first->next) context.cancel = NULL;
  SP_TRY(sp_run_graph(&context, sp_attr_func(node, "f"), arguments, node->inputs.count, results));
  for (int i = 0; i < node->output_count; i++) SP_TRY(share_out(full, padded, i, results[i]));
  return NULL;
}

static sp_status *run_batch(const batch *full) {
  const sp_node *node = full->first->call->node;
  int count = node->inputs.count + node->output_count;
  sp_tensor **tensors = calloc((size_t)count + 1, sizeof(sp_tensor *));
  if (!tensors) return sp_out_of_memory();
  sp_status *status = call_function(full, tensors, tensors + node->inputs.count);
  sp_tensor_release_all(tensors, count);
  free(tensors);
  return status;
}

// ---- The queue. These run with the mutex held. ----

static int64_t batch_capacity(const sp_node *node) {
  const sp_attr *allowed = sp_attr_list(node, "allowed_batch_sizes");
  return allowed->count ? allowed->ints[allowed->count - 1] : sp_attr_int(node, "max_batch_size");
}

static void join(batcher *b, task *t) {
  *b->open->end = t;
  b->open->end = &t->next;
  b->open->rows += t->rows;
  if (b->open->rows < batch_capacity(t->call->node)) return;
  b->open = NULL;
  pthread_cond_broadcast(&b->changed);
}

// The batch stays open after its timeout for as long as every batch thread is busy.
static void await_turn(batcher *b, const batch *own, const sp_host_call *call) {
  enum { LONGEST_MICROSECONDS = INT32_MAX, BILLION = 1000000000 };
  int64_t timeout =
      sp_clamp_i64(sp_attr_int(call->node, "batch_timeout_micros"), 0, LONGEST_MICROSECONDS);
  int64_t deadline = sp_now() + 1000 * timeout;
  struct timespec until = {deadline / BILLION, deadline % BILLION};
  while (b->open == own && !sp_is_cancelled(call->context->cancel) &&
         !pthread_cond_clockwait(&b->changed, &b->mutex, CLOCK_MONOTONIC, &until))
    continue;
  while (b->running >= sp_max_i64(sp_attr_int(call->node, "num_batch_threads"), 1))
    pthread_cond_wait(&b->changed, &b->mutex);
  if (b->open == own) b->open = NULL;
}

static void lead(batcher *b, task *first) {
  batch own = {NULL, &own.first};
  b->open = &own;
  pthread_cond_broadcast(&b->changed); // An earlier batch may have just been closed.
  join(b, first);
  b->waiting++;
  await_turn(b, &own, first->call);
  b->waiting--;
  b->running++;
  pthread_mutex_unlock(&b->mutex);
  sp_status *status = run_batch(&own);
  pthread_mutex_lock(&b->mutex);
  b->running--;
  for (task *t = own.first; t; t = t->next) {
    t->status = sp_status_copy(status);
    t->done = true;
  }
  sp_status_free(status);
  pthread_cond_broadcast(&b->changed);
}

static sp_status *submit(batcher *b, task *t) {
  const sp_node *node = t->call->node;
  int64_t most_waiting = sp_attr_int(node, "max_enqueued_batches");
  if (b->open && b->open->rows + t->rows <= batch_capacity(node)) join(b, t);
  else if (b->waiting < most_waiting) lead(b, t);
  else
    return sp_error(SP_UNAVAILABLE, "the batching queue is full: max_enqueued_batches is %" PRId64,
                    most_waiting);
  while (!t->done) pthread_cond_wait(&b->changed, &b->mutex);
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

// A request that is larger than any batch goes in as several tasks, one after another.
static sp_status *run_tasks(sp_host_call *call, batcher *b, task *tasks, int64_t count,
                            int64_t rows) {
  int64_t capacity = batch_capacity(call->node);
  sp_status *status = NULL;
  sp_watcher watcher;
  sp_before_blocking(call->context);
  sp_cancel_watch(call->context->cancel, &watcher, &b->mutex, &b->changed);
  pthread_mutex_lock(&b->mutex);
  for (int64_t i = 0; i < count && !status; i++) {
    tasks[i].first_row = i * capacity;
    tasks[i].rows = sp_min_i64(capacity, rows - i * capacity);
    status = submit(b, &tasks[i]);
  }
  pthread_mutex_unlock(&b->mutex);
  sp_cancel_unwatch(&watcher);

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
  int64_t count = sp_max_i64(sp_ceil_div(rows, batch_capacity(call->node)), 1);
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
