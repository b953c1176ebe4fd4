// Times the float32 matrix products, convolutions and pooling.
//
//   bench_kernels [THREADS [TEXT]]
//
// runs the cases whose name holds TEXT, and prints the best of several runs. One thread is timed by
// its own CPU time, which other processes disturb less. Padding counts as work.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "kernels/conv.h"
#include "kernels/isa.h"
#include "kernels/matmul.h"
#include "kernels/pooling.h"

enum { MOST_ELEMENTS = 8 << 20, LEAST_RUNS = 5, MOST_THREADS = 1024 };
static const double case_seconds = 0.08, run_seconds = 2e-4;

typedef struct {
  const char *form; // Whether a and b are transposed.
  int64_t batch, m, n, k;
} product_case;

static const product_case products[] = {
    {"NN", 1, 512, 1024, 784}, {"NN", 1, 512, 1024, 1024}, {"NT", 1, 512, 1024, 1024},
    {"TN", 1, 784, 1024, 512}, {"TN", 1, 1024, 1024, 512}, {"NN", 1, 512, 10, 1024},
    {"NT", 1, 512, 1024, 10},  {"TN", 1, 1024, 10, 512},   {"NN", 1, 64, 1024, 1024},
    {"NT", 1, 64, 1024, 1024}, {"TN", 1, 1024, 1024, 64},  {"NN", 1, 16, 1024, 1024},
    {"NN", 1, 8, 1024, 1024},  {"NN", 1, 128, 3072, 768},  {"NN", 1, 1, 1000, 2048},
    {"NT", 1, 1, 1000, 2048},  {"NN", 1, 1000, 1, 2048},   {"TN", 1, 32, 32, 65536},
    {"NT", 16, 128, 128, 64},  {"NN", 16, 128, 64, 128},   {"TN", 16, 128, 64, 128},
    {"NN", 1024, 8, 8, 8},     {"NN", 1, 4, 10, 16},
};

// A square window over square images, with SAME padding.
typedef struct {
  int64_t batch, side, in, out, size, stride, groups;
} layer_case;

static const layer_case convolutions[] = {
    {64, 32, 3, 32, 3, 1, 1},   {64, 16, 32, 64, 3, 1, 1},  {64, 8, 64, 128, 3, 1, 1},
    {128, 28, 1, 16, 3, 1, 1},  {128, 28, 1, 32, 3, 1, 1},  {128, 14, 16, 32, 3, 1, 1},
    {128, 14, 32, 64, 3, 1, 1}, {1, 224, 3, 64, 7, 2, 1},   {1, 56, 64, 64, 3, 1, 1},
    {1, 28, 128, 128, 3, 2, 1}, {1, 14, 256, 256, 3, 1, 1}, {1, 7, 512, 512, 3, 1, 1},
    {1, 56, 64, 256, 1, 1, 1},
};

static const layer_case depthwise[] = {
    {1, 112, 32, 32, 3, 1, 32},    {1, 112, 96, 96, 3, 2, 96},     {1, 56, 144, 144, 3, 1, 144},
    {1, 14, 512, 512, 3, 1, 512},  {1, 7, 1024, 1024, 3, 1, 1024}, {1, 28, 120, 120, 5, 1, 120},
    {1, 14, 672, 672, 5, 2, 672},  {32, 48, 16, 16, 3, 1, 16},     {32, 56, 64, 64, 3, 2, 64},
    {32, 28, 128, 128, 3, 1, 128}, {32, 14, 240, 240, 5, 1, 240},  {32, 7, 1024, 1024, 3, 1, 1024},
    {32, 4, 256, 256, 3, 1, 256},
};

static const layer_case poolings[] = {
    {64, 32, 32, 32, 2, 2},  {64, 32, 32, 32, 3, 2},  {64, 16, 64, 64, 2, 2},
    {128, 28, 16, 16, 2, 2}, {128, 14, 64, 64, 3, 2}, {1, 112, 64, 64, 3, 2},
    {32, 56, 64, 64, 2, 2},  {32, 56, 64, 64, 3, 2},
};

typedef enum { PRODUCT, CONV, CONV_INPUT, CONV_FILTER, MAX, MAX_GRAD, SUM, SUM_GRAD } kernel;

static const char *const kernel_names[] = {"matmul",   "conv",        "conv dx",  "conv dfilter",
                                           "max pool", "max pool dx", "sum pool", "sum pool dx"};

typedef struct {
  sp_pool *pool;
  const char *wanted;
  float *a, *b, *c;
  sp_matmul product;
  sp_sliding shape;
  int64_t groups;
} bench;

static void check(sp_status *status) {
  if (!status) return;
  (void)fprintf(stderr, "%s\n", sp_status_message(status));
  exit(EXIT_FAILURE);
}

