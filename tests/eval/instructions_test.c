// Each pure instruction on small values worked out by hand.
#include "base/text.h"
#include "eval/eval.h"
#include "support/programs.h"

// Folds as the builder does, leaving broadcasts to those of their users that can read them.
static sp_tensor *fold_value(sp_program *program, sp_instr *instr) {
  if (instr->value) return instr->value;
  bool reads_broadcasts = instr->op == SP_OP_REDUCE || sp_opcode_is(instr->op, SP_IS_ELEMENTWISE);
  for (int i = 0; i < instr->operand_count; i++) {
    sp_instr *operand = instr->operands[i];
    fold_value(program,
               reads_broadcasts && operand->op == SP_OP_BROADCAST ? operand->operands[0] : operand);
  }
  assert_ok(sp_fold(instr, NULL, &instr->value));
  assert_true(sp_arena_hold_tensor(&program->arena, instr->value));
  return instr->value;
}

static sp_program *program_of(const char *given, const char *instrs) {
  sp_text text = {0};
  sp_text_format(&text, "func main() { %s\n%s\nreturn %%y }", given, instrs);
  sp_program *program = parse_program(sp_text_string(&text));
  sp_text_free(&text);
  return program;
}

// After `given` and `instrs`, %y is `want`, both when evaluated and when folded.
#define expect(given, instrs, want) check_value(given, instrs, want, __LINE__)

static void check_value(const char *given, const char *instrs, const char *want, int line) {
  sp_program *program = program_of(given, instrs);
  sp_tensor *evaluated;
  assert_ok(sp_evaluate(program, NULL, &evaluated, NULL));
  sp_tensor *folded = sp_tensor_retain(fold_value(program, program->body.results.items[0]));
  sp_program_free(program); // The results must not depend on it.
  check_tensor_is(evaluated, want, __FILE__, line);
  check_tensor_is(folded, want, __FILE__, line);
  sp_tensor_release(evaluated);
  sp_tensor_release(folded);
}

#define MATRIX "%x: f32[2,3] = constant [1, 2, 3, 4, 5, 6] "
#define EMPTY "%x: f32[2,0] = constant [] "
#define WORDS "%x: string[3] = constant [\"a\", \"\", \"ccc\"] "

TEST(iota_counts_along_its_axis) {
  expect("", "%y: i32[2,3] = iota axis=1", "i32[2,3] [0,1,2, 0,1,2]");
  expect("", "%y: bf16[2,2,2] = iota axis=1", "bf16[2,2,2] [0,0,1,1, 0,0,1,1]");
  expect("", "%y: c64[2] = iota axis=0", "c64[2] [(0,0), (1,0)]");
}

TEST(elementwise_instructions_read_dense_and_broadcast_operands) {
  const char *given = MATRIX "%r: f32[2] = constant [2, 5] %b: f32[2,3] = broadcast %r map=[0]";
  expect(given, "%y = mul %x, %x", "f32[2,3] [1,4,9, 16,25,36]");
  expect(given, "%y = sub %x, %b", "f32[2,3] [-1,0,1, -1,0,1]");
  expect(given, "%c = lt %x, %b %y = select %c, %b, %x", "f32[2,3] [2,2,3, 5,5,6]");
  expect(given, "%y: u8[2,3] = convert %b", "u8[2,3] [2,2,2, 5,5,5]");
  expect("%x: f32[4] = constant [-1.9, 1e10, nan, 0.5]", "%y: i8[4] = convert %x",
         "i8[4] [-1, 127, 0, 0]");
}

TEST(bitcast_and_reshape_keep_the_bytes) {
  expect("%x: f32[] = constant 1", "%y: u16[2] = bitcast %x", "u16[2] [0, 16256]");
  expect(MATRIX, "%y: f32[3,2] = reshape %x", "f32[3,2] [1,2, 3,4, 5,6]");
}

