// The verifier's promise: whatever it accepts runs safely, whatever its numbers and its data.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "eval/eval.h"
#include "ir/syntax.h"
#include "ir/verify.h"
#include "support/programs.h"

enum { MOST_OPERANDS = 3, MOST_ELEMENTS = 20000 };

static int64_t awkward_number(test_random *random) {
  static const int64_t extremes[] = {INT32_MAX, INT64_C(1) << 31, INT64_C(1) << 40, INT64_MAX};
  if (random_between(random, 0, 2)) return random_between(random, -2, 6);
  int64_t extreme = extremes[random_between(random, 0, SP_LENGTH(extremes) - 1)];
  return random_between(random, 0, 1) ? extreme : -extreme - random_between(random, 0, 1);
}

// Changes a size, a number in an attribute, the function or the element type.
static void mutate(test_random *random, sp_instr *instr) {
  int64_t choice = random_between(random, -4, SP_MAX_FIELDS - 1);
  const sp_field *field = choice < 0 ? NULL : sp_syntax_of(instr->op)->fields[choice];
  sp_type *type = &instr->type;
  if (choice == -1 && instr->operand_count)
    type = &instr->operands[random_between(random, 0, instr->operand_count - 1)]->type;
  if (field && sp_field_length(field, instr)) {
    int index = (int)random_between(random, 0, sp_field_length(field, instr) - 1);
    sp_field_set(field, instr, index, awkward_number(random));
  } else if (choice == -2 &&
             (instr->op == SP_OP_APPLY || sp_syntax_of(instr->op)->names_function)) {
    instr->attrs.function = (sp_function)random_between(random, 0, SP_FN_REPLACE);
  } else if (choice == -3) {
    sp_dtype from = type->dtype, to = (sp_dtype)random_between(random, 1, SP_DTYPE_LIMIT - 1);
    if (!sp_dtype_in(to, SP_PLAIN)) return;
    type->dtype = to;
    for (int i = 0; i < instr->operand_count; i++)
      if (instr->operands[i]->type.dtype == from) instr->operands[i]->type.dtype = to;
  } else if (type->rank && choice < 0) {
    type->dims[random_between(random, 0, type->rank - 1)] = random_between(random, 0, 5);
  }
}

// Any bits at all, in an allocation whose end ASan watches.
static void *random_bytes(test_random *random, const sp_type *type) {
  size_t size = sp_type_bytes(type);
  uint8_t *bytes = malloc(size + !size);
  assert_non_null(bytes);
  for (size_t i = 0; i < size; i++)
    bytes[i] = (uint8_t)random_bits(random) & (type->dtype == SP_BOOL ? 1 : 0xff);
  return bytes;
}

// The result is written in full, so it does not depend on what its buffer held.
static void run_twice(test_random *random, const sp_instr *instr) {
  void *operands[MOST_OPERANDS], *results[2];
  for (int i = 0; i < instr->operand_count; i++)
    operands[i] = random_bytes(random, &instr->operands[i]->type);
  for (int i = 0; i < 2; i++) {
    results[i] = random_bytes(random, &instr->type);
    assert_ok(sp_eval_into(instr, (const void *const *)operands, results[i], NULL));
  }
  if (memcmp(results[0], results[1], sp_type_bytes(&instr->type)) != 0)
    fail_msg("%s leaves part of its result unwritten", sp_instr_name(instr));
  for (int i = 0; i < instr->operand_count; i++) free(operands[i]);
  for (int i = 0; i < 2; i++) free(results[i]);
}

static bool try_variant(test_random *random, sp_instr instr) {
  sp_instr operands[MOST_OPERANDS], *pointers[MOST_OPERANDS];
  for (int i = 0; i < instr.operand_count; i++) {
    operands[i] = *instr.operands[i];
    pointers[i] = &operands[i];
  }
  instr.operands = pointers;
  for (int64_t count = random_between(random, 1, 4); count > 0; count--) mutate(random, &instr);
  sp_status *refusal = sp_verify_instr(&instr, 1);
  bool runs = !refusal && sp_type_elements(&instr.type) <= MOST_ELEMENTS;
  sp_status_free(refusal);
  if (runs) run_twice(random, &instr);
  return runs;
}

TEST(any_accepted_variant_of_an_instruction_runs) {
  enum { SEEDS = 250, VARIANTS = 10 };
  int accepted = 0;
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    test_program test = random_program(seed);
    test_random random = {seed};
    const sp_instrs *instrs = &test.program->body.instrs;
    for (int i = 0; i < instrs->count; i++) {
      const sp_instr *instr = instrs->items[i];
      if (instr->op == SP_OP_CONSTANT || !sp_opcode_is(instr->op, SP_IS_PURE)) continue;
      for (int variant = 0; variant < VARIANTS; variant++) accepted += try_variant(&random, *instr);
    }
    free_test_program(&test);
  }
  assert_true(accepted > SEEDS * VARIANTS);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(any_accepted_variant_of_an_instruction_runs)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
