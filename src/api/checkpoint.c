// Saving and restoring a session's variables.
#include "api/named_variables.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/latest.h"
#include "io/output.h"
#include "runtime/paths.h"

static sp_status *restore(sp_session *session, const char *name, sp_cancel *cancel,
                          sp_arena *scratch) {
  SP_TRY(sp_cancel_check(cancel));
  const char *prefix;
  SP_TRY(sp_path_to_read(session->runtime, sp_bytes_of(name), scratch, &prefix));
  const char *index = sp_arena_format(scratch, "%s.index", prefix);
  if (!index) return sp_out_of_memory();
  if (sp_is_folder(prefix) && !sp_may_be_file(index)) {
    const char *list = sp_arena_format(scratch, "%s/checkpoint", prefix);
    if (!list) return sp_out_of_memory();
    SP_TRY(sp_path_to_read(session->runtime, sp_bytes_of(list), scratch, &list));
    SP_TRY(sp_find_latest_checkpoint(prefix, scratch, &name));
    SP_TRY(sp_path_to_read(session->runtime, sp_bytes_of(name), scratch, &prefix));
  }
  const char *op = session->model->restore_op;
  return op ? sp_run_model_op(session, op, prefix, cancel)
            : sp_restore_named_variables(session, prefix, cancel, scratch);
}

// A saver that fails leaves its parts, which may be what fills the disk.
static sp_status *run_saver(sp_session *session, const char *prefix, sp_cancel *cancel,
                            sp_arena *scratch) {
  const char *parts = sp_arena_format(scratch, "%s_temp", prefix);
  if (!parts) return sp_out_of_memory();
  sp_status *status = sp_run_model_op(session, session->model->save_op, prefix, cancel);
  sp_remove_folder_of_files(parts, "part-");
  return status;
}

static sp_status *save(sp_session *session, const char *name, sp_cancel *cancel,
                       sp_arena *scratch) {
  SP_TRY(sp_cancel_check(cancel));
  const char *prefix;
  SP_TRY(sp_prefix_to_write(session->runtime, sp_bytes_of(name), scratch, &prefix));
  if (sp_is_folder(prefix) || !*sp_base_name(prefix))
    return sp_error(SP_INVALID_ARGUMENT,
                    "that is a folder; add a name for the checkpoint, as in FOLDER/model.ckpt");
  // A saver takes several ops, and always uses the same temporary names.
  SP_TRY(sp_lock_name(prefix, "saving", scratch));
  const sp_model *model = session->model;
  if (model->restore_op && !model->save_op)
    return sp_error(SP_FAILED_PRECONDITION, "the saver of %s can only restore", model->path);
  SP_TRY(model->save_op ? run_saver(session, prefix, cancel, scratch)
                        : sp_save_named_variables(session, prefix, cancel, scratch));
  return sp_set_latest_checkpoint(prefix);
}

sp_status *sp_session_restore(sp_session *session, const char *prefix, sp_cancel *cancel) {
  SP_REQUIRE_POINTERS(session && prefix);
  sp_arena scratch = {0};
  sp_status *status = restore(session, prefix, cancel, &scratch);
  sp_arena_free(&scratch);
  return sp_annotate(sp_cancel_outcome(cancel, status), "restoring %s", prefix);
}

sp_status *sp_session_save(sp_session *session, const char *prefix, sp_cancel *cancel) {
  SP_REQUIRE_POINTERS(session && prefix);
  sp_arena scratch = {0};
  sp_status *status = save(session, prefix, cancel, &scratch);
  sp_arena_free(&scratch);
  return sp_annotate(sp_cancel_outcome(cancel, status), "saving %s", prefix);
}
