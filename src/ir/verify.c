// One rule for each opcode. A rule may trust its operands' types and its result's sizes.
#include "ir/verify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

// No size, stride, dilation or padding of a window is larger.
#define WINDOW_LIMIT (INT64_C(1) << 31)

// ---- Refusing ----

// Consumes `reason` and returns it as "add of int32[2] and int32[3]: reason".
static sp_status *about(const sp_instr *instr, sp_status *reason) {
  enum { MOST_SHOWN = 4 };
  sp_text text = {0};
  int shown = instr->block_count ? 0 : (int)sp_min_i64(instr->operand_count, MOST_SHOWN);
  for (int i = 0; i < shown; i++) {
    const char *joint = !i ? " of" : i == instr->operand_count - 1 ? " and" : ",";
    sp_text_format(&text, "%s %s", joint, sp_type_text(&instr->operands[i]->type).text);
  }
  if (shown && shown < instr->operand_count)
    sp_text_format(&text, " and %d more", instr->operand_count - shown);
  reason = sp_annotate(reason, "%s%s", sp_instr_name(instr), sp_text_string(&text));
  sp_text_free(&text);
  return reason;
}

// The message's arguments are evaluated only on failure.
#define REQUIRE(condition, ...)                                                                    \
  do {                                                                                             \
    if (!(condition)) return sp_error(SP_INVALID_ARGUMENT, __VA_ARGS__);                           \
  } while (0)

// ---- What rules share ----

static const sp_type *operand(const sp_instr *instr, int index) {
  return &instr->operands[index]->type;
}

static sp_status *check_result(const sp_instr *instr, const sp_type *want) {
  REQUIRE(sp_same_type(&instr->type, want), "the result must be %s, not %s",
          sp_type_text(want).text, sp_type_text(&instr->type).text);
  return NULL;
}

static sp_status *check_result_sizes(const sp_instr *instr, sp_dtype dtype, const sp_type *sizes) {
  sp_type want = *sizes;
  want.dtype = dtype;
  return check_result(instr, &want);
}

// The result has the element type and the rank of the first operand.
static sp_status *check_like_operand(const sp_instr *instr) {
  REQUIRE(instr->type.rank == operand(instr, 0)->rank, "the result %s must have rank %d",
          sp_type_text(&instr->type).text, operand(instr, 0)->rank);
  return check_result_sizes(instr, operand(instr, 0)->dtype, &instr->type);
}

static sp_status *check_dtype(sp_dtype dtype, unsigned allowed) {
  REQUIRE(sp_dtype_in(dtype, allowed), "it is not defined for %s", sp_dtype_name(dtype));
  return NULL;
}

static sp_status *check_same_dtype(const sp_type *a, const sp_type *b) {
  REQUIRE(a->dtype == b->dtype, "the element types %s and %s differ", sp_dtype_name(a->dtype),
          sp_dtype_name(b->dtype));
  return NULL;
}

static sp_status *check_axis(int axis, const sp_type *type) {
  REQUIRE(axis >= 0 && axis < type->rank, "%s has no axis %d", sp_type_text(type).text, axis);
  return NULL;
}

static sp_status *check_axes(sp_axes axes, const sp_type *type) {
  sp_axes beyond = axes >> type->rank;
  return beyond ? check_axis(type->rank + __builtin_ctz(beyond), type) : NULL;
}

static sp_status *check_combiner(sp_function function, sp_dtype dtype) {
  REQUIRE(sp_function_arity(function) == 2 && sp_function_result(function, dtype) == dtype,
          "%s cannot combine elements of type %s", sp_function_name(function),
          sp_dtype_name(dtype));
  return NULL;
}

static sp_status *check_reducer(sp_function function, sp_dtype dtype) {
  REQUIRE(sp_function_reduces(function), "%s cannot reduce", sp_function_name(function));
  return check_combiner(function, dtype);
}

static bool same_span(const sp_type *a, const sp_type *b, int first, int end) {
  for (int axis = first; axis < end; axis++)
    if (a->dims[axis] != b->dims[axis]) return false;
  return true;
}

