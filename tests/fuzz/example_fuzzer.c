// tf.train.Example and SequenceExample, as every kind of feature. The parts of an input are a
// batch.
#include "base/numbers.h"
#include "fuzz/host_ops.h"

enum { MOST_ROWS = 4, KEYS = 3, MOST_OUTPUTS = 18, SPARSE_VALUES = 3, RAGGED_VALUES = 9 };

static struct {
  const char *node;
  int output_count;
  bool is_uneven; // It reads each key as a sparse tensor and as a ragged one.
  sp_step *step;
} parsers[] = {{"uneven", 15, true}, {"dense", 3}, {"uneven_lists", 18, true}, {"dense_lists", 12}};

static void open_parsers(void) {
  sp_session *session = open_session("example.mlir");
  for (int i = 0; i < SP_LENGTH(parsers); i++)
    parsers[i].step = open_step(session, 1, parsers[i].node, parsers[i].output_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!parsers->step) open_parsers();
  sp_arena arena = {0};
  sp_bytes input = {(const char *)data, size}, rows[MOST_ROWS];
  int64_t count = 0;
  while (input.size && count < MOST_ROWS) rows[count++] = take_part(&input, &arena);
  sp_tensor *examples, *outputs[MOST_OUTPUTS];
  REQUIRE_OK(sp_tensor_borrow(SP_STRING, count != 1, &count, rows, NULL, NULL, &examples));

  for (int i = 0; i < SP_LENGTH(parsers); i++) {
    if (!accepted(sp_step_run(parsers[i].step, &examples, outputs, NULL))) continue;
    for (int key = 0; parsers[i].is_uneven && key < KEYS; key++)
      REQUIRE(sp_tensor_equal(outputs[SPARSE_VALUES + key], outputs[RAGGED_VALUES + key]));
    for (int k = 0; k < parsers[i].output_count; k++) sp_tensor_release(outputs[k]);
  }
  sp_tensor_release(examples);
  sp_arena_free(&arena);
  return 0;
}
