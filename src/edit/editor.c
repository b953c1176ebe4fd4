// The editor, its bodies, and the names in them.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/words.h"
#include "edit/internal.h"
#include "import/importer.h"
#include "proto/reflect.h"

// ---- Errors and memory ----

sp_status *sp_editor_check(const sp_editor *editor) {
  return editor->status ? sp_status_copy(editor->status) : NULL;
}

bool sp_editor_note(sp_editor *editor, sp_status *status) {
  if (editor->status) sp_status_free(status);
  else editor->status = status;
  return !editor->status;
}

sp_status *sp_vertex_error(const sp_vertex *vertex, sp_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  sp_status *status = sp_error_va(code, format, args);
  va_end(args);
  const char *function = vertex->body->name;
  if (!function) return sp_annotate(status, "node '%s' (%s)", vertex->name, vertex->op);
  return sp_annotate(status, "node '%s' (%s) in function '%s'", vertex->name, vertex->op, function);
}

void *sp_editor_alloc(sp_editor *editor, size_t count, size_t size) {
  void *memory = sp_arena_alloc(&editor->arena, count, size);
  if (!memory) sp_editor_note(editor, sp_out_of_memory());
  return memory;
}

void *sp_editor_message(sp_editor *editor, const ProtobufCMessageDescriptor *descriptor) {
  void *message = sp_message_create(descriptor, &editor->arena);
  if (!message) sp_editor_note(editor, sp_out_of_memory());
  return message;
}

const char *sp_editor_format(sp_editor *editor, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int size = vsnprintf(NULL, 0, format, args);
  va_end(args);
  char *text = SP_EDIT_NEW(editor, char, size + 1);
  if (!text) return "";
  va_start(args, format);
  vsnprintf(text, (size_t)size + 1, format, args);
  va_end(args);
  return text;
}

// ---- Names ----

static void put(sp_editor *editor, sp_map *map, const char *name, void *value) {
  if (!sp_map_put_name(map, &editor->arena, name, value))
    sp_editor_note(editor, sp_out_of_memory());
}

// A copy of `name` that TensorFlow accepts: it has only letters, digits and `marks`.
static const char *legal_name(sp_editor *editor, const char *name, const char *marks) {
  locale_t ascii = sp_c_locale();
  char *copy =
      (char *)sp_editor_format(editor, isalnum_l((uint8_t)*name, ascii) ? "%s" : "n%s", name);
  for (char *at = copy; *at; at++)
    if (!isalnum_l((uint8_t)*at, ascii) && !strchr(marks, *at)) *at = '_';
  return copy;
}

// `name` must live in the editor. Each remembers its last suffix, so no search is repeated.
static const char *fresh_name(sp_editor *editor, const sp_map *taken, const char *name) {
  if (!sp_map_get_name(taken, name)) return name;
  int *last = sp_map_get_name(&editor->suffixes, name);
  if (!last) {
    if (!(last = SP_EDIT_NEW(editor, int, 1))) return name;
    put(editor, &editor->suffixes, name, last);
  }
  const char *fresh;
  do fresh = sp_editor_format(editor, "%s_%d", name, ++*last);
  while (*fresh && sp_map_get_name(taken, fresh));
  return fresh;
}

static const char *fresh_node_name(sp_body *body, const char *name) {
  return fresh_name(body->editor, &body->by_name, legal_name(body->editor, name, "_.-/"));
}

static const char *argument_name(sp_editor *editor, const char *name) {
  char *copy = (char *)legal_name(editor, name, "_");
  for (char *at = copy; *at; at++) *at = (char)tolower_l((uint8_t)*at, sp_c_locale());
  return copy;
}

const char *sp_body_fresh_result_name(sp_body *function, const char *name) {
  return fresh_name(function->editor, &function->result_names, name);
}

// ---- Bodies ----

static void begin_body(sp_editor *editor, sp_body *body, const char *name) {
  *body = (sp_body){.editor = editor, .name = name};
  body->header = (sp_vertex){.name = "", .op = "NoOp", .device = "", .body = body};
}

sp_body *sp_editor_function(const sp_editor *editor, const char *name) {
  return sp_map_get_name(&editor->functions_by_name, name);
}

sp_body *sp_editor_add_function(sp_editor *editor, const char *name) {
  sp_body *function = SP_EDIT_NEW(editor, sp_body, 1);
  if (!function) return &editor->stand_in;
  name = fresh_name(editor, &editor->functions_by_name, sp_editor_format(editor, "%s", name));
  begin_body(editor, function, name);
  put(editor, &editor->functions_by_name, name, function);
  SP_EDIT_PUSH(editor, &editor->functions, function);
  return function;
}

sp_body *sp_editor_body(const sp_editor *editor, int index) {
  if (!index) return editor->graph;
  return index <= editor->functions.count ? editor->functions.items[index - 1] : NULL;
}

sp_outlet sp_body_add_argument(sp_body *function, const char *name, Sp__DataType type) {
  sp_vertex *argument =
      sp_body_add(function, argument_name(function->editor, name), SP_ARGUMENT_OP);
  sp_vertex_set_type(argument, "T", type);
  SP_EDIT_PUSH(function->editor, &function->arguments, argument);
  return (sp_outlet){argument, 0};
}

