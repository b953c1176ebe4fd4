// Times the loops of a training step, the span kernels and strided copies on one thread.
// Usage: bench_loops [part of a name]
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/numbers.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/isa.h"
#include "kernels/loop.h"

enum { RANK = 3, MOST_VALUES = 32, ARRAYS = 12, ARRAY_ELEMENTS = 1 << 21, ROUNDS = 15 };
// The axes along which a load varies, or which a loop reduces.
enum { SCALAR = 0, REPLICA = 1, ROW = 2, COLUMN = 4, ALL = 7 };

static float *arrays[ARRAYS];
static const char *filter = "";

static void check(sp_status *status) {
  if (!status) return;
  fprintf(stderr, "bench_loops: %s\n", sp_status_message(status));
  exit(1);
}

static double thread_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void report(const char *name, int64_t elements, void (*run)(const void *),
                   const void *context) {
  if (!strstr(name, filter)) return;
  int64_t repeats = sp_clamp_i64(2000000 / elements, 1, 5000);
  double best = 1e30;
  for (int round = 0; round < ROUNDS; round++) {
    double start = thread_nanoseconds();
    for (int64_t i = 0; i < repeats; i++) run(context);
    double each = (thread_nanoseconds() - start) / (double)repeats;
    if (each < best) best = each;
  }
  printf("%-52s %10.3f us %8.3f ns/element\n", name, best / 1e3, best / (double)elements);
}

// ---- Loops ----

typedef struct {
  sp_loop_spec spec;
  sp_loop_value values[MOST_VALUES];
  sp_loop_output outputs[MOST_VALUES];
  int loads;
  const sp_loop *loop;
} program;

static int add(program *p, sp_loop_value value) {
  p->values[p->spec.value_count] = value;
  return p->spec.value_count++;
}

static int load(program *p, unsigned axes) {
  sp_loop_value value = {SP_LOOP_LOAD, SP_F32};
  int64_t stride = 1;
  for (int axis = RANK - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    value.strides[axis] = stride;
    stride *= p->spec.dims[axis];
  }
  p->loads++;
  return add(p, value);
}

static int apply(program *p, sp_function function, int x, int y) {
  sp_dtype dtype = sp_function_result(function, SP_F32);
  return add(p, (sp_loop_value){SP_LOOP_APPLY, dtype, function, {x, y}});
}

static int apply_load(program *p, sp_function function, int x, unsigned axes) {
  return apply(p, function, x, load(p, axes));
}

static void output(program *p, int value, sp_function combine) {
  p->outputs[p->spec.output_count++] = (sp_loop_output){value, combine};
}

static int relu_gradient(program *p) {
  int zero = load(p, SCALAR), positive = apply_load(p, SP_FN_LT, zero, ALL);
  int gradient = load(p, ALL);
  return add(p, (sp_loop_value){SP_LOOP_APPLY, SP_F32, SP_FN_SELECT, {positive, gradient, zero}});
}

static int centred(program *p) { return apply_load(p, SP_FN_SUB, load(p, ALL), REPLICA | COLUMN); }

static void sum(program *p) { output(p, load(p, ALL), SP_FN_ADD); }
static void maximum(program *p) { output(p, load(p, ALL), SP_FN_MAX); }

static void variance(program *p) {
  int x = centred(p);
  output(p, apply(p, SP_FN_MUL, x, x), SP_FN_ADD);
}

static void normalize_relu(program *p) {
  int x = apply_load(p, SP_FN_ADD, apply_load(p, SP_FN_MUL, centred(p), REPLICA | COLUMN), COLUMN);
  output(p, apply_load(p, SP_FN_MAX, x, SCALAR), SP_FN_REPLACE);
}

static void gradient_sums(program *p) {
  int gradient = relu_gradient(p);
  output(p, gradient, SP_FN_ADD);
  output(p, apply(p, SP_FN_MUL, gradient, centred(p)), SP_FN_ADD);
}

static void input_gradient(program *p) {
  int direct = apply_load(p, SP_FN_SUB, relu_gradient(p), REPLICA | COLUMN);
  int indirect = apply_load(p, SP_FN_MUL, centred(p), REPLICA | COLUMN);
  output(p, apply_load(p, SP_FN_MUL, apply(p, SP_FN_SUB, direct, indirect), REPLICA | COLUMN),
         SP_FN_REPLACE);
}

