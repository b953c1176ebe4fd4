// Making IR.
//
// A builder checks each instruction and keeps its first error. After an error every function
// returns a harmless float32 scalar, so a lowering reads as mathematics and tests for failure only
// before it trusts a rank or divides by a size.
//
// An instruction whose operands are constant is evaluated at once. That folds shapes inside a
// cluster, and it is how the host runs an op: there, every operand is constant.
#pragma once

#include "base/pool.h"
#include "ir/ir.h"

typedef sp_instr *sp_value;

// Evaluates a pure instruction. Each operand has a `value`, except that an operand of an
// elementwise instruction or a reduce may instead be a broadcast of something that has.
typedef sp_status *sp_folder(const sp_instr *instr, sp_pool *pool, sp_tensor **out);

typedef struct sp_builder {
  sp_program *program;
  sp_folder *fold; // NULL folds nothing.
  sp_pool *pool;   // For folding; may be NULL.
  bool eager;      // Fold whatever the size, and list nothing in the program.
  const char *origin, *origin_op;
  bool rounds_products;    // Whether the float32 products that it makes have a TPU's precision.
  unsigned session_number; // Sets apart the unseeded random ops of sessions that share a system.
  sp_status *status;       // The first error. The builder's owner takes it.
  sp_value not_known;      // What sp_require_constant could not work out, if that is the error.
  const sp_cancel *cancel; // Fails the next instruction once it is requested. May be NULL.

  // The arguments that the program is being compiled for, or NULL. sp_require_constant sets
  // pinned[i] when it uses the value of argument i, so the program is only good for that value.
  sp_tensor *const *arguments;
  bool *pinned;

  sp_block *block; // Where instructions go; NULL for the program's body.
  int depth;
} sp_builder;

// ---- Errors and memory ----

static inline bool sp_failed(const sp_builder *b) { return b->status != NULL; }
// Each keeps the first error, and returns the harmless value.
SP_PRINTF(3, 4) sp_value sp_fail(sp_builder *b, sp_code code, const char *format, ...);
sp_value sp_fail_with(sp_builder *b, sp_status *status); // Consumes it; NULL is no error.
// INVALID_ARGUMENT unless `holds`. False after any error: `if (!sp_require(...)) return;`.
SP_PRINTF(3, 4) bool sp_require(sp_builder *b, bool holds, const char *format, ...);

// Zeroed memory that lasts as long as the program; NULL, and an error, without memory.
void *sp_builder_alloc(sp_builder *b, size_t count, size_t size);
#define SP_SCRATCH(b, type, count) ((type *)sp_builder_alloc(b, (size_t)(count), sizeof(type)))

// Verifies, folds and appends a copy of `model`. Everything below is built on it.
sp_value sp_emit(sp_builder *b, const sp_instr *model);

// ---- Constants ----

sp_value sp_constant(sp_builder *b, sp_tensor *tensor); // Takes a reference of its own.
sp_value sp_constant_from(sp_builder *b, const sp_type *type, const void *data);
sp_value sp_scalar(sp_builder *b, sp_dtype dtype, double value);
sp_value sp_int_scalar(sp_builder *b, sp_dtype dtype, int64_t value);
sp_value sp_int_vector(sp_builder *b, sp_dtype dtype, int64_t count, const int64_t *values);
sp_value sp_full(sp_builder *b, const sp_type *type, double value);
sp_value sp_full_like(sp_builder *b, sp_value like, double value);
// Each element is its own index along `axis`.
sp_value sp_iota(sp_builder *b, const sp_type *type, int axis);

// Whether the value follows from constants alone, so that asking for it pins no argument.
static inline bool sp_is_constant(sp_value x) { return x->stage == SP_STAGE_CONSTANT; }
// The value now, for something that decides a shape; borrowed. NULL, and an error that names
// `what`, if it is not known until the program runs.
sp_tensor *sp_require_constant(sp_builder *b, sp_value x, const char *what);

// ---- Elementwise. Operands broadcast against each other as in NumPy. ----

sp_value sp_unary(sp_builder *b, sp_function function, sp_value x);
sp_value sp_binary(sp_builder *b, sp_function function, sp_value x, sp_value y);
sp_value sp_select(sp_builder *b, sp_value condition, sp_value yes, sp_value no);
// Floats to integers truncate and saturate, with NaN as 0; integers wrap; nonzero is true; a
// complex number gives its real part.
sp_value sp_convert(sp_builder *b, sp_value x, sp_dtype dtype);

