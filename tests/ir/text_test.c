#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ir/text.h"
#include "support/programs.h"
#include "support/turkish.h"

static void assert_prints_as(const char *text, const char *want) {
  sp_program *program = parse_program(text);
  char *printed = print_program(program);
  assert_string_equal(printed, want);
  free(printed);
  sp_program_free(program);
}

TEST(values_are_numbered_in_order_and_defaults_are_left_out) {
  assert_prints_as("func main(%x: float32[2,3]) replicas=2 { // A comment.\n"
                   "  %id = replica_id\n"
                   "  %n = while %id (%i: i32[]) {\n"
                   "    %three: i32[] = constant 3\n"
                   "    %more = lt %i, %three\n"
                   "    yield %more\n"
                   "  } do (%i: i32[]) {\n"
                   "    %next = not %i\n"
                   "    yield %next\n"
                   "  } from \"loop\"\n"
                   "  %last = result %n index=0\n"
                   "  %c = case %last { yield %x } or { %m = neg %x yield %m }\n"
                   "  %row: f32[1,3] = slice %x step=[1,1] start=[1,0]\n"
                   "  %p: f32[3,3] = dot %x, %x transpose_a\n"
                   "  %sum = all_reduce add %p groups=[[1,0]]\n"
                   "  return %sum, %x\n"
                   "}",
                   "func main(%0: f32[2,3]) replicas=2 {\n"
                   "  %1: i32[] = replica_id\n"
                   "  %2 = while %1 (%3: i32[]) {\n"
                   "    %4: i32[] = constant 3\n"
                   "    %5: bool[] = lt %3, %4\n"
                   "    yield %5\n"
                   "  } do (%6: i32[]) {\n"
                   "    %7: i32[] = not %6\n"
                   "    yield %7\n"
                   "  } from \"loop\"\n"
                   "  %8: i32[] = result %2 index=0\n"
                   "  %9 = case %8 {\n"
                   "    yield %0\n"
                   "  } or {\n"
                   "    %10: f32[2,3] = neg %0\n"
                   "    yield %10\n"
                   "  }\n"
                   "  %11: f32[1,3] = slice %0 start=[1,0]\n"
                   "  %12: f32[3,3] = dot %0, %0 transpose_a\n"
                   "  %13: f32[3,3] = all_reduce add %12 groups=[[1,0]]\n"
                   "  return %13, %0\n"
                   "}\n");
}

static const char constants[] =
    "func main() {\n"
    "  %0: f32[8] = constant [0.1, -0, 100, 1e+20, -inf, nan, 0x7fc00001, 1.4013e-45]\n"
    "  %1: f64[2] = constant [0.1, 0.30000000000000004]\n"
    "  %2: bf16[3] = constant [0.1, 256, 12.5]\n"
    "  %3: i64[2] = constant [-9223372036854775808, 9223372036854775807]\n"
    "  %4: u64[] = constant 18446744073709551615\n"
    "  %5: c64[2] = constant [(1, -2.5), (0, 1)]\n"
    "  %6: bool[2,2] = constant true\n"
    "  %7: string[2] = constant [\"\", \"a\\x00\\\"\\\\\\xff\"]\n"
    "  %8: i8[0,2] = constant []\n"
    "  return\n"
    "}\n";

TEST(constants_print_in_few_digits) { assert_prints_as(constants, constants); }

TEST(numbers_ignore_a_locale_with_decimal_commas) {
  enter_turkish_locale();
  assert_prints_as(constants, constants);
  leave_turkish_locale();
}

TEST(constants_keep_any_bits) {
  sp_program *program = parse_program("func main() {\n"
                                      "  %0: f16[3000] = constant 0  %1: bf16[3000] = constant 0\n"
                                      "  %2: f32[3000] = constant 0  %3: f64[3000] = constant 0\n"
                                      "  %4: c64[300] = constant (0, 0)  %5: i8[300] = constant 0\n"
                                      "  %6: u32[300] = constant 0  %7: i64[300] = constant 0\n"
                                      "  return }");
  test_random random = {1};
  const sp_instrs *instrs = &program->body.instrs;
  for (int i = 0; i < instrs->count; i++)
    for (size_t byte = 0; byte < sp_type_bytes(&instrs->items[i]->type); byte++)
      ((uint8_t *)instrs->items[i]->value->data)[byte] = (uint8_t)random_bits(&random);
  char *text = print_program(program);
  sp_program *again = parse_program(text);
  for (int i = 0; i < instrs->count; i++)
    assert_true(sp_tensor_equal(instrs->items[i]->value, again->body.instrs.items[i]->value));
  free(text);
  sp_program_free(again);
  sp_program_free(program);
}

