// Following a step through the host's graph, to learn what its clusters are given.
#pragma once

#include "check/survey.h"

// Checks each cluster that the step launches. `shapes` are those of its parameters.
SP_MUST_USE sp_status *sp_check_launches(sp_survey *survey, const sp_graph *step,
                                         const sp_shape *shapes);
// Checks a step that has no cluster as if it were one. `name` may be NULL.
SP_MUST_USE sp_status *sp_check_as_cluster(sp_survey *survey, const sp_graph *step,
                                           const sp_shape *shapes, const char *name);
