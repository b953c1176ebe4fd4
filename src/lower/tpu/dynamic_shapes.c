// Uneven batches. Python pads each replica's input and passes its true size beside it. Here the
// size pins the program, so each replica runs one compiled for its own rows and padding reaches
// nothing.
#include <inttypes.h>

#include "lower/call.h"
#include "lower/tpu/tables.h"

static void lower_set_dynamic_dimension_size(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int axis = sp_checked_axis(b, sp_int_input(call, 1), x->type.rank);
  int64_t size = sp_int_input(call, 2);
  if (sp_require(b, size >= 0 && size <= x->type.dims[axis],
                 "the size %" PRId64 " does not fit axis %d of %s", size, axis,
                 sp_type_text(&x->type).text))
    sp_set_output(call, 0, sp_slice_axis(b, x, axis, 0, size));
}

const sp_op sp_dynamic_shape_ops[] = {
    {"XlaSetDynamicDimensionSize", lower_set_dynamic_dimension_size, .flags = SP_OP_CLUSTER_ONLY},
    {0},
};
