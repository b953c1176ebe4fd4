// Ops that trade blocks of an image for batch entries or channels.
#include "lower/array/dims.h"
#include "lower/array/pad.h"
#include "lower/array/tables.h"

// Moving a block splits each of its axes in two, beside the batch and the remaining axes.
enum { MAX_BLOCK_RANK = (SP_MAX_RANK - 2) / 2 };

static int64_t block_size_attr(sp_builder *b, const sp_call *call) {
  enum { MAX_BLOCK_SIZE = 1 << 20 };
  int64_t size = sp_attr_int(call->node, "block_size");
  bool valid = sp_require(b, size >= 2 && size <= MAX_BLOCK_SIZE,
                          "block_size must be from 2 to %d, not %" PRId64, MAX_BLOCK_SIZE, size);
  return valid ? size : 1;
}

static int64_t divide_axis(sp_builder *b, sp_value x, int axis, int64_t block) {
  int64_t size = x->type.dims[axis];
  sp_require(b, size % block == 0,
             "axis %d has size %" PRId64 ", which is not a multiple of %" PRId64, axis, size,
             block);
  return size / block;
}

// `order` transposes `split` into what reshapes to `joined`.
typedef struct {
  sp_type split, joined;
  int order[SP_MAX_RANK];
} shuffle;

static sp_value apply_shuffle(sp_builder *b, const shuffle *plan, sp_value x) {
  return sp_reshape(b, sp_transpose(b, sp_reshape(b, x, &plan->split), plan->order), &plan->joined);
}

// ---- Space and batch ----

// The block's sizes, for the axes from 1 on.
static sp_type block_of(sp_builder *b, const sp_call *call, sp_value x) {
  sp_type block;
  if (sp_input_count(call) == 2) {
    int64_t size = block_size_attr(b, call);
    block = SP_TYPE(SP_BOOL, size, size);
  } else {
    block = sp_shape_input(call, 1, SP_BOOL);
  }
  sp_require(b, sp_type_elements(&block) > 0, "the sizes in block_shape must be positive");
  sp_require(b, block.rank <= MAX_BLOCK_RANK, "a block can have at most %d axes", MAX_BLOCK_RANK);
  sp_require_min_rank(b, x, 1 + block.rank, "the input");
  return block;
}

static void lower_space_to_batch(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_type block = block_of(b, call, x);
  if (sp_failed(b)) return;
  int n = block.rank;
  sp_margins margins = sp_margins_input(call, sp_input_count(call) - 1, 1, n, "paddings");
  x = sp_pad(b, x, sp_blank(b, &SP_SCALAR(x->type.dtype)), margins.low, margins.high, NULL);

  // [batch, (outer, inner)..., rest] becomes [inner..., batch, outer..., rest].
  shuffle plan = {SP_TYPE(x->type.dtype, x->type.dims[0]), x->type, {0}};
  for (int i = 0; i < n; i++) {
    plan.joined.dims[1 + i] = divide_axis(b, x, 1 + i, block.dims[i]);
    sp_append_dim(b, &plan.split, plan.joined.dims[1 + i]);
    sp_append_dim(b, &plan.split, block.dims[i]);
    plan.order[i] = 2 * i + 2;
    plan.order[n + 1 + i] = 2 * i + 1;
  }
  sp_append_dim(b, &plan.split, sp_type_span(&x->type, 1 + n, x->type.rank));
  plan.order[2 * n + 1] = 2 * n + 1;
  sp_set_dim(b, &plan.joined, 0, sp_saturating_mul(x->type.dims[0], sp_type_elements(&block)));
  sp_set_output(call, 0, apply_shuffle(b, &plan, x));
}

