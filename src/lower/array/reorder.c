// Ops that permute or repeat the elements of one tensor.
#include "lower/array/indices.h"
#include "lower/array/tables.h"

enum { PLAIN, CONJUGATE };

static void lower_transpose(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const int64_t *listed = sp_int_list_input(call, 1, x->type.rank, "the permutation");
  if (!listed) return;
  int order[SP_MAX_RANK] = {0};
  sp_axes seen = 0;
  for (int i = 0; i < x->type.rank; i++) {
    order[i] = sp_checked_axis(b, listed[i], x->type.rank);
    sp_require(b, !(seen >> order[i] & 1), "the permutation names axis %d twice", order[i]);
    seen |= 1U << order[i];
  }
  if (sp_variant(call) == CONJUGATE && sp_dtype_in(x->type.dtype, SP_COMPLEX))
    x = sp_binary(b, SP_FN_COMPLEX, sp_unary(b, SP_FN_REAL, x),
                  sp_unary(b, SP_FN_NEG, sp_unary(b, SP_FN_IMAG, x)));
  sp_set_output(call, 0, sp_transpose(b, x, order));
}

static void check_permutation(sp_builder *b, sp_ints list) {
  bool *seen = SP_SCRATCH(b, bool, list.count);
  for (int64_t i = 0; seen && i < list.count; i++) {
    int64_t place = list.at[i];
    if (place < 0 || place >= list.count || seen[place]) {
      sp_fail(b, SP_INVALID_ARGUMENT,
              "the input is no permutation: %" PRId64 " is repeated or out of range", place);
      return;
    }
    seen[place] = true;
  }
}

static void lower_invert_permutation(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_rank(b, x, 1, "the permutation")) return;
  if (sp_is_constant(x)) check_permutation(b, sp_ints_input(call, 0));
  sp_value places = sp_iota(b, &x->type, 0);
  sp_set_output(call, 0, sp_put(b, SP_FN_REPLACE, sp_blank(b, &x->type), x, places));
}

// ---- Reversing and rolling ----

static void lower_reverse(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_dims(b, sp_input(call, 1), &SP_TYPE(SP_BOOL, x->type.rank), "dims")) return;
  const sp_tensor *flags = sp_require_constant(b, sp_input(call, 1), "dims");
  if (!flags) return;
  sp_axes axes = 0;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (sp_tensor_int(flags, axis)) axes |= 1U << axis;
  sp_set_output(call, 0, sp_reverse(b, x, axes));
}

static void lower_reverse_v2(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_ints listed = sp_ints_input(call, 1);
  sp_axes axes = 0;
  for (int64_t i = 0; i < listed.count && x->type.rank > 0; i++) {
    int axis = sp_checked_axis(b, listed.at[i], x->type.rank);
    if (!sp_require(b, !(axes >> axis & 1), "axis %d is named twice", axis)) return;
    axes |= 1U << axis;
  }
  sp_set_output(call, 0, sp_reverse(b, x, axes));
}

static void lower_reverse_sequence(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), lengths = sp_indices_input(call, 1);
  int batch = sp_checked_axis(b, sp_attr_int(call->node, "batch_dim"), x->type.rank);
  int time = sp_checked_axis(b, sp_attr_int(call->node, "seq_dim"), x->type.rank);
  if (!sp_require(b, batch != time, "batch_dim and seq_dim are both %d", batch) ||
      !sp_require_dims(b, lengths, &SP_TYPE(SP_I64, x->type.dims[batch]), "seq_lengths"))
    return;
  sp_check_indices(call, lengths, 0, x->type.dims[time] + 1, "seq_lengths");

  sp_value steps = sp_count_up(b, lengths->type.dtype, x->type.dims[time]);
  sp_value last = sp_insert_axis(b, sp_sub(b, lengths, sp_int_like(b, lengths, 1)), 1);
  sp_value sources = sp_select(b, sp_less_equal(b, steps, last), sp_sub(b, last, steps), steps);
  sp_value y = sp_take(b, sp_move_axis(b, x, batch, 0), sources, time + (time < batch), 1);
  sp_set_output(call, 0, sp_move_axis(b, y, 0, batch));
}

