#include "data/stacked.h"

#include <string.h>

#include "base/numbers.h"
#include "eval/eval.h"
#include "lower/lower.h"

// ---- Host kernels that treat the rows of one input apart ----

static const struct {
  const char *name;
  int input;
} rowwise_kernels[] = {
    {"AsString", 0},
    {"DecodeBase64", 0},
    {"DecodeCSV", 0},
    {"DecodePaddedRaw", 0},
    {"DecodeRaw", 0},
    {"EncodeBase64", 0},
    {"LookupTableFindV2", 1},
    {"ParseExampleV2", 0},
    {"StaticRegexFullMatch", 0},
    {"StringLength", 0},
    {"StringLower", 0},
    {"StringStrip", 0},
    {"StringToHashBucketFast", 0},
    {"StringToNumber", 0},
    {"StringUpper", 0},
};

// Sparse, ragged and padded features are laid out differently in a batch.
static bool parses_fixed_shapes(const sp_node *node) {
  const sp_attr *shapes = sp_attr_list(node, "dense_shapes");
  for (int i = 0; i < shapes->count; i++)
    if (shapes->shapes[i].rank > 0 && shapes->shapes[i].dims[0] < 0) return false;
  return shapes->count == node->output_count;
}

static bool is_rowwise(const sp_node *node, const bool *input_stacked) {
  int rowwise = -1;
  for (int i = 0; i < SP_LENGTH(rowwise_kernels) && rowwise < 0; i++)
    if (sp_node_is(node, rowwise_kernels[i].name)) rowwise = rowwise_kernels[i].input;
  if (rowwise < 0) return false;
  for (int i = 0; i < node->inputs.count; i++)
    if (input_stacked[i] != (i == rowwise)) return false;
  return !sp_node_is(node, "ParseExampleV2") || parses_fixed_shapes(node);
}

// The other inputs must not be ones that would suit the stack and not a row, such as a default for
// each key.
static bool run_rowwise(const sp_stacked_call *s) {
  const sp_node *node = s->call->node;
  if (sp_node_is(node, "LookupTableFindV2") && s->call->inputs[2]->type.rank) return false;
  if (sp_node_is(node, "ParseExampleV2") && sp_type_elements(&s->call->inputs[1]->type))
    return false;
  sp_status *status = sp_run_node(s->call);
  for (int i = 0; i < node->output_count; i++) s->output_stacked[i] = true;
  sp_status_free(status);
  return !status;
}

// ---- Lowerings. The node is lowered for one element whose values are unknown, and the
// instructions that depend on them are then evaluated with one more axis. ----

static sp_type stack_of(sp_builder *b, int64_t rows, const sp_type *row) {
  if (!sp_require(b, row->rank < SP_MAX_RANK && sp_type_bytes(row) <= SP_STACKED_ROW_LIMIT,
                  "too large to stack"))
    return *row;
  sp_type type = {row->dtype, row->rank + 1, {rows}};
  memcpy(type.dims + 1, row->dims, (size_t)row->rank * sizeof *type.dims);
  return type;
}

// The order of a sum of floats depends on the shape that it is part of.
static bool is_exact(const sp_instr *instr) {
  return sp_dtype_in(instr->type.dtype, SP_INTEGERS | SP_BOOLS);
}

// Makes room for the new first axis in the attributes. False if the opcode has no such form.
static bool shift_axes(const sp_instr *row, sp_attributes *out) {
  const sp_attributes *attrs = &row->attrs;
  switch (row->op) {
  // A power with a known exponent may become products, which round differently.
  case SP_OP_APPLY: return attrs->function != SP_FN_POW || sp_is_constant(row->operands[1]);
  case SP_OP_CONVERT:
  case SP_OP_RESHAPE:
  case SP_OP_BITCAST: return true;
  case SP_OP_BROADCAST:
  case SP_OP_TRANSPOSE:
    out->map[0] = 0;
    for (int axis = 0; axis < row->operands[0]->type.rank; axis++)
      out->map[axis + 1] = attrs->map[axis] + 1;
    return true;
  case SP_OP_SLICE:
  case SP_OP_PAD:
    out->lattice.start[0] = 0;
    out->lattice.step[0] = 1;
    for (int axis = 0; axis < row->type.rank; axis++) {
      out->lattice.start[axis + 1] = attrs->lattice.start[axis];
      out->lattice.step[axis + 1] = attrs->lattice.step[axis];
    }
    return row->op == SP_OP_SLICE || sp_is_constant(row->operands[1]);
  case SP_OP_REVERSE:
  case SP_OP_REDUCE: out->axes <<= 1; return row->op == SP_OP_REVERSE || is_exact(row);
  case SP_OP_CONCAT:
  case SP_OP_ARGREDUCE:
  case SP_OP_SCAN: out->axis++; return row->op != SP_OP_SCAN || is_exact(row);
  default: return false;
  }
}

