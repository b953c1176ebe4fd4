// Reducing the axes inside one tile.
#include <string.h>

#include "kernels/loop/plan.h"

void sp_loop_fill_identity(const sp_loop *loop, const sp_loop_reduction *reduction, int64_t count,
                           void *to) {
  int size = loop->slots[reduction->slot].size;
  sp_box box;
  sp_box_start(&box, size);
  sp_box_append(&box, (sp_box_axis){count, size, 0});
  loop->copy_box(&box, to, (const char *)&reduction->identity);
}

// The sizes of a tile's reduced axes and of its kept ones.
static void count_rows(const sp_loop *loop, int64_t extent, int64_t *rows, int64_t *columns) {
  *rows = *columns = 1;
  for (int axis = loop->cut_axis; axis < loop->rank; axis++)
    *(sp_loop_reduces_axis(loop, axis) ? rows : columns) *=
        axis == loop->cut_axis ? extent : loop->dims[axis];
}

// Copies a tile so that its reduced axes come first.
static void arrange_in_rows(const sp_loop *loop, int size, int64_t extent, const char *tile,
                            char *out) {
  sp_box box;
  sp_box_start(&box, size);
  int64_t to = extent * loop->inner * size;
  for (int reduced = 1; reduced >= 0; reduced--) {
    int64_t from = loop->inner * size;
    for (int axis = loop->cut_axis; axis < loop->rank; axis++) {
      int64_t length = axis == loop->cut_axis ? extent : loop->dims[axis];
      if (axis > loop->cut_axis) from /= length;
      if (sp_loop_reduces_axis(loop, axis) != reduced) continue;
      to /= length;
      sp_box_append(&box, (sp_box_axis){length, to, from});
    }
  }
  loop->copy_box(&box, out, tile);
}

int64_t sp_loop_fold(const sp_loop *loop, const sp_loop_reduction *reduction, int64_t extent,
                     const char *tile, char *spare, char *out) {
  int64_t rows, columns;
  if (reduction->fold_rows) {
    bool one_row = loop->cut_axis == loop->rank - 1;
    columns = one_row ? extent : loop->dims[loop->rank - 1];
    rows = one_row ? 1 : extent * loop->inner / columns;
    reduction->fold_rows(rows, columns, (float *)out, (const float *)tile);
    return rows;
  }
  int size = loop->slots[reduction->slot].size;
  count_rows(loop, extent, &rows, &columns);
  // The first halving can read the tile where it lies, if that is in rows and leaves none over.
  unsigned tile_axes = loop->reduced_axes >> loop->cut_axis;
  if ((tile_axes & (tile_axes + 1)) || (rows > 1 && rows % 2)) {
    arrange_in_rows(loop, size, extent, tile, spare);
    tile = spare;
  }
  for (; rows > 1; tile = spare) {
    int64_t half = rows / 2;
    rows -= half;
    reduction->kernel(half * columns, spare, tile, tile + rows * columns * size, NULL);
  }
  if (out != tile) memcpy(out, tile, (size_t)(columns * size));
  return columns;
}
