// Deciding, before any step is made, what fuses, what reaches memory, and in which order it runs.
#pragma once

#include "base/settings.h"
#include "ir/view.h"

typedef struct sp_value_plan {
  const sp_block *block; // The one that defines it.
  bool varying;
  bool in_memory; // Something needs it stored densely.
  int use_count;
  const struct sp_fused_product *product; // For a dot or a convolution.

  // A view reads `root`, which is no view, through `view`. Any other value is its own root.
  const sp_instr *root;
  sp_view view;
  // The value whose buffer it is read from: its root, or what that is a reshape of.
  const sp_instr *holder;

  int unit; // Its place in its block's schedule.
  // For a holder: the last unit of its own block that reads it, and how many reads that makes.
  int last_read, reads_by_last;
  bool outlives_block; // A parameter of a loop's condition, which the body reads afterwards.
  bool starts_blank;   // A parameter of a loop's body, whose first value is never seen.

  sp_instrs captures;              // For a while or case: its blocks' uses of outer values.
  const sp_instr **results;        // For a while or case: a `result` for each index, or NULL.
  struct sp_block_schedule *inner; // For a while or case: one for each block.
} sp_value_plan;

// One instruction, or the elementwise instructions and reductions of one fused loop.
typedef struct sp_unit {
  sp_instr **instrs;
  int count;
} sp_unit;

typedef struct sp_block_schedule {
  SP_VECTOR(sp_unit) units;
} sp_block_schedule;

typedef struct sp_schedule {
  sp_settings settings;
  int lanes;
  sp_value_plan *values; // By id.
  sp_block_schedule body;
} sp_schedule;

// Rewrites the program, which must be the engine's own copy. The schedule lives in `arena`.
SP_MUST_USE sp_status *sp_make_schedule(sp_program *program, const bool *shared_parameters,
                                        sp_settings settings, sp_arena *arena, sp_schedule *out);

static inline bool sp_runs_in_loop(const sp_instr *instr) {
  return instr->op == SP_OP_REDUCE || sp_opcode_is(instr->op, SP_IS_ELEMENTWISE);
}

// The index space that such an instruction runs over.
static inline const sp_type *sp_loop_space(const sp_instr *instr) {
  return &instr->operands[0]->type;
}

// Whether the value is its operand's bytes under another type.
bool sp_is_alias(const sp_instr *instr);
// Whether a product reads that operand through its view, so that it needs no dense copy.
bool sp_product_reads_view(const sp_schedule *schedule, const sp_instr *product, int index);

// Splits a block into units, in an order that respects its edges. Sets `unit`. Collectives, host
// calls and the blocks that may hold them can be told to keep the program's order.
SP_MUST_USE sp_status *sp_fuse_block(const sp_schedule *schedule, const sp_block *block,
                                     bool keep_waits_in_order, sp_arena *arena,
                                     sp_block_schedule *out);