static void lower_batch_to_space(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_type block = block_of(b, call, x);
  if (sp_failed(b)) return;
  int n = block.rank;
  sp_margins crops = sp_margins_input(call, sp_input_count(call) - 1, 1, n, "crops");

  // [inner..., batch, outer..., rest] becomes [batch, (outer, inner)..., rest].
  shuffle plan = {block, x->type, {n}};
  plan.joined.dims[0] = divide_axis(b, x, 0, sp_type_elements(&block));
  sp_append_dims(b, &plan.split, &plan.joined, 0, 1 + n);
  sp_append_dim(b, &plan.split, sp_type_span(&x->type, 1 + n, x->type.rank));
  for (int i = 0; i < n; i++) {
    sp_set_dim(b, &plan.joined, 1 + i, sp_saturating_mul(x->type.dims[1 + i], block.dims[i]));
    plan.order[2 * i + 1] = n + 1 + i;
    plan.order[2 * i + 2] = i;
  }
  plan.order[2 * n + 1] = 2 * n + 1;

  sp_type kept = plan.joined;
  for (int axis = 1; axis <= n; axis++) {
    kept.dims[axis] -= crops.low[axis] + crops.high[axis];
    sp_require(b, kept.dims[axis] >= 0, "the crops are larger than axis %d", axis);
  }
  sp_set_output(call, 0, sp_slice(b, apply_shuffle(b, &plan, x), crops.low, kept.dims, NULL));
}

// ---- Space and depth ----

// NCHW_VECT_C is NCHW with a last axis of lanes, which stays where it is.
static bool is_channels_last(const sp_call *call) {
  return sp_attr_is(call->node, "data_format", "NHWC");
}

static bool require_image(sp_builder *b, const sp_call *call, sp_value x) {
  bool vectors = sp_attr_is(call->node, "data_format", "NCHW_VECT_C");
  return sp_require_rank(b, x, vectors ? 5 : 4, "the input");
}

static void lower_space_to_depth(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int64_t k = block_size_attr(b, call);
  if (!require_image(b, call, x)) return;
  bool last = is_channels_last(call);
  int rows = last ? 1 : 2, depth = last ? 3 : 1;
  int64_t n = x->type.dims[0], c = x->type.dims[depth];
  int64_t h = divide_axis(b, x, rows, k), w = divide_axis(b, x, rows + 1, k);
  int64_t lanes = sp_type_span(&x->type, 4, x->type.rank);

  shuffle plan =
      last ? (shuffle){SP_TYPE(SP_BOOL, n, h, k, w, k, c), x->type, {0, 1, 3, 2, 4, 5}}
           : (shuffle){SP_TYPE(SP_BOOL, n, c, h, k, w, k, lanes), x->type, {0, 3, 5, 1, 2, 4, 6}};
  plan.joined.dims[rows] = h;
  plan.joined.dims[rows + 1] = w;
  plan.joined.dims[depth] = sp_saturating_mul(c, k * k);
  sp_set_output(call, 0, apply_shuffle(b, &plan, x));
}

static void lower_depth_to_space(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int64_t k = block_size_attr(b, call);
  if (!require_image(b, call, x)) return;
  bool last = is_channels_last(call);
  int rows = last ? 1 : 2, depth = last ? 3 : 1;
  int64_t n = x->type.dims[0], c = divide_axis(b, x, depth, k * k);
  int64_t h = x->type.dims[rows], w = x->type.dims[rows + 1];
  int64_t lanes = sp_type_span(&x->type, 4, x->type.rank);

  shuffle plan =
      last ? (shuffle){SP_TYPE(SP_BOOL, n, h, w, k, k, c), x->type, {0, 1, 3, 2, 4, 5}}
           : (shuffle){SP_TYPE(SP_BOOL, n, k, k, c, h, w, lanes), x->type, {0, 3, 4, 1, 5, 2, 6}};
  plan.joined.dims[rows] = h * k;
  plan.joined.dims[rows + 1] = w * k;
  plan.joined.dims[depth] = c;
  sp_set_output(call, 0, apply_shuffle(b, &plan, x));
}

const sp_op sp_block_ops[] = {
    {"SpaceToBatch", lower_space_to_batch},
    {"SpaceToBatchND", lower_space_to_batch},
    {"BatchToSpace", lower_batch_to_space},
    {"BatchToSpaceND", lower_batch_to_space},
    {"SpaceToDepth", lower_space_to_depth},
    {"DepthToSpace", lower_depth_to_space},
    {0},
};