TEST(views_rearrange_elements) {
  expect(MATRIX, "%y: f32[2,2,3] = broadcast %x map=[0,2]",
         "f32[2,2,3] [1,2,3,1,2,3, 4,5,6,4,5,6]");
  expect(MATRIX, "%y: f32[3,2] = transpose %x map=[1,0]", "f32[3,2] [1,4, 2,5, 3,6]");
  expect(MATRIX, "%y: f32[2,2] = slice %x start=[0,0] step=[1,2]", "f32[2,2] [1,3, 4,6]");
  expect(MATRIX, "%y: f32[1,2] = slice %x start=[1,1] step=[9223372036854775807,1]",
         "f32[1,2] [5,6]");
  expect(MATRIX, "%y = reverse %x axes=[1]", "f32[2,3] [3,2,1, 6,5,4]");
}

TEST(concat_joins_along_any_axis) {
  const char *given = MATRIX "%c: f32[2,1] = constant [7, 8] %none: f32[2,0] = constant []";
  expect(given, "%y: f32[2,4] = concat %c, %none, %x axis=1", "f32[2,4] [7,1,2,3, 8,4,5,6]");
  expect(given, "%y: f32[4,1] = concat %c, %c axis=0", "f32[4,1] [7,8,7,8]");
}

TEST(pad_surrounds_spreads_and_crops) {
  const char *given = MATRIX "%f: f32[] = constant 9";
  expect(given, "%y: f32[4,5] = pad %x, %f start=[1,1]",
         "f32[4,5] [9,9,9,9,9, 9,1,2,3,9, 9,4,5,6,9, 9,9,9,9,9]");
  expect(given, "%y: f32[2,3] = pad %x, %f start=[-1,1]", "f32[2,3] [9,4,5, 9,9,9]");
  expect(given, "%y: f32[2,5] = pad %x, %f start=[0,-1] step=[1,2]",
         "f32[2,5] [9,2,9,3,9, 9,5,9,6,9]");
  expect(given, "%y: f32[1,2] = pad %x, %f start=[1099511627776,-3]", "f32[1,2] 9");
  expect(given, "%y = pad %f, %f start=[]", "f32[] 9");
}

TEST(dynamic_slices_clamp_their_starts) {
  const char *given = MATRIX "%u: f32[1,2] = constant [8, 9] %s: i8[2] = constant [-3, 1]"
                             "%huge: u64[2] = constant 18446744073709551615";
  expect(given, "%y: f32[2,2] = dynamic_slice %x, %s", "f32[2,2] [2,3, 5,6]");
  expect(given, "%y: f32[1,2] = dynamic_slice %x, %huge", "f32[1,2] [5,6]");
  expect(given, "%y = dynamic_update_slice %x, %u, %s", "f32[2,3] [1,8,9, 4,5,6]");
  expect(given, "%c: f32[2,1] = reshape %u %y = dynamic_update_slice %x, %c, %huge",
         "f32[2,3] [1,2,8, 4,5,9]");
}

TEST(gather_clamps_its_indices) {
  const char *given = MATRIX "%i: i64[2,1] = constant [7, -1]";
  expect(given, "%y: f32[2,3] = gather %x, %i axis=0", "f32[2,3] [4,5,6, 1,2,3]");
  expect(given, "%y: f32[2,2] = gather %x, %i axis=1", "f32[2,2] [3,1, 6,4]");
  expect(given, "%y: f32[2] = gather %x, %i axis=1 batch_rank=1", "f32[2] [3, 4]");
  expect(MATRIX "%i: u8[2,2] = constant [1,0, 0,200]", "%y: f32[2] = gather %x, %i axis=0",
         "f32[2] [4, 3]");
  expect(MATRIX "%i: i32[2,0] = constant []", "%y: f32[2,2,3] = gather %x, %i axis=0",
         "f32[2,2,3] [1,2,3,4,5,6, 1,2,3,4,5,6]");
}

