// Spelling out that arithmetic on bfloat16 widens its operands and rounds its result.
#include "kernels/loop/plan.h"

typedef struct {
  const sp_loop_spec *from;
  sp_widened_spec *to;
  bool needs_wide[SP_LOOP_MAX_VALUES];
  int same[SP_LOOP_MAX_VALUES], wide[SP_LOOP_MAX_VALUES]; // What each value has become.
} widener;

static int arity_of(const sp_loop_value *value) {
  if (value->kind == SP_LOOP_APPLY) return sp_function_arity(value->function);
  return value->kind == SP_LOOP_CONVERT;
}

static bool computes_on_halves(const sp_loop_spec *spec, const sp_loop_value *value) {
  return value->kind == SP_LOOP_APPLY &&
         spec->values[value->operands[arity_of(value) - 1]].dtype == SP_BF16;
}

static int add(widener *w, sp_loop_value value) {
  w->to->values[w->to->spec.value_count] = value;
  return w->to->spec.value_count++;
}

static int add_conversion(widener *w, int operand, sp_dtype dtype) {
  return add(w, (sp_loop_value){SP_LOOP_CONVERT, dtype, .operands = {operand}});
}

static void translate(widener *w, int index) {
  sp_loop_value value = w->from->values[index];
  bool widens = computes_on_halves(w->from, &value), rounds = widens && value.dtype == SP_BF16;
  for (int i = 0; i < arity_of(&value); i++) {
    int operand = value.operands[i];
    bool half = w->from->values[operand].dtype == SP_BF16;
    value.operands[i] = widens && half ? w->wide[operand] : w->same[operand];
  }
  if (rounds) value.dtype = SP_F32;
  w->same[index] = add(w, value);
  if (rounds) w->same[index] = add_conversion(w, w->same[index], SP_BF16);
  if (w->needs_wide[index]) w->wide[index] = add_conversion(w, w->same[index], SP_F32);
}

// Returns how many values it may add.
static int survey(widener *w) {
  const sp_loop_spec *spec = w->from;
  int added = 0;
  for (int i = 0; i < spec->value_count; i++) {
    const sp_loop_value *value = &spec->values[i];
    w->needs_wide[i] = false;
    if (!computes_on_halves(spec, value)) continue;
    added++;
    for (int j = 0; j < arity_of(value); j++) {
      int operand = value->operands[j];
      if (spec->values[operand].dtype != SP_BF16 || w->needs_wide[operand]) continue;
      w->needs_wide[operand] = true;
      added++;
    }
  }
  return added;
}

const sp_loop_spec *sp_loop_widen(const sp_loop_spec *spec, sp_widened_spec *room) {
  widener w; // Not zeroed: most loops have nothing to widen.
  w.from = spec;
  w.to = room;
  int added = survey(&w);
  if (!added || spec->value_count + added > SP_LOOP_MAX_VALUES) return spec;
  room->spec = *spec;
  room->spec.value_count = 0;
  room->spec.values = room->values;
  room->spec.outputs = room->outputs;
  // Loads come first, so that widening them does not interrupt the arithmetic.
  for (int i = 0; i < spec->value_count; i++)
    if (spec->values[i].kind == SP_LOOP_LOAD) translate(&w, i);
  for (int i = 0; i < spec->value_count; i++)
    if (spec->values[i].kind != SP_LOOP_LOAD) translate(&w, i);
  for (int i = 0; i < spec->output_count; i++)
    room->outputs[i] = (sp_loop_output){w.same[spec->outputs[i].value], spec->outputs[i].combine};
  return &room->spec;
}
