#include "io/mapping.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "io/bundle.h"
#include "io/bundle_write.h"
#include "support/files.h"

enum { COUNT = 300000, SIZE = COUNT * sizeof(int32_t) };

static sp_bytes counting_from(int32_t first) {
  int32_t *numbers = SP_NEW(test_arena(), int32_t, COUNT);
  assert_non_null(numbers);
  for (int i = 0; i < COUNT; i++) numbers[i] = first + i;
  return (sp_bytes){(const char *)numbers, SIZE};
}

static sp_bytes content_of(sp_mapping *mapping) {
  return (sp_bytes){sp_mapping_bytes(mapping, 0, SIZE), SIZE};
}

// Skips the test on a file system that softpod does not map.
static sp_mapping *map_new_file(const char *name, sp_file *file) {
  assert_ok(sp_file_open(write_scratch(name, counting_from(0)), file));
  sp_mapping *mapping = sp_map_file(file);
  if (mapping) return mapping;
  sp_file_close(file);
  skip();
  return NULL;
}

static void overwrite(const char *path, int flags, sp_bytes content) {
  int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags);
  assert_int_equal(write(descriptor, content.data, content.size), content.size);
  close(descriptor);
}

typedef struct {
  sp_bytes got, want;
  atomic_bool done, differed;
} reader;

static void *keep_reading(void *argument) {
  reader *r = argument;
  while (!r->done) r->differed |= !sp_bytes_equal(r->got, r->want);
  return NULL;
}

TEST(a_reader_never_sees_the_file_being_overwritten_or_truncated) {
  for (int truncates = 0; truncates < 2; truncates++) {
    int64_t losses = sp_mapping_losses();
    sp_file file;
    sp_mapping *mapping = map_new_file("changing", &file);
    sp_file_close(&file);
    reader r = {content_of(mapping), counting_from(0)};
    pthread_t thread;
    assert_ok(sp_thread_start("reader", keep_reading, &r, &thread));
    overwrite(file.path, truncates ? O_TRUNC : 0, truncates ? BYTES("x") : counting_from(7));
    r.done = true;
    pthread_join(thread, NULL);
    assert_false(r.differed);
    assert_bytes_equal(r.got, r.want);
    sp_mapping_release(mapping);
    assert_int_equal(sp_mapping_losses(), losses);
  }
}

TEST(a_mapping_is_shared_until_its_file_changes) {
  sp_file file;
  sp_mapping *first = map_new_file("shared", &file), *second = sp_map_file(&file);
  assert_ptr_equal(first, second);
  overwrite(file.path, 0, counting_from(7));
  sp_mapping *third = sp_map_file(&file);
  sp_mapping_release(first);
  assert_bytes_equal(content_of(second), counting_from(0));
  assert_bytes_equal(content_of(third), counting_from(7));
  sp_mapping_release(second);
  sp_mapping_release(third);
  sp_file_close(&file);
}

TEST(a_file_that_is_open_for_writing_is_not_mapped) {
  sp_file file;
  assert_ok(sp_file_open(write_scratch("busy", counting_from(0)), &file));
  int writer = open(file.path, O_WRONLY | O_CLOEXEC);
  assert_null(sp_map_file(&file));
  close(writer);
  sp_file_close(&file);
}

// The test's descriptor shares the lease, so it can end it as the kernel does after waiting.
TEST(a_change_after_the_lease_has_expired_is_counted_and_does_not_crash) {
  for (int truncates = 0; truncates < 2; truncates++) {
    int64_t losses = sp_mapping_losses();
    sp_file file;
    sp_mapping *mapping = map_new_file("expired", &file);
    sp_bytes got = content_of(mapping);
    assert_int_equal(fcntl(file.descriptor, F_SETLEASE, F_UNLCK), 0);
    overwrite(file.path, truncates ? O_TRUNC : 0, BYTES("changed"));
    (void)*(const volatile char *)&got.data[SIZE - 1];
    sp_mapping_release(mapping);
    assert_true(sp_mapping_losses() > losses);
    sp_file_close(&file);
  }
}

// The keys are stored in order, so the one byte of "b" leaves "c" misaligned.
static const char *write_checkpoint(const char *name, int32_t first) {
  sp_tensor *numbers, *byte;
  assert_ok(sp_tensor_create_from(&SP_TYPE(SP_I32, COUNT), counting_from(first).data, &numbers));
  assert_ok(sp_tensor_create_from(&SP_SCALAR(SP_U8), "x", &byte));
  sp_saved_tensor saved[] = {{BYTES("a"), .tensor = numbers},
                             {BYTES("b"), .tensor = byte},
                             {BYTES("c"), .tensor = numbers}};
  const char *prefix = scratch_path(name);
  assert_ok(sp_bundle_write(prefix, saved, 3, NULL));
  sp_tensor_release(numbers);
  sp_tensor_release(byte);
  return prefix;
}

static sp_status *read_mapped(const char *prefix, sp_bytes key, sp_tensor **out) {
  sp_bundle *bundle;
  assert_ok(sp_bundle_open(prefix, &bundle));
  sp_bundle_allow_mapping(bundle);
  sp_status *status = sp_bundle_read(bundle, key, BYTES(""), out);
  sp_bundle_close(bundle);
  return status;
}

TEST(tensors_are_aligned_and_outlive_a_save_over_their_checkpoint) {
  sp_tensor *tensors[2];
  const char *prefix = write_checkpoint("replaced", 0);
  assert_ok(read_mapped(prefix, BYTES("a"), &tensors[0]));
  assert_ok(read_mapped(prefix, BYTES("c"), &tensors[1]));
  write_checkpoint("replaced", 7);
  for (int i = 0; i < 2; i++) {
    assert_int_equal((uintptr_t)tensors[i]->data % sizeof(int32_t), 0);
    assert_bytes_equal(((sp_bytes){tensors[i]->data, SIZE}), counting_from(0));
  }
  sp_tensor_release_all(tensors, 2);
}

TEST(a_mapped_tensor_is_checked_against_its_checksum) {
  const char *prefix = write_checkpoint("corrupt", 0);
  const char *data = sp_bundle_shard_path(prefix, 0, 1, test_arena());
  overwrite(data, 0, with_flipped_bit(file_content(data), SIZE - 1));
  sp_tensor *tensor;
  assert_fails(read_mapped(prefix, BYTES("a"), &tensor), SP_DATA_LOSS, "checksum");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      // First, because cmocka puts its own handler for SIGBUS back before each test.
      cmocka_unit_test(a_change_after_the_lease_has_expired_is_counted_and_does_not_crash),
      cmocka_unit_test(a_reader_never_sees_the_file_being_overwritten_or_truncated),
      cmocka_unit_test(a_mapping_is_shared_until_its_file_changes),
      cmocka_unit_test(a_file_that_is_open_for_writing_is_not_mapped),
      cmocka_unit_test(tensors_are_aligned_and_outlive_a_save_over_their_checkpoint),
      cmocka_unit_test(a_mapped_tensor_is_checked_against_its_checksum),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
