#include "import/signatures.h"

#include <stdlib.h>
#include <string.h>

#include "base/arguments.h"
#include "base/text.h"
#include "graph/tensor_proto.h"

enum { MAX_LISTED_SIGNATURES = 32 };

// A map's key, and the index of its entry.
typedef struct {
  const char *key;
  size_t index;
} map_key;

static int compare_keys(const void *left, const void *right) {
  const map_key *a = left, *b = right;
  int order = strcmp(a->key, b->key);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

// Sorts, keeps the last entry of each key, and returns how many are left.
static size_t sort_keys(map_key *keys, size_t count) {
  qsort(keys, count, sizeof *keys, compare_keys);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++)
    if (i + 1 == count || strcmp(keys[i].key, keys[i + 1].key) != 0) keys[kept++] = keys[i];
  return kept;
}

const char *sp_tensor_info_name(const Sp__TensorInfo *info) {
  return info && info->encoding_case == SP__TENSOR_INFO__ENCODING_NAME ? info->name : "";
}

// A type or shape that softpod cannot hold becomes unknown, since the tensor may never be used.
static sp_status *import_spec(Sp__DataType dtype, const Sp__TensorShapeProto *shape,
                              sp_arena *arena, sp_tensor_spec *out) {
  *out = (sp_tensor_spec){SP_NO_DTYPE, -1};
  sp_status_free(sp_dtype_from_proto(dtype, &out->dtype));
  sp_shape known;
  sp_status *flaw = shape ? sp_shape_from_proto(shape, &known) : NULL;
  bool is_known = shape && !flaw && known.rank >= 0;
  sp_status_free(flaw);
  if (!is_known) return NULL;
  out->rank = known.rank;
  out->dims = sp_arena_copy(arena, known.dims, (size_t)known.rank, sizeof *known.dims);
  return out->dims ? NULL : sp_out_of_memory();
}

// *count is that of the entries, and becomes that of the distinct keys.
static sp_status *list_tensors(Sp__SignatureDef__TensorEntry *const *entries, sp_arena *arena,
                               size_t *count, const char *const **out_keys,
                               const char *const **out_tensors, const sp_tensor_spec **out_specs) {
  map_key *sorted = SP_NEW(arena, map_key, *count);
  const char **keys = SP_NEW(arena, const char *, *count);
  const char **tensors = SP_NEW(arena, const char *, *count);
  sp_tensor_spec *specs = SP_NEW(arena, sp_tensor_spec, *count);
  if (!sorted || !keys || !tensors || !specs) return sp_out_of_memory();
  for (size_t i = 0; i < *count; i++) sorted[i] = (map_key){entries[i]->key, i};
  *count = sort_keys(sorted, *count);
  for (size_t i = 0; i < *count; i++) {
    keys[i] = sorted[i].key;
    const Sp__TensorInfo *info = entries[sorted[i].index]->value;
    tensors[i] = sp_tensor_info_name(info);
    specs[i] = (sp_tensor_spec){SP_NO_DTYPE, -1};
    if (info) SP_TRY(import_spec(info->dtype, info->tensor_shape, arena, &specs[i]));
  }
  *out_keys = keys;
  *out_tensors = tensors;
  *out_specs = specs;
  return NULL;
}

static sp_status *import_signature(const Sp__MetaGraphDef__SignatureEntry *entry, sp_arena *arena,
                                   sp_signature *out) {
  const Sp__SignatureDef *def = entry->value;
  *out = (sp_signature){
      .name = entry->key, .input_count = def->n_inputs, .output_count = def->n_outputs};
  SP_TRY(list_tensors(def->inputs, arena, &out->input_count, &out->input_keys, &out->input_tensors,
                      &out->input_specs));
  return list_tensors(def->outputs, arena, &out->output_count, &out->output_keys,
                      &out->output_tensors, &out->output_specs);
}

sp_status *sp_import_signatures(sp_model *model, const Sp__MetaGraphDef *meta) {
  map_key *names = SP_NEW(&model->arena, map_key, meta->n_signature_def);
  sp_signature *signatures = SP_NEW(&model->arena, sp_signature, meta->n_signature_def);
  if (!names || !signatures) return sp_out_of_memory();
  size_t count = 0;
  for (size_t i = 0; i < meta->n_signature_def; i++) {
    const char *name = meta->signature_def[i]->key;
    if (strcmp(name, SP_INIT_OP_SIGNATURE) != 0 && strcmp(name, SP_TRAIN_OP_SIGNATURE) != 0)
      names[count++] = (map_key){name, i};
  }
  count = sort_keys(names, count);
  for (size_t i = 0; i < count; i++)
    SP_TRY(import_signature(meta->signature_def[names[i].index], &model->arena, &signatures[i]));
  model->signatures = signatures;
  model->signature_count = (int)count;
  return NULL;
}

size_t sp_model_signature_count(const sp_model *model) { return (size_t)model->signature_count; }

const sp_signature *sp_model_signature(const sp_model *model, size_t index) {
  return index < sp_model_signature_count(model) ? &model->signatures[index] : NULL;
}

static sp_status *check_dense(const sp_signature *signature, const char *const *keys,
                              const char *const *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!*tensors[i])
      return sp_error(SP_UNIMPLEMENTED,
                      "'%s' of signature '%s' is not a dense tensor; feed or fetch its parts by "
                      "their names in the graph",
                      keys[i], signature->name);
  return NULL;
}

static sp_status *no_signature_error(const sp_model *model, const char *name) {
  int count = model->signature_count;
  sp_text text = {0};
  sp_text_format(&text, "%s has no signature '%s'; it has %s", model->path, name,
                 count ? "" : "none, so name its tensors directly");
  for (int i = 0; i < count && i < MAX_LISTED_SIGNATURES; i++)
    sp_text_format(&text, "%s'%s'", i ? ", " : "", model->signatures[i].name);
  if (count > MAX_LISTED_SIGNATURES)
    sp_text_format(&text, " and %d more", count - MAX_LISTED_SIGNATURES);
  return sp_text_to_error(&text, SP_NOT_FOUND);
}

sp_status *sp_model_find_signature(const sp_model *model, const char *name,
                                   const sp_signature **out) {
  SP_REQUIRE_POINTERS(model && name && out);
  for (int i = 0; i < model->signature_count; i++) {
    const sp_signature *found = &model->signatures[i];
    if (strcmp(found->name, name) != 0) continue;
    SP_TRY(check_dense(found, found->input_keys, found->input_tensors, found->input_count));
    SP_TRY(check_dense(found, found->output_keys, found->output_tensors, found->output_count));
    *out = found;
    return NULL;
  }
  return no_signature_error(model, name);
}
