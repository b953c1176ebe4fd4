// Ops that choose each element from one of their inputs.
#include "lower/math/formula.h"
#include "lower/math/tables.h"

// Only the condition broadcasts: a scalar picks a whole tensor, and a vector picks rows.
static void lower_select(sp_builder *b, sp_call *call) {
  sp_value condition = sp_input(call, 0);
  sp_value yes = sp_input(call, 1), no = sp_input_like(b, call, 2, yes);
  if (condition->type.rank == 1 && yes->type.rank > 1) {
    sp_require_dims(b, condition, &SP_TYPE(SP_BOOL, yes->type.dims[0]), "a condition on rows");
    condition = sp_spread_over(b, condition, yes, ~sp_axis_bit(0));
  } else if (condition->type.rank > 0) {
    sp_require_dims(b, condition, &yes->type, "the condition");
  }
  sp_set_output(call, 0, sp_select(b, condition, yes, no));
}

static void lower_select_v2(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_select(b, sp_input(call, 0), sp_input(call, 1), sp_input(call, 2)));
}

static sp_value clip_bound(sp_builder *b, const sp_call *call, int index) {
  sp_value bound = sp_input(call, index);
  return bound->type.rank == 0 ? bound : sp_input_like(b, call, index, sp_input(call, 0));
}

// Where the bounds cross, the lower one wins on the host and the upper one in a cluster.
static void lower_clip_by_value(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), low = clip_bound(b, call, 1), high = clip_bound(b, call, 2);
  if (sp_on_host(call)) sp_set_output(call, 0, sp_max(b, sp_min(b, x, high), low));
  else sp_set_output(call, 0, sp_min(b, sp_max(b, x, low), high));
}

const sp_op sp_selection_ops[] = {
    {"ClipByValue", lower_clip_by_value},
    {"Select", lower_select},
    {"SelectV2", lower_select_v2},
    {0},
};
