// Does with nodes what TPUEstimator's hooks and threads do around its graph.
//
// The loops on the host and on the cores both run iterations_per_loop times. With that set to 1, a
// step enqueues one batch, trains on it and dequeues one report, so all three can be one step.
#include <string.h>

#include "cut/cutter.h"
#include "proto/decode.h"

#define TRAIN_OP "_tpu_train_op"

bool sp_is_estimator_graph(const Sp__MetaGraphDef *meta) {
  for (size_t i = 0; meta && i < meta->n_collection_def; i++)
    if (!strcmp(meta->collection_def[i]->key, TRAIN_OP)) return true;
  return false;
}

static sp_vertex *find_member(sp_editor *e, const char *key, const char *name) {
  sp_vertex *v = sp_body_find_tensor(e->graph, name).vertex;
  if (v) return v;
  sp_editor_note(e, sp_error(SP_INVALID_ARGUMENT,
                             "the collection '%s' names '%s', which the graph lacks", key, name));
  return &e->stand_in.header;
}

static void wait_for_collection(sp_vertex *group, const char *key) {
  sp_editor *e = group->body->editor;
  const Sp__CollectionDef *collection = sp_editor_collection(e, key);
  if (!collection || collection->kind_case != SP__COLLECTION_DEF__KIND_NODE_LIST) return;
  for (size_t i = 0; i < collection->node_list->n_value; i++)
    sp_vertex_add_control(group, find_member(e, key, collection->node_list->value[i]));
}

// NULL past the end.
static const Sp__VariableDef *listed_variable(sp_editor *e, const char *key, size_t index) {
  const Sp__CollectionDef *collection = sp_editor_collection(e, key);
  if (!collection || collection->kind_case != SP__COLLECTION_DEF__KIND_BYTES_LIST ||
      index >= collection->bytes_list->n_value)
    return NULL;
  Sp__VariableDef *def;
  sp_status *status =
      sp_proto_decode(&sp__variable_def__descriptor,
                      sp_proto_bytes(collection->bytes_list->value[index]), &e->arena, &def);
  return sp_editor_note(e, sp_annotate(status, "the collection '%s'", key)) ? def : NULL;
}

static sp_vertex *add_setup(sp_editor *e) {
  sp_vertex *locals = sp_body_add(e->graph, "start_local_variables", "NoOp");
  const Sp__VariableDef *def;
  for (size_t i = 0; (def = listed_variable(e, "local_variables", i)); i++) {
    sp_vertex *assign = find_member(e, "local_variables", def->initializer_name);
    if (strstr(def->variable_name, "iterations_per_loop") && assign->inputs.count == 2)
      assign->inputs.items[1] =
          sp_body_scalar(e->graph, "one_iteration", sp_outlet_type(assign->inputs.items[1]), 1);
    sp_vertex_add_control(locals, assign);
  }
  wait_for_collection(locals, "table_initializer");
  sp_vertex *setup = sp_body_add(e->graph, "start_training", "NoOp");
  sp_vertex_add_control(setup, locals);
  // A dataset may start to use a table as soon as it has an iterator.
  for (int i = 0; i < e->graph->vertices.count; i++) {
    sp_vertex *v = e->graph->vertices.items[i];
    if (!sp_vertex_among(v, "MakeIterator MultiDeviceIteratorInit")) continue;
    sp_vertex_add_control(v, locals);
    sp_vertex_add_control(setup, v);
  }
  return setup;
}

static void add_result(sp_cut_ends *results, const char *key, sp_outlet value, sp_vertex *step) {
  sp_vertex *result = SP_APPLY(step->body, key, "Identity", value).vertex;
  sp_vertex_add_control(result, step);
  SP_EDIT_PUSH(step->body->editor, results, (sp_cut_end){key, result, sp_recorded_shape(value)});
}

// The only float that leaves the cluster.
static void add_loss(sp_cut_ends *results, sp_vertex *step) {
  sp_vertices cone = sp_cone(step->body, &step, 1);
  sp_outlet loss = {0};
  for (int i = 0; i < cone.count; i++) {
    sp_outlet output = {cone.items[i]};
    if (!sp_vertex_is(output.vertex, "TPUReplicatedOutput") ||
        sp_outlet_type(output) != SP__DATA_TYPE__DT_FLOAT)
      continue;
    if (loss.vertex) return;
    loss = output;
  }
  if (loss.vertex) add_result(results, "loss", loss, step);
}

static void add_global_step(sp_cut_ends *results, sp_vertex *step) {
  sp_editor *e = step->body->editor;
  const Sp__VariableDef *def = listed_variable(e, "global_step", 0);
  if (!def) return;
  sp_outlet value = {find_member(e, "global_step", def->variable_name)};
  if (sp_vertex_is(value.vertex, "VarHandleOp")) {
    Sp__DataType type = sp_vertex_type(value.vertex, "dtype");
    value = SP_APPLY(e->graph, "read_global_step", "ReadVariableOp", value);
    sp_vertex_set_type(value.vertex, "dtype", type);
    sp_vertex_add_control(value.vertex, step);
  }
  add_result(results, "global_step", value, step);
}

sp_status *sp_add_training_step(sp_editor *editor, const char **init_op) {
  sp_body *graph = editor->graph;
  *init_op = add_setup(editor)->name;
  sp_vertex *step = sp_body_add(graph, "train_step", "NoOp");
  wait_for_collection(step, TRAIN_OP);
  wait_for_collection(step, "_tpu_enqueue_ops");
  // No collection holds these. What the host call makes of them, usually summaries, is not run.
  for (int i = 0; i < graph->vertices.count; i++) {
    sp_vertex *v = graph->vertices.items[i];
    if (sp_vertex_among(v, "OutfeedDequeue OutfeedDequeueTuple")) sp_vertex_add_control(step, v);
  }
  sp_cut_ends results = {0};
  add_loss(&results, step);
  add_global_step(&results, step);
  if (!results.count)
    add_result(&results, "trained", sp_body_scalar(graph, "true", SP__DATA_TYPE__DT_BOOL, 1), step);
  sp_add_signature(editor, "train", (sp_cut_ends){0}, results);
  return sp_editor_check(editor);
}
