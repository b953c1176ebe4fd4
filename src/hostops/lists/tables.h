// TensorLists, TensorArrays and Stacks. Their lowerings for clusters are in lower/lists.
#pragma once

#include "graph/op.h"

extern const sp_op sp_list_ops[], sp_list_resource_ops[], sp_list_arithmetic_ops[];
extern const sp_op *const sp_list_tables[];