TEST(any_node_name_stays_on_its_line) {
  const char *name = "a\"\n  return %0 // \\\x1b\xc3\xa9";
  sp_program *program = parse_program("func main() { %0 = replica_id return }");
  program->body.instrs.items[0]->origin = name;
  char *text = print_program(program);
  assert_non_null(strstr(text, " from \"a\\\"\\x0a  return %0 // \\\\\\x1b\\xc3\\xa9\"\n"));
  sp_program *again = parse_program(text);
  assert_string_equal(again->body.instrs.items[0]->origin, name);
  free(text);
  sp_program_free(again);
  sp_program_free(program);
}

TEST(brief_printing_cuts_long_constants_short) {
  sp_program *program = parse_program("func main() { %0: i32[99] = constant 0 return }");
  ((int32_t *)program->body.instrs.items[0]->value->data)[98] = 77;
  sp_text text = {0};
  sp_print_program_briefly(program, &text);
  assert_non_null(strstr(sp_text_string(&text), "0, ...]"));
  assert_null(strstr(sp_text_string(&text), "77"));
  sp_text_free(&text);
  sp_program_free(program);
}

static void assert_same_blocks(const sp_block *a, const sp_block *b) {
  assert_int_equal(a->instrs.count, b->instrs.count);
  for (int i = 0; i < a->instrs.count; i++) {
    const sp_instr *x = a->instrs.items[i], *y = b->instrs.items[i];
    // A list of no pairs does not say how long a pair is.
    assert_true(sp_same_attributes(x, y) || (x->op == SP_OP_PERMUTE && !x->attrs.groups.count));
    if (x->op == SP_OP_CONSTANT) assert_true(sp_tensor_equal(x->value, y->value));
    for (int j = 0; j < x->block_count; j++) assert_same_blocks(&x->blocks[j], &y->blocks[j]);
  }
}

TEST(random_programs_with_every_opcode_survive_a_round_trip) {
  int seen[SP_OPCODE_COUNT] = {0};
  for (uint64_t seed = 0; seed < 200; seed++) {
    test_program test = random_program(seed);
    char *text = print_program(test.program);
    sp_program *parsed = parse_program(text);
    char *again = print_program(parsed);
    assert_string_equal(again, text);
    assert_same_blocks(&test.program->body, &parsed->body);
    for (int op = 0; op < SP_OPCODE_COUNT; op++) seen[op] += count_opcode(parsed, (sp_opcode)op);
    free(again);
    free(text);
    sp_program_free(parsed);
    free_test_program(&test);
  }
  for (int op = 0; op < SP_OPCODE_COUNT; op++)
    if (!seen[op] && (op < SP_OP_HOST_CALL || op > SP_OP_LEAVE_MANUAL)) // See tests/spmd for those.
      fail_msg("no program has a %s", sp_opcode_name((sp_opcode)op));
}

