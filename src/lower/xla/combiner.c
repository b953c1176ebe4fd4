#include "lower/xla/combiner.h"

#include <assert.h>

#include "lower/array/indices.h"
#include "lower/lower.h"
#include "lower/repeat.h"

static bool is_single(const sp_instr *x) { return sp_type_elements(&x->type) == 1; }

static bool can_repeat(const sp_instr *instr) {
  bool only_retypes = instr->op == SP_OP_RESHAPE || instr->op == SP_OP_BITCAST;
  return (only_retypes || sp_opcode_is(instr->op, SP_IS_ELEMENTWISE)) && is_single(instr) &&
         is_single(instr->operands[0]);
}

const sp_combiner *sp_trace_combiner(const sp_call *call, const char *name, const sp_value *like,
                                     int count, bool predicate) {
  sp_builder *b = call->builder;
  int result_count = predicate ? 1 : count / 2;
  sp_combiner *combiner = SP_SCRATCH(b, sp_combiner, 1);
  sp_item *arguments = SP_SCRATCH(b, sp_item, count),
          *results = SP_SCRATCH(b, sp_item, result_count);
  if (sp_failed(b)) return NULL;

  combiner->first_id = b->program->id_limit;
  sp_block *outer = sp_enter_block(b, &combiner->block);
  for (int i = 0; i < count; i++)
    arguments[i].value = sp_parameter(b, &SP_SCALAR(like[i]->type.dtype));
  // The block is only a pattern, so there is nothing in it to watch.
  struct sp_taps *taps = call->scope->taps;
  call->scope->taps = NULL;
  sp_lower_function(call, sp_attr_func(call->node, name), arguments, count, results, result_count);
  call->scope->taps = taps;
  for (int i = 0; i < result_count && !sp_failed(b); i++) {
    sp_type wanted = SP_SCALAR(predicate ? SP_BOOL : like[i]->type.dtype);
    sp_require(b, results[i].value && sp_same_type(&results[i].value->type, &wanted),
               "result %d of '%s' must be %s", i, name, sp_type_text(&wanted).text);
    sp_yield(b, results[i].value);
  }
  sp_leave_block(b, outer);
  combiner->id_count = b->program->id_limit - combiner->first_id;

  for (int i = 0; i < combiner->block.instrs.count && !sp_failed(b); i++) {
    const sp_instr *instr = combiner->block.instrs.items[i];
    if (!can_repeat(instr))
      sp_fail(b, SP_UNIMPLEMENTED,
              "'%s' may only use elementwise ops on scalars, but its node '%s' needs a %s", name,
              instr->origin ? instr->origin : "", sp_instr_name(instr));
  }
  return sp_failed(b) ? NULL : combiner;
}

// What stands for x, given what stands for each of the combiner's own instructions.
static sp_value counterpart(sp_builder *b, const sp_combiner *combiner, const sp_value *made,
                            sp_value x) {
  int index = x->id - combiner->first_id;
  return index >= 0 && made[index] ? made[index] : sp_reshape(b, x, &SP_SCALAR(x->type.dtype));
}

static sp_value repeat_on(sp_builder *b, const sp_instr *instr, const sp_value *operands) {
  sp_type retyped = operands[0]->type;
  retyped.dtype = instr->type.dtype;
  if (instr->op == SP_OP_RESHAPE) return operands[0];
  if (instr->op == SP_OP_BITCAST) return sp_bitcast(b, operands[0], &retyped);
  if (instr->op == SP_OP_CONVERT) return sp_convert(b, operands[0], retyped.dtype);
  if (instr->operand_count == 1) return sp_unary(b, instr->attrs.function, operands[0]);
  if (instr->operand_count == 2)
    return sp_binary(b, instr->attrs.function, operands[0], operands[1]);
  return sp_select(b, operands[0], operands[1], operands[2]);
}

void sp_apply_combiner(sp_builder *b, const sp_combiner *combiner, const sp_value *arguments,
                       sp_value *results) {
  const sp_block *block = &combiner->block;
  sp_value *made = SP_SCRATCH(b, sp_value, combiner->id_count);
  sp_type shape = arguments[0]->type;
  for (int i = 0; i < block->parameters.count && !sp_failed(b); i++) {
    made[block->parameters.items[i]->id - combiner->first_id] = arguments[i];
    shape = sp_broadcast_types(b, &shape, &arguments[i]->type);
  }
  for (int i = 0; i < block->instrs.count && !sp_failed(b); i++) {
    const sp_instr *instr = block->instrs.items[i];
    sp_value operands[3] = {counterpart(b, combiner, made, instr->operands[0])};
    for (int k = 1; k < instr->operand_count; k++)
      operands[k] = counterpart(b, combiner, made, instr->operands[k]);
    made[instr->id - combiner->first_id] = repeat_on(b, instr, operands);
  }
  for (int i = 0; i < block->results.count; i++)
    results[i] =
        sp_failed(b)
            ? sp_fail_with(b, NULL)
            : sp_broadcast_to(b, counterpart(b, combiner, made, block->results.items[i]), &shape);
}

sp_value sp_combine(sp_builder *b, const sp_combiner *combiner, sp_value x, sp_value y) {
  sp_value pair[] = {x, y};
  assert(combiner->block.parameters.count == 2);
  sp_apply_combiner(b, combiner, pair, pair);
  return pair[0];
}

bool sp_is_plain_reducer(const sp_combiner *combiner, sp_function *out) {
  const sp_instr *result = combiner->block.results.items[0];
  if (combiner->block.parameters.count != 2 || result->op != SP_OP_APPLY ||
      !sp_function_reduces(result->attrs.function))
    return false;
  sp_value x = result->operands[0], y = result->operands[1];
  *out = result->attrs.function;
  return x != y && x->op == SP_OP_PARAMETER && y->op == SP_OP_PARAMETER;
}

enum { TARGET, POINTS, UPDATES, SCATTER_STATE };

static void scatter_one(sp_builder *b, sp_value trip, sp_value *state, const void *combiner) {
  sp_value point = sp_take(b, state[POINTS], trip, 0, 0);
  sp_value update = sp_take(b, state[UPDATES], trip, 0, 0);
  sp_value combined = sp_combine(b, combiner, sp_gather(b, state[TARGET], point, 0, 0), update);
  state[TARGET] = sp_scatter(b, SP_FN_REPLACE, state[TARGET], point, combined);
}

sp_value sp_scatter_combining(sp_builder *b, const sp_combiner *combiner, sp_value x,
                              sp_value points, sp_value updates) {
  if (sp_failed(b) || !sp_type_elements(&x->type)) return x;
  sp_function plain = SP_FN_REPLACE;
  bool replaces = combiner->block.results.items[0] == combiner->block.parameters.items[1];
  if (replaces || sp_is_plain_reducer(combiner, &plain))
    return sp_scatter(b, plain, x, points, updates);
  // Points may coincide, so they take turns.
  sp_value state[SCATTER_STATE] = {x, points, updates};
  sp_repeat(b, points->type.dims[0], state, SCATTER_STATE, scatter_one, combiner);
  return state[TARGET];
}
