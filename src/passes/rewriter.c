#include "passes/rewriter.h"

#include <stdlib.h>

typedef struct {
  sp_builder builder;
  sp_rewrite_rule *rule;
  void *context;
  sp_value *replacements; // By id.
} rewriter;

static void substitute(const rewriter *r, sp_value *values, int count) {
  for (int i = 0; i < count; i++)
    if (r->replacements[values[i]->id]) values[i] = r->replacements[values[i]->id];
}

static void rewrite_block(rewriter *r, sp_block *block) {
  sp_builder *b = &r->builder;
  sp_instrs old = block->instrs;
  block->instrs = (sp_instrs){0};
  for (int i = 0; i < old.count && !sp_failed(b); i++) {
    sp_instr *instr = old.items[i];
    substitute(r, instr->operands, instr->operand_count);
    for (int j = 0; j < instr->block_count; j++) rewrite_block(r, &instr->blocks[j]);
    b->block = block;
    b->origin = instr->origin;
    if (!sp_failed(b)) r->replacements[instr->id] = r->rule(b, instr, r->context);
    if (!r->replacements[instr->id] && !SP_PUSH(&b->program->arena, &block->instrs, instr))
      sp_fail_with(b, sp_out_of_memory());
  }
  substitute(r, block->results.items, block->results.count);
}

sp_status *sp_rewrite_program(sp_program *program, sp_rewrite_rule *rule, void *context) {
  rewriter r = {{program}, rule, context, calloc((size_t)program->id_limit + 1, sizeof(sp_value))};
  if (!r.replacements) return sp_out_of_memory();
  rewrite_block(&r, &program->body);
  free(r.replacements);
  return r.builder.status;
}

bool sp_is_filled_with(sp_value x, double *number) {
  if (x->op == SP_OP_BROADCAST) x = x->operands[0];
  if (x->op != SP_OP_CONSTANT || !sp_dtype_in(x->type.dtype, SP_REALS)) return false;
  // Larger constants are not searched, which keeps a question about one value cheap.
  enum { MOST_SEARCHED = 4096 };
  int64_t count = sp_type_elements(&x->type);
  if (count < 1 || count > MOST_SEARCHED) return false;
  *number = sp_tensor_real(x->value, 0);
  for (int64_t i = 1; i < count; i++)
    if (sp_tensor_real(x->value, i) != *number) return false;
  return true;
}

bool sp_is_all_zeros(sp_value x) {
  double number;
  return sp_is_filled_with(x, &number) && number == 0;
}
