// A variable's node becomes a constant, and the change of type then spreads along its edges: each
// node that expects a handle, but is given a value, becomes the op that does the same to a value.
#include "convert/freeze.h"

#include <string.h>

#include "base/words.h"
#include "convert/saver.h"
#include "edit/build.h"
#include "edit/calls.h"
#include "graph/op_families.h"
#include "graph/signature.h"

enum { MAX_FUNCTIONS = 1 << 16 };

static sp_status *freeze_body(sp_body *body);

static bool lost_its_handle(const sp_vertex *vertex, int index) {
  if (sp_vertex_input_type(vertex, index) != SP__DATA_TYPE__DT_RESOURCE) return false;
  Sp__DataType given = sp_outlet_type(vertex->inputs.items[index]);
  return given && given != SP__DATA_TYPE__DT_RESOURCE;
}

// For TensorFlow 1's variables. Every op that takes a reference takes it first.
static bool lost_its_reference(const sp_vertex *vertex) {
  const sp_op_signature *own = sp_find_op_signature(vertex->op);
  if (!own || !strchr(own->inputs, '&') || !vertex->inputs.count) return false;
  const sp_op_signature *source = sp_find_op_signature(vertex->inputs.items[0].vertex->op);
  return source && !strchr(source->outputs, '&');
}

static void forget_handles(sp_vertex *vertex) {
  vertex->origin = NULL;
  vertex->declaration = NULL;
  sp_vertex_set(vertex, "_output_shapes", NULL);
  sp_vertex_set(vertex, "_handle_dtypes", NULL);
  sp_vertex_set(vertex, "_handle_shapes", NULL);
  sp_vertex_set(vertex, "_read_only_resource_inputs", NULL);
}

static void set_shapes(sp_vertex *vertex, const char *name, Sp__TensorShapeProto **shapes,
                       size_t count) {
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, name);
  if (!list) return;
  list->shape = sp_arena_copy(&vertex->body->editor->arena, (void *)shapes, count, sizeof *shapes);
  if (list->shape) list->n_shape = count;
  else sp_editor_note(vertex->body->editor, sp_out_of_memory());
}

static Sp__TensorShapeProto *shape_of(sp_outlet value) {
  const Sp__TensorShapeProto *shape = sp_outlet_shape(sp_outlet_source(value));
  return shape ? (Sp__TensorShapeProto *)shape : sp_editor_shape(value.vertex->body->editor, -1, 0);
}

// ---- Loops and branches ----

// Replaces a reference to a function by one to a copy that takes the types of `values`.
static sp_status *specialise(const sp_vertex *user, Sp__NameAttrList **reference,
                             const sp_outlet *values, int count, sp_body **out) {
  sp_editor *editor = user->body->editor;
  const sp_body *original = sp_editor_function(editor, (*reference)->name);
  if (!original || original->arguments.count != count)
    return sp_vertex_error(user, SP_INVALID_ARGUMENT, "the library has no '%s' with %d arguments",
                           (*reference)->name, count);
  if (editor->functions.count > MAX_FUNCTIONS)
    return sp_vertex_error(user, SP_RESOURCE_EXHAUSTED, "there are more than %d loops and branches",
                           MAX_FUNCTIONS);
  sp_body *function = sp_editor_clone_function(original, original->name);
  Sp__NameAttrList *copy = SP_EDIT_NEW(editor, Sp__NameAttrList, 1);
  SP_TRY(sp_editor_check(editor));
  function->origin = NULL;
  for (int i = 0; i < count; i++) {
    sp_vertex *argument = function->arguments.items[i];
    Sp__DataType type = sp_outlet_type(values[i]);
    if (!type || sp_vertex_type(argument, "T") == type) continue;
    forget_handles(argument);
    sp_vertex_set_type(argument, "T", type);
    set_shapes(argument, "_output_shapes", (Sp__TensorShapeProto *[]){shape_of(values[i])}, 1);
  }
  SP_TRY(freeze_body(function));
  for (int i = 0; i < function->results.count; i++) {
    sp_body_result *result = &function->results.items[i];
    if (result->declaration && result->declaration->type != sp_outlet_type(result->value))
      result->declaration = NULL;
  }
  *copy = **reference;
  copy->name = (char *)function->name;
  *reference = copy;
  *out = function;
  return NULL;
}

