#include "api/session.h"

#include <stdlib.h>

#include "api/hosts.h"
#include "api/machine.h"
#include "api/ops.h"
#include "check/check.h"
#include "mpi/hosts.h"
#include "numerics/nan_check.h"
#include "runtime/absent.h"
#include "runtime/paths.h"
#include "softpod/tools.h"

const char *sp_version(void) { return SP_VERSION; }

static sp_status *feed_string(sp_arena *arena, const char *text, sp_tensor **out) {
  SP_TRY(sp_tensor_of_string(sp_bytes_of(text), out));
  return sp_arena_hold_tensor(arena, *out) ? NULL : sp_out_of_memory();
}

// Feeds the assets' paths and, if there is one, a checkpoint's prefix.
static sp_status *run_with_paths(sp_session *session, const char *op, const char *prefix,
                                 sp_cancel *cancel, sp_arena *arena) {
  const sp_model *model = session->model;
  const char **names = SP_NEW(arena, const char *, model->asset_count + 1);
  sp_tensor **paths = SP_NEW(arena, sp_tensor *, model->asset_count + 1);
  if (!names || !paths) return sp_out_of_memory();
  sp_step_spec spec = {sizeof spec, names, .targets = &op, .target_count = 1};
  for (int i = 0; i < model->asset_count; i++) {
    names[spec.feed_count] = model->assets[i].tensor;
    SP_TRY(feed_string(arena, model->assets[i].path, &paths[spec.feed_count++]));
  }
  if (prefix) {
    names[spec.feed_count] = model->saver_prefix_tensor;
    SP_TRY(feed_string(arena, prefix, &paths[spec.feed_count++]));
  }
  sp_step *step;
  SP_TRY(sp_step_create(session, &spec, &step));
  sp_status *status = sp_step_run(step, paths, NULL, cancel);
  sp_step_free(step);
  return status;
}

sp_status *sp_run_model_op(sp_session *session, const char *op, const char *prefix,
                           sp_cancel *cancel) {
  sp_arena scratch = {0};
  sp_status *status = run_with_paths(session, op, prefix, cancel, &scratch);
  sp_arena_free(&scratch);
  return status;
}

static sp_status *start(sp_session *session, const sp_session_options *options) {
  const sp_model *model = session->model;
  if (options->strict) SP_TRY(sp_check_structure_strictly(model));
  sp_machine *machine;
  SP_TRY(sp_machine_for(model, options, &machine));
  sp_status *status = sp_runtime_create(model->graph, sp_all_ops, machine, &session->runtime);
  sp_machine_release(machine);
  if (status) return status;
  sp_runtime *runtime = session->runtime;
  runtime->on_compile = options->on_compile;
  runtime->on_compile_context = options->on_compile_context;
  runtime->on_sharding = options->on_sharding;
  runtime->on_sharding_context = options->on_sharding_context;
  runtime->on_foreign_call = options->on_foreign_call;
  runtime->on_foreign_call_context = options->on_foreign_call_context;
  runtime->on_batch = options->on_batch;
  runtime->on_batch_context = options->on_batch_context;
  runtime->settings.reports_partitions = options->on_sharding != NULL;
  runtime->is_strict = options->strict;
  runtime->maps_checkpoints = options->map_checkpoints;
  SP_TRY(sp_set_paths(runtime, options));
  if (options->readable_folder_count)
    SP_TRY(sp_add_model_folders(model, &runtime->arena, &runtime->readable_folders));
  if (options->check_numerics && options->hosts)
    return sp_error(SP_UNIMPLEMENTED,
                    "numerics can be checked only on one host; run without mpirun");
  if (options->check_numerics) SP_TRY(sp_check_numerics_of(runtime));
  if (options->hosts) SP_TRY(sp_session_spread(session, options->hosts));
  if (options->hosts && sp_hosts_index(options->hosts)) return NULL; // The driver does the rest.

  if (model->variables_prefix && model->restore_op)
    SP_TRY(sp_session_restore(session, model->variables_prefix, options->cancel));
  if (!model->init_op) return NULL;
  return sp_annotate(sp_run_model_op(session, model->init_op, NULL, options->cancel),
                     "running the init op of %s", model->path);
}

sp_status *sp_session_create(const sp_model *model, const sp_session_options *given,
                             sp_session **out) {
  SP_REQUIRE_POINTERS(model && out);
  sp_session_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_session_options"));
  SP_TRY(sp_require_strings(options.writable_folders, options.writable_folder_count,
                            "writable folders"));
  SP_TRY(sp_require_strings(options.readable_folders, options.readable_folder_count,
                            "readable folders"));
  sp_session *session = calloc(1, sizeof *session);
  if (!session) return sp_out_of_memory();
  session->model = model;
  session->one_step_at_a_time = options.one_step_at_a_time;
  sp_status *status = start(session, &options);
  if (status) sp_session_free(session);
  else *out = session;
  return status;
}

void sp_session_free(sp_session *session) {
  if (session && session->hosts) sp_hosts_end_session(session->hosts);
  if (session) sp_runtime_free(session->runtime);
  free(session);
}

sp_status *sp_session_finish(sp_session *session, sp_cancel *cancel) {
  SP_REQUIRE_POINTERS(session);
  return sp_cancel_outcome(cancel, sp_finish_launches(&(sp_context){session->runtime, cancel}));
}

int sp_session_core_count(const sp_session *session) {
  return sp_system_cores(session->runtime->system);
}

int64_t sp_session_compile_count(const sp_session *session) {
  return atomic_load(&session->runtime->compile_count);
}

int64_t sp_session_launch_count(const sp_session *session, int core) {
  return sp_system_launches(session->runtime->system, core);
}

int64_t sp_session_busy_nanoseconds(const sp_session *session, int core) {
  return sp_system_busy_time(session->runtime->system, core);
}
