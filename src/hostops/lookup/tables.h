// Lookup tables and string hashing, as vocabularies use them.
#pragma once

#include "graph/op.h"

extern const sp_op sp_lookup_ops[], sp_vocabulary_ops[], sp_hashing_ops[];
extern const sp_op *const sp_lookup_tables[];
