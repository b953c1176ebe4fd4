// sp_model_convert: settles the format and the paths, and runs sessions for the variables' values.
#include <string.h>

#include "api/session.h"
#include "base/cancel.h"
#include "base/words.h"
#include "convert/pipeline.h"
#include "convert/saver.h"
#include "graph/op_families.h"
#include "io/file.h"
#include "io/latest.h"

static sp_status *settle_format(const char *path, sp_convert_format *format) {
  const char *name = sp_base_name(path);
  if ((unsigned)*format > SP_CONVERT_FROZEN)
    return sp_error(SP_INVALID_ARGUMENT, "%d is no sp_convert_format", *format);
  if (sp_ends_with(name, ".pbtxt"))
    return sp_error(SP_INVALID_ARGUMENT, "%s: only binary graphs are written; name it .pb", path);
  if (*format) return NULL;
  if (!strcmp(name, "saved_model.pb"))
    return sp_error(SP_INVALID_ARGUMENT, "%s: name the SavedModel's folder, not this file", path);
  if (sp_ends_with(name, ".tflite") || sp_ends_with(name, ".onnx"))
    return sp_error(SP_INVALID_ARGUMENT,
                    "%s: write a SavedModel or a frozen graph, and give that to TensorFlow Lite's "
                    "converter or tf2onnx",
                    path);
  if (sp_ends_with(name, ".meta")) *format = SP_CONVERT_META;
  else if (!sp_ends_with(name, ".pb")) *format = SP_CONVERT_SAVED_MODEL;
  else *format = strstr(name, "frozen") ? SP_CONVERT_FROZEN : SP_CONVERT_GRAPH;
  return NULL;
}

// ---- Paths ----

static sp_status *find_checkpoint(const sp_path_map *map, const char *name, sp_arena *arena,
                                  const char **out) {
  SP_TRY(sp_local_path(map, (sp_bytes){name, sp_bundle_prefix_size(name)}, arena, out));
  const char *index = sp_arena_format(arena, "%s.index", *out);
  if (!index) return sp_out_of_memory();
  if (!sp_is_folder(*out) || sp_may_be_file(index)) return NULL;
  SP_TRY(sp_find_latest_checkpoint(*out, arena, &name));
  return sp_local_path(map, sp_bytes_of(name), arena, out);
}

static sp_status *add_path(sp_arena *arena, sp_path_list *list, const char *path) {
  return path && SP_PUSH(arena, list, path) ? NULL : sp_out_of_memory();
}

static sp_status *add_checkpoint_files(const char *prefix, sp_arena *arena, sp_path_list *out) {
  sp_bundle *bundle;
  SP_TRY(sp_bundle_open(prefix, &bundle));
  int count = sp_bundle_shard_count(bundle);
  sp_bundle_close(bundle);
  SP_TRY(add_path(arena, out, sp_arena_format(arena, "%s.index", prefix)));
  for (int i = 0; i < count; i++) {
    const char *shard = sp_bundle_shard_path(prefix, i, count, arena);
    if (shard && !sp_is_file(shard)) return sp_error(SP_NOT_FOUND, "%s is missing", shard);
    SP_TRY(add_path(arena, out, shard));
  }
  return NULL;
}

// Each part of a SavedModel is listed, since it may be a link to somewhere else.
static sp_status *list_inputs(const sp_model *model, const char *checkpoint, sp_arena *arena,
                              sp_path_list *out) {
  if (sp_may_be_file(model->path)) SP_TRY(add_path(arena, out, model->path));
  if (checkpoint) SP_TRY(add_checkpoint_files(checkpoint, arena, out));
  if (!model->folder) return NULL;
  SP_TRY(add_path(arena, out, model->folder));
  SP_TRY(add_path(arena, out, sp_arena_format(arena, "%s/variables", model->folder)));
  SP_TRY(add_path(arena, out, sp_arena_format(arena, "%s/assets", model->folder)));
  SP_TRY(add_path(arena, out, sp_arena_format(arena, "%s/assets.extra", model->folder)));
  for (int i = 0; i < model->asset_count; i++) SP_TRY(add_path(arena, out, model->assets[i].path));
  return NULL;
}

