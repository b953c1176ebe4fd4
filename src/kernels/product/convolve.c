// Convolution and its input gradient: positions are rows, and the filter is packed.
#include "kernels/product/drivers.h"
#include "kernels/product/plan.h"
#include "kernels/product/sweep.h"

// A chunk's edges are computed while its interior is still cached. It is large enough to have
// several images' corners, and so to fill their tiles.
enum { CHUNK_POSITIONS = 1536 };

typedef struct {
  const sp_sliding_job *job;
  int64_t summed, columns; // Channels of one group, in the operand and in the result.
  bool uses_dots, packs;
  int64_t phases, column_parts;
  sp_grid grid; // Of positions.
  int64_t block_columns, panel_stride;
} plan;

static sp_sweep sweep_of(const plan *plan, int64_t phase) {
  const sp_sliding *shape = &plan->job->shape;
  int64_t tap_size = shape->in_channels / plan->job->groups * shape->out_channels;
  bool backward = plan->job->backward;
  int64_t panel = plan->job->kernels->panel;
  if (plan->job->b_is_packed) tap_size = plan->summed * panel;
  sp_sweep sweep =
      backward ? sp_backward_sweep(shape, tap_size, phase) : sp_forward_sweep(shape, tap_size);
  int64_t pitch = plan->job->b_is_packed ? panel : backward ? 1 : shape->out_channels;
  if (!plan->uses_dots) sp_sum_over_channels(&sweep, plan->summed, pitch);
  return sweep;
}

// Has the block fetch the cell of a packed filter that follows `depth`, in these or later columns.
static void look_ahead(const plan *plan, const sp_sweep *whole, const sp_grid *depths,
                       int64_t depth, sp_range columns, sp_block *block) {
  const sp_block_kernels *kernels = plan->job->kernels;
  bool wraps = depth + 1 == depths->cells;
  int64_t first = columns.first + (wraps ? columns.count : 0);
  int64_t count = sp_min_i64(columns.count, plan->columns - first);
  sp_box taps = sp_grid_cell(depths, &whole->taps, wraps ? 0 : depth + 1);
  block->ahead_bytes = count ? sp_box_volume(&taps) * kernels->panel * kernels->element_size : 0;
  if (!count) return;
  block->ahead = sp_source_at(kernels, plan->job->b,
                              first / kernels->panel * plan->panel_stride +
                                  sp_box_offset(&taps, &whole->filter));
  block->more_ahead = sp_ceil_div(count, kernels->panel) - 1;
}

// Dot products read the filter in place, and take each tap's channels as one step.
static void convolve_columns(const plan *plan, const sp_sweep *whole, int64_t group,
                             sp_range columns, void *scratch) {
  const sp_sliding_job *job = plan->job;
  const sp_block_kernels *kernels = job->kernels;
  int64_t column_stride = job->backward ? job->shape.out_channels : 1;
  int64_t group_offset = group * (job->backward ? plan->summed : plan->columns);
  int64_t column = group * plan->columns + columns.first;
  sp_packing packing = {
      .from = sp_source_at(kernels, job->b, group_offset + columns.first * column_stride),
      .columns = columns.count,
      .column_stride = column_stride,
      .to = scratch,
      .width = kernels->panel,
      .panel_stride = plan->panel_stride};
  sp_block block = {.a = sp_source_at(kernels, job->a, group * plan->summed),
                    .b = plan->uses_dots ? packing.from : scratch,
                    .c = sp_target_at(kernels, job->result, column),
                    .columns = columns.count,
                    .panel_stride = plan->uses_dots ? column_stride : plan->panel_stride,
                    .run = plan->summed};
  if (job->b_is_packed)
    block.b = sp_source_at(kernels, job->b, columns.first / kernels->panel * plan->panel_stride);
  sp_epilogue epilogue;
  sp_block_kernel *kernel = plan->uses_dots ? kernels->dot : kernels->multiply;
  sp_grid depths = sp_grid_by_volume(&whole->taps, SP_BLOCK_DEPTH);
  sp_grid chunks = sp_grid_by_volume(&whole->positions, CHUNK_POSITIONS);
  sp_offsets steps[SP_BLOCK_DEPTH];
  sp_sweep sweep = *whole;
  for (int64_t depth = 0; depth < depths.cells; depth++) {
    sweep.taps = sp_grid_cell(&depths, &whole->taps, depth);
    if (plan->packs) sweep.filter = sp_pack_box(kernels, &sweep.taps, &whole->filter, packing);
    block.accumulate = depth > 0;
    if (depth == depths.cells - 1 && !plan->uses_dots)
      block.epilogue = sp_epilogue_at(job->epilogue, column, column, &epilogue);
    for (int64_t chunk = 0; chunk < chunks.cells; chunk++) {
      if ((depth || chunk) && sp_work_is_abandoned()) return;
      sweep.positions = sp_grid_cell(&chunks, &whole->positions, chunk);
      if (job->b_is_packed && !job->backward && chunk == chunks.cells - 1)
        look_ahead(plan, whole, &depths, depth, columns, &block);
      else block.ahead_bytes = 0;
      sp_run_sweep(&sweep, SP_POSITIONS_AS_ROWS, kernel, block, steps);
    }
  }
}

