// One unit of elementwise instructions and reductions as a fused loop. The lanes are its first
// axis.
#include "cpu/emitter.h"

typedef struct {
  sp_emitter *emitter;
  sp_loop_value values[SP_LOOP_MAX_VALUES];
  const sp_instr *sources[SP_LOOP_MAX_VALUES]; // What each value stands for.
  sp_loop_output outputs[SP_LOOP_MAX_VALUES];
  sp_place inputs[2 * SP_LOOP_MAX_VALUES], output_places[SP_LOOP_MAX_VALUES];
  int input_count;
  sp_loop_spec spec;
} loop_draft;

static int add_value(loop_draft *draft, const sp_instr *source, sp_loop_value value) {
  draft->sources[draft->spec.value_count] = source;
  draft->values[draft->spec.value_count] = value;
  return draft->spec.value_count++;
}

// The value that the loop already has for `operand`, or else a new load.
static int value_for(loop_draft *draft, const sp_instr *operand) {
  for (int i = 0; i < draft->spec.value_count; i++)
    if (draft->sources[i] == operand) return i;

  const sp_value_plan *plan = sp_plan_of(draft->emitter, operand);
  sp_place place = draft->emitter->places[plan->root->id];
  size_t element_size = sp_dtype_size(operand->type.dtype);
  sp_loop_value load = {SP_LOOP_LOAD, operand->type.dtype};
  load.strides[0] = (int64_t)(place.lane_stride / element_size);
  for (int axis = 0; axis < operand->type.rank; axis++)
    load.strides[1 + axis] = plan->view.strides[axis];
  place.offset += (size_t)plan->view.offset * element_size;
  draft->inputs[draft->input_count++] = place;
  return add_value(draft, operand, load);
}

static void add_output(loop_draft *draft, const sp_instr *instr, int value, sp_function combine) {
  sp_emitter *e = draft->emitter;
  e->places[instr->id] = sp_new_place(e, &instr->type, sp_plan_of(e, instr)->varying);
  draft->output_places[draft->spec.output_count] = e->places[instr->id];
  draft->outputs[draft->spec.output_count++] = (sp_loop_output){value, combine};
}

static void add_member(loop_draft *draft, const sp_instr *instr) {
  sp_loop_value value = {instr->op == SP_OP_CONVERT ? SP_LOOP_CONVERT : SP_LOOP_APPLY,
                         instr->type.dtype, instr->attrs.function};
  for (int i = 0; i < instr->operand_count; i++)
    value.operands[i] = value_for(draft, instr->operands[i]);
  if (instr->op == SP_OP_REDUCE) {
    draft->spec.reduced_axes = instr->attrs.axes << 1;
    add_output(draft, instr, value.operands[0], instr->attrs.function);
    return;
  }
  int index = add_value(draft, instr, value);
  if (sp_plan_of(draft->emitter, instr)->in_memory) add_output(draft, instr, index, SP_FN_REPLACE);
}

void sp_emit_fused_loop(sp_emitter *e, const sp_unit *unit) {
  const sp_type *space = sp_loop_space(unit->instrs[0]);
  loop_draft draft; // Not zeroed: most of it goes unused.
  draft.emitter = e;
  draft.input_count = 0;
  draft.spec = (sp_loop_spec){1 + space->rank, .values = draft.values, .outputs = draft.outputs};
  draft.spec.dims[0] = sp_plan_of(e, unit->instrs[0])->varying ? e->schedule.lanes : 1;
  for (int axis = 0; axis < space->rank; axis++) draft.spec.dims[1 + axis] = space->dims[axis];
  for (int i = 0; i < unit->count; i++) add_member(&draft, unit->instrs[i]);
  if (e->status || !draft.spec.output_count) return;

  sp_cpu_step step = {SP_STEP_LOOP,      1,
                      draft.input_count, draft.spec.output_count,
                      draft.inputs,      unit->instrs[unit->count - 1]};
  for (int i = 0; i < step.output_count; i++)
    step.places[step.input_count + i] = draft.output_places[i];
  e->status = sp_loop_plan(&draft.spec, &e->executable->arena, &step.loop);
  sp_add_step(e, &step);
}
