// Whole-body work: applying replacements, dropping what is not needed, and sorting.
#include "edit/calls.h"
#include "edit/internal.h"
#include "graph/op_families.h"

void sp_outlet_replace(sp_outlet old, sp_outlet new) {
  sp_editor *editor = old.vertex->body->editor;
  sp_outlets *replacements = &old.vertex->replacements;
  while (replacements->count <= old.index && !editor->status)
    SP_EDIT_PUSH(editor, replacements, (sp_outlet){0});
  if (!editor->status) replacements->items[old.index] = new;
}

// `user` is NULL for a function's result.
static void follow_replacements(sp_body *body, sp_outlet *outlet, const sp_vertex *user) {
  for (int steps = body->vertices.count; steps > 0; steps--) {
    const sp_outlets *replacements = &outlet->vertex->replacements;
    if (outlet->index >= replacements->count) break;
    sp_outlet next = replacements->items[outlet->index];
    if (!next.vertex || next.vertex == user) break;
    *outlet = next;
  }
  if (outlet->vertex->removed)
    sp_editor_note(body->editor,
                   sp_vertex_error(outlet->vertex, SP_INTERNAL, "it was removed, but '%s' needs it",
                                   user ? user->name : "a result"));
}

static void drop_removed(sp_vertices *vertices) {
  int kept = 0;
  for (int i = 0; i < vertices->count; i++)
    if (!vertices->items[i]->removed) vertices->items[kept++] = vertices->items[i];
  vertices->count = kept;
}

void sp_body_sweep(sp_body *body) {
  if (body->editor->status) return;
  for (int i = 0; i < body->vertices.count; i++) {
    sp_vertex *vertex = body->vertices.items[i];
    if (vertex->removed) continue;
    for (int k = 0; k < vertex->inputs.count; k++)
      follow_replacements(body, &vertex->inputs.items[k], vertex);
    drop_removed(&vertex->controls);
  }
  for (int i = 0; i < body->results.count; i++)
    follow_replacements(body, &body->results.items[i].value, NULL);
  for (int i = 0; i < body->vertices.count; i++) {
    sp_vertex *vertex = body->vertices.items[i];
    vertex->replacements.count = 0;
    if (vertex->removed && sp_map_get_name(&body->by_name, vertex->name) == vertex &&
        !sp_map_put_name(&body->by_name, &body->editor->arena, vertex->name, NULL))
      sp_editor_note(body->editor, sp_out_of_memory());
  }
  if (body->editor->status) return;
  drop_removed(&body->vertices);
  drop_removed(&body->arguments);
  drop_removed(&body->control_results);
  for (int i = 0; i < body->vertices.count; i++) body->vertices.items[i]->id = i;
}

static void keep(sp_vertex *vertex, bool *kept, sp_vertices *pending) {
  if (vertex->removed || kept[vertex->id]) return;
  kept[vertex->id] = true;
  SP_EDIT_PUSH(vertex->body->editor, pending, vertex);
}

void sp_body_prune(sp_body *body, sp_vertex *const *roots, int root_count) {
  sp_body_sweep(body);
  bool *kept = SP_EDIT_NEW(body->editor, bool, body->vertices.count);
  if (body->editor->status) return;
  sp_vertices pending = {0};
  for (int i = 0; i < root_count; i++) keep(roots[i], kept, &pending);
  for (int i = 0; i < body->arguments.count; i++) keep(body->arguments.items[i], kept, &pending);
  for (int i = 0; i < body->results.count; i++)
    keep(body->results.items[i].value.vertex, kept, &pending);
  for (int i = 0; i < body->control_results.count; i++)
    keep(body->control_results.items[i], kept, &pending);
  while (pending.count) {
    const sp_vertex *vertex = pending.items[--pending.count];
    for (int i = 0; i < vertex->inputs.count; i++)
      keep(vertex->inputs.items[i].vertex, kept, &pending);
    for (int i = 0; i < vertex->controls.count; i++)
      keep(vertex->controls.items[i], kept, &pending);
  }
  for (int i = 0; i < body->vertices.count; i++) body->vertices.items[i]->removed = !kept[i];
  sp_body_sweep(body);
}

void sp_editor_prune_functions(sp_editor *editor, sp_body *const *roots, int root_count) {
  sp_map reached = {0};
  sp_bodies pending = {0};
  SP_EDIT_PUSH(editor, &pending, editor->graph);
  for (int i = 0; i < root_count; i++) SP_EDIT_PUSH(editor, &pending, roots[i]);
  while (pending.count && !editor->status) {
    sp_body *body = pending.items[--pending.count];
    if (body->name && sp_map_get_name(&reached, body->name)) continue;
    if (body->name && !sp_map_put_name(&reached, &editor->arena, body->name, body))
      sp_editor_note(editor, sp_out_of_memory());
    for (int i = -1; i < body->vertices.count; i++) {
      const sp_vertex *vertex = i < 0 ? &body->header : body->vertices.items[i];
      sp_bodies callees = vertex->removed ? (sp_bodies){0} : sp_vertex_functions(vertex);
      for (int k = 0; k < callees.count; k++) SP_EDIT_PUSH(editor, &pending, callees.items[k]);
    }
  }
  if (editor->status) return;
  int kept = 0;
  for (int i = 0; i < editor->functions.count; i++)
    if (sp_map_get_name(&reached, editor->functions.items[i]->name))
      editor->functions.items[kept++] = editor->functions.items[i];
  editor->functions.count = kept;
  editor->functions_by_name = reached;
}

// Counts the inputs first, and then the controls.
static sp_vertex *predecessor(const sp_vertex *vertex, int index) {
  if (index < vertex->inputs.count) return vertex->inputs.items[index].vertex;
  index -= vertex->inputs.count;
  return index < vertex->controls.count ? vertex->controls.items[index] : NULL;
}

sp_vertices sp_body_sorted(sp_body *body) {
  sp_editor *editor = body->editor;
  sp_vertices order = {0}, stack = {0};
  int *next_edge = SP_EDIT_NEW(editor, int, body->vertices.count);
  bool *seen = SP_EDIT_NEW(editor, bool, body->vertices.count);
  for (int i = 0; i < body->vertices.count && !editor->status; i++) {
    keep(body->vertices.items[i], seen, &stack);
    while (stack.count) {
      sp_vertex *vertex = stack.items[stack.count - 1];
      sp_vertex *before = predecessor(vertex, next_edge[vertex->id]++);
      stack.count -= !before;
      if (!before) SP_EDIT_PUSH(editor, &order, vertex);
      else if (!sp_vertex_among(before, SP_NEXT_ITERATION_OPS)) keep(before, seen, &stack);
    }
  }
  return editor->status ? (sp_vertices){0} : order;
}

sp_vertices *sp_body_users(sp_body *body) {
  sp_vertices *users = SP_EDIT_NEW(body->editor, sp_vertices, body->vertices.count);
  for (int i = 0; i < body->vertices.count && !body->editor->status; i++) {
    sp_vertex *vertex = body->vertices.items[i], *before;
    for (int k = 0; !vertex->removed && (before = predecessor(vertex, k)); k++)
      SP_EDIT_PUSH(body->editor, &users[before->id], vertex);
  }
  return body->editor->status ? NULL : users;
}
