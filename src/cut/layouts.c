// What a rewritten graph gives each example is what the original gave it in a batch of the original
// size. So a shape that the graph computes keeps its old value, and tensors that do not depend on
// the examples keep their old sizes until they meet one that does.
#include "cut/layouts.h"

#include <string.h>

#include "base/words.h"
#include "cut/axes.h"

#define INT32 SP__DATA_TYPE__DT_INT32

sp_batch_layout sp_layout_of(const sp_layouts *l, sp_outlet outlet) {
  const sp_vertex *v = outlet.vertex;
  bool is_statistic = outlet.index && sp_starts_with(v->op, "FusedBatchNorm");
  return is_statistic || v->body != l->cutter->graph ? (sp_batch_layout){0} : l->by_id[v->id];
}

static const sp_type *type_of(const sp_layouts *l, sp_outlet outlet) {
  return sp_survey_type(l->survey, outlet);
}

static void blame(const sp_vertex **first, const sp_vertex *v) {
  if (!*first) *first = v;
}

static sp_batch_layout mixed(sp_layouts *l, const sp_vertex *v) {
  blame(&l->mixer, v);
  return (sp_batch_layout){SP_LOST};
}

// Past an obstacle, the batch is taken up again only where exactly one axis has its size.
static sp_batch_layout obstructed(sp_layouts *l, sp_vertex *v) {
  blame(&l->obstacle, v);
  sp_batch_layout found = {SP_LOST};
  const sp_type *type = sp_vertex_output_count(v) == 1 ? type_of(l, (sp_outlet){v}) : NULL;
  for (int axis = 0; type && l->batch > 1 && axis < type->rank; axis++) {
    if (type->dims[axis] != l->batch) continue;
    if (found.kind == SP_BATCHED) return (sp_batch_layout){SP_LOST};
    found = (sp_batch_layout){SP_BATCHED, axis, 1, 1};
  }
  return found;
}

// ---- Reshaping ----

static sp_batch_layout reshape(sp_layouts *l, sp_vertex *v, bool rewrites) {
  sp_outlet x = sp_input_of(v, 0);
  sp_batch_layout from = sp_layout_of(l, x);
  sp_type to = *type_of(l, (sp_outlet){v});
  if (from.kind != SP_BATCHED || !sp_type_elements(&to)) return obstructed(l, v);
  int64_t before = sp_type_span(type_of(l, x), 0, from.axis) * from.outer;
  for (int axis = 0; axis < to.rank; axis++) {
    int64_t start = sp_type_span(&to, 0, axis), end = start * to.dims[axis];
    if (before % start || end % (before * l->batch)) continue;
    if (rewrites) {
      to.dims[axis] = -1;
      sp_outlet shape = sp_body_ints(
          v->body, sp_editor_format(v->body->editor, "%s/any_batch", v->name), to.dims, to.rank);
      sp_vertex_reset(v, "Reshape");
      sp_vertex_connect(v, (sp_outlet[]){x, shape}, 2);
    }
    return (sp_batch_layout){SP_BATCHED, axis, before / start, end / (before * l->batch)};
  }
  return mixed(l, v);
}

// ---- Operands that have the batch's size but not its data ----

static bool repeats_along(const sp_tensor *value, int axis) {
  const sp_type *type = &value->type;
  size_t row = (size_t)sp_type_span(type, axis + 1, type->rank) * sp_dtype_size(type->dtype);
  size_t block = row * (size_t)type->dims[axis];
  for (size_t at = 0; at < sp_type_bytes(type); at += block) {
    const char *first = (const char *)value->data + at;
    if (memcmp(first, first + row, block - row) != 0) return false;
  }
  return true;
}

static bool is_same_for_all(const sp_layouts *l, sp_outlet x, int axis) {
  const sp_type *type = type_of(l, x);
  const sp_vertex *v = sp_outlet_source(x).vertex;
  if (sp_vertex_is(v, "Cast")) v = sp_outlet_source(sp_input_of(v, 0)).vertex;
  if (type->dims[axis] == 1 || sp_vertex_is(v, "Fill")) return true;
  const sp_type *seed = type_of(l, sp_input_of(v, 0));
  if (seed && sp_vertex_among(v, "Tile BroadcastTo")) {
    int seed_axis = axis - (type->rank - seed->rank);
    if (seed_axis < 0 || seed->dims[seed_axis] == 1) return true;
  }
  const sp_tensor *value = sp_survey_value(l->survey, x);
  return value && repeats_along(value, axis);
}

// Repeats the first slice of x along `axis`, to the size that `like` has along its own.
static sp_outlet stretch(const sp_vertex *user, sp_outlet x, int axis, sp_outlet like,
                         int like_axis) {
  sp_body *g = user->body;
  const char *name = sp_editor_format(g->editor, "%s/any_batch", user->name);
  sp_outlet zero = sp_body_scalar(g, name, INT32, 0);
  sp_outlet size = SP_APPLY(g, name, "GatherV2", SP_APPLY(g, name, "Shape", like),
                            sp_body_ints(g, name, (int64_t[]){like_axis}, 1), zero);
  return SP_APPLY(g, name, "GatherV2", x, SP_APPLY(g, name, "Fill", size, zero),
                  sp_body_scalar(g, name, INT32, axis));
}

