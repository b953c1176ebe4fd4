#include "kernels/pooling.h"

#include <assert.h>

#include "kernels/product/drivers.h"
#include "kernels/product/plan.h"
#include "kernels/product/recode.h"
#include "kernels/product/sweep.h"

enum {
  CHUNK_ELEMENTS = 16 << 10, // Of dx, which is cleared and then added to while it is cached.
  ROUTING_COST = 16,         // For each element of dx, in the microkernel's multiply-adds.
};

typedef struct {
  sp_sliding shape;
  sp_function combine;
  bool backward;
} pooling;

typedef struct {
  const sp_sliding_job *job;
  sp_sweep sweep;
  int64_t batch_parts, column_parts;
} routing;

// Whether each point of x lies in exactly one window.
static bool windows_tile_input(const sp_sliding *shape) {
  const sp_window *w = &shape->window;
  for (int i = 0; i < SP_MAX_SPATIAL; i++)
    if (w->stride[i] != w->size[i] || w->dilation[i] != 1 || w->pad[i] < 0 ||
        shape->out[i] * w->stride[i] - w->pad[i] < shape->in[i])
      return false;
  return true;
}

static void route_piece(const void *context, int64_t index, void *steps) {
  const routing *plan = context;
  const sp_sliding_job *job = plan->job;
  const sp_block_kernels *kernels = job->kernels;
  const sp_sliding *shape = &job->shape;
  sp_range columns = sp_share(shape->in_channels, kernels->panel, plan->column_parts,
                              sp_take_digit(&index, plan->column_parts));
  sp_range images = sp_share(shape->batch, 1, plan->batch_parts, index);
  sp_block block = {.a = sp_source_at(kernels, job->a, columns.first),
                    .b = sp_source_at(kernels, job->b, columns.first),
                    .c = sp_target_at(kernels, job->result, columns.first),
                    .columns = columns.count,
                    .accumulate = !windows_tile_input(shape)};
  sp_sweep sweep = plan->sweep;
  sweep.positions.first[SP_BATCH_AXIS] = images.first;
  sweep.positions.count[SP_BATCH_AXIS] = images.count;
  sp_box points = {{images.first}, {images.count, shape->in[0], shape->in[1], shape->in[2], 1}};
  if (block.accumulate) sp_clear_box(kernels, &points, &sweep.in, columns.count, block.c);
  sp_run_sweep(&sweep, SP_POSITIONS_AS_ROWS, kernels->route_to_max, block, steps);
}

// Windows may overlap, so threads share out images and channels, but never one image's positions.
static sp_status *route_to_maxima(const sp_sliding_job *job, sp_pool *pool) {
  const sp_sliding *shape = &job->shape;
  routing plan = {job, sp_forward_sweep(shape, 0)};
  int64_t count = sp_in_elements(shape), tasks = sp_task_count(pool, count * ROUTING_COST);
  plan.batch_parts = sp_min_i64(sp_max_i64(count / CHUNK_ELEMENTS, tasks), shape->batch);
  plan.column_parts = sp_min_i64(sp_ceil_div(tasks, plan.batch_parts),
                                 sp_ceil_div(shape->in_channels, job->kernels->panel));
  int64_t table_size = sp_most_live_taps(&plan.sweep) * (int64_t)sizeof(sp_offsets);
  return sp_run_pieces(pool, tasks, plan.batch_parts * plan.column_parts, table_size, route_piece,
                       &plan);
}

static sp_status *run_native(const void *context, const void *x, const void *dy, void *result,
                             sp_pool *pool) {
  const pooling *p = context;
  const sp_block_kernels *kernels = sp_block_kernels_for(p->shape.dtype);
  bool is_max = p->combine == SP_FN_MAX;
  if (p->backward && is_max)
    return route_to_maxima(&(sp_sliding_job){kernels, p->shape, 1, true, x, dy, result}, pool);
  sp_sliding_job job = {kernels, p->shape, 1, p->backward, p->backward ? dy : x, NULL, result};
  return sp_slide_channelwise(&job, is_max ? kernels->max : kernels->sum, pool);
}

static sp_status *run(pooling p, const void *x, const void *dy, void *result, sp_pool *pool) {
  assert(p.combine == SP_FN_ADD || p.combine == SP_FN_MAX);
  sp_dtype dtype = p.shape.dtype;
  int64_t in = sp_in_elements(&p.shape), out = sp_out_elements(&p.shape);
  int64_t count = p.backward ? in : out;
  if (!in || !out) {
    size_t size = sp_dtype_size(dtype);
    for (int64_t i = 0; i < count; i++)
      sp_store_identity(p.backward ? SP_FN_ADD : p.combine, dtype, (char *)result + i * size);
    return NULL;
  }
  if (!sp_is_half(dtype)) return run_native(&p, x, dy, result, pool);
  p.shape.dtype = SP_F32;
  bool reads_x = !p.backward || p.combine == SP_FN_MAX;
  return sp_run_recoded(
      &(sp_recoded_call){dtype, SP_AS_FLOATS, sp_dense_operand(x, reads_x ? in : 0),
                         sp_dense_operand(dy, p.backward ? out : 0), result, count, run_native, &p},
      pool);
}

sp_status *sp_run_pooling(const sp_sliding *shape, sp_function combine, const void *x, void *y,
                          sp_pool *pool) {
  return run((pooling){*shape, combine, false}, x, NULL, y, pool);
}

sp_status *sp_run_pooling_grad(const sp_sliding *shape, sp_function combine, const void *x,
                               const void *dy, void *dx, sp_pool *pool) {
  return run((pooling){*shape, combine, true}, x, dy, dx, pool);
}
