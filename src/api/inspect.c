#include <stdlib.h>

#include "api/ops.h"
#include "api/session.h"
#include "inspect/description.h"

typedef struct {
  sp_inspection shown;
  sp_text text, json, html;
} owned_inspection;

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
                          owned_inspection *out) {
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
  SP_REQUIRE_POINTERS(path && out);
  sp_model_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_model_options"));
  owned_inspection *own = calloc(1, sizeof *own);
  if (!own) return sp_out_of_memory();
  sp_notebook book = {0};
  sp_status *status = inspect(path, &options, &book, own);
  sp_arena_free(&book.arena);
  own->shown = (sp_inspection){sp_text_string(&own->text), sp_text_string(&own->json),
                               sp_text_string(&own->html)};
  if (status) sp_inspection_free(&own->shown);
  else *out = &own->shown;
  return status;
}

void sp_inspection_free(sp_inspection *inspection) {
  owned_inspection *own = (owned_inspection *)inspection;
  if (!own) return;
  sp_text_free(&own->text);
  sp_text_free(&own->json);
  sp_text_free(&own->html);
  free(own);
}
