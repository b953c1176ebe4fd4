#include "scheduling/batching.h"

#include <inttypes.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "scheduling/rows.h"

// ---- Parameters ----

sv_batching sv_default_batching(void) {
  return (sv_batching){.max_batch_size = 1000,
                       .max_enqueued_batches = 10,
                       .num_batch_threads = sp_usable_cpus(),
                       .max_execution_batch_size = 1000};
}

int64_t sv_batch_rows(const sv_batching *batching) {
  if (batching->allowed_batch_size_count)
    return batching->allowed_batch_sizes[batching->allowed_batch_size_count - 1];
  if (!batching->enable_large_batch_splitting) return batching->max_batch_size;
  return sp_min_i64(batching->max_execution_batch_size, batching->max_batch_size);
}

static sp_status *check_allowed_sizes(const sv_batching *batching) {
  int64_t last = 0, most = batching->max_batch_size;
  for (size_t i = 0; i < batching->allowed_batch_size_count; i++) {
    if (batching->allowed_batch_sizes[i] <= last)
      return sp_error(SP_INVALID_ARGUMENT,
                      "allowed_batch_sizes entries must be positive and monotonically increasing");
    last = batching->allowed_batch_sizes[i];
  }
  if (!last || last == most) return NULL;
  if (batching->enable_large_batch_splitting && last < most &&
      last == batching->max_execution_batch_size)
    return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "Last entry in allowed_batch_sizes must match max_batch_size, or with splitting "
                  "max_execution_batch_size; last entry was %" PRId64 "; expected %" PRId64,
                  last, most);
}

sp_status *sv_check_batching(const sv_batching *b) {
  const struct {
    const char *name;
    int64_t value, least;
  } fields[] = {
      {"max_batch_size", b->max_batch_size, 1},
      {"batch_timeout_micros", b->batch_timeout_micros, 0},
      {"max_enqueued_batches", b->max_enqueued_batches, 1},
      {"num_batch_threads", b->num_batch_threads, 1},
      {"max_execution_batch_size", b->max_execution_batch_size, b->enable_large_batch_splitting},
  };
  for (int i = 0; i < SP_LENGTH(fields); i++)
    if (fields[i].value < fields[i].least)
      return sp_error(SP_INVALID_ARGUMENT, "%s must be at least %" PRId64 "; was %" PRId64,
                      fields[i].name, fields[i].least, fields[i].value);
  return check_allowed_sizes(b);
}

// ---- Jobs ----

static const sv_batching *batching_of(const sv_plan *plan) {
  return plan->version->scheduler->batching;
}

bool sv_can_batch(const sp_signature *signature) {
  for (size_t i = 0; i < signature->input_count; i++) {
    const sp_tensor_spec *spec = &signature->input_specs[i];
    if (!spec->rank || (spec->rank > 0 && spec->dims[0] >= 0)) return false;
  }
  return signature->input_count;
}

sp_status *sv_count_rows(sv_job *job) {
  int64_t rows = job->feeds[0]->type.dims[0], most = batching_of(job->plan)->max_batch_size;
  for (size_t i = 0; i < job->plan->signature->input_count; i++) {
    if (!job->feeds[i]->type.rank)
      return sp_error(SP_INVALID_ARGUMENT,
                      "Batching Run() input tensors must have at least one dimension");
    if (job->feeds[i]->type.dims[0] != rows)
      return sp_error(SP_INVALID_ARGUMENT,
                      "Batching Run() input tensors must have equal 0th-dimension size");
  }
  if (rows > most)
    return sp_error(SP_INVALID_ARGUMENT,
                    "Task size %" PRId64 " is larger than maximum input batch size %" PRId64, rows,
                    most);
  job->task.rows = rows;
  return NULL;
}

// Padding must not turn a wrong size into the one that the signature declares.
static bool rows_match(const sp_type *a, const sp_type *b, const sp_tensor_spec *spec,
                       bool may_pad) {
  if (a->rank != b->rank) return false;
  may_pad = may_pad && sp_type_elements(a) && sp_type_elements(b);
  for (int axis = 1; axis < a->rank; axis++) {
    bool is_fixed = axis < spec->rank && spec->dims[axis] >= 0;
    if (a->dims[axis] != b->dims[axis] && (is_fixed || !may_pad)) return false;
  }
  return true;
}

bool sv_jobs_match(const sv_job *a, const sv_job *b) {
  const sp_signature *signature = a->plan->signature;
  for (size_t i = 0; i < signature->input_count; i++)
    if (!rows_match(&a->feeds[i]->type, &b->feeds[i]->type, &signature->input_specs[i],
                    batching_of(a->plan)->pad_variable_length_inputs))
      return false;
  return true;
}

// ---- Running ----

// Only a job that is larger than any batch has more than one piece.
typedef struct {
  sp_arena arena; // Holds every tensor.
  const sv_plan *plan;
  sv_job *first;
  size_t job_count, piece_count;
  int64_t rows;
  sp_tensor **inputs;
  sp_tensor **pieces; // By output, and then by piece.
} batch;

