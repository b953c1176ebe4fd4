// Each step takes some terms, shrinks them until its arithmetic is exact, and keeps a new one.
#include <math.h>

#include "base/numbers.h"
#include "support/generator.h"

static const sp_type *type_of(term x) { return &x.value->type; }

static double limit_of(term x) { return exact_limit(type_of(x)->dtype); }

static sp_type with_dtype(const sp_type *type, sp_dtype dtype) {
  sp_type changed = *type;
  changed.dtype = dtype;
  return changed;
}

// Empty axes count as 1, since a later step may fill them.
static bool can_grow(const sp_type *type, int64_t factor) {
  for (int axis = 0; axis < type->rank; axis++) factor *= sp_max_i64(type->dims[axis], 1);
  return factor <= MOST_ELEMENTS;
}

static int random_axis(generator *g, const sp_type *type) {
  return (int)between(g, 0, type->rank - 1);
}

static sp_axes random_axes(generator *g, const sp_type *type) {
  return (sp_axes)between(g, 1, (1 << type->rank) - 1);
}

// Numbers with at least one axis.
static term pick_array(generator *g) {
  term x = pick_number(g);
  if (!type_of(x)->rank) x.value = sp_broadcast_to(g->b, x.value, &SP_TYPE(0, between(g, 1, 6)));
  return x;
}

// Makes any sum of `count` elements exact.
static term summable(generator *g, term x, int64_t count) {
  if ((double)count > limit_of(x) / 2) x = converted(g, x, SP_F32);
  return within(g, x, limit_of(x) / (double)sp_max_i64(count, 1));
}

// ---- Elementwise ----

// Something to combine with x: of its shape, or a broadcast.
static term partner(generator *g, term x) {
  const sp_type *type = type_of(x);
  sp_dtype dtype = type->dtype;
  if (one_in(g, 5)) return (term){sp_full(g->b, type, (double)between(g, -2, 2)), 2};
  if (!type->rank || !one_in(g, 4)) return obtain(g, type);
  int axis = one_in(g, 2) ? type->rank - 1 : random_axis(g, type);
  term row = obtain(g, &SP_TYPE(dtype, type->dims[axis]));
  return (term){sp_broadcast_in(g->b, row.value, type, &axis), row.bound};
}

static void arithmetic(generator *g) {
  sp_function f = ONE_OF(g, sp_function, SP_FN_ADD, SP_FN_ADD, SP_FN_SUB, SP_FN_MUL, SP_FN_MUL,
                         SP_FN_MIN, SP_FN_MAX);
  term x = pick_number(g);
  double each = f == SP_FN_MUL ? sqrt(limit_of(x)) : limit_of(x) / 2;
  x = within(g, x, each);
  term y = within(g, partner(g, x), each);
  bool swap = one_in(g, 3);
  keep(g, sp_binary(g->b, f, (swap ? y : x).value, (swap ? x : y).value),
       f == SP_FN_MUL ? x.bound * y.bound : x.bound + y.bound);
}

// On whole numbers these stay far from ties, so rounding hides their last bits.
static void smooth_function(generator *g) {
  sp_builder *b = g->b;
  term x = pick_number(g);
  if (type_of(x)->dtype != SP_F64) x = converted(g, x, SP_F32);
  sp_function f = ONE_OF(g, sp_function, SP_FN_TANH, SP_FN_LOGISTIC, SP_FN_EXP, SP_FN_SQRT);
  sp_value y = within(g, x, f == SP_FN_EXP ? 3 : 900).value;
  y = sp_unary(b, f, f == SP_FN_SQRT ? sp_unary(b, SP_FN_ABS, y) : y);
  keep(g, sp_unary(b, SP_FN_ROUND, sp_mul(b, y, sp_full_like(b, y, 4))), 120);
}

