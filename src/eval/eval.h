// Running instructions one at a time on the CPU kernels. Constant folding, the host and the
// reference evaluator consist of this, and engines use it for whatever they do not treat specially.
// Everything here expects verified IR, and gives the same bits with any pool, or with NULL.
#pragma once

#include "base/cancel.h"
#include "base/pool.h"
#include "ir/ir.h"

// A pure instruction other than a constant, from dense operands to a dense result. Of `instr` it
// reads the opcode, attributes and type, and its operands' types. Strings move as plain bytes. The
// result overlaps no operand, except that for dynamic_update_slice and scatter it may be operand 0,
// and then only the updated elements are touched. Fails only without memory.
SP_MUST_USE sp_status *sp_eval_into(const sp_instr *instr, const void *const *operands,
                                    void *result, sp_pool *pool);

// An sp_folder (see ir/builder.h). Where the result's elements lie consecutively in an operand, as
// for a reshape or a slice of rows, it shares that operand's memory.
SP_MUST_USE sp_status *sp_fold(const sp_instr *instr, sp_pool *pool, sp_tensor **out);

// One group's share of a collective; for permute, whose pairs are no groups, the whole of it, and
// `group` is ignored. Both arrays go by replica id, and only members' entries are used. Operands
// may be the same buffer; so may the results of all_reduce and all_gather. Reductions combine in
// the order in which the group lists its members, and sum 16-bit floats in float32.
SP_MUST_USE sp_status *sp_eval_collective(const sp_instr *instr, int replica_count, int group,
                                          const void *const *operands, void *const *results,
                                          sp_pool *pool);

// The reference that passes and engines are tested against: runs each replica instruction by
// instruction, with nothing fused or shared. arguments[replica][parameter] and
// results[replica][result] are flat arrays; the caller releases the results.
// FAILED_PRECONDITION if replicas wait at different collectives.
SP_MUST_USE sp_status *sp_evaluate(const sp_program *program, sp_tensor *const *arguments,
                                   sp_tensor **results, sp_cancel *cancel);

// Refuses a value that would not fit the memory limit, even though it is never stored. A broadcast
// or a fused loop still takes time, so a few bytes of graph could otherwise ask for hours of work.
SP_MUST_USE sp_status *sp_check_unstored(const sp_type *type);
