// From an editor to messages, and to a model.
#include <stdlib.h>
#include <string.h>

#include "edit/calls.h"
#include "edit/internal.h"
#include "import/meta_graph.h"
#include "proto/wire.h"

// Fields that src/proto leaves out.
enum { LIBRARY_GRADIENT = 2, LIBRARY_REGISTERED_GRADIENT = 3, FUNCTION_RESOURCE_IDS = 8 };

// A shallow copy of `origin`, or if that is NULL a new message. NULL on failure.
static void *derive(sp_editor *editor, const ProtobufCMessageDescriptor *descriptor,
                    const void *origin) {
  void *message = sp_editor_message(editor, descriptor);
  if (message && origin) memcpy(message, origin, descriptor->sizeof_message);
  return message;
}

// ---- Nodes ----

static const char *spell_in_function(sp_outlet outlet) {
  const sp_vertex *vertex = outlet.vertex;
  sp_editor *editor = vertex->body->editor;
  int index = outlet.index;
  if (sp_vertex_is(vertex, SP_ARGUMENT_OP)) return vertex->name;
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  sp_argument_spec argument;
  for (const char *list = signature ? signature->outputs : "";
       sp_next_argument(&list, &argument);) {
    int length = sp_vertex_argument_length(vertex, &argument);
    if (index < length)
      return sp_editor_format(editor, "%s:%.*s:%d", vertex->name, (int)argument.name.size,
                              argument.name.data, index);
    index -= length;
  }
  const sp_body *callee = signature ? NULL : sp_vertex_callee(vertex);
  if (callee && index < callee->results.count)
    return sp_editor_format(editor, "%s:%s:0", vertex->name, callee->results.items[index].name);
  if (callee) index -= callee->results.count;
  if (index >= 0 && index < vertex->spellings.count)
    return sp_editor_format(editor, "%s:%s", vertex->name, vertex->spellings.items[index]);
  sp_editor_note(editor,
                 sp_vertex_error(vertex, SP_INVALID_ARGUMENT, "it has no output %d", outlet.index));
  return "";
}

static char *spell(sp_outlet outlet) {
  if (outlet.vertex->body->name) return (char *)spell_in_function(outlet);
  return (char *)(outlet.index ? sp_outlet_name(outlet) : outlet.vertex->name);
}

// TensorFlow refuses a node that is colocated with one that has gone.
static void drop_lost_colocations(sp_vertex *vertex) {
  static const char prefix[] = "loc:@";
  if (!sp_vertex_attr(vertex, "_class")) return;
  const Sp__AttrValue__ListValue *old = sp_vertex_list(vertex, "_class");
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, "_class");
  if (!list || !(list->s = SP_EDIT_NEW(vertex->body->editor, ProtobufCBinaryData, old->n_s)))
    return;
  for (size_t i = 0, skip = strlen(prefix); i < old->n_s; i++)
    if (old->s[i].len > skip &&
        sp_map_get(&vertex->body->by_name, old->s[i].data + skip, old->s[i].len - skip))
      list->s[list->n_s++] = old->s[i];
  if (!list->n_s) sp_vertex_set(vertex, "_class", NULL);
}

static Sp__AttrEntry **copy_attrs(const sp_vertex *vertex, size_t *count) {
  Sp__AttrEntry **attrs = SP_EDIT_NEW(vertex->body->editor, Sp__AttrEntry *, vertex->attrs.count);
  *count = 0;
  for (int i = 0; attrs && i < vertex->attrs.count; i++) attrs[(*count)++] = vertex->attrs.items[i];
  return attrs;
}

// `last_user` says, by id, which node most recently named each as a control input.
static Sp__NodeDef *write_node(sp_vertex *vertex, const sp_vertex **last_user) {
  sp_editor *editor = vertex->body->editor;
  Sp__NodeDef *def = derive(editor, &sp__node_def__descriptor, vertex->origin);
  char **inputs = SP_EDIT_NEW(editor, char *, vertex->inputs.count + vertex->controls.count);
  if (!def || !inputs) return NULL;
  def->name = (char *)vertex->name;
  def->op = (char *)vertex->op;
  def->device = (char *)vertex->device;
  def->input = inputs;
  def->n_input = 0;
  for (int i = 0; i < vertex->inputs.count; i++)
    inputs[def->n_input++] = spell(vertex->inputs.items[i]);
  for (int i = 0; i < vertex->controls.count; i++) {
    const sp_vertex *control = vertex->controls.items[i];
    if (last_user[control->id] == vertex) continue;
    last_user[control->id] = vertex;
    inputs[def->n_input++] = (char *)sp_editor_format(editor, "^%s", control->name);
  }
  drop_lost_colocations(vertex);
  def->attr = copy_attrs(vertex, &def->n_attr);
  return def;
}

