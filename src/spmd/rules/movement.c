// Instructions that shift elements along an axis, and so from core to core where it is cut.
#include "spmd/partitioner.h"

static bool shifts_cut_axis(const sp_job *job, int axis) {
  const sp_instr *old = job->old;
  return job->out.held.spread.axes[axis] &&
         (old->attrs.lattice.start[axis] || old->attrs.lattice.step[axis] != 1 ||
          old->type.dims[axis] != job->in[0].whole.dims[axis]);
}

sp_value sp_tile_slice(sp_partitioner *p, sp_job *job) {
  sp_tiled *x = &job->in[0];
  for (int axis = 0; axis < x->whole.rank; axis++) {
    if (!shifts_cut_axis(job, axis)) continue;
    int64_t *start = &job->local.attrs.lattice.start[axis];
    int64_t *step = &job->local.attrs.lattice.step[axis], size = job->local.type.dims[axis];
    if (job->old->type.dims[axis] == 1) *step = 1; // It could be anything.
    x->tile = sp_realign_evenly(p, x, axis, *start, size * *step, (size - 1) * *step + 1, NULL);
    *start = 0;
  }
  return sp_emit_local(p, job);
}

// Puts `gap` fills after each element.
static void spread_out(sp_builder *b, sp_tiled *x, int axis, int64_t gap, sp_value fill) {
  int64_t none[SP_MAX_RANK] = {0}, gaps[SP_MAX_RANK] = {0};
  gaps[axis] = gap;
  x->tile = sp_pad(b, x->tile, fill, none, gaps, gaps);
  x->whole.dims[axis] *= gap + 1;
}

sp_value sp_tile_pad(sp_partitioner *p, sp_job *job) {
  sp_tiled *x = &job->in[0];
  sp_value fill = job->in[1].tile;
  for (int axis = 0; axis < x->whole.rank; axis++) {
    if (!shifts_cut_axis(job, axis)) continue;
    int64_t *start = &job->local.attrs.lattice.start[axis];
    int64_t *step = &job->local.attrs.lattice.step[axis], size = job->local.type.dims[axis];
    spread_out(p->b, x, axis, *step - 1, fill);
    x->tile = sp_realign_evenly(p, x, axis, -*start, size, size, fill);
    *start = 0;
    *step = 1;
  }
  return sp_emit_local(p, job);
}

// Each core turns its own tile round, and the tiles are then counted from the other end. That
// leaves the padding in front.
sp_value sp_tile_reverse(sp_partitioner *p, sp_job *job) {
  sp_tiled *y = &job->out;
  y->tile = sp_emit_local(p, job);
  for (int axis = 0; axis < y->whole.rank; axis++) {
    const sp_cut **cut = &y->held.spread.axes[axis];
    if (!*cut || !(job->old->attrs.axes >> axis & 1)) continue;
    int64_t size = job->local.type.dims[axis];
    *cut = sp_mirror(&p->mesh, *cut);
    sp_tiled padded = *y;
    padded.whole.dims[axis] = size * sp_parts(*cut);
    int64_t padding = padded.whole.dims[axis] - y->whole.dims[axis];
    if (padding) y->tile = sp_realign_evenly(p, &padded, axis, padding, size, size, NULL);
  }
  return y->tile;
}

sp_value sp_tile_concat(sp_partitioner *p, sp_job *job) {
  int axis = job->old->attrs.axis;
  if (!job->out.held.spread.axes[axis]) return sp_emit_local(p, job);
  int64_t size = job->local.type.dims[axis], offset = 0;
  sp_value joined = NULL;
  for (int i = 0; i < job->old->operand_count; i++) {
    joined = sp_realign_evenly(p, &job->in[i], axis, -offset, size, size, joined);
    offset += job->in[i].whole.dims[axis];
  }
  return joined;
}
