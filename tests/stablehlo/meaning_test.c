// The printed text, run by XLA's CPU plugin, gives what the evaluator gives.
// SOFTPOD_TEST_ROUND=N, from 1 up, tries other random cases.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ir/builder.h"
#include "ir/verify.h"
#include "pjrt/client.h"
#include "stablehlo/stablehlo.h"
#include "support/programs.h"

enum { WINDOW_MODULES = 1, RANDOM_PROGRAMS = 12 };

static const sp_dtype all_dtypes[] = {SP_BOOL, SP_I8,  SP_I16,  SP_I32, SP_I64, SP_U8,  SP_U16,
                                      SP_U32,  SP_U64, SP_BF16, SP_F16, SP_F32, SP_F64, SP_C64};

// For a test that takes `count` seeds in each round.
static uint64_t seed_at(int index, int count) {
  const char *round = getenv("SOFTPOD_TEST_ROUND");
  return (round ? strtoull(round, NULL, 10) : 0) * (uint64_t)count + (uint64_t)index + 1;
}

// ---- Running ----

static sp_pjrt_client *open_client(void) {
  const char *plugin = getenv("SOFTPOD_TEST_PLUGIN");
  if (!plugin || !*plugin) skip();
  sp_text name = {0};
  sp_text_format(&name, "pjrt:%s,devices=8,cache=off", plugin);
  sp_pjrt_client *client = NULL;
  assert_ok(sp_pjrt_client_open(name.data, &client));
  sp_text_free(&name);
  return client;
}

static void finish(sp_pjrt_event *event) {
  assert_ok(sp_pjrt_event_wait(event, NULL));
  sp_pjrt_event_free(event);
}

static sp_tensor **results_of_module(const test_program *test, const sp_text *module) {
  sp_pjrt_client *client = open_client();
  const sp_block *body = &test->program->body;
  sp_pjrt_executable *executable = NULL;
  assert_ok(sp_annotate(sp_pjrt_compile(client, (sp_bytes){module->data, module->size},
                                        test->program->replica_count, &executable),
                        "seed %" PRIu64, test->seed));

  int buffer_count = test->argument_count + test->result_count;
  sp_pjrt_buffer **buffers = test_calloc((size_t)buffer_count + 1, sizeof *buffers);
  for (int i = 0; i < test->argument_count; i++)
    assert_ok(sp_pjrt_upload(client, test->arguments[i], i / body->parameters.count, &buffers[i]));
  sp_pjrt_execution execution = {0, body->parameters.count, body->results.count, buffers,
                                 .results = buffers + test->argument_count};
  sp_pjrt_event *done = NULL;
  assert_ok(sp_pjrt_execute(executable, &execution, &done));
  finish(done);

  sp_tensor **results = calloc((size_t)test->result_count + 1, sizeof *results);
  assert_non_null(results);
  for (int i = 0; i < test->result_count; i++) {
    assert_ok(sp_tensor_create(&body->results.items[i % body->results.count]->type, &results[i]));
    assert_ok(sp_pjrt_download(client, execution.results[i], results[i], &done));
    finish(done);
  }
  for (int i = 0; i < buffer_count; i++) sp_pjrt_buffer_free(client, buffers[i]);
  test_free(buffers);
  sp_pjrt_executable_free(executable);
  return results;
}

static sp_tensor **xla_results(const test_program *test) {
  sp_text text = {0};
  assert_ok(sp_print_stablehlo(test->program, NULL, &text));
  sp_tensor **results = results_of_module(test, &text);
  sp_text_free(&text);
  return results;
}

// ---- Comparing ----

static bool is_transcendental(const sp_instr *instr) {
  sp_function f = instr->attrs.function;
  if (f == SP_FN_LOGADDEXP) return true;
  if (instr->op != SP_OP_APPLY) return f == SP_FN_POW || f == SP_FN_ATAN2;
  bool is_complex = instr->operands[0]->type.dtype == SP_C64;
  return (f > SP_FN_SQRT && f <= SP_FN_LGAMMA) || f == SP_FN_POW || f == SP_FN_ATAN2 ||
         (is_complex && f != SP_FN_SELECT);
}

static double number_at(const sp_tensor *tensor, int64_t i) {
  return tensor->type.dtype == SP_C64 ? ((const float *)tensor->data)[i]
                                      : sp_tensor_real(tensor, i);
}

