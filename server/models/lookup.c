// Answers the fronts' questions about models, in TensorFlow Serving's words.
#include <inttypes.h>
#include <string.h>

#include "cli/common/text.h"
#include "models/state.h"
#include "server/proto/get_model_metadata.pb-c.h"
#include "server/proto/get_model_status.pb-c.h"

// For "%.*s". A client's name may be of any length, and an error need not repeat it all.
enum { MOST_QUOTED_BYTES = 1024 };
#define QUOTE(bytes)                                                                               \
  (int)((bytes).size < MOST_QUOTED_BYTES ? (bytes).size : MOST_QUOTED_BYTES),                      \
      (bytes).size ? (bytes).data : ""

// Turns a label into a number.
static sp_status *resolve_label(const sv_entry *entry, sv_model_spec *spec) {
  if (spec->has_number || !spec->label.size) return NULL;
  const sv_label *label = entry ? sv_find_label(entry, spec->label) : NULL;
  if (!label)
    return sp_error(SP_INVALID_ARGUMENT, "Unrecognized servable version label: %.*s",
                    QUOTE(spec->label));
  spec->has_number = true;
  spec->number = label->number;
  return NULL;
}

static sp_status *find_version(const sv_registry *registry, sv_model_spec spec, sv_version **out) {
  const sv_entry *entry = sv_find_entry(registry, spec.name);
  SP_TRY(resolve_label(entry, &spec));
  const sv_slot *slot = NULL;
  if (entry) slot = spec.has_number ? sv_find_slot(entry, spec.number) : entry->latest_serving;
  if (slot && slot->serving) {
    *out = sv_version_retain(slot->serving->version);
    return NULL;
  }
  if (!spec.has_number)
    return sp_error(SP_NOT_FOUND, "Servable not found for request: Latest(%.*s)", QUOTE(spec.name));
  return sp_error(SP_NOT_FOUND, "Servable not found for request: Specific(%.*s, %" PRId64 ")",
                  QUOTE(spec.name), spec.number);
}

sp_status *sv_find_version(sv_service *service, const sv_model_spec *spec, sv_version **out) {
  if (!spec->name.size) return sp_error(SP_INVALID_ARGUMENT, "ModelSpec has no name specified.");
  sv_registry *registry = &service->models->registry;
  pthread_mutex_lock(&registry->lock);
  sp_status *status = find_version(registry, *spec, out);
  pthread_mutex_unlock(&registry->lock);
  return status;
}

bool sv_is_ready(sv_service *service) {
  return atomic_load(&service->models->has_started) && !sp_is_cancelled(&service->models->stopping);
}

// ---- Status ----

// Clients refuse a whole message over one string that is not UTF-8, as a path need not be. NULL
// when memory runs out.
static char *copy_as_utf8(const char *text, sp_arena *arena) {
  size_t size = strlen(text);
  char *copy = sp_arena_alloc(arena, size + 1, ESCAPED_MAX_BYTES), *end = copy;
  for (size_t done = 0; copy && done < size; end += strlen(end))
    done += escape_character(text + done, size - done, end);
  return copy;
}

static Sv__ModelVersionStatus__State state_of(const sv_slot *slot) {
  if (slot->serving) return SV__MODEL_VERSION_STATUS__STATE__AVAILABLE;
  if (slot->is_loading) return SV__MODEL_VERSION_STATUS__STATE__LOADING;
  if (slot->unloading) return SV__MODEL_VERSION_STATUS__STATE__UNLOADING;
  if (slot->was_tried) return SV__MODEL_VERSION_STATUS__STATE__END;
  return SV__MODEL_VERSION_STATUS__STATE__START;
}

// NULL when memory runs out.
static Sv__ModelVersionStatus *describe_slot(const sv_slot *slot, sp_arena *arena) {
  Sv__ModelVersionStatus *version = SP_NEW(arena, Sv__ModelVersionStatus, 1);
  Sv__StatusProto *health = SP_NEW(arena, Sv__StatusProto, 1);
  if (!version || !health) return NULL;
  const sp_status *failure = slot->is_loading ? NULL : slot->failure;
  sv__status_proto__init(health);
  health->error_code = sp_status_code(failure);
  health->error_message = copy_as_utf8(sp_status_message(failure), arena);
  sv__model_version_status__init(version);
  version->version = slot->number;
  version->state = state_of(slot);
  version->status = health;
  return health->error_message ? version : NULL;
}

