// Cutting a value into tiles and joining them again, in the IR.
#pragma once

#include "graph/tiling.h"
#include "ir/builder.h"

bool sp_require_tiling_fits(sp_builder *b, const sp_type *type, const sp_tiling *tiling);
// The type of each tile. Every axis must divide exactly.
sp_type sp_exact_tile(sp_builder *b, const sp_type *whole, const sp_tiling *tiling);

// Each array has tiling->piece_count entries.

// The pieces must have one type. Of several copies of a tile, the first is used.
sp_value sp_join_tiles(sp_builder *b, const sp_value *pieces, const sp_tiling *tiling);
// Every axis must divide exactly. NULL after an error.
sp_value *sp_cut_tiles(sp_builder *b, sp_value whole, const sp_tiling *tiling);

// Adds zeros at the end of each axis until `x` has that shape, or cuts the excess off.
sp_value sp_resize_at_end(sp_builder *b, sp_value x, const sp_type *shape);
