#include "kernels/matmul.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "support/options.h"

typedef enum { BY_ROW, BY_COLUMN, SHARED, PADDED, SCATTERED, LAYOUT_COUNT } layout;

static sp_matrices strides_for(test_random *random, layout layout, int64_t rows, int64_t columns) {
  switch (layout) {
  case BY_ROW: return (sp_matrices){NULL, rows * columns, columns, 1};
  case BY_COLUMN: return (sp_matrices){NULL, rows * columns, 1, rows};
  case SHARED: return (sp_matrices){NULL, 0, columns, 1};
  case PADDED: return (sp_matrices){NULL, rows * (columns + 3) + 1, columns + 3, 1};
  default:
    return (sp_matrices){NULL, random_between(random, 0, 9), random_between(random, 0, 9),
                         random_between(random, 0, 9)};
  }
}

static int64_t offset_of(const sp_matrices *x, int64_t matrix, int64_t row, int64_t column) {
  return matrix * x->batch_stride + row * x->row_stride + column * x->column_stride;
}

static test_operand fill(test_random *random, const sp_matmul *p, sp_matrices *x, int64_t rows,
                         int64_t columns, const test_options *options) {
  bool empty = !p->batch || !rows || !columns;
  int64_t count = empty ? 0 : offset_of(x, p->batch - 1, rows - 1, columns - 1) + 1;
  test_operand operand = random_factor(random, p->dtype, count, options);
  x->data = operand.data;
  return operand;
}

static int prepared_runs;

static sp_status *run(const void *context, void *result, sp_pool *pool) {
  sp_matmul product = *(const sp_matmul *)context;
  product.c = result;
  // The run on most threads uses a prepared b, and must give the same bits.
  int64_t bytes = sp_pool_threads(pool) > 2 ? sp_matmul_prepared_bytes(&product) : 0;
  void *prepared = bytes ? sp_buffer_alloc((size_t)bytes) : NULL;
  if (prepared) {
    assert_ok(sp_prepare_matmul(&product, prepared, pool));
    product.options.prepared = prepared;
    product.b.data = NULL;
    prepared_runs++;
  }
  sp_status *status = sp_run_matmul(&product, pool);
  sp_buffer_free(prepared);
  return status;
}

static void check_product(test_random *random, sp_matmul p, layout a_layout, layout b_layout) {
  p.a = strides_for(random, a_layout, p.m, p.k);
  p.b = strides_for(random, b_layout, p.k, p.n);
  int64_t count = p.batch * p.m * p.n;
  test_options options;
  draw_options(random, p.dtype, count, p.n, &options);
  p.options = options.options;
  test_operand a = fill(random, &p, &p.a, p.m, p.k, &options);
  test_operand b = fill(random, &p, &p.b, p.k, p.n, &options);
  test_sum *want = zero_sums(count);
  for (int64_t at = 0; at < count; at++) {
    int64_t matrix = at / p.n / p.m, i = at / p.n % p.m, j = at % p.n;
    int64_t row = offset_of(&p.a, matrix, i, 0), column = offset_of(&p.b, matrix, 0, j);
    for (int64_t k = 0; k < p.k; k++)
      add_term(&want[at],
               a.values[row + k * p.a.column_stride] * b.values[column + k * p.b.row_stride]);
  }
  apply_epilogue(&options, want);
  check_sums(run, &p, p.dtype, want, count);
  free_options(&options);
  free_operand(a);
  free_operand(b);
}

static void check_any_layout(test_random *random, sp_matmul p) {
  layout a = (layout)random_between(random, 0, LAYOUT_COUNT - 1);
  check_product(random, p, a, (layout)random_between(random, 0, LAYOUT_COUNT - 1));
}

static void check_each_transposition(test_random *random, sp_matmul p) {
  for (layout a = BY_ROW; a <= BY_COLUMN; a++)
    for (layout b = BY_ROW; b <= BY_COLUMN; b++) check_product(random, p, a, b);
}

TEST(every_ragged_tile_is_right) {
  test_random random = {1};
  for (int64_t m = 1; m <= 13; m++)
    for (int64_t n = 1; n <= 81; n++)
      check_any_layout(&random, (sp_matmul){SP_F32, 1, m, n, random_between(&random, 1, 20)});
}

TEST(every_narrow_tile_of_dot_products_is_right) {
  test_random random = {8};
  for (int64_t m = 1; m <= 9; m++)
    for (int64_t n = 1; n <= 9; n++)
      check_product(&random, (sp_matmul){SP_F32, 2, m, n, random_between(&random, 16, 70)}, PADDED,
                    BY_COLUMN);
}

