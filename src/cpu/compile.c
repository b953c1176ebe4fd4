// Steps and buffers for a whole program.
#include <stdlib.h>

#include "cpu/band.h"
#include "cpu/emitter.h"

void *sp_emitter_alloc(sp_emitter *e, size_t count, size_t size) {
  void *memory = e->status ? NULL : sp_arena_alloc(&e->executable->arena, count, size);
  if (!memory && !e->status) e->status = sp_out_of_memory();
  return memory;
}

static int lanes_of(const sp_emitter *e, bool varying) { return varying ? e->schedule.lanes : 1; }

sp_place sp_new_place(sp_emitter *e, const sp_type *type, bool varying) {
  sp_executable *executable = e->executable;
  sp_buffer *buffer = sp_emitter_alloc(e, 1, sizeof *buffer);
  if (!buffer) return (sp_place){0};
  size_t bytes = sp_type_bytes(type);
  *buffer = (sp_buffer){.index = executable->buffers.count,
                        .type = *type,
                        .varying = varying,
                        .bytes = bytes * (size_t)lanes_of(e, varying),
                        .first_step = -1};
  if (!SP_PUSH(&executable->arena, &executable->buffers, buffer)) e->status = sp_out_of_memory();
  return (sp_place){buffer, 0, varying ? bytes : 0};
}

static void touch(sp_emitter *e, sp_buffer *buffer, int step) {
  if (buffer->first_step < 0) buffer->first_step = buffer->storage == SP_IN_ARGUMENT ? 0 : step;
  buffer->last_step = step;
  for (int i = 0; i < e->loop_count; i++) {
    sp_open_loop *loop = &e->loops[i];
    if (buffer->first_step >= loop->first_step && buffer->storage != SP_IN_ARGUMENT) continue;
    if (!SP_PUSH(&e->scratch, &loop->needed_throughout, buffer)) e->status = sp_out_of_memory();
    break;
  }
}

int sp_add_step(sp_emitter *e, const sp_cpu_step *model) {
  sp_executable *executable = e->executable;
  int index = executable->steps.count, count = model->input_count + model->output_count;
  sp_cpu_step step = *model;
  step.places = sp_emitter_alloc(e, (size_t)count, sizeof(sp_place));
  for (int i = 0; i < count && !e->status; i++) {
    step.places[i] = model->places[i];
    touch(e, step.places[i].buffer, index);
  }
  if (!e->status && !SP_PUSH(&executable->arena, &executable->steps, step))
    e->status = sp_out_of_memory();
  size_t pointers = (size_t)count * (size_t)step.lanes;
  if (pointers > executable->most_pointers) executable->most_pointers = pointers;
  return index;
}

static void add_strided_copy(sp_emitter *e, const sp_instr *value, sp_place from,
                             const sp_view *view, sp_place to) {
  int64_t *strides = sp_emitter_alloc(e, SP_MAX_RANK, sizeof *strides);
  if (!strides || !to.buffer) return;
  for (int axis = 0; axis < value->type.rank; axis++) strides[axis] = view->strides[axis];
  from.offset += (size_t)view->offset * sp_dtype_size(value->type.dtype);
  sp_add_step(e, &(sp_cpu_step){SP_STEP_COPY, lanes_of(e, to.buffer->varying), 1, 1,
                                (sp_place[]){from, to}, value, .strides = strides});
}

void sp_add_copy(sp_emitter *e, const sp_instr *value, sp_place from, sp_place to) {
  sp_view dense = sp_dense_view(&value->type);
  add_strided_copy(e, value, from, &dense, to);
}

// Whether the value is all of an arena buffer, in just the lanes that are wanted.
static bool fills_arena_buffer(const sp_emitter *e, const sp_instr *value, bool varying) {
  const sp_buffer *buffer = e->places[value->id].buffer;
  return buffer->storage == SP_IN_ARENA && buffer->varying == varying &&
         buffer->type.dtype == value->type.dtype &&
         sp_type_elements(&buffer->type) == sp_type_elements(&value->type);
}

sp_place sp_writable_place(sp_emitter *e, const sp_instr *user, const sp_instr *operand,
                           bool varying) {
  const sp_value_plan *plan = sp_plan_of(e, user),
                      *holder = sp_plan_of(e, sp_plan_of(e, operand)->holder);
  if (holder->block == plan->block && !holder->outlives_block && holder->last_read == plan->unit &&
      holder->reads_by_last == 1 && fills_arena_buffer(e, operand, varying))
    return e->places[operand->id];
  sp_place copy = sp_new_place(e, &operand->type, varying);
  sp_add_copy(e, operand, e->places[operand->id], copy);
  return copy;
}

