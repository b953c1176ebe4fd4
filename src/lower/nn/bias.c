// Adding a number to each channel.
#include "lower/math/formula.h"
#include "lower/nn/layout.h"
#include "lower/nn/tables.h"

static bool require_channels(sp_builder *b, sp_value x) {
  return sp_require(b, x->type.rank >= 2, "the input needs at least 2 axes, but has %d",
                    x->type.rank);
}

static void lower_bias_add(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), bias = sp_input(call, 1);
  if (!require_channels(b, x)) return;
  int channel = sp_channel_axis(call->node, x->type.rank);
  sp_require_dims(b, bias, &SP_TYPE(0, x->type.dims[channel]), "the bias");
  sp_set_output(call, 0, sp_add(b, x, sp_broadcast_in(b, bias, &x->type, &channel)));
}

static void lower_bias_add_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_widen(b, sp_input(call, 0));
  if (!require_channels(b, dy)) return;
  sp_axes others = sp_every_axis(dy) & ~sp_axis_bit(sp_channel_axis(call->node, dy->type.rank));
  sp_set_narrowed_output(b, call, 0, sp_sum(b, dy, others));
}

const sp_op sp_bias_ops[] = {
    {"BiasAdd", lower_bias_add},
    {"BiasAddGrad", lower_bias_add_grad},
    {"BiasAddV1", lower_bias_add},
    {0},
};
