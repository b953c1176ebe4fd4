// Conversions between RGB and HSV, and adjustments of hue, saturation and contrast.
#include "lower/image/tables.h"
#include "lower/math/formula.h"

enum { CHANNELS = 3 };

// The hue is in turns. The value is the largest of red, green and blue, and the chroma their range.
typedef struct color {
  sp_value hue, chroma, value;
} color;

static bool read_channels(sp_builder *b, const sp_call *call, sp_value channels[CHANNELS]) {
  sp_value images = sp_widen(b, sp_input(call, 0));
  int last = images->type.rank - 1;
  if (!sp_require_dtype_in(b, images, SP_FLOATS) ||
      !sp_require(b, last >= 0 && images->type.dims[last] == CHANNELS,
                  "the images must have 3 channels on their last axis, but are %s",
                  sp_type_text(&images->type).text))
    return false;
  for (int i = 0; i < CHANNELS; i++) channels[i] = sp_slice_axis(b, images, last, i, 1);
  return !sp_failed(b);
}

static void write_channels(sp_builder *b, sp_call *call, const sp_value channels[CHANNELS]) {
  if (sp_failed(b)) return;
  sp_set_narrowed_output(b, call, 0, sp_concat(b, channels, CHANNELS, channels[0]->type.rank - 1));
}

static sp_value amount_input(sp_builder *b, const sp_call *call, sp_value like, const char *what) {
  sp_require_rank(b, sp_input(call, 1), 0, what);
  return sp_convert(b, sp_input(call, 1), like->type.dtype);
}

static sp_value clamp_to_unit(sp_builder *b, sp_value x) {
  return sp_clamp(b, x, sp_number(b, x, 0), sp_number(b, x, 1));
}

static color color_of(sp_builder *b, const sp_value rgb[CHANNELS]) {
  sp_value value = sp_max(b, sp_max(b, rgb[0], rgb[1]), rgb[2]);
  sp_value chroma = sp_sub(b, value, sp_min(b, sp_min(b, rgb[0], rgb[1]), rgb[2]));
  sp_value turn = sp_times(b, chroma, 6), hue = NULL;
  for (int i = CHANNELS - 1; i >= 0; i--) { // The first of the largest channels decides.
    sp_value lean = sp_sub(b, rgb[(i + 1) % CHANNELS], rgb[(i + 2) % CHANNELS]);
    sp_value near = sp_plus(b, sp_div(b, lean, turn), i / 3.0);
    hue = hue ? sp_select(b, sp_equal(b, rgb[i], value), near, hue) : near;
  }
  hue = sp_select(b, sp_is_negative(b, hue), sp_plus(b, hue, 1), hue);
  return (color){sp_only_if(b, sp_is_positive(b, chroma), hue), chroma, value};
}

static sp_value saturation_of(sp_builder *b, color c) {
  return sp_only_if(b, sp_is_positive(b, c.value), sp_div(b, c.chroma, c.value));
}

// Green and blue fade with the distance from their own hues, and red with nearness to cyan.
static void write_rgb(sp_builder *b, sp_call *call, color c) {
  static const double centres[CHANNELS] = {3, 2, 4}; // In sixths of a turn.
  sp_value sixths = sp_times(b, c.hue, 6), rgb[CHANNELS];
  for (int i = 0; i < CHANNELS; i++) {
    sp_value far = clamp_to_unit(b, sp_plus(b, sp_abs(b, sp_plus(b, sixths, -centres[i])), -1));
    rgb[i] = sp_sub(b, c.value, sp_mul(b, c.chroma, i == 0 ? sp_one_minus(b, far) : far));
  }
  write_channels(b, call, rgb);
}

static void lower_rgb_to_hsv(sp_builder *b, sp_call *call) {
  sp_value rgb[CHANNELS];
  if (!read_channels(b, call, rgb)) return;
  color c = color_of(b, rgb);
  write_channels(b, call, (sp_value[]){c.hue, saturation_of(b, c), c.value});
}

static void lower_hsv_to_rgb(sp_builder *b, sp_call *call) {
  sp_value hsv[CHANNELS];
  if (!read_channels(b, call, hsv)) return;
  write_rgb(b, call, (color){hsv[0], sp_mul(b, hsv[1], hsv[2]), hsv[2]});
}

static void lower_adjust_hue(sp_builder *b, sp_call *call) {
  sp_value rgb[CHANNELS];
  if (!read_channels(b, call, rgb)) return;
  color c = color_of(b, rgb);
  c.hue = sp_add(b, c.hue, amount_input(b, call, c.hue, "delta"));
  c.hue = sp_sub(b, c.hue, sp_floor(b, c.hue));
  // XLA goes through the saturation, so a pixel with no positive channel turns grey.
  if (!sp_on_host(call)) c.chroma = sp_only_if(b, sp_is_positive(b, c.value), c.chroma);
  write_rgb(b, call, c);
}

static void lower_adjust_saturation(sp_builder *b, sp_call *call) {
  sp_value rgb[CHANNELS];
  if (!read_channels(b, call, rgb)) return;
  color c = color_of(b, rgb);
  sp_value saturation = sp_mul(b, saturation_of(b, c), amount_input(b, call, c.hue, "scale"));
  c.chroma = sp_mul(b, clamp_to_unit(b, saturation), c.value);
  write_rgb(b, call, c);
}

static void lower_adjust_contrast(sp_builder *b, sp_call *call) {
  sp_value images = sp_widen(b, sp_input(call, 0));
  int rank = images->type.rank;
  if (!sp_require_dtype_in(b, images, SP_FLOATS) ||
      !sp_require(b, rank >= 3, "the images must have at least 3 axes, but have %d", rank))
    return;
  sp_axes plane = sp_axis_bit(rank - 3) | sp_axis_bit(rank - 2);
  sp_value mean = sp_over(b, sp_sum(b, images, plane), (double)sp_reduced_count(images, plane));
  mean = sp_spread_over(b, mean, images, plane);
  sp_value factor = amount_input(b, call, images, "contrast_factor");
  sp_set_narrowed_output(b, call, 0, sp_add(b, sp_mul(b, sp_sub(b, images, mean), factor), mean));
}

const sp_op sp_color_ops[] = {
    {"AdjustContrastv2", lower_adjust_contrast},
    {"AdjustHue", lower_adjust_hue},
    {"AdjustSaturation", lower_adjust_saturation},
    {"HSVToRGB", lower_hsv_to_rgb},
    {"RGBToHSV", lower_rgb_to_hsv},
    {0},
};
