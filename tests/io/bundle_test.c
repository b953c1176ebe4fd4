#include "io/bundle.h"

#include <snappy-c.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "io/crc32c.h"
#include "io/table.h"
#include "proto/bundle.pb-c.h"
#include "proto/decode.h"
#include "support/files.h"
#include "support/samples.h"

#define WHOLE FIXTURE("checkpoints/whole")
#define SLICED FIXTURE("checkpoints/sliced")

// The tensor lives until the process ends.
static sp_tensor *read_tensor(const char *prefix, const char *key, const char *slice) {
  sp_bundle *bundle;
  sp_tensor *tensor;
  assert_ok(sp_bundle_open(prefix, &bundle));
  assert_ok(sp_bundle_read(bundle, sp_bytes_of(key), sp_bytes_of(slice), &tensor));
  sp_bundle_close(bundle);
  assert_true(sp_arena_hold_tensor(test_arena(), tensor));
  return tensor;
}

static sp_status *try_read(const char *prefix, const char *key, const char *slice) {
  sp_bundle *bundle;
  sp_tensor *tensor = NULL;
  SP_TRY(sp_bundle_open(prefix, &bundle));
  sp_status *status = sp_bundle_read(bundle, sp_bytes_of(key), sp_bytes_of(slice), &tensor);
  sp_tensor_release(tensor);
  sp_bundle_close(bundle);
  return status;
}

// ---- Checkpoints as TensorFlow wrote them ----

TEST(tensors_of_every_type_have_their_values) {
  sp_tensor *tensor;
  for (sp_dtype dtype = 0; dtype < (sp_dtype)SP_DTYPE_LIMIT; dtype++) {
    if (!sp_dtype_in(dtype, SP_PLAIN | SP_STRINGS)) continue;
    tensor = read_tensor(WHOLE, sp_dtype_name(dtype), "");
    assert_is_sample(tensor, dtype, -1);
  }
  tensor = read_tensor(WHOLE, "scalar", "");
  assert_true(tensor->type.rank == 0 && sp_tensor_real(tensor, 0) == 2.5);
  tensor = read_tensor(WHOLE, "empty", "");
  assert_true(sp_same_type(&tensor->type, &SP_TYPE(SP_F32, 0, 3)));
  assert_fails(try_read(WHOLE, "complex128", ""), SP_UNIMPLEMENTED, "complex128");
}

TEST(a_key_has_the_type_of_the_whole_tensor) {
  sp_bundle *bundle;
  sp_type type;
  assert_ok(sp_bundle_open(SLICED, &bundle));
  assert_ok(sp_bundle_type(bundle, BYTES("grid"), &type));
  assert_true(sp_same_type(&type, &SP_TYPE(SP_I16, 70, 3, 2)));
  assert_fails(sp_bundle_type(bundle, BYTES("gri"), &type), SP_NOT_FOUND, "'gri' from " SLICED);
  assert_fails(sp_bundle_type(bundle, BYTES(""), &type), SP_NOT_FOUND, "no such tensor");
  sp_bundle_close(bundle);
}

TEST(any_box_is_assembled_from_slices_in_several_files) {
  const int64_t dims[] = {70, 3, 2};
  test_random random = {1};
  for (int round = 0; round < 300; round++) {
    int64_t start[3], size[3];
    const char *text = "70 3 2";
    for (int axis = 0; axis < 3; axis++) {
      bool all = random_between(&random, 0, 2) == 0;
      start[axis] = all ? 0 : random_between(&random, 0, dims[axis] - 1);
      size[axis] = all ? dims[axis] : random_between(&random, 1, dims[axis] - start[axis]);
      text = sp_arena_format(test_arena(), all ? "%s%c-" : "%s%c%d,%d", text, axis ? ':' : ' ',
                             (int)start[axis], (int)size[axis]);
    }
    sp_tensor *tensor = read_tensor(SLICED, "grid", text);
    assert_true(sp_same_type(&tensor->type, &SP_TYPE(SP_I16, size[0], size[1], size[2])));
    const int16_t *next = tensor->data;
    for (int64_t i = start[0]; i < start[0] + size[0]; i++)
      for (int64_t j = start[1]; j < start[1] + size[1]; j++)
        for (int64_t k = start[2]; k < start[2] + size[2]; k++)
          assert_int_equal(*next++, (i * 3 + j) * 2 + k);
  }
}

