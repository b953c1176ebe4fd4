#include "server/json/requests.h"

#include "server/json/cursor.h"
#include "server/json/syntax.h"

typedef struct {
  sv_json_request *request;
  const char *signature_name;
} members;

static sp_status *note_member(void *context, const char *key, const char *value) {
  members *m = context;
  const struct {
    const char *name, **value;
  } known[] = {{"instances", &m->request->instances},
               {"inputs", &m->request->inputs},
               {"signature_name", &m->signature_name},
               {"examples", &m->request->examples},
               {"context", &m->request->context}};
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (!sv_json_string_is(key, known[i].name)) continue;
    if (*known[i].value)
      return sv_json_error(&(sv_json_cursor){.body = m->request->body}, key, "Duplicate key: '%s'",
                           known[i].name);
    *known[i].value = value;
    break;
  }
  return NULL;
}

static sp_status *take_signature_name(sv_json_cursor *c, sp_bytes *out) {
  const char *value = c->at;
  if (*value != '"')
    return sv_json_value_error(
        c, value, "not formatted correctly. 'signature_name' key must be a string value.");
  SP_TRY(sv_json_take_string(c, out));
  out->data = sp_arena_string(c->arena, out->data, out->size);
  return out->data ? NULL : sp_out_of_memory();
}

sp_status *sv_json_open_request(sp_bytes body, sp_arena *arena, sv_json_request *out) {
  *out = (sv_json_request){.signature_name = {"", 0}, .body = body};
  members m = {out};
  SP_TRY(sv_json_check_syntax(body, note_member, &m, &out->root));
  sv_json_cursor c = {m.signature_name, body, arena};
  if (*out->root != '{') return sv_json_value_error(&c, out->root, "Is not object");
  return c.at ? take_signature_name(&c, &out->signature_name) : NULL;
}
