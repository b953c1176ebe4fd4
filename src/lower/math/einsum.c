// Einstein summation of one or two operands, as at most one batched product.
#include <inttypes.h>
#include <string.h>

#include "lower/math/formula.h"
#include "lower/math/tables.h"

// A label is a byte of the equation, or ELLIPSIS + i for the axis that is i from the right end of a
// "...".
enum { ELLIPSIS = 256, LABEL_LIMIT = ELLIPSIS + SP_MAX_RANK, MAX_OPERANDS = 2 };

typedef struct labels {
  int count;
  int at[SP_MAX_RANK];
} labels;

// A tensor with a label for each axis.
typedef struct term {
  sp_value value;
  labels labels;
} term;

typedef struct equation {
  const char *text;
  int operand_count;
  term operands[MAX_OPERANDS];
  labels result;
  int64_t sizes[LABEL_LIMIT]; // -1 for a label that no operand has.
} equation;

// ---- Lists of labels ----

// The first axis with that label, or -1.
static int axis_of(const labels *list, int label) {
  for (int axis = 0; axis < list->count; axis++)
    if (list->at[axis] == label) return axis;
  return -1;
}

static bool has(const labels *list, int label) { return axis_of(list, label) >= 0; }

static labels filter(labels list, const labels *others, bool wanted) {
  labels kept = {0};
  for (int axis = 0; axis < list.count; axis++)
    if (has(others, list.at[axis]) == wanted) kept.at[kept.count++] = list.at[axis];
  return kept;
}

static labels also_in(labels list, const labels *others) { return filter(list, others, true); }
static labels not_in(labels list, const labels *others) { return filter(list, others, false); }

// Together they must be labels of one tensor, so that they fit.
static labels join(labels list, labels more) {
  for (int axis = 0; axis < more.count; axis++) list.at[list.count++] = more.at[axis];
  return list;
}

static sp_type shape_of(const equation *e, const labels *list) {
  sp_type shape = {SP_I64, list->count, {0}};
  for (int axis = 0; axis < list->count; axis++) shape.dims[axis] = e->sizes[list->at[axis]];
  return shape;
}

static int64_t size_of(const equation *e, const labels *list) {
  sp_type shape = shape_of(e, list);
  return sp_type_elements(&shape);
}

// ---- Reading the equation ----

static bool refuse(sp_builder *b, const equation *e, const char *why) {
  return sp_require(b, false, "equation '%.100s' %s", e->text, why);
}

// Reads the subscripts from `text` up to `end`, where a "..." stands for `ellipsis_rank` axes.
static bool read_labels(sp_builder *b, const equation *e, const char *text, const char *end,
                        int ellipsis_rank, labels *out) {
  bool seen_ellipsis = false;
  for (; text < end; text++) {
    bool is_ellipsis = *text == '.';
    if (is_ellipsis && (seen_ellipsis || strncmp(text, "...", 3) != 0))
      return refuse(b, e, "has a '.' that is not in the only '...' of its subscripts");
    if (out->count + (is_ellipsis ? ellipsis_rank : 1) > SP_MAX_RANK)
      return sp_require(b, false, "equation '%.100s' gives a tensor more than %d axes", e->text,
                        SP_MAX_RANK);
    if (!is_ellipsis) {
      out->at[out->count++] = (unsigned char)*text;
      continue;
    }
    for (int i = ellipsis_rank - 1; i >= 0; i--) out->at[out->count++] = ELLIPSIS + i;
    seen_ellipsis = true;
    text += 2;
  }
  return true;
}

// Only the axes of a "..." broadcast.
static bool record_sizes(sp_builder *b, equation *e, const term *operand) {
  for (int axis = 0; axis < operand->labels.count; axis++) {
    int label = operand->labels.at[axis];
    int64_t size = operand->value->type.dims[axis], *known = &e->sizes[label];
    if (*known < 0 || (label >= ELLIPSIS && *known == 1)) *known = size;
    if (!sp_require(b, size == *known || (label >= ELLIPSIS && size == 1),
                    "equation '%.100s' gives '%c' the sizes %" PRId64 " and %" PRId64, e->text,
                    label < ELLIPSIS ? label : '.', *known, size))
      return false;
  }
  return true;
}

