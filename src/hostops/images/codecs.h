// Image decoders. Each needs a library, and is UNIMPLEMENTED in a build without it.
#pragma once

#include "tensor/tensor.h"

enum { SP_MAX_IMAGE_PIXELS = 1 << 27 };

// A few bytes can claim any size, so a decoder asks this before it allocates.
SP_MUST_USE sp_status *sp_check_image_size(uint32_t height, uint32_t width);

typedef struct sp_jpeg_options {
  int channels; // 1, 3, or 0 for the file's own.
  int ratio;    // Of the file's size to the result's.
  bool blocky_colors, accurate_dct, accept_truncated;
  const int32_t *window; // Top, left, height and width; NULL for all of the image.
} sp_jpeg_options;

// The decoders give [height, width, channels]. The caller releases *out, even after a failure.
SP_MUST_USE sp_status *sp_decode_jpeg(sp_bytes file, const sp_jpeg_options *options,
                                      sp_tensor **out);
SP_MUST_USE sp_status *sp_jpeg_shape(sp_bytes file, int64_t dims[3]);
// `channels` is 1, 3, 4, or 0 for the file's own; `dtype` is SP_U8 or SP_U16.
SP_MUST_USE sp_status *sp_decode_png(sp_bytes file, int channels, sp_dtype dtype, sp_tensor **out);