// *last is the copy of the attribute's last function.
static sp_status *specialise_attr(sp_vertex *vertex, const char *name, int first_argument,
                                  sp_body **last) {
  sp_editor *editor = vertex->body->editor;
  const sp_outlet *values = vertex->inputs.items + first_argument;
  int count = vertex->inputs.count - first_argument;
  const Sp__AttrValue *old = sp_vertex_attr(vertex, name);
  if (old && old->value_case == SP__ATTR_VALUE__VALUE_FUNC) {
    Sp__NameAttrList *reference = old->func;
    SP_TRY(specialise(vertex, &reference, values, count, last));
    sp_vertex_set_function(vertex, name, *last);
    return NULL;
  }
  const Sp__AttrValue__ListValue *branches = sp_vertex_list(vertex, name);
  if (!branches->n_func) return sp_vertex_error(vertex, SP_INVALID_ARGUMENT, "it has no %s", name);
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, name);
  if (!list || !(list->func = SP_EDIT_NEW(editor, Sp__NameAttrList *, branches->n_func)))
    return sp_out_of_memory();
  for (size_t i = 0; i < branches->n_func; i++) {
    list->func[list->n_func++] = branches->func[i];
    SP_TRY(specialise(vertex, &list->func[i], values, count, last));
  }
  return NULL;
}

// Takes the node's result types from `function`, and the shapes of those that change.
static void retype_results(sp_vertex *vertex, const char *types_attr, const sp_body *function) {
  sp_editor *editor = vertex->body->editor;
  const Sp__AttrValue__ListValue *old = sp_vertex_list(vertex, "output_shapes");
  if (old->n_shape) set_shapes(vertex, "output_shapes", old->shape, old->n_shape);
  const Sp__AttrValue__ListValue *shapes = sp_vertex_list(vertex, "output_shapes");
  sp_outlets results = {0};
  for (int i = 0; i < function->results.count && !editor->status; i++) {
    sp_outlet value = function->results.items[i].value;
    if ((size_t)i < shapes->n_shape &&
        sp_outlet_type(value) != sp_outlet_type((sp_outlet){vertex, i}))
      shapes->shape[i] = shape_of(value);
    SP_EDIT_PUSH(editor, &results, value);
  }
  sp_vertex_set_types_of(vertex, types_attr, results.items, results.count);
}

// `op` has no "Stateless" in front.
static sp_status *freeze_control_flow(sp_vertex *vertex, const char *op) {
  sp_body *function = &vertex->body->editor->stand_in;
  bool is_loop = !strcmp(op, "While");
  if (is_loop) {
    SP_TRY(specialise_attr(vertex, "cond", 0, &function));
    SP_TRY(specialise_attr(vertex, "body", 0, &function));
  } else if (!strcmp(op, "If")) {
    SP_TRY(specialise_attr(vertex, "then_branch", 1, &function));
    SP_TRY(specialise_attr(vertex, "else_branch", 1, &function));
  } else {
    SP_TRY(specialise_attr(vertex, "branches", 1, &function));
  }
  retype_results(vertex, is_loop ? "T" : "Tout", function);
  sp_vertex_connect(vertex, vertex->inputs.items, vertex->inputs.count);
  forget_handles(vertex);
  sp_vertex_set(vertex, "_lower_using_switch_merge", NULL); // Other converters want it whole.
  vertex->op = sp_editor_format(vertex->body->editor, "Stateless%s", op);
  if (sp_vertex_is_stateful(vertex)) vertex->op = op;
  return NULL;
}

// ---- Other users ----

static void freeze_gather(sp_vertex *vertex) {
  sp_body *body = vertex->body;
  sp_outlet table = vertex->inputs.items[0], indices = vertex->inputs.items[1];
  int64_t batch_dims = sp_vertex_int(vertex, "batch_dims");
  sp_outlet axis = sp_body_scalar(body, sp_editor_format(body->editor, "%s/axis", vertex->name),
                                  SP__DATA_TYPE__DT_INT32, (double)batch_dims);
  if (body->has_switches) sp_vertex_add_control(axis.vertex, indices.vertex);
  sp_vertex_reset(vertex, "GatherV2");
  sp_vertex_connect(vertex, (sp_outlet[]){table, indices, axis}, 3);
  sp_vertex_set_int(vertex, "batch_dims", batch_dims);
}

