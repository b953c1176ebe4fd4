#include "lower/tiles.h"

#include <inttypes.h>

bool sp_require_tiling_fits(sp_builder *b, const sp_type *type, const sp_tiling *tiling) {
  if (!sp_tiling_fits(tiling, type->rank))
    sp_fail(b, SP_INVALID_ARGUMENT, "a partitioning of %" PRId64 " axes does not fit %s",
            type->rank < tiling->least_rank ? tiling->least_rank : tiling->most_rank,
            sp_type_text(type).text);
  return !sp_failed(b);
}

// How many consecutive pieces hold each tile.
static int64_t copies_of_each(const sp_tiling *tiling, int rank) {
  int64_t copies = tiling->piece_count;
  for (int axis = 0; axis < rank; axis++) copies /= sp_parts_along(tiling, axis);
  return copies;
}

sp_value sp_join_tiles(sp_builder *b, const sp_value *pieces, const sp_tiling *tiling) {
  if (sp_failed(b) || !sp_require_tiling_fits(b, &pieces[0]->type, tiling))
    return sp_fail_with(b, NULL);
  const sp_type *tile = &pieces[0]->type;
  for (int64_t i = 1; i < tiling->piece_count; i++)
    if (!sp_same_type(&pieces[i]->type, tile))
      return sp_fail(b, SP_INVALID_ARGUMENT, "partition %" PRId64 " is %s, but partition 0 is %s",
                     i, sp_type_text(&pieces[i]->type).text, sp_type_text(tile).text);

  int64_t copies = copies_of_each(tiling, tile->rank), count = tiling->piece_count / copies;
  sp_value *blocks = SP_SCRATCH(b, sp_value, count);
  if (!blocks) return sp_fail_with(b, NULL);
  for (int64_t i = 0; i < count; i++) blocks[i] = pieces[i * copies];
  for (int axis = tile->rank - 1; axis >= 0; axis--) {
    int64_t parts = sp_parts_along(tiling, axis);
    count /= parts;
    for (int64_t i = 0; i < count; i++)
      blocks[i] = sp_concat(b, &blocks[i * parts], (int)parts, axis);
  }
  return blocks[0];
}

sp_type sp_exact_tile(sp_builder *b, const sp_type *whole, const sp_tiling *tiling) {
  sp_type tile = *whole;
  if (!sp_require_tiling_fits(b, whole, tiling)) return tile;
  for (int axis = 0; axis < tile.rank; axis++) {
    int64_t parts = sp_parts_along(tiling, axis);
    if (tile.dims[axis] % parts)
      sp_fail(b, SP_INVALID_ARGUMENT, "axis %d of %s does not divide into %" PRId64 " partitions",
              axis, sp_type_text(whole).text, parts);
    tile.dims[axis] /= parts;
  }
  return tile;
}

sp_value *sp_cut_tiles(sp_builder *b, sp_value whole, const sp_tiling *tiling) {
  sp_type tile = sp_exact_tile(b, &whole->type, tiling);
  if (sp_failed(b)) return NULL;
  int64_t copies = copies_of_each(tiling, tile.rank);
  sp_value *pieces = SP_SCRATCH(b, sp_value, tiling->piece_count);
  for (int64_t i = 0; i < tiling->piece_count && !sp_failed(b); i++) {
    int64_t start[SP_MAX_RANK], rest = i / copies;
    for (int axis = tile.rank - 1; axis >= 0; axis--) {
      start[axis] = rest % sp_parts_along(tiling, axis) * tile.dims[axis];
      rest /= sp_parts_along(tiling, axis);
    }
    pieces[i] = i % copies ? pieces[i - 1] : sp_slice(b, whole, start, tile.dims, NULL);
  }
  return sp_failed(b) ? NULL : pieces;
}

sp_value sp_resize_at_end(sp_builder *b, sp_value x, const sp_type *shape) {
  if (sp_same_dims(&x->type, shape)) return x;
  int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->type.rank; axis++)
    high[axis] = shape->dims[axis] - x->type.dims[axis];
  return sp_pad(b, x, sp_scalar(b, x->type.dtype, 0), low, high, NULL);
}
