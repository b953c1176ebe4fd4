#include "import/model.h"

#include <string.h>

#include "base/numbers.h"
#include "import/library.h"
#include "io/file.h"
#include "support/files.h"
#include "tensor/tensor.h"

static void free_model(void *model) { sp_model_free(model); }

// The model, if any, lives until the process ends.
static sp_status *try_load(const char *path, const char *tags, sp_model **out) {
  SP_TRY(sp_model_load(path, &(sp_model_options){sizeof(sp_model_options), tags}, out));
  assert_true(sp_arena_defer(test_arena(), free_model, *out));
  return NULL;
}

static sp_model *load(const char *path, const char *tags) {
  sp_model *model = NULL;
  assert_ok(try_load(path, tags, &model));
  return model;
}

static const char *text_file(const char *text) { return write_scratch("text", sp_bytes_of(text)); }

// A meta graph whose only node is named `name`.
#define META(name, rest) "meta_graphs { graph_def { node { name: '" name "' } } " rest " } "
#define TAGGED(name, tags) META(name, "meta_info_def { tags: " tags " }")

static const char *first_node(const sp_model *model) { return model->graph->node[0]->name; }

TEST(the_content_decides_the_format) {
  static const char *const cases[][3] = {
      {FIXTURE("models/graph.pb"), "a.pbtxt", NULL},
      {FIXTURE("models/graph.pbtxt"), "b.pb", NULL},
      {FIXTURE("models/graph.pb"), "c.index", NULL},
      {FIXTURE("models/model.meta"), "d.pb", "save/restore_all"},
      {FIXTURE("models/tf1/saved_model.pbtxt"), "e.meta", "save/restore_all"},
      {FIXTURE("models/tf2/saved_model.pb"), "f", "StatefulPartitionedCall_2"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    sp_model *model = load(write_scratch(cases[i][1], file_content(cases[i][0])), NULL);
    assert_true(model->graph->n_node > 10);
    assert_null(model->variables_prefix);
    if (cases[i][2]) assert_string_equal(model->restore_op, cases[i][2]);
    else assert_null(model->restore_op);
  }
}

TEST(unusual_beginnings_do_not_confuse_the_formats) {
  const sp_bytes cases[] = {
      BYTES("version: 3 node { name: 'TFL3' }"),
      BYTES("# module func\nnode [{ name: 'TFL3' doc: '\1' }]"),
      BYTES("graph_def { node { name: 'TFL3' } }"),
      BYTES("\x0a\x0c\x0a\x04TFL3\x12\x04NoOp"),                 // As TensorFlow Lite starts.
      BYTES("\x12\x0e\x0a\x0c\x0a\x04TFL3\x12\x04NoOp"),         // A meta graph without info.
      BYTES("\x12\x10\x12\x0e\x0a\x0c\x0a\x04TFL3\x12\x04NoOp"), // No schema version.
  };
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_string_equal(first_node(load(write_scratch("odd", cases[i]), NULL)), "TFL3");
}

TEST(a_tf2_saved_model_is_found_by_its_folder_or_its_file) {
  static const char *const paths[] = {FIXTURE("models/tf2"), FIXTURE("models/tf2//"),
                                      FIXTURE("models/tf2/saved_model.pb")};
  for (int i = 0; i < SP_LENGTH(paths); i++) {
    sp_model *model = load(paths[i], NULL);
    assert_string_equal(model->saver_prefix_tensor, "saver_filename:0");
    assert_true(sp_is_file(sp_arena_format(test_arena(), "%s.index", model->variables_prefix)));
    assert_string_equal(model->init_op, "NoOp");
    assert_int_equal(model->asset_count, 1);
    assert_string_equal(model->assets[0].tensor, "asset_path_initializer:0");
    assert_bytes_equal(file_content(model->assets[0].path), BYTES("pod\n"));
  }
}

TEST(a_tf1_saved_model_has_its_init_op_and_assets_in_collections) {
  sp_model *model = load(FIXTURE("models/tf1"), "train");
  assert_string_equal(model->saver_prefix_tensor, "save/Const:0");
  assert_non_null(model->variables_prefix);
  assert_string_equal(model->init_op, "start");
  assert_int_equal(model->asset_count, 1);
  assert_string_equal(model->assets[0].tensor, "words:0");
  assert_bytes_equal(file_content(model->assets[0].path), BYTES("pod\n"));
}

#define COLLECTION(key, nodes)                                                                     \
  "collection_def { key: '" key "' value { node_list { value: " nodes " } } } "
#define LEGACY COLLECTION("legacy_init_op", "'legacy:0'")
#define MAIN COLLECTION("saved_model_main_op", "'main'")

TEST(the_newest_kind_of_init_op_wins) {
  static const char *const cases[][2] = {
      {META("n", LEGACY), "legacy"},
      {META("n", MAIN LEGACY), "main"},
      {META("n", MAIN LEGACY "signature_def { key: '__saved_model_init_op' "
                             "value { outputs { value { name: 'new' } } } }"),
       "new"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_string_equal(load(text_file(cases[i][0]), NULL)->init_op, cases[i][1]);
  sp_model *model;
  assert_fails(try_load(text_file(META("n", COLLECTION("legacy_init_op", "[]"))), NULL, &model),
               SP_INVALID_ARGUMENT, "one node");
}

TEST(an_asset_cannot_leave_the_folder) {
  static const char *const names[] = {"a..b/..c", "..", "../x", "a/../../x", "a//..", "/x"};
  for (int i = 0; i < SP_LENGTH(names); i++) {
    const char *text = sp_arena_format(
        test_arena(), META("n", "asset_file_def { tensor_info { name: 't' } filename: '%s' }"),
        names[i]);
    sp_model *model;
    sp_status *status = try_load(text_file(text), NULL, &model);
    if (i == 0) assert_ok(status);
    else assert_fails(status, SP_INVALID_ARGUMENT, "outside");
  }
}

TEST(the_highest_version_is_chosen_by_number) {
  write_scratch("versions/9/saved_model.pbtxt", BYTES(META("nine", "")));
  write_scratch("versions/010/saved_model.pbtxt", BYTES(META("ten", "")));
  write_scratch("versions/99.tmp/saved_model.pbtxt", BYTES(META("unfinished", "")));
  write_scratch("versions/100", BYTES("not a folder"));
  assert_string_equal(first_node(load(scratch_path("versions"), NULL)), "ten");

  sp_model *model;
  write_scratch("versions/11/notes", BYTES(""));
  assert_fails(try_load(scratch_path("versions"), NULL, &model), SP_NOT_FOUND, "versions/11 holds");
}

TEST(tags_match_as_sets_and_default_to_serving) {
  const char *path = text_file(TAGGED("train", "'train'") TAGGED("serve", "'serve'")
                                   TAGGED("tpu", "['tpu', 'serve']") META("untagged", ""));
  assert_string_equal(first_node(load(path, NULL)), "tpu");
  assert_string_equal(first_node(load(path, "serve")), "serve");
  assert_string_equal(first_node(load(path, " serve , tpu,serve")), "tpu");
  assert_string_equal(first_node(load(path, "")), "untagged");
  sp_model *model;
  assert_fails(try_load(path, "tpu", &model), SP_NOT_FOUND, "'train', 'serve', 'tpu,serve', ''");

  path = text_file(TAGGED("train", "'train'") TAGGED("serve", "'serve'"));
  assert_string_equal(first_node(load(path, NULL)), "serve");
  path = text_file(TAGGED("train", "'train'") TAGGED("eval", "'eval'"));
  assert_fails(try_load(path, NULL, &model), SP_INVALID_ARGUMENT, "'train', 'eval'");
  assert_fails(try_load(FIXTURE("models/graph.pb"), "serve", &model), SP_INVALID_ARGUMENT, "none");
}

TEST(signatures_are_sorted_and_leave_out_the_init_op) {
  sp_model *model = load(FIXTURE("models/tf2"), NULL);
  assert_int_equal(sp_model_signature_count(model), 1);
  assert_null(sp_model_signature(model, 1));
  const sp_signature *signature;
  assert_ok(sp_model_find_signature(model, "serving_default", &signature));
  assert_ptr_equal(signature, sp_model_signature(model, 0));
  assert_true(signature->input_count == 2 && signature->output_count == 2);
  assert_string_equal(signature->input_keys[0], "bias");
  assert_string_equal(signature->input_tensors[0], "serving_default_bias:0");
  assert_string_equal(signature->output_keys[1], "y");
  assert_string_equal(signature->output_tensors[1], "StatefulPartitionedCall:1");
  assert_fails(sp_model_find_signature(model, "predict", &signature), SP_NOT_FOUND,
               "it has 'serving_default'");
}

TEST(a_sparse_signature_spoils_only_itself_and_later_entries_win) {
  sp_model *model = load(
      text_file(META("n", "signature_def { key: 'b' value { inputs { key: 'ids' value { "
                          "coo_sparse { values_tensor_name: 'v:0' } } } } } "
                          "signature_def { key: 'a' } "
                          "signature_def { key: 'a' value { outputs [{key: 'y' value {name: 'p'}}, "
                          "{key: 'y' value {name: 'q'}}] } }")),
      NULL);
  const sp_signature *signature;
  assert_int_equal(sp_model_signature_count(model), 2);
  assert_fails(sp_model_find_signature(model, "b", &signature), SP_UNIMPLEMENTED, "'ids'");
  assert_ok(sp_model_find_signature(model, "a", &signature));
  assert_ptr_equal(signature, sp_model_signature(model, 0));
  assert_int_equal(signature->output_count, 1);
  assert_string_equal(signature->output_tensors[0], "q");
}

#define FUNCTION(name, declarations, op, key)                                                      \
  "function { signature { name: '" name "' " declarations " } control_ret { value: 'n' } "         \
  "node_def { name: 'n' op: '" op "' attr { key: '" key "' value { placeholder: 'k' } } } } "
#define CALLED(functions) "node { name: 'y' op: 'f' } library { " functions " }"
#define K_IS_X "attr { name: 'k' type: 'string' default_value { s: 'x' } }"

static sp_status *import_y(const char *text) {
  const sp_map no_ops = {0};
  const sp_step_spec spec = {sizeof spec, .targets = (const char *[]){"y"}, .target_count = 1};
  sp_library *library;
  sp_graph *graph;
  assert_ok(
      sp_library_create(load(text_file(text), NULL)->graph, &no_ops, NULL, test_arena(), &library));
  return sp_import_step(library, &spec, test_arena(), &graph);
}

TEST(a_default_does_not_replace_a_placeholder_that_has_no_value) {
  static const char *const texts[] = {
      CALLED(FUNCTION("f", K_IS_X, "Abort", "error_msg")),
      CALLED(FUNCTION("f", "", "Abort", "error_msg")),
      CALLED(FUNCTION("f", "attr { name: 'k' type: 'string' }", "Abort", "error_msg")),
      CALLED(FUNCTION("f", "", "g", "k") FUNCTION("g", K_IS_X, "Abort", "error_msg")),
  };
  assert_ok(import_y(texts[0]));
  for (int i = 1; i < SP_LENGTH(texts); i++)
    assert_fails(import_y(texts[i]), SP_INVALID_ARGUMENT, "the placeholder 'k' has no value");
}

#define HANDS_ON(value)                                                                            \
  CALLED("function { signature { name: 'f' " K_IS_X " } control_ret { value: 'n' } "               \
         "node_def { name: 'n' op: 'g' attr { key: 'h' value { "                                   \
         "func { name: 'h' attr { key: 'k' value { " value " } } } } } } } "                       \
         "function { signature { name: 'g' attr { name: 'h' type: 'func' } " K_IS_X " } }")

TEST(a_callers_placeholder_is_not_taken_for_the_callees) {
  assert_ok(import_y(HANDS_ON("s: 'x'")));
  assert_fails(import_y(HANDS_ON("placeholder: 'k'")), SP_UNIMPLEMENTED, "'h' of function 'g'");
}

TEST(a_file_that_is_no_model_is_named_for_what_it_is) {
  const struct {
    sp_bytes content;
    sp_code code;
    const char *mention;
  } cases[] = {
      {BYTES(""), SP_INVALID_ARGUMENT, "wrong is empty"},
      {BYTES("\n# nothing\n"), SP_INVALID_ARGUMENT, "wrong is empty"},
      {BYTES("version https://git-lfs.github.com/spec/v1\n"), SP_INVALID_ARGUMENT, "Git LFS"},
      {BYTES("\x89HDF\r\n\x1a\n\0\0"), SP_INVALID_ARGUMENT, "Keras HDF5"},
      {BYTES("PK\3\4\x14\0model.weights.h5"), SP_INVALID_ARGUMENT, "Keras archive"},
      {BYTES("PK\3\4\x14\0saved_model.pb"), SP_INVALID_ARGUMENT, "zip"},
      {BYTES("\x1c\0\0\0TFL3"), SP_INVALID_ARGUMENT, "TensorFlow Lite"},
      {BYTES("\xff\xfen\0o\0"), SP_INVALID_ARGUMENT, "UTF-16"},
      {BYTES("n\0o\0d\0e\0 \0{\0\n\0}\0"), SP_INVALID_ARGUMENT, "UTF-16"},
      {BYTES("\0n\0o\0d\0e\0 \0{\0\n\0}"), SP_INVALID_ARGUMENT, "UTF-16"},
      {BYTES("<!DOCTYPE html>"), SP_INVALID_ARGUMENT, "web page"},
      {BYTES("{\"node\": []}"), SP_INVALID_ARGUMENT, "JSON"},
      {BYTES("model_checkpoint_path: 'a'"), SP_INVALID_ARGUMENT, "is a checkpoint"},
      {BYTES("item { id: 1 }"), SP_INVALID_ARGUMENT, "no nodes"},
      {BYTES("ML\xefR\x0dMLIR20.0\0\x01"), SP_UNIMPLEMENTED, "MLIR bytecode"},
      {BYTES("#loc = loc(unknown)\nmodule {}"), SP_DATA_LOSS, "as MLIR: line 1"},
      {BYTES("// func\nnode {}"), SP_DATA_LOSS, "line 1, column 1"},
      {BYTES("node {\n  name: 1\n}"), SP_DATA_LOSS, "wrong as a text GraphDef: line 2, column 9"},
      {{file_content(FIXTURE("models/model.meta")).data, 2000}, SP_DATA_LOSS, "truncated"},
      {BYTES("\x08\x01"), SP_DATA_LOSS, "no meta graph"},
      {BYTES("meta_graphs {}"), SP_DATA_LOSS, "no graph"},
  };
  sp_model *model;
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(try_load(write_scratch("wrong", cases[i].content), NULL, &model), cases[i].code,
                 cases[i].mention);
}

TEST(a_path_that_leads_to_no_model_is_explained) {
  static const char *const checkpoints[] = {
      FIXTURE("checkpoints/whole"), FIXTURE("checkpoints/whole.index"),
      FIXTURE("checkpoints/whole.data-00000-of-00001"), FIXTURE("checkpoints/v1.ckpt"),
      FIXTURE("models/tf2/variables")};
  sp_model *model;
  for (int i = 0; i < SP_LENGTH(checkpoints); i++)
    assert_fails(try_load(checkpoints[i], NULL, &model), SP_INVALID_ARGUMENT, "is a checkpoint");
  assert_fails(try_load(FIXTURE("absent.pb"), NULL, &model), SP_NOT_FOUND, "absent.pb");
  assert_fails(try_load(FIXTURE("records"), NULL, &model), SP_NOT_FOUND, "no saved_model.pb");
  assert_fails(try_load("", NULL, &model), SP_INVALID_ARGUMENT, "empty");
  assert_fails(sp_model_load("x", &(sp_model_options){0}, &model), SP_INVALID_ARGUMENT,
               "struct_size");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_content_decides_the_format),
      cmocka_unit_test(unusual_beginnings_do_not_confuse_the_formats),
      cmocka_unit_test(a_tf2_saved_model_is_found_by_its_folder_or_its_file),
      cmocka_unit_test(a_tf1_saved_model_has_its_init_op_and_assets_in_collections),
      cmocka_unit_test(the_newest_kind_of_init_op_wins),
      cmocka_unit_test(an_asset_cannot_leave_the_folder),
      cmocka_unit_test(the_highest_version_is_chosen_by_number),
      cmocka_unit_test(tags_match_as_sets_and_default_to_serving),
      cmocka_unit_test(signatures_are_sorted_and_leave_out_the_init_op),
      cmocka_unit_test(a_sparse_signature_spoils_only_itself_and_later_entries_win),
      cmocka_unit_test(a_default_does_not_replace_a_placeholder_that_has_no_value),
      cmocka_unit_test(a_callers_placeholder_is_not_taken_for_the_callees),
      cmocka_unit_test(a_file_that_is_no_model_is_named_for_what_it_is),
      cmocka_unit_test(a_path_that_leads_to_no_model_is_explained),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
