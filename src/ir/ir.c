#include "ir/ir.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
  unsigned traits;
} opcodes[] = {
#define X(NAME, name, traits) {#name, traits},
    SP_OPCODES(X)
#undef X
};

const char *sp_opcode_name(sp_opcode op) { return opcodes[op].name; }

bool sp_opcode_is(sp_opcode op, unsigned traits) { return opcodes[op].traits & traits; }

const char *sp_instr_name(const sp_instr *instr) {
  return instr->op == SP_OP_APPLY ? sp_function_name(instr->attrs.function)
                                  : sp_opcode_name(instr->op);
}

sp_status *sp_program_create(int replica_count, sp_program **out) {
  sp_program *program = calloc(1, sizeof *program);
  if (!program) return sp_out_of_memory();
  program->replica_count = replica_count;
  *out = program;
  return NULL;
}

void sp_program_free(sp_program *program) {
  if (!program) return;
  sp_arena_free(&program->arena);
  free(program);
}

static size_t member_count(const sp_groups *groups) {
  return (size_t)groups->count * (size_t)groups->size;
}

sp_instr *sp_instr_create(sp_program *program, const sp_instr *model) {
  sp_arena *arena = &program->arena;
  sp_instr *instr = sp_arena_copy(arena, model, 1, sizeof *model);
  if (!instr) return NULL;
  instr->id = program->id_limit++;
  instr->operands =
      sp_arena_copy(arena, model->operands, (size_t)model->operand_count, sizeof(sp_instr *));
  if (!instr->operands) return NULL;
  sp_groups *groups = &instr->attrs.groups;
  if (!groups->members) return instr;
  groups->members = sp_arena_copy(arena, groups->members, member_count(groups), sizeof(int32_t));
  return groups->members ? instr : NULL;
}

static bool same_groups(const sp_groups *a, const sp_groups *b) {
  return a->count == b->count && a->size == b->size &&
         (!member_count(a) || !memcmp(a->members, b->members, member_count(a) * sizeof(int32_t)));
}

static bool same_geometry(const sp_instr *a, const sp_instr *b) {
  const sp_attributes *x = &a->attrs, *y = &b->attrs;
  switch (a->op) {
  case SP_OP_SHARD:
  case SP_OP_ENTER_MANUAL:
  case SP_OP_LEAVE_MANUAL:
  case SP_OP_BROADCAST:
  case SP_OP_TRANSPOSE: return !memcmp(x->map, y->map, sizeof x->map);
  case SP_OP_SLICE:
  case SP_OP_PAD: return !memcmp(&x->lattice, &y->lattice, sizeof x->lattice);
  default: return !memcmp(&x->window, &y->window, sizeof x->window);
  }
}

bool sp_same_attributes(const sp_instr *a, const sp_instr *b) {
  const sp_attributes *x = &a->attrs, *y = &b->attrs;
  return a->op == b->op && x->function == y->function && x->index == y->index &&
         x->axis == y->axis && x->concat_axis == y->concat_axis && x->batch_rank == y->batch_rank &&
         x->axes == y->axes && x->backwards == y->backwards && x->transpose_a == y->transpose_a &&
         x->transpose_b == y->transpose_b && x->has_effect == y->has_effect &&
         x->rounds == y->rounds && x->of_cores == y->of_cores &&
         x->feature_groups == y->feature_groups && same_groups(&x->groups, &y->groups) &&
         same_geometry(a, b);
}

const sp_instrs *sp_yields_of(const sp_instr *control) {
  return &control->blocks[control->block_count - 1].results;
}

bool sp_is_parameter_of(const sp_block *block, const sp_instr *x) {
  return x->op == SP_OP_PARAMETER && x->attrs.index < block->parameters.count &&
         block->parameters.items[x->attrs.index] == x;
}

static void count_uses_in(const sp_block *block, int *uses) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->operand_count; j++) uses[instr->operands[j]->id]++;
    for (int j = 0; j < instr->block_count; j++) count_uses_in(&instr->blocks[j], uses);
  }
  for (int i = 0; i < block->results.count; i++) uses[block->results.items[i]->id]++;
}

int *sp_count_uses(const sp_program *program, sp_arena *arena) {
  int *uses = SP_NEW(arena, int, program->id_limit);
  if (uses) count_uses_in(&program->body, uses);
  return uses;
}
