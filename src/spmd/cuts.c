#include "spmd/cuts.h"

#include <string.h>

void *sp_mesh_alloc(sp_mesh *mesh, size_t count, size_t size) {
  void *memory = sp_arena_alloc(&mesh->arena, count, size);
  if (!memory) sp_fail_with(mesh->b, sp_out_of_memory());
  return memory;
}

static size_t table_bytes(const sp_mesh *mesh) { return (size_t)mesh->cores * sizeof(int32_t); }

// The cut that `draft` describes.
static const sp_cut *intern(sp_mesh *mesh, int parts) {
  if (parts <= 1 || sp_failed(mesh->b)) return NULL;
  sp_cut *cut = sp_map_get(&mesh->cuts, mesh->draft, table_bytes(mesh));
  if (cut) return cut;
  cut = sp_mesh_alloc(mesh, 1, sizeof *cut + table_bytes(mesh));
  if (!cut) return NULL;
  cut->parts = parts;
  memcpy(cut->part_of, mesh->draft, table_bytes(mesh));
  if (!sp_map_put(&mesh->cuts, &mesh->arena, cut->part_of, table_bytes(mesh), cut))
    sp_fail_with(mesh->b, sp_out_of_memory());
  return cut;
}

void sp_mesh_init(sp_mesh *mesh, sp_builder *b, int cores) {
  *mesh = (sp_mesh){b, cores};
  mesh->draft = SP_MESH_NEW(mesh, int32_t, cores);
  mesh->tally = SP_MESH_NEW(mesh, int32_t, cores);
  for (int core = 0; mesh->draft && core < cores; core++) mesh->draft[core] = core;
  mesh->all = intern(mesh, cores);
}

// ---- Pairs of cuts ----

typedef struct {
  const sp_cut *key[2];
  const sp_cut *cross; // NULL unless they are independent.
} crossing;

static const sp_cut *work_out_cross(sp_mesh *mesh, const sp_cut *major, const sp_cut *minor) {
  int64_t parts = (int64_t)major->parts * minor->parts;
  if (mesh->cores % parts) return NULL;
  memset(mesh->tally, 0, table_bytes(mesh));
  for (int core = 0; core < mesh->cores; core++) {
    int part = mesh->draft[core] = major->part_of[core] * minor->parts + minor->part_of[core];
    if (++mesh->tally[part] > mesh->cores / parts) return NULL;
  }
  return intern(mesh, (int)parts);
}

const sp_cut *sp_cross(sp_mesh *mesh, const sp_cut *major, const sp_cut *minor) {
  if (!major || !minor) return major ? major : minor;
  crossing wanted = {{major, minor}};
  crossing *known = sp_map_get(&mesh->pairs, wanted.key, sizeof wanted.key);
  if (known) return known->cross;
  wanted.cross = work_out_cross(mesh, major, minor);
  known = sp_arena_copy(&mesh->arena, &wanted, 1, sizeof wanted);
  if (!known || !sp_map_put(&mesh->pairs, &mesh->arena, known->key, sizeof known->key, known))
    sp_fail_with(mesh->b, sp_out_of_memory());
  return wanted.cross;
}

bool sp_independent(sp_mesh *mesh, const sp_cut *a, const sp_cut *b) {
  return !a || !b || sp_cross(mesh, a, b);
}

// Sets tally[part of fine] to a part of `coarse` that shares a core with it.
static void map_parts(sp_mesh *mesh, const sp_cut *fine, const sp_cut *coarse) {
  for (int core = 0; core < mesh->cores; core++)
    mesh->tally[sp_part_of(fine, core)] = sp_part_of(coarse, core);
}

bool sp_determines(sp_mesh *mesh, const sp_cut *fine, const sp_cut *coarse) {
  map_parts(mesh, fine, coarse);
  for (int core = 0; core < mesh->cores; core++)
    if (mesh->tally[sp_part_of(fine, core)] != sp_part_of(coarse, core)) return false;
  return true;
}

