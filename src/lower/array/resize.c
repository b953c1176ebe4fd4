// Resizing images[batch, height, width, channels], one axis at a time. Coordinates are computed in
// float32 and in TensorFlow's order, since their rounding decides which pixel is read.
#include "lower/array/indices.h"
#include "lower/array/tables.h"

enum { HEIGHT = 1, WIDTH = 2 };

// How one axis of the resized image lies over the original.
typedef struct {
  bool align_corners, half_pixel;
  int64_t original, resized;
} scaling;

static scaling scaling_of(sp_builder *b, const sp_call *call, int64_t original, int64_t resized) {
  scaling s = {sp_attr_bool(call->node, "align_corners"),
               sp_attr_bool(call->node, "half_pixel_centers"), original, resized};
  sp_require(b, !s.align_corners || !s.half_pixel,
             "align_corners and half_pixel_centers exclude each other");
  sp_require(b, original > 0 && resized > 0 && original <= INT32_MAX && resized <= INT32_MAX,
             "cannot resize %" PRId64 " pixels to %" PRId64 "; both must be from 1 to 2^31 - 1",
             original, resized);
  return s;
}

// For each resized pixel, its distance from the start of the original.
static sp_value coordinates(sp_builder *b, const scaling *s) {
  int64_t inset = s->align_corners && s->resized > 1;
  float scale = (float)(s->original - inset) / (float)(s->resized - inset);
  sp_value pixels = sp_count_up(b, SP_F32, s->resized);
  if (s->half_pixel) pixels = sp_add(b, pixels, sp_scalar(b, SP_F32, 0.5));
  return sp_mul(b, pixels, sp_scalar(b, SP_F32, scale));
}

// The original pixel at or before each coordinate.
static sp_value pixel_at(sp_builder *b, const scaling *s, sp_value coordinate) {
  sp_value pixel = sp_convert(b, sp_max(b, coordinate, sp_scalar(b, SP_F32, 0)), SP_I32);
  return sp_min(b, pixel, sp_int_like(b, pixel, s->original - 1));
}

// Adds row i of `rows` to row pixels[i] of `sum`, or of zeros if it is NULL.
static sp_value add_rows(sp_builder *b, const scaling *s, sp_value sum, sp_value pixels,
                         sp_value rows) {
  sp_type shape = rows->type;
  sp_set_dim(b, &shape, 0, s->original);
  return sp_put(b, SP_FN_ADD, sum ? sum : sp_blank(b, &shape), pixels, rows);
}

// ---- Nearest neighbour ----

static sp_value nearest_pixels(sp_builder *b, const scaling *s) {
  sp_value at = coordinates(b, s);
  if (!s->align_corners) return pixel_at(b, s, at);
  // Rounds halves up. Adding a half first could round a second time.
  sp_value below = sp_unary(b, SP_FN_FLOOR, at);
  sp_value up = sp_greater_equal(b, sp_sub(b, at, below), sp_scalar(b, SP_F32, 0.5));
  return pixel_at(b, s, sp_add(b, below, sp_convert(b, up, SP_F32)));
}

static void lower_resize_nearest(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const int64_t *size = sp_int_list_input(call, 1, 2, "size");
  if (!size || !sp_require_rank(b, x, 4, "the images")) return;
  for (int axis = WIDTH; axis >= HEIGHT; axis--) {
    scaling s = scaling_of(b, call, x->type.dims[axis], size[axis - HEIGHT]);
    if (sp_failed(b)) return;
    if (s.original != s.resized) x = sp_take(b, x, nearest_pixels(b, &s), axis, 0);
  }
  sp_set_output(call, 0, x);
}

static void lower_resize_nearest_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0);
  const int64_t *size = sp_int_list_input(call, 1, 2, "size");
  if (!size || !sp_require_rank(b, dy, 4, "grads")) return;
  for (int axis = HEIGHT; axis <= WIDTH; axis++) {
    scaling s = scaling_of(b, call, size[axis - HEIGHT], dy->type.dims[axis]);
    if (sp_failed(b)) return;
    sp_value sum = add_rows(b, &s, NULL, nearest_pixels(b, &s), sp_move_axis(b, dy, axis, 0));
    dy = sp_move_axis(b, sum, 0, axis);
  }
  sp_set_output(call, 0, dy);
}

// ---- Bilinear ----

// Each resized pixel lies `fraction` of the way from one original pixel to another.
typedef struct {
  sp_value before, after, fraction;
} neighbours;

static neighbours neighbours_of(sp_builder *b, const scaling *s) {
  sp_value at = coordinates(b, s);
  if (s->half_pixel) at = sp_sub(b, at, sp_scalar(b, SP_F32, 0.5));
  return (neighbours){pixel_at(b, s, at), pixel_at(b, s, sp_unary(b, SP_FN_CEIL, at)),
                      sp_sub(b, at, sp_unary(b, SP_FN_FLOOR, at))};
}

static void lower_resize_bilinear(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const int64_t *size = sp_int_list_input(call, 1, 2, "size");
  if (!size || !sp_require_rank(b, x, 4, "the images")) return;
  for (int axis = WIDTH; axis >= HEIGHT; axis--) {
    scaling s = scaling_of(b, call, x->type.dims[axis], size[axis - HEIGHT]);
    if (sp_failed(b)) return;
    if (s.original == s.resized) continue;
    neighbours near = neighbours_of(b, &s);
    sp_value from = sp_convert(b, sp_take(b, x, near.before, axis, 0), SP_F32);
    sp_value to = sp_convert(b, sp_take(b, x, near.after, axis, 0), SP_F32);
    sp_value fraction = sp_spread_along(b, near.fraction, &from->type, axis);
    x = sp_add(b, from, sp_mul(b, sp_sub(b, to, from), fraction));
  }
  sp_set_output(call, 0, sp_convert(b, x, SP_F32));
}

static void lower_resize_bilinear_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), x = sp_input(call, 1);
  if (!sp_require_rank(b, dy, 4, "grads") || !sp_require_rank(b, x, 4, "original_image")) return;
  for (int axis = HEIGHT; axis <= WIDTH; axis++) {
    scaling s = scaling_of(b, call, x->type.dims[axis], dy->type.dims[axis]);
    if (sp_failed(b)) return;
    neighbours near = neighbours_of(b, &s);
    sp_value rows = sp_move_axis(b, dy, axis, 0);
    sp_value share = sp_mul(b, rows, sp_spread_along(b, near.fraction, &rows->type, 0));
    sp_value sum = add_rows(b, &s, NULL, near.before, sp_sub(b, rows, share));
    dy = sp_move_axis(b, add_rows(b, &s, sum, near.after, share), 0, axis);
  }
  if (sp_require_dims(b, dy, &x->type, "the gradient"))
    sp_set_output(call, 0, sp_convert(b, dy, x->type.dtype));
}

const sp_op sp_resize_ops[] = {
    {"ResizeNearestNeighbor", lower_resize_nearest},
    {"ResizeNearestNeighborGrad", lower_resize_nearest_grad},
    {"ResizeBilinear", lower_resize_bilinear},
    {"ResizeBilinearGrad", lower_resize_bilinear_grad},
    {0},
};