static Sp__NodeDef **write_nodes(sp_body *body, size_t *count) {
  sp_body_sweep(body);
  Sp__NodeDef **defs = SP_EDIT_NEW(body->editor, Sp__NodeDef *, body->vertices.count);
  const sp_vertex **last_user = SP_EDIT_NEW(body->editor, const sp_vertex *, body->vertices.count);
  *count = 0;
  for (int i = 0; i < body->vertices.count && !body->editor->status; i++) {
    sp_vertex *vertex = body->vertices.items[i];
    if (sp_vertex_is(vertex, SP_MISSING_OP)) continue;
    if (body->name && sp_vertex_is(vertex, SP_ARGUMENT_OP)) continue;
    defs[(*count)++] = write_node(vertex, last_user);
  }
  return defs;
}

// ---- Functions ----

static Sp__OpDef__ArgDef *declare(sp_editor *editor, const Sp__OpDef__ArgDef *origin,
                                  const char *name, Sp__DataType type) {
  Sp__OpDef__ArgDef *def = derive(editor, &sp__op_def__arg_def__descriptor, origin);
  if (!def) return NULL;
  def->name = (char *)name;
  if (type) def->type = type;
  return def;
}

static Sp__StringEntry *pair(sp_editor *editor, const char *key, const char *value) {
  Sp__StringEntry *entry = sp_editor_message(editor, &sp__string_entry__descriptor);
  if (!entry) return NULL;
  entry->key = (char *)key;
  entry->value = (char *)value;
  return entry;
}

static void write_arguments(sp_body *body, Sp__FunctionDef *def) {
  sp_editor *editor = body->editor;
  int count = body->arguments.count;
  def->signature->input_arg = SP_EDIT_NEW(editor, Sp__OpDef__ArgDef *, count);
  def->signature->n_input_arg = (size_t)count;
  def->arg_attr = SP_EDIT_NEW(editor, Sp__FunctionDef__ArgAttrEntry *, count);
  def->n_arg_attr = 0;
  for (int i = 0; i < count && !editor->status; i++) {
    sp_vertex argument = *body->arguments.items[i];
    def->signature->input_arg[i] =
        declare(editor, argument.declaration, argument.name, sp_vertex_type(&argument, "T"));
    Sp__FunctionDef__ArgAttrEntry *entry =
        sp_editor_message(editor, &sp__function_def__arg_attr_entry__descriptor);
    Sp__FunctionDef__ArgAttrs *attrs =
        sp_editor_message(editor, &sp__function_def__arg_attrs__descriptor);
    argument.attrs.items = copy_attrs(&argument, &(size_t){0});
    if (editor->status) return;
    sp_vertex_set(&argument, "T", NULL);
    attrs->attr = argument.attrs.items;
    attrs->n_attr = (size_t)argument.attrs.count;
    entry->key = (uint32_t)i;
    entry->value = attrs;
    if (attrs->n_attr) def->arg_attr[def->n_arg_attr++] = entry;
  }
}

static void write_results(sp_body *body, Sp__FunctionDef *def) {
  sp_editor *editor = body->editor;
  Sp__OpDef *signature = def->signature;
  signature->output_arg = SP_EDIT_NEW(editor, Sp__OpDef__ArgDef *, body->results.count);
  def->ret = SP_EDIT_NEW(editor, Sp__StringEntry *, body->results.count);
  def->n_ret = signature->n_output_arg = (size_t)body->results.count;
  for (int i = 0; i < body->results.count && !editor->status; i++) {
    sp_body_result result = body->results.items[i];
    signature->output_arg[i] =
        declare(editor, result.declaration, result.name, sp_outlet_type(result.value));
    def->ret[i] = pair(editor, result.name, spell(result.value));
  }

  signature->control_output = SP_EDIT_NEW(editor, char *, body->control_results.count);
  def->control_ret = SP_EDIT_NEW(editor, Sp__StringEntry *, body->control_results.count);
  bool *listed = SP_EDIT_NEW(editor, bool, body->vertices.count);
  size_t count = 0;
  for (int i = 0; i < body->control_results.count && !editor->status; i++) {
    const sp_vertex *vertex = body->control_results.items[i];
    if (listed[vertex->id]) continue;
    listed[vertex->id] = true;
    signature->control_output[count] = (char *)vertex->name;
    def->control_ret[count++] = pair(editor, vertex->name, vertex->name);
  }
  def->n_control_ret = signature->n_control_output = count;
}

