#include "passes/distribute.h"

#include "passes/rewriter.h"

typedef struct {
  const sp_block *block;
  int summed_uses; // Those that need only its sum over the replicas.
  const sp_groups *groups;
  bool leads_to_product;
  // Set if it is an all-reduce or is to become its own sum: a copy with the operands that it had.
  const sp_instr *original;
  sp_value sum; // Of a product: its all-reduce, once there is one.
} value_facts;

// The arrays go by id, and cover the program as it came.
typedef struct {
  sp_arena scratch;
  sp_absorbs_sum *absorbs;
  const bool *varying;
  const int *uses;
  value_facts *facts;
  bool found_any;
} distributor;

static bool sums_all_replicas(const sp_instr *instr) {
  return instr->op == SP_OP_ALL_REDUCE && instr->attrs.function == SP_FN_ADD &&
         instr->attrs.groups.count == 1;
}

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

// Nothing may need the lanes' own values. Narrower floats would be rounded at other points.
static bool can_sum_early(const distributor *d, const sp_instr *x) {
  return d->facts[x->id].groups && d->facts[x->id].summed_uses == d->uses[x->id] &&
         (x->type.dtype == SP_F32 || x->type.dtype == SP_F64);
}

static void count_summed_uses(const distributor *d, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) d->facts[block->instrs.items[i]->id].block = block;
  for (int i = block->instrs.count - 1; i >= 0; i--) {
    const sp_instr *instr = block->instrs.items[i];
    bool is_sum = sums_all_replicas(instr);
    if (!is_sum && !can_sum_early(d, instr)) continue;
    for (int j = 0; j < instr->operand_count; j++) {
      value_facts *term = &d->facts[instr->operands[j]->id];
      if (term->block != block || (!is_sum && !is_term(d, instr, j))) continue;
      term->summed_uses++;
      term->groups = is_sum ? &instr->attrs.groups : d->facts[instr->id].groups;
    }
  }
}

static bool has_term_with_product(const distributor *d, const sp_instr *instr) {
  for (int i = 0; i < instr->operand_count; i++)
    if (d->facts[instr->operands[i]->id].leads_to_product) return true;
  return false;
}

static sp_status *keep_original(distributor *d, const sp_instr *instr) {
  sp_instr *copy = sp_arena_copy(&d->scratch, instr, 1, sizeof *instr);
  if (!copy) return sp_out_of_memory();
  copy->operands =
      sp_arena_copy(&d->scratch, instr->operands, (size_t)instr->operand_count, sizeof(sp_value));
  d->facts[instr->id].original = copy;
  return copy->operands ? NULL : sp_out_of_memory();
}

static sp_status *survey(distributor *d, const sp_block *block) {
  count_summed_uses(d, block);
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) SP_TRY(survey(d, &instr->blocks[j]));
    // All the users of a value that leads to a product are sums, or have it as a term.
    bool takes_sum = has_term_with_product(d, instr), is_sum = sums_all_replicas(instr);
    if (takes_sum) SP_TRY(keep_original(d, instr));
    d->found_any |= takes_sum && !is_sum;
    d->facts[instr->id].leads_to_product =
        !is_sum && can_sum_early(d, instr) && (takes_sum || d->absorbs(instr, d->varying));
  }
  return NULL;
}

// `x` is what has taken the place of `original`.
static sp_value sum_over_lanes(sp_builder *b, const distributor *d, const sp_instr *original,
                               sp_value x, sp_groups groups) {
  value_facts *facts = &d->facts[original->id];
  if (!d->varying[original->id]) return sp_mul(b, x, sp_full_like(b, x, groups.size));
  if (!facts->leads_to_product) return sp_all_reduce(b, SP_FN_ADD, x, groups);
  if (facts->original) return x;
  if (!facts->sum) facts->sum = sp_all_reduce(b, SP_FN_ADD, x, groups);
  return facts->sum;
}

static sp_value sum_terms(sp_builder *b, sp_instr *instr, void *context) {
  const distributor *d = context;
  const sp_instr *original = d->facts[instr->id].original;
  if (!original) return NULL;
  if (instr->op == SP_OP_ALL_REDUCE)
    return sum_over_lanes(b, d, original->operands[0], instr->operands[0], instr->attrs.groups);
  for (int i = 0; i < instr->operand_count; i++)
    if (is_term(d, original, i))
      instr->operands[i] = sum_over_lanes(b, d, original->operands[i], instr->operands[i],
                                          *d->facts[instr->id].groups);
  return NULL;
}

sp_status *sp_distribute_all_reduces(sp_program *program, const bool *varying,
                                     sp_absorbs_sum *absorbs) {
  distributor d = {.absorbs = absorbs, .varying = varying};
  d.uses = sp_count_uses(program, &d.scratch);
  d.facts = SP_NEW(&d.scratch, value_facts, program->id_limit);
  sp_status *status = d.uses && d.facts ? survey(&d, &program->body) : sp_out_of_memory();
  if (!status && d.found_any) status = sp_rewrite_program(program, sum_terms, &d);
  sp_arena_free(&d.scratch);
  return status;
}