static void bias(program *p) {
  output(p, apply_load(p, SP_FN_ADD, load(p, ALL), COLUMN), SP_FN_REPLACE);
}

static void bias_relu(program *p) {
  int x = apply_load(p, SP_FN_ADD, load(p, ALL), COLUMN);
  output(p, apply_load(p, SP_FN_MAX, x, SCALAR), SP_FN_REPLACE);
}

static void bias_relu_gradient(program *p) {
  int gradient = relu_gradient(p);
  output(p, gradient, SP_FN_REPLACE);
  output(p, gradient, SP_FN_ADD);
}

static void softmax_exp(program *p) {
  int x = apply(p, SP_FN_EXP, apply_load(p, SP_FN_SUB, load(p, ALL), REPLICA | ROW), 0);
  output(p, x, SP_FN_REPLACE);
  output(p, x, SP_FN_ADD);
}

static void softmax_divide(program *p) {
  output(p, apply_load(p, SP_FN_DIV, load(p, ALL), REPLICA | ROW), SP_FN_REPLACE);
}

static void descend(program *p, int direction) {
  int step = apply_load(p, SP_FN_MUL, direction, SCALAR);
  output(p, apply(p, SP_FN_SUB, load(p, ALL), step), SP_FN_REPLACE);
}

static void sgd(program *p) { descend(p, load(p, ALL)); }

static int moving_average(program *p, int sample) {
  int old = load(p, ALL);
  int change = apply_load(p, SP_FN_MUL, apply(p, SP_FN_SUB, sample, old), SCALAR);
  int average = apply(p, SP_FN_ADD, old, change);
  output(p, average, SP_FN_REPLACE);
  return average;
}

static void adam(program *p) {
  int gradient = load(p, ALL), m = moving_average(p, gradient);
  int v = moving_average(p, apply(p, SP_FN_MUL, gradient, gradient));
  descend(p, apply(p, SP_FN_DIV, m, apply_load(p, SP_FN_ADD, apply(p, SP_FN_SQRT, v, 0), SCALAR)));
}

static void run_planned(const program *p, const sp_loop *loop) {
  check(sp_loop_run(loop, (const void *const *)arrays, (void *const *)arrays + p->loads, NULL));
}

static void run_loop(const void *context) {
  const program *p = context;
  run_planned(p, p->loop);
}

static void plan_and_run_loop(const void *context) {
  const program *p = context;
  alignas(16) char memory[4096];
  sp_arena arena = {0};
  sp_arena_lend(&arena, memory, sizeof memory);
  const sp_loop *loop;
  check(sp_loop_plan(&p->spec, &arena, &loop));
  run_planned(p, loop);
  sp_arena_free(&arena);
}

static const struct {
  const char *name;
  void (*build)(program *);
  int dims[RANK];
  unsigned reduced_axes;
  bool times_planning;
} loops[] = {
    {"batch norm, mean", sum, {2, 32768, 32}, ROW},
    {"batch norm, variance", variance, {2, 32768, 32}, ROW},
    {"batch norm, normalize and relu", normalize_relu, {2, 32768, 32}},
    {"batch norm, gradient sums", gradient_sums, {2, 32768, 32}, ROW},
    {"batch norm, input gradient", input_gradient, {2, 32768, 32}},
    {"batch norm, input gradient", input_gradient, {2, 256, 32}},
    {"bias and relu", bias_relu, {1, 512, 1024}},
    {"bias and relu, gradient", bias_relu_gradient, {1, 512, 1024}, ROW},
    {"softmax, max", maximum, {1, 512, 1000}, COLUMN},
    {"softmax, exp and sum", softmax_exp, {1, 512, 1000}, COLUMN},
    {"softmax, divide", softmax_divide, {1, 512, 1000}},
    {"softmax, max", maximum, {1, 512, 10}, COLUMN},
    {"softmax, exp and sum", softmax_exp, {1, 512, 10}, COLUMN},
    {"softmax, divide", softmax_divide, {1, 512, 10}},
    {"sgd", sgd, {1, 1024, 1024}},
    {"adam", adam, {1, 1024, 1024}},
    {"adam", adam, {1, 16, 1024}},
    {"plan and run, bias", bias, {1, 4, 10}, 0, true},
    {"plan and run, sum", sum, {1, 4, 10}, COLUMN, true},
    {"plan and run, sum", sum, {1, 4, 10}, ROW, true},
};

