// Evaluating an instruction from its operands' tensors.
#include "base/memory.h"
#include "eval/eval.h"
#include "eval/movement.h"
#include "eval/pointwise.h"

// The operand's own data, or that of the tensor that it broadcasts.
static const void *data_of(const sp_instr *operand) {
  return (operand->value ? operand : operand->operands[0])->value->data;
}

static sp_view view_of(const sp_instr *operand) {
  return operand->value ? sp_dense_view(&operand->type) : sp_view_of_result(operand, NULL);
}

static bool reads_broadcasts(const sp_instr *instr) {
  for (int i = 0; i < instr->operand_count; i++)
    if (!instr->operands[i]->value) return true;
  return false;
}

// Whether the result is consecutive elements of the first operand, and from where.
static bool lies_in_operand(const sp_instr *instr, const void *const *data, int64_t *offset) {
  *offset = 0;
  if (instr->op == SP_OP_RESHAPE) return true;
  if (instr->op != SP_OP_DYNAMIC_SLICE && !sp_opcode_is(instr->op, SP_IS_VIEW)) return false;
  sp_view view = sp_view_of_result(instr, data);
  *offset = view.offset;
  return sp_type_elements(&instr->type) && sp_view_is_dense(&view, &instr->type);
}

// Fused loops take no strings, so their broadcasts are written out.
static sp_status *compute_on_strings(const sp_instr *instr, const void **data, sp_arena *arena,
                                     void *result, sp_pool *pool) {
  for (int i = 0; i < instr->operand_count; i++) {
    const sp_instr *operand = instr->operands[i];
    if (operand->value) continue;
    void *dense = sp_arena_alloc(arena, sp_type_bytes(&operand->type), 1);
    if (!dense) return sp_out_of_memory();
    SP_TRY(sp_eval_into(operand, &data[i], dense, pool));
    data[i] = dense;
  }
  return sp_eval_into(instr, data, result, pool);
}

static sp_status *compute(const sp_instr *instr, const void **data, sp_arena *arena, void *result,
                          sp_pool *pool) {
  if (!reads_broadcasts(instr)) return sp_eval_into(instr, data, result, pool);
  if (instr->operands[instr->operand_count - 1]->type.dtype == SP_STRING)
    return compute_on_strings(instr, data, arena, result, pool);
  sp_view views[SP_MAX_POINTWISE_OPERANDS];
  for (int i = 0; i < instr->operand_count; i++) views[i] = view_of(instr->operands[i]);
  return sp_eval_loop(instr, data, views, result, pool);
}

static sp_status *fold(const sp_instr *instr, sp_arena *arena, sp_pool *pool, sp_tensor **out) {
  const void **data = SP_NEW(arena, const void *, instr->operand_count);
  if (!data) return sp_out_of_memory();
  for (int i = 0; i < instr->operand_count; i++) data[i] = data_of(instr->operands[i]);

  if (reads_broadcasts(instr)) SP_TRY(sp_check_unstored(&instr->operands[0]->type));
  int64_t offset;
  if (lies_in_operand(instr, data, &offset))
    return sp_tensor_view(instr->operands[0]->value, offset, &instr->type, out);

  sp_tensor *result;
  SP_TRY(sp_tensor_create(&instr->type, &result));
  sp_status *status = compute(instr, data, arena, result->data, pool);
  if (status) sp_tensor_disown(result);
  else status = sp_tensor_adopt_elements(result);
  if (status) sp_tensor_release(result);
  else *out = result;
  return status;
}

sp_status *sp_check_unstored(const sp_type *type) {
  if (sp_memory_could_hold(sp_type_bytes(type))) return NULL;
  return sp_out_of_memory_for("%s", sp_type_text(type).text);
}

sp_status *sp_fold(const sp_instr *instr, sp_pool *pool, sp_tensor **out) {
  if (instr->op == SP_OP_CONSTANT) {
    *out = sp_tensor_retain(instr->value);
    return NULL;
  }
  _Alignas(16) char memory[512];
  sp_arena arena = {0};
  sp_arena_lend(&arena, memory, sizeof memory);
  sp_status *status = fold(instr, &arena, pool, out);
  sp_arena_free(&arena);
  return status;
}
