// What the parts of folding share. A `const sp_instr *` belongs to the original program, and an
// sp_value to the folded one.
//
// A stacked value may have any shape. Most instructions see it as *rows*: the lanes lengthen the
// first axis, which gives the program that one would write for the whole batch. Those that work
// along the first axis see it *by lane*, with a new axis in front.
#pragma once

#include "fold/forms.h"
#include "ir/builder.h"

// Up to this many lanes, an instruction that is slow when stacked is repeated for each instead.
enum { SP_FEW_LANES = 16 };

// What a value has become. `whole` and `each` are made from one another when they are needed.
typedef struct sp_lane_values {
  sp_block *block; // Where they are defined.
  sp_value whole;  // Shared or stacked.
  sp_value *each;  // By lane.
  sp_value copy;   // Inside a divergent loop or branch: the value of the lane being copied.
  int *firsts;     // For any other loop or branch: where each yielded value's places begin.
} sp_lane_values;

typedef struct sp_folding {
  sp_builder *b;
  int lanes, devices;
  sp_groups all_devices;
  // These go by id.
  const sp_form *forms;
  const bool *varying;
  const int *uses;
  sp_lane_values *values;
} sp_folding;

static inline bool sp_is_shared(const sp_folding *f, const sp_instr *x) {
  return f->forms[x->id] == SP_SHARED;
}

// ---- lanes.c ----

sp_type sp_rows_type_of(const sp_folding *f, const sp_type *type); // A scalar becomes a vector.
sp_type sp_type_by_lane(const sp_folding *f, const sp_type *type); // It must have room for an axis.

// Each takes a value of any form.
sp_value sp_as_rows(const sp_folding *f, const sp_instr *x);
sp_value sp_by_lane(const sp_folding *f, const sp_instr *x);
// The lanes' values joined along any axis.
sp_value sp_joined_along(const sp_folding *f, const sp_instr *x, int axis);
sp_value sp_lane_of(const sp_folding *f, const sp_instr *x, int lane);

// Undoes sp_joined_along, for lanes of this type.
sp_value sp_stack_parts(const sp_folding *f, sp_value joined, const sp_type *type, int axis);
// Sees x as [outer, first, second, inner], and gives [outer, second, first, inner].
sp_value sp_swap_middle(sp_builder *b, sp_value x, int64_t outer, int64_t first, int64_t second,
                        int64_t inner);

// Emits `instr` with another type and other operands.
sp_value sp_emit_like(sp_builder *b, const sp_instr *instr, sp_type type, sp_value *operands);
// Makes room for x's `each`, and returns it. NULL without memory.
sp_value *sp_define_each(const sp_folding *f, const sp_instr *x);

// ---- blocks.c ----

// How a value enters or leaves a block: in a place for each lane if it is separate, else in one.
typedef struct sp_passage {
  sp_form form;
  bool by_lane; // If stacked; otherwise as rows.
} sp_passage;

void sp_fold_block(const sp_folding *f, const sp_block *block);
void sp_receive_lanes(const sp_folding *f, const sp_instr *parameter, sp_passage passage);
void sp_yield_lanes(const sp_folding *f, const sp_instr *x, sp_passage passage);

// ---- One instruction for all lanes. NULL if it must be repeated for each instead. ----

// Whether its values have room for the axes that stacking adds.
bool sp_can_stack(const sp_instr *instr);
sp_value sp_stack_instr(const sp_folding *f, const sp_instr *instr);
sp_value sp_stack_indexing(const sp_folding *f, const sp_instr *instr);
sp_value sp_stack_product(const sp_folding *f, const sp_instr *instr);
sp_value sp_stack_philox(const sp_folding *f, const sp_instr *instr);

// ---- Sums and collectives ----

// An sp_absorbs_sum, for products and a few other instructions.
bool sp_can_sum_lanes(const sp_instr *x, const bool *varying);
// The sum of such a value over the lanes, computed without the lanes' own values. For 16-bit floats
// it may be float32.
sp_value sp_sum_lanes(const sp_folding *f, const sp_instr *x);

void sp_fold_collective(const sp_folding *f, const sp_instr *instr);