static bool numbers_agree(const sp_instr *instr, const sp_tensor *got, const sp_tensor *want,
                          int64_t i) {
  sp_dtype dtype = want->type.dtype;
  if (sp_dtype_in(dtype, SP_INTEGERS | SP_BOOLS))
    return sp_tensor_int(got, i) == sp_tensor_int(want, i);
  double a = number_at(got, i), b = number_at(want, i);
  if (a == b || (isnan(a) && isnan(b))) return true;
  // XLA flushes subnormal numbers to zero.
  if (a == 0 && fabs(b) < (dtype == SP_F64 ? DBL_MIN : FLT_MIN)) return true;
  if (!is_transcendental(instr) || !isfinite(b)) return false;
  double unit = dtype == SP_F16 ? 0x1p-10 : dtype == SP_BF16 ? 0x1p-7 : 16 * FLT_EPSILON;
  double scale = dtype == SP_C64 ? hypot(b, number_at(want, i ^ 1)) : fabs(b);
  // These cancel near their zeros.
  if (instr->attrs.function == SP_FN_LGAMMA || instr->attrs.function == SP_FN_LOGADDEXP) scale++;
  return fabs(a - b) <= (dtype == SP_F64 ? 64 * DBL_EPSILON : unit) * scale;
}

static bool result_agrees(const test_program *test, int index, const sp_tensor *got,
                          const sp_tensor *want) {
  const sp_instrs *results = &test->program->body.results;
  const sp_instr *instr = results->items[index % results->count];
  int parts = want->type.dtype == SP_C64 ? 2 : 1;
  for (int64_t i = 0; i < parts * sp_type_elements(&want->type); i++) {
    if (numbers_agree(instr, got, want, i)) continue;
    fprintf(stderr,
            "seed %" PRIu64 ", result %d, %s %s to %s: number %" PRId64 " is %.17g, not %.17g",
            test->seed, index, sp_opcode_name(instr->op), sp_function_name(instr->attrs.function),
            sp_type_text(&want->type).text, i, number_at(got, i), number_at(want, i));
    for (int j = 0; sp_opcode_is(instr->op, SP_IS_ELEMENTWISE) && j < instr->operand_count; j++) {
      const sp_tensor *x = test->arguments[instr->operands[j]->attrs.index];
      fprintf(stderr, ", for %s %.17g", sp_dtype_name(x->type.dtype),
              number_at(x, i / parts * (x->type.dtype == SP_C64 ? 2 : 1)));
    }
    fputc('\n', stderr);
    return false;
  }
  return true;
}

// Frees the program, and counts the results that differ.
static int count_differences(test_program *test) {
  sp_tensor **got = xla_results(test), **want = reference_results(test);
  int count = 0;
  for (int i = 0; i < test->result_count; i++) count += !result_agrees(test, i, got[i], want[i]);
  if (count) {
    char *text = print_program(test->program);
    fputs(text, stderr);
    free(text);
  }
  free_tensors(got, test->result_count);
  free_tensors(want, test->result_count);
  free_test_program(test);
  return count;
}

// ---- Many checks in one module, since each compilation is slow ----

enum { MOST_ARGUMENTS = 512 };

typedef struct {
  sp_builder builder, *b;
  test_program test;
  test_random random;
} batch;

static void begin(batch *t, uint64_t seed) {
  open_client();
  *t = (batch){.b = &t->builder, .test.seed = seed, .random = {seed}};
  assert_ok(sp_program_create(1, &t->test.program));
  t->builder.program = t->test.program;
  t->test.arguments = calloc(MOST_ARGUMENTS, sizeof(sp_tensor *));
}

static int end(batch *t) {
  assert_ok(t->builder.status);
  assert_ok(sp_verify(t->test.program));
  t->test.result_count = t->test.program->body.results.count;
  return count_differences(&t->test);
}

// Takes over the tensor.
static sp_value argument(batch *t, sp_tensor *tensor) {
  assert_true(t->test.argument_count < MOST_ARGUMENTS);
  t->test.arguments[t->test.argument_count++] = tensor;
  return sp_parameter(t->b, &tensor->type);
}

static int64_t between(batch *t, int64_t low, int64_t high) {
  return random_between(&t->random, low, high);
}

