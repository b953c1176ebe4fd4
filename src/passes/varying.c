#include "passes/passes.h"

typedef struct {
  bool *varying;
  bool diverges;
  bool back_edge_changed; // A carried value turned out to vary, so its loop needs another look.
} analysis;

static bool result_varies(const bool *varying, const sp_instr *control, int index) {
  if (control->op == SP_OP_WHILE) return varying[control->blocks[1].parameters.items[index]->id];
  for (int i = 0; i < control->block_count; i++)
    if (varying[control->blocks[i].results.items[index]->id]) return true;
  return false;
}

static bool varies(const bool *varying, const sp_instr *instr) {
  switch (instr->op) {
  case SP_OP_ALL_REDUCE:
  case SP_OP_ALL_GATHER: return instr->attrs.groups.count > 1;
  // An engine marks so the calls of its own that give every replica the same.
  case SP_OP_HOST_CALL: return instr->attrs.groups.count != 1;
  case SP_OP_RESULT: return result_varies(varying, instr->operands[0], instr->attrs.index);
  default: break;
  }
  for (int i = 0; i < instr->operand_count; i++)
    if (varying[instr->operands[i]->id]) return true;
  return instr->op == SP_OP_REPLICA_ID || sp_opcode_is(instr->op, SP_IS_COLLECTIVE);
}

// Marks the carried values whose `sources` vary, and returns whether any is new.
static bool spread_to_carried(bool *varying, const sp_instr *loop, sp_instr *const *sources) {
  bool changed = false;
  for (int i = 0; i < loop->operand_count; i++) {
    int in_condition = loop->blocks[0].parameters.items[i]->id;
    int in_body = loop->blocks[1].parameters.items[i]->id;
    if (!varying[sources[i]->id] || varying[in_body]) continue;
    varying[in_condition] = varying[in_body] = changed = true;
  }
  return changed;
}

static void visit(analysis *a, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    if (instr->op == SP_OP_WHILE) spread_to_carried(a->varying, instr, instr->operands);
    for (int j = 0; j < instr->block_count; j++) visit(a, &instr->blocks[j]);

    if (instr->op == SP_OP_WHILE) {
      a->back_edge_changed |= spread_to_carried(a->varying, instr, sp_yields_of(instr)->items);
      a->diverges |= a->varying[instr->blocks[0].results.items[0]->id];
    } else if (instr->op == SP_OP_CASE) {
      a->diverges |= a->varying[instr->operands[0]->id];
    } else {
      a->varying[instr->id] = varies(a->varying, instr);
    }
  }
}

bool sp_find_varying(const sp_program *program, const bool *shared_parameters, bool *varying) {
  for (int id = 0; id < program->id_limit; id++) varying[id] = false;
  if (program->replica_count == 1) return false;
  const sp_instrs *parameters = &program->body.parameters;
  for (int i = 0; i < parameters->count; i++)
    varying[parameters->items[i]->id] = !shared_parameters[i];

  analysis a = {varying, .back_edge_changed = true};
  while (a.back_edge_changed && !a.diverges) {
    a.back_edge_changed = false;
    visit(&a, &program->body);
  }
  return a.diverges;
}
