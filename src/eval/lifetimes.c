#include "eval/lifetimes.h"

typedef struct {
  sp_lifetime *of;
  const sp_instr *running[SP_MAX_BLOCK_DEPTH + 1]; // By depth.
} walk;

// A use inside a loop or branch counts as one by that loop or branch.
static void note_uses(const walk *w, sp_instr *const *values, int count) {
  for (int i = 0; i < count; i++) {
    sp_lifetime *used = &w->of[values[i]->id];
    used->last_user = w->running[used->depth];
  }
}

static void list_as_spent(const walk *w, const sp_instrs *values) {
  for (int i = 0; i < values->count; i++) {
    sp_lifetime *own = &w->of[values->items[i]->id];
    if (!own->last_user) continue;
    own->next_spent = w->of[own->last_user->id].first_spent;
    w->of[own->last_user->id].first_spent = values->items[i];
  }
}

static void walk_block(walk *w, const sp_block *block, int depth) {
  for (int i = 0; i < block->parameters.count; i++)
    w->of[block->parameters.items[i]->id].depth = depth;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = w->running[depth] = block->instrs.items[i];
    w->of[instr->id] = (sp_lifetime){.last_user = instr, .depth = depth};
    note_uses(w, instr->operands, instr->operand_count);
    for (int j = 0; j < instr->block_count; j++) walk_block(w, &instr->blocks[j], depth + 1);
  }
  w->running[depth] = NULL;
  note_uses(w, block->results.items, block->results.count);
  list_as_spent(w, &block->parameters);
  list_as_spent(w, &block->instrs);
}

const sp_lifetime *sp_find_lifetimes(const sp_program *program, sp_arena *arena) {
  walk w = {SP_NEW(arena, sp_lifetime, program->id_limit)};
  if (w.of) walk_block(&w, &program->body, 0);
  return w.of;
}