static sp_status *append_axes(sp_type *type, const sp_type *from, int first, int end) {
  REQUIRE(type->rank + end - first <= SP_MAX_RANK, "it needs more than %d axes", SP_MAX_RANK);
  for (int axis = first; axis < end; axis++) type->dims[type->rank++] = from->dims[axis];
  return NULL;
}

static sp_type without_axes(const sp_type *type, sp_axes axes) {
  sp_type rest = {type->dtype};
  for (int axis = 0; axis < type->rank; axis++)
    if (!(axes >> axis & 1)) rest.dims[rest.rank++] = type->dims[axis];
  return rest;
}

// ---- Sources and elementwise instructions ----

static sp_status *check_parameter(const sp_instr *instr) {
  REQUIRE(instr->attrs.index >= 0, "the index %d is negative", instr->attrs.index);
  return NULL;
}

static sp_status *check_constant(const sp_instr *instr) {
  REQUIRE(instr->value, "it has no value");
  return check_result(instr, &instr->value->type);
}

static sp_status *check_iota(const sp_instr *instr) {
  SP_TRY(check_dtype(instr->type.dtype, SP_NUMBERS));
  return check_axis(instr->attrs.axis, &instr->type);
}

static sp_status *check_replica_id(const sp_instr *instr) {
  return check_result(instr, &SP_SCALAR(SP_I32));
}

static sp_status *check_apply(const sp_instr *instr) {
  sp_function function = instr->attrs.function;
  REQUIRE(function != SP_FN_REPLACE, "it only serves to scatter");
  const sp_type *last = operand(instr, instr->operand_count - 1);
  for (int i = 0; i < instr->operand_count - 1; i++) {
    if (function == SP_FN_SELECT && i == 0)
      REQUIRE(operand(instr, 0)->dtype == SP_BOOL, "the condition must be bool");
    else SP_TRY(check_same_dtype(operand(instr, i), last));
    REQUIRE(sp_same_dims(operand(instr, i), last), "the shapes differ");
  }
  sp_dtype dtype = sp_function_result(function, last->dtype);
  REQUIRE(dtype != SP_NO_DTYPE, "it is not defined for %s", sp_dtype_name(last->dtype));
  return check_result_sizes(instr, dtype, last);
}

static sp_status *check_convert(const sp_instr *instr) {
  sp_dtype to = instr->type.dtype;
  REQUIRE(sp_dtype_in(operand(instr, 0)->dtype, SP_PLAIN) && sp_dtype_in(to, SP_PLAIN),
          "it cannot become %s; only numbers and bools convert", sp_dtype_name(to));
  return check_result_sizes(instr, to, operand(instr, 0));
}

// ---- Moving elements ----

static sp_status *check_bitcast(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *y = &instr->type;
  REQUIRE(sp_dtype_in(x->dtype, SP_PLAIN) && sp_dtype_in(y->dtype, SP_NUMBERS),
          "it cannot become %s; only numbers share their bits", sp_type_text(y).text);
  REQUIRE(sp_type_bytes(x) == sp_type_bytes(y), "it has %zu bytes, but %s has %zu",
          sp_type_bytes(x), sp_type_text(y).text, sp_type_bytes(y));
  return NULL;
}

static sp_status *check_reshape(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *y = &instr->type;
  REQUIRE(sp_type_elements(x) == sp_type_elements(y),
          "it has %" PRId64 " elements, but %s has %" PRId64, sp_type_elements(x),
          sp_type_text(y).text, sp_type_elements(y));
  return check_same_dtype(x, y);
}

static sp_status *check_broadcast(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *y = &instr->type;
  const int *map = instr->attrs.map;
  REQUIRE(x->rank <= y->rank, "it has more axes than %s", sp_type_text(y).text);
  for (int axis = 0; axis < x->rank; axis++) {
    SP_TRY(check_axis(map[axis], y));
    REQUIRE(!axis || map[axis] > map[axis - 1], "the axes must keep their order");
    REQUIRE(x->dims[axis] == 1 || x->dims[axis] == y->dims[map[axis]],
            "axis %d does not fit axis %d of %s", axis, map[axis], sp_type_text(y).text);
  }
  return check_same_dtype(x, y);
}

