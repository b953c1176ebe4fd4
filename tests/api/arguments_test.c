// What the public functions make of NULL, and of options from other versions of the header.
#include <string.h>

#include "base/numbers.h"
#include "softpod/tools.h"
#include "support/files.h"
#include "support/programs.h"

#define GRAPH TESTS_FOLDER "/conformance/cases/call/variables/graph.pb"
#define assert_refuses_null(call) assert_fails(call, SP_INVALID_ARGUMENT, "NULL")

static sp_model *model;
static sp_session *session;

static int open_session(void **state) {
  (void)state;
  assert_ok(sp_model_load(GRAPH, NULL, &model));
  assert_ok(sp_session_create(model, NULL, &session));
  return 0;
}

static int close_session(void **state) {
  (void)state;
  sp_session_free(session);
  sp_model_free(model);
  return 0;
}

// ---- Sizes of options ----

static sp_status *load(const void *options) {
  sp_model *out = NULL;
  sp_status *status = sp_model_load(GRAPH, options, &out);
  sp_model_free(out);
  return status;
}

static sp_status *inspect(const void *options) {
  sp_inspection *out = NULL;
  sp_status *status = sp_inspect(GRAPH, options, &out);
  sp_inspection_free(out);
  return status;
}

static sp_status *start(const void *options) {
  sp_session *out = NULL;
  sp_status *status = sp_session_create(model, options, &out);
  sp_session_free(out);
  return status;
}

static sp_status *prepare(const void *options) {
  sp_step *out = NULL;
  sp_status *status = sp_step_create(session, options, &out);
  sp_step_free(out);
  return status;
}

static sp_status *cut(const void *options) {
  sp_model *out = NULL;
  sp_status *status = sp_model_cut(model, options, &out);
  sp_model_free(out);
  return status;
}

static sp_status *convert(const void *options) { return sp_model_convert(model, options, ""); }

static sp_status *check(const void *options) {
  sp_check_report *out = NULL;
  sp_status *status = sp_model_check(model, options, &out);
  sp_check_report_free(out);
  return status;
}

static sp_status *compare(const void *options) {
  sp_session *own;
  assert_ok(sp_session_create(model, NULL, &own));
  sp_status *status = sp_session_start_diff(own, options);
  sp_session_free(own);
  return status;
}

static const struct {
  sp_status *(*call)(const void *options);
  size_t size;
} takers[] = {
    {load, sizeof(sp_model_options)},    {inspect, sizeof(sp_model_options)},
    {start, sizeof(sp_session_options)}, {prepare, sizeof(sp_step_spec)},
    {cut, sizeof(sp_cut_options)},       {convert, sizeof(sp_convert_options)},
    {check, sizeof(sp_check_options)},   {compare, sizeof(sp_diff_options)},
};

typedef struct {
  size_t struct_size;
  unsigned char fields[512];
} any_options;

// All that lies beyond `size` would be a wild pointer or a huge count.
static any_options zeroed_up_to(size_t size) {
  any_options options;
  memset(&options, 0x7f, sizeof options);
  memset(&options, 0, size);
  options.struct_size = size;
  return options;
}

static void zeroed_options_of_any_version_mean_the_defaults(void **state) {
  (void)state;
  for (int i = 0; i < SP_LENGTH(takers); i++) {
    any_options options = zeroed_up_to(takers[i].size);
    sp_status *want = takers[i].call(&options);
    const size_t sizes[] = {2 * sizeof(size_t), takers[i].size - sizeof(size_t),
                            takers[i].size + 64};
    for (int k = 0; k < SP_LENGTH(sizes); k++) {
      options = zeroed_up_to(sizes[k]);
      sp_status *got = takers[i].call(&options);
      assert_string_equal(sp_status_message(got), sp_status_message(want));
      sp_status_free(got);
    }
    sp_status_free(want);
  }
}

static void an_option_that_the_library_lacks_is_not_ignored(void **state) {
  (void)state;
  for (int i = 0; i < SP_LENGTH(takers); i++) {
    any_options options = zeroed_up_to(takers[i].size + sizeof(size_t));
    ((unsigned char *)&options)[options.struct_size - 1] = 1;
    assert_fails(takers[i].call(&options), SP_UNIMPLEMENTED, "use a newer library");
  }
}

static void a_size_that_no_header_had_is_refused(void **state) {
  (void)state;
  const size_t sizes[] = {0, sizeof(void *), 2 * sizeof(size_t) + 1, SIZE_MAX - 7};
  for (int k = 0; k < SP_LENGTH(sizes); k++) {
    any_options options = {sizes[k]};
    for (int i = 0; i < SP_LENGTH(takers); i++)
      assert_fails(takers[i].call(&options), SP_INVALID_ARGUMENT, "struct_size");
    sp_hosts *hosts;
    assert_fails(sp_hosts_join((const void *)&options, &hosts), SP_INVALID_ARGUMENT, "struct_size");
  }
}

// ---- NULL ----

