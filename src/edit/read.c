// From a model's messages to an editor.
#include <string.h>

#include "edit/calls.h"
#include "edit/internal.h"
#include "import/importer.h"

enum { MAX_INSTANCES = 1 << 13 };

// A body that has been declared, and whose nodes are still to be read.
typedef struct {
  sp_body *body;
  const Sp__NameAttrList *bindings; // NULL unless the function has attributes.
  sp_map arguments;                 // A declared name, to its sp_range.
} pending_body;

typedef struct {
  sp_editor *editor;
  sp_map templates; // The FunctionDefs that have attributes, by name.
  sp_map instances; // Their bodies, by encoded bindings.
  int instance_count;
  SP_VECTOR(pending_body) pending;
} reader;

static void put(sp_editor *editor, sp_map *map, sp_bytes key, const void *value) {
  if (!sp_map_put(map, &editor->arena, key.data, key.size, (void *)value))
    sp_editor_note(editor, sp_out_of_memory());
}

// ---- Declaring functions ----

static const Sp__AttrValue *bound(const Sp__NameAttrList *bindings, const char *name,
                                  Sp__AttrValue__ValueCase kind) {
  const Sp__AttrValue *value =
      bindings ? sp_lookup_attr(bindings->attr, bindings->n_attr, sp_bytes_of(name), NULL) : NULL;
  return value && value->value_case == kind ? value : NULL;
}

typedef SP_VECTOR(const Sp__OpDef__ArgDef *) declarations;

// One declaration with a fixed type for each tensor that `argument` stands for.
static declarations expand(sp_editor *editor, const Sp__OpDef__ArgDef *argument,
                           const Sp__NameAttrList *bindings) {
  const Sp__AttrValue *list = bound(bindings, argument->type_list_attr, SP__ATTR_VALUE__VALUE_LIST);
  const Sp__AttrValue *type = bound(bindings, argument->type_attr, SP__ATTR_VALUE__VALUE_TYPE);
  const Sp__AttrValue *number = bound(bindings, argument->number_attr, SP__ATTR_VALUE__VALUE_I);
  int64_t count = list ? (int64_t)list->list->n_type : number ? number->i : 1;
  declarations all = {0};
  for (int i = 0; i < count && count <= SP_MAX_ARITY; i++) {
    Sp__OpDef__ArgDef *member = SP_EDIT_NEW(editor, Sp__OpDef__ArgDef, 1);
    if (!member) break;
    *member = *argument;
    member->type = list ? list->list->type[i] : type ? type->type : argument->type;
    member->type_attr = member->number_attr = member->type_list_attr = "";
    SP_EDIT_PUSH(editor, &all, member);
  }
  return all;
}

static void declare_arguments(pending_body *pending, const Sp__OpDef__ArgDef *argument) {
  sp_body *body = pending->body;
  declarations members = expand(body->editor, argument, pending->bindings);
  sp_range *range = SP_EDIT_NEW(body->editor, sp_range, 1);
  if (!range) return;
  *range = (sp_range){body->arguments.count, members.count};
  put(body->editor, &pending->arguments, sp_bytes_of(argument->name), range);
  for (int i = 0; i < members.count; i++) {
    const char *name =
        i ? sp_editor_format(body->editor, "%s_member_%d", argument->name, i) : argument->name;
    sp_vertex *vertex = sp_body_add_exactly(body, name, SP_ARGUMENT_OP);
    vertex->declaration = members.items[i];
    sp_vertex_set_type(vertex, "T", members.items[i]->type);
    SP_EDIT_PUSH(body->editor, &body->arguments, vertex);
  }
}

static void add_attrs(sp_vertex *vertex, Sp__AttrEntry *const *entries, size_t count) {
  for (size_t i = 0; i < count; i++) SP_EDIT_PUSH(vertex->body->editor, &vertex->attrs, entries[i]);
}

