// Finding an op's row by its name.
#pragma once

#include "base/map.h"
#include "graph/op.h"

// Adds every row to `ops`. The lists, and each list's tables, end with NULL. False without memory.
SP_MUST_USE bool sp_index_ops(const sp_op *const *const *table_lists, sp_arena *arena, sp_map *ops);
