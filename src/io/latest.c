#include "io/latest.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "io/file.h"
#include "io/output.h"
#include "proto/bundle.pb-c.h"
#include "proto/decode.h"

enum { MAX_STATE_BYTES = 1 << 26 };

static sp_status *read_state(const char *path, sp_arena *arena, Sp__CheckpointState **out) {
  sp_bytes text;
  SP_TRY(sp_read_file(path, MAX_STATE_BYTES, arena, &text));
  return sp_annotate(sp_proto_parse_text(&sp__checkpoint_state__descriptor, text, arena, out), "%s",
                     path);
}

static void append_field(sp_text *text, const char *name, const char *value) {
  sp_text_format(text, "%s: \"", name);
  for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
    if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') sp_text_format(text, "\\%03o", *c);
    else sp_text_append(text, (const char *)c, 1);
  }
  sp_text_format(text, "\"\n");
}

static bool is_replaced(const char *listed, const char *prefix) {
  return !strcmp(listed, sp_base_name(prefix)) || !strcmp(listed, prefix);
}

// A CheckpointManager lists and prunes only the checkpoints that are later than the last preserved
// one. The older ones stay in its care, and the new one gets a time that it will never prune.
static void append_times(sp_text *text, const Sp__CheckpointState *old, const char *prefix) {
  size_t count = old->n_all_model_checkpoint_paths;
  if (old->n_all_model_checkpoint_timestamps != count) return;
  for (size_t i = 0; i < count; i++)
    if (!is_replaced(old->all_model_checkpoint_paths[i], prefix))
      sp_text_format(text, "all_model_checkpoint_timestamps: %.17g\n",
                     old->all_model_checkpoint_timestamps[i]);
  sp_text_format(text, "all_model_checkpoint_timestamps: %.17g\nlast_preserved_timestamp: %.17g\n",
                 old->last_preserved_timestamp, old->last_preserved_timestamp);
}

// Names are relative, so that the folder can move.
static sp_status *write_state(const char *prefix, sp_arena *scratch, sp_text *text) {
  const char *name = sp_base_name(prefix);
  const char *path = sp_arena_format(scratch, "%.*scheckpoint", (int)(name - prefix), prefix);
  if (!path) return sp_out_of_memory();
  Sp__CheckpointState *old = NULL;
  sp_status *unreadable = read_state(path, scratch, &old);
  if (sp_is_passing_failure(unreadable)) return unreadable;
  size_t count = unreadable ? 0 : old->n_all_model_checkpoint_paths;
  sp_status_free(unreadable);

  append_field(text, "model_checkpoint_path", name);
  for (size_t i = 0; i < count; i++) {
    const char *other = old->all_model_checkpoint_paths[i];
    if (!is_replaced(other, prefix)) append_field(text, "all_model_checkpoint_paths", other);
  }
  append_field(text, "all_model_checkpoint_paths", name);
  if (count) append_times(text, old, prefix);
  SP_TRY(sp_text_check(text));
  return sp_write_file(path, (sp_bytes){text->data, text->size});
}

sp_status *sp_set_latest_checkpoint(const char *prefix) {
  sp_arena scratch = {0};
  sp_text text = {0};
  sp_status *status = write_state(prefix, &scratch, &text);
  sp_text_free(&text);
  sp_arena_free(&scratch);
  return status;
}

static bool has_index(const char *prefix) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s.index", prefix) < PATH_MAX && sp_may_be_file(path);
}

static sp_status *find_saved_model_variables(const char *folder, sp_arena *arena,
                                             const char **out) {
  *out = sp_arena_format(arena, "%s/variables/variables", folder);
  if (!*out) return sp_out_of_memory();
  if (has_index(*out)) return NULL;
  return sp_error(SP_NOT_FOUND,
                  "%s is a folder with no file named 'checkpoint' to say which is the latest; name "
                  "a checkpoint in it, such as model.ckpt-100",
                  folder);
}

// An absolute name may be of a subfolder's checkpoint. Otherwise *out is NULL.
static sp_status *find_below(const char *folder, const char *named, sp_arena *arena,
                             const char **out) {
  *out = NULL;
  if (*named != '/') return NULL;
  SP_TRY(sp_real_path(folder, arena, &folder));
  const char *real;
  sp_status *status = sp_confine_path((sp_path_list){&folder, 1, 1}, named, arena, &real);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  if (!status && strcmp(real, folder) != 0) *out = real;
  sp_status_free(status);
  return NULL;
}

sp_status *sp_find_latest_checkpoint(const char *folder, sp_arena *arena, const char **out) {
  const char *path = sp_arena_format(arena, "%s/checkpoint", folder);
  if (!path) return sp_out_of_memory();
  if (!sp_may_be_file(path)) return find_saved_model_variables(folder, arena, out);
  Sp__CheckpointState *state;
  SP_TRY(read_state(path, arena, &state));
  const char *named = state->model_checkpoint_path;
  if (!*named) return sp_error(SP_DATA_LOSS, "%s names no checkpoint", path);

  bool stays = sp_stays_in_folder(named) && !strstr(named, "://");
  const char *below;
  SP_TRY(find_below(folder, named, arena, &below));
  const char *here = sp_arena_format(arena, "%s/%s", folder, stays ? named : sp_base_name(named));
  if (!here) return sp_out_of_memory();
  // A folder that was copied here may still name the place where it was written.
  bool is_here = stays || (!(below && has_index(below)) && has_index(here));
  *out = is_here ? here : below;
  if (*out) return NULL;
  return sp_error(
      SP_PERMISSION_DENIED,
      "%s names '%s', which is outside its folder; if you mean that checkpoint, restore "
      "it by that name",
      path, named);
}
