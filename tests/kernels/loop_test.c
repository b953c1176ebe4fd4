// Random loops, against an evaluator that computes one element at a time in double precision.
#include "kernels/loop.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/elementwise.h"
#include "support/testing.h"
#include "tensor/half.h"
#include "tensor/tensor.h"

enum { MOST = SP_LOOP_MAX_VALUES };

typedef struct {
  test_random random;
  bool only_f32;
  sp_loop_spec spec;
  sp_loop_value values[MOST];
  sp_loop_output outputs[MOST];
  int input_count;
  void *buffers[MOST];
  const void *inputs[MOST];
} program;

static sp_pool *pools[3];

static int pick(program *p, int count) { return (int)random_between(&p->random, 0, count - 1); }
#define PICK(p, array) ((array)[pick(p, SP_LENGTH(array))])

static void *allocate(int64_t count, size_t size) {
  void *memory = malloc(count ? (size_t)count * size : 1);
  assert_non_null(memory);
  return memory;
}

static double read_element(sp_dtype dtype, const void *data, int64_t index) {
  switch (dtype) {
  case SP_F32: return ((const float *)data)[index];
  case SP_F64: return ((const double *)data)[index];
  case SP_BF16: return sp_bf16_to_f32(((const uint16_t *)data)[index]);
  case SP_I16: return ((const int16_t *)data)[index];
  default: return ((const uint8_t *)data)[index];
  }
}

static double round_to(sp_dtype dtype, double x) {
  switch (dtype) {
  case SP_F32: return (float)x;
  case SP_F64: return x;
  case SP_BF16: return sp_bf16_to_f32(sp_f32_to_bf16((float)x));
  case SP_I16: return (int16_t)(int64_t)x;
  default: return x != 0;
  }
}

static double convert(sp_dtype dtype, double x) {
  if (dtype == SP_I16) x = isnan(x) ? 0 : fmin(fmax(x, INT16_MIN), INT16_MAX);
  return round_to(dtype, x);
}

// An element's result must not depend on what surrounds it.
static float alone(sp_function function, float x) {
  sp_function_kernel(function, SP_F32)(1, &x, &x, NULL, NULL);
  return x;
}

static double apply(sp_function function, double x, double y, double z) {
  switch (function) {
  case SP_FN_NEG: return -x;
  case SP_FN_ABS: return fabs(x);
  case SP_FN_SQRT: return sqrt(x);
  case SP_FN_FLOOR: return floor(x);
  case SP_FN_EXP:
  case SP_FN_ERF:
  case SP_FN_ERFC:
  case SP_FN_TANH: return alone(function, (float)x);
  case SP_FN_NOT: return x == 0;
  case SP_FN_ADD: return x + y;
  case SP_FN_SUB: return x - y;
  case SP_FN_MUL: return x * y;
  case SP_FN_DIV: return x / y;
  case SP_FN_MIN: return x < y || isnan(x) ? x : y;
  case SP_FN_MAX: return x > y || isnan(x) ? x : y;
  case SP_FN_AND: return x != 0 && y != 0;
  case SP_FN_OR: return x != 0 || y != 0;
  case SP_FN_XOR:
  case SP_FN_NE: return x != y;
  case SP_FN_EQ: return x == y;
  case SP_FN_LT: return x < y;
  case SP_FN_LE: return x <= y;
  default: return x != 0 ? y : z;
  }
}

// ---- Making programs ----

static int add_value(program *p, sp_loop_value value) {
  p->values[p->spec.value_count] = value;
  return p->spec.value_count++;
}

static sp_dtype random_dtype(program *p) {
  static const sp_dtype others[] = {SP_F64, SP_BF16, SP_I16, SP_BOOL};
  return p->only_f32 || pick(p, 4) ? SP_F32 : PICK(p, others);
}

static double random_number(program *p, sp_dtype dtype) {
  static const double special[] = {0, -0.0, 1, -1, 1, INFINITY, NAN};
  if (dtype == SP_BOOL) return pick(p, 2);
  if (dtype == SP_I16) return pick(p, 200) - 100;
  return pick(p, 300) ? 2 * random_float(&p->random) : PICK(p, special);
}

