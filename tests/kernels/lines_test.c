// Kernels that search, sort, scan, index and generate, at sizes that span batches and tasks.
#include "kernels/indexing.h"
#include "kernels/lines.h"
#include "kernels/philox.h"
#include "support/programs.h"

static sp_pool *pool;
static test_random numbers = {7};

static const sp_dtype reals[] = {SP_I8,  SP_U8,  SP_I16, SP_U16,  SP_I32, SP_U32,
                                 SP_I64, SP_U64, SP_F16, SP_BF16, SP_F32, SP_F64};

static const sp_lines shapes[] = {
    {0, 1, 1, 1}, {0, 90, 600, 1}, {0, 3000, 9, 1}, {0, 3, 50, 300}, {0, 700, 11, 3}};

static sp_tensor *random_lines(const sp_lines *lines) {
  sp_tensor *x = random_tensor(
      &numbers, &SP_TYPE(lines->dtype, lines->outer, lines->length, lines->inner), 1000);
  if (!sp_dtype_in(lines->dtype, SP_UNSIGNED)) return x;
  // With a high bit, which must not act as a sign.
  size_t size = sp_dtype_size(lines->dtype);
  for (size_t at = size - 1, bytes = sp_type_bytes(&x->type); at < bytes; at += 3 * size)
    sp_store_int(lines->dtype, INT64_MIN >> (64 - 8 * size), (char *)x->data + at + 1 - size);
  return x;
}

static sp_tensor *blank(sp_dtype dtype, int64_t count) {
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_create(&SP_TYPE(dtype, count), &tensor));
  return tensor;
}

// Where element `position` of that line is.
static int64_t place(const sp_lines *lines, int64_t line, int64_t position) {
  return (line / lines->inner * lines->length + position) * lines->inner + line % lines->inner;
}

typedef void check(const sp_lines *lines, const sp_tensor *x, bool flag);

static void for_each_case(check *run) {
  for (int d = 0; d < SP_LENGTH(reals); d++) {
    for (int s = 0; s < SP_LENGTH(shapes); s++) {
      sp_lines lines = shapes[s];
      lines.dtype = reals[d];
      sp_tensor *x = random_lines(&lines);
      run(&lines, x, false);
      run(&lines, x, true);
      sp_tensor_release(x);
    }
  }
}

static void check_argreduce(const sp_lines *lines, const sp_tensor *x, bool smallest) {
  sp_tensor *got = blank(SP_I32, lines->outer * lines->inner);
  sp_run_argreduce(lines, smallest, x->data, SP_I32, got->data, pool);
  double sign = smallest ? -1 : 1;
  for (int64_t line = 0; line < lines->outer * lines->inner; line++) {
    int64_t want = 0;
    for (int64_t i = 1; i < lines->length; i++)
      if (sign * sp_tensor_real(x, place(lines, line, i)) >
          sign * sp_tensor_real(x, place(lines, line, want)))
        want = i;
    assert_int_equal(sp_tensor_int(got, line), want);
  }
  sp_tensor_release(got);
}

TEST(argreduce_finds_the_first_extreme_of_every_real_type) { for_each_case(check_argreduce); }

// Indices in range that put (value, index) pairs in strict order are the one stable sort.
static void check_argsort(const sp_lines *lines, const sp_tensor *x, bool descending) {
  if (lines->inner > 1) return;
  sp_tensor *got = blank(SP_I32, lines->outer * lines->length);
  assert_ok(sp_run_argsort(lines, descending, x->data, got->data, pool));
  for (int64_t line = 0; line < lines->outer; line++) {
    const int32_t *order = (int32_t *)got->data + line * lines->length;
    for (int64_t i = 0; i < lines->length; i++) {
      assert_in_range(order[i], 0, lines->length - 1);
      if (!i) continue;
      double a = sp_tensor_real(x, place(lines, line, order[i - 1]));
      double b = sp_tensor_real(x, place(lines, line, order[i]));
      assert_true(a == b ? order[i - 1] < order[i] : (a > b) == descending);
    }
  }
  sp_tensor_release(got);
}

TEST(argsort_is_stable_for_every_real_type) { for_each_case(check_argsort); }

static void check_scan(const sp_lines *lines, const sp_tensor *x, bool backwards) {
  bool sums = sp_dtype_size(lines->dtype) >= 4 && !sp_dtype_in(lines->dtype, SP_UNSIGNED);
  sp_tensor *got = blank(lines->dtype, sp_type_elements(&x->type));
  sp_run_scan(lines, sums ? SP_FN_ADD : SP_FN_MAX, backwards, x->data, got->data, pool);
  for (int64_t line = 0; line < lines->outer * lines->inner; line++) {
    double want = 0;
    for (int64_t i = 0; i < lines->length; i++) {
      int64_t at = place(lines, line, backwards ? lines->length - 1 - i : i);
      double next = sp_tensor_real(x, at);
      want = sums ? want + next : i && want > next ? want : next;
      assert_true(sp_tensor_real(got, at) == want);
    }
  }
  sp_tensor_release(got);
}

