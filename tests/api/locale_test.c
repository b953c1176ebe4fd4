// An embedder's locale changes nothing that softpod reads or writes.
#include "base/memory.h"
#include "base/quote.h"
#include "cut/cutter.h"
#include "support/graph_text.h"
#include "support/turkish.h"

#define FLOAT TYPE("T", "DT_FLOAT")
#define CONSTANT(name, type, value)                                                                \
  NODE(name, "Const",                                                                              \
       TYPE("dtype", type) "attr { key: 'value' value { tensor { dtype: " type " " value " } } }")

static const char *const NUMBERS[] = {
    CONSTANT("text", "DT_STRING", "string_val: '-7.5'"),
    CONSTANT("scale", "DT_FLOAT", "float_val: 0.5"),
    NODE("parsed", "StringToNumber", "input: 'text'"),
    NODE("leaked", "LeakyRelu", "input: 'parsed' " FLOAT), // Its default slope is 0.2.
    NODE("product", "Mul", INPUTS("leaked", "scale") FLOAT),
    CONSTANT("no", "DT_BOOL", "bool_val: false"),
    NODE("check", "Assert",
         INPUTS("no", "product") "attr { key: 'T' value { list { type: DT_FLOAT } } }"),
    NODE("checked", "Identity", INPUTS("product", "^check") FLOAT),
    NODE("printed", "AsString", "input: 'product' " FLOAT),
};

static sp_status *fetch(const char *name, sp_tensor **out) {
  sp_model *model = LOAD_NODES(NUMBERS);
  sp_session *session = NULL;
  sp_step *step = NULL;
  assert_ok(sp_session_create(model, NULL, &session));
  sp_step_spec spec = {sizeof spec, .fetches = &name, 1};
  assert_ok(sp_step_create(session, &spec, &step));
  sp_status *status = sp_step_run(step, NULL, out, NULL);
  sp_step_free(step);
  sp_session_free(session);
  sp_model_free(model);
  return status;
}

TEST(a_graph_reads_and_prints_decimal_points) {
  enter_turkish_locale();
  sp_tensor *printed = NULL;
  assert_ok(fetch("printed", &printed));
  assert_bytes_equal(*(const sp_bytes *)sp_tensor_data(printed), BYTES("-0.750000"));
  sp_tensor_release(printed);
  assert_fails(fetch("checked", &printed), SP_INVALID_ARGUMENT, "[-0.75]");
  assert_fails(sp_error(SP_UNKNOWN, "%g s", 2.5), SP_UNKNOWN, "2.5 s");
  leave_turkish_locale();
}

TEST(reports_and_refusals_have_decimal_points) {
  enter_turkish_locale();
  sp_text text = {0};
  sp_text_format_harmless(&text, "%g apart", 2.5);
  assert_string_equal(sp_text_string(&text), "2.5 apart");
  sp_text_free(&text);
  sp_set_memory_limit(3 << 19);
  assert_null(sp_memory_alloc(2 << 20));
  sp_set_memory_limit(0);
  assert_fails(sp_out_of_memory(), SP_RESOURCE_EXHAUSTED, "limit of 1.5 MiB");
  leave_turkish_locale();
}

TEST(new_names_are_ones_that_tensorflow_accepts) {
  enter_turkish_locale();
  sp_model *model = LOAD_NODES(NUMBERS);
  sp_editor *editor = NULL;
  assert_ok(sp_editor_open(model, &editor));
  sp_body *function = sp_editor_add_function(editor, "f");
  sp_outlet argument = sp_body_add_argument(function, "Input\xe7", SP__DATA_TYPE__DT_FLOAT);
  assert_string_equal(argument.vertex->name, "input_");
  assert_string_equal(sp_cut_node_name(editor, "\xe7"), "x_");
  sp_editor_free(editor);
  sp_model_free(model);
  leave_turkish_locale();
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_graph_reads_and_prints_decimal_points),
      cmocka_unit_test(reports_and_refusals_have_decimal_points),
      cmocka_unit_test(new_names_are_ones_that_tensorflow_accepts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