static sp_value emit_stacked(sp_builder *b, int64_t rows, const sp_instr *row, sp_value *stacks) {
  sp_instr model = *row;
  model.type = stack_of(b, rows, &row->type);
  model.operands = SP_SCRATCH(b, sp_value, row->operand_count);
  for (int i = 0; i < row->operand_count && !sp_failed(b); i++) {
    sp_value operand = row->operands[i];
    sp_type type = stack_of(b, rows, &operand->type);
    if (!sp_is_constant(operand)) model.operands[i] = stacks[operand->id];
    else if (row->op == SP_OP_PAD) model.operands[i] = operand;
    else model.operands[i] = sp_broadcast_to(b, operand, &type);
  }
  if (!sp_failed(b)) sp_require(b, shift_axes(row, &model.attrs), "no stacked form");
  return sp_emit(b, &model);
}

static sp_value row_parameter(sp_builder *b, const sp_type *stack) {
  sp_type row = {stack->dtype, stack->rank - 1};
  memcpy(row.dims, stack->dims + 1, (size_t)row.rank * sizeof *row.dims);
  return sp_parameter(b, &row);
}

static void lower_and_evaluate(sp_builder *b, const sp_stacked_call *s) {
  const sp_node *node = s->call->node;
  sp_tensor *const *tensors = s->call->inputs;
  sp_item *inputs = SP_SCRATCH(b, sp_item, node->inputs.count + node->output_count);
  if (!inputs) return;
  for (int i = 0; i < node->inputs.count; i++)
    inputs[i].value =
        s->input_stacked[i] ? row_parameter(b, &tensors[i]->type) : sp_constant(b, tensors[i]);
  sp_call call = {b, node, inputs, inputs + node->inputs.count};
  if (!sp_failed(b)) sp_run_lowering(&call);

  b->eager = true;
  sp_value *stacks = SP_SCRATCH(b, sp_value, b->program->id_limit);
  for (int i = 0; i < node->inputs.count && !sp_failed(b); i++)
    if (s->input_stacked[i]) stacks[inputs[i].value->id] = sp_constant(b, tensors[i]);
  const sp_instrs *instrs = &b->program->body.instrs;
  for (int i = 0; i < instrs->count && !sp_failed(b); i++)
    if (!sp_is_constant(instrs->items[i]))
      stacks[instrs->items[i]->id] = emit_stacked(b, s->rows, instrs->items[i], stacks);

  for (int i = 0; i < node->output_count && !sp_failed(b); i++) {
    sp_value output = call.outputs[i].value;
    s->output_stacked[i] = !sp_is_constant(output);
    s->call->outputs[i] = sp_tensor_retain(
        sp_require_constant(b, s->output_stacked[i] ? stacks[output->id] : output, "a result"));
  }
}

// A lowering that checks the values of a stacked input fails here, since they are not known.
static bool run_lowering(const sp_stacked_call *s) {
  _Alignas(16) char memory[16 << 10];
  sp_program program = {.replica_count = 1};
  sp_arena_lend(&program.arena, memory, sizeof memory);
  sp_builder b = {&program, sp_fold};
  lower_and_evaluate(&b, s);
  sp_arena_free(&program.arena);
  sp_status_free(b.status);
  return !b.status;
}

// ---- Either ----

static bool is_arithmetic(const sp_node *node) {
  return !sp_node_touches(node, SP_OBJECTS) && !node->stateful && !node->op->evaluate;
}

bool sp_may_run_stacked(const sp_node *node, const bool *input_stacked) {
  return node->op->run ? is_rowwise(node, input_stacked) : is_arithmetic(node);
}

bool sp_run_stacked(const sp_stacked_call *stacked) {
  return stacked->call->node->op->run ? run_rowwise(stacked) : run_lowering(stacked);
}
