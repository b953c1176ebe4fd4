#include "kernels/sparse/sparse.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "support/options.h"

typedef struct {
  sp_matmul product;
  test_operand a, b;
  test_options options;
} sparse_case;

static void clear_most(test_random *random, test_operand *x, int64_t count) {
  int64_t one_in = random_between(random, 4, 40);
  for (int64_t i = 0; i < count; i++)
    if (random_between(random, 1, one_in) > 1) ((float *)x->data)[i] = i % 2 ? 0.0f : -0.0f;
}

static sp_matrices laid_out(test_random *random, const void *data, int64_t rows, int64_t columns) {
  return random_between(random, 0, 1) ? (sp_matrices){data, 0, columns, 1}
                                      : (sp_matrices){data, 0, 1, rows};
}

static void make_case(test_random *random, int64_t m, int64_t n, int64_t k, bool b_is_sparse,
                      sparse_case *out) {
  draw_options(random, SP_F32, m * n, n, &out->options);
  out->options.options.rounds = false;
  out->a = random_operand(random, SP_F32, m * k);
  out->b = random_operand(random, SP_F32, k * n);
  clear_most(random, b_is_sparse ? &out->b : &out->a, k * (b_is_sparse ? n : m));
  out->product = (sp_matmul){
      SP_F32, 1, m, n, k, laid_out(random, out->a.data, m, k), .options = out->options.options};
  out->product.b = laid_out(random, out->b.data, k, n);
}

static void free_case(sparse_case *c) {
  free_operand(c->a);
  free_operand(c->b);
  free_options(&c->options);
}

static bool skips_zeros(const sp_matmul *product) {
  sp_matrix_plan plan;
  sp_start_matrix_plan(sp_block_kernels_for(SP_F32), product, &plan);
  return sp_choose_sparse_product(&plan, &(sp_sparse_product){0});
}

static void assert_same_as_dense(sp_matmul product, int threads) {
  int64_t count = product.m * product.n;
  float *got = malloc((size_t)count * sizeof *got), *want = malloc((size_t)count * sizeof *want);
  sp_pool *pool;
  assert_ok(sp_pool_create(threads, &pool));
  product.c = got;
  assert_ok(sp_run_matmul(&product, pool));
  product.c = want;
  product.options.settings.disabled = SP_OPT_ZEROS;
  assert_false(skips_zeros(&product));
  assert_ok(sp_run_matmul(&product, pool));
  for (int64_t i = 0; i < count; i++) assert_near(got[i], want[i], 0);
  sp_pool_free(pool);
  free(got);
  free(want);
}

TEST(skipping_zeros_changes_no_result) {
  test_random random = {1};
  int skipped = 0, rounds = 24;
  for (int i = 0; i < rounds; i++) {
    int64_t k = i % 6 ? random_between(&random, 64, 450) : random_between(&random, 1024, 1200);
    int64_t wide = i % 4 ? random_between(&random, 120, 340) : 128;
    int64_t tall = (1 << 22) / (k * wide) + random_between(&random, 30, 70);
    bool swapped = i % 3 == 0;
    sparse_case c;
    make_case(&random, swapped ? wide : tall, swapped ? tall : wide, k, swapped, &c);
    int64_t bytes = i % 3 == 1 ? sp_matmul_prepared_bytes(&c.product) : 0;
    void *prepared = bytes ? sp_buffer_alloc((size_t)bytes) : NULL;
    if (prepared) assert_ok(sp_prepare_matmul(&c.product, prepared, NULL));
    c.product.options.prepared = prepared;
    skipped += skips_zeros(&c.product);
    assert_same_as_dense(c.product, 1 + i % 5);
    sp_buffer_free(prepared);
    free_case(&c);
  }
  assert_true(skipped > rounds * 3 / 4);
}

TEST(zero_times_infinity_is_still_nan) {
  test_random random = {2};
  for (int i = 0; i < 4; i++) {
    sparse_case c;
    make_case(&random, 256, 256, 130, i % 2, &c);
    c.product.options.epilogue = NULL;
    float *dense = i % 2 ? c.a.data : c.b.data, *sparse = i % 2 ? c.b.data : c.a.data;
    (i < 2 ? dense : sparse)[random_between(&random, 0, 130 * 130 - 1)] = i < 2 ? -INFINITY : NAN;
    assert_true(skips_zeros(&c.product));
    assert_same_as_dense(c.product, 2);
    free_case(&c);
  }
}

TEST(operands_without_zeros_stay_dense) {
  test_random random = {3};
  test_operand x = random_operand(&random, SP_F32, 256L * 256);
  assert_false(skips_zeros(
      &(sp_matmul){SP_F32, 1, 256, 256, 256, {x.data, 0, 256, 1}, {x.data, 0, 256, 1}}));
  free_operand(x);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(operands_without_zeros_stay_dense),
      cmocka_unit_test(skipping_zeros_changes_no_result),
      cmocka_unit_test(zero_times_infinity_is_still_nan),
  };
  // The portable kernels never skip zeros.
  if (sp_active_isa() == SP_ISA_PORTABLE) cmocka_set_test_filter("operands_without*");
  return cmocka_run_group_tests(tests, NULL, NULL);
}
