#include "server/json/requests.h"

#include "server/json/cursor.h"
#include "server/json/syntax.h"

typedef struct {
  sp_json_request *request;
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
    if (!sp_json_string_is(key, known[i].name)) continue;
    if (*known[i].value)
      return sp_json_error(&(sp_json_cursor){.body = m->request->body}, key, "Duplicate key: '%s'",
                           known[i].name);
    *known[i].value = value;
    break;
  }
  return NULL;
}

static sp_status *take_signature_name(sp_json_cursor *c, const char **out) {
  const char *value = c->at;
  if (*value != '"')
    return sp_json_value_error(
        c, value, "not formatted correctly. 'signature_name' key must be a string value.");
  sp_bytes name;
  SP_TRY(sp_json_take_string(c, &name));
  *out = sp_arena_string(c->arena, name.data, name.size);
  return *out ? NULL : sp_out_of_memory();
}

sp_status *sp_json_open_request(sp_bytes body, sp_arena *arena, sp_json_request *out) {
  *out = (sp_json_request){.signature_name = "", .body = body};
  members m = {out};
  SP_TRY(sp_json_check_syntax(body, note_member, &m, &out->root));
  sp_json_cursor c = {m.signature_name, body, arena};
  if (*out->root != '{') return sp_json_value_error(&c, out->root, "Is not object");
  return c.at ? take_signature_name(&c, &out->signature_name) : NULL;
}
