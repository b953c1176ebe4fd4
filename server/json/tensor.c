#include "server/json/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "server/json/numbers.h"

enum { UNKNOWN = -1 };

typedef struct {
  sv_json_cursor *cursor;
  sp_type *type; // Each size is learnt from the first list at its level.
  sp_text *elements;
  size_t element_size;
  bool is_numeric;
  size_t staged_size; // Elements gather here, so that most cost no call.
  char staged[512];
} reader;

const char *sv_json_dtype_name(sp_dtype dtype) {
  switch (dtype) {
  case SP_F16: return "half";
  case SP_F32: return "float";
  case SP_F64: return "double";
  default: return sp_dtype_name(dtype);
  }
}

// ---- Elements ----

static sp_status *type_error(const reader *r) {
  const char *value = r->cursor->at;
  if (r->type->dtype == SP_STRING && *value == '{')
    return sv_json_value_error(r->cursor, value, "not formatted correctly for base64 data");
  return sv_json_value_error(r->cursor, value, "Type: %s is not of expected type: %s",
                             sv_json_kind_name(value), sv_json_dtype_name(r->type->dtype));
}

static sp_status *take_number(reader *r, void *element) {
  sv_json_cursor *c = r->cursor;
  sv_json_fit fit = sv_json_take_number(c, r->type->dtype, element);
  if (fit == SV_JSON_FITS) return NULL;
  return sv_json_value_error(
      c, c->at, "Type: Number is not of expected type: %s (%s)", sv_json_dtype_name(r->type->dtype),
      fit == SV_JSON_OUT_OF_RANGE ? "out of range" : "write it with digits alone");
}

static sp_status *take_other(reader *r, sv_json_kind kind, char *element) {
  sv_json_cursor *c = r->cursor;
  sp_dtype dtype = r->type->dtype;
  if (dtype == SP_BOOL && (kind == SV_JSON_TRUE || kind == SV_JSON_FALSE)) {
    *element = (char)(kind == SV_JSON_TRUE);
    sv_json_skip(c);
    return NULL;
  }
  if (dtype != SP_STRING || (kind != SV_JSON_STRING && !sv_json_is_base64(c->at)))
    return type_error(r);
  sp_bytes bytes;
  SP_TRY(sv_json_take_bytes(c, &bytes));
  memcpy(element, &bytes, sizeof bytes);
  return NULL;
}

static void flush(reader *r) {
  sp_text_append(r->elements, r->staged, r->staged_size);
  r->staged_size = 0;
}

static inline sp_status *take_element(reader *r) {
  sv_json_kind kind = sv_json_kind_at(r->cursor->at);
  if (kind == SV_JSON_LIST)
    return sv_json_error(r->cursor, r->cursor->at,
                         "Encountered list at unexpected level: %d expected < %d", r->type->rank,
                         r->type->rank);
  if (sizeof r->staged - r->staged_size < sizeof(sp_bytes)) flush(r);
  char *element = r->staged + r->staged_size;
  r->staged_size += r->element_size;
  if (kind == SV_JSON_NUMBER && r->is_numeric) return take_number(r, element);
  return take_other(r, kind, element);
}

// ---- Lists ----

static sp_status *take_list(reader *r, int level) {
  sv_json_cursor *c = r->cursor;
  const char *list = c->at;
  if (*list != '[')
    return sv_json_value_error(
        c, list, "found at incorrect level: %d in the JSON DOM. Expected at level: %d", level + 1,
        r->type->rank);
  bool is_innermost = level + 1 == r->type->rank;
  int64_t count = 0, *size = &r->type->dims[level];
  for (bool more = sv_json_enter(c); more; more = sv_json_next(c), count++)
    SP_TRY(is_innermost ? take_element(r) : take_list(r, level + 1));
  if (*size == UNKNOWN) *size = count;
  if (count == *size) return NULL;
  return sv_json_error(c, list,
                       "Encountered list at unexpected size: %" PRId64
                       " at level: %d expected size: %" PRId64,
                       count, level, *size);
}

static sp_status *find_rank(const sv_json_cursor *c, sp_type *type) {
  type->rank = 0;
  for (const char *at = c->at; *at == '['; at = sv_json_skip_space(at + 1)) {
    if (type->rank == SP_MAX_RANK)
      return sv_json_error(c, at, "A tensor may have at most %d dimensions", SP_MAX_RANK);
    type->dims[type->rank++] = UNKNOWN;
  }
  return NULL;
}

sp_status *sv_json_take_elements(sv_json_cursor *c, sp_type *type, sp_text *elements) {
  if (!sp_dtype_in(type->dtype, SP_REALS | SP_BOOLS | SP_STRINGS))
    return sp_error(SP_UNIMPLEMENTED, "Conversion of JSON Value to type: %s",
                    sv_json_dtype_name(type->dtype));
  SP_TRY(find_rank(c, type));
  reader r; // An initialiser would clear the staging area, once for every instance.
  r.cursor = c;
  r.type = type;
  r.elements = elements;
  r.element_size = sp_dtype_size(type->dtype);
  r.is_numeric = sp_dtype_in(type->dtype, SP_REALS);
  r.staged_size = 0;
  SP_TRY(type->rank ? take_list(&r, 0) : take_element(&r));
  flush(&r);
  return sp_text_check(elements);
}

sp_status *sv_json_make_tensor(const sp_type *type, sp_text *elements, sp_tensor **out) {
  if (type->dtype == SP_STRING)
    return sp_tensor_copy_from(type->dtype, type->rank, type->dims, elements->data, out);
  SP_TRY(sp_tensor_borrow(type->dtype, type->rank, type->dims, elements->data, sp_memory_free,
                          elements->data, out));
  *elements = (sp_text){0};
  return NULL;
}
