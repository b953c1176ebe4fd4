#include "tensor/tensor.h"

#include <math.h>

#include "support/testing.h"
#include "tensor/half.h"

// Each format's finite values rise with their bits, so the midpoints between neighbours are the
// ties.
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity - 1; bits++) {
    float low = widen(bits), high = widen(bits + 1), tie = low + (high - low) / 2;
    assert_true(low < high);
    assert_int_equal(narrow(low), bits);
    assert_int_equal(narrow(-low), bits | 0x8000);
    assert_int_equal(narrow(nextafterf(tie, low)), bits);
    assert_int_equal(narrow(tie), bits + bits % 2);
    assert_int_equal(narrow(nextafterf(tie, high)), bits + 1);
  }
  assert_int_equal(narrow(INFINITY), infinity);
  assert_true(isnan(widen(narrow(sp_f32_from_bits(0x7f800001)))));
  assert_true(widen(narrow(1.5f)) == 1.5f);
}

TEST(half_floats_round_to_nearest_even) {
  check_rounding(sp_f16_to_f32, sp_f32_to_f16, 0x7c00);
  check_rounding(sp_bf16_to_f32, sp_f32_to_bf16, 0x7f80);
  assert_true(sp_f16_to_f32(1) == 0x1p-24f && sp_f16_to_f32(0x7bff) == 65504);
}

TEST(impossible_tensors_are_refused) {
  sp_tensor *tensor;
  assert_fails(sp_tensor_create(&SP_TYPE(SP_F32, 2, -1), &tensor), SP_INVALID_ARGUMENT, "negative");
  assert_fails(sp_tensor_create(&SP_TYPE(SP_F32, 0, INT64_MAX, INT64_MAX), &tensor),
               SP_RESOURCE_EXHAUSTED, "2^40");
  assert_fails(sp_tensor_create(&SP_TYPE(SP_F64, 1 << 20, 1 << 20), &tensor), SP_RESOURCE_EXHAUSTED,
               "out of memory");
  assert_fails(sp_tensor_create(&SP_SCALAR(18), &tensor), SP_UNIMPLEMENTED, "18");
  assert_fails(sp_tensor_copy_from(SP_F32, 13, (int64_t[13]){0}, "", &tensor), SP_INVALID_ARGUMENT,
               "rank 13");
  _Alignas(4) char bytes[8];
  assert_fails(sp_tensor_borrow(SP_F32, 0, NULL, bytes + 1, NULL, NULL, &tensor),
               SP_INVALID_ARGUMENT, "aligned");
}

static void count_release(void *count) { ++*(int *)count; }

TEST(borrowed_data_is_released_once_after_its_last_view) {
  const int32_t data[] = {1, 2, 3, 4};
  int releases = 0;
  sp_tensor *whole, *tail, *last;
  assert_ok(sp_tensor_borrow(SP_I32, 1, (int64_t[]){4}, data, count_release, &releases, &whole));
  assert_ok(sp_tensor_view(whole, 2, &SP_TYPE(SP_I32, 2), &tail));
  assert_ok(sp_tensor_view(tail, 1, &SP_SCALAR(SP_I32), &last));
  sp_tensor_release(whole);
  sp_tensor_release(tail);
  assert_ptr_equal(sp_tensor_data(last), &data[3]);
  assert_int_equal(releases, 0);
  sp_tensor_release(last);
  assert_int_equal(releases, 1);
}

TEST(a_copied_string_owns_its_bytes) {
  char text[] = "a\0b";
  sp_tensor *tensor;
  assert_ok(sp_tensor_copy_from(SP_STRING, 0, NULL, &(sp_bytes){text, 3}, &tensor));
  text[2] = 'x';
  assert_true(sp_bytes_equal(*(sp_bytes *)tensor->data, (sp_bytes){"a\0b", 3}));
  sp_tensor_release(tensor);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(half_floats_round_to_nearest_even),
      cmocka_unit_test(impossible_tensors_are_refused),
      cmocka_unit_test(borrowed_data_is_released_once_after_its_last_view),
      cmocka_unit_test(a_copied_string_owns_its_bytes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