static sp_status *check_transpose(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  sp_type want = *x;
  sp_axes seen = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    int from = instr->attrs.map[axis];
    SP_TRY(check_axis(from, x));
    REQUIRE(!(seen >> from & 1), "the order names axis %d more than once", from);
    seen |= 1u << from;
    want.dims[axis] = x->dims[from];
  }
  return check_result(instr, &want);
}

// How many positions `count` elements cover when they are `step` apart.
static int64_t extent_of(int64_t count, int64_t step) {
  return count ? sp_saturating_add(sp_saturating_mul(count - 1, step), 1) : 0;
}

static sp_status *check_slice(const sp_instr *instr) {
  SP_TRY(check_like_operand(instr));
  for (int axis = 0; axis < instr->type.rank; axis++) {
    int64_t start = instr->attrs.lattice.start[axis], step = instr->attrs.lattice.step[axis];
    int64_t count = instr->type.dims[axis];
    REQUIRE(step >= 1, "the step %" PRId64 " along axis %d is not positive", step, axis);
    REQUIRE(start >= 0 && extent_of(count, step) <= operand(instr, 0)->dims[axis] - start,
            "%" PRId64 " elements from index %" PRId64 " in steps of %" PRId64
            " do not fit axis %d",
            count, start, step, axis);
  }
  return NULL;
}

static sp_status *check_reverse(const sp_instr *instr) {
  SP_TRY(check_axes(instr->attrs.axes, operand(instr, 0)));
  return check_result(instr, operand(instr, 0));
}

static sp_status *check_concat(const sp_instr *instr) {
  REQUIRE(instr->operand_count > 0, "it needs at least one part");
  int axis = instr->attrs.axis;
  const sp_type *first = operand(instr, 0);
  sp_type want = *first;
  SP_TRY(check_axis(axis, first));
  for (int i = 1; i < instr->operand_count; i++) {
    const sp_type *part = operand(instr, i);
    SP_TRY(check_same_dtype(first, part));
    REQUIRE(part->rank == first->rank && same_span(first, part, 0, axis) &&
                same_span(first, part, axis + 1, first->rank),
            "part %d is %s, but may differ from the first only along axis %d", i,
            sp_type_text(part).text, axis);
    want.dims[axis] = sp_saturating_add(want.dims[axis], part->dims[axis]);
  }
  return check_result(instr, &want);
}

static sp_status *check_pad(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  SP_TRY(check_same_dtype(x, operand(instr, 1)));
  REQUIRE(operand(instr, 1)->rank == 0, "the fill must be a scalar");
  SP_TRY(check_like_operand(instr));
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t start = instr->attrs.lattice.start[axis], step = instr->attrs.lattice.step[axis];
    REQUIRE(step >= 1, "the padding between elements of axis %d is negative", axis);
    REQUIRE(start >= -SP_MAX_ELEMENTS && start <= SP_MAX_ELEMENTS && step <= SP_MAX_ELEMENTS &&
                extent_of(x->dims[axis], step) <= SP_MAX_ELEMENTS,
            "the padding of axis %d is beyond the limit of 2^40", axis);
  }
  return NULL;
}

static sp_status *check_dynamic_box(const sp_type *x, const sp_type *box, const sp_type *starts) {
  SP_TRY(check_same_dtype(x, box));
  REQUIRE(sp_dtype_in(starts->dtype, SP_INTEGERS) && starts->rank == 1 &&
              starts->dims[0] == x->rank,
          "the starts must be a vector of %d integers", x->rank);
  bool fits = box->rank == x->rank;
  for (int axis = 0; fits && axis < x->rank; axis++) fits = box->dims[axis] <= x->dims[axis];
  REQUIRE(fits, "%s does not fit inside %s", sp_type_text(box).text, sp_type_text(x).text);
  return NULL;
}

static sp_status *check_dynamic_slice(const sp_instr *instr) {
  return check_dynamic_box(operand(instr, 0), &instr->type, operand(instr, 1));
}

static sp_status *check_dynamic_update_slice(const sp_instr *instr) {
  SP_TRY(check_dynamic_box(operand(instr, 0), operand(instr, 1), operand(instr, 2)));
  return check_result(instr, operand(instr, 0));
}

