// Sorting. Keys are integers, whose order every backend agrees on and a GPU can sort by radix.
#include <inttypes.h>

#include "stablehlo/ops.h"

void sp_hlo_sort_integers(sp_hlo_writer *w, sp_hlo keys, sp_hlo sorted[2]) {
  int last = keys.type.rank - 1;
  sp_type counted = sp_retyped(&keys.type, keys.type.dims[last] - 1 <= INT32_MAX ? SP_I32 : SP_I64);
  sp_hlo operands[2] = {keys, sp_hlo_iota(w, &counted, last)}, compared[4];
  for (int i = 0; i < 2; i++) sorted[i] = (sp_hlo){.type = operands[i].type};
  for (int i = 0; i < 4; i++) compared[i] = (sp_hlo){.type = SP_SCALAR(operands[i / 2].type.dtype)};
  sp_hlo_op op = {"stablehlo.sort", operands, 2, sorted, 2};
  sp_hlo_open(w, &op);
  sp_hlo_enter_region(w, &op, compared, 4);
  sp_hlo precedes = sp_hlo_compare(w, "LT", compared[0], compared[1]);
  sp_hlo_leave_region(w, &precedes, 1);
  sp_hlo_close(w, &op, "dimension = %d : i64, is_stable = true", last);
}

// Unsigned numbers in the same order as x.
static sp_hlo keys_of(sp_hlo_writer *w, sp_hlo x) {
  sp_dtype dtype = x.type.dtype;
  if (sp_dtype_in(dtype, SP_UNSIGNED)) return x;
  sp_type type = sp_retyped(&x.type, sp_hlo_bits_dtype(dtype));
  sp_hlo bits = sp_hlo_bitcast(w, x, &type);
  sp_hlo sign = sp_hlo_full_int(w, &type, (int64_t)(UINT64_C(1) << (8 * sp_dtype_size(dtype) - 1)));
  sp_hlo keys = sp_hlo_binary(w, "xor", bits, sign);
  if (sp_dtype_in(dtype, SP_SIGNED)) return keys;
  sp_hlo is_negative = sp_hlo_compare(w, "GE", bits, sign);
  return sp_hlo_select(w, is_negative, sp_hlo_unary(w, "not", bits), keys);
}

sp_hlo sp_hlo_argsort(sp_hlo_writer *w, sp_hlo x, bool backwards) {
  sp_hlo keys = keys_of(w, x), sorted[2];
  sp_hlo_sort_integers(w, backwards ? sp_hlo_unary(w, "not", keys) : keys, sorted);
  return sorted[1];
}

sp_hlo sp_hlo_top_places(sp_hlo_writer *w, sp_hlo x, int64_t k) {
  sp_type top = x.type;
  top.dims[top.rank - 1] = k;
  sp_hlo results[2] = {{.type = top}, {.type = sp_retyped(&top, SP_I32)}};
  sp_hlo_op op = {"chlo.top_k", &x, 1, results, 2};
  sp_hlo_open(w, &op);
  sp_hlo_close(w, &op, "k = %" PRId64 " : i64", k);
  return results[1];
}