static int add_load(program *p, sp_dtype dtype) {
  sp_loop_value load = {SP_LOOP_LOAD, dtype};
  int rank = p->spec.rank, style = pick(p, 8);
  int64_t stride = 1, origin = 0, count = 1;
  for (int i = 0; i < rank; i++) {
    int axis = style == 0 ? i : rank - 1 - i;
    if (style == 1 || (style <= 3 && pick(p, 2))) continue;
    if (style == 4 && !pick(p, 3)) stride++;
    bool reversed = style == 4 && !pick(p, 3);
    int64_t reach = stride * sp_max_i64(p->spec.dims[axis] - 1, 0);
    load.strides[axis] = reversed ? -stride : stride;
    origin += reversed ? reach : 0;
    count += reach;
    stride += reach;
  }
  size_t size = sp_dtype_size(dtype);
  char *buffer = allocate(count, size);
  for (int64_t i = 0; i < count; i++)
    sp_store_real(dtype, random_number(p, dtype), buffer + (size_t)i * size);
  p->buffers[p->input_count] = buffer;
  p->inputs[p->input_count++] = buffer + (size_t)origin * size;
  return add_value(p, load);
}

// Prefers recent values, as real programs do.
static int operand_of_type(program *p, sp_dtype dtype) {
  for (int i = pick(p, 5) ? p->spec.value_count - 1 : -1; i >= 0; i--)
    if (p->values[i].dtype == dtype && pick(p, 2)) return i;
  return add_load(p, dtype);
}

static void add_computation(program *p) {
  static const sp_function functions[] = {
      SP_FN_NEG, SP_FN_ABS, SP_FN_SQRT, SP_FN_FLOOR,  SP_FN_ADD,    SP_FN_ADD,    SP_FN_SUB,
      SP_FN_MUL, SP_FN_MUL, SP_FN_DIV,  SP_FN_MIN,    SP_FN_MAX,    SP_FN_EQ,     SP_FN_NE,
      SP_FN_LT,  SP_FN_LE,  SP_FN_SUB,  SP_FN_SELECT, SP_FN_SELECT, SP_FN_SELECT, SP_FN_EXP,
      SP_FN_NOT, SP_FN_AND, SP_FN_OR,   SP_FN_ERF,    SP_FN_ERFC,   SP_FN_TANH};
  sp_dtype dtype = random_dtype(p);
  sp_function function = PICK(p, functions);
  if (function == SP_FN_NOT || function == SP_FN_AND || function == SP_FN_OR) dtype = SP_BOOL;
  sp_loop_value value = {SP_LOOP_APPLY, sp_function_result(function, dtype), function};
  if (!value.dtype || (dtype == SP_I16 && function == SP_FN_DIV) ||
      (dtype == SP_F64 && function >= SP_FN_EXP && function <= SP_FN_ERFC) || !pick(p, 20)) {
    add_value(p, (sp_loop_value){SP_LOOP_CONVERT, dtype, 0, {operand_of_type(p, random_dtype(p))}});
    return;
  }
  for (int i = 0; i < sp_function_arity(function); i++)
    value.operands[i] = operand_of_type(p, function == SP_FN_SELECT && !i ? SP_BOOL : dtype);
  int result = add_value(p, value);
  if (value.dtype == SP_BOOL && pick(p, 3)) {
    int yes = operand_of_type(p, dtype), no = operand_of_type(p, dtype);
    add_value(p, (sp_loop_value){SP_LOOP_APPLY, dtype, SP_FN_SELECT, {result, yes, no}});
  }
}

static void add_output(program *p, int value, bool reduces) {
  static const sp_function logical[] = {SP_FN_AND, SP_FN_OR, SP_FN_XOR};
  static const sp_function real[] = {SP_FN_ADD, SP_FN_ADD, SP_FN_MIN, SP_FN_MAX};
  sp_dtype dtype = p->values[value].dtype;
  sp_function combine = dtype == SP_BOOL ? PICK(p, logical) : PICK(p, real);
  if (dtype == SP_I16 && !pick(p, 4)) combine = SP_FN_MUL;
  p->outputs[p->spec.output_count++] = (sp_loop_output){value, reduces ? combine : SP_FN_REPLACE};
}

static void start(program *p, int rank, const int64_t *dims, unsigned reduced_axes) {
  p->spec = (sp_loop_spec){rank, {0}, reduced_axes, 0, 0, p->values, p->outputs};
  memcpy(p->spec.dims, dims, (size_t)rank * sizeof *dims);
  p->input_count = 0;
}

