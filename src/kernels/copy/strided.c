// Ordering the axes of a copy, and sharing a large one among threads.
#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "kernels/copy.h"
#include "kernels/copy/box.h"

enum { TASK_BYTES = 128 << 10, TASKS_PER_THREAD = 4, LINE_ELEMENTS = 16 };

typedef struct {
  const sp_box *box;
  char *to;
  const char *from;
  int axis;      // The one that is cut.
  int64_t piece; // How much of it a task copies.
} shared_copy;

static void copy_piece(void *context, int64_t index) {
  const shared_copy *copy = context;
  sp_box box = *copy->box;
  sp_box_axis *axis = &box.axes[copy->axis];
  int64_t first = index * copy->piece;
  axis->size = sp_min_i64(copy->piece, axis->size - first);
  SP_SIMD_PICK(sp_copy_box)(&box, copy->to + first * axis->to, copy->from + first * axis->from);
}

// Cuts the outermost axis that is long enough, or else the longest.
static void copy_in_parallel(const sp_box *box, char *to, const char *from, int64_t tasks,
                             sp_pool *pool) {
  assert(box->rank > 0);
  int cut = 0;
  for (int axis = 1; axis < box->rank && box->axes[cut].size < tasks; axis++)
    if (box->axes[axis].size > box->axes[cut].size) cut = axis;
  int64_t size = box->axes[cut].size, piece = sp_ceil_div(size, tasks);
  if (piece > LINE_ELEMENTS) piece = sp_round_up(piece, LINE_ELEMENTS);
  shared_copy copy = {box, to, from, cut, piece};
  sp_parallel_for(pool, sp_ceil_div(size, piece), copy_piece, &copy);
}

// Makes the axis that is consecutive in the source the rows of the innermost plane.
static void expose_transpose(sp_box *box) {
  int rows = box->rank - 2;
  if (rows < 1 || llabs(box->axes[rows + 1].from) <= box->element_size) return;
  for (int axis = 0; axis < rows; axis++) {
    if (box->axes[axis].from != box->element_size) continue;
    sp_box_axis consecutive = box->axes[axis];
    for (int i = axis; i < rows; i++) box->axes[i] = box->axes[i + 1];
    box->axes[rows] = consecutive;
    return;
  }
}

void sp_copy_strided(const sp_type *type, void *to, const int64_t *to_strides, const void *from,
                     const int64_t *from_strides, sp_pool *pool) {
  int size = (int)sp_dtype_size(type->dtype), rank = 0;
  int64_t bytes = size;
  sp_box_axis axes[SP_MAX_RANK]; // In the order of the destination.
  for (int i = 0; i < type->rank; i++) {
    if (type->dims[i] == 0) return;
    if (type->dims[i] == 1) continue;
    sp_box_axis axis = {type->dims[i], to_strides[i] * size, from_strides[i] * size};
    int place = rank++;
    for (; place && axes[place - 1].to < axis.to; place--) axes[place] = axes[place - 1];
    axes[place] = axis;
    bytes *= axis.size;
  }

  sp_box box;
  sp_box_start(&box, size);
  for (int i = 0; i < rank; i++) sp_box_append(&box, axes[i]);
  expose_transpose(&box);

  int64_t tasks = bytes / TASK_BYTES, threads = tasks > 1 ? sp_pool_threads(pool) : 1;
  if (threads == 1) SP_SIMD_PICK(sp_copy_box)(&box, to, from);
  else copy_in_parallel(&box, to, from, sp_min_i64(tasks, threads * TASKS_PER_THREAD), pool);
}
