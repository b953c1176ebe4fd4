// Blocks, loops and branches.
#include "ir/rules/rules.h"

static sp_status *check_parameter(const sp_instr *instr) {
  REQUIRE(instr->attrs.index >= 0, "the index %d is negative", instr->attrs.index);
  return NULL;
}

static sp_status *check_values(const char *what, const sp_instrs *got, sp_instr *const *want,
                               int count) {
  REQUIRE(got->count == count, "%s %d values instead of %d", what, got->count, count);
  for (int i = 0; i < count; i++) {
    const sp_type *type = &got->items[i]->type;
    REQUIRE(!got->items[i]->block_count, "%s a while or case instead of one of its results", what);
    REQUIRE(sp_same_type(type, &want[i]->type), "%s %s instead of %s as value %d", what,
            sp_type_text(type).text, sp_type_text(&want[i]->type).text, i);
  }
  return NULL;
}

static sp_status *check_while(const sp_instr *instr) {
  REQUIRE(instr->block_count == 2, "it needs a condition and a body");
  const sp_block *condition = &instr->blocks[0], *body = &instr->blocks[1];
  int count = instr->operand_count;
  SP_TRY(check_values("the condition takes", &condition->parameters, instr->operands, count));
  SP_TRY(check_values("the body takes", &body->parameters, instr->operands, count));
  SP_TRY(check_values("the body yields", &body->results, instr->operands, count));
  REQUIRE(condition->results.count == 1 &&
              sp_same_type(&condition->results.items[0]->type, &SP_SCALAR(SP_BOOL)),
          "the condition must yield one bool scalar");
  return NULL;
}

static sp_status *check_case(const sp_instr *instr) {
  REQUIRE(sp_same_type(operand(instr, 0), &SP_SCALAR(SP_I32)), "the index must be int32[], not %s",
          sp_type_text(operand(instr, 0)).text);
  REQUIRE(instr->block_count >= 1, "it needs at least one branch");
  const sp_instrs *first = &instr->blocks[0].results;
  for (int i = 0; i < instr->block_count; i++) {
    REQUIRE(!instr->blocks[i].parameters.count, "branch %d has parameters", i);
    sp_status *status =
        check_values("it yields", &instr->blocks[i].results, first->items, first->count);
    if (status) return sp_annotate(status, "branch %d differs from branch 0", i);
  }
  return NULL;
}

static sp_status *check_pick(const sp_instr *instr) {
  const sp_instrs *yields = sp_yields_of(instr->operands[0]);
  int index = instr->attrs.index;
  REQUIRE(index >= 0 && index < yields->count, "there is no value %d among %d", index,
          yields->count);
  return check_result(instr, &yields->items[index]->type);
}

const sp_instr_rule sp_control_rules[SP_OPCODE_COUNT] = {
    [SP_OP_PARAMETER] = {0, check_parameter},
    [SP_OP_WHILE] = {ANY_NUMBER, check_while},
    [SP_OP_CASE] = {1, check_case},
    [SP_OP_RESULT] = {1, check_pick},
};
