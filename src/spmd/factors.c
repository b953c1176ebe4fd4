#include "spmd/factors.h"

enum { RESULT, FIRST, SECOND, THIRD };

// Each operand of a concat along a cut axis costs a pass over the result's tile.
enum { MOST_CUT_OPERANDS = 8 };

static uint8_t new_factor(sp_factors *f) { return (uint8_t)++f->count; }

// Axis i of the result and of the first `operands` operands, for each i outside `except`.
static void align(sp_factors *f, const sp_instr *instr, int operands, sp_axes except) {
  for (int axis = 0; axis < instr->type.rank; axis++) {
    if (except >> axis & 1) continue;
    uint8_t factor = new_factor(f);
    for (int tensor = 0; tensor <= operands; tensor++) f->of[tensor][axis] = factor;
  }
}

static sp_axes differing_axes(const sp_type *a, const sp_type *b) {
  sp_axes axes = 0;
  for (int axis = 0; axis < a->rank; axis++)
    axes |= (sp_axes)(a->dims[axis] != b->dims[axis]) << axis;
  return axes;
}

// Two axes with equally many elements before them cut the same runs of memory.
static void describe_reshape(sp_factors *f, const sp_type *from, const sp_type *to) {
  for (int i = 0; i < from->rank; i++) {
    for (int j = 0; j < to->rank && from->dims[i] > 1; j++) {
      if (to->dims[j] == 1 || sp_type_span(from, 0, i) != sp_type_span(to, 0, j)) continue;
      f->of[FIRST][i] = f->of[RESULT][j] = new_factor(f);
      if (from->dims[i] != to->dims[j]) f->units[f->count] = sp_gcd(from->dims[i], to->dims[j]);
    }
  }
}

static void describe_broadcast(sp_factors *f, const sp_instr *instr, const sp_type *x) {
  align(f, instr, 0, 0);
  for (int axis = 0; axis < x->rank; axis++) {
    int place = instr->attrs.map[axis];
    if (x->dims[axis] == instr->type.dims[place]) f->of[FIRST][axis] = f->of[RESULT][place];
  }
}

// A core spreads out its whole tile before it crops, which must not take much more memory.
static sp_axes mostly_cropped_axes(const sp_instr *pad, const sp_type *x) {
  sp_axes axes = 0;
  for (int axis = 0; axis < x->rank; axis++)
    if (sp_saturating_mul(x->dims[axis], pad->attrs.lattice.step[axis]) >
        4 * (x->dims[axis] + pad->type.dims[axis]))
      axes |= 1U << axis;
  return axes;
}

static void describe_reduction(sp_factors *f, const sp_type *x, sp_axes reduced) {
  for (int axis = 0, kept = 0; axis < x->rank; axis++) {
    f->of[FIRST][axis] = new_factor(f);
    if (!(reduced >> axis & 1)) f->of[RESULT][kept++] = f->of[FIRST][axis];
  }
}

static void describe_gather(sp_factors *f, const sp_instr *instr, const sp_type *x) {
  const sp_type *indices = &instr->operands[1]->type;
  int first = instr->attrs.axis, end = first + (int)indices->dims[indices->rank - 1], next = 0;
  for (int axis = 0; axis < x->rank; axis++) f->of[FIRST][axis] = new_factor(f);
  for (int axis = 0; axis < first; axis++) f->of[RESULT][next++] = f->of[FIRST][axis];
  for (int axis = 0; axis < indices->rank - 1; axis++) {
    if (axis < instr->attrs.batch_rank) f->of[SECOND][axis] = f->of[FIRST][axis];
    else f->of[SECOND][axis] = f->of[RESULT][next++] = new_factor(f);
  }
  for (int axis = end; axis < x->rank; axis++) f->of[RESULT][next++] = f->of[FIRST][axis];
}

static void describe_scatter(sp_factors *f, const sp_instr *instr) {
  const sp_type *indices = &instr->operands[1]->type;
  int points = indices->rank - 1, depth = (int)indices->dims[points];
  align(f, instr, 1, 0);
  for (int axis = 0; axis < points && sp_function_reduces(instr->attrs.function); axis++)
    f->of[SECOND][axis] = f->of[THIRD][axis] = new_factor(f);
  for (int axis = depth; axis < instr->type.rank; axis++)
    f->of[THIRD][points + axis - depth] = f->of[RESULT][axis];
}

static void describe_dot(sp_factors *f, const sp_instr *instr) {
  int rows = instr->type.rank - 2, columns = rows + 1;
  bool flip_a = instr->attrs.transpose_a, flip_b = instr->attrs.transpose_b;
  align(f, instr, 2, 3U << rows);
  f->of[RESULT][rows] = f->of[FIRST][rows + flip_a] = new_factor(f);
  f->of[RESULT][columns] = f->of[SECOND][columns - flip_b] = new_factor(f);
  f->of[FIRST][columns - flip_a] = f->of[SECOND][rows + flip_b] = new_factor(f);
}

