#include "cut/survey.h"

#include <string.h>

#include "eval/eval.h"
#include "graph/op_index.h"
#include "graph/signature.h"
#include "import/importer.h"
#include "lower/lower.h"

// An attribute can claim a million outputs for every node.
enum { MOST_UNUSED_OUTPUTS = 1024 };

typedef struct {
  sp_value *outputs; // Each is NULL if its shape is unknown.
  int count;
} findings;

struct sp_survey {
  sp_editor *editor;
  sp_builder builder;
  sp_scope scope;
  sp_map ops;
  findings *by_id;
  int count;
};

static sp_value value_of(const sp_survey *s, sp_outlet outlet) {
  const sp_vertex *v = outlet.vertex;
  if (v->body != s->editor->graph || v->id >= s->count) return NULL;
  const findings *found = &s->by_id[v->id];
  return outlet.index < found->count ? found->outputs[outlet.index] : NULL;
}

// A node that cannot be lowered is only one whose shapes are unknown. True if there was no error.
static bool recover(sp_survey *s) {
  sp_status *status = s->builder.status;
  s->builder = (sp_builder){s->builder.program, sp_fold};
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) sp_editor_note(s->editor, status);
  else sp_status_free(status);
  return !status;
}

static sp_value unknown_of(sp_survey *s, sp_dtype dtype, const sp_shape *shape) {
  sp_type type;
  if (shape->rank < 0) return NULL;
  sp_status *status = sp_type_make(dtype, shape->rank, shape->dims, &type);
  sp_status_free(status);
  sp_value value = status ? NULL : sp_parameter(&s->builder, &type);
  return recover(s) ? value : NULL;
}

// Lowerings that need more than plain values: a library, a replica, or the host.
static bool needs_context(const sp_vertex *v, const sp_op *op) {
  if (!op || !op->lower || op->flags & (SP_OP_CLUSTER_ONLY | SP_OP_CALLS_HOST)) return true;
  for (int i = 0; i < v->attrs.count; i++) {
    const Sp__AttrValue *value = v->attrs.items[i]->value;
    if (value->value_case == SP__ATTR_VALUE__VALUE_FUNC ||
        value->value_case == SP__ATTR_VALUE__VALUE_TENSOR ||
        (value->value_case == SP__ATTR_VALUE__VALUE_LIST &&
         (value->list->n_func || value->list->n_tensor)))
      return true;
  }
  return sp_vertex_is_stateful(v) && !(op->flags & SP_OP_RANDOM);
}

// Lowerings trust that their operands are those of the op's signature.
static bool fits_signature(const sp_node *node, const sp_item *inputs) {
  int next = 0;
  sp_argument_spec argument;
  for (const char *list = node->signature->inputs; sp_next_argument(&list, &argument);) {
    int64_t length = sp_argument_length(node, &argument);
    if (length < 0 || length > node->inputs.count - next) return false;
    for (int i = 0; i < length; i++)
      if (inputs[next++].value->type.dtype != sp_argument_dtype(node, &argument, i)) return false;
  }
  return next == node->inputs.count;
}

static void lower(sp_survey *s, sp_vertex *v, findings *found) {
  sp_editor *e = s->editor;
  sp_builder *b = &s->builder;
  sp_node node = {v->name,
                  v->op,
                  "",
                  sp_map_get_name(&s->ops, v->op),
                  sp_find_op_signature(v->op),
                  .inputs = {.count = v->inputs.count},
                  .output_count = found->count};
  if (!node.signature || needs_context(v, node.op)) return;
  sp_item *inputs = SP_EDIT_NEW(e, sp_item, v->inputs.count + 1);
  sp_item *outputs = SP_EDIT_NEW(e, sp_item, found->count);
  node.output_types = SP_EDIT_NEW(e, sp_dtype, found->count);
  node.inputs.items = SP_EDIT_NEW(e, sp_port, v->inputs.count);
  if (!inputs || !outputs || !node.output_types || !node.inputs.items) return;
  for (int i = 0; i < v->inputs.count; i++) {
    node.inputs.items[i].node = &node; // Only for messages, which the survey drops.
    inputs[i].value = value_of(s, v->inputs.items[i]);
    if (!inputs[i].value) return;
  }
  for (int i = 0; i < found->count; i++) {
    node.output_types[i] = (sp_dtype)sp_outlet_type((sp_outlet){v, i});
    if (!sp_dtype_in(node.output_types[i], SP_PLAIN)) return;
  }
  Sp__NodeDef def = {.n_attr = (size_t)v->attrs.count, .attr = v->attrs.items};
  sp_fail_with(b, sp_import_attrs(&(sp_importer){.arena = &e->arena}, &def, &node));
  sp_call call = {b, &node, inputs, outputs, &s->scope, &s->scope.random_state};
  if (!sp_failed(b) && fits_signature(&node, inputs)) sp_run_lowering(&call);
  if (!recover(s)) return;
  for (int i = 0; i < found->count; i++) found->outputs[i] = outputs[i].value;
}

