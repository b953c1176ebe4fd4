#include "edit/calls.h"

#include "edit/build.h"
#include "edit/internal.h"
#include "import/library.h"

enum { MAX_INLINED_NODES = 1 << 21 };

sp_body *sp_vertex_callee(const sp_vertex *vertex) {
  if (sp_vertex_is(vertex, "PartitionedCall") || sp_vertex_is(vertex, "StatefulPartitionedCall"))
    return sp_vertex_function(vertex, "f");
  sp_body *function = sp_editor_function(vertex->body->editor, vertex->op);
  return function && !sp_find_op_signature(vertex->op) ? function : NULL;
}

static void add_named(sp_editor *editor, const char *name, sp_bodies *out) {
  sp_body *function = sp_editor_function(editor, name);
  if (function) SP_EDIT_PUSH(editor, out, function);
}

sp_bodies sp_vertex_functions(const sp_vertex *vertex) {
  sp_editor *editor = vertex->body->editor;
  sp_bodies functions = {0};
  add_named(editor, vertex->op, &functions);
  for (int i = 0; i < vertex->attrs.count; i++) {
    const Sp__AttrValue *value = vertex->attrs.items[i]->value;
    if (value->value_case == SP__ATTR_VALUE__VALUE_FUNC)
      add_named(editor, value->func->name, &functions);
    for (size_t k = 0; value->value_case == SP__ATTR_VALUE__VALUE_LIST && k < value->list->n_func;
         k++)
      add_named(editor, value->list->func[k]->name, &functions);
  }
  return functions;
}

void sp_vertex_make_call(sp_vertex *vertex, const sp_body *function, const sp_outlet *arguments,
                         int count) {
  sp_editor *editor = function->editor;
  sp_vertex_reset(vertex, "PartitionedCall");
  sp_vertex_connect(vertex, arguments, count);
  sp_vertex_set_function(vertex, "f", function);
  Sp__AttrValue__ListValue *types = sp_vertex_set_list(vertex, "Tout");
  if (!types || !(types->type = SP_EDIT_NEW(editor, Sp__DataType, function->results.count))) return;
  for (int i = 0; i < function->results.count; i++) {
    const sp_body_result *result = &function->results.items[i];
    Sp__DataType type = sp_outlet_type(result->value);
    types->type[types->n_type++] = type || !result->declaration ? type : result->declaration->type;
  }
  if (sp_vertex_is_stateful(vertex)) vertex->op = "StatefulPartitionedCall";
}

// ---- Copying a function's nodes ----

// `copies` has an entry for each node, by id. One that is set already stands for an argument.
static sp_outlet copy_of(const sp_outlet *copies, sp_outlet original) {
  sp_outlet copy = copies[original.vertex->id];
  return (sp_outlet){copy.vertex, copy.index + original.index};
}

static void copy_nodes(const sp_body *from, sp_body *to, const char *scope, sp_outlet *copies) {
  int first = to->vertices.count;
  for (int i = 0; i < from->vertices.count; i++) {
    const sp_vertex *original = from->vertices.items[i];
    if (copies[i].vertex) continue;
    const char *name =
        scope ? sp_editor_format(to->editor, "%s/%s", scope, original->name) : original->name;
    copies[i].vertex = sp_body_add_copy(to, name, original);
    if (scope) sp_vertex_set(copies[i].vertex, "_class", NULL);
  }
  for (int i = 0; i < from->vertices.count && !to->editor->status; i++) {
    const sp_vertex *original = from->vertices.items[i];
    sp_vertex *copy = copies[i].vertex;
    if (copy->id < first) continue;
    for (int k = 0; k < original->inputs.count; k++)
      sp_vertex_add_input(copy, copy_of(copies, original->inputs.items[k]));
    for (int k = 0; k < original->controls.count; k++)
      sp_vertex_add_control(copy, copies[original->controls.items[k]->id].vertex);
  }
}

sp_body *sp_editor_clone_function(const sp_body *function, const char *name) {
  sp_editor *editor = function->editor;
  sp_body_sweep((sp_body *)function);
  sp_body *clone = sp_editor_add_function(editor, name);
  sp_outlet *copies = SP_EDIT_NEW(editor, sp_outlet, function->vertices.count);
  if (!editor->status) copy_nodes(function, clone, NULL, copies);
  if (editor->status) return clone;
  clone->origin = function->origin;
  for (int i = 0; i < function->header.attrs.count; i++)
    SP_EDIT_PUSH(editor, &clone->header.attrs, function->header.attrs.items[i]);
  for (int i = 0; i < function->arguments.count; i++)
    SP_EDIT_PUSH(editor, &clone->arguments, copies[function->arguments.items[i]->id].vertex);
  for (int i = 0; i < function->results.count; i++) {
    sp_body_result result = function->results.items[i];
    result.value = copy_of(copies, result.value);
    sp_body_add_result_exactly(clone, result);
  }
  for (int i = 0; i < function->control_results.count; i++)
    SP_EDIT_PUSH(editor, &clone->control_results,
                 copies[function->control_results.items[i]->id].vertex);
  return clone;
}

// ---- Inlining ----

static void wait_for(sp_vertex *vertex, sp_vertices controls) {
  for (int i = 0; i < controls.count; i++) sp_vertex_add_control(vertex, controls.items[i]);
}

