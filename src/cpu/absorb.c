#include "cpu/absorb.h"

#include <math.h>
#include <string.h>

typedef struct {
  const sp_block *block;
  int uses;
  bool dropped;
} value_facts;

typedef struct {
  sp_program *program;
  sp_schedule *schedule;
  value_facts *facts; // By id.
} absorber;

// What one more link would make of a product.
typedef struct {
  sp_fused_product fused;
  sp_instr *operands[SP_MOST_PRODUCT_OPERANDS];
  int operand_count;
  bool varying;
} attempt;

static bool varies(const absorber *a, const sp_instr *value) {
  return a->schedule->values[value->id].varying;
}

static void count_uses(const absorber *a, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    a->facts[instr->id].block = block;
    for (int j = 0; j < instr->operand_count; j++) a->facts[instr->operands[j]->id].uses++;
    for (int j = 0; j < instr->block_count; j++) count_uses(a, &instr->blocks[j]);
  }
  for (int i = 0; i < block->results.count; i++) a->facts[block->results.items[i]->id].uses++;
}

// Recurses only through what a link is matched against: a comparison and its broadcast.
static void release(const absorber *a, const sp_instr *value) {
  value_facts *facts = &a->facts[value->id];
  if (--facts->uses || value->op == SP_OP_PARAMETER) return;
  facts->dropped = true;
  for (int i = 0; i < value->operand_count; i++) release(a, value->operands[i]);
}

// ---- Operands that an epilogue can read ----

// The uniform value that `x` repeats, if it is one number; else NULL.
static sp_instr *repeated_number(const absorber *a, const sp_instr *x) {
  if (x->op != SP_OP_BROADCAST || varies(a, x)) return NULL;
  return sp_type_elements(&x->operands[0]->type) == 1 ? x->operands[0] : NULL;
}

// The same for one number for each of the product's columns.
static sp_instr *repeated_row(const absorber *a, const attempt *t, const sp_instr *x) {
  if (x->op != SP_OP_BROADCAST || varies(a, x)) return NULL;
  const sp_type *row = &x->operands[0]->type, *product = &t->fused.product.type;
  int64_t columns = product->dims[product->rank - 1];
  bool fits = row->rank && x->attrs.map[row->rank - 1] == x->type.rank - 1 &&
              row->dims[row->rank - 1] == columns && sp_type_elements(row) == columns &&
              x->type.dims[x->type.rank - 1] == columns;
  return fits ? x->operands[0] : NULL;
}

static bool is_constant_number(const absorber *a, const sp_instr *x, float *out) {
  const sp_instr *number = repeated_number(a, x);
  if (!number || number->op != SP_OP_CONSTANT || number->type.dtype != SP_F32) return false;
  *out = *(const float *)number->value->data;
  return !isnan(*out);
}

// An elementwise value with no other user would be stored only for the product's sake.
static bool is_stored_alike(const absorber *a, const attempt *t, const sp_instr *x) {
  return varies(a, x) == t->varying && !sp_opcode_is(x->op, SP_IS_VIEW) &&
         !(sp_opcode_is(x->op, SP_IS_ELEMENTWISE) && a->facts[x->id].uses == 1);
}

// ---- Links ----

static bool advance(attempt *t, sp_product_stage stage) {
  if (t->fused.stage >= stage) return false;
  t->fused.stage = stage;
  t->fused.has_epilogue |= stage != SP_PRODUCT_TRANSPOSED;
  return true;
}

static bool take(attempt *t, sp_product_stage stage, sp_instr *operand, int *index) {
  if (!operand || !advance(t, stage)) return false;
  *index = t->operand_count;
  t->operands[t->operand_count++] = operand;
  return true;
}

static bool take_addend(const absorber *a, attempt *t, sp_instr *x) {
  return is_stored_alike(a, t, x) && take(t, SP_PRODUCT_ADDED, x, &t->fused.inputs.addend);
}

// For select(0 < gate, product, 0).
static bool take_gate(const absorber *a, attempt *t, const sp_instr *select) {
  const sp_instr *test = select->operands[0];
  float low, otherwise;
  return test->op == SP_OP_APPLY && test->attrs.function == SP_FN_LT &&
         is_constant_number(a, test->operands[0], &low) && low == 0 &&
         is_constant_number(a, select->operands[2], &otherwise) && otherwise == 0 &&
         is_stored_alike(a, t, test->operands[1]) &&
         take(t, SP_PRODUCT_GATED, test->operands[1], &t->fused.inputs.gate);
}

// The product is operand `at` of the link.
static bool take_arithmetic(const absorber *a, attempt *t, const sp_instr *link, int at) {
  sp_epilogue_inputs *inputs = &t->fused.inputs;
  sp_epilogue *constants = &inputs->constants;
  sp_instr *other = link->operands[at ? 0 : link->operand_count - 1];
  switch (link->attrs.function) {
  case SP_FN_MUL:
    constants->one_scale = repeated_number(a, other);
    return take(t, SP_PRODUCT_SCALED,
                constants->one_scale ? repeated_number(a, other) : repeated_row(a, t, other),
                &inputs->scale);
  case SP_FN_ADD:
    return take(t, SP_PRODUCT_BIASED, repeated_row(a, t, other), &inputs->bias) ||
           take_addend(a, t, other);
  case SP_FN_SUB:
    inputs->negates = true;
    return at == 1 && t->fused.stage <= SP_PRODUCT_SCALED &&
           (!inputs->scale || constants->one_scale) && take_addend(a, t, other);
  case SP_FN_MAX:
    constants->has_floor = true;
    return is_constant_number(a, other, &constants->floor) && advance(t, SP_PRODUCT_FLOORED);
  case SP_FN_MIN:
    constants->has_ceiling = true;
    return is_constant_number(a, other, &constants->ceiling) && advance(t, SP_PRODUCT_CAPPED);
  case SP_FN_SELECT: return at == 1 && take_gate(a, t, link);
  default: return false;
  }
}