static sp_body *declare(reader *self, const Sp__FunctionDef *def, const char *name,
                        const Sp__NameAttrList *bindings) {
  sp_body *body = sp_editor_add_function(self->editor, name);
  pending_body pending = {body, bindings};
  body->origin = def;
  add_attrs(&body->header, def->attr, def->n_attr);
  for (size_t i = 0; i < def->signature->n_input_arg; i++)
    declare_arguments(&pending, def->signature->input_arg[i]);
  for (size_t i = 0; i < def->n_arg_attr; i++) {
    const Sp__FunctionDef__ArgAttrEntry *entry = def->arg_attr[i];
    if (entry->key < (uint32_t)body->arguments.count)
      add_attrs(body->arguments.items[entry->key], entry->value->attr, entry->value->n_attr);
  }
  for (size_t i = 0; i < def->signature->n_output_arg; i++) {
    declarations members = expand(self->editor, def->signature->output_arg[i], bindings);
    for (int k = 0; k < members.count; k++)
      sp_body_add_result_exactly(
          body, (sp_body_result){sp_body_fresh_result_name(body, members.items[k]->name),
                                 .declaration = members.items[k]});
  }
  SP_EDIT_PUSH(self->editor, &self->pending, pending);
  return body;
}

// ---- Functions with attributes ----

// The plain function for a template with these attributes, or NULL if `name` is no template.
static sp_body *instantiate(reader *self, const char *name, Sp__AttrEntry *const *given,
                            size_t count, const Sp__NameAttrList *outer) {
  const Sp__FunctionDef *def = sp_map_get_name(&self->templates, name);
  sp_editor *editor = self->editor;
  Sp__NameAttrList *bindings = def ? sp_editor_message(editor, &sp__name_attr_list__descriptor) : 0;
  if (!bindings) return NULL;
  sp_vertex values = {.body = editor->graph};
  for (size_t i = 0; i < def->signature->n_attr; i++) {
    const Sp__OpDef__AttrDef *attr = def->signature->attr[i];
    const Sp__AttrValue *value = sp_lookup_attr(given, count, sp_bytes_of(attr->name), outer);
    sp_vertex_set(&values, attr->name, value ? value : attr->default_value);
  }
  bindings->name = def->signature->name;
  bindings->attr = values.attrs.items;
  bindings->n_attr = (size_t)values.attrs.count;
  sp_bytes key;
  if (!sp_editor_note(editor, sp_proto_encode(bindings, &editor->arena, &key))) return NULL;
  sp_body *body = sp_map_get(&self->instances, key.data, key.size);
  if (body) return body;
  if (++self->instance_count > MAX_INSTANCES) {
    sp_editor_note(editor, sp_error(SP_RESOURCE_EXHAUSTED,
                                    "functions such as '%s' are called in more than %d ways", name,
                                    MAX_INSTANCES));
    return NULL;
  }
  body = declare(self, def, name, bindings);
  put(editor, &self->instances, key, body);
  return body;
}

static void bind_function_list(reader *self, sp_vertex *vertex, const Sp__AttrEntry *entry,
                               const Sp__NameAttrList *bindings) {
  const Sp__AttrValue__ListValue *old = entry->value->list;
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, entry->key);
  if (!list || !(list->func = SP_EDIT_NEW(self->editor, Sp__NameAttrList *, old->n_func))) return;
  for (size_t i = 0; i < old->n_func; i++) {
    Sp__NameAttrList *func = old->func[i];
    sp_body *body = instantiate(self, func->name, func->attr, func->n_attr, bindings);
    if (body && !(func = sp_editor_message(self->editor, func->base.descriptor))) return;
    if (body) func->name = (char *)body->name;
    list->func[list->n_func++] = func;
  }
}