static void add_random_body(program *p, int values, int outputs) {
  add_load(p, SP_F32);
  while (p->spec.value_count < values) add_computation(p);
  bool reduces = p->spec.reduced_axes || !pick(p, 4);
  add_output(p, p->spec.value_count - 1, reduces);
  while (p->spec.output_count < outputs)
    add_output(p, pick(p, p->spec.value_count), reduces && pick(p, 2));
}

// ---- Checking them ----

static int64_t output_elements(const program *p, int output) {
  int64_t count = 1;
  for (int axis = 0; axis < p->spec.rank; axis++)
    if (p->outputs[output].combine == SP_FN_REPLACE || !(p->spec.reduced_axes >> axis & 1))
      count *= p->spec.dims[axis];
  return count;
}

static sp_dtype output_dtype(const program *p, int output) {
  return p->values[p->outputs[output].value].dtype;
}

static void evaluate_element(const program *p, const int64_t *index, double *x) {
  for (int i = 0, input = 0; i < p->spec.value_count; i++) {
    const sp_loop_value *value = &p->values[i];
    const int *of = value->operands;
    if (value->kind == SP_LOOP_LOAD) {
      int64_t offset = 0;
      for (int axis = 0; axis < p->spec.rank; axis++) offset += index[axis] * value->strides[axis];
      x[i] = read_element(value->dtype, p->inputs[input++], offset);
    } else if (value->kind == SP_LOOP_CONVERT) {
      x[i] = convert(value->dtype, x[of[0]]);
    } else {
      x[i] = round_to(value->dtype, apply(value->function, x[of[0]], x[of[1]], x[of[2]]));
    }
  }
}

typedef struct {
  double value, magnitude;
} answer;

static answer *start_answers(const program *p, int output) {
  sp_function combine = p->outputs[output].combine;
  double identity = combine == SP_FN_MIN   ? INFINITY
                    : combine == SP_FN_MAX ? -INFINITY
                                           : combine == SP_FN_MUL || combine == SP_FN_AND;
  int64_t count = output_elements(p, output);
  answer *answers = allocate(count, sizeof *answers);
  for (int64_t i = 0; i < count; i++)
    answers[i] = (answer){convert(output_dtype(p, output), identity), 0};
  return answers;
}

static void evaluate(const program *p, answer *const *answers) {
  int64_t elements = 1;
  for (int axis = 0; axis < p->spec.rank; axis++) elements *= p->spec.dims[axis];
  double x[MOST] = {0};
  for (int64_t i = 0; i < elements; i++) {
    int64_t index[SP_LOOP_MAX_RANK], rest = i, kept = 0;
    for (int axis = p->spec.rank - 1; axis >= 0; rest /= p->spec.dims[axis--])
      index[axis] = rest % p->spec.dims[axis];
    for (int axis = 0; axis < p->spec.rank; axis++)
      if (!(p->spec.reduced_axes >> axis & 1)) kept = kept * p->spec.dims[axis] + index[axis];
    evaluate_element(p, index, x);
    for (int j = 0; j < p->spec.output_count; j++) {
      sp_loop_output output = p->outputs[j];
      if (output.combine == SP_FN_REPLACE) {
        answers[j][i].value = x[output.value];
        continue;
      }
      answer *sum = &answers[j][kept];
      sum->value = apply(output.combine, sum->value, x[output.value], 0);
      sum->magnitude += fabs(x[output.value]);
      if (output_dtype(p, j) == SP_I16) sum->value = round_to(SP_I16, sum->value);
    }
  }
}

static bool agrees(sp_function combine, sp_dtype dtype, double got, answer want) {
  if (isnan(want.value)) return isnan(got);
  if (got == want.value) return combine != SP_FN_REPLACE || !signbit(got) == !signbit(want.value);
  if (combine != SP_FN_ADD || dtype == SP_I16) return false;
  double last_rounding = dtype == SP_BF16 ? fabs(want.value) / 256 : 0;
  return fabs(got - want.value) <= 2e-6 * want.magnitude + last_rounding;
}

static void run(const program *p, const sp_loop *loop, sp_pool *pool, void **results) {
  for (int i = 0; i < p->spec.output_count; i++)
    results[i] = allocate(output_elements(p, i), sp_dtype_size(output_dtype(p, i)));
  assert_ok(sp_loop_run(loop, p->inputs, results, pool));
}

