// Brings the insides of functions into the graph, where --inputs and --outputs can name them.
#include "cut/cutter.h"
#include "edit/calls.h"

// A function that cannot be called with the node's operands is left for a run to complain of.
static void add_call(const sp_vertex *owner, const char *role, const sp_outlet *arguments,
                     int count) {
  const sp_body *function = sp_vertex_function(owner, role);
  if (!function || function->arguments.count != count) return;
  const char *name = sp_editor_format(owner->body->editor, "%s/%s", owner->name, role);
  sp_vertex_make_call(sp_body_add(owner->body, name, "NoOp"), function, arguments, count);
}

static bool is_invariant(const sp_body *body, int index) {
  sp_vertex *argument = body->arguments.items[index];
  return sp_outlet_type((sp_outlet){argument}) == SP__DATA_TYPE__DT_RESOURCE ||
         (index < body->results.count &&
          sp_outlet_source(body->results.items[index].value).vertex == argument);
}

static sp_outlet add_carried(sp_vertex *loop, const sp_vertex *argument, int index) {
  const char *name = sp_editor_format(loop->body->editor, "%s/%s", loop->name, argument->name);
  sp_vertex *carried = sp_body_add(loop->body, name, "Placeholder");
  const Sp__AttrValue__ListValue *shapes = sp_vertex_list(loop, "output_shapes");
  sp_vertex_set_type(carried, "dtype", sp_vertex_type(argument, "T"));
  sp_vertex_set_shape(carried, "shape",
                      (size_t)index < shapes->n_shape ? shapes->shape[index] : NULL);
  sp_vertex_set_bool(carried, SP_CARRIED_ATTR, true);
  return (sp_outlet){carried};
}

static void open_loop(sp_vertex *loop) {
  const sp_body *body = sp_vertex_function(loop, "body");
  if (!body || body->arguments.count != loop->inputs.count) return;
  sp_outlets arguments = {0};
  for (int i = 0; i < loop->inputs.count; i++) {
    sp_outlet argument = is_invariant(body, i) ? loop->inputs.items[i]
                                               : add_carried(loop, body->arguments.items[i], i);
    SP_EDIT_PUSH(body->editor, &arguments, argument);
  }
  add_call(loop, "body", arguments.items, arguments.count);
}

static void open_up(sp_vertex *v) {
  const sp_body *function = sp_vertex_function(v, "f");
  sp_outlets inputs = v->inputs;
  if (sp_vertex_among(v, "TPUPartitionedCall BatchFunction") && function && inputs.count) {
    int count = inputs.count - sp_vertex_is(v, "TPUPartitionedCall"); // The last is the core.
    v->inputs = (sp_outlets){0};
    sp_vertex_make_call(v, function, inputs.items, count);
  }
  if (sp_vertex_callee(v)) {
    sp_vertex_inline(v);
  } else if (sp_vertex_among(v, "While StatelessWhile")) {
    open_loop(v);
  } else if (sp_vertex_among(v, "If StatelessIf") && inputs.count) {
    add_call(v, "then_branch", inputs.items + 1, inputs.count - 1);
    add_call(v, "else_branch", inputs.items + 1, inputs.count - 1);
  }
}

sp_status *sp_cut_flatten(sp_editor *editor) {
  const sp_vertices *all = &editor->graph->vertices;
  SP_TRY(sp_check_expansion(editor->graph));
  for (int next = 0; next < all->count && !editor->status; next++) open_up(all->items[next]);
  sp_body_sweep(editor->graph);
  return sp_editor_check(editor);
}