TEST(scatter_goes_in_order_and_drops_what_is_out_of_range) {
  const char *rows = MATRIX "%i: i32[4,1] = constant [1, 2, -1, 1]"
                            "%u: f32[4,3] = constant [10,20,30, 7,7,7, 7,7,7, 1,2,3]";
  expect(rows, "%y = scatter replace %x, %i, %u", "f32[2,3] [1,2,3, 1,2,3]");
  expect(rows, "%y = scatter sub %x, %i, %u", "f32[2,3] [1,2,3, -7,-17,-27]");
  // Point (0, 3) must not spill into the next row.
  expect(MATRIX "%i: i64[3,2] = constant [0,3, 1,1, 1,1] %u: f32[3] = constant [100, 10, 20]",
         "%y = scatter add %x, %i, %u", "f32[2,3] [1,2,3, 4,35,6]");
}

TEST(reduce_removes_its_axes) {
  expect(MATRIX, "%y: f32[3] = reduce add %x axes=[0]", "f32[3] [5, 7, 9]");
  expect(MATRIX, "%y: f32[] = reduce mul %x axes=[0,1]", "f32[] 720");
  expect(MATRIX, "%y = reduce max %x axes=[]", "f32[2,3] [1,2,3, 4,5,6]");
  expect(MATRIX, "%b: f32[2,5,3] = broadcast %x map=[0,2] %y: f32[2] = reduce add %b axes=[1,2]",
         "f32[2] [30, 75]");
}

TEST(argreduce_finds_the_first_and_prefers_nan) {
  const char *given = "%x: f32[3,3] = constant [-0,0,-1, 5,nan,-nan, inf,-inf,-inf]";
  expect(given, "%y: i32[3] = argreduce max %x axis=1", "i32[3] [0, 1, 0]");
  expect(given, "%y: i64[3] = argreduce min %x axis=1", "i64[3] [2, 1, 1]");
  expect(given, "%y: i16[3] = argreduce min %x axis=0", "i16[3] [0, 1, 1]");
  expect("%x: u64[3] = constant [1, 18446744073709551615, 0]", "%y: u8[] = argreduce max %x axis=0",
         "u8[] 1");
}

TEST(scan_is_inclusive_in_both_directions) {
  expect(MATRIX, "%y = scan add %x axis=1", "f32[2,3] [1,3,6, 4,9,15]");
  expect(MATRIX, "%y = scan add %x axis=1 backwards", "f32[2,3] [6,5,3, 15,11,6]");
  expect(MATRIX, "%y = scan mul %x axis=0 backwards", "f32[2,3] [4,10,18, 4,5,6]");
  expect("%x: bf16[3] = constant [256, 1, 1]", "%y = scan add %x axis=0", "bf16[3] 256");
}

TEST(argsort_is_stable_and_orders_all_floats) {
  const char *given = "%x: f16[7] = constant [nan, 0, 1, -0, -inf, 1, -nan]";
  expect(given, "%y: i32[7] = argsort %x", "i32[7] [6, 4, 3, 1, 2, 5, 0]");
  expect(given, "%y: i32[7] = argsort %x backwards", "i32[7] [0, 2, 5, 1, 3, 4, 6]");
}

// The numbers are from Random123's known-answer tests.
TEST(philox_takes_the_low_half_of_its_counter_first) {
  expect("%k: u64[] = constant 2999170649027065890"
         "%c: u64[2] = constant [9629550131187509896, 247824715720788526]",
         "%y: u32[1,4] = philox %k, %c",
         "u32[1,4] [3513581065, 2499661035, 1342301216, 605187745]");
}

TEST(dot_transposes_either_operand_and_keeps_batches_apart) {
  expect(MATRIX, "%y: f32[2,2] = dot %x, %x transpose_b", "f32[2,2] [14,32, 32,77]");
  expect(MATRIX "%v: f32[2,1] = constant [1, 10]", "%y: f32[3,1] = dot %x, %v transpose_a",
         "f32[3,1] [41, 52, 63]");
  expect("%a: i32[2,1,2] = constant [1,2, 3,4] %b: i32[2,2,1] = constant [5,6, 7,8]",
         "%y: i32[2,1,1] = dot %a, %b", "i32[2,1,1] [17, 53]");
}