static sp_status *hold(batch *b, sp_tensor *tensor) {
  return sp_arena_hold_tensor(&b->arena, tensor) ? NULL : sp_out_of_memory();
}

static int64_t padded_size(const sv_batching *batching, int64_t rows) {
  for (size_t i = 0; i < batching->allowed_batch_size_count; i++)
    if (batching->allowed_batch_sizes[i] >= rows) return batching->allowed_batch_sizes[i];
  return rows;
}

static sp_status *join_inputs(batch *b) {
  sp_tensor **parts = SP_NEW(&b->arena, sp_tensor *, b->job_count);
  if (!parts) return sp_out_of_memory();
  for (size_t i = 0; i < b->plan->signature->input_count; i++) {
    sp_tensor **part = parts;
    for (const sv_job *job = b->first; job; job = sv_next_job(job)) *part++ = job->feeds[i];
    SP_TRY(sv_join_rows(parts, b->job_count, true, &b->inputs[i]));
    SP_TRY(hold(b, b->inputs[i]));
  }
  return NULL;
}

static sp_status *keep_rows(batch *b, sp_tensor *result, int64_t rows, int64_t padded,
                            sp_tensor **out) {
  if (!result->type.rank)
    return sp_error(SP_FAILED_PRECONDITION, "Batched output tensor has 0 dimensions");
  if (result->type.dims[0] != padded)
    return sp_error(SP_FAILED_PRECONDITION,
                    "Batched output tensor's 0th dimension does not equal "
                    "the sum of the 0th dimension sizes of the input tensors");
  SP_TRY(sv_take_rows(result, 0, rows, rows, out));
  return hold(b, *out);
}

static sp_status *run_piece(batch *b, size_t piece, sp_cancel *cancel) {
  const sv_plan *plan = b->plan;
  int64_t first = (int64_t)piece * plan->lane.batch_rows;
  int64_t rows = sp_min_i64(plan->lane.batch_rows, b->rows - first);
  int64_t padded = padded_size(batching_of(plan), rows);
  sp_tensor **feeds = SP_NEW(&b->arena, sp_tensor *, plan->signature->input_count);
  sp_tensor **results = SP_NEW(&b->arena, sp_tensor *, plan->fetch_count);
  if (!feeds || !results) return sp_out_of_memory();
  for (size_t i = 0; i < plan->signature->input_count; i++) {
    SP_TRY(sv_take_rows(b->inputs[i], first, rows, padded, &feeds[i]));
    SP_TRY(hold(b, feeds[i]));
  }
  if (b->first->has_run) sv_observe_rows(&plan->version->metrics->server_batches, rows);
  sp_status *status = sp_step_run(plan->step, feeds, results, cancel);
  for (size_t i = 0; i < plan->fetch_count && !status; i++)
    status = keep_rows(b, results[i], rows, padded, &b->pieces[i * b->piece_count + piece]);
  sp_tensor_release_all(results, (int)plan->fetch_count);
  return status;
}

static sp_status *share_out(batch *b, size_t output) {
  sp_tensor *whole;
  SP_TRY(sv_join_rows(&b->pieces[output * b->piece_count], b->piece_count, false, &whole));
  SP_TRY(hold(b, whole));
  int64_t first = 0;
  for (sv_job *job = b->first; job; first += job->task.rows, job = sv_next_job(job))
    SP_TRY(sv_take_rows(whole, first, job->task.rows, job->task.rows, &job->results[output]));
  return NULL;
}

static sp_status *run(batch *b, sp_cancel *cancel) {
  b->piece_count = (size_t)sp_ceil_div(b->rows, b->plan->lane.batch_rows);
  b->inputs = SP_NEW(&b->arena, sp_tensor *, b->plan->signature->input_count);
  b->pieces = SP_NEW(&b->arena, sp_tensor *, b->plan->fetch_count * b->piece_count);
  if (!b->inputs || !b->pieces) return sp_out_of_memory();
  SP_TRY(join_inputs(b));
  for (size_t i = 0; i < b->piece_count; i++) SP_TRY(run_piece(b, i, cancel));
  for (size_t i = 0; i < b->plan->fetch_count; i++) SP_TRY(share_out(b, i));
  return NULL;
}

sp_status *sv_run_batch(sv_job *first, sp_cancel *cancel) {
  batch b = {.plan = first->plan, .first = first};
  for (const sv_job *job = first; job; job = sv_next_job(job)) {
    b.job_count++;
    b.rows += job->task.rows;
  }
  sp_status *status = run(&b, cancel);
  sp_arena_free(&b.arena);
  for (sv_job *job = first; job && status; job = sv_next_job(job))
    sp_tensor_release_all(job->results, (int)b.plan->fetch_count);
  return status;
}