static void simple_function(generator *g) {
  sp_builder *b = g->b;
  term x = pick_number(g);
  x = within(g, x, limit_of(x) / 2);
  if (one_in(g, 2)) {
    keep(g, sp_unary(b, ONE_OF(g, sp_function, SP_FN_NEG, SP_FN_ABS, SP_FN_SIGN), x.value),
         x.bound);
  } else if (sp_dtype_in(type_of(x)->dtype, SP_FLOATS)) {
    keep(g, sp_unary(b, SP_FN_FLOOR, sp_div(b, x.value, sp_full_like(b, x.value, 2))), x.bound);
  } else {
    term y = within(g, partner(g, x), limit_of(x) / 2);
    keep(g, sp_binary(b, ONE_OF(g, sp_function, SP_FN_AND, SP_FN_OR, SP_FN_XOR), x.value, y.value),
         2 * fmax(x.bound, y.bound));
  }
}

static void comparison(generator *g) {
  sp_builder *b = g->b;
  term x = pick_number(g);
  term y = partner(g, x);
  sp_function f = ONE_OF(g, sp_function, SP_FN_LT, SP_FN_LE, SP_FN_EQ, SP_FN_NE);
  sp_value holds = sp_binary(b, f, x.value, y.value);
  if (one_in(g, 4)) holds = sp_or(b, sp_unary(b, SP_FN_NOT, holds), obtain(g, &holds->type).value);
  if (one_in(g, 3)) {
    keep(g, holds, 1);
    return;
  }
  y = partner(g, x);
  keep(g, sp_select(b, holds, x.value, y.value), fmax(x.bound, y.bound));
}

static void conversion(generator *g) {
  term x = pick(g);
  x = converted(g, x, one_in(g, 8) ? SP_BOOL : random_dtype(g));
  keep(g, x.value, x.bound);
}

// ---- Sources ----

static void source(generator *g) {
  const sp_type *type = &g->palette[between(g, 0, PALETTE_SIZE - 1)];
  term x = fresh(g, type);
  if (one_in(g, 3)) {
    sp_value id = sp_convert(g->b, sp_replica_id(g->b), type->dtype);
    x = (term){sp_add(g->b, x.value, id), x.bound + MOST_REPLICAS};
  }
  keep(g, x.value, x.bound);
}

static void iota(generator *g) {
  sp_type type = with_dtype(type_of(pick_array(g)), one_in(g, 2) ? SP_I32 : SP_F32);
  int axis = random_axis(g, &type);
  keep(g, sp_iota(g->b, &type, axis), (double)type.dims[axis]);
}

static void random_words(generator *g) {
  sp_builder *b = g->b;
  sp_value key = sp_convert(b, obtain(g, &SP_SCALAR(SP_I32)).value, SP_U64);
  sp_value counter = sp_bitcast(b, obtain(g, &SP_TYPE(SP_I32, 4)).value, &SP_TYPE(SP_U64, 2));
  sp_value words = sp_philox(b, key, counter, between(g, 0, 40));
  sp_value top = sp_binary(b, SP_FN_SHR, words, sp_full_like(b, words, 29));
  sp_type as_signed = with_dtype(&top->type, SP_I32);
  keep(g, sp_bitcast(b, top, &as_signed), 7);
}

// ---- Moving elements ----

static void reshape(generator *g) {
  term x = pick(g);
  int64_t count = sp_type_elements(type_of(x)), rows = between(g, 1, 8);
  while (count % rows) rows--;
  sp_type shape = one_in(g, 3) ? SP_TYPE(0, count) : SP_TYPE(0, rows, count / rows);
  keep(g, sp_reshape(g->b, x.value, &shape), x.bound);
}

static void broadcast(generator *g) {
  term x = pick(g);
  const sp_type *type = type_of(x);
  int64_t copies = between(g, 2, 5);
  if (type->rank == 5 || !can_grow(type, copies)) return;
  int added = (int)between(g, 0, type->rank), map[SP_MAX_RANK];
  sp_type wider = {.rank = type->rank + 1};
  wider.dims[added] = copies;
  for (int axis = 0; axis < type->rank; axis++) {
    map[axis] = axis + (axis >= added);
    wider.dims[map[axis]] = type->dims[axis];
  }
  keep(g, sp_broadcast_in(g->b, x.value, &wider, map), x.bound);
}

static void transpose(generator *g) {
  term x = pick(g);
  int order[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < type_of(x)->rank; axis++) {
    int64_t place = between(g, 0, axis);
    order[axis] = order[place];
    order[place] = axis;
  }
  keep(g, sp_transpose(g->b, x.value, order), x.bound);
}