// ---- Single instructions ----

static sp_place place_outside_arena(sp_emitter *e, const sp_instr *instr, sp_storage storage) {
  sp_place place = sp_new_place(e, &instr->type, sp_plan_of(e, instr)->varying);
  if (!place.buffer) return place;
  place.buffer->storage = storage;
  place.buffer->source = instr;
  return place;
}

// A varying value is always a dense stack of lanes, so only a uniform one can be part of a buffer.
static sp_place materialise_view(sp_emitter *e, const sp_instr *instr) {
  const sp_value_plan *plan = sp_plan_of(e, instr);
  sp_place root = e->places[plan->root->id];
  if (!plan->varying && sp_view_is_dense(&plan->view, &instr->type)) {
    root.offset += (size_t)plan->view.offset * sp_dtype_size(instr->type.dtype);
    return root;
  }
  sp_place place = sp_new_place(e, &instr->type, plan->varying);
  add_strided_copy(e, instr, root, &plan->view, place);
  return place;
}

// Whether the lanes can lengthen the batch, so that one call serves every replica.
static bool batches_over_lanes(const sp_emitter *e, const sp_instr *instr) {
  if (instr->op != SP_OP_POOL && instr->op != SP_OP_POOL_GRAD) return false;
  return sp_plan_of(e, instr->operands[0])->varying &&
         sp_plan_of(e, instr->operands[instr->operand_count - 1])->varying;
}

// A copy of a pooling whose varying values have all lanes on their leading axis.
static const sp_instr *stack_lanes(sp_emitter *e, const sp_instr *instr) {
  sp_instr *copies = sp_emitter_alloc(e, 1 + (size_t)instr->operand_count, sizeof *copies);
  sp_instr **operands = sp_emitter_alloc(e, (size_t)instr->operand_count, sizeof(sp_instr *));
  if (!operands) return NULL;
  for (int i = 0; i <= instr->operand_count; i++) {
    const sp_instr *original = i ? instr->operands[i - 1] : instr;
    copies[i] = *original;
    copies[i].type.dims[0] *= lanes_of(e, sp_plan_of(e, original)->varying);
    if (i) operands[i - 1] = &copies[i];
  }
  copies->operands = operands;
  return copies;
}

static sp_place emit_single(sp_emitter *e, const sp_instr *instr) {
  const sp_value_plan *plan = sp_plan_of(e, instr);
  int count = instr->operand_count;
  sp_place *places = SP_NEW(&e->scratch, sp_place, count + 1);
  if (!places) {
    e->status = sp_out_of_memory();
    return (sp_place){0};
  }
  for (int i = 0; i < count; i++) places[i] = e->places[instr->operands[i]->id];
  if (instr->op == SP_OP_DYNAMIC_UPDATE_SLICE || instr->op == SP_OP_SCATTER)
    places[count] = places[0] = sp_writable_place(e, instr, instr->operands[0], plan->varying);
  else places[count] = sp_new_place(e, &instr->type, plan->varying);

  sp_cpu_step step = {SP_STEP_EVALUATE, lanes_of(e, plan->varying), count, 1, places, instr};
  if (instr->op == SP_OP_REPLICA_ID) {
    step.kind = SP_STEP_REPLICA_ID;
  } else if (instr->op == SP_OP_HOST_CALL) {
    step.kind = SP_STEP_HOST_CALL;
  } else if (sp_opcode_is(instr->op, SP_IS_COLLECTIVE)) {
    step.kind = SP_STEP_COLLECTIVE;
    step.lanes = e->schedule.lanes;
  } else if (batches_over_lanes(e, instr)) {
    step.instr = stack_lanes(e, instr);
    step.lanes = 1;
  }
  sp_add_step(e, &step);
  return places[count];
}

static void emit_unit(sp_emitter *e, const sp_unit *unit) {
  const sp_instr *instr = unit->instrs[0];
  sp_place *place = &e->places[instr->id];
  if (sp_runs_in_loop(instr)) sp_emit_fused_loop(e, unit);
  else if (sp_plan_of(e, instr)->product) *place = sp_emit_product(e, instr);
  else if (instr->op == SP_OP_WHILE) sp_emit_while(e, instr);
  else if (instr->op == SP_OP_CASE) sp_emit_case(e, instr);
  else if (instr->op == SP_OP_RESULT) *place = e->places[sp_plan_of(e, instr)->holder->id];
  else if (instr->op == SP_OP_CONSTANT) *place = place_outside_arena(e, instr, SP_IN_CONSTANT);
  else if (sp_is_alias(instr)) *place = e->places[instr->operands[0]->id];
  else if (!sp_opcode_is(instr->op, SP_IS_VIEW)) *place = emit_single(e, instr);
  else if (sp_plan_of(e, instr)->in_memory) *place = materialise_view(e, instr);
}

