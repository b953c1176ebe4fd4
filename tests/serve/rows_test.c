#include "scheduling/rows.h"

#include "support/programs.h"

static sp_status *join(const char *a, const char *b, bool may_pad, const char *want) {
  sp_tensor *parts[] = {parse_tensor(a), parse_tensor(b)}, *joined = NULL;
  sp_status *status = sv_join_rows(parts, 2, may_pad, &joined);
  if (!status) assert_tensor_is(joined, want);
  sp_tensor_release(joined);
  sp_tensor_release_all(parts, 2);
  return status;
}

TEST(each_part_is_padded_with_its_own_first_element) {
  assert_ok(join("i32[1,2,1] [1, 2]", "i32[2,1,2] [3, 4, 5, 6]", true,
                 "i32[3,2,2] [1, 1, 2, 1, 3, 4, 3, 3, 5, 6, 3, 3]"));
}

TEST(without_padding_rows_must_be_alike) {
  assert_ok(join("i8[1,2] [1, 2]", "i8[1,2] [3, 4]", false, "i8[2,2] [1, 2, 3, 4]"));
  assert_fails(join("i8[1,2] [1, 2]", "i8[1,1] [3]", false, ""), SP_FAILED_PRECONDITION, "[1,1]");
}

TEST(a_batch_that_would_be_mostly_padding_is_refused) {
  sp_tensor *parts[2], *joined;
  assert_ok(sp_tensor_create(&SP_TYPE(SP_F32, 1, 1 << 14), &parts[0]));
  assert_ok(sp_tensor_create(&SP_TYPE(SP_F32, 1 << 14, 1), &parts[1]));
  assert_fails(sv_join_rows(parts, 2, true, &joined), SP_RESOURCE_EXHAUSTED, "mostly padding");
  sp_tensor_release_all(parts, 2);
}

TEST(padded_strings_outlive_the_tensor_that_they_came_from) {
  sp_tensor *whole, *rows;
  sp_bytes strings[] = {{"a", 1}, {"bb", 2}, {"ccc", 3}};
  assert_ok(sp_tensor_create_from(&SP_TYPE(SP_STRING, 3), strings, &whole));
  assert_ok(sv_take_rows(whole, 1, 2, 3, &rows));
  sp_tensor_release(whole);
  const sp_bytes *got = rows->data;
  for (int i = 0; i < 3; i++) assert_true(sp_bytes_equal(got[i], strings[i == 1 ? 2 : 1]));
  sp_tensor_release(rows);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_part_is_padded_with_its_own_first_element),
      cmocka_unit_test(without_padding_rows_must_be_alike),
      cmocka_unit_test(a_batch_that_would_be_mostly_padding_is_refused),
      cmocka_unit_test(padded_strings_outlive_the_tensor_that_they_came_from),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