void sp_body_add_result_exactly(sp_body *function, sp_body_result result) {
  put(function->editor, &function->result_names, result.name, function);
  SP_EDIT_PUSH(function->editor, &function->results, result);
}

void sp_body_add_result(sp_body *function, const char *name, sp_outlet value) {
  name = sp_body_fresh_result_name(function, argument_name(function->editor, name));
  sp_body_add_result_exactly(function, (sp_body_result){name, value});
}

static sp_vertex *find(const sp_body *body, const char *name, size_t size) {
  sp_vertex *vertex = sp_map_get(&body->by_name, name, size);
  return vertex && !vertex->removed ? vertex : NULL;
}

sp_vertex *sp_body_find(const sp_body *body, const char *name) {
  return find(body, name, strlen(name));
}

sp_outlet sp_body_find_tensor(const sp_body *body, const char *name) {
  if (*name == '^') return (sp_outlet){sp_body_find(body, name + 1), -1};
  const char *colon = strrchr(name, ':');
  int index = colon ? sp_parse_index(colon + 1) : -1;
  if (index < 0) return (sp_outlet){sp_body_find(body, name), 0};
  return (sp_outlet){find(body, name, (size_t)(colon - name)), index};
}

// ---- Nodes ----

bool sp_vertex_is(const sp_vertex *vertex, const char *op) { return !strcmp(vertex->op, op); }

bool sp_vertex_among(const sp_vertex *vertex, const char *ops) {
  return sp_is_among((sp_bytes){vertex->op, strlen(vertex->op)}, ops);
}

sp_vertex *sp_body_add_exactly(sp_body *body, const char *name, const char *op) {
  sp_editor *editor = body->editor;
  sp_vertex *vertex = SP_EDIT_NEW(editor, sp_vertex, 1);
  if (!vertex || !SP_PUSH(&editor->arena, &body->vertices, vertex)) {
    sp_editor_note(editor, sp_out_of_memory());
    return &editor->stand_in.header;
  }
  *vertex = (sp_vertex){name, op, "", .body = body, .id = body->vertices.count - 1};
  put(editor, &body->by_name, name, vertex);
  body->has_switches |= sp_vertex_is(vertex, "Switch") || sp_vertex_is(vertex, "Enter");
  return vertex;
}

sp_vertex *sp_body_add(sp_body *body, const char *name, const char *op) {
  return sp_body_add_exactly(body, fresh_node_name(body, name), op);
}

sp_vertex *sp_body_add_copy(sp_body *body, const char *name, const sp_vertex *original) {
  sp_vertex *copy = sp_body_add(body, name, original->op);
  if (body->editor->status) return copy;
  copy->device = original->device;
  copy->origin = original->origin;
  copy->declaration = original->declaration;
  for (int i = 0; i < original->attrs.count; i++)
    SP_EDIT_PUSH(body->editor, &copy->attrs, original->attrs.items[i]);
  for (int i = 0; i < original->spellings.count; i++)
    SP_EDIT_PUSH(body->editor, &copy->spellings, original->spellings.items[i]);
  return copy;
}

void sp_vertex_add_input(sp_vertex *vertex, sp_outlet input) {
  SP_EDIT_PUSH(vertex->body->editor, &vertex->inputs, input);
}

void sp_vertex_add_control(sp_vertex *vertex, sp_vertex *control) {
  SP_EDIT_PUSH(vertex->body->editor, &vertex->controls, control);
}

// The old arrays stay as they are, since the caller may still be reading them.
void sp_vertex_reset(sp_vertex *vertex, const char *op) {
  vertex->op = op;
  vertex->origin = NULL;
  memset(&vertex->inputs, 0, sizeof vertex->inputs);
  memset(&vertex->attrs, 0, sizeof vertex->attrs);
  memset(&vertex->spellings, 0, sizeof vertex->spellings);
}

void sp_vertex_rename(sp_vertex *vertex, const char *name) {
  sp_body *body = vertex->body;
  put(body->editor, &body->by_name, vertex->name, NULL);
  vertex->name = fresh_node_name(body, name);
  put(body->editor, &body->by_name, vertex->name, vertex);
}

// ---- The editor ----

sp_status *sp_editor_open(const sp_model *model, sp_editor **out) {
  sp_editor *editor = calloc(1, sizeof *editor);
  if (!editor) return sp_out_of_memory();
  editor->model = model;
  begin_body(editor, &editor->stand_in, "");
  if ((editor->graph = SP_EDIT_NEW(editor, sp_body, 1))) {
    begin_body(editor, editor->graph, NULL);
    sp_editor_read(editor);
  }
  sp_status *status = sp_editor_check(editor);
  if (status) sp_editor_free(editor);
  else *out = editor;
  return sp_annotate(status, "%s", model->path);
}

void sp_editor_free(sp_editor *editor) {
  if (!editor) return;
  sp_status_free(editor->status);
  sp_arena_free(&editor->arena);
  free(editor);
}
