#include "base/json/writer.h"

#include <math.h>
#include <string.h>

static void put_name(sp_json *json, const char *name) {
  sp_json_put_string(json->text, (sp_bytes){name, strlen(name)});
}

static void break_line(sp_json *json) { sp_text_format(json->text, "\n%*s", 2 * json->depth, ""); }

static void begin_item(sp_json *json, const char *key) {
  if (json->has_items) sp_json_put(json->text, json->one_line_depth ? ", " : ",");
  if (json->depth && !json->one_line_depth) break_line(json);
  json->has_items = true;
  if (!key) return;
  put_name(json, key);
  sp_json_put(json->text, ": ");
}

static void begin(sp_json *json, const char *key, const char *bracket) {
  begin_item(json, key);
  sp_json_put(json->text, bracket);
  json->depth++;
  json->has_items = false;
}

static void end(sp_json *json, const char *bracket) {
  json->depth--;
  if (json->has_items && !json->one_line_depth) break_line(json);
  if (json->depth < json->one_line_depth) json->one_line_depth = 0;
  sp_json_put(json->text, bracket);
  if (!json->depth) sp_json_put(json->text, "\n");
  json->has_items = true;
}

void sp_json_begin_object(sp_json *json, const char *key) { begin(json, key, "{"); }
void sp_json_end_object(sp_json *json) { end(json, "}"); }
void sp_json_begin_array(sp_json *json, const char *key) { begin(json, key, "["); }
void sp_json_end_array(sp_json *json) { end(json, "]"); }

void sp_json_one_line(sp_json *json) {
  if (!json->one_line_depth) json->one_line_depth = json->depth;
}

void sp_json_string(sp_json *json, const char *key, const char *value) {
  begin_item(json, key);
  if (value) put_name(json, value);
  else sp_json_put(json->text, "null");
}

void sp_json_int(sp_json *json, const char *key, int64_t value) {
  begin_item(json, key);
  sp_json_put_int(json->text, value);
}

void sp_json_double(sp_json *json, const char *key, double value) {
  const char *quote = isfinite(value) ? "" : "\"";
  begin_item(json, key);
  sp_json_put(json->text, quote);
  sp_json_put_double(json->text, value);
  sp_json_put(json->text, quote);
}

void sp_json_bool(sp_json *json, const char *key, bool value) {
  begin_item(json, key);
  sp_json_put(json->text, value ? "true" : "false");
}

void sp_json_null(sp_json *json, const char *key) { sp_json_string(json, key, NULL); }

void sp_json_ints(sp_json *json, const char *key, const int64_t *values, int count) {
  if (count < 0) {
    sp_json_null(json, key);
    return;
  }
  sp_json_begin_array(json, key);
  sp_json_one_line(json);
  for (int i = 0; i < count; i++) sp_json_int(json, NULL, values[i]);
  sp_json_end_array(json);
}
