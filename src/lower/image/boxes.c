// Non-maximum suppression: keep the best box, drop those that overlap it, and repeat.
#include <math.h>

#include "base/numbers.h"
#include "lower/image/tables.h"
#include "lower/math/formula.h"
#include "lower/repeat.h"

// LOW and HIGH are the corners, as [boxes, 2]. A box that is out of the running scores -inf.
enum { LOW, HIGH, SCORES, MOST_OVERLAP, CHOSEN, COUNT, STATE_SIZE };

static sp_value area(sp_builder *b, sp_value low, sp_value high) {
  sp_value sides = sp_max(b, sp_sub(b, high, low), sp_number(b, low, 0));
  return sp_reduce(b, SP_FN_MUL, sides, sp_axis_bit(1));
}

// Each box's intersection over union with box `index`; NaN if both are empty.
static sp_value overlaps(sp_builder *b, sp_value low, sp_value high, sp_value index) {
  sp_value point = sp_reshape(b, index, &SP_TYPE(0, 1, 1));
  sp_value its_low = sp_gather(b, low, point, 0, 0), its_high = sp_gather(b, high, point, 0, 0);
  sp_value shared = area(b, sp_max(b, low, its_low), sp_min(b, high, its_high));
  sp_value both = sp_add(b, area(b, low, high), area(b, its_low, its_high));
  return sp_div(b, shared, sp_sub(b, both, shared));
}

static void choose_box(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)context;
  sp_value scores = state[SCORES], out = sp_number(b, scores, -INFINITY);
  sp_value best = sp_argreduce(b, SP_FN_MAX, scores, 0, SP_I32);
  sp_value found = sp_greater(b, sp_reduce(b, SP_FN_MAX, scores, sp_axis_bit(0)), out);
  sp_value entry = sp_reshape(b, sp_only_if(b, found, best), &SP_TYPE(0, 1));
  state[CHOSEN] =
      sp_dynamic_update_slice(b, state[CHOSEN], entry, sp_reshape(b, trip, &SP_TYPE(0, 1)));
  state[COUNT] = sp_add(b, state[COUNT], sp_convert(b, found, SP_I32));

  sp_value near = sp_greater(b, overlaps(b, state[LOW], state[HIGH], best), state[MOST_OVERLAP]);
  sp_value itself = sp_equal(b, sp_iota(b, &SP_TYPE(SP_I32, scores->type.dims[0]), 0), best);
  state[SCORES] = sp_select(b, sp_or(b, near, itself), out, scores);
}

static sp_value threshold_input(sp_builder *b, const sp_call *call, int index, const char *what) {
  sp_require_rank(b, sp_input(call, index), 0, what);
  return sp_convert(b, sp_input(call, index), SP_F32);
}

static bool read_candidates(sp_builder *b, const sp_call *call, sp_value *state) {
  sp_value boxes = sp_convert(b, sp_input(call, 0), SP_F32);
  sp_value scores = sp_convert(b, sp_input(call, 1), SP_F32);
  if (!sp_require_rank(b, scores, 1, "scores") ||
      !sp_require_dims(b, boxes, &SP_TYPE(0, scores->type.dims[0], 4), "boxes"))
    return false;
  sp_value corner = sp_slice_axis(b, boxes, 1, 0, 2), opposite = sp_slice_axis(b, boxes, 1, 2, 2);
  state[LOW] = sp_min(b, corner, opposite);
  state[HIGH] = sp_max(b, corner, opposite);

  sp_value out = sp_number(b, scores, -INFINITY);
  sp_value least = sp_input_count(call) > 4 ? threshold_input(b, call, 4, "score_threshold") : out;
  state[SCORES] = sp_select(b, sp_greater(b, scores, least), scores, out);
  sp_value most = state[MOST_OVERLAP] = threshold_input(b, call, 3, "iou_threshold");
  if (!sp_on_host(call)) return !sp_failed(b);
  sp_value outside = sp_or(b, sp_is_negative(b, most), sp_is_negative(b, sp_one_minus(b, most)));
  return sp_require(b, sp_first_true(b, outside) < 0, "iou_threshold must be from 0 to 1");
}

static void lower_suppression(sp_builder *b, sp_call *call) {
  sp_value state[STATE_SIZE];
  int64_t wanted = sp_int_input(call, 2);
  if (!sp_require(b, wanted >= 0, "max_output_size must not be negative") ||
      !read_candidates(b, call, state))
    return;
  bool counted = call->node->output_count > 1;
  bool padded = counted && sp_attr_bool(call->node, "pad_to_max_output_size");
  int64_t trips = sp_min_i64(wanted, state[SCORES]->type.dims[0]);
  state[CHOSEN] = sp_full(b, &SP_TYPE(SP_I32, padded ? wanted : trips), 0);
  state[COUNT] = sp_int_scalar(b, SP_I32, 0);
  sp_repeat(b, trips, state, STATE_SIZE, choose_box, NULL);

  if (!padded) {
    const sp_tensor *count = sp_require_constant(
        b, state[COUNT], "without pad_to_max_output_size, the number of boxes selected");
    if (count) state[CHOSEN] = sp_slice_axis(b, state[CHOSEN], 0, 0, sp_tensor_int(count, 0));
  }
  sp_set_output(call, 0, state[CHOSEN]);
  if (counted) sp_set_output(call, 1, state[COUNT]);
}

const sp_op sp_box_ops[] = {
    {"NonMaxSuppressionV2", lower_suppression},
    {"NonMaxSuppressionV3", lower_suppression},
    {"NonMaxSuppressionV4", lower_suppression},
    {0},
};