static bool read_operand(sp_builder *b, equation *e, const char *text, const char *end, term *out) {
  labels named = {0};
  int rank = out->value->type.rank;
  return read_labels(b, e, text, end, 0, &named) &&
         read_labels(b, e, text, end, rank - named.count, &out->labels) &&
         sp_require(b, out->labels.count == rank,
                    "equation '%.100s' names %d axes of an operand that has %d", e->text,
                    named.count, rank) &&
         record_sizes(b, e, out);
}

static bool read_result(sp_builder *b, equation *e, const char *text) {
  int ellipsis_rank = 0;
  while (ellipsis_rank < SP_MAX_RANK && e->sizes[ELLIPSIS + ellipsis_rank] >= 0) ellipsis_rank++;
  if (!read_labels(b, e, text, text + strlen(text), ellipsis_rank, &e->result)) return false;
  if (ellipsis_rank > 0 && !has(&e->result, ELLIPSIS))
    return refuse(b, e, "needs a '...' in its result too");
  for (int axis = 0; axis < e->result.count; axis++)
    if (e->sizes[e->result.at[axis]] < 0)
      return refuse(b, e, "has a label in its result that no operand has");
  sp_type shape = shape_of(e, &e->result);
  sp_fail_with(b, sp_type_check(&shape));
  return !sp_failed(b);
}

static bool read_equation(sp_builder *b, const sp_call *call, equation *e) {
  *e = (equation){sp_attr_string(call->node, "equation"), sp_input_count(call)};
  for (int label = 0; label < LABEL_LIMIT; label++) e->sizes[label] = -1;
  const char *text = e->text, *arrow = strstr(text, "->");
  if (!arrow) return refuse(b, e, "has no '->'");
  if (e->operand_count < 1 || e->operand_count > MAX_OPERANDS)
    return refuse(b, e, "must have one or two inputs");

  for (int i = 0; i < e->operand_count; i++) {
    const char *comma = memchr(text, ',', (size_t)(arrow - text));
    if ((comma != NULL) != (i + 1 < e->operand_count))
      return refuse(b, e, "must have one list of subscripts for each input");
    const char *end = comma ? comma : arrow;
    e->operands[i].value = sp_input(call, i);
    if (!read_operand(b, e, text, end, &e->operands[i])) return false;
    text = end + 1;
  }
  return read_result(b, e, arrow + 2);
}

// ---- Evaluating it ----

// The axes whose label an earlier axis has too.
static sp_axes repeated_axes(const labels *list) {
  sp_axes axes = 0;
  for (int axis = 0; axis < list->count; axis++)
    if (axis_of(list, list->at[axis]) != axis) axes |= sp_axis_bit(axis);
  return axes;
}

static labels without_axes(const labels *list, sp_axes axes) {
  labels kept = {0};
  for (int axis = 0; axis < list->count; axis++)
    if (!(axes & sp_axis_bit(axis))) kept.at[kept.count++] = list->at[axis];
  return kept;
}

// Zeroes the elements at which axes with one label have different indices.
static sp_value keep_diagonals(sp_builder *b, term t) {
  sp_type indices = t.value->type;
  indices.dtype = SP_I64;
  for (int axis = 0; axis < t.labels.count; axis++) {
    int first = axis_of(&t.labels, t.labels.at[axis]);
    if (first == axis) continue;
    sp_value on_diagonal = sp_equal(b, sp_iota(b, &indices, first), sp_iota(b, &indices, axis));
    t.value = sp_only_if(b, on_diagonal, t.value);
  }
  return t.value;
}

// Drops the axes that would broadcast, which leaves their labels to the other operand.
static term drop_broadcast_axes(sp_builder *b, const equation *e, term t) {
  sp_axes dropped = 0;
  for (int axis = 0; axis < t.labels.count; axis++)
    if (t.value->type.dims[axis] != e->sizes[t.labels.at[axis]]) dropped |= sp_axis_bit(axis);
  labels kept = without_axes(&t.labels, dropped);
  sp_type shape = shape_of(e, &kept);
  return (term){sp_reshape(b, t.value, &shape), kept};
}