TEST(mistakes_are_reported_with_their_place) {
  static const struct {
    const char *line, *message;
  } mistakes[] = {
      {"%y = neg %z", "line 2, column 10: no value in scope is named \"%z\""},
      {"%x = neg %x", "line 2, column 1: there is already a value named \"%x\""},
      {"%y = negate %x", "line 2, column 6: expected an instruction, but found \"negate\""},
      {"%y: f31[2] = neg %x", "column 5: expected a type"},
      {"%y: f32[3] = neg %x", "line 2, column 1: neg of float32[2]: the result must be float32[2]"},
      {"%y: f32[-1] = neg %x", "column 5: axis 0 of a tensor has the negative size"},
      {"%y: f32[1,1,1,1,1,1,1,1,1,1,1,1,1] = reshape %x", "at most 12 axes"},
      {"%y = reverse %x", "column 6: reverse needs the attribute axes"},
      {"%y = reverse %x axes=[40]", "axes must be distinct, and from 0 to 11"},
      {"%y = reverse %x axis=0", "column 17: the instruction has no attribute \"axis\""},
      {"%y = concat %x axis=0 axis=0", "column 23: there is a second \"axis\""},
      {"%y = concat %x axis=4294967296", "axis is out of range"},
      {"%y = slice %x start=[0,0]", "column 21: start needs 1 numbers"},
      {"%y = reduce %x axes=[]", "expected a function"},
      {"%y = all_reduce add %x groups=[[0],[1,2]]", "every group must have 1 members"},
      {"%y: i8[] = constant 128", "expected a value of type int8, but found \"128\""},
      {"%y: u8[] = constant -1", "expected a value of type uint8"},
      {"%y: f32[] = constant 1.5.2", "expected a value of type float32"},
      {"%y: f32[2] = constant [1]", "float32[2] needs a list of 2 elements"},
      {"%y: f32[2] = constant [1, 2, 3]", "float32[2] needs a list of 2 elements"},
      {"%y: f32[99999999999] = constant 0", "needs a list of 99999999999 elements"},
      {"%y: f32[99999999999] = constant [0]", "needs a list of 99999999999 elements"},
      {"%y = constant 1", "a constant needs a type"},
      {"%y = neg %x from \"\\q\"", "bad escape"},
      {"%y = neg %x from \"a\\x00b\"", "zero byte"},
      {"%y = neg %x from \"open", "expected a string in quotes"},
      {"%i = replica_id %c = case %i { %in = neg %x yield %in } %y = neg %in", "named \"%in\""},
      {"return } }", "expected the end of the text"},
  };
  for (int i = 0; i < SP_LENGTH(mistakes); i++) {
    sp_text text = {0};
    sp_text_format(&text, "func main(%%x: f32[2]) {\n%s\nreturn }", mistakes[i].line);
    sp_program *program;
    assert_fails(sp_parse_program((sp_bytes){text.data, text.size}, &program), SP_INVALID_ARGUMENT,
                 mistakes[i].message);
    sp_text_free(&text);
  }
}

static sp_status *parse_nested(int depth) {
  sp_text text = {0};
  sp_text_format(&text, "func main(%%i: i32[]) {\n");
  for (int i = 0; i < depth; i++) sp_text_format(&text, "%%c = case %%i {\n");
  for (int i = 0; i < depth; i++) sp_text_format(&text, "yield }\n");
  sp_text_format(&text, "return }");
  sp_program *program = NULL;
  sp_status *status = sp_parse_program((sp_bytes){text.data, text.size}, &program);
  sp_program_free(program);
  sp_text_free(&text);
  return status;
}

TEST(nesting_is_bounded) {
  assert_ok(parse_nested(SP_MAX_BLOCK_DEPTH));
  assert_fails(parse_nested(SP_MAX_BLOCK_DEPTH + 1), SP_INVALID_ARGUMENT, "more than 64 deep");
  assert_fails(parse_nested(20000), SP_INVALID_ARGUMENT, "more than 64 deep");
}

TEST(every_truncation_is_refused) {
  for (size_t size = 0; size < strlen(constants) - 1; size++) {
    char *exact = malloc(size + !size); // With no terminator, so that ASan sees any overrun.
    memcpy(exact, constants, size);
    sp_program *program;
    assert_fails(sp_parse_program((sp_bytes){exact, size}, &program), SP_INVALID_ARGUMENT, "line ");
    free(exact);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(values_are_numbered_in_order_and_defaults_are_left_out),
      cmocka_unit_test(constants_print_in_few_digits),
      cmocka_unit_test(numbers_ignore_a_locale_with_decimal_commas),
      cmocka_unit_test(constants_keep_any_bits),
      cmocka_unit_test(any_node_name_stays_on_its_line),
      cmocka_unit_test(brief_printing_cuts_long_constants_short),
      cmocka_unit_test(random_programs_with_every_opcode_survive_a_round_trip),
      cmocka_unit_test(mistakes_are_reported_with_their_place),
      cmocka_unit_test(nesting_is_bounded),
      cmocka_unit_test(every_truncation_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
