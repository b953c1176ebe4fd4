// The builder's function for each instruction. Each works out a result type without trusting its
// arguments, and leaves every judgement to the verifier.
#include "base/numbers.h"
#include "ir/builder.h"

// EMIT(b, opcode, type, (operands...), attributes...)
#define OPERANDS(...)                                                                              \
  .operands = (sp_value[]){__VA_ARGS__},                                                           \
  .operand_count = (int)(sizeof((sp_value[]){__VA_ARGS__}) / sizeof(sp_value))
#define EMIT(b, opcode, result, operands, ...)                                                     \
  sp_emit(b, &(sp_instr){.op = opcode, .type = result, OPERANDS operands, .attrs = {__VA_ARGS__}})

static bool has_axis(const sp_type *type, int axis) { return axis >= 0 && axis < type->rank; }

static sp_type without_axes(const sp_type *type, sp_axes axes) {
  sp_type kept = SP_SCALAR(type->dtype);
  for (int axis = 0; axis < type->rank; axis++)
    if (!(axes >> axis & 1)) kept.dims[kept.rank++] = type->dims[axis];
  return kept;
}

// ---- Constants ----

sp_value sp_constant(sp_builder *b, sp_tensor *tensor) {
  if (!tensor) return sp_fail(b, SP_INTERNAL, "a constant has no value");
  return sp_emit(b, &(sp_instr){.op = SP_OP_CONSTANT, .type = tensor->type, .value = tensor});
}

// Consumes the status and the tensor.
static sp_value take_constant(sp_builder *b, sp_status *status, sp_tensor *tensor) {
  sp_value constant = status ? sp_fail_with(b, status) : sp_constant(b, tensor);
  sp_tensor_release(tensor);
  return constant;
}

sp_value sp_constant_from(sp_builder *b, const sp_type *type, const void *data) {
  if (sp_failed(b)) return sp_fail_with(b, NULL);
  sp_tensor *tensor = NULL;
  sp_status *status = sp_tensor_create_from(type, data, &tensor);
  return take_constant(b, status, tensor);
}

static bool require_plain(sp_builder *b, sp_dtype dtype) {
  return sp_require(b, sp_dtype_in(dtype, SP_PLAIN), "a number is needed, but the type is %s",
                    sp_dtype_name(dtype));
}

sp_value sp_scalar(sp_builder *b, sp_dtype dtype, double value) {
  _Alignas(8) char element[8] = {0};
  if (require_plain(b, dtype)) sp_store_real(dtype, value, element);
  return sp_constant_from(b, &SP_SCALAR(dtype), element);
}

sp_value sp_int_scalar(sp_builder *b, sp_dtype dtype, int64_t value) {
  _Alignas(8) char element[8] = {0};
  if (require_plain(b, dtype)) sp_store_int(dtype, value, element);
  return sp_constant_from(b, &SP_SCALAR(dtype), element);
}

sp_value sp_int_vector(sp_builder *b, sp_dtype dtype, int64_t count, const int64_t *values) {
  if (!require_plain(b, dtype)) return sp_fail_with(b, NULL);
  sp_tensor *tensor = NULL;
  sp_status *status = sp_tensor_create(&SP_TYPE(dtype, count), &tensor);
  for (int64_t i = 0; !status && i < count; i++)
    sp_store_int(dtype, values[i], (char *)tensor->data + (size_t)i * sp_dtype_size(dtype));
  return take_constant(b, status, tensor);
}

sp_value sp_full(sp_builder *b, const sp_type *type, double value) {
  return sp_broadcast_to(b, sp_scalar(b, type->dtype, value), type);
}

sp_value sp_full_like(sp_builder *b, sp_value like, double value) {
  return sp_full(b, &like->type, value);
}

sp_value sp_iota(sp_builder *b, const sp_type *type, int axis) {
  if (type->rank == 1 || !has_axis(type, axis) || type->rank > SP_MAX_RANK)
    return sp_emit(b, &(sp_instr){.op = SP_OP_IOTA, .type = *type, .attrs.axis = axis});
  // As a broadcast it costs one row of memory, and fuses into its users.
  return sp_broadcast_in(b, sp_iota(b, &SP_TYPE(type->dtype, type->dims[axis]), 0), type, &axis);
}

// ---- Elementwise ----