const sp_cut *sp_remainder(sp_mesh *mesh, const sp_cut *fine, const sp_cut *coarse) {
  if (!fine || !coarse) return fine;
  map_parts(mesh, fine, coarse);
  int32_t *seen = memset(mesh->draft, 0, table_bytes(mesh));
  for (int part = 0; part < fine->parts; part++) mesh->tally[part] = seen[mesh->tally[part]]++;
  for (int core = 0; core < mesh->cores; core++)
    mesh->draft[core] = mesh->tally[fine->part_of[core]];
  return intern(mesh, fine->parts / coarse->parts);
}

// ---- One cut ----

const sp_cut *sp_major(sp_mesh *mesh, const sp_cut *cut, int parts) {
  if (parts >= sp_parts(cut)) return cut;
  for (int core = 0; core < mesh->cores; core++)
    mesh->draft[core] = sp_part_of(cut, core) / (sp_parts(cut) / parts);
  return intern(mesh, parts);
}

const sp_cut *sp_minor(sp_mesh *mesh, const sp_cut *cut, int parts) {
  if (parts >= sp_parts(cut)) return cut;
  for (int core = 0; core < mesh->cores; core++) mesh->draft[core] = sp_part_of(cut, core) % parts;
  return intern(mesh, parts);
}

const sp_cut *sp_mirror(sp_mesh *mesh, const sp_cut *cut) {
  for (int core = 0; core < mesh->cores; core++)
    mesh->draft[core] = sp_parts(cut) - 1 - sp_part_of(cut, core);
  return intern(mesh, sp_parts(cut));
}

// ---- Spreads ----

bool sp_same_spread(const sp_spread *a, const sp_spread *b) {
  for (int axis = 0; axis < SP_MAX_RANK; axis++)
    if (a->axes[axis] != b->axes[axis]) return false;
  return true;
}

const sp_cut *sp_tile_cut(sp_mesh *mesh, const sp_spread *spread) {
  const sp_cut *tiles = NULL;
  for (int axis = 0; axis < SP_MAX_RANK; axis++) tiles = sp_cross(mesh, tiles, spread->axes[axis]);
  return tiles;
}

sp_type sp_local_type(const sp_type *whole, const sp_spread *spread) {
  sp_type tile = *whole;
  for (int axis = 0; axis < tile.rank; axis++)
    tile.dims[axis] = sp_ceil_div(tile.dims[axis], sp_parts(spread->axes[axis]));
  return tile;
}

sp_spread sp_spread_of(sp_mesh *mesh, const sp_tiles *tiles, const sp_type *type) {
  sp_spread spread = {0};
  const sp_groups *holders = &tiles->holders;
  sp_fail_with(mesh->b, sp_check_tiles(tiles, type->rank));
  if (sp_failed(mesh->b) || holders->count <= 1 ||
      !sp_require(mesh->b, holders->count * holders->size == mesh->cores,
                  "a sharding of %s is for %d cores, but a replica has %d", sp_type_text(type).text,
                  holders->count * holders->size, mesh->cores))
    return spread;
  for (int axis = type->rank - 1, run = holders->size; axis >= 0; axis--) {
    int parts = sp_tiles_along(tiles, axis);
    for (int i = 0; i < mesh->cores; i++) mesh->draft[holders->members[i]] = i / run % parts;
    spread.axes[axis] = intern(mesh, parts);
    run *= parts;
  }
  return spread;
}

sp_tiles sp_tiles_of_spread(sp_mesh *mesh, const sp_spread *spread) {
  sp_tiles tiles = {0};
  for (int axis = 0; axis < SP_MAX_RANK; axis++) tiles.parts[axis] = sp_parts(spread->axes[axis]);
  const sp_cut *cut = sp_tile_cut(mesh, spread);
  const sp_cut *order = sp_cross(mesh, cut, sp_remainder(mesh, mesh->all, cut));
  int32_t *members = SP_SCRATCH(mesh->b, int32_t, mesh->cores);
  for (int core = 0; members && core < mesh->cores; core++) members[sp_part_of(order, core)] = core;
  tiles.holders = (sp_groups){sp_parts(cut), mesh->cores / sp_parts(cut), members};
  return tiles;
}
