#include "pjrt/client/name.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/map.h"
#include "base/words.h"
#include "pjrt/client.h"

enum {
  MOST_NAME_BYTES = 16384,
  MOST_DEVICES = 1024,
  DEFAULT_CACHE_MB = 2048,
  MOST_CACHE_MB = 1 << 30
};

// How many integers the text has between colons, or 0 if it is anything else.
static size_t read_integers(const char *text, int64_t *numbers) {
  for (size_t count = 0;;) {
    char *end;
    errno = 0;
    numbers[count++] = strtoll(text, &end, 10);
    if (end == text || errno || (*end && *end != ':')) return 0;
    if (!*end) return count;
    text = end + 1;
  }
}

static bool read_float(const char *text, float *number) {
  char *end;
  *number = strtof_l(text, &end, sp_c_locale());
  return !*end && strchr("+-.0123456789", *text);
}

sp_status *sp_pjrt_add_option(sp_pjrt_options *options, const char *key, const char *text,
                              sp_arena *arena) {
  int64_t *integers = SP_NEW(arena, int64_t, strlen(text) + 1);
  if (!integers) return sp_out_of_memory();
  // These two options of XLA's GPU plugins can look like one integer.
  size_t count = strcmp(key, "memory_fraction") != 0 ? read_integers(text, integers) : 0;
  bool is_list = count > 1 || (count && !strcmp(key, "visible_devices"));

  sp_pjrt_named_value option = {sizeof option, .name = key, .name_size = strlen(key),
                                .value_size = 1};
  if (!strcasecmp(text, "true") || !strcasecmp(text, "false")) {
    option.type = SP_PJRT_NAMED_VALUE_BOOL;
    option.bool_value = !strcasecmp(text, "true");
  } else if (is_list) {
    option.type = SP_PJRT_NAMED_VALUE_INT64_LIST;
    option.int64_array_value = integers;
    option.value_size = count;
  } else if (count) {
    option.type = SP_PJRT_NAMED_VALUE_INT64;
    option.int64_value = integers[0];
  } else if (read_float(text, &option.float_value)) {
    option.type = SP_PJRT_NAMED_VALUE_FLOAT;
  } else {
    option.type = SP_PJRT_NAMED_VALUE_STRING;
    option.string_value = text;
    option.value_size = strlen(text);
  }
  return SP_PUSH(arena, options, option) ? NULL : sp_out_of_memory();
}

static sp_status *read_count(const char *key, const char *text, int most, int *out) {
  char *end;
  long long number = strtoll(text, &end, 10);
  if (*end || number < 1 || number > most)
    return sp_error(SP_INVALID_ARGUMENT, "%s must be a whole number from 1 to %d, not '%s'", key,
                    most, text);
  *out = (int)number;
  return NULL;
}

static sp_status *read_setting(const char *key, const char *text, sp_arena *arena,
                               sp_pjrt_name *name) {
  if (!strcmp(key, "devices")) return read_count(key, text, MOST_DEVICES, &name->device_count);
  if (!strcmp(key, "cpu_device_count"))
    return sp_error(SP_INVALID_ARGUMENT, "write devices=%s instead of %s", text, key);
  if (!strcmp(key, "cache_mb")) {
    int megabytes = 0;
    SP_TRY(read_count(key, text, MOST_CACHE_MB, &megabytes));
    name->cache_bytes = (int64_t)megabytes << 20;
  } else if (!strcmp(key, "cache")) {
    name->is_cache_off = !strcmp(text, "off");
    name->cache_folder = text;
  } else {
    name->options_text = sp_arena_format(arena, "%s,%s=%s", name->options_text, key, text);
    if (!name->options_text) return sp_out_of_memory();
    return sp_pjrt_add_option(&name->options, key, text, arena);
  }
  return NULL;
}

static sp_status *parse(char *rest, sp_arena *arena, sp_pjrt_name *name) {
  static const char prefix[] = "pjrt:";
  const char *first = strsep(&rest, ",");
  if (sp_starts_with(first, prefix) && first[strlen(prefix)]) {
    const char *path = first + strlen(prefix);
    name->path = strchr(path, '/') ? path : sp_arena_format(arena, "./%s", path);
    if (!name->path) return sp_out_of_memory();
  } else if (strcmp(first, "cuda") != 0) {
    return sp_error(SP_INVALID_ARGUMENT, "a PJRT engine is cuda or pjrt:PLUGIN.so");
  }

  sp_map seen = {0};
  while (rest) {
    char *key = strsep(&rest, ","), *equals = strchr(key, '=');
    if (!equals || equals == key || !equals[1])
      return sp_error(SP_INVALID_ARGUMENT, "expected KEY=VALUE after a comma, not '%s'", key);
    *equals = '\0';
    if (sp_map_get_name(&seen, key)) return sp_error(SP_INVALID_ARGUMENT, "%s is given twice", key);
    if (!sp_map_put_name(&seen, arena, key, key)) return sp_out_of_memory();
    SP_TRY(read_setting(key, equals + 1, arena, name));
  }
  return NULL;
}

sp_status *sp_pjrt_parse_name(const char *engine, sp_arena *arena, sp_pjrt_name *out) {
  if (strlen(engine) > MOST_NAME_BYTES)
    return sp_error(SP_INVALID_ARGUMENT, "an engine's name has at most %d bytes", MOST_NAME_BYTES);
  *out = (sp_pjrt_name){.cache_bytes = (int64_t)DEFAULT_CACHE_MB << 20, .options_text = ""};
  char *copy = sp_arena_string(arena, engine, strlen(engine));
  if (!copy) return sp_out_of_memory();
  return sp_annotate(parse(copy, arena, out), "engine '%s'", engine);
}

sp_status *sp_pjrt_check_name(const char *engine) {
  sp_arena scratch = {0};
  sp_pjrt_name name;
  sp_status *status = sp_pjrt_parse_name(engine, &scratch, &name);
  sp_arena_free(&scratch);
  return status;
}
