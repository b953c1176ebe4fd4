// One unit of elementwise instructions and reductions as a fused loop. The lanes are its first
// axis.
#include <limits.h>

#include "cpu/emitter.h"
#include "kernels/copy.h"

enum { MOST_SPREAD_ELEMENTS = 256 };

typedef struct {
  sp_emitter *emitter;
  const sp_value_plan *plan; // Of any member.
  sp_loop_value values[SP_LOOP_MAX_VALUES];
  const sp_instr *sources[SP_LOOP_MAX_VALUES]; // What each value stands for.
  sp_loop_output outputs[SP_LOOP_MAX_VALUES];
  sp_place places[2 * SP_LOOP_MAX_VALUES];
  const sp_instr *results[SP_LOOP_MAX_VALUES]; // What each output stands for.
  int input_count;
  sp_loop_spec spec;
} loop_draft;

static int add_value(loop_draft *draft, const sp_instr *source, sp_loop_value value) {
  draft->sources[draft->spec.value_count] = source;
  draft->values[draft->spec.value_count] = value;
  return draft->spec.value_count++;
}

// In a small loop, spreading out a constant would cost as much as the arithmetic, so it is done
// now.
static void spread_constant(const loop_draft *draft, sp_loop_value *load, sp_place *place) {
  sp_emitter *e = draft->emitter;
  sp_type type = {load->dtype, draft->spec.rank};
  if (type.rank > SP_MAX_RANK || !sp_optimises(e->schedule.settings, SP_OPT_SPREAD)) return;
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = draft->spec.dims[axis];
  if (!sp_type_elements(&type) || sp_type_elements(&type) > MOST_SPREAD_ELEMENTS) return;

  sp_instr *constant = sp_emitter_alloc(e, 1, sizeof *constant);
  sp_place spread = sp_new_place(e, &type, false);
  if (!e->status) e->status = sp_tensor_create(&type, &constant->value);
  if (!e->status && !sp_arena_hold_tensor(&e->executable->arena, constant->value))
    e->status = sp_out_of_memory();
  if (e->status) return;
  constant->op = SP_OP_CONSTANT;
  constant->type = type;
  spread.buffer->storage = SP_IN_CONSTANT;
  spread.buffer->source = constant;
  sp_view dense = sp_dense_view(&type);
  const char *first = (const char *)place->buffer->source->value->data + place->offset;
  sp_copy_strided(&type, constant->value->data, dense.strides, first, load->strides, NULL);
  for (int axis = 0; axis < type.rank; axis++) load->strides[axis] = dense.strides[axis];
  *place = spread;
}

static int add_load(loop_draft *draft, const sp_instr *operand) {
  const sp_value_plan *plan = sp_plan_of(draft->emitter, operand);
  sp_place place = draft->emitter->places[plan->root->id];
  size_t element_size = sp_dtype_size(operand->type.dtype);
  sp_loop_value load = {SP_LOOP_LOAD, operand->type.dtype};
  load.strides[0] = (int64_t)(place.lane_stride / element_size);
  for (int axis = 0; axis < operand->type.rank; axis++)
    load.strides[1 + axis] = plan->view.strides[axis];
  place.offset += (size_t)plan->view.offset * element_size;
  if (place.buffer && place.buffer->storage == SP_IN_CONSTANT)
    spread_constant(draft, &load, &place);
  draft->places[draft->input_count++] = place;
  return add_value(draft, operand, load);
}

// Adds what the value needs, depth first, so that most values are used by the very next. It
// recurses at most once for each member of the unit.
static int value_for(loop_draft *draft, const sp_instr *instr) {
  for (int i = 0; i < draft->spec.value_count; i++)
    if (draft->sources[i] == instr) return i;
  const sp_value_plan *plan = sp_plan_of(draft->emitter, instr);
  if (plan->block != draft->plan->block || plan->unit != draft->plan->unit)
    return add_load(draft, instr);

  sp_loop_value value = {instr->op == SP_OP_CONVERT ? SP_LOOP_CONVERT : SP_LOOP_APPLY,
                         instr->type.dtype, instr->attrs.function};
  for (int i = instr->operand_count - 1; i >= 0; i--) // A select's condition comes last.
    value.operands[i] = value_for(draft, instr->operands[i]);
  return add_value(draft, instr, value);
}

static void add_output(loop_draft *draft, const sp_instr *instr) {
  bool reduces = instr->op == SP_OP_REDUCE;
  if (reduces) draft->spec.reduced_axes = instr->attrs.axes << 1;
  draft->results[draft->spec.output_count] = instr;
  draft->outputs[draft->spec.output_count++] =
      (sp_loop_output){value_for(draft, reduces ? instr->operands[0] : instr),
                       reduces ? instr->attrs.function : SP_FN_REPLACE};
}

// ---- Writing over inputs ----