TEST(scan_carries_along_each_line) { for_each_case(check_scan); }

TEST(iota_numbers_each_line) {
  for (int s = 0; s < SP_LENGTH(shapes); s++) {
    sp_lines lines = shapes[s];
    lines.dtype = SP_F32;
    sp_tensor *got = blank(SP_F32, lines.outer * lines.length * lines.inner);
    sp_run_iota(&lines, got->data, pool);
    for (int64_t i = 0; i < got->type.dims[0]; i++)
      assert_int_equal(sp_tensor_real(got, i), i / lines.inner % lines.length);
    sp_tensor_release(got);
  }
}

TEST(gather_serves_each_batch_from_its_own_points) {
  enum { BATCH = 2, OUTER = 30, ROWS = 20 };
  static const int64_t point_counts[] = {7, 600}, widths[] = {1, 2, 4, 8, 16, 21};
  for (int c = 0; c < SP_LENGTH(point_counts) * SP_LENGTH(widths); c++) {
    int64_t points = point_counts[c % 2], width = widths[c / 2], count = points * BATCH * OUTER;
    sp_tensor *x = random_tensor(&numbers, &SP_TYPE(SP_U8, BATCH, OUTER, ROWS, width), 255);
    sp_tensor *indices = random_tensor(&numbers, &SP_TYPE(SP_I16, BATCH, points), ROWS + 2);
    sp_tensor *got = blank(SP_U8, count * width);
    sp_points list = {SP_I16, indices->data, points, 1, (int64_t[]){ROWS}};
    sp_run_gather(&(sp_gathering){BATCH, OUTER, width, list, x->data, got->data}, pool);
    for (int64_t i = 0; i < count; i++) {
      int64_t table = i / points,
              index = sp_tensor_int(indices, table / OUTER * points + i % points);
      int64_t row = table * ROWS + sp_clamp_i64(index, 0, ROWS - 1);
      assert_memory_equal((char *)got->data + i * width, (char *)x->data + row * width, width);
    }
    sp_tensor_release_all((sp_tensor *[]){x, indices, got}, 3);
  }
}

TEST(scatter_keeps_the_order_of_updates_on_a_pool) {
  enum { ROWS = 50, WIDTH = 40, POINTS = 3000 };
  sp_tensor *indices = random_tensor(&numbers, &SP_TYPE(SP_I32, POINTS), ROWS + 5);
  static float updates[POINTS][WIDTH], got[ROWS][WIDTH], want[ROWS][WIDTH];
  for (int i = 0; i < POINTS; i++) {
    int64_t row = sp_tensor_int(indices, i);
    for (int j = 0; j < WIDTH; j++) {
      updates[i][j] = random_float(&numbers) / 3;
      if (row >= 0 && row < ROWS) want[row][j] += updates[i][j];
    }
  }
  sp_points points = {SP_I32, indices->data, POINTS, 1, (int64_t[]){ROWS}};
  sp_run_scatter(&(sp_scattering){SP_F32, SP_FN_ADD, WIDTH, points, updates, got}, pool);
  assert_memory_equal(got, want, sizeof want);
  sp_tensor_release(indices);
}

// Random123's known answers. Each is placed deep in a stream, whose counter must carry to reach it.
TEST(philox_gives_the_published_words) {
  static const struct {
    uint64_t key, low, high;
    uint32_t words[4];
  } answers[] = {
      {0, 0, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      {UINT64_MAX, UINT64_MAX, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      {0x299f31d0a4093822,
       0x85a308d3243f6a88,
       0x0370734413198a2e,
       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
  };
  enum { BLOCKS = 9001 };
  static uint32_t words[BLOCKS][4];
  for (int i = 0; i < SP_LENGTH(answers); i++) {
    for (uint64_t before = 0; before < BLOCKS; before += 1500) {
      sp_philox_stream stream = {answers[i].key, answers[i].low - before,
                                 answers[i].high - (answers[i].low < before), &words[0][0]};
      sp_run_philox(&stream, BLOCKS, pool);
      assert_memory_equal(words[before], answers[i].words, sizeof answers[i].words);
    }
  }
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(argreduce_finds_the_first_extreme_of_every_real_type),
      cmocka_unit_test(argsort_is_stable_for_every_real_type),
      cmocka_unit_test(scan_carries_along_each_line),
      cmocka_unit_test(iota_numbers_each_line),
      cmocka_unit_test(gather_serves_each_batch_from_its_own_points),
      cmocka_unit_test(scatter_keeps_the_order_of_updates_on_a_pool),
      cmocka_unit_test(philox_gives_the_published_words),
  };
  assert_ok(sp_pool_create(3, &pool));
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  sp_pool_free(pool);
  return failures;
}