static void convolve_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  sp_range columns = sp_share(plan->columns, plan->job->kernels->panel, plan->column_parts,
                              sp_take_digit(&index, plan->column_parts));
  int64_t group = sp_take_digit(&index, plan->job->groups);
  sp_sweep sweep = sweep_of(plan, sp_take_digit(&index, plan->phases));
  sweep.positions = sp_grid_cell(&plan->grid, &sweep.positions, index);
  for (int64_t j = 0; j < columns.count; j += plan->block_columns) {
    sp_range block = {columns.first + j, sp_min_i64(plan->block_columns, columns.count - j)};
    convolve_columns(plan, &sweep, group, block, scratch);
  }
}

static plan start_plan(const sp_sliding_job *job) {
  const sp_sliding *shape = &job->shape;
  int64_t in = shape->in_channels / job->groups, out = shape->out_channels / job->groups;
  plan plan = {.job = job,
               .summed = job->backward ? out : in,
               .columns = job->backward ? in : out,
               .phases = job->backward ? sp_phase_count(shape) : 1};
  bool has_runs = job->backward || shape->out_channels == 1;
  plan.uses_dots = has_runs && sp_prefers_dots(job->kernels, plan.columns, plan.summed);
  plan.packs = !plan.uses_dots && !job->b_is_packed;
  return plan;
}

static int64_t whole_depth(const plan *plan) {
  const int64_t *size = plan->job->shape.window.size;
  return size[0] * size[1] * size[2] * plan->summed;
}

int64_t sp_packed_filter_bytes(const sp_sliding_job *job) {
  plan plan = start_plan(job);
  if (plan.uses_dots || job->groups > 1) return 0;
  return sp_whole_packed_bytes(job->kernels, whole_depth(&plan), plan.columns);
}

// A panel holds each tap in turn, and in each tap the summed channels.
void sp_pack_filter(const sp_sliding_job *job, sp_pool *pool) {
  const sp_block_kernels *kernels = job->kernels;
  plan plan = start_plan(job);
  int64_t depth = whole_depth(&plan), run = job->backward ? plan.summed : depth;
  for (int64_t k = 0; k < depth; k += run)
    sp_pack_whole(kernels,
                  (sp_packing){.from = sp_source_at(kernels, job->b, k * plan.columns),
                               .depth = run,
                               .columns = plan.columns,
                               .depth_stride = job->backward ? 1 : plan.columns,
                               .column_stride = job->backward ? plan.summed : 1,
                               .to = sp_target_at(kernels, job->result, k * kernels->panel),
                               .panel_stride = sp_panel_stride(kernels, kernels->panel, depth)},
                  pool);
}

sp_status *sp_convolve(const sp_sliding_job *job, sp_pool *pool) {
  const sp_block_kernels *kernels = job->kernels;
  plan plan = start_plan(job);
  sp_sweep first = sweep_of(&plan, 0);
  int64_t copies = plan.phases * job->groups;
  int64_t depth = whole_depth(&plan);
  sp_extents extents = {copies, sp_box_volume(&first.positions), plan.columns, depth / plan.phases};
  sp_division division = sp_divide(pool, kernels, extents);
  plan.column_parts = division.column_parts;
  plan.grid = sp_grid_by_count(&first.positions, division.row_parts);

  depth = sp_min_i64(depth, SP_BLOCK_DEPTH);
  int64_t columns = sp_share(plan.columns, kernels->panel, plan.column_parts, 0).count;
  plan.block_columns = sp_packed_columns(kernels, columns, depth * (job->b_is_packed ? 2 : 1));
  plan.panel_stride =
      sp_panel_stride(kernels, kernels->panel, job->b_is_packed ? whole_depth(&plan) : depth);
  int64_t packed_size = plan.packs ? plan.block_columns / kernels->panel * plan.panel_stride : 0;
  SP_TRY(sp_run_pieces(pool, division.tasks, copies * plan.grid.cells * plan.column_parts,
                       packed_size * kernels->element_size, convolve_piece, &plan));
  if (plan.uses_dots) {
    int64_t columns_in_all = plan.columns * job->groups;
    int64_t count = job->backward ? sp_in_elements(&job->shape) : sp_out_elements(&job->shape);
    sp_finish_in_place(job->epilogue, count / columns_in_all, columns_in_all, job->result, pool);
  }
  return NULL;
}