static sp_value small_numbers(batch *t, const sp_type *type, int bound) {
  return argument(t, random_tensor(&t->random, type, bound));
}

// ---- Edge values ----

static const int64_t integer_edges[] = {
    0,   1,      -1,    2,         -2,        3,           7,         -7,        8,
    15,  16,     31,    32,        63,        64,          127,       -128,      255,
    256, -32768, 32767, INT32_MIN, INT32_MAX, 0x100000001, 0x1000001, INT64_MIN, INT64_MAX};
static const double real_edges[] = {0,       -0.0,   1,        -1,       0.5,       -0.5,   1.5,
                                    2.5,     -2.5,   0.999,    1e-3,     -1e-3,     1e-20,  3,
                                    -3,      10,     -20,      80,       127.5,     -128.5, 255.9,
                                    256,     0x1p15, -32769.5, 0x1p31,   -0x1p31,   0x1p32, 0x1p63,
                                    -0x1p63, 0x1p64, 1e30,     INFINITY, -INFINITY, NAN};
// Libraries differ on infinite parts and on the sides of branch cuts.
static const float complex_edges[][2] = {{1, 2},     {-0.5f, 0.25f}, {0.75f, 0},  {0, 0.5f},
                                         {3.5f, -4}, {-2, -1.5f},    {0.1f, 0.1f}};

static int edge_count(sp_dtype dtype) {
  if (dtype == SP_C64) return SP_LENGTH(complex_edges);
  if (dtype == SP_BOOL) return 2;
  return sp_dtype_in(dtype, SP_FLOATS) ? SP_LENGTH(real_edges) : SP_LENGTH(integer_edges);
}

// The edge values in turn, each `repeats` times.
static sp_tensor *edges(const sp_type *type, int repeats) {
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_create(type, &tensor));
  sp_dtype dtype = type->dtype;
  for (int64_t i = 0; i < sp_type_elements(type); i++) {
    int64_t edge = i / repeats % edge_count(dtype);
    void *element = (char *)tensor->data + (size_t)i * sp_dtype_size(dtype);
    if (dtype == SP_C64) memcpy(element, complex_edges[edge], sizeof *complex_edges);
    else if (sp_dtype_in(dtype, SP_FLOATS)) sp_store_real(dtype, real_edges[edge], element);
    else sp_store_int(dtype, integer_edges[edge], element);
  }
  return tensor;
}

TEST(every_function_agrees_on_every_pair_of_edge_values) {
  int differences = 0;
  for (int d = 0; d < SP_LENGTH(all_dtypes); d++) {
    sp_dtype dtype = all_dtypes[d];
    int count = edge_count(dtype);
    batch t;
    begin(&t, 0);
    sp_value x = argument(&t, edges(&SP_TYPE(dtype, count * count), 1));
    sp_value y = argument(&t, edges(&x->type, count));
    sp_value flags = argument(&t, edges(&SP_TYPE(SP_BOOL, count * count), 1));
    for (sp_function f = 0; f < SP_FUNCTION_COUNT; f++) {
      if (!sp_function_result(f, dtype)) continue;
      sp_yield(t.b, f == SP_FN_SELECT           ? sp_select(t.b, flags, x, y)
                    : sp_function_arity(f) == 2 ? sp_binary(t.b, f, x, y)
                                                : sp_unary(t.b, f, x));
    }
    differences += end(&t);
  }
  assert_int_equal(differences, 0);
}

TEST(every_conversion_agrees_on_edge_values) {
  batch t;
  begin(&t, 0);
  for (int from = 0; from < SP_LENGTH(all_dtypes); from++) {
    sp_value x = argument(&t, edges(&SP_TYPE(all_dtypes[from], edge_count(all_dtypes[from])), 1));
    for (int to = 0; to < SP_LENGTH(all_dtypes); to++)
      if (to != from) sp_yield(t.b, sp_convert(t.b, x, all_dtypes[to]));
  }
  assert_int_equal(end(&t), 0);
}

