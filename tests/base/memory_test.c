// The memory limit, and where its default comes from.
#include "base/memory.h"

#include <limits.h>
#include <string.h>

#include "base/allowance.h"
#include "base/buffer.h"
#include "base/text.h"
#include "support/files.h"

#define MIB ((size_t)1 << 20)

static int lift_limit(void **state) {
  (void)state;
  sp_set_memory_limit(0);
  return 0;
}

TEST(every_allocator_counts_what_it_holds_and_stops_at_the_limit) {
  size_t before = sp_memory_in_use();
  sp_set_memory_limit(before + 7 * MIB / 2);
  sp_arena arena = {0};
  sp_text text = {0};
  char *zeros = sp_arena_alloc(&arena, 1, MIB);
  void *buffer = sp_buffer_alloc(MIB);
  sp_text_append(&text, zeros, MIB);
  assert_true(zeros && buffer && !text.failed);
  assert_in_range(sp_memory_in_use() - before, 3 * MIB, 3 * MIB + MIB / 16);

  assert_null(sp_arena_alloc(&arena, 1, MIB));
  assert_null(sp_buffer_alloc(MIB));
  assert_fails(sp_out_of_memory(), SP_RESOURCE_EXHAUSTED, "1 MiB more, with 3");
  sp_text_append(&text, zeros, MIB);
  assert_fails(sp_text_check(&text), SP_RESOURCE_EXHAUSTED, "raise it with --memory-limit");

  sp_arena_free(&arena);
  sp_buffer_free(buffer);
  sp_text_free(&text);
  assert_int_equal(sp_memory_in_use(), before);
}

TEST(a_refusal_is_told_once) {
  assert_null(sp_memory_alloc(SIZE_MAX / 4));
  assert_fails(sp_out_of_memory_for("x"), SP_RESOURCE_EXHAUSTED, "for x: 4 EiB more");
  assert_string_equal(sp_status_message(sp_out_of_memory()), "out of memory");
}

TEST(kept_buffers_make_way_for_another_size) {
  sp_set_memory_limit(sp_memory_in_use() + 10 * MIB);
  for (size_t size = 6 * MIB; size <= 9 * MIB; size += MIB) {
    void *buffer = sp_buffer_alloc(size);
    assert_non_null(buffer);
    sp_buffer_free(buffer);
    assert_int_equal(sp_buffer_kept_bytes(), size);
  }
  sp_buffer_trim();
}

TEST(only_small_requests_may_pass_the_limit_and_not_by_much) {
  size_t before = sp_memory_in_use(), taken = 32 * MIB - before;
  sp_set_memory_limit(32 * MIB);
  assert_true(sp_memory_charge(taken));
  assert_false(sp_memory_charge(8192));
  while (sp_memory_charge(1024)) taken += 1024;
  assert_int_equal(before + taken, 33 * MIB);
  sp_memory_refund(taken);
}

static size_t cgroup_memory(const char *membership, size_t swap) {
  const char *path = write_scratch("cgroup", (sp_bytes){membership, strlen(membership)});
  return sp_cgroup_memory(path, scratch_path("fs"), swap);
}

TEST(the_tightest_cgroup_decides) {
  assert_int_equal(cgroup_memory("0::/jobs/7\n", 0), SIZE_MAX);
  write_scratch("fs/jobs/7/memory.max", BYTES("max\n"));
  write_scratch("fs/jobs/memory.max", BYTES("5000\n"));
  write_scratch("fs/memory.max", BYTES("9000\n"));
  assert_int_equal(cgroup_memory("0::/jobs/7\n", 0), 5000);
  assert_int_equal(cgroup_memory("0::/jobs/7\n", 300), 5300);
  write_scratch("fs/jobs/7/memory.swap.max", BYTES("0\n"));
  assert_int_equal(cgroup_memory("0::/jobs/7\n", 300), 5000);
  assert_int_equal(cgroup_memory("0::/outside/the/container\n", 0), 9000);

  const char *first_version = "5:cpu:/a\n4:memory:/b\n0::/jobs\n";
  write_scratch("fs/memory/memory.limit_in_bytes", BYTES("9223372036854771712\n"));
  write_scratch("fs/memory/b/memory.limit_in_bytes", BYTES("2000\n"));
  write_scratch("fs/memory/b/memory.memsw.limit_in_bytes", BYTES("2100\n"));
  assert_int_equal(cgroup_memory(first_version, 0), 2000);
  assert_int_equal(cgroup_memory(first_version, 300), 2100);
}

static int cgroup_cpus(const char *membership) {
  const char *path = write_scratch("cgroup", (sp_bytes){membership, strlen(membership)});
  return sp_cgroup_cpus(path, scratch_path("fs"));
}

TEST(the_tightest_quota_decides_and_is_rounded_up) {
  assert_int_equal(cgroup_cpus("0::/jobs/7\n"), INT_MAX);
  write_scratch("fs/jobs/7/cpu.max", BYTES("max 100000\n"));
  write_scratch("fs/jobs/cpu.max", BYTES("125000 50000\n"));
  write_scratch("fs/cpu.max", BYTES("800000 100000\n"));
  assert_int_equal(cgroup_cpus("0::/jobs/7\n"), 3);
  assert_int_equal(cgroup_cpus("0::/outside/the/container\n"), 8);
  assert_int_equal(cgroup_cpus(""), 8);

  write_scratch("fs/cpu/cpu.cfs_quota_us", BYTES("-1\n"));
  write_scratch("fs/cpu/b/cpu.cfs_quota_us", BYTES("50000\n"));
  write_scratch("fs/cpu/b/cpu.cfs_period_us", BYTES("10000\n"));
  assert_int_equal(cgroup_cpus("0::/jobs\n5:cpuset:/a\n4:cpuacct,cpu:/b\n"), 5);
  assert_int_equal(cgroup_cpus("5:cpuset:/b\n4:cpu,cpuacct:/a\n0::/jobs\n"), INT_MAX);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_teardown(every_allocator_counts_what_it_holds_and_stops_at_the_limit,
                                lift_limit),
      cmocka_unit_test(a_refusal_is_told_once),
      cmocka_unit_test_teardown(kept_buffers_make_way_for_another_size, lift_limit),
      cmocka_unit_test_teardown(only_small_requests_may_pass_the_limit_and_not_by_much, lift_limit),
      cmocka_unit_test(the_tightest_cgroup_decides),
      cmocka_unit_test(the_tightest_quota_decides_and_is_rounded_up),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
