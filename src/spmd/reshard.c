// Emits the moves that take a tensor to another sharding.
#include "spmd/partitioner.h"

// A core that already has its tile keeps it.
static sp_value permute_tiles(sp_partitioner *p, const sp_tiled *x, const sp_spread *goal) {
  sp_mesh *mesh = &p->mesh;
  const sp_cut *has = sp_tile_cut(mesh, &x->held.spread), *wants = sp_tile_cut(mesh, goal);
  int64_t *sources = SP_MESH_NEW(mesh, int64_t, mesh->cores);
  // For each tile, a list of the cores that give it up.
  int *first = SP_MESH_NEW(mesh, int, sp_parts(has)), *next = SP_MESH_NEW(mesh, int, mesh->cores);
  if (sp_failed(p->b)) return x->tile;
  for (int core = 0; core < mesh->cores; core++) {
    int tile = sp_part_of(has, core);
    if (tile == sp_part_of(wants, core)) continue;
    next[core] = first[tile];
    first[tile] = core;
  }
  for (int core = 0; core < mesh->cores; core++) {
    int tile = sp_part_of(wants, core);
    bool keeps = tile == sp_part_of(has, core);
    sources[core] = keeps ? core : first[tile];
    if (!keeps) first[tile] = next[first[tile]];
  }
  return sp_permute_cores(p, x->tile, sources);
}

// What the members of the move's groups have in common.
static const sp_cut *unmoved(sp_mesh *mesh, const sp_holding *before, const sp_move *move) {
  sp_spread kept = before->spread;
  if (move->op == SP_OP_ALL_GATHER || move->op == SP_OP_ALL_TO_ALL)
    kept.axes[move->joined] = move->after.spread.axes[move->joined];
  return sp_cross(mesh, sp_tile_cut(mesh, &kept), move->after.pending);
}

static sp_value exchange(sp_partitioner *p, sp_value tile, const sp_tiled *x, const sp_move *move) {
  sp_groups groups = sp_groups_along(p, move->along, unmoved(&p->mesh, &x->held, move));
  switch (move->op) {
  case SP_OP_ALL_REDUCE: return sp_all_reduce(p->b, x->combine, tile, groups);
  case SP_OP_REDUCE_SCATTER: return sp_reduce_scatter(p->b, x->combine, tile, move->split, groups);
  case SP_OP_ALL_TO_ALL: return sp_all_to_all(p->b, tile, move->split, move->joined, groups);
  default: return sp_all_gather(p->b, tile, move->joined, groups);
  }
}

static sp_value make_move(sp_partitioner *p, const sp_tiled *x, const sp_move *move) {
  if (move->op == SP_OP_PERMUTE) return permute_tiles(p, x, &move->after.spread);
  sp_builder *b = p->b;
  sp_type after = sp_local_type(&x->whole, &move->after.spread);
  int64_t size = after.dims[move->split];
  sp_value tile = x->tile;
  if (move->op != SP_OP_ALL_REDUCE && move->op != SP_OP_ALL_GATHER)
    tile = sp_reframe(b, tile, move->split, 0, size * sp_parts(move->along));
  if (move->op == SP_OP_SLICE)
    return sp_slice_from(b, tile, move->split, sp_part_times(p, move->along, size), size);
  tile = sp_exchanged(p, exchange(p, tile, x, move));
  return after.rank ? sp_reframe(b, tile, move->joined, 0, after.dims[move->joined]) : tile;
}

sp_tiled sp_reshard(sp_partitioner *p, sp_tiled x, const sp_spread *goal) {
  if (!sp_type_elements(&x.whole)) {
    sp_type tile = sp_local_type(&x.whole, goal);
    return (sp_tiled){sp_full(p->b, &tile, 0), x.whole, {*goal}};
  }
  for (sp_move move; sp_next_move(&p->mesh, &x.whole, &x.held, goal, &move); x.held = move.after)
    x.tile = make_move(p, &x, &move);
  return x;
}
