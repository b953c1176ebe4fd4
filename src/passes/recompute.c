// Computing a cheap value again, instead of keeping it in memory until a much later use.
//
// A stage is the work between two instructions that need the whole of their operands, such as
// products. A value that passes from one stage to a later one costs a write and a read. If it is a
// few cheap steps from one tensor, the later stage can read that tensor instead.
#include <limits.h>

#include "passes/passes.h"

enum {
  LEAST_ELEMENTS = 4096, // Smaller values stay in the cache.
  MOST_STEPS = 6,
  SMALL_SHARE = 8, // A broadcast of at most this fraction of its elements is free to read.
};

typedef struct {
  const sp_block *block;
  int stage, first_use; // Both are stages.
  int use_count;
  bool stored;          // Something needs it in memory anyway.
  bool follows_product; // So an engine may get it for nothing, as the product is stored.
  int steps;            // To compute it from `source`; 0 if it is not to be computed again.
  const sp_instr *source;
  sp_instr *operands[3]; // As they were before any became a copy.
  sp_instr *copy;        // The latest, made for `copy_stage`.
  int copy_stage;
} facts;

typedef struct {
  sp_program *program;
  facts *of; // By id, for the original instructions.
} recomputer;

static bool is_elementwise(const sp_instr *instr) {
  return sp_opcode_is(instr->op, SP_IS_ELEMENTWISE);
}

static bool is_product(const sp_instr *instr) {
  return instr->op == SP_OP_DOT || instr->op == SP_OP_CONV || instr->op == SP_OP_CONV_INPUT_GRAD ||
         instr->op == SP_OP_CONV_FILTER_GRAD;
}

// Whether it can take its operands a piece at a time, as they are computed.
static bool streams(const sp_instr *instr) {
  return is_elementwise(instr) || instr->op == SP_OP_REDUCE || instr->op == SP_OP_POOL ||
         instr->op == SP_OP_POOL_GRAD;
}

bool sp_keeps_rows(const sp_instr *instr) {
  if (instr->op != SP_OP_REDUCE)
    return streams(instr) || instr->op == SP_OP_RESHAPE || instr->op == SP_OP_BROADCAST ||
           instr->op == SP_OP_SLICE;
  const sp_type *x = &instr->operands[0]->type;
  int leading = 0;
  while (leading < x->rank && x->dims[leading] == 1) leading++;
  return !(instr->attrs.axes >> leading & 1);
}

static bool is_cheap(const sp_instr *instr) {
  if (instr->op != SP_OP_APPLY) return instr->op == SP_OP_CONVERT;
  switch (instr->attrs.function) {
  case SP_FN_NEG:
  case SP_FN_ABS:
  case SP_FN_ADD:
  case SP_FN_SUB:
  case SP_FN_MUL:
  case SP_FN_MIN:
  case SP_FN_MAX:
  case SP_FN_EQ:
  case SP_FN_NE:
  case SP_FN_LT:
  case SP_FN_LE:
  case SP_FN_SELECT: return true;
  default: return false;
  }
}

static bool is_small_broadcast(const sp_instr *x) {
  return x->op == SP_OP_BROADCAST &&
         sp_type_elements(&x->operands[0]->type) <= sp_type_elements(&x->type) / SMALL_SHARE;
}

static void assign_stages(const recomputer *r, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    facts *own = &r->of[instr->id];
    *own = (facts){block, .first_use = INT_MAX};
    for (int j = 0; j < instr->operand_count; j++) {
      facts *operand = &r->of[instr->operands[j]->id];
      operand->use_count++;
      operand->stored |= operand->block != block || !streams(instr);
      bool ends_stage = instr->operands[j]->operand_count && !sp_keeps_rows(instr->operands[j]);
      int ready = operand->stage + ends_stage;
      if (operand->block == block && ready > own->stage) own->stage = ready;
    }
    for (int j = 0; j < instr->block_count; j++) assign_stages(r, &instr->blocks[j]);
  }
  for (int i = 0; i < block->results.count; i++) r->of[block->results.items[i]->id].stored = true;
}

// An engine computes an elementwise value next to its first user.
static void delay_elementwise(const recomputer *r, const sp_block *block) {
  for (int i = block->instrs.count - 1; i >= 0; i--) {
    const sp_instr *instr = block->instrs.items[i];
    facts *own = &r->of[instr->id];
    if (is_elementwise(instr) && own->first_use != INT_MAX) own->stage = own->first_use;
    for (int j = 0; j < instr->operand_count; j++) {
      facts *operand = &r->of[instr->operands[j]->id];
      if (operand->block == block && own->stage < operand->first_use)
        operand->first_use = own->stage;
    }
  }
}

// Decides whether the value is to be computed again.
static void judge(const recomputer *r, const sp_instr *instr) {
  if (!is_cheap(instr) || sp_type_elements(&instr->type) < LEAST_ELEMENTS) return;
  facts *own = &r->of[instr->id];
  bool has_one_source = true;
  int steps = 1;
  for (int i = 0; i < instr->operand_count; i++) {
    const sp_instr *operand = instr->operands[i];
    const facts *known = &r->of[operand->id];
    own->operands[i] = instr->operands[i];
    if (is_small_broadcast(operand)) continue;
    own->follows_product |=
        known->use_count == 1 && (is_product(operand) || known->follows_product);
    const sp_instr *source = known->steps ? known->source : operand;
    has_one_source &= !own->source || !source || own->source == source;
    if (source) own->source = source;
    steps += known->steps;
  }
  bool saves = !own->source ||
               sp_dtype_size(own->source->type.dtype) <= 2 * sp_dtype_size(instr->type.dtype);
  if (has_one_source && saves && steps <= MOST_STEPS && !own->stored && !own->follows_product)
    own->steps = steps;
}

// Makes `user` read copies, which are appended to `list`, of what earlier stages compute. It
// recurses at most MOST_STEPS deep. False when memory runs out.
static bool use_copies(const recomputer *r, sp_instr *user, int stage, sp_instrs *list) {
  for (int i = 0; i < user->operand_count; i++) {
    facts *operand = &r->of[user->operands[i]->id];
    if (!operand->steps || operand->stage == stage) continue;
    if (!operand->copy || operand->copy_stage != stage) {
      sp_instr model = *user->operands[i];
      model.operands = operand->operands;
      sp_instr *copy = sp_instr_create(r->program, &model);
      if (!copy || !use_copies(r, copy, stage, list) || !SP_PUSH(&r->program->arena, list, copy))
        return false;
      operand->copy = copy;
      operand->copy_stage = stage;
    }
    user->operands[i] = operand->copy;
  }
  return true;
}

static sp_status *recompute_block(const recomputer *r, sp_block *block) {
  delay_elementwise(r, block);
  sp_instrs list = {0};
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) SP_TRY(recompute_block(r, &instr->blocks[j]));
    judge(r, instr);
    if (!use_copies(r, instr, r->of[instr->id].stage, &list) ||
        !SP_PUSH(&r->program->arena, &list, instr))
      return sp_out_of_memory();
  }
  block->instrs = list;
  return NULL;
}

sp_status *sp_recompute_cheap_values(sp_program *program) {
  sp_arena scratch = {0};
  recomputer r = {program, SP_NEW(&scratch, facts, program->id_limit)};
  if (r.of) assign_stages(&r, &program->body);
  sp_status *status = r.of ? recompute_block(&r, &program->body) : sp_out_of_memory();
  sp_arena_free(&scratch);
  return status;
}
