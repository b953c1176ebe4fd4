// libspng gives RGBA. The conversions from there round as libpng's do, which TensorFlow uses.
#include "base/memory.h"
#include "hostops/images/codecs.h"

#ifdef SP_HAVE_SPNG

#include <errno.h>
#include <math.h>
#include <spng.h>
#include <string.h>

typedef struct {
  void *rgba;
  bool is_deep; // 16 bits to a sample, rather than 8.
  bool has_alpha;
  uint32_t opaque; // TensorFlow adds the file's largest sample as alpha, even below 8 bits.
  // If the file has a gamma, colours are mixed as light. Both tables ignore a sample's low bits.
  uint16_t *to_light, *from_light;
  int ignored_bits;
} raster;

// ---- Gray ----

enum { GAMMA_OF_ONE = 100000, SRGB_GAMMA = 45455 };

static uint32_t mix(uint32_t red, uint32_t green, uint32_t blue, bool rounds) {
  enum { RED = 9797, GREEN = 19234, BLUE = 3737, SHIFT = 15 };
  return (RED * red + GREEN * green + BLUE * blue + (rounds << (SHIFT - 1))) >> SHIFT;
}

static uint32_t gray_of(const raster *image, const uint32_t *rgb) {
  const uint16_t *light = image->to_light;
  if (!light || (rgb[0] == rgb[1] && rgb[0] == rgb[2]))
    return mix(rgb[0], rgb[1], rgb[2], image->is_deep);
  int low = image->ignored_bits;
  uint32_t mixed = mix(light[rgb[0] >> low], light[rgb[1] >> low], light[rgb[2] >> low], true);
  return image->from_light[mixed >> low];
}

static bool is_significant(double gamma) {
  return fabs(gamma - GAMMA_OF_ONE) > GAMMA_OF_ONE / 20.0;
}

static double reciprocal(double gamma) { return round(1e10 / gamma); }

static void fill_curve(uint16_t *table, int size, double gamma, int most) {
  double power = is_significant(gamma) ? gamma / GAMMA_OF_ONE : 1;
  for (int i = 0; i < size; i++) table[i] = (uint16_t)round(most * pow(i / (size - 1.0), power));
}

static sp_status *prepare_gamma(spng_ctx *png, sp_dtype dtype, raster *image) {
  uint32_t gamma = SRGB_GAMMA;
  if (spng_get_srgb(png, &(uint8_t){0}) && spng_get_gama_int(png, &gamma)) return NULL;
  if (gamma < 16 || gamma > 625000000) return NULL; // libpng's range.
  double inverse = reciprocal(gamma);
  if (!is_significant(gamma) && !is_significant(inverse)) return NULL;

  image->ignored_bits = image->is_deep && dtype == SP_U8 ? 5 : 0;
  int most = image->is_deep ? UINT16_MAX : UINT8_MAX, size = (most >> image->ignored_bits) + 1;
  image->to_light = sp_memory_alloc(2 * (size_t)size * sizeof(uint16_t));
  if (!image->to_light) return sp_out_of_memory();
  image->from_light = image->to_light + size;
  fill_curve(image->to_light, size, inverse, most);
  fill_curve(image->from_light, size, reciprocal(inverse), most);
  return NULL;
}

// ---- Metadata ----

enum { HEADER_BYTES = 33, CHUNK_FRAME_BYTES = 12 };

static bool has_type(const char *chunk, const char *type) { return !memcmp(chunk + 4, type, 4); }

// These are all the chunks that libspng stores. It inflates them outside the memory limit, and
// refuses an image that has too many or an empty eXIf, where libpng goes on. No pixel needs them.
static bool is_metadata(const char *chunk) {
  static const char *const types[] = {"tEXt", "zTXt", "iTXt", "iCCP", "eXIf", "sPLT"};
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (has_type(chunk, types[i])) return true;
  return false;
}

// Returns the size of the copy. libspng does not look past the pixels, and reports any damage.
static size_t copy_without_metadata(sp_bytes file, char *out) {
  size_t at = file.size < HEADER_BYTES ? file.size : HEADER_BYTES, kept = at;
  memcpy(out, file.data, at);
  while (file.size - at >= CHUNK_FRAME_BYTES && !has_type(file.data + at, "IDAT")) {
    const char *chunk = file.data + at;
    size_t size = 0;
    for (int i = 0; i < 4; i++) size = size << 8 | (uint8_t)chunk[i];
    size += CHUNK_FRAME_BYTES;
    if (size > file.size - at) return kept; // The file is cut short.
    at += size;
    if (is_metadata(chunk)) continue;
    memcpy(out + kept, chunk, size);
    kept += size;
  }
  memcpy(out + kept, file.data + at, file.size - at);
  return kept + file.size - at;
}

