// Local rewrites that the builder applies as it goes. None changes a bit of any result.
#pragma once

#include "ir/builder.h"

// A cheaper value equal to the verified instruction `model`, or NULL.
sp_value sp_peephole(sp_builder *b, const sp_instr *model);
