#include "models/inspect.h"

#include <string.h>
#include <unistd.h>

#include "graph/op_families.h"
#include "graph/tags.h"
#include "io/file.h"
#include "io/path.h"
#include "proto/decode.h"
#include "server/proto/outline.pb-c.h"

sp_status *sv_find_file(sp_path_list folders, const char *name, sp_arena *arena, const char **out) {
  const char *path = sp_arena_format(arena, "%s/%s", folders.items[0], name);
  return path ? sp_confine_path(folders, path, arena, out) : sp_out_of_memory();
}

static sp_status *read_outline(sp_path_list folders, sp_arena *scratch, Sv__Outline **out) {
  const char *path;
  SP_TRY(sv_find_file(folders, "saved_model.pb", scratch, &path));
  bool is_text = !sp_may_be_file(path);
  if (is_text) SP_TRY(sv_find_file(folders, "saved_model.pbtxt", scratch, &path));
  if (!sp_may_be_file(path))
    return sp_error(SP_NOT_FOUND, "%s holds no saved_model.pb or saved_model.pbtxt",
                    folders.items[0]);
  sp_bytes content;
  SP_TRY(sp_read_file(path, SP_PROTO_MAX_BYTES, scratch, &content));
  SP_TRY(sp_refuse_lfs_pointer(path, content));
  sp_status *status = is_text ? sp_proto_parse_text(&sv__outline__descriptor, content, scratch, out)
                              : sp_proto_decode(&sv__outline__descriptor, content, scratch, out);
  return sp_annotate(status, "reading %s", path);
}

static sp_status *choose(const Sv__Outline *outline, const char *tags, sp_arena *scratch,
                         size_t *index) {
  size_t count = outline->n_meta_graphs;
  sp_tag_set *sets = SP_NEW(scratch, sp_tag_set, count);
  if (!sets) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) sets[i] = outline->meta_graphs[i]->meta_info_def;
  return sp_choose_by_tags(sets, count, tags, index);
}

// A model without variables may have a saver and yet no checkpoint.
static bool needs_checkpoint(const Sv__Outline__MetaGraph *meta) {
  if (!meta->saver_def || !*meta->saver_def->restore_op_name || !meta->graph_def) return false;
  for (size_t i = 0; i < meta->graph_def->n_node; i++) {
    const char *op = meta->graph_def->node[i]->op;
    if (sp_makes_variable(op)) return true;
  }
  return false;
}

static sp_status *require(sp_path_list folders, const char *name, sp_arena *scratch) {
  if (!name) return sp_out_of_memory();
  const char *path;
  SP_TRY(sv_find_file(folders, name, scratch, &path));
  return access(path, F_OK) ? sp_error(SP_NOT_FOUND, "%s lacks %s", folders.items[0], name) : NULL;
}

static sp_status *check_files(sp_path_list folders, const Sv__Outline__MetaGraph *meta,
                              sp_arena *scratch) {
  if (needs_checkpoint(meta)) SP_TRY(require(folders, "variables/variables.index", scratch));
  for (size_t i = 0; i < meta->n_asset_file_def; i++) {
    const char *name = sp_arena_format(scratch, "assets/%s", meta->asset_file_def[i]->filename);
    SP_TRY(require(folders, name, scratch));
  }
  return NULL;
}

static sp_status *inspect(sp_path_list folders, const char *tags, sp_arena *scratch,
                          sp_arena *arena, sp_bytes *signatures) {
  Sv__Outline *outline;
  size_t chosen = 0;
  SP_TRY(read_outline(folders, scratch, &outline));
  SP_TRY(sp_annotate(choose(outline, tags, scratch, &chosen), "%s", folders.items[0]));
  const Sv__Outline__MetaGraph *meta = outline->meta_graphs[chosen];
  SP_TRY(check_files(folders, meta, scratch));
  Sv__SignatureDefMap map = SV__SIGNATURE_DEF_MAP__INIT;
  map.n_signature_def = meta->n_signature_def;
  map.signature_def = meta->signature_def;
  return sp_proto_encode(&map, arena, signatures);
}

sp_status *sv_inspect(sp_path_list folders, const char *tags, sp_arena *arena,
                      sp_bytes *signatures) {
  sp_arena scratch = {0};
  sp_status *status = inspect(folders, tags, &scratch, arena, signatures);
  sp_arena_free(&scratch);
  return status;
}
