// The C library's strtod and printf, which are exact, are the reference for both directions.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "server/json/numbers.h"
#include "server/json/writer.h"
#include "support/testing.h"
#include "tensor/half.h"

enum { TRIALS = 20000 };

static double double_from_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// The padding varies where the reader stops taking eight characters at once.
static sv_json_fit take(const char *number, sp_dtype dtype, uint64_t *bits) {
  char body[1200];
  int size = snprintf(body, sizeof body, "%s%*s", number, (int)(1 + strlen(number) % 9), "}");
  sv_json_cursor cursor = {body, {body, (size_t)size}};
  sv_json_fit fit = sv_json_take_number(&cursor, dtype, bits);
  assert_ptr_equal(cursor.at, body + (fit == SV_JSON_FITS ? strlen(number) : 0));
  *bits &= UINT64_MAX >> (64 - 8 * sp_dtype_size(dtype));
  return fit;
}

static void check_reading(const char *number) {
  uint64_t bits = 0;
  float narrow = strtof(number, NULL);
  assert_int_equal(take(number, SP_F32, &bits),
                   isinf(narrow) ? SV_JSON_OUT_OF_RANGE : SV_JSON_FITS);
  if (!isinf(narrow) && bits != sp_f32_bits(narrow)) fail_msg("float %s", number);
  double wide = strtod(number, NULL);
  assert_int_equal(take(number, SP_F64, &bits), isinf(wide) ? SV_JSON_OUT_OF_RANGE : SV_JSON_FITS);
  if (!isinf(wide) && bits != sp_load_u64(&wide)) fail_msg("double %s", number);
}

TEST(hard_numbers_are_rounded_correctly) {
  static const char *const numbers[] = {"0",
                                        "-0",
                                        "-0.0",
                                        "0e999999999999999999999",
                                        "1e-999999999999999999999",
                                        "1e99999999999",
                                        "16777217",
                                        "16777219",
                                        "9007199254740993",
                                        "1.0000000596046448",
                                        "1e23",
                                        "7.038531e-26",
                                        "3.4028235e38",
                                        "3.4028236e38",
                                        "1.7976931348623157e308",
                                        "1.7976931348623159e308",
                                        "1.17549435e-38",
                                        "1.1754942e-38",
                                        "1e-45",
                                        "7e-46",
                                        "2.2250738585072011e-308",
                                        "5e-324",
                                        "18446744073709551616",
                                        "9999999999999999999",
                                        "0.00000000000000000000000000001e29",
                                        "1E+2",
                                        "1.00000005960464477539062500000000000000000000000000001"};
  for (int i = 0; i < SP_LENGTH(numbers); i++) check_reading(numbers[i]);
}

TEST(random_decimals_are_rounded_correctly) {
  test_random random = {1};
  for (int i = 0; i < TRIALS; i++) {
    char number[400];
    int digits = (int)random_between(&random, 0, 21);
    double value = double_from_bits(random_bits(&random));
    snprintf(number, sizeof number, "%.*e", digits, isfinite(value) ? value : 1);
    check_reading(number);
    value = random_float(&random) * pow(10, (double)random_between(&random, -8, 12));
    snprintf(number, sizeof number, "%.*f", digits, value);
    check_reading(number);
  }
}

TEST(decimals_near_a_tie_are_rounded_correctly) {
  test_random random = {2};
  for (int i = 0; i < TRIALS; i++) {
    char number[64];
    int digits = (int)random_between(&random, 14, 19);
    float narrow = sp_f32_from_bits((uint32_t)random_between(&random, 0, 0x7f7ffffe));
    snprintf(number, sizeof number, "%.*e", digits,
             (0.0 + narrow + nextafterf(narrow, INFINITY)) / 2);
    check_reading(number);
    double wide = double_from_bits((uint64_t)random_between(&random, 0, 0x7feffffffffffffe));
    snprintf(number, sizeof number, "%.*Le", digits, (0.0L + wide + nextafter(wide, INFINITY)) / 2);
    check_reading(number);
  }
}

TEST(each_type_takes_its_whole_range_and_no_more) {
  static const struct {
    sp_dtype dtype;
    const char *last, *beyond;
    uint64_t bits;
  } cases[] = {
      {SP_I8, "127", "128", 0x7f},
      {SP_I8, "-128", "-129", 0x80},
      {SP_U8, "255", "256", 0xff},
      {SP_U8, "-0", "-1", 0},
      {SP_I16, "-32768", "-32769", 0x8000},
      {SP_U16, "65535", "65536", 0xffff},
      {SP_I32, "2147483647", "2147483648", INT32_MAX},
      {SP_U32, "4294967295", "4294967296", UINT32_MAX},
      {SP_I64, "9223372036854775807", "9223372036854775808", INT64_MAX},
      {SP_I64, "-9223372036854775808", "-9223372036854775809", UINT64_C(1) << 63},
      {SP_U64, "18446744073709551615", "18446744073709551616", UINT64_MAX},
      {SP_U64, "1", "184467440737095516160", 1},
      {SP_F16, "65519.9999999", "65520", 0x7bff},
      {SP_F16, "-Infinity", "-1e39", 0xfc00},
      {SP_BF16, "3.39e38", "3.4e38", 0x7f7f},
      {SP_BF16, "Inf", "1e400", 0x7f80},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    uint64_t bits = 0;
    assert_int_equal(take(cases[i].last, cases[i].dtype, &bits), SV_JSON_FITS);
    assert_int_equal(bits, cases[i].bits);
    assert_int_equal(take(cases[i].beyond, cases[i].dtype, &bits), SV_JSON_OUT_OF_RANGE);
  }
}

