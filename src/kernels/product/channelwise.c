// Pooling, and the depthwise convolutions and input gradients that depthwise.c does not take:
// positions are rows, and nothing is packed.
#include "kernels/product/drivers.h"
#include "kernels/product/plan.h"
#include "kernels/product/sweep.h"

enum {
  CHUNK_ELEMENTS = 32 << 10, // Of the result. Its edges and phases are computed while it is cached.
  LEAST_CHUNK_POSITIONS = 64,
  TERM_COST = 4, // In the microkernel's multiply-adds.
};

typedef struct {
  const sp_sliding_job *job;
  sp_block_kernel *kernel;
  int64_t phases, column_parts;
  sp_grid grid; // Of positions.
} plan;

static sp_sweep sweep_of(const sp_sliding_job *job, int64_t phase) {
  int64_t tap_size = job->b ? job->shape.out_channels : 0;
  return job->backward ? sp_backward_sweep(&job->shape, tap_size, phase)
                       : sp_forward_sweep(&job->shape, tap_size);
}

static void slide_piece(const void *context, int64_t index, void *steps) {
  const plan *plan = context;
  const sp_sliding_job *job = plan->job;
  const sp_block_kernels *kernels = job->kernels;
  sp_sweep sweep = sweep_of(job, sp_take_digit(&index, plan->phases));
  sp_range columns = sp_share(job->shape.out_channels, kernels->panel, plan->column_parts,
                              sp_take_digit(&index, plan->column_parts));
  sweep.positions = sp_grid_cell(&plan->grid, &sweep.positions, index);
  sp_epilogue epilogue;
  sp_block block = {.a = sp_source_at(kernels, job->a, columns.first),
                    .b = job->b ? sp_source_at(kernels, job->b, columns.first) : NULL,
                    .c = sp_target_at(kernels, job->result, columns.first),
                    .columns = columns.count,
                    .epilogue =
                        sp_epilogue_at(job->epilogue, columns.first, columns.first, &epilogue)};
  sp_run_sweep(&sweep, SP_POSITIONS_AS_ROWS, plan->kernel, block, steps);
}

sp_status *sp_slide_channelwise(const sp_sliding_job *job, sp_block_kernel *kernel, sp_pool *pool) {
  plan plan = {job, kernel, .phases = job->backward ? sp_phase_count(&job->shape) : 1};
  sp_sweep first = sweep_of(job, 0), forward = sp_forward_sweep(&job->shape, 0);
  int64_t channels = job->shape.out_channels, taps = sp_most_live_taps(&forward);
  int64_t terms = sp_saturating_add(sp_saturating_mul(sp_out_elements(&job->shape), taps),
                                    sp_in_elements(&job->shape));
  int64_t tasks = sp_task_count(pool, sp_saturating_mul(terms, TERM_COST));

  int64_t chunk = sp_max_i64(CHUNK_ELEMENTS / channels / plan.phases, LEAST_CHUNK_POSITIONS);
  plan.grid = sp_grid_by_volume(&first.positions, chunk);
  if (plan.grid.cells < tasks) plan.grid = sp_grid_by_count(&first.positions, tasks);
  plan.column_parts = sp_min_i64(sp_ceil_div(tasks, plan.grid.cells * plan.phases),
                                 sp_ceil_div(channels, job->kernels->panel));
  // A point of dx meets each point of dy at most once, and each tap at most once.
  if (job->backward)
    taps = sp_min_i64(sp_box_volume(&forward.taps),
                      sp_box_volume(&forward.positions) / job->shape.batch);
  return sp_run_pieces(pool, tasks, plan.grid.cells * plan.column_parts * plan.phases,
                       taps * (int64_t)sizeof(sp_offsets), slide_piece, &plan);
}