TEST(constants_keep_their_bits) {
  batch t;
  begin(&t, 0);
  for (int d = 0; d < SP_LENGTH(all_dtypes); d++) {
    sp_dtype dtype = all_dtypes[d];
    sp_tensor *all = edges(&SP_TYPE(dtype, 6, 8), 1), *part = NULL;
    sp_yield(t.b, sp_constant(t.b, all));
    for (int first = 0; first < 48; first += 16) {
      assert_ok(sp_tensor_view(all, first, &SP_TYPE(dtype, 2, 1, 8), &part));
      sp_yield(t.b, sp_constant(t.b, part));
      sp_tensor_release(part);
    }
    sp_tensor_release(all);
    sp_yield(t.b, sp_constant_from(t.b, &SP_TYPE(dtype, 2, 0), ""));
  }
  const uint32_t odd_floats[] = {0x7fc00001, 0xffc00000, 0x00000001,
                                 0x80000000, 0x7f7fffff, 0x7f800000};
  sp_yield(t.b, sp_constant_from(t.b, &SP_TYPE(SP_F32, 6), odd_floats));
  sp_yield(t.b, sp_constant_from(t.b, &SP_TYPE(SP_C64, 3), odd_floats));
  const sp_instrs *constants = &t.test.program->body.results;
  t.test.result_count = constants->count;
  sp_tensor **got = xla_results(&t.test);
  for (int i = 0; i < constants->count; i++)
    assert_true(sp_tensor_equal(got[i], constants->items[i]->value));
  free_tensors(got, constants->count);
  free_test_program(&t.test);
}

TEST(bitcasts_keep_the_bytes_between_any_widths) {
  const sp_dtype dtypes[] = {SP_BOOL, SP_I8, SP_U16, SP_F32, SP_I64, SP_C64};
  batch t;
  begin(&t, 0);
  for (int from = 0; from < SP_LENGTH(dtypes); from++) {
    sp_type type = SP_TYPE(dtypes[from], 3, 16 / (int64_t)sp_dtype_size(dtypes[from]));
    sp_value x = argument(&t, edges(&type, 1));
    for (int to = 1; to < SP_LENGTH(dtypes); to++)
      sp_yield(t.b, sp_bitcast(t.b, x,
                               &SP_TYPE(dtypes[to], 24 / (int64_t)sp_dtype_size(dtypes[to]), 2)));
  }
  assert_int_equal(end(&t), 0);
}

TEST(orders_place_nan_zeros_and_ties_as_the_ir_does) {
  const sp_dtype dtypes[] = {SP_F32, SP_BF16, SP_F64, SP_I8, SP_I64, SP_U32};
  batch t;
  begin(&t, 0);
  for (int d = 0; d < SP_LENGTH(dtypes); d++) {
    sp_value x = argument(&t, edges(&SP_TYPE(dtypes[d], 9, 23), 2));
    if (sp_dtype_in(dtypes[d], SP_FLOATS)) { // With NaNs of both signs.
      sp_value parts[] = {x, sp_unary(t.b, SP_FN_NEG, x)};
      x = sp_concat(t.b, parts, 2, 1);
    }
    for (int backwards = 0; backwards < 2; backwards++) {
      sp_function extreme = backwards ? SP_FN_MAX : SP_FN_MIN;
      sp_yield(t.b, sp_argsort(t.b, x, backwards));
      sp_yield(t.b, sp_argreduce(t.b, extreme, x, backwards, backwards ? SP_U8 : SP_I64));
      sp_yield(t.b, sp_reduce(t.b, extreme, x, 1u << backwards));
    }
    sp_yield(t.b, sp_slice_axis(t.b, sp_argsort(t.b, x, true), 1, 0, 20));
  }
  assert_int_equal(end(&t), 0);
}

TEST(every_reducer_reduces_and_scans) {
  const sp_dtype dtypes[] = {SP_BOOL, SP_U8, SP_F32, SP_C64};
  batch t;
  begin(&t, 0);
  for (int d = 0; d < SP_LENGTH(dtypes); d++) {
    sp_value x = small_numbers(&t, &SP_TYPE(dtypes[d], 3, 40), 2);
    sp_value nothing = small_numbers(&t, &SP_TYPE(dtypes[d], 3, 0), 2);
    for (sp_function f = 0; f < SP_FUNCTION_COUNT; f++) {
      if (!sp_function_reduces(f) || !sp_function_result(f, dtypes[d])) continue;
      sp_yield(t.b, sp_reduce(t.b, f, x, 1));
      sp_yield(t.b, sp_reduce(t.b, f, nothing, 2));
      sp_yield(t.b, sp_scan(t.b, f, x, 1, (f + d) % 2));
    }
  }
  assert_int_equal(end(&t), 0);
}

