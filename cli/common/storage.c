#include "cli/common/storage.h"

sp_status *storage_create(size_t count, size_t size, storage *out) {
  int64_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = INT64_MAX;
  void *data;
  sp_status *status = sp_tensor_allocate(SP_U8, 1, &bytes, &data, &out->holder);
  if (!status) out->bytes = data;
  return status;
}

void storage_free(storage *s) {
  sp_tensor_release(s->holder);
  *s = (storage){0};
}
