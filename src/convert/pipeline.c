#include "convert/pipeline.h"

#include <string.h>

#include "base/cancel.h"
#include "base/numbers.h"
#include "base/text.h"
#include "convert/checkpoint.h"
#include "convert/float32.h"
#include "convert/meta_graph.h"
#include "convert/object_graph.h"
#include "convert/saver.h"
#include "edit/build.h"
#include "graph/op_families.h"
#include "import/signatures.h"
#include "io/file.h"
#include "io/output.h"
#include "proto/decode.h"

typedef struct {
  sp_convert_job *job;
  sp_editor *editor;
  sp_conversion conversion;
  sp_bundle *checkpoint; // NULL unless the result has one.
} pipeline;

// ---- Telling the user ----

void sp_conversion_warn(const sp_conversion *conversion, const char *format, ...) {
  if (!conversion->on_warning) return;
  va_list args;
  va_start(args, format);
  sp_status *message = sp_error_va(SP_UNKNOWN, format, args);
  va_end(args);
  conversion->on_warning(conversion->on_warning_context, sp_status_message(message));
  sp_status_free(message);
}

static void tell(const sp_convert_job *job, bool is_warning, const char *message) {
  const sp_convert_options *options = job->options;
  if (options->on_note) options->on_note(options->on_note_context, is_warning, message);
}

static void pass_on_warning(void *job, const char *message) { tell(job, true, message); }

static void tell_tensors(const pipeline *self, const char *side,
                         Sp__SignatureDef__TensorEntry *const *entries, size_t count) {
  for (size_t i = 0; i < count; i++)
    tell(self->job, false,
         sp_editor_format(self->editor, "%s '%s' is the tensor %s", side, entries[i]->key,
                          sp_tensor_info_name(entries[i]->value)));
}

// ---- The graph ----

static sp_status *free_from_tpu(sp_conversion *conversion, const sp_cancel *cancel) {
  static sp_status *(*const passes[])(sp_conversion *) = {
      sp_convert_calls,      sp_convert_clusters,  sp_convert_feeds,       sp_convert_xla_ops,
      sp_convert_system_ops, sp_convert_placement, sp_convert_layer_norms,
  };
  sp_drop_unused_functions(conversion->editor);
  for (int i = 0; i < SP_LENGTH(passes); i++) {
    SP_TRY(sp_editor_check(conversion->editor));
    SP_TRY(sp_cancel_check(cancel));
    SP_TRY(passes[i](conversion));
  }
  return sp_cancel_check(cancel);
}

static void hold_path(sp_vertex *vertex, const char *path) {
  sp_tensor *value = NULL;
  if (sp_editor_note(vertex->body->editor, sp_tensor_of_string(sp_bytes_of(path), &value)))
    sp_vertex_make_constant(vertex, value);
  sp_tensor_release(value);
}

// No loader will feed the assets' paths.
static void fix_asset_paths(const pipeline *self) {
  const sp_model *model = self->job->model;
  sp_map told = {0};
  for (int i = 0; i < model->asset_count; i++) {
    const char *path = model->assets[i].path;
    sp_vertex *vertex = sp_body_find_tensor(self->editor->graph, model->assets[i].tensor).vertex;
    if (vertex) hold_path(vertex, path);
    if (!vertex || sp_map_get_name(&told, path)) continue;
    if (!sp_map_put_name(&told, &self->editor->arena, path, vertex))
      sp_editor_note(self->editor, sp_out_of_memory());
    sp_conversion_warn(&self->conversion, "the result reads %s; a SavedModel would carry a copy",
                       path);
  }
}

// Without objects, tf.saved_model.load refuses an init op that needs a placeholder. It feeds a
// constant just as well.
static void give_assets_defaults(const pipeline *self) {
  const sp_model *model = self->job->model;
  for (int i = 0; i < model->asset_count; i++) {
    sp_vertex *vertex = sp_body_find_tensor(self->editor->graph, model->assets[i].tensor).vertex;
    if (vertex && sp_vertex_is(vertex, "Placeholder"))
      hold_path(vertex, sp_base_name(model->assets[i].path));
  }
}

// A cut ends each output with an identity. With no signature to hide that, a tensor that the user
// named should keep its name.
static void skip_output_identities(sp_editor *editor, const Sp__SignatureDef *signature) {
  for (size_t i = 0; i < signature->n_outputs; i++) {
    Sp__TensorInfo *info = signature->outputs[i]->value;
    sp_outlet named = sp_body_find_tensor(editor->graph, signature->outputs[i]->key);
    const sp_vertex *end = sp_body_find_tensor(editor->graph, sp_tensor_info_name(info)).vertex;
    if (end && sp_vertex_is(end, "Identity") && end->inputs.count == 1 && !end->controls.count &&
        end->inputs.items->vertex == named.vertex && end->inputs.items->index == named.index)
      info->name = (char *)sp_outlet_name(named);
  }
}

