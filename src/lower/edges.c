#include "lower/edges.h"

#include "lower/sharding.h"
#include "lower/tiles.h"

static const sp_tiles on_every_core;

static sp_value add_parameter(sp_edges *edges, const sp_type *type, const sp_tiles *tiles) {
  sp_builder *b = edges->builder;
  if (edges->cores && !SP_PUSH(&b->program->arena, &edges->parameters, *tiles))
    sp_fail_with(b, sp_out_of_memory());
  return sp_parameter(b, type);
}

static sp_value take_pieces(sp_edges *edges, const sp_cluster_argument *argument, bool has_value) {
  sp_builder *b = edges->builder;
  sp_value *pieces = SP_SCRATCH(b, sp_value, argument->tiling.piece_count);
  for (int i = 0; pieces && i < argument->tiling.piece_count; i++)
    pieces[i] =
        add_parameter(edges, &b->arguments[argument->first_parameter + i]->type, &on_every_core);
  return has_value ? sp_join_tiles(b, pieces, &argument->tiling) : NULL;
}

static sp_value take_tile(sp_edges *edges, const sp_cluster_argument *argument) {
  sp_builder *b = edges->builder;
  const sp_type *tile = &b->arguments[argument->first_parameter]->type;
  sp_tiles tiles = sp_tiles_for(b, &argument->layout, tile, edges->cores);
  int64_t dims[SP_MAX_RANK];
  for (int axis = 0; axis < tile->rank; axis++)
    dims[axis] = sp_saturating_mul(tile->dims[axis], sp_tiles_along(&tiles, axis));
  sp_type type = *tile;
  sp_fail_with(b, sp_type_make(tile->dtype, tile->rank, dims, &type));
  sp_value whole = add_parameter(edges, &type, &tiles);
  if (sp_failed(b) || !tiles.holders.count) return whole;
  // One core's tile is not the tensor's value, so it must never be pinned.
  whole->stage = SP_STAGE_RUNNING;
  return edges->gathers ? sp_shard(b, whole, &on_every_core) : whole;
}

sp_value sp_take_argument(sp_edges *edges, const sp_cluster_argument *argument, bool has_value) {
  return edges->cores && has_value ? take_tile(edges, argument)
                                   : take_pieces(edges, argument, has_value);
}

sp_value sp_take_seed(sp_edges *edges) {
  return add_parameter(edges, &SP_SCALAR(SP_U64), &on_every_core);
}

void sp_give_result(sp_edges *edges, sp_value whole, const sp_sharding *layout) {
  sp_builder *b = edges->builder;
  if (!edges->cores) {
    const sp_value *pieces = sp_cut_tiles(b, whole, &layout->tiling);
    for (int i = 0; pieces && i < layout->tiling.piece_count; i++) sp_yield(b, pieces[i]);
    return;
  }
  sp_exact_tile(b, &whole->type, &layout->tiling);
  sp_tiles tiles = sp_tiles_for(b, layout, &whole->type, edges->cores);
  if (!SP_PUSH(&b->program->arena, &edges->results, tiles)) sp_fail_with(b, sp_out_of_memory());
  sp_yield(b, edges->gathers && tiles.holders.count ? sp_shard(b, whole, &on_every_core) : whole);
}
