// Convolution and pooling. On a cut spatial axis, a core first gets the halo that its windows
// cover.
#include <float.h>

#include "spmd/partitioner.h"

static int64_t extent_of(const sp_window *window, int i) {
  return (window->size[i] - 1) * window->dilation[i] + 1;
}

// What stands for the positions outside the input.
static sp_value outside(sp_builder *b, const sp_instr *old) {
  bool pools = old->op == SP_OP_POOL || old->op == SP_OP_POOL_GRAD;
  return sp_identity_of(b, pools ? old->attrs.function : SP_FN_ADD, old->type.dtype);
}

static void prepare_channels(sp_partitioner *p, sp_job *job) {
  const sp_tiled *x = &job->in[0];
  if (job->local.attrs.feature_groups > 1)
    job->local.attrs.feature_groups /= sp_parts(x->held.spread.axes[x->whole.rank - 1]);
  for (int i = 0; i < job->old->operand_count; i++) sp_mask_summed(p, job, i);
}

// A conv, pool or conv_filter_grad: each core has whole windows.
sp_value sp_tile_window(sp_partitioner *p, sp_job *job) {
  sp_tiled *x = &job->in[0];
  sp_window *window = &job->local.attrs.window;
  sp_type y = job->old->op == SP_OP_CONV_FILTER_GRAD ? job->in[1].tile->type : job->local.type;
  prepare_channels(p, job);
  for (int i = 0, axis = 1; axis < y.rank - 1; i++, axis++) {
    if (!x->held.spread.axes[axis]) continue;
    int64_t count = y.dims[axis], stride = window->stride[i];
    x->tile =
        sp_realign_evenly(p, x, axis, -window->pad[i], count * stride,
                          (count - 1) * stride + extent_of(window, i), outside(p->b, job->old));
    window->pad[i] = 0;
  }
  return sp_emit_local(p, job);
}

// ---- Gradients for the input ----

// The windows that touch each tile of the input, along one axis.
typedef struct {
  int64_t *first; // By part.
  int64_t count;
  // By part, how far the tile starts after its first window does.
  int64_t *phase;
  int64_t least_phase, most_phase;
} coverage;

static coverage cover(sp_mesh *mesh, const sp_window *window, int i, int parts, int64_t size) {
  coverage c = {SP_MESH_NEW(mesh, int64_t, parts), 1, SP_MESH_NEW(mesh, int64_t, parts), INT64_MAX,
                INT64_MIN};
  for (int t = 0; t < parts && c.first && c.phase; t++) {
    int64_t start = t * size + window->pad[i], stride = window->stride[i];
    c.first[t] = sp_div_down(start - extent_of(window, i), stride) + 1;
    c.count = sp_max_i64(c.count, sp_div_down(start + size - 1, stride) - c.first[t] + 1);
    c.phase[t] = start - c.first[t] * stride;
    c.least_phase = sp_min_i64(c.least_phase, c.phase[t]);
    c.most_phase = sp_max_i64(c.most_phase, c.phase[t]);
  }
  return c;
}

// The halo before the first element is -inf, and must not tie with one.
static sp_value above_the_halo(sp_builder *b, sp_value x) {
  sp_dtype dtype = x->type.dtype;
  double largest = dtype == SP_F64    ? DBL_MAX
                   : dtype == SP_F32  ? FLT_MAX
                   : dtype == SP_BF16 ? 0x1.fep127
                                      : 0x1.ffcp15;
  return sp_max(b, x, sp_scalar(b, dtype, -largest));
}

// Makes `local` compute a stretch of the axis that holds the core's tile, and returns where in it
// the tile starts. With a stride, that may differ between cores.
static sp_value widen(sp_partitioner *p, sp_job *job, int axis) {
  sp_window *window = &job->local.attrs.window;
  const sp_cut *cut = job->out.held.spread.axes[axis];
  int i = axis - 1;
  int64_t size = job->local.type.dims[axis];
  coverage c = cover(&p->mesh, window, i, cut->parts, size);
  if (sp_failed(p->b)) return sp_fail_with(p->b, NULL);
  sp_tiled *dy = &job->in[0];
  dy->tile = sp_realign(p, dy, axis, c.first, c.count, sp_scalar(p->b, dy->whole.dtype, 0));

  int64_t pad = c.least_phase, end = c.most_phase + size;
  if (job->old->attrs.function == SP_FN_MAX) { // It must see all of each window.
    pad = sp_min_i64(pad, 0);
    end = sp_max_i64(end, (c.count - 1) * window->stride[i] + extent_of(window, i));
    for (int t = 0; t < cut->parts; t++) c.first[t] = t * size - c.phase[t] + pad;
    job->in[1].tile = sp_realign(p, &job->in[1], axis, c.first, end - pad, outside(p->b, job->old));
  }
  window->pad[i] = pad;
  job->local.type.dims[axis] = end - pad;
  for (int t = 0; t < cut->parts; t++) c.phase[t] -= pad;
  return sp_look_up_part(p, cut, c.phase);
}

// A conv_input_grad or pool_grad.
sp_value sp_tile_window_grad(sp_partitioner *p, sp_job *job) {
  const sp_attributes *attrs = &job->old->attrs;
  const sp_cut *const *cuts = job->out.held.spread.axes;
  sp_type tile = job->local.type;
  prepare_channels(p, job);
  bool has_leading_halo = false;
  for (int axis = 1; axis < tile.rank - 1; axis++)
    has_leading_halo |= cuts[axis] && attrs->window.pad[axis - 1] > 0;
  if (has_leading_halo && attrs->function == SP_FN_MAX)
    job->in[1].tile = above_the_halo(p->b, job->in[1].tile);

  sp_value starts[SP_MAX_RANK] = {0};
  for (int axis = 1; axis < tile.rank - 1; axis++)
    if (cuts[axis]) starts[axis] = widen(p, job, axis);
  sp_value dx = sp_emit_local(p, job);
  for (int axis = 1; axis < tile.rank - 1; axis++)
    if (starts[axis]) dx = sp_slice_from(p->b, dx, axis, starts[axis], tile.dims[axis]);
  return dx;
}
