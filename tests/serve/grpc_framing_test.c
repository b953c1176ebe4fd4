#include <string.h>

#include "server/grpc/framing.h"
#include "support/testing.h"

#define BYTES(literal) ((sp_bytes){literal, sizeof(literal) - 1})

static sp_bytes text(const char *string) { return (sp_bytes){string, strlen(string)}; }

// Feeds `stream` in pieces of at most `largest` bytes, some of them empty, and then ends it.
static sp_status *read_in_pieces(sv_grpc_reader *reader, sp_bytes stream, int64_t largest,
                                 size_t limit, test_random *random, sp_bytes *message,
                                 bool *is_compressed) {
  while (stream.size) {
    size_t size = (size_t)random_between(random, 0, largest);
    if (size > stream.size) size = stream.size;
    SP_TRY(sv_grpc_reader_feed(reader, (sp_bytes){stream.data, size}, limit));
    stream = (sp_bytes){stream.data + size, stream.size - size};
  }
  return sv_grpc_reader_finish(reader, message, is_compressed);
}

static sp_status *read_stream(sp_bytes stream, size_t limit) {
  sv_grpc_reader reader = {0};
  sp_bytes message;
  bool is_compressed;
  sp_status *status =
      read_in_pieces(&reader, stream, 3, limit, &(test_random){1}, &message, &is_compressed);
  sv_grpc_reader_free(&reader);
  return status;
}

TEST(a_message_is_the_same_however_it_is_split) {
  enum { SIZE = 0x010203 };
  static char stream[5 + SIZE] = {1, 0, 1, 2, 3};
  test_random random = {7};
  for (size_t i = 5; i < sizeof stream; i++) stream[i] = (char)random_bits(&random);
  for (int64_t largest = 1; largest < 1000000; largest *= 3) {
    sv_grpc_reader reader = {0};
    sp_bytes message = {0};
    bool is_compressed = false;
    assert_ok(read_in_pieces(&reader, (sp_bytes){stream, sizeof stream}, largest, SIZE, &random,
                             &message, &is_compressed));
    assert_true(is_compressed);
    assert_int_equal(message.size, SIZE);
    assert_memory_equal(message.data, stream + 5, SIZE);
    sv_grpc_reader_free(&reader);
  }
}

TEST(only_one_whole_message_within_the_limit_is_accepted) {
  assert_ok(read_stream(BYTES("\0\0\0\0\0"), 0));
  assert_ok(read_stream(BYTES("\0\0\0\0\3xyz"), 3));
  assert_fails(read_stream(BYTES("\0\0\0\0\3"), 2), SP_RESOURCE_EXHAUSTED, "3 vs. 2");
  assert_fails(read_stream(BYTES("\0\xff\xff\xff\xff"), 9), SP_RESOURCE_EXHAUSTED, "4294967295");
  assert_fails(read_stream(BYTES(""), 9), SP_INTERNAL, "before its message");
  assert_fails(read_stream(BYTES("\0\0\0\0"), 9), SP_INTERNAL, "before its message");
  assert_fails(read_stream(BYTES("\0\0\0\0\3xy"), 9), SP_INTERNAL, "2 of its message's 3");
  assert_fails(read_stream(BYTES("\0\0\0\0\1x\0\0\0\0\0"), 9), SP_INTERNAL, "one message");
  assert_fails(read_stream(BYTES("\2\0\0\0\0"), 9), SP_INTERNAL, "not 2");
}

TEST(random_streams_are_accepted_exactly_when_their_prefix_is_true) {
  enum { LIMIT = 3 };
  test_random random = {11};
  int accepted = 0;
  for (int round = 0; round < 20000; round++) {
    char stream[10];
    for (size_t i = 0; i < sizeof stream; i++)
      stream[i] = (char)(random_between(&random, 0, i == 4 ? 0 : 3) ? 0 : random_bits(&random) % 5);
    int size = (int)random_between(&random, 0, sizeof stream);
    bool is_true = stream[0] <= 1 && !stream[1] && !stream[2] && !stream[3] && stream[4] <= LIMIT &&
                   size == 5 + stream[4];
    sp_status *status = read_stream((sp_bytes){stream, (size_t)size}, LIMIT);
    assert_int_equal(!status, is_true);
    accepted += !status;
    sp_status_free(status);
  }
  assert_true(accepted > 100);
}

