#include "support/graph_text.h"
#include "support/programs.h"

#define INTEGERS TYPE("T", "DT_INT32")
#define PER_REPLICA(name)                                                                          \
  NODE(name "0", "Placeholder", TYPE("dtype", "DT_INT32"))                                         \
  NODE(name "1", "Placeholder", TYPE("dtype", "DT_INT32"))                                         \
  NODE(name, "TPUReplicatedInput", INPUTS(name "0", name "1") NUMBER("N", 2) INTEGERS)
#define CONSTANT(name, value)                                                                      \
  NODE(name, "Const",                                                                              \
       TYPE("dtype", "DT_INT32") "input: '^metadata' " IN(                                         \
           "c") "attr { key: 'value' value { tensor { dtype: DT_INT32 " value " } } } ")

// Each replica adds its `size` to that many bins, and the bins are summed.
static const char *const HISTOGRAM[] = {
    NODE("metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN("c")),
    PER_REPLICA("size"),
    CONSTANT("zero", "int_val: 0"),
    CONSTANT("one", "int_val: 1"),
    CONSTANT("bins", "int_val: 5"),
    CONSTANT("groups", "tensor_shape { dim { size: 1 } dim { size: 2 } } int_val: 0 int_val: 1"),
    NODE("ids", "Range", INPUTS("zero", "size") "input: 'one' " IN("c")),
    NODE("ones", "OnesLike", "input: 'ids' " INTEGERS IN("c")),
    NODE("sizes", "Mul", INPUTS("ones", "size") INTEGERS IN("c")),
    NODE("weights", "Cast",
         "input: 'sizes' " TYPE("SrcT", "DT_INT32") TYPE("DstT", "DT_FLOAT") IN("c")),
    NODE("own", "UnsortedSegmentSum",
         INPUTS("weights", "ids") "input: 'bins' " TYPE("T", "DT_FLOAT")
             TYPE("Tindices", "DT_INT32") IN("c")),
    NODE("sum", "CrossReplicaSum", INPUTS("own", "groups") TYPE("T", "DT_FLOAT") IN("c")),
    NODE("counts", "TPUReplicatedOutput",
         "input: 'sum' " NUMBER("num_replicas", 2) TYPE("T", "DT_FLOAT")),
};

static void note_exchange(void *context, const char *cluster, const char *ir) {
  (void)cluster;
  *(int *)context += strstr(ir, "all_gather") != NULL;
}

static void check_counts(sp_step *step, const char *first, const char *second, const char *want) {
  sp_tensor *sizes[] = {parse_tensor(first), parse_tensor(second)}, *counts = NULL;
  assert_ok(sp_step_run(step, sizes, &counts, NULL));
  assert_tensor_is(counts, want);
  sp_tensor_release(counts);
  sp_tensor_release_all(sizes, 2);
}

TEST(replicas_exchange_rows_only_in_launches_where_they_have_equally_many) {
  int exchanges = 0;
  sp_model *model = LOAD_NODES(HISTOGRAM);
  sp_session *session;
  sp_step *step;
  sp_session_options options = {sizeof options, .on_compile = note_exchange, &exchanges};
  assert_ok(sp_session_create(model, &options, &session));
  sp_step_spec spec = {sizeof spec, (const char *[]){"size0", "size1"}, 2,
                       (const char *[]){"counts"}, 1};
  assert_ok(sp_step_create(session, &spec, &step));
  for (int round = 0; round < 2; round++) {
    check_counts(step, "i32[] 3", "i32[] 3", "f32[5] [6, 6, 6, 0, 0]");
    check_counts(step, "i32[] 3", "i32[] 1", "f32[5] [4, 3, 3, 0, 0]");
    check_counts(step, "i32[] 1", "i32[] 1", "f32[5] [2, 0, 0, 0, 0]");
  }
  assert_int_equal(exchanges, 2);
  assert_int_equal(sp_session_compile_count(session), 4);
  sp_step_free(step);
  sp_session_free(session);
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(replicas_exchange_rows_only_in_launches_where_they_have_equally_many),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
