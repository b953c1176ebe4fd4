#include "import/contents.h"

#include "base/text.h"
#include "graph/tags.h"
#include "import/locate.h"
#include "import/meta_graph.h"
#include "import/mlir/mlir.h"
#include "io/file.h"
#include "io/path.h"
#include "tensor/tensor.h"

static void free_model(void *model) { sp_arena_free(&((sp_model *)model)->arena); }
static void free_status(void *status) { sp_status_free(status); }

static sp_status *allocate_parts(sp_contents *contents, size_t count, sp_arena *arena) {
  contents->parts = SP_NEW(arena, sp_part, count);
  if (!contents->parts) return sp_out_of_memory();
  contents->part_count = (int)count;
  for (size_t i = 0; i < count; i++) contents->parts[i].tags = "";
  return NULL;
}

// NULL without memory.
static sp_model *new_model(const sp_contents *contents, sp_arena *arena) {
  sp_model *model = SP_NEW(arena, sp_model, 1);
  if (!model || !sp_arena_defer(arena, free_model, model)) return NULL;
  model->path = contents->path;
  return model;
}

// Takes over the status of reading `model`. Only a lack of memory ends the whole file.
static sp_status *settle(sp_part *part, const sp_model *model, sp_status *status, sp_arena *arena) {
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  if (status && !sp_arena_defer(arena, free_status, status)) return sp_out_of_memory();
  part->model = status ? NULL : model;
  part->problem = status;
  return NULL;
}

static sp_status *refuse_tags(const char *tags, const char *format) {
  if (!tags || !*tags) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "the tags '%s' cannot apply: %s has none", tags, format);
}

static sp_status *read_modules(sp_contents *contents, sp_bytes text, sp_arena *arena) {
  sp_mlir_parts modules = {0};
  SP_TRY(sp_split_mlir(text, arena, &modules));
  SP_TRY(allocate_parts(contents, (size_t)modules.count, arena));
  contents->parts[sp_default_mlir_part(&modules)].is_default = true;
  for (int i = 0; i < modules.count; i++) {
    sp_part *part = &contents->parts[i];
    part->first_line = modules.items[i].first_line;
    part->last_line = modules.items[i].last_line;
    sp_model *model = new_model(contents, arena);
    if (!model) return sp_out_of_memory();
    SP_TRY(settle(part, model, sp_import_mlir_part(model, &modules.items[i]), arena));
  }
  return NULL;
}

static sp_status *read_graph(sp_contents *contents, const Sp__GraphDef *graph, sp_arena *arena) {
  // Unknown fields are skipped, so almost any other message decodes as an empty graph.
  if (!graph->n_node && !(graph->library && graph->library->n_function))
    return sp_error(SP_INVALID_ARGUMENT,
                    "the file holds no nodes; expected a GraphDef, MetaGraphDef or SavedModel");
  SP_TRY(allocate_parts(contents, 1, arena));
  sp_model *model = new_model(contents, arena);
  if (!model) return sp_out_of_memory();
  model->graph = graph;
  contents->parts[0].model = model;
  contents->parts[0].is_default = true;
  return NULL;
}

// NULL without memory.
static const char *join_tags(sp_tag_set set, sp_arena *arena) {
  sp_text text = {0};
  for (size_t i = 0; set && i < set->n_tags; i++)
    sp_text_format(&text, "%s%s", i ? "," : "", set->tags[i]);
  const char *joined = text.failed ? NULL : sp_arena_format(arena, "%s", sp_text_string(&text));
  sp_text_free(&text);
  return joined;
}

// `folder` is a SavedModel's, or NULL.
static sp_status *read_meta_graph(const sp_contents *contents, const Sp__MetaGraphDef *meta,
                                  const char *folder, sp_arena *arena, sp_part *part) {
  sp_model *model = new_model(contents, arena);
  part->meta = meta;
  part->tags = join_tags(meta->meta_info_def, arena);
  if (!model || !part->tags) return sp_out_of_memory();
  sp_status *status = sp_import_meta_graph(model, meta);
  if (!status && folder) status = sp_import_loading_steps(model, meta, folder);
  return settle(part, model, status, arena);
}

static sp_status *read_meta_graphs(sp_contents *contents, Sp__MetaGraphDef *const *metas,
                                   size_t count, const char *tags, sp_arena *arena) {
  const char *folder = NULL;
  if (contents->format.descriptor == &sp__saved_model__descriptor)
    SP_TRY(sp_locate_folder_of(contents->path, arena, &folder));
  sp_tag_set *sets = SP_NEW(arena, sp_tag_set, count);
  if (!sets) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) sets[i] = metas[i]->meta_info_def;

  size_t first = 0, usual = count;
  if (tags || !count) SP_TRY(sp_choose_by_tags(sets, count, tags, &first));
  sp_status_free(sp_choose_by_tags(sets, count, NULL, &usual)); // There need be no default.
  SP_TRY(allocate_parts(contents, tags ? 1 : count, arena));
  for (size_t i = 0; i < (size_t)contents->part_count; i++) {
    contents->parts[i].is_default = first + i == usual;
    SP_TRY(read_meta_graph(contents, metas[first + i], folder, arena, &contents->parts[i]));
  }
  return NULL;
}

static sp_status *read_message(sp_contents *contents, ProtobufCMessage *message, const char *tags,
                               sp_arena *arena) {
  if (message->descriptor == &sp__graph_def__descriptor) {
    SP_TRY(refuse_tags(tags, "a GraphDef"));
    return read_graph(contents, (Sp__GraphDef *)message, arena);
  }
  if (message->descriptor == &sp__meta_graph_def__descriptor)
    return read_meta_graphs(contents, (Sp__MetaGraphDef *[]){(void *)message}, 1, tags, arena);
  const Sp__SavedModel *saved = (Sp__SavedModel *)message;
  return read_meta_graphs(contents, saved->meta_graphs, saved->n_meta_graphs, tags, arena);
}

static sp_status *read_bytes(sp_contents *contents, sp_bytes bytes, const char *tags,
                             sp_arena *arena) {
  SP_TRY(sp_detect_format(contents->path, bytes, &contents->format));
  if (!contents->format.descriptor) {
    SP_TRY(sp_annotate(refuse_tags(tags, "MLIR"), "%s", contents->path));
    return sp_annotate(read_modules(contents, bytes, arena), "%s", contents->path);
  }
  ProtobufCMessage *message;
  SP_TRY(sp_decode_format(contents->path, contents->format, bytes, arena, &message));
  return sp_annotate(read_message(contents, message, tags, arena), "%s", contents->path);
}

sp_status *sp_read_contents(const char *path, const sp_model_options *options, sp_arena *arena,
                            sp_contents *out) {
  const sp_model_options chosen = options ? *options : (sp_model_options){0};
  sp_contents contents = {0};
  sp_path_map map;
  SP_TRY(sp_path_map_create(chosen.path_mappings, chosen.path_mapping_count, arena, &map));
  SP_TRY(sp_local_path(&map, sp_bytes_of(path), arena, &path));
  SP_TRY(sp_locate_model(path, arena, &contents.path));

  sp_arena scratch = {0};
  sp_bytes bytes;
  sp_status *status = sp_read_file(contents.path, SP_PROTO_MAX_BYTES, &scratch, &bytes);
  if (!status) status = read_bytes(&contents, bytes, chosen.tags, arena);
  sp_arena_free(&scratch);
  if (!status) *out = contents;
  return status;
}
