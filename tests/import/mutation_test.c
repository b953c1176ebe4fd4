// Damaged models must load or be refused. The sanitizers catch whatever else might happen.
#include <string.h>

#include "base/numbers.h"
#include "graph/tensor_proto.h"
#include "import/model.h"
#include "proto/decode.h"
#include "support/files.h"

static bool is_small(const Sp__TensorShapeProto *shape) {
  int64_t extent = 1;
  for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
    extent = sp_saturating_mul(extent, sp_max_i64(shape->dim[axis]->size, 1));
  return extent < 1 << 16;
}

static void use_constants(const Sp__NodeDef *node) {
  for (size_t i = 0; i < node->n_attr; i++) {
    const Sp__AttrValue *value = node->attr[i]->value;
    if (value->value_case != SP__ATTR_VALUE__VALUE_TENSOR) continue;
    sp_tensor *tensor = NULL;
    if (is_small(value->tensor->tensor_shape))
      sp_status_free(sp_tensor_from_proto(value->tensor, &tensor));
    sp_tensor_release(tensor);
  }
}

// Encoding follows every pointer, and what it writes must decode again.
static void use_model(const sp_model *model, sp_arena *scratch) {
  sp_bytes bytes;
  Sp__GraphDef *again;
  assert_ok(sp_proto_encode(model->graph, scratch, &bytes));
  assert_ok(sp_proto_decode(&sp__graph_def__descriptor, bytes, scratch, &again));
  assert_int_equal(again->n_node, model->graph->n_node);
  for (size_t i = 0; i < again->n_node; i++) use_constants(model->graph->node[i]);
}

static void load_mutations_of(const char *path) {
  sp_bytes original = file_content(path);
  test_random random = {original.size};
  int rounds = fuzz_rounds(300), loaded = 0;
  for (int round = 0; round < rounds; round++) {
    sp_arena scratch = {0};
    sp_model *model = NULL;
    const char *copy = write_scratch("mutant", mutated(original, &random, &scratch));
    sp_status *status = sp_model_load(copy, NULL, &model);
    if (status) {
      assert_non_null(strstr(sp_status_message(status), "mutant"));
      // This is protobuf-c refusing what the guard allowed.
      assert_null(strstr(sp_status_message(status), "too many fields"));
    } else {
      use_model(model, &scratch);
      loaded++;
    }
    sp_status_free(status);
    sp_model_free(model);
    sp_arena_free(&scratch);
  }
  assert_in_range(loaded, 1, rounds - 1);
}

TEST(mutated_binary_models_load_or_are_refused) {
  load_mutations_of(FIXTURE("models/graph.pb"));
  load_mutations_of(FIXTURE("models/model.meta"));
  load_mutations_of(FIXTURE("models/tf2/saved_model.pb"));
}

TEST(mutated_text_models_load_or_are_refused) {
  load_mutations_of(FIXTURE("models/graph.pbtxt"));
  load_mutations_of(FIXTURE("models/tf1/saved_model.pbtxt"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(mutated_binary_models_load_or_are_refused),
      cmocka_unit_test(mutated_text_models_load_or_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
