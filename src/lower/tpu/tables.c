#include "lower/tpu/tables.h"

const sp_op *const sp_tpu_tables[] = {sp_collective_ops, sp_partition_ops, sp_dynamic_shape_ops,
                                      NULL};
