// Ops that fail a step on purpose. As under XLA, they check nothing inside a cluster.
#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "base/text.h"
#include "hostops/tables.h"
#include "lower/call.h"
#include "runtime/host.h"

// ---- Assert ----

enum { MAX_SUMMARIZED = 1000 };

static void append_element(sp_text *text, const sp_tensor *tensor, int64_t index) {
  sp_dtype dtype = tensor->type.dtype;
  if (dtype == SP_STRING) {
    sp_bytes string = ((const sp_bytes *)tensor->data)[index];
    sp_text_append(text, string.data, string.size);
  } else if (dtype == SP_C64) {
    const float *parts = (const float *)tensor->data + 2 * index;
    sp_text_format(text, "(%g,%g)", parts[0], parts[1]);
  } else if (sp_dtype_in(dtype, SP_FLOATS)) {
    sp_text_format(text, "%g", sp_tensor_real(tensor, index));
  } else if (sp_dtype_in(dtype, SP_OBJECTS)) {
    sp_text_format(text, "<%s>", sp_dtype_name(dtype));
  } else {
    sp_text_format(text, dtype == SP_U64 ? "%" PRIu64 : "%" PRId64, sp_tensor_int(tensor, index));
  }
}

static void append_summary(sp_text *text, const sp_tensor *tensor, int64_t limit) {
  int64_t count = sp_type_elements(&tensor->type), shown = sp_min_i64(count, limit);
  sp_text_format(text, " [");
  for (int64_t i = 0; i < shown; i++) {
    if (i) sp_text_format(text, " ");
    append_element(text, tensor, i);
  }
  sp_text_format(text, "%s]", shown < count ? "..." : "");
}

static sp_status *run_assert(sp_host_call *call) {
  const sp_tensor *condition = call->inputs[0];
  if (condition->type.rank)
    return sp_error(SP_INVALID_ARGUMENT, "the condition must be a scalar, but is %s",
                    sp_type_text(&condition->type).text);
  if (sp_tensor_int(condition, 0)) return NULL;

  int64_t limit = sp_attr_int(call->node, "summarize");
  if (limit < 0 || limit > MAX_SUMMARIZED) limit = MAX_SUMMARIZED;
  sp_text text = {0};
  sp_text_format(&text, "assertion failed:");
  for (int i = 1; i < call->node->inputs.count; i++) append_summary(&text, call->inputs[i], limit);
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

static void lower_assert(sp_builder *b, sp_call *call) {
  (void)b;
  (void)call;
}

// ---- CheckNumerics ----

enum { IGNORES_SIGNS, TELLS_SIGNS };
enum { MINUS_INFINITY = 1, PLUS_INFINITY = 2, NOT_A_NUMBER = 4 };

static unsigned anomaly(double x) {
  return (x == -INFINITY ? MINUS_INFINITY : 0) | (x == INFINITY ? PLUS_INFINITY : 0) |
         (isnan(x) ? NOT_A_NUMBER : 0);
}

static unsigned find_anomalies(const sp_tensor *tensor) {
  unsigned found = 0;
  int64_t count = sp_type_elements(&tensor->type);
  if (tensor->type.dtype == SP_F32)
    for (int64_t i = 0; i < count; i++) found |= anomaly(((const float *)tensor->data)[i]);
  else
    for (int64_t i = 0; i < count; i++) found |= anomaly(sp_tensor_real(tensor, i));
  return found;
}

static sp_status *run_check_numerics(sp_host_call *call) {
  static const char *const names[][8] = {
      [IGNORES_SIGNS] = {"", "Inf", "Inf", "Inf", "NaN", "Inf and NaN", "Inf and NaN",
                         "Inf and NaN"},
      [TELLS_SIGNS] = {"", "-Inf", "+Inf", "-Inf and +Inf", "NaN", "-Inf and NaN", "+Inf and NaN",
                       "-Inf, +Inf, and NaN"},
  };
  sp_tensor *input = call->inputs[0];
  if (!sp_dtype_in(input->type.dtype, SP_FLOATS))
    return sp_error(SP_INVALID_ARGUMENT, "the input must be floating-point, but is %s",
                    sp_type_text(&input->type).text);
  unsigned found = find_anomalies(input);
  if (found)
    return sp_error(SP_INVALID_ARGUMENT, "%s : Tensor had %s values",
                    sp_attr_string(call->node, "message"), names[call->node->op->variant][found]);
  call->outputs[0] = sp_tensor_retain(input);
  return NULL;
}

static void lower_check_numerics(sp_builder *b, sp_call *call) {
  (void)b;
  sp_set_output(call, 0, sp_input(call, 0));
}

const sp_op sp_assertion_ops[] = {
    {"Assert", lower_assert, .run = run_assert},
    {"CheckNumerics", lower_check_numerics, IGNORES_SIGNS, .run = run_check_numerics},
    {"CheckNumericsV2", lower_check_numerics, TELLS_SIGNS, .run = run_check_numerics},
    {0},
};