static Sp__FunctionDef *write_function(sp_body *body) {
  sp_editor *editor = body->editor;
  const Sp__OpDef *old = body->origin ? body->origin->signature : NULL;
  Sp__FunctionDef *def = derive(editor, &sp__function_def__descriptor, body->origin);
  if (!def || !(def->signature = derive(editor, &sp__op_def__descriptor, old))) return NULL;
  def->signature->name = (char *)body->name;
  def->signature->n_attr = 0;
  def->node_def = write_nodes(body, &def->n_node_def);
  for (int i = 0; i < body->vertices.count && !def->signature->is_stateful; i++)
    def->signature->is_stateful = sp_vertex_is_stateful(body->vertices.items[i]);
  write_arguments(body, def);
  write_results(body, def);
  if (!old || old->n_input_arg != (size_t)body->arguments.count) { // These go by position.
    sp_set_unknown_field(editor, def, FUNCTION_RESOURCE_IDS, (sp_bytes){0});
    sp_vertex_set(&body->header, "_input_shapes", NULL);
  }
  def->attr = copy_attrs(&body->header, &def->n_attr);
  return def;
}

// A GradientDef is two functions' names. In a RegisteredGradient, only field 1 is one.
static bool names_lost_function(const sp_editor *editor,
                                const ProtobufCMessageUnknownField *field) {
  sp_bytes rest = {(const char *)field->data, field->len};
  bool is_pair = field->tag == LIBRARY_GRADIENT;
  if (!is_pair && field->tag != LIBRARY_REGISTERED_GRADIENT) return false;
  if (!sp_take_varint(&rest, &(uint64_t){0})) return false;
  for (sp_wire_field name; rest.size && !sp_take_field(&rest, &name);)
    if ((is_pair || name.number == 1) &&
        !sp_map_get(&editor->functions_by_name, name.value.data, name.value.size))
      return true;
  return false;
}

static Sp__FunctionDefLibrary *write_library(sp_editor *editor) {
  const Sp__FunctionDefLibrary *old = editor->model->graph->library;
  if (!old && !editor->functions.count) return NULL;
  Sp__FunctionDefLibrary *library =
      sp_editor_message(editor, &sp__function_def_library__descriptor);
  unsigned unknown_count = old ? old->base.n_unknown_fields : 0;
  if (!library) return NULL;
  library->base.unknown_fields = SP_EDIT_NEW(editor, ProtobufCMessageUnknownField, unknown_count);
  library->function = SP_EDIT_NEW(editor, Sp__FunctionDef *, editor->functions.count);
  for (unsigned i = 0; i < unknown_count && !editor->status; i++)
    if (!names_lost_function(editor, &old->base.unknown_fields[i]))
      library->base.unknown_fields[library->base.n_unknown_fields++] = old->base.unknown_fields[i];
  for (int i = 0; i < editor->functions.count && !editor->status; i++)
    library->function[library->n_function++] = write_function(editor->functions.items[i]);
  return library;
}

sp_status *sp_editor_write(sp_editor *editor, Sp__MetaGraphDef **out) {
  Sp__MetaGraphDef *meta = derive(editor, &sp__meta_graph_def__descriptor, editor->meta);
  Sp__GraphDef *graph = derive(editor, &sp__graph_def__descriptor, editor->model->graph);
  SP_TRY(sp_editor_check(editor));
  graph->node = write_nodes(editor->graph, &graph->n_node);
  graph->library = write_library(editor);
  meta->graph_def = graph;
  SP_TRY(sp_editor_check(editor));
  *out = meta;
  return NULL;
}

// ---- Models ----

static sp_status *fill_model(sp_model *model, const sp_model *original, sp_bytes bytes) {
  Sp__MetaGraphDef *meta;
  SP_TRY(sp_proto_decode(&sp__meta_graph_def__descriptor, bytes, &model->arena, (void *)&meta));
  if (!(model->path = sp_arena_format(&model->arena, "%s", original->path)))
    return sp_out_of_memory();
  SP_TRY(sp_import_meta_graph(model, meta));
  if (!original->folder) return NULL;
  if (!(model->folder = sp_arena_format(&model->arena, "%s", original->folder)))
    return sp_out_of_memory();
  return sp_import_loading_steps(model, meta, model->folder);
}

sp_status *sp_editor_to_model(sp_editor *editor, sp_model **out) {
  Sp__MetaGraphDef *meta;
  SP_TRY(sp_editor_write(editor, &meta));
  sp_model *model = calloc(1, sizeof *model);
  if (!model) return sp_out_of_memory();
  sp_arena scratch = {0};
  sp_bytes bytes;
  sp_status *status = sp_proto_encode(meta, &scratch, &bytes);
  if (!status) status = fill_model(model, editor->model, bytes);
  sp_arena_free(&scratch);
  if (status) sp_model_free(model);
  else *out = model;
  return status;
}
