#include "cpu/gang.h"

#include <string.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "cpu/band.h"
#include "cpu/product.h"
#include "cpu/record.h"
#include "engine/transport.h"
#include "eval/eval.h"
#include "kernels/copy.h"

// Lanes go to the pool only if together they touch at least this many bytes.
enum { LEAST_PARALLEL_BYTES = 1 << 16 };

typedef struct {
  const sp_gang *gang;
  const sp_cpu_step *step;
  const sp_buffer *buffer;
} lane_job;

static sp_pool *pool_for(const sp_gang *gang, size_t bytes) {
  return bytes >= LEAST_PARALLEL_BYTES ? gang->pool : NULL;
}

// ---- Starting and ending ----

static char *argument_data(const sp_gang *gang, const sp_buffer *buffer, int64_t lane) {
  return gang->replicas[lane].arguments[buffer->source->attrs.index]->data;
}

static void stack_lane(void *context, int64_t lane) {
  const lane_job *job = context;
  size_t bytes = sp_type_bytes(&job->buffer->type);
  memcpy(job->gang->bases[job->buffer->index] + (size_t)lane * bytes,
         argument_data(job->gang, job->buffer, lane), bytes);
}

// Lanes that are the results of an earlier launch, or rows of one batch, are already side by side.
static void bind_argument(const sp_gang *gang, const sp_buffer *buffer) {
  int lanes = buffer->varying ? gang->executable->lanes : 1, adjacent = 1;
  uintptr_t first = (uintptr_t)argument_data(gang, buffer, 0);
  size_t bytes = buffer->bytes / (size_t)lanes;
  while (adjacent < lanes &&
         (uintptr_t)argument_data(gang, buffer, adjacent) == first + (size_t)adjacent * bytes)
    adjacent++;
  bool lies_ready = adjacent == lanes || !bytes;
  gang->bases[buffer->index] =
      lies_ready ? argument_data(gang, buffer, 0) : gang->memory + buffer->offset;
  if (!lies_ready)
    sp_parallel_for(pool_for(gang, buffer->bytes), lanes, stack_lane,
                    &(lane_job){gang, NULL, buffer});
}

static sp_status *bind_result(const sp_gang *gang, const sp_buffer *buffer) {
  sp_type stack =
      SP_TYPE(buffer->type.dtype, gang->executable->lanes, sp_type_elements(&buffer->type));
  SP_TRY(sp_tensor_create(buffer->varying ? &stack : &buffer->type, &gang->results[buffer->index]));
  gang->bases[buffer->index] = gang->results[buffer->index]->data;
  return NULL;
}

sp_status *sp_gang_start(sp_gang *gang) {
  const sp_executable *executable = gang->executable;
  size_t buffer_count = (size_t)executable->buffers.count;
  size_t table_bytes = (2 * buffer_count + executable->most_pointers) * sizeof(void *);
  char *arena = gang->memory = sp_buffer_alloc(executable->arena_bytes + table_bytes);
  if (!arena)
    return sp_out_of_memory_for(
        "a cluster's intermediate values, which a smaller batch would shrink");
  gang->bases = (char **)(arena + executable->arena_bytes);
  gang->results = (sp_tensor **)(gang->bases + buffer_count);
  gang->pointers = (void **)(gang->results + buffer_count);
  sp_buffer *const *bound = executable->bound.items;
  for (int i = 0; i < executable->bound.count; i++) gang->results[bound[i]->index] = NULL;
  for (int i = 0; i < executable->bound.count; i++) {
    if (bound[i]->storage == SP_IN_RESULT) SP_TRY(bind_result(gang, bound[i]));
    else bind_argument(gang, bound[i]);
  }
  return NULL;
}

static sp_status *take_result(const sp_gang *gang, const sp_cpu_result *result, int lane,
                              sp_tensor **out) {
  const sp_instr *value = result->value;
  sp_tensor *whole = value->value;
  if (value->op == SP_OP_PARAMETER) whole = gang->replicas[lane].arguments[value->attrs.index];
  if (result->buffer) whole = gang->results[result->buffer->index];
  if (result->buffer && result->buffer->varying)
    return sp_tensor_view(whole, lane * sp_type_elements(&value->type), &value->type, out);
  *out = sp_tensor_retain(whole);
  return NULL;
}

sp_status *sp_gang_deliver(const sp_gang *gang) {
  const sp_executable *executable = gang->executable;
  for (int lane = 0; lane < executable->lanes; lane++)
    for (int i = 0; i < executable->program->body.results.count; i++)
      SP_TRY(take_result(gang, &executable->results[i], lane, &gang->replicas[lane].results[i]));
  return NULL;
}

void sp_gang_free(sp_gang *gang) {
  for (int i = 0; gang->memory && i < gang->executable->bound.count; i++)
    sp_tensor_release(gang->results[gang->executable->bound.items[i]->index]);
  sp_buffer_free(gang->memory);
}

// ---- Steps ----

// The addresses of the step's places for one lane.
static void **resolve(const sp_gang *gang, const sp_cpu_step *step, int64_t lane) {
  int count = step->input_count + step->output_count;
  void **pointers = gang->pointers + lane * count;
  for (int i = 0; i < count; i++) pointers[i] = sp_gang_address(gang, &step->places[i], lane);
  return pointers;
}

