// A While that has been differentiated also collects its intermediate values, such as dropout's
// masks, for the backward pass. The forward pass need neither compute nor keep them.
#include "cut/cutter.h"

// The function's nodes that the wanted results need, in this iteration or a later one. Adds the
// variables that they read to `wanted`.
static sp_vertices follow_results(sp_body *body, bool *wanted) {
  sp_editor *e = body->editor;
  sp_vertices found = {0}, pending = {0};
  bool *seen = SP_EDIT_NEW(e, bool, body->vertices.count + 1);
  int *slots = SP_EDIT_NEW(e, int, body->vertices.count + 1); // By id: 1 + an argument's index.
  if (!seen || !slots) return found;
  for (int i = 0; i < body->arguments.count; i++) {
    slots[body->arguments.items[i]->id] = i + 1;
    if (wanted[i]) SP_EDIT_PUSH(e, &pending, body->arguments.items[i]);
  }
  for (int i = 0; i < body->control_results.count; i++)
    SP_EDIT_PUSH(e, &pending, body->control_results.items[i]);
  while (pending.count) {
    sp_vertex *v = pending.items[--pending.count];
    if (v->body != body || seen[v->id]) continue;
    seen[v->id] = true;
    SP_EDIT_PUSH(e, &found, v);
    if (slots[v->id]) {
      wanted[slots[v->id] - 1] = true;
      SP_EDIT_PUSH(e, &pending, body->results.items[slots[v->id] - 1].value.vertex);
    }
    for (int i = 0; i < v->inputs.count; i++) SP_EDIT_PUSH(e, &pending, v->inputs.items[i].vertex);
    for (int i = 0; i < v->controls.count; i++) SP_EDIT_PUSH(e, &pending, v->controls.items[i]);
  }
  return found;
}

static void want_what_decides(sp_body *test, bool *wanted) {
  sp_vertices *users = sp_body_users(test);
  for (int i = 0; users && i < test->arguments.count; i++)
    wanted[i] |= users[test->arguments.items[i]->id].count > 0;
  // A function may also return its argument as it is.
  for (int i = 0; test->results.count && i < test->arguments.count; i++)
    wanted[i] |= test->results.items[0].value.vertex == test->arguments.items[i];
}

static void trim_loops(sp_body *body, sp_vertices needed);

// An unwanted variable keeps its first value, so the node's operands stay as they are.
static void trim_loop(sp_vertex *loop, bool *wanted) {
  const sp_body *original = sp_vertex_function(loop, "body");
  sp_body *test = sp_vertex_function(loop, "cond");
  int count = loop->inputs.count;
  if (!original || !test || test->arguments.count != count || original->arguments.count != count ||
      original->results.count != count)
    return;
  // Another node may want more of the same function.
  sp_body *body = sp_editor_clone_function(original, original->name);
  if (body->editor->status) return;
  want_what_decides(test, wanted);
  sp_vertices needed = follow_results(body, wanted);
  for (int i = 0; i < count; i++)
    if (!wanted[i]) body->results.items[i].value = (sp_outlet){body->arguments.items[i]};
  trim_loops(body, needed);
  sp_body_prune(body, NULL, 0);
  sp_vertex_set_function(loop, "body", body);
}

static void want(bool *const *by_id, const sp_body *body, sp_outlet x) {
  const sp_vertex *v = x.vertex;
  if (v->body == body && by_id[v->id] && x.index >= 0 && x.index < v->inputs.count)
    by_id[v->id][x.index] = true;
}

static void trim_loops(sp_body *body, sp_vertices needed) {
  sp_editor *e = body->editor;
  bool **by_id = SP_EDIT_NEW(e, bool *, body->vertices.count + 1);
  if (!by_id) return;
  for (int i = 0; i < needed.count; i++) {
    const sp_vertex *v = needed.items[i];
    if (sp_vertex_among(v, "While StatelessWhile"))
      by_id[v->id] = SP_EDIT_NEW(e, bool, v->inputs.count + 1);
  }
  for (int i = 0; i < needed.count; i++)
    for (int k = 0; k < needed.items[i]->inputs.count; k++)
      want(by_id, body, needed.items[i]->inputs.items[k]);
  for (int i = 0; i < body->results.count; i++) want(by_id, body, body->results.items[i].value);
  for (int i = 0; i < needed.count && !e->status; i++)
    if (by_id[needed.items[i]->id]) trim_loop(needed.items[i], by_id[needed.items[i]->id]);
}

// Flattening has refused loops that nest too deeply, or hold too many nodes.
void sp_cut_trim_loops(const sp_cutter *c) { trim_loops(c->graph, sp_cut_cone(c)); }
