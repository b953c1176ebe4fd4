// The builder's core: errors, emitting, folding and blocks.
#include "ir/builder.h"

#include "base/cancel.h"
#include "ir/cost.h"
#include "ir/peephole.h"
#include "ir/verify.h"
#include "tensor/lent.h"

// A cluster's constants fold eagerly up to this many elements. Larger results fold only if they are
// no larger than their operands, so that a fill or a range stays a recipe.
enum { SMALL_CONSTANT = 4096 };

// Shared by all threads, and never written.
static sp_instr harmless = {
    .op = SP_OP_PARAMETER, .type = {.dtype = SP_F32}, .stage = SP_STAGE_RUNNING};

sp_value sp_fail_with(sp_builder *b, sp_status *status) {
  if (b->status) sp_status_free(status);
  else b->status = status;
  return &harmless;
}

sp_value sp_fail(sp_builder *b, sp_code code, const char *format, ...) {
  if (b->status) return &harmless;
  va_list args;
  va_start(args, format);
  b->status = sp_error_va(code, format, args);
  va_end(args);
  return &harmless;
}

bool sp_require(sp_builder *b, bool holds, const char *format, ...) {
  if (holds || b->status) return !b->status;
  va_list args;
  va_start(args, format);
  b->status = sp_error_va(SP_INVALID_ARGUMENT, format, args);
  va_end(args);
  return false;
}

static bool allocated(sp_builder *b, bool success) {
  if (!success) sp_fail_with(b, sp_out_of_memory());
  return success;
}

void *sp_builder_alloc(sp_builder *b, size_t count, size_t size) {
  void *memory = sp_arena_alloc(&b->program->arena, count, size);
  allocated(b, memory);
  return memory;
}

static sp_block *current_block(const sp_builder *b) {
  return b->block ? b->block : &b->program->body;
}

// Hands the caller's reference to the program.
static bool hold_value(sp_builder *b, sp_instr *instr, sp_tensor *value) {
  if (allocated(b, sp_arena_hold_tensor(&b->program->arena, value))) instr->value = value;
  return !b->status;
}

// An operand that must be evaluated before `instr` can be, or NULL.
static sp_instr *missing_operand(const sp_instr *instr, int *next) {
  bool reads_broadcasts = instr->op == SP_OP_REDUCE || sp_opcode_is(instr->op, SP_IS_ELEMENTWISE);
  for (; *next < instr->operand_count; ++*next) {
    sp_instr *operand = instr->operands[*next];
    if (!operand->value && reads_broadcasts && operand->op == SP_OP_BROADCAST)
      operand = operand->operands[0];
    if (!operand->value) return operand;
  }
  return NULL;
}

static void evaluate_ready(sp_builder *b, sp_instr *instr) {
  sp_tensor *value = NULL;
  if (instr->op == SP_OP_PARAMETER) {
    b->pinned[instr->attrs.index] = true;
    sp_fail_with(b, sp_tensor_fetch(b->arguments[instr->attrs.index], &value));
    // The program outlasts the step.
    if (!b->status) sp_fail_with(b, sp_tensor_copy_lent(&value, 1));
    if (b->status) sp_tensor_release(value);
  } else {
    sp_fail_with(b, b->fold(instr, b->pool, &value));
    if (b->eager) sp_charge_host_node(instr);
  }
  if (!b->status) hold_value(b, instr, value);
}

// Gives `root` a value. The stack is explicit because unfolded chains can be as long as the graph.
static void evaluate(sp_builder *b, sp_instr *root) {
  typedef struct {
    sp_instr *instr;
    int next_operand;
  } frame;
  SP_VECTOR(frame) waiting = {0};
  frame top = {root, 0};
  while (!b->status) {
    sp_instr *operand = missing_operand(top.instr, &top.next_operand);
    if (operand) {
      allocated(b, SP_PUSH(&b->program->arena, &waiting, top));
      top = (frame){operand, 0};
      continue;
    }
    evaluate_ready(b, top.instr);
    if (!waiting.count) break;
    top = waiting.items[--waiting.count];
  }
}

sp_tensor *sp_require_constant(sp_builder *b, sp_value x, const char *what) {
  if (!b->status && !x->value && (x->stage == SP_STAGE_RUNNING || !b->fold)) {
    b->not_known = x;
    sp_fail(b, SP_INVALID_ARGUMENT,
            "%s must be known when the cluster is compiled, but it depends on a loop, a branch, "
            "another replica or a tiled input; compute it from shapes and constants, or outside "
            "the cluster",
            what);
  }
  if (!b->status && !x->value) evaluate(b, x);
  return b->status ? NULL : x->value;
}

