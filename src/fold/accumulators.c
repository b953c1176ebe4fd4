#include "fold/accumulators.h"

#include "passes/rewriter.h"

enum { MOST_ADDITIONS = 4 };

typedef struct {
  int result_count;        // Of a loop body's parameter: how many instructions pick its last value.
  const sp_groups *groups; // Set on a chosen parameter, its additions and its all-reduce.
  int term;                // Of an addition: the operand that is not the running sum.
} facts;

typedef struct {
  const sp_form *forms;
  const int *uses;
  facts *of; // By id.
  bool found_any;
} finder;

static const sp_instr *parameter_of(const sp_instr *result, int block) {
  return result->operands[0]->blocks[block].parameters.items[result->attrs.index];
}

static const sp_instr *next_value_of(const sp_instr *result) {
  return sp_yields_of(result->operands[0])->items[result->attrs.index];
}

// If x is `sum` plus a few other values, the operand of x that leads to `sum`. Otherwise -1.
static int way_to(const sp_instr *sum, const sp_instr *x, int additions) {
  for (int i = 0; additions && sp_applies(x, SP_FN_ADD) && i < 2; i++)
    if (x->operands[i] == sum || way_to(sum, x->operands[i], additions - 1) >= 0) return i;
  return -1;
}

bool sp_is_accumulated(const sp_instr *result) {
  return result->op == SP_OP_RESULT && result->operands[0]->op == SP_OP_WHILE &&
         (result->type.dtype == SP_F32 || result->type.dtype == SP_F64) &&
         way_to(parameter_of(result, 1), next_value_of(result), MOST_ADDITIONS) >= 0;
}

// Nothing may see a replica's own running sum.
static bool is_private(const finder *f, const sp_instr *result) {
  const sp_instr *sum = parameter_of(result, 1);
  for (const sp_instr *x = next_value_of(result); x != sum;
       x = x->operands[way_to(sum, x, MOST_ADDITIONS)])
    if (f->uses[x->id] != 1) return false;
  return f->uses[sum->id] == 1 && !f->uses[parameter_of(result, 0)->id] &&
         f->uses[result->id] == 1 && f->of[sum->id].result_count == 1;
}

static void consider(finder *f, const sp_instr *all_reduce) {
  const sp_instr *result = all_reduce->operands[0];
  const sp_groups *groups = &all_reduce->attrs.groups;
  if (all_reduce->attrs.function != SP_FN_ADD || groups->count != 1 ||
      f->forms[result->id] != SP_STACKED || !sp_is_accumulated(result) ||
      sp_diverges(f->forms, result->operands[0]) || !is_private(f, result))
    return;
  const sp_instr *sum = parameter_of(result, 1);
  for (const sp_instr *x = next_value_of(result); x != sum;) {
    int way = way_to(sum, x, MOST_ADDITIONS);
    f->of[x->id] = (facts){.groups = groups, .term = !way};
    x = x->operands[way];
  }
  f->of[sum->id].groups = f->of[all_reduce->id].groups = groups;
  f->found_any = true;
}

static void count_result(finder *f, const sp_instr *result) {
  if (result->operands[0]->op == SP_OP_WHILE) f->of[parameter_of(result, 1)->id].result_count++;
}

static void for_each(finder *f, const sp_block *block, sp_opcode op,
                     void (*visit)(finder *, const sp_instr *)) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    if (instr->op == op) visit(f, instr);
    for (int j = 0; j < instr->block_count; j++) for_each(f, &instr->blocks[j], op, visit);
  }
}

static void sum_in_place(sp_builder *b, sp_value *x, const sp_groups *groups) {
  if (groups && !sp_is_all_zeros(*x)) *x = sp_all_reduce(b, SP_FN_ADD, *x, *groups);
}

static sp_value move_sums(sp_builder *b, sp_instr *instr, void *context) {
  const facts *of = context, *own = &of[instr->id];
  for (int i = 0; instr->op == SP_OP_WHILE && i < instr->operand_count; i++)
    sum_in_place(b, &instr->operands[i], of[instr->blocks[1].parameters.items[i]->id].groups);
  if (!own->groups) return NULL;
  if (instr->op == SP_OP_ALL_REDUCE) return instr->operands[0];
  sum_in_place(b, &instr->operands[own->term], own->groups);
  return NULL;
}

sp_status *sp_sum_inside_loops(sp_program *program, const sp_form *forms, bool *changed) {
  sp_arena scratch = {0};
  finder f = {forms, sp_count_uses(program, &scratch), SP_NEW(&scratch, facts, program->id_limit)};
  sp_status *status = f.uses && f.of ? NULL : sp_out_of_memory();
  if (!status) {
    for_each(&f, &program->body, SP_OP_RESULT, count_result);
    for_each(&f, &program->body, SP_OP_ALL_REDUCE, consider);
  }
  if (f.found_any) status = sp_rewrite_program(program, move_sums, f.of);
  *changed = f.found_any;
  sp_arena_free(&scratch);
  return status;
}