// The op that does to a value what this one does to a variable, with the same attributes; or NULL.
static const char *op_for_value(const char *op) {
  static const char *const pairs[][2] = {{"Identity", "Identity"},
                                         {"IdentityN", "IdentityN"},
                                         {"Enter", "Enter"},
                                         {"Exit", "Exit"},
                                         {"Switch", "Switch"},
                                         {"Merge", "Merge"},
                                         {"NextIteration", "NextIteration"},
                                         {"RefIdentity", "Identity"},
                                         {"RefEnter", "Enter"},
                                         {"RefSwitch", "Switch"},
                                         {"ReadVariableOp", "Identity"},
                                         {"ResourceGatherNd", "GatherNd"},
                                         {"VariableShape", "Shape"},
                                         {NULL}};
  int i = 0;
  while (pairs[i][0] && strcmp(pairs[i][0], op) != 0) i++;
  return pairs[i][1];
}

static sp_status *freeze_user(sp_vertex *vertex) {
  sp_outlets inputs = vertex->inputs;
  const char *op = op_for_value(vertex->op);
  if (op) {
    vertex->op = op;
    forget_handles(vertex);
    sp_vertex_set(vertex, "dtype", NULL);
    sp_vertex_connect(vertex, inputs.items, inputs.count);
    if (sp_vertex_is(vertex, "Merge"))
      sp_vertex_set_type(vertex, "T", sp_outlet_type(*inputs.items));
  } else if (sp_vertex_is(vertex, "ResourceGather") && inputs.count == 2) {
    freeze_gather(vertex);
  } else if (sp_vertex_is(vertex, "_ReadVariablesOp")) {
    sp_vertex_forward(vertex, inputs.items, inputs.count);
  } else if (sp_vertex_is(vertex, "DisableCopyOnRead")) {
    sp_vertex_reset(vertex, "NoOp");
  } else if (sp_vertex_is(vertex, "VarIsInitializedOp") ||
             sp_vertex_is(vertex, "IsVariableInitialized")) {
    sp_outlet yes = sp_body_scalar(vertex->body, vertex->name, SP__DATA_TYPE__DT_BOOL, 1);
    sp_vertex_add_control(yes.vertex, inputs.items[0].vertex);
    sp_vertex_forward(vertex, &yes, 1);
  } else {
    return sp_vertex_error(vertex, SP_FAILED_PRECONDITION,
                           "it needs a variable, not a constant; write a SavedModel, or choose "
                           "outputs that change no variable");
  }
  return NULL;
}

static const char *control_flow_op(const sp_vertex *vertex) {
  const char *op = vertex->op;
  if (sp_starts_with(op, "Stateless")) op += strlen("Stateless");
  bool has_input = vertex->inputs.count;
  return has_input && (!strcmp(op, "While") || !strcmp(op, "If") || !strcmp(op, "Case")) ? op
                                                                                         : NULL;
}

static sp_status *freeze_body(sp_body *body) {
  sp_body_inline_calls(body);
  sp_vertices order = sp_body_sorted(body);
  for (int i = 0; i < order.count && !body->editor->status; i++) {
    sp_vertex *vertex = order.items[i];
    bool is_affected = lost_its_reference(vertex);
    for (int k = 0; k < vertex->inputs.count && !is_affected; k++)
      is_affected = lost_its_handle(vertex, k);
    const char *flow = control_flow_op(vertex);
    if (flow) SP_TRY(freeze_control_flow(vertex, flow));
    else if (is_affected) SP_TRY(freeze_user(vertex));
  }
  if (body->name) sp_simplify_frozen(body, (sp_vertices){0});
  return sp_editor_check(body->editor);
}

// ---- The variables ----

