// Moving elements by fixed patterns.
#include "base/numbers.h"
#include "stablehlo/ops.h"

static sp_label axis_array(const int *axes, int count) {
  int64_t wide[SP_MAX_RANK];
  for (int i = 0; i < count; i++) wide[i] = axes[i];
  return sp_hlo_array(wide, count);
}

sp_label sp_hlo_axes(sp_axes axes) {
  int listed[SP_MAX_RANK], count = 0;
  for (int axis = 0; axis < SP_MAX_RANK; axis++)
    if (axes >> axis & 1) listed[count++] = axis;
  return axis_array(listed, count);
}

sp_hlo sp_hlo_iota(sp_hlo_writer *w, const sp_type *type, int axis) {
  // Counting in a narrower type would overflow or round.
  sp_type counted =
      sp_retyped(type, type->dtype == SP_I64 ? SP_I64 : sp_hlo_index_dtype(type->dims[axis]));
  sp_hlo indices =
      sp_hlo_emit(w, "stablehlo.iota", &counted, NULL, 0, "iota_dimension = %d : i64", axis);
  return sp_hlo_convert(w, indices, type->dtype);
}

sp_hlo sp_hlo_reshape(sp_hlo_writer *w, sp_hlo x, const sp_type *shape) {
  if (sp_same_dims(&x.type, shape)) return x;
  sp_type type = sp_retyped(shape, x.type.dtype);
  sp_hlo result = sp_hlo_plain(w, "stablehlo.reshape", &type, &x, 1);
  result.constant = x.constant;
  return result;
}

sp_hlo sp_hlo_broadcast(sp_hlo_writer *w, sp_hlo x, const sp_type *shape, const int *map) {
  if (sp_same_dims(&x.type, shape)) return x;
  sp_type type = sp_retyped(shape, x.type.dtype);
  sp_hlo result =
      sp_hlo_emit(w, "stablehlo.broadcast_in_dim", &type, &x, 1, "broadcast_dimensions = %s",
                  axis_array(map, map ? x.type.rank : 0).text);
  result.constant = x.constant;
  return result;
}

sp_hlo sp_hlo_transpose(sp_hlo_writer *w, sp_hlo x, const int *map) {
  sp_type type = x.type;
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = x.type.dims[map[axis]];
  return sp_hlo_emit(w, "stablehlo.transpose", &type, &x, 1, "permutation = %s",
                     axis_array(map, type.rank).text);
}

sp_hlo sp_hlo_reverse(sp_hlo_writer *w, sp_hlo x, sp_axes axes) {
  if (!axes) return x;
  return sp_hlo_emit(w, "stablehlo.reverse", &x.type, &x, 1, "dimensions = %s",
                     sp_hlo_axes(axes).text);
}

sp_hlo sp_hlo_concat(sp_hlo_writer *w, const sp_hlo *parts, int count, int axis) {
  sp_type type = parts[0].type;
  for (int i = 1; i < count; i++) type.dims[axis] += parts[i].type.dims[axis];
  return sp_hlo_emit(w, "stablehlo.concatenate", &type, parts, count, "dimension = %d : i64", axis);
}

sp_hlo sp_hlo_slice(sp_hlo_writer *w, sp_hlo x, const sp_type *shape, const int64_t *start,
                    const int64_t *step) {
  if (sp_same_dims(&x.type, shape)) return x;
  sp_type type = sp_retyped(shape, x.type.dtype);
  int64_t limit[SP_MAX_RANK], stride[SP_MAX_RANK];
  for (int axis = 0; axis < type.rank; axis++) {
    stride[axis] = step && type.dims[axis] > 1 ? step[axis] : 1;
    limit[axis] = start[axis] + (type.dims[axis] - 1) * stride[axis] + 1;
  }
  return sp_hlo_emit(w, "stablehlo.slice", &type, &x, 1,
                     "start_indices = %s, limit_indices = %s, strides = %s",
                     sp_hlo_array(start, type.rank).text, sp_hlo_array(limit, type.rank).text,
                     sp_hlo_array(stride, type.rank).text);
}

sp_hlo sp_hlo_element(sp_hlo_writer *w, sp_hlo vector, int64_t index) {
  const int64_t start[SP_MAX_RANK] = {index};
  return sp_hlo_reshape(w, sp_hlo_slice(w, vector, &SP_TYPE(0, 1), start, NULL), &SP_SCALAR(0));
}