#define SP_DEFINE_BINARY(name, FUNCTION, first, second)                                            \
  static inline sp_value sp_##name(sp_builder *b, sp_value x, sp_value y) {                        \
    return sp_binary(b, SP_FN_##FUNCTION, first, second);                                          \
  }
SP_DEFINE_BINARY(add, ADD, x, y)
SP_DEFINE_BINARY(sub, SUB, x, y)
SP_DEFINE_BINARY(mul, MUL, x, y)
SP_DEFINE_BINARY(div, DIV, x, y)
SP_DEFINE_BINARY(min, MIN, x, y)
SP_DEFINE_BINARY(max, MAX, x, y)
SP_DEFINE_BINARY(and, AND, x, y)
SP_DEFINE_BINARY(or, OR, x, y)
SP_DEFINE_BINARY(equal, EQ, x, y)
SP_DEFINE_BINARY(not_equal, NE, x, y)
SP_DEFINE_BINARY(less, LT, x, y)
SP_DEFINE_BINARY(less_equal, LE, x, y)
SP_DEFINE_BINARY(greater, LT, y, x)
SP_DEFINE_BINARY(greater_equal, LE, y, x)
#undef SP_DEFINE_BINARY

// low <= x <= high
static inline sp_value sp_between(sp_builder *b, sp_value x, sp_value low, sp_value high) {
  return sp_and(b, sp_less_equal(b, low, x), sp_less_equal(b, x, high));
}

// ---- Moving elements. Where a `shape` is taken, its dtype is ignored. ----

// The sizes that two shapes broadcast to, in a's dtype; an error if they do not.
sp_type sp_broadcast_types(sp_builder *b, const sp_type *x, const sp_type *y);

sp_value sp_reshape(sp_builder *b, sp_value x, const sp_type *shape);
// The same bytes as another type, of any shape.
sp_value sp_bitcast(sp_builder *b, sp_value x, const sp_type *type);
// Operand axis i becomes axis map[i], in rising order.
sp_value sp_broadcast_in(sp_builder *b, sp_value x, const sp_type *shape, const int *map);
// Aligns the last axes, as NumPy does.
sp_value sp_broadcast_to(sp_builder *b, sp_value x, const sp_type *shape);
// Result axis i is operand axis order[i].
sp_value sp_transpose(sp_builder *b, sp_value x, const int *order);
// `step` may be NULL for ones.
sp_value sp_slice(sp_builder *b, sp_value x, const int64_t *start, const int64_t *size,
                  const int64_t *step);
sp_value sp_slice_axis(sp_builder *b, sp_value x, int axis, int64_t start, int64_t size);
sp_value sp_reverse(sp_builder *b, sp_value x, sp_axes axes);
sp_value sp_concat(sp_builder *b, const sp_value *parts, int count, int axis);
// `fill` is a scalar. Negative amounts crop. `interior`, which may be NULL, goes between elements.
sp_value sp_pad(sp_builder *b, sp_value x, sp_value fill, const int64_t *low, const int64_t *high,
                const int64_t *interior);

// `starts` is an integer vector with an entry for each axis, clamped so that the slice fits.
sp_value sp_dynamic_slice(sp_builder *b, sp_value x, sp_value starts, const int64_t *size);
sp_value sp_dynamic_update_slice(sp_builder *b, sp_value x, sp_value update, sp_value starts);

// x[B..., O..., I..., S...] and indices[B..., X..., n] give [B..., O..., X..., S...], where B has
// `batch_rank` axes and I is the n axes from `axis` on. Indices are of any integer type, clamped.
sp_value sp_gather(sp_builder *b, sp_value x, sp_value indices, int axis, int batch_rank);
// x[I..., S...], indices[X..., n] and updates[X..., S...]. Each addressed element becomes
// combine(element, update), in row-major order of X. An update out of range is dropped. `combine`
// is SP_FN_REPLACE or any function of two operands that keeps their type.
sp_value sp_scatter(sp_builder *b, sp_function combine, sp_value x, sp_value indices,
                    sp_value updates);