static sp_status *list_readable(sp_convert_job *job, const sp_path_map *map, sp_arena *arena) {
  const sp_convert_options *options = job->options;
  SP_TRY(sp_add_model_folders(job->model, arena, &job->copyable));
  SP_TRY(sp_add_real_folders(map, "readable", options->readable_folders,
                             options->readable_folder_count, arena, &job->copyable));
  if (!options->readable_folder_count) return NULL;
  for (int i = 0; i < job->copyable.count; i++)
    SP_TRY(add_path(arena, &job->readable, job->copyable.items[i]));
  SP_TRY(add_path(arena, &job->readable, job->destination.staging));
  if (!options->restore) return NULL;
  const char *folder = sp_folder_name(job->checkpoint, arena);
  return folder ? sp_add_real_folders(map, "readable", &folder, 1, arena, &job->readable)
                : sp_out_of_memory();
}

// NAME.meta has the checkpoint NAME, as a Saver would have it.
static sp_status *place_new_checkpoint(sp_convert_job *job, const char *path, sp_path_list inputs,
                                       sp_arena *arena) {
  size_t size = strlen(path) - (sp_ends_with(path, ".meta") ? strlen(".meta") : 0);
  const char *prefix = job->new_checkpoint = sp_arena_string(arena, path, size);
  const char *index = prefix ? sp_arena_format(arena, "%s.index", prefix) : NULL;
  const char *data = prefix ? sp_bundle_shard_path(prefix, 0, 1, arena) : NULL;
  if (!index || !data) return sp_out_of_memory();
  SP_TRY(sp_check_destination(index, false, job->options->force, inputs, arena));
  return sp_check_destination(data, false, job->options->force, inputs, arena);
}

// ---- Sessions ----

static sp_status *start_session(const sp_convert_job *job, const sp_model *model,
                                sp_session **out) {
  sp_session_options options = {sizeof options,
                                .path_mappings = job->options->path_mappings,
                                .path_mapping_count = job->options->path_mapping_count,
                                .writable_folders = &job->destination.staging,
                                .writable_folder_count = 1,
                                .readable_folders = job->readable.items,
                                .readable_folder_count = (size_t)job->readable.count,
                                .cancel = job->options->cancel,
                                .one_step_at_a_time = 1};
  return sp_session_create(model, &options, out);
}

static sp_status *run_once(const sp_convert_job *job, sp_session *session, sp_step_spec spec,
                           sp_tensor **results) {
  sp_step *step;
  spec.struct_size = sizeof spec;
  SP_TRY(sp_step_create(session, &spec, &step));
  sp_status *status = sp_step_run(step, NULL, results, job->options->cancel);
  sp_step_free(step);
  return status;
}

// Runs the options' inits on the whole model, and makes the result the job's checkpoint.
static sp_status *initialise(sp_convert_job *job, sp_arena *arena) {
  const sp_convert_options *options = job->options;
  const char *prefix = sp_arena_format(arena, "%s/initial", job->destination.staging);
  if (!prefix) return sp_out_of_memory();
  sp_session *session;
  SP_TRY(start_session(job, job->model, &session));
  sp_status *status =
      options->restore ? sp_session_restore(session, job->checkpoint, options->cancel) : NULL;
  for (size_t i = 0; i < options->init_count && !status; i++)
    status = run_once(job, session,
                      (sp_step_spec){.targets = &options->inits[i], .target_count = 1}, NULL);
  bool has_variables = false;
  for (size_t i = 0; i < job->model->graph->n_node; i++)
    has_variables |= sp_makes_variable(job->model->graph->node[i]->op);
  if (!status && has_variables) {
    status = sp_session_save(session, prefix, options->cancel);
    job->checkpoint = prefix;
  }
  sp_session_free(session);
  return status;
}

// A variable from an inlined function is found by its shared name.
static sp_status *add_reads(sp_editor *editor, sp_vertices variables, const char **names) {
  for (int i = 0; i < variables.count; i++) {
    const sp_vertex *wanted = variables.items[i];
    sp_vertex *variable = sp_body_find(editor->graph, wanted->name);
    if (!variable || !sp_makes_variable(variable->op))
      variable = sp_body_add_copy(editor->graph, wanted->name, wanted);
    names[i] = sp_outlet_name(sp_add_variable_read(variable));
  }
  return sp_editor_check(editor);
}

