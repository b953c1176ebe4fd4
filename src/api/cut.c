// Models that are made from a training graph.
#include "cut/cut.h"

#include "api/ops.h"
#include "api/session.h"

// Frees the editor, and consumes `status`.
static sp_status *finish(sp_editor *editor, sp_status *status, const char *init_op,
                         sp_model **out) {
  sp_model *model = NULL;
  if (!status) status = sp_editor_to_model(editor, &model);
  if (!status && init_op) {
    model->init_op = sp_arena_format(&model->arena, "%s", init_op);
    if (!model->init_op) status = sp_out_of_memory();
  }
  sp_editor_free(editor);
  if (status) sp_model_free(model);
  else *out = model;
  return status;
}

sp_status *sp_model_cut(const sp_model *model, const sp_cut_options *given, sp_model **out) {
  SP_REQUIRE_POINTERS(model && out);
  sp_cut_options options;
  sp_editor *editor;
  const char *init_op = NULL;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_cut_options"));
  SP_TRY(sp_require_strings(options.inputs, options.input_count, "inputs"));
  SP_TRY(sp_require_strings(options.outputs, options.output_count, "outputs"));
  SP_TRY(sp_editor_open(model, &editor));
  sp_status *status = sp_make_cut(editor, &options, sp_all_ops, &init_op);
  return sp_annotate(finish(editor, status, init_op, out), "cutting %s", model->path);
}

sp_status *sp_model_for_training(const sp_model *model, sp_model **out) {
  SP_REQUIRE_POINTERS(model && out);
  if (!sp_is_estimator_graph(model->meta))
    return sp_error(SP_NOT_FOUND,
                    "%s has no collection '_tpu_train_op'; use the .meta file that TPUEstimator "
                    "saved beside a checkpoint",
                    model->path);
  sp_editor *editor;
  const char *init_op = NULL;
  SP_TRY(sp_editor_open(model, &editor));
  sp_status *status = sp_add_training_step(editor, &init_op);
  return sp_annotate(finish(editor, status, init_op, out), "preparing to train %s", model->path);
}
