#include "passes/distribute.h"

#include "passes/rewriter.h"

typedef struct {
  const sp_block *block;
  bool leads_to_product;
  const sp_groups *summed_over; // Set if the value is to become its own sum over the lanes.
} value_facts;

// The arrays go by id, and cover the program as it came.
typedef struct {
  sp_absorbs_sum *absorbs;
  bool *varying;
  const int *uses;
  value_facts *facts;
  bool found_any;
} distributor;

// Whether summing that operand over the lanes, with the others of its kind, sums the result.
static bool is_term(const distributor *d, const sp_instr *instr, int index) {
  switch (instr->op) {
  case SP_OP_RESHAPE:
  case SP_OP_TRANSPOSE:
  case SP_OP_CONCAT:
  case SP_OP_PAD: return true;
  case SP_OP_APPLY: break;
  default: return false;
  }
  switch (instr->attrs.function) {
  case SP_FN_NEG:
  case SP_FN_ADD:
  case SP_FN_SUB: return true;
  case SP_FN_MUL: return !d->varying[instr->operands[!index]->id];
  case SP_FN_DIV: return !index && !d->varying[instr->operands[1]->id];
  default: return false;
  }
}

// Nothing else may need the lanes' own values.
static bool can_sum_early(const distributor *d, const sp_instr *x, const sp_block *block) {
  const value_facts *facts = &d->facts[x->id];
  return facts->leads_to_product && facts->block == block && d->uses[x->id] == 1;
}

static bool leads_to_product(const distributor *d, const sp_instr *instr, const sp_block *block) {
  // Narrower floats would be rounded at other points.
  if (instr->type.dtype != SP_F32 && instr->type.dtype != SP_F64) return false;
  if (d->absorbs(instr, d->varying)) return true;
  for (int i = 0; i < instr->operand_count; i++)
    if (is_term(d, instr, i) && can_sum_early(d, instr->operands[i], block)) return true;
  return false;
}

static void pass_sum_up(distributor *d, const sp_instr *x, const sp_block *block,
                        const sp_groups *groups) {
  if (!can_sum_early(d, x, block) || d->absorbs(x, d->varying)) return;
  d->facts[x->id].summed_over = groups;
  d->found_any = true;
}

static void survey(distributor *d, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) survey(d, &instr->blocks[j]);
    d->facts[instr->id] = (value_facts){block, leads_to_product(d, instr, block)};
  }
  for (int i = block->instrs.count - 1; i >= 0; i--) {
    const sp_instr *instr = block->instrs.items[i];
    const sp_attributes *attrs = &instr->attrs;
    if (instr->op == SP_OP_ALL_REDUCE && attrs->function == SP_FN_ADD && attrs->groups.count == 1)
      pass_sum_up(d, instr->operands[0], block, &attrs->groups);
    const sp_groups *groups = d->facts[instr->id].summed_over;
    for (int j = 0; groups && j < instr->operand_count; j++)
      if (is_term(d, instr, j)) pass_sum_up(d, instr->operands[j], block, groups);
  }
}

static sp_value sum_over_lanes(sp_builder *b, const distributor *d, sp_value x, sp_groups groups) {
  if (d->facts[x->id].summed_over) return x;
  if (d->varying[x->id]) return sp_all_reduce(b, SP_FN_ADD, x, groups);
  return sp_mul(b, x, sp_full_like(b, x, groups.size));
}

static sp_value sum_terms(sp_builder *b, sp_instr *instr, void *context) {
  const distributor *d = context;
  if (instr->op == SP_OP_ALL_REDUCE && d->facts[instr->operands[0]->id].summed_over) {
    // A finished sum may be a term of the next one, and is then uniform like any other.
    sp_value sum = instr->operands[0];
    d->facts[sum->id].summed_over = NULL;
    d->varying[sum->id] = false;
    return sum;
  }
  const sp_groups *groups = d->facts[instr->id].summed_over;
  if (!groups) return NULL;
  // Which operand of a mul is the term depends on the other, so they are asked about first.
  bool first_is_term = is_term(d, instr, 0), rest_are_terms = is_term(d, instr, 1);
  for (int i = 0; i < instr->operand_count; i++)
    if (i ? rest_are_terms : first_is_term)
      instr->operands[i] = sum_over_lanes(b, d, instr->operands[i], *groups);
  return NULL;
}

sp_status *sp_distribute_all_reduces(sp_program *program, bool *varying, sp_absorbs_sum *absorbs) {
  sp_arena scratch = {0};
  distributor d = {absorbs, varying, sp_count_uses(program, &scratch),
                   SP_NEW(&scratch, value_facts, program->id_limit)};
  sp_status *status = d.uses && d.facts ? NULL : sp_out_of_memory();
  if (!status) survey(&d, &program->body);
  if (d.found_any) status = sp_rewrite_program(program, sum_terms, &d);
  sp_arena_free(&scratch);
  return status;
}