sp_type sp_broadcast_types(sp_builder *b, const sp_type *x, const sp_type *y) {
  const sp_type *longer = x->rank >= y->rank ? x : y, *shorter = longer == x ? y : x;
  sp_type both = sp_retyped(longer, x->dtype);
  int64_t *aligned = both.dims + (longer->rank - shorter->rank);
  for (int axis = 0; axis < shorter->rank; axis++) {
    if (aligned[axis] == 1) aligned[axis] = shorter->dims[axis];
    else if (shorter->dims[axis] != 1 && shorter->dims[axis] != aligned[axis])
      sp_fail(b, SP_INVALID_ARGUMENT, "incompatible shapes: %s and %s do not broadcast",
              sp_type_text(x).text, sp_type_text(y).text);
  }
  if (!sp_failed(b)) sp_fail_with(b, sp_type_check(&both));
  return sp_failed(b) ? SP_SCALAR(x->dtype) : both;
}

static sp_value apply(sp_builder *b, sp_function function, sp_value *operands, int count) {
  sp_instr instr = {.op = SP_OP_APPLY, .type = operands[0]->type, .attrs.function = function};
  for (int i = 1; i < count; i++)
    if (!sp_same_dims(&instr.type, &operands[i]->type))
      instr.type = sp_broadcast_types(b, &instr.type, &operands[i]->type);
  for (int i = 0; i < count; i++) operands[i] = sp_broadcast_to(b, operands[i], &instr.type);

  sp_dtype dtype = operands[count - 1]->type.dtype;
  instr.type.dtype = sp_function_result(function, dtype);
  if (!instr.type.dtype)
    return sp_fail(b, SP_INVALID_ARGUMENT, "%s is not defined for %s", sp_function_name(function),
                   sp_dtype_name(dtype));
  instr.operands = operands;
  instr.operand_count = count;
  return sp_emit(b, &instr);
}

sp_value sp_unary(sp_builder *b, sp_function function, sp_value x) {
  return apply(b, function, &x, 1);
}

sp_value sp_binary(sp_builder *b, sp_function function, sp_value x, sp_value y) {
  return apply(b, function, (sp_value[]){x, y}, 2);
}

sp_value sp_select(sp_builder *b, sp_value condition, sp_value yes, sp_value no) {
  return apply(b, SP_FN_SELECT, (sp_value[]){condition, yes, no}, 3);
}

sp_value sp_convert(sp_builder *b, sp_value x, sp_dtype dtype) {
  if (x->type.dtype == dtype && !sp_failed(b)) return x;
  return EMIT(b, SP_OP_CONVERT, sp_retyped(&x->type, dtype), (x), 0);
}

// ---- Moving elements ----

sp_value sp_reshape(sp_builder *b, sp_value x, const sp_type *shape) {
  return EMIT(b, SP_OP_RESHAPE, sp_retyped(shape, x->type.dtype), (x), 0);
}

sp_value sp_bitcast(sp_builder *b, sp_value x, const sp_type *type) {
  return EMIT(b, SP_OP_BITCAST, *type, (x), 0);
}

static sp_instr unary_model(sp_opcode op, sp_value *x) {
  return (sp_instr){.op = op, .type = (*x)->type, .operands = x, .operand_count = 1};
}

sp_value sp_broadcast_in(sp_builder *b, sp_value x, const sp_type *shape, const int *map) {
  if (sp_failed(b)) return sp_fail_with(b, NULL);
  sp_instr instr = unary_model(SP_OP_BROADCAST, &x);
  instr.type = sp_retyped(shape, x->type.dtype);
  for (int axis = 0; axis < x->type.rank; axis++) instr.attrs.map[axis] = map[axis];
  return sp_emit(b, &instr);
}

sp_value sp_broadcast_to(sp_builder *b, sp_value x, const sp_type *shape) {
  if (sp_same_dims(&x->type, shape) && !sp_failed(b)) return x;
  if (x->type.rank > shape->rank)
    return sp_fail(b, SP_INVALID_ARGUMENT, "cannot broadcast %s to the lower rank %d",
                   sp_type_text(&x->type).text, shape->rank);
  int map[SP_MAX_RANK];
  for (int axis = 0; axis < SP_MAX_RANK; axis++) map[axis] = shape->rank - x->type.rank + axis;
  return sp_broadcast_in(b, x, shape, map);
}