// Fills in the node's placeholders, and points it at plain functions.
static void bind(reader *self, sp_vertex *vertex, const Sp__NameAttrList *bindings) {
  const Sp__NodeDef *def = vertex->origin;
  sp_body *body = instantiate(self, def->op, def->attr, def->n_attr, bindings);
  if (body) {
    sp_vertex_reset(vertex, body->name);
    return;
  }
  for (size_t i = 0; i < def->n_attr; i++) {
    const Sp__AttrEntry *entry = def->attr[i];
    const Sp__AttrValue *value = entry->value;
    if (value->value_case == SP__ATTR_VALUE__VALUE_PLACEHOLDER && bindings) {
      value = sp_lookup_attr(def->attr + i, 1, sp_bytes_of(entry->key), bindings);
      sp_vertex_set(vertex, entry->key, value);
    } else if (value->value_case == SP__ATTR_VALUE__VALUE_LIST && value->list->n_func) {
      bind_function_list(self, vertex, entry, bindings);
    }
    if (!value || value->value_case != SP__ATTR_VALUE__VALUE_FUNC) continue;
    body = instantiate(self, value->func->name, value->func->attr, value->func->n_attr, bindings);
    if (body) sp_vertex_set_function(vertex, entry->key, body);
  }
}

// ---- Edges ----

static sp_vertex *vertex_named(sp_body *body, const char *name, size_t size) {
  sp_vertex *vertex = sp_map_get(&body->by_name, name, size);
  if (vertex) return vertex;
  return sp_body_add_exactly(body, sp_editor_format(body->editor, "%.*s", (int)size, name),
                             SP_MISSING_OP);
}

// `first` is -1 if the node's op has no such output, or is unknown.
static sp_range output_range(const sp_vertex *vertex, sp_bytes name) {
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  sp_range range = {0};
  sp_argument_spec argument;
  for (const char *list = signature ? signature->outputs : ""; sp_next_argument(&list, &argument);
       range.first += range.count) {
    range.count = sp_vertex_argument_length(vertex, &argument);
    if (sp_bytes_equal(argument.name, name)) return range;
  }
  const sp_body *callee = signature ? NULL : sp_vertex_callee(vertex);
  range = (sp_range){-1, 0};
  for (int i = 0; callee && i < callee->results.count; i++) {
    if (!sp_bytes_equal(sp_bytes_of(callee->results.items[i].declaration->name), name)) continue;
    if (!range.count++) range.first = i;
  }
  return range;
}

// An output that no signature describes is numbered after those that one does.
static int spelt_index(sp_vertex *vertex, const char *spelling) {
  int known = sp_vertex_output_count(vertex), i = 0;
  while (i < vertex->spellings.count && strcmp(vertex->spellings.items[i], spelling) != 0) i++;
  if (i == vertex->spellings.count)
    SP_EDIT_PUSH(vertex->body->editor, &vertex->spellings, spelling);
  return i + (known > 0 ? known : 0);
}

// "argument", "argument:i", "node:output" or "node:output:i".
static void resolve_in_function(const pending_body *pending, const char *text, sp_outlets *out) {
  sp_body *body = pending->body;
  const char *rest = strchrnul(text, ':');
  const sp_range *arguments = sp_map_get(&pending->arguments, text, (size_t)(rest - text));
  int member = *rest ? sp_parse_index(rest + 1) : -1;
  if (arguments && (!*rest || (member >= 0 && member < arguments->count))) {
    for (int i = *rest ? member : 0; i < (*rest ? member + 1 : arguments->count); i++)
      SP_EDIT_PUSH(body->editor, out, (sp_outlet){body->arguments.items[arguments->first + i]});
    return;
  }
  sp_vertex *vertex = vertex_named(body, text, (size_t)(rest - text));
  rest += *rest == ':';
  const char *suffix = strchrnul(rest, ':');
  sp_range range = output_range(vertex, (sp_bytes){rest, (size_t)(suffix - rest)});
  member = *suffix ? sp_parse_index(suffix + 1) : 0;
  if (range.first < 0 || member < 0 || (*suffix && member >= range.count))
    range = (sp_range){spelt_index(vertex, rest), 1};
  else if (*suffix) range = (sp_range){range.first + member, 1};
  for (int i = 0; i < range.count; i++)
    SP_EDIT_PUSH(body->editor, out, (sp_outlet){vertex, range.first + i});
}

static sp_outlet resolve_in_graph(sp_body *graph, const char *text) {
  const char *colon = strrchr(text, ':');
  int index = colon ? sp_parse_index(colon + 1) : -1;
  if (index < 0) return (sp_outlet){vertex_named(graph, text, strlen(text)), 0};
  return (sp_outlet){vertex_named(graph, text, (size_t)(colon - text)), index};
}

