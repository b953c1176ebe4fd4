// The inputs of a predict request, by rows or by columns.
#include <inttypes.h>
#include <stdlib.h>

#include "base/words.h"
#include "server/json/requests.h"
#include "server/json/tensor.h"
#include "tensor/tensor.h"

typedef struct {
  sp_bytes name;
  sp_type type; // Of one value.
  sp_text elements;
  int64_t value_count;
  bool has_default;
} input;

typedef struct {
  sv_json_cursor cursor;
  input *inputs; // Sorted by name.
  size_t count;
  input *lone;
} reader;

static int compare_names(const void *key, const void *item) {
  return sp_bytes_order(*(const sp_bytes *)key, ((const input *)item)->name);
}

static input *find_input(const reader *r, sp_bytes name) {
  return bsearch(&name, r->inputs, r->count, sizeof *r->inputs, compare_names);
}

// The first input with fewer values, or NULL. One with a default is in every row or in none.
static const input *find_missing(const reader *r, int64_t value_count) {
  for (const input *in = r->inputs; in < r->inputs + r->count; in++)
    if (in->value_count < value_count && (in->value_count || !in->has_default)) return in;
  return NULL;
}

// The input that needs no name: the only one, or the only one without a default. Else NULL.
static input *find_lone(const reader *r) {
  if (r->count == 1) return r->inputs;
  input *lone = NULL;
  for (input *in = r->inputs; in < r->inputs + r->count; in++) {
    if (in->has_default) continue;
    if (lone) return NULL;
    lone = in;
  }
  return lone;
}

static bool has_names(const char *value) { return *value == '{' && !sv_json_is_base64(value); }

// Consumes `status`, and adds the input's name.
static sp_status *blame(sp_status *status, const input *in) {
  sp_status *named =
      sp_error(sp_status_code(status), "%s (input '%s')", sp_status_message(status), in->name.data);
  sp_status_free(status);
  return named;
}

static sp_status *compare_shapes(const sv_json_cursor *c, const char *value, const sp_type *want,
                                 const sp_type *got) {
  if (sp_same_dims(want, got)) return NULL;
  if (sp_type_elements(want) != sp_type_elements(got))
    return sv_json_error(c, value, "Expecting tensor size: %" PRId64 " but got: %" PRId64,
                         sp_type_elements(want), sp_type_elements(got));
  sp_shape wanted = sp_shape_of(want), given = sp_shape_of(got);
  return sv_json_error(c, value, "Expecting shape %s but got: %s", sp_shape_text(&wanted).text,
                       sp_shape_text(&given).text);
}

// Reads the input's value for row `row`, which is 0 for a column.
static sp_status *take_value(reader *r, input *in, int64_t row) {
  sv_json_cursor *c = &r->cursor;
  const char *value = c->at;
  if (in->value_count < row)
    return sv_json_error(c, value, "'%s' must be in every instance or in none", in->name.data);
  if (in->value_count++ > row) return sv_json_error(c, value, "Duplicate key: '%s'", in->name.data);
  sp_type type = in->type;
  sp_status *status = sv_json_take_elements(c, row ? &type : &in->type, &in->elements);
  if (!status && row) status = compare_shapes(c, value, &in->type, &type);
  return status ? blame(status, in) : NULL;
}

// ---- Rows ----

// Consumes `status`. `key` is NULL for an unnamed input.
static sp_status *row_error(sp_status *status, int64_t row, const sp_bytes *key) {
  sp_bytes name = key ? *key : sp_bytes_of("");
  sp_code code = sp_status_code(status);
  sp_status *outer = sp_error(
      code == SP_UNIMPLEMENTED ? SP_INVALID_ARGUMENT : code,
      "Failed to process element: %" PRId64 "%s%.*s of 'instances' list. Error: %s: %s", row,
      key ? " key: " : "", SV_JSON_QUOTED(name), sp_code_name(code), sp_status_message(status));
  sp_status_free(status);
  return outer;
}

static sp_status *missing_key_error(const reader *r, const char *object, int64_t row) {
  sp_text names = {0};
  for (size_t i = 0; i < r->count; i++)
    sp_text_format(&names, "%s%s", i ? "," : "", r->inputs[i].name.data);
  sp_bytes text = {object, (size_t)(r->cursor.at - object)};
  sp_status *status = sv_json_error(&r->cursor, object,
                                    "Failed to process element: %" PRId64 " of 'instances' list. "
                                    "JSON object: %.*s keys must be equal to: %s",
                                    row, SV_JSON_QUOTED(text), sp_text_string(&names));
  sp_text_free(&names);
  return blame(status, find_missing(r, row + 1));
}

static sp_status *take_named_row(reader *r, int64_t row) {
  sv_json_cursor *c = &r->cursor;
  const char *object = c->at;
  if (!has_names(object))
    return sv_json_error(c, object,
                         "Expecting object but got list at item %" PRId64 " of input list", row);
  for (bool more = sv_json_enter(c); more; more = sv_json_next(c)) {
    const char *member = c->at;
    sp_bytes key;
    SP_TRY(sv_json_take_key(c, &key));
    input *in = find_input(r, key);
    sp_status *status =
        in ? take_value(r, in, row)
           : sv_json_error(c, member, "JSON object: does not have named input: %.*s",
                           SV_JSON_QUOTED(key));
    if (status) return row_error(status, row, &key);
  }
  return find_missing(r, row + 1) ? missing_key_error(r, object, row) : NULL;
}

