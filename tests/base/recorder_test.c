#include "base/recorder.h"

#include "support/testing.h"

static bool describe(const void *subject, sp_arena *arena, sp_profile_entry *entry) {
  (void)arena;
  entry->action = subject;
  return true;
}

static void end_as(sp_span *span, uint64_t key, const char *action) {
  sp_span_end(span, &(sp_span_label){{key}, describe, action});
}

static sp_profile *finish(sp_recorder *recorder) {
  sp_profile *profile;
  assert_ok(sp_recorder_stop(recorder, &profile));
  sp_recorder_destroy(recorder);
  return profile;
}

TEST(spans_beyond_the_limit_on_entries_are_still_counted) {
  enum { LIMIT = 1 << 18, EXTRA = 7 };
  sp_recorder recorder;
  sp_recorder_init(&recorder);
  assert_ok(sp_recorder_start(&recorder, 0));
  for (uint64_t key = 0; key < LIMIT + EXTRA; key++) {
    sp_span span;
    sp_span_begin(&span, &recorder, SP_WORK_HOST);
    end_as(&span, key, "listed");
  }
  sp_profile *profile = finish(&recorder);
  assert_int_equal(profile->entry_count, LIMIT + 1);
  assert_string_equal(profile->entries[0]->action, "unlisted");
  assert_int_equal(profile->entries[0]->work, SP_WORK_HOST);
  assert_int_equal(profile->entries[0]->calls, EXTRA);
  sp_profile_free(profile);
}

TEST(waits_that_overlap_hold_the_step_up_once) {
  sp_recorder recorder;
  sp_recorder_init(&recorder);
  assert_ok(sp_recorder_start(&recorder, 0));
  sp_span outer, inner;
  sp_span_begin(&outer, &recorder, SP_WORK_AWAITING_INPUT);
  sp_span_begin(&inner, &recorder, SP_WORK_AWAITING_INPUT);
  end_as(&inner, 1, "inner");
  end_as(&outer, 2, "outer");
  sp_profile *profile = finish(&recorder);
  assert_string_equal(profile->entries[1]->action, "outer");
  assert_int_equal(profile->input_nanoseconds, profile->entries[1]->nanoseconds);
  sp_profile_free(profile);
}

TEST(a_span_from_an_earlier_profile_is_left_out) {
  sp_recorder recorder;
  sp_recorder_init(&recorder);
  sp_span span;
  sp_profile *profile;
  assert_ok(sp_recorder_start(&recorder, 0));
  sp_span_begin(&span, &recorder, SP_WORK_AWAITING_INPUT);
  assert_ok(sp_recorder_stop(&recorder, &profile));
  sp_profile_free(profile);
  assert_ok(sp_recorder_start(&recorder, 10));
  end_as(&span, 1, "late");
  profile = finish(&recorder);
  assert_int_equal(profile->entry_count + profile->slice_count, 0);
  assert_null(sp_open_span);
  sp_profile_free(profile);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(spans_beyond_the_limit_on_entries_are_still_counted),
      cmocka_unit_test(waits_that_overlap_hold_the_step_up_once),
      cmocka_unit_test(a_span_from_an_earlier_profile_is_left_out),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
