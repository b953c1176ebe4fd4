// The shape of every tensor in a graph, and the value of each that follows from shapes and
// constants. The compiler's own lowerings work them out, so the file need not record them.
#pragma once

#include "cut/cutter.h"

typedef struct sp_survey sp_survey;

// It lives as long as the editor, and knows nothing of nodes that are added later.
SP_MUST_USE sp_status *sp_survey_graph(const sp_cutter *c, sp_survey **out);
// NULL unless the whole shape is known.
const sp_type *sp_survey_type(const sp_survey *survey, sp_outlet outlet);
// That shape, or else the declared one.
sp_shape sp_survey_shape(const sp_survey *survey, sp_outlet outlet);
// NULL unless it is constant.
const sp_tensor *sp_survey_value(sp_survey *survey, sp_outlet outlet);
