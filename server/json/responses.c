#include "server/json/responses.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/quote.h"
#include "server/default_limits.h"
#include "server/json/tensor.h"
#include "server/json/writer.h"
#include "tensor/tensor.h"

// ---- Tensors ----

typedef struct {
  const sp_tensor *tensor;
  bool is_bytes;
  int64_t next; // The element to write.
} source;

// JSON has no other way to hold what is not UTF-8.
static void put_text_or_bytes(sp_text *out, sp_bytes string, bool is_bytes) {
  if (!is_bytes && sp_is_utf8(string)) {
    sp_json_put_string(out, string);
    return;
  }
  sp_json_put(out, "{\"b64\":");
  sv_json_put_base64(out, string);
  sp_json_put(out, "}");
}

static void put_element(sp_text *out, source *from) {
  const sp_tensor *tensor = from->tensor;
  int64_t i = from->next++;
  switch (tensor->type.dtype) {
  case SP_F32: sp_json_put_float(out, ((const float *)tensor->data)[i]); break;
  case SP_F64: sp_json_put_double(out, ((const double *)tensor->data)[i]); break;
  case SP_F16:
  case SP_BF16: sp_json_put_float(out, (float)sp_tensor_real(tensor, i)); break;
  case SP_U64: sp_json_put_unsigned(out, ((const uint64_t *)tensor->data)[i]); break;
  case SP_BOOL: sp_json_put(out, sp_tensor_int(tensor, i) ? "true" : "false"); break;
  case SP_STRING:
    put_text_or_bytes(out, ((const sp_bytes *)tensor->data)[i], from->is_bytes);
    break;
  default: sp_json_put_int(out, sp_tensor_int(tensor, i));
  }
}

static void put_lists(sp_text *out, source *from, int axis) {
  const sp_type *type = &from->tensor->type;
  if (axis == type->rank) {
    put_element(out, from);
    return;
  }
  sp_json_put(out, "[");
  if (type->dtype == SP_F32 && axis == type->rank - 1) {
    const float *values = from->tensor->data;
    sv_json_put_floats(out, values + from->next, (size_t)type->dims[axis]);
    from->next += type->dims[axis];
  } else {
    for (int64_t i = 0; i < type->dims[axis]; i++) {
      if (i) sp_json_put(out, ",");
      put_lists(out, from, axis + 1);
    }
  }
  sp_json_put(out, "]");
}

// ---- Predictions ----

static bool names_bytes(sp_bytes name) {
  sp_bytes suffix = sp_bytes_of("_bytes");
  return name.size >= suffix.size &&
         sp_bytes_equal((sp_bytes){name.data + name.size - suffix.size, suffix.size}, suffix);
}

// Writes the outputs whole if `axis` is 0, and one row of each if it is 1. A lone one has no name.
static void put_outputs(sp_text *out, const sv_call *call, int axis, int64_t row) {
  size_t count = call->output_count;
  for (size_t i = 0; i < count; i++) {
    sp_bytes name = call->outputs[i].name;
    const sp_tensor *tensor = call->outputs[i].tensor;
    if (count > 1) {
      sp_json_put(out, i ? "," : "{");
      sp_json_put_string(out, name);
      sp_json_put(out, ":");
    }
    source from = {tensor, names_bytes(name),
                   row * sp_type_span(&tensor->type, axis, tensor->type.rank)};
    put_lists(out, &from, axis);
  }
  if (count > 1) sp_json_put(out, "}");
}

static sp_status *check_writable(sp_bytes name, const sp_type *type) {
  if (!sp_dtype_in(type->dtype, SP_REALS | SP_BOOLS | SP_STRINGS))
    return sp_error(SP_INVALID_ARGUMENT,
                    "Failed to write JSON value for tensor type: %s (output '%.*s')",
                    sv_json_dtype_name(type->dtype), SV_JSON_QUOTED(name));
  // A tensor without elements takes no memory, however much text its lists would be.
  int64_t lists = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    if (!type->dims[axis] && lists > SV_MAX_JSON_EMPTY_LISTS)
      return sp_error(SP_INVALID_ARGUMENT, "Tensor name: %.*s is %s: more than %d empty lists",
                      SV_JSON_QUOTED(name), sp_type_text(type).text, SV_MAX_JSON_EMPTY_LISTS);
    lists = sp_saturating_mul(lists, type->dims[axis]);
  }
  return NULL;
}