// `shift` is an int64 scalar from 0 to the size of the axis.
static sp_value roll_axis(sp_builder *b, sp_value x, int axis, sp_value shift) {
  int64_t size = x->type.dims[axis];
  if (!sp_is_constant(shift)) {
    sp_value period = sp_int_scalar(b, SP_I64, size);
    sp_value sources = sp_add(b, sp_count_up(b, SP_I64, size), sp_sub(b, period, shift));
    return sp_take(b, x, sp_binary(b, SP_FN_REM, sources, period), axis, 0);
  }
  const sp_tensor *known = sp_require_constant(b, shift, "the shift");
  int64_t wrapped = known ? sp_tensor_int(known, 0) : 0;
  if (!wrapped) return x;
  sp_value parts[] = {sp_slice_axis(b, x, axis, size - wrapped, wrapped),
                      sp_slice_axis(b, x, axis, 0, size - wrapped)};
  return sp_concat(b, parts, SP_LENGTH(parts), axis);
}

static void lower_roll(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), shifts = sp_indices_input(call, 1);
  if (!sp_require_min_rank(b, x, 1, "the input") ||
      !sp_require_dims(b, shifts, &sp_input(call, 2)->type, "the shift"))
    return;
  sp_ints listed = sp_ints_input(call, 2);
  shifts = sp_reshape(b, sp_convert(b, shifts, SP_I64), &SP_TYPE(SP_I64, listed.count));

  // An axis may be named several times, and its shifts add up.
  sp_value totals[SP_MAX_RANK] = {0};
  for (int64_t i = 0; i < listed.count && !sp_failed(b); i++) {
    int axis = sp_checked_axis(b, listed.at[i], x->type.rank);
    if (x->type.dims[axis] == 0) continue;
    sp_value period = sp_int_scalar(b, SP_I64, x->type.dims[axis]);
    sp_value shift = sp_remove_axis(b, sp_slice_axis(b, shifts, 0, i, 1), 0);
    shift = sp_add(b, sp_binary(b, SP_FN_REM, shift, period), period);
    if (totals[axis]) shift = sp_add(b, shift, totals[axis]);
    totals[axis] = sp_binary(b, SP_FN_REM, shift, period);
  }
  for (int axis = 0; axis < x->type.rank; axis++)
    if (totals[axis]) x = roll_axis(b, x, axis, totals[axis]);
  sp_set_output(call, 0, x);
}

// ---- Repeating ----

static void lower_broadcast_to(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_type shape = sp_shape_input(call, 1, x->type.dtype);
  sp_set_output(call, 0, sp_broadcast_to(b, x, &shape));
}

static sp_value repeat_axis(sp_builder *b, sp_value x, int axis, int64_t times) {
  sp_type shape = x->type;
  sp_type copies = SP_TYPE(shape.dtype, sp_type_span(&shape, 0, axis), 1,
                           sp_type_span(&shape, axis, shape.rank));
  x = sp_reshape(b, x, &copies);
  copies.dims[1] = times;
  shape.dims[axis] *= times;
  return sp_reshape(b, sp_broadcast_to(b, x, &copies), &shape);
}

static void lower_tile(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_type shape = x->type;
  const int64_t *times = sp_int_list_input(call, 1, shape.rank, "multiples");
  if (!times) return;
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_require(b, times[axis] >= 0, "multiples[%d] is negative", axis);
    sp_set_dim(b, &shape, axis, sp_saturating_mul(shape.dims[axis], times[axis]));
  }
  // Axes of size 1 are left to the last broadcast, which costs nothing.
  for (int axis = x->type.rank - 1; axis >= 0 && !sp_failed(b); axis--)
    if (x->type.dims[axis] > 1 && times[axis] != 1) x = repeat_axis(b, x, axis, times[axis]);
  sp_set_output(call, 0, sp_broadcast_to(b, x, &shape));
}

const sp_op sp_reorder_ops[] = {
    {"Transpose", lower_transpose, PLAIN},
    {"ConjugateTranspose", lower_transpose, CONJUGATE},
    {"InvertPermutation", lower_invert_permutation},
    {"Reverse", lower_reverse},
    {"ReverseV2", lower_reverse_v2},
    {"ReverseSequence", lower_reverse_sequence},
    {"Roll", lower_roll},
    {"BroadcastTo", lower_broadcast_to},
    {"Tile", lower_tile},
    {0},
};
