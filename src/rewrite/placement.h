// Reading TPUReplicateMetadata: how many replicas there are, and on which cores.
#pragma once

#include "graph/cluster.h"

SP_MUST_USE sp_status *sp_read_placement(const sp_node *metadata, sp_arena *arena,
                                         sp_placement *out);
