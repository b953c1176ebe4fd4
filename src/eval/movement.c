#include "eval/movement.h"

#include <string.h>

#include "kernels/copy.h"
#include "kernels/indexing.h"
#include "kernels/ranges.h"

static int64_t bytes_in(const sp_type *type, int64_t elements) {
  return elements * (int64_t)sp_dtype_size(type->dtype);
}

void sp_copy_dense(const sp_type *type, void *to, const void *from, sp_pool *pool) {
  int64_t elements = sp_type_elements(type), bytes = bytes_in(type, elements), stride = 1;
  if (to == from || !elements) return;
  if (bytes <= SP_RANGE_BYTES) memcpy(to, from, (size_t)bytes);
  else sp_copy_strided(&SP_TYPE(type->dtype, elements), to, &stride, from, &stride, pool);
}

void sp_copy_view(const sp_type *type, void *to, const void *from, const sp_view *view,
                  sp_pool *pool) {
  const char *first = (const char *)from + bytes_in(type, view->offset);
  if (sp_view_is_dense(view, type)) sp_copy_dense(type, to, first, pool);
  else sp_copy_strided(type, to, sp_dense_view(type).strides, first, view->strides, pool);
}

// Where `box` lies in `whole` when it starts at the clamped `starts`.
static sp_view dynamic_view(const sp_type *whole, const sp_type *box, sp_dtype index,
                            const void *starts) {
  sp_view view = sp_dense_view(whole);
  for (int axis = 0; axis < whole->rank; axis++) {
    int64_t last = whole->dims[axis] - box->dims[axis];
    view.offset += sp_clamp_i64(sp_read_index(index, starts, axis), 0, last) * view.strides[axis];
  }
  return view;
}

sp_view sp_view_of_result(const sp_instr *instr, const void *const *operands) {
  const sp_type *x = &instr->operands[0]->type;
  if (instr->op == SP_OP_DYNAMIC_SLICE)
    return dynamic_view(x, &instr->type, instr->operands[1]->type.dtype, operands[1]);
  sp_view dense = sp_dense_view(x);
  return sp_view_through(instr, &dense);
}

void sp_eval_update_slice(const sp_instr *instr, const void *const *operands, void *result,
                          sp_pool *pool) {
  const sp_type *update = &instr->operands[1]->type;
  sp_copy_dense(&instr->type, result, operands[0], pool);
  if (!sp_type_elements(update)) return;
  sp_view view = dynamic_view(&instr->type, update, instr->operands[2]->type.dtype, operands[2]);
  char *first = (char *)result + bytes_in(update, view.offset);
  if (sp_view_is_dense(&view, update)) sp_copy_dense(update, first, operands[1], pool);
  else
    sp_copy_strided(update, first, view.strides, operands[1], sp_dense_view(update).strides, pool);
}

void sp_eval_concat(const sp_instr *instr, const void *const *operands, void *result,
                    sp_pool *pool) {
  const sp_type *whole = &instr->type;
  int axis = instr->attrs.axis;
  int64_t rows = sp_type_span(whole, 0, axis), column = 0;
  const int64_t strides[] = {sp_type_span(whole, axis, whole->rank), 1};
  for (int i = 0; i < instr->operand_count; i++) {
    const sp_type *part = &instr->operands[i]->type;
    int64_t width = sp_type_span(part, axis, part->rank);
    char *first = (char *)result + bytes_in(whole, column);
    if (rows == 1) sp_copy_dense(part, first, operands[i], pool);
    else if (width)
      sp_copy_strided(&SP_TYPE(whole->dtype, rows, width), first, strides, operands[i],
                      (int64_t[]){width, 1}, pool);
    column += width;
  }
}

// The elements of a pad's operand that land inside its result.
typedef struct {
  sp_type box;
  sp_view from, to;
  int64_t corner[SP_MAX_RANK]; // Where the first of them lands.
  bool has_gaps;
} landing;

// False if there are none.
static bool find_landing(const sp_instr *pad, landing *out) {
  const sp_type *x = &pad->operands[0]->type;
  *out = (landing){*x, sp_dense_view(x), sp_dense_view(&pad->type)};
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t start = pad->attrs.lattice.start[axis], step = pad->attrs.lattice.step[axis];
    int64_t first = sp_ceil_div(sp_max_i64(-start, 0), step);
    int64_t end = sp_ceil_div(sp_max_i64(pad->type.dims[axis] - start, 0), step);
    int64_t count = sp_min_i64(end, x->dims[axis]) - first;
    if (count <= 0) return false;
    out->box.dims[axis] = count;
    out->corner[axis] = start + first * step;
    out->from.offset += first * out->from.strides[axis];
    out->to.offset += out->corner[axis] * out->to.strides[axis];
    if (count == 1 || step == 1) continue;
    out->to.strides[axis] *= step;
    out->has_gaps = true;
  }
  return true;
}

static void fill_box(const sp_type *box, char *to, const int64_t *strides, const void *element,
                     sp_pool *pool) {
  static const int64_t in_place[SP_MAX_RANK];
  if (sp_type_elements(box)) sp_copy_strided(box, to, strides, element, in_place, pool);
}

// Fills what a landing without gaps leaves, by peeling two slabs off each axis in turn.
static void fill_around(const landing *inside, sp_type rest, char *to, const void *element,
                        sp_pool *pool) {
  const int64_t *strides = inside->to.strides;
  for (int axis = 0; axis < rest.rank; axis++) {
    int64_t size = rest.dims[axis], low = inside->corner[axis], high = low + inside->box.dims[axis];
    rest.dims[axis] = low;
    fill_box(&rest, to, strides, element, pool);
    rest.dims[axis] = size - high;
    if (high < size)
      fill_box(&rest, to + bytes_in(&rest, high * strides[axis]), strides, element, pool);
    rest.dims[axis] = high - low;
    to += bytes_in(&rest, low * strides[axis]);
  }
}

void sp_eval_pad(const sp_instr *instr, const void *const *operands, void *result, sp_pool *pool) {
  const sp_type *type = &instr->type;
  landing inside;
  bool lands = find_landing(instr, &inside);
  if (lands && !inside.has_gaps) fill_around(&inside, *type, result, operands[1], pool);
  else fill_box(type, result, sp_dense_view(type).strides, operands[1], pool);
  if (!lands) return;
  sp_copy_strided(&inside.box, (char *)result + bytes_in(type, inside.to.offset), inside.to.strides,
                  (const char *)operands[0] + bytes_in(type, inside.from.offset),
                  inside.from.strides, pool);
}