static sp_status *freeze(pipeline *self) {
  sp_editor *editor = self->editor;
  const Sp__SignatureDef *signature;
  sp_vertices inputs = {0}, outputs = {0};
  SP_TRY(sp_find_signature_def(editor, self->job->options->signature, &signature));
  if (self->job->options->cut) skip_output_identities(editor, signature);
  SP_TRY(sp_signature_vertices(editor, signature->inputs, signature->n_inputs, &inputs));
  SP_TRY(sp_signature_vertices(editor, signature->outputs, signature->n_outputs, &outputs));
  sp_vertex *init = sp_init_vertex(editor);
  SP_TRY(sp_freeze(editor, inputs, outputs, init, self->job->read, self->job));
  tell_tensors(self, "input", signature->inputs, signature->n_inputs);
  tell_tensors(self, "output", signature->outputs, signature->n_outputs);
  if (init && sp_vertex_is(init, "NoOp") && !init->controls.count) init->removed = true;
  else if (init)
    tell(self->job, false, sp_editor_format(editor, "run the node %s first", init->name));
  sp_body_sweep(editor->graph);
  return NULL;
}

static const sp_vertex *first_variable(const sp_body *graph) {
  for (int i = 0; i < graph->vertices.count; i++)
    if (sp_makes_variable(graph->vertices.items[i]->op)) return graph->vertices.items[i];
  return NULL;
}

static sp_status *provide_for_variables(pipeline *self) {
  const sp_convert_job *job = self->job;
  const sp_vertex *variable = first_variable(self->editor->graph);
  bool is_saved_model = job->options->format == SP_CONVERT_SAVED_MODEL;
  if (!job->checkpoint) {
    if (!variable || !is_saved_model || job->model->folder) return NULL;
    return sp_error(SP_FAILED_PRECONDITION,
                    "a SavedModel needs the values of variables such as '%s'; give a checkpoint "
                    "with --restore, or the nodes that set them with --init",
                    variable->name);
  }
  if (!variable && !job->model->restore_op) return NULL;
  SP_TRY(sp_bundle_open_within(job->readable, job->checkpoint, &self->checkpoint));
  return job->model->restore_op ? NULL : sp_add_saver(&self->conversion, self->checkpoint);
}

static sp_status *transform(pipeline *self) {
  sp_editor *editor = self->editor;
  const sp_convert_options *options = self->job->options;
  sp_convert_format format = options->format;
  if (options->signature || options->cut || format != SP_CONVERT_SAVED_MODEL)
    sp_set_object_graph(editor, NULL);
  if (format == SP_CONVERT_SAVED_MODEL || format == SP_CONVERT_FROZEN) sp_add_table_init_op(editor);
  if (options->signature || format == SP_CONVERT_FROZEN)
    SP_TRY(sp_keep_signature(editor, options->signature));
  if (format != SP_CONVERT_SAVED_MODEL) fix_asset_paths(self);
  else if (!sp_object_graph(editor)) give_assets_defaults(self);
  SP_TRY(free_from_tpu(&self->conversion, options->cancel));

  if (format == SP_CONVERT_FROZEN) SP_TRY(freeze(self));
  else if (format != SP_CONVERT_GRAPH) SP_TRY(provide_for_variables(self));
  else if (self->job->checkpoint && first_variable(editor->graph))
    tell(self->job, true, "a plain GraphDef holds no values of variables; the other formats do");
  if (format == SP_CONVERT_SAVED_MODEL || format == SP_CONVERT_META) sp_mend_meta_graph(editor);
  sp_drop_unused_functions(editor);
  SP_TRY(sp_cancel_check(options->cancel));
  if (options->float32) SP_TRY(sp_convert_to_float32(&self->conversion));
  else if (sp_uses_bfloat16(editor))
    tell(self->job, false,
         "the result computes in bfloat16; for TensorFlow Lite, ONNX or a CPU kernel that lacks "
         "it, add --float32");
  return sp_convert_verify(&self->conversion);
}

// ---- The files ----

static sp_status *write_message(const void *message, const char *path) {
  size_t size = protobuf_c_message_get_packed_size(message);
  if (size > SP_PROTO_MAX_BYTES)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "the graph would take %zu bytes, and TensorFlow reads at most 2 GiB; write a "
                    "SavedModel, which keeps its variables apart",
                    size);
  sp_arena scratch = {0};
  sp_bytes bytes;
  sp_status *status = sp_proto_encode(message, &scratch, &bytes);
  if (!status) status = sp_write_file(path, bytes);
  sp_arena_free(&scratch);
  return status;
}