// Whether the load is all of a buffer that nothing reads after this loop, and the only load from
// it.
static bool is_spent(const loop_draft *draft, int value, int input) {
  const sp_emitter *e = draft->emitter;
  const sp_instr *source = draft->sources[value];
  const sp_value_plan *plan = sp_plan_of(e, source), *user = draft->plan;
  const sp_buffer *buffer = draft->places[input].buffer;
  for (int i = 0; i < draft->input_count; i++)
    if (i != input && draft->places[i].buffer == buffer) return false;
  const sp_value_plan *holder = sp_plan_of(e, plan->holder);
  return holder->block == user->block && !holder->outlives_block &&
         holder->last_read == user->unit && buffer->storage == SP_IN_ARENA &&
         buffer->varying == (draft->spec.dims[0] > 1) && buffer->type.dtype == source->type.dtype &&
         sp_type_elements(&buffer->type) == sp_type_elements(&source->type) &&
         sp_view_is_dense(&plan->view, &source->type);
}

// Sets free_from[input] to the first value that may be stored over it, or INT_MAX.
static void find_spent_inputs(const loop_draft *draft, int *free_from) {
  int last_use[SP_LOOP_MAX_VALUES];
  for (int i = 0; i < draft->spec.value_count; i++) {
    last_use[i] = i;
    const sp_instr *source = draft->sources[i];
    for (int j = 0; draft->values[i].kind != SP_LOOP_LOAD && j < source->operand_count; j++)
      last_use[draft->values[i].operands[j]] = i;
  }
  for (int i = 0; i < draft->spec.output_count; i++) last_use[draft->outputs[i].value] = INT_MAX;
  for (int i = 0, input = 0; i < draft->spec.value_count; i++) {
    if (draft->values[i].kind != SP_LOOP_LOAD) continue;
    free_from[input] = is_spent(draft, i, input) ? last_use[i] : INT_MAX;
    input++;
  }
}

// Lines that have just been read are in the cache, so overwriting them fetches nothing.
static sp_place place_output(const loop_draft *draft, int output, int *free_from) {
  sp_emitter *e = draft->emitter;
  const sp_instr *instr = draft->results[output];
  bool may_overwrite =
      instr->op != SP_OP_REDUCE && sp_optimises(e->schedule.settings, SP_OPT_OVERWRITE);
  for (int i = 0; i < draft->input_count && may_overwrite; i++) {
    if (free_from[i] > draft->outputs[output].value ||
        draft->places[i].buffer->type.dtype != instr->type.dtype)
      continue;
    free_from[i] = INT_MAX;
    return draft->places[i];
  }
  return sp_new_place(e, &instr->type, sp_plan_of(e, instr)->varying);
}

static void place_outputs(loop_draft *draft) {
  int free_from[SP_LOOP_MAX_VALUES];
  find_spent_inputs(draft, free_from);
  for (int i = 0; i < draft->spec.output_count; i++)
    draft->emitter->places[draft->results[i]->id] = draft->places[draft->input_count + i] =
        place_output(draft, i, free_from);
}

// ---- The step ----

static const sp_loop_spec *keep_spec(sp_emitter *e, const sp_loop_spec *spec) {
  sp_loop_spec kept = *spec;
  kept.values =
      sp_arena_copy(&e->scratch, spec->values, (size_t)spec->value_count, sizeof *spec->values);
  kept.outputs =
      sp_arena_copy(&e->scratch, spec->outputs, (size_t)spec->output_count, sizeof *spec->outputs);
  const sp_loop_spec *copy = sp_arena_copy(&e->scratch, &kept, 1, sizeof kept);
  if (!e->status && !(copy && kept.values && kept.outputs)) e->status = sp_out_of_memory();
  return copy;
}

void sp_emit_fused_loop(sp_emitter *e, const sp_unit *unit) {
  const sp_type *space = sp_loop_space(unit->instrs[0]);
  loop_draft draft; // Not zeroed: most of it goes unused.
  draft.emitter = e;
  draft.plan = sp_plan_of(e, unit->instrs[0]);
  draft.input_count = 0;
  draft.spec = (sp_loop_spec){1 + space->rank, .values = draft.values, .outputs = draft.outputs};
  draft.spec.dims[0] = draft.plan->varying ? e->schedule.lanes : 1;
  for (int axis = 0; axis < space->rank; axis++) draft.spec.dims[1 + axis] = space->dims[axis];
  for (int i = 0; i < unit->count; i++)
    if (unit->instrs[i]->op == SP_OP_REDUCE || sp_plan_of(e, unit->instrs[i])->in_memory)
      add_output(&draft, unit->instrs[i]);
  if (e->status || !draft.spec.output_count) return;
  place_outputs(&draft);

  sp_cpu_step step = {SP_STEP_LOOP,      1,
                      draft.input_count, draft.spec.output_count,
                      draft.places,      unit->instrs[unit->count - 1]};
  step.spec = keep_spec(e, &draft.spec);
  if (!e->status) e->status = sp_loop_plan(&draft.spec, &e->executable->arena, &step.loop);
  sp_add_step(e, &step);
}
