// What a step does once it has run a few times.
#include <stdatomic.h>

#include "base/numbers.h"
#include "support/files.h"
#include "support/programs.h"

// ---- Counting calls to the C library's allocator. A sanitizer has its own. ----

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS 1
#else
#define COUNTS_ALLOCATIONS 0
#endif

static atomic_long allocations;

#if COUNTS_ALLOCATIONS
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size), *__libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define COUNTED(name, parameters, call)                                                            \
  SP_API void *name parameters;                                                                    \
  void *name parameters {                                                                          \
    allocations++;                                                                                 \
    return call;                                                                                   \
  }

COUNTED(malloc, (size_t size), __libc_malloc(size))
COUNTED(calloc, (size_t count, size_t size), __libc_calloc(count, size))
COUNTED(realloc, (void *old, size_t size), __libc_realloc(old, size))
COUNTED(aligned_alloc, (size_t alignment, size_t size), __libc_memalign(alignment, size))
#endif

// ---- Graphs ----

#define FLOATS "attr { key: 'T' value { type: DT_FLOAT } } "
#define HOLDS(type) "attr { key: 'dtype' value { type: " type " } } "
#define NUMBER(key, value) "attr { key: '" key "' value { i: " #value " } } "
#define ON_TPU "attr { key: '_tpu_replicate' value { s: 'cluster' } } "
#define TENSOR(type, text)                                                                         \
  HOLDS(type) "attr { key: 'value' value { tensor { dtype: " type " " text " } } } "
#define NODE(name, op, inputs, attrs)                                                              \
  "node { name: '" name "' op: '" op "' input: [" inputs "] " attrs "}\n"

#define FED_ROWS                                                                                   \
  NODE("x", "Placeholder", "", HOLDS("DT_FLOAT"))                                                  \
  NODE("axis", "Placeholder", "", HOLDS("DT_INT32"))                                               \
  NODE("halves", "Split", "'axis', 'x'", FLOATS NUMBER("num_split", 2))

static const char swapping[] =
    FED_ROWS NODE("y", "ConcatV2", "'halves:1', 'halves:0', 'axis'", FLOATS NUMBER("N", 2));

// Two replicas each multiply their rows by w, and take a step against the summed gradient.
static const char *const training[] = {
    FED_ROWS,
    NODE("w", "VarHandleOp", "",
         HOLDS("DT_FLOAT") "attr { key: 'shape' value { shape { unknown_rank: true } } }"),
    NODE("start", "Const", "",
         TENSOR("DT_FLOAT", "tensor_shape { dim { size: 32 } dim { size: 32 } } float_val: 0.5")),
    NODE("init", "AssignVariableOp", "'w', 'start'", HOLDS("DT_FLOAT")),
    NODE("metadata", "TPUReplicateMetadata", "", ON_TPU NUMBER("num_replicas", 2)),
    NODE("in", "TPUReplicatedInput", "'halves:0', 'halves:1'", FLOATS NUMBER("N", 2)),
    NODE("read", "ReadVariableOp", "'w'", ON_TPU HOLDS("DT_FLOAT")),
    NODE("product", "MatMul", "'in', 'read'", ON_TPU FLOATS),
    NODE("tanh", "Tanh", "'product'", ON_TPU FLOATS),
    NODE("grad", "MatMul", "'in', 'tanh'",
         ON_TPU FLOATS "attr { key: 'transpose_a' value { b: true } }"),
    NODE("group", "Const", "",
         ON_TPU TENSOR("DT_INT32",
                       "tensor_shape { dim { size: 1 } dim { size: 2 } } int_val: [0, 1]")),
    NODE("sum", "CrossReplicaSum", "'grad', 'group'", ON_TPU FLOATS),
    NODE("rate", "Const", "", ON_TPU TENSOR("DT_FLOAT", "float_val: 0.001")),
    NODE("update", "ResourceApplyGradientDescent", "'w', 'rate', 'sum'", ON_TPU FLOATS),
    NODE("last", "Identity", "'tanh', '^update'", ON_TPU FLOATS),
    NODE("out", "TPUReplicatedOutput", "'last'", FLOATS NUMBER("num_replicas", 2)),
    NODE("y", "ConcatV2", "'out:0', 'out:1', 'axis'", FLOATS NUMBER("N", 2)),
};

