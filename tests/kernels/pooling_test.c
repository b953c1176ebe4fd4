#include "kernels/pooling.h"

#include <math.h>

#include "support/sums.h"
#include "tensor/tensor.h"

typedef struct {
  sp_sliding shape;
  sp_function combine;
  test_operand x, dy;
} pooling;

static sp_status *forward(const void *context, void *y, sp_pool *pool) {
  const pooling *p = context;
  return sp_run_pooling(&p->shape, p->combine, p->x.data, y, pool);
}

static sp_status *backward(const void *context, void *dx, sp_pool *pool) {
  const pooling *p = context;
  const void *x = p->combine == SP_FN_MAX ? p->x.data : NULL;
  return sp_run_pooling_grad(&p->shape, p->combine, x, p->dy.data, dx, pool);
}

static double lowest(sp_dtype dtype) {
  if (sp_dtype_in(dtype, SP_FLOATS)) return -INFINITY;
  return sp_dtype_in(dtype, SP_SIGNED) ? -ldexp(1, 8 * (int)sp_dtype_size(dtype) - 1) : 0;
}

// Makes ties common, and for floats adds the values that a comparison may mishandle.
static void add_hard_values(test_random *random, sp_dtype dtype, test_operand x, int64_t count) {
  const double hard[] = {1, 1, 1, 1, 0, 0, -INFINITY, -INFINITY, INFINITY, NAN};
  for (int64_t n = 0; n < count / 2; n++) {
    int64_t i = random_between(random, 0, count - 1);
    x.values[i] = hard[random_between(random, 0, sp_dtype_in(dtype, SP_FLOATS) ? 9 : 5)];
    sp_store_real(dtype, x.values[i], (char *)x.data + i * sp_dtype_size(dtype));
  }
}

static void expect_window(const pooling *p, int64_t at, test_sum *y, test_sum *dx) {
  int64_t channels = p->shape.in_channels, best = -1;
  const double *x = p->x.values;
  for (int64_t tap = 0; tap < spatial_volume(p->shape.window.size); tap++) {
    int64_t point = point_under_tap(&p->shape, at / channels, tap);
    if (point < 0) continue;
    int64_t source = point * channels + at % channels;
    if (p->combine == SP_FN_ADD) {
      add_term(&y[at], x[source]);
      add_term(&dx[source], p->dy.values[at]);
    } else if (best < 0 || x[source] > x[best] || (isnan(x[source]) && !isnan(x[best]))) {
      best = source;
    }
  }
  if (p->combine == SP_FN_MAX) y[at].value = best < 0 ? lowest(p->shape.dtype) : x[best];
  if (best >= 0) add_term(&dx[best], p->dy.values[at]);
}

// Checks both kinds of pooling and their gradients.
static void check_pooling(test_random *random, sp_sliding shape, int64_t channels) {
  shape.in_channels = shape.out_channels = channels;
  int64_t x_count = shape.batch * spatial_volume(shape.in) * channels;
  int64_t y_count = shape.batch * spatial_volume(shape.out) * channels;
  for (int is_max = 0; is_max <= 1; is_max++) {
    pooling p = {shape, is_max ? SP_FN_MAX : SP_FN_ADD};
    p.x = random_operand(random, shape.dtype, x_count);
    p.dy = random_operand(random, shape.dtype, y_count);
    if (is_max) add_hard_values(random, shape.dtype, p.x, x_count);
    test_sum *y = zero_sums(y_count), *dx = zero_sums(x_count);
    for (int64_t at = 0; at < y_count; at++) expect_window(&p, at, y, dx);
    check_sums(forward, &p, shape.dtype, y, y_count);
    check_sums(backward, &p, shape.dtype, dx, x_count);
    free_operand(p.x);
    free_operand(p.dy);
  }
}

TEST(any_window_is_right_with_any_channel_count) {
  test_random random = {1};
  for (int i = 0; i < 210; i++)
    check_pooling(&random, random_sliding(&random, SP_F32, 15), 1 + i % 70);
}

TEST(any_real_type_works) {
  test_random random = {2};
  for (int i = 0; i < 150; i++)
    check_pooling(&random, random_sliding(&random, random_real_dtype(&random), 12), 1 + i % 20);
}

TEST(windows_that_do_not_overlap_are_right) {
  test_random random = {5};
  for (int i = 0; i < 120; i++) {
    int64_t size = random_between(&random, 1, 4);
    sp_sliding shape = square_sliding(2, random_between(&random, 1, 9), size, size);
    if (i % 2) shape.dtype = random_real_dtype(&random);
    if (i % 5 == 0) shape.window.pad[1] += random_between(&random, -2, 2);
    if (i % 7 == 0) shape.out[2] += random_between(&random, -1, 1);
    check_pooling(&random, shape, 1 + i);
  }
}

TEST(layers_that_threads_share_are_right) {
  test_random random = {3};
  check_pooling(&random, square_sliding(7, 28, 2, 2), 32);
  check_pooling(&random, square_sliding(1, 33, 3, 2), 150);
  check_pooling(&random, square_sliding(2, 35, 35, 35), 70);
}

TEST(empty_operands_give_identities) {
  test_random random = {4};
  sp_sliding shape = square_sliding(2, 4, 3, 1), no_input = shape, no_output = shape;
  no_input.in[1] = no_output.out[2] = 0;
  check_pooling(&random, square_sliding(0, 4, 3, 1), 3);
  check_pooling(&random, shape, 0);
  check_pooling(&random, no_input, 3);
  check_pooling(&random, no_output, 3);
}

TEST(a_huge_window_costs_only_what_it_covers) {
  sp_sliding shape = square_sliding(1, 2, INT32_MAX, 1);
  shape.in_channels = shape.out_channels = 1;
  const float x[] = {1, 8, 2, 4};
  float got[4];
  assert_ok(sp_run_pooling(&shape, SP_FN_MAX, x, got, NULL));
  for (int i = 0; i < 4; i++) assert_near(got[i], 8, 0);
  assert_ok(sp_run_pooling_grad(&shape, SP_FN_ADD, NULL, x, got, NULL));
  for (int i = 0; i < 4; i++) assert_near(got[i], 15, 0);
  assert_ok(sp_run_pooling_grad(&shape, SP_FN_MAX, x, x, got, NULL));
  for (int i = 0; i < 4; i++) assert_near(got[i], i == 1 ? 15 : 0, 0);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_window_is_right_with_any_channel_count),
      cmocka_unit_test(any_real_type_works),
      cmocka_unit_test(windows_that_do_not_overlap_are_right),
      cmocka_unit_test(layers_that_threads_share_are_right),
      cmocka_unit_test(empty_operands_give_identities),
      cmocka_unit_test(a_huge_window_costs_only_what_it_covers),
  };
  return cmocka_run_group_tests(tests, start_test_pools, stop_test_pools);
}
