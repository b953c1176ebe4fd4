#include "io/stream.h"

#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/numbers.h"
#include "io/crc32c.h"
#include "io/file.h"
#include "io/tfrecord.h"
#include "support/files.h"
#include "support/samples.h"

static const struct {
  const char *compression, *records;
} formats[] = {
    {"", FIXTURE("records/strings.tfrecord")},
    {"GZIP", FIXTURE("records/strings.tfrecord.gz")},
    {"ZLIB", FIXTURE("records/strings.tfrecord.zz")},
};

static sp_bytes random_letters(size_t size) {
  test_random random = {1};
  char *data = SP_NEW(test_arena(), char, size);
  for (size_t i = 0; i < size; i++) data[i] = (char)random_between(&random, 'a', 'z');
  return (sp_bytes){data, size};
}

static sp_bytes zlib_compressed(sp_bytes content) {
  uLongf size = compressBound(content.size);
  Bytef *data = SP_NEW(test_arena(), Bytef, size);
  assert_int_equal(compress2(data, &size, (const Bytef *)content.data, content.size, 1), Z_OK);
  return (sp_bytes){(const char *)data, size};
}

static sp_stream *open_content(sp_bytes content, const char *compression) {
  sp_stream *stream;
  assert_ok(sp_stream_open(write_scratch("input", content), compression, &stream));
  return stream;
}

// Reads to the end or to a failure. Each record that is delivered must be the right one.
static sp_status *read_records(sp_bytes content, const char *compression, int *count) {
  sp_stream *stream = open_content(content, compression);
  sp_status *status;
  sp_bytes record;
  for (*count = 0; !(status = sp_tfrecord_next(stream, &record)) && record.data; ++*count)
    assert_bytes_equal(record, sample_string(*count % SAMPLE_STRING_COUNT));
  sp_stream_close(stream);
  return status;
}

TEST(crc32c_matches_its_published_check_values) {
  uint32_t (*const versions[])(uint32_t, const void *, size_t) = {sp_crc32c, sp_crc32c_portable};
  for (int i = 0; i < SP_LENGTH(versions); i++) {
    assert_int_equal(versions[i](0, "123456789", 9), 0xe3069283);
    assert_int_equal(versions[i](0, (char[32]){0}, 32), 0x8a9136aa);
  }
}

TEST(crc32c_is_the_same_however_the_data_is_split) {
  sp_bytes data = random_letters(1700);
  uint32_t whole = sp_crc32c_portable(0, data.data, data.size);
  for (size_t cut = 0; cut <= data.size; cut++) {
    uint32_t first = sp_crc32c(0, data.data, cut);
    assert_int_equal(sp_crc32c(first, data.data + cut, data.size - cut), whole);
    assert_int_equal(sp_crc32c_portable(first, data.data + cut, data.size - cut), whole);
  }
}

TEST(only_regular_files_within_the_limit_are_read) {
  sp_bytes content;
  sp_arena *arena = test_arena();
  const char *file = write_scratch("folder/four", BYTES("abcd")), *pipe = scratch_path("pipe");
  assert_int_equal(mkfifo(pipe, 0600), 0);
  assert_ok(sp_read_file(file, 4, arena, &content));
  assert_string_equal(content.data, "abcd");
  assert_fails(sp_read_file(file, 3, arena, &content), SP_RESOURCE_EXHAUSTED, "limit of 3");
  assert_fails(sp_read_file(pipe, 4, arena, &content), SP_INVALID_ARGUMENT, "is a pipe");
  assert_fails(sp_read_file(scratch_path("folder"), 4, arena, &content), SP_INVALID_ARGUMENT,
               "is a folder");
  assert_fails(sp_read_file(scratch_path("absent"), 4, arena, &content), SP_NOT_FOUND, "absent");
}

TEST(an_unknown_compression_is_refused) {
  sp_stream *stream;
  assert_fails(sp_stream_open(formats[0].records, "gzip", &stream), SP_INVALID_ARGUMENT, "GZIP");
}

TEST(reads_skips_and_takes_of_any_size_follow_the_file) {
  sp_bytes content = random_letters(1500000);
  char *buffer = SP_NEW(test_arena(), char, content.size);
  test_random random = {2};
  for (int compressed = 0; compressed < 2; compressed++) {
    sp_stream *stream =
        compressed ? open_content(zlib_compressed(content), "ZLIB") : open_content(content, "");
    for (size_t at = 0, step = 0; at < content.size; step++) {
      size_t size = (size_t)random_between(&random, 0, step % 4 ? 50 : 300000);
      sp_bytes got = {buffer, 0}, want = {content.data + at, size};
      if (size > content.size - at) want.size = content.size - at;
      if (step % 3 == 0) assert_ok(sp_stream_take(stream, size, &got));
      else assert_ok(sp_stream_read(stream, step % 3 == 1 ? buffer : NULL, size, &got.size));
      if (step % 3 == 2) got.data = want.data;
      assert_bytes_equal(got, want);
      at += want.size;
      assert_int_equal(sp_stream_position(stream), at);
    }
    sp_stream_close(stream);
  }
}