static bool take_all_reduce(const absorber *a, attempt *t, const sp_instr *sum) {
  t->fused.sums_lanes = true;
  return t->varying && t->fused.stage == SP_PRODUCT_ALONE && sum->attrs.function == SP_FN_ADD &&
         sum->attrs.groups.count == 1 && sp_sums_leading_axis(&t->fused.product) &&
         varies(a, t->operands[0]) && varies(a, t->operands[1]);
}

static bool take_transpose(attempt *t, const sp_instr *transpose) {
  const sp_instr *product = &t->fused.product;
  int last = transpose->type.rank - 1;
  memcpy(t->fused.order, transpose->attrs.map, sizeof t->fused.order);
  return product->op == SP_OP_DOT && !t->fused.reshaped && t->fused.order[last] == last &&
         t->fused.stage <= SP_PRODUCT_BIASED && sp_type_elements(&t->operands[0]->type) &&
         advance(t, SP_PRODUCT_TRANSPOSED);
}

static bool take_link(const absorber *a, attempt *t, const sp_instr *link, int at) {
  if (link->op == SP_OP_ALL_REDUCE) return take_all_reduce(a, t, link);
  if (!sp_optimises(a->schedule->settings, SP_OPT_EPILOGUE)) return false;
  if (link->op == SP_OP_RESHAPE) return t->fused.reshaped = true;
  if (link->type.dtype != SP_F32 || varies(a, link) != t->varying) return false;
  if (link->op == SP_OP_TRANSPOSE) return take_transpose(t, link);
  return link->op == SP_OP_APPLY && take_arithmetic(a, t, link, at);
}

// ---- Rewriting ----

// Makes `instr` the product that `t` describes.
static sp_status *overwrite(const absorber *a, sp_instr *instr, const attempt *t) {
  sp_arena *arena = &a->program->arena;
  sp_instr *was = sp_arena_copy(arena, instr, 1, sizeof *instr);
  sp_fused_product *fused = sp_arena_copy(arena, &t->fused, 1, sizeof *fused);
  sp_instr **operands =
      sp_arena_copy(arena, t->operands, (size_t)t->operand_count, sizeof(sp_instr *));
  if (!was || !fused || !operands || !SP_PUSH(arena, &fused->members, was))
    return sp_out_of_memory();
  *instr = fused->product;
  instr->id = was->id;
  instr->type = was->type;
  instr->operands = operands;
  instr->operand_count = t->operand_count;
  a->schedule->values[instr->id].product = fused;
  for (int i = 0; i < instr->operand_count; i++) a->facts[operands[i]->id].uses++;
  for (int i = 0; i < was->operand_count; i++) release(a, was->operands[i]);
  return NULL;
}

// A kernel rounds float32 to bfloat16 as it reads, which saves a copy of each weight.
static sp_instr *before_rounding(const absorber *a, sp_instr *x) {
  if (x->op != SP_OP_CONVERT || x->type.dtype != SP_BF16) return x;
  sp_instr *source = x->operands[0];
  bool is_stored = source->op == SP_OP_PARAMETER || source->op == SP_OP_CONSTANT;
  bool skips = is_stored && source->type.dtype == SP_F32 &&
               sp_optimises(a->schedule->settings, SP_OPT_PREPARE);
  return skips ? source : x;
}

static sp_status *start_product(const absorber *a, sp_instr *product) {
  attempt t = {{*product}, {product->operands[0], before_rounding(a, product->operands[1])}, 2};
  return overwrite(a, product, &t);
}

static sp_status *extend_product(const absorber *a, sp_instr *link) {
  for (int at = link->operand_count - 1; at >= 0; at--) {
    const sp_instr *product = link->operands[at];
    const value_facts *facts = &a->facts[product->id];
    if (!sp_is_product(product->op) || facts->uses != 1 ||
        facts->block != a->facts[link->id].block || !sp_type_elements(&link->type))
      continue;
    attempt t = {
        *a->schedule->values[product->id].product, {0}, product->operand_count, varies(a, product)};
    memcpy(t.operands, product->operands, (size_t)t.operand_count * sizeof(sp_instr *));
    if (take_link(a, &t, link, at)) return overwrite(a, link, &t);
  }
  return NULL;
}

static sp_status *absorb_in(const absorber *a, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) SP_TRY(absorb_in(a, &instr->blocks[j]));
    SP_TRY(sp_is_product(instr->op) ? start_product(a, instr) : extend_product(a, instr));
  }
  return NULL;
}

static void sweep(const absorber *a, sp_block *block) {
  int kept = 0;
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) sweep(a, &instr->blocks[j]);
    if (!a->facts[instr->id].dropped) block->instrs.items[kept++] = instr;
  }
  block->instrs.count = kept;
}

sp_status *sp_absorb_into_products(sp_program *program, sp_schedule *schedule, sp_arena *scratch) {
  absorber a = {program, schedule, SP_NEW(scratch, value_facts, program->id_limit)};
  if (!a.facts) return sp_out_of_memory();
  count_uses(&a, &program->body);
  SP_TRY(absorb_in(&a, &program->body));
  sweep(&a, &program->body);
  return NULL;
}