static sp_status *read_variables(void *context, sp_vertices variables, bool after_init,
                                 sp_tensor **values) {
  const sp_convert_job *job = context;
  if (!job->checkpoint)
    return sp_error(SP_FAILED_PRECONDITION,
                    "freezing needs the values of variables such as '%s'; give a checkpoint with "
                    "--restore, or the nodes that set them with --init",
                    variables.items[0]->name);
  sp_editor *editor;
  SP_TRY(sp_editor_open(job->model, &editor));
  sp_model *model = NULL;
  sp_session *session = NULL;
  const char **names = SP_EDIT_NEW(editor, const char *, variables.count);
  sp_status *status = names ? add_reads(editor, variables, names) : sp_out_of_memory();
  if (!status) status = sp_editor_to_model(editor, &model);
  if (!status) {
    if (!after_init) model->variables_prefix = model->init_op = NULL;
    status = start_session(job, model, &session);
  }
  if (!status &&
      (!model->variables_prefix || strcmp(model->variables_prefix, job->checkpoint) != 0))
    status = sp_session_restore(session, job->checkpoint, job->options->cancel);
  if (!status)
    status =
        run_once(job, session,
                 (sp_step_spec){.fetches = names, .fetch_count = (size_t)variables.count}, values);
  sp_session_free(session);
  sp_model_free(model);
  sp_editor_free(editor);
  return status;
}

// ---- Converting ----

static sp_status *convert(const sp_model *model, const sp_convert_options *options,
                          const char *path, sp_arena *arena) {
  sp_convert_job job = {model, options, .checkpoint = model->variables_prefix,
                        .read = read_variables};
  sp_path_map map;
  sp_path_list inputs = {0};
  SP_TRY(sp_cancel_check(options->cancel));
  SP_TRY(sp_path_map_create(options->path_mappings, options->path_mapping_count, arena, &map));
  SP_TRY(sp_local_path(&map, sp_bytes_of(path), arena, &path));
  if (options->restore) SP_TRY(find_checkpoint(&map, options->restore, arena, &job.checkpoint));
  // A plain graph holds no values, so it can be made of a SavedModel that has lost its own.
  bool needs_values = options->format != SP_CONVERT_GRAPH || options->restore;
  SP_TRY(list_inputs(model, needs_values ? job.checkpoint : NULL, arena, &inputs));
  if (options->format == SP_CONVERT_META && (job.checkpoint || options->init_count))
    SP_TRY(place_new_checkpoint(&job, path, inputs, arena));
  SP_TRY(sp_destination_open(path, options->format == SP_CONVERT_SAVED_MODEL, options->force,
                             inputs, arena, &job.destination));
  SP_TRY(list_readable(&job, &map, arena));
  if (options->init_count) SP_TRY(initialise(&job, arena));
  if (!options->cut) return sp_run_conversion(&job);

  sp_model *part;
  SP_TRY(sp_model_cut(model, options->cut, &part));
  job.model = part;
  sp_status *status = sp_run_conversion(&job);
  sp_model_free(part);
  return status;
}

sp_status *sp_model_convert(const sp_model *model, const sp_convert_options *given,
                            const char *path) {
  SP_REQUIRE_POINTERS(model && path);
  sp_convert_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_convert_options"));
  SP_TRY(sp_require_strings(options.inits, options.init_count, "inits"));
  SP_TRY(sp_require_strings(options.readable_folders, options.readable_folder_count,
                            "readable folders"));
  if (!*path) return sp_error(SP_INVALID_ARGUMENT, "the path for the result is empty");
  if (options.signature && options.cut)
    return sp_error(SP_INVALID_ARGUMENT, "give either a signature or outputs, not both");
  SP_TRY(settle_format(path, &options.format));
  sp_arena arena = {0};
  sp_status *status = convert(model, &options, path, &arena);
  sp_arena_free(&arena);
  return sp_cancel_outcome(options.cancel, status);
}
