// The last pass: nothing is written that stock TensorFlow would refuse to load or run on a CPU.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/words.h"
#include "convert/passes.h"
#include "edit/attrs.h"
#include "edit/calls.h"
#include "graph/signature.h"

enum { MAX_LISTED = 20 };

#define LEAVE_IT_OUT "leave it out with --signature, or with --inputs and --outputs"

typedef struct {
  const char *name;
  bool needs_tpu; // If not, XLA may be able to compile it.
} lacking_op;

static const lacking_op lacking_ops[] = {
#include "convert/cpu_lacks.inc"
};

static int compare_name(const void *name, const void *op) {
  return strcmp(name, ((const lacking_op *)op)->name);
}

// The functions that XLA compiles, by name.
static sp_map compiled_functions(sp_editor *editor) {
  sp_bodies pending = {0};
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++) {
    if (sp_vertex_bool(&body->header, "_XlaMustCompile")) SP_EDIT_PUSH(editor, &pending, body);
    for (int i = 0; i < body->vertices.count; i++) {
      const sp_vertex *vertex = body->vertices.items[i];
      if (sp_vertex_bool(vertex, "_XlaMustCompile") && sp_vertex_callee(vertex))
        SP_EDIT_PUSH(editor, &pending, sp_vertex_callee(vertex));
    }
  }
  sp_map compiled = {0};
  while (pending.count && !editor->status) {
    body = pending.items[--pending.count];
    if (sp_map_get_name(&compiled, body->name)) continue;
    if (!sp_map_put_name(&compiled, &editor->arena, body->name, body))
      sp_editor_note(editor, sp_out_of_memory());
    for (int i = 0; i < body->vertices.count; i++) {
      sp_bodies callees = sp_vertex_functions(body->vertices.items[i]);
      for (int k = 0; k < callees.count; k++) SP_EDIT_PUSH(editor, &pending, callees.items[k]);
    }
  }
  return compiled;
}

// What is wrong with the node's op, with a remedy; or NULL.
static const char *op_problem(const sp_vertex *vertex, bool is_compiled) {
  const lacking_op *lacking =
      bsearch(vertex->op, lacking_ops, SP_LENGTH(lacking_ops), sizeof *lacking_ops, compare_name);
  if (lacking && lacking->needs_tpu && strstr(vertex->op, "Embedding"))
    return "only a TPU's embedding engine runs it; export the model for serving on a CPU, where "
           "TPUEmbedding uses plain lookups";
  if (lacking && lacking->needs_tpu) return "it needs a TPU; " LEAVE_IT_OUT;
  if (lacking && !is_compiled) return "TensorFlow has no CPU kernel for it; " LEAVE_IT_OUT;
  if (sp_starts_with(vertex->op, "Softpod") ||
      (sp_vertex_output_count(vertex) < 0 && !sp_vertex_is(vertex, SP_MISSING_OP)))
    return "stock TensorFlow has no such op; " LEAVE_IT_OUT;
  return NULL;
}

static sp_status *check_edge(const sp_vertex *user, sp_outlet source) {
  if (sp_vertex_is(source.vertex, SP_MISSING_OP))
    return sp_vertex_error(user, SP_INVALID_ARGUMENT, "it needs '%s', which is not there",
                           source.vertex->name);
  int count = source.index ? sp_vertex_output_count(source.vertex) : 1;
  if (count < 0 || source.index < count) return NULL;
  return sp_vertex_error(user, SP_INVALID_ARGUMENT, "it needs output %d of '%s', which has %d",
                         source.index, source.vertex->name, count);
}

static sp_status *check_wiring(const sp_body *body) {
  for (int i = 0; i < body->vertices.count; i++) {
    const sp_vertex *vertex = body->vertices.items[i];
    for (int k = 0; k < vertex->inputs.count; k++)
      SP_TRY(check_edge(vertex, vertex->inputs.items[k]));
    for (int k = 0; k < vertex->controls.count; k++)
      SP_TRY(check_edge(vertex, (sp_outlet){vertex->controls.items[k]}));
    for (int k = 0; k < vertex->attrs.count; k++) {
      const Sp__AttrValue *value = vertex->attrs.items[k]->value;
      if (value->value_case == SP__ATTR_VALUE__VALUE_FUNC && *value->func->name &&
          *vertex->attrs.items[k]->key != '_' && !sp_find_op_signature(value->func->name) &&
          !sp_editor_function(body->editor, value->func->name))
        return sp_vertex_error(vertex, SP_NOT_FOUND, "the library has no function '%s'",
                               value->func->name);
    }
  }
  for (int i = 0; i < body->results.count; i++)
    if (sp_vertex_is(body->results.items[i].value.vertex, SP_MISSING_OP))
      return sp_error(SP_INVALID_ARGUMENT, "nothing gives the result '%s' of function '%s'",
                      body->results.items[i].name, body->name);
  return NULL;
}

// Lists one node for each op.
static sp_status *check_ops(sp_editor *editor) {
  sp_map compiled = compiled_functions(editor), listed = {0};
  sp_text text = {0};
  int count = 0;
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++) {
    bool is_compiled = body->name && sp_map_get_name(&compiled, body->name);
    for (int i = 0; i < body->vertices.count; i++) {
      sp_vertex *vertex = body->vertices.items[i];
      const char *problem = op_problem(vertex, is_compiled);
      if (!problem || sp_map_get_name(&listed, vertex->op)) continue;
      text.failed |= !sp_map_put_name(&listed, &editor->arena, vertex->op, vertex);
      if (!count) sp_text_format(&text, "TensorFlow could not run the result on a CPU:");
      if (count++ >= MAX_LISTED) continue;
      sp_status *line = sp_vertex_error(vertex, SP_UNIMPLEMENTED, "%s", problem);
      sp_text_format(&text, "\n  %s", sp_status_message(line));
      sp_status_free(line);
    }
  }
  if (count > MAX_LISTED) sp_text_format(&text, "\n  and %d more ops", count - MAX_LISTED);
  return count ? sp_text_to_error(&text, SP_UNIMPLEMENTED) : NULL;
}

sp_status *sp_convert_verify(sp_conversion *conversion) {
  sp_editor *editor = conversion->editor;
  SP_TRY(check_ops(editor));
  for (int b = 0; b <= editor->functions.count; b++)
    SP_TRY(check_wiring(sp_editor_body(editor, b)));
  return sp_editor_check(editor);
}
