// The variables that a graph declares, and the tensors that its checkpoint's index lists.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "inspect/describer.h"
#include "io/bundle.h"
#include "io/file.h"
#include "io/path.h"
#include "proto/bundle.pb-c.h"

static void list_variables(sp_describer *s) {
  sp_map seen = {0};
  for (int i = 0; i < s->bodies.count; i++) {
    const sp_vertices *vertices = &s->bodies.items[i]->vertices;
    for (int id = 0; id < vertices->count; id++) {
      sp_vertex *vertex = vertices->items[id];
      if (!sp_vertex_among(vertex, SP_VARIABLE_OPS)) continue;
      sp_value_info value = sp_trace_value(s, (sp_outlet){vertex, 0});
      if (sp_map_get_name(&seen, value.name)) continue;
      sp_note_put(s->book, &seen, value.name, strlen(value.name), vertex);
      SP_NOTE_PUSH(s->book, &s->part->variables, value);
    }
  }
}

// For model.meta, such a prefix as model.ckpt-100, if there is just one.
static const char *sole_checkpoint_like(sp_notebook *book, const char *stem) {
  sp_text pattern = {0};
  for (const char *c = stem; *c; c++)
    sp_text_format(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
  sp_text_format(&pattern, "[.-]*.index");
  sp_path_list found = {0};
  sp_status *status = sp_match_paths(&(sp_path_map){0}, sp_bytes_of(sp_note_text(book, &pattern)),
                                     &book->arena, &found);
  // Opening it will then say what is wrong, or that there is none.
  if (sp_note_status(book, status)) return stem;
  if (found.count != 1) return NULL;
  const char *index = found.items[0];
  return sp_note_format(book, "%.*s", (int)(strlen(index) - strlen(".index")), index);
}

// A SavedModel's own, or the one that a saver writes beside PREFIX.meta. NULL if there is none.
static const char *find_checkpoint(const sp_describer *s) {
  if (s->model->variables_prefix) return s->model->variables_prefix;
  const char *path = s->model->path, *ending = strrchr(path, '.');
  if (!s->model->restore_op || !ending || strcmp(ending, ".meta") != 0) return NULL;
  const char *prefix = sp_note_format(s->book, "%.*s", (int)(ending - path), path);
  return sp_may_be_file(sp_note_format(s->book, "%s.index", prefix))
             ? prefix
             : sole_checkpoint_like(s->book, prefix);
}

typedef struct {
  const char *prefix, *path;
  int count, current;
  int64_t size; // Of the current one.
} data_files;

static sp_status *check_data(sp_arena *arena, data_files *files,
                             const Sp__BundleEntryProto *entry) {
  if (entry->n_slices) return NULL; // Each slice has an entry of its own.
  if (!files->path || entry->shard_id != files->current) {
    files->current = entry->shard_id;
    files->path = sp_bundle_shard_path(files->prefix, entry->shard_id, files->count, arena);
    if (!files->path) return sp_out_of_memory();
    if (!sp_may_be_file(files->path))
      return sp_error(SP_NOT_FOUND, "the data file %s is missing", files->path);
    sp_file file;
    SP_TRY(sp_file_open(files->path, &file));
    files->size = file.size;
    sp_file_close(&file);
  }
  int64_t end = sp_saturating_add(entry->offset, entry->size);
  if (end <= files->size) return NULL;
  return sp_error(SP_DATA_LOSS, "%s has %" PRId64 " bytes, but the index needs at least %" PRId64,
                  files->path, files->size, end);
}

static sp_status *list_tensors(sp_notebook *book, const sp_bundle *bundle,
                               sp_checkpoint_info *out) {
  static const Sp__TensorShapeProto scalar = SP__TENSOR_SHAPE_PROTO__INIT;
  const sp_table *index = sp_bundle_index(bundle);
  data_files files = {out->prefix, .count = sp_bundle_shard_count(bundle)};
  for (int i = 0; i < index->count; i++) {
    sp_bytes key = index->items[i].key;
    if (!key.size) continue; // The header.
    const char *name = sp_note_format(book, "%.*s", (int)key.size, key.data);
    Sp__BundleEntryProto *entry;
    SP_TRY(sp_annotate(sp_proto_decode(&sp__bundle_entry_proto__descriptor, index->items[i].value,
                                       &book->arena, &entry),
                       "the entry '%s' of %s.index", name, out->prefix));
    if (!out->problem) out->problem = sp_note_status(book, check_data(&book->arena, &files, entry));
    if (!*name) continue; // A slice's key starts with a zero.
    sp_value_info value =
        sp_make_value(book, name, entry->dtype, entry->shape ? entry->shape : &scalar);
    if (value.bytes < 0) value.bytes = entry->size;
    SP_NOTE_PUSH(book, &out->tensors, value);
  }
  return NULL;
}

void sp_describe_variables(sp_describer *s) {
  list_variables(s);
  sp_checkpoint_info *checkpoint = &s->part->checkpoint;
  checkpoint->prefix = find_checkpoint(s);
  if (!checkpoint->prefix) return;
  sp_bundle *bundle = NULL;
  sp_status *status = sp_bundle_open(checkpoint->prefix, &bundle);
  if (!status) status = list_tensors(s->book, bundle, checkpoint);
  if (status) checkpoint->problem = sp_note_status(s->book, status);
  sp_bundle_close(bundle);
}
