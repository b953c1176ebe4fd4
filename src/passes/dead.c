#include "passes/passes.h"

typedef struct {
  sp_instr *owner; // The while or case whose block defines the value; NULL in the program's body.
  bool live;
  // For a while or case, by yielded value: nonzero if it is needed, and after the sweep begins, its
  // new index plus one.
  int *yields;
} liveness;

typedef struct {
  sp_arena scratch;
  liveness *of; // By id.
  sp_instr **stack;
  int stack_count;
} marker;

static void mark(marker *m, sp_instr *instr) {
  if (!instr || m->of[instr->id].live) return;
  m->of[instr->id].live = true;
  m->stack[m->stack_count++] = instr;
}

static void mark_yield(marker *m, const sp_instr *control, int index) {
  if (m->of[control->id].yields[index]) return;
  m->of[control->id].yields[index] = 1;
  bool is_loop = control->op == SP_OP_WHILE;
  if (is_loop) mark(m, control->operands[index]);
  for (int i = is_loop; i < control->block_count; i++)
    mark(m, control->blocks[i].results.items[index]);
}

static void mark_needs(marker *m, const sp_instr *instr) {
  sp_instr *owner = m->of[instr->id].owner;
  mark(m, owner);
  if (instr->op == SP_OP_WHILE) {
    mark(m, instr->blocks[0].results.items[0]);
    return;
  }
  for (int i = 0; i < instr->operand_count; i++) mark(m, instr->operands[i]);
  if (instr->op == SP_OP_RESULT) mark_yield(m, instr->operands[0], instr->attrs.index);
  if (instr->op == SP_OP_PARAMETER && owner) mark_yield(m, owner, instr->attrs.index);
}

static sp_status *survey(marker *m, const sp_block *block, sp_instr *owner) {
  for (int i = 0; i < block->parameters.count; i++)
    m->of[block->parameters.items[i]->id].owner = owner;
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    m->of[instr->id].owner = owner;
    if (sp_opcode_is(instr->op, SP_IS_COLLECTIVE) || instr->attrs.has_effect) mark(m, instr);
    if (!instr->block_count) continue;
    m->of[instr->id].yields = SP_NEW(&m->scratch, int, sp_yields_of(instr)->count);
    if (!m->of[instr->id].yields) return sp_out_of_memory();
    for (int j = 0; j < instr->block_count; j++) SP_TRY(survey(m, &instr->blocks[j], instr));
  }
  return NULL;
}

static void keep_needed(sp_instr **values, int *count, const int *yields) {
  int kept = 0;
  for (int i = 0; i < *count; i++)
    if (yields[i]) values[kept++] = values[i];
  *count = kept;
}

static void narrow(sp_instr *control, int *yields) {
  for (int i = 0, kept = 0; i < sp_yields_of(control)->count; i++)
    if (yields[i]) yields[i] = ++kept;
  bool is_loop = control->op == SP_OP_WHILE;
  if (is_loop) keep_needed(control->operands, &control->operand_count, yields);
  for (int i = 0; i < control->block_count; i++) {
    sp_block *block = &control->blocks[i];
    if (i || !is_loop) keep_needed(block->results.items, &block->results.count, yields);
    keep_needed(block->parameters.items, &block->parameters.count, yields);
    for (int j = 0; j < block->parameters.count; j++) block->parameters.items[j]->attrs.index = j;
  }
}

static void sweep(const marker *m, sp_block *block) {
  int kept = 0;
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    if (!m->of[instr->id].live) continue;
    block->instrs.items[kept++] = instr;
    if (instr->op == SP_OP_RESULT)
      instr->attrs.index = m->of[instr->operands[0]->id].yields[instr->attrs.index] - 1;
    if (instr->block_count) narrow(instr, m->of[instr->id].yields);
    for (int j = 0; j < instr->block_count; j++) sweep(m, &instr->blocks[j]);
  }
  block->instrs.count = kept;
}

sp_status *sp_remove_dead_values(sp_program *program) {
  marker m = {0};
  m.of = SP_NEW(&m.scratch, liveness, program->id_limit);
  m.stack = SP_NEW(&m.scratch, sp_instr *, program->id_limit);
  sp_status *status = m.of && m.stack ? survey(&m, &program->body, NULL) : sp_out_of_memory();
  if (!status) {
    for (int i = 0; i < program->body.results.count; i++) mark(&m, program->body.results.items[i]);
    while (m.stack_count) mark_needs(&m, m.stack[--m.stack_count]);
    sweep(&m, &program->body);
  }
  sp_arena_free(&m.scratch);
  return status;
}