static void reverse(generator *g) {
  term x = pick_array(g);
  keep(g, sp_reverse(g->b, x.value, random_axes(g, type_of(x))), x.bound);
}

// Often whole along an axis, and seldom empty.
static sp_type random_box(generator *g, const sp_type *whole) {
  sp_type box = *whole;
  for (int axis = 0; axis < box.rank; axis++)
    if (box.dims[axis] && one_in(g, 2))
      box.dims[axis] = one_in(g, 20) ? 0 : between(g, 1, box.dims[axis]);
  return box;
}

static void slice(generator *g) {
  term x = pick_array(g);
  sp_type box = random_box(g, type_of(x));
  int64_t start[SP_MAX_RANK], step[SP_MAX_RANK];
  for (int axis = 0; axis < box.rank; axis++) {
    start[axis] = between(g, 0, type_of(x)->dims[axis] - box.dims[axis]);
    step[axis] = one_in(g, 4) ? between(g, 2, 3) : 1;
    box.dims[axis] = sp_ceil_div(box.dims[axis], step[axis]);
  }
  keep(g, sp_slice(g->b, x.value, start, box.dims, step), x.bound);
}

static void concat(generator *g) {
  term x = pick_array(g);
  int count = (int)between(g, 2, 3), axis = random_axis(g, type_of(x));
  if (!can_grow(type_of(x), count)) return;
  sp_value parts[3] = {x.value};
  for (int i = 1; i < count; i++) {
    sp_type type = *type_of(x);
    if (one_in(g, 3)) type.dims[axis] = between(g, 0, type.dims[axis]);
    term part = obtain(g, &type);
    parts[i] = part.value;
    x.bound = fmax(x.bound, part.bound);
  }
  keep(g, sp_concat(g->b, parts, count, axis), x.bound);
}

static void pad(generator *g) {
  term x = pick_array(g);
  sp_type padded = *type_of(x);
  int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0}, interior[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < padded.rank; axis++) {
    if (one_in(g, 2)) continue;
    low[axis] = between(g, padded.dims[axis] ? -1 : 0, 2);
    high[axis] = between(g, padded.dims[axis] > 1 ? -1 : 0, 2);
    interior[axis] = one_in(g, 5);
    padded.dims[axis] += 4 + padded.dims[axis] * interior[axis];
  }
  if (!can_grow(&padded, 1)) return;
  term fill = obtain(g, &SP_SCALAR(padded.dtype));
  keep(g, sp_pad(g->b, x.value, fill.value, low, high, interior), fmax(x.bound, fill.bound));
}

// Some are out of range.
static sp_value random_indices(generator *g, sp_type type) {
  type.dtype = one_in(g, 4) ? SP_I64 : SP_I32;
  sp_value indices = within(g, obtain(g, &type), 100).value;
  return one_in(g, 3) ? indices : sp_unary(g->b, SP_FN_ABS, indices);
}

static void dynamic_slice(generator *g) {
  term x = pick_array(g);
  sp_type box = random_box(g, type_of(x));
  sp_value starts = random_indices(g, SP_TYPE(0, box.rank));
  if (one_in(g, 2)) {
    keep(g, sp_dynamic_slice(g->b, x.value, starts, box.dims), x.bound);
    return;
  }
  term update = obtain(g, &box);
  keep(g, sp_dynamic_update_slice(g->b, x.value, update.value, starts),
       fmax(x.bound, update.bound));
}

static void gather(generator *g) {
  term x = pick_array(g);
  sp_type indices = *type_of(x), rest = *type_of(x);
  int axis = one_in(g, 2) ? 0 : random_axis(g, &rest), batch_rank = (int)between(g, 0, axis);
  int depth = axis + 1 < rest.rank && one_in(g, 4) ? 2 : 1;
  int64_t points = between(g, 1, 12);
  if (!sp_type_span(&rest, axis, axis + depth)) return;
  rest.dims[axis] = rest.dims[axis + depth - 1] = 1;
  if (!can_grow(&rest, points)) return;
  indices.rank = batch_rank;
  indices.dims[indices.rank++] = points;
  indices.dims[indices.rank++] = depth;
  keep(g, sp_gather(g->b, x.value, random_indices(g, indices), axis, batch_rank), x.bound);
}