TEST(sliced_strings_are_joined_and_whole_tensors_are_sliced) {
  sp_tensor *tensor = read_tensor(SLICED, "words", "");
  for (int i = 0; i < SAMPLE_STRING_COUNT; i++)
    assert_bytes_equal(((sp_bytes *)tensor->data)[i], sample_string(i));
  tensor = read_tensor(WHOLE, "int32", "2 3 -:1,2");
  assert_memory_equal(tensor->data, ((int32_t[]){2, 3, 5, 6}), sizeof(int32_t[4]));
}

TEST(only_the_saved_part_of_a_tensor_can_be_read) {
  sp_tensor *tensor = read_tensor(SLICED, "partial", "10000 9000,2");
  assert_memory_equal(tensor->data, ((int16_t[]){7, 8}), sizeof(int16_t[2]));
  assert_fails(try_read(SLICED, "partial", "10000 9000,3"), SP_NOT_FOUND, "only part");
}

TEST(a_wrong_slice_is_refused) {
  static const char *const cases[][2] = {
      {"3 2 -:-", "slice of int32[3,2], but the checkpoint holds int32[2,3]"},
      {"2 3 -:2,2", "beyond axis 1"},
      {"2 3 99999999999999999999,1:-", "beyond axis 0"},
      {"2 3 -", "expected sizes"},
      {"2 3 -:-:-", "expected sizes"},
      {"2 3 -1,1:-", "expected sizes"},
      {"rows", "expected sizes"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(try_read(WHOLE, "int32", cases[i][0]), SP_INVALID_ARGUMENT, cases[i][1]);
}

TEST(a_checkpoint_may_be_named_by_any_of_its_files) {
  assert_ok(try_read(SLICED ".index", "grid", ""));
  assert_ok(try_read(SLICED ".data-00001-of-00002", "grid", ""));
}

TEST(what_is_no_checkpoint_is_explained) {
  sp_bundle *bundle;
  assert_fails(sp_bundle_open(WHOLE "-1", &bundle), SP_NOT_FOUND, "whole-1.index");
  assert_fails(sp_bundle_open(FIXTURE("checkpoints"), &bundle), SP_NOT_FOUND, "is a folder");
  assert_fails(sp_bundle_open(FIXTURE("checkpoints/v1.ckpt"), &bundle), SP_UNIMPLEMENTED, "V1");
  assert_fails(sp_bundle_open(write_scratch("empty.index", BYTES("")), &bundle), SP_DATA_LOSS,
               "empty.index: the file is truncated");
}

// ---- Damaged copies ----

static const char *copy_sliced(void) {
  write_scratch("copy.data-00000-of-00002", file_content(SLICED ".data-00000-of-00002"));
  write_scratch("copy.data-00001-of-00002", file_content(SLICED ".data-00001-of-00002"));
  return write_scratch("copy.index", file_content(SLICED ".index"));
}

TEST(a_missing_cut_or_unfetched_data_file_is_named) {
  const char *name = "lone.data-00000-of-00001";
  const char *index = write_scratch("lone.index", file_content(WHOLE ".index"));
  assert_fails(try_read(index, "scalar", ""), SP_NOT_FOUND, name);
  write_scratch(name, BYTES("abc"));
  assert_fails(try_read(index, "scalar", ""), SP_DATA_LOSS, "00001 is truncated");
  write_scratch(name, BYTES("version https://git-lfs.github.com/spec/v1\n"));
  assert_fails(try_read(index, "scalar", ""), SP_INVALID_ARGUMENT, "Git LFS");
}

TEST(a_flipped_bit_anywhere_in_the_data_fails_a_checksum) {
  const char *index = copy_sliced();
  sp_bytes data = file_content(SLICED ".data-00001-of-00002");
  for (size_t at = 0; at < data.size; at++) {
    write_scratch("copy.data-00001-of-00002", with_flipped_bit(data, at));
    sp_status *status = try_read(index, "grid", "");
    if (!status) status = try_read(index, "words", "");
    assert_fails(status, SP_DATA_LOSS, "copy.data-00001-of-00002 fails its checksum");
  }
}

TEST(a_flipped_bit_in_the_index_fails_a_checksum) {
  sp_bundle *bundle;
  sp_bytes index = with_flipped_bit(file_content(WHOLE ".index"), 40);
  assert_fails(sp_bundle_open(write_scratch("flipped.index", index), &bundle), SP_DATA_LOSS,
               "flipped.index: the block at byte 0 fails its checksum");
}

// ---- Indexes that TensorFlow no longer or never writes, with true checksums ----

static void put_varint(sp_text *text, uint64_t value) {
  do {
    char byte = (char)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
    sp_text_append(text, &byte, 1);
  } while (value >>= 7);
}

static void put_entry(sp_text *block, sp_table_entry entry) {
  put_varint(block, 0);
  put_varint(block, entry.key.size);
  put_varint(block, entry.value.size);
  sp_text_append(block, entry.key.data, entry.key.size);
  sp_text_append(block, entry.value.data, entry.value.size);
}

// Frees the block, and appends its handle to `handle`. With `random`, damages the block first.
static void put_block(sp_text *file, sp_text *block, bool snappy, test_random *random,
                      sp_text *handle) {
  sp_arena scratch = {0};
  sp_text_append(block, "\0\0\0\0\1\0\0\0", 8);
  sp_bytes stored = {block->data, block->size};
  if (snappy) {
    stored.size = snappy_max_compressed_length(block->size);
    char *data = SP_NEW(&scratch, char, stored.size);
    assert_int_equal(snappy_compress(block->data, block->size, data, &stored.size), SNAPPY_OK);
    stored.data = data;
  }
  if (random) stored = mutated(stored, random, &scratch);
  size_t offset = file->size;
  put_varint(handle, offset);
  put_varint(handle, stored.size);
  sp_text_append(file, stored.data, stored.size);
  put_varint(file, snappy);
  uint32_t checksum = sp_crc32c_mask(sp_crc32c(0, file->data + offset, stored.size + 1));
  sp_text_append(file, (const char *)&checksum, sizeof checksum);
  sp_text_free(block);
  sp_arena_free(&scratch);
}

// Replaces the copy's index with one that has a block for each entry. `random` damages one block.
static void write_index(sp_table table, bool snappy, test_random *random) {
  int64_t victim = random ? random_between(random, 0, table.count) : -1;
  sp_text file = {0}, blocks = {0}, footer = {0};
  for (int i = 0; i < table.count; i++) {
    sp_text block = {0}, handle = {0};
    put_entry(&block, table.items[i]);
    put_block(&file, &block, snappy, i == victim ? random : NULL, &handle);
    put_entry(&blocks, (sp_table_entry){table.items[i].key, {handle.data, handle.size}});
    sp_text_free(&handle);
  }
  sp_text_append(&footer, "\0\0", 2);
  put_block(&file, &blocks, snappy, victim == table.count ? random : NULL, &footer);
  while (footer.size < 40) put_varint(&footer, 0);
  sp_text_append(&file, footer.data, footer.size);
  sp_text_append(&file, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", 8);
  write_scratch("copy.index", (sp_bytes){file.data, file.size});
  sp_text_free(&file);
  sp_text_free(&footer);
}

static sp_table sliced_table(void) {
  sp_table table;
  assert_ok(sp_table_parse(file_content(SLICED ".index"), test_arena(), &table));
  return table;
}

TEST(an_index_may_have_many_blocks_compressed_with_snappy) {
  const char *index = copy_sliced();
  write_index(sliced_table(), true, NULL);
  sp_tensor *got = read_tensor(index, "grid", "");
  sp_tensor *want = read_tensor(SLICED, "grid", "");
  assert_true(sp_tensor_equal(got, want));
}

static sp_status *read_words_with_entry(const char *text, const char *slice) {
  const char *index = copy_sliced();
  sp_table table = sliced_table();
  Sp__BundleEntryProto *entry;
  assert_ok(sp_proto_parse_text(&sp__bundle_entry_proto__descriptor, sp_bytes_of(text),
                                test_arena(), &entry));
  assert_ok(sp_proto_encode(entry, test_arena(), &table.items[table.count - 1].value));
  write_index(table, false, NULL);
  return try_read(index, "words", slice);
}

#define THREE_STRINGS "dtype: DT_STRING shape { dim { size: 3 } } "

TEST(an_index_that_lies_is_refused) {
  static const char *const cases[][2] = {
      {THREE_STRINGS "slices [{extent {start: 1 length: 2}}, {extent {start: 1 length: 2}}]",
       "overlap"},
      {THREE_STRINGS "slices { extent { start: 2 length: 2 } }", "outside"},
      {THREE_STRINGS "slices { extent {} }", "lacks one of its slices"},
      {THREE_STRINGS "shard_id: 2 size: 9", "data file 2 of 2"},
      {THREE_STRINGS "offset: 0x7fffffffffffffff size: 9", "truncated"},
      {"dtype: DT_FLOAT shape { dim { size: 3 } } slices [{extent {length: 1}}]", "should be"},
      {"dtype: DT_STRING shape { dim { size: 0x10000000000 } } size: 9", "cannot be"},
      {"dtype: DT_UINT8 shape { dim { size: 0x10000000000 } } size: 0x10000000000", "truncated"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(read_words_with_entry(cases[i][0], ""), SP_DATA_LOSS, cases[i][1]);
}

TEST(nothing_is_allocated_for_a_part_of_a_tensor_that_is_not_there) {
  const char *huge = "dtype: DT_UINT8 shape { dim { size: 0x10000000000 } } size: 0x10000000000";
  assert_fails(read_words_with_entry(huge, "1099511627776 1,1099511627775"), SP_DATA_LOSS,
               "truncated");
}

TEST(a_mutated_index_is_read_or_refused) {
  const char *index = copy_sliced();
  sp_table table = sliced_table();
  test_random random = {1};
  int rounds = fuzz_rounds(1000), refused = 0;
  for (int round = 0; round < rounds; round++) {
    write_index(table, round % 4 == 0, &random);
    sp_status *status = try_read(index, round % 3 ? "grid" : "words", "");
    refused += status != NULL;
    if (status) assert_non_null(strstr(sp_status_message(status), "copy"));
    sp_status_free(status);
  }
  assert_in_range(refused, 1, rounds - 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(tensors_of_every_type_have_their_values),
      cmocka_unit_test(a_key_has_the_type_of_the_whole_tensor),
      cmocka_unit_test(any_box_is_assembled_from_slices_in_several_files),
      cmocka_unit_test(sliced_strings_are_joined_and_whole_tensors_are_sliced),
      cmocka_unit_test(only_the_saved_part_of_a_tensor_can_be_read),
      cmocka_unit_test(a_wrong_slice_is_refused),
      cmocka_unit_test(a_checkpoint_may_be_named_by_any_of_its_files),
      cmocka_unit_test(what_is_no_checkpoint_is_explained),
      cmocka_unit_test(a_missing_cut_or_unfetched_data_file_is_named),
      cmocka_unit_test(a_flipped_bit_anywhere_in_the_data_fails_a_checksum),
      cmocka_unit_test(a_flipped_bit_in_the_index_fails_a_checksum),
      cmocka_unit_test(an_index_may_have_many_blocks_compressed_with_snappy),
      cmocka_unit_test(an_index_that_lies_is_refused),
      cmocka_unit_test(nothing_is_allocated_for_a_part_of_a_tensor_that_is_not_there),
      cmocka_unit_test(a_mutated_index_is_read_or_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