sp_value sp_transpose(sp_builder *b, sp_value x, const int *order) {
  sp_instr instr = unary_model(SP_OP_TRANSPOSE, &x);
  for (int axis = 0; axis < x->type.rank && !sp_failed(b); axis++) {
    instr.attrs.map[axis] = order[axis];
    if (has_axis(&x->type, order[axis])) instr.type.dims[axis] = x->type.dims[order[axis]];
  }
  return sp_emit(b, &instr);
}

sp_value sp_slice(sp_builder *b, sp_value x, const int64_t *start, const int64_t *size,
                  const int64_t *step) {
  sp_instr instr = unary_model(SP_OP_SLICE, &x);
  for (int axis = 0; axis < x->type.rank && !sp_failed(b); axis++) {
    instr.type.dims[axis] = size[axis];
    instr.attrs.lattice.start[axis] = start[axis];
    instr.attrs.lattice.step[axis] = step ? step[axis] : 1;
  }
  return sp_emit(b, &instr);
}

sp_value sp_slice_axis(sp_builder *b, sp_value x, int axis, int64_t start, int64_t size) {
  if (!has_axis(&x->type, axis))
    return sp_fail(b, SP_INVALID_ARGUMENT, "%s has no axis %d", sp_type_text(&x->type).text, axis);
  int64_t starts[SP_MAX_RANK] = {0};
  sp_type part = x->type;
  starts[axis] = start;
  part.dims[axis] = size;
  return sp_slice(b, x, starts, part.dims, NULL);
}

sp_value sp_reverse(sp_builder *b, sp_value x, sp_axes axes) {
  return EMIT(b, SP_OP_REVERSE, x->type, (x), .axes = axes);
}

sp_value sp_concat(sp_builder *b, const sp_value *parts, int count, int axis) {
  if (!sp_require(b, count > 0, "there is nothing to concatenate")) return sp_fail_with(b, NULL);
  sp_instr instr = unary_model(SP_OP_CONCAT, (sp_value *)parts);
  instr.operand_count = count;
  instr.attrs.axis = axis;
  for (int i = 1; i < count && has_axis(&instr.type, axis); i++)
    if (has_axis(&parts[i]->type, axis))
      instr.type.dims[axis] = sp_saturating_add(instr.type.dims[axis], parts[i]->type.dims[axis]);
  return sp_emit(b, &instr);
}

sp_value sp_pad(sp_builder *b, sp_value x, sp_value fill, const int64_t *low, const int64_t *high,
                const int64_t *interior) {
  sp_instr instr = {.op = SP_OP_PAD, .type = x->type, OPERANDS(x, fill)};
  for (int axis = 0; axis < x->type.rank && !sp_failed(b); axis++) {
    int64_t size = x->type.dims[axis], step = interior ? sp_saturating_add(interior[axis], 1) : 1;
    int64_t spread = size ? sp_saturating_add(sp_saturating_mul(size - 1, step), 1) : 0;
    instr.type.dims[axis] = sp_saturating_add(sp_saturating_add(low[axis], high[axis]), spread);
    instr.attrs.lattice.start[axis] = low[axis];
    instr.attrs.lattice.step[axis] = step;
  }
  return sp_emit(b, &instr);
}

sp_value sp_dynamic_slice(sp_builder *b, sp_value x, sp_value starts, const int64_t *size) {
  sp_type type = x->type;
  for (int axis = 0; axis < type.rank && !sp_failed(b); axis++) type.dims[axis] = size[axis];
  return EMIT(b, SP_OP_DYNAMIC_SLICE, type, (x, starts), 0);
}

sp_value sp_dynamic_update_slice(sp_builder *b, sp_value x, sp_value update, sp_value starts) {
  return EMIT(b, SP_OP_DYNAMIC_UPDATE_SLICE, x->type, (x, update, starts), 0);
}