static void scatter(generator *g) {
  int64_t points = between(g, 0, 9);
  term x = summable(g, pick_array(g), points + 1);
  int depth = type_of(x)->rank > 1 && one_in(g, 4) ? 2 : 1;
  sp_type type = SP_TYPE(type_of(x)->dtype, points);
  for (int axis = depth; axis < type_of(x)->rank; axis++)
    type.dims[type.rank++] = type_of(x)->dims[axis];
  if (!can_grow(&type, 1)) return;
  sp_function f = ONE_OF(g, sp_function, SP_FN_ADD, SP_FN_ADD, SP_FN_REPLACE, SP_FN_MAX, SP_FN_SUB);
  term updates = summable(g, obtain(g, &type), points + 1);
  sp_value indices = random_indices(g, SP_TYPE(0, points, depth));
  keep(g, sp_scatter(g->b, f, x.value, indices, updates.value),
       x.bound + (double)points * updates.bound);
}

// ---- Combining elements ----

static sp_function random_reducer(generator *g) {
  return ONE_OF(g, sp_function, SP_FN_ADD, SP_FN_ADD, SP_FN_ADD, SP_FN_MAX, SP_FN_MIN);
}

static void reduce(generator *g) {
  term x = pick_array(g);
  sp_type whole = *type_of(x);
  sp_axes axes = one_in(g, 3) ? 1u << (whole.rank - 1) : random_axes(g, &whole);
  int kept[SP_MAX_RANK], kept_count = 0;
  int64_t count = 1;
  for (int axis = 0; axis < whole.rank; axis++) {
    if (axes >> axis & 1) count *= whole.dims[axis];
    else kept[kept_count++] = axis;
  }
  sp_function f = random_reducer(g);
  if (f == SP_FN_ADD) x = summable(g, x, count);
  double bound = f == SP_FN_ADD ? x.bound * (double)count : count ? x.bound : INFINITY;
  term reduced = keep(g, sp_reduce(g->b, f, x.value, axes), bound);
  // As in a softmax or a norm.
  if (one_in(g, 3) && x.bound + reduced.bound <= limit_of(x))
    keep(g, sp_sub(g->b, x.value, sp_broadcast_in(g->b, reduced.value, &whole, kept)),
         x.bound + reduced.bound);
}

static void along_an_axis(generator *g) {
  sp_builder *b = g->b;
  term x = pick_array(g);
  int axis = random_axis(g, type_of(x));
  int64_t length = type_of(x)->dims[axis];
  bool flag = one_in(g, 2);
  if (one_in(g, 3)) {
    // As integers, because a sort tells the two zeros apart.
    sp_value order = sp_argsort(b, converted(g, x, SP_I32).value, flag);
    keep(g, order, (double)order->type.dims[order->type.rank - 1]);
  } else if (length && one_in(g, 2)) {
    sp_dtype index = one_in(g, 2) ? SP_I32 : SP_I64;
    keep(g, sp_argreduce(b, flag ? SP_FN_MIN : SP_FN_MAX, x.value, axis, index), (double)length);
  } else {
    x = summable(g, x, length);
    keep(g, sp_scan(b, random_reducer(g), x.value, axis, flag), x.bound * (double)length);
  }
}

// The factors of sums of `count` products, which stay exact when all replicas add theirs up.
static term factor(generator *g, term x, int64_t count) {
  double products = (double)(sp_max_i64(count, 1) * g->replicas);
  if (products > limit_of(x) / 4) x = converted(g, x, SP_F32);
  return within(g, x, sqrt(limit_of(x) / products));
}