TEST(convolution_and_its_gradients_agree_on_the_window) {
  // The windows cover positions (-1, 0) and (1, 2).
  const char *given = "%x: f32[1,4,1] = constant [1, 2, 3, 4] %f: f32[2,1,1] = constant [10, 1]"
                      "%dy: f32[1,2,1] = constant [5, 7]";
#define WINDOW " window=[2] stride=[2] pad=[1]"
  expect(given, "%y: f32[1,2,1] = conv %x, %f" WINDOW, "f32[1,2,1] [1, 23]");
  expect(given, "%y: f32[1,4,1] = conv_input_grad %dy, %f" WINDOW, "f32[1,4,1] [5, 70, 7, 0]");
  expect(given, "%y: f32[2,1,1] = conv_filter_grad %x, %dy" WINDOW, "f32[2,1,1] [14, 26]");
#undef WINDOW
  expect("%x: f32[1,2,3,2] = constant [1,10, 2,20, 3,30, 4,40, 5,50, 6,60]"
         "%f: f32[1,2,1,2] = constant [1,2, 3,4]",
         "%y: f32[1,2,1,2] = conv %x, %f window=[1,2] dilation=[1,2] feature_groups=2",
         "f32[1,2,1,2] [10,140, 22,320]");
}

TEST(pooling_and_its_gradients_agree_on_the_window) {
  const char *given = "%x: f32[1,4,1] = constant [1, 5, 5, 2] %dy: f32[1,3,1] = constant [1, 2, 4]";
  expect(given, "%y: f32[1,3,1] = pool add %x window=[2]", "f32[1,3,1] [6, 10, 7]");
  expect(given, "%y: f32[1,3,1] = pool max %x window=[2] stride=[3]", "f32[1,3,1] [5, 2, -inf]");
  expect(given, "%y: f32[1,4,1] = pool_grad add %dy window=[2]", "f32[1,4,1] [1, 3, 6, 4]");
  expect(given, "%y: f32[1,4,1] = pool_grad max %dy, %x window=[2]", "f32[1,4,1] [0, 3, 4, 0]");
}

TEST(empty_operands_give_identities_and_fills) {
  expect(EMPTY, "%y: f32[2] = reduce max %x axes=[1]", "f32[2] -inf");
  expect(EMPTY, "%y: f32[2,2] = dot %x, %x transpose_b", "f32[2,2] 0");
  expect(EMPTY "%f: f32[] = constant 9", "%y: f32[2,1] = pad %x, %f start=[0,0]", "f32[2,1] 9");
  expect(EMPTY, "%y: i32[2,0] = argsort %x", "i32[2,0] []");
  expect(EMPTY, "%y: f32[1,0] = slice %x start=[1,0]", "f32[1,0] []");
  expect(EMPTY "%s: i32[2] = constant 5", "%y: f32[1,0] = dynamic_slice %x, %s", "f32[1,0] []");
  expect(MATRIX "%i: i32[0,1] = constant [] %u: f32[0,3] = constant []",
         "%y = scatter add %x, %i, %u", "f32[2,3] [1,2,3, 4,5,6]");
  expect("%x: f32[0,4,1] = constant []", "%y: f32[1,1,1] = conv_filter_grad %x, %x window=[1]",
         "f32[1,1,1] 0");
}

TEST(strings_move_compare_and_outlive_their_sources) {
  const char *given = WORDS "%s: string[] = constant \"ccc\" %i: i32[1] = constant 1"
                            "%b: string[3] = broadcast %s map=[]";
  expect(given, "%y = reverse %x axes=[0]", "string[3] [\"ccc\", \"\", \"a\"]");
  expect(given, "%y: string[2] = slice %x start=[1]", "string[2] [\"\", \"ccc\"]");
  expect(given, "%y: string[2] = pad %x, %s start=[1]", "string[2] [\"ccc\", \"a\"]");
  expect(given, "%y: string[] = gather %x, %i axis=0", "string[] \"\"");
  expect(given, "%y = scatter replace %x, %i, %s", "string[3] [\"a\", \"ccc\", \"ccc\"]");
  expect(given, "%y = eq %x, %b", "bool[3] [false, false, true]");
  expect(given, "%c = ne %x, %b %y = select %c, %b, %x", "string[3] \"ccc\"");
}

