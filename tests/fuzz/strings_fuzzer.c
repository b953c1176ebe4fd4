// What host ops read out of strings: CSV, numbers, base64, regular expressions and images.
// An input is a byte that picks one of those, a text, and then a pattern or a separator.
#include <string.h>
#include <zlib.h>

#include "base/numbers.h"
#include "fuzz/host_ops.h"
#include "hostops/images/codecs.h"
#include "hostops/regex.h"

// Beyond these, the work is rightly slow.
enum { MOST_PATTERN_BYTES = 100, MOST_IMAGE_SIDE = 256 };

static const char *const nodes[] = {"same",  "csv",         "columns",    "real",   "integer",
                                    "split", "split_twice", "characters", "base64", "replace"};
enum { MATCH = SP_LENGTH(nodes), JPEG, PNG, CHOICES };

static void run_node(int index, sp_bytes text, sp_bytes pattern) {
  static sp_session *session;
  static sp_step *steps[SP_LENGTH(nodes)];
  if (!session) session = open_session("strings.mlir");
  if (!steps[index]) steps[index] = open_step(session, 2, nodes[index], 1);
  sp_tensor *feeds[2], *result = NULL;
  REQUIRE_OK(sp_tensor_borrow(SP_STRING, 1, &(int64_t){1}, &text, NULL, NULL, &feeds[0]));
  REQUIRE_OK(sp_tensor_borrow(SP_STRING, 0, NULL, &pattern, NULL, NULL, &feeds[1]));
  bool has_run = accepted(sp_step_run(steps[index], feeds, &result, NULL));
  if (!strcmp(nodes[index], "same")) REQUIRE(has_run && sp_tensor_equal(result, feeds[0]));
  sp_tensor_release(result);
  for (int i = 0; i < SP_LENGTH(feeds); i++) sp_tensor_release(feeds[i]);
}

// The two matchers share no code but the compiler's.
static void match(sp_bytes text, sp_bytes pattern, sp_arena *arena) {
  sp_regex *regex;
  sp_bytes found;
  if (!accepted(sp_regex_compile(pattern, arena, &regex))) return;
  bool is_found = sp_regex_find(regex, text, 0, &found);
  if (sp_regex_matches(regex, text)) REQUIRE(is_found && found.data == text.data);
  else REQUIRE(!is_found || found.size < text.size);
}

// ---- Images, for which the pattern's bytes are the options ----

static void decode_jpeg(sp_bytes file, sp_bytes choices) {
  int64_t dims[3];
  if (!accepted(sp_jpeg_shape(file, dims)) || sp_max_i64(dims[0], dims[1]) > MOST_IMAGE_SIDE)
    return;
  uint8_t bits = take_byte(&choices);
  int32_t window[4];
  sp_jpeg_options options = {
      (int[]){0, 1, 3, 3}[bits & 3], 1 << (bits >> 2 & 3), bits & 16, bits & 32, bits & 64,
      choices.size ? window : NULL};
  for (int i = 0; i < SP_LENGTH(window); i++) window[i] = take_byte(&choices);
  sp_tensor *image = NULL;
  accepted(sp_decode_jpeg(file, &options, &image));
  sp_tensor_release(image);
}

static uint32_t big_endian_at(const char *bytes) {
  uint32_t value;
  memcpy(&value, bytes, sizeof value);
  return __builtin_bswap32(value);
}

// A chunk is its size, its name, its data and the checksum of those two.
static void repair_png(sp_bytes file) {
  enum { SIGNATURE_BYTES = 8, FIELD_BYTES = 4, FRAME_BYTES = 3 * FIELD_BYTES };
  for (size_t at = SIGNATURE_BYTES, size; at + FRAME_BYTES <= file.size; at += size + FRAME_BYTES) {
    size = big_endian_at(file.data + at);
    if (size > file.size - at - FRAME_BYTES) return;
    Bytef *name = (Bytef *)file.data + at + FIELD_BYTES;
    uint32_t checksum = __builtin_bswap32((uint32_t)crc32_z(0, name, FIELD_BYTES + size));
    memcpy(name + FIELD_BYTES + size, &checksum, sizeof checksum);
  }
}

static void decode_png(sp_bytes file, sp_bytes choices) {
  enum { WIDTH = 16, HEIGHT = 20, END = 24 };
  repair_png(file);
  if (file.size >= END && sp_max_i64(big_endian_at(file.data + WIDTH),
                                     big_endian_at(file.data + HEIGHT)) > MOST_IMAGE_SIDE)
    return;
  uint8_t bits = take_byte(&choices);
  sp_tensor *image = NULL;
  accepted(sp_decode_png(file, (int[]){0, 1, 3, 4}[bits & 3], bits & 4 ? SP_U16 : SP_U8, &image));
  sp_tensor_release(image);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  sp_bytes input = {(const char *)data, size};
  int choice = take_byte(&input) % CHOICES;
  sp_bytes text = take_part(&input, &arena);
  if (input.size > MOST_PATTERN_BYTES) input.size = MOST_PATTERN_BYTES;
  if (choice == MATCH) match(text, input, &arena);
  else if (choice == JPEG) decode_jpeg(text, input);
  else if (choice == PNG) decode_png(text, input);
  else run_node(choice, text, input);
  sp_arena_free(&arena);
  return 0;
}