// ---- Decoding ----

static void convert(const raster *from, sp_tensor *to) {
  int64_t channels = to->type.dims[2], pixels = sp_type_span(&to->type, 0, 2);
  for (int64_t i = 0; i < pixels; i++) {
    uint32_t pixel[4];
    for (int c = 0; c < 4; c++)
      pixel[c] =
          from->is_deep ? ((uint16_t *)from->rgba)[4 * i + c] : ((uint8_t *)from->rgba)[4 * i + c];
    if (!from->has_alpha) pixel[3] = from->opaque;
    if (channels < 3) {
      pixel[0] = gray_of(from, pixel);
      pixel[1] = pixel[3];
    }
    for (int c = 0; c < channels && c < 4; c++) {
      uint32_t deep = from->is_deep ? pixel[c] : pixel[c] * 0x101;
      if (to->type.dtype == SP_U16) ((uint16_t *)to->data)[i * channels + c] = (uint16_t)deep;
      else ((uint8_t *)to->data)[i * channels + c] = (uint8_t)(deep >> 8);
    }
  }
}

// When zlib runs out of memory, libspng calls the data damaged, so errno has to tell them apart.
static sp_status *check(int error) {
  if (error == SPNG_EMEM || (error && errno == ENOMEM)) return sp_out_of_memory();
  return error ? sp_error(SP_INVALID_ARGUMENT, "invalid PNG data: %s", spng_strerror(error)) : NULL;
}

static int own_channels(int color_type, bool has_transparency) {
  switch (color_type) {
  case SPNG_COLOR_TYPE_GRAYSCALE: return 1;
  case SPNG_COLOR_TYPE_GRAYSCALE_ALPHA: return 2;
  case SPNG_COLOR_TYPE_TRUECOLOR: return 3;
  case SPNG_COLOR_TYPE_INDEXED: return 3 + has_transparency;
  default: return 4;
  }
}

static sp_status *decode(spng_ctx *png, sp_bytes file, int channels, sp_dtype dtype,
                         sp_tensor **out) {
  struct spng_ihdr header;
  errno = 0;
  SP_TRY(check(spng_set_png_buffer(png, file.data, file.size)));
  SP_TRY(check(spng_get_ihdr(png, &header)));
  SP_TRY(sp_check_image_size(header.height, header.width));
  struct spng_trns transparency;
  int absent = spng_get_trns(png, &transparency);
  if (absent != SPNG_ECHUNKAVAIL) SP_TRY(check(absent));
  int own = own_channels(header.color_type, !absent);
  SP_TRY(sp_tensor_create(&SP_TYPE(dtype, header.height, header.width, channels ? channels : own),
                          out));

  raster image = {NULL, header.bit_depth == 16, !absent || own % 2 == 0,
                  (1U << header.bit_depth) - 1};
  int format = image.is_deep ? SPNG_FMT_RGBA16 : SPNG_FMT_RGBA8;
  size_t size;
  SP_TRY(check(spng_decoded_image_size(png, format, &size)));
  image.rgba = sp_memory_alloc(size);
  if (!image.rgba) return sp_out_of_memory();
  sp_status *status = channels == 1 && own >= 3 ? prepare_gamma(png, dtype, &image) : NULL;
  if (!status) status = check(spng_decode_image(png, image.rgba, size, format, SPNG_DECODE_TRNS));
  if (!status) convert(&image, *out);
  sp_memory_free(image.to_light);
  sp_memory_free(image.rgba);
  return status;
}

sp_status *sp_decode_png(sp_bytes file, int channels, sp_dtype dtype, sp_tensor **out) {
  char *copy = sp_memory_alloc(file.size);
  if (!copy) return sp_out_of_memory();
  sp_bytes bare = {copy, copy_without_metadata(file, copy)};
  spng_ctx *png = spng_ctx_new(0);
  sp_status *status = png ? decode(png, bare, channels, dtype, out) : sp_out_of_memory();
  spng_ctx_free(png);
  sp_memory_free(copy);
  return status;
}

#else

sp_status *sp_decode_png(sp_bytes file, int channels, sp_dtype dtype, sp_tensor **out) {
  (void)file, (void)channels, (void)dtype, (void)out;
  return sp_error(SP_UNIMPLEMENTED, "this softpod was built without PNG decoding; install libspng "
                                    "(Debian's libspng-dev) and build it again in a fresh folder");
}

#endif