sp_value sp_gather(sp_builder *b, sp_value x, sp_value indices, int axis, int batch_rank) {
  const sp_type *source = &x->type, *points = &indices->type;
  int64_t depth = points->rank ? points->dims[points->rank - 1] : -1;
  if (batch_rank < 0 || batch_rank >= points->rank || axis < batch_rank ||
      axis + depth > source->rank)
    return sp_fail(b, SP_INVALID_ARGUMENT, "%s cannot index %s from axis %d with %d batch axes",
                   sp_type_text(points).text, sp_type_text(source).text, axis, batch_rank);
  int64_t dims[2 * SP_MAX_RANK];
  int rank = 0;
  for (int i = 0; i < axis; i++) dims[rank++] = source->dims[i];
  for (int i = batch_rank; i < points->rank - 1; i++) dims[rank++] = points->dims[i];
  for (int64_t i = axis + depth; i < source->rank; i++) dims[rank++] = source->dims[i];
  sp_type type = {0};
  sp_fail_with(b, sp_type_make(source->dtype, rank, dims, &type));
  return EMIT(b, SP_OP_GATHER, type, (x, indices), .axis = axis, .batch_rank = batch_rank);
}

sp_value sp_scatter(sp_builder *b, sp_function combine, sp_value x, sp_value indices,
                    sp_value updates) {
  return EMIT(b, SP_OP_SCATTER, x->type, (x, indices, updates), .function = combine);
}

// ---- Combining elements ----

sp_value sp_reduce(sp_builder *b, sp_function combine, sp_value x, sp_axes axes) {
  return EMIT(b, SP_OP_REDUCE, without_axes(&x->type, axes), (x), .function = combine,
              .axes = axes);
}

sp_value sp_argreduce(sp_builder *b, sp_function combine, sp_value x, int axis, sp_dtype index) {
  sp_type kept = without_axes(&x->type, has_axis(&x->type, axis) ? 1U << axis : 0);
  return EMIT(b, SP_OP_ARGREDUCE, sp_retyped(&kept, index), (x), .function = combine, .axis = axis);
}

sp_value sp_scan(sp_builder *b, sp_function combine, sp_value x, int axis, bool backwards) {
  return EMIT(b, SP_OP_SCAN, x->type, (x), .function = combine, .axis = axis,
              .backwards = backwards);
}

sp_value sp_argsort(sp_builder *b, sp_value x, bool descending) {
  return EMIT(b, SP_OP_ARGSORT, sp_retyped(&x->type, SP_I32), (x), .backwards = descending);
}

sp_value sp_philox(sp_builder *b, sp_value key, sp_value counter, int64_t blocks) {
  return EMIT(b, SP_OP_PHILOX, SP_TYPE(SP_U32, blocks, 4), (key, counter), 0);
}

static bool rounds(const sp_builder *b, sp_value x) {
  return b->rounds_products && x->type.dtype == SP_F32;
}

sp_value sp_dot(sp_builder *b, sp_value x, sp_value y, bool transpose_x, bool transpose_y) {
  sp_type type = x->type;
  if (type.rank >= 2 && type.rank == y->type.rank) {
    type.dims[type.rank - 2] = x->type.dims[type.rank - 2 + transpose_x];
    type.dims[type.rank - 1] = y->type.dims[type.rank - 1 - transpose_y];
  }
  return EMIT(b, SP_OP_DOT, type, (x, y), .transpose_a = transpose_x, .transpose_b = transpose_y,
              .rounds = rounds(b, x));
}

// `window` without whatever lies beyond x's spatial axes.
static sp_window trimmed(const sp_window *window, sp_value x) {
  sp_window used = {0};
  for (int axis = 0; axis < x->type.rank - 2 && axis < SP_MAX_SPATIAL; axis++) {
    used.size[axis] = window->size[axis];
    used.stride[axis] = window->stride[axis];
    used.dilation[axis] = window->dilation[axis];
    used.pad[axis] = window->pad[axis];
  }
  return used;
}

static sp_type with_spatial_sizes(sp_value x, const int64_t *out) {
  sp_type type = x->type;
  for (int axis = 0; axis < type.rank - 2 && axis < SP_MAX_SPATIAL; axis++)
    type.dims[1 + axis] = out[axis];
  return type;
}

sp_value sp_conv(sp_builder *b, sp_value x, sp_value filter, const sp_window *window,
                 int64_t groups, const int64_t *out) {
  sp_type type = with_spatial_sizes(x, out);
  if (type.rank && type.rank == filter->type.rank)
    type.dims[type.rank - 1] = filter->type.dims[type.rank - 1];
  return EMIT(b, SP_OP_CONV, type, (x, filter), .window = trimmed(window, x),
              .feature_groups = groups, .rounds = rounds(b, x));
}