static void read_edges(const pending_body *pending, sp_vertex *vertex, const Sp__NodeDef *def) {
  sp_body *body = pending->body;
  for (size_t i = 0; i < def->n_input && !body->editor->status; i++) {
    const char *text = def->input[i];
    if (*text == '^') sp_vertex_add_control(vertex, vertex_named(body, text + 1, strlen(text + 1)));
    else if (body->name) resolve_in_function(pending, text, &vertex->inputs);
    else sp_vertex_add_input(vertex, resolve_in_graph(body, text));
  }
}

// ---- Bodies ----

static void read_nodes(reader *self, const pending_body *pending, Sp__NodeDef *const *defs,
                       size_t count) {
  sp_body *body = pending->body;
  int first = body->vertices.count;
  for (size_t i = 0; i < count && !self->editor->status; i++) {
    sp_vertex *namesake = sp_body_find(body, defs[i]->name);
    if (namesake && sp_vertex_is(namesake, SP_ARGUMENT_OP) && body->name)
      sp_vertex_rename(namesake, sp_editor_format(self->editor, "%s_argument", namesake->name));
    else if (namesake)
      sp_editor_note(self->editor,
                     sp_vertex_error(namesake, SP_INVALID_ARGUMENT, "another node has that name"));
    sp_vertex *vertex = sp_body_add_exactly(body, defs[i]->name, defs[i]->op);
    vertex->device = defs[i]->device;
    vertex->origin = defs[i];
    add_attrs(vertex, defs[i]->attr, defs[i]->n_attr);
    bind(self, vertex, pending->bindings);
  }
  for (size_t i = 0; i < count && !self->editor->status; i++)
    read_edges(pending, body->vertices.items[first + (int)i], defs[i]);
}

static void read_results(const pending_body *pending) {
  sp_body *body = pending->body;
  const Sp__FunctionDef *def = body->origin;
  sp_map sources = {0};
  for (size_t i = 0; i < def->n_ret; i++)
    put(body->editor, &sources, sp_bytes_of(def->ret[i]->key), def->ret[i]->value);
  sp_outlets values = {0};
  for (int i = 0, member = 0; i < body->results.count && !body->editor->status; i++, member++) {
    sp_body_result *result = &body->results.items[i];
    const char *name = result->declaration->name;
    if (!i || name != result[-1].declaration->name) {
      const char *source = sp_map_get_name(&sources, name);
      member = values.count = 0;
      if (source) resolve_in_function(pending, source, &values);
    }
    result->value = member < values.count ? values.items[member]
                                          : (sp_outlet){sp_body_add(body, name, SP_MISSING_OP)};
  }
  for (size_t i = 0; i < def->n_control_ret; i++) {
    const char *name = def->control_ret[i]->value;
    SP_EDIT_PUSH(body->editor, &body->control_results, vertex_named(body, name, strlen(name)));
  }
}

static void declare_library(reader *self, const Sp__FunctionDefLibrary *library) {
  for (size_t i = 0; library && i < library->n_function && !self->editor->status; i++) {
    const Sp__FunctionDef *def = library->function[i];
    const char *name = def->signature ? def->signature->name : NULL;
    if (!name || sp_editor_function(self->editor, name)) continue;
    if (def->signature->n_attr) put(self->editor, &self->templates, sp_bytes_of(name), def);
    else declare(self, def, name, NULL);
  }
}

void sp_editor_read(sp_editor *editor) {
  const Sp__GraphDef *graph = editor->model->graph;
  reader self = {editor};
  sp_editor_read_meta(editor);
  declare_library(&self, graph->library);
  read_nodes(&self, &(pending_body){editor->graph}, graph->node, graph->n_node);
  for (int i = 0; i < self.pending.count && !editor->status; i++) {
    pending_body pending = self.pending.items[i];
    read_nodes(&self, &pending, pending.body->origin->node_def, pending.body->origin->n_node_def);
    if (!editor->status) read_results(&pending);
  }
}