static sp_status *check_batch(sp_bytes name, const sp_type *type, const sp_type *first) {
  if (!type->rank)
    return sp_error(SP_INVALID_ARGUMENT,
                    "Tensor name: %.*s has no shape information (send 'inputs', not 'instances')",
                    SV_JSON_QUOTED(name));
  if (type->dims[0] == first->dims[0]) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "Tensor name: %.*s has inconsistent batch size: %" PRId64 " expecting: %" PRId64
                  " (send 'inputs', not 'instances')",
                  SV_JSON_QUOTED(name), type->dims[0], first->dims[0]);
}

static sp_status *check_outputs(const sv_call *call, sv_json_form form) {
  if (!call->output_count)
    return sp_error(SP_INVALID_ARGUMENT, "Cannot convert empty tensor map to JSON");
  for (size_t i = 0; i < call->output_count; i++) {
    const sv_named_tensor *output = &call->outputs[i];
    if (form == SV_JSON_ROWS)
      SP_TRY(check_batch(output->name, &output->tensor->type, &call->outputs->tensor->type));
    SP_TRY(check_writable(output->name, &output->tensor->type));
  }
  return NULL;
}

static void put_rows(sp_text *out, const sv_call *call) {
  sp_json_put(out, "{\"predictions\":[");
  for (int64_t row = 0; row < call->outputs->tensor->type.dims[0]; row++) {
    if (row) sp_json_put(out, ",");
    put_outputs(out, call, 1, row);
  }
  sp_json_put(out, "]}");
}

static void put_columns(sp_text *out, const sv_call *call) {
  sp_json_put(out, "{\"outputs\":");
  put_outputs(out, call, 0, 0);
  sp_json_put(out, "}");
}

// ---- Classifications and regressions ----

static void put_class(sp_text *out, const sp_tensor *labels, const sp_tensor *scores, int64_t i) {
  sp_json_put(out, "[");
  put_text_or_bytes(out, labels ? ((const sp_bytes *)labels->data)[i] : sp_bytes_of(""), false);
  sp_json_put(out, ",");
  sp_json_put_float(out, scores ? ((const float *)scores->data)[i] : 0);
  sp_json_put(out, "]");
}

static void put_classes(sp_text *out, const sp_tensor *labels, const sp_tensor *scores) {
  const int64_t *dims = sp_tensor_dims(labels ? labels : scores);
  sp_json_put(out, "{\"results\":[");
  for (int64_t example = 0; example < dims[0]; example++) {
    sp_json_put(out, example ? ",[" : "[");
    for (int64_t i = 0; i < dims[1]; i++) {
      if (i) sp_json_put(out, ",");
      put_class(out, labels, scores, example * dims[1] + i);
    }
    sp_json_put(out, "]");
  }
  sp_json_put(out, "]}");
}

static void put_regressions(sp_text *out, const float *values, size_t count) {
  sp_json_put(out, "{\"results\":[");
  sv_json_put_floats(out, values, count);
  sp_json_put(out, "]}");
}

// ---- Bodies ----

sp_status *sv_json_write_outcome(sp_text *out, const sv_call *call, sv_json_form form) {
  if (call->method == SV_PREDICT) SP_TRY(check_outputs(call, form));
  if (call->method == SV_CLASSIFY) put_classes(out, call->classes, call->scores);
  else if (call->method == SV_REGRESS) put_regressions(out, call->values, call->example_count);
  else if (form == SV_JSON_ROWS) put_rows(out, call);
  else put_columns(out, call);
  return sp_text_check(out);
}

void sv_json_write_error(sp_text *out, const char *message) {
  sp_json_put(out, "{\"error\":");
  sp_json_put_string(out, sp_bytes_of(message));
  sp_json_put(out, "}");
}