// Fits each unbatched operand that lines up with the batch to `leader`, a batched one.
static void fit_operands(sp_layouts *l, const sp_axis_query *q, const sp_axis_rule *rule,
                         int leader, int output_axis, bool rewrites) {
  sp_vertex *v = q->vertex;
  sp_outlets fitted = {0};
  sp_outlet like = v->inputs.items[leader];
  for (int i = 0; i < v->inputs.count; i++) {
    sp_outlet x = v->inputs.items[i];
    const sp_type *type = type_of(l, x);
    for (int axis = 0; sp_layout_of(l, x).kind == SP_UNBATCHED && axis < type->rank; axis++) {
      if (rule->carry(q, i, axis) != output_axis || (rule->broadcasts && type->dims[axis] == 1))
        continue;
      if (!is_same_for_all(l, x, axis)) blame(&l->obstacle, v);
      else if (rewrites) x = stretch(v, x, axis, like, sp_layout_of(l, like).axis);
      break;
    }
    if (rewrites) SP_EDIT_PUSH(v->body->editor, &fitted, x);
  }
  if (rewrites && fitted.count == v->inputs.count) v->inputs = fitted;
}

// ---- Nodes ----

static sp_batch_layout follow_rule(sp_layouts *l, sp_vertex *v, const sp_axis_rule *rule,
                                   bool rewrites) {
  const sp_axis_query q = {l->survey, v};
  const sp_type *output = type_of(l, (sp_outlet){v});
  sp_batch_layout result = {SP_UNBATCHED};
  int leader = -1;
  bool is_indexed = false;
  for (int i = 0; i < v->inputs.count; i++) {
    sp_batch_layout given = sp_layout_of(l, v->inputs.items[i]);
    if (given.kind == SP_UNBATCHED) continue;
    int64_t size = type_of(l, v->inputs.items[i])->dims[given.axis];
    given.axis = rule->carry(&q, i, given.axis);
    if (given.axis == SP_AXIS_POOLED) {
      blame(&l->pooler, v);
    } else if (given.axis == SP_AXIS_INDEXED) {
      is_indexed = true;
    } else {
      if (given.axis < 0 || given.axis >= output->rank || output->dims[given.axis] != size ||
          (leader >= 0 && (given.axis != result.axis || given.inner != result.inner)))
        return mixed(l, v);
      result = given;
      leader = i;
    }
  }
  if (is_indexed) blame(&l->obstacle, v);
  if (leader < 0) return is_indexed ? obstructed(l, v) : result;
  int first_axis = sp_layout_of(l, v->inputs.items[0]).axis;
  fit_operands(l, &q, rule, leader, result.axis, rewrites);
  if (rewrites && rule->relax) rule->relax(&q, first_axis);
  return result;
}

static sp_batch_layout freeze(sp_layouts *l, sp_vertex *v, bool rewrites) {
  const sp_tensor *value = sp_survey_value(l->survey, (sp_outlet){v});
  if (!value) blame(&l->obstacle, v);
  else if (rewrites) sp_vertex_make_constant(v, value);
  return (sp_batch_layout){SP_UNBATCHED};
}

static sp_batch_layout follow(sp_layouts *l, sp_vertex *v, bool rewrites) {
  bool has_batch = false, is_clear = type_of(l, (sp_outlet){v});
  for (int i = 0; i < v->inputs.count; i++) {
    sp_batching kind = sp_layout_of(l, v->inputs.items[i]).kind;
    has_batch |= kind != SP_UNBATCHED;
    is_clear &= kind != SP_LOST && type_of(l, v->inputs.items[i]);
  }
  // A loop's later iterations may bring the batch to what began without it.
  if (!has_batch && !sp_vertex_among(v, "Merge RefMerge")) return (sp_batch_layout){SP_UNBATCHED};
  if (sp_vertex_among(v, "Shape Size Rank")) return freeze(l, v, rewrites);
  if (!sp_vertex_is(v, "Mean") && sp_takes_batch_statistics(v)) blame(&l->pooler, v);
  if (!is_clear) return obstructed(l, v);
  if (sp_vertex_among(v, "Reshape ExpandDims Squeeze EnsureShape")) return reshape(l, v, rewrites);
  const sp_axis_rule *rule = sp_axis_rule_for(v);
  return rule ? follow_rule(l, v, rule, rewrites) : obstructed(l, v);
}

void sp_follow_batch(sp_layouts *l, bool rewrites) {
  const sp_cutter *c = l->cutter;
  sp_vertices order = sp_body_sorted(c->graph), cone = sp_cut_cone(c);
  bool *is_needed = SP_EDIT_NEW(c->editor, bool, c->graph->vertices.count);
  l->by_id = SP_EDIT_NEW(c->editor, sp_batch_layout, c->graph->vertices.count);
  if (!is_needed || !l->by_id) return;
  for (int i = 0; i < cone.count; i++) is_needed[cone.items[i]->id] = true;
  for (int i = 0; i < c->inputs.count; i++) {
    const sp_cut_end *input = &c->inputs.items[i];
    is_needed[input->vertex->id] = false;
    if (input->shape.rank) l->by_id[input->vertex->id] = (sp_batch_layout){SP_BATCHED, 0, 1, 1};
  }
  for (int i = 0; i < order.count && !c->editor->status; i++) {
    sp_vertex *v = order.items[i];
    if (is_needed[v->id]) l->by_id[v->id] = follow(l, v, rewrites);
  }
}