// ---- Indices ----

TEST(indices_of_any_type_are_clamped_or_dropped) {
  const sp_dtype dtypes[] = {SP_I8, SP_U8, SP_I32, SP_U32, SP_I64, SP_U64};
  batch t;
  begin(&t, 0);
  sp_value x = small_numbers(&t, &SP_TYPE(SP_F32, 300, 2), 1000);
  sp_value rows = small_numbers(&t, &SP_TYPE(SP_F32, SP_LENGTH(integer_edges), 2), 1000);
  for (int d = 0; d < SP_LENGTH(dtypes); d++) {
    sp_value indices = argument(&t, edges(&SP_TYPE(dtypes[d], rows->type.dims[0], 1), 1));
    sp_yield(t.b, sp_gather(t.b, x, indices, 0, 0));
    sp_yield(t.b, sp_scatter(t.b, SP_FN_ADD, x, indices, rows));
    sp_value starts = sp_slice_axis(t.b, indices, 0, 23 + d % 3, 2);
    starts = sp_reshape(t.b, starts, &SP_TYPE(0, 2));
    sp_yield(t.b, sp_dynamic_slice(t.b, x, starts, (int64_t[]){3, 1}));
    sp_yield(t.b, sp_dynamic_update_slice(t.b, x, rows, starts));
  }
  assert_int_equal(end(&t), 0);
}

TEST(every_scatter_takes_repeated_indices_in_order) {
  const sp_dtype dtypes[] = {SP_I32, SP_F64};
  batch t;
  begin(&t, 0);
  sp_value points = small_numbers(&t, &SP_TYPE(SP_I32, 6, 7, 2), 2);
  for (int d = 0; d < SP_LENGTH(dtypes); d++) {
    sp_value x = small_numbers(&t, &SP_TYPE(dtypes[d], 2, 3, 4), 1000);
    sp_value updates = small_numbers(&t, &SP_TYPE(dtypes[d], 6, 7, 4), 3);
    for (sp_function f = 0; f <= SP_FN_REPLACE; f++)
      if (sp_function_arity(f) == 2 && sp_function_result(f, dtypes[d]) == dtypes[d])
        sp_yield(t.b, sp_scatter(t.b, f, x, points, updates));
  }
  assert_int_equal(end(&t), 0);
}

// A CPU scatters in order anyway. Adding instead shows whether any overwritten update is left.
TEST(a_replacing_scatter_writes_each_place_once) {
  for (int64_t rows = 3; rows <= 30000; rows *= 10000) { // By a table, and by sorting.
    batch t;
    begin(&t, 0);
    sp_value points = small_numbers(&t, &SP_TYPE(SP_I32, 60, 2), 2);
    sp_value updates = small_numbers(&t, &SP_TYPE(SP_F32, 60), 1000);
    sp_yield(t.b, sp_scatter(t.b, SP_FN_REPLACE, sp_full(t.b, &SP_TYPE(SP_F32, rows, 2), 0), points,
                             updates));
    t.test.result_count = 1;
    sp_text text = {0}, adding = {0};
    assert_ok(sp_print_stablehlo(t.test.program, NULL, &text));
    assert_int_equal(strstr(text.data, "stablehlo.sort") != NULL, rows > 3);
    const char *region = strstr(text.data, ": tensor<f32>):\n");
    assert_non_null(region);
    const char *rest = strchr(strstr(region, "stablehlo.return"), '\n');
    long update = strtol(strchr(region, '%') + 1, NULL, 10);
    sp_text_format(&adding,
                   "%.*s: tensor<f32>):\n%%sum = stablehlo.add %%%ld, %%%ld : tensor<f32>\n"
                   "stablehlo.return %%sum : tensor<f32>%s",
                   (int)(region - text.data), text.data, update - 1, update, rest);
    sp_tensor **got = results_of_module(&t.test, &adding), **want = reference_results(&t.test);
    assert_same_results(&t.test, got, want);
    free_tensors(got, 1);
    free_tensors(want, 1);
    sp_text_free(&text);
    sp_text_free(&adding);
    free_test_program(&t.test);
  }
}

// ---- Windows ----

