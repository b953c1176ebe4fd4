#include "check/findings.h"

#include <stdio.h>
#include <string.h>

static const char *or_empty(const char *text) { return text ? text : ""; }

static const char *keep(sp_findings *findings, const char *text) {
  if (!text || !*text) return NULL;
  const char *copy = sp_arena_string(&findings->arena, text, strlen(text));
  findings->out_of_memory |= !copy;
  return copy;
}

static SP_PRINTF(2, 0) char *print(sp_arena *arena, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  int size = vsnprintf(NULL, 0, format, again);
  va_end(again);
  char *text = size < 0 ? NULL : SP_NEW(arena, char, (size_t)size + 1);
  if (text) vsnprintf(text, (size_t)size + 1, format, args);
  return text;
}

sp_found *sp_find_va(sp_findings *findings, const sp_rule *rule, sp_place place, const char *format,
                     va_list args) {
  sp_arena *arena = &findings->arena;
  const char *message = print(arena, format, args);
  const char *key = message ? sp_arena_format(arena, "%s\n%s\n%s", rule->name,
                                              or_empty(place.node ? place.function : place.cluster),
                                              place.node ? place.node : message)
                            : NULL;
  if (key && sp_map_get_name(&findings->seen, key)) return NULL;

  sp_found *found = key ? SP_NEW(arena, sp_found, 1) : NULL;
  if (!found || !sp_map_put_name(&findings->seen, arena, key, found) ||
      !SP_PUSH(arena, &findings->list, found)) {
    findings->out_of_memory = true;
    return NULL;
  }
  *found = (sp_found){rule,
                      {keep(findings, place.node), keep(findings, place.op),
                       keep(findings, place.function), keep(findings, place.cluster)},
                      message,
                      rule->remedy};
  return found;
}

sp_found *sp_find(sp_findings *findings, const sp_rule *rule, sp_place place, const char *format,
                  ...) {
  va_list args;
  va_start(args, format);
  sp_found *found = sp_find_va(findings, rule, place, format, args);
  va_end(args);
  return found;
}

int sp_count_findings(const sp_findings *findings, sp_severity severity) {
  int count = 0;
  for (int i = 0; i < findings->list.count; i++)
    count += findings->list.items[i]->rule->severity == severity;
  return count;
}
