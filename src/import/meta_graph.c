#include "import/meta_graph.h"

#include <string.h>

#include "import/signatures.h"
#include "io/file.h"
#include "io/path.h"
#include "proto/decode.h"

// An op to run may be given as one of its tensors.
static sp_status *set_node_name(sp_model *model, const char *name, const char **out) {
  *out = sp_arena_string(&model->arena, name, strcspn(name, ":"));
  return *out ? NULL : sp_out_of_memory();
}

sp_status *sp_import_meta_graph(sp_model *model, const Sp__MetaGraphDef *meta) {
  if (!meta->graph_def) return sp_error(SP_DATA_LOSS, "the meta graph has no graph");
  model->meta = meta;
  model->graph = meta->graph_def;
  const Sp__SaverDef *saver = meta->saver_def;
  if (saver && *saver->filename_tensor_name && *saver->restore_op_name) {
    model->saver_prefix_tensor = saver->filename_tensor_name;
    SP_TRY(set_node_name(model, saver->restore_op_name, &model->restore_op));
    if (*saver->save_tensor_name)
      SP_TRY(set_node_name(model, saver->save_tensor_name, &model->save_op));
  }
  return sp_import_signatures(model, meta);
}

static const Sp__CollectionDef *find_collection(const Sp__MetaGraphDef *meta, const char *name) {
  for (size_t i = meta->n_collection_def; i-- > 0;)
    if (!strcmp(meta->collection_def[i]->key, name)) return meta->collection_def[i]->value;
  return NULL;
}

// ---- The init op ----

static const Sp__SignatureDef *find_init_signature(const Sp__MetaGraphDef *meta) {
  for (size_t i = meta->n_signature_def; i-- > 0;)
    if (!strcmp(meta->signature_def[i]->key, SP_INIT_OP_SIGNATURE))
      return meta->signature_def[i]->value;
  return NULL;
}

static sp_status *import_init_op(sp_model *model, const Sp__MetaGraphDef *meta) {
  const Sp__SignatureDef *signature = find_init_signature(meta);
  const Sp__CollectionDef *collection = find_collection(meta, "saved_model_main_op");
  if (!collection) collection = find_collection(meta, "legacy_init_op");
  if (!signature && !collection) return NULL;

  const char *name = "";
  if (signature) {
    if (signature->n_outputs == 1) name = sp_tensor_info_name(signature->outputs[0]->value);
  } else if (collection->kind_case == SP__COLLECTION_DEF__KIND_NODE_LIST) {
    if (collection->node_list->n_value == 1) name = collection->node_list->value[0];
  }
  if (!*name) return sp_error(SP_INVALID_ARGUMENT, "the SavedModel's init op must be one node");
  return set_node_name(model, name, &model->init_op);
}

// ---- Assets ----

static sp_status *import_asset(const Sp__AssetFileDef *def, const char *folder, sp_arena *arena,
                               sp_asset *out) {
  if (!sp_stays_in_folder(def->filename))
    return sp_error(SP_INVALID_ARGUMENT, "the asset '%s' lies outside the model's assets folder",
                    def->filename);
  out->tensor = sp_tensor_info_name(def->tensor_info);
  if (!*out->tensor)
    return sp_error(SP_INVALID_ARGUMENT, "the asset '%s' names no tensor", def->filename);
  out->path = sp_arena_format(arena, "%s/assets/%s", folder, def->filename);
  return out->path ? NULL : sp_out_of_memory();
}

// TF1 keeps serialised AssetFileDefs in a collection.
static sp_status *decode_old_assets(const Sp__MetaGraphDef *meta, sp_arena *arena,
                                    Sp__AssetFileDef ***defs, size_t *count) {
  const Sp__CollectionDef *collection = find_collection(meta, "saved_model_assets");
  if (!collection || collection->kind_case != SP__COLLECTION_DEF__KIND_ANY_LIST) return NULL;
  *count = collection->any_list->n_value;
  *defs = SP_NEW(arena, Sp__AssetFileDef *, *count);
  if (!*defs) return sp_out_of_memory();
  for (size_t i = 0; i < *count; i++) {
    sp_bytes bytes = sp_proto_bytes(collection->any_list->value[i]->value);
    SP_TRY(sp_annotate(sp_proto_decode(&sp__asset_file_def__descriptor, bytes, arena, *defs + i),
                       "asset %zu", i));
  }
  return NULL;
}

static sp_status *import_assets(sp_model *model, const Sp__MetaGraphDef *meta, const char *folder) {
  Sp__AssetFileDef **defs = meta->asset_file_def;
  size_t count = meta->n_asset_file_def;
  if (!count) SP_TRY(decode_old_assets(meta, &model->arena, &defs, &count));
  if (!count) return NULL;
  sp_asset *assets = SP_NEW(&model->arena, sp_asset, count);
  if (!assets) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++)
    SP_TRY(import_asset(defs[i], folder, &model->arena, &assets[i]));
  model->assets = assets;
  model->asset_count = (int)count;
  return NULL;
}

// ---- Variables ----

// A model without variables may still have a saver, and then it has no checkpoint.
static sp_status *import_variables(sp_model *model, const char *folder) {
  const char *prefix = sp_arena_format(&model->arena, "%s/variables/variables", folder);
  const char *index = sp_arena_format(&model->arena, "%s/variables/variables.index", folder);
  if (!prefix || !index) return sp_out_of_memory();
  if (model->restore_op && sp_may_be_file(index)) model->variables_prefix = prefix;
  return NULL;
}

sp_status *sp_import_loading_steps(sp_model *model, const Sp__MetaGraphDef *meta,
                                   const char *folder) {
  SP_TRY(import_variables(model, folder));
  SP_TRY(import_init_op(model, meta));
  return import_assets(model, meta, folder);
}
