// A graph's shardings as requests to the partitioner.
#pragma once

#include "graph/tiling.h"
#include "ir/tiles.h"
#include "lower/call.h"

// How a replica's `cores` hold a tensor of that type. It lives as long as the program. It is an
// error if the sharding is for another rank.
sp_tiles sp_tiles_for(sp_builder *b, const sp_sharding *sharding, const sp_type *type, int cores);

// Passes the outputs of a node that has just been lowered through its sharding, if it has one.
void sp_apply_annotation(sp_call *call);

// For what a manual region cannot hold when it is lowered once for all cores. It fails the
// builder, and the cluster is lowered again with a copy of each region for each core.
void sp_refuse_in_shared_region(const sp_call *call, const char *what);
