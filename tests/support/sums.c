#include "support/sums.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "tensor/tensor.h"

static sp_pool *pools[2];

int start_test_pools(void **state) {
  (void)state;
  assert_ok(sp_pool_create(2, &pools[0]));
  assert_ok(sp_pool_create(5, &pools[1]));
  return 0;
}

int stop_test_pools(void **state) {
  (void)state;
  for (int i = 0; i < SP_LENGTH(pools); i++) sp_pool_free(pools[i]);
  return 0;
}

// Filled with a pattern that is NaN in every float type.
static void *allocate(int64_t count, size_t size) {
  size_t bytes = count ? (size_t)count * size : 1;
  void *memory = malloc(bytes);
  if (!memory) abort();
  return memset(memory, 0xff, bytes);
}

static double read_real(sp_dtype dtype, void *data, int64_t index) {
  return sp_tensor_real(&(sp_tensor){.type.dtype = dtype, .data = data}, index);
}

test_operand random_operand(test_random *random, sp_dtype dtype, int64_t count) {
  size_t size = sp_dtype_size(dtype);
  test_operand operand = {allocate(count, size), allocate(count, sizeof(double))};
  bool is_float = sp_dtype_in(dtype, SP_FLOATS), is_signed = sp_dtype_in(dtype, SP_SIGNED);
  int64_t largest = size == 1 ? INT8_MAX : INT16_MAX;
  for (int64_t i = 0; i < count; i++) {
    double value = is_float    ? random_float(random)
                   : is_signed ? (double)random_between(random, -largest, largest)
                               : (double)random_between(random, 0, 2 * largest);
    sp_store_real(dtype, value, (char *)operand.data + i * size);
    operand.values[i] = read_real(dtype, operand.data, i);
  }
  return operand;
}

void free_operand(test_operand operand) {
  free(operand.data);
  free(operand.values);
}

test_sum *zero_sums(int64_t count) {
  return memset(allocate(count, sizeof(test_sum)), 0, (size_t)count * sizeof(test_sum));
}

void add_term(test_sum *sum, double term) {
  sum->value += term;
  sum->magnitude += fabs(term);
}

static void check_element(sp_dtype dtype, void *got, int64_t index, test_sum want) {
  if (sp_dtype_in(dtype, SP_INTEGERS)) {
    uint64_t wrapped;
    size_t size = sp_dtype_size(dtype);
    sp_store_int(dtype, (int64_t)want.value, &wrapped);
    assert_memory_equal((char *)got + index * size, &wrapped, size);
    return;
  }
  double tolerance = want.magnitude * (dtype == SP_F64 ? 0x1p-48 : 0x1p-20);
  if (isfinite(want.value) && dtype == SP_BF16) tolerance += fabs(want.value) * 0x1p-8;
  if (isfinite(want.value) && dtype == SP_F16) tolerance += fabs(want.value) * 0x1p-11 + 0x1p-25;
  assert_near(read_real(dtype, got, index), want.value, tolerance);
}

void check_sums(test_kernel *kernel, const void *context, sp_dtype dtype, test_sum *want,
                int64_t count) {
  size_t size = sp_dtype_size(dtype);
  void *alone = allocate(count, size);
  assert_ok(kernel(context, alone, NULL));
  for (int64_t i = 0; i < count; i++) check_element(dtype, alone, i, want[i]);
  for (int i = 0; i < SP_LENGTH(pools); i++) {
    void *shared = allocate(count, size);
    assert_ok(kernel(context, shared, pools[i]));
    assert_int_equal(memcmp(shared, alone, (size_t)count * size), 0);
    free(shared);
  }
  free(alone);
  free(want);
}

sp_dtype random_real_dtype(test_random *random) {
  static const sp_dtype dtypes[] = {SP_F16, SP_BF16, SP_F32, SP_F64, SP_I8,  SP_I16,
                                    SP_I32, SP_I64,  SP_U8,  SP_U16, SP_U32, SP_U64};
  return dtypes[random_between(random, 0, SP_LENGTH(dtypes) - 1)];
}

static const sp_sliding one_point = {.dtype = SP_F32,
                                     .in = {1, 1, 1},
                                     .out = {1, 1, 1},
                                     .window = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0, 0, 0}}};

sp_sliding random_sliding(test_random *random, sp_dtype dtype, int64_t longest) {
  sp_sliding shape = one_point;
  sp_window *window = &shape.window;
  shape.dtype = dtype;
  shape.batch = random_between(random, 1, 3);
  int64_t axes = random_between(random, 1, SP_MAX_SPATIAL);
  for (int64_t i = SP_MAX_SPATIAL - axes; i < SP_MAX_SPATIAL; i++) {
    shape.in[i] = random_between(random, 1, longest / axes);
    window->size[i] = random_between(random, 1, 6 - axes);
    window->stride[i] = random_between(random, 0, 1) ? 1 : random_between(random, 2, 4);
    window->dilation[i] = random_between(random, 0, 1) ? 1 : random_between(random, 2, 4);
    int64_t reach = (window->size[i] - 1) * window->dilation[i];
    window->pad[i] = random_between(random, -2, reach + 1);
    int64_t room = shape.in[i] + window->pad[i] + random_between(random, -1, reach + 1) - reach;
    shape.out[i] = sp_ceil_div(sp_max_i64(room, 1), window->stride[i]);
  }
  return shape;
}

sp_sliding square_sliding(int64_t batch, int64_t side, int64_t size, int64_t stride) {
  sp_sliding shape = one_point;
  shape.batch = batch;
  for (int i = 1; i < SP_MAX_SPATIAL; i++) {
    shape.in[i] = side;
    shape.out[i] = sp_ceil_div(side, stride);
    shape.window.size[i] = size;
    shape.window.stride[i] = stride;
    shape.window.pad[i] = sp_max_i64((shape.out[i] - 1) * stride + size - side, 0) / 2;
  }
  return shape;
}

int64_t spatial_volume(const int64_t dims[SP_MAX_SPATIAL]) { return dims[0] * dims[1] * dims[2]; }

int64_t point_under_tap(const sp_sliding *shape, int64_t out_point, int64_t tap) {
  const sp_window *window = &shape->window;
  int64_t point = 0, pitch = 1;
  for (int i = SP_MAX_SPATIAL - 1; i >= 0; i--) {
    int64_t at = out_point % shape->out[i] * window->stride[i] - window->pad[i] +
                 tap % window->size[i] * window->dilation[i];
    if (at < 0 || at >= shape->in[i]) return -1;
    point += at * pitch;
    pitch *= shape->in[i];
    out_point /= shape->out[i];
    tap /= window->size[i];
  }
  return point + out_point * pitch;
}