// `indices` address axes of x from `axis` on; *end is the axis after those.
static sp_status *check_indices(const sp_type *x, const sp_type *indices, int axis, int *end) {
  REQUIRE(sp_dtype_in(indices->dtype, SP_INTEGERS), "the indices must be integers");
  REQUIRE(indices->rank >= 1, "the indices must have at least one axis");
  int64_t depth = indices->dims[indices->rank - 1];
  REQUIRE(axis >= 0 && axis + depth <= x->rank, "%s has no %" PRId64 " axes to index from axis %d",
          sp_type_text(x).text, depth, axis);
  *end = axis + (int)depth;
  return NULL;
}

static sp_status *check_gather(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *indices = operand(instr, 1);
  int axis = instr->attrs.axis, batch_rank = instr->attrs.batch_rank, end;
  SP_TRY(check_indices(x, indices, axis, &end));
  REQUIRE(batch_rank >= 0 && batch_rank <= axis && batch_rank < indices->rank,
          "there cannot be %d batch axes when indexing axis %d", batch_rank, axis);
  REQUIRE(same_span(x, indices, 0, batch_rank), "the first %d axes must be equal", batch_rank);
  sp_type want = {x->dtype};
  SP_TRY(append_axes(&want, x, 0, axis));
  SP_TRY(append_axes(&want, indices, batch_rank, indices->rank - 1));
  SP_TRY(append_axes(&want, x, end, x->rank));
  SP_TRY(check_result(instr, &want));
  REQUIRE(sp_type_span(x, axis, end) || !sp_type_elements(&want),
          "no index is in range, because an indexed axis is empty");
  return NULL;
}

static sp_status *check_scatter(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0), *indices = operand(instr, 1);
  int end;
  SP_TRY(check_indices(x, indices, 0, &end));
  sp_type updates = {x->dtype};
  SP_TRY(append_axes(&updates, indices, 0, indices->rank - 1));
  SP_TRY(append_axes(&updates, x, end, x->rank));
  REQUIRE(sp_same_type(operand(instr, 2), &updates), "the updates must be %s",
          sp_type_text(&updates).text);
  SP_TRY(check_combiner(instr->attrs.function, x->dtype));
  return check_result(instr, x);
}

// ---- Combining elements ----

static sp_status *check_reduce(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  SP_TRY(check_reducer(instr->attrs.function, x->dtype));
  SP_TRY(check_axes(instr->attrs.axes, x));
  sp_type want = without_axes(x, instr->attrs.axes);
  return check_result(instr, &want);
}

static sp_status *check_index_dtype(sp_dtype dtype, int64_t size) {
  REQUIRE(sp_dtype_in(dtype, SP_INTEGERS), "an index cannot be %s", sp_dtype_name(dtype));
  int bits = 8 * (int)sp_dtype_size(dtype) - sp_dtype_in(dtype, SP_SIGNED);
  REQUIRE(bits >= 63 || size <= INT64_C(1) << bits, "%s cannot index %" PRId64 " elements",
          sp_dtype_name(dtype), size);
  return NULL;
}

static sp_status *check_argreduce(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  int axis = instr->attrs.axis;
  REQUIRE(instr->attrs.function == SP_FN_MIN || instr->attrs.function == SP_FN_MAX,
          "it finds a min or a max, not %s", sp_function_name(instr->attrs.function));
  SP_TRY(check_dtype(x->dtype, SP_REALS));
  SP_TRY(check_axis(axis, x));
  REQUIRE(x->dims[axis], "axis %d is empty", axis);
  SP_TRY(check_index_dtype(instr->type.dtype, x->dims[axis]));
  sp_type sizes = without_axes(x, 1u << axis);
  return check_result_sizes(instr, instr->type.dtype, &sizes);
}

static sp_status *check_scan(const sp_instr *instr) {
  SP_TRY(check_reducer(instr->attrs.function, operand(instr, 0)->dtype));
  SP_TRY(check_axis(instr->attrs.axis, operand(instr, 0)));
  return check_result(instr, operand(instr, 0));
}

static sp_status *check_argsort(const sp_instr *instr) {
  const sp_type *x = operand(instr, 0);
  SP_TRY(check_dtype(x->dtype, SP_REALS));
  REQUIRE(x->rank >= 1, "a scalar has no axis to sort");
  SP_TRY(check_index_dtype(SP_I32, x->dims[x->rank - 1]));
  return check_result_sizes(instr, SP_I32, x);
}

