// Writes an indented JSON document, and takes care of its commas.
#pragma once

#include "base/json/values.h"

// Start with {&text}, and end with sp_text_check. In every call, `key` names a member of an object,
// and is NULL for an element of an array or for the document itself.
typedef struct sp_json {
  sp_text *text;
  int depth;
  int one_line_depth; // From this depth down nothing starts a new line; 0 if everything does.
  bool has_items;
} sp_json;

void sp_json_begin_object(sp_json *json, const char *key);
void sp_json_end_object(sp_json *json);
void sp_json_begin_array(sp_json *json, const char *key);
void sp_json_end_array(sp_json *json);
// Keeps the object or array that has just begun on one line.
void sp_json_one_line(sp_json *json);

// NULL is null. A byte that is not UTF-8 becomes the replacement character.
void sp_json_string(sp_json *json, const char *key, const char *value);
void sp_json_int(sp_json *json, const char *key, int64_t value);
// NaN and the infinities, which JSON lacks, become the strings "NaN", "Infinity" and "-Infinity".
void sp_json_double(sp_json *json, const char *key, double value);
void sp_json_bool(sp_json *json, const char *key, bool value);
void sp_json_null(sp_json *json, const char *key);
// An array on one line. A negative count, like an unknown rank, is null.
void sp_json_ints(sp_json *json, const char *key, const int64_t *values, int count);
