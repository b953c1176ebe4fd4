// Lists whose elements are all one value. For its gradient, a loop pushes on each trip every value
// that it uses, even weights that never change. Such rows are a broadcast and take no memory.
#pragma once

#include "ir/trips.h"

// The value of every row, or NULL. Plain zeros do not count: they are there to be overwritten.
sp_value sp_repeated_row(sp_value rows);

// The rows carried at `index`, whose list's length is carried just before them, as a broadcast.
// NULL unless the list starts empty and each trip pushes the same value.
sp_value sp_repeat_pushed_row(sp_builder *b, const sp_loop_parts *loop, int index);