static sp_status *check_philox(const sp_instr *instr) {
  REQUIRE(sp_same_type(operand(instr, 0), &SP_SCALAR(SP_U64)), "the key must be uint64[]");
  REQUIRE(sp_same_type(operand(instr, 1), &SP_TYPE(SP_U64, 2)), "the counter must be uint64[2]");
  return check_result(instr, &SP_TYPE(SP_U32, instr->type.rank ? instr->type.dims[0] : 1, 4));
}

static sp_status *check_dot(const sp_instr *instr) {
  const sp_type *a = operand(instr, 0), *b = operand(instr, 1);
  SP_TRY(check_same_dtype(a, b));
  SP_TRY(check_dtype(a->dtype, SP_NUMBERS));
  REQUIRE(a->rank >= 2 && a->rank == b->rank, "the ranks must be equal, and at least 2");
  int rows = a->rank - 2, columns = a->rank - 1;
  REQUIRE(same_span(a, b, 0, rows), "the batch axes differ");
  bool flip_a = instr->attrs.transpose_a, flip_b = instr->attrs.transpose_b;
  int64_t inner_a = a->dims[flip_a ? rows : columns], inner_b = b->dims[flip_b ? columns : rows];
  REQUIRE(inner_a == inner_b, "the inner sizes %" PRId64 " and %" PRId64 " differ", inner_a,
          inner_b);
  sp_type want = *a;
  want.dims[rows] = a->dims[flip_a ? columns : rows];
  want.dims[columns] = b->dims[flip_b ? rows : columns];
  return check_result(instr, &want);
}

// ---- Windows ----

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

// ---- Control flow ----

static sp_status *check_values(const char *what, const sp_instrs *got, sp_instr *const *want,
                               int count) {
  REQUIRE(got->count == count, "%s %d values instead of %d", what, got->count, count);
  for (int i = 0; i < count; i++) {
    const sp_type *type = &got->items[i]->type;
    REQUIRE(!got->items[i]->block_count, "%s a while or case instead of one of its results", what);
    REQUIRE(sp_same_type(type, &want[i]->type), "%s %s instead of %s as value %d", what,
            sp_type_text(type).text, sp_type_text(&want[i]->type).text, i);
  }
  return NULL;
}

static sp_status *check_while(const sp_instr *instr) {
  REQUIRE(instr->block_count == 2, "it needs a condition and a body");
  const sp_block *condition = &instr->blocks[0], *body = &instr->blocks[1];
  int count = instr->operand_count;
  SP_TRY(check_values("the condition takes", &condition->parameters, instr->operands, count));
  SP_TRY(check_values("the body takes", &body->parameters, instr->operands, count));
  SP_TRY(check_values("the body yields", &body->results, instr->operands, count));
  REQUIRE(condition->results.count == 1 &&
              sp_same_type(&condition->results.items[0]->type, &SP_SCALAR(SP_BOOL)),
          "the condition must yield one bool scalar");
  return NULL;
}

static sp_status *check_case(const sp_instr *instr) {
  REQUIRE(sp_same_type(operand(instr, 0), &SP_SCALAR(SP_I32)), "the index must be int32[], not %s",
          sp_type_text(operand(instr, 0)).text);
  REQUIRE(instr->block_count >= 1, "it needs at least one branch");
  const sp_instrs *first = &instr->blocks[0].results;
  for (int i = 0; i < instr->block_count; i++) {
    REQUIRE(!instr->blocks[i].parameters.count, "branch %d has parameters", i);
    sp_status *status =
        check_values("it yields", &instr->blocks[i].results, first->items, first->count);
    if (status) return sp_annotate(status, "branch %d differs from branch 0", i);
  }
  return NULL;
}

static sp_status *check_pick(const sp_instr *instr) {
  const sp_instrs *yields = sp_yields_of(instr->operands[0]);
  int index = instr->attrs.index;
  REQUIRE(index >= 0 && index < yields->count, "there is no value %d among %d", index,
          yields->count);
  return check_result(instr, &yields->items[index]->type);
}

// ---- Collectives ----