static sp_status *run(const bench *b, kernel kernel) {
  switch (kernel) {
  case PRODUCT: return sp_run_matmul(&b->product, b->pool);
  case CONV:
  case CONV_INPUT:
  case CONV_FILTER:
    return sp_run_conv(
        &(sp_convolution){(sp_conv_pass)(kernel - CONV), b->shape, b->groups, b->a, b->b, b->c},
        b->pool);
  case MAX: return sp_run_pooling(&b->shape, SP_FN_MAX, b->a, b->c, b->pool);
  case MAX_GRAD: return sp_run_pooling_grad(&b->shape, SP_FN_MAX, b->a, b->b, b->c, b->pool);
  case SUM: return sp_run_pooling(&b->shape, SP_FN_ADD, b->a, b->c, b->pool);
  default: return sp_run_pooling_grad(&b->shape, SP_FN_ADD, b->a, b->b, b->c, b->pool);
  }
}

static double now(const bench *b) {
  struct timespec t;
  clock_gettime(sp_pool_threads(b->pool) == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static void measure(const bench *b, kernel kernel, const char *sizes, int64_t work,
                    const char *unit) {
  char name[128];
  (void)snprintf(name, sizeof name, "%s %s", kernel_names[kernel], sizes);
  if (!strstr(name, b->wanted)) return;
  double best = 1e9, deadline = now(b) + case_seconds;
  for (int runs = 0, repeats = 1; runs < LEAST_RUNS || now(b) < deadline; runs++) {
    double start = now(b);
    for (int i = 0; i < repeats; i++) check(run(b, kernel));
    double seconds = now(b) - start;
    if (seconds / repeats < best) best = seconds / repeats;
    if (seconds < run_seconds) repeats *= 2;
  }
  printf("%-48s %10.2f us %7.1f %s\n", name, best * 1e6, (double)work / best * 1e-9, unit);
}

static void measure_product(bench *b, product_case p) {
  bool flip_a = p.form[0] == 'T', flip_b = p.form[1] == 'T';
  sp_matrices left = {b->a, p.m * p.k, flip_a ? 1 : p.k, flip_a ? p.m : 1};
  sp_matrices right = {b->b, p.k * p.n, flip_b ? 1 : p.n, flip_b ? p.k : 1};
  b->product = (sp_matmul){SP_F32, p.batch, p.m, p.n, p.k, left, right, b->c};
  char sizes[96];
  (void)snprintf(sizes, sizeof sizes, "%d x %s %dx%dx%d", (int)p.batch, p.form, (int)p.m, (int)p.n,
                 (int)p.k);
  measure(b, PRODUCT, sizes, 2 * p.batch * p.m * p.n * p.k, "GFLOP/s");
}

static void measure_layer(bench *b, layer_case l, kernel first, kernel last) {
  int64_t out = sp_ceil_div(l.side, l.stride);
  int64_t pad = sp_max_i64((out - 1) * l.stride + l.size - l.side, 0) / 2;
  sp_window window = {{1, l.size, l.size}, {1, l.stride, l.stride}, {1, 1, 1}, {0, pad, pad}};
  b->shape = (sp_sliding){SP_F32, l.batch, l.in, l.out, {1, l.side, l.side}, {1, out, out}, window};
  b->groups = l.groups;
  char sizes[96];
  (void)snprintf(sizes, sizeof sizes, "%dx%dx%dx%d->%d %dx%d/%d%s", (int)l.batch, (int)l.side,
                 (int)l.side, (int)l.in, (int)l.out, (int)l.size, (int)l.size, (int)l.stride,
                 l.groups > 1 ? " depthwise" : "");
  int64_t x = l.batch * l.side * l.side * l.in, y = l.batch * out * out * l.out;
  for (kernel k = first; k <= last; k++) {
    if (k < MAX) measure(b, k, sizes, 2 * y * l.size * l.size * l.in / l.groups, "GFLOP/s");
    else measure(b, k, sizes, (int64_t)sizeof(float) * (x + y + (k == MAX_GRAD ? x : 0)), "GB/s");
  }
}

static float *filled_buffer(void) {
  float *buffer = sp_buffer_alloc(MOST_ELEMENTS * sizeof(float));
  if (!buffer) exit(EXIT_FAILURE);
  for (uint32_t i = 0; i < MOST_ELEMENTS; i++)
    buffer[i] = (float)(i * 2654435761u >> 20) / 4096 - 0.5f;
  return buffer;
}

int main(int argc, char **argv) {
  bench b = {NULL, argc > 2 ? argv[2] : "", filled_buffer(), filled_buffer(), filled_buffer()};
  int threads = argc > 1 ? (int)sp_clamp_i64(strtol(argv[1], NULL, 10), 1, MOST_THREADS) : 1;
  check(sp_pool_create(threads, &b.pool));
  printf("%s, threads: %d\n", sp_isa_name(sp_active_isa()), threads);
  for (int i = 0; i < SP_LENGTH(products); i++) measure_product(&b, products[i]);
  for (int i = 0; i < SP_LENGTH(convolutions); i++)
    measure_layer(&b, convolutions[i], CONV, CONV_FILTER);
  for (int i = 0; i < SP_LENGTH(depthwise); i++) measure_layer(&b, depthwise[i], CONV, CONV_FILTER);
  for (int i = 0; i < SP_LENGTH(poolings); i++) measure_layer(&b, poolings[i], MAX, SUM_GRAD);
  sp_pool_free(b.pool);
  sp_buffer_free(b.a);
  sp_buffer_free(b.b);
  sp_buffer_free(b.c);
  return 0;
}
