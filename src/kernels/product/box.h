// Boxes of indices, and the offsets of their points in tensors.
#pragma once

#include "kernels/product/block.h"
#include "tensor/window.h"

// The batch, the spatial axes, and the channels that a convolution sums over.
enum { SP_BATCH_AXIS = 0, SP_CHANNEL_AXIS = SP_MAX_SPATIAL + 1, SP_BOX_AXES };

typedef struct sp_box {
  int64_t first[SP_BOX_AXES], count[SP_BOX_AXES];
} sp_box;

int64_t sp_box_volume(const sp_box *box);

// Cuts a box into nearly equal cells, along the outermost axes first. There is always a cell.
typedef struct sp_grid {
  int64_t parts[SP_BOX_AXES], cells;
} sp_grid;

// At least `cells` cells, if the box has that many points.
sp_grid sp_grid_by_count(const sp_box *box, int64_t cells);
// Cells of at most `volume` points.
sp_grid sp_grid_by_volume(const sp_box *box, int64_t volume);
// Cell 0 is the largest. A box smaller than the grid was made for may have empty cells.
sp_box sp_grid_cell(const sp_grid *grid, const sp_box *box, int64_t index);

// Point p lies at origin + the sum of p[axis] * pitch[axis], in elements.
typedef struct sp_layout {
  int64_t origin, pitch[SP_BOX_AXES];
} sp_layout;

int64_t sp_box_offset(const sp_box *box, const sp_layout *layout);

// Walks the points of a box in row-major order, following an offset into each of two tensors.
typedef struct sp_walk {
  int64_t remaining;
  sp_offsets at;
  int rank;
  struct {
    int64_t count, index;
    sp_offsets stride;
  } axes[SP_BOX_AXES]; // Innermost first, and merged where both tensors allow.
} sp_walk;

void sp_start_walk(sp_walk *walk, const int64_t count[SP_BOX_AXES], sp_offsets start,
                   const sp_offsets stride[SP_BOX_AXES]);
// Stores the next points, at most `capacity` of them, and returns how many.
int64_t sp_list_points(sp_walk *walk, sp_offsets *points, int64_t capacity);

// Packs a box whose points are rows of a matrix. `packing` gives all but the depth and its stride,
// with `from` at the layout's offset 0. Returns the layout of the first packed panel.
sp_layout sp_pack_box(const sp_block_kernels *kernels, const sp_box *box, const sp_layout *layout,
                      sp_packing packing);
// Zeroes `columns` adjacent elements at each point.
void sp_clear_box(const sp_block_kernels *kernels, const sp_box *box, const sp_layout *layout,
                  int64_t columns, void *data);