static void mark_destroyed(sp_object *object) { object->class = NULL; }

TEST(folding_keeps_objects_alive) {
  static const sp_object_class class = {"thing", mark_destroyed};
  sp_object thing;
  sp_object_init(&thing, &class);
  sp_program *program = parse_program("func main(%x: variant[]) {"
                                      "  %y: variant[2] = broadcast %x map=[] return %y }");
  sp_tensor **handle = &program->body.parameters.items[0]->value, *pair;
  assert_ok(sp_tensor_of_object(SP_VARIANT, &thing, handle));
  assert_ok(sp_fold(program->body.results.items[0], NULL, &pair));
  sp_tensor_release(*handle);
  assert_non_null(thing.class);
  sp_tensor_release(pair);
  assert_null(thing.class);
  sp_program_free(program);
}

TEST(folding_shares_consecutive_elements) {
  static const char *const second_rows[] = {
      "%y: f32[1,3] = slice %x start=[1,0]",
      "%s: i32[2] = constant [1, 0] %y: f32[1,3] = dynamic_slice %x, %s",
      "%flat: f32[6] = reshape %x %y: f32[3] = slice %flat start=[3]",
  };
  for (int i = 0; i < 3; i++) {
    sp_program *program = program_of(MATRIX, second_rows[i]);
    const float *matrix = program->body.instrs.items[0]->value->data;
    assert_ptr_equal(fold_value(program, program->body.results.items[0])->data, matrix + 3);
    sp_program_free(program);
  }
}

TEST(updates_work_in_place) {
  sp_program *program =
      parse_program("func main(%x: i32[4], %u: i32[1], %s: i32[1], %i: i32[1,1]) {"
                    "  %a = dynamic_update_slice %x, %u, %s"
                    "  %b = scatter add %x, %i, %u return }");
  int32_t x[] = {1, 2, 3, 4}, update = 10, first = 1, second = 3;
  assert_ok(
      sp_eval_into(program->body.instrs.items[0], (const void *[]){x, &update, &first}, x, NULL));
  assert_ok(
      sp_eval_into(program->body.instrs.items[1], (const void *[]){x, &second, &update}, x, NULL));
  assert_memory_equal(x, ((int32_t[]){1, 10, 3, 14}), sizeof x);
  sp_program_free(program);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(iota_counts_along_its_axis),
      cmocka_unit_test(elementwise_instructions_read_dense_and_broadcast_operands),
      cmocka_unit_test(bitcast_and_reshape_keep_the_bytes),
      cmocka_unit_test(views_rearrange_elements),
      cmocka_unit_test(concat_joins_along_any_axis),
      cmocka_unit_test(pad_surrounds_spreads_and_crops),
      cmocka_unit_test(dynamic_slices_clamp_their_starts),
      cmocka_unit_test(gather_clamps_its_indices),
      cmocka_unit_test(scatter_goes_in_order_and_drops_what_is_out_of_range),
      cmocka_unit_test(reduce_removes_its_axes),
      cmocka_unit_test(argreduce_finds_the_first_and_prefers_nan),
      cmocka_unit_test(scan_is_inclusive_in_both_directions),
      cmocka_unit_test(argsort_is_stable_and_orders_all_floats),
      cmocka_unit_test(philox_takes_the_low_half_of_its_counter_first),
      cmocka_unit_test(dot_transposes_either_operand_and_keeps_batches_apart),
      cmocka_unit_test(convolution_and_its_gradients_agree_on_the_window),
      cmocka_unit_test(pooling_and_its_gradients_agree_on_the_window),
      cmocka_unit_test(empty_operands_give_identities_and_fills),
      cmocka_unit_test(strings_move_compare_and_outlive_their_sources),
      cmocka_unit_test(folding_keeps_objects_alive),
      cmocka_unit_test(folding_shares_consecutive_elements),
      cmocka_unit_test(updates_work_in_place),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