static sp_status *copy_part(const pipeline *self, const char *name, const char *folder) {
  const char *from = sp_editor_format(self->editor, "%s/%s", self->job->model->folder, name);
  const char *to = sp_editor_format(self->editor, "%s/%s", folder, name);
  SP_TRY(sp_editor_check(self->editor));
  return sp_copy_tree(from, to, self->job->copyable, self->job->options->cancel);
}

static sp_status *write_keras_metadata(const pipeline *self, const char *folder) {
  static const char name[] = "keras_metadata.pb";
  const char *from = sp_editor_format(self->editor, "%s/%s", self->job->model->folder, name);
  const char *to = sp_editor_format(self->editor, "%s/%s", folder, name);
  SP_TRY(sp_editor_check(self->editor));
  if (!sp_may_be_file(from)) return NULL;
  sp_bytes bytes;
  SP_TRY(sp_confine_path(self->job->copyable, from, &self->editor->arena, &from));
  SP_TRY(sp_read_file(from, SP_PROTO_MAX_BYTES, &self->editor->arena, &bytes));
  if (self->job->options->float32) sp_widen_keras_metadata((char *)bytes.data, bytes.size);
  return sp_write_file(to, bytes);
}

// fingerprint.pb describes the original, and TensorFlow needs none.
static sp_status *write_saved_model(const pipeline *self, Sp__MetaGraphDef *meta,
                                    const char *folder) {
  const sp_convert_job *job = self->job;
  const sp_convert_options *options = job->options;
  Sp__SavedModel saved = SP__SAVED_MODEL__INIT;
  saved.saved_model_schema_version = 1;
  saved.n_meta_graphs = 1;
  saved.meta_graphs = &meta;
  const char *path = sp_editor_format(self->editor, "%s/saved_model.pb", folder);
  const char *prefix = sp_editor_format(self->editor, "%s/variables/variables", folder);
  SP_TRY(sp_editor_check(self->editor));
  SP_TRY(write_message(&saved, path));
  if (!job->model->signature_count)
    tell(job, true, "the SavedModel has no signature; --inputs and --outputs make one");

  bool is_whole = job->model->folder && !options->cut && !options->float32;
  if (is_whole && job->checkpoint == job->model->variables_prefix)
    SP_TRY(copy_part(self, "variables", folder));
  else if (self->checkpoint)
    SP_TRY(sp_write_converted_checkpoint(self->editor, self->checkpoint, options, prefix));
  if (!job->model->folder) return NULL;
  if (sp_object_graph(self->editor)) SP_TRY(write_keras_metadata(self, folder));
  SP_TRY(copy_part(self, "assets", folder));
  return copy_part(self, "assets.extra", folder);
}

static sp_status *write_files(const pipeline *self) {
  const sp_convert_job *job = self->job;
  sp_convert_format format = job->options->format;
  const char *staged = sp_editor_format(self->editor, "%s/result", job->destination.staging);
  Sp__MetaGraphDef *meta;
  SP_TRY(sp_cancel_check(job->options->cancel));
  SP_TRY(sp_editor_write(self->editor, &meta));
  SP_TRY(sp_cancel_check(job->options->cancel));
  if (format == SP_CONVERT_SAVED_MODEL) SP_TRY(write_saved_model(self, meta, staged));
  else
    SP_TRY(write_message(format == SP_CONVERT_META ? &meta->base : &meta->graph_def->base, staged));
  if (self->checkpoint && job->new_checkpoint) {
    SP_TRY(sp_write_converted_checkpoint(self->editor, self->checkpoint, job->options,
                                         job->new_checkpoint));
    tell(job, false, sp_editor_format(self->editor, "its checkpoint is %s", job->new_checkpoint));
  }
  SP_TRY(sp_cancel_check(job->options->cancel));
  return sp_destination_publish(&job->destination, staged);
}

sp_status *sp_run_conversion(sp_convert_job *job) {
  pipeline self = {job};
  SP_TRY(sp_cancel_check(job->options->cancel));
  SP_TRY(sp_editor_open(job->model, &self.editor));
  self.conversion = (sp_conversion){self.editor, pass_on_warning, job};
  sp_status *status = sp_annotate(transform(&self), "converting %s", job->model->path);
  if (!status) status = write_files(&self);
  sp_bundle_close(self.checkpoint);
  sp_editor_free(self.editor);
  return status;
}
