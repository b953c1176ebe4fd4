// sp_model_check as a C program sees it. tests/cli/test_check.py has the rules.
#include "softpod/tools.h"
#include "support/graph_text.h"

static const char *const DETERMINANT[] = {
    NODE("m", "Placeholder", TYPE("dtype", "DT_FLOAT") SHAPE("dim { size: -1 } dim { size: 2 }")),
    NODE("det", "MatrixDeterminant", "input: 'm' " TYPE("T", "DT_FLOAT")),
    NODE("negated", "Neg", "input: 'm' " TYPE("T", "DT_FLOAT")),
};

TEST(a_report_has_the_gravest_first_and_outlives_its_model) {
  sp_model *model = LOAD_NODES(DETERMINANT);
  sp_check_report *report = NULL;
  assert_ok(sp_model_check(model, NULL, &report));
  sp_model_free(model);
  assert_int_equal(report->error_count, 1);
  assert_string_equal(report->findings[0]->rule, "unsupported-op");
  assert_string_equal(report->findings[0]->node, "det");
  assert_int_equal(report->findings[1]->severity, SP_SEVERITY_WARNING);
  assert_non_null(strstr(report->text, report->findings[0]->remedy));
  sp_check_report_free(report);
}

TEST(options_choose_the_work_and_its_shapes) {
  sp_model *model = LOAD_NODES(DETERMINANT);
  sp_check_options options = {sizeof options,
                              .fetches = (const char *[]){"negated"},
                              .fetch_count = 1,
                              .inputs = (const char *[]){"m"},
                              .input_specs = &(sp_tensor_spec){.rank = 2, (int64_t[]){4, 2}},
                              .input_count = 1};
  sp_check_report *report = NULL;
  assert_ok(sp_model_check(model, &options, &report));
  assert_int_equal(report->findings[0]->severity, SP_SEVERITY_NOTE);
  assert_non_null(strstr(report->text, "float32[4,2]"));
  sp_check_report_free(report);

  options.tpu = "v1";
  assert_fails(sp_model_check(model, &options, &report), SP_INVALID_ARGUMENT, "no TPU 'v1'");
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_report_has_the_gravest_first_and_outlives_its_model),
      cmocka_unit_test(options_choose_the_work_and_its_shapes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
