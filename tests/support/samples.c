#include "support/samples.h"

#include <string.h>

#include "support/files.h"

sp_bytes sample_string(int64_t index) {
  static char long_string[200];
  memset(long_string, 0xff, sizeof long_string);
  const sp_bytes strings[] = {BYTES(""), BYTES("a\0b"), {long_string, sizeof long_string}};
  return strings[index];
}

void assert_is_sample(const sp_tensor *tensor, sp_dtype dtype, int only_index) {
  assert_true(sp_same_type(&tensor->type, &SP_TYPE(dtype, 2, 3)));
  for (int i = 0; i < 6; i++) {
    int index = only_index < 0 ? i : only_index, number = index + 1;
    if (dtype == SP_STRING) {
      assert_bytes_equal(((sp_bytes *)tensor->data)[i], sample_string(index % SAMPLE_STRING_COUNT));
    } else if (dtype == SP_C64) {
      assert_near(((float *)tensor->data)[2 * i], number, 0);
      assert_near(((float *)tensor->data)[2 * i + 1], -number, 0);
    } else {
      assert_near(sp_tensor_real(tensor, i), dtype == SP_BOOL ? number % 2 : number, 0);
    }
  }
}