TEST(a_claimed_size_takes_no_memory) {
  sv_grpc_reader reader = {0};
  assert_ok(sv_grpc_reader_feed(&reader, BYTES("\0\x40\0\0\0xyz"), SIZE_MAX));
  assert_in_range(reader.capacity, 3, 100);
  sv_grpc_reader_free(&reader);
}

TEST(a_prefix_is_big_endian) {
  uint8_t prefix[SV_GRPC_PREFIX_BYTES] = {9};
  sv_grpc_write_prefix(0x7f020304, prefix);
  assert_memory_equal(prefix, "\0\x7f\2\3\4", sizeof prefix);
}

static int64_t timeout(const char *value) {
  int64_t nanoseconds;
  return sv_grpc_parse_timeout(text(value), &nanoseconds) ? nanoseconds : -1;
}

TEST(timeouts_have_six_units_and_never_overflow) {
  assert_int_equal(timeout("2H"), 7200000000000);
  assert_int_equal(timeout("2M"), 120000000000);
  assert_int_equal(timeout("99999999S"), 99999999000000000);
  assert_int_equal(timeout("250m"), 250000000);
  assert_int_equal(timeout("007u"), 7000);
  assert_int_equal(timeout("13n"), 13);
  assert_int_equal(timeout("0S"), 0);
  assert_in_range(timeout("99999999H"), timeout("99999999S"), INT64_MAX / 2);
}

TEST(malformed_timeouts_are_refused) {
  const char *values[] = {"", "S", "5", "55", "5s", "-5S", "+5S", "1.5S", " 5S", "123456789n"};
  for (size_t i = 0; i < sizeof values / sizeof *values; i++) assert_true(timeout(values[i]) == -1);
}

TEST(only_protocol_buffers_are_a_content_type) {
  assert_true(sv_grpc_is_content_type(text("application/grpc")));
  assert_true(sv_grpc_is_content_type(text("application/grpc+proto")));
  assert_true(sv_grpc_is_content_type(text("Application/gRPC; charset=utf-8")));
  assert_false(sv_grpc_is_content_type(text("application/grpc+json")));
  assert_false(sv_grpc_is_content_type(text("application/grpc-web")));
  assert_false(sv_grpc_is_content_type((sp_bytes){"application/grpc", 15}));
}

TEST(a_status_message_cannot_break_its_header) {
  sv_grpc_message encoded;
  sv_grpc_encode_message(" 100% of\r\ncaf\xc3\xa9\x7f ", &encoded);
  assert_string_equal(encoded.text, "%20100%25 of%0D%0Acaf%C3%A9%7F%20");
}

TEST(a_long_status_message_is_cut_between_characters) {
  char message[2000] = "";
  sv_grpc_message encoded;
  memset(message, '\n', 1024);
  sv_grpc_encode_message(message, &encoded);
  assert_string_equal(encoded.text + 3069, "%0A");
  message[1024] = 'x';
  sv_grpc_encode_message(message, &encoded);
  assert_string_equal(encoded.text + 3069, "%0A...TRUNCATED");

  memset(message, 'a', 1022);
  memcpy(message + 1022, "\xe2\x82\xac", 4);
  sv_grpc_encode_message(message, &encoded);
  assert_string_equal(encoded.text + 1021, "a...TRUNCATED");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_message_is_the_same_however_it_is_split),
      cmocka_unit_test(only_one_whole_message_within_the_limit_is_accepted),
      cmocka_unit_test(random_streams_are_accepted_exactly_when_their_prefix_is_true),
      cmocka_unit_test(a_claimed_size_takes_no_memory),
      cmocka_unit_test(a_prefix_is_big_endian),
      cmocka_unit_test(timeouts_have_six_units_and_never_overflow),
      cmocka_unit_test(malformed_timeouts_are_refused),
      cmocka_unit_test(only_protocol_buffers_are_a_content_type),
      cmocka_unit_test(a_status_message_cannot_break_its_header),
      cmocka_unit_test(a_long_status_message_is_cut_between_characters),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
