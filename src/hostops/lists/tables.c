#include "hostops/lists/tables.h"

const sp_op *const sp_list_tables[] = {sp_list_ops, sp_list_resource_ops, sp_list_arithmetic_ops,
                                       NULL};
