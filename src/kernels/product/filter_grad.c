// The filter gradient: taps are rows, and the sum runs over positions, in slices.
#include "base/buffer.h"
#include "kernels/product/drivers.h"
#include "kernels/product/plan.h"
#include "kernels/product/sweep.h"

enum {
  // With this many input channels, one tap alone fills its tiles.
  MANY_CHANNELS = 2 * SP_TILE_ROWS,
  // A chunk of dy is read in place by few rows, or when its rows are no longer than this.
  FEW_ROWS = 8 * SP_TILE_ROWS,
  SHORT_ROW_BYTES = 128,
  LONG_CHUNK = 512,
  // Below this many input channels, a short chunk of x can stay in the first cache.
  DEEP_CHANNELS = 64,
  SHORT_CHUNK = 128,
};

typedef struct {
  const sp_sliding_job *job;
  bool channelwise, packs;
  sp_sweep sweep;
  sp_sweep_order order;
  int64_t groups, summed, columns; // Channels of one group, in x and in dy.
  sp_grid slices, tap_grid;
  int64_t column_parts, chunk, block_columns, panel_stride;
  int64_t filter_size;
  void *partial; // A filter for each slice.
} plan;

// Where dy is read in place, the first strip of rows would wait for all of it. So each chunk
// fetches as much again of what follows it.
static void look_ahead(const plan *plan, const sp_sweep *chunk, sp_block *block) {
  const sp_block_kernels *kernels = plan->job->kernels;
  if (block->columns != plan->job->shape.out_channels) return;
  int64_t size = sp_box_volume(&chunk->positions) * block->columns;
  block->ahead =
      sp_source_at(kernels, block->b, sp_box_offset(&chunk->positions, &chunk->out) + size);
  block->ahead_bytes = size * kernels->element_size;
}

static void add_chunks(const plan *plan, const sp_sweep *whole, sp_block block, void *scratch) {
  const sp_block_kernels *kernels = plan->job->kernels;
  sp_packing packing = {.from = block.b,
                        .columns = block.columns,
                        .column_stride = 1,
                        .to = scratch,
                        .width = kernels->panel,
                        .panel_stride = plan->panel_stride};
  if (plan->packs) block.b = scratch;
  sp_block_kernel *kernel = plan->channelwise ? kernels->multiply_channels : kernels->multiply;
  sp_grid chunks = sp_grid_by_volume(&whole->positions, plan->chunk);
  sp_offsets steps[LONG_CHUNK];
  sp_sweep sweep = *whole;
  for (int64_t chunk = 0; chunk < chunks.cells && !sp_work_is_abandoned(); chunk++) {
    sweep.positions = sp_grid_cell(&chunks, &whole->positions, chunk);
    if (plan->packs) sweep.out = sp_pack_box(kernels, &sweep.positions, &whole->out, packing);
    else look_ahead(plan, &sweep, &block);
    sp_run_sweep(&sweep, plan->order, kernel, block, steps);
  }
}

static void find_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_block_kernels *kernels = plan->job->kernels;
  sp_sweep sweep = plan->sweep;
  sp_range columns = sp_share(plan->columns, kernels->panel, plan->column_parts,
                              sp_take_digit(&index, plan->column_parts));
  sweep.taps =
      sp_grid_cell(&plan->tap_grid, &sweep.taps, sp_take_digit(&index, plan->tap_grid.cells));
  int64_t group = sp_take_digit(&index, plan->groups), slice = index;
  sweep.positions = sp_grid_cell(&plan->slices, &sweep.positions, slice);
  for (int64_t j = 0; j < columns.count; j += plan->block_columns) {
    int64_t column = group * plan->columns + columns.first + j;
    sp_block block = {
        .a = sp_source_at(kernels, plan->job->a, plan->channelwise ? column : group * plan->summed),
        .b = sp_source_at(kernels, plan->job->b, column),
        .c = sp_target_at(kernels, plan->partial, slice * plan->filter_size + column),
        .columns = sp_min_i64(plan->block_columns, columns.count - j),
        .panel_stride = plan->panel_stride,
        .accumulate = true};
    sp_clear_box(kernels, &sweep.taps, &sweep.filter, block.columns, block.c);
    add_chunks(plan, &sweep, block, scratch);
  }
}

