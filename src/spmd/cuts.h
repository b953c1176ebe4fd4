// The algebra of shardings. A cut deals the cores of a replica into equally many for each part,
// like an axis of a device mesh. Cuts are interned, so equal ones are one pointer, and NULL is the
// cut with one part.
#pragma once

#include "base/map.h"
#include "ir/tiles.h"

typedef struct sp_cut {
  int parts;
  int32_t part_of[]; // By core.
} sp_cut;

// Owns the cuts. When memory runs out its builder fails, and the functions below give NULL or
// false.
typedef struct sp_mesh {
  sp_builder *b;
  int cores;
  const sp_cut *all; // Each core is a part.
  sp_arena arena;
  sp_map cuts, pairs;
  int32_t *draft, *tally; // By core.
} sp_mesh;

// Free `arena` afterwards, even if the builder has failed.
void sp_mesh_init(sp_mesh *mesh, sp_builder *b, int cores);
// Zeroed memory in the mesh's arena.
void *sp_mesh_alloc(sp_mesh *mesh, size_t count, size_t size);
#define SP_MESH_NEW(mesh, type, count) ((type *)sp_mesh_alloc(mesh, (size_t)(count), sizeof(type)))

static inline int sp_parts(const sp_cut *cut) { return cut ? cut->parts : 1; }
static inline int sp_part_of(const sp_cut *cut, int core) { return cut ? cut->part_of[core] : 0; }

// Whether each pair of a part of `a` and a part of `b` has equally many cores.
bool sp_independent(sp_mesh *mesh, const sp_cut *a, const sp_cut *b);
// Whether a core's part of `coarse` follows from its part of `fine`.
bool sp_determines(sp_mesh *mesh, const sp_cut *fine, const sp_cut *coarse);

// Cuts each part of `major` by `minor`, which is independent of it.
const sp_cut *sp_cross(sp_mesh *mesh, const sp_cut *major, const sp_cut *minor);
// The two cuts whose cross is `cut`. `parts`, which is the result's, divides the cut's.
const sp_cut *sp_major(sp_mesh *mesh, const sp_cut *cut, int parts);
const sp_cut *sp_minor(sp_mesh *mesh, const sp_cut *cut, int parts);
// What tells apart the parts of `fine` that lie in one part of `coarse`, which it determines.
const sp_cut *sp_remainder(sp_mesh *mesh, const sp_cut *fine, const sp_cut *coarse);
// The same parts in the opposite order.
const sp_cut *sp_mirror(sp_mesh *mesh, const sp_cut *cut);

// A sharding: independent cuts, by axis.
typedef struct sp_spread {
  const sp_cut *axes[SP_MAX_RANK];
} sp_spread;

bool sp_same_spread(const sp_spread *a, const sp_spread *b);
// The cut whose parts are the tiles.
const sp_cut *sp_tile_cut(sp_mesh *mesh, const sp_spread *spread);
sp_type sp_local_type(const sp_type *whole, const sp_spread *spread);

// Fails the builder if the tiles do not suit the type or the cores.
sp_spread sp_spread_of(sp_mesh *mesh, const sp_tiles *tiles, const sp_type *type);
// The holders live as long as the program.
sp_tiles sp_tiles_of_spread(sp_mesh *mesh, const sp_spread *spread);
