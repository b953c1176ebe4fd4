// Times the float32 matrix products, convolutions and pooling, beside oneDNN if the build has it.
//
//   bench_kernels [THREADS [TEXT]]
//
// runs the cases whose name holds TEXT, and prints the best of several runs as a Markdown table.
// One thread is timed by its own CPU time, which other processes disturb less. Padding counts as
// work. Filters, and b in a "prepared" product, are packed beforehand on both sides.
#include <math.h>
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
#include "onednn/onednn.h"

enum { MOST_ELEMENTS = 8 << 20, TURNS = 2, MOST_THREADS = 1024 };
static const double turn_seconds = 0.04, run_seconds = 2e-4;

typedef struct {
  const char *form; // Whether a and b are transposed.
  int64_t batch, m, n, k;
} product_case;

static const product_case products[] = {
    {"NN", 1, 512, 1024, 784},  {"NN", 1, 512, 1024, 1024}, {"NT", 1, 512, 1024, 1024},
    {"TN", 1, 784, 1024, 512},  {"TN", 1, 1024, 1024, 512}, {"NN", 1, 512, 10, 1024},
    {"NT", 1, 512, 1024, 10},   {"TN", 1, 1024, 10, 512},   {"NN", 1, 64, 1024, 1024},
    {"NT", 1, 64, 1024, 1024},  {"TN", 1, 1024, 1024, 64},  {"NN", 1, 16, 1024, 1024},
    {"NN", 1, 8, 1024, 1024},   {"NN", 1, 128, 3072, 768},  {"NN", 1, 1, 1000, 2048},
    {"NT", 1, 1, 1000, 2048},   {"NN", 1, 1000, 1, 2048},   {"TN", 1, 32, 32, 65536},
    {"NT", 16, 128, 128, 64},   {"NN", 16, 128, 64, 128},   {"TN", 16, 128, 64, 128},
    {"NN", 1024, 8, 8, 8},      {"NN", 1, 4, 10, 16},       {"NN", 1, 256, 1024, 1024},
    {"NT", 1, 256, 1024, 1024}, {"TN", 1, 1024, 1024, 256}, {"NN", 1, 512, 256, 256},
    {"NN", 1, 256, 10, 1024},
};

static const product_case prepared_products[] = {
    {"NN", 1, 128, 3072, 768}, {"NN", 1, 128, 768, 3072}, {"NN", 1, 128, 768, 768},
    {"NN", 1, 16, 1024, 1024}, {"NN", 1, 1, 1000, 2048},
};

// A square window over square images, with SAME padding.
typedef struct {
  int64_t batch, side, in, out, size, stride, groups;
} layer_case;

static const layer_case convolutions[] = {
    {64, 32, 3, 32, 3, 1, 1},   {64, 16, 32, 64, 3, 1, 1},   {64, 8, 64, 128, 3, 1, 1},
    {128, 28, 1, 16, 3, 1, 1},  {128, 28, 1, 32, 3, 1, 1},   {128, 14, 16, 32, 3, 1, 1},
    {128, 14, 32, 64, 3, 1, 1}, {1, 224, 3, 64, 7, 2, 1},    {1, 56, 64, 64, 3, 1, 1},
    {1, 28, 128, 128, 3, 2, 1}, {1, 14, 256, 256, 3, 1, 1},  {1, 7, 512, 512, 3, 1, 1},
    {1, 56, 64, 256, 1, 1, 1},  {1, 14, 1024, 256, 1, 1, 1}, {32, 32, 3, 32, 3, 1, 1},
    {32, 16, 32, 64, 3, 1, 1},  {32, 8, 64, 128, 3, 1, 1},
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
  float *a, *b, *c, *peer_c;
  bool disagreed;

  // The case in hand.
  kernel kernel;
  sp_matmul product;
  sp_convolution conv; // Its shape serves pooling too.
  bool prepares;
  int64_t result_count;
  onednn_kernel *peer;
} bench;

static void check(sp_status *status) {
  if (!status) return;
  (void)fprintf(stderr, "%s\n", sp_status_message(status));
  exit(EXIT_FAILURE);
}

static void *allocate(size_t bytes) {
  void *memory = sp_buffer_alloc(bytes);
  if (!memory) check(sp_out_of_memory());
  return memory;
}

// ---- Timing ----

