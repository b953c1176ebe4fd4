#include "cpu/schedule.h"

#include <limits.h>

#include "base/memory.h"
#include "cpu/absorb.h"
#include "eval/eval.h"
#include "passes/counted.h"
#include "passes/distribute.h"
#include "passes/passes.h"

typedef struct {
  sp_schedule *schedule;
  sp_arena *arena;
  bool waits_for_others; // For the host, or for replicas in other gangs.
} scheduler;

static sp_value_plan *plan_of(const scheduler *s, const sp_instr *instr) {
  return &s->schedule->values[instr->id];
}

bool sp_is_alias(const sp_instr *instr) {
  // Wider elements could be misaligned.
  if (instr->op == SP_OP_BITCAST)
    return sp_dtype_size(instr->type.dtype) <= sp_dtype_size(instr->operands[0]->type.dtype);
  return instr->op == SP_OP_RESHAPE;
}

// ---- Definitions and uses ----

static void define(const scheduler *s, const sp_instr *instr, const sp_block *block) {
  sp_value_plan *plan = plan_of(s, instr);
  plan->block = block;
  if (!sp_opcode_is(instr->op, SP_IS_VIEW)) {
    plan->root = instr;
    plan->view = sp_dense_view(&instr->type);
    return;
  }
  const sp_value_plan *operand = plan_of(s, instr->operands[0]);
  plan->root = operand->root;
  plan->view = sp_view_through(instr, &operand->view);
}

// `control` owns `block`, or is NULL for the program's body.
static sp_status *note_uses(const scheduler *s, sp_instr *const *values, int count,
                            const sp_block *block, const sp_instr *control, bool counts) {
  for (int i = 0; i < count; i++) {
    plan_of(s, values[i])->use_count += counts;
    if (control && plan_of(s, values[i])->block != block &&
        !SP_PUSH(s->arena, &plan_of(s, control)->captures, values[i]))
      return sp_out_of_memory();
  }
  return NULL;
}

// Programs for XLA count on fusion, as when they sum the differences between all pairs of rows.
static sp_status *check_loop_size(const sp_instr *instr) {
  enum { MOST_TIMES_THE_LIMIT = 16 };
  const sp_type *space = sp_loop_space(instr);
  if (sp_memory_could_hold(sp_type_bytes(space) / MOST_TIMES_THE_LIMIT)) return NULL;
  return sp_annotate(sp_check_unstored(space), "node '%s'", instr->origin ? instr->origin : "?");
}

static sp_status *survey(scheduler *s, const sp_block *block, const sp_instr *control) {
  for (int i = 0; i < block->parameters.count; i++) define(s, block->parameters.items[i], block);
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    define(s, instr, block);
    if (sp_runs_in_loop(instr)) SP_TRY(check_loop_size(instr));
    s->waits_for_others |= instr->op == SP_OP_HOST_CALL;
    for (int j = 0; j < instr->block_count; j++) SP_TRY(survey(s, &instr->blocks[j], instr));
    const sp_instrs *captures = &plan_of(s, instr)->captures;
    SP_TRY(note_uses(s, instr->operands, instr->operand_count, block, control, true));
    SP_TRY(note_uses(s, captures->items, captures->count, block, control, false));
  }
  return note_uses(s, block->results.items, block->results.count, block, control, true);
}

// ---- Memory and lifetimes ----

static void require_memory(const scheduler *s, const sp_instr *value) {
  plan_of(s, value)->in_memory = true;
  plan_of(s, plan_of(s, value)->root)->in_memory = true;
}

// Whether the loop writes every row of a carried list, and reads none.
static bool is_overwritten(const scheduler *s, const sp_instr *loop, int64_t trips, int index) {
  const sp_instr *list = loop->blocks[1].parameters.items[index];
  const sp_instr *next = loop->blocks[1].results.items[index];
  return next->op == SP_OP_DYNAMIC_UPDATE_SLICE && next->operands[0] == list &&
         plan_of(s, list)->use_count == 1 && plan_of(s, next)->use_count == 1 &&
         !plan_of(s, loop->blocks[0].parameters.items[index])->use_count &&
         sp_direction_through_rows(loop, trips, next);
}

static void note_initial_values(const scheduler *s, const sp_instr *loop) {
  int64_t trips = sp_optimises(s->schedule->settings, SP_OPT_LISTS) ? sp_exact_trips(loop) : -1;
  for (int i = 0; i < loop->operand_count; i++) {
    bool blank =
        sp_opcode_is(loop->operands[i]->op, SP_IS_VIEW) && is_overwritten(s, loop, trips, i);
    plan_of(s, loop->blocks[1].parameters.items[i])->starts_blank = blank;
    if (!blank) require_memory(s, loop->operands[i]);
  }
}

static void note_memory_needs(const scheduler *s, const sp_instr *user) {
  const sp_value_plan *plan = plan_of(s, user);
  bool reads_views = sp_runs_in_loop(user) || sp_opcode_is(user->op, SP_IS_VIEW);
  for (int i = 0; i < user->operand_count; i++) {
    const sp_value_plan *operand = plan_of(s, user->operands[i]);
    bool is_elsewhere = operand->block != plan->block || operand->unit != plan->unit;
    if (!reads_views && !sp_product_reads_view(s->schedule, user, i))
      require_memory(s, user->operands[i]);
    else if (is_elsewhere) require_memory(s, operand->root);
  }
}

