#include <stdlib.h>

#include "api/ops.h"
#include "api/session.h"
#include "inspect/description.h"

struct sp_inspection {
  sp_text text, json, html;
};

static sp_status *try_step(const sp_model *model, const sp_step_spec *spec) {
  sp_model weightless = {.path = model->path, .graph = model->graph};
  sp_session *session;
  sp_step *step = NULL;
  SP_TRY(sp_session_create(
      &weightless, &(sp_session_options){sizeof(sp_session_options), .threads = 1}, &session));
  sp_status *status = sp_step_create(session, spec, &step);
  sp_step_free(step);
  sp_session_free(session);
  return status;
}

static sp_status *try_cut(const sp_model *model, const sp_cut_options *options) {
  sp_model *cut = NULL;
  sp_status *status = sp_model_cut(model, options, &cut);
  sp_model_free(cut);
  return status;
}

static sp_status *inspect(const char *path, const sp_model_options *options, sp_notebook *book,
                          sp_inspection *out) {
  sp_description description;
  SP_TRY(sp_describe(&(sp_inspector){sp_all_ops, try_step, try_cut}, path, options, book,
                     &description));
  sp_describe_as_text(&description, book, &out->text);
  sp_describe_as_json(&description, &out->json);
  sp_describe_as_html(&description, book, &out->html);
  bool failed = book->failed || out->text.failed || out->json.failed || out->html.failed;
  return failed ? sp_out_of_memory() : NULL;
}

sp_status *sp_inspect(const char *path, const sp_model_options *given, sp_inspection **out) {
  if (!path || !out) return sp_error(SP_INVALID_ARGUMENT, "sp_inspect was given NULL");
  sp_model_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_model_options"));
  sp_inspection *inspection = calloc(1, sizeof *inspection);
  if (!inspection) return sp_out_of_memory();
  sp_notebook book = {0};
  sp_status *status = inspect(path, &options, &book, inspection);
  sp_arena_free(&book.arena);
  if (status) sp_inspection_free(inspection);
  else *out = inspection;
  return status;
}

const char *sp_inspection_text(const sp_inspection *inspection) {
  return sp_text_string(&inspection->text);
}
const char *sp_inspection_json(const sp_inspection *inspection) {
  return sp_text_string(&inspection->json);
}
const char *sp_inspection_html(const sp_inspection *inspection) {
  return sp_text_string(&inspection->html);
}

void sp_inspection_free(sp_inspection *inspection) {
  if (!inspection) return;
  sp_text_free(&inspection->text);
  sp_text_free(&inspection->json);
  sp_text_free(&inspection->html);
  free(inspection);
}