typedef struct {
  sp_model *model;
  sp_session *session;
  sp_step *step;
} fixture;

// One thread, because each further one would fill its own shelf whenever it first had work.
static fixture open_graph(sp_bytes text) {
  fixture f;
  assert_ok(sp_model_load(write_scratch("graph.pbtxt", text), NULL, &f.model));
  assert_ok(sp_session_create(
      f.model, &(sp_session_options){sizeof(sp_session_options), .threads = 1}, &f.session));
  sp_step_spec spec = {sizeof spec, (const char *[]){"x", "axis"}, 2, (const char *[]){"y"}, 1};
  assert_ok(sp_step_create(f.session, &spec, &f.step));
  return f;
}

static void close_graph(const fixture *f) {
  sp_step_free(f->step);
  sp_session_free(f->session);
  sp_model_free(f->model);
}

static long allocations_in_steps(const fixture *f, sp_tensor *const *feeds, int steps) {
  long before = allocations;
  for (int i = 0; i < steps; i++) {
    sp_tensor *y;
    assert_ok(sp_step_run(f->step, feeds, &y, NULL));
    sp_tensor_release(y);
  }
  return allocations - before;
}

TEST(a_steady_training_step_allocates_nothing) {
  if (!COUNTS_ALLOCATIONS) skip();
  sp_bytes text = BYTES("");
  for (int i = 0; i < SP_LENGTH(training); i++) text = joined(text, sp_bytes_of(training[i]));
  for (int64_t rows = 2; rows <= 8192; rows *= 64) {
    fixture f = open_graph(text);
    sp_step *init;
    sp_step_spec spec = {sizeof spec, .targets = (const char *[]){"init"}, .target_count = 1};
    assert_ok(sp_step_create(f.session, &spec, &init));
    assert_ok(sp_step_run(init, NULL, NULL, NULL));
    sp_step_free(init);

    sp_tensor *feeds[2] = {random_tensor(&(test_random){1}, &SP_TYPE(SP_F32, rows, 32), 3)};
    assert_ok(sp_tensor_copy_from(SP_I32, 0, NULL, &(int32_t){0}, &feeds[1]));
    assert_true(allocations_in_steps(&f, feeds, 5) > 0);
    assert_int_equal(allocations_in_steps(&f, feeds, 20), 0);
    sp_tensor_release_all(feeds, 2);
    close_graph(&f);
  }
}

TEST(a_host_op_follows_changes_of_its_shapes_and_of_a_borrowed_axis) {
  static const struct {
    int64_t dims[2];
    int32_t axis;
    float want[8];
  } runs[] = {
      {{2, 4}, 0, {4, 5, 6, 7, 0, 1, 2, 3}},
      {{2, 4}, 0, {4, 5, 6, 7, 0, 1, 2, 3}},
      {{2, 4}, 0, {4, 5, 6, 7, 0, 1, 2, 3}},
      {{2, 4}, 1, {2, 3, 0, 1, 6, 7, 4, 5}},
      {{2, 2}, 0, {2, 3, 0, 1}},
      {{2, 4}, 0, {4, 5, 6, 7, 0, 1, 2, 3}},
  };
  fixture f = open_graph(BYTES(swapping));
  int32_t axis;
  for (int i = 0; i < SP_LENGTH(runs); i++) {
    float x[8];
    for (int j = 0; j < SP_LENGTH(x); j++) x[j] = (float)(10 * i + j);
    axis = runs[i].axis;
    sp_tensor *feeds[2], *y;
    assert_ok(sp_tensor_borrow(SP_F32, 2, runs[i].dims, x, NULL, NULL, &feeds[0]));
    assert_ok(sp_tensor_borrow(SP_I32, 0, NULL, &axis, NULL, NULL, &feeds[1]));
    assert_ok(sp_step_run(f.step, feeds, &y, NULL));
    assert_true(sp_same_type(&y->type, &feeds[0]->type));
    for (int64_t j = 0; j < sp_type_elements(&y->type); j++)
      assert_near(sp_tensor_real(y, j), 10.0 * i + runs[i].want[j], 0);
    sp_tensor_release(y);
    sp_tensor_release_all(feeds, 2);
  }
  close_graph(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_steady_training_step_allocates_nothing),
      cmocka_unit_test(a_host_op_follows_changes_of_its_shapes_and_of_a_borrowed_axis),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