// A loop's results are buffers of its own, and every `result` for one index reads the same.
static sp_status *find_result_holder(const scheduler *s, const sp_instr *result) {
  sp_value_plan *control = plan_of(s, result->operands[0]);
  if (!control->results)
    control->results = SP_NEW(s->arena, const sp_instr *, sp_yields_of(result->operands[0])->count);
  if (!control->results) return sp_out_of_memory();
  const sp_instr **first = &control->results[result->attrs.index];
  if (!*first) *first = result;
  plan_of(s, result)->holder = *first;
  return NULL;
}

static sp_status *find_holder(const scheduler *s, const sp_instr *instr) {
  if (instr->op == SP_OP_RESULT) return find_result_holder(s, instr);
  bool shares = sp_opcode_is(instr->op, SP_IS_VIEW) || sp_is_alias(instr);
  plan_of(s, instr)->holder = shares ? plan_of(s, instr->operands[0])->holder : instr;
  return NULL;
}

static void note_reads(const scheduler *s, sp_instr *const *values, int count,
                       const sp_block *block, int unit) {
  for (int i = 0; i < count; i++) {
    sp_value_plan *holder = plan_of(s, plan_of(s, values[i])->holder);
    if (holder->block != block || unit < holder->last_read) continue;
    holder->reads_by_last = unit == holder->last_read ? holder->reads_by_last + 1 : 1;
    holder->last_read = unit;
  }
}

static sp_status *schedule_block(const scheduler *s, const sp_block *block, sp_block_schedule *out);

static sp_status *schedule_inner_blocks(const scheduler *s, const sp_instr *control) {
  sp_value_plan *plan = plan_of(s, control);
  plan->inner = SP_NEW(s->arena, sp_block_schedule, control->block_count);
  if (!plan->inner) return sp_out_of_memory();
  const sp_instrs *tested = &control->blocks[0].parameters;
  for (int i = 0; i < tested->count; i++) plan_of(s, tested->items[i])->outlives_block = true;
  for (int i = 0; i < control->block_count; i++)
    SP_TRY(schedule_block(s, &control->blocks[i], &plan->inner[i]));
  return NULL;
}

static sp_status *schedule_block(const scheduler *s, const sp_block *block,
                                 sp_block_schedule *out) {
  SP_TRY(sp_fuse_block(s->schedule, block, s->waits_for_others, s->arena, out));
  for (int i = 0; i < block->parameters.count; i++) {
    SP_TRY(find_holder(s, block->parameters.items[i]));
    plan_of(s, block->parameters.items[i])->unit = -1;
  }
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    const sp_value_plan *plan = plan_of(s, instr);
    SP_TRY(find_holder(s, instr));
    if (instr->op == SP_OP_WHILE) note_initial_values(s, instr);
    else note_memory_needs(s, instr);
    if (instr->block_count) SP_TRY(schedule_inner_blocks(s, instr));
    note_reads(s, instr->operands, instr->operand_count, block, plan->unit);
    note_reads(s, plan->captures.items, plan->captures.count, block, plan->unit);
  }
  for (int i = 0; i < block->results.count; i++) require_memory(s, block->results.items[i]);
  note_reads(s, block->results.items, block->results.count, block, INT_MAX);
  return NULL;
}

static bool absorbs_sum(const sp_instr *instr, const bool *varying) {
  return sp_sums_leading_axis(instr) && varying[instr->operands[0]->id] &&
         varying[instr->operands[1]->id];
}

// Sets *out to each value's `varying`, by id, or to NULL if the replicas must run alone.
static sp_status *prepare_lanes(sp_program *program, const bool *shared_parameters,
                                sp_settings settings, sp_arena *arena, bool **out) {
  *out = NULL;
  if (!shared_parameters || !sp_optimises(settings, SP_OPT_LOCKSTEP)) return NULL;
  int ids = program->id_limit;
  bool *varying = SP_NEW(arena, bool, ids);
  if (!varying) return sp_out_of_memory();
  if (sp_find_varying(program, shared_parameters, varying)) return NULL;
  if (program->replica_count > 1 && sp_optimises(settings, SP_OPT_DISTRIBUTE))
    SP_TRY(sp_distribute_all_reduces(program, varying, absorbs_sum));
  if (program->id_limit > ids) {
    varying = SP_NEW(arena, bool, program->id_limit);
    if (!varying) return sp_out_of_memory();
    sp_find_varying(program, shared_parameters, varying);
  }
  *out = varying;
  return NULL;
}

sp_status *sp_make_schedule(sp_program *program, const bool *shared_parameters,
                            sp_settings settings, sp_arena *arena, sp_schedule *out) {
  bool *varying;
  SP_TRY(prepare_lanes(program, shared_parameters, settings, arena, &varying));
  *out = (sp_schedule){settings, .lanes = varying ? program->replica_count : 1,
                       .values = SP_NEW(arena, sp_value_plan, program->id_limit)};
  if (!out->values) return sp_out_of_memory();
  for (int id = 0; varying && id < program->id_limit; id++) out->values[id].varying = varying[id];
  SP_TRY(sp_absorb_into_products(program, out, arena));
  scheduler s = {out, arena, out->lanes < program->replica_count};
  SP_TRY(survey(&s, &program->body, NULL));
  return schedule_block(&s, &program->body, &out->body);
}
