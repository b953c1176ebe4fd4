// The instructions that only move elements. Each is sp_eval_into for a result that is not empty.
#pragma once

#include "base/pool.h"
#include "ir/view.h"

// Does nothing if the two are the same buffer.
void sp_copy_dense(const sp_type *type, void *to, const void *from, sp_pool *pool);
// Writes out the elements of `type` that lie in `from` under `view`.
void sp_copy_view(const sp_type *type, void *to, const void *from, const sp_view *view,
                  sp_pool *pool);

// Where the result of a view or a dynamic_slice lies in its dense first operand.
sp_view sp_view_of_result(const sp_instr *instr, const void *const *operands);

void sp_eval_concat(const sp_instr *instr, const void *const *operands, void *result,
                    sp_pool *pool);
void sp_eval_pad(const sp_instr *instr, const void *const *operands, void *result, sp_pool *pool);
void sp_eval_update_slice(const sp_instr *instr, const void *const *operands, void *result,
                          sp_pool *pool);
