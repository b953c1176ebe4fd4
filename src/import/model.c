#include "import/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/arguments.h"
#include "graph/tags.h"
#include "import/format.h"
#include "import/locate.h"
#include "import/meta_graph.h"
#include "import/mlir/mlir.h"
#include "io/file.h"
#include "io/path.h"

// MLIR goes straight into the model, and leaves *out alone.
static sp_status *decode_content(sp_model *model, sp_bytes content, ProtobufCMessage **out) {
  sp_format format;
  SP_TRY(sp_detect_format(model->path, content, &format));
  if (!format.descriptor)
    return sp_annotate(sp_import_mlir(model, content), "reading %s as MLIR", model->path);
  return sp_decode_format(model->path, format, content, &model->arena, out);
}

// The file's bytes go as soon as they are decoded.
static sp_status *decode_file(sp_model *model, ProtobufCMessage **out) {
  sp_arena scratch = {0};
  sp_bytes content;
  sp_status *status = sp_read_file(model->path, SP_PROTO_MAX_BYTES, &scratch, &content);
  if (!status) status = decode_content(model, content, out);
  sp_arena_free(&scratch);
  return status;
}

static sp_status *import_graph(sp_model *model, const Sp__GraphDef *graph, const char *tags) {
  // Unknown fields are skipped, so almost any other message decodes as an empty graph.
  if (!graph->n_node)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the file holds no nodes; expected a GraphDef, MetaGraphDef or SavedModel");
  if (tags && *tags)
    return sp_error(SP_INVALID_ARGUMENT, "the tags '%s' cannot apply: a GraphDef has none", tags);
  model->graph = graph;
  return NULL;
}

static sp_status *import_lone_meta_graph(sp_model *model, Sp__MetaGraphDef *only,
                                         const char *tags) {
  SP_TRY(sp_choose_by_tags(&(sp_tag_set){only->meta_info_def}, 1, tags, &(size_t){0}));
  return sp_import_meta_graph(model, only);
}

static sp_status *import_saved_model(sp_model *model, const Sp__SavedModel *saved,
                                     const char *tags) {
  size_t count = saved->n_meta_graphs, chosen;
  sp_tag_set *sets = SP_NEW(&model->arena, sp_tag_set, count);
  if (!sets) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) sets[i] = saved->meta_graphs[i]->meta_info_def;
  SP_TRY(sp_choose_by_tags(sets, count, tags, &chosen));
  const Sp__MetaGraphDef *meta = saved->meta_graphs[chosen];
  model->saved_model = saved;
  SP_TRY(sp_import_meta_graph(model, meta));
  SP_TRY(sp_locate_folder_of(model->path, &model->arena, &model->folder));
  return sp_import_loading_steps(model, meta, model->folder);
}

static sp_status *import_message(sp_model *model, ProtobufCMessage *message, const char *tags) {
  if (!message && tags && *tags)
    return sp_error(SP_INVALID_ARGUMENT, "the tags '%s' cannot apply: MLIR has none", tags);
  if (!message) return NULL;
  if (message->descriptor == &sp__graph_def__descriptor)
    return import_graph(model, (Sp__GraphDef *)message, tags);
  if (message->descriptor == &sp__meta_graph_def__descriptor)
    return import_lone_meta_graph(model, (Sp__MetaGraphDef *)message, tags);
  return import_saved_model(model, (Sp__SavedModel *)message, tags);
}

static sp_status *load(sp_model *model, const char *path, const sp_model_options *options) {
  const char *tags = options->tags;
  sp_path_map map;
  SP_TRY(
      sp_path_map_create(options->path_mappings, options->path_mapping_count, &model->arena, &map));
  SP_TRY(sp_local_path(&map, (sp_bytes){path, strlen(path)}, &model->arena, &path));
  ProtobufCMessage *message = NULL;
  SP_TRY(sp_locate_model(path, &model->arena, &model->path));
  SP_TRY(decode_file(model, &message));
  return sp_annotate(import_message(model, message, tags), "%s", model->path);
}

sp_status *sp_model_load(const char *path, const sp_model_options *given, sp_model **out) {
  SP_REQUIRE_POINTERS(path && out);
  sp_model_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_model_options"));
  sp_model *model = calloc(1, sizeof *model);
  if (!model) return sp_out_of_memory();
  sp_status *status = load(model, path, &options);
  if (status) sp_model_free(model);
  else *out = model;
  return status;
}

sp_status *sp_model_from_graph_def(const void *bytes, size_t size, sp_model **out) {
  SP_REQUIRE_POINTERS((bytes || !size) && out);
  sp_model *model = calloc(1, sizeof *model);
  if (!model) return sp_out_of_memory();
  ProtobufCMessage *graph;
  sp_status *status = sp_proto_decode(&sp__graph_def__descriptor,
                                      (sp_bytes){size ? bytes : "", size}, &model->arena, &graph);
  if (status) {
    sp_model_free(model);
    return sp_annotate(status, "reading a binary GraphDef from memory");
  }
  model->path = "the GraphDef in memory";
  model->graph = (Sp__GraphDef *)graph;
  *out = model;
  return NULL;
}

sp_status *sp_add_model_folders(const sp_model *model, sp_arena *arena, sp_path_list *folders) {
  if (!model->folder) return NULL;
  const char *graph = sp_arena_format(arena, "%s/%s", model->folder, sp_base_name(model->path));
  if (!graph) return sp_out_of_memory();
  const char *named = sp_folder_name(graph, arena);
  SP_TRY(sp_real_path(graph, arena, &graph));
  const char *linked = sp_folder_name(graph, arena);
  bool ok = named && linked && SP_PUSH(arena, folders, named) &&
            (!strcmp(named, linked) || SP_PUSH(arena, folders, linked));
  return ok ? NULL : sp_out_of_memory();
}

void sp_model_free(sp_model *model) {
  if (!model) return;
  sp_arena_free(&model->arena);
  free(model);
}