// Keeps the product, often after what follows one in a network.
static void finish_product(generator *g, sp_value value, double bound, int one_in_n_is_summed) {
  sp_builder *b = g->b;
  term y = {value, bound};
  if (g->together != ALONE && one_in(g, one_in_n_is_summed)) {
    if (one_in(g, 4)) keep(g, y.value, y.bound);
    sp_groups groups = groups_for(g, one_in(g, 4) ? TEAM : g->together);
    y = (term){sp_all_reduce(b, SP_FN_ADD, y.value, groups), y.bound * groups.size};
  } else if (one_in(g, 2) && y.bound <= limit_of(y) / 2) {
    term bias = fresh(g, &SP_TYPE(value->type.dtype, value->type.dims[value->type.rank - 1]));
    y = (term){sp_add(b, y.value, bias.value), y.bound + bias.bound};
    if (one_in(g, 3)) {
      term residual = within(g, obtain(g, type_of(y)), limit_of(y) / 4);
      y = (term){sp_add(b, y.value, residual.value), y.bound + residual.bound};
    }
    if (one_in(g, 2)) y.value = sp_max(b, y.value, sp_full_like(b, y.value, 0));
  }
  keep(g, y.value, y.bound);
}

static void dot(generator *g) {
  term x = pick_array(g);
  if (type_of(x)->rank == 1)
    x.value = sp_reshape(g->b, x.value, &SP_TYPE(0, 1, type_of(x)->dims[0]));
  bool flip_x = one_in(g, 3), flip_y = one_in(g, 3);
  int rank = type_of(x)->rank;
  int64_t inner = type_of(x)->dims[rank - 1 - flip_x];
  x = factor(g, x, inner);
  sp_type other = *type_of(x), result = *type_of(x);
  int64_t columns = one_in(g, 2) ? inner : ONE_OF(g, int, 1, 3, 8, 17, 40);
  other.dims[rank - 2 + flip_y] = inner;
  other.dims[rank - 1 - flip_y] = result.dims[rank - 1 - flip_x] = columns;
  if (!can_grow(&other, 1) || !can_grow(&result, 1)) return;
  term y = factor(g, one_in(g, 2) ? fresh(g, &other) : obtain(g, &other), inner);
  finish_product(g, sp_dot(g->b, x.value, y.value, flip_x, flip_y),
                 x.bound * y.bound * (double)inner, flip_x ? 2 : 6);
}

// ---- Windows ----

typedef struct {
  sp_type x, filter, y;
  sp_window window;
  int64_t groups;
} sliding;

static sliding random_sliding(generator *g, bool pooling) {
  int spatial = ONE_OF(g, int, 1, 2, 2, 2, 3);
  sliding s = {.x = {one_in(g, 5) ? SP_F64 : SP_F32, spatial + 2, {between(g, 1, 3)}}};
  s.filter = s.y = s.x;
  for (int i = 0; i < spatial; i++) {
    int64_t in = s.x.dims[i + 1] = between(g, 1, spatial == 3 ? 4 : 8);
    s.filter.dims[i] = s.window.size[i] = between(g, 1, 3);
    s.window.stride[i] = one_in(g, 3) ? 2 : 1;
    s.window.dilation[i] = one_in(g, 6) ? 2 : 1;
    s.window.pad[i] = one_in(g, 12) ? -1 : between(g, 0, s.window.size[i] - 1);
    s.y.dims[i + 1] = sp_ceil_div(in, s.window.stride[i]) - (in > 2 && one_in(g, 2));
  }
  s.groups = one_in(g, 4) ? between(g, 2, 3) : 1;
  s.filter.dims[spatial] = between(g, 1, 5);
  s.x.dims[spatial + 1] = s.groups * s.filter.dims[spatial];
  s.filter.dims[spatial + 1] = s.y.dims[spatial + 1] =
      pooling ? s.x.dims[spatial + 1] : s.groups * between(g, 1, 6);
  return s;
}

static void convolution(generator *g) {
  enum { MOST_PRODUCTS = 512 };
  sp_builder *b = g->b;
  sliding s = random_sliding(g, false);
  enum { FORWARD, INPUT_GRAD, FILTER_GRAD } kind = between(g, FORWARD, FILTER_GRAD);
  term u = factor(g, obtain(g, kind == INPUT_GRAD ? &s.y : &s.x), MOST_PRODUCTS);
  term v = factor(g, obtain(g, kind == FILTER_GRAD ? &s.y : &s.filter), MOST_PRODUCTS);
  sp_value result;
  if (kind == FORWARD) result = sp_conv(b, u.value, v.value, &s.window, s.groups, s.y.dims + 1);
  else if (kind == INPUT_GRAD)
    result = sp_conv_input_grad(b, u.value, v.value, &s.window, s.groups, &s.x);
  else result = sp_conv_filter_grad(b, u.value, v.value, &s.window, s.groups, &s.filter);
  finish_product(g, result, u.bound * v.bound * MOST_PRODUCTS, kind == FILTER_GRAD ? 2 : 10);
}