// Lets a profile name all that the unit's last step stands for.
static void note_members(sp_emitter *e, const sp_unit *unit) {
  sp_instr **members = sp_emitter_alloc(e, (size_t)unit->count, sizeof(sp_instr *));
  if (!members) return;
  for (int i = 0; i < unit->count; i++) members[i] = unit->instrs[i];
  sp_cpu_step *step = &e->executable->steps.items[e->executable->steps.count - 1];
  step->members = members;
  step->member_count = unit->count;
}

void sp_emit_block(sp_emitter *e, const sp_block_schedule *block) {
  for (int i = 0; i < block->units.count && !e->status; i++) {
    const sp_unit *unit = &block->units.items[i];
    int earlier_steps = e->executable->steps.count;
    emit_unit(e, unit);
    if (unit->count > 1 && e->executable->steps.count > earlier_steps) note_members(e, unit);
  }
}

// ---- The program ----

static const sp_buffer *result_buffer(sp_emitter *e, const sp_instr *value) {
  if (value->op == SP_OP_PARAMETER || value->op == SP_OP_CONSTANT) return NULL;
  sp_place *place = &e->places[value->id];
  const sp_buffer *buffer = place->buffer;
  bool varying = sp_plan_of(e, value)->varying;
  if (buffer->storage == SP_IN_RESULT && sp_same_type(&buffer->type, &value->type)) return buffer;
  if (!fills_arena_buffer(e, value, varying)) {
    sp_place copy = sp_new_place(e, &value->type, varying);
    sp_add_copy(e, value, *place, copy);
    if (!copy.buffer) return NULL;
    *place = copy;
  }
  place->buffer->storage = SP_IN_RESULT;
  place->buffer->type = value->type;
  return place->buffer;
}

static sp_status *compile(sp_emitter *e, const bool *shared_parameters, sp_settings settings) {
  sp_executable *executable = e->executable;
  sp_program *program = executable->program;
  const sp_block *body = &program->body;
  SP_TRY(sp_make_schedule(program, shared_parameters, settings, &e->scratch, &e->schedule));
  executable->lanes = e->schedule.lanes;
  e->places = SP_NEW(&e->scratch, sp_place, program->id_limit);
  if (!e->places) return sp_out_of_memory();

  for (int i = 0; i < body->parameters.count; i++) {
    const sp_instr *parameter = body->parameters.items[i];
    e->places[parameter->id] = place_outside_arena(e, parameter, SP_IN_ARGUMENT);
  }
  sp_emit_block(e, &e->schedule.body);
  executable->results = sp_emitter_alloc(e, (size_t)body->results.count, sizeof(sp_cpu_result));
  for (int i = 0; i < body->results.count && !e->status; i++) {
    const sp_instr *value = body->results.items[i];
    executable->results[i] = (sp_cpu_result){value, result_buffer(e, value)};
  }
  if (!e->status && sp_optimises(settings, SP_OPT_BAND))
    e->status = sp_form_bands(executable, &e->scratch);
  return e->status ? e->status : sp_plan_memory(executable);
}

sp_status *sp_cpu_compile(const sp_program *program, const bool *shared_parameters,
                          const sp_host_map *spread, sp_settings settings, sp_executable **out) {
  sp_emitter e = {.executable = calloc(1, sizeof(sp_executable))};
  if (!e.executable) return sp_out_of_memory();
  sp_status *status = sp_program_copy(program, &e.executable->program);
  if (!status && (spread || (settings.fixed_sum_order && program->replica_count > 1)))
    status = sp_take_share(e.executable->program, spread, settings, &shared_parameters,
                           &e.executable->itinerary);
  if (!status) status = compile(&e, shared_parameters, settings);
  sp_arena_free(&e.scratch);
  if (status) sp_cpu_executable_free(e.executable);
  else *out = e.executable;
  return status;
}

void sp_cpu_executable_free(sp_executable *executable) {
  if (!executable) return;
  sp_program_free(executable->program);
  sp_arena_free(&executable->arena);
  free(executable);
}
