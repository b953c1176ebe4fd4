// Metadata that TensorFlow passes over must not keep an image from being decoded.
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "hostops/images/codecs.h"
#include "support/files.h"
#include "support/samples.h"

static void add_number(sp_text *png, size_t number) {
  const uint8_t bytes[] = {(uint8_t)(number >> 24), (uint8_t)(number >> 16), (uint8_t)(number >> 8),
                           (uint8_t)number};
  sp_text_append(png, (const char *)bytes, sizeof bytes);
}

static void add_chunk(sp_text *png, const char *type, sp_bytes data) {
  add_number(png, data.size);
  size_t start = png->size;
  sp_text_append(png, type, 4);
  sp_text_append(png, data.data, data.size);
  add_number(png, crc32_z(0, (const Bytef *)png->data + start, png->size - start));
}

// Two gray pixels, of which the second is transparent, after `count` chunks of the given type.
static sp_text image_with(int count, const char *type, sp_bytes data) {
  Bytef pixels[32];
  uLongf size = sizeof pixels;
  assert_int_equal(compress(pixels, &size, (const Bytef[]){0, 7, 9}, 3), Z_OK);
  sp_text png = {0};
  sp_text_append(&png, "\x89PNG\r\n\x1a\n", 8);
  add_chunk(&png, "IHDR", BYTES("\0\0\0\2\0\0\0\1\10\0\0\0\0"));
  for (int i = 0; i < count; i++) add_chunk(&png, type, data);
  add_chunk(&png, "tRNS", BYTES("\0\11"));
  add_chunk(&png, "IDAT", (sp_bytes){(const char *)pixels, size});
  add_chunk(&png, "IEND", BYTES(""));
  return png;
}

static sp_status *decode(const char *data, size_t size) {
  sp_tensor *image = NULL;
  sp_status *status = sp_decode_png((sp_bytes){data, size}, 4, SP_U8, &image);
  if (!status) assert_memory_equal(image->data, "\7\7\7\377\11\11\11\0", 8);
  sp_tensor_release(image);
  return status;
}

static void skip_without_libspng(void) {
  sp_status *status = decode("?", 1);
  bool is_missing = sp_status_code(status) == SP_UNIMPLEMENTED;
  sp_status_free(status);
  if (is_missing) skip();
}

static void assert_decodes(sp_text png) {
  assert_ok(decode(png.data, png.size));
  sp_text_free(&png);
}

TEST(any_number_of_comments_is_passed_over) {
  skip_without_libspng();
  assert_decodes(image_with(1001, "tEXt", BYTES("key\0value")));
  assert_decodes(image_with(1001, "iTXt", BYTES("key\0\0\0\0\0value")));
}

TEST(an_empty_exif_chunk_is_passed_over) {
  skip_without_libspng();
  assert_decodes(image_with(1, "eXIf", BYTES("")));
}

TEST(a_file_cut_before_the_end_of_its_pixels_is_refused) {
  enum { AFTER_PIXELS = 16 }; // A checksum, and IEND.
  skip_without_libspng();
  sp_text png = image_with(2, "tEXt", BYTES("key\0value"));
  for (size_t size = 0; size < png.size - AFTER_PIXELS; size++)
    assert_fails(decode(png.data, size), SP_INVALID_ARGUMENT, "PNG");
  assert_decodes(png);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_number_of_comments_is_passed_over),
      cmocka_unit_test(an_empty_exif_chunk_is_passed_over),
      cmocka_unit_test(a_file_cut_before_the_end_of_its_pixels_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