// What would land outside is sliced off first, so that no amount is negative or vast.
sp_hlo sp_hlo_pad(sp_hlo_writer *w, sp_hlo x, sp_hlo fill, const sp_type *shape,
                  const int64_t *start, const int64_t *step) {
  sp_type type = sp_retyped(shape, x.type.dtype), kept = type;
  int64_t first[SP_MAX_RANK] = {0}, low[SP_MAX_RANK], high[SP_MAX_RANK], interior[SP_MAX_RANK];
  for (int axis = 0; axis < type.rank; axis++) {
    int64_t apart = step ? step[axis] : 1, room = sp_max_i64(type.dims[axis] - start[axis], 0);
    first[axis] = sp_ceil_div(sp_max_i64(-start[axis], 0), apart);
    int64_t count = sp_min_i64(sp_ceil_div(room, apart), x.type.dims[axis]) - first[axis];
    if (count <= 0) return sp_hlo_broadcast(w, fill, &type, NULL);
    kept.dims[axis] = count;
    low[axis] = start[axis] + first[axis] * apart;
    high[axis] = type.dims[axis] - low[axis] - (count - 1) * apart - 1;
    interior[axis] = count > 1 ? apart - 1 : 0;
  }
  x = sp_hlo_slice(w, x, &kept, first, NULL);
  if (sp_same_dims(&kept, &type)) return x;
  return sp_hlo_emit(w, "stablehlo.pad", &type, (sp_hlo[]){x, fill}, 2,
                     "edge_padding_low = %s, edge_padding_high = %s, interior_padding = %s",
                     sp_hlo_array(low, type.rank).text, sp_hlo_array(high, type.rank).text,
                     sp_hlo_array(interior, type.rank).text);
}

// ---- Bits ----

sp_dtype sp_hlo_bits_dtype(sp_dtype dtype) {
  static const sp_dtype by_size[] = {[1] = SP_U8, [2] = SP_U16, [4] = SP_U32, [8] = SP_U64};
  return by_size[sp_dtype_size(dtype)];
}

// For a type of the same width.
static sp_hlo reinterpret(sp_hlo_writer *w, sp_hlo x, sp_dtype dtype) {
  if (x.type.dtype == dtype) return x;
  sp_type type = sp_retyped(&x.type, dtype);
  return sp_hlo_plain(w, "stablehlo.bitcast_convert", &type, &x, 1);
}

// Unsigned numbers as those of another width, low parts first. It takes shifts, because XLA's GPU
// backend can abort on a bitcast_convert between widths.
static sp_hlo repack(sp_hlo_writer *w, sp_hlo x, sp_dtype dtype) {
  int64_t from = (int64_t)sp_dtype_size(x.type.dtype), to = (int64_t)sp_dtype_size(dtype);
  int64_t wide = sp_max_i64(from, to), narrow = sp_min_i64(from, to);
  sp_type parts = SP_TYPE(from < to ? dtype : x.type.dtype, sp_type_elements(&x.type) * from / wide,
                          wide / narrow);
  sp_hlo part_bits = sp_hlo_full_int(w, &parts, 8 * narrow);
  sp_hlo shifts = sp_hlo_binary(w, "multiply", sp_hlo_iota(w, &parts, 1), part_bits);
  if (from < to) {
    x = sp_hlo_convert(w, sp_hlo_reshape(w, x, &parts), dtype);
    return sp_hlo_reduce(w, SP_FN_OR, sp_hlo_binary(w, "shift_left", x, shifts), 1u << 1);
  }
  x = sp_hlo_reshape(w, x, &SP_TYPE(0, parts.dims[0]));
  x = sp_hlo_broadcast(w, x, &parts, (int[SP_MAX_RANK]){0});
  return sp_hlo_convert(w, sp_hlo_binary(w, "shift_right_logical", x, shifts), dtype);
}

static sp_hlo interleave_parts(sp_hlo_writer *w, sp_hlo z) {
  z = sp_hlo_reshape(w, z, &SP_TYPE(0, sp_type_elements(&z.type), 1));
  sp_hlo real = sp_hlo_apply(w, SP_FN_REAL, &z), imaginary = sp_hlo_apply(w, SP_FN_IMAG, &z);
  return sp_hlo_concat(w, (sp_hlo[]){real, imaginary}, 2, 1);
}

static sp_hlo as_complex(sp_hlo_writer *w, sp_hlo x, const sp_type *type) {
  int64_t count = sp_type_elements(type);
  sp_hlo pairs = sp_hlo_bitcast(w, x, &SP_TYPE(SP_F32, count, 2)), parts[2];
  for (int i = 0; i < 2; i++)
    parts[i] = sp_hlo_slice(w, pairs, &SP_TYPE(0, count, 1), (int64_t[SP_MAX_RANK]){0, i}, NULL);
  return sp_hlo_reshape(w, sp_hlo_apply(w, SP_FN_COMPLEX, parts), type);
}

sp_hlo sp_hlo_bitcast(sp_hlo_writer *w, sp_hlo x, const sp_type *type) {
  if (x.type.dtype == SP_BOOL) x = sp_hlo_convert(w, x, SP_U8);
  if (x.type.dtype == SP_C64 && type->dtype != SP_C64) x = interleave_parts(w, x);
  if (x.type.dtype == type->dtype) return sp_hlo_reshape(w, x, type);
  if (type->dtype == SP_C64) return as_complex(w, x, type);
  sp_dtype from = sp_hlo_bits_dtype(x.type.dtype), to = sp_hlo_bits_dtype(type->dtype);
  if (from != to) x = repack(w, reinterpret(w, x, from), to);
  return reinterpret(w, sp_hlo_reshape(w, x, type), type->dtype);
}