static void check_and_free(program *p) {
  sp_arena arena = {0};
  const sp_loop *loop;
  assert_ok(sp_loop_plan(&p->spec, &arena, &loop));
  void *results[MOST] = {0}, *again[MOST] = {0};
  answer *answers[MOST] = {0};
  run(p, loop, NULL, results);
  for (int i = 0; i < SP_LENGTH(pools); i++) {
    run(p, loop, pools[i], again);
    for (int j = 0; j < p->spec.output_count; j++) {
      size_t bytes = (size_t)output_elements(p, j) * sp_dtype_size(output_dtype(p, j));
      if (memcmp(again[j], results[j], bytes) != 0) fail_msg("output %d depends on the pool", j);
      free(again[j]);
    }
  }
  for (int i = 0; i < p->spec.output_count; i++) answers[i] = start_answers(p, i);
  evaluate(p, answers);
  for (int i = 0; i < p->spec.output_count; i++) {
    for (int64_t j = output_elements(p, i) - 1; j >= 0; j--) {
      double got = read_element(output_dtype(p, i), results[i], j);
      if (!agrees(p->outputs[i].combine, output_dtype(p, i), got, answers[i][j]))
        fail_msg("%s output %d has %.9g, not %.9g, at %d", sp_function_name(p->outputs[i].combine),
                 i, got, answers[i][j].value, (int)j);
    }
    free(results[i]);
    free(answers[i]);
  }
  for (int i = 0; i < p->input_count; i++) free(p->buffers[i]);
  sp_arena_free(&arena);
}

// ---- Tests ----

static void start_at_random(program *p, int highest_rank, int64_t room) {
  static const int64_t sizes[] = {1, 2, 3, 4, 5, 7, 10, 16, 32, 33, 64, 100, 256, 600, 1025, 2500};
  int rank = pick(p, highest_rank + 1), first = pick(p, highest_rank);
  int64_t dims[SP_LOOP_MAX_RANK];
  for (int i = 0; i < rank; i++) {
    int64_t size = sp_min_i64(PICK(p, sizes), room);
    dims[(first + i) % rank] = pick(p, 100) ? size : 0;
    room /= size;
  }
  start(p, rank, dims, pick(p, 3) ? (unsigned)pick(p, 1 << rank) : 0);
}

TEST(random_loops_match_scalar_evaluation) {
  program p = {.random = {1}};
  for (int trial = 0; trial < 1200; trial++) {
    start_at_random(&p, 5, trial % 2 ? 300 : 5000);
    add_random_body(&p, 1 + pick(&p, 16), 1 + pick(&p, 4));
    check_and_free(&p);
  }
}

// Long runs of float32 steps take a path of their own, which treats each kind of broadcast apart.
TEST(float32_runs_round_every_value) {
  static const int64_t columns[] = {1, 4, 10, 32, 64, 96, 144, 256, 576, 1000, 1100};
  program p = {.random = {4}};
  for (int trial = 0; trial < 600; trial++) {
    int64_t width = PICK(&p, columns), rows = 2 + 1100 / width;
    p.only_f32 = trial % 3;
    start(&p, 3, (int64_t[]){2, trial % 2 ? rows : sp_round_up(rows, 4), width},
          (unsigned)pick(&p, 8));
    add_random_body(&p, 3 + pick(&p, 24), 1 + pick(&p, 6));
    check_and_free(&p);
  }
}

TEST(a_value_may_overwrite_a_load_that_it_uses_last) {
  enum { COUNT = 70001 };
  const sp_loop_value values[] = {
      {SP_LOOP_LOAD, SP_F32, .strides = {1}},     {SP_LOOP_LOAD, SP_F32, .strides = {1}},
      {SP_LOOP_APPLY, SP_F32, SP_FN_ADD, {0, 1}}, {SP_LOOP_APPLY, SP_F32, SP_FN_FLOOR, {2}},
      {SP_LOOP_APPLY, SP_F32, SP_FN_SUB, {3, 1}},
  };
  const sp_loop_output outputs[] = {{2, SP_FN_REPLACE}, {4, SP_FN_REPLACE}};
  sp_loop_spec spec = {1, {COUNT}, 0, 5, 2, values, outputs};
  float *x = allocate(COUNT, sizeof *x), *y = allocate(COUNT, sizeof *y);
  for (int i = 0; i < COUNT; i++) {
    x[i] = (float)i + 0.5f;
    y[i] = (float)(2 * i);
  }
  sp_arena arena = {0};
  const sp_loop *loop;
  assert_ok(sp_loop_plan(&spec, &arena, &loop));
  assert_ok(sp_loop_run(loop, (const void *[]){x, y}, (void *[]){x, y}, pools[1]));
  for (int i = 0; i < COUNT; i++) assert_true(x[i] == 3 * i + 0.5 && y[i] == (float)i);
  sp_arena_free(&arena);
  free(x);
  free(y);
}