// ---- Combining elements. 16-bit floats round at each step of a reduce or scan: widen first. ----

// The reduced axes disappear.
sp_value sp_reduce(sp_builder *b, sp_function combine, sp_value x, sp_axes axes);
// The first index of the min or max along a non-empty axis. NaN wins.
sp_value sp_argreduce(sp_builder *b, sp_function combine, sp_value x, int axis, sp_dtype index);
// Inclusive.
sp_value sp_scan(sp_builder *b, sp_function combine, sp_value x, int axis, bool backwards);
// The int32 indices that sort the last axis, stably. Floats sort as -NaN < -inf < -0 < 0 < NaN.
sp_value sp_argsort(sp_builder *b, sp_value x, bool descending);
// uint32[blocks, 4]: Philox4x32-10 of a uint64 key at the 128-bit counter, counter + 1, ... The
// counter is uint64[2], low half first.
sp_value sp_philox(sp_builder *b, sp_value key, sp_value counter, int64_t blocks);

// x[B..., m, k] times y[B..., k, n], with equal B. A flag swaps that operand's last two axes.
sp_value sp_dot(sp_builder *b, sp_value x, sp_value y, bool transpose_x, bool transpose_y);

// Tensors are [batch, spatial..., channels] with 1 to 3 spatial axes, and filters are [window...,
// in_channels / groups, out_channels]. Window entry i is for spatial axis i, and its sizes must be
// the filter's. `out` holds the result's spatial sizes.
sp_value sp_conv(sp_builder *b, sp_value x, sp_value filter, const sp_window *window,
                 int64_t groups, const int64_t *out);
sp_value sp_conv_input_grad(sp_builder *b, sp_value dy, sp_value filter, const sp_window *window,
                            int64_t groups, const sp_type *x_shape);
sp_value sp_conv_filter_grad(sp_builder *b, sp_value x, sp_value dy, const sp_window *window,
                             int64_t groups, const sp_type *filter_shape);
// `combine` is add or max.
sp_value sp_pool_windows(sp_builder *b, sp_function combine, sp_value x, const sp_window *window,
                         const int64_t *out);
sp_value sp_sum_pool_grad(sp_builder *b, sp_value dy, const sp_window *window,
                          const sp_type *x_shape);
// Each dy goes to the first largest x of its window.
sp_value sp_max_pool_grad(sp_builder *b, sp_value dy, sp_value x, const sp_window *window);

// ---- Replicas. The groups are copied, and must name every replica once. ----

sp_value sp_replica_id(sp_builder *b); // int32
sp_value sp_all_reduce(sp_builder *b, sp_function combine, sp_value x, sp_groups groups);
sp_value sp_all_gather(sp_builder *b, sp_value x, int axis, sp_groups groups);
sp_value sp_reduce_scatter(sp_builder *b, sp_function combine, sp_value x, int axis,
                           sp_groups groups);
sp_value sp_all_to_all(sp_builder *b, sp_value x, int split_axis, int concat_axis,
                       sp_groups groups);
// A replica that is no pair's target gets zeros.
sp_value sp_permute(sp_builder *b, sp_value x, sp_groups pairs);

// Stops the replica while the host does whatever `site` stands for. Host calls keep their order.
// One without an effect is dropped if nothing uses its result.
sp_value sp_call_host(sp_builder *b, int site, bool has_effect, const sp_value *operands, int count,
                      const sp_type *result);

// ---- Blocks ----

// Sends instructions to `block`, until sp_leave_block is given what this returns.
sp_block *sp_enter_block(sp_builder *b, sp_block *block);
void sp_leave_block(sp_builder *b, sp_block *outer);
// Each adds one to the current block.
sp_value sp_parameter(sp_builder *b, const sp_type *type);
void sp_yield(sp_builder *b, sp_value x);

// `blocks`, from SP_SCRATCH, are the condition and the body. Each takes the carried values; the
// condition yields one bool and the body their next values.
sp_value sp_while(sp_builder *b, const sp_value *initial, int count, sp_block *blocks);
// `index` is an int32 scalar; out of range it picks the last branch. Branches have no parameters.
sp_value sp_case(sp_builder *b, sp_value index, sp_block *branches, int count);
sp_value sp_result(sp_builder *b, sp_value control, int index);
