// Removing passes over the large tensors around convolutions and pooling.
#include <string.h>

#include "passes/passes.h"

typedef struct {
  sp_instr *pooled; // The latest max pooling of it.
  const sp_block *pooled_in;
} facts;

typedef struct {
  sp_program *program;
  // By id, for the original instructions.
  int *uses;
  facts *of;
  bool changed;
} simplifier;

static bool is_zero(const sp_instr *x) {
  return x->op == SP_OP_CONSTANT && !x->type.rank && sp_dtype_in(x->type.dtype, SP_REALS) &&
         sp_tensor_real(x->value, 0) == 0;
}

static bool is_zeros(const sp_instr *x) {
  return x->op == SP_OP_BROADCAST && is_zero(x->operands[0]);
}

// ---- Margins ----

// Whether a pad adds, or a slice removes, nothing but a margin around the spatial axes, which the
// window has room for.
static bool is_margin(const sp_instr *instr, const sp_type *small, const sp_type *large,
                      const sp_window *window) {
  for (int axis = 0; axis < small->rank; axis++) {
    int64_t start = instr->attrs.lattice.start[axis], room = large->dims[axis] - small->dims[axis];
    bool spatial = axis > 0 && axis < small->rank - 1;
    if (instr->attrs.lattice.step[axis] != 1 || start < 0 || start > room || (room && !spatial))
      return false;
    if (spatial && window->pad[axis - 1] + start > INT32_MAX) return false;
  }
  return sp_type_elements(small) > 0;
}

static void add_margin(sp_instr *conv, const sp_instr *margin) {
  for (int i = 0; i < margin->type.rank - 2; i++)
    conv->attrs.window.pad[i] += margin->attrs.lattice.start[1 + i];
}

static void fold_padding(simplifier *s, sp_instr *conv) {
  const sp_instr *pad = conv->operands[0];
  if (pad->op != SP_OP_PAD || !is_zero(pad->operands[1]) ||
      !is_margin(pad, &pad->operands[0]->type, &pad->type, &conv->attrs.window))
    return;
  add_margin(conv, pad);
  conv->operands[0] = pad->operands[0];
  s->uses[conv->operands[0]->id]++;
  s->changed = true;
}

// Makes `instr` a copy of `model` with its own id, type and list of operands.
static bool become(simplifier *s, sp_instr *instr, const sp_instr *model) {
  sp_instr copy = *model;
  copy.id = instr->id;
  copy.type = instr->type;
  copy.value = NULL;
  copy.operands = sp_arena_copy(&s->program->arena, model->operands, (size_t)model->operand_count,
                                sizeof(sp_instr *));
  if (copy.operands) *instr = copy;
  s->changed = true;
  return copy.operands;
}

// Like the functions below, it returns false when memory runs out.
static bool fold_cropping(simplifier *s, sp_instr *slice) {
  sp_instr gradient = *slice->operands[0];
  if (gradient.op != SP_OP_CONV_INPUT_GRAD || s->uses[gradient.id] > 1 ||
      !is_margin(slice, &slice->type, &gradient.type, &gradient.attrs.window))
    return true;
  add_margin(&gradient, slice);
  return become(s, slice, &gradient);
}

// ---- Gates ----

// A copy of `model` with the sizes of `like` and these operands, appended to `list`; or NULL.
static sp_instr *resized(simplifier *s, sp_instrs *list, const sp_instr *model,
                         const sp_instr *like, sp_instr **operands) {
  sp_instr small = *model;
  small.type = sp_retyped(&like->type, model->type.dtype);
  small.operands = operands;
  small.value = NULL;
  small.stage = SP_STAGE_RUNNING;
  sp_instr *made = sp_instr_create(s->program, &small);
  return made && SP_PUSH(&s->program->arena, list, made) ? made : NULL;
}

// In select(0 < x, pool_grad(dy, x), 0), each dy goes to an x that is its window's maximum. So the
// pooled x can gate dy instead.
static bool gate_before_spreading(simplifier *s, sp_instr *select, const sp_block *block,
                                  sp_instrs *list) {
  const sp_instr *test = select->operands[0], *zeros = select->operands[2];
  sp_instr spread = *select->operands[1];
  if (spread.op != SP_OP_POOL_GRAD || spread.attrs.function != SP_FN_MAX ||
      s->uses[spread.id] > 1 || !is_zeros(zeros) || !sp_applies(test, SP_FN_LT) ||
      !is_zeros(test->operands[0]) || test->operands[1] != spread.operands[1])
    return true;
  sp_instr *dy = spread.operands[0], *x = spread.operands[1], *y = s->of[x->id].pooled;
  if (s->of[x->id].pooled_in != block || !sp_same_type(&y->type, &dy->type) ||
      memcmp(&y->attrs.window, &spread.attrs.window, sizeof(sp_window)) != 0)
    return true;

  sp_instr *zero = resized(s, list, zeros, y, zeros->operands);
  sp_instr *open = zero ? resized(s, list, test, y, (sp_instr *[]){zero, y}) : NULL;
  sp_instr *gated = open ? resized(s, list, select, y, (sp_instr *[]){open, dy, zero}) : NULL;
  spread.operands = (sp_instr *[]){gated, x};
  return gated && become(s, select, &spread);
}

// ---- The pass ----

static bool simplify(simplifier *s, sp_instr *instr, const sp_block *block, sp_instrs *list) {
  if (instr->op == SP_OP_CONV || instr->op == SP_OP_CONV_FILTER_GRAD) fold_padding(s, instr);
  if (instr->op == SP_OP_POOL && instr->attrs.function == SP_FN_MAX) {
    s->of[instr->operands[0]->id].pooled = instr;
    s->of[instr->operands[0]->id].pooled_in = block;
  }
  if (instr->op == SP_OP_SLICE) return fold_cropping(s, instr);
  return !sp_applies(instr, SP_FN_SELECT) || gate_before_spreading(s, instr, block, list);
}

static sp_status *simplify_block(simplifier *s, sp_block *block) {
  sp_instrs list = {0};
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) SP_TRY(simplify_block(s, &instr->blocks[j]));
    if (!simplify(s, instr, block, &list) || !SP_PUSH(&s->program->arena, &list, instr))
      return sp_out_of_memory();
  }
  block->instrs = list;
  return NULL;
}

sp_status *sp_simplify_windows(sp_program *program, bool *changed) {
  sp_arena scratch = {0};
  simplifier s = {program, sp_count_uses(program, &scratch),
                  SP_NEW(&scratch, facts, program->id_limit)};
  sp_status *status = s.uses && s.of ? simplify_block(&s, &program->body) : sp_out_of_memory();
  sp_arena_free(&scratch);
  *changed = s.changed;
  return status;
}
