// Moving the instructions around a product into it.
//
// The last instruction of a chain such as dot, all_reduce, mul, sub is overwritten by the product,
// with the chain's other operands after its own two. The scheduler then sees one instruction.
#pragma once

#include "cpu/schedule.h"
#include "kernels/epilogue.h"

enum { SP_MOST_PRODUCT_OPERANDS = 6 };

// A link of the chain can only follow those of an earlier stage.
typedef enum sp_product_stage {
  SP_PRODUCT_ALONE,
  SP_PRODUCT_SCALED,
  SP_PRODUCT_BIASED,
  SP_PRODUCT_ADDED,
  SP_PRODUCT_FLOORED,
  SP_PRODUCT_CAPPED,
  SP_PRODUCT_GATED,
  SP_PRODUCT_TRANSPOSED,
} sp_product_stage;

// Where a step finds the parts of its epilogue.
typedef struct sp_epilogue_inputs {
  int scale, bias, addend, gate; // Indices of operands, or 0.
  bool negates;                  // The scale, which is one number or absent.
  sp_epilogue constants;         // All but the pointers.
} sp_epilogue_inputs;

typedef struct sp_fused_product {
  sp_instr product; // As it was written.
  sp_product_stage stage;
  bool sums_lanes; // It also does an all-reduce.
  bool reshaped;
  bool has_epilogue;
  sp_epilogue_inputs inputs;
  int order[SP_MAX_RANK]; // If transposed: the result's axis i is the product's axis order[i].
  sp_instrs members;      // Copies of all that it stands for.
} sp_fused_product;

static inline bool sp_is_product(sp_opcode op) {
  return op == SP_OP_DOT || op == SP_OP_CONV || op == SP_OP_CONV_INPUT_GRAD ||
         op == SP_OP_CONV_FILTER_GRAD;
}

// With the lanes stacked, the replicas lengthen the axis that such a product sums over.
static inline bool sp_sums_leading_axis(const sp_instr *product) {
  if (product->op == SP_OP_CONV_FILTER_GRAD) return true;
  return product->op == SP_OP_DOT && product->type.rank == 2 && product->attrs.transpose_a &&
         !product->attrs.transpose_b;
}

// Needs each value's `varying`, and sets each product's `product`. The program no longer verifies.
SP_MUST_USE sp_status *sp_absorb_into_products(sp_program *program, sp_schedule *schedule,
                                               sp_arena *scratch);