// Marks `count` replicas, `stride` apart in `members`, in `seen`.
static sp_status *mark_replicas(const int32_t *members, int64_t count, int stride, bool *seen,
                                int replica_count) {
  memset(seen, 0, (size_t)replica_count);
  for (int64_t i = 0; i < count; i++) {
    int replica = members[i * stride];
    REQUIRE(replica >= 0 && replica < replica_count, "it names replica %d, but there are %d",
            replica, replica_count);
    REQUIRE(!seen[replica], "it names replica %d more than once", replica);
    seen[replica] = true;
  }
  return NULL;
}

static sp_status *check_members(const sp_instr *instr, bool *seen, int replica_count) {
  const sp_groups *groups = &instr->attrs.groups;
  REQUIRE(groups->count >= 0 && groups->size >= 0, "the groups have a negative size");
  if (instr->op == SP_OP_PERMUTE) {
    if (!groups->count) return NULL;
    REQUIRE(groups->size == 2, "each pair must be a source and a target");
    SP_TRY(mark_replicas(groups->members, groups->count, 2, seen, replica_count));
    return mark_replicas(groups->members + 1, groups->count, 2, seen, replica_count);
  }
  int64_t named = (int64_t)groups->count * groups->size;
  SP_TRY(mark_replicas(groups->members, named, 1, seen, replica_count));
  for (int replica = 0; replica < replica_count; replica++)
    REQUIRE(seen[replica], "its groups leave out replica %d", replica);
  return NULL;
}

static sp_status *check_groups(const sp_instr *instr, int replica_count) {
  SP_TRY(check_dtype(operand(instr, 0)->dtype, SP_PLAIN));
  REQUIRE(replica_count >= 1, "there are no replicas");
  bool *seen = malloc((size_t)replica_count);
  if (!seen) return sp_out_of_memory();
  sp_status *status = check_members(instr, seen, replica_count);
  free(seen);
  return status;
}

static sp_status *split_axis(sp_type *type, int axis, int parts) {
  SP_TRY(check_axis(axis, type));
  REQUIRE(type->dims[axis] % parts == 0, "axis %d does not divide among %d replicas", axis, parts);
  type->dims[axis] /= parts;
  return NULL;
}

static sp_status *join_axis(sp_type *type, int axis, int parts) {
  SP_TRY(check_axis(axis, type));
  type->dims[axis] = sp_saturating_mul(type->dims[axis], parts);
  return NULL;
}

static sp_status *check_collective(const sp_instr *instr) {
  const sp_attributes *attrs = &instr->attrs;
  sp_opcode op = instr->op;
  sp_type want = *operand(instr, 0);
  if (op == SP_OP_ALL_REDUCE || op == SP_OP_REDUCE_SCATTER)
    SP_TRY(check_reducer(attrs->function, want.dtype));
  if (op == SP_OP_REDUCE_SCATTER || op == SP_OP_ALL_TO_ALL)
    SP_TRY(split_axis(&want, attrs->axis, attrs->groups.size));
  if (op == SP_OP_ALL_GATHER) SP_TRY(join_axis(&want, attrs->axis, attrs->groups.size));
  if (op == SP_OP_ALL_TO_ALL) SP_TRY(join_axis(&want, attrs->concat_axis, attrs->groups.size));
  return check_result(instr, &want);
}

// ---- Any instruction ----

enum { ANY_NUMBER = -1 };