// Each lies so near a tie that rounding to a float first would land on it.
TEST(halves_are_not_rounded_twice) {
  static const struct {
    sp_dtype dtype;
    const char *number;
    uint64_t bits;
  } cases[] = {{SP_F16, "2049", 0x6800},          {SP_F16, "2049.0000001", 0x6801},
               {SP_F16, "-2050.9999999", 0xe801}, {SP_BF16, "257", 0x4380},
               {SP_BF16, "257.0000001", 0x4381},  {SP_BF16, "-1e-300", 0x8000}};
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    uint64_t bits = 0;
    assert_int_equal(take(cases[i].number, cases[i].dtype, &bits), SV_JSON_FITS);
    assert_int_equal(bits, cases[i].bits);
  }
}

// ---- Writing ----

static double read_back(const char *number, bool is_double) {
  return is_double ? strtod(number, NULL) : strtof(number, NULL);
}

static int significant_digits(const char *number) {
  int count = 0, trailing_zeros = 0;
  for (const char *at = number + strcspn(number, "123456789"); *at && *at != 'e'; at++) {
    if (*at == '.') continue;
    count++;
    trailing_zeros = *at == '0' ? trailing_zeros + 1 : 0;
  }
  return count - trailing_zeros;
}

static void check_writing(double value, bool is_double) {
  if (!isfinite(value) || value == 0) return;
  sp_text text = {0};
  if (is_double) sp_json_put_double(&text, value);
  else sp_json_put_float(&text, (float)value);
  if (read_back(text.data, is_double) != value) fail_msg("%a became %s", value, text.data);
  assert_non_null(strpbrk(text.data, ".e"));

  char rival[64];
  int digits = significant_digits(text.data);
  snprintf(rival, sizeof rival, "%.*e", digits - 1, value);
  if (read_back(rival, is_double) == value && strtold(rival, NULL) != strtold(text.data, NULL))
    fail_msg("%s is nearer than %s", rival, text.data);
  snprintf(rival, sizeof rival, "%.*e", digits - 2, value);
  if (digits > 1 && read_back(rival, is_double) == value)
    fail_msg("%s is shorter than %s", rival, text.data);
  sp_text_free(&text);
}

TEST(random_numbers_are_written_with_the_fewest_digits_that_read_back) {
  test_random random = {3};
  for (int i = 0; i < TRIALS; i++) {
    check_writing(sp_f32_from_bits((uint32_t)random_bits(&random)), false);
    check_writing(double_from_bits(random_bits(&random)), true);
    double round = (double)random_between(&random, -9999, 9999) *
                   pow(10, (double)random_between(&random, -8, 24));
    check_writing((float)round, false);
    check_writing(round, true);
  }
}

TEST(powers_of_two_their_neighbours_and_subnormals_are_written_shortest) {
  for (int step = -1; step <= 1; step++) {
    for (int64_t field = 1; field <= 0xff; field++)
      check_writing(sp_f32_from_bits((uint32_t)((field << 23) + step)), false);
    for (int64_t field = 1; field <= 0x7ff; field++)
      check_writing(double_from_bits((uint64_t)((field << 52) + step)), true);
  }
  for (uint32_t bits = 1; bits < 1000; bits++) {
    check_writing(sp_f32_from_bits(bits), false);
    check_writing(double_from_bits(bits), true);
  }
}

TEST(floats_are_laid_out_as_tensorflow_serving_does) {
  const float values[] = {9e6f,  999999,     0.5f,  3e-4f, 3e-5f,    555557.5f, 3,
                          -0.0f, 12345670.f, 1e38f, NAN,   INFINITY, -INFINITY};
  sp_text text = {0};
  for (int i = 0; i < SP_LENGTH(values); i++) {
    sp_json_put_float(&text, values[i]);
    sp_json_put(&text, " ");
  }
  assert_string_equal(text.data, "9e+06 999999.0 0.5 0.0003 3e-05 555557.5 3.0 -0.0 12345670.0 "
                                 "1e+38 NaN Infinity -Infinity ");
  sp_text_free(&text);
}

TEST(a_list_of_floats_is_written_as_each_would_be_alone) {
  static float values[TRIALS] = {1e-4f, 9.999999e-5f, 999999.94f, 1e6f, 0.1f, 10, 1e5f, 0, NAN, 4};
  test_random random = {4};
  for (int i = 10; i < TRIALS; i++) {
    double digits = (double)random_between(&random, -99999999, 99999999);
    if (i % 3 == 0) digits = trunc(digits / 1e6) * 1e6;
    values[i] = (float)(digits * pow(10, (double)random_between(&random, i % 500 ? -9 : -13, -2)));
  }
  for (int i = 100; i < 300; i++) values[i] = -1.00000005e-4f - (float)i * 1e-11f; // The longest.
  sp_text together = {0}, alone = {0};
  sv_json_put_floats(&together, values, TRIALS);
  for (int i = 0; i < TRIALS; i++) {
    if (i) sp_json_put(&alone, ",");
    sp_json_put_float(&alone, values[i]);
  }
  assert_string_equal(together.data, alone.data);
  sp_text_free(&together);
  sp_text_free(&alone);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(hard_numbers_are_rounded_correctly),
      cmocka_unit_test(random_decimals_are_rounded_correctly),
      cmocka_unit_test(decimals_near_a_tie_are_rounded_correctly),
      cmocka_unit_test(each_type_takes_its_whole_range_and_no_more),
      cmocka_unit_test(halves_are_not_rounded_twice),
      cmocka_unit_test(random_numbers_are_written_with_the_fewest_digits_that_read_back),
      cmocka_unit_test(powers_of_two_their_neighbours_and_subnormals_are_written_shortest),
      cmocka_unit_test(floats_are_laid_out_as_tensorflow_serving_does),
      cmocka_unit_test(a_list_of_floats_is_written_as_each_would_be_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
