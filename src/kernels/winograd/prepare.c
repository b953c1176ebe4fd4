// Transforming a filter into the order in which the microkernel reads it.
#include <stdalign.h>
#include <string.h>

#include "base/buffer.h"
#include "kernels/winograd/tiling.h"

enum { PREPARED_ROWS = 16 }; // Source channels whose filters are transformed together.

sp_filter_layout sp_filter_layout_of(const sp_tiling *tiling) {
  const sp_block_kernels *kernels = tiling->kernels;
  int64_t panels = sp_ceil_div(tiling->target_channels, kernels->panel);
  int64_t panel_stride = tiling->source_channels * kernels->panel;
  return (sp_filter_layout){panels, panel_stride, sp_panel_stride(kernels, panels, panel_stride)};
}

int64_t sp_winograd_prepared_bytes(sp_winograd conv) {
  sp_tiling tiling = sp_tiling_of(conv);
  return tiling.points * sp_filter_layout_of(&tiling).point_stride * (int64_t)sizeof(float);
}

typedef struct {
  sp_tiling tiling;
  sp_filter_layout layout;
  bool backward; // Turns the window about, and swaps the channels' roles.
  const float *filter;
  float *prepared;
  int64_t tasks;
} preparation;

static void prepare_rows(const preparation *job, int64_t panel, sp_range rows) {
  const sp_tiling *tiling = &job->tiling;
  int64_t width = tiling->kernels->panel, size = rows.count * width;
  alignas(SP_CACHE_LINE) float taps[SP_TAPS * PREPARED_ROWS * SP_COLUMN_GROUP];
  sp_packing packing = {.depth = rows.count,
                        .columns = sp_min_i64(width, tiling->target_channels - panel * width),
                        .depth_stride = job->backward ? 1 : tiling->target_channels,
                        .column_stride = job->backward ? tiling->source_channels : 1,
                        .width = width};
  if (packing.columns < width) memset(taps, 0, (size_t)(SP_TAPS * size) * sizeof(float));
  const float *first =
      job->filter + rows.first * packing.depth_stride + panel * width * packing.column_stride;
  for (int64_t tap = 0; tap < SP_TAPS; tap++) {
    packing.from = first + tap * tiling->source_channels * tiling->target_channels;
    packing.to = taps + (job->backward ? SP_TAPS - 1 - tap : tap) * size;
    tiling->kernels->pack(&packing);
  }
  sp_square square = {0, SP_FILTER_SIDE * size, size, {0, SP_FILTER_SIDE}, {0, SP_FILTER_SIDE}};
  sp_points points = {job->prepared + panel * job->layout.panel_stride + rows.first * width,
                      job->layout.point_stride};
  tiling->transforms->filter_to_points(taps, &square, (sp_range){0, size}, points);
}

static void prepare_share(void *context, int64_t task) {
  const preparation *job = context;
  int64_t depth = job->tiling.source_channels, runs = sp_ceil_div(depth, PREPARED_ROWS);
  sp_range share = sp_share(job->layout.panels * runs, 1, job->tasks, task);
  for (int64_t i = share.first; i < share.first + share.count; i++) {
    int64_t first = i % runs * PREPARED_ROWS;
    prepare_rows(job, i / runs, (sp_range){first, sp_min_i64(PREPARED_ROWS, depth - first)});
  }
}

void sp_prepare_winograd(sp_winograd conv, const float *filter, float *prepared, sp_pool *pool) {
  preparation job = {.tiling = sp_tiling_of(conv),
                     .backward = conv.pass == SP_CONV_INPUT_GRAD,
                     .filter = filter,
                     .prepared = prepared};
  job.layout = sp_filter_layout_of(&job.tiling);
  job.tasks = sp_task_count(pool, sp_winograd_prepared_bytes(conv) * SP_TRANSFORM_COST);
  sp_parallel_for(pool, job.tasks, prepare_share, &job);
}