typedef struct {
  sp_window window;
  sp_type x, y, filter;
  int64_t groups;
} sliding;

static sliding random_sliding(batch *t, sp_dtype dtype) {
  int rank = (int)between(t, 1, 3);
  int64_t in = between(t, 1, 2), out = between(t, 1, 2), images = between(t, 1, 2);
  sliding s = {.groups = between(t, 1, 3)};
  s.x = s.y = s.filter = (sp_type){dtype, rank + 2, {images}};
  bool tiles = !between(t, 0, 3), dilates = !tiles && !between(t, 0, 2);
  for (int i = 0; i < rank; i++) {
    s.filter.dims[i] = s.window.size[i] = between(t, 1, 3);
    s.window.stride[i] = tiles ? s.window.size[i] : between(t, 1, 3);
    s.window.dilation[i] = dilates ? between(t, 1, 3) : 1;
    s.window.pad[i] = between(t, 0, 4) ? between(t, 0, 1) : between(t, -3, 6);
    s.x.dims[i + 1] = between(t, 1, 7);
    s.y.dims[i + 1] = between(t, 1, 5);
  }
  s.filter.dims[rank] = in;
  s.x.dims[rank + 1] = in * s.groups;
  s.filter.dims[rank + 1] = s.y.dims[rank + 1] = out * s.groups;
  return s;
}

static void yield_convolutions(batch *t, const sliding *s) {
  sp_value x = small_numbers(t, &s->x, 3), dy = small_numbers(t, &s->y, 3);
  sp_value filter = small_numbers(t, &s->filter, 3);
  sp_yield(t->b, sp_conv(t->b, x, filter, &s->window, s->groups, s->y.dims + 1));
  sp_yield(t->b, sp_conv_input_grad(t->b, dy, filter, &s->window, s->groups, &s->x));
  sp_yield(t->b, sp_conv_filter_grad(t->b, x, dy, &s->window, s->groups, &s->filter));
}

// x has many ties, and if it can, NaNs and the identity.
static void yield_poolings(batch *t, const sliding *s) {
  sp_type y = s->y;
  y.dims[y.rank - 1] = s->x.dims[y.rank - 1];
  sp_tensor *values = random_tensor(&t->random, &s->x, 1);
  for (size_t at = 0; at < sp_type_bytes(&s->x); at += sp_dtype_size(y.dtype))
    if (!between(t, 0, 2))
      sp_store_real(y.dtype, between(t, 0, 3) ? -INFINITY : NAN, (char *)values->data + at);
  sp_value x = argument(t, values), dy = small_numbers(t, &y, 9);
  sp_yield(t->b, sp_pool_windows(t->b, SP_FN_ADD, x, &s->window, y.dims + 1));
  sp_yield(t->b, sp_pool_windows(t->b, SP_FN_MAX, x, &s->window, y.dims + 1));
  sp_yield(t->b, sp_sum_pool_grad(t->b, dy, &s->window, &s->x));
  sp_yield(t->b, sp_max_pool_grad(t->b, dy, x, &s->window));
}

TEST(any_window_convolves_and_pools_in_every_pass) {
  const sp_dtype dtypes[] = {SP_F32, SP_F32, SP_I32, SP_BF16, SP_F32, SP_F64, SP_U8, SP_F16};
  int differences = 0;
  for (int i = 0; i < WINDOW_MODULES; i++) {
    batch t;
    begin(&t, seed_at(i, WINDOW_MODULES));
    for (int d = 0; d < SP_LENGTH(dtypes); d++) {
      sliding s = random_sliding(&t, dtypes[d]);
      yield_convolutions(&t, &s);
      yield_poolings(&t, &s);
    }
    differences += end(&t);
  }
  assert_int_equal(differences, 0);
}

TEST(overlapping_windows_give_each_tie_to_the_first_place) {
  batch t;
  begin(&t, 1);
  yield_poolings(&t, &(sliding){{{3, 3, 2}, {1, 3, 3}, {1, 1, 1}, {1, 0, 1}},
                                SP_TYPE(SP_F64, 8, 2, 6, 5, 6),
                                SP_TYPE(SP_F64, 8, 2, 4, 2, 6)});
  assert_int_equal(end(&t), 0);
}

