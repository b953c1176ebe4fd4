#include "numerics/blame.h"

#include <stdio.h>

void sp_describe_arrival(sp_oddity oddity, const sp_type *type, const sp_census *census,
                         sp_text *out, const char *source, ...) {
  char name[512];
  va_list args;
  va_start(args, source);
  vsnprintf(name, sizeof name, source, args);
  va_end(args);
  if (oddity == SP_INFINITY) {
    sp_text_format(out, "which arrived in %s", name);
    return;
  }
  sp_text_format(out, "a NaN arrived in %s\n  value: ", name);
  sp_describe_census(type, census, out);
}

void sp_describe_making(const sp_locus *locus, const sp_type *type, const sp_census *census,
                        sp_text *out) {
  sp_describe_culprit(locus, out);
  sp_text_format(out, " made a NaN from operands that had none\n  where: ");
  sp_describe_whereabouts(locus, out);
  if (locus->variable) sp_text_format(out, "\n  variable '%s': ", locus->variable);
  else sp_text_format(out, "\n  output %d: ", locus->output);
  sp_describe_census(type, census, out);
}

void sp_describe_operand(int index, const char *name, const sp_type *type, const sp_census *census,
                         sp_text *out) {
  sp_text_format(out, "\n  operand %d, '%s': ", index, name);
  sp_describe_census(type, census, out);
  if (census->counts[SP_INFINITY]) sp_text_format(out, ", ");
}

void sp_describe_decision(const char *name, const char *op, sp_text *out) {
  sp_text_format(out, "'%s' (%s), whose result would hide it", name, op);
}

bool sp_explain_tensor(sp_nan_check *check, sp_oddity oddity, const sp_tensor *value,
                       const sp_variable *variable, const sp_node *producer, sp_text *out) {
  sp_note note = sp_get_note(&check->blames[oddity], variable ? NULL : value);
  if (note.value) {
    const sp_bytes *message = note.value->data;
    sp_text_append(out, message->data, message->size);
    sp_tensor_release(note.value);
    return note.flag;
  }
  sp_census census = sp_take_census(&value->type, value->data);
  if (variable)
    sp_describe_arrival(oddity, &value->type, &census, out, "variable '%s'", variable->name);
  else
    sp_describe_arrival(oddity, &value->type, &census, out, "%s '%s'",
                        producer->is_parameter          ? "argument"
                        : sp_node_is(producer, "Const") ? "constant"
                                                        : "the output of node",
                        producer->name);
  return false;
}

sp_status *sp_blame(sp_nan_check *check, sp_oddity oddity, sp_tensor *about, sp_text *message,
                    bool is_made) {
  sp_tensor *string = NULL;
  sp_status *status = sp_text_check(message);
  if (!status) status = sp_tensor_of_string(sp_bytes_of(sp_text_string(message)), &string);
  if (!status) status = sp_put_note(&check->blames[oddity], about, (sp_note){string, is_made});
  sp_tensor_release(string);
  sp_text_free(message);
  return status;
}