static sp_status *take_plain_row(reader *r, int64_t row) {
  sv_json_cursor *c = &r->cursor;
  if (!r->lone)
    return sp_error(SP_INVALID_ARGUMENT,
                    "instances is a plain list, but expecting list of objects as multiple input "
                    "tensors required as per tensorinfo_map");
  if (has_names(c->at))
    return sv_json_error(
        c, c->at, "Expecting value/list but got object at item %" PRId64 " of input list", row);
  sp_status *status = take_value(r, r->lone, row);
  return status ? row_error(status, row, NULL) : NULL;
}

static sp_status *add_batch_dimension(input *in) {
  sp_type *type = &in->type;
  if (type->rank == SP_MAX_RANK)
    return blame(sp_error(SP_INVALID_ARGUMENT,
                          "A tensor may have at most %d dimensions, with that of 'instances'",
                          SP_MAX_RANK),
                 in);
  memmove(type->dims + 1, type->dims, (size_t)type->rank++ * sizeof *type->dims);
  type->dims[0] = in->value_count;
  return NULL;
}

static sp_status *take_rows(reader *r, const char *root) {
  sv_json_cursor *c = &r->cursor;
  if (*c->at != '[')
    return sv_json_value_error(c, root, "Expecting 'instances' to be an list/array");
  if (!sv_json_enter(c)) return sv_json_value_error(c, root, "No values in 'instances' array");
  bool are_named = has_names(c->at);
  int64_t row = 0;
  do SP_TRY(are_named ? take_named_row(r, row++) : take_plain_row(r, row++));
  while (sv_json_next(c));
  for (size_t i = 0; i < r->count; i++) SP_TRY(add_batch_dimension(&r->inputs[i]));
  return NULL;
}

// ---- Columns ----

static sp_status *take_columns(reader *r) {
  sv_json_cursor *c = &r->cursor;
  if (!has_names(c->at)) {
    if (r->lone) return take_value(r, r->lone, 0);
    return sp_error(SP_INVALID_ARGUMENT,
                    "inputs is a plain value/list, but expecting an object as multiple input "
                    "tensors required as per tensorinfo_map");
  }
  for (bool more = sv_json_enter(c); more; more = sv_json_next(c)) {
    sp_bytes key;
    SP_TRY(sv_json_take_key(c, &key));
    input *in = find_input(r, key);
    if (in) SP_TRY(take_value(r, in, 0));
    else sv_json_skip(c); // Unlike a row, this object may hold more than the signature needs.
  }
  const input *missing = find_missing(r, 1);
  if (!missing) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "Missing named input: %s in 'inputs' object.",
                  missing->name.data);
}

// ---- Requests ----

static sp_status *take_inputs(reader *r, const sv_json_request *request) {
  if (request->instances && request->inputs)
    return sv_json_value_error(&r->cursor, request->root,
                               "Not formatted correctly expecting only one of 'inputs' or "
                               "'instances' keys to exist");
  r->cursor.at = request->instances ? request->instances : request->inputs;
  if (!r->cursor.at) return sp_error(SP_INVALID_ARGUMENT, "Missing 'inputs' or 'instances' key");
  return request->instances ? take_rows(r, request->root) : take_columns(r);
}

static sp_status *make_tensors(reader *r, sv_call *call) {
  sv_named_tensor *made = SP_NEW(r->cursor.arena, sv_named_tensor, r->count);
  if (!made) return sp_out_of_memory();
  size_t count = 0;
  for (input *in = r->inputs; in < r->inputs + r->count; in++) {
    if (!in->value_count) continue;
    made[count].name = in->name;
    sp_status *status = sv_json_make_tensor(&in->type, &in->elements, &made[count].tensor);
    if (status) {
      while (count--) sp_tensor_release(made[count].tensor);
      return blame(status, in);
    }
    count++;
  }
  call->inputs = made;
  call->input_count = count;
  return NULL;
}

sp_status *sv_json_read_inputs(const sv_json_request *request, const sp_signature *signature,
                               sp_tensor *const *defaults, sp_arena *arena, sv_call *call,
                               sv_json_form *form) {
  if (!signature->input_count)
    return sp_error(SP_INVALID_ARGUMENT, "Failed to get input map for signature: %s",
                    signature->name);
  reader r = {{.body = request->body, .arena = arena},
              SP_NEW(arena, input, signature->input_count),
              signature->input_count};
  if (!r.inputs) return sp_out_of_memory();
  for (size_t i = 0; i < r.count; i++) {
    r.inputs[i].name = sp_bytes_of(signature->input_keys[i]);
    r.inputs[i].type.dtype = signature->input_specs[i].dtype;
    r.inputs[i].has_default = defaults && defaults[i];
  }
  r.lone = find_lone(&r);
  sp_status *status = take_inputs(&r, request);
  if (!status) status = make_tensors(&r, call);
  for (size_t i = 0; i < r.count; i++) sp_text_free(&r.inputs[i].elements);
  *form = request->instances ? SV_JSON_ROWS : SV_JSON_COLUMNS;
  return status;
}
