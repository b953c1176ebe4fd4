#include "kernels/product/box.h"

#include <string.h>

#include "kernels/product/plan.h"

int64_t sp_box_volume(const sp_box *box) {
  int64_t volume = 1;
  for (int axis = 0; axis < SP_BOX_AXES; axis++)
    volume = sp_saturating_mul(volume, box->count[axis]);
  return volume;
}

sp_grid sp_grid_by_count(const sp_box *box, int64_t cells) {
  sp_grid grid = {.cells = 1};
  for (int axis = 0; axis < SP_BOX_AXES; axis++) {
    grid.parts[axis] = sp_max_i64(sp_min_i64(box->count[axis], cells), 1);
    grid.cells *= grid.parts[axis];
    cells = sp_ceil_div(cells, grid.parts[axis]);
  }
  return grid;
}

sp_grid sp_grid_by_volume(const sp_box *box, int64_t volume) {
  if (sp_box_volume(box) <= volume) return sp_grid_by_count(box, 1);
  sp_grid grid = {.cells = 1};
  for (int axis = SP_BOX_AXES - 1; axis >= 0; axis--) {
    grid.parts[axis] = sp_ceil_div(box->count[axis], volume);
    grid.cells *= grid.parts[axis];
    volume = sp_max_i64(volume / box->count[axis], 1);
  }
  return grid;
}

sp_box sp_grid_cell(const sp_grid *grid, const sp_box *box, int64_t index) {
  sp_box cell;
  for (int axis = SP_BOX_AXES - 1; axis >= 0; axis--) {
    int64_t parts = grid->parts[axis];
    sp_range share = sp_share(box->count[axis], 1, parts, sp_take_digit(&index, parts));
    cell.first[axis] = box->first[axis] + share.first;
    cell.count[axis] = share.count;
  }
  return cell;
}

int64_t sp_box_offset(const sp_box *box, const sp_layout *layout) {
  int64_t offset = layout->origin;
  for (int axis = 0; axis < SP_BOX_AXES; axis++) offset += box->first[axis] * layout->pitch[axis];
  return offset;
}

static sp_offsets moved(sp_offsets at, sp_offsets stride, int64_t times) {
  return (sp_offsets){at.a + stride.a * times, at.other + stride.other * times};
}

void sp_start_walk(sp_walk *walk, const int64_t count[SP_BOX_AXES], sp_offsets start,
                   const sp_offsets stride[SP_BOX_AXES]) {
  walk->remaining = 1;
  walk->at = start;
  walk->axes[0].count = 1;
  walk->axes[0].index = 0;
  walk->axes[0].stride = (sp_offsets){0, 0};
  int last = 0;
  for (int axis = SP_BOX_AXES - 1; axis >= 0; axis--) {
    if (count[axis] == 1) continue;
    walk->remaining *= count[axis];
    sp_offsets span = moved((sp_offsets){0, 0}, walk->axes[last].stride, walk->axes[last].count);
    if (span.a == stride[axis].a && span.other == stride[axis].other) {
      walk->axes[last].count *= count[axis];
      continue;
    }
    if (walk->axes[last].count != 1) last++;
    walk->axes[last].count = count[axis];
    walk->axes[last].index = 0;
    walk->axes[last].stride = stride[axis];
  }
  walk->rank = last + 1;
}

// Moves on by `count` points, no further than the end of the innermost axis.
static void advance(sp_walk *walk, int64_t count) {
  walk->remaining -= count;
  for (int axis = 0; axis < walk->rank; axis++, count = 1) {
    walk->at = moved(walk->at, walk->axes[axis].stride, count);
    walk->axes[axis].index += count;
    if (walk->axes[axis].index < walk->axes[axis].count) return;
    walk->at = moved(walk->at, walk->axes[axis].stride, -walk->axes[axis].count);
    walk->axes[axis].index = 0;
  }
}

int64_t sp_list_points(sp_walk *walk, sp_offsets *points, int64_t capacity) {
  int64_t total = sp_min_i64(walk->remaining, capacity);
  sp_offsets stride = walk->axes[0].stride;
  for (int64_t listed = 0; listed < total;) {
    int64_t run = sp_min_i64(walk->axes[0].count - walk->axes[0].index, total - listed);
    sp_offsets at = walk->at;
    for (int64_t i = 0; i < run; i++, at = moved(at, stride, 1)) points[listed++] = at;
    advance(walk, run);
  }
  return total;
}

// Follows `a` in the first layout and `other` in the second.
static void walk_box(sp_walk *walk, const sp_box *box, const sp_layout *a, const sp_layout *other) {
  sp_offsets stride[SP_BOX_AXES];
  for (int axis = 0; axis < SP_BOX_AXES; axis++)
    stride[axis] = (sp_offsets){a->pitch[axis], other->pitch[axis]};
  sp_offsets start = {sp_box_offset(box, a), sp_box_offset(box, other)};
  sp_start_walk(walk, box->count, start, stride);
}

sp_layout sp_pack_box(const sp_block_kernels *kernels, const sp_box *box, const sp_layout *layout,
                      sp_packing packing) {
  sp_layout packed = {0};
  int64_t pitch = packing.width;
  for (int axis = SP_BOX_AXES - 1; axis >= 0; pitch *= box->count[axis--])
    packed.pitch[axis] = pitch;
  packed.origin = -sp_box_offset(box, &packed);

  sp_walk walk;
  walk_box(&walk, box, layout, &packed);
  sp_packing run = packing;
  run.depth = walk.axes[0].count;
  run.depth_stride = walk.axes[0].stride.a;
  for (; walk.remaining; advance(&walk, run.depth)) {
    run.from = sp_source_at(kernels, packing.from, walk.at.a);
    run.to = sp_target_at(kernels, packing.to, walk.at.other);
    kernels->pack(&run);
  }
  return packed;
}

void sp_clear_box(const sp_block_kernels *kernels, const sp_box *box, const sp_layout *layout,
                  int64_t columns, void *data) {
  sp_walk walk;
  walk_box(&walk, box, layout, layout);
  int64_t run = walk.axes[0].stride.a == columns ? walk.axes[0].count : 1;
  for (; walk.remaining; advance(&walk, run))
    memset(sp_target_at(kernels, data, walk.at.a), 0,
           (size_t)(run * columns * kernels->element_size));
}