// Returns a node for the copies without inputs to wait for, or NULL. It keeps them after the call's
// control inputs, and inside its TensorFlow 1 loop or branch.
static sp_vertex *pass_arguments(sp_vertex *call, const sp_body *function, sp_outlet *copies) {
  sp_body *body = call->body;
  sp_vertex *gate = NULL;
  if (call->controls.count || body->has_switches) {
    gate = sp_body_add(body, sp_editor_format(body->editor, "%s/start", call->name), "NoOp");
    wait_for(gate, call->controls);
  }
  for (int i = 0; i < function->arguments.count; i++) {
    const sp_vertex *argument = function->arguments.items[i];
    sp_outlet value = call->inputs.items[i];
    if (gate) {
      const char *name = sp_editor_format(body->editor, "%s/%s", call->name, argument->name);
      value = SP_APPLY(body, name, "Identity", value);
      sp_vertex_add_control(body->has_switches ? gate : value.vertex,
                            body->has_switches ? value.vertex : gate);
      if (body->has_switches) wait_for(value.vertex, call->controls);
    }
    copies[argument->id] = value;
  }
  return gate;
}

// Functions from before control results existed rely on every stateful node running.
static void wait_for_effects(sp_vertex *call, sp_body *function, const sp_outlet *copies) {
  for (int i = 0; i < function->control_results.count; i++)
    sp_vertex_add_control(call, copies[function->control_results.items[i]->id].vertex);
  const sp_vertices *users = function->has_switches ? NULL : sp_body_users(function);
  for (int i = 0; users && i < function->vertices.count; i++)
    if (!users[i].count && sp_vertex_is_stateful(function->vertices.items[i]))
      sp_vertex_add_control(call, copies[i].vertex);
}

static sp_status *check_call(const sp_vertex *call, const sp_body *function) {
  if (!function) return sp_vertex_error(call, SP_NOT_FOUND, "the library lacks its function");
  if (function->arguments.count != call->inputs.count)
    return sp_vertex_error(call, SP_INVALID_ARGUMENT, "it gives %d arguments, but '%s' takes %d",
                           call->inputs.count, function->name, function->arguments.count);
  return NULL;
}

void sp_vertex_inline(sp_vertex *call) {
  sp_body *body = call->body, *function = sp_vertex_callee(call);
  if (!sp_editor_note(body->editor, check_call(call, function))) return;
  sp_body_sweep(function);
  sp_outlet *copies = SP_EDIT_NEW(body->editor, sp_outlet, function->vertices.count);
  sp_outlet *results = SP_EDIT_NEW(body->editor, sp_outlet, function->results.count);
  if (body->editor->status) return;
  sp_vertex *gate = pass_arguments(call, function, copies);
  int first = body->vertices.count;
  copy_nodes(function, body, call->name, copies);
  if (body->editor->status) return;
  for (int i = first; gate && i < body->vertices.count; i++)
    if (!body->vertices.items[i]->inputs.count)
      sp_vertex_add_control(body->vertices.items[i], gate);
  for (int i = 0; i < function->results.count; i++)
    results[i] = copy_of(copies, function->results.items[i].value);
  sp_vertex_forward(call, results, function->results.count);
  wait_for_effects(call, function, copies);
}

void sp_body_inline_calls(sp_body *body) {
  for (int i = 0; i < body->vertices.count && !body->editor->status; i++) {
    sp_vertex *vertex = body->vertices.items[i];
    if (!vertex->removed && sp_vertex_callee(vertex)) sp_vertex_inline(vertex);
  }
}

// What a body comes to with every function inlined. It is zero until that is known.
typedef struct {
  int64_t nodes;
  int height;
} expansion;

static sp_status *expand(sp_map *known, const sp_body *body, int depth, expansion *out) {
  sp_editor *editor = body->editor;
  expansion total = {1, 1};
  for (int i = 0; i < body->vertices.count; i++) {
    const sp_vertex *vertex = body->vertices.items[i];
    sp_bodies functions = vertex->removed ? (sp_bodies){0} : sp_vertex_functions(vertex);
    total.nodes++;
    for (int k = 0; k < functions.count; k++) {
      const sp_body *function = functions.items[k];
      expansion *inner = sp_map_get_name(known, function->name);
      if (!inner && depth < SP_MAX_CALL_DEPTH) {
        inner = SP_EDIT_NEW(editor, expansion, 1);
        if (!inner || !sp_map_put_name(known, &editor->arena, function->name, inner))
          return sp_out_of_memory();
        SP_TRY(expand(known, function, depth + 1, inner));
      }
      if (inner && !inner->height)
        return sp_vertex_error(vertex, SP_UNIMPLEMENTED,
                               "function '%s' calls itself; write the recursion as a loop",
                               function->name);
      if (!inner || depth + inner->height > SP_MAX_CALL_DEPTH)
        return sp_vertex_error(vertex, SP_INVALID_ARGUMENT, "functions nest more than %d deep",
                               SP_MAX_CALL_DEPTH);
      total.nodes += inner->nodes;
      if (total.height <= inner->height) total.height = inner->height + 1;
    }
    if (total.nodes > MAX_INLINED_NODES)
      return sp_vertex_error(vertex, SP_RESOURCE_EXHAUSTED,
                             "the graph has more than %d nodes once calls are inlined",
                             MAX_INLINED_NODES);
  }
  *out = total;
  return sp_editor_check(editor);
}

sp_status *sp_check_expansion(const sp_body *body) {
  return expand(&(sp_map){0}, body, 0, &(expansion){0});
}