TEST(vast_steps_and_paddings_need_no_vast_memory) {
  const int64_t vast = INT64_C(1) << 31;
  const sp_window windows[] = {{{2}, {vast}, {1}, {vast}}, {{2}, {1}, {vast}, {vast}}};
  batch t;
  begin(&t, 0);
  for (int i = 0; i < SP_LENGTH(windows); i++) {
    sliding s = {windows[i], SP_TYPE(SP_F32, 1, 4, 2), SP_TYPE(SP_F32, 1, 3, 2),
                 SP_TYPE(SP_F32, 2, 2, 2), 1};
    yield_convolutions(&t, &s);
    yield_poolings(&t, &s);
  }
  assert_int_equal(end(&t), 0);
}

// ---- Programs written out ----

static void assert_text_agrees(const char *text) {
  open_client();
  test_program test = {.program = parse_program(text)};
  const sp_block *body = &test.program->body;
  test_random random = {1};
  test.argument_count = test.program->replica_count * body->parameters.count;
  test.result_count = test.program->replica_count * body->results.count;
  test.arguments = calloc((size_t)test.argument_count + 1, sizeof(sp_tensor *));
  assert_non_null(test.arguments);
  for (int i = 0; i < test.argument_count; i++)
    test.arguments[i] =
        random_tensor(&random, &body->parameters.items[i % body->parameters.count]->type, 1000);
  assert_int_equal(count_differences(&test), 0);
}

TEST(philox_carries_into_the_high_half_of_its_counter) {
  assert_text_agrees("func main(%key: u64[], %offset: u64[2]) {\n"
                     "  %near: u64[2] = constant [18446744073709550000, 4294967295]\n"
                     "  %counter = add %near, %offset\n"
                     "  %wide = not %key\n"
                     "  %bits: u32[2000,4] = philox %wide, %counter\n"
                     "  return %bits\n"
                     "}");
}

// The arguments have ten bits, and bfloat16 eight.
TEST(bfloat16_rounds_wherever_the_ir_says) {
  assert_text_agrees("func main(%a: f32[4,6], %b: f32[6,5], %v: f32[6,1], %x: f32[1,5,2],\n"
                     "          %f: f32[3,2,2], %h: bf16[9], %g: bf16[9]) {\n"
                     "  %rounded: f32[4,5] = dot %a, %b rounds\n"
                     "  %exact: f32[4,5] = dot %a, %b\n"
                     "  %thin: f32[4,1] = dot %a, %v rounds\n"
                     "  %y: f32[1,3,2] = conv %x, %f window=[3] rounds\n"
                     "  %narrow: bf16[4,6] = convert %a\n"
                     "  %back: f32[4,6] = convert %narrow\n"
                     "  %product = mul %h, %g\n"
                     "  %wide: f32[9] = convert %product\n"
                     "  return %rounded, %exact, %thin, %y, %back, %wide\n"
                     "}");
}

// In float32, 41 * (1 / 41) is less than 1.
TEST(a_quotient_that_is_made_whole_is_exact) {
  assert_text_agrees("func main(%n: f32[99], %d: f32[99]) {\n"
                     "  %c: f32[99] = constant 41\n"
                     "  %multiple = mul %n, %d\n"
                     "  %by_d = div %multiple, %d\n"
                     "  %index: i32[99] = convert %by_d\n"
                     "  %capped = min %n, %c\n"
                     "  %by_c = div %capped, %c\n"
                     "  %whole = floor %by_c\n"
                     "  return %index, %whole\n"
                     "}");
}

TEST(empty_operands_give_zeros_fills_and_identities) {
  assert_text_agrees(
      "func main(%e: f32[3,0], %x: f32[3,2], %fill: f32[], %none: i32[4,0],\n"
      "          %updates: f32[4,3,2], %image: f32[1,0,2], %filter: f32[2,2,2],\n"
      "          %starts: i32[2], %no_starts: i32[0]) {\n"
      "  %product: f32[3,3] = dot %e, %e transpose_b\n"
      "  %padded: f32[3,2] = pad %e, %fill start=[0,1]\n"
      "  %outside: f32[3,2] = pad %x, %fill start=[-1099511627776,0]\n"
      "  %joined: f32[3,2] = concat %e, %x, %e axis=1\n"
      "  %copies: f32[3,4,2] = gather %x, %none axis=1\n"
      "  %last = scatter replace %x, %none, %updates\n"
      "  %same = dynamic_update_slice %x, %e, %starts\n"
      "  %scalar: f32[] = dynamic_slice %fill, %no_starts\n"
      "  %y: f32[1,2,2] = conv %image, %filter window=[2] pad=[1]\n"
      "  %largest: f32[1,2,2] = pool max %image window=[2] pad=[1]\n"
      "  %still = exp %e\n"
      "  %idle = while () { %no: bool[] = constant false  yield %no } do () { yield }\n"
      "  return %product, %padded, %outside, %joined, %copies, %last, %same, %scalar,\n"
      "         %y, %largest, %still\n"
      "}");
}

