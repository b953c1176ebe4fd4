// What holds for any instruction, before the rule of its opcode applies.
#include "ir/verify.h"

#include "base/text.h"
#include "ir/rules/rules.h"

// Consumes `reason` and returns it as "add of int32[2] and int32[3]: reason".
static sp_status *about(const sp_instr *instr, sp_status *reason) {
  enum { MOST_SHOWN = 4 };
  sp_text text = {0};
  int shown = instr->block_count ? 0 : (int)sp_min_i64(instr->operand_count, MOST_SHOWN);
  for (int i = 0; i < shown; i++) {
    const char *joint = !i ? " of" : i == instr->operand_count - 1 ? " and" : ",";
    sp_text_format(&text, "%s %s", joint, sp_type_text(&instr->operands[i]->type).text);
  }
  if (shown && shown < instr->operand_count)
    sp_text_format(&text, " and %d more", instr->operand_count - shown);
  reason = sp_annotate(reason, "%s%s", sp_instr_name(instr), sp_text_string(&text));
  sp_text_free(&text);
  return reason;
}

static const sp_instr_rule *rule_of(sp_opcode op) {
  static const sp_instr_rule *const tables[] = {
      sp_arithmetic_rules, sp_movement_rules, sp_window_rules, sp_control_rules, sp_replica_rules};
  const sp_instr_rule *const *table = tables;
  while (!(*table)[op].check) table++;
  return &(*table)[op];
}

static bool is_control(const sp_instr *instr) {
  return instr->op == SP_OP_WHILE || instr->op == SP_OP_CASE;
}

static sp_status *check_operands(const sp_instr *instr) {
  int count = rule_of(instr->op)->operand_count;
  if (instr->op == SP_OP_APPLY) count = sp_function_arity(instr->attrs.function);
  if (instr->op == SP_OP_POOL_GRAD) count = instr->attrs.function == SP_FN_MAX ? 2 : 1;
  REQUIRE(count == ANY_NUMBER || instr->operand_count == count, "it takes %d operands, not %d",
          count, instr->operand_count);
  for (int i = 0; i < instr->operand_count; i++)
    REQUIRE(is_control(instr->operands[i]) == (instr->op == SP_OP_RESULT),
            "a while or case is used by result instructions, and they use nothing else");
  return NULL;
}

static sp_status *check_instr(const sp_instr *instr, int replica_count) {
  SP_TRY(check_operands(instr));
  if (is_control(instr)) {
    REQUIRE(instr->type.dtype == SP_NO_DTYPE, "only its results have types");
    return rule_of(instr->op)->check(instr);
  }
  REQUIRE(!instr->block_count, "it cannot have blocks");
  // A result with no element type follows from bad operands, which the rule explains better.
  bool typeless = instr->type.dtype == SP_NO_DTYPE;
  if (typeless) {
    sp_type sizes = instr->type;
    sizes.dtype = SP_BOOL;
    SP_TRY(sp_type_check(&sizes));
  } else {
    SP_TRY(sp_type_check(&instr->type));
  }
  if (sp_opcode_is(instr->op, SP_IS_COLLECTIVE)) SP_TRY(sp_check_groups(instr, replica_count));
  SP_TRY(rule_of(instr->op)->check(instr));
  REQUIRE(!typeless, "the result has no element type");
  return NULL;
}

sp_status *sp_verify_instr(const sp_instr *instr, int replica_count) {
  REQUIRE((unsigned)instr->op < SP_OPCODE_COUNT, "there is no opcode %d", (int)instr->op);
  REQUIRE((unsigned)instr->attrs.function <= SP_FN_REPLACE, "there is no function %d",
          (int)instr->attrs.function);
  sp_status *status = check_instr(instr, replica_count);
  return status ? about(instr, status) : NULL;
}
