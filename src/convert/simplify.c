// Inlining and freezing leave identities, and control edges that once ordered reads of variables.
// Other converters fold constants and fuse ops only without them.
#include "convert/freeze.h"
#include "edit/attrs.h"

// By id, whether the node or anything before it has an effect.
static bool *find_effects(sp_body *body, sp_vertices order) {
  bool *effects = SP_EDIT_NEW(body->editor, bool, body->vertices.count);
  for (int i = 0; effects && i < order.count; i++) {
    const sp_vertex *vertex = order.items[i];
    bool *own = &effects[vertex->id];
    for (int k = 0; k < vertex->inputs.count; k++)
      *own |= effects[vertex->inputs.items[k].vertex->id];
    for (int k = 0; k < vertex->controls.count; k++) *own |= effects[vertex->controls.items[k]->id];
    if (!*own) *own = sp_vertex_is_stateful(vertex);
  }
  return effects;
}

static void keep_effects(sp_vertices *controls, const bool *effects) {
  int kept = 0;
  for (int i = 0; i < controls->count; i++)
    if (effects[controls->items[i]->id]) controls->items[kept++] = controls->items[i];
  controls->count = kept;
}

static void bypass_identity(sp_outlet *input) {
  const sp_vertex *source = input->vertex;
  if ((sp_vertex_is(source, "Identity") || sp_vertex_is(source, "IdentityN")) &&
      !source->controls.count && input->index < source->inputs.count)
    *input = source->inputs.items[input->index];
}

void sp_simplify_frozen(sp_body *body, sp_vertices named) {
  // In TensorFlow 1's loops and branches, control edges also say where a node belongs.
  sp_vertices order = body->has_switches ? (sp_vertices){0} : sp_body_sorted(body);
  const bool *effects = find_effects(body, order);
  if (!effects) return;
  for (int i = 0; i < order.count; i++) {
    sp_vertex *vertex = order.items[i];
    keep_effects(&vertex->controls, effects);
    sp_vertex_set(vertex, "_class", NULL);
    for (int k = 0; k < vertex->inputs.count; k++) bypass_identity(&vertex->inputs.items[k]);
  }
  if (order.count) keep_effects(&body->control_results, effects);
  sp_body_prune(body, named.items, named.count);
}
