// The rules that span instructions: identity, scope and nesting.
#include <stdlib.h>

#include "ir/verify.h"

typedef struct {
  const sp_instr *instr; // NULL until the id is defined.
  bool in_scope;
} definition;

typedef struct {
  const sp_program *program;
  definition *definitions; // By id.
} verifier;

static bool has_valid_id(const verifier *v, const sp_instr *instr) {
  return instr && instr->id >= 0 && instr->id < v->program->id_limit;
}

static sp_status *define(verifier *v, const sp_instr *instr) {
  if (!has_valid_id(v, instr) || v->definitions[instr->id].instr)
    return sp_error(SP_INVALID_ARGUMENT, "its id is out of range or not its own");
  SP_TRY(sp_verify_instr(instr, v->program->replica_count));
  v->definitions[instr->id] = (definition){instr, true};
  return NULL;
}

static sp_status *check_uses(const verifier *v, const char *role, sp_instr *const *used,
                             int count) {
  for (int i = 0; i < count; i++) {
    const definition *found = has_valid_id(v, used[i]) ? &v->definitions[used[i]->id] : NULL;
    if (!found || found->instr != used[i] || !found->in_scope)
      return sp_error(SP_INVALID_ARGUMENT, "%s %d is not defined earlier in this or an outer block",
                      role, i);
  }
  return NULL;
}

static sp_status *verify_parameter(verifier *v, const sp_instr *instr, int index) {
  if (instr->op != SP_OP_PARAMETER || instr->attrs.index != index)
    return sp_error(SP_INVALID_ARGUMENT, "it is not parameter %d", index);
  return define(v, instr);
}

static sp_status *verify_block(verifier *v, const sp_block *block, int depth);

static sp_status *verify_listed(verifier *v, const sp_instr *instr, int depth) {
  if (instr->op == SP_OP_PARAMETER)
    return sp_error(SP_INVALID_ARGUMENT, "a parameter is listed among the instructions");
  SP_TRY(check_uses(v, "operand", instr->operands, instr->operand_count));
  for (int i = 0; i < instr->block_count; i++)
    SP_TRY(verify_block(v, &instr->blocks[i], depth + 1));
  return define(v, instr);
}

static sp_status *locate(sp_status *status, const sp_instr *instr) {
  if (!status) return NULL;
  if (!instr->origin) return sp_annotate(status, "instruction %d", instr->id);
  return sp_annotate(status, "instruction %d, from node '%s'", instr->id, instr->origin);
}

static void leave_scope(verifier *v, const sp_instrs *instrs) {
  for (int i = 0; i < instrs->count; i++) v->definitions[instrs->items[i]->id].in_scope = false;
}

static sp_status *verify_block(verifier *v, const sp_block *block, int depth) {
  if (depth > SP_MAX_BLOCK_DEPTH)
    return sp_error(SP_INVALID_ARGUMENT, "blocks nest more than %d deep", SP_MAX_BLOCK_DEPTH);
  for (int i = 0; i < block->parameters.count; i++)
    SP_TRY(locate(verify_parameter(v, block->parameters.items[i], i), block->parameters.items[i]));
  for (int i = 0; i < block->instrs.count; i++)
    SP_TRY(locate(verify_listed(v, block->instrs.items[i], depth), block->instrs.items[i]));
  SP_TRY(check_uses(v, "result", block->results.items, block->results.count));
  for (int i = 0; i < block->results.count; i++)
    if (block->results.items[i]->block_count)
      return sp_error(SP_INVALID_ARGUMENT, "result %d is a while or case, not a value of one", i);
  leave_scope(v, &block->parameters);
  leave_scope(v, &block->instrs);
  return NULL;
}

sp_status *sp_verify(const sp_program *program) {
  verifier v = {program, calloc((size_t)program->id_limit + 1, sizeof(definition))};
  if (!v.definitions) return sp_out_of_memory();
  sp_status *status = verify_block(&v, &program->body, 0);
  free(v.definitions);
  return status;
}
