#include "check/sources.h"

#include <string.h>

#include "io/file.h"
#include "proto/debug_info.pb-c.h"
#include "proto/decode.h"

typedef Sp__GraphDebugInfo__Frame frame;
typedef Sp__GraphDebugInfo__Trace trace;

typedef struct {
  sp_arena arena;
  Sp__GraphDebugInfo *info;
  sp_map frames; // By number.
  sp_map traces; // By "node@function".
} debug_info;

static bool index_info(debug_info *d) {
  const Sp__GraphDebugInfo *info = d->info;
  sp_map numbered = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < info->n_frames_by_id; i++)
    ok = sp_map_put(&d->frames, &d->arena, &info->frames_by_id[i]->key, sizeof(uint64_t),
                    info->frames_by_id[i]->value);
  for (size_t i = 0; ok && i < info->n_traces_by_id; i++)
    ok = sp_map_put(&numbered, &d->arena, &info->traces_by_id[i]->key, sizeof(uint64_t),
                    info->traces_by_id[i]->value);
  for (size_t i = 0; ok && i < info->n_name_to_trace_id; i++)
    ok =
        sp_map_put_name(&d->traces, &d->arena, info->name_to_trace_id[i]->key,
                        sp_map_get(&numbered, &info->name_to_trace_id[i]->value, sizeof(uint64_t)));
  for (size_t i = 0; ok && i < info->n_traces; i++)
    ok = sp_map_put_name(&d->traces, &d->arena, info->traces[i]->key, info->traces[i]->value);
  return ok;
}

static const char *file_of(const debug_info *d, const frame *f) {
  bool exists = f && f->file_index >= 0 && (size_t)f->file_index < d->info->n_files;
  return exists ? d->info->files[f->file_index] : NULL;
}

// The innermost one that is not in a library.
static const frame *users_frame(const debug_info *d, const trace *t) {
  for (size_t i = t->n_frame_id ? t->n_frame_id : t->n_file_line_cols; i--;) {
    const frame *f = t->n_frame_id ? sp_map_get(&d->frames, &t->frame_id[i], sizeof(uint64_t))
                                   : t->file_line_cols[i];
    const char *file = file_of(d, f);
    if (file && !strstr(file, "-packages/") && !strstr(file, "/tensorflow/python/")) return f;
  }
  return NULL;
}

static sp_status *add_sources(debug_info *d, const char *folder, sp_findings *findings) {
  const char *path = sp_arena_format(&d->arena, "%s/debug/saved_model_debug_info.pb", folder);
  if (!path) return sp_out_of_memory();
  sp_bytes bytes;
  SP_TRY(sp_read_file(path, SP_PROTO_MAX_BYTES, &d->arena, &bytes));
  SP_TRY(sp_proto_decode(&sp__graph_debug_info__descriptor, bytes, &d->arena, &d->info));
  if (!index_info(d)) return sp_out_of_memory();
  for (int i = 0; i < findings->list.count; i++) {
    sp_found *found = findings->list.items[i];
    if (!found->place.node) continue;
    const char *key = sp_arena_format(&d->arena, "%s@%s", found->place.node,
                                      found->place.function ? found->place.function : "");
    const trace *t = key ? sp_map_get_name(&d->traces, key) : NULL;
    const frame *f = t ? users_frame(d, t) : NULL;
    if (f) found->source = sp_arena_format(&findings->arena, "%s:%d", file_of(d, f), (int)f->line);
    if (!key || (f && !found->source)) return sp_out_of_memory();
  }
  return NULL;
}

sp_status *sp_find_sources(const sp_model *model, sp_findings *findings) {
  debug_info d = {0};
  sp_status *status = model->folder ? add_sources(&d, model->folder, findings) : NULL;
  sp_arena_free(&d.arena);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  sp_status_free(status);
  return NULL;
}
