// The ops that draw random numbers.
#pragma once

#include "graph/op.h"

extern const sp_op sp_draw_ops[];
extern const sp_op sp_sample_ops[];

// All of them, then NULL.
extern const sp_op *const sp_random_tables[];
