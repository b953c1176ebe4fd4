// Instructions that move elements.
#include "ir/rules/rules.h"

// The result has the element type and the rank of the first operand.
static sp_status *check_like_operand(const sp_instr *instr) {
  REQUIRE(instr->type.rank == operand(instr, 0)->rank, "the result %s must have rank %d",
          sp_type_text(&instr->type).text, operand(instr, 0)->rank);
  return check_result_sizes(instr, operand(instr, 0)->dtype, &instr->type);
}

static sp_status *append_axes(sp_type *type, const sp_type *from, int first, int end) {
  REQUIRE(type->rank + end - first <= SP_MAX_RANK, "it needs more than %d axes", SP_MAX_RANK);
  for (int axis = first; axis < end; axis++) type->dims[type->rank++] = from->dims[axis];
  return NULL;
}

static sp_status *check_bitcast(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *y = &instr->type;
  REQUIRE(sp_dtype_in(x->dtype, SP_PLAIN) && sp_dtype_in(y->dtype, SP_NUMBERS),
          "it cannot become %s; only numbers share their bits", sp_type_text(y).text);
  REQUIRE(sp_type_bytes(x) == sp_type_bytes(y), "it has %zu bytes, but %s has %zu",
          sp_type_bytes(x), sp_type_text(y).text, sp_type_bytes(y));
  return NULL;
}

static sp_status *check_reshape(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *y = &instr->type;
  REQUIRE(sp_type_elements(x) == sp_type_elements(y),
          "it has %" PRId64 " elements, but %s has %" PRId64, sp_type_elements(x),
          sp_type_text(y).text, sp_type_elements(y));
  return check_same_dtype(x, y);
}

static sp_status *check_broadcast(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *y = &instr->type;
  const int *map = instr->attrs.map;
  REQUIRE(x->rank <= y->rank, "it has more axes than %s", sp_type_text(y).text);
  for (int axis = 0; axis < x->rank; axis++) {
    SP_TRY(check_axis(map[axis], y));
    REQUIRE(!axis || map[axis] > map[axis - 1], "the axes must keep their order");
    REQUIRE(x->dims[axis] == 1 || x->dims[axis] == y->dims[map[axis]],
            "axis %d does not fit axis %d of %s", axis, map[axis], sp_type_text(y).text);
  }
  return check_same_dtype(x, y);
}

static sp_status *check_transpose(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  sp_type want = *x;
  sp_axes seen = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    int from = instr->attrs.map[axis];
    SP_TRY(check_axis(from, x));
    REQUIRE(!(seen >> from & 1), "the order names axis %d more than once", from);
    seen |= 1u << from;
    want.dims[axis] = x->dims[from];
  }
  return check_result(instr, &want);
}

static sp_status *check_slice(const sp_instr *instr) {
  SP_TRY(check_like_operand(instr));
  for (int axis = 0; axis < instr->type.rank; axis++) {
    int64_t start = instr->attrs.lattice.start[axis], step = instr->attrs.lattice.step[axis];
    int64_t count = instr->type.dims[axis];
    REQUIRE(step >= 1, "the step %" PRId64 " along axis %d is not positive", step, axis);
    REQUIRE(start >= 0 && extent_of(count, step) <= operand(instr, 0)->dims[axis] - start,
            "%" PRId64 " elements from index %" PRId64 " in steps of %" PRId64
            " do not fit axis %d",
            count, start, step, axis);
  }
  return NULL;
}

static sp_status *check_reverse(const sp_instr *instr) {
  SP_TRY(check_axes(instr->attrs.axes, operand(instr, 0)));
  return check_result(instr, operand(instr, 0));
}

static sp_status *check_concat(const sp_instr *instr) {
  REQUIRE(instr->operand_count > 0, "it needs at least one part");
  int axis = instr->attrs.axis;
  const sp_type *first = operand(instr, 0);
  sp_type want = *first;
  SP_TRY(check_axis(axis, first));
  for (int i = 1; i < instr->operand_count; i++) {
    const sp_type *part = operand(instr, i);
    SP_TRY(check_same_dtype(first, part));
    REQUIRE(part->rank == first->rank && same_span(first, part, 0, axis) &&
                same_span(first, part, axis + 1, first->rank),
            "part %d is %s, but may differ from the first only along axis %d", i,
            sp_type_text(part).text, axis);
    want.dims[axis] = sp_saturating_add(want.dims[axis], part->dims[axis]);
  }
  return check_result(instr, &want);
}