static const struct {
  int operand_count;
  sp_status *(*check)(const sp_instr *instr);
} rules[SP_OPCODE_COUNT] = {
    [SP_OP_PARAMETER] = {0, check_parameter},
    [SP_OP_CONSTANT] = {0, check_constant},
    [SP_OP_IOTA] = {0, check_iota},
    [SP_OP_APPLY] = {ANY_NUMBER, check_apply},
    [SP_OP_CONVERT] = {1, check_convert},
    [SP_OP_BITCAST] = {1, check_bitcast},
    [SP_OP_RESHAPE] = {1, check_reshape},
    [SP_OP_BROADCAST] = {1, check_broadcast},
    [SP_OP_TRANSPOSE] = {1, check_transpose},
    [SP_OP_SLICE] = {1, check_slice},
    [SP_OP_REVERSE] = {1, check_reverse},
    [SP_OP_CONCAT] = {ANY_NUMBER, check_concat},
    [SP_OP_PAD] = {2, check_pad},
    [SP_OP_DYNAMIC_SLICE] = {2, check_dynamic_slice},
    [SP_OP_DYNAMIC_UPDATE_SLICE] = {3, check_dynamic_update_slice},
    [SP_OP_GATHER] = {2, check_gather},
    [SP_OP_SCATTER] = {3, check_scatter},
    [SP_OP_REDUCE] = {1, check_reduce},
    [SP_OP_ARGREDUCE] = {1, check_argreduce},
    [SP_OP_SCAN] = {1, check_scan},
    [SP_OP_ARGSORT] = {1, check_argsort},
    [SP_OP_PHILOX] = {2, check_philox},
    [SP_OP_DOT] = {2, check_dot},
    [SP_OP_CONV] = {2, check_conv},
    [SP_OP_CONV_INPUT_GRAD] = {2, check_conv_input_grad},
    [SP_OP_CONV_FILTER_GRAD] = {2, check_conv_filter_grad},
    [SP_OP_POOL] = {1, check_pool},
    [SP_OP_POOL_GRAD] = {ANY_NUMBER, check_pool_grad},
    [SP_OP_WHILE] = {ANY_NUMBER, check_while},
    [SP_OP_CASE] = {1, check_case},
    [SP_OP_RESULT] = {1, check_pick},
    [SP_OP_REPLICA_ID] = {0, check_replica_id},
    [SP_OP_ALL_REDUCE] = {1, check_collective},
    [SP_OP_ALL_GATHER] = {1, check_collective},
    [SP_OP_REDUCE_SCATTER] = {1, check_collective},
    [SP_OP_ALL_TO_ALL] = {1, check_collective},
    [SP_OP_PERMUTE] = {1, check_collective},
};

static bool is_control(const sp_instr *instr) {
  return instr->op == SP_OP_WHILE || instr->op == SP_OP_CASE;
}

static sp_status *check_operands(const sp_instr *instr) {
  int count = rules[instr->op].operand_count;
  if (instr->op == SP_OP_APPLY) count = sp_function_arity(instr->attrs.function);
  if (instr->op == SP_OP_POOL_GRAD) count = instr->attrs.function == SP_FN_MAX ? 2 : 1;
  REQUIRE(count == ANY_NUMBER || instr->operand_count == count, "it takes %d operands, not %d",
          count, instr->operand_count);
  for (int i = 0; i < instr->operand_count; i++)
    REQUIRE(is_control(instr->operands[i]) == (instr->op == SP_OP_RESULT),
            "a while or case is used by result instructions, and they use nothing else");
  return NULL;
}

static sp_status *check_instr(const sp_instr *instr, int replica_count) {
  SP_TRY(check_operands(instr));
  if (is_control(instr)) {
    REQUIRE(instr->type.dtype == SP_NO_DTYPE, "only its results have types");
    return rules[instr->op].check(instr);
  }
  REQUIRE(!instr->block_count, "it cannot have blocks");
  // A result with no element type follows from bad operands, which the rule explains better.
  bool typeless = instr->type.dtype == SP_NO_DTYPE;
  if (typeless) {
    sp_type sizes = instr->type;
    sizes.dtype = SP_BOOL;
    SP_TRY(sp_type_check(&sizes));
  } else {
    SP_TRY(sp_type_check(&instr->type));
  }
  if (sp_opcode_is(instr->op, SP_IS_COLLECTIVE)) SP_TRY(check_groups(instr, replica_count));
  SP_TRY(rules[instr->op].check(instr));
  REQUIRE(!typeless, "the result has no element type");
  return NULL;
}

sp_status *sp_verify_instr(const sp_instr *instr, int replica_count) {
  REQUIRE((unsigned)instr->op < SP_OPCODE_COUNT, "there is no opcode %d", (int)instr->op);
  REQUIRE((unsigned)instr->attrs.function <= SP_FN_REPLACE, "there is no function %d",
          (int)instr->attrs.function);
  sp_status *status = check_instr(instr, replica_count);
  return status ? about(instr, status) : NULL;
}