static sp_stage stage_of(const sp_builder *b, const sp_instr *instr) {
  if (instr->op == SP_OP_PARAMETER && b->arguments && !b->block) return SP_STAGE_ARGUMENTS;
  if (!sp_opcode_is(instr->op, SP_IS_PURE)) return SP_STAGE_RUNNING;
  sp_stage stage = SP_STAGE_CONSTANT;
  for (int i = 0; i < instr->operand_count; i++)
    if (instr->operands[i]->stage > stage) stage = instr->operands[i]->stage;
  return stage;
}

static bool folds_at_once(const sp_builder *b, const sp_instr *instr) {
  if (!b->fold || instr->stage != SP_STAGE_CONSTANT) return false;
  if (instr->op == SP_OP_CONSTANT || instr->op == SP_OP_BROADCAST) return false;
  int64_t affordable = SMALL_CONSTANT;
  for (int i = 0; i < instr->operand_count; i++)
    if (instr->operands[i]->value) affordable += sp_type_elements(&instr->operands[i]->type);
  return b->eager || sp_type_elements(&instr->type) <= affordable;
}

static void append(sp_builder *b, sp_instr *instr) {
  // Constants go to the body, ahead of any open block, so that every block can use them.
  sp_block *block = instr->op == SP_OP_CONSTANT ? &b->program->body : current_block(b);
  sp_instrs *list = instr->op == SP_OP_PARAMETER ? &block->parameters : &block->instrs;
  allocated(b, SP_PUSH(&b->program->arena, list, instr));
}

sp_value sp_emit(sp_builder *b, const sp_instr *model) {
  if (!b->status && sp_is_cancelled(b->cancel)) b->status = sp_cancel_check(b->cancel);
  if (!b->status) b->status = sp_verify_instr(model, b->program->replica_count);
  if (b->status) return &harmless;
  sp_value simpler = sp_peephole(b, model);
  if (simpler) return simpler;

  sp_instr *instr = sp_instr_create(b->program, model);
  if (!allocated(b, instr)) return &harmless;
  instr->origin = b->origin;
  instr->origin_op = b->origin_op;
  instr->stage = stage_of(b, instr);
  instr->value = NULL;
  if (model->op == SP_OP_CONSTANT) hold_value(b, instr, sp_tensor_retain(model->value));
  if (folds_at_once(b, instr)) {
    evaluate(b, instr);
    instr->op = SP_OP_CONSTANT;
    instr->operand_count = 0;
    instr->attrs = (sp_attributes){0};
  }
  if (!b->status && !b->eager) append(b, instr);
  return b->status ? &harmless : instr;
}

sp_block *sp_enter_block(sp_builder *b, sp_block *block) {
  sp_block *outer = b->block;
  b->block = block;
  b->depth++;
  sp_require(b, b->depth < SP_MAX_BLOCK_DEPTH, "loops and branches nest more than %d deep",
             SP_MAX_BLOCK_DEPTH);
  return outer;
}

void sp_leave_block(sp_builder *b, sp_block *outer) {
  b->block = outer;
  b->depth--;
}

sp_value sp_parameter(sp_builder *b, const sp_type *type) {
  int index = current_block(b)->parameters.count;
  return sp_emit(b, &(sp_instr){.op = SP_OP_PARAMETER, .type = *type, .attrs.index = index});
}

void sp_yield(sp_builder *b, sp_value x) {
  if (!b->status) allocated(b, SP_PUSH(&b->program->arena, &current_block(b)->results, x));
}

sp_value sp_while(sp_builder *b, const sp_value *initial, int count, sp_block *blocks) {
  return sp_emit(b, &(sp_instr){.op = SP_OP_WHILE,
                                .operands = (sp_value *)initial,
                                .operand_count = count,
                                .blocks = blocks,
                                .block_count = 2});
}

sp_value sp_case(sp_builder *b, sp_value index, sp_block *branches, int count) {
  return sp_emit(b, &(sp_instr){.op = SP_OP_CASE,
                                .operands = &index,
                                .operand_count = 1,
                                .blocks = branches,
                                .block_count = count});
}

sp_value sp_result(sp_builder *b, sp_value control, int index) {
  bool exists = control->block_count && index >= 0 && index < sp_yields_of(control)->count;
  if (!sp_require(b, exists, "a loop or branch has no result %d", index)) return &harmless;
  return sp_emit(b, &(sp_instr){.op = SP_OP_RESULT,
                                .type = sp_yields_of(control)->items[index]->type,
                                .operands = &control,
                                .operand_count = 1,
                                .attrs.index = index});
}
