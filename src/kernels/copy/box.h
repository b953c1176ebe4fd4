// A copy on one thread, with its axes in the order to walk them.
#pragma once

#include "kernels/isa.h"
#include "tensor/type.h"

typedef struct sp_box_axis {
  int64_t size;
  int64_t to, from; // Strides in bytes.
} sp_box_axis;

typedef struct sp_box {
  int rank;
  int element_size;
  sp_box_axis axes[SP_MAX_RANK + 1];
} sp_box;

// Leaves the axes uninitialised, which matters to a tiny copy.
static inline void sp_box_start(sp_box *box, int element_size) {
  box->rank = 0;
  box->element_size = element_size;
}

// Adds an innermost axis, which may not be empty, merging it with the previous one if it can.
static inline void sp_box_append(sp_box *box, sp_box_axis axis) {
  if (axis.size == 1) return;
  if (box->rank) {
    const sp_box_axis *last = &box->axes[box->rank - 1];
    if (last->to == axis.to * axis.size && last->from == axis.from * axis.size) {
      axis.size *= last->size;
      box->rank--;
    }
  }
  box->axes[box->rank++] = axis;
}

typedef void sp_box_copier(const sp_box *box, char *to, const char *from);
SP_SIMD_DECLARE(sp_box_copier, sp_copy_box);
