// Every op that softpod implements.
#pragma once

#include "graph/op.h"

// Lists of tables of rows; each level ends with NULL or a zeroed row.
extern const sp_op *const *const sp_all_ops[];
