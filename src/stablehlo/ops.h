// The IR's instructions, in StableHLO's ops. Unless it says otherwise, each function has the
// meaning that docs/internals/ir.md gives to its name, and a result that is not empty.
#pragma once

#include "ir/ir.h"
#include "stablehlo/writer.h"

static inline bool sp_hlo_is_empty(const sp_type *type) { return !sp_type_elements(type); }

// ---- elementwise.c ----

// These three may be empty. An integer type saturates `number`, and wraps `integer`.
sp_hlo sp_hlo_full(sp_hlo_writer *w, const sp_type *type, double number);
sp_hlo sp_hlo_full_int(sp_hlo_writer *w, const sp_type *type, int64_t integer);
sp_hlo sp_hlo_identity(sp_hlo_writer *w, sp_function function, const sp_type *type);

// `direction` is EQ, NE, LT, LE, GT or GE.
sp_hlo sp_hlo_compare(sp_hlo_writer *w, const char *direction, sp_hlo x, sp_hlo y);
sp_hlo sp_hlo_select(sp_hlo_writer *w, sp_hlo condition, sp_hlo yes, sp_hlo no);
sp_hlo sp_hlo_convert(sp_hlo_writer *w, sp_hlo x, sp_dtype dtype);
// A 16-bit float as float32, and anything else as it is.
sp_hlo sp_hlo_widen(sp_hlo_writer *w, sp_hlo x);
sp_hlo sp_hlo_apply(sp_hlo_writer *w, sp_function function, const sp_hlo *operands);
// The div of floats narrower than float64, correctly rounded. XLA's own may be a unit off: it
// multiplies by a constant's reciprocal, and on a GPU approximates.
sp_hlo sp_hlo_exact_quotient(sp_hlo_writer *w, sp_hlo x, sp_hlo y);
// Gives the open op a region that combines two scalars.
void sp_hlo_combiner(sp_hlo_writer *w, sp_hlo_op *op, sp_function function, sp_dtype dtype);

// ---- movement.c. Where a `shape` is taken, its dtype is ignored. ----

sp_hlo sp_hlo_iota(sp_hlo_writer *w, const sp_type *type, int axis);
sp_hlo sp_hlo_reshape(sp_hlo_writer *w, sp_hlo x, const sp_type *shape);
// The unsigned type of the same width.
sp_dtype sp_hlo_bits_dtype(sp_dtype dtype);
sp_hlo sp_hlo_bitcast(sp_hlo_writer *w, sp_hlo x, const sp_type *type);
// `map` may be NULL for a scalar.
sp_hlo sp_hlo_broadcast(sp_hlo_writer *w, sp_hlo x, const sp_type *shape, const int *map);
sp_hlo sp_hlo_transpose(sp_hlo_writer *w, sp_hlo x, const int *map);
// Here and in a pad, `step` may be NULL for ones.
sp_hlo sp_hlo_slice(sp_hlo_writer *w, sp_hlo x, const sp_type *shape, const int64_t *start,
                    const int64_t *step);
// Element `index` of a vector, as a scalar.
sp_hlo sp_hlo_element(sp_hlo_writer *w, sp_hlo vector, int64_t index);
sp_hlo sp_hlo_pad(sp_hlo_writer *w, sp_hlo x, sp_hlo fill, const sp_type *shape,
                  const int64_t *start, const int64_t *step);
sp_hlo sp_hlo_reverse(sp_hlo_writer *w, sp_hlo x, sp_axes axes);
sp_hlo sp_hlo_concat(sp_hlo_writer *w, const sp_hlo *parts, int count, int axis);
// The set as an attribute.
sp_label sp_hlo_axes(sp_axes axes);

// ---- indexing.c ----

// The type of an index below `limit`.
static inline sp_dtype sp_hlo_index_dtype(int64_t limit) {
  return limit < INT32_MAX ? SP_I32 : SP_I64;
}

sp_hlo sp_hlo_dynamic_slice(sp_hlo_writer *w, sp_hlo x, sp_hlo starts, const sp_type *type);
sp_hlo sp_hlo_dynamic_update_slice(sp_hlo_writer *w, sp_hlo x, sp_hlo update, sp_hlo starts);
sp_hlo sp_hlo_gather(sp_hlo_writer *w, sp_hlo x, sp_hlo indices, int axis, int batch_rank);
sp_hlo sp_hlo_scatter(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo indices,
                      sp_hlo updates);

// ---- reductions.c ----

// A window over every axis of a tensor.
typedef struct sp_hlo_window {
  int rank;
  int64_t size[SP_MAX_RANK], stride[SP_MAX_RANK], dilation[SP_MAX_RANK];
  int64_t padding[SP_MAX_RANK][2];
} sp_hlo_window;

// A window of one element.
sp_hlo_window sp_hlo_point_window(int rank);
// The attribute of its padding.
sp_label sp_hlo_padding(const sp_hlo_window *window);

sp_hlo sp_hlo_reduce(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_axes axes);
sp_hlo sp_hlo_reduce_windows(sp_hlo_writer *w, sp_function function, sp_hlo x,
                             const sp_hlo_window *window, const sp_type *shape);
sp_hlo sp_hlo_scan(sp_hlo_writer *w, sp_function function, sp_hlo x, int axis, bool backwards);
sp_hlo sp_hlo_argreduce(sp_hlo_writer *w, sp_function function, sp_hlo x, int axis,
                        const sp_type *type);
// The least of each window's `places` at which x is NaN, or else largest. A window that covers
// nothing gives the highest integer.
sp_hlo sp_hlo_argmax_windows(sp_hlo_writer *w, sp_hlo x, sp_hlo places, const sp_hlo_window *window,
                             const sp_type *shape);

// ---- sorting.c ----

// Sorts the last axis of the keys, stably. sorted[0] gets them, and sorted[1] their former places.
void sp_hlo_sort_integers(sp_hlo_writer *w, sp_hlo keys, sp_hlo sorted[2]);
sp_hlo sp_hlo_argsort(sp_hlo_writer *w, sp_hlo x, bool backwards);
// The first k of each row of a backwards argsort.
sp_hlo sp_hlo_top_places(sp_hlo_writer *w, sp_hlo x, int64_t k);

// ---- Whole instructions, each in its own file. `in` holds their operands. ----

sp_hlo sp_hlo_philox(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in);
sp_hlo sp_hlo_dot(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in);
sp_hlo sp_hlo_convolution(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in);
sp_hlo sp_hlo_pooling(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in);
sp_hlo sp_hlo_collective(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in);