// Returns the number of tasks. Where rectangles follow positions, they depend on the taps at hand,
// and so would the rounding: those taps stay together.
static int64_t divide(plan *plan, sp_pool *pool) {
  const sp_block_kernels *kernels = plan->job->kernels;
  const sp_sweep *sweep = &plan->sweep;
  sp_extents extents = {plan->groups, sp_box_volume(&sweep->taps), plan->columns,
                        sp_box_volume(&sweep->positions)};
  plan->slices = sp_grid_by_count(&sweep->positions, sp_slice_count(extents));
  extents.copies *= plan->slices.cells;
  extents.depth /= plan->slices.cells;
  sp_division division = sp_divide(pool, kernels, extents);
  plan->column_parts = division.column_parts;
  plan->tap_grid =
      sp_grid_by_count(&sweep->taps, plan->order == SP_EACH_TAP_AS_ROWS ? division.row_parts : 1);
  return division.tasks;
}

// Returns the bytes of scratch that a piece needs.
static int64_t choose_blocks(plan *plan) {
  const sp_block_kernels *kernels = plan->job->kernels;
  bool few_rows = plan->channelwise || sp_box_volume(&plan->sweep.taps) <= FEW_ROWS;
  plan->packs =
      !few_rows && plan->job->shape.out_channels * kernels->element_size > SHORT_ROW_BYTES;
  bool shallow = plan->order == SP_EACH_TAP_AS_ROWS && plan->summed < DEEP_CHANNELS;
  int64_t chunk = few_rows ? LONG_CHUNK : shallow ? SHORT_CHUNK : SP_BLOCK_DEPTH;
  plan->chunk = sp_min_i64(chunk, sp_box_volume(&plan->sweep.positions));
  int64_t columns = sp_share(plan->columns, kernels->panel, plan->column_parts, 0).count;
  plan->block_columns = sp_packed_columns(kernels, columns, plan->chunk);
  plan->panel_stride =
      plan->packs ? sp_panel_stride(kernels, kernels->panel, plan->chunk) : kernels->panel;
  if (!plan->packs) return 0;
  return plan->block_columns / kernels->panel * plan->panel_stride * kernels->element_size;
}

sp_status *sp_find_filter_grad(const sp_sliding_job *job, bool channelwise, sp_pool *pool) {
  const sp_sliding *shape = &job->shape;
  plan plan = {.job = job,
               .channelwise = channelwise,
               .groups = channelwise ? 1 : job->groups,
               .summed = shape->in_channels / job->groups,
               .partial = job->result};
  plan.columns = shape->out_channels / plan.groups;
  plan.order = plan.summed >= MANY_CHANNELS ? SP_EACH_TAP_AS_ROWS : SP_TAPS_AS_ROWS;
  plan.sweep = sp_forward_sweep(shape, plan.summed * shape->out_channels);
  sp_sum_over_channels(&plan.sweep, plan.summed, shape->out_channels);
  int64_t rows = sp_box_volume(&plan.sweep.taps);
  plan.filter_size = rows * shape->out_channels;
  int64_t tasks = divide(&plan, pool), scratch_size = choose_blocks(&plan);

  int64_t slices = plan.slices.cells;
  if (slices > 1) {
    plan.partial =
        sp_buffer_alloc((size_t)(slices * plan.filter_size * job->kernels->element_size));
    if (!plan.partial) return sp_out_of_memory();
  }
  int64_t pieces = slices * plan.groups * plan.tap_grid.cells * plan.column_parts;
  sp_status *status = sp_run_pieces(pool, tasks, pieces, scratch_size, find_piece, &plan);
  if (slices > 1) {
    if (!status)
      sp_sum_slices(job->kernels, plan.partial, slices, rows, shape->out_channels, job->epilogue,
                    job->result, pool);
    sp_buffer_free(plan.partial);
  } else if (!status) {
    sp_finish_in_place(job->epilogue, rows, shape->out_channels, job->result, pool);
  }
  return status;
}