static sp_status *describe_slots(void *const *slots, size_t count, sp_arena *arena,
                                 ProtobufCMessage **out) {
  Sv__GetModelStatusResponse *response = SP_NEW(arena, Sv__GetModelStatusResponse, 1);
  Sv__ModelVersionStatus **versions = SP_NEW(arena, Sv__ModelVersionStatus *, count);
  if (!response || !versions) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    versions[i] = describe_slot(slots[i], arena);
    if (!versions[i]) return sp_out_of_memory();
  }
  sv__get_model_status_response__init(response);
  response->n_model_version_status = count;
  response->model_version_status = versions;
  *out = &response->base;
  return NULL;
}

static sp_status *describe_model(const sv_registry *registry, sv_model_spec spec, sp_arena *arena,
                                 ProtobufCMessage **out) {
  const sv_entry *entry = sv_find_entry(registry, spec.name);
  SP_TRY(resolve_label(entry, &spec));
  if (!spec.has_number) {
    if (entry && entry->slots.count)
      return describe_slots(entry->slots.items, entry->slots.count, arena, out);
    return sp_error(SP_NOT_FOUND, "Could not find any versions of model %.*s", QUOTE(spec.name));
  }
  void *slot = entry ? sv_find_slot(entry, spec.number) : NULL;
  if (slot) return describe_slots(&slot, 1, arena, out);
  return sp_error(SP_NOT_FOUND, "Could not find version %" PRId64 " of model %.*s", spec.number,
                  QUOTE(spec.name));
}

sp_status *sv_model_status(sv_service *service, const sv_model_spec *spec, sp_arena *arena,
                           ProtobufCMessage **out) {
  sv_registry *registry = &service->models->registry;
  pthread_mutex_lock(&registry->lock);
  sp_status *status = describe_model(registry, *spec, arena, out);
  pthread_mutex_unlock(&registry->lock);
  return status;
}

// ---- Metadata ----

typedef struct {
  Sv__GetModelMetadataResponse response;
  Sv__ModelSpec spec;
  Sv__Int64Value number;
  Sv__GetModelMetadataResponse__MetadataEntry entry, *entries[1];
  Sp__Any signatures;
} metadata;

static sp_status *describe_version(const sv_version *version, sp_arena *arena,
                                   ProtobufCMessage **out) {
  sp_bytes signatures = ((const sv_loaded *)sv_version_context(version))->signatures;
  metadata *m = SP_NEW(arena, metadata, 1);
  uint8_t *bytes = sp_arena_copy(arena, signatures.data, signatures.size, 1);
  char *name = copy_as_utf8(sv_version_name(version), arena);
  if (!m || !bytes || !name) return sp_out_of_memory();

  *m = (metadata){SV__GET_MODEL_METADATA_RESPONSE__INIT,
                  SV__MODEL_SPEC__INIT,
                  SV__INT64_VALUE__INIT,
                  SV__GET_MODEL_METADATA_RESPONSE__METADATA_ENTRY__INIT,
                  {&m->entry},
                  SP__ANY__INIT};
  m->number.value = sv_version_number(version);
  m->spec.name = name;
  m->spec.version_choice_case = SV__MODEL_SPEC__VERSION_CHOICE_VERSION;
  m->spec.version = &m->number;
  m->signatures.type_url = "type.googleapis.com/tensorflow.serving.SignatureDefMap";
  m->signatures.value = (ProtobufCBinaryData){signatures.size, bytes};
  m->entry.key = "signature_def";
  m->entry.value = &m->signatures;
  m->response.model_spec = &m->spec;
  m->response.n_metadata = 1;
  m->response.metadata = m->entries;
  *out = &m->response.base;
  return NULL;
}

sp_status *sv_model_metadata(sv_service *service, const sv_model_spec *spec, sp_arena *arena,
                             ProtobufCMessage **out) {
  sv_version *version;
  SP_TRY(sv_find_version(service, spec, &version));
  sp_status *status = describe_version(version, arena, out);
  sv_version_release(version);
  return status;
}