TEST(any_real_type_works_with_any_strides) {
  test_random random = {2};
  for (int i = 0; i < 300; i++) {
    sp_matmul p = {random_real_dtype(&random)};
    p.batch = random_between(&random, 1, 3);
    p.m = random_between(&random, 1, 30);
    p.n = random_between(&random, 1, 40);
    p.k = random_between(&random, 1, 40);
    check_any_layout(&random, p);
  }
}

TEST(products_larger_than_a_block_are_right) {
  test_random random = {3};
  prepared_runs = 0;
  check_each_transposition(&random, (sp_matmul){SP_F32, 1, 103, 70, 401});
  check_each_transposition(&random, (sp_matmul){SP_F32, 1, 27, 421, 370});
  check_product(&random, (sp_matmul){SP_F32, 1, 803, 67, 30}, BY_COLUMN, BY_ROW);
  check_each_transposition(&random, (sp_matmul){SP_F64, 1, 31, 101, 390});
  check_each_transposition(&random, (sp_matmul){SP_BF16, 2, 50, 70, 300});
  check_each_transposition(&random, (sp_matmul){SP_BF16, 1, 31, 130, 801});
  assert_true(prepared_runs >= 12);
}

// Plain loops would be slow here, so the operands are chosen to make each sum a known product.
TEST(products_that_share_their_packing_and_span_several_depths_are_exact) {
  const int64_t sizes[][2] = {{270, 530}, {600, 250}}, k = 1100;
  sp_pool *pool;
  assert_ok(sp_pool_create(3, &pool));
  for (int i = 0; i < 4; i++) {
    int64_t m = sizes[i % 2][0], n = sizes[i % 2][1];
    float *a = malloc((size_t)(m * k + k * n + m * n) * sizeof(float)), *b = a + m * k,
          *c = b + k * n;
    assert_non_null(a);
    sp_matrices left = i < 2 ? (sp_matrices){a, 0, 1, m} : (sp_matrices){a, 0, k, 1};
    // a = (1 + row % 7) * (1 + step % 3) and b = (1 + step % 5) * (1 + column % 11).
    int64_t inner = 0;
    for (int64_t step = 0; step < k; step++) {
      inner += (1 + step % 3) * (1 + step % 5);
      for (int64_t row = 0; row < m; row++)
        a[offset_of(&left, 0, row, step)] = (float)((1 + row % 7) * (1 + step % 3));
      for (int64_t column = 0; column < n; column++)
        b[step * n + column] = (float)((1 + step % 5) * (1 + column % 11));
    }
    assert_ok(sp_run_matmul(&(sp_matmul){SP_F32, 1, m, n, k, left, {b, 0, n, 1}, c}, pool));
    for (int64_t at = 0; at < m * n; at++)
      assert_near(c[at], (double)(inner * (1 + at / n % 7) * (1 + at % n % 11)), 0);
    free(a);
  }
  sp_pool_free(pool);
}

TEST(skinny_products_are_right) {
  test_random random = {4};
  const int64_t sizes[][3] = {{1, 1001, 700}, {700, 1, 1001}, {5, 300, 333}, {300, 10, 500},
                              {200, 300, 10}, {300, 300, 1},  {2, 77, 515},  {77, 3, 515}};
  for (int i = 0; i < SP_LENGTH(sizes); i++)
    check_each_transposition(&random,
                             (sp_matmul){SP_F32, 1, sizes[i][0], sizes[i][1], sizes[i][2]});
}

TEST(long_sums_with_few_results_are_right) {
  test_random random = {5};
  check_each_transposition(&random, (sp_matmul){SP_F32, 1, 1, 1, 100003});
  check_each_transposition(&random, (sp_matmul){SP_F32, 3, 9, 11, 5001});
  check_each_transposition(&random, (sp_matmul){SP_I32, 1, 7, 19, 4099});
}

TEST(batches_of_small_products_are_right) {
  test_random random = {6};
  for (int i = 0; i < 12; i++) check_any_layout(&random, (sp_matmul){SP_F32, 301, 1 + i % 4, 9, 8});
  check_product(&random, (sp_matmul){SP_F32, 40, 7, 33, 20}, BY_ROW, SHARED);
}

TEST(an_empty_sum_is_zero_and_an_empty_result_is_untouched) {
  test_random random = {7};
  for (int empty = 1; empty < 16; empty++)
    check_any_layout(&random, (sp_matmul){random_real_dtype(&random), empty & 1 ? 0 : 2,
                                          empty & 2 ? 0 : 3, empty & 4 ? 0 : 4, empty & 8 ? 0 : 5});
}

