#include "hostops/lookup/tables.h"

const sp_op *const sp_lookup_tables[] = {sp_lookup_ops, sp_vocabulary_ops, sp_hashing_ops, NULL};
