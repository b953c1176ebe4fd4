#include "hostops/core/tables.h"

const sp_op *const sp_core_tables[] = {sp_value_ops,  sp_control_ops, sp_variable_ops,
                                       sp_system_ops, sp_feed_ops,    sp_batching_ops,
                                       NULL};
