// Indices that are tensors. One that is out of range is an error on the host. In a cluster, as in
// XLA, a read clamps it and a write is dropped.
#pragma once

#include "lower/array/dims.h"

// An input of any integer type, as int32 or int64.
sp_value sp_indices_input(const sp_call *call, int index);

// On the host, requires each index to be from `lowest` up to, but not including, `end`.
void sp_check_indices(const sp_call *call, sp_value indices, int64_t lowest, int64_t end,
                      const char *what);
// On the host, requires the points, whose coordinates lie along their last axis, to be in `space`.
void sp_check_points(const sp_call *call, sp_value points, const sp_type *space);
// Whether the node's bad_indices_policy attribute, if it has one, excuses points out of range.
bool sp_ignores_bad_points(const sp_call *call);

// sp_gather and sp_scatter with one coordinate for each index. sp_put writes along axis 0.
sp_value sp_take(sp_builder *b, sp_value x, sp_value indices, int axis, int batch_rank);
sp_value sp_put(sp_builder *b, sp_function combine, sp_value x, sp_value indices, sp_value updates);

// For sorted[rows, n] and values[rows, m], the int32 number of elements of a row that are less than
// each value, or with `inclusive` not greater. It costs log(n) for each value.
sp_value sp_search_sorted(sp_builder *b, sp_value sorted, sp_value values, bool inclusive);
