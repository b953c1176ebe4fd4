#include <string.h>

#include "base/quote.h"
#include "softpod/tools.h"
#include "support/files.h"
#include "tensor/tensor.h"

#define CASE(name) TESTS_FOLDER "/conformance/cases/" name

static void a_model_is_described_three_ways(void **state) {
  (void)state;
  sp_inspection *found;
  assert_ok(sp_inspect(CASE("together/device_loop/graph.pb"), NULL, &found));
  assert_non_null(strstr(found->text, "2 replicas of 4 cores"));
  assert_non_null(strstr(found->json, "\"cores_per_replica\": 4"));
  assert_non_null(strstr(found->html, "2 replicas of 4 cores"));
  sp_inspection_free(found);
}

// It goes on where other commands stop, so it meets graphs that they never see.
static void a_damaged_model_is_described_or_refused(void **state) {
  (void)state;
  static const char *const paths[] = {
      CASE("together/device_loop/graph.pb"),  CASE("together/host_steps/graph.pb"),
      CASE("feed/loop_v1/graph.pb"),          CASE("partition/partial_tiling/graph.pb"),
      CASE("collective/permute/graph.pbtxt"), CASE("replicate/dynamic_batch/graph.pb")};
  test_random random = {1};
  int described = 0;
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    sp_bytes original = file_content(paths[i]);
    for (int round = fuzz_rounds(100); round > 0; round--) {
      sp_arena arena = {0};
      sp_inspection *found = NULL;
      const char *path = write_scratch("damaged", mutated(original, &random, &arena));
      sp_status_free(sp_inspect(path, NULL, &found));
      if (found) {
        described++;
        assert_true(sp_is_utf8(sp_bytes_of(found->text)));
        assert_true(sp_is_utf8(sp_bytes_of(found->json)));
        assert_true(sp_is_utf8(sp_bytes_of(found->html)));
      }
      sp_inspection_free(found);
      sp_arena_free(&arena);
    }
  }
  assert_true(described > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_model_is_described_three_ways),
      cmocka_unit_test(a_damaged_model_is_described_or_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