static sp_shape shape_read(sp_outlet outlet) {
  const sp_vertex *variable = sp_variable_behind(outlet);
  const Sp__AttrValue *stated = variable ? sp_vertex_attr(variable, "shape") : NULL;
  if (!stated || stated->value_case != SP__ATTR_VALUE__VALUE_SHAPE || stated->shape->unknown_rank ||
      stated->shape->n_dim > SP_MAX_RANK || sp_vertex_is(variable, "Variable"))
    return sp_recorded_shape(outlet);
  sp_shape shape = {(int)stated->shape->n_dim};
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = stated->shape->dim[i]->size;
  return shape;
}

// On a TPU, what leaves a loop has the shape with which it entered.
static sp_outlet shaped_alike(sp_outlet outlet) {
  const sp_vertex *v = outlet.vertex;
  if (sp_vertex_among(v, "While StatelessWhile")) return sp_input_of(v, outlet.index);
  return sp_input_of(v, sp_vertex_among(v, "Merge Exit") && !outlet.index ? 0 : -1);
}

static sp_value without_lowering(sp_survey *s, sp_outlet outlet) {
  sp_dtype dtype = (sp_dtype)sp_outlet_type(outlet);
  if (!sp_dtype_in(dtype, SP_PLAIN)) return NULL;
  sp_value origin = value_of(s, sp_origin(outlet));
  if (origin) return origin;
  sp_tensor *constant = sp_outlet_constant(outlet);
  if (constant) {
    sp_value value = sp_constant(&s->builder, constant);
    return recover(s) ? value : NULL;
  }
  sp_shape shape = shape_read(outlet);
  if (shape.rank < 0) shape = sp_survey_shape(s, shaped_alike(outlet));
  return unknown_of(s, dtype, &shape);
}

static void survey_node(sp_survey *s, sp_vertex *v) {
  int count = sp_vertex_output_count(v);
  if (count > s->count + MOST_UNUSED_OUTPUTS) return;
  sp_value *outputs = count > 0 ? SP_EDIT_NEW(s->editor, sp_value, count) : NULL;
  if (!outputs) return;
  s->by_id[v->id] = (findings){outputs, count};
  lower(s, v, &s->by_id[v->id]);
  for (int i = 0; i < count; i++)
    if (!outputs[i]) outputs[i] = without_lowering(s, (sp_outlet){v, i});
}

static void free_program(void *program) { sp_program_free(program); }

sp_status *sp_survey_graph(const sp_cutter *c, sp_survey **out) {
  sp_editor *e = c->editor;
  sp_survey *s = SP_EDIT_NEW(e, sp_survey, 1);
  findings *by_id = SP_EDIT_NEW(e, findings, c->graph->vertices.count + 1);
  if (!s || !by_id) return sp_out_of_memory();
  *s = (sp_survey){e, {.fold = sp_fold}, .by_id = by_id, .count = c->graph->vertices.count};
  SP_TRY(sp_program_create(1, &s->builder.program));
  if (!sp_arena_defer(&e->arena, free_program, s->builder.program) ||
      !sp_index_ops(c->ops, &e->arena, &s->ops))
    return sp_out_of_memory();
  s->scope.placement.replica_count = s->scope.placement.cores_per_replica = 1;
  s->scope.random_state =
      (sp_variable_slot){"random state", SP_U64, sp_parameter(&s->builder, &SP_SCALAR(SP_U64))};
  recover(s);
  sp_vertices order = sp_body_sorted(c->graph);
  for (int i = 0; i < order.count && !e->status; i++) survey_node(s, order.items[i]);
  *out = s;
  return sp_editor_check(e);
}

const sp_type *sp_survey_type(const sp_survey *survey, sp_outlet outlet) {
  sp_value value = value_of(survey, outlet);
  return value ? &value->type : NULL;
}

sp_shape sp_survey_shape(const sp_survey *survey, sp_outlet outlet) {
  const sp_type *type = sp_survey_type(survey, outlet);
  return type ? sp_shape_of(type) : sp_recorded_shape(outlet);
}

const sp_tensor *sp_survey_value(sp_survey *survey, sp_outlet outlet) {
  sp_value value = value_of(survey, outlet);
  if (!value || !sp_is_constant(value)) return NULL;
  const sp_tensor *tensor = sp_require_constant(&survey->builder, value, "a constant");
  return recover(survey) ? tensor : NULL;
}
