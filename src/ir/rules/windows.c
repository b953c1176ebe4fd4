// Convolution and pooling.
#include "ir/rules/rules.h"

// No size, stride, dilation or padding of a window is larger.
#define WINDOW_LIMIT (INT64_C(1) << 31)

static sp_status *check_window_number(const char *what, int64_t value, int64_t least) {
  REQUIRE(value >= least && value <= WINDOW_LIMIT,
          "the window's %s is %" PRId64 ", but must be from %" PRId64 " to 2^31", what, value,
          least);
  return NULL;
}

// The window slides over x to give y.
static sp_status *check_sliding(const sp_window *window, const sp_type *x, const sp_type *y) {
  SP_TRY(check_same_dtype(x, y));
  SP_TRY(check_dtype(x->dtype, SP_REALS));
  REQUIRE(x->rank >= 3 && x->rank <= SP_MAX_SPATIAL + 2,
          "%s must have a batch axis, 1 to %d spatial axes and a channel axis",
          sp_type_text(x).text, SP_MAX_SPATIAL);
  REQUIRE(y->rank == x->rank && y->dims[0] == x->dims[0],
          "%s and %s must have the same rank and batch size", sp_type_text(x).text,
          sp_type_text(y).text);
  int64_t taps = 1;
  for (int i = 0; i < x->rank - 2; i++) {
    SP_TRY(check_window_number("size", window->size[i], 1));
    SP_TRY(check_window_number("stride", window->stride[i], 1));
    SP_TRY(check_window_number("dilation", window->dilation[i], 1));
    SP_TRY(check_window_number("padding", window->pad[i], -WINDOW_LIMIT));
    taps = sp_saturating_mul(taps, window->size[i]);
    REQUIRE(taps <= SP_MAX_ELEMENTS &&
                extent_of(window->size[i], window->dilation[i]) <= SP_MAX_ELEMENTS &&
                extent_of(y->dims[i + 1], window->stride[i]) <= SP_MAX_ELEMENTS,
            "the windows reach beyond the limit of 2^40 positions");
  }
  return NULL;
}

static int64_t channels_of(const sp_type *type) { return type->dims[type->rank - 1]; }

static sp_status *check_convolution(const sp_attributes *attrs, const sp_type *x,
                                    const sp_type *filter, const sp_type *y) {
  SP_TRY(check_same_dtype(x, filter));
  REQUIRE(filter->rank == x->rank, "the filter %s must have the rank of the input %s",
          sp_type_text(filter).text, sp_type_text(x).text);
  SP_TRY(check_sliding(&attrs->window, x, y));
  int spatial = x->rank - 2;
  for (int i = 0; i < spatial; i++)
    REQUIRE(filter->dims[i] == attrs->window.size[i],
            "axis %d of the filter %s must have the window's size, %" PRId64, i,
            sp_type_text(filter).text, attrs->window.size[i]);
  int64_t groups = attrs->feature_groups;
  REQUIRE(groups >= 1 && groups <= WINDOW_LIMIT, "there cannot be %" PRId64 " groups of channels",
          groups);
  REQUIRE(sp_saturating_mul(filter->dims[spatial], groups) == channels_of(x),
          "the input has %" PRId64 " channels, but the filter expects %" PRId64
          " in each of %" PRId64 " groups",
          channels_of(x), filter->dims[spatial], groups);
  REQUIRE(channels_of(filter) == channels_of(y),
          "the output has %" PRId64 " channels, but the filter makes %" PRId64, channels_of(y),
          channels_of(filter));
  REQUIRE(channels_of(y) % groups == 0,
          "%" PRId64 " output channels do not divide into %" PRId64 " groups", channels_of(y),
          groups);
  return NULL;
}

static sp_status *check_conv(const sp_instr *instr) {
  return check_convolution(&instr->attrs, operand(instr, 0), operand(instr, 1), &instr->type);
}

static sp_status *check_conv_input_grad(const sp_instr *instr) {
  return check_convolution(&instr->attrs, &instr->type, operand(instr, 1), operand(instr, 0));
}

static sp_status *check_conv_filter_grad(const sp_instr *instr) {
  return check_convolution(&instr->attrs, operand(instr, 0), &instr->type, operand(instr, 1));
}

static sp_status *check_pooling(const sp_attributes *attrs, const sp_type *x, const sp_type *y) {
  REQUIRE(attrs->function == SP_FN_ADD || attrs->function == SP_FN_MAX,
          "it pools with add or max, not %s", sp_function_name(attrs->function));
  SP_TRY(check_sliding(&attrs->window, x, y));
  REQUIRE(channels_of(x) == channels_of(y), "%s and %s must have the same channels",
          sp_type_text(x).text, sp_type_text(y).text);
  return NULL;
}

static sp_status *check_pool(const sp_instr *instr) {
  return check_pooling(&instr->attrs, operand(instr, 0), &instr->type);
}

static sp_status *check_pool_grad(const sp_instr *instr) {
  SP_TRY(check_pooling(&instr->attrs, &instr->type, operand(instr, 0)));
  return instr->operand_count == 2 ? check_result(instr, operand(instr, 1)) : NULL;
}

const sp_instr_rule sp_window_rules[SP_OPCODE_COUNT] = {
    [SP_OP_CONV] = {2, check_conv},
    [SP_OP_CONV_INPUT_GRAD] = {2, check_conv_input_grad},
    [SP_OP_CONV_FILTER_GRAD] = {2, check_conv_filter_grad},
    [SP_OP_POOL] = {1, check_pool},
    [SP_OP_POOL_GRAD] = {ANY_NUMBER, check_pool_grad},
};
