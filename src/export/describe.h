// One lowered cluster as a StableHLO module that says what its arguments and results are.
#pragma once

#include "lower/lower.h"
#include "softpod/tools.h"

// The program has no patches, and was lowered for those facts. The names in *out are borrowed from
// them and from the cluster, and the rest lives in `arena`.
SP_MUST_USE sp_status *sp_describe_program(const sp_cluster *cluster,
                                           const sp_lowered_cluster *lowered,
                                           const sp_argument_facts *facts, sp_arena *arena,
                                           sp_exported_program *out);
