// The rule on a collective's groups, for those who have no instruction.
#pragma once

#include "ir/ir.h"

// Groups must name each replica once. Pairs may name each at most once as a source, and once as a
// target.
SP_MUST_USE sp_status *sp_check_replica_ids(const sp_groups *groups, bool are_pairs,
                                            int replica_count);