static void run(const bench *b) {
  const sp_sliding *shape = &b->conv.shape;
  sp_function function = b->kernel < SUM ? SP_FN_MAX : SP_FN_ADD;
  if (b->kernel == PRODUCT) check(sp_run_matmul(&b->product, b->pool));
  else if (b->kernel < MAX) check(sp_run_conv(&b->conv, b->pool));
  else if (b->kernel == MAX || b->kernel == SUM)
    check(sp_run_pooling(shape, function, b->a, b->c, b->pool));
  else check(sp_run_pooling_grad(shape, function, b->a, b->b, b->c, b->pool));
}

static double now(const bench *b) {
  struct timespec t;
  clock_gettime(sp_pool_threads(b->pool) == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static double best_seconds(const bench *b, void (*call)(const bench *)) {
  double best = INFINITY, deadline = now(b) + turn_seconds;
  for (int repeats = 1; isinf(best) || now(b) < deadline;) {
    double start = now(b);
    for (int i = 0; i < repeats; i++) call(b);
    double seconds = now(b) - start;
    best = fmin(best, seconds / repeats);
    if (seconds < run_seconds) repeats *= 2;
  }
  return best;
}

// Returns what to free afterwards.
static void *prepare_weights(bench *b) {
  bool is_product = b->kernel == PRODUCT;
  sp_product_options *options = is_product ? &b->product.options : &b->conv.options;
  *options = (sp_product_options){.steady = b->prepares};
  if (!b->prepares) return NULL;
  int64_t bytes =
      is_product ? sp_matmul_prepared_bytes(&b->product) : sp_conv_prepared_bytes(&b->conv);
  if (!bytes) return NULL;
  void *prepared = allocate((size_t)bytes);
  check(is_product ? sp_prepare_matmul(&b->product, prepared, b->pool)
                   : sp_prepare_conv(&b->conv, prepared, b->pool));
  options->prepared = prepared;
  return prepared;
}

// ---- Rows of the table ----

#ifdef HAVE_ONEDNN
static const double tolerance = 1e-4; // The relative 2-norm of the difference from oneDNN.

static void run_peer(const bench *b) { onednn_run(b->peer); }

static double difference(const float *got, const float *want, int64_t count) {
  double error = 0, size = 0;
  for (int64_t i = 0; i < count; i++) {
    error += pow((double)got[i] - want[i], 2);
    size += pow(want[i], 2);
  }
  return sqrt(error / size);
}

// The two take turns, so that a slow spell of the machine is unlikely to hit only one.
static void print_race(bench *b, int64_t flops) {
  b->peer = b->kernel == PRODUCT ? onednn_matmul(&b->product, b->prepares, b->peer_c)
                                 : onednn_conv(&b->conv, b->peer_c);
  double ours = INFINITY, theirs = INFINITY;
  for (int turn = 0; turn < TURNS; turn++) {
    ours = fmin(ours, best_seconds(b, run));
    theirs = fmin(theirs, best_seconds(b, run_peer));
  }
  printf(" %9.2f | %6.1f GFLOP/s | %6.1f | %5.2f | %-16s |", ours * 1e6,
         (double)flops / ours * 1e-9, (double)flops / theirs * 1e-9, theirs / ours,
         onednn_method(b->peer));
  onednn_finish(b->peer);
  double error = difference(b->c, b->peer_c, b->result_count);
  printf(" %.0e%s |", error, error <= tolerance ? "" : " **wrong**");
  b->disagreed |= !(error <= tolerance);
}
#endif

static void print_figures(bench *b, int64_t work) {
#ifdef HAVE_ONEDNN
  if (b->kernel < MAX) {
    print_race(b, work);
    return;
  }
#endif
  double best = INFINITY;
  for (int turn = 0; turn < TURNS; turn++) best = fmin(best, best_seconds(b, run));
  printf(" %9.2f | %6.1f %-7s |", best * 1e6, (double)work / best * 1e-9,
         b->kernel < MAX ? "GFLOP/s" : "GB/s");
}

static void print_heading(int threads) {
  printf("%s, threads: %d\n\n", sp_isa_name(sp_active_isa()), threads);
#ifdef HAVE_ONEDNN
  printf("| kernel | us | softpod | %s | speed-up | its method | difference |\n"
         "| --- | ---: | ---: | ---: | ---: | --- | ---: |\n",
         onednn_start(threads));
#else
  puts("| kernel | us | softpod |\n| --- | ---: | ---: |");
#endif
}

static void measure(bench *b, const char *sizes, int64_t work) {
  char name[128];
  (void)snprintf(name, sizeof name, "%s %s", kernel_names[b->kernel], sizes);
  if (!strstr(name, b->wanted)) return;
  for (int64_t i = 0; i < b->result_count; i++) b->c[i] = b->peer_c[i] = NAN;
  void *prepared = prepare_weights(b);
  printf("| %-48s |", name);
  print_figures(b, work);
  putchar('\n');
  sp_buffer_free(prepared);
}

// ---- Cases ----

static void measure_product(bench *b, product_case p, bool prepares) {
  bool flip_a = p.form[0] == 'T', flip_b = p.form[1] == 'T';
  sp_matrices left = {b->a, p.m * p.k, flip_a ? 1 : p.k, flip_a ? p.m : 1};
  sp_matrices right = {b->b, p.k * p.n, flip_b ? 1 : p.n, flip_b ? p.k : 1};
  b->kernel = PRODUCT;
  b->product = (sp_matmul){SP_F32, p.batch, p.m, p.n, p.k, left, right, b->c};
  b->prepares = prepares;
  b->result_count = p.batch * p.m * p.n;
  char sizes[96];
  (void)snprintf(sizes, sizeof sizes, "%d x %s %dx%dx%d%s", (int)p.batch, p.form, (int)p.m,
                 (int)p.n, (int)p.k, prepares ? " prepared" : "");
  measure(b, sizes, 2 * b->result_count * p.k);
}

static void measure_layer(bench *b, layer_case l, kernel first, kernel last) {
  int64_t out = sp_ceil_div(l.side, l.stride);
  int64_t pad = sp_max_i64((out - 1) * l.stride + l.size - l.side, 0) / 2;
  sp_window window = {{1, l.size, l.size}, {1, l.stride, l.stride}, {1, 1, 1}, {0, pad, pad}};
  sp_sliding shape = {SP_F32, l.batch, l.in, l.out, {1, l.side, l.side}, {1, out, out}, window};
  char sizes[96];
  (void)snprintf(sizes, sizeof sizes, "%dx%dx%dx%d->%d %dx%d/%d%s", (int)l.batch, (int)l.side,
                 (int)l.side, (int)l.in, (int)l.out, (int)l.size, (int)l.size, (int)l.stride,
                 l.groups > 1 ? " depthwise" : "");
  int64_t x = l.batch * l.side * l.side * l.in, y = l.batch * out * out * l.out;
  int64_t taps = l.groups ? l.size * l.size * l.in / l.groups : 0;
  for (kernel k = first; k <= last; k++) {
    b->kernel = k;
    b->conv = (sp_convolution){
        k < MAX ? (sp_conv_pass)(k - CONV) : SP_CONV_FORWARD, shape, l.groups, b->a, b->b, b->c};
    b->prepares = k == CONV || k == CONV_INPUT;
    b->result_count = k == CONV_INPUT ? x : k == CONV_FILTER ? taps * l.out : y;
    int64_t bytes = (int64_t)sizeof(float) * (x + y + (k == MAX_GRAD ? x : 0));
    measure(b, sizes, k < MAX ? 2 * y * taps : bytes);
  }
}

static float *random_buffer(uint64_t state) {
  float *buffer = allocate(MOST_ELEMENTS * sizeof(float));
  for (int i = 0; i < MOST_ELEMENTS; i++) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    buffer[i] = (float)(state >> 48) / 65536 - 0.5f;
  }
  return buffer;
}

int main(int argc, char **argv) {
  bench b = {NULL,
             argc > 2 ? argv[2] : "",
             random_buffer(1),
             random_buffer(2),
             random_buffer(3),
             random_buffer(4)};
  int threads = argc > 1 ? (int)sp_clamp_i64(strtol(argv[1], NULL, 10), 1, MOST_THREADS) : 1;
  check(sp_pool_create(threads, &b.pool));
  print_heading(threads);
  for (int i = 0; i < SP_LENGTH(products); i++) measure_product(&b, products[i], false);
  for (int i = 0; i < SP_LENGTH(prepared_products); i++)
    measure_product(&b, prepared_products[i], true);
  for (int i = 0; i < SP_LENGTH(convolutions); i++)
    measure_layer(&b, convolutions[i], CONV, CONV_FILTER);
  for (int i = 0; i < SP_LENGTH(depthwise); i++) measure_layer(&b, depthwise[i], CONV, CONV_FILTER);
  for (int i = 0; i < SP_LENGTH(poolings); i++) measure_layer(&b, poolings[i], MAX, SUM_GRAD);
  sp_pool_free(b.pool);
  sp_buffer_free(b.a);
  sp_buffer_free(b.b);
  sp_buffer_free(b.c);
  sp_buffer_free(b.peer_c);
  if (b.disagreed) check(sp_error(SP_INTERNAL, "some results differ from oneDNN's"));
  return 0;
}
