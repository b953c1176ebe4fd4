// Decoding images. As in TensorFlow, the file's first bytes choose the decoder, not the op's name.
#include <inttypes.h>
#include <string.h>

#include "hostops/images/codecs.h"
#include "hostops/tables.h"
#include "runtime/host.h"

sp_status *sp_check_image_size(uint32_t height, uint32_t width) {
  if ((uint64_t)height * width <= SP_MAX_IMAGE_PIXELS) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the image is %" PRIu32 " by %" PRIu32 ", but may have at most %d pixels", height,
                  width, SP_MAX_IMAGE_PIXELS);
}

static bool starts_with(sp_bytes file, const char *magic) {
  return file.size >= strlen(magic) && !memcmp(file.data, magic, strlen(magic));
}

static sp_status *read_jpeg_options(const sp_host_call *call, sp_jpeg_options *options) {
  const sp_node *node = call->node;
  if (options->channels == 4)
    return sp_error(SP_INVALID_ARGUMENT, "a JPEG image cannot have 4 channels");
  if (!sp_find_attr(node, "ratio") || sp_node_is(node, "DecodePng") ||
      sp_node_is(node, "DecodeImage"))
    return NULL;
  int64_t ratio = sp_attr_int(node, "ratio");
  if (ratio != 1 && ratio != 2 && ratio != 4 && ratio != 8)
    return sp_error(SP_INVALID_ARGUMENT, "ratio must be 1, 2, 4 or 8, not %" PRId64, ratio);
  options->ratio = (int)ratio;
  options->blocky_colors = !sp_attr_bool(node, "fancy_upscaling");
  options->accept_truncated = sp_attr_bool(node, "try_recover_truncated");
  options->accurate_dct = sp_attr_is(node, "dct_method", "INTEGER_ACCURATE");
  if (!options->accurate_dct && !sp_attr_is(node, "dct_method", "INTEGER_FAST") &&
      !sp_attr_is(node, "dct_method", ""))
    return sp_error(SP_INVALID_ARGUMENT,
                    "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE");
  if (node->inputs.count == 1) return NULL;
  if (!sp_same_dims(&call->inputs[1]->type, &SP_TYPE(SP_I32, 4)))
    return sp_error(SP_INVALID_ARGUMENT, "crop_window must be int32[4], not %s",
                    sp_type_text(&call->inputs[1]->type).text);
  options->window = call->inputs[1]->data;
  return NULL;
}

static sp_status *decode_file(const sp_host_call *call, sp_dtype dtype, sp_tensor **out) {
  sp_bytes file;
  SP_TRY(sp_string_argument(call, 0, &file));
  int64_t channels = sp_attr_int(call->node, "channels");
  if (channels < 0 || channels == 2 || channels > 4)
    return sp_error(SP_INVALID_ARGUMENT, "channels must be 0, 1, 3 or 4, not %" PRId64, channels);
  if (starts_with(file, "\xff\xd8\xff")) {
    sp_jpeg_options options = {(int)channels, .ratio = 1};
    SP_TRY(read_jpeg_options(call, &options));
    return sp_decode_jpeg(file, &options, out);
  }
  if (sp_node_is(call->node, "DecodeAndCropJpeg"))
    return sp_error(SP_INVALID_ARGUMENT, "these %zu bytes are not a JPEG image", file.size);
  if (starts_with(file, "\x89PNG\r\n\x1a\n"))
    return sp_decode_png(file, (int)channels, dtype == SP_U8 ? SP_U8 : SP_U16, out);
  if (starts_with(file, "GIF8") || starts_with(file, "BM") || starts_with(file, "RIFF"))
    return sp_error(SP_UNIMPLEMENTED,
                    "GIF, BMP and WebP images are not supported; convert them to JPEG or PNG");
  return sp_error(SP_INVALID_ARGUMENT, "these %zu bytes are neither a JPEG nor a PNG image",
                  file.size);
}

static sp_status *widen(const sp_tensor *image, sp_dtype dtype, sp_tensor **out) {
  sp_type type = image->type;
  bool is_deep = type.dtype == SP_U16;
  type.dtype = dtype;
  SP_TRY(sp_tensor_create(&type, out));
  float scale = (float)(1.0 / (is_deep ? UINT16_MAX : UINT8_MAX));
  for (int64_t i = 0, count = sp_type_elements(&type); i < count; i++) {
    int sample = is_deep ? ((const uint16_t *)image->data)[i] : ((const uint8_t *)image->data)[i];
    if (dtype == SP_F32) ((float *)(*out)->data)[i] = (float)sample * scale;
    else ((uint16_t *)(*out)->data)[i] = (uint16_t)(sample << 8);
  }
  return NULL;
}

static sp_status *decode_image(sp_host_call *call) {
  sp_dtype dtype = call->node->output_types[0];
  if (dtype != SP_U8 && dtype != SP_U16 && dtype != SP_F32)
    return sp_error(SP_INVALID_ARGUMENT, "an image is uint8, uint16 or float32, never %s",
                    sp_dtype_name(dtype));
  SP_TRY(decode_file(call, dtype, &call->outputs[0]));
  sp_tensor *image = call->outputs[0];
  if (image->type.dtype == dtype) return NULL;
  call->outputs[0] = NULL;
  sp_status *status = widen(image, dtype, &call->outputs[0]);
  sp_tensor_release(image);
  return status;
}

static sp_status *extract_jpeg_shape(sp_host_call *call) {
  sp_dtype dtype = call->node->output_types[0];
  if (dtype != SP_I32 && dtype != SP_I64)
    return sp_error(SP_INVALID_ARGUMENT, "a shape is int32 or int64, never %s",
                    sp_dtype_name(dtype));
  sp_bytes file;
  int64_t dims[3];
  SP_TRY(sp_string_argument(call, 0, &file));
  SP_TRY(sp_jpeg_shape(file, dims));
  int32_t narrow[] = {(int32_t)dims[0], (int32_t)dims[1], (int32_t)dims[2]};
  return sp_tensor_create_from(&SP_TYPE(dtype, 3), dtype == SP_I32 ? (void *)narrow : dims,
                               &call->outputs[0]);
}

const sp_op sp_image_decoding_ops[] = {
    {"DecodeJpeg", .run = decode_image},
    {"DecodeAndCropJpeg", .run = decode_image},
    {"DecodePng", .run = decode_image},
    {"DecodeImage", .run = decode_image},
    {"ExtractJpegShape", .run = extract_jpeg_shape},
    {0},
};