TEST(lines_may_be_empty_or_long_and_the_last_needs_no_end) {
  sp_bytes long_line = random_letters(300000), line;
  const sp_bytes want[] = {BYTES("a\r"), BYTES(""), long_line, BYTES("z")};
  for (int ended = 0; ended < 2; ended++) {
    sp_bytes tail = ended ? BYTES("\nz\n") : BYTES("\nz");
    sp_stream *stream = open_content(joined(joined(BYTES("a\r\n\n"), long_line), tail), "");
    for (int i = 0; i < SP_LENGTH(want); i++) {
      assert_ok(sp_stream_take_line(stream, &line));
      assert_non_null(line.data);
      assert_bytes_equal(line, want[i]);
    }
    assert_ok(sp_stream_take_line(stream, &line));
    assert_null(line.data);
    sp_stream_close(stream);
  }
}

TEST(records_from_tensorflow_are_read_from_none_one_or_two_joined_files) {
  for (int i = 0; i < SP_LENGTH(formats); i++) {
    sp_bytes content = BYTES("");
    for (int copies = 0, count; copies < 3; copies++) {
      assert_ok(read_records(content, formats[i].compression, &count));
      assert_int_equal(count, copies * SAMPLE_STRING_COUNT);
      content = joined(content, file_content(formats[i].records));
    }
  }
}

TEST(zeros_may_follow_compressed_data_but_nothing_else) {
  sp_bytes content = file_content(formats[1].records);
  int count;
  assert_ok(read_records(joined(content, BYTES("\0\0\0")), "GZIP", &count));
  assert_int_equal(count, SAMPLE_STRING_COUNT);
  assert_fails(read_records(joined(content, BYTES("junk")), "GZIP", &count), SP_DATA_LOSS, "GZIP");
}

TEST(a_file_cut_anywhere_but_between_records_is_truncated) {
  for (int i = 0; i < SP_LENGTH(formats); i++) {
    sp_bytes content = file_content(formats[i].records);
    int count;
    while (--content.size) {
      sp_status *status = read_records(content, formats[i].compression, &count);
      // A record takes 16 bytes more than its data.
      if (i == 0 && (content.size == 16 || content.size == 35)) assert_ok(status);
      else assert_fails(status, SP_DATA_LOSS, "truncated");
    }
  }
}

TEST(a_flipped_bit_anywhere_fails_a_checksum) {
  sp_bytes content = file_content(formats[0].records);
  int count;
  for (size_t at = 0; at < content.size; at++)
    assert_fails(read_records(with_flipped_bit(content, at), "", &count), SP_DATA_LOSS, "checksum");
}

TEST(the_wrong_compression_is_named) {
  int count;
  for (int i = 1; i < SP_LENGTH(formats); i++) {
    const char *name = formats[i].compression;
    assert_fails(read_records(file_content(formats[i].records), "", &count), SP_DATA_LOSS, name);
    assert_fails(read_records(file_content(formats[3 - i].records), name, &count), SP_DATA_LOSS,
                 "not compressed with");
  }
}

TEST(a_huge_length_is_truncation_and_not_an_allocation) {
  const uint64_t lengths[] = {UINT64_C(1) << 60, UINT64_MAX - 3, UINT64_MAX};
  for (int i = 0, count; i < SP_LENGTH(lengths); i++) {
    char record[32] = {0};
    uint32_t checksum = sp_crc32c_mask(sp_crc32c(0, &lengths[i], sizeof *lengths));
    memcpy(mempcpy(record, &lengths[i], sizeof *lengths), &checksum, sizeof checksum);
    assert_fails(read_records((sp_bytes){record, sizeof record}, "", &count), SP_DATA_LOSS,
                 "truncated");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(crc32c_matches_its_published_check_values),
      cmocka_unit_test(crc32c_is_the_same_however_the_data_is_split),
      cmocka_unit_test(only_regular_files_within_the_limit_are_read),
      cmocka_unit_test(an_unknown_compression_is_refused),
      cmocka_unit_test(reads_skips_and_takes_of_any_size_follow_the_file),
      cmocka_unit_test(lines_may_be_empty_or_long_and_the_last_needs_no_end),
      cmocka_unit_test(records_from_tensorflow_are_read_from_none_one_or_two_joined_files),
      cmocka_unit_test(zeros_may_follow_compressed_data_but_nothing_else),
      cmocka_unit_test(a_file_cut_anywhere_but_between_records_is_truncated),
      cmocka_unit_test(a_flipped_bit_anywhere_fails_a_checksum),
      cmocka_unit_test(the_wrong_compression_is_named),
      cmocka_unit_test(a_huge_length_is_truncation_and_not_an_allocation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
