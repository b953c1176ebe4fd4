#include "base/memory.h"
#include "hostops/images/codecs.h"

#ifdef SP_HAVE_JPEG

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

// These need stdio.h first.
#include <jerror.h>
#include <jpeglib.h>

// Each scan of a progressive file passes over all of the image, however few bytes it has.
enum { MAX_SCANS = 500 };

typedef struct {
  struct jpeg_decompress_struct jpeg; // First, so that callbacks can find the rest.
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  sp_status *failure;
  sp_jpeg_options options;
  size_t charged;
} decoder;

// ---- libjpeg's callbacks, which must not return from a failure ----

static _Noreturn void fail(decoder *d, sp_status *status) {
  d->failure = status;
  longjmp(d->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
  if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY) fail((decoder *)jpeg, sp_out_of_memory());
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  fail((decoder *)jpeg, sp_error(SP_INVALID_ARGUMENT, "invalid JPEG data: %s", message));
}

static void on_warning(j_common_ptr jpeg, int level) {
  (void)level;
  if (jpeg->err->msg_code == JWRN_JPEG_EOF && !((decoder *)jpeg)->options.accept_truncated)
    on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
  decoder *d = (decoder *)jpeg;
  if (d->jpeg.input_scan_number > MAX_SCANS)
    fail(d, sp_error(SP_INVALID_ARGUMENT, "a JPEG image may have at most %d scans", MAX_SCANS));
}

// ---- Pixels ----

// Adobe's files store the inks inverted.
static void inks_to_rgb(const uint8_t *inks, int64_t count, bool inverted, uint8_t *out) {
  int flip = inverted ? 0 : UINT8_MAX;
  for (int64_t i = 0; i < count; i++, inks += 4)
    for (int c = 0; c < 3; c++) *out++ = (uint8_t)((inks[c] ^ flip) * (inks[3] ^ flip) / UINT8_MAX);
}

static sp_status *check_window(const int32_t *window, int64_t height, int64_t width) {
  if (window[0] >= 0 && window[1] >= 0 && window[2] > 0 && window[3] > 0 &&
      window[2] <= height - window[0] && window[3] <= width - window[1])
    return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the crop window [%d,%d,%d,%d] (top, left, height, width) does not fit in an "
                  "image of %d by %d",
                  window[0], window[1], window[2], window[3], (int)height, (int)width);
}

// For a file of several scans, libjpeg holds the coefficients of the whole image.
static sp_status *charge_for_scans(decoder *d) {
  struct jpeg_decompress_struct *jpeg = &d->jpeg;
  if (!jpeg_has_multiple_scans(jpeg)) return NULL;
  size_t bytes = 0;
  for (int i = 0; i < jpeg->num_components; i++)
    bytes +=
        sizeof(JBLOCK) * jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
  if (!sp_memory_charge(bytes)) return sp_out_of_memory_for("a progressive JPEG image");
  d->charged = bytes;
  return NULL;
}

static sp_status *read_pixels(decoder *d, sp_tensor **out) {
  struct jpeg_decompress_struct *jpeg = &d->jpeg;
  SP_TRY(sp_check_image_size(jpeg->image_height, jpeg->image_width));
  SP_TRY(charge_for_scans(d));
  int channels = d->options.channels ? d->options.channels : jpeg->num_components == 1 ? 1 : 3;
  bool has_inks = channels == 3 && jpeg->num_components == 4;
  jpeg->out_color_space = has_inks ? JCS_CMYK : channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
  jpeg->scale_num = 1;
  jpeg->scale_denom = (unsigned)d->options.ratio;
  jpeg->do_fancy_upsampling = !d->options.blocky_colors;
  jpeg->dct_method = d->options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  jpeg_start_decompress(jpeg);

  const int32_t whole[] = {0, 0, (int32_t)jpeg->output_height, (int32_t)jpeg->output_width};
  const int32_t *window = d->options.window ? d->options.window : whole;
  SP_TRY(check_window(window, whole[2], whole[3]));
  int64_t top = window[0], left = window[1], height = window[2], width = window[3];
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_U8, height, width, channels), out));

  // libjpeg widens the window to the left, to the start of a block.
  JDIMENSION first = (JDIMENSION)left, decoded_width = (JDIMENSION)width;
  jpeg_crop_scanline(jpeg, &first, &decoded_width);
  if (top) jpeg_skip_scanlines(jpeg, (JDIMENSION)top);

  JSAMPARRAY line = jpeg->mem->alloc_sarray(
      (j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * (unsigned)jpeg->output_components, 1);
  const uint8_t *wanted = line[0] + (left - first) * jpeg->output_components;
  for (int64_t y = 0; y < height; y++) {
    jpeg_read_scanlines(jpeg, line, 1);
    uint8_t *row = (uint8_t *)(*out)->data + y * width * channels;
    if (has_inks) inks_to_rgb(wanted, width, jpeg->saw_Adobe_marker, row);
    else memcpy(row, wanted, (size_t)(width * channels));
  }
  return NULL;
}

static sp_status *read_guarded(decoder *d, sp_bytes file, int64_t dims[3], sp_tensor **out) {
  if (setjmp(d->escape)) return d->failure;
  jpeg_create_decompress(&d->jpeg);
  d->jpeg.progress = &d->progress;
  jpeg_mem_src(&d->jpeg, (const unsigned char *)file.data, file.size);
  jpeg_read_header(&d->jpeg, TRUE);
  dims[0] = d->jpeg.image_height;
  dims[1] = d->jpeg.image_width;
  dims[2] = d->jpeg.num_components;
  return out ? read_pixels(d, out) : NULL;
}

// With a NULL `out`, reads only the header.
static sp_status *read_jpeg(sp_bytes file, const sp_jpeg_options *options, int64_t dims[3],
                            sp_tensor **out) {
  decoder d = {.options = *options, .progress.progress_monitor = on_progress};
  d.jpeg.err = jpeg_std_error(&d.errors);
  d.errors.error_exit = on_error;
  d.errors.emit_message = on_warning;
  sp_status *status = read_guarded(&d, file, dims, out);
  jpeg_destroy_decompress(&d.jpeg);
  sp_memory_refund(d.charged);
  return status;
}

#else

static sp_status *read_jpeg(sp_bytes file, const sp_jpeg_options *options, int64_t dims[3],
                            sp_tensor **out) {
  (void)file, (void)options, (void)dims, (void)out;
  return sp_error(SP_UNIMPLEMENTED,
                  "this softpod was built without JPEG decoding; install libjpeg-turbo (Debian's "
                  "libjpeg62-turbo-dev) and build it again in a fresh folder");
}

#endif

sp_status *sp_decode_jpeg(sp_bytes file, const sp_jpeg_options *options, sp_tensor **out) {
  int64_t dims[3];
  return read_jpeg(file, options, dims, out);
}

sp_status *sp_jpeg_shape(sp_bytes file, int64_t dims[3]) {
  return read_jpeg(file, &(sp_jpeg_options){0}, dims, NULL);
}