sp_value sp_conv_input_grad(sp_builder *b, sp_value dy, sp_value filter, const sp_window *window,
                            int64_t groups, const sp_type *x_shape) {
  return EMIT(b, SP_OP_CONV_INPUT_GRAD, sp_retyped(x_shape, dy->type.dtype), (dy, filter),
              .window = trimmed(window, dy), .feature_groups = groups, .rounds = rounds(b, dy));
}

sp_value sp_conv_filter_grad(sp_builder *b, sp_value x, sp_value dy, const sp_window *window,
                             int64_t groups, const sp_type *filter_shape) {
  return EMIT(b, SP_OP_CONV_FILTER_GRAD, sp_retyped(filter_shape, x->type.dtype), (x, dy),
              .window = trimmed(window, x), .feature_groups = groups, .rounds = rounds(b, x));
}

sp_value sp_pool_windows(sp_builder *b, sp_function combine, sp_value x, const sp_window *window,
                         const int64_t *out) {
  return EMIT(b, SP_OP_POOL, with_spatial_sizes(x, out), (x), .function = combine,
              .window = trimmed(window, x));
}

sp_value sp_sum_pool_grad(sp_builder *b, sp_value dy, const sp_window *window,
                          const sp_type *x_shape) {
  return EMIT(b, SP_OP_POOL_GRAD, sp_retyped(x_shape, dy->type.dtype), (dy), .function = SP_FN_ADD,
              .window = trimmed(window, dy));
}

sp_value sp_max_pool_grad(sp_builder *b, sp_value dy, sp_value x, const sp_window *window) {
  return EMIT(b, SP_OP_POOL_GRAD, x->type, (dy, x), .function = SP_FN_MAX,
              .window = trimmed(window, x));
}

// ---- Replicas ----

sp_value sp_replica_id(sp_builder *b) {
  return sp_emit(b, &(sp_instr){.op = SP_OP_REPLICA_ID, .type = SP_SCALAR(SP_I32)});
}

static sp_type joined(sp_type type, int axis, sp_groups groups) {
  if (has_axis(&type, axis)) type.dims[axis] = sp_saturating_mul(type.dims[axis], groups.size);
  return type;
}

static sp_type divided(sp_type type, int axis, sp_groups groups) {
  if (has_axis(&type, axis) && groups.size > 0) type.dims[axis] /= groups.size;
  return type;
}

sp_value sp_all_reduce(sp_builder *b, sp_function combine, sp_value x, sp_groups groups) {
  return EMIT(b, SP_OP_ALL_REDUCE, x->type, (x), .function = combine, .groups = groups);
}

sp_value sp_all_gather(sp_builder *b, sp_value x, int axis, sp_groups groups) {
  return EMIT(b, SP_OP_ALL_GATHER, joined(x->type, axis, groups), (x), .axis = axis,
              .groups = groups);
}

sp_value sp_reduce_scatter(sp_builder *b, sp_function combine, sp_value x, int axis,
                           sp_groups groups) {
  return EMIT(b, SP_OP_REDUCE_SCATTER, divided(x->type, axis, groups), (x), .function = combine,
              .axis = axis, .groups = groups);
}

sp_value sp_all_to_all(sp_builder *b, sp_value x, int split_axis, int concat_axis,
                       sp_groups groups) {
  sp_type type = joined(divided(x->type, split_axis, groups), concat_axis, groups);
  return EMIT(b, SP_OP_ALL_TO_ALL, type, (x), .axis = split_axis, .concat_axis = concat_axis,
              .groups = groups);
}

sp_value sp_permute(sp_builder *b, sp_value x, sp_groups pairs) {
  return EMIT(b, SP_OP_PERMUTE, x->type, (x), .groups = pairs);
}

sp_value sp_call_host(sp_builder *b, int site, bool has_effect, const sp_value *operands, int count,
                      const sp_type *result) {
  return sp_emit(b, &(sp_instr){.op = SP_OP_HOST_CALL,
                                .type = *result,
                                .operands = (sp_value *)operands,
                                .operand_count = count,
                                .attrs = {.index = site, .has_effect = has_effect}});
}
