// The verifier's rule for each opcode. A rule may trust the number of operands, their types, the
// result's sizes and a collective's groups.
#pragma once

#include <inttypes.h>

#include "base/numbers.h"
#include "ir/ir.h"

enum { ANY_NUMBER = -1 };

typedef struct sp_instr_rule {
  int operand_count;
  sp_status *(*check)(const sp_instr *instr);
} sp_instr_rule;

// Each opcode has a rule in exactly one of these.
extern const sp_instr_rule sp_arithmetic_rules[SP_OPCODE_COUNT], sp_movement_rules[SP_OPCODE_COUNT],
    sp_window_rules[SP_OPCODE_COUNT], sp_control_rules[SP_OPCODE_COUNT],
    sp_replica_rules[SP_OPCODE_COUNT];

SP_MUST_USE sp_status *sp_check_groups(const sp_instr *collective, int replica_count);
// The groups name the cores from 0 up, each once.
SP_MUST_USE sp_status *sp_check_holders(const sp_groups *holders);

// The message's arguments are evaluated only on failure.
#define REQUIRE(condition, ...)                                                                    \
  do {                                                                                             \
    if (!(condition)) return sp_error(SP_INVALID_ARGUMENT, __VA_ARGS__);                           \
  } while (0)

static inline const sp_type *operand(const sp_instr *instr, int index) {
  return &instr->operands[index]->type;
}

static inline sp_status *check_result(const sp_instr *instr, const sp_type *want) {
  REQUIRE(sp_same_type(&instr->type, want), "the result must be %s, not %s",
          sp_type_text(want).text, sp_type_text(&instr->type).text);
  return NULL;
}

static inline sp_status *check_result_sizes(const sp_instr *instr, sp_dtype dtype,
                                            const sp_type *sizes) {
  sp_type want = *sizes;
  want.dtype = dtype;
  return check_result(instr, &want);
}

static inline sp_status *check_dtype(sp_dtype dtype, unsigned allowed) {
  REQUIRE(sp_dtype_in(dtype, allowed), "it is not defined for %s", sp_dtype_name(dtype));
  return NULL;
}

static inline sp_status *check_same_dtype(const sp_type *a, const sp_type *b) {
  REQUIRE(a->dtype == b->dtype, "the element types %s and %s differ", sp_dtype_name(a->dtype),
          sp_dtype_name(b->dtype));
  return NULL;
}

static inline sp_status *check_axis(int axis, const sp_type *type) {
  REQUIRE(axis >= 0 && axis < type->rank, "%s has no axis %d", sp_type_text(type).text, axis);
  return NULL;
}

static inline sp_status *check_axes(sp_axes axes, const sp_type *type) {
  sp_axes beyond = axes >> type->rank;
  return beyond ? check_axis(type->rank + __builtin_ctz(beyond), type) : NULL;
}

static inline sp_status *check_combiner(sp_function function, sp_dtype dtype) {
  REQUIRE(sp_function_arity(function) == 2 && sp_function_result(function, dtype) == dtype,
          "%s cannot combine elements of type %s", sp_function_name(function),
          sp_dtype_name(dtype));
  return NULL;
}

static inline sp_status *check_reducer(sp_function function, sp_dtype dtype) {
  REQUIRE(sp_function_reduces(function), "%s cannot reduce", sp_function_name(function));
  return check_combiner(function, dtype);
}

static inline bool same_span(const sp_type *a, const sp_type *b, int first, int end) {
  for (int axis = first; axis < end; axis++)
    if (a->dims[axis] != b->dims[axis]) return false;
  return true;
}

// How many positions `count` elements cover when they are `step` apart.
static inline int64_t extent_of(int64_t count, int64_t step) {
  return count ? sp_saturating_add(sp_saturating_mul(count - 1, step), 1) : 0;
}