// The three passes differ only in which tensor has which role.
static void describe_convolution(sp_factors *f, const sp_instr *instr, int x, int filter, int y) {
  int last = instr->type.rank - 1;
  for (int axis = 0; axis < last; axis++) f->of[x][axis] = f->of[y][axis] = new_factor(f);
  f->of[y][last] = f->of[filter][last] = new_factor(f);
  if (instr->attrs.feature_groups == 1) {
    f->of[x][last] = f->of[filter][last - 1] = new_factor(f);
  } else {
    f->of[x][last] = f->of[y][last];
    f->units[f->count] = instr->attrs.feature_groups;
  }
}

// No integer can fill the halo before the first element and be sure to lose to every real one.
static sp_axes axes_with_tied_halos(const sp_instr *instr) {
  sp_axes axes = 0;
  if (instr->attrs.function == SP_FN_MAX && !sp_dtype_in(instr->type.dtype, SP_FLOATS))
    for (int i = 0; i < SP_MAX_SPATIAL; i++) axes |= (instr->attrs.window.pad[i] > 0) * 2U << i;
  return axes;
}

static void describe(sp_factors *f, const sp_instr *instr, const sp_type *x) {
  const sp_attributes *attrs = &instr->attrs;
  sp_axes axis = 1U << attrs->axis;
  switch (instr->op) {
  case SP_OP_APPLY:
  case SP_OP_CONVERT:
  case SP_OP_SHARD:
  case SP_OP_SLICE:
  case SP_OP_REVERSE:
  case SP_OP_SCAN:
  case SP_OP_POOL:
  case SP_OP_ALL_REDUCE:
  case SP_OP_PERMUTE: align(f, instr, instr->operand_count, 0); break;
  case SP_OP_BITCAST:
  case SP_OP_RESHAPE: describe_reshape(f, x, &instr->type); break;
  case SP_OP_BROADCAST: describe_broadcast(f, instr, x); break;
  case SP_OP_TRANSPOSE:
    align(f, instr, 0, 0);
    for (int i = 0; i < x->rank; i++) f->of[FIRST][attrs->map[i]] = f->of[RESULT][i];
    break;
  case SP_OP_CONCAT:
    align(f, instr, THIRD, instr->operand_count > MOST_CUT_OPERANDS ? axis : 0);
    break;
  case SP_OP_PAD: align(f, instr, 1, mostly_cropped_axes(instr, x)); break;
  case SP_OP_DYNAMIC_SLICE: align(f, instr, 1, differing_axes(x, &instr->type)); break;
  case SP_OP_DYNAMIC_UPDATE_SLICE:
    align(f, instr, 2, differing_axes(x, &instr->operands[1]->type));
    break;
  case SP_OP_GATHER: describe_gather(f, instr, x); break;
  case SP_OP_SCATTER: describe_scatter(f, instr); break;
  case SP_OP_REDUCE: describe_reduction(f, x, attrs->axes); break;
  case SP_OP_ARGREDUCE: describe_reduction(f, x, axis); break;
  case SP_OP_ARGSORT: align(f, instr, 1, 1U << (x->rank - 1)); break;
  case SP_OP_PHILOX: f->of[RESULT][0] = new_factor(f); break;
  case SP_OP_DOT: describe_dot(f, instr); break;
  case SP_OP_CONV: describe_convolution(f, instr, FIRST, SECOND, RESULT); break;
  case SP_OP_CONV_INPUT_GRAD: describe_convolution(f, instr, RESULT, SECOND, FIRST); break;
  case SP_OP_CONV_FILTER_GRAD: describe_convolution(f, instr, FIRST, RESULT, SECOND); break;
  case SP_OP_POOL_GRAD: align(f, instr, instr->operand_count, axes_with_tied_halos(instr)); break;
  case SP_OP_ALL_GATHER:
  case SP_OP_REDUCE_SCATTER: align(f, instr, 1, axis); break;
  case SP_OP_ALL_TO_ALL: align(f, instr, 1, axis | 1U << attrs->concat_axis); break;
  default: break;
  }
}

static bool has_empty_tensor(const sp_instr *instr) {
  for (int tensor = 0; tensor <= instr->operand_count; tensor++)
    if (!sp_type_elements(&sp_tensor_of(instr, tensor)->type)) return true;
  return false;
}

sp_factors sp_factors_of(const sp_instr *instr) {
  bool names_function = instr->op == SP_OP_REDUCE || instr->op == SP_OP_SCATTER;
  sp_factors f = {.combine = names_function ? instr->attrs.function : sp_sum_of(instr->type.dtype)};
  if (instr->operand_count && !has_empty_tensor(instr))
    describe(&f, instr, &instr->operands[0]->type);
  f.summed = (2U << f.count) - 2;
  for (int axis = 0; axis < instr->type.rank; axis++) f.summed &= ~(1U << f.of[RESULT][axis]);
  return f;
}