static void a_count_without_its_list_is_refused(void **state) {
  (void)state;
#define ONE(type, count) (&(type){sizeof(type), .count = 1})
  assert_refuses_null(load(ONE(sp_model_options, path_mapping_count)));
  assert_refuses_null(inspect(ONE(sp_model_options, path_mapping_count)));
  assert_refuses_null(start(ONE(sp_session_options, path_mapping_count)));
  assert_refuses_null(start(ONE(sp_session_options, writable_folder_count)));
  assert_refuses_null(start(ONE(sp_session_options, readable_folder_count)));
  assert_refuses_null(prepare(ONE(sp_step_spec, feed_count)));
  assert_refuses_null(prepare(ONE(sp_step_spec, fetch_count)));
  assert_refuses_null(prepare(ONE(sp_step_spec, target_count)));
  assert_refuses_null(cut(ONE(sp_cut_options, input_count)));
  assert_refuses_null(cut(ONE(sp_cut_options, output_count)));
  assert_refuses_null(convert(ONE(sp_convert_options, init_count)));
  assert_refuses_null(
      sp_model_convert(model, ONE(sp_convert_options, path_mapping_count), scratch_path("out")));
  assert_refuses_null(check(ONE(sp_check_options, fetch_count)));
  assert_refuses_null(check(ONE(sp_check_options, target_count)));
  assert_refuses_null(check(ONE(sp_check_options, input_count)));
}

static void a_missing_object_is_refused(void **state) {
  (void)state;
  void *out = &(void *){NULL};
  assert_refuses_null(sp_model_load(NULL, NULL, out));
  assert_refuses_null(sp_inspect(NULL, NULL, out));
  assert_refuses_null(sp_model_find_signature(model, NULL, out));
  assert_refuses_null(sp_model_cut(NULL, NULL, out));
  assert_refuses_null(sp_model_for_training(NULL, out));
  assert_refuses_null(sp_model_check(NULL, NULL, out));
  assert_refuses_null(sp_tensor_cast(NULL, SP_F32, out));
  assert_refuses_null(sp_variable_get(NULL, out));
  assert_refuses_null(sp_cancel_set_timeout(NULL, 1));
  assert_refuses_null(sp_hosts_call_roll(NULL, 1));
  assert_refuses_null(sp_session_create(NULL, NULL, out));
  assert_refuses_null(sp_session_serve_driver(NULL, NULL));
  assert_refuses_null(sp_session_finish(NULL, NULL));
  assert_refuses_null(sp_session_save(session, NULL, NULL));
  assert_refuses_null(sp_session_restore(session, NULL, NULL));
  assert_refuses_null(sp_session_start_profile(NULL, 0));
  assert_refuses_null(sp_session_start_diff(NULL, NULL));
  assert_refuses_null(sp_session_start_export(NULL));
  assert_refuses_null(sp_profile_write_trace(NULL, NULL, NULL));
  assert_refuses_null(sp_step_create(session, NULL, out));
  assert_refuses_null(sp_step_run(NULL, NULL, NULL, NULL));
  assert_ok(sp_validate_engine_name(NULL));
  assert_ok(sp_validate_optimisation_names(NULL));
  assert_ok(compare(NULL));
}

static void a_missing_place_for_the_result_is_refused(void **state) {
  (void)state;
  const float one = 1;
  assert_refuses_null(sp_tensor_copy_from(SP_F32, 0, NULL, &one, NULL));
  assert_refuses_null(sp_tensor_lend(SP_F32, 0, NULL, &one, NULL));
  assert_refuses_null(sp_tensor_wrap(SP_VARIANT, &model, NULL, NULL));
  assert_refuses_null(sp_variable_create("v", SP_F32, NULL));
  assert_refuses_null(sp_cancel_create(NULL));
  assert_refuses_null(sp_hosts_join(NULL, NULL));
  assert_refuses_null(sp_model_load(GRAPH, NULL, NULL));
  assert_refuses_null(sp_session_create(model, NULL, NULL));
  assert_refuses_null(sp_session_stop_profile(session, NULL));
  assert_refuses_null(sp_session_read_diff(session, NULL));
  assert_refuses_null(sp_session_read_export(session, NULL));

  sp_step *step;
  sp_tensor *tensor = NULL;
  sp_step_spec spec = {sizeof spec, (const char *[]){"x"}, 1, (const char *[]){"y0"}, 1};
  assert_ok(sp_step_create(session, &spec, &step));
  assert_refuses_null(sp_step_run(step, NULL, &tensor, NULL));
  assert_refuses_null(sp_step_run(step, &tensor, NULL, NULL));
  assert_refuses_null(sp_step_warm_up(step, NULL, NULL));
  sp_step_free(step);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(zeroed_options_of_any_version_mean_the_defaults),
      cmocka_unit_test(an_option_that_the_library_lacks_is_not_ignored),
      cmocka_unit_test(a_size_that_no_header_had_is_refused),
      cmocka_unit_test(a_count_without_its_list_is_refused),
      cmocka_unit_test(a_missing_object_is_refused),
      cmocka_unit_test(a_missing_place_for_the_result_is_refused),
  };
  return cmocka_run_group_tests(tests, open_session, close_session);
}