// Takes the diagonals, and sums over the labels that neither the result nor `other` has.
static term sum_own_axes(sp_builder *b, const equation *e, term t, const labels *other) {
  sp_axes summed = repeated_axes(&t.labels);
  for (int axis = 0; axis < t.labels.count; axis++)
    if (!has(&e->result, t.labels.at[axis]) && !has(other, t.labels.at[axis]))
      summed |= sp_axis_bit(axis);
  if (!summed) return t;
  sp_value sum = sp_sum(b, sp_widen(b, keep_diagonals(b, t)), summed);
  return (term){sp_convert(b, sum, t.value->type.dtype), without_axes(&t.labels, summed)};
}

static sp_value arrange(sp_builder *b, term t, const labels *wanted) {
  int order[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < wanted->count; axis++)
    order[axis] = axis_of(&t.labels, wanted->at[axis]);
  return sp_transpose(b, t.value, order);
}

static sp_value as_matrices(sp_builder *b, const equation *e, term t, labels batch, labels rows,
                            labels columns) {
  labels order = join(join(batch, rows), columns);
  // The batch keeps its axes where they fit, so that a product can read a transposed view in place.
  bool fits = batch.count + 2 <= SP_MAX_RANK;
  sp_type shape = fits ? shape_of(e, &batch) : SP_TYPE(0, size_of(e, &batch));
  shape.dims[shape.rank++] = size_of(e, &rows);
  shape.dims[shape.rank++] = size_of(e, &columns);
  return sp_reshape(b, arrange(b, t, &order), &shape);
}

static bool ends_in(const term *t, const labels *list) {
  return t->labels.count > 0 && has(list, t->labels.at[t->labels.count - 1]);
}

// Each operand keeps its last axis last, so that it is moved in runs or not at all.
static term contract(sp_builder *b, const equation *e, term x, term y) {
  labels shared = also_in(x.labels, &y.labels);
  labels batch = also_in(shared, &e->result), inner = not_in(shared, &e->result);
  labels rows = not_in(x.labels, &shared), columns = not_in(y.labels, &shared);
  bool transpose_x = ends_in(&x, &rows), transpose_y = ends_in(&y, &inner);
  sp_value left = transpose_x ? as_matrices(b, e, x, batch, inner, rows)
                              : as_matrices(b, e, x, batch, rows, inner);
  sp_value right = transpose_y ? as_matrices(b, e, y, batch, columns, inner)
                               : as_matrices(b, e, y, batch, inner, columns);
  labels product = join(join(batch, rows), columns);
  sp_type shape = shape_of(e, &product);
  return (term){sp_reshape(b, sp_dot(b, left, right, transpose_x, transpose_y), &shape), product};
}

static term multiply(sp_builder *b, const equation *e) {
  term x = drop_broadcast_axes(b, e, e->operands[0]), y = drop_broadcast_axes(b, e, e->operands[1]);
  x = sum_own_axes(b, e, x, &y.labels);
  y = sum_own_axes(b, e, y, &x.labels);
  // The right operand supplies the product's last axis: make that the result's last axis.
  int last = e->result.count ? e->result.at[e->result.count - 1] : -1;
  return has(&y.labels, last) ? contract(b, e, x, y) : contract(b, e, y, x);
}

// A label that the result repeats puts the values on a diagonal.
static sp_value as_result(sp_builder *b, const equation *e, term t) {
  sp_axes repeated = repeated_axes(&e->result);
  labels distinct = without_axes(&e->result, repeated);
  sp_value value = arrange(b, t, &distinct);
  if (!repeated) return value;
  int map[SP_MAX_RANK];
  for (int axis = 0; axis < distinct.count; axis++)
    map[axis] = axis_of(&e->result, distinct.at[axis]);
  sp_type shape = shape_of(e, &e->result);
  return keep_diagonals(b, (term){sp_broadcast_in(b, value, &shape, map), e->result});
}

static void lower_einsum(sp_builder *b, sp_call *call) {
  equation e;
  if (!read_equation(b, call, &e)) return;
  term t = e.operand_count == 2 ? multiply(b, &e) : sum_own_axes(b, &e, e.operands[0], &e.result);
  sp_set_output(call, 0, as_result(b, &e, t));
}

const sp_op sp_einsum_ops[] = {
    {"Einsum", lower_einsum},
    {"XlaEinsum", lower_einsum},
    {0},
};
