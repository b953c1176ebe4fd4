#include "scheduling/defaults.h"

#include "graph/tensor_proto.h"
#include "proto/decode.h"
#include "scheduling/keys.h"
#include "server/proto/get_model_metadata.pb-c.h"

static sp_status *read_signature(const Sv__SignatureDef *saved, sp_arena *arena, sv_plans *plans) {
  sv_keys keys = sv_inputs_of(plans->whole->signature);
  plans->defaults = SP_NEW(arena, sp_tensor *, keys.count);
  if (!plans->defaults) return sp_out_of_memory();
  for (size_t i = 0; i < saved->n_defaults; i++) {
    const Sv__SignatureDef__DefaultEntry *entry = saved->defaults[i];
    size_t index = sv_find_key(keys, sp_bytes_of(entry->key));
    if (index == keys.count || !entry->value) continue;
    SP_TRY(sp_annotate(sp_tensor_from_proto(entry->value, &plans->defaults[index]),
                       "the default of input '%s'", entry->key));
    if (!sp_arena_hold_tensor(arena, plans->defaults[index])) return sp_out_of_memory();
  }
  return NULL;
}

static sp_status *read_signatures(sv_version *version, sp_arena *scratch) {
  Sv__SignatureDefMap *map;
  SP_TRY(sp_proto_decode(&sv__signature_def_map__descriptor, version->options.signatures, scratch,
                         &map));
  for (size_t i = 0; i < map->n_signature_def; i++) {
    const Sv__SignatureEntry *entry = map->signature_def[i];
    sv_plans *plans = sp_map_get_name(&version->plans, entry->key);
    if (plans && entry->value && entry->value->n_defaults)
      SP_TRY(sp_annotate(read_signature(entry->value, &version->arena, plans), "signature '%s'",
                         entry->key));
  }
  return NULL;
}

sp_status *sv_read_defaults(sv_version *version) {
  sp_arena scratch = {0};
  sp_status *status = read_signatures(version, &scratch);
  sp_arena_free(&scratch);
  return status;
}

sp_tensor *const *sv_defaults_of(const sv_version *version, const sp_signature *signature) {
  const sv_plans *plans = sp_map_get_name(&version->plans, signature->name);
  return plans->defaults;
}