TEST(collectives_count_members_in_the_order_listed) {
  assert_text_agrees("func main(%x: f32[2,4], %n: u16[4], %h: bf16[4], %z: c64[2], %p: bool[4])\n"
                     "    replicas=4 {\n"
                     "  %all: f32[2,8] = all_gather %x axis=1 groups=[[2,0],[3,1]]\n"
                     "  %part: f32[2,1] = reduce_scatter add %x axis=1 groups=[[3,1,0,2]]\n"
                     "  %most: f32[2,1] = reduce_scatter max %x axis=1 groups=[[3,1,0,2]]\n"
                     "  %dealt: f32[8,1] = all_to_all %x axis=1 concat_axis=0 groups=[[3,1,0,2]]\n"
                     "  %bits = all_reduce xor %n groups=[[0,1,2,3]]\n"
                     "  %least = all_reduce min %n groups=[[1,0],[2,3]]\n"
                     "  %sum = all_reduce add %h groups=[[0,1,2,3]]\n"
                     "  %product = all_reduce mul %z groups=[[0,3],[1,2]]\n"
                     "  %total = all_reduce add %z groups=[[0,3],[1,2]]\n"
                     "  %both = all_reduce and %p groups=[[0,3],[1,2]]\n"
                     "  %alone = all_reduce add %x groups=[[0],[1],[2],[3]]\n"
                     "  %moved = permute %x pairs=[[0,3],[2,2],[3,1]]\n"
                     "  %zeros = permute %x pairs=[]\n"
                     "  %id = replica_id\n"
                     "  return %all, %part, %most, %dealt, %bits, %least, %sum, %product, %total,\n"
                     "         %both, %alone, %moved, %zeros, %id\n"
                     "}");
}

TEST(random_programs_agree) {
  open_client();
  for (int i = 0; i < RANDOM_PROGRAMS; i++) {
    test_program test = random_program(seed_at(i, RANDOM_PROGRAMS));
    sp_tensor **got = xla_results(&test), **want = reference_results(&test);
    assert_same_results(&test, got, want);
    free_tensors(got, test.result_count);
    free_tensors(want, test.result_count);
    free_test_program(&test);
  }
}

int main(int argc, char **argv) {
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_function_agrees_on_every_pair_of_edge_values),
      cmocka_unit_test(every_conversion_agrees_on_edge_values),
      cmocka_unit_test(constants_keep_their_bits),
      cmocka_unit_test(bitcasts_keep_the_bytes_between_any_widths),
      cmocka_unit_test(orders_place_nan_zeros_and_ties_as_the_ir_does),
      cmocka_unit_test(every_reducer_reduces_and_scans),
      cmocka_unit_test(indices_of_any_type_are_clamped_or_dropped),
      cmocka_unit_test(every_scatter_takes_repeated_indices_in_order),
      cmocka_unit_test(a_replacing_scatter_writes_each_place_once),
      cmocka_unit_test(any_window_convolves_and_pools_in_every_pass),
      cmocka_unit_test(overlapping_windows_give_each_tie_to_the_first_place),
      cmocka_unit_test(vast_steps_and_paddings_need_no_vast_memory),
      cmocka_unit_test(philox_carries_into_the_high_half_of_its_counter),
      cmocka_unit_test(bfloat16_rounds_wherever_the_ir_says),
      cmocka_unit_test(a_quotient_that_is_made_whole_is_exact),
      cmocka_unit_test(empty_operands_give_zeros_fills_and_identities),
      cmocka_unit_test(collectives_count_members_in_the_order_listed),
      cmocka_unit_test(random_programs_agree),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
