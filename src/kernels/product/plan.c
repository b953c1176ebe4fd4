#include "kernels/product/plan.h"

#include <assert.h>
#include <stdalign.h>

#include "base/buffer.h"

enum {
  LEAST_TASK_WORK = 1 << 18, // About five microseconds.
  TASKS_PER_THREAD = 2,
  MOST_THREADS = SP_MOST_SLICES / 2, // That slices are cut for.
  // What packing an element of an operand costs, in multiply-adds, and what reading one does.
  FETCH_COST = 16,
  READ_COST = 6,
  // Results in a square of this side are worth a thread, and so is a sum of this length.
  SLICE_SIDE = 64,
  LEAST_SLICE_DEPTH = 512,
  STACK_SCRATCH = 16 << 10,
};

int64_t sp_task_count(const sp_pool *pool, int64_t work) {
  int64_t worth = work / LEAST_TASK_WORK;
  if (worth < 2) return 1;
  int64_t threads = sp_pool_threads(pool);
  if (threads == 1 || worth < threads) return sp_min_i64(worth, threads);
  return sp_min_i64(worth / threads, TASKS_PER_THREAD) * threads;
}

static int64_t step_cost(int64_t rows, int64_t columns, sp_sharing sharing) {
  int64_t fetches = rows * (sharing.repacks_a ? FETCH_COST : READ_COST) +
                    columns * (sharing.repacks_b ? FETCH_COST : READ_COST);
  return sp_saturating_add(sp_saturating_mul(rows, columns), fetches);
}

int64_t sp_product_cost(sp_extents e) {
  int64_t steps = sp_saturating_mul(e.copies, e.depth + FETCH_COST);
  return sp_saturating_mul(steps, step_cost(e.rows, e.columns, (sp_sharing){true, true}));
}

static sp_division divide(int64_t tasks, int64_t threads, const sp_block_kernels *kernels,
                          sp_extents e, sp_sharing sharing) {
  sp_division best = {tasks, 1, 1};
  if (tasks == 1) return best;
  int64_t parts = sp_ceil_div(tasks, e.copies), least_time = INT64_MAX;
  int64_t strips = sp_ceil_div(e.rows, SP_TILE_ROWS);
  int64_t panels = sp_ceil_div(e.columns, kernels->panel);
  for (int64_t across = 1; across <= sp_min_i64(parts, panels); across++) {
    int64_t down = sp_min_i64(sp_ceil_div(parts, across), strips);
    int64_t rounds = sp_ceil_div(e.copies * across * down, threads);
    int64_t time = rounds * step_cost(sp_min_i64(sp_ceil_div(strips, down) * SP_TILE_ROWS, e.rows),
                                      sp_ceil_div(panels, across) * kernels->panel, sharing);
    if (time >= least_time) continue;
    least_time = time;
    best.row_parts = down;
    best.column_parts = across;
  }
  return best;
}

sp_division sp_divide_among(int64_t threads, const sp_block_kernels *kernels, sp_extents e,
                            sp_sharing sharing) {
  // Three copies would keep two threads busy for the time of four.
  bool is_uneven = e.copies % threads && threads % e.copies;
  return divide(is_uneven ? TASKS_PER_THREAD * threads : threads, threads, kernels, e, sharing);
}

sp_division sp_divide(const sp_pool *pool, const sp_block_kernels *kernels, sp_extents e) {
  int64_t tasks = sp_task_count(pool, sp_product_cost(e));
  return divide(tasks, sp_min_i64(sp_pool_threads(pool), tasks), kernels, e,
                (sp_sharing){true, true});
}

int64_t sp_slice_count(sp_extents e) {
  int64_t most = sp_min_i64(e.depth / LEAST_SLICE_DEPTH, sp_product_cost(e) / LEAST_TASK_WORK);
  int64_t squares = e.copies * sp_ceil_div(e.rows, SLICE_SIDE) * sp_ceil_div(e.columns, SLICE_SIDE);
  int64_t slices = 1;
  while (2 * slices <= most && 2 * slices * squares <= MOST_THREADS) slices *= 2;
  return slices;
}

typedef struct {
  const sp_block_kernels *kernels;
  sp_block whole;
  int64_t parts;
} slice_sum;

static void sum_part(void *context, int64_t index) {
  const slice_sum *job = context;
  sp_block block = job->whole;
  sp_offsets table[SP_BLOCK_ROWS];
  block.rows = table;
  if (!block.epilogue) {
    sp_range part = sp_share(block.row_count * block.columns, SP_CACHE_LINE, job->parts, index);
    table[0] = (sp_offsets){part.first, part.first};
    block.row_count = 1;
    block.columns = part.count;
    job->kernels->sum(&block);
    return;
  }
  sp_range rows = sp_share(block.row_count, 1, job->parts, index);
  for (int64_t row = rows.first, end = row + rows.count; row < end;) {
    block.row_count = sp_min_i64(SP_BLOCK_ROWS, end - row);
    for (int64_t i = 0; i < block.row_count; i++, row++)
      table[i] = (sp_offsets){row * block.columns, row * block.columns};
    job->kernels->sum(&block);
  }
}

