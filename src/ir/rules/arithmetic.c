// Instructions that make or combine numbers.
#include "ir/rules/rules.h"

static sp_type without_axes(const sp_type *type, sp_axes axes) {
  sp_type rest = {type->dtype};
  for (int axis = 0; axis < type->rank; axis++)
    if (!(axes >> axis & 1)) rest.dims[rest.rank++] = type->dims[axis];
  return rest;
}

static sp_status *check_constant(const sp_instr *instr) {
  REQUIRE(instr->value, "it has no value");
  return check_result(instr, &instr->value->type);
}

static sp_status *check_iota(const sp_instr *instr) {
  SP_TRY(check_dtype(instr->type.dtype, SP_NUMBERS));
  return check_axis(instr->attrs.axis, &instr->type);
}

static sp_status *check_apply(const sp_instr *instr) {
  sp_function function = instr->attrs.function;
  REQUIRE(function != SP_FN_REPLACE, "it only serves to scatter");
  const sp_type *last = operand(instr, instr->operand_count - 1);
  for (int i = 0; i < instr->operand_count - 1; i++) {
    if (function == SP_FN_SELECT && i == 0)
      REQUIRE(operand(instr, 0)->dtype == SP_BOOL, "the condition must be bool");
    else SP_TRY(check_same_dtype(operand(instr, i), last));
    REQUIRE(sp_same_dims(operand(instr, i), last), "the shapes differ");
  }
  sp_dtype dtype = sp_function_result(function, last->dtype);
  REQUIRE(dtype != SP_NO_DTYPE, "it is not defined for %s", sp_dtype_name(last->dtype));
  return check_result_sizes(instr, dtype, last);
}

static sp_status *check_convert(const sp_instr *instr) {
  sp_dtype to = instr->type.dtype;
  REQUIRE(sp_dtype_in(operand(instr, 0)->dtype, SP_PLAIN) && sp_dtype_in(to, SP_PLAIN),
          "it cannot become %s; only numbers and bools convert", sp_dtype_name(to));
  return check_result_sizes(instr, to, operand(instr, 0));
}

static sp_status *check_reduce(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  SP_TRY(check_reducer(instr->attrs.function, x->dtype));
  SP_TRY(check_axes(instr->attrs.axes, x));
  sp_type want = without_axes(x, instr->attrs.axes);
  return check_result(instr, &want);
}

static sp_status *check_index_dtype(sp_dtype dtype, int64_t size) {
  REQUIRE(sp_dtype_in(dtype, SP_INTEGERS), "an index cannot be %s", sp_dtype_name(dtype));
  int bits = 8 * (int)sp_dtype_size(dtype) - sp_dtype_in(dtype, SP_SIGNED);
  REQUIRE(bits >= 63 || size <= INT64_C(1) << bits, "%s cannot index %" PRId64 " elements",
          sp_dtype_name(dtype), size);
  return NULL;
}

static sp_status *check_argreduce(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  int axis = instr->attrs.axis;
  REQUIRE(instr->attrs.function == SP_FN_MIN || instr->attrs.function == SP_FN_MAX,
          "it finds a min or a max, not %s", sp_function_name(instr->attrs.function));
  SP_TRY(check_dtype(x->dtype, SP_REALS));
  SP_TRY(check_axis(axis, x));
  REQUIRE(x->dims[axis], "axis %d is empty", axis);
  SP_TRY(check_index_dtype(instr->type.dtype, x->dims[axis]));
  sp_type sizes = without_axes(x, 1u << axis);
  return check_result_sizes(instr, instr->type.dtype, &sizes);
}

static sp_status *check_scan(const sp_instr *instr) {
  SP_TRY(check_reducer(instr->attrs.function, operand(instr, 0)->dtype));
  SP_TRY(check_axis(instr->attrs.axis, operand(instr, 0)));
  return check_result(instr, operand(instr, 0));
}

static sp_status *check_argsort(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  SP_TRY(check_dtype(x->dtype, SP_REALS));
  REQUIRE(x->rank >= 1, "a scalar has no axis to sort");
  SP_TRY(check_index_dtype(SP_I32, x->dims[x->rank - 1]));
  return check_result_sizes(instr, SP_I32, x);
}

static sp_status *check_philox(const sp_instr *instr) {
  REQUIRE(sp_same_type(operand(instr, 0), &SP_SCALAR(SP_U64)), "the key must be uint64[]");
  REQUIRE(sp_same_type(operand(instr, 1), &SP_TYPE(SP_U64, 2)), "the counter must be uint64[2]");
  return check_result(instr, &SP_TYPE(SP_U32, instr->type.rank ? instr->type.dims[0] : 1, 4));
}

static sp_status *check_dot(const sp_instr *instr) {
  const sp_type *a = operand(instr, 0), *b = operand(instr, 1);
  SP_TRY(check_same_dtype(a, b));
  SP_TRY(check_dtype(a->dtype, SP_NUMBERS));
  REQUIRE(a->rank >= 2 && a->rank == b->rank, "the ranks must be equal, and at least 2");
  int rows = a->rank - 2, columns = a->rank - 1;
  REQUIRE(same_span(a, b, 0, rows), "the batch axes differ");
  bool flip_a = instr->attrs.transpose_a, flip_b = instr->attrs.transpose_b;
  int64_t inner_a = a->dims[flip_a ? rows : columns], inner_b = b->dims[flip_b ? columns : rows];
  REQUIRE(inner_a == inner_b, "the inner sizes %" PRId64 " and %" PRId64 " differ", inner_a,
          inner_b);
  sp_type want = *a;
  want.dims[rows] = a->dims[flip_a ? columns : rows];
  want.dims[columns] = b->dims[flip_b ? rows : columns];
  return check_result(instr, &want);
}

const sp_instr_rule sp_arithmetic_rules[SP_OPCODE_COUNT] = {
    [SP_OP_CONSTANT] = {0, check_constant},
    [SP_OP_IOTA] = {0, check_iota},
    [SP_OP_APPLY] = {ANY_NUMBER, check_apply},
    [SP_OP_CONVERT] = {1, check_convert},
    [SP_OP_REDUCE] = {1, check_reduce},
    [SP_OP_ARGREDUCE] = {1, check_argreduce},
    [SP_OP_SCAN] = {1, check_scan},
    [SP_OP_ARGSORT] = {1, check_argsort},
    [SP_OP_PHILOX] = {2, check_philox},
    [SP_OP_DOT] = {2, check_dot},
};
