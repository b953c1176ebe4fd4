#include "kernels/copy.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "support/testing.h"

// A box inside a buffer that has no room to spare at either end.
typedef struct {
  int64_t strides[SP_MAX_RANK];
  int64_t origin, elements;
} layout;

static bool one_in(test_random *random, int odds) { return random_between(random, 1, odds) == 1; }

static layout random_layout(test_random *random, const sp_type *box, bool source) {
  int order[SP_MAX_RANK] = {0};
  for (int i = 0; i < box->rank; i++) order[i] = i;
  if (one_in(random, source ? 2 : 5))
    for (int i = 1; i < box->rank; i++) {
      int other = (int)random_between(random, 0, i);
      order[i] = order[other];
      order[other] = i;
    }
  layout result = {.elements = 1};
  int64_t stride = 1;
  for (int i = box->rank - 1; i >= 0; i--) {
    int axis = order[i];
    if (source && one_in(random, 6)) continue;
    if (one_in(random, 6)) stride += random_between(random, 1, 3);
    bool reversed = source && one_in(random, 8);
    int64_t reach = stride * sp_max_i64(box->dims[axis] - 1, 0);
    result.strides[axis] = reversed ? -stride : stride;
    result.origin += reversed ? reach : 0;
    result.elements += reach;
    stride += reach;
  }
  return result;
}

static char *random_bytes(test_random *random, size_t size) {
  char *bytes = malloc(size);
  assert_non_null(bytes);
  for (size_t at = 0; at < size; at += 8) {
    uint64_t bits = random_bits(random);
    memcpy(bytes + at, &bits, size - at < 8 ? size - at : 8);
  }
  return bytes;
}

static void check_copy(test_random *random, const sp_type *box, sp_pool *pool) {
  layout to = random_layout(random, box, false), from = random_layout(random, box, true);
  int64_t size = (int64_t)sp_dtype_size(box->dtype);
  size_t bytes = (size_t)(to.elements * size);
  char *source = random_bytes(random, (size_t)(from.elements * size));
  char *got = random_bytes(random, bytes), *want = malloc(bytes);
  assert_non_null(want);
  memcpy(want, got, bytes);
  for (int64_t i = sp_type_elements(box) - 1; i >= 0; i--) {
    int64_t rest = i, write = to.origin, read = from.origin;
    for (int axis = box->rank - 1; axis >= 0; rest /= box->dims[axis--]) {
      write += rest % box->dims[axis] * to.strides[axis];
      read += rest % box->dims[axis] * from.strides[axis];
    }
    memcpy(want + write * size, source + read * size, (size_t)size);
  }
  sp_copy_strided(box, got + to.origin * size, to.strides, source + from.origin * size,
                  from.strides, pool);
  if (memcmp(got, want, bytes) != 0) fail_msg("wrong copy of %s", sp_type_text(box).text);
  free(source);
  free(got);
  free(want);
}

static sp_dtype random_dtype(test_random *random) {
  static const sp_dtype dtypes[] = {SP_U8, SP_BF16, SP_F32, SP_F32, SP_C64, SP_STRING};
  return dtypes[random_between(random, 0, SP_LENGTH(dtypes) - 1)];
}

TEST(copies_exactly_the_box_between_any_layouts) {
  test_random random = {1};
  for (int trial = 0; trial < 4000; trial++) {
    sp_type box = {random_dtype(&random), (int)random_between(&random, 0, 5)};
    int64_t room = 4000;
    for (int axis = 0; axis < box.rank; axis++) {
      int64_t longest = one_in(&random, 2) ? 5 : one_in(&random, 4) ? 600 : 40;
      box.dims[axis] = random_between(&random, !one_in(&random, 20), sp_min_i64(longest, room));
      room /= sp_max_i64(box.dims[axis], 1);
    }
    check_copy(&random, &box, NULL);
  }
}

TEST(copies_boxes_of_the_highest_rank) {
  test_random random = {2};
  for (int trial = 0; trial < 20; trial++)
    check_copy(&random, &SP_TYPE(SP_F32, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2), NULL);
}

TEST(threads_share_a_large_copy) {
  const sp_type boxes[] = {SP_TYPE(SP_F32, 140001), SP_TYPE(SP_F32, 301, 333),
                           SP_TYPE(SP_F64, 2, 3, 9001), SP_TYPE(SP_STRING, 7, 6, 5, 9, 8, 7)};
  test_random random = {3};
  sp_pool *pool;
  assert_ok(sp_pool_create(3, &pool));
  for (int trial = 0; trial < 24; trial++)
    check_copy(&random, &boxes[trial % SP_LENGTH(boxes)], pool);
  sp_pool_free(pool);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(copies_exactly_the_box_between_any_layouts),
      cmocka_unit_test(copies_boxes_of_the_highest_rank),
      cmocka_unit_test(threads_share_a_large_copy),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
