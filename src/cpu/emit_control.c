// Loops and branches as jumps. Each carried or yielded value has one buffer that all paths fill.
#include "cpu/emitter.h"

static int next_step(const sp_emitter *e) { return e->executable->steps.count; }

// The caller fills in the targets. NULL after a failure.
static int *add_jump(sp_emitter *e, const sp_instr *selector, int target_count) {
  int *targets = sp_emitter_alloc(e, (size_t)target_count, sizeof *targets);
  sp_add_step(e, &(sp_cpu_step){.kind = selector ? SP_STEP_BRANCH : SP_STEP_JUMP,
                                .lanes = 1,
                                .input_count = selector != NULL,
                                .places = selector ? &e->places[selector->id] : NULL,
                                .instr = selector,
                                .targets = targets,
                                .target_count = target_count});
  return targets;
}

static void set_result_place(sp_emitter *e, const sp_instr *control, int index, sp_place place) {
  const sp_instr *const *results = sp_plan_of(e, control)->results;
  if (results && results[index]) e->places[results[index]->id] = place;
}

// All carried values change at once, so one that is read from a carried buffer is set aside first.
static void carry(sp_emitter *e, const sp_block *body) {
  int count = body->results.count;
  sp_place *sources = sp_emitter_alloc(e, (size_t)count, sizeof *sources);
  for (int i = 0; i < count; i++)
    e->places[body->parameters.items[i]->id].buffer->carried_by = body;
  for (int i = 0; i < count && !e->status; i++) {
    const sp_instr *next = body->results.items[i];
    sp_place from = sources[i] = e->places[next->id];
    if (from.buffer->carried_by != body ||
        from.buffer == e->places[body->parameters.items[i]->id].buffer)
      continue;
    sources[i] = sp_new_place(e, &next->type, from.buffer->varying);
    sp_add_copy(e, next, from, sources[i]);
  }
  for (int i = 0; i < count && !e->status; i++) {
    sp_place to = e->places[body->parameters.items[i]->id];
    if (sources[i].buffer != to.buffer) sp_add_copy(e, body->results.items[i], sources[i], to);
  }
}

static void close_loop(sp_emitter *e) {
  const sp_open_loop *loop = &e->loops[--e->loop_count];
  for (int i = 0; i < loop->needed_throughout.count; i++)
    loop->needed_throughout.items[i]->last_step = next_step(e) - 1;
}

// No step fills it before the loop, but its lifetime must cover all of every trip.
static sp_place blank_place(sp_emitter *e, const sp_type *type, bool varying) {
  sp_place place = sp_new_place(e, type, varying);
  if (place.buffer) place.buffer->first_step = next_step(e);
  return place;
}

void sp_emit_while(sp_emitter *e, const sp_instr *loop) {
  const sp_block *condition = &loop->blocks[0], *body = &loop->blocks[1];
  const sp_block_schedule *inner = sp_plan_of(e, loop)->inner;
  for (int i = 0; i < loop->operand_count && !e->status; i++) {
    const sp_instr *parameter = body->parameters.items[i];
    const sp_value_plan *plan = sp_plan_of(e, parameter);
    sp_place carried = plan->starts_blank
                           ? blank_place(e, &parameter->type, plan->varying)
                           : sp_writable_place(e, loop, loop->operands[i], plan->varying);
    e->places[parameter->id] = e->places[condition->parameters.items[i]->id] = carried;
    set_result_place(e, loop, i, carried);
  }
  if (e->status) return;

  int top = next_step(e);
  e->loops[e->loop_count++] = (sp_open_loop){top};
  sp_emit_block(e, &inner[0]);
  int *test = add_jump(e, condition->results.items[0], 2);
  int start_of_body = next_step(e);
  sp_emit_block(e, &inner[1]);
  carry(e, body);
  int *back = add_jump(e, NULL, 1);
  close_loop(e);
  if (e->status) return;
  back[0] = top;
  test[false] = next_step(e);
  test[true] = start_of_body;
}

static bool any_branch_varies(const sp_emitter *e, const sp_instr *choice, int index) {
  for (int i = 0; i < choice->block_count; i++)
    if (sp_plan_of(e, choice->blocks[i].results.items[index])->varying) return true;
  return false;
}

void sp_emit_case(sp_emitter *e, const sp_instr *choice) {
  const sp_instrs *yields = sp_yields_of(choice);
  sp_place *results = sp_emitter_alloc(e, (size_t)yields->count, sizeof *results);
  int **exits = sp_emitter_alloc(e, (size_t)choice->block_count, sizeof *exits);
  for (int i = 0; i < yields->count && !e->status; i++) {
    results[i] = sp_new_place(e, &yields->items[i]->type, any_branch_varies(e, choice, i));
    set_result_place(e, choice, i, results[i]);
  }
  int *entries = add_jump(e, choice->operands[0], choice->block_count);
  for (int branch = 0; branch < choice->block_count && !e->status; branch++) {
    entries[branch] = next_step(e);
    sp_emit_block(e, &sp_plan_of(e, choice)->inner[branch]);
    for (int i = 0; i < yields->count && !e->status; i++) {
      const sp_instr *value = choice->blocks[branch].results.items[i];
      sp_add_copy(e, value, e->places[value->id], results[i]);
    }
    exits[branch] = add_jump(e, NULL, 1);
  }
  for (int branch = 0; branch < choice->block_count && !e->status; branch++)
    exits[branch][0] = next_step(e);
}