static sp_status *check_pad(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  SP_TRY(check_same_dtype(x, operand(instr, 1)));
  REQUIRE(operand(instr, 1)->rank == 0, "the fill must be a scalar");
  SP_TRY(check_like_operand(instr));
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t start = instr->attrs.lattice.start[axis], step = instr->attrs.lattice.step[axis];
    REQUIRE(step >= 1, "the padding between elements of axis %d is negative", axis);
    REQUIRE(start >= -SP_MAX_ELEMENTS && start <= SP_MAX_ELEMENTS && step <= SP_MAX_ELEMENTS &&
                extent_of(x->dims[axis], step) <= SP_MAX_ELEMENTS,
            "the padding of axis %d is beyond the limit of 2^40", axis);
  }
  return NULL;
}

static sp_status *check_dynamic_box(const sp_type *x, const sp_type *box, const sp_type *starts) {
  SP_TRY(check_same_dtype(x, box));
  REQUIRE(sp_dtype_in(starts->dtype, SP_INTEGERS) && starts->rank == 1 &&
              starts->dims[0] == x->rank,
          "the starts must be a vector of %d integers", x->rank);
  bool fits = box->rank == x->rank;
  for (int axis = 0; fits && axis < x->rank; axis++) fits = box->dims[axis] <= x->dims[axis];
  REQUIRE(fits, "%s does not fit inside %s", sp_type_text(box).text, sp_type_text(x).text);
  return NULL;
}

static sp_status *check_dynamic_slice(const sp_instr *instr) {
  return check_dynamic_box(operand(instr, 0), &instr->type, operand(instr, 1));
}

static sp_status *check_dynamic_update_slice(const sp_instr *instr) {
  SP_TRY(check_dynamic_box(operand(instr, 0), operand(instr, 1), operand(instr, 2)));
  return check_result(instr, operand(instr, 0));
}

// `indices` address axes of x from `axis` on; *end is the axis after those.
static sp_status *check_indices(const sp_type *x, const sp_type *indices, int axis, int *end) {
  REQUIRE(sp_dtype_in(indices->dtype, SP_INTEGERS), "the indices must be integers");
  REQUIRE(indices->rank >= 1, "the indices must have at least one axis");
  int64_t depth = indices->dims[indices->rank - 1];
  REQUIRE(axis >= 0 && axis + depth <= x->rank, "%s has no %" PRId64 " axes to index from axis %d",
          sp_type_text(x).text, depth, axis);
  *end = axis + (int)depth;
  return NULL;
}

static sp_status *check_gather(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *indices = operand(instr, 1);
  int axis = instr->attrs.axis, batch_rank = instr->attrs.batch_rank, end = 0;
  SP_TRY(check_indices(x, indices, axis, &end));
  REQUIRE(batch_rank >= 0 && batch_rank <= axis && batch_rank < indices->rank,
          "there cannot be %d batch axes when indexing axis %d", batch_rank, axis);
  REQUIRE(same_span(x, indices, 0, batch_rank), "the first %d axes must be equal", batch_rank);
  sp_type want = {x->dtype};
  SP_TRY(append_axes(&want, x, 0, axis));
  SP_TRY(append_axes(&want, indices, batch_rank, indices->rank - 1));
  SP_TRY(append_axes(&want, x, end, x->rank));
  SP_TRY(check_result(instr, &want));
  REQUIRE(sp_type_span(x, axis, end) || !sp_type_elements(&want),
          "no index is in range, because an indexed axis is empty");
  return NULL;
}

static sp_status *check_scatter(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *indices = operand(instr, 1);
  int end = 0;
  SP_TRY(check_indices(x, indices, 0, &end));
  sp_type updates = {x->dtype};
  SP_TRY(append_axes(&updates, indices, 0, indices->rank - 1));
  SP_TRY(append_axes(&updates, x, end, x->rank));
  REQUIRE(sp_same_type(operand(instr, 2), &updates), "the updates must be %s",
          sp_type_text(&updates).text);
  SP_TRY(check_combiner(instr->attrs.function, x->dtype));
  return check_result(instr, x);
}

const sp_instr_rule sp_movement_rules[SP_OPCODE_COUNT] = {
    [SP_OP_BITCAST] = {1, check_bitcast},
    [SP_OP_RESHAPE] = {1, check_reshape},
    [SP_OP_BROADCAST] = {1, check_broadcast},
    [SP_OP_TRANSPOSE] = {1, check_transpose},
    [SP_OP_SLICE] = {1, check_slice},
    [SP_OP_REVERSE] = {1, check_reverse},
    [SP_OP_CONCAT] = {ANY_NUMBER, check_concat},
    [SP_OP_PAD] = {2, check_pad},
    [SP_OP_DYNAMIC_SLICE] = {2, check_dynamic_slice},
    [SP_OP_DYNAMIC_UPDATE_SLICE] = {3, check_dynamic_update_slice},
    [SP_OP_GATHER] = {2, check_gather},
    [SP_OP_SCATTER] = {3, check_scatter},
};
