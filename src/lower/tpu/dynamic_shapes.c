// Uneven batches. Python pads each replica's input and passes its true size beside it. Here the
// size pins the program, so each replica runs one compiled for its own rows and padding reaches
// nothing.
#include "lower/lower.h"
#include "lower/tiles.h"
#include "lower/tpu/tables.h"

static void lower_set_dynamic_dimension_size(sp_builder *b, sp_call *call) {
  (void)b;
  sp_set_output(
      call, 0,
      sp_cut_to_true_size(call, sp_input(call, 0), sp_int_input(call, 1), sp_int_input(call, 2)));
}

// Values do not carry their bounds, so the axis is recognised by its size. XLA leaves the padding
// undefined; here it is zeros.
static void lower_remove_dynamic_dimension_size(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int axis = sp_checked_axis(b, sp_int_input(call, 1), x->type.rank);
  sp_type bounded = x->type;
  for (int i = 0, matches = 0; i < call->scope->bounds.count; i++) {
    const struct sp_bound *known = &call->scope->bounds.items[i];
    if (known->size != x->type.dims[axis]) continue;
    if (matches++ && known->bound != bounded.dims[axis])
      sp_fail(b, SP_UNIMPLEMENTED,
              "two dynamic axes have this size but different bounds; pad the tensor to its bound "
              "with tf.pad instead");
    bounded.dims[axis] = known->bound;
  }
  sp_set_output(call, 0, sp_resize_at_end(b, x, &bounded));
}

// Only the first elements of each tensor are real, and the core is told how many.
static void lower_copy_with_dynamic_shape(sp_builder *b, sp_call *call) {
  int count = call->node->output_count;
  if (!sp_require(b, sp_input_count(call) == 2 * count,
                  "it needs one unpadded size for each tensor"))
    return;
  for (int i = 0; i < count; i++)
    sp_set_output(call, i,
                  sp_slice_axis(b, sp_input(call, i), 0, 0, sp_int_input(call, count + i)));
}

const sp_op sp_dynamic_shape_ops[] = {
    {"XlaSetDynamicDimensionSize", lower_set_dynamic_dimension_size, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaRemoveDynamicDimensionSize", lower_remove_dynamic_dimension_size,
     .flags = SP_OP_CLUSTER_ONLY},
    {"TPUCopyWithDynamicShape", lower_copy_with_dynamic_shape},
    {0},
};
