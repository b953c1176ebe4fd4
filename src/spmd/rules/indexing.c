// Gather and scatter on a table that is cut along the axes that the indices address. Every core
// looks at each index, and acts on those in its own tile.
#include "spmd/partitioner.h"

typedef struct {
  const sp_tiled *table;
  int first, depth; // The addressed axes.
} addressing;

static addressing addressing_of(const sp_job *job) {
  const sp_type *indices = &job->in[1].whole;
  return (addressing){&job->in[0], job->old->attrs.axis, (int)indices->dims[indices->rank - 1]};
}

static bool is_cut(const addressing *a) {
  for (int i = 0; i < a->depth; i++)
    if (a->table->held.spread.axes[a->first + i]) return true;
  return false;
}

// As a type that is signed, and holds every position in the table and its padding.
static sp_value as_positions(sp_builder *b, const addressing *a, sp_value indices) {
  sp_dtype dtype = indices->type.dtype;
  if (dtype == SP_I32 &&
      sp_type_span(&a->table->whole, a->first, a->first + a->depth) < INT32_MAX / 2)
    return indices;
  if (dtype == SP_U64) indices = sp_min(b, indices, sp_int_scalar(b, SP_U64, INT64_MAX));
  return sp_convert(b, indices, SP_I64);
}

static sp_value last_position(sp_builder *b, const addressing *a, const sp_type *type,
                              sp_dtype dtype) {
  int64_t last[SP_MAX_RANK];
  for (int i = 0; i < a->depth; i++) last[i] = type->dims[a->first + i] - 1;
  return sp_int_vector(b, dtype, a->depth, last);
}

static sp_value within_tile(sp_partitioner *p, const addressing *a, sp_value positions) {
  sp_value corner[SP_MAX_RANK];
  for (int i = 0; i < a->depth; i++) {
    int axis = a->first + i;
    sp_value start =
        sp_part_times(p, a->table->held.spread.axes[axis], a->table->tile->type.dims[axis]);
    corner[i] = sp_reshape(p->b, start, &SP_TYPE(0, 1));
  }
  sp_value starts = sp_concat(p->b, corner, a->depth, 0);
  return sp_sub(p->b, positions, sp_convert(p->b, starts, positions->type.dtype));
}

sp_value sp_tile_gather(sp_partitioner *p, sp_job *job) {
  sp_builder *b = p->b;
  addressing a = addressing_of(job);
  if (!is_cut(&a)) return sp_emit_local(p, job);
  sp_value at = as_positions(b, &a, job->in[1].tile);
  sp_dtype dtype = at->type.dtype;
  sp_value zero = sp_int_scalar(b, dtype, 0);
  at = sp_min(b, sp_max(b, at, zero), last_position(b, &a, &a.table->whole, dtype));
  at = job->in[1].tile = within_tile(p, &a, at);

  sp_value here = sp_between(b, at, zero, last_position(b, &a, &a.table->tile->type, dtype));
  here = sp_reduce(b, SP_FN_AND, here, 1U << (job->in[1].whole.rank - 1));
  int map[SP_MAX_RANK], batch_rank = job->old->attrs.batch_rank;
  for (int i = 0; i < SP_MAX_RANK; i++) map[i] = i < batch_rank ? i : a.first + i - batch_rank;
  here = sp_broadcast_in(b, here, &job->local.type, map);
  return sp_contribute_if(b, here, sp_emit_local(p, job), job->out.combine);
}

// Updates for other tiles are out of range, so they are dropped, and those for the padding do no
// harm. Where the updates are cut too, each part of them makes a partial result.
sp_value sp_tile_scatter(sp_partitioner *p, sp_job *job) {
  addressing a = addressing_of(job);
  if (is_cut(&a)) job->in[1].tile = within_tile(p, &a, as_positions(p->b, &a, job->in[1].tile));
  sp_mask_summed(p, job, 2);
  job->in[0].tile = sp_contribute_once(p, job->out.held.pending, job->in[0].tile, job->out.combine);
  return sp_emit_local(p, job);
}