static void time_loops(void) {
  for (int i = 0; i < SP_LENGTH(loops); i++) {
    const int *dims = loops[i].dims;
    program p = {.spec = {RANK, {dims[0], dims[1], dims[2]}, loops[i].reduced_axes}};
    p.spec.values = p.values;
    p.spec.outputs = p.outputs;
    loops[i].build(&p);
    sp_arena arena = {0};
    check(sp_loop_plan(&p.spec, &arena, &p.loop));
    char name[80];
    snprintf(name, sizeof name, "%s [%d,%d,%d]", loops[i].name, dims[0], dims[1], dims[2]);
    report(name, (int64_t)dims[0] * dims[1] * dims[2],
           loops[i].times_planning ? plan_and_run_loop : run_loop, &p);
    sp_arena_free(&arena);
  }
}

// ---- Span kernels ----

enum { SPAN = 1024 };

static void run_kernel(const void *context) {
  sp_span_kernel *const *kernel = context;
  (*kernel)(SPAN, arrays[ARRAYS - 1], arrays[0], arrays[1], arrays[2]);
}

static void time_kernels(void) {
  char name[80];
  for (sp_function function = 0; function < SP_FUNCTION_COUNT; function++) {
    if (!sp_function_result(function, SP_F32)) continue;
    sp_span_kernel *kernel = sp_function_kernel(function, SP_F32);
    snprintf(name, sizeof name, "span, %s", sp_function_name(function));
    report(name, SPAN, run_kernel, &kernel);
  }
  const sp_dtype others[] = {SP_BOOL, SP_U8, SP_I32, SP_BF16, SP_F16};
  for (int i = 0; i < 2 * SP_LENGTH(others); i++) {
    sp_dtype from = i % 2 ? SP_F32 : others[i / 2], to = i % 2 ? others[i / 2] : SP_F32;
    sp_span_kernel *kernel = sp_convert_kernel(from, to);
    snprintf(name, sizeof name, "span, %s to %s", sp_dtype_name(from), sp_dtype_name(to));
    report(name, SPAN, run_kernel, &kernel);
  }
}

// ---- Copies ----

typedef struct {
  const char *name;
  sp_type box;
  int64_t to[RANK], from[RANK];
} copy;

static void run_copy(const void *context) {
  const copy *c = context;
  sp_copy_strided(&c->box, arrays[ARRAYS - 1], c->to, arrays[0], c->from, NULL);
}

static void time_copies(void) {
  static const copy copies[] = {
      {"copy, dense [1024,1024]", {SP_F32, 2, {1024, 1024}}, {1024, 1}, {1024, 1}},
      {"copy, transpose [1024,1024]", {SP_F32, 2, {1024, 1024}}, {1024, 1}, {1, 1024}},
      {"copy, transpose [1000,1000]", {SP_F32, 2, {1000, 1000}}, {1000, 1}, {1, 1000}},
      {"copy, transpose [128,64]", {SP_F32, 2, {128, 64}}, {64, 1}, {1, 128}},
      {"copy, swap heads [12,128,64]", {SP_F32, 3, {12, 128, 64}}, {8192, 64, 1}, {64, 768, 1}},
      {"copy, channels last [50176,3]", {SP_F32, 2, {50176, 3}}, {3, 1}, {1, 50176}},
      {"copy, channels first [3,50176]", {SP_F32, 2, {3, 50176}}, {50176, 1}, {1, 3}},
      {"copy, slice [4,10]", {SP_F32, 2, {4, 10}}, {10, 1}, {20, 1}},
  };
  for (int i = 0; i < SP_LENGTH(copies); i++)
    report(copies[i].name, sp_type_elements(&copies[i].box), run_copy, &copies[i]);
}

int main(int argc, char **argv) {
  if (argc > 1) filter = argv[1];
  uint32_t seed = 1;
  for (int i = 0; i < ARRAYS; i++) {
    arrays[i] = aligned_alloc(64, ARRAY_ELEMENTS * sizeof(float));
    if (!arrays[i]) check(sp_out_of_memory());
    for (int j = 0; j < ARRAY_ELEMENTS; j++) {
      seed = seed * 1664525 + 1013904223;
      arrays[i][j] = (float)(seed >> 8) * 0x1p-24f;
    }
  }
  printf("instruction set: %s\n", sp_isa_name(sp_active_isa()));
  time_kernels();
  time_loops();
  time_copies();
  for (int i = 0; i < ARRAYS; i++) free(arrays[i]);
  return 0;
}
