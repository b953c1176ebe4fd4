// What a TPU's compiler would refuse or treat differently. docs/check.md lists the rules.
#pragma once

#include "check/findings.h"
#include "import/model.h"
#include "lower/lower.h"

// `ops` maps names to rows.
SP_MUST_USE sp_status *sp_check_model(const sp_model *model, const sp_check_options *options,
                                      const sp_map *ops, sp_findings *findings);

// INVALID_ARGUMENT, with every error, if a TPU would refuse the cluster with these arguments.
SP_MUST_USE sp_status *sp_check_strictly(const Sp__GraphDef *graph, const sp_cluster *cluster,
                                         const sp_cluster_inputs *inputs);
// The same for how the model's clusters are put together, which no arguments change.
SP_MUST_USE sp_status *sp_check_structure_strictly(const sp_model *model);