// By id, whether `outputs` need the node. NULL on failure.
static const bool *find_needed(sp_body *graph, sp_vertices outputs) {
  sp_editor *editor = graph->editor;
  sp_vertices pending = {0};
  bool *needed = SP_EDIT_NEW(editor, bool, graph->vertices.count);
  for (int i = 0; i < outputs.count; i++) SP_EDIT_PUSH(editor, &pending, outputs.items[i]);
  while (pending.count && !editor->status) {
    sp_vertex *vertex = pending.items[--pending.count];
    if (needed[vertex->id]) continue;
    needed[vertex->id] = true;
    for (int i = 0; i < vertex->inputs.count; i++)
      SP_EDIT_PUSH(editor, &pending, vertex->inputs.items[i].vertex);
    for (int i = 0; i < vertex->controls.count; i++)
      SP_EDIT_PUSH(editor, &pending, vertex->controls.items[i]);
  }
  return needed;
}

static bool assigns(const sp_vertex *vertex, const sp_vertex *variable) {
  return (sp_vertex_is(vertex, "AssignVariableOp") || sp_vertex_is(vertex, "Assign")) &&
         vertex->inputs.count == 2 && vertex->inputs.items[0].vertex == variable;
}

// The init op need not set a variable that becomes a constant, nor one that nothing reads. True if
// it did set this one.
static bool drop_initialisers(const sp_vertex *variable, sp_vertices users, const bool *needed) {
  for (int i = 0; i < users.count && !needed[variable->id]; i++)
    if (!assigns(users.items[i], variable)) return false;
  bool found = false;
  for (int i = 0; i < users.count; i++) {
    sp_vertex *user = users.items[i];
    if (needed[user->id] || !assigns(user, variable)) continue;
    found = true;
    sp_outlet value = user->inputs.items[1];
    if (sp_vertex_is(user, "Assign")) sp_vertex_forward(user, &value, 1);
    else sp_vertex_reset(user, "NoOp");
  }
  return found;
}

static sp_status *make_constants(sp_body *graph, sp_vertices outputs, sp_variable_reader *read,
                                 void *context) {
  sp_editor *editor = graph->editor;
  const bool *needed = find_needed(graph, outputs);
  const sp_vertices *users = sp_body_users(graph);
  sp_tensor **values = SP_EDIT_NEW(editor, sp_tensor *, graph->vertices.count);
  SP_TRY(sp_editor_check(editor));
  sp_vertices variables = {0};
  bool after_init = false;
  for (int i = 0; i < graph->vertices.count; i++) {
    sp_vertex *vertex = graph->vertices.items[i];
    if (needed[i] && sp_vertex_makes_mutable_table(vertex))
      return sp_vertex_error(vertex, SP_FAILED_PRECONDITION,
                             "a frozen graph would lose this table's entries; write a SavedModel");
    if (!sp_makes_variable(vertex->op)) continue;
    after_init |= drop_initialisers(vertex, users[i], needed) && needed[i];
    if (needed[i]) SP_EDIT_PUSH(editor, &variables, vertex);
  }
  sp_status *status = variables.count ? read(context, variables, after_init, values) : NULL;
  for (int i = 0; i < variables.count; i++) {
    if (!status) sp_vertex_make_constant(variables.items[i], values[i]);
    sp_tensor_release(values[i]);
  }
  return status;
}

sp_status *sp_freeze(sp_editor *editor, sp_vertices inputs, sp_vertices outputs, sp_vertex *init,
                     sp_variable_reader *read, void *context) {
  sp_body *graph = editor->graph;
  sp_vertices roots = {0};
  for (int i = 0; i < inputs.count; i++) SP_EDIT_PUSH(editor, &roots, inputs.items[i]);
  for (int i = 0; i < outputs.count; i++) SP_EDIT_PUSH(editor, &roots, outputs.items[i]);
  if (init) SP_EDIT_PUSH(editor, &roots, init);
  sp_body_prune(graph, roots.items, roots.count);
  SP_TRY(sp_check_expansion(graph));
  sp_body_inline_calls(graph);
  sp_body_prune(graph, roots.items, roots.count);
  SP_TRY(make_constants(graph, outputs, read, context));
  sp_body_prune(graph, roots.items, roots.count);
  SP_TRY(freeze_body(graph));
  sp_simplify_frozen(graph, roots);
  return sp_editor_check(editor);
}
