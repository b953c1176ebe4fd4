// Gives each core a stretch of a cut axis that overlaps its neighbours' tiles.
#include "spmd/partitioner.h"

// Stretches that reach over more tiles than this come from an all-gather.
enum { MOST_TILES_REACHED = 5 };

typedef struct {
  const sp_tiled *x;
  int axis;
  const sp_cut *cut;
  const int64_t *starts;
  int64_t size, length;
  // Part t counts positions from t * pace. Counted so, all the stretches lie from low up to high.
  int64_t pace, low, high;
} request;

// Whether part t wants any of the tensor's elements from `first` up to `end`.
static bool wants(const request *r, int t, int64_t first, int64_t end) {
  return sp_max_i64(r->starts[t], sp_max_i64(first, 0)) <
         sp_min_i64(r->starts[t] + r->size, sp_min_i64(end, r->length));
}

// False if no part wants anything.
static bool measure(request *r, int64_t pace) {
  r->pace = pace;
  r->low = INT64_MAX;
  r->high = INT64_MIN;
  for (int t = 0; t < r->cut->parts; t++) {
    if (!wants(r, t, 0, r->length)) continue;
    r->low = sp_min_i64(r->low, r->starts[t] - t * pace);
    r->high = sp_max_i64(r->high, r->starts[t] - t * pace + r->size);
  }
  return r->low < r->high;
}

static sp_groups rows_of_cores(sp_partitioner *p, const request *r) {
  sp_spread others = r->x->held.spread;
  others.axes[r->axis] = NULL;
  return sp_groups_along(p, r->cut, sp_tile_cut(&p->mesh, &others));
}

// What is wanted of the tile `distance` parts further on.
static sp_value piece_from(sp_partitioner *p, const request *r, int64_t distance) {
  int64_t first = sp_max_i64(r->low - distance * r->pace, 0);
  int64_t end = sp_min_i64(r->high - distance * r->pace, r->pace);
  sp_value piece = sp_slice_axis(p->b, r->x->tile, r->axis, first, end - first);
  int64_t *sources = distance ? SP_MESH_NEW(&p->mesh, int64_t, p->mesh.cores) : NULL;
  const int32_t *cores = sources ? rows_of_cores(p, r).members : NULL;
  if (!cores || sp_failed(p->b)) return piece;
  for (int i = 0; i < p->mesh.cores; i++) {
    int t = i % r->cut->parts;
    int64_t start = (t + distance) * r->pace;
    sources[cores[i]] = wants(r, t, start, start + r->pace) ? cores[i + distance] : -1;
  }
  return sp_permute_cores(p, piece, sources);
}

// The positions from low up to high. Those that no tile has are zero.
static sp_value collect(sp_partitioner *p, request *r) {
  int64_t nearest = sp_div_down(r->low, r->pace);
  int64_t count = sp_div_down(r->high - 1, r->pace) - nearest + 1;
  if (count > MOST_TILES_REACHED) {
    measure(r, 0);
    sp_value all = sp_exchanged(p, sp_all_gather(p->b, r->x->tile, r->axis, rows_of_cores(p, r)));
    return sp_reframe(p->b, all, r->axis, r->low, r->high - r->low);
  }
  sp_value pieces[MOST_TILES_REACHED];
  for (int i = 0; i < count; i++) pieces[i] = piece_from(p, r, nearest + i);
  return sp_concat(p->b, pieces, (int)count, r->axis);
}

static bool is_zero(sp_value x) {
  return x->op == SP_OP_CONSTANT && !x->type.rank && sp_dtype_in(x->type.dtype, SP_REALS) &&
         sp_tensor_real(x->value, 0) == 0 && !__builtin_signbit(sp_tensor_real(x->value, 0));
}

static bool needs_mask(const request *r, sp_value fill) {
  bool has_padding = r->x->tile->type.dims[r->axis] * r->cut->parts != r->length;
  for (int t = 0; t < r->cut->parts; t++) {
    bool before = r->starts[t]<0, beyond = r->starts[t] + r->size> r->length;
    if (!wants(r, t, 0, r->length) || (beyond && has_padding)) return true;
    if ((before || beyond) && !is_zero(fill)) return true;
  }
  return false;
}

sp_value sp_realign(sp_partitioner *p, const sp_tiled *x, int axis, const int64_t *starts,
                    int64_t size, sp_value fill) {
  sp_builder *b = p->b;
  request r = {x, axis, x->held.spread.axes[axis], starts, size, x->whole.dims[axis]};
  int64_t *offsets = SP_MESH_NEW(&p->mesh, int64_t, sp_parts(r.cut));
  if (sp_failed(b)) return x->tile;
  if (!measure(&r, x->tile->type.dims[axis])) {
    sp_type type = x->tile->type;
    type.dims[axis] = size;
    return sp_broadcast_to(b, fill ? fill : sp_scalar(b, type.dtype, 0), &type);
  }
  sp_value all = collect(p, &r);
  for (int t = 0; t < r.cut->parts; t++)
    offsets[t] = sp_clamp_i64(starts[t] - t * r.pace - r.low, 0, r.high - r.low - size);
  sp_value own = sp_slice_from(b, all, axis, sp_look_up_part(p, r.cut, offsets), size);
  if (!fill || !needs_mask(&r, fill)) return own;
  return sp_keep_inside(b, own, axis, sp_look_up_part(p, r.cut, starts), r.length, fill);
}

sp_value sp_realign_evenly(sp_partitioner *p, const sp_tiled *x, int axis, int64_t start,
                           int64_t pace, int64_t size, sp_value fill) {
  int parts = sp_parts(x->held.spread.axes[axis]);
  int64_t *starts = SP_MESH_NEW(&p->mesh, int64_t, parts);
  if (!starts) return x->tile;
  for (int t = 0; t < parts; t++) starts[t] = start + t * pace;
  return sp_realign(p, x, axis, starts, size, fill);
}