void sp_sum_slices(const sp_block_kernels *kernels, const void *partial, int64_t slices,
                   int64_t rows, int64_t columns, const sp_epilogue *epilogue, void *total,
                   sp_pool *pool) {
  sp_offsets steps[SP_MOST_SLICES];
  assert(slices <= SP_MOST_SLICES);
  for (int64_t i = 0; i < slices; i++) steps[i] = (sp_offsets){i * rows * columns, 0};
  slice_sum job = {
      .kernels = kernels,
      .whole = {.a = partial,
                .c = total,
                .steps = steps,
                .row_count = rows,
                .step_count = slices,
                .columns = columns,
                .epilogue = epilogue},
      .parts = sp_task_count(pool, slices * rows * columns * FETCH_COST),
  };
  sp_parallel_for(pool, job.parts, sum_part, &job);
}

void sp_finish_in_place(const sp_epilogue *epilogue, int64_t rows, int64_t columns, void *result,
                        sp_pool *pool) {
  if (epilogue)
    sp_sum_slices(sp_block_kernels_for(SP_F32), result, 1, rows, columns, epilogue, result, pool);
}

// An odd number of cache lines, so that the panels fall in different sets of the cache.
int64_t sp_panel_stride(const sp_block_kernels *kernels, int64_t width, int64_t depth) {
  int64_t lines = sp_ceil_div(width * depth * kernels->element_size, SP_CACHE_LINE) | 1;
  return lines * SP_CACHE_LINE / kernels->element_size;
}

int64_t sp_packed_columns(const sp_block_kernels *kernels, int64_t columns, int64_t depth) {
  int64_t panels = sp_ceil_div(columns, kernels->panel);
  int64_t panel_bytes = kernels->panel * depth * kernels->element_size;
  if (panels * panel_bytes <= kernels->packed_bytes) return panels * kernels->panel;
  int64_t blocks = sp_ceil_div(panels, sp_max_i64(kernels->packed_bytes / panel_bytes, 1));
  return sp_ceil_div(panels, blocks) * kernels->panel;
}

typedef struct {
  const sp_block_kernels *kernels;
  sp_packing whole;
  int64_t parts;
} whole_packing;

static void pack_part(void *context, int64_t index) {
  const whole_packing *job = context;
  sp_packing part = job->whole;
  sp_range columns = sp_share(part.columns, part.width, job->parts, index);
  if (!columns.count) return;
  part.columns = columns.count;
  part.from = sp_source_at(job->kernels, part.from, columns.first * part.column_stride);
  part.to = sp_target_at(job->kernels, part.to, columns.first / part.width * part.panel_stride);
  job->kernels->pack(&part);
}

void sp_pack_whole(const sp_block_kernels *kernels, sp_packing packing, sp_pool *pool) {
  if (!packing.width) packing.width = kernels->panel;
  if (!packing.panel_stride)
    packing.panel_stride = sp_panel_stride(kernels, packing.width, packing.depth);
  whole_packing job = {kernels, packing,
                       sp_task_count(pool, packing.depth * packing.columns * FETCH_COST)};
  sp_parallel_for(pool, job.parts, pack_part, &job);
}

int64_t sp_whole_packed_bytes(const sp_block_kernels *kernels, int64_t depth, int64_t columns) {
  return sp_ceil_div(columns, kernels->panel) * sp_panel_stride(kernels, kernels->panel, depth) *
         kernels->element_size;
}

typedef struct {
  int64_t tasks, count, scratch_size;
  sp_piece *piece;
  const void *context;
} pieces;

static sp_status *run_share(void *context, int64_t task) {
  const pieces *job = context;
  alignas(SP_CACHE_LINE) char small[STACK_SCRATCH];
  bool fits = job->scratch_size <= STACK_SCRATCH;
  void *scratch = fits ? small : sp_buffer_alloc((size_t)job->scratch_size);
  if (!scratch) return sp_out_of_memory();
  sp_range share = sp_share(job->count, 1, job->tasks, task);
  for (int64_t i = 0; i < share.count && !(i && sp_work_is_abandoned()); i++)
    job->piece(job->context, share.first + i, scratch);
  if (!fits) sp_buffer_free(scratch);
  return sp_check_abandoned();
}

sp_status *sp_run_pieces(sp_pool *pool, int64_t tasks, int64_t count, int64_t scratch_size,
                         sp_piece *piece, const void *context) {
  // Where pieces are plentiful, smaller tasks even out the threads at no cost.
  enum { FINER = 8 };
  pieces job = {tasks == 1 ? 1 : sp_min_i64(count, FINER * tasks), count, scratch_size, piece,
                context};
  return job.tasks == 1 ? run_share(&job, 0) : sp_parallel_try(pool, job.tasks, run_share, &job);
}
