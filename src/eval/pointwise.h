// Elementwise instructions and reductions, one at a time.
#pragma once

#include "base/pool.h"
#include "ir/view.h"

enum { SP_MAX_POINTWISE_OPERANDS = 3 };

// An apply or a convert of dense operands.
void sp_eval_spans(const sp_instr *instr, const void *const *operands, void *result, sp_pool *pool);

// An apply, a convert or a reduce whose operands, of plain types, lie under `views` with no offset.
// Fails only without memory.
SP_MUST_USE sp_status *sp_eval_loop(const sp_instr *instr, const void *const *operands,
                                    const sp_view *views, void *result, sp_pool *pool);