TEST(complex_numbers_multiply_without_conjugation) {
  const float complex a[] = {1 + 2 * I, 3 - I}, b[] = {I, 2, 1 + I, -I};
  float complex c[2];
  assert_ok(sp_run_matmul(&(sp_matmul){SP_C64, 1, 1, 2, 2, {a, 0, 2, 1}, {b, 0, 2, 1}, c}, NULL));
  assert_true(c[0] == 2 + 3 * I);
  assert_true(c[1] == 1 + I);
}

TEST(wide_integers_wrap) {
  const int64_t a[] = {INT64_MAX, 3}, b[] = {2, INT64_MIN};
  int64_t c;
  assert_ok(sp_run_matmul(&(sp_matmul){SP_I64, 1, 1, 1, 2, {a, 0, 2, 1}, {b, 0, 1, 1}, &c}, NULL));
  assert_true(c == INT64_MAX - 1);
}

TEST(zero_times_infinity_spoils_only_its_own_result) {
  const float a[] = {0, 1, 1, 1}, b[] = {INFINITY, 2, 3, 4};
  float c[4];
  assert_ok(sp_run_matmul(&(sp_matmul){SP_F32, 1, 2, 2, 2, {a, 0, 2, 1}, {b, 0, 2, 1}, c}, NULL));
  const float want[] = {NAN, 4, INFINITY, 6};
  for (int i = 0; i < 4; i++) assert_near(c[i], want[i], 0);
}

TEST(a_result_may_be_written_with_its_axes_swapped) {
  enum { BATCH = 3, M = 7, N = 2, K = 40 };
  float a[BATCH * M * K], b[BATCH * N * K], dense[BATCH * M * N], swapped[M * BATCH * N];
  for (int i = 0; i < BATCH * M * K; i++) a[i] = (float)(i % 5);
  for (int i = 0; i < BATCH * N * K; i++) b[i] = (float)(i % 7);
  sp_matmul p = {SP_F32, BATCH, M, N, K, {a, (int64_t)M * K, K, 1}, {b, (int64_t)N * K, 1, K},
                 dense};
  assert_ok(sp_run_matmul(&p, NULL));
  p.c = swapped;
  p.c_batch_stride = N;
  p.c_row_stride = (int64_t)BATCH * N;
  assert_ok(sp_run_matmul(&p, NULL));
  for (int i = 0; i < BATCH * M * N; i++)
    assert_near(swapped[(i / N % M * BATCH + i / N / M) * N + i % N], dense[i], 0);
}

// The expected numbers are a TPU's, as reported in jax-ml/jax issue 9973.
TEST(tpu_precision_gives_what_a_tpu_gives) {
  const float a[] = {0.3744f, 0.1656f, 0.4707f, 0.1663f},
              b[] = {0.3946f, 0.1186f, 0.1569f, 0.3145f};
  const float want[] = {0.17405128f, 0.09669876f, 0.21180916f, 0.10805416f};
  float c[4];
  assert_ok(sp_run_matmul(
      &(sp_matmul){SP_F32, 1, 2, 2, 2, {a, 0, 2, 1}, {b, 0, 2, 1}, c, {.rounds = true}}, NULL));
  for (int i = 0; i < 4; i++) assert_near(c[i], want[i], 0);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_ragged_tile_is_right),
      cmocka_unit_test(every_narrow_tile_of_dot_products_is_right),
      cmocka_unit_test(any_real_type_works_with_any_strides),
      cmocka_unit_test(products_larger_than_a_block_are_right),
      cmocka_unit_test(products_that_share_their_packing_and_span_several_depths_are_exact),
      cmocka_unit_test(skinny_products_are_right),
      cmocka_unit_test(long_sums_with_few_results_are_right),
      cmocka_unit_test(batches_of_small_products_are_right),
      cmocka_unit_test(an_empty_sum_is_zero_and_an_empty_result_is_untouched),
      cmocka_unit_test(complex_numbers_multiply_without_conjugation),
      cmocka_unit_test(wide_integers_wrap),
      cmocka_unit_test(a_result_may_be_written_with_its_axes_swapped),
      cmocka_unit_test(tpu_precision_gives_what_a_tpu_gives),
      cmocka_unit_test(zero_times_infinity_spoils_only_its_own_result),
  };
  return cmocka_run_group_tests(tests, start_test_pools, stop_test_pools);
}
