#include "check/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static const sp_tpu_kernel kernels[] = {
#include "check/kernels.inc"
};

static int compare_with_kernel(const void *op, const void *kernel) {
  return strcmp(op, ((const sp_tpu_kernel *)kernel)->op);
}

const sp_tpu_kernel *sp_find_tpu_kernel(const char *op) {
  return bsearch(op, kernels, SP_LENGTH(kernels), sizeof *kernels, compare_with_kernel);
}

static bool is_in(uint64_t types, sp_dtype dtype) {
  return sp_dtype_in(dtype, SP_OBJECTS) || ((unsigned)dtype < 64 && (types >> dtype & 1));
}

bool sp_tpu_has_type(sp_dtype dtype) { return is_in(TPU_TYPES, dtype); }

bool sp_limit_allows(const struct sp_type_limit *limit, sp_dtype dtype) {
  return is_in(limit->types, dtype);
}

const char *sp_any_dtype_name(sp_dtype dtype) {
  static const char *const names[] = {
      [11] = "qint8",   [12] = "quint8",     [13] = "qint32",      [15] = "qint16",
      [16] = "quint16", [18] = "complex128", [24] = "float8_e5m2", [25] = "float8_e4m3fn",
      [29] = "int4",    [30] = "uint4",
  };
  bool is_named = (unsigned)dtype < (unsigned)SP_LENGTH(names) && names[dtype];
  return is_named ? names[dtype] : sp_dtype_name(dtype);
}