// The tensor that keeps a product's prepared operand, or NULL.
static sp_tensor *weights_of(const sp_gang *gang, const sp_cpu_step *step) {
  if (!step->product->prepared.bytes) return NULL;
  const sp_instr *source = step->places[1].buffer->source;
  return source->op == SP_OP_CONSTANT ? source->value
                                      : gang->replicas->arguments[source->attrs.index];
}

static sp_status *run_lane(void *context, int64_t lane) {
  const lane_job *job = context;
  const sp_cpu_step *step = job->step;
  sp_pool *pool = job->gang->pool;
  void **pointers = resolve(job->gang, step, lane), **outputs = pointers + step->input_count;
  const void *const *inputs = (const void *const *)pointers;
  switch (step->kind) {
  case SP_STEP_LOOP: return sp_loop_run(step->loop, inputs, outputs, pool);
  case SP_STEP_PRODUCT:
    return sp_run_product(step->product, inputs, outputs[0], weights_of(job->gang, step), pool);
  case SP_STEP_EVALUATE: return sp_eval_into(step->instr, inputs, outputs[0], pool);
  case SP_STEP_REPLICA_ID:
    *(int32_t *)outputs[0] = sp_gang_replica(job->gang, (int)lane);
    return NULL;
  default: {
    sp_view dense = sp_dense_view(&step->instr->type);
    sp_copy_strided(&step->instr->type, outputs[0], dense.strides, inputs[0], step->strides, pool);
    return NULL;
  }
  }
}

static sp_status *run_lanes(const sp_gang *gang, const sp_cpu_step *step) {
  if (step->banding) return sp_run_bands(gang, step);
  lane_job job = {gang, step};
  if (step->lanes == 1) return run_lane(&job, 0);
  size_t bytes = 0;
  for (int i = 0; i <= step->input_count; i++) bytes += step->places[i].buffer->bytes;
  return sp_parallel_try(pool_for(gang, bytes), step->lanes, run_lane, &job);
}

static sp_status *run_collective(const sp_gang *gang, const sp_cpu_step *step) {
  void **operands = gang->pointers, **results = operands + step->lanes;
  for (int lane = 0; lane < step->lanes; lane++) {
    operands[lane] = sp_gang_address(gang, &step->places[0], lane);
    results[lane] = sp_gang_address(gang, &step->places[1], lane);
  }
  int groups = step->instr->op == SP_OP_PERMUTE ? 1 : step->instr->attrs.groups.count;
  for (int group = 0; group < groups; group++)
    SP_TRY(sp_eval_collective(step->instr, step->lanes, group, (const void *const *)operands,
                              results, gang->pool));
  return NULL;
}

sp_status *sp_gang_call_host(sp_gang *gang) {
  const sp_cpu_step *step = &gang->executable->steps.items[gang->next_step++];
  for (int lane = 0; lane < gang->executable->lanes; lane++) {
    const sp_replica_run *replica = &gang->replicas[lane];
    void **pointers = resolve(gang, step, lane);
    SP_TRY(replica->call_host(replica->host, step->instr, (const void *const *)pointers,
                              pointers[step->input_count]));
  }
  return NULL;
}

static int branch_target(const sp_gang *gang, const sp_cpu_step *step) {
  const void *selector = sp_gang_address(gang, &step->places[0], 0);
  int32_t index = step->instr->type.dtype == SP_BOOL ? *(const uint8_t *)selector != 0
                                                     : *(const int32_t *)selector;
  return step->targets[index >= 0 && index < step->target_count ? index : step->target_count - 1];
}

static inline sp_status *run_step(sp_gang *gang, const sp_cpu_step *step) {
  switch (step->kind) {
  case SP_STEP_JUMP: gang->next_step = step->targets[0]; return NULL;
  case SP_STEP_BRANCH: gang->next_step = branch_target(gang, step); return NULL;
  case SP_STEP_COLLECTIVE: return run_collective(gang, step);
  default: return run_lanes(gang, step);
  }
}

static sp_status *advance(sp_gang *gang) {
  const sp_executable *executable = gang->executable;
  bool has_every_replica = executable->lanes == executable->program->replica_count;
  while (gang->next_step < executable->steps.count) {
    if (sp_is_cancelled(gang->cancel)) return sp_cancel_check(gang->cancel);
    const sp_cpu_step *step = &executable->steps.items[gang->next_step];
    if (step->kind == SP_STEP_HOST_CALL || (step->kind == SP_STEP_COLLECTIVE && !has_every_replica))
      break;
    gang->next_step += step->banding ? step->banding->step_count : 1;
    SP_TRY(gang->replicas->recording ? sp_run_recorded_step(gang, step, run_step)
                                     : run_step(gang, step));
    if (gang->polled) gang->polled->poll(gang->polled);
  }
  return NULL;
}

sp_status *sp_gang_advance(sp_gang *gang) {
  const sp_cancel *outer = sp_abandon_work_on(gang->cancel);
  sp_status *status = advance(gang);
  sp_abandon_work_on(outer);
  return status;
}

const sp_cpu_step *sp_gang_waiting_at(const sp_gang *gang) {
  const sp_executable *executable = gang->executable;
  return gang->next_step < executable->steps.count ? &executable->steps.items[gang->next_step]
                                                   : NULL;
}