static void pooling(generator *g) {
  enum { MOST_TAPS = 27 };
  sp_builder *b = g->b;
  sliding s = random_sliding(g, true);
  sp_function f = one_in(g, 2) ? SP_FN_ADD : SP_FN_MAX;
  term x = summable(g, obtain(g, &s.x), MOST_TAPS);
  if (one_in(g, 2)) {
    keep(g, sp_pool_windows(b, f, x.value, &s.window, s.y.dims + 1),
         f == SP_FN_ADD ? x.bound * MOST_TAPS : INFINITY);
    return;
  }
  term dy = summable(g, obtain(g, &s.y), MOST_TAPS);
  // As integers, because max may tell the two zeros apart.
  x = converted(g, converted(g, x, SP_I32), s.x.dtype);
  keep(g,
       f == SP_FN_ADD ? sp_sum_pool_grad(b, dy.value, &s.window, &s.x)
                      : sp_max_pool_grad(b, dy.value, x.value, &s.window),
       dy.bound * MOST_TAPS);
}

// ---- Collectives ----

static void permute(generator *g) {
  int32_t pairs[2 * MOST_REPLICAS], *next = pairs;
  int shift = (int)between(g, 0, g->replicas - 1);
  for (int i = 0; i < g->replicas; i++) {
    if (one_in(g, 5)) continue;
    *next++ = g->roster[i];
    *next++ = (i + shift) % g->replicas;
  }
  term x = pick(g);
  keep(g, sp_permute(g->b, x.value, (sp_groups){(int)(next - pairs) / 2, 2, pairs}), x.bound);
}

static void collective(generator *g) {
  sp_builder *b = g->b;
  if (g->together == ALONE) return;
  if (g->together == EVERYONE && one_in(g, 6)) {
    permute(g);
    return;
  }
  sp_groups groups = groups_for(g, one_in(g, 3) ? TEAM : g->together);
  sp_function f = random_reducer(g);
  term x = summable(g, one_in(g, 2) ? pick_array(g) : pick_number(g), groups.size);
  const sp_type *type = type_of(x);
  if (!type->rank || !can_grow(type, groups.size) || one_in(g, 3)) {
    keep(g, sp_all_reduce(b, f, x.value, groups), x.bound * groups.size);
    return;
  }
  int axis = random_axis(g, type);
  if (one_in(g, 3)) {
    keep(g, sp_all_gather(b, x.value, axis, groups), x.bound);
    return;
  }
  sp_type divisible = *type;
  divisible.dims[axis] = sp_round_up(type->dims[axis], groups.size);
  if (!sp_same_dims(type, &divisible)) x = summable(g, obtain(g, &divisible), groups.size);
  if (one_in(g, 2)) keep(g, sp_reduce_scatter(b, f, x.value, axis, groups), x.bound * groups.size);
  else keep(g, sp_all_to_all(b, x.value, axis, random_axis(g, &divisible), groups), x.bound);
}

void add_step(generator *g) {
  static const struct {
    void (*add)(generator *g);
    int weight;
  } steps[] = {
      {arithmetic, 24},   {smooth_function, 3}, {simple_function, 5},
      {comparison, 6},    {conversion, 3},      {source, 5},
      {iota, 1},          {random_words, 1},    {reshape, 3},
      {broadcast, 2},     {transpose, 4},       {reverse, 1},
      {slice, 3},         {concat, 2},          {pad, 2},
      {dynamic_slice, 3}, {gather, 2},          {scatter, 2},
      {reduce, 7},        {along_an_axis, 3},   {dot, 8},
      {convolution, 4},   {pooling, 2},         {collective, 9},
  };
  int total = 0, chosen = 0;
  for (int i = 0; i < SP_LENGTH(steps); i++) total += steps[i].weight;
  for (int64_t ticket = between(g, 1, total); ticket > steps[chosen].weight; chosen++)
    ticket -= steps[chosen].weight;
  steps[chosen].add(g);
}
