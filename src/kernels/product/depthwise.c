#include "kernels/product/depthwise.h"

#include <string.h>

#include "base/buffer.h"
#include "kernels/isa.h"
#include "kernels/product/plan.h"
#include "kernels/product/sweep.h"

SP_SIMD_DECLARE(const sp_depthwise_kernels, sp_depthwise_f32);

enum {
  TALLEST_WINDOW = 16,
  TERM_COST = 3,         // In the microkernel's multiply-adds.
  COLUMN_UNIT = 32,      // Threads share out channels in whole tiles.
  SLICE_POSITIONS = 256, // The fewest that are worth a filter gradient of their own.
  PIECES_PER_TASK = 4,
};

static const sp_depthwise_window *kernels_for(const sp_window *window) {
  const sp_depthwise_window *found = SP_SIMD_PICK(sp_depthwise_f32)->windows;
  for (; found->size; found++)
    if (found->size == window->size[2] && found->stride == window->stride[2]) return found;
  return NULL;
}

bool sp_has_depthwise_lines(const sp_sliding *shape) {
  const sp_window *w = &shape->window;
  bool is_flat = shape->in[0] == 1 && shape->out[0] == 1 && w->size[0] == 1 && !w->pad[0];
  return shape->dtype == SP_F32 && is_flat && w->size[1] <= TALLEST_WINDOW && w->dilation[2] == 1 &&
         kernels_for(w);
}

// The lines that are visited are those of y, or of dx for an input gradient.
typedef struct {
  const sp_sliding_job *job;
  const int64_t *in_dims, *dims;
  int64_t lines, line_parts, column_parts;
  float *partial; // For a filter gradient: one filter for each part of the lines.
} plan;

static plan plan_for(const sp_sliding_job *job) {
  const sp_sliding *shape = &job->shape;
  const int64_t *dims = job->backward ? shape->in : shape->out;
  return (plan){job, job->backward ? shape->out : shape->in, dims, shape->batch * dims[1]};
}

static int64_t filter_rows(const sp_sliding *shape) {
  return shape->window.size[1] * shape->window.size[2];
}

static int64_t count_tasks(const sp_sliding *shape, const sp_pool *pool) {
  int64_t terms =
      sp_saturating_add(sp_out_elements(shape) * filter_rows(shape), sp_in_elements(shape));
  return sp_task_count(pool, sp_saturating_mul(terms, TERM_COST));
}

// The input's line that line `y` of an image meets through a row of the window, which may lie
// outside.
static int64_t line_under(const sp_sliding_job *job, int64_t y, int64_t row) {
  const sp_window *w = &job->shape.window;
  int64_t reach = row * w->dilation[1] - w->pad[1];
  if (!job->backward) return y * w->stride[1] + reach;
  if (w->stride[1] == 1) return y - reach;
  return (y - reach) % w->stride[1] ? -1 : (y - reach) / w->stride[1];
}

static int64_t list_taps(const plan *plan, int64_t image, int64_t y, sp_offsets *taps) {
  const sp_sliding *shape = &plan->job->shape;
  int64_t count = 0, channels = shape->out_channels;
  for (int64_t row = 0; row < shape->window.size[1]; row++) {
    int64_t line = line_under(plan->job, y, row);
    if (line < 0 || line >= plan->in_dims[1]) continue;
    taps[count++] = (sp_offsets){(image * plan->in_dims[1] + line) * plan->in_dims[2] * channels,
                                 row * shape->window.size[2] * channels};
  }
  return count;
}

static void run_piece(void *context, int64_t index) {
  const plan *plan = context;
  const sp_sliding_job *job = plan->job;
  const sp_sliding *shape = &job->shape;
  const sp_depthwise_window *kernels = kernels_for(&shape->window);
  int64_t pitch = shape->out_channels, rows = filter_rows(shape);
  sp_range columns =
      sp_share(pitch, COLUMN_UNIT, plan->column_parts, sp_take_digit(&index, plan->column_parts));
  sp_range lines = sp_share(plan->lines, 1, plan->line_parts, index);
  sp_offsets taps[TALLEST_WINDOW];
  sp_depthwise_line line = {.in = (const float *)job->a + columns.first,
                            .factor = (const float *)job->b + columns.first,
                            .taps = taps,
                            .in_width = plan->in_dims[2],
                            .width = plan->dims[2],
                            .pad = shape->window.pad[2],
                            .pitch = pitch,
                            .columns = columns.count};
  if (plan->partial) {
    line.result = plan->partial + index * rows * pitch + columns.first;
    for (int64_t row = 0; row < rows; row++)
      memset(line.result + row * pitch, 0, (size_t)columns.count * sizeof(float));
  }

  int64_t image = lines.first / plan->dims[1], y = lines.first % plan->dims[1];
  for (int64_t at = lines.first; at < lines.first + lines.count; at++) {
    int64_t offset = at * line.width * pitch + columns.first;
    line.tap_count = list_taps(plan, image, y, taps);
    int64_t furthest = line.tap_count ? taps[job->backward ? 0 : line.tap_count - 1].a : 0;
    line.next_in = line.in + furthest + line.in_width * pitch;
    if (plan->partial) {
      line.factor = (const float *)job->b + offset;
      line.next_own = line.factor + line.width * pitch;
      kernels->filter_grad(&line);
    } else {
      sp_epilogue epilogue;
      line.result = (float *)job->result + offset;
      line.next_own = line.result + line.width * pitch;
      line.epilogue = sp_epilogue_at(job->epilogue, offset, columns.first, &epilogue);
      (job->backward ? kernels->backward : kernels->forward)(&line);
    }
    if (++y == plan->dims[1]) y = 0, image++;
  }
}

static void run_pieces(plan *plan, int64_t tasks, sp_pool *pool) {
  plan->column_parts = sp_min_i64(sp_ceil_div(tasks, plan->line_parts),
                                  sp_ceil_div(plan->job->shape.out_channels, COLUMN_UNIT));
  sp_parallel_for(tasks > 1 ? pool : NULL, plan->line_parts * plan->column_parts, run_piece, plan);
}

void sp_run_depthwise_lines(const sp_sliding_job *job, sp_pool *pool) {
  plan plan = plan_for(job);
  int64_t tasks = count_tasks(&job->shape, pool);
  plan.line_parts = sp_min_i64(plan.lines, tasks > 1 ? tasks * PIECES_PER_TASK : 1);
  run_pieces(&plan, tasks, pool);
}

// How the lines are cut decides the rounding, so it depends on the shape alone.
sp_status *sp_run_depthwise_filter_grad(const sp_sliding_job *job, sp_pool *pool) {
  plan plan = plan_for(job);
  int64_t rows = filter_rows(&job->shape), channels = job->shape.out_channels;
  int64_t most = sp_min_i64(plan.lines, plan.lines * plan.dims[2] / SLICE_POSITIONS);
  for (plan.line_parts = 1; 2 * plan.line_parts <= sp_min_i64(most, SP_MOST_SLICES / 2);)
    plan.line_parts *= 2;
  plan.partial = sp_buffer_alloc((size_t)(plan.line_parts * rows * channels) * sizeof(float));
  if (!plan.partial) return sp_out_of_memory();
  run_pieces(&plan, count_tasks(&job->shape, pool), pool);
  sp_sum_slices(job->kernels, plan.partial, plan.line_parts, rows, channels, job->epilogue,
                job->result, pool);
  sp_buffer_free(plan.partial);
  return NULL;
}
