// The ops that lie between the host and a cluster.
#pragma once

#include "convert/spot.h"

bool sp_joins_partitions(const sp_vertex *vertex);
bool sp_is_boundary(const sp_vertex *vertex);
// For the TPUPartitioned* ops. False after an error.
bool sp_read_partitions(const sp_spot *spot, sp_tiling *out);
// Operand `index` of a boundary op, or the packed one that stands for them all.
sp_outlet sp_boundary_operand(const sp_vertex *vertex, int index);

// Gives each cluster one form: marked nodes, in which TPUReplicatedInput is the innermost input op.
void sp_normalise_boundaries(sp_body *body);
// Once the clusters are gone, makes plain ops of what is left of their boundaries.
void sp_remove_boundaries(sp_body *body);
