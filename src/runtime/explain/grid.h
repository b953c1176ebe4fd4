// Drawing a sharding as a grid of core numbers.
#pragma once

#include "base/text.h"
#include "ir/tiles.h"

// A caption, and unless the tensor is whole a grid of at most 8 by 8 tiles.
void sp_draw_tiles(const sp_tiles *tiles, int rank, sp_text *out);

// Whether one drawing serves both.
bool sp_same_drawing(const sp_tiles *a, int a_rank, const sp_tiles *b, int b_rank);
