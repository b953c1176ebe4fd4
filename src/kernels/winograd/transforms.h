// Changes of basis between a square of pixels or taps and a square of interpolation points.
//
// With B, G and A as in Lavin and Gray, y = A'[(G g G') * (B' x B)]A, and by transposition
// dg = G'[(A dy A') * (B' x B)]G. Vectors run along the channels, which are transformed apart.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/product/plan.h"

enum { SP_FILTER_SIDE = 3, SP_TAPS = SP_FILTER_SIDE * SP_FILTER_SIDE };

// Columns that are multiplied and transformed together.
enum { SP_COLUMN_GROUP = 64 };

// Channel c of cell (i, j) lies at origin + i * row_pitch + j * column_pitch + c in some tensor.
// Only the cells in `rows` and `columns` exist.
typedef struct sp_square {
  int64_t origin, row_pitch, column_pitch;
  sp_range rows, columns;
} sp_square;

// Channel c of point p lies at data[p * stride + c]. There is room for whole vectors.
typedef struct sp_points {
  float *data;
  int64_t stride;
} sp_points;

// Missing cells count as zero.
typedef void sp_to_points(const float *tensor, const sp_square *square, sp_range channels,
                          sp_points points);
// The square's rows and columns start at 0, and it has a cell. `epilogue` may be NULL.
typedef void sp_from_points(sp_points points, const sp_epilogue *epilogue, float *tensor,
                            const sp_square *square, sp_range channels);

// In each, channels.first of the tensor is channel 0 of the points.
typedef struct sp_transforms {
  sp_to_points *window_to_points, *filter_to_points, *tile_to_points; // B', G and A.
  sp_from_points *points_to_tile, *points_to_filter;                  // A' and G'.
} sp_transforms;
