// Gives every value a sharding, from those that are required or requested.
#pragma once

#include "spmd/cuts.h"
#include "spmd/spmd.h"

// The sharding of a value. A loop's parameters and results share one for each carried value.
typedef struct sp_slot {
  const sp_type *type;
  sp_spread spread;
  sp_axes open;
  bool manual; // Each core has a value of its own, which counts as whole.
  SP_VECTOR(struct sp_link *) links;
} sp_slot;

// By id, in the mesh's arena; a while or case has an array, by yielded value. Unusable if the
// builder has failed.
sp_slot **sp_propagate(sp_mesh *mesh, const sp_program *program, const sp_partitioning *how);