TEST(large_loops_give_the_same_bits_on_any_pool) {
  static const struct {
    int64_t dims[3];
    unsigned reduced_axes;
  } shapes[] = {{{2, 1100, 32}, 2}, {{1, 70, 1030}, 2}, {{1, 7000, 10}, 4}, {{1, 1, 70001}, 7},
                {{3, 2, 12000}, 4}, {{300, 7, 33}, 5},  {{9, 90, 90}, 0},   {{40, 3, 600}, 1}};
  program p = {.random = {2}};
  for (int trial = 0; trial < 3 * SP_LENGTH(shapes); trial++) {
    start(&p, 3, shapes[trial / 3].dims, shapes[trial / 3].reduced_axes);
    add_random_body(&p, 8, 3);
    check_and_free(&p);
  }
}

TEST(loops_at_the_limits_still_fit) {
  program p = {.random = {3}};
  for (int trial = 0; trial < 6; trial++) {
    if (trial % 2) start(&p, 2, (int64_t[]){37, 41}, (unsigned)trial / 2);
    else start(&p, SP_LOOP_MAX_RANK, (int64_t[]){2, 2, 2, 1, 2, 2, 2, 2, 2, 1, 2, 2, 2}, 0x1555);
    add_random_body(&p, MOST - 5, MOST);
    check_and_free(&p);
  }
}

TEST(sums_of_halves_accumulate_in_float32) {
  enum { COUNT = 1 << 19 }; // Adding ones in bfloat16 stalls at 256.
  uint16_t one = sp_f32_to_bf16(1), sum;
  sp_loop_value load = {SP_LOOP_LOAD, SP_BF16};
  sp_loop_spec spec = {1, {COUNT}, 1, 1, 1, &load, &(sp_loop_output){0, SP_FN_ADD}};
  sp_arena arena = {0};
  const sp_loop *loop;
  assert_ok(sp_loop_plan(&spec, &arena, &loop));
  assert_ok(sp_loop_run(loop, (const void *[]){&one}, (void *[]){&sum}, NULL));
  assert_true(sp_bf16_to_f32(sum) == COUNT);
  sp_arena_free(&arena);
}

TEST(strings_are_compared_and_selected) {
  const sp_bytes words[] = {{"tpu", 3}, {"", 0}, {"pod", 3}}, blank = {NULL, 0}, other = {"?", 1};
  const sp_loop_value values[] = {
      {SP_LOOP_LOAD, SP_STRING, .strides = {1}},
      {SP_LOOP_LOAD, SP_STRING},
      {SP_LOOP_LOAD, SP_STRING},
      {SP_LOOP_APPLY, SP_BOOL, SP_FN_EQ, {0, 1}},
      {SP_LOOP_APPLY, SP_STRING, SP_FN_SELECT, {3, 2, 0}},
  };
  sp_loop_spec spec = {1, {3}, 0, 5, 1, values, &(sp_loop_output){4, SP_FN_REPLACE}};
  sp_bytes got[3], want[] = {words[0], other, words[2]};
  sp_arena arena = {0};
  const sp_loop *loop;
  assert_ok(sp_loop_plan(&spec, &arena, &loop));
  assert_ok(sp_loop_run(loop, (const void *[]){words, &blank, &other}, (void *[]){got}, NULL));
  assert_memory_equal(got, want, sizeof want);
  sp_arena_free(&arena);
}

int main(void) {
  skip_unless_isa_is_available();
  const int threads[] = {1, 2, 5};
  for (int i = 0; i < SP_LENGTH(pools); i++) assert_ok(sp_pool_create(threads[i], &pools[i]));
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_loops_match_scalar_evaluation),
      cmocka_unit_test(float32_runs_round_every_value),
      cmocka_unit_test(a_value_may_overwrite_a_load_that_it_uses_last),
      cmocka_unit_test(large_loops_give_the_same_bits_on_any_pool),
      cmocka_unit_test(loops_at_the_limits_still_fit),
      cmocka_unit_test(sums_of_halves_accumulate_in_float32),
      cmocka_unit_test(strings_are_compared_and_selected),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  for (int i = 0; i < SP_LENGTH(pools); i++) sp_pool_free(pools[i]);
  return failures;
}
